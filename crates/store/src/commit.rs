//! The one write that moves a deployment forward.

use drover_model::{DeploymentId, Ledger};

use crate::blobs::NewFiles;
use crate::causes::StoredReasons;
use crate::codec::{self, FORMAT};
use crate::error::Result;
use crate::rollbacks::Rollbacks;
use crate::sql::{GuardedWrite, Sql};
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

/// A commit that is ready to be sent. It borrows nothing, so it can be made while the one before is being stored.
#[must_use = "nothing is stored yet"]
pub struct Draft {
    store: Store,
    lease: Lease,
    write: GuardedWrite,
    files: NewFiles,
    raises_reader: bool,
    is_last: bool,
    /// The job whose schedule has started it, if it ends for being late.
    late_job: Option<String>,
    rollbacks: Rollbacks,
}

impl Store {
    /// `ledger` is the state after the commit's events.
    pub async fn draft(&self, lease: Lease, commit: &Commit, ledger: &Ledger) -> Result<Draft> {
        let key = self.key_of(lease.deployment).await?;
        let files = self.files_of_a_commit(&commit.blobs, key.is_some()).await?;
        let (rollbacks, hosts) = (self.prepare_rollbacks(ledger).await?, commit.host_changes(ledger));
        let reasons = StoredReasons::of(ledger, key.as_deref(), &rollbacks.note())?;
        let own = commit.tables(ledger, key.as_deref())?.into_iter().chain(commit.host_rows(ledger, &hosts));
        let tables = Vec::from_iter(own.chain([self.notification_rows(commit, ledger, &reasons)]));
        Ok(Draft {
            store: self.clone(),
            lease,
            write: self.pool.guarded(guard(lease, commit, ledger, &reasons)?, lease.deployment, &tables),
            files,
            raises_reader: commit.raises_reader,
            is_last: ledger.has_ended(),
            late_job: ledger.plan().terms.job.clone().filter(|_| ledger.has_ended_for_lateness()),
            rollbacks,
        })
    }
}

impl Draft {
    /// Stores events, states and reports together, if the lease holds and no command has been missed. After an error,
    /// only the journal can tell whether it was stored.
    pub async fn store(self) -> Result<Committed> {
        let (store, id) = (&self.store, self.lease.deployment);
        let stored = if self.is_last || self.raises_reader || !self.files.blobs.is_empty() {
            let mut transaction = store.pool.transaction().await?;
            // Before the guard, whose lock on the deployment would keep a stop waiting meanwhile.
            blobs::keep(&mut transaction, id, &self.files).await?;
            let stored = transaction.write_guarded(self.write).await?;
            if stored && self.raises_reader {
                transaction.execute(raise_reader(id)).await?;
            }
            if stored && self.is_last {
                claims::give_up(&mut transaction, id).await?;
                if let Some(job) = &self.late_job {
                    store.record_late_run(&mut transaction, id, job).await?;
                }
                store.accept_rollbacks(&mut transaction, id, self.rollbacks).await?;
            }
            transaction.commit().await?;
            stored
        } else {
            store.pool.write_guarded(self.write).await?
        };
        if stored {
            return Ok(Committed::Stored);
        }
        let epoch =
            store.pool.first(Sql::new("SELECT epoch FROM deployments WHERE id = $1").bind(id)).await?;
        Ok(if epoch == Some((self.lease.epoch,)) { Committed::Outdated } else { Committed::Deposed })
    }
}

/// Moves the deployment's own row on, if its epoch, its position and its commands are what the runner believes.
fn guard<'a>(lease: Lease, commit: &Commit, ledger: &'a Ledger, reasons: &StoredReasons) -> Result<Sql<'a>> {
    let update = Sql::new(
        "UPDATE deployments
         SET position = $3, state = $5, reason = $6, progress = $7, began_at = COALESCE(began_at, $8), ended_at = $9,
             holds = $10, stage = $11, is_killing = $12, has_yielded = $13, sealed_reasons = $14
         WHERE id = $1 AND epoch = $2 AND position = $3 - 1 AND commands = $4 RETURNING id",
    );
    Ok(update
        .bind(lease.deployment)
        .bind(lease.epoch)
        .bind(commit.position)
        .bind(ledger.commands_applied())
        .bind(<&str>::from(ledger.state()))
        .bind(reasons.clear.reason.clone())
        .bind(ledger.progress())
        .bind(ledger.is_admitted().then_some(commit.at))
        .bind(ledger.has_ended().then_some(commit.at))
        .bind(codec::to_json(&reasons.clear.holds)?)
        .bind(ledger.stage().as_ref().map(codec::to_json).transpose()?)
        .bind(ledger.is_killing())
        .bind(ledger.yielded().is_some())
        .bind(reasons.sealed.clone()))
}

pub(crate) fn raise_reader(deployment: DeploymentId) -> Sql<'static> {
    Sql::new("UPDATE plans SET format = $2 WHERE deployment_id = $1 AND format < $2")
        .bind(deployment)
        .bind(FORMAT)
}
