//! Applies `changed_when`, `failed_when`, `until` and the keywords that excuse or hide a result.

use std::time::Duration;

use drover_model::playbook::{Judgement, Status, TaskResult};
use drover_model::{Outcome, Verdict};
use serde_json::{Map, Value as Json};

use super::Evaluation;
use crate::actions::Raw;
use crate::jinja::{json_text, value};

const DEFAULT_RETRIES: u32 = 3;
const DEFAULT_DELAY: Duration = Duration::from_secs(5);
const MAX_LABEL_BYTES: usize = 200;
const MAX_FAILURE_BYTES: usize = 2_000;
const HIDDEN: &str = "hidden by no_log";

fn shorten(mut text: String, max_bytes: usize) -> String {
    if text.len() > max_bytes {
        text.truncate(text.floor_char_boundary(max_bytes));
        text.push_str("...");
    }
    text
}

impl Evaluation<'_> {
    pub(super) fn judge_outcome(&self, outcome: &Outcome) -> Judgement {
        let mut raw = Raw { was_killed: outcome.verdict == Verdict::Killed, ..Raw::default() };
        raw.result.value = outcome.data.as_deref().cloned().unwrap_or_default();
        let cause = outcome.explanation().to_owned();
        match outcome.verdict {
            Verdict::Passed => {}
            Verdict::Failed if !outcome.may_be_alive => raw.fail(cause),
            Verdict::Unreachable => {
                return Judgement::Done(
                    self.conclude(Raw::saying(cause.clone()).with("unreachable", true).with("msg", cause)),
                );
            }
            // It has no result that a condition could read.
            _ => {
                raw.fail(cause);
                return Judgement::Done(self.conclude(raw));
            }
        }
        if let Some(Json::Object(facts)) = raw.result.value.get("ansible_facts") {
            raw.result.facts = facts.clone();
        }
        if self.interpreter.source.simulated { Judgement::Done(self.conclude(raw)) } else { self.judge(raw) }
    }

    pub(super) fn judge(&self, mut raw: Raw) -> Judgement {
        match self.test(&mut raw) {
            Ok(Some(retry)) => return retry,
            Ok(None) => {}
            Err(problem) => raw.fail(problem),
        }
        Judgement::Done(self.conclude(raw))
    }

    /// Gives the retry, if one is due.
    fn test(&self, raw: &mut Raw) -> Result<Option<Judgement>, String> {
        let definition = self.definition;
        if raw.is("skipped") {
            return Ok(None);
        }
        raw.set_default("changed", false);
        raw.set_default("failed", false);
        let written =
            self.keyword("retries", definition.retries.as_ref(), (value::integer, "a whole number"))?;
        let by_default = if definition.until.is_empty() { 0 } else { DEFAULT_RETRIES };
        let allowed = written.map_or(by_default, |retries| retries.clamp(0, u32::MAX.into()) as u32);
        if allowed > 0 {
            raw.set("attempts", u64::from(self.scene.retries) + 1);
        }
        let holds = |conditions, raw: &Raw| {
            self.with_result(&raw.result.value).first_false(conditions).map(|not| not.is_none())
        };
        if !definition.changed_when.is_empty() {
            raw.set("changed", holds(&definition.changed_when, raw)?);
        }
        if !definition.failed_when.is_empty() {
            let (had_failed, fails) = (raw.is("failed"), holds(&definition.failed_when, raw)?);
            raw.set("failed", fails);
            raw.set("failed_when_result", fails);
            match (had_failed, fails) {
                (false, true) => raw.result.message = Some("its `failed_when` holds".to_owned()),
                (true, false) => raw.result.message = None,
                _ => {}
            }
        }
        if allowed == 0
            || if definition.until.is_empty() { !raw.is("failed") } else { holds(&definition.until, raw)? }
        {
            return Ok(None);
        }
        if self.scene.retries < allowed {
            let delay = self.seconds("delay", definition.delay.as_ref())?.unwrap_or(DEFAULT_DELAY);
            return Ok(Some(Judgement::Retry { delay, retries_left: allowed - self.scene.retries }));
        }
        let cause = raw.result.message.take().filter(|_| raw.is("failed"));
        let cause = cause.unwrap_or_else(|| "its `until` does not hold".to_owned());
        raw.result.message = Some(format!("{cause} (after {} runs)", u64::from(allowed) + 1));
        raw.set("attempts", allowed);
        raw.set("failed", true);
        Ok(None)
    }

    pub(super) fn conclude(&self, mut raw: Raw) -> Box<TaskResult> {
        let status = self.status(&raw).unwrap_or_else(|problem| {
            raw.fail(problem);
            Status::Failed
        });
        raw.set_default("changed", false);
        if !raw.is("skipped") && !raw.is("unreachable") {
            raw.set_default("failed", false);
        }
        let mut result = TaskResult { status, changed: raw.is("changed"), ..raw.result };
        if let Err(problem) = self.describe_item(&mut result).and_then(|()| self.notify(&mut result)) {
            (result.status, result.message) = (result.status.max(Status::Failed), Some(problem));
        }
        if result.status != Status::Ok {
            result.variables.clear();
            result.message = result.message.map(|message| shorten(message, MAX_FAILURE_BYTES));
        }
        if self.is_secret() {
            for text in [&mut result.label, &mut result.message].into_iter().flatten() {
                *text = HIDDEN.to_owned();
            }
        }
        if !self.is_captured() {
            result.value = Map::new();
        }
        Box::new(result)
    }

    fn status(&self, raw: &Raw) -> Result<Status, String> {
        let settings = &self.definition.settings;
        let (status, is_excused) = match () {
            () if raw.is("unreachable") => {
                (Status::Unreachable, self.flag("ignore_unreachable", settings.ignore_unreachable.as_ref())?)
            }
            () if raw.is("failed") => (
                Status::Failed,
                !raw.was_killed && self.flag("ignore_errors", settings.ignore_errors.as_ref())?,
            ),
            () if raw.is("skipped") => (Status::Skipped, false),
            () => (Status::Ok, false),
        };
        Ok(if is_excused { Status::Ignored } else { status })
    }

    fn notify(&self, result: &mut TaskResult) -> Result<(), String> {
        for tree in self.definition.notify.iter().filter(|_| result.status == Status::Ok && result.changed) {
            let name = self.context.text(tree).map_err(|problem| format!("in `notify`: {problem}"))?;
            let handlers = self.interpreter.source.handlers[self.definition.play].get(&name);
            result
                .notify
                .extend(handlers.ok_or_else(|| format!("no handler is called `{name}`, or listens to it"))?);
        }
        Ok(())
    }

    fn describe_item(&self, result: &mut TaskResult) -> Result<(), String> {
        let Some((repeat, (index, item))) = self.definition.repeat.as_ref().zip(self.scene.item) else {
            return Ok(());
        };
        result.value.extend(repeat.variables(index, item));
        let label = repeat.label.as_ref().map(|label| self.context.json(label));
        let label = label.transpose().map_err(|problem| format!("in `label`: {problem}"))?;
        let label = label.as_ref().unwrap_or(item);
        result.label =
            Some(shorten(value::text(label).unwrap_or_else(|| json_text(label, None)), MAX_LABEL_BYTES));
        if self.scene.has_more_items && !self.interpreter.source.simulated {
            let pause = self.seconds("pause", repeat.pause.as_ref())?.unwrap_or_default();
            result.rest = result.rest.saturating_add(pause);
        }
        Ok(())
    }
}
