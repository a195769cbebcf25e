//! Roles: their variables, handlers, dependencies and tasks.

mod files;
mod meta;

use std::path::Path;

use drover_inventory::Position;
use drover_inventory::yaml::{Entry, Kind, Node};
use drover_model::Blob;
use serde_json::{Map, Value as Json, json};

use self::meta::Meta;
use super::Compiler;
use super::layout::Item;
use super::values::TEXT;
use crate::context::Leave;
use crate::source::{Inherited, Role};
use crate::tree::{self, Layer, Tree};

const MAIN: &str = "main";
const PARTS: [&str; 4] = ["tasks", "handlers", "vars", "defaults"];

pub(super) struct RoleUse {
    name: String,
    at: Position,
    /// The file to read in place of `main`, for each of [`PARTS`].
    entrances: [Option<String>; 4],
    /// The whole play sees its variables.
    is_public: bool,
    /// None leaves it to the role's `meta`.
    allows_duplicates: Option<bool>,
    checks_arguments: bool,
    /// Its `vars`, and its parameters.
    given: [Layer; 2],
    /// Uses that agree in this are the same, and run once.
    identity: Json,
}

/// The layers of a role and of all that it depends on: the defaults, and the variables.
type Exports = Vec<[usize; 2]>;

impl RoleUse {
    /// From the arguments of `include_role` or `import_role`.
    pub(super) fn of_task(
        arguments: &Map<String, Json>,
        at: Position,
        is_import: bool,
        are_private: Option<bool>,
    ) -> Self {
        let (text, flag) = (
            |name: &str| arguments.get(name)?.as_str().map(str::to_owned),
            |name: &str| arguments.get(name)?.as_bool(),
        );
        let entrances = PARTS.map(|part| text(&format!("{part}_from")));
        Self {
            name: text("name").unwrap_or_default(),
            at,
            identity: json!([entrances, "from a task"]),
            entrances,
            is_public: flag("public").unwrap_or(are_private.map_or(is_import, |are_private| !are_private)),
            allows_duplicates: Some(flag("allow_duplicates").unwrap_or(true)),
            checks_arguments: flag("rolespec_validate").unwrap_or(true),
            given: Default::default(),
        }
    }
}

impl Compiler {
    /// An entry of a play's `roles`, or of a role's `dependencies`.
    pub(super) fn listed_role(
        &mut self,
        node: &Node,
        outer: &Inherited,
        is_public: bool,
    ) -> Option<(Vec<Item>, Exports)> {
        let mut inherited = self.descend(outer, node.at)?;
        let vars = node.get("vars").map(|vars| self.keyword_variables(vars)).unwrap_or_default();
        // Its own keywords may use them.
        inherited.vars.push(self.add_layer(vars.clone()));
        let written = node.get("role").or(node.get("name")).unwrap_or(node);
        self.checked(
            written.as_str().ok_or_else(|| node.expected("a role's name, or a mapping with `role`")),
        )?;
        let name = self.settled(
            &Entry::new("role", node.at, written.clone()),
            &self.context(None, Some(outer), Leave::Block),
            TEXT,
        )?;
        let entries =
            node.as_map().unwrap_or_default().iter().filter(|entry| !matches!(&*entry.key, "role" | "name"));
        let params = entries.filter(|entry| !self.inherit(&mut inherited, entry)).cloned().collect();
        let params = self.variables(&Node { at: node.at, kind: Kind::Map(params) });
        inherited.vars.pop();
        let mut identity = node.to_json().as_object().cloned().unwrap_or_default();
        identity
            .retain(|key, _| params.contains_key(key) || matches!(key.as_str(), "when" | "tags" | "vars"));
        identity.sort_keys();
        let (entrances, given) = (Default::default(), [vars, params]);
        self.role(
            &RoleUse {
                name,
                at: node.at,
                entrances,
                is_public,
                allows_duplicates: None,
                checks_arguments: true,
                given,
                identity: identity.into(),
            },
            inherited,
        )
    }

