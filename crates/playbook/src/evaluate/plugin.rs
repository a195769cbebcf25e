//! Runs an action plugin as a conversation, of which each step is a journalled attempt.
//!
//! After a crash the plugin runs again with the same chance, and gets the stored replies to the steps that were done.
//! If it asks for another step than the journal has, the task is lost. Nothing runs twice.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use drover_helper::{Conversation, Step, Utterance};
use drover_model::playbook::{Exchange, Launch, Move, STEP_ACTION, shown_result};
use drover_model::{Blob, Connection, LOCALHOST, NodeIx, Outcome, Target, TaskIx, Verdict, text};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use tokio::sync::OwnedSemaphorePermit;

use super::act::NO_SUCH_PROGRAM;
use super::judge::MAX_DETAIL_BYTES;
use super::keywords::Arguments;
use super::launch::long_content;
use super::parcels::MIN_COMPARED_BYTES;
use super::task::Evaluation;
use crate::actions::Raw;
use crate::compile::Resolved;
use crate::connection::Way;
use crate::context::Testimony;
use crate::releases::Change;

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
pub(super) struct Talks(Mutex<HashMap<NodeIx, Talk>>);

struct Talk {
    occasion: (TaskIx, usize, u32),
    conversation: Conversation,
    testimony: Testimony,
    /// It holds for all steps, whatever its variables would give next.
    way: (Arc<str>, Way),
    seed: u32,
    /// How many of the scene's exchanges it has heard of, and what it has asked for since.
    heard: usize,
    pending: Option<Launch>,
    _room: Option<OwnedSemaphorePermit>,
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

impl Talks {
    pub(super) fn has(&self, node: NodeIx) -> bool {
        self.0.lock().contains_key(&node)
    }

    pub(super) fn end(&self, node: NodeIx) {
        self.0.lock().remove(&node);
    }
}

fn parameters(exchange: &Exchange) -> Json {
    serde_json::from_str(exchange.action.parameters.get()).unwrap_or_default()
}

impl Evaluation<'_> {
    pub(super) fn is_talking(&self) -> bool {
        self.interpreter
            .shared
            .talks
            .0
            .lock()
            .get(&self.scene.node)
            .is_some_and(|talk| talk.occasion == self.occasion())
    }

    /// Fails until this evaluation has room for a plugin, and may block.
    pub(super) fn wait_for_room(&self) -> Result<(), String> {
        let (helper, _) =
            self.world.project.question(&format!("the action `{}`", self.definition.action), json!({}))?;
        let room = self
            .context
            .effort
            .take_time()
            .map(|()| self.room.take().or_else(|| helper.ansible().room_at_once()));
        self.lacks_room.set(!matches!(room, Ok(Some(_))));
        self.room.set(Some(room?.ok_or("there is no room for another plugin")?));
        Ok(())
    }

    pub(super) fn begin_talking(&self, action: &Resolved, arguments: Arguments) -> Result<Move, String> {
        self.interpreter.shared.talks.end(self.scene.node);
        self.wait_for_room()?;
        self.converse(self.start(action, arguments, fastrand::u32(..), None)?, None)
    }

    pub(super) fn go_on_talking(&self, unanswered: Option<&str>) -> Result<Move, String> {
        let unanswered = unanswered.map(|cause| Outcome::because(Verdict::Unreachable, cause));
        let last = unanswered.as_ref().or(self.scene.exchanges.last().map(|last| &last.outcome));
        let is_expected = |outcome: &Outcome| {
            outcome.verdict == Verdict::Unreachable
                && self.definition.action == WAITER
                && !outcome.may_be_alive
        };
        if let Some(outcome) = last.filter(|outcome| !outcome.passed() && !is_expected(outcome)) {
            self.interpreter.shared.talks.end(self.scene.node);
            return Ok(Move::Judged(self.judge_outcome(outcome, false)));
        }
        if self.is_talking() {
            self.context.effort.take_time()?;
        }
        let talk = self
            .interpreter
            .shared
            .talks
            .0
            .lock()
            .remove(&self.scene.node)
            .filter(|talk| talk.occasion == self.occasion());
        self.converse(talk.map_or_else(|| self.start_again(), Ok)?, unanswered.as_ref())
    }

