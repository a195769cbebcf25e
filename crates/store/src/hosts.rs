//! What outlives a deployment of each host: how it ended last, its labels, and whether it is down.

use std::cmp::Reverse;

use drover_model::{DeploymentId, Ledger, NodeIx, NodeState, Purpose, Rehearsal, Room};

use crate::sql::{Connection, Rows, Sql};
use crate::{Commit, Result, codec};

/// The condition of the index on them.
pub(crate) const IS_DOWN: &str = "(busy_in IS NOT NULL OR broken_in IS NOT NULL)";

/// A host that a commit is done with, for now or for good. It has no room any more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostChange {
    pub node: NodeIx,
    /// The one that the fleet's record knows it by.
    pub name: String,
    /// It has ended, and this is now its last deployment.
    pub is_recorded: bool,
    /// It was worked on and has ended ready, so it gets the deployment's labels.
    pub is_labelled: bool,
    pub is_mended: bool,
    pub is_broken: bool,
}

/// `ready_in` is set for a host that is mended, and `broken_by` always.
macro_rules! on_conflict {
    ($more:literal) => {
        concat!(
            "ON CONFLICT (uid) DO UPDATE SET busy_in = NULLIF(hosts.busy_in, excluded.deployment_id),
             broken_in = CASE WHEN excluded.ready_in IS NULL THEN COALESCE(excluded.broken_in, hosts.broken_in) END,
             broken_by = CASE WHEN hosts.broken_in IS NULL THEN excluded.broken_by ELSE hosts.broken_by END,
             failed_task = CASE WHEN excluded.broken_in IS NULL THEN hosts.failed_task ELSE excluded.failed_task END",
            $more
        )
    };
}

const RETURN: &str = on_conflict!("");
const END: &str = on_conflict!(
    ", deployment_id = excluded.deployment_id, state = excluded.state, ended_at = excluded.ended_at, actor = excluded.actor,
     ready_in = COALESCE(excluded.ready_in, hosts.ready_in), ready_at = COALESCE(excluded.ready_at, hosts.ready_at),
     owed_by = CASE WHEN excluded.owed_handlers IS NULL THEN hosts.owed_by ELSE excluded.owed_by END,
     owed_handlers = CASE WHEN excluded.state = 'ready' AND excluded.owed_by = hosts.owed_by THEN NULL
         ELSE COALESCE(excluded.owed_handlers, hosts.owed_handlers) END"
);
const SET_LABEL: &str =
    "ON CONFLICT (uid, key) DO UPDATE SET value = excluded.value, deployment_id = excluded.deployment_id,
    earlier_value = host_labels.value, earlier_in = host_labels.deployment_id";
/// `earlier_in` brings the deployment that is rolled back.
const RESTORE_LABEL: &str = "ON CONFLICT (uid, key) DO UPDATE SET value = host_labels.earlier_value, earlier_value = NULL,
    deployment_id = COALESCE(host_labels.earlier_in, excluded.deployment_id) WHERE host_labels.deployment_id = excluded.earlier_in";
const NOTE_GOOD_RUN: &str = "ON CONFLICT (uid, work) DO UPDATE SET deployment_id = excluded.deployment_id, ended_at = excluded.ended_at";
const NOTE_CHECK: &str =
    "ON CONFLICT (uid, job) DO UPDATE SET deployment_id = excluded.deployment_id, work = excluded.work,
    changed = excluded.changed, ended_at = excluded.ended_at";
const COUNT: &str =
    "ON CONFLICT (id) DO UPDATE SET count = room_changes.count + 1, deployment_id = excluded.deployment_id";

impl Commit {
    /// Each host once, in one order everywhere, so that two commits cannot deadlock. `ledger` must have applied all of
    /// the commit's events, and no more.
    pub fn host_changes(&self, ledger: &Ledger) -> Vec<HostChange> {
        let is_real = ledger.plan().terms.rehearsal.is_none() && ledger.is_admitted();
        let changes = self.freed_hosts.iter().filter(|_| is_real);
        let mut changes =
            Vec::from_iter(changes.filter_map(|(&node, &is_done)| self.host_change(ledger, node, is_done)));
        // Two names may stand for one host, and then the worse news counts.
        changes.sort_unstable_by(|one, other| {
            (&one.name, Reverse(one.is_broken)).cmp(&(&other.name, Reverse(other.is_broken)))
        });
        changes.dedup_by(|later, earlier| later.name == earlier.name);
        changes
    }

    /// A host that `is_done` has finished its last play, and cannot end yet.
    fn host_change(&self, ledger: &Ledger, node: NodeIx, is_done: bool) -> Option<HostChange> {
        let (status, identity) = (ledger.node(node), self.guards.identify_member(ledger.plan(), node));
        let (is_own, has_ended) = (!identity.is_namesake, status.state.is_final());
        let is_ready = status.state == NodeState::Ready && status.room != Room::Forfeited;
        let has_passed = is_own && status.is_touched && if has_ended { is_ready } else { is_done };
        let is_news = match status.is_touched {
            true => status.is_exposed,
            false => status.state != NodeState::Ready && !ledger.plan().only_looks(),
        };
        let is_recorded = is_own && has_ended && is_news;
        (is_recorded || status.room != Room::Unasked || self.has_unused_room).then(|| HostChange {
            node,
            name: identity.name.to_owned(),
            is_recorded,
            is_labelled: has_passed && has_ended && !ledger.plan().terms.is_ad_hoc,
            is_mended: has_passed && !status.stays_broken,
            is_broken: is_own && (status.is_broken() || self.forfeited.contains(&node)),
        })
    }

