//! Runs an action plugin step by step. Each of its commands is a journalled attempt.
//!
//! After a crash the plugin runs again with the same chance, and gets the stored replies to the steps that were done.
//! If it asks for another step than the journal has, the task is lost. Nothing runs twice.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use drover_actions::Raw;
use drover_compile::Resolved;
use drover_helper::{
    Error, ForkPermit, KillSwitch, PluginCall, PluginCommand, PluginMessage, PluginProcess, SilenceLimit,
};
use drover_jinja::{self as jinja, WouldBlock};
use drover_model::playbook::{FinishedAttempt, Launch, Move, STEP_ACTION, shown_result};
use drover_model::{Blob, LOCALHOST, NodeIx, Outcome, Target, TaskIx, Verdict, text};
use drover_project::releases::Change;
use drover_variables::connection::HostLogin;
use drover_variables::context::VariableExport;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::act::NO_SUCH_PROGRAM;
use crate::judge::MAX_DETAIL_BYTES;
use crate::launch::long_content;
use crate::parcels::MIN_COMPARED_BYTES;
use crate::resolved::Arguments;
use crate::task::Run;

/// A plugin that polls must not fill the journal.
const MAX_STEPS: usize = 100_000;
/// The only plugin that expects its node not to answer.
const WAITER: &str = "wait_for_connection";
/// Marks the result of a plugin that has raised an error. No condition is applied to that, and it is not retried.
const RAISED: &str = "_drover_raised";
/// The parts of a result that are not shown. A checksum lets a file's secret be guessed, and the diff is shown as one.
const UNSHOWN: [&str; 4] = ["checksum", "diff", "invocation", "md5sum"];
/// The key of a result that has the plugin's [`Variables`].
const VARIABLES: &str = "_drover_variables";
const LOST: &str = "its plugin was interrupted, and cannot go on without the risk of repeating a step";

/// The plugin that each host is running.
#[derive(Default)]
pub(super) struct PluginRuns(Mutex<HashMap<NodeIx, (Occasion, State)>>);

/// A task, its item, and the try.
type Occasion = (TaskIx, usize, u32);

enum State {
    /// It waits for the result of a step.
    Waiting(Box<PluginRun>),
    /// A thread has taken it, and waits for what it says next.
    Working(KillSwitch),
}

struct PluginRun {
    process: PluginProcess,
    export: VariableExport,
    /// It holds for all steps, whatever its variables would give next.
    connection: (Arc<str>, HostLogin),
    seed: u32,
    /// How many of the task's finished attempts it has heard of, and what it has asked for since.
    heard: usize,
    pending: Option<Launch>,
    silence_limit: SilenceLimit,
    _fork: Option<ForkPermit>,
}

/// Those that a plugin sets beside its result, by their ranks.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Variables {
    /// In place of the result's `ansible_facts`.
    facts: Option<Arguments>,
    included: Arguments,
    set: Arguments,
    registered: Arguments,
}

impl PluginRuns {
    pub(super) fn has(&self, node: NodeIx) -> bool {
        self.0.lock().contains_key(&node)
    }

    /// Kills one that is at work.
    pub(super) fn end(&self, node: NodeIx) {
        if let Some((_, State::Working(switch))) = self.0.lock().remove(&node) {
            switch.kill();
        }
    }
}

/// What a connection's own plugin has started on a host can be neither found nor killed from here.
pub(super) fn has_used_own_connection(finished_attempts: &[Arc<FinishedAttempt>]) -> bool {
    let is_step = |finished: &&Arc<FinishedAttempt>| finished.action.task_type.ends_with(STEP_ACTION);
    finished_attempts
        .first()
        .filter(is_step)
        .is_some_and(|first| parameters(first)["has_own_connection"] == true)
}

fn parameters(finished: &FinishedAttempt) -> Json {
    serde_json::from_str(finished.action.parameters.get()).unwrap_or_default()
}

