//! What a plan holds for the evaluator. `stored` has its formats.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use drover_helper::About;
use drover_inventory::{Inventory, Vars};
use drover_model::Secret;
use serde::Serialize;

use crate::configuration::Configuration;
use crate::project::Home;
use crate::tree::{Layer, SharedLayer, Tree};

pub(crate) struct Source {
    pub(crate) home: Home,
    pub(crate) setup: Arc<Setup>,
    pub(crate) variables: Variables,
    pub(crate) definitions: rpds::VectorSync<Arc<Definition>>,
    pub(crate) plugin_folders: Vec<PathBuf>,
    /// From the cache of facts, by host.
    pub(crate) facts: BTreeMap<String, Vars>,
    /// Whether a `rescue` may look at the result of a task that registers nothing.
    pub(crate) reads_failed_result: bool,
    /// What it was compiled from, if that is known.
    pub(crate) selection: Option<crate::Selection>,
}

/// What an include adds to it. Its layers were numbered from `first_layer` on, and may come to lie further back.
pub(crate) struct Part {
    pub(crate) first_layer: usize,
    pub(crate) layers: Vec<SharedLayer>,
    pub(crate) definitions: Vec<Definition>,
    /// What its public roles add to the play's variables.
    pub(crate) public: Scope,
    pub(crate) plugin_folders: Vec<PathBuf>,
}

/// How the playbook was asked to run.
#[derive(Clone, Default)]
pub(crate) struct Setup {
    pub(crate) configuration: Configuration,
    /// For the helper: the `ANSIBLE_*` variables, and the passwords of Vault.
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) vault: Vec<Secret>,
    pub(crate) ssh_password: Option<Secret>,
    pub(crate) become_password: Option<Secret>,
    pub(crate) inventories: Vec<PathBuf>,
    pub(crate) limit: Option<String>,
    pub(crate) tags: Vec<String>,
    pub(crate) skip_tags: Vec<String>,
    pub(crate) is_check: bool,
    pub(crate) shows_diffs: bool,
    pub(crate) verbosity: u32,
    /// Results are made up, so they are not held to `until` and `failed_when`.
    pub(crate) simulated: bool,
    /// Whether it is stored under a key.
    pub(crate) keeps_secrets: bool,
    /// The ansible-core that it was accepted with.
    pub(crate) ansible: Option<About>,
}

/// All variables that are known before the run.
#[derive(Clone, Default)]
pub(crate) struct Variables {
    pub(crate) inventory: Arc<Inventory>,
    /// The extra variables, and magic ones such as `ansible_limit`.
    pub(crate) overriding: SharedLayer,
    pub(crate) layers: rpds::VectorSync<SharedLayer>,
    pub(crate) plays: rpds::VectorSync<Arc<PlaySource>>,
}

#[derive(Clone, Default)]
pub(crate) struct PlaySource {
    /// That of its playbook.
    pub(crate) folder: PathBuf,
    pub(crate) scope: Scope,
    /// The entries of `vars_files` that are read during the run, each with the layer that it fills.
    pub(crate) chosen_files: Vec<(usize, Tree)>,
    pub(crate) hosts: Option<Tree>,
    pub(crate) order: Option<Tree>,
    pub(crate) serial: Option<Tree>,
    /// How its hosts are reached, unless a task says otherwise.
    pub(crate) login: Login,
}

/// Positions in [`Variables::layers`]. In each tier a later one wins.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// Below the inventory.
    pub(crate) defaults: Vec<usize>,
    /// Above the inventory and facts.
    pub(crate) vars: Vec<usize>,
    /// Above `set_fact` and `register`.
    pub(crate) params: Vec<usize>,
}

/// Who carries an action out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Route {
    /// drover has an action of this name, though ansible-core's may have to stand in for it.
    #[default]
    Native,
    Module,
    Plugin,
    /// Its name is a template.
    Late,
}

/// One task as it was written, with what it inherits.
#[derive(Clone, Default)]
pub(crate) struct Definition {
    /// Empty if it has none.
    pub(crate) name: String,
    pub(crate) play: usize,
    pub(crate) scope: Arc<Scope>,
    /// One of ansible-core's has its short name.
    pub(crate) action: String,
    pub(crate) route: Route,
    pub(crate) arguments: Layer,
    /// Templates that give further arguments, which those above outrank.
    pub(crate) more_arguments: Vec<Tree>,
    /// Where its files are looked for, before the play's own folder.
    pub(crate) search_path: Vec<PathBuf>,
    pub(crate) settings: Settings,
    pub(crate) register: Option<String>,
    /// `register` as a mapping, with each expression as a template.
    pub(crate) projections: Layer,
    /// It has those, or names `_task`.
    pub(crate) reads_own_results: bool,
    /// A `rescue` would catch its failure.
    pub(crate) is_under_rescue: bool,
    /// It is the play's own gathering of facts.
    pub(crate) is_implicit: bool,
    pub(crate) repeat: Option<Loop>,
    pub(crate) changed_when: Vec<String>,
    pub(crate) failed_when: Vec<String>,
    pub(crate) until: Vec<String>,
    /// The conditions of `assert`.
    pub(crate) that: Vec<String>,
    pub(crate) retries: Option<Tree>,
    pub(crate) delay: Option<Tree>,
    pub(crate) background: Option<Tree>,
    pub(crate) poll: Option<Tree>,
    /// The names in an include's own `vars`.
    pub(crate) own_names: Vec<String>,
    /// What the tasks of an include inherit.
    pub(crate) heritage: Option<Box<Inherited>>,
    /// The tasks that an include was seen to bring in, when its file was read beforehand.
    pub(crate) included: Vec<crate::ListedTask>,
    /// Its name with its role's, if that is a template which each host may be shown to have filled in.
    pub(crate) templated_name: Option<String>,
}

