//! What a plan holds for the evaluator. `stored` has its formats.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_inventory::{Inventory, Vars};
use drover_jinja::{self as jinja, json};
use drover_model::playbook::Pace;
use drover_project::releases::Change;
use drover_project::{Home, Setup};
use indexmap::IndexSet;
use serde_json::Value as Json;

use crate::parents::{Inherited, Settings};
use crate::tree::{Layer, SharedLayer, Tree};

pub struct Source {
    pub home: Home,
    pub setup: Arc<Setup>,
    pub variables: Variables,
    pub definitions: rpds::VectorSync<Arc<Definition>>,
    pub plugin_folders: Vec<PathBuf>,
    /// From the cache of facts, by host.
    pub facts: BTreeMap<String, Vars>,
    /// What it was compiled from, if that is known.
    pub selection: Option<drover_project::Selection>,
}

/// What an include adds to it. Its layers were numbered from `first_layer` on, and may come to lie further back.
pub struct Part {
    pub first_layer: usize,
    pub layers: Vec<SharedLayer>,
    pub definitions: Vec<Definition>,
    /// What its public roles add to the play's variables.
    pub public: Scope,
    pub role_names: Vec<RoleNames>,
    pub plugin_folders: Vec<PathBuf>,
}

/// A role that a play lists, imports or includes, and all that it depends on.
#[derive(Clone)]
pub struct RoleNames {
    pub own: String,
    pub dependencies: Vec<String>,
}

/// All variables that are known before the run.
#[derive(Clone, Default)]
pub struct Variables {
    pub inventory: Arc<Inventory>,
    /// The extra variables, and magic ones such as `ansible_limit`.
    pub overriding: SharedLayer,
    pub layers: rpds::VectorSync<SharedLayer>,
    pub plays: rpds::VectorSync<Arc<PlaySource>>,
}

#[derive(Clone, Default)]
pub struct PlaySource {
    /// That of its playbook.
    pub folder: PathBuf,
    pub scope: Scope,
    /// The entries of `vars_files` that are read during the run, each with the layer that it fills.
    pub chosen_files: Vec<(usize, Tree)>,
    pub hosts: Option<Tree>,
    pub order: Option<Tree>,
    pub serial: Option<Tree>,
    /// How its hosts are reached, unless a task says otherwise.
    pub login: Login,
}

/// Positions in [`Variables::layers`]. In each tier a later one wins.
#[derive(Clone, Default)]
pub struct Scope {
    /// Below the inventory.
    pub defaults: Vec<usize>,
    /// Above the inventory and facts.
    pub vars: Vec<usize>,
    /// Above `set_fact` and `register`.
    pub params: Vec<usize>,
    /// Those among `params` that the loop variables of the enclosing includes fill, the outermost first.
    pub loop_layers: Vec<usize>,
    /// How many of the last `vars` come from blocks and the task, and of the last `params` from includes. Ansible never
    /// merges the mappings of these with each other.
    pub nested: (usize, usize),
}

/// Who carries an action out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Route {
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
pub struct Definition {
    /// Empty if it has none.
    pub name: String,
    pub play: usize,
    pub scope: Arc<Scope>,
    /// One of ansible-core's has its short name.
    pub action: String,
    /// None if it is written under that name.
    pub written_action: Option<String>,
    pub route: Route,
    pub arguments: Layer,
    /// Templates that give further arguments, which those above outrank.
    pub more_arguments: Vec<Tree>,
    /// Where its files are looked for, before the play's own folder.
    pub search_path: Vec<PathBuf>,
    pub settings: Settings,
    /// Format 2 does not keep them.
    pub tags: Vec<String>,
    pub register: Option<String>,
    /// `register` as a mapping, with each expression as a template.
    pub projections: Layer,
    /// It has those, or its conditions and items have `_task`.
    pub reads_own_results: bool,
    /// Its action is one that a single host carries out for all, such as `add_host`.
    pub is_for_all_hosts: bool,
    /// It is the play's own gathering of facts.
    pub is_implicit: bool,
    pub repeat: Option<Loop>,
    pub changed_when: Vec<Condition>,
    pub failed_when: Vec<Condition>,
    pub until: Vec<Condition>,
    /// The conditions of `assert`.
    pub that: Vec<Condition>,
    /// What the tasks of an include inherit.
    pub passed_on: Option<Box<Inherited>>,
    /// The tasks that an include was seen to bring in, when its file was read beforehand.
    pub included: Vec<crate::listed::ListedTask>,
    /// Its name with its role's, if that is a template which each host may be shown to have filled in.
    pub templated_name: Option<String>,
}

