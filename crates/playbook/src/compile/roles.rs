//! Roles: their variables, handlers, dependencies and tasks.

use std::path::{Path, PathBuf};

use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{FileKind, Files, MAX_FOLDER_DEPTH, Position, SourceError};
use drover_model::Blob;
use drover_model::playbook::Effect;
use serde_json::{Map, Value as Json, json};

use super::layout::Item;
use super::task::Sketch;
use super::values::{TEXT, TRUTH};
use super::{Compiler, Mode};
use crate::context::Leave;
use crate::project::expand_home;
use crate::source::{Inherited, Role, Route};
use crate::tree::{self, Layer, Tree};

const MAIN: &str = "main";
const PARTS: [&str; 4] = ["tasks", "handlers", "vars", "defaults"];
const USUAL_PLACES: [&str; 3] = ["~/.ansible/roles", "/usr/share/ansible/roles", "/etc/ansible/roles"];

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
        let vars = node.get("vars").map(|vars| self.variables(vars)).unwrap_or_default();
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
            collection.as_ref().map_or(short_name.clone(), |collection| format!("{collection}.{short_name}"));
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
        let given = Vec::from_iter(given.map(|&layer| &self.world.variables.layers[layer]));
        let identity = Blob::new(json!([folder, role.identity, given]).to_string()).digest.0;
        let once = !role.allows_duplicates.unwrap_or(meta.allows_duplicates);
        meta.dependencies.push(Item::Role {
            role: u64::from_le_bytes(*identity.first_chunk()?),
            once,
            items,
        });
        Some((meta.dependencies, exports))
    }

    fn read_meta(&mut self, root: &Node, inherited: &mut Inherited, meta: &mut Meta) {
        let mut entries = Vec::from_iter(self.entries(root, "a mapping"));
        entries.sort_by_key(|entry| &*entry.key != "collections");
        for entry in entries {
            match &*entry.key {
                "dependencies" => {
                    for node in self.list(&entry.value, "roles") {
                        let node = galaxys_as_plain(node);
                        let (items, exports) = self.listed_role(&node, inherited, false).unwrap_or_default();
                        meta.dependencies.extend(items);
                        inherited.dependencies.extend(exports);
                    }
                }
                "collections" => {
                    let own = std::mem::take(&mut inherited.settings.collections);
                    self.inherit(inherited, entry);
                    inherited.settings.collections.splice(..0, own);
                }
                "allow_duplicates" => {
                    meta.allows_duplicates = self.settled_in(inherited, entry, TRUTH).unwrap_or(false)
                }
                "argument_specs" => meta.argument_specs = Some(entry.value.clone()),
                // As in Ansible, a task's keywords are allowed here, and do nothing.
                key if key == "galaxy_info"
                    || key == "name"
                    || self.inherit(&mut inherited.clone(), entry) => {}
                key => self.refuse(entry.at, format!("`{key}` is no key of a role's meta")),
            }
        }
    }

    /// The task that holds the role's variables to its `argument_specs`.
    fn argument_check(
        &mut self,
        role: &RoleUse,
        inherited: &Inherited,
        in_meta: Option<Node>,
    ) -> Option<Item> {
        let (own, entrance) = (
            inherited.roles.last().filter(|_| role.checks_arguments)?,
            role.entrances[0].as_deref().unwrap_or(MAIN),
        );
        let in_file = self
            .role_file(&own.folder.join("meta"), "argument_specs")
            .map(|path| self.within(&path, role.at, |_, root| root.get("argument_specs").cloned()));
        let specs = in_file.map_or(in_meta, Option::flatten)?;
        let spec =
            specs.get(entrance).filter(|spec| spec.as_map().is_some_and(|entries| !entries.is_empty()))?;
        self.require_ansible(role.at, "checking a role's arguments by its `argument_specs`");
        let place = Node { at: role.at, kind: Kind::Null };
        let mut sketch = Sketch::new(&place, inherited);
        sketch.own.tags.push("always".to_owned());
        let description = spec
            .get("short_description")
            .and_then(Node::as_str)
            .map(|text| format!(" - {text}"))
            .unwrap_or_default();
        let definition = &mut sketch.definition;
        (definition.action, definition.route) = ("validate_argument_spec".to_owned(), Route::Plugin);
        definition.name = format!("Validating arguments against arg spec '{entrance}'{description}");
        let context = [
            ("type", tree::fixed("role")),
            ("name", tree::fixed(own.name.as_str())),
            ("argument_spec_name", tree::fixed(entrance)),
            ("path", Tree::Path(own.folder.as_path().into())),
        ];
        definition.arguments = Layer::from([
            (
                "argument_spec".to_owned(),
                spec.get("options").map_or(json!({}), |options| without_prose(options.to_variable())).into(),
            ),
            ("provided_arguments".to_owned(), Tree::Map(role.given[1].clone().into())),
            (
                "validate_args_context".to_owned(),
                Tree::Map(Layer::from_iter(context.map(|(name, tree)| (name.to_owned(), tree))).into()),
            ),
        ]);
        self.draft(sketch, Effect::Action)
    }

    /// Its folder, and its collection if it is in one.
    fn find_role(&mut self, role: &RoleUse, outer: &Inherited) -> Option<(PathBuf, Option<String>)> {
        let (project, collections) = (self.project(), &outer.settings.collections);
        if project.helper.is_some() && (role.name.matches('.').count() >= 2 || !collections.is_empty()) {
            let found = project.ask::<Option<(PathBuf, String)>>(
                "a role",
                json!({"ask": "role", "name": role.name, "collections": collections}),
            );
            if let Some((folder, collection)) =
                self.checked(found.map_err(|problem| SourceError::at(role.at, problem)))?
            {
                return Some((project.relative(&folder), Some(collection)));
            }
        }
        let configured =
            Some(self.world.setup.configuration.paths("ROLES_PATH")).filter(|paths| !paths.is_empty());
        let configured = configured.unwrap_or_else(usual_places_of_roles);
        let siblings = outer.roles.last().and_then(|role| role.folder.parent()).map(Path::to_owned);
        let folders = Vec::from_iter(
            [self.play.folder.join("roles")]
                .into_iter()
                .chain(configured)
                .chain(siblings)
                .chain([self.play.folder.clone(), PathBuf::new()]),
        );
        let mut candidates =
            folders.iter().map(|folder| project.relative(&folder.join(expand_home(Path::new(&role.name)))));
        let found =
            candidates.find(|path| project.kind(path) == Some(FileKind::Folder) && !role.name.is_empty());
        match found {
            Some(_) => {}
            None if self.mode == Mode::ForADaemon && (role.name.contains('.') || !collections.is_empty()) => {
                self.seen.has_unknown_tasks = true
            }
            None if project.helper.is_none() && role.name.matches('.').count() >= 2 => {
                self.require_ansible(role.at, &format!("the role `{}` of a collection", role.name))
            }
            None => self.refuse(
                role.at,
                format!("there is no role `{}` in {} or on the roles' path", role.name, folders[0].display()),
            ),
        }
        found.map(|folder| (folder, None))
    }

    /// The files of one of [`PARTS`]. Variables may be in a folder of them.
    fn role_files(&mut self, folder: &Path, role: &RoleUse, part: usize) -> Vec<PathBuf> {
        let (folder, entrance) = (folder.join(PARTS[part]), role.entrances[part].as_deref());
        let name = entrance.unwrap_or(MAIN);
        let is_folder = part >= 2 && self.world.project.kind(&folder.join(name)) == Some(FileKind::Folder);
        match self.role_file(&folder, name) {
            Some(path) if path.starts_with(&folder) => vec![path],
            None if is_folder => self.files_below(&folder.join(name), 0),
            _ => {
                entrance.into_iter().for_each(|entrance| {
                    self.refuse(role.at, format!("the role has no file {}/{entrance}", PARTS[part]))
                });
                Vec::new()
            }
        }
    }

    fn files_below(&self, folder: &Path, depth: usize) -> Vec<PathBuf> {
        let names = self
            .world
            .project
            .list(folder)
            .unwrap_or_default()
            .into_iter()
            .filter(|name| !name.starts_with('.') && !name.ends_with('~'));
        let files = |path: PathBuf| match (
            self.world.project.kind(&path),
            path.extension().and_then(|extension| extension.to_str()),
        ) {
            (Some(FileKind::Folder), None) if depth < MAX_FOLDER_DEPTH => self.files_below(&path, depth + 1),
            (Some(FileKind::File), None | Some("yml" | "yaml" | "json")) => vec![path],
            _ => Vec::new(),
        };
        names.map(|name| folder.join(name)).flat_map(files).collect()
    }

    fn role_file(&self, folder: &Path, name: &str) -> Option<PathBuf> {
        let endings =
            if name == MAIN { [".yml", ".yaml", ".json", ""] } else { ["", ".yml", ".yaml", ".json"] };
        self.world.project.first_file(endings.map(|ending| folder.join(format!("{name}{ending}"))))
    }
}

