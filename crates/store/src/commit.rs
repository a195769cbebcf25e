//! The one write that moves a deployment forward.

use drover_model::{DeploymentId, Ledger};

use crate::codec::{self, FORMAT};
use crate::error::Result;
use crate::sql::Sql;
use crate::{Commit, Lease, Store, blobs, claims};

#[must_use = "nothing may start unless the commit is stored"]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Committed {
    Stored,
    /// The commit does not know of a command, or of an earlier commit whose answer was lost. Nothing was stored.
    Outdated,
    /// Another owner has the deployment. Nothing was stored.
    Deposed,
}

impl Store {
    /// Stores events, states and reports together, if the lease holds and no command has been missed. `ledger` is
    /// the state after the commit's events. After an error, only the journal can tell whether it was stored.
    pub async fn commit(&self, lease: Lease, commit: &Commit, ledger: &Ledger) -> Result<Committed> {
        let id = lease.deployment;
        let guard = Sql::new(
            "UPDATE deployments
             SET position = $3, state = $5, reason = $6, progress = $7, began_at = COALESCE(began_at, $8), ended_at = $9,
                 holds = $10, stage = $11, is_killing = $12
             WHERE id = $1 AND epoch = $2 AND position = $3 - 1 AND commands = $4 RETURNING id",
        )
        .bind(id)
        .bind(lease.epoch)
        .bind(commit.position)
        .bind(ledger.commands_applied())
        .bind(<&str>::from(ledger.state()))
        .bind(ledger.reason())
        .bind(ledger.progress())
        .bind(ledger.is_admitted().then_some(commit.at))
        .bind(ledger.has_ended().then_some(commit.at))
        .bind(codec::to_json(&ledger.holds())?).bind(ledger.stage().as_ref().map(codec::to_json).transpose()?).bind(ledger.is_killing());
        let key = self.key_of(&id.to_string()).await?;
        let files_key = self.key_for_files(key.is_some() && !commit.blobs.is_empty()).await?;
        let own = commit.tables(ledger, key.as_deref())?.into_iter().chain(commit.host_rows(ledger)?);
        let tables = Vec::from_iter(own.chain([self.notification_rows(commit, ledger)]));
        let rollback = self.prepare_rollback(ledger).await?;
        let stored = if ledger.has_ended() || commit.raises_reader || !commit.blobs.is_empty() {
            let mut transaction = self.pool.transaction().await?;
            // Before the guard, whose lock on the deployment would keep a stop waiting meanwhile.
            blobs::keep(&mut transaction, id, &commit.blobs, files_key.as_deref()).await?;
            let stored = transaction.write_guarded(guard, id, &tables).await?;
            if stored && commit.raises_reader {
                transaction.execute(raise_reader(id)).await?;
            }
            if stored && ledger.has_ended() {
                claims::give_up(&mut transaction, id).await?;
            }
            if let Some(rollback) = rollback.filter(|_| stored) {
                self.accept_rollback(&mut transaction, id, rollback).await?;
            }
            transaction.commit().await?;
            stored
        } else {
            self.pool.write_guarded(guard, id, &tables).await?
        };
        if stored {
            return Ok(Committed::Stored);
        }
        let holds = Sql::new("SELECT epoch FROM deployments WHERE id = $1").bind(id);
        Ok(if self.pool.first(holds).await? == Some((lease.epoch,)) {
            Committed::Outdated
        } else {
            Committed::Deposed
        })
    }
}

pub(crate) fn raise_reader(deployment: DeploymentId) -> Sql<'static> {
    Sql::new("UPDATE plans SET format = $2 WHERE deployment_id = $1 AND format < $2")
        .bind(deployment)
        .bind(FORMAT)
}
