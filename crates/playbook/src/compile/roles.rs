//! Roles: their variables, handlers, dependencies and tasks.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{FileKind, Files, Position, Vars};

use super::keywords::{Inherited, Role};
use super::layout::Item;
use super::reader::tidy;
use super::values::{TEXT, TRUTH};
use super::{Compiler, absolute};
use crate::tree::{self, Layer};

const MAIN: &str = "main";
const PARTS: [&str; 4] = ["tasks", "handlers", "vars", "defaults"];

pub(super) struct RoleUse {
    pub(super) name: String,
    pub(super) at: Position,
    /// The file to read in place of `main`, for each of [`PARTS`].
    pub(super) entrances: [Option<String>; 4],
    /// The whole play sees its variables.
    pub(super) is_public: bool,
    pub(super) mark: Option<String>,
}

/// A role that a play has listed, itself or as a dependency.
pub(super) struct Listing {
    folder: PathBuf,
    given: Vars,
    when: Vec<String>,
    mark: Option<String>,
}

impl Compiler<'_> {
    /// An entry of a play's `roles`, or of a role's `dependencies`. It runs once on each host of a play, unless it is
    /// given otherwise.
    pub(super) fn listed_role(&mut self, node: &Node, outer: &Inherited) -> Option<Vec<Item>> {
        let mut inherited = self.descend(outer, node.at)?;
        self.inherit_vars(&mut inherited, node, false);
        let (mut name, mut params) = (None, Vec::new());
        if node.as_str().is_some() {
            name = Some(self.settled_in(
                outer,
                &Entry { key: "role".into(), at: node.at, value: node.clone() },
                TEXT,
            )?);
        }
        for entry in node.as_map().unwrap_or_default() {
            match &*entry.key {
                "role" | "name" if name.is_none() || &*entry.key == "role" => {
                    name = Some(self.settled_in(outer, entry, TEXT)?)
                }
                "name" => {}
                _ if self.inherit(&mut inherited, entry) => {}
                _ => params.push(entry.clone()),
            }
        }
        let name =
            self.checked(name.ok_or_else(|| node.expected("a role's name, or a mapping with `role`")))?;
        let params = self.task_variables(&Node { at: node.at, kind: Kind::Map(params.into()) });
        Arc::make_mut(&mut inherited.scope).params.push(params);

        let is_public = !outer.is_included;
        let mut role = RoleUse { name, at: node.at, entrances: Default::default(), is_public, mark: None };
        let folder = self.find_role(&role, outer)?;
        let mut given = node.to_json().as_object().cloned().unwrap_or_default();
        given.retain(|key, _| key != "role" && key != "name");
        let when = inherited.settings.when.clone();
        let is_same = |it: &&Listing| it.folder == folder && it.given == given;
        let is_repeat = self.play.listed_roles.iter().any(|it| is_same(&it));
        if is_repeat && !self.allows_duplicates(&folder, node.at, outer) {
            for earlier in self.play.listed_roles.iter().filter(is_same) {
                let mark = earlier.mark.as_ref().filter(|_| !when.starts_with(&earlier.when))?;
                inherited.settings.when.push(format!("{mark} is not defined"));
            }
        }
        // Whether an include runs is not known yet, so it stands in for no other use.
        if outer.is_included {
            return self.role(&role, inherited);
        }
        role.mark = (!when.is_empty()).then(|| format!("drover_ran_role_{params}"));
        let place = self.play.listed_roles.len();
        self.play.listed_roles.push(Listing { folder, given, when, mark: role.mark.clone() });
        let items = self.role(&role, inherited)?;
        // Nor does one that tags have emptied.
        if items.is_empty() {
            self.play.listed_roles.remove(place);
        }
        Some(items)
    }

    pub(super) fn role(&mut self, role: &RoleUse, mut inherited: Inherited) -> Option<Vec<Item>> {
        let folder = self.find_role(role, &inherited)?;
        let [tasks, handlers, vars, defaults] = std::array::from_fn(|part| {
            let entrance = role.entrances[part].as_deref();
            let path = self.role_file(&folder, PARTS[part], entrance.unwrap_or(MAIN));
            let is_folder = self.reader.kind(&folder.join(PARTS[part]).join(MAIN)) == Some(FileKind::Folder);
            match (entrance, &path) {
                (Some(entrance), None) => {
                    self.refuse(role.at, format!("the role has no file {}/{entrance}", PARTS[part]))
                }
                (None, None) if is_folder => {
                    self.refuse(role.at, format!("the role's {}/main must be a file", PARTS[part]))
                }
                _ => {}
            }
            path
        });
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        inherited.roles.push(Role { name, folder: folder.clone(), mark: role.mark.clone() });
        self.role_variables(&mut inherited, role, vars, defaults);
        let known = self.play.role_layers.len();
        let mut items = self.dependencies(&folder, role.at, &inherited);
        // It sees the variables of its dependencies, below its own. Those of a public role are in the play's already.
        for &(defaults, vars) in self.play.role_layers[known..].iter().rev().filter(|_| !role.is_public) {
            let scope = Arc::make_mut(&mut inherited.scope);
            scope.defaults.insert(0, defaults);
            scope.vars.insert(0, vars);
            inherited.role_layers += 1;
        }
        if let Some(path) = handlers.filter(|path| self.play.handler_files.insert(path.clone())) {
            let mut for_handlers = inherited.clone();
            (for_handlers.is_handler, for_handlers.is_included) = (true, false);
            for_handlers.notify.clear();
            for_handlers.settings.when.clear();
            let handlers = self.tasks_file(&path, role.at, &for_handlers).unwrap_or_default();
            self.play.handlers.push(handlers);
        }
        items.extend(tasks.and_then(|path| self.tasks_file(&path, role.at, &inherited)).unwrap_or_default());
        Some(items)
    }

    fn role_variables(
        &mut self,
        inherited: &mut Inherited,
        role: &RoleUse,
        vars: Option<PathBuf>,
        defaults: Option<PathBuf>,
    ) {
        let [vars, defaults] = [vars, defaults].map(|path| {
            let layer = path.and_then(|path| self.within(&path, role.at, Self::variables));
            self.add_layer(layer.unwrap_or_default())
        });
        let about = inherited.roles.last().into_iter().flat_map(|Role { name, folder, .. }| {
            [
                ("role_name", name.clone()),
                ("ansible_role_name", name.clone()),
                ("role_path", absolute(self.options, folder)),
            ]
        });
        let about: Layer = about.map(|(name, text)| (name.to_owned(), tree::fixed(&text))).collect();
        let about = self.add_layer(about);
        let scope = Arc::make_mut(&mut inherited.scope);
        scope.defaults.push(defaults);
        // Above the variables of the roles around it, and below those of blocks and tasks.
        scope.vars.insert(inherited.role_layers, vars);
        inherited.role_layers += 1;
        scope.params.push(about);
        self.play.role_layers.push((defaults, vars));
        if role.is_public
            && let Some(play) = self.world_mut().variables.plays.last_mut()
        {
            play.defaults.push(defaults);
            play.vars.push(vars);
        }
    }

    fn dependencies(&mut self, folder: &Path, at: Position, inherited: &Inherited) -> Vec<Item> {
        if self.role_file(folder, "meta", "argument_specs").is_some() {
            self.refuse(
                at,
                "the role has meta/argument_specs, and checking a role's arguments is not supported",
            );
        }
        let Some(path) = self.role_file(folder, "meta", MAIN) else { return Vec::new() };
        let read = |this: &mut Self, root: &Node| {
            let mut items = Vec::new();
            for entry in this.entries(root, "a mapping") {
                match &*entry.key {
                    "dependencies" => {
                        let listed = this.list(&entry.value, "roles").iter();
                        items.extend(
                            listed.flat_map(|node| this.listed_role(node, inherited).unwrap_or_default()),
                        );
                    }
                    "galaxy_info" | "allow_duplicates" => {}
                    key => this.refuse(entry.at, format!("`{key}` is not supported in a role's meta")),
                }
            }
            items
        };
        self.within(&path, at, read).unwrap_or_default()
    }

    fn allows_duplicates(&mut self, folder: &Path, at: Position, outer: &Inherited) -> bool {
        let read = |this: &mut Self, root: &Node| {
            let entry = root.as_map()?.iter().find(|entry| &*entry.key == "allow_duplicates")?;
            this.settled_in(outer, entry, TRUTH)
        };
        self.role_file(folder, "meta", MAIN).and_then(|path| self.within(&path, at, read)?).unwrap_or(false)
    }

    fn find_role(&mut self, role: &RoleUse, outer: &Inherited) -> Option<PathBuf> {
        let siblings = outer.roles.last().and_then(|role| role.folder.parent()).map(Path::to_owned);
        let folders =
            [self.play.folder.join("roles")].into_iter().chain(siblings).chain([self.play.folder.clone()]);
        let mut candidates = folders.map(|folder| tidy(&folder.join(&role.name)));
        let found = candidates.find(|path| self.reader.kind(path) == Some(FileKind::Folder));
        if found.is_none() {
            let roles = self.play.folder.join("roles");
            self.refuse(role.at, format!("there is no role `{}` in {}", role.name, roles.display()));
        }
        found
    }

    fn role_file(&self, folder: &Path, part: &str, name: &str) -> Option<PathBuf> {
        self.reader.first_file(
            [".yml", ".yaml", ".json", ""].map(|ending| folder.join(part).join(format!("{name}{ending}"))),
        )
    }
}
