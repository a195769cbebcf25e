//! Finding, listing and summing up deployments.

use drover_api::{Deployment, Group, NodeCounts, Overview, Page, Paging};
use drover_model::{DeploymentId, DeploymentState};
use uuid::Uuid;

use crate::{Reader, among, time};
use drover_store::sql::Sql;
use drover_store::{Result, StoreError};
use drover_store::{ids_beginning, variant};

#[derive(Clone, Debug, Default)]
pub struct DeploymentFilter {
    /// Empty for all.
    pub states: Vec<DeploymentState>,
    /// A part of the name or `task_uuid`, or the start of the id.
    pub search: Option<String>,
}

const COLUMNS: &str = "arrival, id, task_uuid, name, origin, simulated, is_check, state, holds, set_aside,
    COALESCE('set aside: ' || set_aside, reason, waiting_reason) AS reason,
    (SELECT string_agg(counted, ',') FROM (
        SELECT nodes.state || ' ' || count(*) AS counted FROM nodes WHERE deployment_id = deployments.id GROUP BY nodes.state
    ) counts) AS node_counts,
    progress, waiting_for, retry_of, accepted_at, began_at, ended_at";

#[derive(sqlx::FromRow)]
struct Stored {
    arrival: i64,
    id: Uuid,
    task_uuid: String,
    name: String,
    origin: String,
    simulated: bool,
    is_check: bool,
    state: String,
    reason: Option<String>,
    holds: Option<String>,
    set_aside: Option<String>,
    /// Such as `ready 3,error 1`.
    node_counts: Option<String>,
    progress: i64,
    waiting_for: Option<Uuid>,
    retry_of: Option<Uuid>,
    accepted_at: i64,
    began_at: Option<i64>,
    ended_at: Option<i64>,
}

impl Reader {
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
        let rows = self.all::<Stored>(list.bind(paging.rows_to_read())).await?;
        let deployments =
            rows.into_iter().map(|row| Ok((row.arrival, row.read()?))).collect::<Result<Vec<_>>>()?;
        Ok(paging.page(deployments))
    }

    pub async fn deployment(&self, id: DeploymentId) -> Result<Deployment> {
        let one = Sql::new(format!("SELECT {COLUMNS} FROM deployments WHERE id = $1")).bind(id);
        self.first::<Stored>(one).await?.ok_or(StoreError::NoSuchDeployment(id))?.read()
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
}

impl Stored {
    fn read(self) -> Result<Deployment> {
        let mut nodes = NodeCounts::default();
        for (state, count) in self
            .node_counts
            .iter()
            .flat_map(|counts| counts.split(','))
            .filter_map(|pair| pair.split_once(' '))
        {
            *nodes.of_mut(variant(state)?) = count.parse().map_err(StoreError::damaged)?;
        }
        let holds =
            self.holds.as_deref().map(serde_json::from_str).transpose().map_err(StoreError::damaged)?;
        Ok(Deployment {
            id: DeploymentId(self.id),
            task_uuid: self.task_uuid,
            name: self.name,
            origin: variant(&self.origin)?,
            simulated: self.simulated,
            check: self.is_check,
            state: variant(&self.state)?,
            reason: self.reason,
            progress: self.progress as u8,
            nodes,
            holds: holds.unwrap_or_default(),
            set_aside: self.set_aside,
            waiting_for: self.waiting_for.map(DeploymentId),
            retry_of: self.retry_of.map(DeploymentId),
            accepted_at: time(self.accepted_at),
            began_at: self.began_at.map(time),
            ended_at: self.ended_at.map(time),
        })
    }
}
