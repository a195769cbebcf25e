//! Forgetting what is old.

use std::time::Duration;

use uuid::Uuid;

use crate::Store;
use crate::error::Result;
use crate::leases::micros;
use crate::sql::Sql;

const PATIENCE_FOR_A_WEBHOOK: Duration = Duration::from_hours(24);
const TABLES_OF_A_DEPLOYMENT: [&str; 12] = [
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

impl Store {
    /// Removes what ended longer ago than both this retention and its own, and returns how many deployments that was.
    /// One stays while it holds a node, has reports or notifications to send, or is followed in a list by one that has not ended.
    pub async fn expire(&self, Expiry { retention, only_simulations, only_runs }: Expiry) -> Result<usize> {
        let older = |text| Sql::new(format!("{text} < (SELECT now FROM clock) - $1")).bind(micros(retention));
        let expired = older(
            "SELECT id FROM deployments
             WHERE settled AND (simulated OR NOT $2) AND (origin = 'run' OR NOT $3)
                 AND id NOT IN (SELECT deployment_id FROM strays)
                 AND id NOT IN (SELECT deployment_id FROM notifications
                     WHERE due_at IS NOT NULL AND created_at > (SELECT now FROM clock) - $4)
                 AND id NOT IN (SELECT follows FROM deployments WHERE NOT settled AND follows IS NOT NULL)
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
        self.pool.execute(older("DELETE FROM owners WHERE lease_until")).await?;
        Ok(expired.len())
    }
}
