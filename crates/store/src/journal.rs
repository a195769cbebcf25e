//! Reading a deployment back, to resume or to explain it.

use std::sync::Arc;

use drover_model::{AttemptId, DeploymentId, DeploymentState, Event, Origin, Plan, Recipient, Timestamp};

use crate::error::{Result, StoreError};
use crate::sql::Sql;
use crate::{Store, codec, sealing};

/// These bound the memory of a replay. The bytes are counted as they are stored, and again once they are decoded.
const ENTRIES_PER_PAGE: u32 = 32;
const BYTES_PER_PAGE: usize = 16 << 20;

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
    /// Whether that lease still runs.
    pub is_owned: bool,
    /// How many commits it has.
    pub position: u64,
    pub progress: u8,
    /// The oldest format whose drover can read it.
    pub least_reader: i64,
    pub set_aside: Option<String>,
    /// It was set aside because its nodes have got further than its journal.
    pub is_behind: bool,
    /// It was ended without its journal, which therefore lacks the end and may be unreadable.
    pub abandoned: bool,
    pub retention: std::time::Duration,
}

crate::row! {
    struct HeaderRow {
        task_uuid: String,
        respond_to: Option<String>,
        origin: String,
        simulated: bool,
        state: String,
        settled: bool,
        epoch: i64,
        is_owned: bool,
        position: i64,
        progress: i64,
        least_reader: i64,
        set_aside: Option<String>,
        is_behind: bool,
        abandoned: bool,
        retention: i64,
    }
}

/// One commit's events.
#[derive(Clone, Debug, PartialEq)]
pub struct JournalEntry {
    pub position: u64,
    pub at: Timestamp,
    pub events: Vec<Event>,
}

impl Store {
    pub async fn header(&self, deployment: DeploymentId) -> Result<Header> {
        let header = Sql::new(
            "SELECT task_uuid, respond_to, origin, simulated, state, settled, epoch, position, progress, set_aside,
                 is_behind, abandoned, COALESCE(retention, 0) AS retention,
                 COALESCE((SELECT format FROM plans WHERE deployment_id = id), 0) AS least_reader,
                 EXISTS (SELECT 1 FROM owners WHERE owners.id = owner AND lease_until > (SELECT now FROM clock)) AS is_owned
             FROM deployments WHERE id = $1",
        );
        let row: HeaderRow = self
            .pool
            .first(header.bind(deployment))
            .await?
            .ok_or(StoreError::NoSuchDeployment(deployment))?;
        Ok(Header {
            recipient: row.respond_to.map(|respond_to| Recipient { respond_to, task_uuid: row.task_uuid }),
            origin: codec::variant(&row.origin)?,
            simulated: row.simulated,
            state: codec::variant(&row.state)?,
            settled: row.settled,
            epoch: row.epoch,
            is_owned: row.is_owned,
            position: row.position.cast_unsigned(),
            progress: row.progress as u8,
            least_reader: row.least_reader,
            set_aside: row.set_aside,
            is_behind: row.is_behind,
            abandoned: row.abandoned,
            retention: Timestamp(row.retention).since(Timestamp(0)),
        })
    }

    /// Its rollback, or the member after it in its list.
    pub async fn follower(&self, deployment: DeploymentId) -> Result<Option<DeploymentId>> {
        let follower =
            Sql::new("SELECT id FROM deployments WHERE (follows = $1 OR rollback_of = $1) AND NOT settled")
                .bind(deployment);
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
        self.open_text(attempt.deployment, output).await
    }

    pub async fn plan(&self, deployment: DeploymentId) -> Result<Arc<Plan>> {
        let plan = Sql::new(
            "SELECT format, body_format, body, simulated
             FROM plans JOIN deployments ON id = deployment_id WHERE id = $1",
        );
        let row: Option<(i64, i64, Vec<u8>, bool)> = self.pool.first(plan.bind(deployment)).await?;
        match row.ok_or(StoreError::NoSuchDeployment(deployment))? {
            (least_reader, ..) if least_reader > codec::FORMAT => Err(StoreError::NewerFormat(least_reader)),
            (_, format, body, simulated) => {
                let key = self.key_to_open(deployment, [&body]).await?;
                off_the_async_threads(move || {
                    let mut plan = codec::decode_plan(format, &sealing::open(key.as_deref(), body)?)?;
                    // A plan of format 1 does not say so itself.
                    plan.terms.rehearsal =
                        plan.terms.rehearsal.or(simulated.then_some(drover_model::Rehearsal::Simulation));
                    Ok(Arc::new(plan))
                })
                .await
            }
        }
    }

    /// The next few commits after `position`. None means that there are no more.
    pub async fn entries_after(&self, deployment: DeploymentId, position: u64) -> Result<Vec<JournalEntry>> {
        let page = Sql::new(
            "SELECT position, decided_at, format, body FROM (
                 SELECT *, sum(length(body)) OVER (ORDER BY position) - length(body) AS bytes_before FROM (
                     SELECT * FROM journal WHERE deployment_id = $1 AND position > $2 ORDER BY position LIMIT $3) page
             ) counted WHERE bytes_before < $4 ORDER BY position",
        );
        let rows: Vec<(i64, i64, i64, Vec<u8>)> = self
            .pool
            .all(page.bind(deployment).bind(position).bind(ENTRIES_PER_PAGE).bind(BYTES_PER_PAGE))
            .await?;
        let key = self.key_to_open(deployment, Vec::from_iter(rows.iter().map(|row| &row.3))).await?;
        let decode = move || {
            let (mut entries, mut weight) = (Vec::new(), 0);
            for (position, at, format, body) in rows {
                let events = codec::decode_events(format, &sealing::open(key.as_deref(), body)?)?;
                weight += events.iter().map(Event::weight).sum::<usize>();
                entries.push(JournalEntry { position: position.cast_unsigned(), at: Timestamp(at), events });
                if weight >= BYTES_PER_PAGE {
                    break;
                }
            }
            Ok(entries)
        };
        off_the_async_threads(decode).await
    }
}

pub(crate) async fn off_the_async_threads<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(StoreError::damaged)?
}