    pub(crate) fn host_rows<'a>(&self, ledger: &'a Ledger, changes: &'a [HostChange]) -> [Rows<'a>; 7] {
        let (plan, id, work) = (ledger.plan(), ledger.id(), ledger.plan().purpose().work);
        let makes_room = self.has_unused_room
            || changes.iter().any(|change| ledger.node(change.node).room != Room::Unasked);
        let (ended, returned): (Vec<_>, Vec<_>) = changes.iter().partition(|change| change.is_recorded);
        let common = |changes| {
            Rows::of("hosts", changes)
                .constant("broken_by", work.clone())
                .column("uid", |&change: &&'a HostChange| &change.name)
                .column("ready_in", |change| change.is_mended.then_some(id))
                .column("broken_in", |change| change.is_broken.then_some(id))
                .column("failed_task", |change| {
                    ledger
                        .node(change.node)
                        .failure
                        .and_then(|(task, _)| task)
                        .map(|task| plan.task_name(task))
                })
        };
        let labelled = || changes.iter().filter(|change| change.is_labelled).map(|change| &change.name);
        let labels = Vec::from_iter(
            labelled().flat_map(|name| plan.terms.labels.iter().map(move |label| (name, label))),
        );
        let undone = Vec::from_iter(
            labelled().flat_map(|name| plan.terms.undone_labels.iter().map(move |label| (name, label))),
        );
        let good = Vec::from_iter(labelled().filter(|_| plan.terms.playbook.is_some()));
        [
            Rows::of("good_runs", &good)
                .constant("work", work.clone())
                .constant("ended_at", self.at)
                .column("uid", |&name| name)
                .upserted(NOTE_GOOD_RUN),
            self.check_rows(ledger),
            common(&ended)
                .constant("ended_at", self.at)
                .constant("actor", plan.terms.submitter.as_ref())
                .constant("down_since", self.at)
                .constant("owed_by", work.as_deref().map(|work| Purpose::whole_of(work).to_owned()))
                .column("state", |change| <&str>::from(ledger.node(change.node).state))
                .column("ready_at", |change| change.is_mended.then_some(self.at))
                .column("owed_handlers", |change| {
                    codec::list_to_json(&ledger.node(change.node).owed_handlers)
                })
                .upserted(END),
            common(&returned).upserted(RETURN),
            Rows::of("host_labels", &labels)
                .column("uid", |&(name, _)| name)
                .column("key", |&(_, (key, _))| key)
                .column("value", |&(_, (_, value))| value)
                .upserted(SET_LABEL),
            Rows::of("host_labels", &undone)
                .column("uid", |&(name, _)| name)
                .column("key", |&(_, (key, _))| key)
                .column("earlier_in", |&(_, (_, &undone))| undone)
                .upserted(RESTORE_LABEL),
            Rows::of("room_changes", makes_room.then_some(()).as_slice())
                .constant("id", 0)
                .column("count", |()| 0)
                .upserted(COUNT),
        ]
    }

    /// A check that has failed on a host before it found a change says nothing of that host.
    fn check_rows<'a>(&self, ledger: &'a Ledger) -> Rows<'a> {
        let (plan, terms) = (ledger.plan(), &ledger.plan().terms);
        let is_a_jobs_check = terms.job.is_some() && terms.rehearsal == Some(Rehearsal::Check);
        let has_found_out = |node: &NodeIx| match ledger.node(*node).state {
            NodeState::Ready => true,
            state => state.is_final() && ledger.changes_on(*node) > Some(0),
        };
        let nodes = Vec::from_iter(
            self.freed_hosts.keys().copied().filter(|_| is_a_jobs_check).filter(has_found_out),
        );
        Rows::of("checks", &nodes)
            .constant("job", terms.job.as_ref())
            .constant("work", terms.playbook.as_ref())
            .constant("ended_at", self.at)
            .column("uid", |&node| &plan.node(node).uid)
            .column("changed", |&node| ledger.changes_on(node).unwrap_or(0))
            .upserted(NOTE_CHECK)
    }
}

/// For a deployment that has ended without its journal. Whatever it had down stays down. If the journal is behind its
/// nodes, any host that it has not ended may have begun.
pub(crate) async fn record_abandoned(
    transaction: &mut Connection,
    id: DeploymentId,
    position: u64,
) -> Result<()> {
    let record = Sql::new(format!(
        "INSERT INTO hosts (uid, deployment_id, state, ended_at, actor, broken_by, broken_in)
         SELECT uid, id, nodes.state, ended_at, submitter, work,
             CASE WHEN is_behind THEN id ELSE (SELECT busy_in FROM hosts WHERE hosts.uid = nodes.uid AND busy_in = id) END
         FROM nodes JOIN deployments ON id = deployment_id
         WHERE id = $1 AND nodes.position = $2 AND NOT simulated AND rehearsal IS NULL AND NOT only_looks
             AND (began_at IS NOT NULL OR is_behind)
         ORDER BY uid {END}"
    ));
    transaction.execute(record.bind(id).bind(position)).await.map(drop)
}
