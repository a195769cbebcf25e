//! The audit trail: every action, written in the transaction that carries it out, and kept for a time of its own.

use std::time::Duration;

use drover_model::{ActionKind, DeploymentId, Occasion};
use serde_json::json;
use uuid::Uuid;

use crate::leases::micros;
use crate::sql::{Connection, Sql};
use crate::{Result, Signature, Store, codec};

/// What an action is done to.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    Deployment(DeploymentId),
    /// A node, a guard, a job or a webhook.
    Named(&'a str),
    None,
}

impl Store {
    /// For an action that stores nothing else.
    pub async fn record_action(
        &self,
        kind: ActionKind,
        subject: Subject<'_>,
        signature: &Signature,
    ) -> Result<()> {
        let mut transaction = self.pool.transaction().await?;
        self.add_to_trail(&mut transaction, kind, subject, signature).await?;
        transaction.commit().await
    }

    /// The entries of a deployment that has not ended stay, since they tell who may still approve it.
    pub async fn expire_trail(&self, retention: Duration) -> Result<()> {
        let old = Sql::new(
            "DELETE FROM audit_trail WHERE given_at < (SELECT now FROM clock) - $1
             AND NOT EXISTS (SELECT 1 FROM deployments WHERE deployments.id = deployment_id AND ended_at IS NULL)",
        );
        self.pool.execute(old.bind(micros(retention))).await.map(drop)
    }

    pub(crate) async fn add_to_trail(
        &self,
        transaction: &mut Connection,
        kind: ActionKind,
        subject: Subject<'_>,
        signature: &Signature,
    ) -> Result<()> {
        let (deployment, name) = match subject {
            Subject::Deployment(id) => (Some(id), None),
            Subject::Named(name) => (None, Some(name)),
            Subject::None => (None, None),
        };
        let insert = Sql::new(
            "INSERT INTO audit_trail (given_at, kind, actor, aliases, reason, deployment_id, subject)
             VALUES ((SELECT now FROM clock), $1, $2, $3, $4, $5, COALESCE($6, (SELECT name FROM deployments WHERE id = $5)))
             RETURNING id, subject",
        );
        let insert = insert
            .bind(<&str>::from(kind))
            .bind(&signature.actor)
            .bind(codec::list_to_json(&signature.aliases));
        let insert = insert.bind(signature.reason.as_ref()).bind(deployment).bind(name);
        let (id, subject): (i64, Option<String>) = transaction.first(insert).await?.unwrap_or_default();
        let entry = json!({
            "id": id, "kind": kind, "actor": signature.actor, "reason": signature.reason, "deployment": deployment,
            "subject": subject,
        });
        // They wait in one line, since no deployment has this id.
        for occasion in
            [Occasion::Action].into_iter().chain((kind == ActionKind::Skip).then_some(Occasion::Skipped))
        {
            self.notify(transaction, DeploymentId(Uuid::nil()), occasion, &entry).await?;
        }
        Ok(())
    }
}

/// The other name under which this person has asked for the deployment, or has approved it.
pub(crate) async fn other_name_of(
    transaction: &mut Connection,
    deployment: DeploymentId,
    signature: &Signature,
) -> Result<Option<String>> {
    let involved = Sql::new(
        "SELECT actor, aliases FROM audit_trail WHERE deployment_id = $1 AND actor <> $2
         AND kind IN ('submit', 'launch', 'retry', 'redeploy', 'rollback', 'approve') ORDER BY id",
    );
    for (actor, aliases) in
        transaction.all::<(String, Option<String>)>(involved.bind(deployment).bind(&signature.actor)).await?
    {
        let mut names: Vec<String> = codec::from_json(aliases.as_deref())?;
        names.push(actor.to_lowercase());
        if names.iter().any(|name| signature.aliases.contains(name)) {
            return Ok(Some(actor));
        }
    }
    Ok(None)
}
