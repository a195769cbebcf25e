//! Everything that expressions can see, for all hosts.

mod snapshot;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use drover_inventory::{HashBehaviour, Inventory, Vars, tagged};
use drover_jinja::Value;
use drover_model::playbook::{Batch, Growth, InventoryChange, StepIx, TaskResult};
use drover_model::{NodeIx, Plan};
use drover_project::{Project, Setup};
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use self::snapshot::Alteration;
use crate::source::{Definition, PlaySource, RoleNames, Scope, Variables};
use crate::stored;
use crate::tree::{self, Layer, SharedLayer, Stamp, Stamped, Tree};

/// A copy is cheap, so an evaluation that takes time has one of its own.
#[derive(Clone)]
pub struct World {
    pub project: Arc<Project>,
    pub setup: Arc<Setup>,
    pub variables: Variables,
    pub definitions: rpds::VectorSync<Arc<Definition>>,
    /// None before the run.
    plan: Option<Arc<Plan>>,
    /// The batches are no longer those that were planned, so broken hosts may have moved to the front.
    is_rebatched: bool,
    /// What the includes have brought in.
    parts: rpds::HashTrieSetSync<(StepIx, String)>,
    /// What each of them adds to a batch that enters it, by its first step.
    additions: rpds::HashTrieMapSync<StepIx, Arc<(Scope, Vec<RoleNames>)>>,
    /// The running batch's play, and the hosts that tasks have added to the inventory since that began.
    play: Option<usize>,
    added_hosts: rpds::VectorSync<String>,
    /// That play and its magic variables as they were before the batch included any role.
    planned_play: Option<(Arc<PlaySource>, SharedLayer)>,
    saved_vars: rpds::HashTrieMapSync<Arc<str>, Arc<HostVars>>,
    /// What the items of each host's running loop have set. It counts only once the whole loop has passed.
    of_loops: rpds::HashTrieMapSync<NodeIx, Arc<HostVars>>,
    /// The hosts that have failed or are unreachable.
    absent: rpds::HashTrieSetSync<NodeIx>,
    changes: rpds::VectorSync<InventoryChange>,
    /// All that has happened to what the hosts share, in order.
    alterations: rpds::VectorSync<Alteration>,
    // What every host may ask for is worked out once, which keeps a run linear in its hosts.
    of_inventory: Arc<OfInventory>,
    own_python: OnceLock<[(String, Value); 1]>,
    rosters: Arc<Mutex<HashMap<Roster, Stamped<Value>>>>,
}

/// What the run has added to a host's variables.
#[derive(Clone, Default)]
pub struct HostVars {
    /// From `set_fact` and `register`.
    pub variables: rpds::HashTrieMapSync<String, Stamped<Value>>,
    /// From `include_vars`.
    pub included: SharedLayer,
    pub facts: Arc<Stamped<IndexMap<String, Value>>>,
    /// They are drover's own few.
    pub has_few_facts: bool,
    pub resets: Option<u32>,
    /// What a running loop is going to add to the inventory, by host.
    pub additions: rpds::HashTrieMapSync<String, Addition>,
    /// Those of a running loop's items, if its task reads them.
    pub results: rpds::VectorSync<Arc<TaskResult>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Addition {
    pub groups: rpds::HashTrieSetSync<String>,
    pub variables: Vars,
}

impl HostVars {
    /// A template takes the place of what the run has set under its name.
    pub fn assign(&mut self, name: &str, tree: &Stamped<Tree>) {
        if let Tree::Data(value) = &tree.content {
            self.variables.insert_mut(name.to_owned(), Stamped { content: value.clone(), stamp: tree.stamp });
        } else {
            self.variables.remove_mut(name);
            self.include(&[(name.to_owned(), tree.content.clone())].into(), HashBehaviour::Replace);
        }
    }

    pub fn include(&mut self, variables: &Layer, behaviour: HashBehaviour) {
        if !variables.is_empty() {
            let mut all = self.included.content.clone();
            tree::combine(&mut all, variables.clone(), behaviour);
            self.included = Arc::new(all.into());
        }
    }

