//! The live view: the deployment, its budgets, and as many nodes as the terminal has room for.

use std::sync::Arc;
use std::time::SystemTime;

use console::{Term, style, truncate_str};
use drover_model::{DeploymentState, Event, GroupIx, Ledger, NodeIx, NodeState, Plan, TaskIx, Timestamp};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::text;

const BAR_WIDTH: usize = 20;
const MAX_BUDGETS_SHOWN: usize = 4;
/// Lines that are left for the heading, the budgets, and what has been printed above.
const LINES_NOT_FOR_NODES: usize = 12;

/// A copy of the little that is shown, so that drawing needs nothing from the runner.
pub(super) struct Live {
    display: ProgressBar,
    terminal: Term,
    plan: Arc<Plan>,
    state: DeploymentState,
    progress: u8,
    spent: Vec<u32>,
    rows: Vec<Row>,
}

#[derive(Clone, Copy)]
struct Row {
    node: NodeIx,
    state: NodeState,
    tasks_ended: u32,
    tasks_total: u32,
    running: Option<(TaskIx, Timestamp)>,
}

impl Row {
    fn of(ledger: &Ledger, node: NodeIx) -> Self {
        let status = ledger.node(node);
        let running = status.running_task().map(|run| (run.task, run.started_at));
        Self {
            node,
            state: status.state,
            tasks_ended: status.tasks_ended,
            tasks_total: status.tasks_expected(),
            running,
        }
    }

    /// Where there is no room for all: failures first, then the tasks that have run longest.
    fn urgency(&self) -> impl Ord + use<> {
        (
            self.state != NodeState::Error,
            self.running.is_none(),
            self.running.map(|(_, since)| since),
            self.state.is_final(),
        )
    }
}

impl Live {
    pub(super) fn new(terminal: &Term, ledger: &Ledger) -> Self {
        let display = ProgressBar::with_draw_target(None, ProgressDrawTarget::term(terminal.clone(), 10))
            .with_style(
                ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner()),
            )
            .with_finish(ProgressFinish::AndClear);
        let plan = Arc::clone(ledger.plan());
        let rows = (0..plan.nodes.len()).map(|node| Row::of(ledger, NodeIx::new(node))).collect();
        let mut live = Self {
            display,
            terminal: terminal.clone(),
            plan,
            state: ledger.state(),
            progress: 0,
            spent: Vec::new(),
            rows,
        };
        live.update(ledger, &[]);
        live
    }

    pub(super) fn update(&mut self, ledger: &Ledger, events: &[Event]) {
        (self.state, self.progress, self.plan) =
            (ledger.state(), ledger.progress(), Arc::clone(ledger.plan()));
        self.rows
            .extend((self.rows.len()..self.plan.nodes.len()).map(|node| Row::of(ledger, NodeIx::new(node))));
        self.spent = (0..self.plan.groups.len()).map(|group| ledger.spent(GroupIx::new(group))).collect();
        for event in events {
            if let Event::TaskStarted { node, .. }
            | Event::TaskEnded { node: Some(node), .. }
            | Event::NodeEnded { node, .. } = *event
            {
                self.rows[node.index()] = Row::of(ledger, node);
            }
        }
    }

    pub(super) fn print_above(&self, lines: &str) {
        self.display.println(lines);
    }

    pub(super) fn draw(&self) {
        let (height, width) = self.terminal.size();
        let mut rows: Vec<_> = self.plan.members().map(|(node, _)| self.rows[node.index()]).collect();
        let mut lines = vec![String::new(), self.heading(&rows)];
        lines.extend(self.budgets());
        let room = usize::from(height).saturating_sub(LINES_NOT_FOR_NODES).max(1);
        let hidden = rows.len().saturating_sub(room);
        if hidden > 0 {
            rows.sort_by_key(Row::urgency);
            rows.truncate(room);
        }
        lines.extend(
            text::columns(rows.iter().map(|row| self.cells(row)).collect()).lines().map(str::to_owned),
        );
        lines.extend((hidden > 0).then(|| style(format!("and {hidden} more")).dim().to_string()));
        let fitted: Vec<_> = lines.iter().map(|line| truncate_str(line, width.into(), "…")).collect();
        self.display.set_message(fitted.join("\n"));
    }

    fn heading(&self, rows: &[Row]) -> String {
        format!(
            "{} {}%  {}",
            text::state(self.state),
            self.progress,
            super::summary::tally(rows.iter().map(|row| row.state))
        )
    }

    fn budgets(&self) -> impl Iterator<Item = String> {
        let spent_from = self.plan.groups.iter().zip(&self.spent).filter(|(_, spent)| **spent > 0);
        let lines = spent_from.filter_map(|(group, spent)| {
            Some(format!(
                "group {}: {spent} failed or blocked, {} tolerated",
                text::line(&group.name),
                group.budget?
            ))
        });
        lines.take(MAX_BUDGETS_SHOWN)
    }

    fn cells(&self, row: &Row) -> [String; 5] {
        let filled = (BAR_WIDTH * row.tasks_ended as usize / row.tasks_total.max(1) as usize).min(BAR_WIDTH);
        let now = Timestamp::from(SystemTime::now());
        let doing = row.running.map(|(task, since)| {
            format!(
                "{} {}",
                text::line(&self.plan.task_name(task)),
                style(text::duration(now.since(since))).dim()
            )
        });
        [
            text::line(&self.plan.node(row.node).uid),
            text::state(row.state),
            format!(
                "{}{}",
                text::tone(row.state).apply_to("━".repeat(filled)),
                style("┄".repeat(BAR_WIDTH - filled)).dim()
            ),
            format!("{}/{}", row.tasks_ended, row.tasks_total),
            doing.unwrap_or_default(),
        ]
    }
}
