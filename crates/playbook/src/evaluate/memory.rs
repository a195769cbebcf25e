//! What results add to hosts' variables. All of it but what `include_vars` has read is plain data.

use std::sync::Arc;

use drover_model::NodeIx;
use drover_model::playbook::{News, Status, TaskResult};
use serde_json::{Map, Value as Json, json};

use crate::actions;
use crate::jinja::Value;
use crate::jinja::value::{self, Entries};
use crate::source::{Definition, Setup};
use crate::tree::{self, Stamped};
use crate::world::{Memory, World};

pub(crate) fn caches_facts(setup: &Setup) -> bool {
    setup.configuration.text("CACHE_PLUGIN").is_some_and(|plugin| actions::short_name(plugin) != "memory")
}

pub(super) fn learn(world: &mut World, news: News<'_>) {
    match news {
        News::Standing { node, live } => world.set_live(node, live),
        News::Grown(growth) => world.grow(growth),
        News::Cast(plan) => world.set_plan(plan),
        News::Item { node, definition, result } => {
            let definition = Arc::clone(&world.definitions[definition]);
            remember(world, &definition, &[node], result, true);
            if let Some(name) = &definition.register {
                set(world, &[node], name, result_value(world, &definition, result));
            }
        }
        News::Result { node, audience, definition, result, items } => {
            let definition = Arc::clone(&world.definitions[definition]);
            // The host itself has learned from each item already.
            items
                .filter(|_| audience != [node])
                .unwrap_or_default()
                .iter()
                .for_each(|item| remember(world, &definition, audience, item, false));
            remember(world, &definition, audience, result, true);
            let value = |world: &World| {
                items.map_or_else(
                    || result_value(world, &definition, result),
                    |items| loop_value(world, &definition, result, items),
                )
            };
            if let Some(name) = &definition.register {
                set(world, audience, name, value(world));
            }
            if let Some(name) = definition
                .foreseen
                .as_ref()
                .and_then(|foreseen| foreseen.mark.as_ref())
                .filter(|_| result.status == Status::Ok)
            {
                set(world, audience, name, true.into());
            }
            if result.status == Status::Rescued {
                let arguments = Json::from_iter(
                    definition.arguments.iter().map(|(name, tree)| (name, Json::from(tree.clone()))),
                );
                let task = json!({
                    "name": definition.name, "action": definition.action, "args": arguments,
                    "register": definition.register, "when": definition.settings.when,
                });
                set(world, audience, "ansible_failed_task", Value::from(&task));
                set(world, audience, "ansible_failed_result", value(world));
            }
        }
        News::Cancelled { .. } | News::Stored(_) => {}
    }
}

fn set(world: &mut World, nodes: &[NodeIx], name: &str, value: Value) {
    let value = Stamped::from(value);
    for &node in nodes {
        let host = world.name(node).to_owned();
        world.memory_mut(&host).variables.insert_mut(name.to_owned(), value.clone());
    }
}

pub(super) fn add_facts(memory: &mut Memory, facts: &Map<String, Json>) {
    let mut all = memory.facts.content.clone();
    all.extend(facts.iter().map(|(name, json)| (name.clone(), json.into())));
    memory.facts = Arc::new(all.into());
}

/// What changes the inventory does so once, when it `is_new`.
fn remember(world: &mut World, definition: &Definition, nodes: &[NodeIx], result: &TaskResult, is_new: bool) {
    if result.variables.is_empty() && result.facts.is_empty() && result.lessons.is_none() {
        return;
    }
    let lessons = result.lessons.as_deref().cloned().unwrap_or_default();
    lessons.inventory.iter().filter(|_| is_new).for_each(|change| world.change(change));
    let hosts = lessons.delegate.map_or_else(
        || nodes.iter().map(|&node| world.name(node).to_owned()).collect(),
        |delegate| vec![delegate],
    );
    let variables = Vec::from_iter(
        result.variables.iter().map(|(name, json)| (name.clone(), Stamped::from(Value::from(json)))),
    );
    let included = tree::layer(&lessons.included);
    for host in hosts {
        let memory = world.memory_mut(&host);
        memory.set(variables.iter().cloned());
        if !included.is_empty() {
            memory.included = Arc::new(
                tree::Layer::from_iter(memory.included.content.clone().into_iter().chain(included.clone()))
                    .into(),
            );
        }
        if lessons.clears_facts {
            (memory.facts, memory.has_few_facts) = Default::default();
        } else if !result.facts.is_empty() {
            add_facts(memory, &result.facts);
            memory.has_few_facts =
                if definition.action == "setup" { result.is_partial } else { memory.has_few_facts };
        }
        if lessons.resets_connection {
            memory.resets = Some(memory.resets.unwrap_or(0) + 1);
        }
    }
}

/// A task's result as expressions see it. It also has each stream as a list of lines.
pub(super) fn result_value(world: &World, definition: &Definition, result: &TaskResult) -> Value {
    let lacks = actions::find(&world.project.actions, &definition.action)
        .filter(|_| result.is_partial)
        .map_or(&[][..], |spec| spec.lacks);
    let mut entries =
        Entries::from_iter(result.value.iter().map(|(key, json)| (key.as_str().into(), json.into())));
    for (stream, key) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
        if let Some(Value::Text(text)) = entries.get(stream).cloned() {
            entries.entry(key.into()).or_insert_with(|| Value::lines_of(text));
        }
    }
    for (outer, inner) in &mut entries {
        let lacks =
            Vec::from_iter(lacks.iter().filter_map(|path| path.strip_prefix(&**outer)?.strip_prefix('.')));
        if let (Value::Map(map), false) = (&*inner, lacks.is_empty()) {
            // What a file that is missing lacks, it lacks in Ansible too.
            let lacks = if map.entries.len() > 1 { lacks } else { Vec::new() };
            *inner = Value::Map(Arc::new(value::Map { entries: map.entries.clone(), lacks }));
        }
    }
    Value::Map(Arc::new(value::Map { entries, lacks: lacks.to_vec() }))
}

fn loop_value(
    world: &World,
    definition: &Definition,
    result: &TaskResult,
    items: &[Arc<TaskResult>],
) -> Value {
    let any = |key| items.iter().any(|item| item.value.get(key).is_some_and(|flag| flag == true));
    let message = match result.status {
        Status::Skipped if items.is_empty() => ("skipped_reason", "No items in the list"),
        Status::Skipped => ("msg", "All items skipped"),
        Status::Ok => ("msg", "All items completed"),
        _ => ("msg", "One or more items failed"),
    };
    let always = [
        ("results", items.iter().map(|item| result_value(world, definition, item)).collect()),
        ("changed", Value::from(result.changed)),
        ("skipped", Value::from(result.status == Status::Skipped)),
        (message.0, Value::from(message.1)),
    ];
    Value::map(
        always.into_iter().chain(
            ["failed", "unreachable"].into_iter().filter(|key| any(*key)).map(|key| (key, true.into())),
        ),
    )
}
