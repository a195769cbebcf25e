//! The read side: what operators ask of the tables that commits keep current.

mod deployments;
mod nodes;
mod operations;
mod tasks;

use std::sync::Arc;

pub use deployments::DeploymentFilter;
use drover_api::Time;
use drover_model::Timestamp;
pub use nodes::{NodeFilter, NodeRow};
pub use operations::Totals;
pub use tasks::{AttemptFilter, Ending, Timeline};
use tokio::sync::Semaphore;

use drover_store::Result;
use drover_store::Store;
use drover_store::sql::{Pool, Row, Sql};

/// Fewer than either database's pool has, so that no number of viewers can keep a commit waiting for a connection.
const CONNECTIONS: usize = 2;

/// Asks the store questions. Clones share one allowance of connections.
#[derive(Clone, Debug)]
pub struct Reader {
    pool: Pool,
    turns: Arc<Semaphore>,
}

impl Reader {
    pub fn new(store: &Store) -> Self {
        Self { pool: store.pool().clone(), turns: Arc::new(Semaphore::new(CONNECTIONS)) }
    }

    /// The best plan differs between a deployment of five nodes and one of ten thousand, so none is kept.
    async fn all<T: Row>(&self, sql: Sql<'_>) -> Result<Vec<T>> {
        let _turn = self.turns.acquire().await;
        self.pool.all(sql.planned_afresh()).await
    }

    async fn first<T: Row>(&self, sql: Sql<'_>) -> Result<Option<T>> {
        Ok(self.all(sql).await?.into_iter().next())
    }
}

fn time(micros: i64) -> Time {
    Timestamp(micros).into()
}

/// A condition that `column` holds one of some variants, or anything if none is given.
fn among<T: Copy + Into<&'static str>>(column: &str, variants: &[T]) -> String {
    let names: Vec<&str> = variants.iter().map(|&variant| variant.into()).collect();
    if names.is_empty() { "TRUE".to_owned() } else { format!("{column} IN ('{}')", names.join("', '")) }
}