/// The keywords that pass from a play, a role or a block to its tasks, and are evaluated for each host.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Settings {
    pub(crate) when: Vec<String>,
    pub(crate) environment: Vec<Tree>,
    pub(crate) login: Login,
    /// By keyword, such as `ignore_errors`. The last that is not omitted holds.
    pub(crate) keywords: BTreeMap<String, Vec<Tree>>,
    pub(crate) notify: Vec<Tree>,
    pub(crate) collections: Vec<String>,
    /// By the name of an action or of a group, each with the actions that this stands for.
    pub(crate) module_defaults: indexmap::IndexMap<String, (Vec<String>, Tree)>,
}

/// The keywords that stand in for variables such as `ansible_user`, by those names. The last that is not omitted holds.
pub(crate) type Login = BTreeMap<String, Vec<Tree>>;

/// All that a task gets from around it.
#[derive(Clone, Default)]
pub(crate) struct Inherited {
    pub(crate) settings: Settings,
    pub(crate) tags: Vec<String>,
    pub(crate) fatal: bool,
    pub(crate) once: bool,
    pub(crate) throttle: Option<NonZeroU32>,
    /// The enclosing roles, the innermost last.
    pub(crate) roles: Vec<Role>,
    /// Layers: the defaults and the variables of all that the innermost role depends on.
    pub(crate) dependencies: Vec<[usize; 2]>,
    /// Layers: the `vars` of blocks, imports and the task, and those of includes.
    pub(crate) vars: Vec<usize>,
    pub(crate) params: Vec<usize>,
    /// Those of the enclosing files, the innermost last.
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) includes: usize,
    pub(crate) is_handler: bool,
    pub(crate) is_under_rescue: bool,
    pub(crate) depth: usize,
    /// A host may never get here.
    pub(crate) is_conditional: bool,
}

#[derive(Clone)]
pub(crate) struct Role {
    pub(crate) name: String,
    pub(crate) folder: PathBuf,
    /// Layers: its `defaults` and `vars`, the `vars` and the parameters of its listing, and its magic variables.
    pub(crate) layers: [usize; 5],
}

#[derive(Clone, Serialize)]
pub(crate) struct Loop {
    /// That of `with_LOOKUP`.
    pub(crate) lookup: Option<String>,
    pub(crate) items: Tree,
    /// By the keys of `loop_control`.
    pub(crate) control: Layer,
    pub(crate) break_when: Vec<String>,
}

/// What the run has added to one host's variables, on its way from a deployment to its retry.
pub(crate) struct SavedHostVars {
    pub(crate) variables: Vars,
    pub(crate) included: Layer,
    pub(crate) facts: Vars,
    pub(crate) has_few_facts: bool,
}

impl Definition {
    /// Whether its own `register` or conditions may read its result.
    pub(crate) fn keeps_result(&self) -> bool {
        self.register.is_some() || self.reads_own_results
    }
}

impl Settings {
    /// Whether `no_log` may hold.
    pub(crate) fn may_hide(&self) -> bool {
        let trees = self.keywords.get("no_log");
        trees.is_some_and(|trees| trees.last().and_then(Tree::literal) != Some(false.into()))
    }
}

impl Inherited {
    /// Ansible's order of precedence among roles, blocks and includes.
    pub(crate) fn scope(&self) -> Scope {
        let of_roles = |layer: usize| self.roles.iter().map(move |role| role.layers[layer]);
        let (own, outer) = self.roles.split_last().unzip();
        let outer = outer.unwrap_or_default().iter().flat_map(|role| [role.layers[2], role.layers[1]]);
        let own_vars = own.into_iter().flat_map(|role| [role.layers[1], role.layers[2]]);
        Scope {
            defaults: self.dependencies.iter().map(|[defaults, _]| *defaults).chain(of_roles(0)).collect(),
            vars: outer
                .chain(self.dependencies.iter().map(|[_, vars]| *vars))
                .chain(own_vars)
                .chain(self.vars.iter().copied())
                .collect(),
            params: of_roles(3)
                .chain(self.params.iter().copied())
                .chain(own.map(|role| role.layers[4]))
                .collect(),
        }
    }
}

impl Part {
    /// Renumbers its own layers, for a source that has `count` before them.
    pub(crate) fn follow(&mut self, count: usize) {
        let first = self.first_layer;
        let shift =
            |layer: &mut usize| *layer = if *layer >= first { *layer - first + count } else { *layer };
        let shift_scope = |Scope { defaults, vars, params }: &mut Scope| {
            [defaults, vars, params].into_iter().flatten().for_each(shift)
        };
        shift_scope(&mut self.public);
        for definition in &mut self.definitions {
            shift_scope(Arc::make_mut(&mut definition.scope));
            if let Some(Inherited { roles, dependencies, vars, params, .. }) =
                definition.heritage.as_deref_mut()
            {
                let of_roles = roles.iter_mut().flat_map(|role| &mut role.layers);
                of_roles.chain(dependencies.iter_mut().flatten()).chain(vars).chain(params).for_each(shift);
            }
        }
    }
}