    fn start_again(&self) -> Result<Talk, String> {
        let steps = Vec::from_iter(self.scene.exchanges.iter().map(|exchange| parameters(exchange)));
        let seed = steps
            .first()
            .and_then(|first| first["seed"].as_u64())
            .filter(|_| steps.iter().all(|step| step["is_point_of_no_return"] != true));
        let (seed, action) = (seed.ok_or(LOST)?, self.action()?);
        self.wait_for_room()?;
        let checksum = steps.iter().find_map(|step| step["checksum"].as_str());
        self.start(&action, self.for_ansible(&action, self.arguments(&action.name)?), seed as u32, checksum)
    }

    /// `checksum` is that of the text which an earlier run has sent.
    fn start(
        &self,
        action: &Resolved,
        arguments: Arguments,
        seed: u32,
        checksum: Option<&str>,
    ) -> Result<Talk, String> {
        let (mut testimony, (_, way), settings) =
            (Testimony::new(&self.context), self.way()?, &self.definition.settings);
        let ssh = if let Connection::Ssh(ssh) = &way.target.connection { Some(ssh) } else { None };
        let escalation = way.target.escalation.as_deref().cloned().unwrap_or_default();
        let login = json!({
            "connection": way.plugin.as_deref().unwrap_or(if ssh.is_some() { "ssh" } else { "local" }),
            "host": ssh.map(|ssh| &ssh.host), "port": ssh.and_then(|ssh| ssh.port),
            "user": ssh.and_then(|ssh| ssh.user.as_ref()),
            "key_file": ssh.and_then(|ssh| ssh.private_key_file.as_ref()),
            "password": ssh.and_then(|ssh| ssh.password.as_ref()),
            "run_as": way.target.run_as, "become_method": escalation.method, "become_password": escalation.password,
            "become_exe": escalation.program, "become_flags": escalation.flags,
        });
        let others = settings
            .module_defaults
            .values()
            .flat_map(|(actions, _)| actions)
            .filter(|other| **other != action.name);
        let defaults = others.filter_map(|other| Some((other.clone(), self.defaults(other).ok()?.into())));
        let question = json!({
            "ask": "converse", "seed": seed, "place": testimony.place(), "name": action.name,
            "collections": settings.collections, "checksum": checksum,
            "arguments": arguments, "module_defaults": Map::from_iter(defaults),
            "environment": self.environment(action.name == "gather_facts")?,
            "check_mode": self.is_check()?, "diff": self.shows_diff()?, "no_log": self.is_secret(), "login": login,
            "interpreter": self.named_python()?, "includes_variables": action.name == "include_vars",
            "async": self.background()?.filter(|(_, is_awaited)| !is_awaited).map(|(limit, _)| limit.as_secs()),
        });
        let (helper, question) = self.world.project.question("a plugin", question)?;
        let conversation = helper.converse(question, &mut testimony)?;
        Ok(Talk {
            occasion: self.occasion(),
            conversation,
            testimony,
            way: self.way()?.clone(),
            seed,
            heard: 0,
            pending: None,
            _room: self.room.take(),
        })
    }

