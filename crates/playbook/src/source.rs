//! What a plan holds for the evaluator. `stored` has its formats.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_helper::About;
use drover_inventory::{Inventory, Vars};
use drover_model::Secret;
use drover_model::playbook::Pace;
use indexmap::IndexSet;
use serde_json::Value as Json;

use crate::configuration::Configuration;
use crate::jinja::{self, json};
use crate::parents::{Inherited, Settings};
use crate::project::Home;
use crate::releases::Change;
use crate::tree::{Layer, SharedLayer, Tree};

pub(crate) struct Source {
    pub(crate) home: Home,
    pub(crate) setup: Arc<Setup>,
    pub(crate) variables: Variables,
    pub(crate) definitions: rpds::VectorSync<Arc<Definition>>,
    pub(crate) plugin_folders: Vec<PathBuf>,
    /// From the cache of facts, by host.
    pub(crate) facts: BTreeMap<String, Vars>,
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
    pub(crate) role_names: Vec<RoleNames>,
    pub(crate) plugin_folders: Vec<PathBuf>,
}

/// A role that a play lists, imports or includes, and all that it depends on.
#[derive(Clone)]
pub(crate) struct RoleNames {
    pub(crate) own: String,
    pub(crate) dependencies: Vec<String>,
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
    /// Those among `params` that the loop variables of the enclosing includes fill, the outermost first.
    pub(crate) loop_layers: Vec<usize>,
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
    /// It has those, or its conditions and items have `_task`.
    pub(crate) reads_own_results: bool,
    /// Its action is one that a single host carries out for all, such as `add_host`.
    pub(crate) is_for_all_hosts: bool,
    /// It is the play's own gathering of facts.
    pub(crate) is_implicit: bool,
    pub(crate) repeat: Option<Loop>,
    pub(crate) changed_when: Vec<Condition>,
    pub(crate) failed_when: Vec<Condition>,
    pub(crate) until: Vec<Condition>,
    /// The conditions of `assert`.
    pub(crate) that: Vec<Condition>,
    /// What the tasks of an include inherit.
    pub(crate) passed_on: Option<Box<Inherited>>,
    /// The tasks that an include was seen to bring in, when its file was read beforehand.
    pub(crate) included: Vec<crate::ListedTask>,
    /// Its name with its role's, if that is a template which each host may be shown to have filled in.
    pub(crate) templated_name: Option<String>,
}

/// The keywords that stand in for variables such as `ansible_user`, by those names. The last that is not omitted holds.
pub(crate) type Login = BTreeMap<String, Vec<Tree>>;

#[derive(Clone, PartialEq)]
pub(crate) enum Condition {
    /// YAML's own boolean.
    Written(bool),
    Expression(String),
}

#[derive(Clone)]
pub(crate) struct Loop {
    /// That of `with_LOOKUP`.
    pub(crate) lookup: Option<String>,
    pub(crate) items: Tree,
    /// By the keys of `loop_control`.
    pub(crate) control: Layer,
    pub(crate) break_when: Vec<Condition>,
}

/// What the run has added to one host's variables, on its way from a deployment to its retry.
pub(crate) struct SavedHostVars {
    pub(crate) variables: Vars,
    pub(crate) included: Layer,
    pub(crate) facts: Vars,
    pub(crate) has_few_facts: bool,
}

impl PlaySource {
    pub(crate) fn magic_layer(&self) -> usize {
        self.scope.params[0]
    }

    /// Its patterns, unless they have a template.
    pub(crate) fn written_hosts(&self) -> Option<Vec<String>> {
        json::names(&self.hosts.as_ref()?.literal()?)
    }
}

impl Definition {
    /// Whether its own `register` or conditions may read its result.
    pub(crate) fn keeps_result(&self) -> bool {
        self.register.is_some() || self.reads_own_results
    }

    pub(crate) fn has_templated_arguments(&self) -> bool {
        let defaults = self.settings.module_defaults.values().map(|(_, tree)| tree);
        self.arguments
            .values()
            .chain(&self.more_arguments)
            .chain(defaults)
            .any(|tree| tree.literal().is_none())
    }

    /// `value` gives that of a keyword. It is not asked for one that the task lacks.
    pub(crate) fn pace(
        &self,
        setup: &Setup,
        mut value: impl FnMut(&str, &[Tree]) -> jinja::Result<Option<Json>>,
    ) -> jinja::Result<Pace> {
        let mut value = |name| self.settings.keywords.get(name).map_or(Ok(None), |trees| value(name, trees));
        let is_true = |json: Option<Json>| json.as_ref().and_then(json::truth) == Some(true);
        let is_meta = self.action == "meta";
        let run_once = !is_meta && is_true(value("run_once")?);
        let is_always_fatal =
            self.settings.is_templated("any_errors_fatal") && !setup.follows(Change::TemplatedFatality);
        let throttle = value("throttle")?.as_ref().and_then(json::integer);
        Ok(Pace {
            once: run_once || self.is_for_all_hosts,
            shares_result: run_once || self.is_for_all_hosts && is_meta,
            fatal: is_always_fatal || is_true(value("any_errors_fatal")?),
            throttle: throttle.and_then(|count| u32::try_from(count).unwrap_or(u32::MAX).try_into().ok()),
        })
    }
}

impl From<&Condition> for Json {
    fn from(condition: &Condition) -> Self {
        match condition {
            Condition::Written(holds) => (*holds).into(),
            Condition::Expression(text) => text.as_str().into(),
        }
    }
}

impl std::fmt::Display for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Written(holds) => holds.fmt(f),
            Self::Expression(text) => text.fmt(f),
        }
    }
}

impl RoleNames {
    /// Adds them to the magic variables of a play.
    pub(crate) fn list_in<'a>(roles: impl IntoIterator<Item = &'a Self>, layer: &mut Layer) {
        let listed = |name: &str| {
            layer.get(name).and_then(Tree::literal).as_ref().and_then(json::names).unwrap_or_default()
        };
        let (mut own, mut dependencies) =
            (listed("role_names"), IndexSet::<_>::from_iter(listed("ansible_dependent_role_names")));
        for role in roles {
            own.push(role.own.clone());
            dependencies.extend(role.dependencies.iter().cloned());
        }
        let all = IndexSet::<_>::from_iter(dependencies.iter().chain(&own).cloned());
        let lists = [
            ("role_names", Json::from(own.clone())),
            ("ansible_play_role_names", own.into()),
            ("ansible_dependent_role_names", dependencies.into_iter().collect()),
            ("ansible_role_names", all.into_iter().collect()),
        ];
        layer.extend(lists.map(|(name, list)| (name.to_owned(), crate::tree::fixed(list))));
    }
}

impl Part {
    /// Renumbers its own layers, for a source that has `count` before them.
    pub(crate) fn follow(&mut self, count: usize) {
        let first = self.first_layer;
        let shift =
            |layer: &mut usize| *layer = if *layer >= first { *layer - first + count } else { *layer };
        let shift_scope = |Scope { defaults, vars, params, loop_layers }: &mut Scope| {
            [defaults, vars, params, loop_layers].into_iter().flatten().for_each(shift)
        };
        shift_scope(&mut self.public);
        for definition in &mut self.definitions {
            shift_scope(Arc::make_mut(&mut definition.scope));
            definition.passed_on.iter_mut().flat_map(|it| it.layers_mut()).for_each(shift);
        }
    }
}
