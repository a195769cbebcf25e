//! Compiles whole playbooks.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_helper::Question;
use drover_inventory::tagged::is_template;
use drover_inventory::{SourceError, Vars};
use drover_jinja as jinja;
use drover_model::playbook::{Play, Playbook, Step};
use drover_model::{Access, LOCALHOST, MASTER, Mask, Plan, Program, Reporting, Rollback, Secret};
use drover_project::{Home, PlaybookRuntime, Project, Setup, StoredFiles, read_extra_vars};
use drover_variables::connection::is_password;
use drover_variables::context::Io;
use drover_variables::source::{Source, Variables};
use drover_variables::stored;
use drover_variables::world::World;

use crate::batching::BatchPlanner;
use crate::problems::Problems;
use crate::setup::set_up;
use crate::{Compiler, Mode, Options, Selection};

/// With its includes, a playbook may grow to this many steps, or to twice what it has.
const MIN_STRIDE: usize = 1 << 17;

pub struct Compiled {
    pub plan: Plan,
    /// Those of each task, by its definition.
    pub tags: Vec<Vec<String>>,
    /// With all that was read from files, or typed, in its place.
    pub selection: Selection,
    /// The files that were read, and the folders of roles.
    pub paths: BTreeSet<PathBuf>,
}

/// What the plays so far come to.
pub(super) struct CompileOutput<'a> {
    pub(super) selection: Selection,
    pub(super) options: &'a Options<'a>,
    pub(super) planner: BatchPlanner,
    pub(super) plays: Vec<Play>,
    later_playbooks: Vec<usize>,
    pub(super) steps: Vec<Step>,
}

pub fn compile(
    home: Home,
    selection: Selection,
    options: &Options<'_>,
    runtime: &PlaybookRuntime,
    stored: StoredFiles<'_>,
) -> Result<Compiled, Problems> {
    let Some(on_failure) = selection.rollback_playbook().map(Path::to_owned) else {
        return compile_one(home, selection, options, runtime, stored);
    };
    let mut compiled = compile_one(home.clone(), selection, options, runtime, stored)?;
    let name = on_failure.file_name().unwrap_or_default().to_string_lossy().into_owned();
    // What picks among the tasks of one playbook means nothing to another.
    let selection = Selection {
        playbooks: vec![on_failure],
        on_failure: None,
        tags: Vec::new(),
        skip_tags: Vec::new(),
        start_at_task: None,
        ..compiled.selection.clone()
    };
    let mut rollback = compile_one(home, selection, options, runtime, stored)?;
    compiled.paths.append(&mut rollback.paths);
    compiled.selection.answers = rollback.selection.answers;
    compiled.plan.terms.rollback = Some(Rollback { name, plan: Arc::new(rollback.plan) });
    Ok(compiled)
}

