//! One command of an action plugin. It passes whatever its status is, since that is for the plugin to judge.

use std::collections::BTreeMap;

use drover_model::playbook::{ActionSpec, STEP_ACTION};
use drover_model::{Mask, Outcome, Verdict};
use serde_json::json;

use super::action::{Call, NodeAction, changes, object, with_data};
use super::words::{is_name, split};
use crate::attempt::{Execution, Finished, Script, Starter, Step};
use crate::sh::quote_in_one_line;

pub(super) const STEP: NodeAction = NodeAction {
    spec: ActionSpec::new(STEP_ACTION, &[]),
    execute: |run, call| Box::pin(execute(run, call)),
    simulate: changes,
};

async fn execute(run: &Execution<'_>, call: &Call) -> Step<Outcome> {
    let cmd = call.text("cmd").unwrap_or_default();
    let starter = as_module_call(cmd)
        .map_or(Starter::Launcher, |(python, environment)| call.starter(&python, &environment, true));
    let script = Script { starter, ..call.with_code(&format!("eval {}", quote_in_one_line(cmd)))? };
    let judge = |finished: Finished, _: &Mask| {
        let reply = json!({"rc": finished.status, "stdout": finished.stdout, "stderr": finished.stderr});
        with_data(Outcome { verdict: Verdict::Passed, cause: None, ..finished.judged() }, object(reply))
    };
    let mut outcome = call.run_module(run, script, judge).await?;
    // It has them in the spellings of Python's JSON, which no mask knows.
    if !outcome.secrets.is_empty() {
        outcome.output.clear();
    }
    Ok(outcome)
}

/// Ansible runs a module as its environment, which it has quoted, and then its interpreter.
fn as_module_call(cmd: &str) -> Option<(String, BTreeMap<String, String>)> {
    let mut words = split(cmd)?;
    let python = words.pop()?;
    let variable = |word: &String| {
        word.split_once('=')
            .filter(|(name, _)| is_name(name))
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    Some((python, words.iter().map(variable).collect::<Option<_>>()?))
}
