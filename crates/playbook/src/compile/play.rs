//! Playbooks and their plays.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use drover_inventory::Position;
use drover_inventory::yaml::{Entry, Node};
use drover_model::NodeIx;
use drover_model::playbook::{Play, Strategy};

use super::batches::{MAX_FAIL, ORDER, Order, SERIAL, Size};
use super::keywords::Inherited;
use super::layout::{Handlers, Item, PlayLayout, expected_tasks};
use super::nodes::Login;
use super::reader::tidy;
use super::roles::Listing;
use super::values::{COUNT, NAMES, Reading, TEXT, TRUTH};
use super::{Compiler, absolute, folder_of};
use crate::actions::short_name;
use crate::source::Scope;
use crate::tree::{self, Layer};

const LISTS: [&str; 5] = ["pre_tasks", "roles", "tasks", "post_tasks", "handlers"];
const MAX_IMPORT_DEPTH: usize = 16;

/// What is gathered while one play is read.
#[derive(Default)]
pub(super) struct PlayState {
    pub(super) folder: PathBuf,
    pub(super) hosts: Vec<NodeIx>,
    /// The delegates that are known before the run.
    pub(super) delegates: BTreeSet<NodeIx>,
    /// One list for each role, and the play's own.
    pub(super) handlers: Vec<Vec<Item>>,
    pub(super) handler_files: HashSet<PathBuf>,
    pub(super) listed_roles: Vec<Listing>,
    /// The layers of each role so far: its defaults, and its vars.
    pub(super) role_layers: Vec<(usize, usize)>,
}

/// The keywords that only a play has.
#[derive(Default)]
struct Header {
    skips_facts: bool,
    forces_handlers: bool,
    is_free: bool,
    serial: Vec<Size>,
    order: Order,
    max_fail: Option<drover_model::Tolerance>,
    login: Login,
}