fn compile_one(
    home: Home,
    mut selection: Selection,
    options: &Options<'_>,
    runtime: &PlaybookRuntime,
    stored: StoredFiles<'_>,
) -> Result<Compiled, Problems> {
    let access = Access { account: options.account.clone(), credentials: selection.credentials.clone() };
    let access = (access != Access::default() && !options.is_for_a_daemon).then(|| Arc::new(access));
    let mut project =
        Project::open(&home, None, (&selection.vault_passwords, access.as_deref()), runtime, stored)?;
    project.leaves_vault_to_a_daemon = options.is_for_a_daemon && !selection.credentials.is_empty();
    let mut setup = Setup { access, ..set_up(&project, &selection, options)? };
    project.hash_behaviour = setup.hash_behaviour();
    if !options.is_for_a_daemon {
        project.start_helper(&setup, runtime, true);
    }
    let about = project.helper.as_ref().map(|helper| helper.about().cloned()).transpose();
    setup.ansible = about.map_err(|problem| {
        SourceError::new(format!("{problem}; mend ansible-core, or set ansible.enabled = false"))
    })?;
    let project = Arc::new(project);
    project.note_secrets(given_secrets(&selection));
    let problems = |mut errors: Vec<SourceError>| {
        let mask = project.mask();
        errors.iter_mut().for_each(|error| mask.hide(&mut error.message));
        Problems::new(errors, &project.read_log.lock().texts)
    };
    selection.variables.extend(read_extra_vars(&*project, &std::mem::take(&mut selection.extra_vars))?);
    let mode = if options.is_for_a_daemon { Mode::ForADaemon } else { Mode::Whole };
    let mut compiler =
        Compiler::new(World::new(Arc::clone(&project), Arc::new(setup), Variables::default()), mode);
    compiler.begin(&selection, options).map_err(|error| problems(vec![error]))?;
    let mut output = CompileOutput {
        selection,
        options,
        planner: BatchPlanner::new(&Plan::empty(), 0),
        plays: Vec::new(),
        later_playbooks: Vec::new(),
        steps: Vec::new(),
    };
    for playbook in output.selection.playbooks.clone() {
        output.later_playbooks.extend(Some(output.plays.len()).filter(|&play| play > 0));
        compiler.playbook(&project.relative(&playbook), &mut output);
    }
    if let Some(ad_hoc) = output.selection.ad_hoc.clone() {
        compiler.ad_hoc(&ad_hoc, &mut output);
    }
    let compiled = compiler.finish(home, output).map_err(problems)?;
    if compiled.selection.job.is_some() {
        project.leave_unpacked();
    }
    Ok(compiled)
}

impl Compiler {
    /// What `gathering = smart` and other hosts' tasks can go by.
    fn cached_facts(&self, flushes: bool) -> jinja::Result<BTreeMap<String, Vars>> {
        if !self.world.setup.caches_facts() || self.mode == Mode::ForADaemon {
            return Ok(BTreeMap::new());
        }
        let hosts = Vec::from_iter(self.world.variables.inventory.hosts().chain([LOCALHOST]));
        self.world.project.ask("`fact_caching`", &Question::CachedFacts { hosts, flush: flushes })
    }

    /// Ansible reads none of these files unless a task adds their group or host, so they cause no warning.
    fn read_spare_vars(&mut self) {
        let project = Arc::clone(&self.world.project);
        let repeated_keys = project.read_log.lock().repeated_keys.len();
        let spare = self.world_mut().inventory_mut().read_spare_vars(&*project);
        project.read_log.lock().repeated_keys.truncate(repeated_keys);
        self.checked(spare);
    }

