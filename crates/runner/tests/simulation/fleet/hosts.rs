//! The fleet's record of each host.

use drover_guard::Down;
use drover_model::{DeploymentId, Ledger, Node, NodeState, Room, Timestamp};
use drover_store::HostChange;

use super::Fleet;

/// The key of the only label.
pub(crate) const RELEASE: &str = "release";

#[derive(Debug, Default)]
pub(crate) struct Host {
    pub(crate) down: Down,
    pub(crate) last: Option<(DeploymentId, NodeState)>,
    /// The label's value, and the one before it. Each has the deployment that has set it.
    pub(crate) release: Option<(DeploymentId, String)>,
    earlier_release: Option<(DeploymentId, String)>,
}

/// When the deployment last worked on this machine, if it has, and has ended it ready.
pub(super) fn work_on(ledger: &Ledger, node: &Node) -> Option<Timestamp> {
    let is_same = |other: &Node| other.uid == node.uid && other.target.address() == node.target.address();
    let status = ledger.node(ledger.plan().members().find(|(_, other)| is_same(other))?.0);
    status
        .task
        .as_ref()
        .filter(|_| status.is_touched && status.state == NodeState::Ready)
        .map(|run| run.started_at)
}

impl Fleet {
    pub(super) fn record_hosts(&mut self, ledger: &Ledger, changes: &[HostChange], has_unused_room: bool) {
        let (id, terms) = (ledger.id(), &ledger.plan().terms);
        for change in changes {
            let Host { down, last, release, earlier_release } =
                self.hosts.entry(change.name.clone()).or_default();
            down.busy_in.take_if(|busy| *busy == id);
            if down.broken_in.is_none() {
                down.broken_by = ledger.plan().purpose().work;
            }
            down.broken_in = change.is_broken.then_some(id).or(down.broken_in).filter(|_| !change.is_mended);
            if change.is_recorded {
                *last = Some((id, ledger.node(change.node).state));
            }
            let is_undone =
                release.as_ref().is_some_and(|(set_by, _)| terms.undone_labels.get(RELEASE) == Some(set_by));
            match terms.labels.get(RELEASE) {
                Some(value) if change.is_labelled => *earlier_release = release.replace((id, value.clone())),
                None if change.is_labelled && is_undone => *release = earlier_release.take(),
                _ => {}
            }
        }
        if has_unused_room || changes.iter().any(|change| ledger.node(change.node).room != Room::Unasked) {
            self.note_change();
        }
    }

    pub(super) fn is_broken(&self, uid: &str) -> bool {
        self.hosts.get(uid).is_some_and(|host| host.down.broken_in.is_some())
    }

    pub(crate) fn broken_hosts(&self) -> Vec<String> {
        self.hosts.keys().filter(|uid| self.is_broken(uid)).cloned().collect()
    }

    pub(crate) fn release(&mut self, uid: &str) {
        self.hosts.entry(uid.to_owned()).or_default().down.broken_in = None;
        self.note_change();
    }
}
