//! Finding, listing and summing up deployments.

use drover_api::{Deployment, Group, Overview, Page, Paging};
use drover_model::{DeploymentId, DeploymentState};
use uuid::Uuid;

use super::{Reader, among, time};
use crate::codec;
use crate::error::{Result, StoreError};
use crate::sql::Sql;

/// Enough to show someone what else their prefix could mean.
const MOST_CANDIDATES: u32 = 5;

#[derive(Clone, Debug, Default)]
pub struct DeploymentFilter {
    /// Empty for all.
    pub states: Vec<DeploymentState>,
    /// A part of the name or `task_uuid`, or the start of the id.
    pub search: Option<String>,
}

const COLUMNS: &str = "arrival, id, task_uuid, name, origin, simulated, state, \
    COALESCE(reason, waiting_reason) AS reason, progress, waiting_for, retry_of, accepted_at, began_at, ended_at";

#[derive(sqlx::FromRow)]
struct Stored {
    arrival: i64,
    id: Uuid,
    task_uuid: String,
    name: String,
    origin: String,
    simulated: bool,
    state: String,
    reason: Option<String>,
    progress: i64,
    waiting_for: Option<Uuid>,
    retry_of: Option<Uuid>,
    accepted_at: i64,
    began_at: Option<i64>,
    ended_at: Option<i64>,
}

impl Reader {
    /// The deployments that a name could mean: the one with that id, else the one with that `task_uuid`, else some
    /// whose ids begin so. Runs may share a `task_uuid`, so a daemon's deployment goes first, and then the latest.
    pub async fn find(&self, name: &str) -> Result<Vec<DeploymentId>> {
        let by_request = Sql::new(
            "SELECT id FROM deployments WHERE task_uuid = $1 ORDER BY origin = 'run', arrival DESC LIMIT 1",
        );
        let by_id = Sql::new("SELECT id FROM deployments WHERE id = $1");
        let (id, (low, high)) = (name.parse::<Uuid>().ok(), ids_beginning(name).unzip());
        let by_prefix =
            Sql::new("SELECT id FROM deployments WHERE id BETWEEN $1 AND $2 ORDER BY id LIMIT $3");
        for search in
            [by_id.bind(id), by_request.bind(name), by_prefix.bind(low).bind(high).bind(MOST_CANDIDATES)]
        {
            let found: Vec<(Uuid,)> = self.all(search).await?;
            if !found.is_empty() {
                return Ok(found.into_iter().map(|(id,)| DeploymentId(id)).collect());
            }
        }
        Ok(Vec::new())
    }

    /// Newest first.
    pub async fn deployments(&self, filter: &DeploymentFilter, paging: Paging) -> Result<Page<Deployment>> {
        let search = filter.search.as_deref().unwrap_or_default();
        let pattern = format!("%{}%", search.replace('!', "!!").replace('%', "!%").replace('_', "!_"));
        let (low, high) = ids_beginning(search).unzip();
        let list = Sql::new(format!(
            "SELECT {COLUMNS} FROM deployments WHERE arrival < $1 AND {} AND (id BETWEEN $3 AND $4
                 OR lower(name) LIKE lower($2) ESCAPE '!' OR lower(task_uuid) LIKE lower($2) ESCAPE '!')
             ORDER BY arrival DESC LIMIT $5",
            among("state", &filter.states)
        ));
        let list = list.bind(paging.cursor.unwrap_or(i64::MAX)).bind(pattern).bind(low).bind(high);
        let mut deployments = Vec::new();
        for stored in self.all::<Stored>(list.bind(paging.rows_to_read())).await? {
            deployments.push((stored.arrival, self.complete(stored).await?));
        }
        Ok(paging.page(deployments))
    }

    pub async fn deployment(&self, id: DeploymentId) -> Result<Deployment> {
        let one = Sql::new(format!("SELECT {COLUMNS} FROM deployments WHERE id = $1")).bind(id);
        self.complete(self.first(one).await?.ok_or(StoreError::NoSuchDeployment(id))?).await
    }

    /// How many commits the deployment has. Whatever is read afterwards includes at least those.
    pub async fn position(&self, id: DeploymentId) -> Result<i64> {
        let position = Sql::new("SELECT position FROM deployments WHERE id = $1").bind(id);
        Ok(self.first::<(i64,)>(position).await?.ok_or(StoreError::NoSuchDeployment(id))?.0)
    }

    pub async fn overview(&self, id: DeploymentId) -> Result<Overview> {
        let deployment = self.deployment(id).await?;
        // A list of n numbers has n - 1 commas, and counting them here keeps long lists off the wire.
        let groups = Sql::new(
            "SELECT name, members = '[]', CAST(length(members) - length(replace(members, ',', '')) AS bigint),
                 budget, spent
             FROM node_groups WHERE deployment_id = $1 ORDER BY ordinal",
        );
        let group = |(name, is_empty, commas, budget, spent): (String, bool, i64, Option<i64>, i64)| Group {
            name,
            size: if is_empty { 0 } else { commas as u32 + 1 },
            budget: budget.map(|budget| budget as u32),
            spent: spent as u32,
        };
        let retries = Sql::new("SELECT id FROM deployments WHERE retry_of = $1 ORDER BY arrival").bind(id);
        Ok(Overview {
            deployment,
            groups: self.all(groups.bind(id)).await?.into_iter().map(group).collect(),
            actions: self.actions(id).await?,
            retries: self.all(retries).await?.into_iter().map(|(id,)| DeploymentId(id)).collect(),
        })
    }

    async fn complete(&self, stored: Stored) -> Result<Deployment> {
        let counts = Sql::new("SELECT state, count(*) FROM nodes WHERE deployment_id = $1 GROUP BY state");
        Ok(Deployment {
            id: DeploymentId(stored.id),
            task_uuid: stored.task_uuid,
            name: stored.name,
            origin: codec::variant(&stored.origin)?,
            simulated: stored.simulated,
            state: codec::variant(&stored.state)?,
            reason: stored.reason,
            progress: stored.progress as u8,
            nodes: self.node_counts(counts.bind(stored.id)).await?,
            waiting_for: stored.waiting_for.map(DeploymentId),
            retry_of: stored.retry_of.map(DeploymentId),
            accepted_at: time(stored.accepted_at),
            began_at: stored.began_at.map(time),
            ended_at: stored.ended_at.map(time),
        })
    }
}

/// The lowest and highest id that begin with `prefix`, if any does.
fn ids_beginning(prefix: &str) -> Option<(Uuid, Uuid)> {
    let digits = Some(prefix.replace('-', "")).filter(|digits| !digits.is_empty())?;
    format!("{digits:0<32}").parse().ok().zip(format!("{digits:f<32}").parse().ok())
}
