//! The node's side of playbook actions. Their types are `ansible.ACTION`, which no graph can name.

mod command;
mod facts;
mod module;
mod reboot;
mod words;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use drover_model::playbook::TASK_TYPE_PREFIX;
use drover_model::{Attempt, Outcome, Verdict};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::attempt::{Run, Script, Step, failure};
use crate::sh::quote;

type Data = Map<String, Value>;

/// An action with its arguments, rendered and converted as the table of actions says.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Call {
    args: Data,
    environment: BTreeMap<String, String>,
    /// Whether an expression may read the output, which then belongs in the result.
    capture: bool,
    no_log: bool,
}

pub(super) async fn execute(run: &Run<'_>, action: &str) -> Step<Outcome> {
    let call: Call = run.parameters()?;
    let (Ok(mut outcome) | Err(mut outcome)) = match action {
        "shell" | "command" | "raw" | "script" => command::execute(run, &call, action).await,
        "reboot" => Box::pin(reboot::execute(run, &call)).await,
        _ => Box::pin(module::execute(run, &call, action)).await,
    };
    if outcome.verdict == Verdict::Failed {
        let cause = Value::from(outcome.explanation());
        let data = Arc::make_mut(outcome.data.get_or_insert_default());
        data.entry("changed").or_insert(false.into());
        data.entry("msg").or_insert(cause);
        if call.no_log {
            outcome.cause = Some("it failed, and no_log hides why".to_owned());
        }
    }
    if call.no_log {
        outcome.output.clear();
    }
    Ok(outcome)
}

/// What an action that passed might have returned, had it run. None for the tasks of a graph.
pub(crate) fn simulated_result(attempt: &Attempt) -> Option<Arc<Data>> {
    static CHANGED: LazyLock<Arc<Data>> = LazyLock::new(|| Arc::new(object(json!({"changed": true}))));
    let result = match attempt.action.task_type.strip_prefix(TASK_TYPE_PREFIX)? {
        "ping" => json!({"changed": false, "ping": "pong"}),
        "stat" => json!({"changed": false, "stat": {"exists": false}}),
        "wait_for" => json!({"changed": false, "elapsed": 0}),
        "setup" => {
            json!({"changed": false, "ansible_facts": facts::simulated(&attempt.plan.node(attempt.on).uid)})
        }
        _ => return Some(CHANGED.clone()),
    };
    Some(Arc::new(object(result)))
}

fn object(value: Value) -> Data {
    match value {
        Value::Object(map) => map,
        _ => Data::new(),
    }
}

fn with_data(outcome: Outcome, data: Data) -> Outcome {
    Outcome { data: Some(Arc::new(data)), ..outcome }
}

impl Call {
    fn text(&self, name: &str) -> Option<&str> {
        self.args.get(name).and_then(Value::as_str)
    }

    /// An empty argument counts as one that was left out.
    fn given(&self, name: &str) -> Option<&str> {
        self.text(name).filter(|text| !text.is_empty())
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.args.get(name).and_then(Value::as_u64)
    }

    fn content(&self) -> Step<Option<Vec<u8>>> {
        match self.text("content_base64") {
            Some(encoded) => {
                BASE64_STANDARD.decode(encoded).map(Some).map_err(|_| failure("the content is not base64"))
            }
            None => Ok(self.text("content").map(Vec::from)),
        }
    }

    /// Commands that set the environment, on one line.
    fn exports(&self) -> Step<String> {
        let export = |(name, value): (&String, &String)| {
            if !words::is_name(name) {
                return Err(failure(format!("`{name}` cannot be the name of an environment variable")));
            }
            Ok(format!("export {name}={}; ", quote(value)))
        };
        self.environment.iter().map(export).collect()
    }

    fn keeping_secrets(&self, script: Script) -> Script {
        Script { is_private: self.no_log, ..script }
    }
}
