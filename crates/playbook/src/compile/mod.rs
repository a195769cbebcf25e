//! From a playbook's files to a plan. It goes on after a problem, in order to find all the others.

mod action;
mod attachments;
mod batches;
mod includes;
mod keywords;
mod layout;
mod nodes;
mod play;
mod reader;
mod roles;
mod task;
mod values;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::yaml::Node;
use drover_inventory::{Files, Inventory, SourceError, Vars};
use drover_model::playbook::{self, Batch, Play, Playbook};
use drover_model::{Blob, MASTER, NodeIx, Plan, Program, Reporting};
use serde_json::json;

use self::layout::Layout;
use self::nodes::Targets;
use self::play::PlayState;
use self::reader::Reader;
use crate::Problems;
use crate::actions::NodeActions;
use crate::context::{Context, View};
use crate::jinja::{FAILED_RESULT, HOSTVARS, Jinja, TemplateFile};
use crate::source::{Definition, FORMAT, Scope, Source, Variables};
use crate::tree::{self, Layer};
use crate::world::{Stage, World};

/// What the user asks for, besides the playbook itself.
#[derive(Clone, Default)]
pub struct Selection {
    /// They outrank all others.
    pub variables: Vars,
    /// A pattern that a host must match besides its play's.
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What relative paths start from, for `playbook_dir` and `role_path`.
    pub root: PathBuf,
    pub simulated: bool,
    pub max_busy: Option<NonZeroU32>,
    pub actions: NodeActions,
}

pub enum Hosts<'a> {
    /// An inventory among the playbook's files.
    Read(&'a Path),
    Given(Box<Inventory>),
    /// Another machine has the inventory. Every file is read that any host could need.
    Unknown,
}

/// Whether a document is a playbook, and not a request or a list of requests.
pub fn is_playbook(document: &Node) -> bool {
    let is_request = |item: &Node| ["method", "args", "respond_to"].iter().any(|key| item.get(key).is_some());
    document.as_list().is_some_and(|items| !items.is_empty() && !items.iter().any(is_request))
}

pub fn compile(
    files: &dyn Files,
    playbook: &Path,
    hosts: Hosts<'_>,
    selection: &Selection,
    options: &Options,
) -> Result<Plan, Problems> {
    let reader = Reader::new(files);
    let knows_hosts = !matches!(hosts, Hosts::Unknown);
    let inventory = read_inventory(&reader, playbook, hosts).map_err(|error| reader.problems(vec![error]))?;
    let mut compiler = Compiler::new(&reader, inventory, selection, options);
    if knows_hosts {
        compiler.apply_limit();
    }
    compiler.playbook(playbook);
    compiler.finish().map_err(|problems| reader.problems(problems))
}

fn read_inventory(reader: &Reader<'_>, playbook: &Path, hosts: Hosts<'_>) -> Result<Inventory, SourceError> {
    let mut inventory = match hosts {
        Hosts::Read(path) => Inventory::read(reader, path)?,
        Hosts::Given(inventory) => *inventory,
        Hosts::Unknown => Inventory::default(),
    };
    inventory.read_vars_folders(reader, folder_of(playbook))?;
    Ok(inventory)
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

struct Compiler<'a> {
    reader: &'a Reader<'a>,
    selection: &'a Selection,
    options: &'a Options,
    world: Arc<World>,
    problems: Vec<SourceError>,
    /// The files being read, the innermost last.
    open_files: Vec<PathBuf>,
    /// How many tasks and files have been read, each as often as it is included.
    effort: usize,
    limit: Option<HashSet<NodeIx>>,
    play: PlayState,
    plays: Vec<Play>,
    batches: Vec<Batch>,
    layout: Layout,
    targets: Targets,
    definitions: Vec<Definition>,
    templates: BTreeMap<String, TemplateFile>,
    files: BTreeMap<String, Blob>,
    handlers: Vec<BTreeMap<String, Vec<u32>>>,
    /// The hosts of all plays, and their delegates.
    involved: BTreeSet<NodeIx>,
    costly: BTreeSet<&'static str>,
    attached_bytes: usize,
}

