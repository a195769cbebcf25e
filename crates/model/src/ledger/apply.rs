//! How each event changes the ledger, in a live run and in recovery alike.

use std::sync::Arc;

use super::{AttemptRun, Ledger, NodeStatus, Room, Stop, TaskRun};
use crate::playbook::PlaybookEvent;
use crate::{
    Action, Event, HoldKind, NodeIx, NodeState, Outcome, Program, StopReason, TaskIx, TaskStatus, Timestamp,
    Verdict, Work, text,
};

/// How much of an attempt's output stays in memory, for the task's summary.
const SUMMARY_LINES: usize = 20;
const SUMMARY_BYTES: usize = 2048;

/// An event that cannot follow those before it: a fault in a scheduler, or a damaged journal.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("illegal event: {0}")]
pub struct IllegalEvent(pub &'static str);

pub(super) type Applied = Result<(), IllegalEvent>;

pub(super) fn require(holds: bool, otherwise: &'static str) -> Applied {
    if holds { Ok(()) } else { Err(IllegalEvent(otherwise)) }
}

impl Ledger {
    /// Refusing an illegal event here keeps it out of the journal, and so off the nodes, whatever a scheduler says.
    pub fn apply(&mut self, at: Timestamp, event: &Event) -> Applied {
        require(!self.has_ended(), "the deployment has ended")?;
        match event {
            Event::Began => self.began = true,
            Event::Admitted => self.admitted = true,
            Event::Prioritized { nodes } => {
                nodes.iter().try_for_each(|&node| self.open_node(node).map(|it| it.goes_first = true))?
            }
            Event::Yielded { units } => {
                require(self.admitted && self.busy_nodes == 0, "it gave up nodes that are at work")?;
                self.yielded = Some(units.clone());
            }
            Event::Readmitted => self.yielded = None,
            Event::HandlersOwed { node, handlers } => {
                self.open_node(*node)?.owed_handlers.clone_from(handlers)
            }
            Event::NodeReached { node, boot } => {
                self.nodes.get_mut(node.index()).ok_or(IllegalEvent("no such node"))?.boot =
                    Some(Arc::clone(boot))
            }
            Event::NodeOffline { node, .. } => _ = self.open_node(*node)?,
            Event::TaskStarted { node, task } => {
                self.start_task(*node, *task, at)?;
                self.has_started_a_task = true;
            }
            Event::AttemptStarted {
                node, on, deadline, action, run_as, only_looks, is_unstamped, ..
            } => {
                let attempt = AttemptRun {
                    number: self.attempts_started + 1,
                    on: *on,
                    action: action.clone().map_or_else(|| self.planned_action(*node), Ok)?,
                    run_as: run_as.clone(),
                    boot: self.nodes.get(on.index()).ok_or(IllegalEvent("no such node"))?.boot.clone(),
                    started_at: at,
                    deadline: *deadline,
                    is_unstamped: *is_unstamped,
                    outcome: None,
                };
                self.start_attempt(*node, attempt)?;
                if !only_looks {
                    self.touch(*node);
                }
            }
            Event::AttemptEnded { node, outcome } => self.end_attempt(*node, outcome)?,
            Event::TaskEnded { node: Some(node), task, status, .. } => {
                self.end_task(*node, *task, *status, at)?
            }
            Event::TaskEnded { node: None, .. } => {
                require(self.may_advance(), "a sync point opened in a halt")?
            }
            Event::NodeCharged { node, cause } => self.charge(*node, cause, at)?,
            Event::NodeEnded { node, state, cause } => self.end_node(*node, *state, cause.clone())?,
            Event::Playbook(event) => self.apply_playbook(event)?,
            Event::Commanded(command) => self.obey(command, at),
            Event::Held { kind, reason, quorum } => self.hold(*kind, reason.clone(), quorum.as_ref()),
            Event::ZonesAwaited { zones } => self.await_zones(zones),
            Event::RoomTaken { nodes, unused, kept_broken, .. } => {
                self.take_room(nodes, unused, kept_broken)?
            }
            Event::RoomReturned { node, .. } => self.leave_room(*node, Room::Returned)?,
            Event::RoomForfeited { node } => self.leave_room(*node, Room::Forfeited)?,
            Event::Overdue => _ = self.closing.get_or_insert(StopReason::Overdue),
            Event::Stopped(reason) => _ = self.begin_stop(reason.clone(), at),
            Event::DrainExpired => {
                self.stop.as_mut().ok_or(IllegalEvent("nothing is draining"))?.kills = true
            }
            Event::Ended { error } => self.end(error.clone())?,
        }
        Ok(())
    }

    fn apply_playbook(&mut self, event: &PlaybookEvent) -> Applied {
        self.plan.follow(event)?;
        self.recap.apply(event);
        if event.is_addition() {
            self.additions.push_back_mut(event.clone());
        }
        match event {
            PlaybookEvent::Batching(_) => self.take_stock(),
            PlaybookEvent::BatchBegan { batch } => self.begin_batch(*batch)?,
            PlaybookEvent::SoakRound => self.begin_soak(),
            PlaybookEvent::Soaked => self.holds.retain(|hold| hold.kind != HoldKind::Soak),
            PlaybookEvent::LoginAdded(_) => {
                self.nodes.push(NodeStatus::default());
                self.groups_of.push(Vec::new());
                self.sort_new_nodes_into_zones();
            }
            PlaybookEvent::Concealed(secrets) => self.mask = Arc::new(self.mask.and(secrets)),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn open_node(&mut self, node: NodeIx) -> Result<&mut NodeStatus, IllegalEvent> {
        require(self.plan.nodes.get(node.index()).is_some_and(|node| node.is_member()), "no such member")?;
        let status = &mut self.nodes[node.index()];
        require(!status.state.is_final(), "the node has ended")?;
        Ok(status)
    }

    fn running_task(&mut self, node: NodeIx) -> Result<&mut TaskRun, IllegalEvent> {
        let run = self.open_node(node)?.task.as_mut().filter(|run| run.status.is_none());
        run.ok_or(IllegalEvent("the node runs no task"))
    }

    fn occupy(&mut self, node: NodeIx, task: TaskIx, at: Timestamp) -> Applied {
        let status = self.open_node(node)?;
        require(status.running_task().is_none(), "the node is busy")?;
        status.state = NodeState::Running;
        let (attempt, folder_makers) = Default::default();
        status.task = Some(TaskRun {
            task,
            started_at: at,
            status: None,
            attempts: 0,
            passes: 0,
            attempt,
            folder_makers,
        });
        self.busy_nodes += 1;
        self.zone_mut(node).busy_nodes += 1;
        Ok(())
    }

    fn start_task(&mut self, node: NodeIx, task: TaskIx, at: Timestamp) -> Applied {
        self.open_node(node)?;
        require(
            self.may_start_in(self.zone_of(node)),
            "a task started in a halt, or past the cap on busy nodes",
        )?;
        self.occupy(node, task, at)
    }

    fn end_task(&mut self, node: NodeIx, task: TaskIx, status: TaskStatus, at: Timestamp) -> Applied {
        require(self.open_node(node)?.running_attempt().is_none(), "a task ended before its attempt")?;
        if self.node(node).running_task().is_none() {
            require(self.may_advance(), "a task was skipped in a halt")?;
            self.occupy(node, task, at)?;
        }
        let run = self.running_task(node)?;
        require(run.task == task, "the node runs another task")?;
        run.status = Some(status);
        self.busy_nodes -= 1;
        self.zone_mut(node).busy_nodes -= 1;
        let node = &mut self.nodes[node.index()];
        self.tasks_behind += u64::from(node.tasks_ended < node.tasks_total);
        node.tasks_ended += 1;
        if status == TaskStatus::Error {
            node.failure = Some((Some(task), at));
        }
        Ok(())
    }

    fn planned_action(&mut self, node: NodeIx) -> Result<Arc<Action>, IllegalEvent> {
        let task = self.running_task(node)?.task;
        match &self.plan.program {
            Program::Graph(graph) => match graph.work(task) {
                Work::Run(job) => Ok(Arc::clone(&job.action)),
                Work::Nothing | Work::Pretend => Err(IllegalEvent("the task has nothing to run")),
            },
            Program::Playbook(_) => Err(IllegalEvent("a playbook's attempt lacks its action")),
        }
    }

    fn start_attempt(&mut self, node: NodeIx, attempt: AttemptRun) -> Applied {
        require(!self.is_killing(), "an attempt started after a kill")?;
        require(self.open_node(node)?.running_attempt().is_none(), "the node's last attempt has not ended")?;
        self.running_task(node)?.attempt = Some(attempt);
        self.attempts_started += 1;
        Ok(())
    }

    fn end_attempt(&mut self, node: NodeIx, outcome: &Outcome) -> Applied {
        let run = self.running_task(node)?;
        let attempt = run.attempt.as_mut().filter(|attempt| attempt.outcome.is_none());
        let attempt = attempt.ok_or(IllegalEvent("the node runs no attempt"))?;
        if outcome.has_made_folder() {
            run.folder_makers.push(attempt.clone());
        }
        let output = text::tail(&outcome.output, SUMMARY_LINES, SUMMARY_BYTES).to_owned();
        let Outcome { verdict, exit_status, may_be_alive, .. } = *outcome;
        let (cause, data) = (outcome.cause.clone(), outcome.data.clone());
        attempt.outcome =
            Some(Outcome { exit_status, cause, may_be_alive, data, output, ..Outcome::new(verdict) });
        run.attempts += u32::from(outcome.verdict != Verdict::WrongBoot);
        run.passes += u32::from(outcome.passed());
        let on = attempt.on;
        if let Some(boot) = &outcome.boot {
            self.nodes[on.index()].boot = Some(Arc::clone(boot));
        }
        Ok(())
    }

    fn charge(&mut self, node: NodeIx, cause: &Arc<str>, at: Timestamp) -> Applied {
        let status = self.open_node(node)?;
        require(!status.charged, "the node is already charged")?;
        status.charged = true;
        status.failure.get_or_insert((None, at));
        status.cause = Some(Arc::clone(cause));
        for &group in &self.groups_of[node.index()] {
            self.spent[group.index()] += 1;
            if self.plan.groups[group.index()].budget.is_some_and(|budget| self.spent[group.index()] > budget)
            {
                self.breached.get_or_insert(group);
            }
        }
        Ok(())
    }

    fn end_node(&mut self, node: NodeIx, state: NodeState, cause: Option<Arc<str>>) -> Applied {
        let status = self.open_node(node)?;
        require(state.is_final(), "the node's last state is not a final one")?;
        require(status.running_task().is_none(), "the node ended before its task")?;
        status.state = state;
        status.cause = cause;
        self.tasks_behind += u64::from(status.tasks_total.saturating_sub(status.tasks_ended));
        self.open_nodes -= 1;
        self.zone_mut(node).open_nodes -= 1;
        Ok(())
    }

    fn end(&mut self, error: Option<String>) -> Applied {
        if !self.began {
            let cause = error.as_deref().map(Arc::<str>::from);
            for (node, _) in Arc::clone(&self.plan).members() {
                self.end_node(node, NodeState::Stopped, cause.clone())?;
            }
        }
        require(self.open_nodes == 0, "the deployment ended before its nodes")?;
        self.ending = Some(error.map_or(Ok(()), Err));
        Ok(())
    }

    pub(super) fn begin_stop(&mut self, reason: StopReason, at: Timestamp) -> &mut Stop {
        self.stop.get_or_insert(Stop { reason, at, kills: false })
    }
}
