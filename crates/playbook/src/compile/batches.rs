//! Divides a play's hosts into batches, and reads the `drover_*` variables that shape a rollout.

use std::num::NonZeroU32;

use drover_inventory::{Position, SourceError};
use drover_model::playbook::Batch;
use drover_model::{NodeIx, Tolerance};
use indexmap::IndexMap;
use serde_json::Value as Json;

use super::Compiler;
use super::nodes::FAULT_TOLERANCE;
use super::values::{COUNT, Reading, TEXT};
use crate::jinja::value;

/// One entry of `serial`. None takes all the hosts that remain.
pub(super) type Size = Option<Tolerance>;

#[derive(Clone, Copy, Default)]
pub(super) enum Order {
    #[default]
    Inventory,
    ReverseInventory,
    Sorted,
    ReverseSorted,
    Shuffle,
}

pub(super) struct RolloutVariables {
    pub(super) window: Option<NonZeroU32>,
    pub(super) batch_by: Option<String>,
    pub(super) pause_after: Option<NonZeroU32>,
}

pub(super) const SERIAL: Reading<Vec<Size>> = (
    |json| match json {
        Json::Null => Some(Vec::new()),
        Json::Array(sizes) => sizes.iter().map(size).collect(),
        single => size(single).map(|size| vec![size]),
    },
    "a whole number, a percentage such as \"25%\", or a list of them",
);

pub(super) const MAX_FAIL: Reading<Option<Tolerance>> = (
    |json| match json {
        Json::Null => Some(None),
        _ => format!("{}%", value::text(json)?.trim().trim_end_matches('%')).parse().ok().map(Some),
    },
    "a percentage, 0 or more",
);

pub(super) const ORDER: Reading<Order> = (
    |json| match json.as_str()? {
        "inventory" => Some(Order::Inventory),
        "reverse_inventory" => Some(Order::ReverseInventory),
        "sorted" => Some(Order::Sorted),
        "reverse_sorted" => Some(Order::ReverseSorted),
        "shuffle" => Some(Order::Shuffle),
        _ => None,
    },
    "inventory, reverse_inventory, sorted, reverse_sorted or shuffle",
);

fn size(json: &Json) -> Option<Size> {
    match value::integer(json) {
        Some(..=0) => Some(None),
        Some(count) => Some(Some(Tolerance::Nodes(count.try_into().unwrap_or(u32::MAX)))),
        None => json.as_str()?.parse().ok().map(Some),
    }
}

fn divide<'a>(hosts: &'a [NodeIx], serial: &'a [Size]) -> impl Iterator<Item = &'a [NodeIx]> {
    let sizes = serial.iter().copied().chain(std::iter::repeat(serial.last().copied().flatten()));
    sizes.scan(hosts, |rest, size| {
        let count = size.map_or(usize::MAX, |size| size.of(hosts.len()).max(1) as usize);
        rest.split_off(..count.min(rest.len())).filter(|batch| !batch.is_empty())
    })
}

impl Compiler<'_> {
    pub(super) fn rollout_variables(&mut self, at: Position) -> RolloutVariables {
        if self.context(None, None).variable(FAULT_TOLERANCE) != Ok(None) {
            self.refuse(at, format!("`{FAULT_TOLERANCE}` belongs on a group of the inventory"));
        }
        RolloutVariables {
            window: self.rollout_variable("drover_window", at, COUNT).and_then(NonZeroU32::new),
            batch_by: self.rollout_variable("drover_batch_by", at, TEXT).filter(|name| !name.is_empty()),
            pause_after: self.rollout_variable("drover_pause_after", at, COUNT).and_then(NonZeroU32::new),
        }
    }

    /// It may come from anywhere, as long as all the play's hosts see the same.
    fn rollout_variable<T>(&mut self, name: &str, at: Position, (read, expected): Reading<T>) -> Option<T> {
        let mut seen = self.play.hosts.iter().map(|&node| self.context(Some(node), None).variable(name));
        let first = seen.next().unwrap_or_else(|| self.context(None, None).variable(name).or(Ok(None)));
        let found = match first {
            _ if seen.any(|other| other != first) => {
                Err(format!("`{name}` differs between the hosts of this play"))
            }
            Ok(None | Some(Json::Null)) => return None,
            Ok(Some(json)) => read(&json).ok_or_else(|| format!("`{name}`: expected {expected}")),
            Err(problem) => Err(problem),
        };
        self.checked(found.map_err(|problem| SourceError::at(at, problem)))
    }

    pub(super) fn add_batches(
        &mut self,
        at: Position,
        order: Order,
        serial: &[Size],
        batch_by: Option<&str>,
    ) {
        let mut hosts = self.play.hosts.clone();
        match order {
            Order::Inventory | Order::ReverseInventory => {}
            Order::Sorted | Order::ReverseSorted => hosts.sort_by_key(|&node| self.world.name(node)),
            Order::Shuffle => fastrand::shuffle(&mut hosts),
        }
        if matches!(order, Order::ReverseInventory | Order::ReverseSorted) {
            hosts.reverse();
        }
        let mut sets = IndexMap::<_, Vec<_>>::new();
        for node in hosts {
            match batch_by.map(|name| self.batch_key(node, name)).transpose() {
                Ok(key) => sets.entry(key).or_default().push(node),
                Err(problem) => {
                    return self
                        .refuse(at, format!("`drover_batch_by`: for {}, {problem}", self.world.name(node)));
                }
            }
        }
        let play = self.plays.len();
        let batches = sets.values().flat_map(|hosts| divide(hosts, serial));
        self.batches.extend(batches.map(|hosts| Batch { play, hosts: hosts.to_vec() }));
    }

    fn batch_key(&self, node: NodeIx, name: &str) -> Result<String, String> {
        let json = self.context(Some(node), None).variable(name)?;
        json.as_ref().and_then(value::text).ok_or_else(|| format!("`{name}` is not set to a single value"))
    }
}
