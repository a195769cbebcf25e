//! The variables as one host sees them at one task. A variable is evaluated when it is used, and not before.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use drover_model::NodeIx;
use indexmap::IndexSet;
use minijinja::value::{Enumerator, Object};
use minijinja::{Error, ErrorKind, Value};
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::jinja::{self, Form, fault, value};
use crate::source::Scope;
use crate::tree::{Layer, Tree};
use crate::words::is_connection_variable;
use crate::world::{Roster, Stage, World};

/// How long a chain of variables that refer to each other may be. It ends a cycle, within a small stack.
const MAX_DEPTH: u32 = 24;
const FACT_PREFIX: &str = "ansible_";

#[derive(Clone)]
pub(crate) struct Context {
    world: Arc<World>,
    view: Arc<View>,
    effort: Arc<Effort>,
    depth: u32,
}

/// Whose variables, and where. `hostvars` has only the host, and a play's keywords have only the play.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub(crate) node: Option<NodeIx>,
    pub(crate) play: Option<usize>,
    pub(crate) batch: Option<usize>,
    pub(crate) scope: Option<Arc<Scope>>,
    /// Such as a loop's item. A later one wins.
    pub(crate) locals: Vec<(String, Value)>,
}

#[derive(Default)]
struct Effort {
    fuel_spent: AtomicU64,
    met_unknowable: AtomicBool,
    /// Why a variable that exists came out undefined.
    undefined: Mutex<Option<String>>,
}

impl Context {
    pub(crate) fn new(world: &Arc<World>, view: View) -> Self {
        Self { world: Arc::clone(world), view: Arc::new(view), effort: Arc::default(), depth: 0 }
    }

    pub(crate) fn with(&self, change: impl FnOnce(&mut View)) -> Self {
        let mut changed = self.clone();
        change(Arc::make_mut(&mut changed.view));
        changed
    }

    pub(crate) fn with_local(&self, name: &str, value: Value) -> Self {
        self.with(|view| view.locals.push((name.to_owned(), value)))
    }

    pub(crate) fn with_variables(&self, variables: &serde_json::Map<String, Json>) -> Self {
        self.with(|view| {
            view.locals.extend(variables.iter().map(|(name, json)| (name.clone(), value::from_json(json))))
        })
    }

    /// Whether an evaluation has failed because it needs what only the run can tell.
    pub(crate) fn met_unknowable(&self) -> bool {
        self.effort.met_unknowable.load(Relaxed)
    }

    /// `omit` comes out as null.
    pub(crate) fn json(&self, tree: &Tree) -> Result<Json, String> {
        self.in_words(self.resolve(tree).and_then(|found| value::to_json(&found)))
    }

    pub(crate) fn expression(&self, text: &str) -> Result<Json, String> {
        self.in_words(self.evaluate(Form::Expression, text).and_then(|found| value::to_json(&found)))
    }

    pub(crate) fn render_file(&self, path: &str) -> Result<String, String> {
        self.in_words(self.world.jinja.render_file(path, Value::from_object(self.clone())))
    }

    /// Text that may have a template in it.
    pub(crate) fn text(&self, tree: &Tree) -> Result<String, String> {
        value::text(&self.json(tree)?).ok_or_else(|| "expected text".to_owned())
    }

    /// None if it is not set.
    pub(crate) fn variable(&self, name: &str) -> Result<Option<Json>, String> {
        self.find(name)
            .map(|tree| self.json(&tree).map_err(|problem| format!("{name}: {problem}")))
            .transpose()
    }

