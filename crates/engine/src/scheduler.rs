//! The part of the engine that differs between graphs and playbooks.

use drover_api::{TaskState, Why};
use drover_model::playbook::Evaluator;
use drover_model::{Event, Ledger, NodeIx, Plan, TaskIx, Timestamp};

/// A scheduler's knowledge comes from [`apply`](Self::apply) alone, so a replayed journal restores it, and a crash
/// between any two events loses nothing.
pub(crate) trait Scheduler: Send + Sync {
    /// Takes note of an event that the ledger has just applied. An attempt that met the wrong boot is the engine's
    /// business: neither its end nor its new start comes here.
    fn apply(&mut self, ledger: &Ledger, at: Timestamp, event: &Event);

    /// The next thing that should happen, which is then applied without fail. Results and their consequences must
    /// come before starts. Once every member has ended and there is nothing more, the engine ends the deployment.
    fn next(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Event>;

    fn set_evaluator(&mut self, _evaluator: Box<dyn Evaluator>) {}

    /// When [`next`](Self::next) may have more to say without any input.
    fn wake_at(&self) -> Option<Timestamp>;

    /// Whether the member must be probed before work can start.
    fn awaits_probe(&self, _node: NodeIx) -> bool {
        false
    }

    /// Why a deployment that ran to its end, without a stop, has failed all the same.
    fn error(&self, _ledger: &Ledger) -> Option<String> {
        None
    }

    /// What an idle member waits for, in a deployment that is running.
    fn wait(&self, ledger: &Ledger, node: NodeIx) -> Why;

    /// The failure behind a member that did not end ready, where there is more to say than its recorded cause.
    fn root_cause(&self, _ledger: &Ledger, _node: NodeIx) -> Option<Why> {
        None
    }

    /// The tasks that a member has not started, as far as they are known beforehand, each after those it needs.
    fn unstarted(&self, _node: NodeIx) -> Vec<(TaskIx, TaskState)> {
        Vec::new()
    }

    /// The plan for a retry of an ended deployment, unless nothing is left to do.
    fn remainder(&self, ledger: &Ledger) -> Option<Plan>;
}
