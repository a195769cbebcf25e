//! A result before its task's keywords have had their say.

use drover_jinja::Fault;
use drover_model::playbook::{TaskResult, has_failed, holds_in};
use drover_variables::source::Condition;
use serde_json::Value as Json;

/// A result as its action leaves it. Its `value` says whether it failed, changed or was skipped.
#[derive(Default)]
pub struct Raw {
    pub result: TaskResult,
    /// `ignore_errors` cannot excuse it.
    pub is_inexcusable: bool,
    /// Its `until` never held, though its last try passed. Beside a `failed_when`, that is no failure.
    pub has_given_up: bool,
    /// Ansible adds none of the usual keys to it.
    pub is_complete: bool,
    pub notifies_nobody: bool,
}

impl From<Fault> for Raw {
    fn from(fault: Fault) -> Self {
        let (mut raw, ends_run) = (Self::failed(fault.to_string()), matches!(fault, Fault::EndsRun(_)));
        (raw.is_inexcusable, raw.result.ends_run) = (ends_run, ends_run);
        raw
    }
}

impl Raw {
    pub fn saying(message: String) -> Self {
        Self { result: TaskResult { message: Some(message), ..TaskResult::default() }, ..Self::default() }
    }

    pub fn failed(message: String) -> Self {
        Self::saying(message.clone()).with("failed", true).with("msg", message)
    }

    pub fn skipped(condition: &Condition) -> Self {
        let raw = Self::default().with("skipped", true).with("skip_reason", "Conditional result was False");
        raw.with("false_condition", condition)
    }

    /// As a module or a plugin returned it.
    pub fn returned(value: serde_json::Map<String, Json>) -> Self {
        let mut raw = Self::default();
        raw.result.value = value;
        raw.result.value.retain(|key, _| key != "invocation" && !key.starts_with("_ansible_"));
        if has_failed(&raw.result.value) {
            raw.set_default("failed", true);
        }
        if raw.is("failed") || raw.is("unreachable") {
            // A module that has crashed says why only in its `exception`.
            let cause = ["msg", "exception"].iter().find_map(|key| raw.result.value.get(*key));
            raw.result.message = Some(cause.map_or("it failed".to_owned(), drover_jinja::json::shown));
        }
        raw
    }

    pub fn take_facts(&mut self) {
        if let Some(Json::Object(facts)) = self.result.value.get("ansible_facts") {
            self.result.facts = facts.clone();
        }
    }

    pub fn with(mut self, key: &str, json: impl Into<Json>) -> Self {
        self.set(key, json);
        self
    }

    pub fn set(&mut self, key: &str, json: impl Into<Json>) {
        self.result.value.insert(key.to_owned(), json.into());
    }

    pub fn set_default(&mut self, key: &str, json: impl Into<Json>) {
        self.result.value.entry(key).or_insert_with(|| json.into());
    }

    pub fn is(&self, key: &str) -> bool {
        holds_in(&self.result.value, key)
    }

    pub fn fail(&mut self, message: String) {
        self.set("failed", true);
        self.set_default("msg", message.as_str());
        self.result.message = Some(message);
    }
}
