//! The one write that moves a deployment forward.

use drover_model::Ledger;

use crate::error::Result;
use crate::sql::Sql;
use crate::{Commit, Lease, Store, claims};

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
             SET position = $3, state = $5, reason = $6, progress = $7, began_at = COALESCE(began_at, $8), ended_at = $9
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
        .bind(ledger.has_ended().then_some(commit.at));
        let tables = commit.tables(ledger)?;
        let stored = if ledger.has_ended() {
            let mut transaction = self.pool.transaction().await?;
            let stored = transaction.write_behind(guard, id, &tables).await?;
            if stored {
                claims::give_up(&mut transaction, id).await?;
            }
            transaction.commit().await?;
            stored
        } else {
            self.pool.write_behind(guard, id, &tables).await?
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