    pub fn add_facts(&mut self, facts: &Vars) {
        let mut all = self.facts.content.clone();
        all.extend(facts.iter().map(|(name, json)| (name.clone(), json.into())));
        self.facts = Arc::new(all.into());
    }

    pub fn set(&mut self, variables: impl IntoIterator<Item = (String, Stamped<Value>)>) {
        variables.into_iter().for_each(|(name, value)| self.variables.insert_mut(name, value));
    }
}

#[derive(Default)]
struct OfInventory {
    stamp: Stamp,
    groups: OnceLock<Value>,
    /// Its lists and mappings, by their addresses.
    trees: Mutex<HashMap<usize, Tree>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Roster {
    WholePlay(usize),
    LiveInPlay(usize),
    LiveInBatch(usize),
}

impl World {
    pub fn new(project: Arc<Project>, setup: Arc<Setup>, variables: Variables) -> Self {
        let (definitions, plan, parts, saved_vars, of_loops, absent, changes, of_inventory, rosters) =
            Default::default();
        Self {
            project,
            setup,
            variables,
            definitions,
            plan,
            is_rebatched: false,
            parts,
            additions: Default::default(),
            play: None,
            added_hosts: Default::default(),
            planned_play: None,
            saved_vars,
            of_loops,
            absent,
            changes,
            alterations: Default::default(),
            of_inventory,
            own_python: OnceLock::new(),
            rosters,
        }
    }

    pub fn plan(&self) -> Option<&Arc<Plan>> {
        self.plan.as_ref()
    }

    pub fn set_plan(&mut self, plan: &Arc<Plan>) {
        self.is_rebatched = self.plan.is_some();
        (self.plan, self.rosters) = (Some(Arc::clone(plan)), Arc::default());
    }

    /// An unlisted `localhost` runs its modules with the Python of this machine's ansible-core.
    pub(crate) fn own_python(&self) -> &[(String, Value)] {
        let Some(about) = self.project.helper.as_ref().and_then(|helper| helper.known()) else { return &[] };
        self.own_python
            .get_or_init(|| [("ansible_python_interpreter".to_owned(), about.python.as_str().into())])
    }

    pub fn check_is_allowed(&self, host: &str) -> Result<(), String> {
        self.setup.check_is_allowed(host, self.variables.inventory.lists(host))
    }

    /// That of a member.
    pub fn name(&self, node: NodeIx) -> &str {
        self.plan.as_ref().map_or("", |plan| &plan.node(node).uid)
    }

    /// The name by which the inventory knows a host. drover's own machine has several.
    pub fn canonical<'n>(&self, name: &'n str) -> &'n str {
        self.variables.inventory.own_machine(name).unwrap_or(name)
    }

    pub fn host_vars(&self, host: &str) -> Option<&HostVars> {
        self.saved_vars.get(host).map(Arc::as_ref)
    }

    pub fn saved_vars(&self) -> impl Iterator<Item = (&str, &HostVars)> {
        self.saved_vars.iter().map(|(host, host_vars)| (&**host, &**host_vars))
    }

    pub fn host_vars_mut(&mut self, host: &str) -> &mut HostVars {
        if !self.saved_vars.contains_key(host) {
            self.saved_vars.insert_mut(host.into(), Arc::default());
        }
        Arc::make_mut(self.saved_vars.get_mut(host).expect("it was just inserted"))
    }

    pub fn of_loop(&self, node: NodeIx) -> Option<&Arc<HostVars>> {
        self.of_loops.get(&node)
    }

    pub fn of_loop_mut(&mut self, node: NodeIx) -> &mut HostVars {
        if !self.of_loops.contains_key(&node) {
            self.of_loops.insert_mut(node, Arc::default());
        }
        Arc::make_mut(self.of_loops.get_mut(&node).expect("it was just inserted"))
    }

    pub fn end_loop(&mut self, node: NodeIx) {
        self.of_loops.remove_mut(&node);
    }

