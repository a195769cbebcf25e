//! Tells a journal that is behind its nodes, as one is that comes from a backup.

use drover_model::{DeploymentId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::link::{Broken, Link, PATIENCE};

/// The starts in a journal that this process has taken over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub deployment: DeploymentId,
    /// The times of the commits that have started attempts, in order.
    pub start_times: Vec<Timestamp>,
    /// How many attempts of format 1 it has, whose records are named by their numbers alone.
    pub unstamped: u64,
    /// Later starts are this process's own.
    pub read_at: Timestamp,
}

/// A node's records show that the deployment got further than its journal says.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "node {uid} has got further than the database says, as it would have if the database came from a backup"
)]
pub struct Ahead {
    pub uid: String,
}

impl History {
    /// `time` and `number` are those of the latest records on a node, or 0.
    pub fn lacks(&self, time: Timestamp, number: u64) -> bool {
        let is_earlier_owners = Timestamp(0) < time && time < self.read_at;
        number > self.unstamped || is_earlier_owners && self.start_times.binary_search(&time).is_err()
    }

    pub async fn is_behind(&self, link: &Link) -> Result<bool, Broken> {
        let reading = (self.deployment, self.read_at);
        if link.vouched_for.lock().contains(&reading) {
            return Ok(false);
        }
        let printed = link.ask(&format!("latest {}", self.deployment), PATIENCE).await?.printed;
        let printed = String::from_utf8_lossy(&printed);
        let latest = printed
            .trim()
            .split_once(' ')
            .and_then(|(time, number)| time.parse().ok().zip(number.parse().ok()));
        let is_behind = latest.is_some_and(|(time, number)| self.lacks(Timestamp(time), number));
        link.vouched_for.lock().extend((!is_behind).then_some(reading));
        Ok(is_behind)
    }
}
