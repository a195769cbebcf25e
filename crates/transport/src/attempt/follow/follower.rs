//! What is known of one script while it is followed.

use std::time::Duration;

use drover_model::{Boot, NodeIx, Timestamp};

use crate::attempt::clock::{now, reach};
use crate::attempt::execution::Execution;
use crate::attempt::halt::Interruption;
use crate::attempt::script::Script;
use crate::executor::Approach;
use crate::link::{Link, Route};

/// How long a waiting script keeps its connection when others need the room.
pub(super) const TENURE: Duration = Duration::from_secs(1);

/// How far the start has got, for all that this process knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Delivery {
    Unsent,
    Unsure,
    Recorded,
}

pub(super) struct Follower<'a> {
    pub(super) run: &'a Execution<'a>,
    pub(super) id: String,
    pub(super) node: NodeIx,
    pub(super) route: Route,
    /// Whether the script may only run on the boot that the attempt was started for.
    pub(super) is_tied_to_boot: bool,
    pub(super) script: Script,
    pub(super) deadline: Option<Timestamp>,
    pub(super) delivery: Delivery,
    /// Since when the node has not answered.
    pub(super) outage: Option<Timestamp>,
    /// Whether its start is to see what a new login would. It gets one new login at most.
    pub(super) wants_current_login: bool,
    has_renewed_its_time: bool,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        run: &'a Execution<'a>,
        id: String,
        (node, route): (NodeIx, Route),
        is_tied_to_boot: bool,
        script: Script,
    ) -> Self {
        let own_limit = script.time_limit.map(|limit| run.attempt.started_at + limit);
        let deadline = run.attempt.deadline.into_iter().chain(own_limit).min();
        // No owner sends a start that names no boot.
        let is_unsent = run.approach == Approach::Start || is_tied_to_boot && run.attempt.boot.is_none();
        let delivery = if is_unsent { Delivery::Unsent } else { Delivery::Unsure };
        let wants_current_login = is_unsent && run.attempt.action.is_of_a_playbook();
        Self {
            run,
            id,
            node,
            route,
            is_tied_to_boot,
            script,
            deadline,
            delivery,
            outage: None,
            wants_current_login,
            has_renewed_its_time: false,
        }
    }

    /// Whether the connection leads elsewhere than the attempt was started for.
    pub(super) fn differs(&self, link: &Link, part: fn(&Boot) -> &String) -> bool {
        self.is_tied_to_boot && self.run.attempt.boot.as_deref().map(part) != Some(part(&link.boot))
    }

    pub(super) fn is_other_login(&self, link: &Link) -> bool {
        self.differs(link, |boot| &boot.home)
    }

    /// A start that was lost with a worker has spent none of its time.
    pub(super) fn renew_lost_time(&mut self) {
        let is_lost = self.route.target().zone.is_some() && self.run.approach == Approach::Resume;
        if is_lost && !std::mem::replace(&mut self.has_renewed_its_time, true) {
            self.deadline = self.deadline.map(|deadline| now() + deadline.since(self.run.attempt.started_at));
        }
    }

    pub(super) async fn interruption(&self) -> Interruption {
        tokio::select! {
            biased;
            () = self.run.kill.cancelled() => Interruption::Kill,
            () = reach(self.deadline) => Interruption::Deadline,
        }
    }

    pub(super) fn interrupted(&self) -> Option<Interruption> {
        let is_late = self.deadline.is_some_and(|deadline| now() >= deadline);
        self.run
            .kill
            .is_cancelled()
            .then_some(Interruption::Kill)
            .or(is_late.then_some(Interruption::Deadline))
    }
}
