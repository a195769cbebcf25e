//! The tables that deployments share. Each file does in memory what the store's file of its name does in SQL, and
//! leaves every decision to the product's own functions.

mod claims;
mod hosts;
mod rollbacks;
mod room;

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_guard::{Applicant, Freeze, Guards, Standing};
use drover_model::{DeploymentId, Event, Hold, Ledger, Plan, Timestamp};
use drover_store::{Blocker, HostChange, JournalEntry};
use tokio::sync::Notify;
use tokio::time::Instant;

use self::claims::Claim;
pub(crate) use self::hosts::{Host, RELEASE};
pub(crate) use self::rollbacks::Rollback;
use crate::guarded::VariableSource;

/// A fault that a test puts in on purpose, to show that it is noticed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    GuardOverlooksOthers,
    RetryForgetsCanary,
    RetryIsJudgedOnlyOnAcceptance,
    ExecRepairs,
    DelegatePassesFreeze,
}

pub(crate) struct Fleet {
    pub(crate) began: Instant,
    pub(crate) flaw: Option<Flaw>,
    pub(crate) guards: Arc<Guards>,
    /// Notified of each write, so that no daemon polls a database in which nothing happens. A `watch` would wake them
    /// in an order that no seed decides.
    pub(crate) news: Arc<Notify>,
    /// In the order of their arrival.
    pub(crate) deployments: Vec<Deployment>,
    pub(crate) hosts: BTreeMap<String, Host>,
    /// Those that are accepted, and that no daemon runs yet.
    pub(crate) rollbacks: Vec<Rollback>,
    pub(crate) variable_source: Option<VariableSource>,
    pub(crate) has_refused_room: bool,
    freezes: BTreeMap<String, Freeze>,
    room_changes: i64,
}

pub(crate) struct Deployment {
    /// As of the last commit. It stands for all the columns that a commit writes.
    pub(crate) ledger: Ledger,
    /// As it was accepted.
    pub(crate) plan: Arc<Plan>,
    pub(crate) waits: Vec<Hold>,
    pub(crate) waiting_for: Option<Blocker>,
    accepted_at: Timestamp,
    began_at: Option<Timestamp>,
    claims: Vec<Claim>,
    stands_back: bool,
    standing: Option<Standing>,
    has_passed: Option<DeploymentId>,
    room_seen: Option<i64>,
    applicant: Option<Applicant>,
}

impl Deployment {
    pub(crate) fn id(&self) -> DeploymentId {
        self.ledger.id()
    }

    pub(crate) fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.ledger.holds().iter().chain(&self.waits)
    }

    pub(crate) fn says_why_it_waits(&self) -> bool {
        self.holds().next().is_some() || self.waiting_for.is_some()
    }
}

/// An id begins with its deployment's place in the order of arrival.
pub(crate) fn arrival(id: DeploymentId) -> usize {
    id.0.as_fields().0 as usize
}

impl Fleet {
    pub(crate) fn new(guards: Guards, flaw: Option<Flaw>) -> Self {
        Self {
            began: Instant::now(),
            flaw,
            guards: Arc::new(guards),
            news: Arc::default(),
            deployments: Vec::new(),
            hosts: BTreeMap::new(),
            rollbacks: Vec::new(),
            variable_source: None,
            has_refused_room: false,
            freezes: BTreeMap::new(),
            room_changes: 0,
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(0) + self.began.elapsed()
    }

    pub(crate) fn deployment(&self, id: DeploymentId) -> &Deployment {
        &self.deployments[arrival(id)]
    }

    fn update(&mut self, id: DeploymentId) -> &mut Deployment {
        self.news.notify_waiters();
        &mut self.deployments[arrival(id)]
    }

    pub(crate) fn accept(&mut self, plan: Plan) -> DeploymentId {
        let id = format!("{:08x}{:024}", self.deployments.len(), 0).parse().unwrap();
        let plan = Arc::new(plan);
        let ledger = Ledger::new(id, Arc::clone(&plan));
        let stands_back = ledger.awaits_approval() || plan.terms.at.is_some();
        let claimed = if stands_back { Vec::new() } else { plan.claimed() };
        self.deployments.push(Deployment {
            claims: claimed.into_iter().map(|node| Claim::of(plan.node(node))).collect(),
            ledger,
            plan,
            waits: Vec::new(),
            waiting_for: None,
            accepted_at: self.now(),
            began_at: None,
            stands_back,
            standing: None,
            has_passed: None,
            room_seen: None,
            applicant: None,
        });
        id
    }

    pub(crate) fn commit(&mut self, ledger: Ledger, entry: &JournalEntry, changes: &[HostChange]) {
        if let Some(variable_source) = &mut self.variable_source {
            entry.events.iter().for_each(|event| variable_source.see(&self.guards, ledger.plan(), event));
        }
        let has_unused_room =
            |event: &Event| matches!(event, Event::RoomTaken { unused, .. } if !unused.is_empty());
        self.record_hosts(&ledger, changes, entry.events.iter().any(has_unused_room));
        let (id, has_ended) = (ledger.id(), ledger.has_ended());
        let own = self.update(id);
        own.began_at = own.began_at.or(ledger.is_admitted().then_some(entry.at));
        own.ledger = ledger;
        if has_ended {
            self.give_up(id);
            self.accept_rollbacks(id);
        }
    }

    pub(crate) fn set_guards(&mut self, guards: Guards) {
        self.guards = Arc::new(guards);
        self.note_change();
    }

    pub(crate) fn set_frozen(&mut self, guard: &str, is_frozen: bool) {
        let freeze = Freeze { actor: "on-call".into(), reason: None, since: self.now() };
        _ = if is_frozen { self.freezes.insert(guard.into(), freeze) } else { self.freezes.remove(guard) };
        self.note_change();
    }

    fn note_change(&mut self) {
        self.room_changes += 1;
        self.news.notify_waiters();
    }
}