impl Run<'_> {
    pub(super) fn runs_plugin(&self) -> bool {
        let plugin_runs = self.interpreter.shared.plugin_runs.0.lock();
        plugin_runs.get(&self.position.node).is_some_and(|(occasion, _)| *occasion == self.occasion())
    }

    /// Fails until this evaluation has the right to start a plugin, and may block.
    pub(super) fn take_fork(&self) -> jinja::Result<()> {
        let helper = self.world.project.helper_for(&format!("the action `{}`", self.definition.action))?;
        self.context.effort.require_io().or(Err(WouldBlock::Fork))?;
        self.fork
            .set(Some(self.fork.take().or_else(|| helper.forks().take_if_free()).ok_or(WouldBlock::Fork)?));
        Ok(())
    }

    pub(super) fn begin_plugin(&self, action: &Resolved, arguments: Arguments) -> jinja::Result<Move> {
        self.take_fork()?;
        self.converse(self.start(action, arguments, fastrand::u32(..), None)?, None)
    }

    pub(super) fn continue_plugin(&self, unanswered: Option<&str>) -> jinja::Result<Move> {
        let unanswered = unanswered.map(|cause| Outcome::because(Verdict::Unreachable, cause));
        let last = unanswered.as_ref().or(self.position.finished_attempts.last().map(|last| &last.outcome));
        let is_expected = |outcome: &Outcome| {
            outcome.verdict == Verdict::Unreachable
                && self.definition.action == WAITER
                && !outcome.may_be_alive
        };
        if let Some(outcome) = last.filter(|outcome| !outcome.passed() && !is_expected(outcome)) {
            self.interpreter.shared.plugin_runs.end(self.position.node);
            return self.judge_outcome(outcome, false);
        }
        // An engine that was rebuilt asks again while a thread is still at work. The runner drops that second inquiry,
        // so nothing may be concluded here while I/O is deferred.
        self.context.effort.require_io()?;
        let known = self.interpreter.shared.plugin_runs.0.lock().remove(&self.position.node);
        let plugin_run = match known {
            Some((occasion, State::Waiting(plugin_run))) if occasion == self.occasion() => *plugin_run,
            _ => self.start_again()?,
        };
        self.converse(plugin_run, unanswered.as_ref())
    }

    fn start_again(&self) -> jinja::Result<PluginRun> {
        let steps =
            Vec::from_iter(self.position.finished_attempts.iter().map(|finished| parameters(finished)));
        let seed = steps
            .first()
            .and_then(|first| first["seed"].as_u64())
            .filter(|_| steps.iter().all(|step| step["is_point_of_no_return"] != true));
        let (seed, action) = (seed.ok_or(LOST)?, self.action()?);
        self.take_fork()?;
        let checksum = steps.iter().find_map(|step| step["checksum"].as_str());
        self.start(
            &action,
            self.for_ansible(&action, self.settled_arguments(&action)?),
            seed as u32,
            checksum,
        )
    }

    /// `checksum` is that of the text which an earlier run has sent.
    fn start(
        &self,
        action: &Resolved,
        arguments: Arguments,
        seed: u32,
        checksum: Option<&str>,
    ) -> jinja::Result<PluginRun> {
        let (mut export, (_, connection), settings) =
            (VariableExport::new(&self.context), self.connection()?, &self.definition.settings);
        let mut module_defaults = BTreeMap::new();
        for other in settings
            .module_defaults
            .values()
            .flat_map(|(actions, _)| actions)
            .filter(|it| **it != action.name)
        {
            // A mistake in them counts only for a task of that action.
            module_defaults
                .extend(jinja::caught(self.defaults(other))?.map(|defaults| (other.as_str(), defaults)));
        }
        let call = PluginCall {
            name: &action.name,
            collections: &settings.collections,
            seed,
            checksum,
            arguments,
            module_defaults,
            environment: &self.task.environment,
            check_mode: self.task.is_check,
            diff: self.task.shows_diff,
            no_log: self.task.is_secret,
            login: connection.for_a_plugin(&self.world.project),
            interpreter: self.named_python()?,
            includes_variables: action.name == "include_vars",
            copies_stepwise: self
                .position
                .finished_attempts
                .first()
                .is_some_and(|it| parameters(it)["format"].is_null()),
            background: self.task.detached_job().map(|limit| limit.as_secs()),
        };
        let project = &self.world.project;
        let process = project.helper_for("a plugin")?.converse(
            &call,
            &project.absolute_plugin_folders(),
            &mut export,
        )?;
        let limit = self.task.timeout.into_iter().chain(self.task.awaited_job()).min();
        Ok(PluginRun {
            silence_limit: SilenceLimit {
                deadline: limit.and_then(|limit| Instant::now().checked_add(limit)),
                is_at_work: false,
            },
            process,
            export,
            connection: self.connection()?.clone(),
            seed,
            heard: 0,
            pending: None,
            _fork: self.fork.take(),
        })
    }

    /// Tells the plugin all that it has not heard, until it asks for a new step or has a result.
    fn converse(&self, mut plugin_run: PluginRun, mut unanswered: Option<&Outcome>) -> jinja::Result<Move> {
        self.connection.get_or_init(|| Ok(plugin_run.connection.clone()));
        loop {
            let finished = self.position.finished_attempts.get(plugin_run.heard);
            let outcome = match (&plugin_run.pending, finished) {
                (None, _) => None,
                (Some(pending), Some(done)) if !is_same_step(pending, done) => return Err(LOST.into()),
                (Some(_), Some(done)) => {
                    plugin_run.heard += 1;
                    Some(&done.outcome)
                }
                (Some(_), None) if unanswered.is_some() => unanswered.take(),
                (Some(_), None) if plugin_run.heard >= MAX_STEPS => {
                    return Err(format!("its plugin has taken more than {MAX_STEPS} steps").into());
                }
                (Some(pending), None) => {
                    let launch = pending.clone();
                    self.interpreter
                        .shared
                        .plugin_runs
                        .0
                        .lock()
                        .insert(self.position.node, (self.occasion(), State::Waiting(plugin_run.into())));
                    return Ok(launch.into());
                }
            };
            let reply = outcome.map(|outcome| {
                outcome
                    .data
                    .as_deref()
                    .filter(|_| outcome.passed())
                    .map_or_else(|| json!({"unreachable": outcome.explanation()}), |data| data.clone().into())
            });
            let said = match self.listen(&mut plugin_run, reply.as_ref()) {
                Err(Error::TimedOut) => return self.timed_out(),
                said => said?,
            };
            match said {
                PluginMessage::Step(step) => {
                    plugin_run.silence_limit.is_at_work |= step.is_point_of_no_return;
                    plugin_run.pending = Some(self.step(step, plugin_run.seed)?);
                }
                PluginMessage::Result(_) if plugin_run.heard < self.position.finished_attempts.len() => {
                    return Err(LOST.into());
                }
                PluginMessage::Result(result) => {
                    plugin_run.process.conclude();
                    return self.end_plugin(result);
                }
            }
        }
    }

    /// Meanwhile a kill can end the plugin.
    fn listen(&self, plugin_run: &mut PluginRun, reply: Option<&Json>) -> Result<PluginMessage, Error> {
        let plugin_runs = &self.interpreter.shared.plugin_runs.0;
        plugin_runs
            .lock()
            .insert(self.position.node, (self.occasion(), State::Working(plugin_run.process.kill_switch())));
        let said = plugin_run.process.go_on(reply, plugin_run.silence_limit, &mut plugin_run.export);
        plugin_runs.lock().remove(&self.position.node);
        said
    }

    fn timed_out(&self) -> jinja::Result<Move> {
        let mut raw = Raw::failed(Error::TimedOut.to_string());
        self.task.timeout.inspect(|limit| raw.set("timedout", json!({"period": limit.as_secs()})));
        raw.result.left_stray = has_used_own_connection(self.position.finished_attempts);
        self.done(raw)
    }

    fn step(
        &self,
        PluginCommand {
            command,
            stdin,
            file,
            checksum,
            code,
            here,
            is_quiet,
            is_point_of_no_return,
            makes_folder,
        }: PluginCommand,
        seed: u32,
    ) -> jinja::Result<Launch> {
        let mut arguments = Arguments::from_iter(
            [("cmd".to_owned(), command.into())]
                .into_iter()
                .chain(stdin.map(|text| ("content".to_owned(), text.into()))),
        );
        let read = |path: &Path| {
            let unreadable = |error| format!("cannot read {}: {error}", path.display());
            // A small one may be the plugin's own, and so not worth remembering.
            let account = &self.world.project.rights.account;
            if account.act(|| std::fs::metadata(path)).map_err(unreadable)?.len() < MIN_COMPARED_BYTES {
                return Ok(Blob::new(account.act(|| std::fs::read(path)).map_err(unreadable)?).into());
            }
            self.parcel(path)
        };
        let file =
            file.as_deref().map(read).transpose()?.or_else(|| long_content(&mut arguments).map(Into::into));
        let code = code.as_deref().map(|path| self.blob(path)).transpose()?;
        let mut parameters = json!({
            "args": arguments, "file": file, "code": code, "no_log": is_quiet, "seed": seed, "format": 3,
            "is_point_of_no_return": is_point_of_no_return, "checksum": checksum,
            "declares_secrets": code.is_some() && self.world.setup.has(Change::DeclaredSecrets),
        });
        if makes_folder {
            parameters["makes_folder"] = true.into();
        }
        if self.connection()?.1.plugin.is_some() {
            parameters["has_own_connection"] = true.into();
        }
        let blobs = file.map(|file| file.blob).into_iter().chain(code).collect();
        if here {
            let own_machine = Target { access: self.world.setup.access.clone(), ..Target::LOCAL };
            self.attempt_on(LOCALHOST.into(), own_machine, STEP_ACTION, parameters, blobs)
        } else {
            self.attempt(STEP_ACTION, parameters, blobs)
        }
    }

    fn end_plugin(&self, mut result: Arguments) -> jinja::Result<Move> {
        let has_found_no_python = |step: &Arc<FinishedAttempt>| {
            step.outcome.exit_status == Some(NO_SUCH_PROGRAM) && !parameters(step)["code"].is_null()
        };
        if self.position.finished_attempts.iter().any(has_found_no_python)
            && let Some(stand_in) = self.stand_in()?
        {
            return Ok(stand_in);
        }
        let has_raised = result.shift_remove(RAISED).is_some();
        let variables = result.shift_remove(VARIABLES).and_then(|json| serde_json::from_value(json).ok());
        let Variables { facts, included, set, registered } = variables.unwrap_or_default();
        let output = self.output_of(&result);
        let mut raw = Raw::returned(result);
        raw.result.output = output;
        if has_raised || raw.is("unreachable") {
            return self.done(raw);
        }
        match facts {
            Some(facts) => raw.result.facts = facts,
            None => raw.take_facts(),
        }
        raw.result.variables = set;
        if !included.is_empty() || !registered.is_empty() {
            let effects = raw.result.effects_mut();
            (effects.included, effects.registered) = (included, registered);
        }
        self.judge(raw)
    }

    /// Empty if the plugin took no step, or asks that its result not be logged.
    fn output_of(&self, result: &Arguments) -> String {
        if self.position.finished_attempts.is_empty()
            || result.get("_ansible_no_log").is_some_and(|it| *it == true)
        {
            return String::new();
        }
        let is_shown =
            |key: &str| !UNSHOWN.contains(&key) && !key.starts_with("_ansible_") && key != "ansible_facts";
        let shown = result.iter().filter(|(key, _)| is_shown(key));
        let shown =
            shown.map(|(key, value)| (key.clone(), drover_inventory::tagged::untagged(value.clone())));
        let mut output = self.shortened(text::legible(&shown_result(&shown.collect())), MAX_DETAIL_BYTES);
        output.extend((!output.ends_with('\n')).then_some('\n'));
        output
    }
}

/// Another daemon may have the project in another folder, and another drover packs a module's code otherwise. The
/// arguments name the module.
fn is_same_step(asked: &Launch, done: &FinishedAttempt) -> bool {
    let (asked, done) = (asked.action.parameters.get(), done.action.parameters.get());
    asked == done
        || serde_json::from_str::<Json>(asked).ok().zip(serde_json::from_str::<Json>(done).ok()).is_some_and(
            |(asked, done)| {
                let parts = if done["checksum"].is_string() {
                    ["/args/cmd", "/checksum"]
                } else {
                    ["/args", "/file/digest"]
                };
                parts.iter().all(|part| asked.pointer(part) == done.pointer(part))
            },
        )
}
