//! The actions that a deployment's and a node's own pages show, apart from commands, which are their own record.

use drover_model::{ActionKind, DeploymentId};

use crate::sql::{Connection, Sql};
use crate::{Result, Store, Subject};

/// Who acts, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub actor: String,
    pub reason: Option<String>,
    /// Names this one action, so that a repeat of it can be told from a second.
    pub key: Option<String>,
    /// All names that the actor is known by, in lower case.
    pub aliases: Vec<String>,
}

impl Store {
    /// The deployment that an action with this key was recorded for, if one was. `subject` is the id of the deployment
    /// that it was sent to, or a node's uid.
    pub async fn find_action(
        &self,
        kind: ActionKind,
        subject: &str,
        signature: &Signature,
    ) -> Result<Option<DeploymentId>> {
        let Some(key) = &signature.key else { return Ok(None) };
        let find = Sql::new(
            "SELECT deployment_id FROM audit WHERE kind = $1 AND key = $2
             AND (uid = $3 OR deployment_id = $4 OR deployment_id IN (SELECT id FROM deployments WHERE retry_of = $4))",
        );
        let find =
            find.bind(<&str>::from(kind)).bind(key).bind(subject).bind(subject.parse::<DeploymentId>().ok());
        Ok(self.pool.first(find).await?.map(|(id,)| DeploymentId(id)))
    }

    pub(crate) async fn record_for(
        &self,
        transaction: &mut Connection,
        kind: ActionKind,
        deployment: DeploymentId,
        signature: &Signature,
    ) -> Result<()> {
        transaction.execute(signature.record(kind, "SELECT $5, CAST(NULL AS text)").bind(deployment)).await?;
        self.add_to_trail(transaction, kind, Subject::Deployment(deployment), signature).await
    }
}

impl Signature {
    pub fn new(actor: impl Into<String>, reason: Option<String>) -> Self {
        Self { actor: actor.into(), reason, key: None, aliases: Vec::new() }
    }

    /// Records the action for each deployment and uid that `subjects` selects. Its arguments begin at `$5`.
    pub(crate) fn record(&self, kind: ActionKind, subjects: &str) -> Sql<'_> {
        let record = Sql::new(format!(
            "INSERT INTO audit (kind, actor, reason, key, given_at, deployment_id, uid)
             SELECT $1, $2, $3, $4, (SELECT now FROM clock), subjects.* FROM ({subjects}) subjects"
        ));
        record.bind(<&str>::from(kind)).bind(&self.actor).bind(self.reason.as_ref()).bind(self.key.as_ref())
    }
}
