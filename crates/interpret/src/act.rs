//! Decides who carries an action out: drover itself, one of Ansible's modules, or an action plugin.

use drover_actions::{self as actions, Local, Mismatch, OwnAction, RAW_ARGUMENTS, Raw};
use drover_compile::{Resolved, resolve};
use drover_jinja::{self as jinja, Fault};
use drover_model::playbook::{
    ActionSpec, FinishedAttempt, Judgement, MODULE_ACTION, Move, STEP_ACTION, TASK_TYPE_PREFIX,
};
use drover_model::{Outcome, Verdict};
use drover_project::Cache;
use drover_project::releases::Change;
use drover_variables::source::Route;
use serde_json::{Value as Json, json};

use crate::resolved::Arguments;
use crate::task::{Evaluation, Run};

/// The actions that templates have named.
pub(super) type Known = Cache<(String, Vec<String>), Resolved>;

/// The plugins of ansible-core that only read variables or files. A simulation runs no other.
const READING_PLUGINS: [&str; 5] = ["assert", "debug", "fail", "include_vars", "validate_argument_spec"];
/// With one of these variables, other modules than `setup` may gather a host's facts.
const CHOOSE_FACT_MODULES: [&str; 2] = ["ansible_facts_modules", "ansible_network_os"];
pub(super) const NO_SUCH_PROGRAM: i32 = 127;

fn is(finished: &FinishedAttempt, action: &str) -> bool {
    finished.action.task_type.strip_prefix(TASK_TYPE_PREFIX) == Some(action)
}

/// Whether a module's result says that its node has no Python.
fn lacks_python(result: &Arguments) -> bool {
    result.get("rc").is_some_and(|status| *status == NO_SUCH_PROGRAM) && result.contains_key("module_stdout")
}

impl Evaluation<'_> {
    pub(super) fn action(&self) -> jinja::Result<Resolved> {
        let (definition, known) = (self.definition, &self.interpreter.shared.actions);
        let is_set = |name: &&str| matches!(self.context.find(name), Ok(Some(_)));
        if definition.is_implicit && definition.action == "setup" && CHOOSE_FACT_MODULES.iter().any(is_set) {
            return Ok(Resolved { name: "gather_facts".to_owned(), route: Route::Plugin, once: false });
        } else if definition.route != Route::Late {
            return Ok(Resolved { name: definition.action.clone(), route: definition.route, once: false });
        }
        let name = self
            .context
            .text(&Json::from(definition.action.as_str()).into())
            .map_err(|fault| fault.within("in `action`"))?;
        let key = (name.clone(), definition.settings.collections.clone());
        let find = || {
            resolve(&self.world.project, &name, &definition.settings.collections)?
                .ok_or_else(|| format!("ansible-core has no module or action `{name}`").into())
        };
        known.find_if_allowed(key, || self.context.require_read(), find)
    }
}

