//! The actions that need no node.

use std::time::Duration;

use drover_inventory::tagged::untagged;
use drover_jinja::json::shown;
use drover_jinja::python::json_text;
use drover_jinja::{self as jinja, Dependencies, Fault};
use drover_model::playbook::ArgumentKind::{self, Any, Bool, Integer, Text, WholePart};
use drover_model::playbook::{ActionSpec, Argument, Choice, PYTHONS_TIME};
use drover_project::releases::Change;
use drover_project::words::{is_variable_name, without_braces};
use drover_variables::context::Context;
use drover_variables::source::{Condition, Definition};
use drover_variables::tree::Tree;
use serde_json::{Map, Value as Json, json};

use crate::raw::Raw;

pub struct OwnAction {
    pub(super) spec: ActionSpec,
    /// None for one that the compiler or the engine carries out, and for an include.
    pub act: Option<Act>,
    /// It steers the run, so no plugin of ansible-core can stand in for it.
    pub steers: bool,
}

type Act = fn(&Local<'_>) -> jinja::Result<Raw>;

/// What such an action is given.
pub struct Local<'a> {
    pub definition: &'a Definition,
    pub arguments: &'a Map<String, Json>,
    pub context: &'a Context,
    pub is_secret: bool,
}

const fn arg(name: &'static str, kind: ArgumentKind) -> Argument {
    Argument::new(name, kind)
}

