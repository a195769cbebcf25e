//! The waits that are not in a deployment's journal, because they depend on other deployments or on the clock.

use drover_model::{DeploymentId, Hold, LOCALHOST, MASTER, Occasion};
use serde_json::json;

use crate::sql::{Connection, Sql};
use crate::{Lease, Result, Store, codec};

impl Store {
    /// Gives up the places in line of a deployment that is not due. With the count of changes that its holds rest on,
    /// the next change makes it [`may_proceed`](crate::Held::may_proceed).
    pub async fn stand_back(&self, lease: Lease, holds: &[Hold], changes: Option<i64>) -> Result<()> {
        let (id, mut transaction) = (lease.deployment, self.pool.transaction().await?);
        let stand = Sql::new(
            "UPDATE deployments SET stands_back = TRUE, waiting_for = NULL, room_seen = $3
             WHERE id = $1 AND epoch = $2 AND began_at IS NULL AND ended_at IS NULL",
        );
        if transaction.execute(stand.bind(id).bind(lease.epoch).bind(changes)).await? == 1 {
            transaction.execute(Sql::new("DELETE FROM claims WHERE deployment_id = $1").bind(id)).await?;
            self.record_waits(&mut transaction, id, holds, true).await?;
        }
        transaction.commit().await
    }

    /// Puts one that has stood back in line for its nodes.
    pub(crate) async fn step_forward(&self, id: DeploymentId) -> Result<()> {
        let mut transaction = self.pool.transaction().await?;
        let step = Sql::new(
            "UPDATE deployments SET stands_back = FALSE, room_seen = NULL, waits = NULL, waiting_reason = NULL, is_wait_told = FALSE
             WHERE id = $1 AND stands_back AND ended_at IS NULL",
        );
        if transaction.execute(step.bind(id)).await? == 1 {
            let claim = Sql::new(
                "INSERT INTO claims (deployment_id, uid, address, arrival) SELECT id, uid, address, arrival
                 FROM nodes JOIN deployments ON id = deployment_id
                 WHERE id = $1 AND NOT simulated AND uid NOT IN ($2, $3) ON CONFLICT DO NOTHING",
            );
            transaction.execute(claim.bind(id).bind(MASTER).bind(LOCALHOST)).await?;
        }
        transaction.commit().await
    }

    /// Webhooks hear of a wait once, if it `is_notable`, and then of its end.
    pub(crate) async fn record_waits(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        holds: &[Hold],
        is_notable: bool,
    ) -> Result<()> {
        let reason = (!holds.is_empty()).then(|| Hold::reasons(holds));
        let record = Sql::new("UPDATE deployments SET waits = $2, waiting_reason = $3 WHERE id = $1");
        transaction.execute(record.bind(id).bind(codec::to_json(&holds)?).bind(reason.as_ref())).await?;
        match reason {
            Some(_) if !is_notable => Ok(()),
            _ => self.tell_of_wait(transaction, id, reason, holds).await,
        }
    }

    /// Without a reason the wait is over.
    pub(crate) async fn tell_of_wait(
        &self,
        transaction: &mut Connection,
        id: DeploymentId,
        reason: Option<String>,
        holds: &[Hold],
    ) -> Result<()> {
        let turn = Sql::new(
            "UPDATE deployments SET is_wait_told = $2 WHERE id = $1 AND is_wait_told <> $2 AND ended_at IS NULL
             RETURNING state, progress, began_at IS NOT NULL",
        );
        let turned: Option<(String, i64, bool)> =
            transaction.first(turn.bind(id).bind(reason.is_some())).await?;
        let Some((state, progress, _)) = turned.filter(|&(.., has_begun)| has_begun || reason.is_some())
        else {
            return Ok(());
        };
        let occasion = if reason.is_some() { Occasion::Waiting } else { Occasion::Resumed };
        let snapshot =
            json!({"state": state, "progress": progress, "reason": reason, "holds": holds, "ended_at": null});
        self.notify(transaction, id, occasion, &snapshot).await
    }
}
