//! The actions that need no node.

use std::time::Duration;

use drover_model::playbook::ArgumentKind::{self, Any, Bool, Integer, Text};
use drover_model::playbook::{ActionSpec, Argument, Call, Choice};
use serde_json::{Map, Value as Json};

use super::raw::Raw;
use crate::context::Context;
use crate::jinja::{json_text, value};
use crate::source::{Definition, not_packed};
use crate::words::is_variable_name;

pub(crate) struct OwnAction {
    pub(super) spec: ActionSpec,
    /// None for one that the compiler or the engine carries out.
    pub(crate) act: Option<Act>,
}

type Act = fn(&Local<'_>) -> Result<Raw, String>;

/// What such an action is given.
pub(crate) struct Local<'a> {
    pub(crate) definition: &'a Definition,
    pub(crate) arguments: &'a Map<String, Json>,
    pub(crate) context: &'a Context,
    pub(crate) item: Option<(usize, &'a Json)>,
    pub(crate) is_secret: bool,
    pub(crate) is_simulated: bool,
}

const fn arg(name: &'static str, kind: ArgumentKind) -> Argument {
    Argument::new(name, kind)
}

const fn either(arguments: [&'static str; 2]) -> Option<Choice> {
    Some(Choice { arguments, is_required: false })
}

const FILE: &[Argument] = &[arg("file", Text).required()];
const ROLE: &[Argument] = &[
    arg("name", Text).or(&["role"]).required(),
    arg("tasks_from", Text),
    arg("vars_from", Text),
    arg("defaults_from", Text),
    arg("handlers_from", Text),
    arg("public", Bool),
];

pub(super) const ACTIONS: &[OwnAction] = &[
    OwnAction {
        spec: ActionSpec {
            choice: either(["msg", "var"]),
            ..ActionSpec::new("debug", &[arg("msg", Any), arg("var", Text), arg("verbosity", Integer)])
        },
        act: Some(|task| task.debug()),
    },
    OwnAction {
        spec: ActionSpec::new("fail", &[arg("msg", Any)]),
        act: Some(|task| {
            Ok(Raw::failed(
                task.arguments.get("msg").map_or("Failed as requested from task".to_owned(), shown),
            ))
        }),
    },
    OwnAction {
        spec: ActionSpec::new(
            "assert",
            &[
                arg("that", Text).required(),
                arg("fail_msg", Any).or(&["msg"]),
                arg("success_msg", Any),
                arg("quiet", Bool),
            ],
        ),
        act: Some(|task| task.assert()),
    },
    // Its arguments are whatever variables it sets.
    OwnAction { spec: ActionSpec::new("set_fact", &[]), act: Some(|task| Ok(task.set_fact())) },
    OwnAction {
        spec: ActionSpec {
            choice: either(["seconds", "minutes"]),
            ..ActionSpec::new(
                "pause",
                &[arg("seconds", Integer), arg("minutes", Integer), arg("prompt", Text)],
            )
        },
        act: Some(|task| Ok(task.pause())),
    },
    OwnAction {
        spec: ActionSpec {
            free_form: Some("action"),
            ..ActionSpec::new("meta", &[arg("action", Text).required()])
        },
        act: None,
    },
    OwnAction {
        spec: ActionSpec { free_form: Some("file"), ..ActionSpec::new("include_tasks", FILE) },
        act: Some(|task| task.include()),
    },
    OwnAction {
        spec: ActionSpec { free_form: Some("file"), ..ActionSpec::new("import_tasks", FILE) },
        act: None,
    },
    OwnAction { spec: ActionSpec::new("include_role", ROLE), act: Some(|task| task.include()) },
    OwnAction { spec: ActionSpec::new("import_role", ROLE), act: None },
];

impl OwnAction {
    pub(crate) fn find(name: &str) -> Option<&'static Self> {
        ACTIONS.iter().find(|action| action.spec.name == name)
    }
}

fn shown(json: &Json) -> String {
    value::text(json).unwrap_or_else(|| json_text(json, None))
}

impl Local<'_> {
    fn set_fact(&self) -> Raw {
        let mut raw = Raw::default();
        if self.definition.register.is_some() {
            raw.set("ansible_facts", self.arguments.clone());
        }
        raw.result.variables = self.arguments.clone();
        raw
    }

    fn debug(&self) -> Result<Raw, String> {
        if self.arguments.get("verbosity").is_some_and(|verbosity| verbosity != 0) {
            return Ok(Raw::default().with("skipped", true));
        }
        let is_written = self.definition.arguments.get("var").is_some_and(|var| var.literal().is_some());
        Ok(match self.arguments.get("var").and_then(Json::as_str) {
            // A node's output may have gone into it, and that is never evaluated.
            Some(made) if !is_written && !made.split('.').all(is_variable_name) => {
                return Err("a `var` with a template in it must come to the name of a variable".to_owned());
            }
            Some(expression) => {
                let json = self
                    .context
                    .expression(expression)
                    .unwrap_or_else(|problem| format!("<< {problem} >>").into());
                Raw::saying(format!("{expression}: {}", json_text(&json, Some(2)))).with(expression, json)
            }
            None => {
                let message = self.arguments.get("msg").cloned().unwrap_or_else(|| "Hello world!".into());
                Raw::saying(shown(&message)).with("msg", message)
            }
        })
    }

    fn assert(&self) -> Result<Raw, String> {
        let message = |name| {
            let written = self.definition.arguments.get(name);
            written.map(|tree| self.context.json(tree).map(|json| shown(&json))).transpose()
        };
        Ok(match self.context.first_false(&self.definition.that)? {
            Some(assertion) => {
                let message = message("fail_msg")?;
                let msg = message.clone().unwrap_or_else(|| "Assertion failed".to_owned());
                Raw::failed(message.unwrap_or_else(|| format!("the assertion `{assertion}` does not hold")))
                    .with("msg", msg)
                    .with("assertion", assertion)
                    .with("evaluated_to", false)
            }
            None => {
                let message = message("success_msg")?;
                let mut raw =
                    Raw::default().with("msg", message.as_deref().unwrap_or("All assertions passed"));
                raw.result.message =
                    message.filter(|_| self.arguments.get("quiet").is_none_or(|quiet| quiet == false));
                raw
            }
        })
    }

    /// Without a duration it pauses the whole deployment, which an operator resumes.
    fn pause(&self) -> Raw {
        let amount = |unit| self.arguments.get(unit).and_then(Json::as_u64);
        let prompt = self.arguments.get("prompt").map(shown).filter(|_| !self.is_secret);
        let mut raw = Raw::default().with("user_input", "");
        match amount("seconds").or_else(|| Some(amount("minutes")?.saturating_mul(60))) {
            Some(seconds) => {
                raw.result.message = Some(prompt.unwrap_or_else(|| format!("pausing for {seconds} s")));
                raw.result.rest = Duration::from_secs(if self.is_simulated { 0 } else { seconds });
            }
            None => {
                raw.result.pause =
                    Some(prompt.unwrap_or_else(|| format!("task \"{}\" pauses", self.definition.name)))
            }
        }
        raw
    }

    fn include(&self) -> Result<Raw, String> {
        let name = self.arguments.get("file").or(self.arguments.get("name")).map(shown).unwrap_or_default();
        let branch = *self.definition.branches.get(&name).ok_or_else(|| not_packed(&name))?;
        let looped = self.definition.repeat.as_ref().zip(self.item);
        let variables =
            looped.map(|(repeat, (index, item))| repeat.variables(index, item)).unwrap_or_default();
        let mut raw = Raw::default().with("include", name);
        raw.result.calls.push(Call { branch, variables });
        Ok(raw)
    }
}