pub(crate) fn usual_places_of_roles() -> Vec<PathBuf> {
    USUAL_PLACES.map(|place| expand_home(Path::new(place))).into()
}

#[derive(Default)]
struct Meta {
    dependencies: Vec<Item>,
    allows_duplicates: bool,
    argument_specs: Option<Node>,
}

fn magic_variables(
    name: &str,
    folder: &Path,
    collection: Option<&str>,
    depth: usize,
    outer: &[Role],
) -> Layer {
    let parents = || outer.iter().rev();
    let own = [
        ("role_name", tree::fixed(folder.file_name().unwrap_or_default().to_string_lossy())),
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

/// A dependency may be written for `ansible-galaxy`, with `src` in place of a name.
fn galaxys_as_plain(node: &Node) -> Node {
    let Some(source) = node.get("src").filter(|_| node.get("role").or(node.get("name")).is_none()) else {
        return node.clone();
    };
    let name =
        source.as_str().and_then(|source| source.split(',').next()?.rsplit('/').next()).unwrap_or_default();
    let name = Node {
        at: source.at,
        kind: Kind::Text(name.trim_end_matches(".git").trim_end_matches(".tar.gz").into()),
    };
    Node {
        at: node.at,
        kind: Kind::Map(
            node.as_map()
                .unwrap_or_default()
                .iter()
                .cloned()
                .chain([Entry::new("role", source.at, name)])
                .collect(),
        ),
    }
}

/// Descriptions often quote templates, which nobody means to evaluate.
fn without_prose(mut options: Json) -> Json {
    for option in
        options.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Json::as_object_mut)
    {
        option.shift_remove("description");
        option.get_mut("options").into_iter().for_each(|inner| *inner = without_prose(inner.take()));
    }
    options
}