impl Compiler<'_> {
    pub(super) fn playbook(&mut self, path: &Path) {
        self.playbook_file(&tidy(path), Position::START, &Inherited::default());
    }

    fn playbook_file(&mut self, path: &Path, at: Position, outer: &Inherited) {
        self.within(path, at, |this, root| {
            if root.is_null() {
                this.refuse(root.at, "the playbook is empty");
            }
            for node in this.list(root, "plays") {
                let entries = node.as_map().unwrap_or_default();
                match entries.iter().find(|entry| short_name(&entry.key) == "import_playbook") {
                    _ if !this.spend_effort(node.at) => break,
                    Some(import) => this.import_playbook(node, import, outer),
                    None if entries.is_empty() => this.report(node.expected("a play")),
                    None => this.play(node, folder_of(path), outer),
                }
            }
        });
    }

    fn import_playbook(&mut self, node: &Node, import: &Entry, outer: &Inherited) {
        let mut inherited = outer.clone();
        self.inherit_vars(&mut inherited, node, false);
        for entry in node.as_map().unwrap_or_default().iter().filter(|entry| entry.at != import.at) {
            match &*entry.key {
                "name" => {}
                "when" | "tags" | "vars" => _ = self.inherit(&mut inherited, entry),
                key => self.refuse(entry.at, format!("`{key}` does not apply to `import_playbook`")),
            }
        }
        let Some(name) = self.of_play(import, TEXT) else { return };
        let folder = self.open_files.last().map(|file| folder_of(file).to_owned()).unwrap_or_default();
        match self.reader.first_file([folder.join(&name)]) {
            _ if self.open_files.len() > MAX_IMPORT_DEPTH => {
                self.refuse(
                    import.at,
                    format!("playbooks import each other more than {MAX_IMPORT_DEPTH} deep"),
                );
            }
            Some(path) => self.playbook_file(&path, import.value.at, &inherited),
            None => self.refuse(import.value.at, format!("there is no playbook `{name}`")),
        }
    }

    /// Settles a keyword with the play's variables, and no host's.
    fn of_play<T>(&mut self, entry: &Entry, reading: Reading<T>) -> Option<T> {
        self.settled(entry, |this| this.context(None, None), reading)
    }

    fn play(&mut self, node: &Node, folder: &Path, outer: &Inherited) {
        self.play = PlayState { folder: folder.to_owned(), ..PlayState::default() };
        let about = self.play_variables(node, outer);
        let pattern = self.select_hosts(node);
        let mut inherited = outer.clone();
        inherited.scope = Default::default();
        let name = node.get("name").filter(|name| !name.is_null()).and_then(|name| self.text(name));
        let name = name.map_or(pattern, |name| self.label(&inherited, &name));
        self.world_mut().variables.layers[about].insert("ansible_play_name".to_owned(), tree::fixed(&name));
        let header = self.header(node, &mut inherited);
        let rollout = self.rollout_variables(node.at);

        let facts =
            Vec::from_iter((!header.skips_facts).then(|| self.gather_facts(node, &inherited)).flatten());
        let [sections @ .., own_handlers] = self.play_lists(node, &inherited);
        self.play.handlers.push(own_handlers);
        let first_step = self.layout.next_step();
        let handlers = Handlers::new(&self.play.handlers);
        let mut layout =
            PlayLayout { layout: &mut self.layout, handlers: &handlers, problems: &mut self.problems };
        layout.items(&facts);
        sections.iter().for_each(|items| layout.section(items, header.forces_handlers));
        layout.end();
        self.handlers.push(handlers.by_name());

        self.settle_targets(node.at, &header.login, &inherited.settings);
        self.add_batches(node.at, header.order, &header.serial, rollout.batch_by.as_deref());
        let own_pace = header.is_free.then_some(Strategy::Free);
        self.plays.push(Play {
            name,
            first_step,
            strategy: rollout.window.map(Strategy::Window).or(own_pace).unwrap_or(Strategy::Linear),
            max_fail: header.max_fail,
            pause_after: rollout.pause_after,
            expected_tasks: sections.iter().chain([&facts]).map(|items| expected_tasks(items)).sum(),
        });
    }

    /// Opens the play's scope. Gives the layer of its magic variables.
    fn play_variables(&mut self, node: &Node, outer: &Inherited) -> usize {
        let folder = tree::fixed(&absolute(self.options, &self.play.folder));
        let about = self.add_layer(Layer::from([("playbook_dir".to_owned(), folder)]));
        let managed =
            self.add_layer(Layer::from([("ansible_managed".to_owned(), tree::fixed("Ansible managed"))]));
        let own = node.get("vars").map(|vars| self.variables(vars)).unwrap_or_default();
        let vars = [self.add_layer(own)].into_iter().chain(outer.scope.vars.iter().copied()).collect();
        self.world_mut().variables.plays.push(Scope { defaults: vec![managed], vars, params: vec![about] });
        let Some(files) = node.get("vars_files").filter(|files| !files.is_null()) else { return about };
        // An entry that is a list stands for the first of its files that exists.
        for value in files.as_list().unwrap_or(std::slice::from_ref(files)) {
            let entry = Entry { key: "vars_files".into(), at: value.at, value: value.clone() };
            let Some(names) = self.of_play(&entry, NAMES) else { continue };
            let folders = [self.play.folder.join("vars"), self.play.folder.clone()];
            let candidates =
                names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
            let Some(path) = self.reader.first_file(candidates) else {
                self.refuse(value.at, format!("there is no file `{}`", names.join("` or `")));
                continue;
            };
            let layer = self.within(&path, value.at, Self::variables).unwrap_or_default();
            let layer = self.add_layer(layer);
            self.world_mut().variables.plays.last_mut().into_iter().for_each(|play| play.vars.push(layer));
        }
        about
    }

    /// Gives the pattern.
    fn select_hosts(&mut self, node: &Node) -> String {
        let Some(entry) = node.as_map().unwrap_or_default().iter().find(|entry| &*entry.key == "hosts")
        else {
            self.refuse(node.at, "a play needs `hosts`");
            return String::new();
        };
        let Some(pattern) = self.of_play(entry, NAMES).map(|terms| terms.join(",")) else {
            return String::new();
        };
        match self.select(&pattern) {
            _ if pattern.trim().is_empty() => self.refuse(entry.at, "`hosts` is empty"),
            Ok(hosts) => {
                let is_within_limit =
                    |node: &NodeIx| self.limit.as_ref().is_none_or(|limit| limit.contains(node));
                self.play.hosts = hosts.into_iter().filter(is_within_limit).collect();
            }
            Err(problem) => self.refuse(entry.value.at, problem),
        }
        pattern
    }

    fn header(&mut self, node: &Node, inherited: &mut Inherited) -> Header {
        let mut header = Header::default();
        for entry in node.as_map().unwrap_or_default() {
            match &*entry.key {
                "name" | "hosts" | "vars_files" => {}
                key if LISTS.contains(&key) => {}
                "gather_facts" => header.skips_facts = self.of_play(entry, TRUTH) == Some(false),
                "force_handlers" => header.forces_handlers = self.of_play(entry, TRUTH) == Some(true),
                "serial" => header.serial = self.of_play(entry, SERIAL).unwrap_or_default(),
                "order" => header.order = self.of_play(entry, ORDER).unwrap_or_default(),
                "max_fail_percentage" => header.max_fail = self.of_play(entry, MAX_FAIL).flatten(),
                "remote_user" => header.login.user = self.of_play(entry, TEXT),
                "port" => header.login.port = self.of_play(entry, COUNT),
                "strategy" => match self.of_play(entry, TEXT).as_deref().map(short_name) {
                    Some("free") => header.is_free = true,
                    Some("linear") | None => {}
                    Some(other) => self.refuse(
                        entry.value.at,
                        format!("the strategy `{other}` is not supported; use linear or free"),
                    ),
                },
                key if !matches!(key, "when" | "notify" | "delegate_to")
                    && self.inherit(inherited, entry) => {}
                key => self.refuse(entry.at, format!("the keyword `{key}` is not supported on a play")),
            }
        }
        header
    }

    /// `pre_tasks`, the roles with `tasks`, `post_tasks`, and the handlers.
    fn play_lists(&mut self, node: &Node, inherited: &Inherited) -> [Vec<Item>; 4] {
        let mut for_handlers = inherited.clone();
        for_handlers.is_handler = true;
        let [pre_tasks, mut roles, tasks, post_tasks, handlers] =
            LISTS.map(|key| match (key, node.get(key)) {
                (_, None) => Vec::new(),
                ("roles", Some(roles)) => self
                    .list(roles, "roles")
                    .iter()
                    .flat_map(|role| self.listed_role(role, inherited).unwrap_or_default())
                    .collect(),
                ("handlers", Some(handlers)) => self.tasks(handlers, &for_handlers),
                (_, Some(tasks)) => self.tasks(tasks, inherited),
            });
        roles.extend(tasks);
        [pre_tasks, roles, post_tasks, handlers]
    }
}
