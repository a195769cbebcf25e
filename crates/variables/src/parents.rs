//! What a task gets from its chain of parents: its play, and the roles, blocks, imports and includes around it.
//!
//! The compiler adds to it on the way in. It gives the order of a task's keywords and of its layers of variables, which
//! `context` then ranks among the host's own.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_project::Setup;
use indexmap::IndexMap;

use crate::keywords::{Inheritance, Keyword, Place};
use crate::source::{Condition, Login, Scope};
use crate::tree::Tree;

#[derive(Clone, Default)]
pub struct Inherited {
    pub settings: Settings,
    /// The parts of `settings` that are written on the play, and on the entries that list roles.
    pub of_play: Arc<Settings>,
    pub of_entries: Arc<Settings>,
    /// Ansible loads a role's imports before it puts the role below the task that brings it in. So the handlers of a
    /// role that is imported here get these, which lack the keywords of that task and its parents.
    pub for_imported_handlers: Option<Settings>,
    pub tags: Vec<String>,
    /// The enclosing roles, the innermost last.
    pub roles: Vec<Role>,
    /// The layers of all that the innermost role depends on.
    pub dependencies: Vec<Exports>,
    /// Layers: the `vars` of blocks, imports and the task.
    pub vars: Vec<usize>,
    /// Layers: what includes pass on. Their loop variables fill those in `loop_layers`.
    pub params: Vec<usize>,
    pub loop_layers: Vec<usize>,
    /// Those of the enclosing files, the innermost last.
    pub folders: Vec<PathBuf>,
    pub includes: usize,
    pub is_handler: bool,
    pub depth: usize,
    /// A host may never get here.
    pub is_conditional: bool,
}

/// The keywords that are evaluated during the run.
#[derive(Clone, Default)]
pub struct Settings {
    pub when: Vec<Condition>,
    /// By name, the outermost first. Where the nearest holds, that is the last which is not omitted.
    pub keywords: BTreeMap<String, Vec<Tree>>,
    pub collections: Vec<String>,
    /// By the name of an action or of a group, each with the actions that this stands for.
    pub module_defaults: IndexMap<String, (Vec<String>, Tree)>,
}

#[derive(Clone)]
pub struct Role {
    pub name: String,
    pub folder: PathBuf,
    pub exports: Exports,
    /// Layers: the `vars` and the parameters of its entry, and its magic variables.
    pub entry_vars: usize,
    pub params: usize,
    pub magic: usize,
    /// A task has imported or included it.
    pub is_from_task: bool,
    /// Its identity, if a host that has run it does not run it again.
    pub once: Option<u64>,
}

/// The layers of a role's own files.
#[derive(Clone, Copy)]
pub struct Exports {
    pub defaults: usize,
    pub vars: usize,
}

impl Settings {
    /// Adds the value that a keyword has one level further in.
    pub fn set(&mut self, name: &str, tree: Tree) {
        let trees = self.keywords.entry(name.to_owned()).or_default();
        // Only a template can be omitted, and let an outer value hold.
        if tree.literal().is_some()
            && Keyword::find(name).is_some_and(|it| it.inheritance != Inheritance::All)
        {
            trees.clear();
        }
        trees.push(tree);
    }

    /// Adds all that `inner` has.
    pub fn extend(&mut self, inner: Self) {
        self.when.extend(inner.when);
        for (name, trees) in inner.keywords {
            trees.into_iter().for_each(|tree| self.set(&name, tree));
        }
        self.module_defaults.extend(inner.module_defaults);
    }

    #[must_use]
    pub fn followed_by(&self, inner: &Self) -> Self {
        let mut both = self.clone();
        both.extend(inner.clone());
        both
    }

    pub fn is_templated(&self, name: &str) -> bool {
        self.keywords.get(name).is_some_and(|trees| trees.iter().any(|tree| tree.literal().is_none()))
    }

    /// Whether `no_log` may hold.
    pub fn may_hide(&self) -> bool {
        let trees = self.keywords.get("no_log");
        trees.is_some_and(|trees| trees.last().and_then(Tree::literal) != Some(false.into()))
    }

    pub fn login(&self) -> Login {
        let by_variable = |(name, trees): (&String, &Vec<Tree>)| {
            Some((Keyword::find(name)?.variable?.to_owned(), trees.clone()))
        };
        self.keywords.iter().filter_map(by_variable).collect()
    }
}

impl Inherited {
    /// Adds the keywords that are written one level further in, at that place.
    pub fn add(&mut self, place: Place, own: Settings) {
        match place {
            Place::Play => Arc::make_mut(&mut self.of_play).extend(own.clone()),
            Place::Role => Arc::make_mut(&mut self.of_entries).extend(own.clone()),
            _ => self.for_imported_handlers.iter_mut().for_each(|settings| settings.extend(own.clone())),
        }
        self.settings.extend(own);
    }

    /// What lies one level further in gets of it.
    pub fn passed_on(&self) -> Self {
        let mut inner = Self { depth: self.depth + 1, ..self.clone() };
        for settings in [&mut inner.settings].into_iter().chain(&mut inner.for_imported_handlers) {
            settings
                .keywords
                .retain(|name, _| Keyword::find(name).is_some_and(|it| it.inheritance != Inheritance::Own));
        }
        inner
    }

    /// Ansible's order of precedence among roles, blocks and includes.
    pub fn scope(&self) -> Scope {
        let (own, outer) = self.roles.split_last().unzip();
        let exports = self.dependencies.iter().chain(self.roles.iter().map(|role| &role.exports));
        let of_outer_roles =
            outer.unwrap_or_default().iter().flat_map(|role| [role.entry_vars, role.exports.vars]);
        let of_own_role = own.into_iter().flat_map(|role| [role.exports.vars, role.entry_vars]);
        let of_roles = of_outer_roles.chain(self.dependencies.iter().map(|it| it.vars)).chain(of_own_role);
        let params = self.roles.iter().map(|role| role.params).chain(self.params.iter().copied());
        Scope {
            defaults: exports.map(|it| it.defaults).collect(),
            vars: of_roles.chain(self.vars.iter().copied()).collect(),
            params: params.chain(own.map(|role| role.magic)).collect(),
            loop_layers: self.loop_layers.clone(),
            nested: (self.vars.len(), self.params.len() + own.iter().len()),
        }
    }

    /// Where a task's lookups and actions look for files: in its roles, and then in the folder of its own file.
    pub fn search_path(&self, own_folder: Option<PathBuf>) -> Vec<PathBuf> {
        self.roles.iter().rev().map(|role| role.folder.clone()).chain(own_folder).collect()
    }

    /// The roles whose tasks have imported or included another on the way here, the innermost first.
    pub fn parent_roles(&self) -> impl Iterator<Item = &Role> {
        self.roles.windows(2).rev().filter(|pair| pair[1].is_from_task).map(|pair| &pair[0])
    }

    pub(crate) fn layers_mut(&mut self) -> impl Iterator<Item = &mut usize> {
        let of_roles =
            self.roles.iter_mut().flat_map(|Role { exports, entry_vars, params, magic, .. }| {
                [&mut exports.defaults, &mut exports.vars, entry_vars, params, magic]
            });
        let of_dependencies = self.dependencies.iter_mut().flat_map(|it| [&mut it.defaults, &mut it.vars]);
        of_roles
            .chain(of_dependencies)
            .chain(&mut self.vars)
            .chain(&mut self.params)
            .chain(&mut self.loop_layers)
    }

    /// Whether `--tags` and `--skip-tags` let the task run.
    pub fn is_selected(&self, setup: &Setup) -> bool {
        self.is_handler || setup.selects(&self.tags)
    }
}
