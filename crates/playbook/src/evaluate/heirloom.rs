//! Hosts' facts and registered values, on their way from a deployment to its retry.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_inventory::Vars;
use drover_model::playbook::Source;
use serde::{Deserialize, Serialize};

use super::memory;
use crate::jinja::Value;
use crate::source::FORMAT;
use crate::tree::Layer;
use crate::world::{Memory, World};

#[derive(Serialize, Deserialize)]
struct Heirloom {
    variables: Vars,
    included: Layer,
    facts: Vars,
    has_few_facts: bool,
}

pub(super) fn gather(world: &World) -> Source {
    let plain = |(name, value): (&String, &Value)| Some((name.clone(), value.to_json().ok()??));
    let heirloom = |memory: &Memory| Heirloom {
        variables: memory
            .variables
            .iter()
            .filter_map(|(name, value)| plain((name, &value.content)))
            .collect(),
        included: memory.included.content.clone(),
        facts: memory.facts.content.iter().filter_map(plain).collect(),
        has_few_facts: memory.has_few_facts,
    };
    let all = BTreeMap::from_iter(world.memories().map(|(host, memory)| (host, heirloom(memory))));
    Source {
        format: FORMAT,
        json: serde_json::value::to_raw_value(&all).expect("JSON's own values can be written").into(),
    }
}

pub(super) fn restore(world: &mut World, memories: &Source) -> Result<(), String> {
    let all: BTreeMap<String, Heirloom> =
        serde_json::from_str(memories.json.get()).map_err(|_| "what it has inherited is damaged")?;
    for (host, Heirloom { variables, included, facts, has_few_facts }) in all {
        let memory = world.memory_mut(&host);
        memory.set(
            variables
                .iter()
                .map(|(name, json)| (name.clone(), crate::tree::Stamped::from(Value::from(json)))),
        );
        (memory.included, memory.has_few_facts) = (Arc::new(included.into()), has_few_facts);
        memory::add_facts(memory, &facts);
    }
    Ok(())
}
