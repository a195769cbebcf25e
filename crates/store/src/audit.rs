//! The record of operators' actions, apart from commands, which are their own record.

use drover_model::{ActionKind, DeploymentId};

use crate::sql::Sql;

/// Who acts, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub actor: String,
    pub reason: Option<String>,
}

impl Signature {
    pub(crate) fn record_for(&self, kind: ActionKind, deployment: DeploymentId) -> Sql<'_> {
        self.record(kind, "SELECT $4, CAST(NULL AS text)").bind(deployment)
    }

    /// Records the action for each deployment and uid that `subjects` selects. Its arguments begin at `$4`.
    pub(crate) fn record(&self, kind: ActionKind, subjects: &str) -> Sql<'_> {
        let record = Sql::new(format!(
            "INSERT INTO audit (kind, actor, reason, given_at, deployment_id, uid)
             SELECT $1, $2, $3, (SELECT now FROM clock), subjects.* FROM ({subjects}) subjects"
        ));
        record.bind(<&str>::from(kind)).bind(&self.actor).bind(self.reason.as_ref())
    }
}
