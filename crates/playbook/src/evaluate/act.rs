//! Decides who carries an action out: drover itself, one of Ansible's modules, or an action plugin.

use std::collections::HashMap;

use drover_model::playbook::{
    ActionSpec, ArgumentKind, Exchange, Fidelity, Judgement, MODULE_ACTION, Move, STEP_ACTION,
    TASK_TYPE_PREFIX,
};
use drover_model::{NodeIx, Outcome, TaskIx, Verdict};
use parking_lot::Mutex;
use serde_json::{Value as Json, json};

use super::keywords::Arguments;
use super::task::Evaluation;
use crate::actions::{self, Local, Mismatch, OwnAction, RAW_ARGUMENTS, Raw};
use crate::compile::{Resolved, resolve};
use crate::jinja::Fault;
use crate::project::Cache;
use crate::releases::Change;
use crate::source::Route;

/// The actions that templates have named.
pub(super) type Known = Cache<(String, Vec<String>), Resolved>;
/// Each host's latest arguments of a task that may be retried, with that task and its item.
pub(super) type FirstArguments = Mutex<HashMap<NodeIx, ((TaskIx, usize), Arguments)>>;

/// The plugins of ansible-core that only read variables or files. A simulation runs no other.
const READING_PLUGINS: [&str; 5] = ["assert", "debug", "fail", "include_vars", "validate_argument_spec"];
pub(super) const NO_SUCH_PROGRAM: i32 = 127;

fn is(exchange: &Exchange, action: &str) -> bool {
    exchange.action.task_type.strip_prefix(TASK_TYPE_PREFIX) == Some(action)
}

/// Whether a module's result says that its node has no Python.
fn lacks_python(result: &Arguments) -> bool {
    result.get("rc").is_some_and(|status| *status == NO_SUCH_PROGRAM) && result.contains_key("module_stdout")
}

