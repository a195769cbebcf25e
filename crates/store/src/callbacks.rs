//! How far each deployment's callback plugins have heard its journal.

use drover_model::DeploymentId;

use crate::sql::Sql;
use crate::{Result, Store};

impl Store {
    pub async fn callbacks_position(&self, deployment: DeploymentId) -> Result<u64> {
        let find =
            Sql::new("SELECT position FROM callback_cursors WHERE deployment_id = $1").bind(deployment);
        Ok(self.pool.first::<(i64,)>(find).await?.map_or(0, |(position,)| position.cast_unsigned()))
    }

    pub async fn mark_callbacks_position(&self, deployment: DeploymentId, position: u64) -> Result<()> {
        let mark = Sql::new(
            "INSERT INTO callback_cursors (deployment_id, position) VALUES ($1, $2)
             ON CONFLICT (deployment_id) DO UPDATE SET position = excluded.position
             WHERE excluded.position > callback_cursors.position",
        );
        self.pool.execute(mark.bind(deployment).bind(position)).await.map(drop)
    }
}
