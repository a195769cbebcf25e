//! Tells the helper a host's variables, as layers that it keeps. So no question costs the size of the fleet.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use drover_helper::VariableSource;
use drover_inventory::Vars;
use drover_jinja::Value;
use indexmap::IndexSet;
use serde_json::{Map, Value as Json, json};

use super::Context;
use super::magic::{IMPLIED, OF_A_HOST, ROSTERS};
use super::precedence::Rank;
use crate::tree::{SharedLayer, Stamp, Tree};
use crate::world::HostVars;

/// Longer text is a layer of its own, like any list or mapping.
const MAX_SMALL_BYTES: usize = 256;

type LazyLayer = Box<dyn Fn() -> Json + Send>;

/// For one question, or one run of a plugin.
pub struct VariableExport {
    context: Context,
    lazy_layers: HashMap<String, LazyLayer>,
}

fn data(value: &Value) -> Json {
    value.to_json().ok().flatten().unwrap_or_default()
}

/// The facts that are variables too.
fn injected<'a>(context: &'a Context, host_vars: &'a HostVars) -> impl Iterator<Item = (String, Json)> {
    let facts = host_vars.facts.content.iter().filter(|(name, _)| context.injects(name));
    facts.map(|(name, fact)| (name.clone(), data(fact)))
}

impl VariableExport {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), lazy_layers: HashMap::new() }
    }

    /// The names of the layers, the lowest first, and the variables that are too small to be worth one.
    fn listing(&mut self, context: &Context) -> Json {
        let mut listing = Listing { context, lazy_layers: &mut self.lazy_layers, layers: Vec::new() };
        let implied = IMPLIED
            .iter()
            .filter_map(|(name, _)| Some(((*name).to_owned(), context.written(&context.implied(name)?))));
        listing.small(true, implied.collect());
        Vec::from_iter(context.ranks()).into_iter().rev().for_each(|rank| listing.add(rank));
        if context.merges() {
            listing.merged();
        }
        json!({"layers": listing.layers})
    }
}

struct Listing<'a> {
    context: &'a Context,
    lazy_layers: &'a mut HashMap<String, LazyLayer>,
    layers: Vec<Json>,
}

