//! Ansible's `hash_behaviour`.

use serde_json::Value;

use crate::Vars;

/// What a variable does to one of its name that it outranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HashBehaviour {
    #[default]
    Replace,
    /// Two mappings become one, at any depth.
    Merge,
}

impl HashBehaviour {
    pub fn combine(self, lower: &mut Vars, higher: Vars) {
        for (name, value) in higher {
            match lower.get_mut(&name) {
                Some(known) => self.combine_values(known, value),
                None => _ = lower.insert(name, value),
            }
        }
    }

    pub fn combine_values(self, lower: &mut Value, higher: Value) {
        let is_mapping = |entries: &Vars| !entries.keys().any(|key| key.starts_with(crate::tagged::PREFIX));
        match (self, lower, higher) {
            (Self::Merge, Value::Object(lower), Value::Object(higher))
                if is_mapping(lower) && is_mapping(&higher) =>
            {
                self.combine(lower, higher)
            }
            (_, lower, higher) => *lower = higher,
        }
    }
}
