//! Forgetting what is old.

use std::collections::HashMap;
use std::time::Duration;

use drover_model::DeploymentId;
use uuid::Uuid;

use crate::Store;
use crate::error::Result;
use crate::leases::micros;
use crate::sql::Sql;

const PATIENCE_FOR_A_WEBHOOK: Duration = Duration::from_hours(24);
const TABLES_OF_A_DEPLOYMENT: [&str; 15] = [
    "engine_snapshots",
    "guard_members",
    "callback_cursors",
    "plans",
    "journal",
    "nodes",
    "node_groups",
    "attempts",
    "outputs",
    "commands",
    "audit",
    "outbox",
    "delegates",
    "notifications",
    "outbox_cursors",
];

/// Who removes what is old. Nobody removes what another kind of process may want to keep for longer.
#[derive(Clone, Copy, Debug)]
pub struct Expiry {
    pub retention: Duration,
    pub only_simulations: bool,
    pub only_runs: bool,
}

/// How much of a stored deployment is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    /// It has not ended, or one of its commands may be alive.
    Active,
    Ended,
}

impl Store {
    /// Those that have expired are left out.
    pub async fn lives(&self, deployments: &[DeploymentId]) -> Result<HashMap<DeploymentId, Life>> {
        let mut lives = HashMap::new();
        for some in deployments.chunks(500) {
            let listed = Vec::from_iter((1..=some.len()).map(|number| format!("${number}"))).join(", ");
            let find = Sql::new(format!(
                "SELECT id, ended_at IS NULL OR id IN (SELECT deployment_id FROM strays) FROM deployments
                 WHERE id IN ({listed})"
            ));
            let find = some.iter().copied().fold(find.planned_afresh(), Sql::bind);
            for (id, is_active) in self.pool.all::<(Uuid, bool)>(find).await? {
                lives.insert(DeploymentId(id), if is_active { Life::Active } else { Life::Ended });
            }
        }
        Ok(lives)
    }

    /// Removes what ended longer ago than both this retention and its own, and returns how many deployments that was.
    /// One stays while it holds a node, has reports or notifications to send, or is followed in a list by one that has not ended.
    /// So does a host's last good one, which is what it would go back to, and one that a drift or a guard still needs.
    pub async fn expire(&self, Expiry { retention, only_simulations, only_runs }: Expiry) -> Result<usize> {
        let older = |text| Sql::new(format!("{text} < (SELECT now FROM clock) - $1")).bind(micros(retention));
        let expired = older(
            "SELECT id FROM deployments
             WHERE settled AND (simulated OR NOT $2) AND (origin = 'run' OR NOT $3)
                 AND id NOT IN (SELECT deployment_id FROM strays)
                 AND id NOT IN (SELECT deployment_id FROM notifications
                     WHERE due_at IS NOT NULL AND created_at > (SELECT now FROM clock) - $4)
                 AND id NOT IN (SELECT follows FROM deployments WHERE NOT settled AND follows IS NOT NULL)
                 AND (origin = 'run' OR id NOT IN (SELECT deployment_id FROM good_runs
                     UNION SELECT deployment_id FROM checks WHERE changed > 0
                     UNION SELECT ready_in FROM hosts WHERE ready_in IS NOT NULL
                     UNION SELECT broken_in FROM hosts WHERE broken_in IN (SELECT deployment_id FROM guard_members)))
                 AND ended_at < (SELECT now FROM clock) - COALESCE(retention, 0) AND ended_at",
        );
        let expired = expired.bind(only_simulations).bind(only_runs).bind(micros(PATIENCE_FOR_A_WEBHOOK));
        let expired: Vec<(Uuid,)> = self.pool.all(expired).await?;
        for &(id,) in &expired {
            let mut transaction = self.pool.transaction().await?;
            transaction.execute(Sql::new("DELETE FROM deployments WHERE id = $1").bind(id)).await?;
            for table in TABLES_OF_A_DEPLOYMENT {
                transaction
                    .execute(Sql::new(format!("DELETE FROM {table} WHERE deployment_id = $1")).bind(id))
                    .await?;
            }
            transaction
                .execute(Sql::new("DELETE FROM data_keys WHERE owner = $1").bind(id.to_string()))
                .await?;
            transaction.commit().await?;
        }
        self.remove_unused_blobs().await?;
        let real = Sql::new("SELECT id FROM deployments WHERE NOT simulated LIMIT 1");
        if !only_runs && (!only_simulations || self.pool.first::<(Uuid,)>(real).await?.is_none()) {
            self.pool.execute(older("DELETE FROM stops WHERE answered AND received_at")).await?;
            self.pool.execute(older("DELETE FROM parked WHERE received_at")).await?;
        }
        self.pool.execute(older("DELETE FROM notifications WHERE occasion IN ('action', 'skipped') AND due_at IS NULL AND created_at")).await?;
        self.pool.execute(older("DELETE FROM owners WHERE lease_until")).await?;
        Ok(expired.len())
    }
}