impl Run<'_> {
    /// `unanswered` is why the node for the next attempt could not be reached.
    pub(super) fn act(&self, unanswered: Option<&str>) -> jinja::Result<Move> {
        let last = self.position.finished_attempts.last();
        if last.is_some_and(|last| is(last, STEP_ACTION)) || self.runs_plugin() {
            return self.continue_plugin(unanswered);
        }
        let lacks_python = |last: &FinishedAttempt| {
            is(last, MODULE_ACTION) && last.outcome.data.as_deref().is_some_and(lacks_python)
        };
        match (unanswered, last) {
            (Some(cause), _) => self.judge_outcome(&Outcome::because(Verdict::Unreachable, cause), false),
            (None, None) => self.begin(),
            (None, Some(last))
                if lacks_python(last)
                    && let Some(stand_in) = self.stand_in()? =>
            {
                Ok(stand_in)
            }
            (None, Some(last)) => self.judge_outcome(&last.outcome, !is(last, MODULE_ACTION)),
        }
    }

    fn spec(&self, action: &Resolved) -> Option<&'static ActionSpec> {
        actions::find(&self.world.project.actions, &action.name).filter(|_| action.route == Route::Native)
    }

    fn begin(&self) -> jinja::Result<Move> {
        let action = self.action()?;
        if action.route == Route::Plugin && !self.world.setup.simulated {
            // Before the arguments, so that no lookup among them runs twice.
            self.take_fork()?;
        }
        let (arguments, spec) = (self.settled_arguments(&action)?, self.spec(&action));
        let Some(spec) = spec else { return self.through_ansible(&action, arguments) };
        if self.task.background.is_some() && matches!(spec.name, "raw" | "script") {
            return Err(Fault::Final(format!("This action ({}) does not support async.", spec.name)));
        }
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
                    is_secret: self.task.is_secret,
                })?;
                return self.judge(raw);
            }
            (Ok(adapted), Some(_)) => return self.include(arguments, adapted),
            (Ok(_), None) if is_replaceable && !self.world.setup.simulated && !spec.is_exact => {
                Fault::Unsupported(String::new())
            }
            (Ok(adapted), None) => match self.natively(spec, adapted) {
                Ok(done) => return Ok(done),
                Err(fault) => fault,
            },
            (Err(Mismatch::Unknown(what)), _) if spec.needs_other_machine => {
                Fault::Final(format!("{what} is not supported"))
            }
            (Err(Mismatch::Unknown(what)), _) => Fault::Unsupported(what),
            (Err(Mismatch::Wrong(problem)), _) => Fault::Wrong(problem),
        };
        match fault {
            Fault::Unsupported(_) if is_replaceable => self.through_ansible(&action, arguments),
            // A simulation would pass it whatever is wrong.
            Fault::Wrong(_) | Fault::Undefined(_) if is_replaceable && !self.world.setup.simulated => {
                self.through_ansible(&action, arguments)
            }
            fault => Err(fault),
        }
    }

    /// They may come from chance or from a lookup, so a retry has those of the first run.
    pub(super) fn settled_arguments(&self, action: &Resolved) -> jinja::Result<Arguments> {
        self.task.arguments().map_or_else(|| self.arguments(&action.name), |first| Ok(first.clone()))
    }

    /// drover's own action, for a node that turns out to have no Python.
    pub(super) fn stand_in(&self) -> Result<Option<Move>, jinja::WouldBlock> {
        let find = || {
            let action = self.action()?;
            let spec = self.spec(&action).filter(|spec| OwnAction::find(spec.name).is_none());
            let Some(spec) = spec else { return Ok(None) };
            actions::adapt(spec, self.settled_arguments(&action)?)
                .ok()
                .map(|it| self.natively(spec, it))
                .transpose()
        };
        Ok(jinja::caught(find())?.unwrap_or_default())
    }

    fn natively(&self, spec: &ActionSpec, arguments: Arguments) -> Result<Move, Fault> {
        let is_command = matches!(spec.name, "command" | "shell" | "script");
        // A check of a command does nothing on its node but look at `creates`, `removes` and `chdir`.
        let has_findings = ["creates", "removes", "chdir"].iter().any(|name| arguments.contains_key(*name))
            || self.is_captured();
        let folder =
            arguments.get("chdir").and_then(serde_json::Value::as_str).filter(|folder| !folder.is_empty());
        if self.task.detached_job().is_some() {
            return Err(Fault::Unsupported("`async` with `poll: 0`".to_owned()));
        } else if spec.name == "script" && folder.is_some_and(|folder| !folder.starts_with('/')) {
            return Err(Fault::Wrong("the `chdir` of a script must be an absolute path".to_owned()));
        } else if spec.is_harmless
            || !self.task.is_check
            || is_command && has_findings && !self.world.setup.simulated
        {
            return self.launch(spec, arguments).map(Move::from);
        }
        let result = match spec.name {
            "reboot" => json!({"changed": true, "elapsed": 0, "rebooted": true}),
            "raw" if self.world.setup.follows(Change::SkipsHaveMessages) => {
                json!({"skipped": true, "msg": "Task `raw` did not execute due to check_mode"})
            }
            "raw" | "wait_for" => json!({"skipped": true}),
            _ if is_command => {
                json!({
                    "skipped": true, "failed": false, "msg": "Command would have run if not in check mode",
                    "rc": 0, "stdout": "", "stderr": "", "start": null, "end": null, "delta": null,
                })
            }
            name => return Err(Fault::Unsupported(format!("`{name}` in check mode"))),
        };
        self.judge(Raw::returned(result.as_object().cloned().unwrap_or_default()))
    }

    /// With the short form's text under Ansible's name for it.
    pub(super) fn for_ansible(&self, action: &Resolved, mut arguments: Arguments) -> Arguments {
        if self.spec(action).is_some_and(|spec| spec.free_form == Some("cmd")) {
            let command = arguments.shift_remove("cmd");
            arguments.extend(command.map(|command| (RAW_ARGUMENTS.to_owned(), command)));
        }
        arguments
    }

    fn through_ansible(&self, action: &Resolved, arguments: Arguments) -> jinja::Result<Move> {
        let arguments = self.for_ansible(action, arguments);
        if self.world.setup.simulated && !READING_PLUGINS.contains(&action.name.as_str()) {
            let pretended =
                self.spec(action).filter(|spec| spec.gathers_facts).map_or(MODULE_ACTION, |spec| spec.name);
            return self.attempt(pretended, json!({}), Vec::new()).map(Move::from);
        }
        match self.module(action, &arguments)? {
            Some(launch) => Ok(Move::from(launch)),
            None => self.begin_plugin(action, arguments),
        }
    }

    pub(super) fn done(&self, raw: Raw) -> jinja::Result<Move> {
        Ok(Move::Judged(Judgement::Done(self.conclude(raw)?)))
    }
}
