//! What results add to hosts' variables. All of it but what `include_vars` has read is plain data.

use std::borrow::Cow;
use std::sync::Arc;

use drover_actions as actions;
use drover_inventory::HashBehaviour;
use drover_jinja::Value;
use drover_jinja::value::{self, Entries};
use drover_model::NodeIx;
use drover_model::playbook::{InventoryChange, News, Status, TaskResult};
use drover_project::Setup;
use drover_project::releases::Change;
use drover_variables::source::Definition;
use drover_variables::tree::{self, Stamped, Tree};
use drover_variables::world::{HostVars, World};
use serde_json::{Map, Value as Json, json};

pub(super) fn learn(world: &mut World, news: News<'_>) {
    match news {
        News::Standing { node, live } => world.set_live(node, live),
        News::Grown { growth, entry } => world.grow(growth, entry),
        News::BatchBegan { play } => world.begin_batch(play),
        News::Included(entry) => world.include(entry),
        News::Batching(plan) => world.set_plan(plan),
        News::Item { node, definition, result } => {
            let definition = Arc::clone(&world.definitions[definition]);
            let registered = registered(world, &definition, result);
            if registered.is_some() || has_news(result) {
                let is_delegated = result.effects.as_ref().is_some_and(|effects| effects.delegate.is_some());
                let seen = Some(result)
                    .filter(|_| !(is_delegated && world.setup.follows(Change::DelegatedFactsAreUnseen)));
                note_for_the_task(world.of_loop_mut(node), seen, registered);
            }
            if definition.reads_own_results {
                world.of_loop_mut(node).results.push_back_mut(Arc::new(result.clone()));
            }
        }
        News::Result { node, audience, definition, result, items } => {
            let definition = Arc::clone(&world.definitions[definition]);
            world.end_loop(node);
            let is_immediate = |item: &TaskResult| item.effects.as_ref().is_some_and(|it| it.is_immediate);
            for item in items.unwrap_or_default() {
                if result.status == Status::Ok || is_immediate(item) {
                    remember(world, &definition, audience, item);
                }
            }
            remember(world, &definition, audience, result);
            let value = |world: &World| {
                items.map_or_else(
                    || result_value(world, &definition, result),
                    |items| loop_value(world, &definition, result, items),
                )
            };
            if let Some(name) = &definition.register {
                let results = items.map_or(vec![result], |items| items.iter().map(Arc::as_ref).collect());
                set(world, audience, name, with_templates(&world.setup, value(world), &results));
            }
            project(world, &definition, audience, items.and_then(<[_]>::last).map_or(result, Arc::as_ref));
            if result.status == Status::Rescued {
                let arguments = Json::from_iter(
                    definition.arguments.iter().map(|(name, tree)| (name, Json::from(tree.clone()))),
                );
                let task = json!({
                    "name": own_name(&definition, result), "action": definition.written_action(), "args": arguments,
                    "register": definition.register, "tags": definition.tags,
                    "when": Json::from_iter(&definition.settings.when),
                });
                set(world, audience, "ansible_failed_task", Tree::Data(Value::from(&task)));
                set(world, audience, "ansible_failed_result", Tree::Data(value(world)));
            }
        }
        News::Cancelled { node } => world.end_loop(node),
        News::Concealed(secrets) => world.project.note_secrets(secrets.iter().cloned()),
        News::Stored(_) => {}
    }
}

/// The task's name without its role. The result has one whose template only the run could evaluate.
fn own_name<'a>(definition: &'a Definition, result: &'a TaskResult) -> &'a str {
    let role =
        definition.templated_name.as_deref().and_then(|template| template.strip_suffix(&definition.name));
    role.and_then(|role| result.label.as_deref()?.strip_prefix(role)).unwrap_or(&definition.name)
}

fn set(world: &mut World, nodes: &[NodeIx], name: &str, tree: Tree) {
    let tree = Stamped::from(tree);
    for &node in nodes {
        let host = world.name(node).to_owned();
        world.host_vars_mut(&host).assign(name, &tree);
    }
}

/// The registered `value` of these results, with the variables that `include_vars` has read as they are written.
fn with_templates(setup: &Setup, value: Value, results: &[&TaskResult]) -> Tree {
    let included =
        |result: &TaskResult| Some(result.effects.as_ref()?.included.clone()).filter(|it| !it.is_empty());
    let is_loop = |json: &Json| json.get("results").is_some();
    if !setup.follows(Change::RegisteredTemplates) || results.iter().all(|result| included(result).is_none())
    {
        return Tree::Data(value);
    }
    let mut json = Json::from(Tree::Data(value));
    let own = if is_loop(&json) {
        json["results"].as_array_mut().map_or(&mut [][..], Vec::as_mut_slice)
    } else {
        std::slice::from_mut(&mut json)
    };
    for (json, result) in own.iter_mut().zip(results) {
        included(result).into_iter().for_each(|variables| json["ansible_facts"] = variables.into());
    }
    match Tree::from(json) {
        Tree::Fixed(value) => Tree::Data(value),
        templates => templates,
    }
}

