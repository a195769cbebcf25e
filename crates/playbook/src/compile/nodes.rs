//! The plan's nodes and groups: who takes part, and how each is reached.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use drover_inventory::{Position, SourceError, Vars};
use drover_model::{Group, MASTER, Node, NodeIx, Role, Target, Tolerance, ToleranceError};
use serde_json::Value as Json;

use super::Compiler;
use super::task::Sketch;
use crate::connection;
use crate::context::{Context, View};
use crate::jinja::{Form, HOSTVARS, is_template, value};
use crate::source::Settings;

pub(super) const FAULT_TOLERANCE: &str = "drover_fault_tolerance";

/// A play's `remote_user` and `port`.
#[derive(Default)]
pub(super) struct Login {
    pub(super) user: Option<String>,
    pub(super) port: Option<u32>,
}

/// How the plays so far log in to their hosts. One whose tasks run locally does not log in.
#[derive(Default)]
pub(super) struct Targets(HashMap<NodeIx, Target>);

impl Compiler<'_> {
    /// A host that the inventory lacks is added, as Ansible does for a delegate.
    pub(super) fn node(&mut self, name: &str) -> NodeIx {
        self.world
            .find(name)
            .unwrap_or_else(|| NodeIx::new(self.world_mut().hosts.insert_full(name.into()).0))
    }

    pub(super) fn select(&mut self, pattern: &str) -> Result<Vec<NodeIx>, String> {
        let inventory = Arc::clone(&self.world.variables.inventory);
        let names = inventory.select(pattern).map_err(|error| error.to_string())?;
        Ok(names.into_iter().map(|name| self.node(name)).collect())
    }

    pub(super) fn apply_limit(&mut self) {
        let Some(limit) = &self.selection.limit else { return };
        match self.select(limit) {
            Ok(hosts) if hosts.is_empty() || limit.trim().is_empty() => {
                self.report(SourceError::new(format!("the limit `{limit}` matches no host")));
            }
            Ok(hosts) => self.limit = Some(hosts.into_iter().collect()),
            Err(problem) => self.report(SourceError::new(format!("in the limit: {problem}"))),
        }
    }

    fn target(
        &self,
        node: NodeIx,
        context: &Context,
        login: &Login,
        is_local: bool,
    ) -> Result<Target, String> {
        let keyword = |name: &str| match name {
            "ansible_user" => login.user.as_deref().map(Json::from),
            "ansible_port" => login.port.map(Json::from),
            "ansible_connection" => is_local.then(|| "local".into()),
            _ => None,
        };
        // Each task says for itself as whom it runs.
        let fixed = |name: &str| (name == "ansible_become").then_some(Json::Bool(false));
        connection::target(self.world.name(node), context, keyword, fixed)
    }

    /// A delegate that depends on the host or the item is reached with the play's login, like one that is named.
    pub(super) fn foresee_delegates(&mut self, sketch: &Sketch<'_>) {
        let Some(delegate) = sketch.own.settings.delegate_to.as_ref().filter(|tree| tree.literal().is_none())
        else {
            return;
        };
        let hosts = self.play.hosts.iter().take(if sketch.own.once { 1 } else { usize::MAX });
        let names = self.foresee(sketch, delegate, hosts);
        // One that only the run can tell may be any host, whose variables then say how it is reached.
        self.costly.extend((names.is_none() || sketch.own.once).then_some(HOSTVARS));
        self.play.delegates.extend(names.iter().flatten().filter_map(|name| self.world.find(name)));
    }

    /// A deployment reaches a host in one way, or runs its tasks locally. Only the play's first problem is reported,
    /// since its hosts tend to share it.
    pub(super) fn settle_targets(&mut self, at: Position, login: &Login, settings: &Settings) {
        self.involved.extend(self.play.hosts.iter().chain(&self.play.delegates));
        for node in self.play.hosts.clone().into_iter().chain(std::mem::take(&mut self.play.delegates)) {
            let context = self.context(Some(node), None);
            let target = self.target(node, &context, login, settings.local);
            let known = self.targets.0.get(&node);
            let problem = match (connection::run_as(&context, &context, settings), target, known) {
                (Err(problem), ..) if problem.starts_with("ansible_") && !context.met_unknowable() => problem,
                (_, Err(problem), _) => problem,
                (_, Ok(target), known) if target.is_local() || Some(&target) == known => continue,
                (_, Ok(_), Some(_)) => {
                    "an earlier play logs in to it in another way, and a run keeps to one".to_owned()
                }
                (_, Ok(target), None) => {
                    self.targets.0.insert(node, target);
                    continue;
                }
            };
            return self.refuse(at, format!("host {}: {problem}", self.world.name(node)));
        }
    }

    /// Also gives the problems of hosts that no play names, and a node that is drover's own machine.
    pub(super) fn nodes(&mut self) -> (Vec<Node>, BTreeMap<String, String>, Option<NodeIx>) {
        if self.world.variables.inventory.lists("localhost") {
            self.node(MASTER);
        }
        let members: HashSet<_> = self.batches.iter().flat_map(|batch| &batch.hosts).collect();
        let mut unusable = BTreeMap::new();
        let node = |(ix, name): (usize, &Arc<str>)| {
            let (node, uid) = (NodeIx::new(ix), name.to_string());
            let by_inventory = || {
                let context = Context::new(&self.world, View { node: Some(node), ..View::default() });
                self.target(node, &context, &Login::default(), false)
            };
            let target =
                self.targets.0.get(&node).cloned().map_or_else(by_inventory, Ok).unwrap_or_else(|problem| {
                    unusable.insert(uid.clone(), problem);
                    Target::ssh(&uid)
                });
            Node { uid, target, role: if members.contains(&node) { Role::Member } else { Role::Auxiliary } }
        };
        let nodes: Vec<_> = self.world.hosts.iter().enumerate().map(node).collect();
        let local = nodes.iter().position(|node| Node::is_shared(&node.uid) && node.target.is_local());
        (nodes, unusable, local.map(NodeIx::new))
    }

    pub(super) fn groups(&mut self, nodes: &[Node]) -> Vec<Group> {
        let inventory = Arc::clone(&self.world.variables.inventory);
        let mut groups = Vec::new();
        for name in inventory.groups() {
            let hosts = inventory
                .hosts_of(name)
                .unwrap_or_default()
                .into_iter()
                .filter_map(|host| self.world.find(host));
            let members: Vec<_> = hosts.filter(|node| nodes[node.index()].is_member()).collect();
            let tolerance =
                inventory.group_var(name, FAULT_TOLERANCE).and_then(|json| self.tolerance(name, json));
            let budget = tolerance.map(|tolerance| tolerance.of(members.len()));
            if !members.is_empty() && (budget.is_some() || !matches!(name, "all" | "ungrouped")) {
                groups.push(Group { name: name.to_owned(), members, budget });
            }
        }
        let of_groups: Vec<_> =
            inventory.groups().filter_map(|group| inventory.group_var(group, FAULT_TOLERANCE)).collect();
        let is_own = |json: &Json| !of_groups.iter().any(|&of_group| std::ptr::eq(of_group, json));
        if let Some(host) =
            inventory.hosts().find(|host| inventory.var(host, FAULT_TOLERANCE).is_some_and(is_own))
        {
            let message = format!("`{FAULT_TOLERANCE}` belongs on a group, not on the host {host}");
            self.problems.push(self.reader.locate(FAULT_TOLERANCE, message));
        }
        groups
    }

    fn tolerance(&mut self, group: &str, written: &Json) -> Option<Tolerance> {
        let read = |json: Json| value::text(&json).ok_or(ToleranceError)?.parse::<Tolerance>();
        let json = Context::new(&self.world, View::default()).json(&written.into());
        let tolerance = json.and_then(|json| read(json).map_err(|error| error.to_string()));
        let message = |problem| format!("`{FAULT_TOLERANCE}` of the group {group}: {problem}");
        tolerance
            .map_err(|problem| self.problems.push(self.reader.locate(FAULT_TOLERANCE, message(problem))))
            .ok()
    }

    /// Checks the templates in the extra variables, and in the inventory's variables for the hosts that take part.
    pub(super) fn check_outside_variables(&mut self, nodes: &[Node]) {
        let selection = self.selection;
        let inventory = Arc::clone(&self.world.variables.inventory);
        let layers =
            nodes.iter().filter(|node| node.is_member()).flat_map(|node| inventory.layers(&node.uid));
        let (mut seen_layers, mut seen_texts) = (HashSet::<*const Vars>::new(), HashSet::new());
        let layers = layers.chain([&selection.variables]).filter(|&vars| seen_layers.insert(vars));
        let mut unchecked: Vec<_> = layers.flatten().collect();
        while let Some((name, json)) = unchecked.pop() {
            match json {
                Json::Array(items) => unchecked.extend(items.iter().map(|item| (name, item))),
                Json::Object(entries) => unchecked.extend(entries.values().map(|item| (name, item))),
                Json::String(text) if is_template(text) && seen_texts.insert(text) => {
                    for (_, fault) in self.examine(Form::Inline, text).faults {
                        self.problems
                            .push(self.reader.locate(text, format!("in the variable `{name}`: {fault}")));
                    }
                }
                _ => {}
            }
        }
    }
}