    pub fn set_live(&mut self, node: NodeIx, live: bool) {
        if self.absent.contains(&node) == live {
            if live {
                self.absent.remove_mut(&node);
            } else {
                self.absent.insert_mut(node);
            }
            let whole = self
                .rosters
                .lock()
                .iter()
                .filter(|(roster, _)| matches!(roster, Roster::WholePlay(_)))
                .map(|(roster, hosts)| (*roster, hosts.clone()))
                .collect();
            self.rosters = Arc::new(Mutex::new(whole));
        }
    }

    pub fn inventory_mut(&mut self) -> &mut Inventory {
        self.of_inventory = Arc::default();
        Arc::make_mut(&mut self.variables.inventory)
    }

    pub(crate) fn inventory_stamp(&self) -> Stamp {
        self.of_inventory.stamp
    }

    pub fn change(&mut self, change: &InventoryChange) {
        self.alterations.push_back_mut(Alteration::Changed(change.clone()));
        self.change_inventory(change);
    }

    fn change_inventory(&mut self, change: &InventoryChange) {
        match change {
            InventoryChange::Host { name, groups, variables } => {
                if self.play.is_some() {
                    self.added_hosts.push_back_mut(name.clone());
                    self.rosters = Arc::default();
                }
                let variables =
                    variables.iter().map(|(name, json)| (name.clone(), tagged::harmless(json.clone())));
                self.inventory_mut().add_host(name, groups, variables.collect());
            }
            InventoryChange::Group { host, group, parents } => {
                self.inventory_mut().add_parents(group, parents);
                self.inventory_mut().add_host(host, std::slice::from_ref(group), Default::default());
            }
            InventoryChange::Refreshed(source) => {
                *self.inventory_mut() = stored::read_inventory(source).unwrap_or_default();
                for earlier in &std::mem::take(&mut self.changes) {
                    if !matches!(earlier, InventoryChange::Group { host, .. } if !self.variables.inventory.lists(host))
                    {
                        self.change_inventory(earlier);
                    }
                }
                self.play.into_iter().for_each(|play| self.keep_added_hosts_of(play));
                return;
            }
        }
        self.changes.push_back_mut(change.clone());
    }

    pub fn has_part(&self, site: StepIx, name: &str) -> bool {
        self.parts.contains(&(site, name.to_owned()))
    }

    /// A part that cannot be read adds no definition, so its tasks fail.
    pub fn grow(&mut self, growth: &Growth, entry: StepIx) {
        self.alterations.push_back_mut(Alteration::Grown(growth.clone(), entry));
        self.parts.insert_mut((growth.site, growth.name.clone()));
        let Ok(mut part) = stored::read_part(&growth.source) else {
            return self.definitions.extend(std::iter::repeat_n(Arc::default(), growth.definitions));
        };
        part.follow(self.variables.layers.len());
        self.project.add_plugin_folders(&part.plugin_folders);
        self.variables.layers.extend(part.layers);
        self.definitions.extend(part.definitions.into_iter().map(Arc::new));
        if growth.is_for_whole_play {
            self.publish(growth.play, &part.public);
        } else if !part.role_names.is_empty() {
            self.additions.insert_mut(entry, Arc::new((part.public, part.role_names)));
        }
    }

    fn publish(&mut self, play: usize, public: &Scope) {
        let scope = &mut Arc::make_mut(&mut self.variables.plays[play]).scope;
        scope.defaults.extend(&public.defaults);
        scope.vars.extend(&public.vars);
    }

    /// As in Ansible, each batch begins with a fresh play.
    pub fn begin_batch(&mut self, play: usize) {
        self.alterations.push_back_mut(Alteration::BatchBegan(play));
        if let Some((earlier, (source, magic))) = self.play.zip(self.planned_play.take()) {
            self.variables.layers[source.magic_layer()] = magic;
            self.variables.plays[earlier] = source;
        }
        self.keep_added_hosts_of(play);
        self.play = Some(play);
    }

    /// Ansible lists a play's hosts anew, by its pattern.
    fn keep_added_hosts_of(&mut self, play: usize) {
        if !self.added_hosts.is_empty() {
            let selected = self.selected_by(play).into_iter().filter(|_| self.play == Some(play));
            let selected = HashSet::<_>::from_iter(selected);
            let kept =
                self.added_hosts.iter().filter(|host| selected.contains(host.as_str())).cloned().collect();
            (self.added_hosts, self.rosters) = (kept, Arc::default());
        }
    }

