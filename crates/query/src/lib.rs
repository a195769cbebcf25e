//! The read side: what operators ask of the tables that commits keep current.

mod deployments;
mod fleet;
mod nodes;
mod operations;
mod story;
mod tasks;

use std::sync::Arc;

pub use deployments::DeploymentFilter;
use drover_api::Time;
use drover_model::{DeploymentId, Rehearsal, Timestamp};
use drover_store::sql::{Row, Sql};
use drover_store::{Result, Store};
pub use fleet::DriftedHost;
pub use nodes::{NodeFilter, NodeRow};
pub use operations::Totals;
pub use story::{Chronicler, Story, recap};
pub use tasks::{AttemptFilter, Ending, Timeline};
use tokio::sync::Semaphore;

/// Fewer than either database's pool has, so that no number of viewers can keep a commit waiting for a connection.
const CONNECTIONS: usize = 2;

/// Asks the store questions. Clones share one allowance of connections.
#[derive(Clone, Debug)]
pub struct Reader {
    store: Store,
    turns: Arc<Semaphore>,
}

impl Reader {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), turns: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    /// The best plan differs between a deployment of five nodes and one of ten thousand, so none is kept.
    async fn all<T: Row>(&self, sql: Sql<'_>) -> Result<Vec<T>> {
        let _turn = self.turns.acquire().await;
        self.store.pool().all(sql.planned_afresh()).await
    }

    async fn first<T: Row>(&self, sql: Sql<'_>) -> Result<Option<T>> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    /// Puts what `sealed` says in the place of `cause`, if it opens.
    async fn open_cause(
        &self,
        id: DeploymentId,
        sealed: Option<String>,
        cause: &mut Option<String>,
    ) -> Result<()> {
        if sealed.is_some() {
            let _turn = self.turns.acquire().await;
            *cause = self.store.open_cause(id, sealed).await?.or(cause.take());
        }
        Ok(())
    }
}

fn time(micros: i64) -> Time {
    Timestamp(micros).into()
}

/// A row of format 1 says only whether it is simulated.
fn rehearsal(stored: Option<&str>, simulated: bool) -> Result<Option<Rehearsal>> {
    Ok(stored.map(drover_store::variant).transpose()?.or(simulated.then_some(Rehearsal::Simulation)))
}

/// A condition that `column` holds one of some variants, or anything if none is given.
fn among<T: Copy + Into<&'static str>>(column: &str, variants: &[T]) -> String {
    let names: Vec<&str> = variants.iter().map(|&variant| variant.into()).collect();
    if names.is_empty() { "TRUE".to_owned() } else { format!("{column} IN ('{}')", names.join("', '")) }
}
