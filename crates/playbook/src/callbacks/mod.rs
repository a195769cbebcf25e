//! Tells Ansible's callback plugins what a journal has. They have a helper of their own, and no part in the run.

mod results;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use drover_helper::Question;
use drover_model::playbook::{Playbook, PlaybookEvent, Recap, Strategy, TaskResult};
use drover_model::{DeploymentId, Event, Mask, NodeIx, NodeState, Plan, TaskIx, Timestamp};
use drover_project::{PlaybookRuntime, Project, Setup, StoredFiles};
use drover_variables::context::{Context, Io, VariableExport, View};
use drover_variables::source::Definition;
use drover_variables::world::World;
use drover_variables::{ListedTask, stored};
use serde::Deserialize;
use serde_json::{Value as Json, json};

pub struct Callbacks {
    world: Arc<World>,
    plan: Arc<Plan>,
    file: String,
    mask: Mask,
    recap: Recap,
    failed: BTreeSet<String>,
    /// The play and the task that were announced last.
    play: Option<usize>,
    task: Option<TaskIx>,
    /// The hosts that are at a task, each with the results of its items so far, and its retries.
    at_work: HashMap<NodeIx, (Vec<Json>, u32)>,
    /// The time of the event that is being heard, and whether an earlier owner has told of it.
    moment: (Timestamp, bool),
    /// The first notice, until the first event gives it a time.
    start: Option<Json>,
    untold: Vec<Json>,
    printed: Printed,
}

/// Who reads what the plugins print.
#[derive(Clone, Copy, Default)]
pub struct Audience {
    /// A `stdout_callback` may print the run in drover's place.
    pub is_at_a_screen: bool,
    pub has_colours: bool,
}