    /// Tells the plugin all that it has not heard, until it asks for a new step or has a result.
    fn converse(&self, mut talk: Talk, mut unanswered: Option<&Outcome>) -> Result<Move, String> {
        self.way.get_or_init(|| Ok(talk.way.clone()));
        loop {
            let exchange = self.scene.exchanges.get(talk.heard);
            let outcome = match (&talk.pending, exchange) {
                (None, _) => None,
                (Some(pending), Some(done)) if !is_same_step(pending, done) => return Err(LOST.to_owned()),
                (Some(_), Some(done)) => {
                    talk.heard += 1;
                    Some(&done.outcome)
                }
                (Some(_), None) if unanswered.is_some() => unanswered.take(),
                (Some(_), None) if talk.heard >= MAX_STEPS => {
                    return Err(format!("its plugin has taken more than {MAX_STEPS} steps"));
                }
                (Some(pending), None) => {
                    let launch = pending.clone();
                    self.interpreter.shared.talks.0.lock().insert(self.scene.node, talk);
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
            match talk.conversation.go_on(reply.as_ref(), &mut talk.testimony)? {
                Utterance::Step(step) => talk.pending = Some(self.step(step, talk.seed)?),
                Utterance::Result(_) if talk.heard < self.scene.exchanges.len() => {
                    return Err(LOST.to_owned());
                }
                Utterance::Result(result) => {
                    talk.conversation.conclude();
                    return Ok(self.end_talking(result));
                }
            }
        }
    }

    fn step(
        &self,
        Step { command, stdin, file, checksum, code, here, is_quiet, is_point_of_no_return, makes_folder }: Step,
        seed: u32,
    ) -> Result<Launch, String> {
        let mut arguments = Arguments::from_iter(
            [("cmd".to_owned(), command.into())]
                .into_iter()
                .chain(stdin.map(|text| ("content".to_owned(), text.into()))),
        );
        let read = |path: &Path| {
            let unreadable = |error| format!("cannot read {}: {error}", path.display());
            // A small one may be the plugin's own, and so not worth remembering.
            if std::fs::metadata(path).map_err(unreadable)?.len() < MIN_COMPARED_BYTES {
                return Ok(Blob::new(std::fs::read(path).map_err(unreadable)?).into());
            }
            self.parcel(path)
        };
        let file =
            file.as_deref().map(read).transpose()?.or_else(|| long_content(&mut arguments).map(Into::into));
        let code = code.as_deref().map(|path| self.blob(path)).transpose()?;
        let mut parameters = json!({
            "args": arguments, "file": file, "code": code, "no_log": is_quiet, "seed": seed,
            "is_point_of_no_return": is_point_of_no_return, "checksum": checksum,
            "declares_secrets": code.is_some() && self.world.setup.has(Change::DeclaredSecrets),
        });
        if makes_folder {
            parameters["makes_folder"] = true.into();
        }
        let blobs = file.map(|file| file.blob).into_iter().chain(code).collect();
        if here {
            self.attempt_on(LOCALHOST.into(), Target::LOCAL, STEP_ACTION, parameters, blobs)
        } else {
            self.attempt(STEP_ACTION, parameters, blobs)
        }
    }

    fn end_talking(&self, mut result: Arguments) -> Move {
        let has_found_no_python = |step: &Arc<Exchange>| {
            step.outcome.exit_status == Some(NO_SUCH_PROGRAM) && !parameters(step)["code"].is_null()
        };
        if let Some(stand_in) =
            self.scene.exchanges.iter().any(has_found_no_python).then(|| self.stand_in()).flatten()
        {
            return stand_in;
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
            Some(facts) => raw.result.facts = self.allowed_facts(&facts),
            None => self.take_facts(&mut raw),
        }
        raw.result.variables = set;
        if !included.is_empty() || !registered.is_empty() {
            let lessons = raw.result.lessons_mut();
            (lessons.included, lessons.registered) = (included, registered);
        }
        Move::Judged(self.judge(raw))
    }

    /// Empty if the plugin took no step, or asks that its result not be logged.
    fn output_of(&self, result: &Arguments) -> String {
        if self.scene.exchanges.is_empty() || result.get("_ansible_no_log").is_some_and(|it| *it == true) {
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
fn is_same_step(asked: &Launch, done: &Exchange) -> bool {
    let (asked, done) = (asked.action.parameters.get(), done.action.parameters.get());
    asked == done
        || serde_json::from_str::<Json>(asked).ok().zip(serde_json::from_str::<Json>(done).ok()).is_some_and(
            |(asked, done)| {
                let file = if done["checksum"].is_string() { "/checksum" } else { "/file/digest" };
                ["/args", file].iter().all(|part| asked.pointer(part) == done.pointer(part))
            },
        )
}
