//! Tells the helper a host's variables, as layers that it keeps. So no question costs the size of the fleet.

use std::collections::HashMap;
use std::sync::Arc;

use drover_helper::Witness;
use serde_json::{Map, Value as Json, json};

use super::Context;
use super::magic::{IMPLIED, OF_A_HOST, ROSTERS};
use crate::jinja::Value;
use crate::source::Scope;
use crate::tree::{SharedLayer, Stamp};
use crate::world::Memory;

/// Longer text is a layer of its own, like any list or mapping.
const MAX_SMALL_BYTES: usize = 256;

type Teller = Box<dyn Fn() -> Json + Send>;

/// For one question, or one conversation.
pub(crate) struct Testimony {
    context: Context,
    tellers: HashMap<String, Teller>,
}

fn data(value: &Value) -> Json {
    value.to_json().ok().flatten().unwrap_or_default()
}

/// The facts that are variables too.
fn injected<'a>(context: &'a Context, memory: &'a Memory) -> impl Iterator<Item = (String, Json)> {
    let facts = memory.facts.content.iter().filter(|(name, _)| context.injects(name));
    facts.map(|(name, fact)| (name.clone(), data(fact)))
}

impl Testimony {
    pub(crate) fn new(context: &Context) -> Self {
        Self { context: context.clone(), tellers: HashMap::new() }
    }

    pub(crate) fn place(&mut self) -> Json {
        let context = self.context.clone();
        let mut place = self.listing(&context);
        if let Some(delegate) = &context.view.delegate {
            place["delegate"] = json!([delegate, self.listing(&context.of_delegate(Arc::clone(delegate)))]);
        }
        place["search_path"] =
            context.search_path().iter().map(|folder| context.world.project.absolute(folder)).collect();
        place
    }

    /// The names of the layers, the lowest first, and the variables that are too small to be worth one.
    fn listing(&mut self, context: &Context) -> Json {
        let mut listing = Listing { context, tellers: &mut self.tellers, layers: Vec::new() };
        let implied = IMPLIED
            .iter()
            .filter_map(|(name, _)| Some(((*name).to_owned(), context.written(&context.implied(name)?))));
        listing.small(true, implied.collect());
        listing.tier(|scope| &scope.defaults);
        listing.inventory();
        listing.facts();
        listing.about_host();
        listing.tier(|scope| &scope.vars);
        context.memory().filter(|_| context.view.naming.is_none()).inspect(|memory| listing.learned(memory));
        listing.tier(|scope| &scope.params);
        listing.written(&context.world.variables.overriding);
        if let Some(fresh) = &context.view.fresh {
            listing.small(false, injected(context, fresh).collect());
            listing.learned(fresh);
        }
        listing.magic();
        json!({"layers": listing.layers})
    }
}

struct Listing<'a> {
    context: &'a Context,
    tellers: &'a mut HashMap<String, Teller>,
    layers: Vec<Json>,
}

impl Listing<'_> {
    fn small(&mut self, is_trusted: bool, variables: Map<String, Json>) {
        self.layers.push(json!({"trusted": is_trusted, "variables": variables}));
    }

    fn kept(&mut self, name: String, is_trusted: bool, variables: impl Fn() -> Json + Send + 'static) {
        self.layers.push(name.as_str().into());
        self.tellers.insert(name, Box::new(move || json!({"trusted": is_trusted, "variables": variables()})));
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

    fn tier(&mut self, pick: fn(&Scope) -> &Vec<usize>) {
        Vec::from_iter(self.context.layers(pick)).into_iter().rev().for_each(|layer| self.written(layer));
    }

    fn inventory(&mut self) {
        let layers =
            Vec::from_iter(self.context.inventory_layers().enumerate().filter(|(_, vars)| !vars.is_empty()));
        for (position, vars) in layers.into_iter().rev() {
            let (context, name) =
                (self.context.clone(), format!("{} {vars:p}", self.context.world.inventory_stamp().0));
            self.kept(name, true, move || {
                context.inventory_layers().nth(position).cloned().unwrap_or_default().into()
            });
        }
    }

    fn facts(&mut self) {
        let Some(memory) = self.context.memory().filter(|it| !it.facts.content.is_empty()).cloned() else {
            let none = self.context.view.host.iter().map(|_| ("ansible_facts".to_owned(), json!({})));
            return self.small(false, none.collect());
        };
        let context = self.context.clone();
        self.kept(memory.facts.stamp.0.to_string(), false, move || {
            injected(&context, &memory)
                .chain([("ansible_facts".to_owned(), data(&context.facts()))])
                .collect()
        });
    }

    fn about_host(&mut self) {
        let known = |name: &&str| Some(((*name).to_owned(), data(&self.context.about_host(name)?)));
        self.small(false, OF_A_HOST.iter().filter_map(known).collect());
    }

    fn learned(&mut self, memory: &Memory) {
        self.written(&memory.included);
        let mut small = Map::new();
        for (name, value) in &memory.variables {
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
        let locals = context.view.locals.iter().map(|(name, value)| (name.clone(), data(value)));
        self.small(false, folder.into_iter().chain(locals).collect());
        if let Some(task) = context.view.task.as_ref().filter(|_| context.find("environment").is_err()) {
            self.small(
                true,
                Map::from_iter([(
                    "environment".to_owned(),
                    task.settings.environment.iter().map(|tree| context.written(tree)).collect(),
                )]),
            );
        }
    }
}

impl Witness for Testimony {
    fn layer(&mut self, name: &str) -> Json {
        self.tellers.get(name).map_or(Json::Null, |tell| tell())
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

    fn declared(&mut self, secrets: Vec<String>) {
        (&*self.context.world.project).declared(secrets);
    }

    fn secrets_in(&mut self, text: &str, only_planned: bool) -> Vec<String> {
        let world = &self.context.world;
        match world.plan().filter(|_| only_planned) {
            Some(plan) => crate::project::secrets_in(&plan.secrets(), text),
            None => crate::project::secrets_in(&world.project.secrets(), text),
        }
    }
}
