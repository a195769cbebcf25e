//! Forgetting what is old.

use std::time::Duration;

use uuid::Uuid;

use crate::Store;
use crate::error::Result;
use crate::leases::micros;
use crate::sql::Sql;

const TABLES_OF_A_DEPLOYMENT: [&str; 10] = [
    "plans",
    "journal",
    "nodes",
    "node_groups",
    "attempts",
    "outputs",
    "commands",
    "audit",
    "outbox",
    "outbox_cursors",
];

impl Store {
    /// Removes what ended more than `retention` ago, and returns how many deployments that was. One stays while it
    /// holds a node, has reports to send, or is followed in a list by one that has not ended.
    pub async fn expire(&self, retention: Duration) -> Result<usize> {
        let older = |text| Sql::new(format!("{text} < (SELECT now FROM clock) - $1")).bind(micros(retention));
        let expired = older(
            "SELECT id FROM deployments
             WHERE settled AND id NOT IN (SELECT deployment_id FROM strays)
                 AND id NOT IN (SELECT follows FROM deployments WHERE NOT settled AND follows IS NOT NULL) AND ended_at",
        );
        let expired: Vec<(Uuid,)> = self.pool.all(expired).await?;
        for &(id,) in &expired {
            let mut transaction = self.pool.transaction().await?;
            transaction.execute(Sql::new("DELETE FROM deployments WHERE id = $1").bind(id)).await?;
            for table in TABLES_OF_A_DEPLOYMENT {
                transaction
                    .execute(Sql::new(format!("DELETE FROM {table} WHERE deployment_id = $1")).bind(id))
                    .await?;
            }
            transaction.commit().await?;
        }
        self.pool.execute(older("DELETE FROM stops WHERE answered AND received_at")).await?;
        self.pool.execute(older("DELETE FROM parked WHERE received_at")).await?;
        self.pool.execute(older("DELETE FROM owners WHERE lease_until")).await?;
        Ok(expired.len())
    }
}