    /// The first of the conditions that does not hold.
    pub(crate) fn first_false<'a>(&self, conditions: &'a [String]) -> Result<Option<&'a str>, String> {
        for condition in conditions {
            let wrong = |problem| format!("in the condition `{condition}`: {problem}");
            match self.expression(condition).map_err(wrong)? {
                Json::Bool(true) => {}
                Json::Bool(false) => return Ok(Some(condition)),
                other => {
                    return Err(wrong(format!(
                        "expected true or false, found {}",
                        value::from_json(&other).kind()
                    )));
                }
            }
        }
        Ok(None)
    }

    fn in_words<T>(&self, result: Result<T, Error>) -> Result<T, String> {
        let undefined = self.effort.undefined.lock().take();
        self.effort.fuel_spent.store(0, Relaxed);
        result.map_err(|error| match undefined {
            Some(cause) if error.kind() == ErrorKind::UndefinedError => cause,
            _ => jinja::explain(&error),
        })
    }

    fn evaluate(&self, form: Form, text: &str) -> Result<Value, Error> {
        if self.depth == MAX_DEPTH {
            return Err(fault(format!(
                "variables refer to each other in a cycle, or more than {MAX_DEPTH} deep"
            )));
        }
        let variables = Value::from_object(Self { depth: self.depth + 1, ..self.clone() });
        self.world.jinja.evaluate(form, text, variables, &self.effort.fuel_spent)
    }

    fn resolve(&self, tree: &Tree) -> Result<Value, Error> {
        match tree {
            Tree::Fixed(value) => Ok(value.clone()),
            Tree::Template(text) => self.evaluate(Form::Inline, text),
            Tree::List(items) => items.iter().map(|item| self.resolve(item)).collect(),
            Tree::Map(entries) => {
                Ok(Value::from_object(Mapping { context: self.clone(), entries: Arc::clone(entries) }))
            }
        }
    }

    /// What needs an undefined variable is itself undefined, so that `default` can stand in for it.
    fn lazily(&self, tree: &Tree) -> Value {
        self.resolve(tree).unwrap_or_else(|error| {
            if error.kind() != ErrorKind::UndefinedError {
                return Value::from(fault(jinja::explain(&error)));
            }
            let mut undefined = self.effort.undefined.lock();
            undefined.get_or_insert_with(|| jinja::explain(&error));
            Value::UNDEFINED
        })
    }

    /// Ansible's precedence, from the top.
    fn find(&self, name: &str) -> Option<Tree> {
        let (world, view) = (&*self.world, &*self.view);
        let memory = view.node.and_then(|node| world.memory(node));
        let tier =
            |pick: fn(&Scope) -> &Vec<usize>| self.layers(pick).find_map(|layer| layer.get(name).cloned());
        let local = view.locals.iter().rev().find(|(local, _)| local == name).map(|(_, value)| value.clone());
        (local.or_else(|| self.magic(name)).map(Tree::Fixed))
            .or_else(|| world.variables.overriding.get(name).cloned())
            .or_else(|| tier(|scope| &scope.params))
            .or_else(|| memory?.variables.get(name).cloned().map(Tree::Fixed))
            .or_else(|| match &world.stage {
                Stage::Compiling { unknowable, .. } if view.node.is_some() && unknowable.contains(name) => {
                    Some(Tree::Fixed(self.unknowable(name)))
                }
                _ => None,
            })
            .or_else(|| tier(|scope| &scope.vars))
            .or_else(|| memory?.facts.get(name).cloned().map(Tree::Fixed))
            .or_else(|| world.inventory_variable(view.node?, name))
            .or_else(|| tier(|scope| &scope.defaults))
    }

    fn layers(&self, pick: fn(&Scope) -> &Vec<usize>) -> impl Iterator<Item = &Layer> {
        let variables = &self.world.variables;
        let scopes =
            self.view.scope.as_deref().into_iter().chain(self.view.play.map(|play| &variables.plays[play]));
        scopes.flat_map(move |scope| pick(scope).iter().rev()).map(|&layer| &variables.layers[layer])
    }

    fn magic(&self, name: &str) -> Option<Value> {
        let (world, view) = (&self.world, &self.view);
        let host = || view.node.map(|node| world.name(node));
        let roster = |roster: Option<Roster>| match &world.stage {
            Stage::Running(playbook) => Some(world.roster(playbook, roster?)),
            Stage::Compiling { .. } => Some(self.unknowable(name)),
        };
        match name {
            "inventory_hostname" => host().map(|host| Arc::clone(host).into()),
            "inventory_hostname_short" => host().and_then(|host| match host.parse::<std::net::IpAddr>() {
                Ok(_) => Some(Arc::clone(host).into()),
                Err(_) => host.split('.').next().map(Value::from),
            }),
            "group_names" => host().map(|host| value::from_json(&world.variables.inventory.groups_of(host))),
            "groups" => Some(world.groups()),
            "hostvars" => Some(Value::from_object(Hostvars(self.clone()))),
            "omit" => Some(value::omit()),
            "ansible_play_hosts_all" => roster(view.play.map(Roster::WholePlay)),
            "ansible_play_hosts" => roster(view.play.map(Roster::LiveInPlay)),
            "ansible_play_batch" | "play_hosts" => roster(view.batch.map(Roster::LiveInBatch)),
            "ansible_facts" if matches!(world.stage, Stage::Compiling { .. }) => Some(self.unknowable(name)),
            "ansible_facts" => {
                let facts = world.memory(view.node?).into_iter().flat_map(|memory| &memory.facts);
                let bare =
                    facts.map(|(name, fact)| (name.strip_prefix(FACT_PREFIX).unwrap_or(name), fact.clone()));
                Some(Value::from_pairs(bare))
            }
            _ => None,
        }
    }

    fn unknowable(&self, name: &str) -> Value {
        self.effort.met_unknowable.store(true, Relaxed);
        Value::from(fault(format!("`{name}` is only known during the run, and this is needed before")))
    }
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        self.find(name).map(|tree| self.lazily(&tree)).or_else(|| {
            let has_facts = matches!(self.world.stage, Stage::Compiling { has_facts: true, .. });
            let may_be_fact = name.starts_with(FACT_PREFIX) && !is_connection_variable(name);
            (has_facts && may_be_fact && self.view.node.is_some()).then(|| self.unknowable(name))
        })
    }

    /// The names that `hostvars` lists for a host.
    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let (world, Some(node)) = (&self.world, self.view.node) else { return Enumerator::Empty };
        let inventory = world.variables.inventory.layers(world.name(node)).flat_map(|vars| vars.keys());
        let learned = world
            .memory(node)
            .into_iter()
            .flat_map(|memory| memory.variables.keys().chain(memory.facts.keys()));
        let names = inventory.chain(learned).chain(world.variables.overriding.keys()).map(String::as_str);
        let mut names: IndexSet<_> =
            names.chain(["inventory_hostname", "inventory_hostname_short", "group_names"]).collect();
        names.sort_unstable();
        Enumerator::Values(names.into_iter().map(Value::from).collect())
    }
}

#[derive(Debug)]
struct Hostvars(Context);

impl Object for Hostvars {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let view = View { node: Some(self.0.world.find(key.as_str()?)?), ..View::default() };
        Some(Value::from_object(Context { view: Arc::new(view), ..self.0.clone() }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.world.variables.inventory.hosts().map(Value::from).collect())
    }
}

/// A mapping whose entries are evaluated one by one, so that one may refer to another.
struct Mapping {
    context: Context,
    entries: Arc<Layer>,
}

impl Object for Mapping {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(self.context.lazily(self.entries.get(key.as_str()?)?))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.entries.keys().map(Value::from).collect())
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.keys()).finish()
    }
}
