//! Asks the guards for room, for whatever units want some at the time.

use std::time::Duration;

use drover_engine::{Engine, Input};
use drover_model::{Hold, NodeIx};
use drover_store::RoomRequest;
use tokio::sync::watch;

use crate::admission::{Candidate, Waiter};
use crate::{RunError, patiently};

/// What an engine wants after a turn. It must be stored before it is asked for, or the commit that gives a host's room
/// back could undo the grant of its next.
#[derive(Clone)]
pub(crate) struct Wish {
    /// That of the answer, if it grants anything.
    pub(crate) number: u32,
    pub(crate) units: Vec<Vec<NodeIx>>,
    candidate: Candidate,
}

impl Wish {
    pub(crate) fn of(engine: &Engine) -> Self {
        Self {
            number: engine.ledger().grants() + 1,
            units: engine.wanted_room(),
            candidate: Candidate::of(engine.ledger()),
        }
    }
}

impl Waiter {
    /// Ends once some units have room, or none wants any. It is never cut off, so that no grant is lost.
    pub(crate) async fn await_room(self, mut wishes: watch::Receiver<Wish>) -> Result<Input, RunError> {
        let mut announced = String::new();
        loop {
            let Wish { number, units, candidate } = wishes.borrow_and_update().clone();
            let (plan, guards) = (&candidate.plan, self.guards(&candidate.plan).await?);
            let uid = |node: &NodeIx| plan.node(*node).uid.as_str();
            if let Some(quorum) =
                candidate.new_quorum(&guards, &Vec::from_iter(units.iter().flatten().map(uid)))
            {
                return Ok(Input::Quorum(quorum));
            }
            let named = Vec::from_iter(
                units.iter().map(|unit| unit.iter().map(|node| uid(node).to_owned()).collect()),
            );
            let request = || RoomRequest {
                guards: &guards,
                overrides: &plan.terms.overrides,
                units: &named,
                now: self.surroundings.clock.now(),
            };
            let grant = patiently(|| self.surroundings.store.take_room(self.lease, request())).await?;
            if units.is_empty() || !grant.units.is_empty() {
                return Ok(Input::Room {
                    number,
                    nodes: grant.units.iter().flat_map(|&unit| units[unit].clone()).collect(),
                });
            }
            self.announce(&mut announced, Hold::reasons(&grant.holds));
            tokio::select! {
                biased;
                Ok(()) = wishes.changed() => {}
                () = self.rest(Duration::MAX) => {}
            }
        }
    }
}