#[derive(Default, Deserialize)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Callbacks {
    /// None if the plan has no callback. It may block.
    pub fn open(
        id: DeploymentId,
        plan: Arc<Plan>,
        (runtime, files): (&PlaybookRuntime, StoredFiles<'_>),
        audience: Audience,
    ) -> Result<Option<Self>, String> {
        let is_wanted =
            crate::setup_of(&plan).is_some_and(|setup| setup.has_callbacks()) && !plan.terms.is_ad_hoc;
        let source = plan.playbook().filter(|_| is_wanted).and_then(|it| stored::read_source(&it.source));
        let Some((source, ansible)) = source.zip(runtime.ansible.as_ref()) else { return Ok(None) };
        let mut setup = Setup::clone(&source.setup);
        if audience.has_colours && !setup.environment.contains_key("ANSIBLE_NOCOLOR") {
            setup.environment.entry("ANSIBLE_FORCE_COLOR".to_owned()).or_insert("true".to_owned());
        }
        let mut project =
            Project::open(&source.home, Some(id), (&setup.vault, setup.access.as_deref()), runtime, files)
                .map_err(|error| error.to_string())?;
        project.helper = Some(project.new_helper(ansible, &setup));
        project.add_plugin_folders(&source.plugin_folders);
        let playbooks = source.selection.map(|selection| selection.playbooks).unwrap_or_default();
        let file = playbooks.first().map(|file| file.to_string_lossy().into_owned()).unwrap_or_default();
        let start = json!({
            "file": file,
            "shows_stdout_callback": audience.is_at_a_screen && setup.configuration.for_the_screen().is_some(),
            "arguments": {
                "args": playbooks, "inventory": setup.inventories, "subset": setup.limit, "tags": setup.tags,
                "skip_tags": setup.skip_tags, "check": setup.is_check, "diff": setup.shows_diffs,
                "verbosity": setup.verbosity, "extra_vars": setup.extra_vars,
            },
        });
        let mask = project.mask().and(&plan.secrets());
        let mut world = World::new(Arc::new(project), source.setup, source.variables);
        world.definitions = source.definitions;
        let (recap, failed, play, task, at_work, untold, printed) = Default::default();
        let (world, moment) = (Arc::new(world), (Timestamp(0), false));
        let start = Some(start);
        Ok(Some(Self {
            world,
            plan,
            file,
            mask,
            recap,
            failed,
            play,
            task,
            at_work,
            moment,
            start,
            untold,
            printed,
        }))
    }

    /// It may block.
    pub fn hear(&mut self, at: Timestamp, is_repeat: bool, event: &Event) -> Result<(), String> {
        self.moment = (at, is_repeat);
        if let Some(start) = self.start.take() {
            self.note("start", start);
        }
        match event {
            Event::Playbook(event) => self.hear_of_playbook(event)?,
            Event::TaskStarted { node, task } => self.note_arrival(*node, *task),
            Event::TaskEnded { node: Some(node), .. } => _ = self.at_work.remove(node),
            Event::NodeEnded { node, state: NodeState::Error, .. } => {
                self.failed.insert(self.plan.node(*node).uid.clone());
            }
            Event::Ended { error } => {
                if error.is_none() {
                    self.note_idle_plays(self.playbook().plays.len())?;
                }
                let counted = |(ix, node): (NodeIx, &drover_model::Node)| {
                    Some((node.uid.clone(), json!(self.recap.counts(ix)?)))
                };
                let counts = Json::from_iter(self.plan.members().filter_map(counted));
                self.note("end", json!({"counts": counts, "failed": self.failed}));
            }
            _ => {}
        }
        Ok(())
    }

    /// Tells the plugins all that has been heard, and gives what they have printed. It blocks.
    pub fn flush(&mut self) -> Result<Printed, String> {
        self.tell()?;
        Ok(std::mem::take(&mut self.printed))
    }

    fn hear_of_playbook(&mut self, event: &PlaybookEvent) -> Result<(), String> {
        if let PlaybookEvent::Grown(growth) = event {
            let entry = self.playbook().steps.len();
            Arc::make_mut(&mut self.world).grow(growth, entry);
        }
        self.plan.follow(event).map_err(|illegal| illegal.to_string())?;
        self.recap.apply(event);
        match *event {
            PlaybookEvent::BatchBegan { batch } => {
                let play = self.playbook().batches[batch].play;
                self.note_idle_plays(play)?;
                self.note_play(play, false)?;
            }
            PlaybookEvent::Concealed(ref secrets) => self.mask = self.mask.and(secrets),
            PlaybookEvent::Retried { node, task, retries_left, .. } => {
                let (_, attempts) = self.at_work.entry(node).or_default();
                *attempts += 1;
                let value = json!({"attempts": *attempts, "retries": *attempts + retries_left});
                let value = value.as_object().cloned().unwrap_or_default();
                self.note_result("retry", node, task, &TaskResult { value, ..TaskResult::default() });
            }
            PlaybookEvent::ItemFinished { node, task, ref result } => {
                self.note_result("item", node, task, result)
            }
            PlaybookEvent::Finished { node, task, ref result } if !result.is_quiet => {
                self.note_result("result", node, task, result);
            }
            _ => {}
        }
        Ok(())
    }

    fn playbook(&self) -> &Playbook {
        self.plan.playbook().expect("only a playbook has callbacks")
    }

    fn definition(&self, task: TaskIx) -> Option<&Arc<Definition>> {
        self.world.definitions.get(self.playbook().task(task)?.definition)
    }

    fn note(&mut self, kind: &str, mut notice: Json) {
        let (at, is_repeat) = self.moment;
        (notice["kind"], notice["at"], notice["is_repeat"]) =
            (kind.into(), (at.0 as f64 / 1e6).into(), is_repeat.into());
        self.untold.push(notice);
    }

    /// The plugins may ask for the variables of the last play.
    fn tell(&mut self) -> Result<(), String> {
        if self.start.is_some() {
            return Ok(());
        }
        let context = Context::new(&self.world, View { play: self.play, ..View::default() }, Io::Allowed);
        let (project, notices) = (&self.world.project, std::mem::take(&mut self.untold));
        let helper = project.helper_for("a callback").map_err(|fault| fault.to_string())?;
        let folders = project.absolute_plugin_folders();
        let told =
            helper.ask(&Question::Tell { notices: &notices }, &folders, &mut VariableExport::new(&context));
        let Printed { stdout, stderr } = told.map_err(|error| error.to_string())?;
        for (mut text, all) in [(stdout, &mut self.printed.stdout), (stderr, &mut self.printed.stderr)] {
            self.mask.hide(&mut text);
            all.push_str(&text);
        }
        Ok(())
    }

    fn note_idle_plays(&mut self, before: usize) -> Result<(), String> {
        (self.play.map_or(0, |last| last + 1)..before).try_for_each(|play| self.note_play(play, true))
    }

    fn note_play(&mut self, index: usize, is_idle: bool) -> Result<(), String> {
        self.tell()?;
        let (play, source) = (&self.playbook().plays[index], &self.world.variables.plays[index]);
        let notice = json!({
            "name": play.name, "hosts": source.written_hosts().unwrap_or_else(|| vec![play.name.clone()]),
            "strategy": if play.strategy == Strategy::Linear { "linear" } else { "free" },
            "check_mode": self.world.setup.is_check, "file": self.file, "is_idle": is_idle,
        });
        (self.play, self.task) = (Some(index), None);
        self.note("play", notice);
        Ok(())
    }

    /// Announces the task and the host, unless that has been done.
    fn note_arrival(&mut self, node: NodeIx, task: TaskIx) {
        if self.at_work.contains_key(&node) {
            return;
        }
        let Some(notice) = self.describe(task).filter(|notice| notice["action"] != "meta") else { return };
        if self.task.replace(task) != Some(task) {
            self.note("task", notice);
        }
        self.at_work.entry(node).or_default();
        self.note("host", json!({"task": task.0, "host": self.plan.node(node).uid}));
    }

    fn describe(&self, ix: TaskIx) -> Option<Json> {
        let (task, definition, setup) = (self.playbook().task(ix)?, self.definition(ix)?, &self.world.setup);
        if self.task == Some(ix) {
            return Some(json!({"action": definition.action}));
        }
        let view = View { scope: Some(Arc::clone(&definition.scope)), ..View::default() };
        let context = Context::new(&self.world, view, Io::Native);
        let [role, role_path] =
            ["ansible_role_name", "role_path"].map(|name| context.variable(name).ok().flatten());
        let (file, line) =
            task.place.as_deref().and_then(|place| place.rsplit_once(':')).unwrap_or((&self.file, "1"));
        let arguments = ListedTask::with_included(task, Some(definition)).swap_remove(0).arguments;
        let action = if definition.is_implicit { "gather_facts" } else { &definition.action };
        let mut notice = json!({
            "task": ix.0, "name": definition.name, "action": action, "args": arguments, "tags": definition.tags,
            "role": role, "role_path": role_path, "file": self.world.project.absolute(file.as_ref()),
            "line": line.parse::<u32>().ok()?, "is_handler": task.is_handler, "no_log": definition.settings.may_hide(),
            "loop": definition.repeat.as_ref().map(|repeat| Json::from(repeat.items.clone())),
            "check_mode": setup.is_check, "diff": setup.shows_diffs, "register": definition.register,
        });
        results::hide(&self.mask, &mut notice);
        Some(notice)
    }
}
