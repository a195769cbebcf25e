//! From a commit's changes to the rows that store them.

use std::collections::BTreeSet;

use drover_model::{GroupIx, Ledger, NodeIx, ReportPart, Timestamp};

use crate::causes::StoredCause;
use crate::changes::{Commit, NewStray};
use crate::codec::{self, FORMAT};
use crate::error::Result;
use crate::sealing::{self, Key};
use crate::sql::{Rows, RowsOf};
use crate::strays;

/// An outbox row's number is its commit's position times this, plus its place in the commit.
const MAX_PARTS_PER_COMMIT: u64 = 1 << 20;

impl Commit {
    /// `ledger` must have applied all of the commit's events, and no more.
    pub(crate) fn tables<'a>(&'a self, ledger: &'a Ledger, key: Option<&Key>) -> Result<[Rows<'a>; 9]> {
        let outputs = self
            .outputs
            .iter()
            .map(|(number, output)| Ok((*number, sealing::seal_text(key, output)?)))
            .collect::<Result<Vec<_>>>()?;
        let stray = |stray: &NewStray| {
            (
                stray.number.cast_signed(),
                ledger.plan().node(stray.node).uid.as_str(),
                stray.whereabouts.clone(),
            )
        };
        let nodes_held = self.strays.iter().map(|stray| ledger.plan().node(stray.node));
        Ok([
            Rows::of("journal", &[()])
                .column("position", |()| self.position)
                .constant("format", FORMAT)
                .constant("decided_at", self.at)
                .constant("body", sealing::seal(key, codec::encode_events(&self.events)?)?)
                .inserted(),
            match self.is_rebatched {
                true => whole_node_rows(ledger, self.position, key)?,
                false => changed_node_rows(
                    ledger,
                    &Vec::from_iter(self.changed_nodes.iter().copied()),
                    self.position,
                    key,
                )?,
            },
            group_rows(ledger, Some(&self.changed_groups).filter(|_| !self.is_rebatched)),
            self.attempt_rows(ledger, key)?,
            Rows::of("outputs", &outputs)
                .column("number", |it| it.0)
                .column("output", |it| it.1.clone())
                // A plugin's result takes the place of what format 2 has stored for its last step.
                .upserted("ON CONFLICT (deployment_id, number) DO UPDATE SET output = excluded.output"),
            strays::rows(&Vec::from_iter(self.strays.iter().map(stray)), key)?,
            crate::claims::urgent_rows(nodes_held),
            Rows::of("delegates", &Vec::from_iter(&self.delegates))
                .column("uid", |&uid| uid)
                .upserted("ON CONFLICT DO NOTHING"),
            outbox_rows(&self.parts, self.position, self.at, key)?,
        ])
    }

    fn attempt_rows<'a>(&'a self, ledger: &'a Ledger, key: Option<&Key>) -> Result<Rows<'a>> {
        let causes = self.endings.iter().map(|ending| StoredCause::of_ending(ledger, key, ending));
        let rows = Rows::of("attempts", &self.endings)
            .constant("position", self.position)
            .column("ordinal", counting_from(0))
            .column("node", |row| row.node.map(|node| node.0))
            .column("task_index", |row| row.task.0)
            .column("task", |row| ledger.plan().task_name(row.task))
            .column("number", |row| row.attempt.map(|(number, _)| number))
            .column("started_at", |row| row.started_at)
            .constant("ended_at", self.at)
            .column("verdict", |row| row.attempt.map(|(_, verdict)| <&str>::from(verdict)))
            .column("exit_status", |row| row.exit_status)
            .column("task_status", |row| row.task_status.map(<&str>::from));
        Ok(with_causes(rows, causes.collect::<Result<_>>()?).inserted())
    }
}

pub(crate) fn outbox_rows(
    parts: &[ReportPart],
    position: u64,
    at: Timestamp,
    key: Option<&Key>,
) -> Result<Rows<'static>> {
    let bodies = parts.iter().map(|part| sealing::seal(key, codec::compress(&part.body)));
    let mut bodies = bodies.collect::<Result<Vec<_>>>()?.into_iter();
    Ok(Rows::of("outbox", parts)
        .column("number", counting_from(position * MAX_PARTS_PER_COMMIT))
        .column("kind", |part| <&str>::from(part.kind))
        .column("progress", |part| part.progress)
        .column("size", |part| part.body.len())
        .column("body", |_| bodies.next().unwrap_or_default())
        .constant("created_at", at)
        .inserted())
}

/// There is one cause for each row.
fn with_causes<'a, 'items, T>(
    rows: RowsOf<'a, 'items, T>,
    causes: Vec<StoredCause>,
) -> RowsOf<'a, 'items, T> {
    let (clear, sealed): (Vec<_>, Vec<_>) = causes.into_iter().map(|it| (it.clear, it.sealed)).unzip();
    let (mut clear, mut sealed) = (clear.into_iter(), sealed.into_iter());
    rows.column("cause", |_| clear.next().flatten()).column("sealed_cause", |_| sealed.next().flatten())
}