impl<'a> Compiler<'a> {
    fn new(
        reader: &'a Reader<'a>,
        inventory: Inventory,
        selection: &'a Selection,
        options: &'a Options,
    ) -> Self {
        let hosts = inventory.hosts().chain(["localhost"]).map(Arc::from).collect();
        let constants = json!({
            "ansible_check_mode": false,
            "ansible_diff_mode": false,
            "ansible_verbosity": 0,
            "ansible_run_tags": if selection.tags.is_empty() { json!(["all"]) } else { json!(selection.tags) },
            "ansible_skip_tags": selection.skip_tags,
        });
        let mut overriding = tree::layer(&selection.variables);
        overriding.extend(constants.as_object().map(tree::layer).unwrap_or_default());
        overriding
            .extend(selection.limit.as_deref().map(|limit| ("ansible_limit".to_owned(), tree::fixed(limit))));
        let variables =
            Variables { inventory: Arc::new(inventory), overriding, layers: Vec::new(), plays: Vec::new() };
        let stage = Stage::Compiling { unknowable: HashSet::new(), has_facts: false };
        Self {
            reader,
            selection,
            options,
            world: Arc::new(World::new(Jinja::new(BTreeMap::new()), variables, hosts, stage)),
            problems: Vec::new(),
            open_files: Vec::new(),
            effort: 0,
            limit: None,
            play: PlayState::default(),
            plays: Vec::new(),
            batches: Vec::new(),
            layout: Layout::default(),
            targets: Targets::default(),
            definitions: Vec::new(),
            templates: BTreeMap::new(),
            files: BTreeMap::new(),
            handlers: Vec::new(),
            involved: BTreeSet::new(),
            costly: BTreeSet::new(),
            attached_bytes: 0,
        }
    }

    fn world_mut(&mut self) -> &mut World {
        Arc::make_mut(&mut self.world)
    }

    fn add_layer(&mut self, layer: Layer) -> usize {
        let layers = &mut self.world_mut().variables.layers;
        layers.push(layer);
        layers.len() - 1
    }

    /// The run will set this variable, so what depends on it cannot be worked out now.
    fn note_unknowable(&mut self, name: &str) {
        if let Stage::Compiling { unknowable, .. } = &mut self.world_mut().stage {
            unknowable.insert(name.to_owned());
        }
    }

    /// The variables of the current play, as far as they are known before the run.
    fn context(&self, node: Option<NodeIx>, scope: Option<&Arc<Scope>>) -> Context {
        let play = self.world.variables.plays.len().checked_sub(1);
        Context::new(&self.world, View { node, play, scope: scope.cloned(), ..View::default() })
    }

    fn finish(mut self) -> Result<Plan, Vec<SourceError>> {
        let (nodes, unusable, local) = self.nodes();
        let groups = self.groups(&nodes);
        self.check_outside_variables(&nodes);
        if !self.problems.is_empty() {
            return Err(self.problems);
        }
        let mut variables = self.world.variables.clone();
        // The others' variables may be secrets, which no run should store without need.
        if !self.costly.contains(HOSTVARS) {
            let involved = self
                .involved
                .iter()
                .map(|&node| &**self.world.name(node))
                .chain(["localhost", MASTER])
                .collect();
            Arc::make_mut(&mut variables.inventory).keep_variables_of(&involved);
        }
        let blobs = self.files.values().cloned().collect();
        let source = Source {
            variables,
            handlers: self.handlers,
            definitions: self.definitions,
            templates: self.templates,
            files: self.files,
            unusable,
            local,
            reads_failed_result: self.costly.contains(FAILED_RESULT),
            simulated: self.options.simulated,
        };
        let source = serde_json::value::to_raw_value(&source)
            .map_err(|error| vec![SourceError::new(error.to_string())])?;
        let playbook = Playbook {
            plays: self.plays,
            batches: self.batches,
            steps: self.layout.into_steps(),
            source: playbook::Source { format: FORMAT, json: source.into() },
            blobs,
        };
        Ok(Plan {
            nodes,
            groups,
            program: Program::Playbook(Arc::new(playbook)),
            max_busy: self.options.max_busy,
            reporting: Reporting::Tasks(Box::default()),
        })
    }
}

fn absolute(options: &Options, path: &Path) -> String {
    reader::tidy(&options.root.join(path)).to_string_lossy().into_owned()
}
