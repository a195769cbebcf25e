//! Guards, with their patterns resolved to hosts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use drover_model::{Hold, HoldKind, Quorum, Target, text};

use crate::{Situation, Window};

#[derive(Clone, Debug, Default)]
pub struct Guard {
    pub name: String,
    pub pattern: String,
    /// Each with its value of `one_at_a_time`, which is empty without one.
    pub hosts: HashMap<String, String>,
    pub max_down: Option<u32>,
    pub one_at_a_time: Option<String>,
    pub windows: Vec<Window>,
    pub quorum: Option<Quorum>,
}

#[derive(Clone, Debug, Default)]
pub struct Guards {
    pub list: Vec<Guard>,
    /// The hosts of all of them.
    pub hosts: HashSet<String>,
    /// The address that the daemons' inventory gives each host, whether or not it is guarded.
    pub addresses: Arc<HashMap<String, String>>,
    /// A guarded host for each address that names a machine.
    pub(crate) by_address: HashMap<String, String>,
}

impl Guard {
    /// Whether no unit may begin now, whatever room there is.
    pub fn is_closed(&self, situation: &Situation) -> bool {
        let is_outside =
            !self.windows.is_empty() && !self.windows.iter().any(|window| window.is_open(situation.now));
        is_outside || situation.freezes.contains_key(&self.name)
    }

    /// What keeps it closed.
    pub fn closure(&self, situation: &Situation) -> Option<Hold> {
        self.is_closed(situation).then(|| match situation.freezes.get(&self.name) {
            Some(freeze) => {
                let reason = freeze.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                self.hold(HoldKind::Freeze, &format!("is frozen by {}{reason}", freeze.actor))
            }
            None => {
                let openings = self
                    .windows
                    .iter()
                    .filter_map(|window| Some((window.next_opening(situation.now)?, window)));
                let next = openings
                    .min_by_key(|&(at, _)| at)
                    .map(|(at, window)| format!(" until {}", window.show(at)));
                self.hold(HoldKind::Window, &format!("is outside its windows{}", next.unwrap_or_default()))
            }
        })
    }

    /// Why these hosts can never go down together, if they cannot.
    pub fn misfit<'a>(&self, hosts: impl Iterator<Item = &'a str>) -> Option<String> {
        let (own, zones): (Vec<_>, BTreeSet<_>) =
            hosts.filter_map(|host| Some((host, self.hosts.get(host)?))).unzip();
        let rule = match (self.max_down, &self.one_at_a_time) {
            (Some(most), _) if own.len() > most as usize => format!("allows {most} down at a time"),
            (_, Some(variable)) if zones.len() > 1 => {
                format!("allows hosts of one {variable} down at a time")
            }
            _ => return None,
        };
        Some(format!("{rule}, and {} would go down together", text::some_of(own, text::HOSTS_NAMED)))
    }

    pub fn has(&self, host: &str) -> bool {
        self.hosts.contains_key(host)
    }

    pub fn is_cause_of(&self, hold: &Hold) -> bool {
        hold.name == self.hold_name(hold.kind)
    }

    pub(crate) fn hold(&self, kind: HoldKind, predicate: &str) -> Hold {
        Hold::new(self.hold_name(kind), kind, format!("guard {} {predicate}", self.name))
    }

    fn hold_name(&self, kind: HoldKind) -> String {
        format!("{}-{}", <&str>::from(kind), self.name)
    }
}

impl Guards {
    pub fn new(list: Vec<Guard>, addresses: Arc<HashMap<String, String>>) -> Self {
        let hosts = BTreeSet::from_iter(list.iter().flat_map(|guard| guard.hosts.keys().cloned()));
        let placed = hosts.iter().rev().filter_map(|host| Some((addresses.get(host)?.clone(), host.clone())));
        let by_address = placed.filter(|(address, _)| address != Target::LOCAL_ADDRESS).collect();
        Self { list, hosts: hosts.into_iter().collect(), addresses, by_address }
    }

    pub fn find(&self, name: &str) -> Option<&Guard> {
        self.list.iter().find(|guard| guard.name == name)
    }

    /// Those that have one of the hosts, and are not overridden.
    pub fn over<'a>(
        &'a self,
        hosts: &'a [impl AsRef<str>],
        overrides: &'a [String],
    ) -> impl Iterator<Item = &'a Guard> {
        let has_one = |guard: &&Guard| hosts.iter().any(|host| guard.hosts.contains_key(host.as_ref()));
        self.list.iter().filter(|guard| !overrides.contains(&guard.name)).filter(has_one)
    }
}
