//! What people are shown of the work of Ansible's modules and plugins.

use serde_json::{Map, Value};

use super::{MODULE_ACTION, STEP_ACTION, TASK_TYPE_PREFIX};
use crate::Action;

/// Whether what it prints is for drover or a plugin to read. That may hold arguments and whole files, in any encoding.
pub fn prints_a_result(action: &Action) -> bool {
    matches!(action.task_type.strip_prefix(TASK_TYPE_PREFIX), Some(MODULE_ACTION | STEP_ACTION))
}

/// What a command has printed, or else the result without its facts.
pub fn shown_result(result: &Map<String, Value>) -> String {
    let streams = ["stdout", "stderr", "module_stdout", "module_stderr"]
        .map(|name| result.get(name).and_then(Value::as_str));
    match Vec::from_iter(streams.into_iter().flatten().filter(|text| !text.is_empty())).join("\n") {
        printed if printed.is_empty() => {
            let rest = result
                .iter()
                .filter(|(key, _)| *key != "ansible_facts")
                .map(|(key, value)| (key.clone(), value.clone()));
            let rest = Map::from_iter(rest);
            match result.get("ansible_facts").and_then(Value::as_object).filter(|_| rest.is_empty()) {
                // Their values are long, and may be private.
                Some(facts) => format!(
                    "Facts gathered: {}\n",
                    Vec::from_iter(facts.keys().map(String::as_str)).join(", ")
                ),
                None => format!("{:#}\n", Value::from(rest)),
            }
        }
        printed => printed,
    }
}
