//! The waits that are not in a deployment's journal, because they depend on other deployments or on the clock.

use drover_guard::Standing;
use drover_model::stored::FromWorking;
use drover_model::{DeploymentId, Hold, Occasion};
use serde_json::json;

use crate::claims::NO_STRAY;
use crate::sql::{Connection, Rows, Sql};
use crate::{Candidacy, Lease, Result, Store, codec, format3, room};

/// That of the deployment `$1`. A rollback goes before all others.
const PLACE_IN_LINE: &str =
    "SELECT CASE WHEN rollback_of IS NULL THEN arrival ELSE 0 END FROM deployments WHERE id = $1";

impl Store {
    /// Lets others have the nodes of a deployment that has not begun, or has yielded. With a `standing` it keeps its
    /// places in line. With the count of changes that its holds rest on, the next change makes it
    /// [`may_proceed`](crate::Held::may_proceed).
    pub async fn stand_back(
        &self,
        lease: Lease,
        standing: Option<&Standing>,
        holds: &[Hold],
        changes: Option<i64>,
    ) -> Result<()> {
        let (id, (_gate, mut transaction)) = (lease.deployment, self.lock_claims().await?);
        let stand = Sql::new(
            "UPDATE deployments SET stands_back = TRUE, waiting_for = NULL, room_seen = $3, standing = $4, has_passed = NULL
             WHERE id = $1 AND epoch = $2 AND (began_at IS NULL OR has_yielded) AND ended_at IS NULL",
        );
        let stored = standing
            .map(|standing| codec::to_json(&format3::Standing::from_working(standing)))
            .transpose()?;
        if transaction.execute(stand.bind(id).bind(lease.epoch).bind(changes).bind(stored)).await? == 1 {
            let leave = Sql::new(format!(
                "DELETE FROM claims WHERE deployment_id = $1 AND {NO_STRAY} AND ($2 OR EXISTS (SELECT 1 FROM nodes
                     WHERE nodes.deployment_id = $1 AND nodes.uid = claims.uid AND state NOT IN ('pending', 'running')))"
            ));
            transaction.execute(leave.bind(id).bind(standing.is_none())).await?;
            let wait = Sql::new(format!(
                "UPDATE claims SET held = FALSE, arrival = ({PLACE_IN_LINE}) WHERE deployment_id = $1 AND held AND {NO_STRAY}"
            ));
            transaction.execute(wait.bind(id)).await?;
            room::withdraw(&mut transaction, id).await?;
            self.record_waits(&mut transaction, id, holds, !holds.is_empty()).await?;
        }
        transaction.commit().await
    }

    /// Puts one that has stood back in line for its nodes.
    pub(crate) async fn step_forward(
        &self,
        Candidacy { deployment: id, epoch, plan, nodes, .. }: Candidacy<'_>,
    ) -> Result<()> {
        let mut transaction = self.pool.transaction().await?;
        let step = Sql::new(
            "UPDATE deployments SET stands_back = FALSE, room_seen = NULL, waits = NULL, waiting_reason = NULL,
                 is_wait_told = is_wait_told AND has_yielded, standing = CASE WHEN has_yielded THEN $2 END
             WHERE id = $1 AND epoch = $3 AND stands_back AND ended_at IS NULL RETURNING simulated",
        );
        let step = step.bind(id).bind(codec::to_json(&format3::Standing::Due)?).bind(epoch);
        if transaction.first(step).await? == Some((false,)) {
            let (place,): (i64,) =
                transaction.first(Sql::new(PLACE_IN_LINE).bind(id)).await?.unwrap_or_default();
            let claims = Rows::of("claims", nodes)
                .column("uid", |&node| &plan.node(node).uid)
                .column("address", |&node| plan.node(node).target.address())
                .constant("arrival", place)
                .upserted("ON CONFLICT DO NOTHING");
            transaction.write(id, &[claims]).await?;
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
