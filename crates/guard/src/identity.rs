//! Which host of the fleet a deployment's node is. A name is not a machine, so the address has a say.

use drover_model::{NodeIx, Plan};

use crate::Guards;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity<'a> {
    /// The name under which the guards and the fleet's record know it.
    pub name: &'a str,
    /// It has only the name of that host. It obeys the host's guards, since it may be the same machine by another
    /// address, but it leaves the host's record alone.
    pub is_namesake: bool,
}

impl Guards {
    pub fn identify<'a>(&'a self, uid: &'a str, address: &str) -> Identity<'a> {
        match (self.addresses.get(uid), self.by_address.get(address)) {
            (Some(listed), _) if listed == address => Identity { name: uid, is_namesake: false },
            (_, Some(guarded)) => Identity { name: guarded, is_namesake: false },
            (listed, None) => Identity { name: uid, is_namesake: listed.is_some() },
        }
    }

    pub fn identify_member<'a>(&'a self, plan: &'a Plan, node: NodeIx) -> Identity<'a> {
        let node = plan.node(node);
        // A playbook that is not known by name does not know its inventory's addresses either.
        let knows_addresses =
            plan.playbook().is_none() || plan.terms.playbook.is_some() || plan.terms.is_ad_hoc;
        match plan.terms.listed_addresses.get(&node.uid) {
            _ if self.addresses.is_empty() || !knows_addresses => {
                Identity { name: &node.uid, is_namesake: false }
            }
            Some(listed) => self.identify(&node.uid, listed),
            None => self.identify(&node.uid, &node.target.address()),
        }
    }

    pub fn names<'a>(&'a self, plan: &'a Plan, nodes: impl IntoIterator<Item = NodeIx>) -> Vec<&'a str> {
        nodes.into_iter().map(|node| self.identify_member(plan, node).name).collect()
    }

    /// Whether the member needs room before it goes down. No rehearsal takes a host down. A namesake that overrides all
    /// its guards would not wait for whoever has the real host down, and would give that one's room back as its own.
    pub fn protects(&self, plan: &Plan, node: NodeIx) -> bool {
        if self.list.is_empty() || plan.terms.rehearsal.is_some() {
            return false;
        }
        let Identity { name, is_namesake } = self.identify_member(plan, node);
        self.hosts.contains(name)
            && (!is_namesake || self.over(&[name], &plan.terms.overrides).next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use crate::{Guard, Guards};

    #[test]
    fn a_guarded_machine_is_known_under_any_name_and_a_local_host_only_by_its_own() {
        let guard = Guard {
            hosts: ["web", "box"].map(|host| (host.into(), String::new())).into(),
            ..Guard::default()
        };
        let addresses = [("web", "10.0.0.1:22"), ("www", "10.0.0.1:22"), ("box", "local")];
        let addresses = addresses.map(|(host, address)| (host.to_owned(), address.to_owned()));
        let guards = Guards::new(vec![guard], std::sync::Arc::new(addresses.into()));
        for (uid, address, name, is_namesake) in [
            ("web", "10.0.0.1:22", "web", false),
            ("www", "10.0.0.1:22", "www", false),
            ("other", "10.0.0.1:22", "web", false),
            ("web", "10.0.0.1:2222", "web", true),
            ("other", "local", "other", false),
        ] {
            let found = guards.identify(uid, address);
            assert_eq!((found.name, found.is_namesake), (name, is_namesake), "{uid} at {address}");
        }
    }
}
