//! What outlives a deployment of each host: how it ended last, with which labels, and whether it is down.

use drover_model::{DeploymentId, Ledger, NodeIx, NodeState, Room};

use crate::sql::{Connection, Rows, Sql};
use crate::{Commit, Result, codec};

/// The condition of the index on them.
pub(crate) const IS_DOWN: &str = "(busy_in IS NOT NULL OR broken_in IS NOT NULL)";

/// A host that a commit is done with, for now or for good. It has no room any more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostChange {
    pub node: NodeIx,
    pub is_mended: bool,
    pub is_broken: bool,
}

const END: &str = "ON CONFLICT (uid) DO UPDATE SET deployment_id = excluded.deployment_id, state = excluded.state,
    ended_at = excluded.ended_at, actor = excluded.actor, labels = COALESCE(excluded.labels, hosts.labels),
    ready_in = COALESCE(excluded.ready_in, hosts.ready_in), ready_at = COALESCE(excluded.ready_at, hosts.ready_at),
    busy_in = NULLIF(hosts.busy_in, excluded.deployment_id),
    broken_in = CASE WHEN excluded.ready_in IS NULL THEN COALESCE(excluded.broken_in, hosts.broken_in) END";
const RETURN: &str =
    "ON CONFLICT (uid) DO UPDATE SET busy_in = NULLIF(hosts.busy_in, excluded.deployment_id),
    broken_in = CASE WHEN excluded.ready_in IS NULL THEN COALESCE(excluded.broken_in, hosts.broken_in) END";
const COUNT: &str =
    "ON CONFLICT (id) DO UPDATE SET count = room_changes.count + 1, deployment_id = excluded.deployment_id";

impl Commit {
    /// Each host once. `ledger` must have applied all of the commit's events, and no more.
    pub fn host_changes(&self, ledger: &Ledger) -> Vec<HostChange> {
        let is_real = ledger.plan().terms.rehearsal.is_none() && ledger.is_admitted();
        let change = |(&node, &is_mended): (&NodeIx, &bool)| match ledger.node(node) {
            status if status.state.is_final() => HostChange {
                node,
                is_mended: status.state == NodeState::Ready
                    && status.is_exposed
                    && status.room != Room::Forfeited,
                is_broken: status.is_broken() || self.forfeited.contains(&node),
            },
            _ => HostChange { node, is_mended, is_broken: self.forfeited.contains(&node) },
        };
        self.freed_hosts.iter().filter(|_| is_real).map(change).collect()
    }

    pub(crate) fn host_rows<'a>(&self, ledger: &'a Ledger) -> Result<[Rows<'a>; 3]> {
        let (plan, id, mut changes) = (ledger.plan(), ledger.id(), self.host_changes(ledger));
        // In one order everywhere, so that two commits cannot deadlock.
        changes.sort_unstable_by_key(|change| &plan.node(change.node).uid);
        let makes_room = self.has_unused_room
            || changes.iter().any(|change| ledger.node(change.node).room != Room::Unasked);
        let (ended, returned): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| ledger.node(change.node).state.is_final());
        let labels = (!plan.terms.is_ad_hoc).then(|| codec::to_json(&plan.terms.labels)).transpose()?;
        Ok([
            Rows::of("hosts", &ended)
                .constant("ended_at", self.at)
                .constant("actor", plan.terms.submitter.as_ref())
                .constant("down_since", self.at)
                .column("uid", |change| &plan.node(change.node).uid)
                .column("state", |change| <&str>::from(ledger.node(change.node).state))
                .column("ready_in", |change| change.is_mended.then_some(id))
                .column("ready_at", |change| change.is_mended.then_some(self.at))
                .column("labels", |change| labels.clone().filter(|_| change.is_mended))
                .column("broken_in", |change| change.is_broken.then_some(id))
                .upserted(END),
            Rows::of("hosts", &returned)
                .column("uid", |change| &plan.node(change.node).uid)
                .column("ready_in", |change| change.is_mended.then_some(id))
                .column("broken_in", |change| change.is_broken.then_some(id))
                .upserted(RETURN),
            Rows::of("room_changes", makes_room.then_some(()).as_slice())
                .constant("id", 0)
                .column("count", |()| 0)
                .upserted(COUNT),
        ])
    }
}

/// For a deployment that has ended without its journal. Whatever it had down stays down.
pub(crate) async fn record_abandoned(
    transaction: &mut Connection,
    id: DeploymentId,
    position: u64,
) -> Result<()> {
    let record = Sql::new(format!(
        "INSERT INTO hosts (uid, deployment_id, state, ended_at, actor, broken_in)
         SELECT uid, id, nodes.state, ended_at, submitter, (SELECT busy_in FROM hosts WHERE hosts.uid = nodes.uid AND busy_in = id)
         FROM nodes JOIN deployments ON id = deployment_id
         WHERE id = $1 AND nodes.position = $2 AND NOT simulated AND rehearsal IS NULL AND began_at IS NOT NULL ORDER BY uid {END}"
    ));
    transaction.execute(record.bind(id).bind(position)).await.map(drop)
}
