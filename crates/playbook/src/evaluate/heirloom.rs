//! Hosts' facts and registered values, on their way from a deployment to its retry.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_model::playbook::Source;

use crate::jinja::Value;
use crate::source::SavedHostVars;
use crate::stored;
use crate::world::{Memory, World};

pub(super) fn gather(world: &World) -> Source {
    let plain = |(name, value): (&String, &Value)| Some((name.clone(), value.to_json().ok()??));
    let saved = |memory: &Memory| SavedHostVars {
        variables: memory
            .variables
            .iter()
            .filter_map(|(name, value)| plain((name, &value.content)))
            .collect(),
        included: memory.included.content.clone(),
        facts: memory.facts.content.iter().filter_map(plain).collect(),
        has_few_facts: memory.has_few_facts,
    };
    let all = BTreeMap::from_iter(world.memories().map(|(host, memory)| (host.to_owned(), saved(memory))));
    stored::write_host_vars(&all).expect("JSON's own values can be written")
}

pub(super) fn restore(world: &mut World, memories: &Source) -> Result<(), String> {
    for (host, SavedHostVars { variables, included, facts, has_few_facts }) in
        stored::read_host_vars(memories)?
    {
        let memory = world.memory_mut(&host);
        memory.set(
            variables
                .iter()
                .map(|(name, json)| (name.clone(), crate::tree::Stamped::from(Value::from(json)))),
        );
        (memory.included, memory.has_few_facts) = (Arc::new(included.into()), has_few_facts);
        memory.add_facts(&facts);
    }
    Ok(())
}
