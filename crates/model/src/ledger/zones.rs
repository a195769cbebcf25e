//! The deployment's nodes by their zones, and which of those wait for a worker.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Ledger;
use crate::{Hold, HoldKind, NodeIx, ServedZones, ZoneIx};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ZoneStatus {
    /// None for the nodes that the owner reaches by itself.
    pub name: Option<Arc<str>>,
    /// It has no worker, so none of its members starts a task.
    pub is_awaited: bool,
    pub(super) busy_nodes: u32,
    /// Its members that have not ended, and its auxiliaries.
    pub(super) open_nodes: u32,
}

impl Ledger {
    /// A zone keeps its position.
    pub fn zones(&self) -> &[ZoneStatus] {
        &self.zones
    }

    pub fn zone_of(&self, node: NodeIx) -> ZoneIx {
        self.zone_of[node.index()]
    }

    /// The name of the node's zone, if that has no worker.
    pub fn awaited_zone(&self, node: NodeIx) -> Option<&str> {
        let zone = &self.zones[self.zone_of(node).index()];
        zone.name.as_deref().filter(|_| zone.is_awaited)
    }

    /// Whether one more task may start in the zone.
    pub fn may_start_in(&self, zone: ZoneIx) -> bool {
        let ZoneStatus { is_awaited, busy_nodes, .. } = self.zones[zone.index()];
        self.may_advance() && !is_awaited && self.plan.max_busy.is_none_or(|cap| busy_nodes < cap.get())
    }

    /// The zones that it needs and that have no worker, if the journal has others.
    pub fn newly_awaited_zones(&self, served: &ServedZones) -> Option<Vec<String>> {
        let is_awaited = |zone: &&ZoneStatus| match &zone.name {
            Some(name) if zone.open_nodes > 0 => served.has(name).map_or(zone.is_awaited, |has| !has),
            _ => false,
        };
        let names =
            || self.zones.iter().filter(is_awaited).filter_map(|zone| Some(zone.name.as_ref()?.to_string()));
        self.zones.iter().any(|zone| is_awaited(&zone) != zone.is_awaited).then(|| names().collect())
    }

    pub(super) fn await_zones(&mut self, names: &[String]) {
        for zone in &mut self.zones {
            zone.is_awaited = names.iter().any(|name| Some(name.as_str()) == zone.name.as_deref());
        }
        self.holds.retain(|hold| hold.kind != HoldKind::Zone);
        let hold =
            |name| Hold::new(format!("zone-{name}"), HoldKind::Zone, format!("zone {name} has no worker"));
        self.holds.extend(names.iter().map(hold));
    }

    pub(super) fn zone_mut(&mut self, node: NodeIx) -> &mut ZoneStatus {
        &mut self.zones[self.zone_of[node.index()].index()]
    }

    /// Counts all nodes anew.
    pub(super) fn sort_into_zones(&mut self) {
        self.zones.iter_mut().for_each(|zone| (zone.busy_nodes, zone.open_nodes) = (0, 0));
        self.zone_of.clear();
        self.sort_new_nodes_into_zones();
    }

    pub(super) fn sort_new_nodes_into_zones(&mut self) {
        for (node, status) in self.plan.nodes.iter().zip(&self.nodes).skip(self.zone_of.len()) {
            let known = self.zones.iter().position(|zone| zone.name == node.target.zone);
            let position = known.unwrap_or_else(|| {
                self.zones.push(ZoneStatus { name: node.target.zone.clone(), ..ZoneStatus::default() });
                self.zones.len() - 1
            });
            self.zones[position].busy_nodes += u32::from(status.running_task().is_some());
            self.zones[position].open_nodes += u32::from(!status.state.is_final());
            self.zone_of.push(ZoneIx::new(position));
        }
    }
}