    pub(super) fn role(&mut self, role: &RoleUse, mut inherited: Inherited) -> Option<(Vec<Item>, Exports)> {
        let (folder, collection) = self.find_role(role, &inherited)?;
        self.note_plugins(&folder);
        self.world.project.diary.lock().paths.extend(collection.is_none().then(|| folder.clone()));
        let [tasks, handlers, vars, defaults] =
            std::array::from_fn(|part| self.role_files(&folder, role, part));
        let [defaults, vars] = [defaults, vars].map(|paths| {
            let layer = paths
                .iter()
                .flat_map(|path| self.within(path, role.at, Self::variables).unwrap_or_default())
                .collect();
            self.add_layer(layer)
        });
        let short_name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let name =
            collection.as_ref().map_or(role.name.clone(), |collection| format!("{collection}.{short_name}"));
        let outer_params = inherited.params.clone();
        // A dependency has no parents in Ansible's sense, and only an include or an import has.
        let parents = if role.allows_duplicates.is_some() { &inherited.roles[..] } else { &[] };
        let about = magic_variables(&name, &folder, collection.as_deref(), inherited.roles.len(), parents);
        let [own, params, about] =
            [role.given[0].clone(), role.given[1].clone(), about].map(|layer| self.add_layer(layer));
        inherited.roles.push(Role {
            name: name.clone(),
            folder: folder.clone(),
            layers: [defaults, vars, own, params, about],
        });
        (inherited.dependencies, inherited.folders, inherited.settings.collections) =
            (Vec::new(), Vec::new(), Vec::from_iter(collection));
        self.play.role_names.push((name, inherited.roles.len() > 1 && role.allows_duplicates.is_none()));

        let mut meta = Meta::default();
        if let Some(path) = self.role_file(&folder.join("meta"), MAIN) {
            self.within(&path, role.at, |this, root| this.read_meta(root, &mut inherited, &mut meta));
        }
        let exports = [&inherited.dependencies[..], &[[defaults, vars]]].concat();
        if role.is_public {
            let scope = &mut self.play_source().scope;
            scope.defaults.extend(exports.iter().map(|[defaults, _]| defaults));
            scope.vars.extend(exports.iter().map(|[_, vars]| vars));
        }
        let for_handlers = Inherited {
            is_handler: true,
            includes: 0,
            settings: crate::source::Settings { notify: Vec::new(), ..inherited.settings.clone() },
            ..inherited.clone()
        };
        let handlers = handlers
            .iter()
            .flat_map(|path| self.tasks_file(path, role.at, &for_handlers).unwrap_or_default())
            .collect();
        self.play.handlers.push(handlers);
        let mut items = Vec::from_iter(self.argument_check(role, &inherited, meta.argument_specs));
        items.extend(
            tasks.iter().flat_map(|path| self.tasks_file(path, role.at, &inherited).unwrap_or_default()),
        );
        // An include's `vars` tell it from another.
        let given = outer_params.iter().filter(|_| role.allows_duplicates.is_some());
        let given = Vec::from_iter(given.map(|&layer| &self.world.variables.layers[layer].content));
        let identity = Blob::new(json!([folder, role.identity, given]).to_string()).digest.0;
        let once = !role.allows_duplicates.unwrap_or(meta.allows_duplicates);
        meta.dependencies.push(Item::Role {
            role: u64::from_le_bytes(*identity.first_chunk()?),
            once,
            items,
        });
        Some((meta.dependencies, exports))
    }
}

fn magic_variables(
    name: &str,
    folder: &Path,
    collection: Option<&str>,
    depth: usize,
    outer: &[Role],
) -> Layer {
    let parents = || outer.iter().rev();
    let within_collection =
        collection.and_then(|collection| name.strip_prefix(collection)?.strip_prefix('.'));
    let own = [
        ("role_name", tree::fixed(within_collection.unwrap_or(name))),
        ("ansible_role_name", tree::fixed(name)),
        ("role_path", Tree::Path(folder.into())),
        (
            "role_uuid",
            tree::fixed(&Blob::new(format!("{} {depth}", folder.display())).digest.to_string()[..32]),
        ),
        ("ansible_collection_name", tree::fixed(collection)),
    ];
    let of_parents = [
        ("ansible_parent_role_names", tree::fixed(Json::from_iter(parents().map(|role| role.name.as_str())))),
        (
            "ansible_parent_role_paths",
            Tree::List(parents().map(|role| Tree::Path(role.folder.as_path().into())).collect()),
        ),
    ];
    own.into_iter()
        .chain(of_parents.into_iter().filter(|_| !outer.is_empty()))
        .map(|(name, tree)| (name.to_owned(), tree))
        .collect()
}
