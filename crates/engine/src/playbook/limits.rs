//! What one host's failure means for the others.

use std::sync::Arc;

use drover_model::playbook::{Effect, Status, Strategy, Task, TaskResult};
use drover_model::{NodeIx, Tolerance, text};

use super::failure::Failure;
use super::host::{Interruption, Phase, Standing, Work};
use super::rollout::{Notice, Rollout};

/// Enough to recognise a failure in a message, however many hosts it took.
const FAILED_HOSTS_NAMED: usize = 20;

impl Rollout {
    /// The host's own task has failed, or found it unreachable.
    pub(super) fn fail(&mut self, node: NodeIx, work: &Work, task: &Task, result: &TaskResult) {
        let unreachable = result.status == Status::Unreachable;
        let name = self.playbook().task_name(work.task).into_owned();
        let what = if unreachable { "could not reach its host" } else { "failed" };
        let cause =
            format!("task \"{name}\" {what}: {}", result.message.as_deref().unwrap_or("no reason given"));
        if result.ends_run && !result.left_stray {
            return self.end_run(node, cause);
        }
        let fatal = work.pace().fatal || (work.pace().once && !matches!(task.effect, Effect::Meta(_)));
        let caught = !result.left_stray && self.host(node).position.is_under_rescue();
        // A host that has yet to feel another's failure must not send it back to those that are dealing with it.
        if fatal && self.host(node).deferred.is_empty() {
            let rule = if work.pace().fatal { "any_errors_fatal" } else { "run_once" };
            let reason: Arc<str> = format!("{rule}: on {}, {cause}", self.plan.node(node).uid).into();
            if !caught {
                self.halt.get_or_insert_with(|| Arc::clone(&reason));
            }
            self.run().fatal.get_or_insert(Failure { fatal, ..Failure::of_another(reason) });
        }
        self.host_mut(node).has_stray |= result.left_stray;
        if unreachable {
            // This is where it goes on if its errors are cleared.
            self.host_mut(node).position.skip(task);
            self.leave(node, Standing::Unreachable(cause.into()));
            return;
        }
        let failure = Failure { fatal, ..Failure::of_its_own(cause.into()) };
        if result.left_stray {
            self.leave(node, Standing::Failed(failure))
        } else {
            self.raise(node, failure)
        }
    }

    fn end_run(&mut self, node: NodeIx, cause: String) {
        let reason: Arc<str> =
            format!("the playbook has a mistake: on {}, {cause}", self.plan.node(node).uid).into();
        self.halt.get_or_insert_with(|| Arc::clone(&reason));
        let beyond_rescue = |failure| Failure { fatal: true, beyond_rescue: true, ..failure };
        self.run().fatal = Some(beyond_rescue(Failure::of_another(reason)));
        self.raise(node, beyond_rescue(Failure::of_its_own(cause.into())));
    }

    fn raise(&mut self, node: NodeIx, failure: Failure) {
        let (playbook, host) = (Arc::clone(self.playbook()), self.host_mut(node));
        if !failure.own {
            host.position.note_unfinished_handler(&playbook);
            host.setback.take_if(|_| !host.position.has_failure());
            host.setback.get_or_insert_with(|| {
                host.position.start_of_entered_block().unwrap_or(host.position.clone())
            });
        }
        if !self.host(node).position.is_under_rescue() {
            self.count(node, failure.own.then(|| Arc::clone(&failure.cause)));
            self.unlist(node);
        }
        match self.host_mut(node).position.raise(failure) {
            Some(failure) => self.leave(node, Standing::Failed(failure)),
            // It no longer stands where it waited for the others.
            None if self.play().strategy == Strategy::Linear => self.run().moving.push_back(node),
            None => {}
        }
    }

    /// Counts the host against its batch's limit, and against its groups' budgets if it is to blame.
    pub(super) fn count(&mut self, node: NodeIx, blame: Option<Arc<str>>) {
        let host = self.host_mut(node);
        host.blame = host.blame.take().or(blame);
        let counted = std::mem::replace(&mut host.counted, true);
        self.run().failed += usize::from(!counted);
        self.notices.push(Notice::Changed(node));
    }