    fn finish(mut self, mut home: Home, mut output: CompileOutput<'_>) -> Result<Compiled, Vec<SourceError>> {
        let project = Arc::clone(&self.world.project);
        let may_rebatch = self.seen.changes_inventory
            || self.seen.has_unknown_tasks
            || output.plays.iter().any(|play| play.is_batched_late);
        if self.seen.changes_inventory || self.seen.has_unknown_tasks {
            self.read_spare_vars();
        }
        let groups = output
            .planner
            .settle_groups(&self.world, Io::Allowed)
            .map_err(|problem| self.locate(crate::batching::FAULT_TOLERANCE, problem.to_string()));
        let facts = self
            .cached_facts(output.selection.flush_cache)
            .map_err(|fault| SourceError::new(fault.to_string()));
        let facts = self.checked(groups.and(facts)).unwrap_or_default();
        self.check_whole(&output);
        self.find_callbacks();
        if !self.problems.is_empty() {
            return Err(self.problems);
        }
        let CompileOutput { mut selection, options, planner, mut plays, later_playbooks, steps } = output;
        let batching = planner.batching;
        super::rollout::limit_windows(&mut plays, &batching);
        let terms = super::terms::terms(&selection, &self.world.variables.inventory, &batching);
        let mut variables = self.world.variables.clone();
        // The others' variables may be secrets, which no run should store without need.
        if !(self.seen.has_unknown_reader || may_rebatch) {
            let involved = batching
                .joining
                .iter()
                .map(|(_, node)| node.uid.as_str())
                .chain([LOCALHOST, MASTER])
                .collect();
            Arc::make_mut(&mut variables.inventory).keep_variables_of(&involved);
        }
        project.note_secrets(given_secrets(&selection));
        // A task may read a password with which drover never logs in.
        if self.seen.has_secrets || options.has_key {
            project.note_secrets(
                variables.inventory.all_vars().chain([&selection.variables]).flat_map(passwords_in),
            );
        }
        selection.secrets = project.secrets().to_vec();
        let is_secret = self.seen.has_secrets
            || selection.secrets.len() + selection.credentials.len() > 0
            || (self.seen.has_unknown_tasks || self.seen.changes_inventory) && options.has_key;
        let blobs = take_contents(&mut home);
        let tags = Vec::from_iter(self.definitions.iter().map(|definition| definition.tags.clone()));
        let source = Source {
            home,
            setup: Arc::new(Setup { keeps_secrets: is_secret, ..Setup::clone(&self.world.setup) }),
            variables,
            definitions: self.definitions.drain(..).map(Arc::new).collect(),
            plugin_folders: project.plugin_folders(),
            facts,
            selection: Some(selection.clone()),
        };
        let source =
            stored::write_source(&source).map_err(|error| vec![SourceError::new(error.to_string())])?;
        let mut playbook = Playbook::new(source, MIN_STRIDE.max(2 * steps.len()));
        (playbook.plays, playbook.batches, playbook.definitions, playbook.blobs) =
            (plays, batching.batches, tags.len(), blobs);
        (playbook.is_secret, playbook.is_check, playbook.may_rebatch) =
            (is_secret, selection.check, may_rebatch);
        (playbook.warnings, playbook.later_playbooks) = (self.listed_warnings(), later_playbooks);
        fill(&mut playbook, steps, &project);
        let forks = self.world.setup.configuration.count("FORKS").and_then(NonZeroU32::new);
        let plan = Plan {
            nodes: batching.joining.into_iter().map(|(_, node)| node).collect(),
            groups: batching.groups,
            program: Program::Playbook(Arc::new(playbook)),
            max_busy: forks.into_iter().chain(options.max_busy).min(),
            reporting: Reporting::Tasks(Box::default()),
            terms,
        };
        let paths = std::mem::take(&mut project.read_log.lock().paths);
        Ok(Compiled { plan, tags, selection, paths })
    }
}

fn given_secrets(selection: &Selection) -> Vec<Secret> {
    let passwords =
        selection.vault_passwords.iter().chain(&selection.ssh_password).chain(&selection.become_password);
    passwords.chain(&selection.secrets).cloned().collect()
}

/// Those that are no templates.
fn passwords_in(variables: &Vars) -> impl Iterator<Item = Secret> {
    let passwords = variables.iter().filter(|(name, _)| is_password(name)).map(|(_, value)| value);
    let texts = passwords.filter_map(|value| value.as_str().filter(|text| !is_template(text)));
    texts.map(|text| Secret(text.to_owned()))
}

/// The store keeps a snapshot's files by digest, so the plan only names them.
fn take_contents(home: &mut Home) -> Vec<drover_model::Blob> {
    let Home::Snapshot { files, .. } = home else { return Vec::new() };
    files
        .blobs_mut()
        .map(|blob| drover_model::Blob { content: blob.content.take(), ..blob.clone() })
        .collect()
}

/// A name may show a variable's value.
fn fill(playbook: &mut Playbook, mut steps: Vec<Step>, project: &Project) {
    let mask = project.mask();
    hide_names(&mut steps, &mask);
    steps.into_iter().for_each(|step| _ = playbook.push(step));
    playbook
        .plays
        .iter_mut()
        .map(|play| &mut play.name)
        .chain(&mut playbook.warnings)
        .for_each(|text| mask.hide(text));
    playbook.secrets = project.secrets().to_vec();
}

pub(super) fn hide_names(steps: &mut [Step], mask: &Mask) {
    for step in steps {
        if let Step::Task(task) = step {
            let task = Arc::make_mut(task);
            task.known_as.iter_mut().chain([&mut task.name]).for_each(|name| mask.hide(name));
        }
    }
}
