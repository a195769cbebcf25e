//! Answers the engine's questions about a playbook's tasks.
//!
//! Each is first tried with no I/O. If that is not enough it becomes an inquiry, which runs the same code
//! again on a thread that may block, and on a copy of the world.

mod act;
mod arguments;
mod command_failures;
mod diff;
mod effects;
mod files;
mod host_vars;
mod include;
mod judge;
mod kept;
mod launch;
mod loops;
mod module;
mod parcels;
mod plugin;
mod projections;
mod resolved;
mod saved_vars;
mod task;
mod templates;

use std::sync::Arc;

use drover_compile::batching;
use drover_jinja::WouldBlock;
use drover_model::playbook::{
    Answer, Call, Evaluated, Evaluator, FinishedAttempt, Inquiry, Need, News, TaskPosition, Unready,
};
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{DeploymentId, Digest, Mask, Plan, Secret};
use drover_project::{PlaybookRuntime, Project, StoredFiles};
use drover_variables::context::{Context, Io, View};
use drover_variables::source::Source;
use drover_variables::world::World;
use serde_json::Value as Json;
use tokio::sync::Semaphore;

/// How many of a deployment's inquiries hold a thread at one time, beside those of its running plugins.
const MOST_INQUIRIES: usize = 8;

#[derive(Clone)]
struct Interpreter {
    world: Arc<World>,
    /// The files that the store has for this deployment.
    stored: rpds::HashTrieSetSync<Digest>,
    kept: kept::Kept,
    shared: Arc<Shared>,
}

/// What all duplicates of an evaluator have in common. None of it is stored, so a new owner reads and evaluates it again.
struct Shared {
    turns: Semaphore,
    files: files::Known,
    modules: module::Known,
    actions: act::Known,
    parts: include::Known,
    plugin_runs: plugin::PluginRuns,
}

/// One that can run the plan. It may block.
pub fn evaluator(
    deployment: DeploymentId,
    plan: &Arc<Plan>,
    source: Source,
    runtime: &PlaybookRuntime,
    stored: StoredFiles<'_>,
) -> Result<Box<dyn Evaluator>, Unready> {
    let secrets = (&source.setup.vault[..], source.setup.access.as_deref());
    let mut project = Project::open(&source.home, Some(deployment), secrets, runtime, stored)
        .map_err(|error| Unready { may_pass: error.may_pass(), cause: error.message })?;
    if let Some(wanted) = &source.setup.ansible {
        project.start_helper(&source.setup, runtime, false);
        let lack =
            project.helper.as_ref().map_or(Ok(Some("it has no ansible-core".to_owned())), |helper| {
                helper.about().map(|own| own.lack(wanted)).map_err(|error| error.to_string())
            })?;
        lack.map_or(Ok(()), |lack| {
            Err(format!(
                "it was planned with ansible-core {}, and this machine cannot run it: {lack}",
                wanted.version
            ))
        })?;
    }
    project.add_plugin_folders(&source.plugin_folders);
    project.hash_behaviour = source.setup.hash_behaviour();
    Ok(interpreter(plan, source, project)?)
}

/// One that has no files, and so can only follow a journal.
pub fn listener(
    plan: &Arc<Plan>,
    source: Source,
    runtime: &PlaybookRuntime,
) -> Result<Box<dyn Evaluator>, String> {
    interpreter(plan, source, Project::in_memory(Arc::new(drover_inventory::Bundle::default()), runtime))
}

pub fn interpreter(plan: &Arc<Plan>, source: Source, project: Project) -> Result<Box<dyn Evaluator>, String> {
    project.note_secrets(plan.secrets());
    let mut world = World::new(Arc::new(project), source.setup, source.variables);
    world.definitions = source.definitions;
    world.set_plan(plan);
    source.facts.iter().for_each(|(host, facts)| world.host_vars_mut(host).add_facts(facts));
    if let Some(inherited) = plan.playbook().and_then(|playbook| playbook.inherited.as_ref()) {
        inherited.changes.iter().for_each(|change| world.change(change));
        inherited.saved_vars.iter().try_for_each(|saved_vars| saved_vars::restore(&mut world, saved_vars))?;
    }
    let (files, modules, actions, parts, plugin_runs) = Default::default();
    let shared =
        Shared { turns: Semaphore::new(MOST_INQUIRIES), files, modules, actions, parts, plugin_runs };
    Ok(Box::new(Interpreter {
        world: Arc::new(world),
        stored: plan.blobs().iter().map(|blob| blob.digest).collect(),
        kept: kept::Kept::default(),
        shared: Arc::new(shared),
    }))
}

impl Evaluator for Interpreter {
    fn duplicate(&self) -> Box<dyn Evaluator> {
        Box::new(self.clone())
    }

    fn learn(&mut self, news: News<'_>) {
        self.kept.learn(&self.world, news);
        match news {
            News::Cancelled { node } => {
                self.shared.plugin_runs.end(node);
                host_vars::learn(Arc::make_mut(&mut self.world), news);
            }
            News::Stored(blobs) => {
                blobs.iter().for_each(|blob| self.stored.insert_mut(blob.digest));
                self.shared.files.release(blobs);
            }
            _ => host_vars::learn(Arc::make_mut(&mut self.world), news),
        }
    }

    fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError> {
        snapshot.put(&(&self.stored, &self.kept))?;
        self.world.save(snapshot)
    }

    fn restore(&mut self, plan: &Arc<Plan>, snapshot: &mut SnapshotReader<'_>) -> Result<(), SnapshotError> {
        (self.stored, self.kept) = snapshot.take()?;
        Arc::make_mut(&mut self.world).restore(plan, snapshot)
    }

    fn evaluate(&self, position: &TaskPosition<'_>, need: &Need) -> Evaluated {
        match task::answer(self, position, need, Io::Deferred, None) {
            Ok(answer) => Evaluated::Now(answer),
            Err(wait) => Evaluated::Later(Inquiry(Box::pin(self.clone().inquire(
                Arc::new(OwnedPosition::of(position)),
                need.clone(),
                wait,
            )))),
        }
    }

    fn may_outlive_a_kill(&self, position: &TaskPosition<'_>) -> bool {
        plugin::has_used_own_connection(position.finished_attempts)
    }

    fn batching(&self, plan: &Arc<Plan>, kept: usize, play: usize) -> Evaluated {
        let (world, plan) = (Arc::clone(&self.world), Arc::clone(plan));
        let batching = move |io| {
            let context = Context::new(&world, View::default(), io);
            let mut batching = batching::rebatch(&context, &plan, kept, play)?;
            let mut causes = batching
                .error
                .iter_mut()
                .chain(batching.barred.iter_mut().map(|(_, cause)| cause))
                .peekable();
            if causes.peek().is_some() {
                let mask = world.project.mask();
                causes.for_each(|cause| mask.hide(cause));
            }
            Ok::<_, WouldBlock>(Answer::Batching(batching.into()))
        };
        match batching(Io::Deferred) {
            Ok(answer) => Evaluated::Now(answer),
            Err(_) => Evaluated::Later(Inquiry(Box::pin(blocking(move || {
                batching(Io::Allowed).expect("casting waits only for I/O")
            })))),
        }
    }

    fn saved_vars(&self) -> drover_model::playbook::Source {
        saved_vars::gather(&self.world)
    }

    fn secrets(&self) -> Arc<Vec<Secret>> {
        self.world.project.secrets()
    }

    fn credentials_mask(&self) -> Option<&Mask> {
        Some(self.world.project.rights.values.mask())
    }
}

impl Interpreter {
    /// Nobody waits for room for a plugin while holding a turn, which those who have room may need.
    async fn inquire(self, owned: Arc<OwnedPosition>, need: Need, mut wait: WouldBlock) -> Answer {
        loop {
            let fork = match self.world.project.helper.as_ref().filter(|_| wait == WouldBlock::Fork) {
                Some(helper) => helper.forks().wait().await,
                None => None,
            };
            let runs_plugin = fork.is_some() || self.shared.plugin_runs.has(owned.position.node);
            let _turn = if runs_plugin { None } else { self.shared.turns.acquire().await.ok() };
            let (this, owned, need) = (self.clone(), Arc::clone(&owned), need.clone());
            let mut asker = Asker(self.world.project.helper.clone());
            let answer =
                blocking(move || task::answer(&this, &owned.position(), &need, Io::Allowed, fork)).await;
            asker.0 = None;
            match answer {
                Ok(answer) => return answer,
                Err(next) => wait = next,
            }
        }
    }
}

/// An inquiry is dropped only with its runner. The thread that works on it would wait for a hanging lookup.
struct Asker(Option<Arc<drover_helper::Helper>>);

impl Drop for Asker {
    fn drop(&mut self) {
        self.0.iter().for_each(|helper| helper.dismiss());
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(done) => done,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The process is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}

/// A task's position that outlives the engine's turn.
struct OwnedPosition {
    position: TaskPosition<'static>,
    calls: Vec<Call>,
    items: Option<(Arc<[Json]>, usize)>,
    finished_attempts: Vec<Arc<FinishedAttempt>>,
}

impl OwnedPosition {
    fn of(position: &TaskPosition<'_>) -> Self {
        let &TaskPosition { node, batch, task, step, definition, retries, is_under_rescue, .. } = position;
        Self {
            position: TaskPosition {
                node,
                batch,
                task,
                step,
                definition,
                retries,
                calls: Vec::new(),
                items: None,
                finished_attempts: &[],
                keywords: position.keywords.clone(),
                is_under_rescue,
            },
            calls: position.calls.iter().copied().cloned().collect(),
            items: position.items.map(|(items, index)| (Arc::clone(items), index)),
            finished_attempts: position.finished_attempts.to_vec(),
        }
    }

    fn position(&self) -> TaskPosition<'_> {
        let items = self.items.as_ref().map(|(items, index)| (items, *index));
        TaskPosition {
            calls: self.calls.iter().collect(),
            items,
            finished_attempts: &self.finished_attempts,
            ..self.position.clone()
        }
    }
}
