//! A playbook's results, read from a daemon as they come.

use anyhow::Result;
use drover_api::{Entry, HostRecap, NodeHistory, Output};
use drover_model::DeploymentId;

use super::{Client, render};
use crate::narrator::{self, Narrator};
use crate::text;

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

    /// The history, and then what each of its deployments changed on the node.
    pub(super) async fn changes(&self, node: &str, history: &NodeHistory) -> Result<()> {
        text::print(render::history(history))?;
        let is_a_change = |entry: &&Entry| matches!(entry, Entry::Item(outcome) | Entry::Result(outcome) if outcome.node == node && outcome.changed);
        for visit in history.deployments.items.iter().filter(|visit| visit.node.changed > Some(0)) {
            let (entries, mut narrator) = (self.results(visit.deployment, 0).await?, Narrator::default());
            let lines = entries.iter().filter(is_a_change).filter_map(|entry| narrator.narrate(entry, None));
            let (id, name) = (visit.deployment.short(), text::line(&visit.name));
            text::print(format_args!("\nDeployment {id} {name}\n{}", Vec::from_iter(lines).join("\n")))?;
        }
        Ok(())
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
