//! Roles: their variables, handlers, dependencies and tasks.

mod files;
mod meta;
mod of_play;

use std::path::Path;

use drover_inventory::Position;
use drover_inventory::yaml::{Entry, Kind, Node};
use drover_model::Blob;
use drover_variables::context::Io;
use drover_variables::keywords::Place;
use drover_variables::parents::{Exports, Inherited, Role, Settings};
use drover_variables::source::RoleNames;
use drover_variables::tree::{self, Layer, Tree};
use serde_json::{Map, Value as Json, json};

use self::files::FoundRole;
use self::meta::Meta;
use self::of_play::Contribution;
pub(super) use self::of_play::{Origin, PlayRoles};
use super::Compiler;
use super::layout::Item;
use super::values::TEXT;

const MAIN: &str = "main";
const PARTS: [&str; 4] = ["tasks", "handlers", "vars", "defaults"];

#[derive(Clone)]
struct RoleUse {
    name: String,
    at: Position,
    /// The file to read in place of `main`, for each of [`PARTS`].
    entrances: [Option<String>; 4],
    /// What an import or an include says. None leaves it to the role's `meta`.
    allows_duplicates: Option<bool>,
    checks_arguments: bool,
    /// The `vars` and the parameters of its entry.
    vars: Layer,
    params: Layer,
    /// Uses that agree in this are the same, and run once.
    identity: Json,
    /// Set if a task has brought it in, or the role that depends on it.
    import: Option<Import>,
}

/// The keywords around an import or an include outrank those of its dependencies' entries, and so do the play's.
#[derive(Clone)]
struct Import {
    around: Settings,
    around_handlers: Settings,
    of_entries: Settings,
}

/// A role, with all that it depends on.
#[derive(Default)]
struct Loaded {
    items: Vec<Item>,
    /// Its own come last in each of these.
    names: Vec<String>,
    exports: Vec<Exports>,
    handlers: Vec<Vec<Item>>,
}

impl Compiler {
    /// An entry of a play's `roles`.
    pub(super) fn play_role(&mut self, node: &Node, outer: &Inherited) -> Option<Vec<Item>> {
        let loaded = self.listed_role(node, outer, None)?;
        Some(self.add_to_play(Origin::Listed, loaded, self.flag("PRIVATE_ROLE_VARS") != Some(true)))
    }

    /// That of an `include_role` or an `import_role`. The task's own `vars` and loop variables are in `identity`.
    pub(super) fn task_role(
        &mut self,
        arguments: &Map<String, Json>,
        (is_import, identity): (bool, Json),
        outer: &Inherited,
        at: Position,
    ) -> Option<Vec<Item>> {
        let (text, flag) = (
            |name: &str| arguments.get(name)?.as_str().map(str::to_owned),
            |name: &str| arguments.get(name)?.as_bool(),
        );
        let entrances = PARTS.map(|part| text(&format!("{part}_from")));
        let role = RoleUse {
            name: text("name").unwrap_or_default(),
            at,
            identity: json!([entrances, identity]),
            entrances,
            allows_duplicates: Some(flag("allow_duplicates").unwrap_or(true)),
            checks_arguments: flag("rolespec_validate").unwrap_or(true),
            vars: Layer::new(),
            params: Layer::new(),
            import: Some(Import {
                around: outer.settings.clone(),
                around_handlers: outer.for_imported_handlers.as_ref().unwrap_or(&outer.settings).clone(),
                of_entries: Settings::default(),
            }),
        };
        let mut inherited = outer.clone();
        self.add_parent_role(&mut inherited);
        let loaded = self.role(&role, inherited)?;
        let by_default = self.flag("PRIVATE_ROLE_VARS").map_or(is_import, |are_private| !are_private);
        Some(self.add_to_play(self.play.roles.importer, loaded, flag("public").unwrap_or(by_default)))
    }

    /// For a task that brings a role in. The parameters of its own role outrank the `vars` of all includes so far.
    pub(super) fn add_parent_role(&mut self, inherited: &mut Inherited) {
        let Some(own) = inherited.roles.last() else { return };
        let parents = || [own].into_iter().chain(inherited.parent_roles());
        let paths = parents().map(|role| Tree::Path(role.folder.as_path().into())).collect();
        let names = self.add_layer(Layer::from([
            (
                "ansible_parent_role_names".to_owned(),
                tree::fixed(Json::from_iter(parents().map(|role| role.name.as_str()))),
            ),
            ("ansible_parent_role_paths".to_owned(), Tree::List(paths)),
        ]));
        inherited.params.extend([own.params, names]);
    }

    fn add_to_play(&mut self, origin: Origin, loaded: Loaded, is_public: bool) -> Vec<Item> {
        let Loaded { items, mut names, mut exports, handlers } = loaded;
        exports.retain(|_| is_public);
        let names = names.pop().map(|own| RoleNames { own, dependencies: names });
        self.play.roles.add(origin, Contribution { names, exports, handlers });
        if is_public {
            self.play_source().scope = self.play.roles.scope();
        }
        items
    }

