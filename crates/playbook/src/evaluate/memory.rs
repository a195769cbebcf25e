//! What results add to hosts' variables. All of it is plain data, and is never evaluated.

use std::sync::Arc;

use drover_model::NodeIx;
use drover_model::playbook::{News, Status, TaskResult};
use minijinja::Value;
use serde_json::json;

use crate::jinja::value::{from_json, from_result};
use crate::source::Definition;
use crate::world::World;

pub(super) fn learn(world: &mut World, definitions: &[Definition], news: News<'_>) {
    match news {
        News::Standing { node, live } => world.set_live(node, live),
        News::Item { node, definition, result } => {
            remember(world, &[node], result);
            if let Some(name) = &definitions[definition].register {
                set(world, &[node], name, &from_result(&result.value));
            }
        }
        News::Result { node, audience, definition, result, items } => {
            let definition = &definitions[definition];
            // The host itself has learned from each item already.
            let unheard = items.filter(|_| audience != [node]).unwrap_or_default();
            unheard
                .iter()
                .map(Arc::as_ref)
                .chain([result])
                .for_each(|result| remember(world, audience, result));
            let value =
                || items.map_or_else(|| from_result(&result.value), |items| loop_value(result, items));
            if let Some(name) = &definition.register {
                set(world, audience, name, &value());
            }
            if let Some(name) = definition.mark.as_ref().filter(|_| result.status == Status::Ok) {
                set(world, audience, name, &true.into());
            }
            if result.status == Status::Rescued {
                let task = json!({"name": definition.name, "action": definition.action});
                set(world, audience, "ansible_failed_task", &from_json(&task));
                set(world, audience, "ansible_failed_result", &value());
            }
        }
    }
}

fn set(world: &mut World, nodes: &[NodeIx], name: &str, value: &Value) {
    for &node in nodes {
        world.memory_mut(node).variables.insert(name.to_owned(), value.clone());
    }
}

fn remember(world: &mut World, nodes: &[NodeIx], result: &TaskResult) {
    result.variables.iter().for_each(|(name, json)| set(world, nodes, name, &from_json(json)));
    for (name, fact) in result.facts.iter().map(|(name, json)| (name, from_json(json))) {
        nodes.iter().for_each(|&node| _ = world.memory_mut(node).facts.insert(name.clone(), fact.clone()));
    }
}

fn loop_value(result: &TaskResult, items: &[Arc<TaskResult>]) -> Value {
    let any = |key| items.iter().any(|item| item.value.get(key).is_some_and(|flag| flag == true));
    let message = match result.status {
        Status::Skipped => "All items skipped",
        Status::Ok => "All items completed",
        _ => "One or more items failed",
    };
    let always = [
        ("results", items.iter().map(|item| from_result(&item.value)).collect()),
        ("changed", Value::from(result.changed)),
        ("skipped", Value::from(result.status == Status::Skipped)),
        ("msg", Value::from(message)),
    ];
    let if_so =
        ["failed", "unreachable"].into_iter().filter(|key| any(*key)).map(|key| (key, Value::from(true)));
    Value::from_pairs(always.into_iter().chain(if_so))
}