/// The keywords that stand in for variables such as `ansible_user`, by those names. The last that is not omitted holds.
pub(crate) type Login = BTreeMap<String, Vec<Tree>>;

#[derive(Clone, PartialEq)]
pub enum Condition {
    /// YAML's own boolean.
    Written(bool),
    Expression(String),
}

#[derive(Clone)]
pub struct Loop {
    /// That of `with_LOOKUP`.
    pub lookup: Option<String>,
    pub items: Tree,
    /// By the keys of `loop_control`.
    pub control: Layer,
    pub break_when: Vec<Condition>,
}

/// What the run has added to one host's variables, on its way from a deployment to its retry.
pub struct SavedHostVars {
    pub variables: Vars,
    pub included: Layer,
    pub facts: Vars,
    pub has_few_facts: bool,
}

impl PlaySource {
    pub(crate) fn magic_layer(&self) -> usize {
        self.scope.params[0]
    }

    /// Its patterns, unless they have a template.
    pub fn written_hosts(&self) -> Option<Vec<String>> {
        json::names(&self.hosts.as_ref()?.literal()?)
    }
}

impl Definition {
    pub fn written_action(&self) -> &str {
        self.written_action.as_ref().unwrap_or(&self.action)
    }

    /// Whether its own `register` or conditions may read its result.
    pub fn keeps_result(&self) -> bool {
        self.register.is_some() || self.reads_own_results
    }

    pub fn has_templated_arguments(&self) -> bool {
        let defaults = self.settings.module_defaults.values().map(|(_, tree)| tree);
        self.arguments
            .values()
            .chain(&self.more_arguments)
            .chain(defaults)
            .any(|tree| tree.literal().is_none())
    }

    /// `value` gives that of a keyword. It is not asked for one that the task lacks.
    pub fn pace(
        &self,
        setup: &Setup,
        mut value: impl FnMut(&str, &[Tree]) -> jinja::Result<Option<Json>>,
    ) -> jinja::Result<Pace> {
        let mut value = |name| self.settings.keywords.get(name).map_or(Ok(None), |trees| value(name, trees));
        let is_true = |json: Option<Json>| json.as_ref().and_then(json::truth) == Some(true);
        let is_meta = self.action == "meta";
        let run_once = match if is_meta { None } else { value("run_once")? } {
            // Ansible would run the task on the first host alone.
            Some(json) if json.is_string() && json::truth(&json) == Some(false) => {
                return Err(format!(
                    "`run_once` is the text {json}, which Ansible takes for true; add `| bool`"
                )
                .into());
            }
            json => is_true(json),
        };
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
    pub fn list_in<'a>(roles: impl IntoIterator<Item = &'a Self>, layer: &mut Layer) {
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
    pub fn follow(&mut self, count: usize) {
        let first = self.first_layer;
        let shift =
            |layer: &mut usize| *layer = if *layer >= first { *layer - first + count } else { *layer };
        let shift_scope = |Scope { defaults, vars, params, loop_layers, .. }: &mut Scope| {
            [defaults, vars, params, loop_layers].into_iter().flatten().for_each(shift)
        };
        shift_scope(&mut self.public);
        for definition in &mut self.definitions {
            shift_scope(Arc::make_mut(&mut definition.scope));
            definition.passed_on.iter_mut().flat_map(|it| it.layers_mut()).for_each(shift);
        }
    }
}
