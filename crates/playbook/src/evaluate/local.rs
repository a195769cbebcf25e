//! The actions that need no node.

use std::time::Duration;

use drover_model::playbook::Call;
use serde_json::{Map, Value as Json};

use super::Evaluation;
use super::judge::Raw;
use crate::jinja::{json_text, value};
use crate::words::is_variable_name;

type Arguments = Map<String, Json>;

fn shown(json: &Json) -> String {
    value::text(json).unwrap_or_else(|| json_text(json, None))
}

impl Evaluation<'_> {
    /// None if the action runs on a node.
    pub(super) fn act_locally(&self, arguments: &Arguments) -> Result<Option<Raw>, String> {
        Ok(Some(match self.definition.action.as_str() {
            "debug" => self.debug(arguments)?,
            "fail" => {
                Raw::failed(arguments.get("msg").map_or("Failed as requested from task".to_owned(), shown))
            }
            "assert" => self.assert(arguments)?,
            "set_fact" => {
                let mut raw = Raw::default().with("ansible_facts", arguments.clone());
                raw.result.variables = arguments.clone();
                raw
            }
            "pause" => self.pause(arguments),
            "include_tasks" | "include_role" => self.include(arguments)?,
            _ => return Ok(None),
        }))
    }

    fn debug(&self, arguments: &Arguments) -> Result<Raw, String> {
        if arguments.get("verbosity").is_some_and(|verbosity| verbosity != 0) {
            return Ok(Raw::default().with("skipped", true));
        }
        let is_written = self.definition.arguments.get("var").is_some_and(|var| var.literal().is_some());
        Ok(match arguments.get("var").and_then(Json::as_str) {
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
                let message = arguments.get("msg").cloned().unwrap_or_else(|| "Hello world!".into());
                Raw::saying(shown(&message)).with("msg", message)
            }
        })
    }

    fn assert(&self, arguments: &Arguments) -> Result<Raw, String> {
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
                    message.filter(|_| arguments.get("quiet").is_none_or(|quiet| quiet == false));
                raw
            }
        })
    }

    /// Without a duration it pauses the whole deployment, which an operator resumes.
    fn pause(&self, arguments: &Arguments) -> Raw {
        let amount = |unit| arguments.get(unit).and_then(Json::as_u64);
        let prompt = arguments.get("prompt").map(shown).filter(|_| !self.is_secret());
        let mut raw = Raw::default().with("user_input", "");
        match amount("seconds").or_else(|| Some(amount("minutes")?.saturating_mul(60))) {
            Some(seconds) => {
                raw.result.message = Some(prompt.unwrap_or_else(|| format!("pausing for {seconds} s")));
                raw.result.rest =
                    Duration::from_secs(if self.interpreter.source.simulated { 0 } else { seconds });
            }
            None => {
                raw.result.pause =
                    Some(prompt.unwrap_or_else(|| format!("task \"{}\" pauses", self.definition.name)))
            }
        }
        raw
    }

    fn include(&self, arguments: &Arguments) -> Result<Raw, String> {
        let name = arguments.get("file").or(arguments.get("name")).map(shown).unwrap_or_default();
        let branch = *self.definition.branches.get(&name).ok_or_else(|| super::launch::not_packed(&name))?;
        let looped = self.definition.repeat.as_ref().zip(self.scene.item);
        let variables =
            looped.map(|(repeat, (index, item))| repeat.variables(index, item)).unwrap_or_default();
        let mut raw = Raw::default().with("include", name);
        raw.result.calls.push(Call { branch, variables });
        Ok(raw)
    }
}