const fn either(arguments: [&'static str; 2]) -> Option<Choice> {
    Some(Choice { arguments, is_required: false })
}

const fn plain(spec: ActionSpec, act: Act) -> OwnAction {
    OwnAction { spec, act: Some(act), steers: false }
}

const fn steering(spec: ActionSpec, act: Option<Act>) -> OwnAction {
    OwnAction { spec, act, steers: true }
}

const FILE: &[Argument] = &[arg("file", Text).required(), arg("apply", Any)];
const ROLE: &[Argument] = &[
    arg("name", Text).or(&["role"]).required(),
    arg("tasks_from", Text),
    arg("vars_from", Text),
    arg("defaults_from", Text),
    arg("handlers_from", Text),
    arg("public", Bool),
    arg("allow_duplicates", Bool),
    arg("rolespec_validate", Bool),
    arg("apply", Any),
    arg("rescuable", Bool),
];
const PAUSE: &[Argument] =
    &[arg("seconds", WholePart), arg("minutes", WholePart), arg("prompt", Text), arg("echo", Bool)];
const ASSERT: &[Argument] = &[
    arg("that", Any).required(),
    arg("fail_msg", Any),
    arg("msg", Any),
    arg("success_msg", Any),
    arg("quiet", Bool),
];

pub(super) const ACTIONS: &[OwnAction] = &[
    plain(
        ActionSpec {
            choice: either(["msg", "var"]),
            ..ActionSpec::new("debug", &[arg("msg", Any), arg("var", Text), arg("verbosity", Integer)])
        },
        |task| task.debug(),
    ),
    plain(ActionSpec::new("fail", &[arg("msg", Any)]), |task| {
        let message =
            task.arguments.get("msg").cloned().unwrap_or_else(|| "Failed as requested from task".into());
        Ok(Raw::failed(shown(&message)).with("msg", message))
    }),
    plain(ActionSpec::new("assert", ASSERT), |task| task.assert()),
    plain(
        ActionSpec {
            free_form: Some("file"),
            ..ActionSpec::new("include_vars", &[arg("file", Text).required(), arg("name", Text)])
        },
        |task| task.include_vars(),
    ),
    steering(ActionSpec::new("set_fact", &[]), Some(|task| task.set_fact())),
    steering(
        ActionSpec::new(
            "set_stats",
            &[arg("data", Any).required(), arg("per_host", Bool), arg("aggregate", Bool)],
        ),
        Some(|task| Ok(task.set_stats())),
    ),
    steering(ActionSpec::new("add_host", &[]), Some(|task| task.add_host())),
    steering(
        ActionSpec::new("group_by", &[arg("key", Text).required(), arg("parents", Any)]),
        Some(|task| task.group_by()),
    ),
    steering(
        ActionSpec { choice: either(["seconds", "minutes"]), ..ActionSpec::new("pause", PAUSE) },
        Some(|task| Ok(task.pause())),
    ),
    steering(
        ActionSpec {
            free_form: Some("action"),
            ..ActionSpec::new("meta", &[arg("action", Text).required()])
        },
        Some(|task| task.meta()),
    ),
    steering(ActionSpec { free_form: Some("file"), ..ActionSpec::new("include_tasks", FILE) }, None),
    steering(
        ActionSpec { free_form: Some("file"), ..ActionSpec::new("import_tasks", FILE.split_at(1).0) },
        None,
    ),
    steering(ActionSpec::new("include_role", ROLE), None),
    steering(ActionSpec::new("import_role", ROLE.split_at(8).0), None),
];

impl OwnAction {
    pub fn find(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().find(|action| action.spec.name == name)
    }
}

impl Local<'_> {
    fn debug(&self) -> jinja::Result<Raw> {
        if self.arguments.get("verbosity").and_then(Json::as_u64)
            > Some(self.context.world.setup.verbosity.into())
        {
            let reason = "Verbosity threshold not met.";
            let raw = Raw::default().with("skipped", true).with("skipped_reason", reason);
            let has_message = self.context.world.setup.follows(Change::SkipsHaveMessages);
            return Ok(if has_message { raw.with("msg", reason) } else { raw });
        }
        let is_written = self.definition.arguments.get("var").is_some_and(|var| var.literal().is_some());
        let is_path = |text: &str| {
            text.split(['.', '[', ']', '\'', '"', '-'])
                .all(|part| part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        };
        Ok(match self.arguments.get("var").and_then(Json::as_str) {
            // A node's output may have gone into it, and that is never evaluated.
            Some(made) if !is_written && !is_path(made) => {
                return Err("a `var` with a template in it must come to the name of a variable".into());
            }
            Some(expression) => {
                let json = match self.context.expression(expression) {
                    Err(Fault::Undefined(_))
                        if self.context.world.setup.ansible.as_ref().is_some_and(|about| about.is_legacy) =>
                    {
                        "VARIABLE IS NOT DEFINED!".into()
                    }
                    Err(Fault::Undefined(cause)) => format!("<< error 1 - {cause} >>").into(),
                    found => found?,
                };
                Raw::saying(format!("{expression}: {}", json_text(&untagged(json.clone()), Some(2))))
                    .with(expression, json)
            }
            None => {
                let message = self.arguments.get("msg").cloned().unwrap_or_else(|| "Hello world!".into());
                Raw::saying(shown(&message)).with("msg", message)
            }
        })
    }

    /// `that` may name a variable whose list the author has written. No other text becomes a condition.
    fn assertions(&self) -> Vec<Condition> {
        let written = |condition: &Condition| {
            let Condition::Expression(condition) = condition else { return None };
            let name = Some(without_braces(condition))
                .filter(|name| name.len() < condition.len() && is_variable_name(name))?;
            self.context
                .find(name)
                .ok()?
                .as_ref()
                .and_then(Tree::literal)
                .as_ref()
                .and_then(jinja::json::names)
                .map(|texts| texts.into_iter().map(Condition::Expression).collect())
        };
        self.definition
            .that
            .iter()
            .flat_map(|condition| written(condition).unwrap_or_else(|| vec![condition.clone()]))
            .collect()
    }

    fn assert(&self) -> jinja::Result<Raw> {
        let is_text = |json: &Json| untagged(json.clone()).is_string();
        let message = |name| match self.arguments.get(name).filter(|json| !json.is_null()) {
            Some(json)
                if !is_text(json) && !json.as_array().is_some_and(|lines| lines.iter().all(is_text)) =>
            {
                Err(format!("`{name}` of `assert` must be text, or a list of texts"))
            }
            message => Ok(message.cloned()),
        };
        let (own, alias, on_success) = (message("fail_msg")?, message("msg")?, message("success_msg")?);
        let on_failure = if self.context.is_legacy() { own.or(alias) } else { alias.or(own) };
        if self.arguments.contains_key("that") {
            return Err(
                "`that` must be written in the task, and cannot come with other arguments from a template"
                    .into(),
            );
        }
        let assertions = self.assertions();
        Ok(match self.context.first_false(&assertions)? {
            Some(assertion) => Raw::failed(
                on_failure
                    .as_ref()
                    .map_or_else(|| format!("the assertion `{assertion}` does not hold"), shown),
            )
            .with("msg", on_failure.unwrap_or_else(|| "Assertion failed".into()))
            .with("assertion", assertion)
            .with("evaluated_to", false),
            None => {
                let mut raw = Raw::default()
                    .with("msg", on_success.clone().unwrap_or_else(|| "All assertions passed".into()));
                raw.result.message = on_success
                    .as_ref()
                    .map(shown)
                    .filter(|_| self.arguments.get("quiet").is_none_or(|quiet| quiet == false));
                raw
            }
        })
    }

    fn set_stats(&self) -> Raw {
        let flag = |name: &str, default: bool| self.arguments.get(name).cloned().unwrap_or(default.into());
        let stats = json!({
            "data": self.arguments["data"], "per_host": flag("per_host", false),
            "aggregate": flag("aggregate", true),
        });
        Raw::default().with("ansible_stats", stats)
    }

    /// Without a duration it pauses the whole deployment, which an operator resumes.
    fn pause(&self) -> Raw {
        let amount = |unit| self.arguments.get(unit).and_then(Json::as_u64);
        let prompt = self.arguments.get("prompt").map(shown).filter(|_| !self.is_secret);
        let mut raw = Raw::default()
            .with("user_input", "")
            .with("rc", 0)
            .with("stderr", "")
            .with("echo", self.arguments.get("echo").cloned().unwrap_or(true.into()));
        match amount("seconds").or_else(|| Some(amount("minutes")?.saturating_mul(60))) {
            Some(seconds) => {
                // Ansible never waits for less.
                let seconds = seconds.max(1);
                raw.result.message = Some(prompt.unwrap_or_else(|| format!("pausing for {seconds} s")));
                raw.result.rest =
                    Duration::from_secs(if self.context.world.setup.simulated { 0 } else { seconds });
                let duration = match (amount("seconds"), seconds / 60) {
                    (Some(_), _) => format!("{seconds}.0 seconds"),
                    (None, 0) => "0.02 minutes".to_owned(),
                    (None, minutes) => format!("{minutes}.0 minutes"),
                };
                raw = raw.with("delta", seconds).with("stdout", format!("Paused for {duration}"));
            }
            None => {
                let name = if self.definition.name.is_empty() { "pause" } else { &self.definition.name };
                raw.result.pause = Some(prompt.unwrap_or_else(|| format!("task \"{name}\" pauses")));
            }
        }
        let start = jiff::ZonedDateTime::now();
        let stop = start.saturating_add(raw.result.rest);
        let shown = |moment: &jiff::ZonedDateTime| moment.strftime(PYTHONS_TIME).to_string();
        raw.with("start", shown(&start)).with("stop", shown(&stop))
    }
}
