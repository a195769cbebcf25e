//! Reading a deployment back, to resume or to explain it.

use std::sync::Arc;

use drover_model::{AttemptId, DeploymentId, DeploymentState, Event, Plan, Recipient, Timestamp};

use crate::error::{Result, StoreError};
use crate::sql::Sql;
use crate::{Origin, Store, codec};

/// Bounds the memory of a replay.
const ENTRIES_PER_PAGE: u32 = 32;

/// What an owner must know of a deployment besides its plan and journal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    /// Who receives its reports, if anyone does.
    pub recipient: Option<Recipient>,
    pub origin: Origin,
    pub simulated: bool,
    pub state: DeploymentState,
    pub settled: bool,
    /// That of its present owner's lease.
    pub epoch: i64,
}

/// One commit's events.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub position: u64,
    pub at: Timestamp,
    pub events: Vec<Event>,
}

impl Store {
    pub async fn header(&self, deployment: DeploymentId) -> Result<Header> {
        let header = Sql::new(
            "SELECT task_uuid, respond_to, origin, simulated, state, settled, epoch FROM deployments WHERE id = $1",
        );
        let row: (String, Option<String>, String, bool, String, bool, i64) = self
            .pool
            .first(header.bind(deployment))
            .await?
            .ok_or(StoreError::NoSuchDeployment(deployment))?;
        let (task_uuid, respond_to, origin, simulated, state, settled, epoch) = row;
        Ok(Header {
            recipient: respond_to.map(|respond_to| Recipient { respond_to, task_uuid }),
            origin: codec::variant(&origin)?,
            simulated,
            state: codec::variant(&state)?,
            settled,
            epoch,
        })
    }

    /// The member after this one in its list.
    pub async fn follower(&self, deployment: DeploymentId) -> Result<Option<DeploymentId>> {
        let follower =
            Sql::new("SELECT id FROM deployments WHERE follows = $1 AND NOT settled").bind(deployment);
        Ok(self.pool.first(follower).await?.map(|(id,)| DeploymentId(id)))
    }

    /// The first member of this one's list that is not settled, or else itself.
    pub async fn leader(&self, mut deployment: DeploymentId) -> Result<DeploymentId> {
        let prior = "SELECT id FROM deployments WHERE id = (SELECT follows FROM deployments WHERE id = $1) AND NOT settled";
        while let Some((id,)) = self.pool.first(Sql::new(prior).bind(deployment)).await? {
            deployment = DeploymentId(id);
        }
        Ok(deployment)
    }

    /// What an attempt printed, once it has ended.
    pub async fn output(&self, attempt: AttemptId) -> Result<String> {
        let output = Sql::new("SELECT output FROM outputs WHERE deployment_id = $1 AND number = $2");
        let (output,) =
            self.pool.first(output.bind(attempt.deployment).bind(attempt.number)).await?.unwrap_or_default();
        Ok(output)
    }

    pub async fn plan(&self, deployment: DeploymentId) -> Result<Arc<Plan>> {
        let plan = Sql::new("SELECT format, body FROM plans WHERE deployment_id = $1").bind(deployment);
        let (format, body): (i64, Vec<u8>) =
            self.pool.first(plan).await?.ok_or(StoreError::NoSuchDeployment(deployment))?;
        off_the_async_threads(move || codec::decode(format, &body)).await
    }

    /// The next few commits after `position`. None means that there are no more.
    pub async fn entries_after(&self, deployment: DeploymentId, position: u64) -> Result<Vec<Entry>> {
        let page = Sql::new(
            "SELECT position, decided_at, format, body FROM journal WHERE deployment_id = $1 AND position > $2
             ORDER BY position LIMIT $3",
        );
        let rows = self.pool.all(page.bind(deployment).bind(position).bind(ENTRIES_PER_PAGE)).await?;
        let entry = |(position, at, format, body): (i64, i64, i64, Vec<u8>)| {
            Ok(Entry {
                position: position.cast_unsigned(),
                at: Timestamp(at),
                events: codec::decode(format, &body)?,
            })
        };
        off_the_async_threads(move || rows.into_iter().map(entry).collect()).await
    }
}

async fn off_the_async_threads<T: Send + 'static>(
    decode: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(decode).await.map_err(StoreError::damaged)?
}
