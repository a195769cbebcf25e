//! From a playbook's files to a plan, and from an included file to a part of one. It goes on after a problem, in order
//! to find all the others.

mod action;
mod argument_specs;
mod arguments;
pub mod batching;
mod bounds;
mod callbacks;
mod includes;
mod keywords;
mod layout;
mod mistakes;
mod play;
mod play_keywords;
mod play_variables;
mod playbooks;
mod problems;
mod roles;
mod rollout;
mod setup;
mod task;
mod terms;
mod values;
mod whole;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use drover_inventory::SourceError;
use drover_inventory::yaml::Node;
use drover_jinja::Value;
use drover_project::{AdHoc, Options, Prompt, Selection};
use drover_variables::context::{Context, Io, View};
use drover_variables::parents::Inherited;
use drover_variables::source::{Definition, PlaySource};
use drover_variables::tree::Layer;
use drover_variables::world::World;

pub use self::action::{Resolved, resolve};
pub use self::includes::{Compiled as CompiledPart, Request, part};
use self::play::PlayState;
pub use self::problems::Problems;
pub use self::whole::{Compiled, compile};

/// Whether a document is a playbook, and not a request or a list of requests.
pub fn is_playbook(document: &Node) -> bool {
    let is_request = |item: &Node| ["method", "args", "respond_to"].iter().any(|key| item.get(key).is_some());
    document.as_list().is_some_and(|items| !items.is_empty() && !items.iter().any(is_request))
}

struct Compiler {
    world: Arc<World>,
    mode: Mode,
    problems: Vec<SourceError>,
    warnings: Vec<SourceError>,
    /// The files being read, the innermost last.
    open_files: Vec<PathBuf>,
    /// How many tasks and files have been read, each as often as it is imported.
    effort: values::Effort,
    play: PlayState,
    definitions: Vec<Definition>,
    /// The variables that tasks so far will set.
    unknowable: Arc<HashSet<String>>,
    resolved: HashMap<(String, Vec<String>), Option<Resolved>>,
    /// `--start-at-task`, until a task of that name has come.
    awaited_task: Option<regex::Regex>,
    /// How many conditions the outermost `import_playbook` with any has. Only those decide whether facts are gathered.
    conditions_for_facts: usize,
    /// The loop variables of the includes that lead to the file, each with the layer that they fill.
    loops: Vec<(usize, Vec<(String, Value)>)>,
    seen: Seen,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Whole,
    /// Only what needs neither the daemon's inventory nor its ansible-core is held against the playbook.
    ForADaemon,
    /// It reads an included file beforehand, only to find its problems.
    Preview,
    Part,
}

/// What has been noticed on the way, in previews too.
#[derive(Default)]
struct Seen {
    tags: BTreeSet<String>,
    previewed: HashSet<String>,
    /// An include whose file only the run can tell.
    has_unknown_tasks: bool,
    /// A template or a plugin that may read any variable of any host.
    has_unknown_reader: bool,
    changes_inventory: bool,
    has_secrets: bool,
    /// A template was evaluated now, for all hosts alike. It may have read an include's loop variables.
    has_settled_a_template: bool,
}

impl Compiler {
    fn new(world: World, mode: Mode) -> Self {
        Self {
            world: Arc::new(world),
            mode,
            problems: Vec::new(),
            warnings: Vec::new(),
            open_files: Vec::new(),
            effort: values::Effort::default(),
            play: PlayState::default(),
            definitions: Vec::new(),
            unknowable: Arc::default(),
            resolved: HashMap::new(),
            awaited_task: None,
            conditions_for_facts: 0,
            loops: Vec::new(),
            seen: Seen::default(),
        }
    }

    fn world_mut(&mut self) -> &mut World {
        Arc::make_mut(&mut self.world)
    }

    fn play_source(&mut self) -> &mut PlaySource {
        let play = self.play.index;
        Arc::make_mut(&mut self.world_mut().variables.plays[play])
    }

    fn add_layer(&mut self, layer: Layer) -> usize {
        let layers = &mut self.world_mut().variables.layers;
        layers.push_back_mut(Arc::new(layer.into()));
        layers.len() - 1
    }

    fn flag(&self, setting: &str) -> Option<bool> {
        self.world.setup.configuration.flag(setting)
    }

    /// Whether what only ansible-core can do will be done.
    fn has_ansible(&self) -> bool {
        self.world.project.helper.is_some() || self.mode == Mode::ForADaemon
    }

    /// The run will set this variable, so what depends on it cannot be worked out now.
    fn note_unknowable(&mut self, name: &str) {
        Arc::make_mut(&mut self.unknowable).insert(name.to_owned());
    }

    /// The variables of the current play, as far as they are known now.
    fn context(&self, host: Option<&Arc<str>>, inherited: Option<&Inherited>, io: Io) -> Context {
        let (play, scope) = (
            self.world.variables.plays.get(self.play.index).map(|_| self.play.index),
            inherited.map(|it| it.scope().into()),
        );
        let view = View {
            host: host.cloned(),
            play,
            scope,
            loops: self.loops.clone(),
            unknowable: Some(Arc::clone(&self.unknowable)),
            ..View::default()
        };
        Context::new(&self.world, view, io)
    }
}
