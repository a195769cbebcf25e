//! Asks the gate for whatever units want to begin at the time.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Engine, Input, Unit};
use drover_guard::{Applicant, Grant, Guards, Request};
use drover_model::{Hold, Ledger, Plan};
use drover_store::RoomRequest;
use tokio::sync::watch;

use crate::admission::Waiter;
use crate::{RunError, patiently};

/// What an engine wants after a turn. It must be stored before it is asked for, or the commit that gives a host's room
/// back could undo the grant of its next.
#[derive(Clone)]
pub(crate) struct WantedRoom {
    /// That of the answer, if it grants anything.
    pub(crate) number: u32,
    pub(crate) units: Vec<Unit>,
    is_idle: bool,
    /// Those that the engine has gone by.
    guards: Arc<Guards>,
    /// It has no units.
    applicant: Applicant,
    /// Held only while there are units, since a plan that is shared is copied when it grows.
    plan: Option<Arc<Plan>>,
}

/// The deployment as the gate sees it, with no units yet.
pub(crate) fn applicant(ledger: &Ledger) -> Applicant {
    let terms = &ledger.plan().terms;
    let consulted = Some(ledger.guards_consulted().to_vec());
    Applicant { consulted, ..Applicant::new(ledger.id(), terms.overrides.clone()) }
}

impl WantedRoom {
    pub(crate) fn of(engine: &Engine, guards: &Arc<Guards>) -> Self {
        let (ledger, units) = (engine.ledger(), engine.wanted_room());
        Self {
            number: ledger.grants() + 1,
            is_idle: !units.is_empty() && engine.is_idle(),
            guards: Arc::clone(guards),
            applicant: applicant(ledger),
            plan: (!units.is_empty()).then(|| Arc::clone(ledger.plan())),
            units,
        }
    }

    pub(crate) fn asks_the_same(&self, other: &Self) -> bool {
        self.units == other.units && self.is_idle == other.is_idle && Arc::ptr_eq(&self.guards, &other.guards)
    }

    fn request(&self) -> Request {
        let names = |unit: &Unit| {
            self.plan
                .iter()
                .flat_map(|plan| self.guards.names(plan, unit.down.clone()))
                .map(str::to_owned)
                .collect()
        };
        let named = |unit: &Unit| drover_guard::Unit {
            hosts: names(unit),
            visits: unit.visits.clone(),
            kind: unit.kind,
            ..Default::default()
        };
        Request {
            applicant: Applicant { units: self.units.iter().map(named).collect(), ..self.applicant.clone() },
            purpose: self.plan.as_ref().map(|plan| plan.purpose()).unwrap_or_default(),
            is_idle: self.is_idle,
        }
    }

    /// None while all its units have to wait.
    fn answer(&self, request: &Request, grant: &Grant) -> Option<Input> {
        let pairs = |&unit: &usize| self.units[unit].down.iter().zip(&request.applicant.units[unit].hosts);
        let kept_broken =
            grant.units.iter().flat_map(pairs).filter(|(_, name)| grant.kept_broken.contains(name));
        match (&grant.quorum, &grant.yields) {
            (Some(quorum), _) => Some(Input::Quorum(quorum.clone())),
            (_, Some(units)) => {
                Some(Input::Yield(units.iter().map(|&unit| self.units[unit].down.clone()).collect()))
            }
            _ => (self.units.is_empty() || !grant.units.is_empty()).then(|| Input::Room {
                number: self.number,
                units: grant.units.iter().map(|&unit| self.units[unit].clone()).collect(),
                kept_broken: kept_broken.map(|(&node, _)| node).collect(),
            }),
        }
    }
}

impl Waiter {
    /// Ends once the gate has more to say than to wait, or no unit asks. It is never cut off, so that no grant is lost.
    pub(crate) async fn await_room(
        mut self,
        mut wanted_rooms: watch::Receiver<WantedRoom>,
    ) -> Result<Input, RunError> {
        let mut announced = String::new();
        loop {
            let wanted = wanted_rooms.borrow_and_update().clone();
            let (request, store) = (wanted.request(), &self.dependencies.store);
            let now = || RoomRequest {
                guards: &wanted.guards,
                request: &request,
                now: self.dependencies.clock.now(),
            };
            let grant = patiently(|| store.take_room(self.lease, now())).await?;
            if let Some(input) = wanted.answer(&request, &grant) {
                return Ok(input);
            }
            self.announce(&mut announced, Hold::reasons(&grant.holds));
            tokio::select! {
                biased;
                Ok(()) = wanted_rooms.changed() => {}
                () = self.rest(Duration::MAX) => {}
            }
        }
    }
}
