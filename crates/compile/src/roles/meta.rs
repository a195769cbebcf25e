//! A role's `meta`: its dependencies, and what it asks of its arguments.

use drover_inventory::yaml::{Entry, Kind, Node};
use drover_variables::keywords::Place;
use drover_variables::parents::Inherited;

use super::{Loaded, MAIN, RoleUse};
use crate::Compiler;
use crate::argument_specs::ArgumentCheck;
use crate::layout::Item;
use crate::values::TRUTH;

#[derive(Default)]
pub(super) struct Meta {
    pub(super) dependencies: Loaded,
    pub(super) allows_duplicates: bool,
    pub(super) argument_specs: Option<Node>,
}

impl Compiler {
    pub(super) fn read_meta(
        &mut self,
        root: &Node,
        role: &RoleUse,
        inherited: &mut Inherited,
        meta: &mut Meta,
    ) {
        let mut entries = Vec::from_iter(self.entries(root, "a mapping"));
        entries.sort_by_key(|entry| &*entry.key != "collections");
        for entry in entries {
            match &*entry.key {
                "dependencies" => {
                    for node in self.list(&entry.value, "roles") {
                        let node = galaxys_as_plain(node);
                        let loaded =
                            self.listed_role(&node, inherited, role.import.as_ref()).unwrap_or_default();
                        meta.dependencies.append(loaded);
                    }
                    inherited.dependencies.clone_from(&meta.dependencies.exports);
                }
                "collections" => {
                    let own = std::mem::take(&mut inherited.settings.collections);
                    self.inherit(inherited, entry, Place::Role);
                    inherited.settings.collections.splice(..0, own);
                }
                "allow_duplicates" => {
                    meta.allows_duplicates = self.settled_in(inherited, entry, TRUTH).unwrap_or(false)
                }
                "argument_specs" => meta.argument_specs = Some(entry.value.clone()),
                // As in Ansible, a task's keywords are allowed here, and do nothing.
                key if key == "galaxy_info" || self.inherit(&mut inherited.clone(), entry, Place::Role) => {}
                key => self.refuse(entry.at, format!("`{key}` is no key of a role's meta")),
            }
        }
    }

    /// The task that holds the role's variables to its `argument_specs`.
    pub(super) fn argument_check(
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
        let description = spec
            .get("short_description")
            .and_then(Node::as_str)
            .map(|text| format!(" - {text}"))
            .unwrap_or_default();
        let check = ArgumentCheck {
            at: role.at,
            title: format!("'{entrance}'{description}"),
            options: spec.get("options"),
            given: role.params.clone(),
            context: ["role", &own.name, entrance],
            path: &own.folder,
        };
        let mut inherited = inherited.clone();
        inherited.tags.push("always".to_owned());
        self.draft_argument_check(check, &inherited)
    }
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
