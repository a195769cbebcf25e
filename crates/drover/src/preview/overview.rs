//! A plan at a glance: its size, what may fail, and what sets its pace.

use console::style;
use drover_model::playbook::{Play, Playbook, Strategy};
use drover_model::text::some_of;
use drover_model::{Graph, NodeIx, Plan, Program, TaskIx, Work};

use crate::text::{count, line, table};

const NODES_NAMED: usize = 8;
const ROWS_SHOWN: usize = 100;

pub(super) fn describe(name: &str, plan: &Plan) -> String {
    let (size, pace) = match &plan.program {
        Program::Graph(graph) => {
            let size = [count(graph.tasks.len(), "task"), count(graph.edges.edge_count(), "edge")].join(", ");
            (size, vec![longest_chain(plan, graph)])
        }
        Program::Playbook(playbook) => {
            let plays =
                playbook.plays.iter().enumerate().map(|(index, play)| batches(plan, playbook, index, play));
            (count(playbook.plays.len(), "play"), plays.collect())
        }
    };
    let heading = format!("{}: {}, {size}", style(line(name)).bold(), count(plan.members().count(), "node"));
    [heading].into_iter().chain(budgets(plan)).chain(pace).collect::<Vec<_>>().join("\n\n")
}

fn budgets(plan: &Plan) -> Option<String> {
    let limited: Vec<_> = plan.groups.iter().filter_map(|group| Some((group, group.budget?))).collect();
    let rows = limited.iter().map(|(group, budget)| {
        [line(&group.name), group.members.len().to_string(), budget.to_string(), uids(plan, &group.members)]
    });
    (!limited.is_empty()).then(|| shortened(["GROUP", "NODES", "MAY FAIL", "MEMBERS"], rows))
}

fn longest_chain(plan: &Plan, graph: &Graph) -> String {
    let chain = graph.edges.longest_chain();
    let working: Vec<_> = chain.iter().copied().filter(|&task| *graph.work(task) != Work::Nothing).collect();
    let heading = format!("Longest chain: {}, {} with work to do", count(chain.len(), "task"), working.len());
    let row = |&task: &TaskIx| {
        let task_type = if let Work::Run(job) = graph.work(task) { &job.action.task_type } else { "" };
        [uids(plan, graph.task(task).node.as_slice()), line(&graph.name(task).text), line(task_type)]
    };
    if working.is_empty() {
        return heading;
    }
    format!("{heading}\n{}", shortened(["NODE", "TASK", "TYPE"], working.iter().map(row)))
}

fn batches(plan: &Plan, playbook: &Playbook, index: usize, play: &Play) -> String {
    let strategy = match play.strategy {
        Strategy::Linear => "linear".to_owned(),
        Strategy::Free => "free".to_owned(),
        Strategy::Window(hosts) => format!("a window of {hosts}"),
    };
    let pause = play.pause_after.map(|batches| format!(", pauses after batch {batches}")).unwrap_or_default();
    let heading = format!("Play {}: {} ({strategy}{pause})", index + 1, line(&play.name));
    let batches: Vec<_> = playbook.batches.iter().filter(|batch| batch.play == index).collect();
    let rows = batches.iter().enumerate().map(|(position, batch)| {
        // A batch whose hosts all fail ends the run, whatever its limit.
        let size = batch.hosts.len();
        let may_fail =
            play.max_fail.map_or(size, |limit| limit.of(size) as usize).min(size.saturating_sub(1));
        [(position + 1).to_string(), size.to_string(), may_fail.to_string(), uids(plan, &batch.hosts)]
    });
    if batches.is_empty() {
        return format!("{heading}\nNo host matches.");
    }
    format!("{heading}\n{}", shortened(["BATCH", "NODES", "MAY FAIL", "MEMBERS"], rows))
}

pub(super) fn uids(plan: &Plan, nodes: &[NodeIx]) -> String {
    line(&some_of(nodes.iter().map(|&node| plan.node(node).uid.as_str()), NODES_NAMED))
}

fn shortened<const N: usize>(
    headings: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> String {
    match rows.len().saturating_sub(ROWS_SHOWN) {
        0 => table(headings, rows),
        more => format!("{}\nand {more} more", table(headings, rows.take(ROWS_SHOWN))),
    }
}
