//! Everything that expressions can see, for all hosts.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use drover_model::NodeIx;
use drover_model::playbook::{Batch, Playbook};
use indexmap::IndexSet;
use minijinja::Value;
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::jinja::Jinja;
use crate::jinja::value::from_json;
use crate::source::Variables;
use crate::tree::Tree;

/// It is shared only while an expression is evaluated, so changing it copies nothing.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) jinja: Arc<Jinja>,
    pub(crate) variables: Variables,
    /// In the order of the plan's nodes.
    pub(crate) hosts: IndexSet<Arc<str>>,
    pub(crate) stage: Stage,
    memories: HashMap<NodeIx, Arc<Memory>>,
    /// The hosts that have failed or are unreachable.
    absent: HashSet<NodeIx>,
    caches: Arc<Caches>,
}

#[derive(Clone)]
pub(crate) enum Stage {
    /// Before the run. Tasks so far will set these variables, and may have gathered facts.
    Compiling {
        unknowable: HashSet<String>,
        has_facts: bool,
    },
    Running(Arc<Playbook>),
}

/// What the run has added to a host's variables.
#[derive(Clone, Default)]
pub(crate) struct Memory {
    /// From `set_fact` and `register`.
    pub(crate) variables: HashMap<String, Value>,
    /// By their names with the prefix `ansible_`.
    pub(crate) facts: indexmap::IndexMap<String, Value>,
}

/// What every host may ask for is worked out once, which keeps a run linear in its hosts.
#[derive(Default)]
struct Caches {
    groups: OnceLock<Value>,
    /// The inventory's lists and mappings, by their addresses. The inventory never changes.
    trees: Mutex<HashMap<usize, Tree>>,
    rosters: Mutex<HashMap<Roster, Value>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Roster {
    WholePlay(usize),
    LiveInPlay(usize),
    LiveInBatch(usize),
}

impl World {
    pub(crate) fn new(jinja: Jinja, variables: Variables, hosts: IndexSet<Arc<str>>, stage: Stage) -> Self {
        let (memories, absent, caches) = Default::default();
        Self { jinja: Arc::new(jinja), variables, hosts, stage, memories, absent, caches }
    }

    /// A copy that may come to know other things. Its memories are shared until they change.
    pub(crate) fn duplicate(&self) -> Self {
        Self { caches: Arc::default(), ..self.clone() }
    }

    pub(crate) fn name(&self, node: NodeIx) -> &Arc<str> {
        &self.hosts[node.index()]
    }

    pub(crate) fn find(&self, name: &str) -> Option<NodeIx> {
        let own_machine =
            || matches!(name, "127.0.0.1" | "::1").then(|| self.hosts.get_index_of("localhost"));
        self.hosts.get_index_of(name).or_else(|| own_machine()?).map(NodeIx::new)
    }

    pub(crate) fn memory(&self, node: NodeIx) -> Option<&Memory> {
        self.memories.get(&node).map(Arc::as_ref)
    }

    pub(crate) fn memory_mut(&mut self, node: NodeIx) -> &mut Memory {
        Arc::make_mut(self.memories.entry(node).or_default())
    }

    pub(crate) fn set_live(&mut self, node: NodeIx, live: bool) {
        let changed = if live { self.absent.remove(&node) } else { self.absent.insert(node) };
        if changed {
            let mut rosters = self.caches.rosters.lock();
            rosters.retain(|roster, _| matches!(roster, Roster::WholePlay(_)));
        }
    }

    pub(crate) fn inventory_variable(&self, node: NodeIx, name: &str) -> Option<Tree> {
        Some(match self.variables.inventory.var(self.name(node), name)? {
            json @ (Json::Array(_) | Json::Object(_)) => {
                let mut trees = self.caches.trees.lock();
                trees.entry(std::ptr::from_ref(json).addr()).or_insert_with(|| json.into()).clone()
            }
            single => single.into(),
        })
    }

    pub(crate) fn groups(&self) -> Value {
        let inventory = &self.variables.inventory;
        let group = |name| (name, from_json(&inventory.hosts_of(name)));
        self.caches.groups.get_or_init(|| Value::from_pairs(inventory.groups().map(group))).clone()
    }

    pub(crate) fn roster(&self, playbook: &Playbook, roster: Roster) -> Value {
        let list = || {
            let batches: Vec<&Batch> = match roster {
                Roster::LiveInBatch(batch) => vec![&playbook.batches[batch]],
                Roster::WholePlay(play) | Roster::LiveInPlay(play) => {
                    playbook.batches.iter().filter(|batch| batch.play == play).collect()
                }
            };
            let hosts = batches.into_iter().flat_map(|batch| &batch.hosts);
            let listed =
                hosts.filter(|node| matches!(roster, Roster::WholePlay(_)) || !self.absent.contains(node));
            listed.map(|&node| Value::from(Arc::clone(self.name(node)))).collect()
        };
        let mut rosters = self.caches.rosters.lock();
        rosters.entry(roster).or_insert_with(list).clone()
    }
}
