//! A playbook's results, read from a daemon as they come.

use anyhow::Result;
use drover_api::{Entry, HostRecap, Output};
use drover_model::DeploymentId;

use super::Client;
use crate::narrator::{self, Narrator};

/// How far a watcher has been told.
#[derive(Default)]
pub(super) struct Listener {
    pub(super) narrator: Narrator,
    read: usize,
}

impl Client {
    /// Those after the first `read`.
    pub(super) async fn results(&self, id: DeploymentId, read: usize) -> Result<Vec<Entry>> {
        let route = self.daemon.route(&["deployments", &id.to_string(), "results"]);
        self.daemon.list_from(Some(read.try_into()?), route, usize::MAX).await
    }

    pub(super) async fn output(&self, id: DeploymentId, node: &str, attempt: u64) -> Result<String> {
        let route =
            ["deployments", &id.to_string(), "nodes", node, "attempts", &attempt.to_string(), "output"];
        self.daemon.read(&route).await.map(|Output { text, .. }| text)
    }

    /// The lines that are new, with the recap once it `has_ended`. After an error none of them counts as told.
    pub(super) async fn news(
        &self,
        id: DeploymentId,
        listener: &mut Listener,
        has_ended: bool,
    ) -> Result<Vec<String>> {
        let (entries, mut outputs) = (self.results(id, listener.read).await?, Vec::new());
        for entry in &entries {
            outputs.push(match narrator::failed_attempt(entry) {
                Some((node, attempt)) => self.output(id, node, attempt).await.ok(),
                None => None,
            });
        }
        let recap: Option<Vec<HostRecap>> = match has_ended {
            true => Some(self.daemon.read(&["deployments", &id.to_string(), "recap"]).await?),
            false => None,
        };
        listener.read += entries.len();
        let lines = entries
            .iter()
            .zip(&outputs)
            .filter_map(|(entry, output)| listener.narrator.narrate(entry, output.as_deref()));
        Ok(lines.chain(recap.map(|hosts| narrator::recap(&hosts) + "\n")).collect())
    }
}
