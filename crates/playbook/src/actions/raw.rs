//! A result before its task's keywords have had their say.

use drover_model::playbook::TaskResult;
use serde_json::Value as Json;

/// A result as its action leaves it. Its `value` says whether it failed, changed or was skipped.
#[derive(Default)]
pub(crate) struct Raw {
    pub(crate) result: TaskResult,
    /// `ignore_errors` cannot excuse it.
    pub(crate) was_killed: bool,
}

impl Raw {
    pub(crate) fn saying(message: String) -> Self {
        Self { result: TaskResult { message: Some(message), ..TaskResult::default() }, was_killed: false }
    }

    pub(crate) fn failed(message: String) -> Self {
        Self::saying(message.clone()).with("failed", true).with("msg", message)
    }

    pub(crate) fn skipped(condition: &str) -> Self {
        let raw = Self::default().with("skipped", true).with("skip_reason", "Conditional result was False");
        raw.with("false_condition", condition)
    }

    pub(crate) fn with(mut self, key: &str, json: impl Into<Json>) -> Self {
        self.set(key, json);
        self
    }

    pub(crate) fn set(&mut self, key: &str, json: impl Into<Json>) {
        self.result.value.insert(key.to_owned(), json.into());
    }

    pub(crate) fn set_default(&mut self, key: &str, json: impl Into<Json>) {
        self.result.value.entry(key).or_insert_with(|| json.into());
    }

    pub(crate) fn is(&self, key: &str) -> bool {
        self.result.value.get(key).is_some_and(|flag| flag == true)
    }

    pub(crate) fn fail(&mut self, message: String) {
        self.set("failed", true);
        self.set_default("msg", message.as_str());
        self.result.message = Some(message);
    }
}