impl Listing<'_> {
    fn add(&mut self, rank: Rank<'_>) {
        match rank {
            Rank::Values([]) | Rank::Unknowable => {}
            Rank::Values(values) => {
                self.small(false, values.iter().map(|(name, value)| (name.clone(), data(value))).collect())
            }
            Rank::Magic => self.magic(),
            Rank::Unreadable(cause) => self.layers.push(json!({"unreadable": cause})),
            Rank::Written(layer) => self.written(layer),
            Rank::Set(host_vars) => self.set(host_vars),
            Rank::Facts(host_vars) => self.facts(host_vars),
            Rank::AboutHost => self.about_host(),
            Rank::Listed(position, vars) => self.listed(position, vars),
        }
    }

    /// The mappings that several ranks have a part in.
    fn merged(&mut self) {
        let (context, mut seen) = (self.context, HashSet::new());
        let names = context.ranks().flat_map(|rank| context.names_in(rank));
        let shared = IndexSet::<_>::from_iter(names.filter(|name| !seen.insert(*name)));
        let merged = |name: &str| {
            let tree = context.find(name).ok()?.filter(Tree::is_mapping)?;
            Some((name.to_owned(), context.written(&tree)))
        };
        self.small(true, shared.into_iter().filter_map(merged).collect());
    }

    fn small(&mut self, is_trusted: bool, variables: Map<String, Json>) {
        self.layers.push(json!({"trusted": is_trusted, "variables": variables}));
    }

    fn kept(&mut self, name: String, is_trusted: bool, variables: impl Fn() -> Json + Send + 'static) {
        self.layers.push(name.as_str().into());
        self.lazy_layers
            .insert(name, Box::new(move || json!({"trusted": is_trusted, "variables": variables()})));
    }

    fn single(&mut self, stamp: Stamp, name: &str, value: Value) {
        let name = name.to_owned();
        self.kept(format!("{} {name}", stamp.0), false, move || json!({&name: data(&value)}));
    }

    fn written(&mut self, layer: &SharedLayer) {
        let (context, own) = (self.context.clone(), SharedLayer::clone(layer));
        if !layer.content.is_empty() {
            self.kept(layer.stamp.0.to_string(), true, move || {
                own.content.iter().map(|(name, tree)| (name.clone(), context.written(tree))).collect()
            });
        }
    }

    fn listed(&mut self, position: usize, vars: &Vars) {
        if !vars.is_empty() {
            let (context, name) =
                (self.context.clone(), format!("{} {vars:p}", self.context.world.inventory_stamp().0));
            self.kept(name, true, move || {
                context.inventory_layers().nth(position).cloned().unwrap_or_default().into()
            });
        }
    }

    fn facts(&mut self, host_vars: &HostVars) {
        if !host_vars.facts.content.is_empty() {
            let (context, host_vars) = (self.context.clone(), host_vars.clone());
            self.kept(host_vars.facts.stamp.0.to_string(), false, move || {
                injected(&context, &host_vars).collect()
            });
        }
    }

    fn about_host(&mut self) {
        let context = self.context;
        let known = |name: &&str| Some(((*name).to_owned(), data(&context.about_host(name)?)));
        let none = context.view.host.iter().map(|_| ("ansible_facts".to_owned(), json!({})));
        self.small(false, OF_A_HOST.iter().filter_map(known).chain(none).collect());
        if let Some(host_vars) = context.host_vars().filter(|it| !it.facts.content.is_empty()) {
            let (name, context) = (format!("{} ansible_facts", host_vars.facts.stamp.0), context.clone());
            self.kept(name, false, move || json!({"ansible_facts": data(&context.facts())}));
        }
    }

    fn set(&mut self, host_vars: &HostVars) {
        let mut small = Map::new();
        for (name, value) in &host_vars.variables {
            match &value.content {
                Value::Text(text) if text.len() > MAX_SMALL_BYTES => {
                    self.single(value.stamp, name, value.content.clone())
                }
                Value::Seq(_) | Value::Map(_) => self.single(value.stamp, name, value.content.clone()),
                other => _ = small.insert(name.clone(), data(other)),
            }
        }
        self.small(false, small);
    }

    fn magic(&mut self) {
        let context = self.context;
        self.single(context.world.inventory_stamp(), "groups", context.world.groups());
        for (name, roster) in ROSTERS.iter().filter_map(|name| Some((name, context.roster(name)?))) {
            self.single(roster.stamp, name, roster.content);
        }
        let folder = context
            .search_path()
            .last()
            .map(|folder| ("playbook_dir".to_owned(), context.world.project.absolute(folder).into()));
        self.small(false, folder.into_iter().collect());
        if let Some(task) = context.view.task.as_ref().filter(|_| context.find("environment").is_err()) {
            self.small(
                true,
                Map::from_iter([(
                    "environment".to_owned(),
                    task.settings
                        .keywords
                        .get("environment")
                        .into_iter()
                        .flatten()
                        .map(|tree| context.written(tree))
                        .collect(),
                )]),
            );
        }
    }
}

impl VariableSource for VariableExport {
    fn place(&mut self) -> Json {
        let context = self.context.clone();
        let mut place = self.listing(&context);
        if let Some(delegate) = &context.view.delegate {
            place["delegate"] = json!([delegate, self.listing(&context.of_delegate(Arc::clone(delegate)))]);
        }
        place["search_path"] =
            context.search_path().iter().map(|folder| context.world.project.absolute(folder)).collect();
        place
    }

    fn layer(&mut self, name: &str) -> Json {
        self.lazy_layers.get(name).map_or(Json::Null, |tell| tell())
    }

    fn host(&mut self, name: &str) -> Json {
        self.context.of_host(name).map_or(Json::Null, |of_host| self.listing(&of_host))
    }

    fn hosts(&mut self) -> Json {
        self.context.world.variables.inventory.hosts().collect()
    }

    fn secret(&mut self, text: &str) {
        self.context.world.project.note_opened(text);
    }

    fn warning(&mut self, text: String) {
        self.context.world.project.plugin_warnings.add(text);
    }

    fn declared(&mut self, secrets: Vec<String>) {
        (&*self.context.world.project).declared(secrets);
    }

    fn secrets_in(&mut self, text: &str, only_planned: bool) -> Vec<String> {
        let world = &self.context.world;
        match world.plan().filter(|_| only_planned) {
            Some(plan) => drover_project::secrets_in(&plan.secrets(), text),
            None => drover_project::secrets_in(&world.project.secrets(), text),
        }
    }
}
