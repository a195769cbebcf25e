//! Applies `changed_when`, `failed_when`, `until` and the keywords that excuse or hide a result.

use drover_actions::Raw;
use drover_inventory::tagged::untagged;
use drover_jinja::json::{self, shown};
use drover_jinja::python::json_text;
use drover_jinja::{self as jinja, WouldBlock};
use drover_model::playbook::{Judgement, Move, Status, TaskResult};
use drover_model::{Outcome, Verdict};
use drover_project::releases::Change;
use drover_variables::context::{Context, Io, View};
use drover_variables::keywords::Kind;
use drover_variables::source::Condition;
use serde_json::{Map, Value as Json, json};

use crate::diff;
use crate::task::Run;

const DEFAULT_RETRIES: u32 = 3;
const DEFAULT_DIFF_CONTEXT: u32 = 3;
const MAX_LABEL_BYTES: usize = 200;
const MAX_FAILURE_BYTES: usize = 2_000;
pub(super) const MAX_DETAIL_BYTES: usize = 64 << 10;
/// Those of drover's own actions for which Ansible runs no module.
const WITHOUT_A_MODULE: [&str; 3] = ["raw", "reboot", "script"];
const NO_TRACEBACK: &str = "(traceback unavailable)";
const HIDDEN: &str = "hidden by no_log";

