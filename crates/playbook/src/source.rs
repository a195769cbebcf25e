//! What a plan holds for the evaluator. It is stored, so its serialized form is a format.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_inventory::Inventory;
use drover_model::{Blob, NodeIx};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::jinja::TemplateFile;
use crate::tree::{Layer, Tree};

pub(crate) const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) variables: Variables,
    pub(crate) definitions: Vec<Definition>,
    pub(crate) templates: BTreeMap<String, TemplateFile>,
    /// The files for `copy` and `script`, by path.
    pub(crate) files: BTreeMap<String, Blob>,
    /// For each play, the handlers that each name notifies.
    pub(crate) handlers: Vec<BTreeMap<String, Vec<u32>>>,
    /// Why a host that only a variable can name as a delegate cannot be reached.
    pub(crate) unusable: BTreeMap<String, String>,
    /// A node that is drover's own machine.
    pub(crate) local: Option<NodeIx>,
    /// Whether a `rescue` may look at the result of a task that registers nothing.
    pub(crate) reads_failed_result: bool,
    /// Results are made up, so they are not held to `until` and `failed_when`.
    pub(crate) simulated: bool,
}

/// All variables that are known before the run.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Variables {
    pub(crate) inventory: Arc<Inventory>,
    /// The extra variables, and magic ones such as `ansible_limit`.
    pub(crate) overriding: Layer,
    pub(crate) layers: Vec<Layer>,
    pub(crate) plays: Vec<Scope>,
}

/// Positions in [`Variables::layers`]. In each tier a later one wins.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Scope {
    /// Below the inventory.
    pub(crate) defaults: Vec<usize>,
    /// Above the inventory and facts.
    pub(crate) vars: Vec<usize>,
    /// Above `set_fact` and `register`.
    pub(crate) params: Vec<usize>,
}

/// One task as it was written, with what it inherits.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) play: usize,
    pub(crate) scope: Arc<Scope>,
    /// By its short name.
    pub(crate) action: String,
    /// By their own names, not their aliases.
    pub(crate) arguments: Layer,
    /// The files that its arguments may name: the path, or for an include the branch, by the name as written.
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) branches: BTreeMap<String, usize>,
    pub(crate) settings: Settings,
    pub(crate) register: Option<String>,
    /// A `rescue` would catch its failure.
    pub(crate) is_under_rescue: bool,
    /// Those of the names that it notifies which are templates.
    pub(crate) notify: Vec<Tree>,
    /// A variable that is set once the task has passed. It tells a role that is listed again, after a listing with a
    /// condition, where it has run already.
    pub(crate) mark: Option<String>,
    pub(crate) repeat: Option<Loop>,
    pub(crate) changed_when: Vec<String>,
    pub(crate) failed_when: Vec<String>,
    pub(crate) until: Vec<String>,
    /// The conditions of `assert`.
    pub(crate) that: Vec<String>,
    pub(crate) retries: Option<Tree>,
    pub(crate) delay: Option<Tree>,
}

/// The keywords that pass from a play, a role or a block to its tasks, and are evaluated for each host.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub(crate) when: Vec<String>,
    pub(crate) environment: Vec<Tree>,
    #[serde(rename = "become")]
    pub(crate) becomes: Option<Tree>,
    pub(crate) become_user: Option<Tree>,
    pub(crate) delegate_to: Option<Tree>,
    pub(crate) ignore_errors: Option<Tree>,
    pub(crate) ignore_unreachable: Option<Tree>,
    pub(crate) no_log: Option<Tree>,
    pub(crate) timeout: Option<Tree>,
    /// `connection: local`.
    pub(crate) local: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Loop {
    pub(crate) kind: LoopKind,
    pub(crate) items: Tree,
    pub(crate) variable: String,
    pub(crate) index_variable: Option<String>,
    pub(crate) label: Option<Tree>,
    pub(crate) pause: Option<Tree>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LoopKind {
    List,
    /// `with_items`, which flattens one level.
    Items,
    /// `with_dict`.
    Entries,
}

impl Loop {
    pub(crate) fn variables(&self, index: usize, item: &Json) -> Map<String, Json> {
        let own = [
            (self.variable.clone(), item.clone()),
            ("ansible_loop_var".to_owned(), self.variable.clone().into()),
        ];
        own.into_iter().chain(self.index_variable.clone().map(|name| (name, index.into()))).collect()
    }
}

pub(crate) fn not_packed(name: &str) -> String {
    format!("`{name}` is not among the files that were found for this task before the run")
}