    /// Hosts of the batch have entered the part that begins at `entry`.
    pub fn include(&mut self, entry: StepIx) {
        let Some((play, added)) = self.play.zip(self.additions.get(&entry).cloned()) else { return };
        self.alterations.push_back_mut(Alteration::Included(entry));
        let (source, (public, role_names)) = (Arc::clone(&self.variables.plays[play]), &*added);
        let magic = &mut self.variables.layers[source.magic_layer()];
        self.planned_play.get_or_insert((source, Arc::clone(magic)));
        let mut layer = magic.content.clone();
        RoleNames::list_in(role_names, &mut layer);
        *magic = Arc::new(layer.into());
        self.publish(play, public);
    }

    /// One of the inventory's own values.
    pub(crate) fn inventory_tree(&self, json: &Json) -> Tree {
        match json {
            Json::Array(_) | Json::Object(_) => self
                .of_inventory
                .trees
                .lock()
                .entry(std::ptr::from_ref(json).addr())
                .or_insert_with(|| json.into())
                .clone(),
            single => single.into(),
        }
    }

    pub fn groups(&self) -> Value {
        let inventory = &self.variables.inventory;
        let group = |name| (name, Value::from_iter(inventory.hosts_of(name).unwrap_or_default()));
        self.of_inventory.groups.get_or_init(|| Value::map(inventory.groups().map(group))).clone()
    }

    /// One pattern for a play's `hosts`, each of whose items is a pattern by itself.
    pub fn pattern_of(&self, items: &[String]) -> String {
        match items {
            [only] => only.clone(),
            _ => Vec::from_iter(items.iter().flat_map(|item| self.variables.inventory.terms(item))).join(","),
        }
    }

    /// The hosts that the play's pattern selects now. A template counts as `all`.
    fn selected_by(&self, play: usize) -> Vec<&str> {
        let pattern = self.variables.plays[play]
            .written_hosts()
            .map_or("all".to_owned(), |items| self.pattern_of(&items));
        self.variables.inventory.select(&pattern).unwrap_or_default()
    }

    /// A play's `order` is that of its batches. The lists of its hosts keep the order of its pattern.
    fn restore_order(&self, play: usize, hosts: &mut [&str]) {
        let source = &self.variables.plays[play];
        if source.order.is_some() || self.is_rebatched && source.written_hosts().is_some() {
            let places = HashMap::<_, _>::from_iter(self.selected_by(play).into_iter().zip(0..));
            hosts.sort_by_key(|host| places.get(host).copied().unwrap_or(usize::MAX));
        }
    }

    pub(crate) fn roster(&self, roster: Roster) -> Option<Stamped<Value>> {
        let playbook = self.plan.as_ref()?.playbook()?;
        let list = || {
            let batches: Vec<&Batch> = match roster {
                Roster::LiveInBatch(batch) => Vec::from_iter(playbook.batches.get(batch)),
                Roster::WholePlay(play) | Roster::LiveInPlay(play) => {
                    playbook.batches.iter().filter(|batch| batch.play == play).collect()
                }
            };
            let hosts = batches.into_iter().flat_map(|batch| &batch.hosts);
            let listed = hosts
                .clone()
                .filter(|node| matches!(roster, Roster::WholePlay(_)) || !self.absent.contains(node));
            let mut names = Vec::from_iter(listed.map(|&node| self.name(node)));
            if let Roster::WholePlay(play) | Roster::LiveInPlay(play) = roster {
                self.restore_order(play, &mut names);
                if !self.added_hosts.is_empty() {
                    let mut known = HashSet::<_>::from_iter(hosts.map(|&node| self.name(node)));
                    names.extend(
                        self.added_hosts.iter().map(String::as_str).filter(|host| known.insert(host)),
                    );
                }
            }
            Value::from_iter(names).into()
        };
        Some(self.rosters.lock().entry(roster).or_insert_with(list).clone())
    }
}