impl Run<'_> {
    /// The outcome of drover's own action, or of a module.
    pub(super) fn judge_outcome(&self, outcome: &Outcome, is_native: bool) -> jinja::Result<Move> {
        let mut raw = Raw { is_inexcusable: outcome.verdict == Verdict::Killed, ..Raw::default() };
        (raw.result.value, raw.result.is_partial) =
            (outcome.data.as_deref().cloned().unwrap_or_default(), is_native);
        if is_native
            && !self.world.setup.simulated
            && matches!(self.action()?.name.as_str(), "command" | "shell")
        {
            crate::command_failures::reword(&mut raw.result.value, &self.world.setup);
        }
        let (cause, awaited) = (outcome.explanation().to_owned(), self.task.awaited_job());
        if awaited.is_some() {
            let id = format!("j{}.{}", self.position.task.0, self.position.node.0);
            raw = raw
                .with("started", true)
                .with("finished", outcome.verdict != Verdict::TimedOut)
                .with("ansible_job_id", id);
        }
        match (outcome.verdict, awaited) {
            (Verdict::Passed, _) => {}
            (Verdict::Failed, _) if !outcome.may_be_alive => raw.fail(cause),
            (Verdict::TimedOut, Some(limit)) if !outcome.may_be_alive => {
                raw.fail(format!(
                    "async task did not complete within the requested time - {}s",
                    limit.as_secs()
                ));
            }
            (Verdict::Unreachable, _) => {
                return self.done(Raw::saying(cause.clone()).with("unreachable", true).with("msg", cause));
            }
            // It has no result that a condition could read.
            (verdict, _) => {
                if let (Verdict::TimedOut, Some(limit)) = (verdict, self.task.timeout) {
                    raw.set("timedout", json!({"period": limit.as_secs()}));
                }
                raw.fail(cause);
                return self.done(raw);
            }
        }
        let lacks_diff = || {
            drover_actions::find(&self.world.project.actions, &self.definition.action)
                .is_some_and(|spec| spec.lacks.contains(&"diff"))
        };
        if is_native
            && raw.is("changed")
            && !self.world.setup.simulated
            && self.task.shows_diff
            && lacks_diff()
        {
            raw.set(
                "warnings",
                json!(["there is no diff, because that needs ansible-core, and Python on the host"]),
            );
        }
        if !is_native || !WITHOUT_A_MODULE.contains(&self.definition.action.as_str()) {
            self.as_from_a_module(&mut raw);
        }
        raw.take_facts();
        if self.world.setup.simulated { self.done(raw) } else { self.judge(raw) }
    }

    /// What ansible-core does to every result that a module has printed.
    fn as_from_a_module(&self, raw: &mut Raw) {
        let (setup, value) = (&self.world.setup, &mut raw.result.value);
        // A host has no say in the inventory.
        value.retain(|key, _| !matches!(key.as_str(), "add_host" | "add_group"));
        if let Some(results) = value.get("results").filter(|results| !results.is_array()).cloned() {
            value.insert("ansible_module_results".to_owned(), results);
            value.retain(|key, _| key != "results" || setup.follows(Change::UniformResults));
        }
        if setup.follows(Change::ParsedIsShown) {
            value.insert("ansible_parsed".to_owned(), (!value.contains_key("module_stdout")).into());
        }
        if setup.follows(Change::UniformResults) {
            for key in ["changed", "failed", "skipped"] {
                let truth = raw.is(key);
                raw.result.value.entry(key).and_modify(|json| *json = truth.into());
            }
        }
    }

    pub(super) fn judge(&self, mut raw: Raw) -> jinja::Result<Move> {
        let is_immediate = self.world.setup.follows(Change::AdditionsAreImmediate);
        let judged = if is_immediate { self.add_to_inventory(&mut raw) } else { Ok(()) };
        match jinja::caught(judged.and_then(|()| self.test(&mut raw)))? {
            Ok(Some(retry)) => return Ok(Move::Judged(retry)),
            Ok(None) if is_immediate => {}
            Ok(None) => self.add_to_inventory_late(&mut raw)?,
            // As in Ansible, the error takes the place of the action's result.
            Err(fault) => {
                raw.result.value = Map::new();
                raw.fail(fault.to_string());
            }
        }
        self.done(raw)
    }

    /// Gives the retry, if one is due.
    fn test(&self, raw: &mut Raw) -> jinja::Result<Option<Judgement>> {
        let definition = self.definition;
        raw.set_default("changed", false);
        raw.set_default("failed", false);
        let written = self.task.retries.filter(|_| {
            !definition.until.is_empty() || self.world.setup.follows(Change::RetriesWithoutUntil)
        });
        let by_default = if definition.until.is_empty() { 0 } else { DEFAULT_RETRIES };
        let allowed = written.map_or(by_default, |retries| retries.clamp(0, u32::MAX.into()) as u32);
        if allowed > 0 {
            raw.set("attempts", u64::from(self.position.retries) + 1);
        }
        if !raw.is("skipped") {
            self.apply_conditions(raw)?;
        }
        if allowed == 0
            || if definition.until.is_empty() {
                !raw.is("failed")
            } else {
                self.holds(&definition.until, raw)?
            }
        {
            return Ok(None);
        }
        if self.position.retries < allowed {
            return Ok(Some(Judgement::Retry {
                delay: self.task.delay,
                retries_left: allowed - self.position.retries,
            }));
        }
        raw.set("attempts", allowed);
        raw.has_given_up = !raw.is("failed");
        if raw.has_given_up && !definition.failed_when.is_empty() {
            return Ok(None);
        }
        let cause = raw.result.message.take().filter(|_| raw.is("failed"));
        let cause = cause.unwrap_or_else(|| "its `until` does not hold".to_owned());
        raw.result.message = Some(format!("{cause} (after {} runs)", u64::from(allowed) + 1));
        raw.set("failed", true);
        Ok(None)
    }

    fn holds(&self, conditions: &[Condition], raw: &Raw) -> jinja::Result<bool> {
        self.with_result(raw).first_false(conditions).map(|not| not.is_none())
    }

    /// None if they cannot be evaluated, which fails the result and is noted under `key`.
    fn verdict_of(
        &self,
        conditions: &[Condition],
        raw: &mut Raw,
        key: &str,
    ) -> Result<Option<bool>, WouldBlock> {
        let found = jinja::caught(self.holds(conditions, raw))?;
        let fail = |fault: jinja::Fault| {
            raw.set(key, fault.to_string());
            raw.fail(fault.to_string());
        };
        Ok(found.map_err(fail).ok())
    }

    /// Those of `changed_when` and `failed_when`.
    pub(super) fn apply_conditions(&self, raw: &mut Raw) -> Result<(), WouldBlock> {
        let definition = self.definition;
        if !definition.changed_when.is_empty() {
            let Some(changed) = self.verdict_of(&definition.changed_when, raw, "changed_when_result")? else {
                return Ok(());
            };
            raw.set("changed", changed);
            if self.world.setup.follows(Change::UniformResults) {
                raw.set("changed_when_result", changed);
            }
        }
        if !definition.failed_when.is_empty() {
            let had_failed = raw.is("failed");
            let Some(fails) = self.verdict_of(&definition.failed_when, raw, "failed_when_result")? else {
                return Ok(());
            };
            raw.set("failed", fails);
            raw.set("failed_when_result", fails);
            match (had_failed, fails) {
                (false, true) => raw.result.message = Some("its `failed_when` holds".to_owned()),
                (true, false) => {
                    raw.result.message = None;
                    if self.world.setup.follows(Change::TaggedValues) {
                        let exception = raw.result.value.shift_remove("exception");
                        raw.set("failed_when_suppressed_exception", exception.unwrap_or(NO_TRACEBACK.into()));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) fn conclude(&self, mut raw: Raw) -> Result<Box<TaskResult>, WouldBlock> {
        if !raw.is_complete {
            raw.set_default("changed", false);
        }
        if let Err(problem) = self.check_room_for(&raw.result) {
            raw.result.value.retain(|key, _| key == "changed");
            raw.result.variables.clear();
            raw.fail(problem.to_string());
        }
        if let Err(fault) =
            jinja::caught(self.describe_item(&mut raw).and_then(|()| self.pass_effects_on(&mut raw)))?
        {
            raw.fail(fault.to_string());
        }
        let mut status = self.complete(&mut raw);
        let (registered, has_failed) = self.projected(&mut raw)?;
        if has_failed {
            status = self.complete(&mut raw);
        }
        let (changed, is_unreached) = (raw.is("changed"), raw.is("unreachable"));
        let mut result = TaskResult { status, changed, is_unreached, ..raw.result };
        result.is_quiet |= self.definition.action == "meta" && status <= Status::Ok;
        self.remark(&mut result);
        if !result.output.is_empty() {
            result.output.extend(result.remarks.as_ref().and_then(|remarks| remarks.diff.as_deref()));
        }
        result.label = result.label.or_else(|| self.own_name());
        if status != Status::Ok {
            (result.variables, result.facts, result.calls, result.notify) = Default::default();
            result.effects.take_if(|effects| !effects.is_immediate);
            result.message = result.message.take().map(|message| self.shortened(message, MAX_FAILURE_BYTES));
        }
        if !registered.is_empty() {
            result.effects_mut().registered.extend(registered);
        }
        if self.task.is_secret {
            result.is_hidden = true;
            result.output.clear();
            result
                .remarks
                .iter_mut()
                .for_each(|remarks| (remarks.diff, remarks.detail, remarks.warnings) = Default::default());
            [&mut result.label, &mut result.message]
                .into_iter()
                .flatten()
                .for_each(|text| *text = HIDDEN.to_owned());
        }
        // A `rescue` sees all items of a loop that fails.
        let may_be_rescued =
            self.position.is_under_rescue && (status == Status::Failed || self.position.items.is_some());
        if !self.definition.keeps_result() && !may_be_rescued && !self.world.setup.has_callbacks() {
            result.value = Map::new();
        }
        Ok(Box::new(result))
    }

    /// Adds the keys that every result of its status has.
    fn complete(&self, raw: &mut Raw) -> Status {
        let status = self.status(raw);
        let setup = &self.world.setup;
        // Before 2.21, the value of one that has given up is that of any failure, whatever its status is.
        let shows_failure =
            if raw.has_given_up { !setup.follows(Change::UniformResults) } else { raw.is("failed") };
        if shows_failure {
            raw.set("failed", true);
            if setup.follows(Change::TaggedValues) {
                raw.set_default("exception", NO_TRACEBACK);
                raw.result.message.clone().into_iter().for_each(|message| raw.set_default("msg", message));
            }
        } else if setup.follows(Change::UniformResults)
            || !raw.is("skipped") && !raw.is("unreachable") && !raw.is_complete
        {
            raw.set_default("failed", false);
        }
        if raw.is("unreachable") && setup.follows(Change::TaggedValues) {
            raw.set_default("exception", NO_TRACEBACK);
        }
        if !setup.follows(Change::FalseCondition) {
            raw.result.value.shift_remove("false_condition");
        }
        status
    }

    /// A templated name, as this host sees it. No lookup runs for the sake of a name.
    fn own_name(&self) -> Option<String> {
        let template =
            self.definition.templated_name.as_deref().filter(|_| self.definition.repeat.is_none())?;
        let context = Context::new(&self.interpreter.world, View::clone(&self.context.view), Io::Native);
        Some(self.shortened(context.text(&Json::from(template).into()).ok()?, MAX_LABEL_BYTES))
    }

    /// A secret is masked before the cut, which would leave a part of it that no mask finds.
    pub(super) fn shortened(&self, mut text: String, max_bytes: usize) -> String {
        if text.len() > max_bytes {
            let planned = self.world.plan().map(|plan| plan.secrets()).unwrap_or_default();
            self.world.project.mask().and(&planned).hide(&mut text);
            text.truncate(text.floor_char_boundary(max_bytes));
            text.push_str("...");
        }
        text
    }

    fn status(&self, raw: &Raw) -> Status {
        let (status, is_excused) = match () {
            () if raw.is("unreachable") => (Status::Unreachable, self.task.ignores_unreachable),
            () if raw.is("failed") => (Status::Failed, !raw.is_inexcusable && self.task.ignores_errors),
            () if raw.is("skipped") => (Status::Skipped, false),
            () => (Status::Ok, false),
        };
        if is_excused { Status::Ignored } else { status }
    }

    fn remark(&self, result: &mut TaskResult) {
        let configuration = &self.world.setup.configuration;
        let listed = |key| result.value.get(key).and_then(Json::as_array).into_iter().flatten();
        let deprecations =
            listed("deprecations").filter(|_| configuration.flag("DEPRECATION_WARNINGS") != Some(false));
        let deprecations =
            deprecations.map(|it| format!("Deprecated: {}", shown(it.get("msg").unwrap_or(it))));
        let of_plugins =
            (!self.task.is_secret && !result.is_quiet).then(|| self.world.project.plugin_warnings.take_new());
        let warnings =
            listed("warnings").map(shown).chain(deprecations).chain(of_plugins.unwrap_or_default());
        let context_lines = configuration.count("DIFF_CONTEXT").unwrap_or(DEFAULT_DIFF_CONTEXT) as usize;
        let remarks = drover_model::playbook::Remarks {
            delegate: self.context.view.delegate.as_deref().map(str::to_owned),
            diff: result
                .value
                .get("diff")
                .filter(|_| result.changed && self.task.shows_diff)
                .and_then(|diff| diff::unified(diff, context_lines)),
            detail: (self.world.setup.verbosity > 0
                && self.definition.action != "debug"
                && !self.definition.is_implicit)
                .then(|| {
                    self.shortened(json_text(&untagged(result.value.clone().into()), None), MAX_DETAIL_BYTES)
                }),
            warnings: warnings.map(|warning| self.shortened(warning, MAX_FAILURE_BYTES)).take(20).collect(),
        };
        result.remarks = Some(remarks).filter(|remarks| *remarks != Default::default()).map(Box::new);
    }

    fn describe_item(&self, raw: &mut Raw) -> jinja::Result<()> {
        let Some((repeat, (items, index))) = self.definition.repeat.as_ref().zip(self.position.items) else {
            return Ok(());
        };
        raw.result.value.extend(self.loop_variables.clone());
        // As in Ansible, a label that cannot be evaluated does not fail an item that is skipped.
        let label = jinja::caught(self.context.innermost(self.control("label")))?
            .or_else(|fault| if raw.is("skipped") { Ok(None) } else { Err(fault.within("in `label`")) })?;
        raw.result.label =
            Some(self.shortened(shown(label.as_ref().unwrap_or(&items[index])), MAX_LABEL_BYTES));
        raw.result.ends_loop =
            !repeat.break_when.is_empty() && self.with_result(raw).first_false(&repeat.break_when)?.is_none();
        if !repeat.break_when.is_empty() && self.world.setup.follows(Change::UniformResults) {
            raw.set("break_when_result", raw.result.ends_loop);
        }
        if index + 1 < items.len() && !raw.result.ends_loop && !self.world.setup.simulated {
            raw.result.rest = raw.result.rest.saturating_add(
                self.read_control("pause", Kind::Seconds)?
                    .as_ref()
                    .and_then(json::duration)
                    .unwrap_or_default(),
            );
        }
        Ok(())
    }
}