    /// An entry of a play's `roles`, or of a role's `dependencies`.
    fn listed_role(&mut self, node: &Node, outer: &Inherited, import: Option<&Import>) -> Option<Loaded> {
        let mut inherited = self.descend(outer, node.at)?;
        let vars = node.get("vars").map(|vars| self.keyword_variables(vars)).unwrap_or_default();
        // Its own keywords may use them.
        inherited.vars.push(self.add_layer(vars.clone()));
        let written = node.get("role").or(node.get("name")).unwrap_or(node);
        self.checked(
            written.as_str().ok_or_else(|| node.expected("a role's name, or a mapping with `role`")),
        )?;
        let name = Entry::new("role", node.at, written.clone());
        let name = self.settled(&name, &self.context(None, None, Io::Allowed), TEXT)?;
        if let Some(import) = import {
            inherited.settings =
                Settings { collections: inherited.settings.collections, ..import.of_entries.clone() };
        }
        let entries = node.as_map().unwrap_or_default().iter().filter(|entry| &*entry.key != "role");
        let params =
            entries.filter(|entry| !self.inherit(&mut inherited, entry, Place::Role)).cloned().collect();
        let params = self.variables(&Node { at: node.at, kind: Kind::Map(params) });
        inherited.vars.pop();
        let import = import.map(|import| Import { of_entries: inherited.settings.clone(), ..import.clone() });
        import.iter().for_each(|import| inherited.settings.extend(import.around.clone()));
        let conditions = node.get("when").into_iter().flat_map(Node::one_or_more).map(Node::to_json);
        let role = RoleUse {
            name,
            at: node.at,
            entrances: Default::default(),
            allows_duplicates: None,
            checks_arguments: true,
            identity: json!([params, vars, Json::from_iter(conditions), inherited.tags[outer.tags.len()..]]),
            vars,
            params,
            import,
        };
        self.role(&role, inherited)
    }

    fn role(&mut self, role: &RoleUse, mut inherited: Inherited) -> Option<Loaded> {
        let FoundRole { folder, name, collection } = self.find_role(role, &inherited)?;
        self.note_plugins(&folder);
        self.world.project.read_log.lock().paths.extend(collection.is_none().then(|| folder.clone()));
        let [tasks, handlers, vars, defaults] =
            std::array::from_fn(|part| self.role_files(&folder, role, part));
        let [defaults, vars] = [defaults, vars].map(|paths| {
            let mut layer = Layer::new();
            for path in &paths {
                let of_file = self.within(path, role.at, Self::variables).unwrap_or_default();
                tree::combine(&mut layer, of_file, self.world.setup.hash_behaviour());
            }
            self.add_layer(layer)
        });
        let magic = magic_variables(&name, &folder, collection.as_deref(), inherited.roles.len());
        let [entry_vars, params, magic] =
            [role.vars.clone(), role.params.clone(), magic].map(|layer| self.add_layer(layer));
        let (exports, is_from_task) = (Exports { defaults, vars }, role.allows_duplicates.is_some());
        let own = Role {
            name: name.clone(),
            folder: folder.clone(),
            exports,
            entry_vars,
            params,
            magic,
            is_from_task,
            once: None,
        };
        inherited.roles.push(own);
        (inherited.dependencies, inherited.folders, inherited.settings.collections) =
            (Vec::new(), Vec::new(), Vec::from_iter(collection));

        let mut meta = Meta::default();
        if let Some(path) = self.role_file(&folder.join("meta"), MAIN) {
            self.within(&path, role.at, |this, root| this.read_meta(root, role, &mut inherited, &mut meta));
        }
        // Only a role of a collection has such a list. It does not see the project's `library` or `action_plugins`.
        let collections = &mut inherited.settings.collections;
        if !collections.is_empty() && !crate::keywords::names_ansibles_own(collections) {
            collections.push("ansible.builtin".to_owned());
        }
        let mut identity = json!([name, folder, is_from_task, role.identity]);
        identity.sort_all_objects();
        let identity = u64::from_le_bytes(*Blob::new(identity.to_string()).digest.0.first_chunk()?);
        let runs_once = !role.allows_duplicates.unwrap_or(meta.allows_duplicates)
            && self.keeps_implicit_steps(&inherited);
        inherited.roles.last_mut()?.once = runs_once.then_some(identity);
        inherited.for_imported_handlers =
            role.import.as_ref().map(|_| inherited.of_entries.followed_by(&inherited.of_play));
        let mut items = Vec::from_iter(self.argument_check(role, &inherited, meta.argument_specs));
        items.extend(
            tasks.iter().flat_map(|path| self.tasks_file(path, role.at, &inherited).unwrap_or_default()),
        );
        let mut for_handlers = Inherited { is_handler: true, includes: 0, ..inherited };
        if let Some(import) = &role.import {
            let Settings { collections, mut keywords, .. } = for_handlers.settings;
            for_handlers.settings =
                Settings { collections, ..import.of_entries.followed_by(&import.around_handlers) };
            // Ansible would print what they were meant to hide.
            for_handlers.settings.keywords.extend(keywords.remove_entry("no_log"));
        }
        let handlers = handlers
            .iter()
            .flat_map(|path| self.tasks_file(path, role.at, &for_handlers).unwrap_or_default());
        let own = Loaded {
            handlers: vec![handlers.collect()],
            items: vec![Item::Role { role: identity, items }],
            names: vec![name],
            exports: vec![exports],
        };
        meta.dependencies.append(own);
        Some(meta.dependencies)
    }
}

impl Loaded {
    fn append(&mut self, later: Self) {
        self.items.extend(later.items);
        self.names.extend(later.names);
        self.exports.extend(later.exports);
        self.handlers.extend(later.handlers);
    }
}

fn magic_variables(name: &str, folder: &Path, collection: Option<&str>, depth: usize) -> Layer {
    let within_collection =
        collection.and_then(|collection| name.strip_prefix(collection)?.strip_prefix('.'));
    let variables = [
        ("role_name", tree::fixed(within_collection.unwrap_or(name))),
        ("ansible_role_name", tree::fixed(name)),
        ("role_path", Tree::Path(folder.into())),
        (
            "role_uuid",
            tree::fixed(&Blob::new(format!("{} {depth}", folder.display())).digest.to_string()[..32]),
        ),
        ("ansible_collection_name", tree::fixed(collection)),
    ];
    variables.into_iter().map(|(name, tree)| (name.to_owned(), tree)).collect()
}
