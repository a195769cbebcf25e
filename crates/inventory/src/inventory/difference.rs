//! Whether two inventories would give the same run.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Inventory;

impl Inventory {
    /// The first difference in hosts, groups or variables. It names no value, since that may be a secret.
    pub fn difference(&self, other: &Self) -> Option<String> {
        let lacking =
            |one: &Self, other: &Self| one.hosts().find(|host| !other.lists(host)).map(str::to_owned);
        if let Some(host) = lacking(self, other).or_else(|| lacking(other, self)) {
            return Some(format!("only one has the host {host}"));
        }
        let members = |inventory: &'_ Self, group| inventory.hosts_of(group).unwrap_or_default().join("\n");
        let mut groups = self.groups().chain(other.groups());
        if let Some(group) = groups.find(|&group| members(self, group) != members(other, group)) {
            return Some(format!("the group {group} has other hosts, or another order"));
        }
        self.hosts().find_map(|host| {
            let (own, others) = (self.variables(host), other.variables(host));
            let name = own.keys().chain(others.keys()).find(|&name| own.get(name) != others.get(name))?;
            Some(format!("the variable `{name}` of {host} differs"))
        })
    }

    fn variables(&self, host: &str) -> BTreeMap<&String, &Value> {
        let layers = Vec::from_iter(self.layers(host));
        let mut variables = BTreeMap::new();
        variables.extend(layers.into_iter().rev().flatten());
        variables
    }
}

#[cfg(test)]
mod tests {
    use crate::Inventory;

    #[test]
    fn only_what_a_run_would_see_differs() {
        let own = Inventory::parse("[web]\na\nb\n[web:vars]\nport=80").unwrap();
        for (other, expected) in [
            ("[web]\na port=80\nb port=80\n[empty]", None),
            ("[web]\na port=80\nb port=81\n[web:vars]\nport=80", Some("the variable `port` of b differs")),
            ("[web]\na\nb\nc", Some("only one has the host c")),
            ("[web]\nb\na\n[web:vars]\nport=80", Some("the group all has other hosts, or another order")),
        ] {
            assert_eq!(own.difference(&Inventory::parse(other).unwrap()).as_deref(), expected, "{other}");
        }
    }
}