impl Evaluation<'_> {
    /// `unanswered` is why the node for the next attempt could not be reached.
    pub(super) fn act(&self, unanswered: Option<&str>) -> Result<Move, String> {
        let last = self.scene.exchanges.last();
        if last.is_some_and(|last| is(last, STEP_ACTION)) || self.is_talking() {
            return self.go_on_talking(unanswered);
        }
        match (unanswered, last) {
            (Some(cause), _) => {
                Ok(Move::Judged(self.judge_outcome(&Outcome::because(Verdict::Unreachable, cause), false)))
            }
            (None, None) => self.begin(),
            (None, Some(last)) => match last
                .outcome
                .data
                .as_deref()
                .filter(|result| is(last, MODULE_ACTION) && lacks_python(result))
                .and_then(|_| self.stand_in())
            {
                Some(stand_in) => Ok(stand_in),
                None => Ok(Move::Judged(self.judge_outcome(&last.outcome, !is(last, MODULE_ACTION)))),
            },
        }
    }

    pub(super) fn action(&self) -> Result<Resolved, String> {
        let (definition, known) = (self.definition, &self.interpreter.shared.actions);
        if definition.route != Route::Late {
            return Ok(Resolved { name: definition.action.clone(), route: definition.route, once: false });
        }
        let name = self
            .context
            .text(&Json::from(definition.action.as_str()).into())
            .map_err(|problem| format!("in `action`: {problem}"))?;
        let key = (name.clone(), definition.settings.collections.clone());
        let find = || {
            resolve(&self.world.project, &name, &definition.settings.collections)?
                .ok_or_else(|| format!("ansible-core has no module or action `{name}`"))
        };
        known.find_with_leave(key, || self.context.take_time_to_read(), find)
    }

    fn spec(&self, action: &Resolved) -> Option<&'static ActionSpec> {
        actions::find(&self.world.project.actions, &action.name).filter(|_| action.route == Route::Native)
    }

    fn begin(&self) -> Result<Move, String> {
        let action = self.action()?;
        if action.route == Route::Plugin && !self.world.setup.simulated {
            // Before the arguments, so that no lookup among them runs twice.
            self.wait_for_room()?;
        }
        self.delegate()?;
        let (arguments, spec) = (self.settled_arguments(&action)?, self.spec(&action));
        let Some(spec) = spec else { return self.through_ansible(&action, arguments) };
        let own = OwnAction::find(spec.name);
        let is_replaceable = self.world.project.helper.is_some()
            && !spec.needs_other_machine
            && own.is_none_or(|own| !own.steers);
        let fault = match (actions::adapt(spec, arguments.clone()), own) {
            (Ok(adapted), Some(OwnAction { act: Some(act), .. })) => {
                let raw = act(&Local {
                    definition: self.definition,
                    arguments: &adapted,
                    context: &self.context,
                    is_secret: self.is_secret(),
                })?;
                return Ok(Move::Judged(self.judge(raw)));
            }
            (Ok(adapted), Some(_)) => return self.include(&adapted),
            (Ok(adapted), None)
                if is_replaceable && !self.world.setup.simulated && !self.is_proven(spec, &adapted)? =>
            {
                Fault::Foreign(String::new())
            }
            (Ok(adapted), None) => match self.natively(spec, adapted) {
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            },
            (Err(Mismatch::Unknown(what)), _) if spec.needs_other_machine => {
                Fault::Final(format!("{what} is not supported"))
            }
            (Err(Mismatch::Unknown(what)), _) => Fault::Foreign(what),
            (Err(Mismatch::Wrong(problem)), _) => Fault::Wrong(problem),
        };
        match fault {
            Fault::Foreign(_) if is_replaceable => self.through_ansible(&action, arguments),
            // A simulation would pass it whatever is wrong.
            Fault::Wrong(_) | Fault::Undefined(_) if is_replaceable && !self.world.setup.simulated => {
                self.through_ansible(&action, arguments)
            }
            fault => Err(fault.to_string()),
        }
    }

    /// They may come from chance or from a lookup, and a retry has those of the first run. A new owner evaluates them again.
    fn settled_arguments(&self, action: &Resolved) -> Result<Arguments, String> {
        if self.definition.until.is_empty() && self.definition.retries.is_none() {
            return self.arguments(&action.name);
        }
        let (known, (task, item, retries)) = (&self.interpreter.shared.arguments, self.occasion());
        let first = known.lock().get(&self.scene.node).cloned();
        if let Some((_, arguments)) = first.filter(|(of, _)| retries > 0 && *of == (task, item)) {
            return Ok(arguments);
        }
        let arguments = self.arguments(&action.name)?;
        known.lock().insert(self.scene.node, ((task, item), arguments.clone()));
        Ok(arguments)
    }

    /// Whether drover's own action is known to do, and to give, just what Ansible's would.
    fn is_proven(&self, spec: &ActionSpec, arguments: &Arguments) -> Result<bool, String> {
        let is_doubtful = |(name, json): (&String, &Json)| {
            spec.argument(name).is_some_and(|it| {
                it.is_doubtful
                    || it.kind == ArgumentKind::Mode
                        && !json.as_str().is_some_and(|mode| mode.starts_with(char::is_numeric))
            })
        };
        Ok(!arguments.iter().any(is_doubtful)
            && match spec.fidelity {
                Fidelity::Whole => spec.is_harmless || !self.is_captured() || !self.is_check()?,
                Fidelity::Effect => !self.is_captured() && !self.shows_diff()?,
                Fidelity::StandIn => false,
            })
    }

    /// drover's own action, for a node that turns out to have no Python.
    pub(super) fn stand_in(&self) -> Option<Move> {
        let action = self.action().ok()?;
        let spec = self.spec(&action).filter(|spec| OwnAction::find(spec.name).is_none())?;
        self.natively(spec, actions::adapt(spec, self.arguments(&action.name).ok()?).ok()?).ok()
    }

    fn natively(&self, spec: &ActionSpec, arguments: Arguments) -> Result<Move, Fault> {
        if self.background().map_err(Fault::Final)?.is_some_and(|(_, is_awaited)| !is_awaited) {
            return Err(Fault::Foreign("`async` with `poll: 0`".to_owned()));
        } else if spec.is_harmless || !self.is_check().map_err(Fault::Final)? {
            return self.launch(spec, arguments).map(Move::from);
        }
        let result = match spec.name {
            "reboot" => json!({"changed": true, "elapsed": 0, "rebooted": true}),
            "raw" if self.world.setup.follows(Change::SkipsHaveMessages) => {
                json!({"skipped": true, "msg": "Task `raw` did not execute due to check_mode"})
            }
            "raw" | "wait_for" => json!({"skipped": true}),
            "command" | "shell" | "script"
                if !arguments.contains_key("creates") && !arguments.contains_key("removes") =>
            {
                json!({
                    "skipped": true, "failed": false, "msg": "Command would have run if not in check mode",
                    "rc": 0, "stdout": "", "stderr": "", "start": null, "end": null, "delta": null,
                })
            }
            name => return Err(Fault::Foreign(format!("`{name}` in check mode"))),
        };
        Ok(Move::Judged(self.judge(Raw::returned(result.as_object().cloned().unwrap_or_default()))))
    }

    /// With the short form's text under Ansible's name for it.
    pub(super) fn for_ansible(&self, action: &Resolved, mut arguments: Arguments) -> Arguments {
        if self.spec(action).is_some_and(|spec| spec.free_form == Some("cmd")) {
            let command = arguments.shift_remove("cmd");
            arguments.extend(command.map(|command| (RAW_ARGUMENTS.to_owned(), command)));
        }
        arguments
    }

    fn through_ansible(&self, action: &Resolved, arguments: Arguments) -> Result<Move, String> {
        let arguments = self.for_ansible(action, arguments);
        if self.world.setup.simulated && !READING_PLUGINS.contains(&action.name.as_str()) {
            let pretended =
                self.spec(action).filter(|spec| spec.gathers_facts).map_or(MODULE_ACTION, |spec| spec.name);
            return self.attempt(pretended, json!({}), Vec::new()).map(Move::from);
        }
        match self.module(action, &arguments)? {
            Some(launch) => Ok(Move::from(launch)),
            None => self.begin_talking(action, arguments),
        }
    }

    pub(super) fn done(&self, raw: Raw) -> Move {
        Move::Judged(Judgement::Done(self.conclude(raw)))
    }
}
