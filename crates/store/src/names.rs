//! From what people call a deployment to its id.

use drover_model::DeploymentId;
use uuid::Uuid;

use crate::Store;
use crate::error::Result;
use crate::sql::Sql;

/// Enough to show someone what else their prefix could mean.
const MOST_CANDIDATES: u32 = 5;

impl Store {
    /// The deployments that a name could mean: the one with that id, else the one with that `task_uuid`, else some
    /// whose ids begin so. Runs may share a `task_uuid`, so a daemon's deployment goes first, a real one
    /// before its rehearsal, and then the latest.
    pub async fn find(&self, name: &str) -> Result<Vec<DeploymentId>> {
        let by_request = Sql::new(
            "SELECT id FROM deployments WHERE task_uuid = $1 ORDER BY origin = 'run', simulated, arrival DESC LIMIT 1",
        );
        let by_id = Sql::new("SELECT id FROM deployments WHERE id = $1");
        let (id, (low, high)) = (name.parse::<Uuid>().ok(), ids_beginning(name).unzip());
        let by_prefix =
            Sql::new("SELECT id FROM deployments WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3");
        for search in
            [by_id.bind(id), by_request.bind(name), by_prefix.bind(low).bind(high).bind(MOST_CANDIDATES)]
        {
            let found: Vec<(Uuid,)> = self.pool.all(search.planned_afresh()).await?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(|(id,)| DeploymentId(id)).collect());
            }
        }
        Ok(Vec::new())
    }

    pub async fn job_of(&self, id: DeploymentId) -> Result<Option<String>> {
        let find = Sql::new("SELECT job FROM deployments WHERE id = $1").bind(id);
        Ok(self.pool.first::<(Option<String>,)>(find).await?.and_then(|(job,)| job))
    }
}

/// The lowest and highest id that begin with `prefix`, if any does.
pub fn ids_beginning(prefix: &str) -> Option<(Uuid, Uuid)> {
    let digits = Some(prefix.replace('-', "")).filter(|digits| !digits.is_empty())?;
    format!("{digits:0<32}").parse().ok().zip(format!("{digits:f<32}").parse().ok())
}