fn counting_from<T>(mut next: u64) -> impl FnMut(&T) -> u64 {
    move |_| {
        next += 1;
        next - 1
    }
}

const UPDATE_NODE: &str = "ON CONFLICT (deployment_id, uid) DO UPDATE SET
    state = excluded.state, task = excluded.task, task_started_at = excluded.task_started_at,
    tasks_ended = excluded.tasks_ended, charged = excluded.charged, cause = excluded.cause,
    running_on = excluded.running_on, running_as = excluded.running_as, position = excluded.position,
    tasks_total = excluded.tasks_total, worked_at = excluded.worked_at, owed_handlers = excluded.owed_handlers,
    sealed_cause = excluded.sealed_cause,
    changed = excluded.changed, failed_task = excluded.failed_task, failed_at = excluded.failed_at";

/// The rows of all members, which need not exist.
pub(crate) fn whole_node_rows<'a>(ledger: &'a Ledger, position: u64, key: Option<&Key>) -> Result<Rows<'a>> {
    let members = Vec::from_iter(ledger.plan().members().map(|(node, _)| node));
    Ok(node_states(ledger, &members, position, key)?
        .column("ordinal", |node| node.0)
        .column("address", |&node| ledger.plan().node(node).target.address())
        .upserted(UPDATE_NODE))
}

/// The rows exist, so what never changes needs only a stand-in.
fn changed_node_rows<'a>(
    ledger: &'a Ledger,
    nodes: &[NodeIx],
    position: u64,
    key: Option<&Key>,
) -> Result<Rows<'a>> {
    let rows = node_states(ledger, nodes, position, key)?;
    Ok(rows.constant("ordinal", 0).constant("address", "").upserted(UPDATE_NODE))
}

fn node_states<'a, 'n>(
    ledger: &'a Ledger,
    nodes: &'n [NodeIx],
    position: u64,
    key: Option<&Key>,
) -> Result<RowsOf<'a, 'n, NodeIx>> {
    let plan = ledger.plan();
    let failure = |node| {
        Some(ledger.node(node)).filter(|it| it.charged || it.state == drover_model::NodeState::Error)?.failure
    };
    let attempt = |node| ledger.node(node).running_task()?.attempt.as_ref();
    let causes = nodes.iter().map(|&node| StoredCause::of_node(ledger, key, node));
    let rows = Rows::of("nodes", nodes)
        .column("running_on", |&node| {
            ledger.node(node).running_task().map(|_| attempt(node).map_or(node, |it| it.on).0)
        })
        .column("running_as", |&node| attempt(node).and_then(|attempt| attempt.run_as.as_deref()))
        .constant("position", position)
        .column("uid", |&node| &plan.node(node).uid)
        .column("state", |&node| <&str>::from(ledger.node(node).state))
        .column("task", |&node| ledger.node(node).running_task().map(|run| plan.task_name(run.task)))
        .column("task_started_at", |&node| ledger.node(node).running_task().map(|run| run.started_at))
        .column("tasks_ended", |&node| ledger.node(node).tasks_ended)
        .column("tasks_total", |&node| ledger.node(node).tasks_expected())
        .column("worked_at", |&node| {
            let status = ledger.node(node);
            status.task.as_ref().filter(|_| status.is_touched).map_or(0, |run| run.started_at.0)
        })
        .column("owed_handlers", |&node| codec::list_to_json(&ledger.node(node).owed_handlers))
        .column("changed", |&node| ledger.changes_on(node))
        .column("failed_task", |&node| {
            failure(node).and_then(|(task, _)| task).map(|task| plan.task_name(task))
        })
        .column("failed_at", |&node| failure(node).map(|(_, at)| at))
        .column("charged", |&node| ledger.node(node).charged);
    Ok(with_causes(rows, causes.collect::<Result<_>>()?))
}

/// Without `changed`, the whole rows of all groups. With it only `spent` is new, and the long lists of members stay.
pub(crate) fn group_rows<'a>(ledger: &'a Ledger, changed: Option<&BTreeSet<GroupIx>>) -> Rows<'a> {
    let all = || (0..ledger.plan().groups.len()).map(GroupIx::new).collect();
    let groups: Vec<_> = changed.map_or_else(all, |changed| changed.iter().copied().collect());
    let group = |ix: &GroupIx| &ledger.plan().groups[ix.index()];
    let members =
        |ix: &GroupIx| group(ix).members.iter().map(|node| node.0).collect::<serde_json::Value>().to_string();
    Rows::of("node_groups", &groups)
        .column("ordinal", |ix| ix.0)
        .column("name", |ix| &group(ix).name)
        .column("members", |ix| if changed.is_none() { members(ix) } else { String::new() })
        .column("budget", |ix| group(ix).budget)
        .column("spent", |&ix| ledger.spent(ix))
        .upserted(match changed {
            Some(_) => "ON CONFLICT (deployment_id, ordinal) DO UPDATE SET spent = excluded.spent",
            None => {
                "ON CONFLICT (deployment_id, ordinal) DO UPDATE
                SET spent = excluded.spent, members = excluded.members, budget = excluded.budget"
            }
        })
}