    pub(super) fn enforce_limits(&mut self) {
        self.enforce_max_fail();
        if let Some(failure) = self.run().fatal.take() {
            self.interrupt_all(&Interruption::Fail(failure));
            self.enforce_max_fail();
        }
    }

    fn enforce_max_fail(&mut self) {
        let (failed, size) = (self.run().failed, self.members().len());
        if self.max_fail_passed || self.play().max_fail.is_none_or(|limit| failed <= limit.of(size) as usize)
        {
            return;
        }
        self.max_fail_passed = true;
        let excess = match self.play().max_fail {
            Some(Tolerance::Nodes(_)) => "as many as its whole window",
            _ => "more than max_fail_percentage allows",
        };
        let reason = format!(
            "{failed} of {size} hosts in {} failed, {excess}: {}",
            self.playbook().stage(self.frontier),
            self.failed_hosts()
        );
        let cause = Arc::clone(self.halt.get_or_insert(reason.into()));
        // Where this failure is the one that would have spread, it has now reached everyone.
        self.run().fatal = None;
        self.interrupt_all(&Interruption::Fail(Failure {
            beyond_rescue: true,
            ..Failure::of_another(cause)
        }));
    }

    pub(super) fn failed_hosts(&self) -> String {
        let failed = self.members().iter().filter(|&&node| self.host(node).counted);
        text::some_of(failed.map(|&node| self.plan.node(node).uid.as_str()), FAILED_HOSTS_NAMED)
    }

    pub(super) fn interrupt_all(&mut self, interruption: &Interruption) {
        self.members().to_vec().into_iter().for_each(|node| self.interrupt(node, interruption));
        self.notices.push(Notice::Interrupted);
    }

    pub(super) fn interrupt(&mut self, node: NodeIx, interruption: &Interruption) {
        let host = self.host_mut(node);
        match &host.phase {
            Phase::Out | Phase::Queued => return,
            Phase::Working(work) if work.is_under_way() => return host.deferred.push(interruption.clone()),
            Phase::Working(_) | Phase::Following { .. } => self.turn_back(node),
            Phase::Moving => {}
        }
        let position = &self.host(node).position;
        match interruption {
            Interruption::End => {
                self.leave(node, position.unforgiven().map_or(Standing::Live, Standing::Failed));
                self.unlist(node);
            }
            // It has done all that the play asks, and its state should say so.
            Interruption::Fail(failure)
                if (failure.beyond_rescue || !position.is_under_rescue())
                    && position.is_finished(self.playbook(), self.play()) =>
            {
                self.count(node, None);
            }
            Interruption::Fail(failure) => self.raise(node, failure.clone()),
        }
    }

    /// Takes the host from a task that it has not started.
    fn turn_back(&mut self, node: NodeIx) {
        if let Some(meeting) = self.release(node).and_then(|work| work.leads) {
            self.run().once.remove(&meeting);
        }
        let host = self.host_mut(node);
        if let Some(position) = host.last_position.take() {
            host.position = position;
        }
    }

    /// `meta: clear_host_errors`. It lifts no halt, and nothing at all once the batch's limit is passed.
    pub(super) fn clear_errors(&mut self) {
        if self.max_fail_passed {
            return;
        }
        self.run().failed = 0;
        let may_return = self.halt.is_none();
        for node in self.members().to_vec() {
            let host = self.host_mut(node);
            host.counted = false;
            host.position.forget_failures();
            host.last_position.iter_mut().for_each(|position| position.forget_failures());
            if may_return
                && !host.has_stray
                && !host.has_ended
                && let Standing::Unreachable(_) = std::mem::take(&mut host.standing)
            {
                self.enqueue(node);
            }
            self.notices.push(Notice::Standing(node));
        }
    }
}