/// Sets what the expressions of `register` came to in the task's `last` result, whatever its status is.
fn project(world: &mut World, definition: &Definition, nodes: &[NodeIx], last: &TaskResult) {
    for name in definition.projections.keys() {
        let failure = || {
            Tree::Template(
                format!("{{{{ undef('the expression for {name} in register has failed') }}}}").into(),
            )
        };
        let json = last.effects.as_ref().and_then(|effects| effects.registered.get(name));
        set(world, nodes, name, json.map_or_else(failure, |json| Tree::Data(json.into())));
    }
}

pub(super) fn has_news(result: &TaskResult) -> bool {
    !result.variables.is_empty() || !result.facts.is_empty() || result.effects.is_some()
}

fn variables_of(result: &TaskResult) -> impl Iterator<Item = (String, Stamped<Value>)> {
    result.variables.iter().map(|(name, json)| (name.clone(), Value::from(json).into()))
}

pub(super) fn registered(
    world: &World,
    definition: &Definition,
    result: &TaskResult,
) -> Option<(String, Tree)> {
    Some((
        definition.register.clone()?,
        with_templates(&world.setup, result_value(world, definition, result), &[result]),
    ))
}

/// Adds to what only the running task sees, whichever host it is meant for in the end.
pub(super) fn note_for_the_task(
    host_vars: &mut HostVars,
    result: Option<&TaskResult>,
    registered: Option<(String, Tree)>,
) {
    host_vars.set(result.into_iter().flat_map(variables_of));
    registered.into_iter().for_each(|(name, tree)| host_vars.assign(&name, &tree.into()));
    let Some(result) = result else { return };
    if let Some(effects) = &result.effects {
        host_vars.set(effects.registered.iter().map(|(name, json)| (name.clone(), Value::from(json).into())));
        host_vars.include(&tree::layer(&effects.included), HashBehaviour::Replace);
        effects.inventory.iter().for_each(|change| note_addition(host_vars, change));
    }
    if !result.facts.is_empty() {
        host_vars.add_facts(&result.facts);
    }
}

fn note_addition(host_vars: &mut HostVars, change: &InventoryChange) {
    let (host, groups, variables) = match change {
        InventoryChange::Host { name, groups, variables } => (name, groups.clone(), variables.clone()),
        InventoryChange::Group { host, group, parents } => {
            (host, [parents, std::slice::from_ref(group)].concat(), Map::new())
        }
        InventoryChange::Refreshed(_) => return,
    };
    let mut addition = host_vars.additions.get(host).cloned().unwrap_or_default();
    groups.into_iter().for_each(|group| addition.groups.insert_mut(group));
    addition.variables.extend(variables);
    host_vars.additions.insert_mut(host.clone(), addition);
}

fn remember(world: &mut World, definition: &Definition, nodes: &[NodeIx], result: &TaskResult) {
    if !has_news(result) {
        return;
    }
    let effects = result.effects.as_deref().cloned().unwrap_or_default();
    effects.inventory.iter().for_each(|change| world.change(change));
    let hosts = effects.delegate.map_or_else(
        || nodes.iter().map(|&node| world.name(node).to_owned()).collect(),
        |delegate| vec![delegate],
    );
    let (variables, included) = (Vec::from_iter(variables_of(result)), tree::layer(&effects.included));
    let behaviour = world.setup.hash_behaviour();
    for host in hosts {
        let host_vars = world.host_vars_mut(&host);
        host_vars.set(variables.iter().cloned());
        host_vars.include(&included, behaviour);
        if effects.clears_facts {
            (host_vars.facts, host_vars.has_few_facts) = Default::default();
        } else if !result.facts.is_empty() {
            host_vars.add_facts(&result.facts);
            host_vars.has_few_facts =
                if definition.action == "setup" { result.is_partial } else { host_vars.has_few_facts };
        }
        if effects.resets_connection {
            host_vars.resets = Some(host_vars.resets.unwrap_or(0) + 1);
        }
    }
    effects.registered.iter().for_each(|(name, json)| set(world, nodes, name, Tree::Data(json.into())));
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
            let lacks =
                if map.entries.len() > 1 { lacks.into_iter().map(Cow::from).collect() } else { Vec::new() };
            *inner = Value::Map(Arc::new(value::Map { entries: map.entries.clone(), lacks }));
        }
    }
    Value::Map(Arc::new(value::Map { entries, lacks: lacks.iter().copied().map(Cow::from).collect() }))
}

pub(super) fn loop_value(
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
    let (is_uniform, is_skipped) =
        (world.setup.follows(Change::UniformResults), result.status == Status::Skipped);
    let entries = [
        ("results", Some(items.iter().map(|item| result_value(world, definition, item)).collect())),
        ("changed", Some(Value::from(result.changed))),
        ("skipped", (is_skipped || !is_uniform).then(|| is_skipped.into())),
        (message.0, Some(Value::from(message.1))),
        ("skip_reason", (is_uniform && items.is_empty()).then(|| message.1.into())),
        ("failed", (is_uniform || any("failed")).then(|| any("failed").into())),
        ("unreachable", any("unreachable").then(|| true.into())),
    ];
    Value::map(entries.into_iter().filter_map(|(key, value)| Some((key, value?))))
}
