//! One command of an action plugin. It passes whatever its status is, since that is for the plugin to judge.
//!
//! It has no output: what it prints is only for the plugin, whose result is shown in its place.

use std::collections::BTreeMap;

use drover_model::playbook::{ActionSpec, MADE_FOLDER, STEP_ACTION};
use drover_model::{Outcome, Verdict};
use drover_transport::attempt::{Execution, Finished, OrOutcome, Script, Starter};
use drover_transport::sh::{compact, quote_in_one_line};
use serde_json::json;

use super::action::{Call, NodeAction, changes, object, with_data};
use super::words::{is_name, is_plain_path, split};

pub(super) const STEP: NodeAction = NodeAction {
    spec: ActionSpec::new(STEP_ACTION, &[]),
    execute: |run, call| Box::pin(execute(run, call)),
    simulate: changes,
};

async fn execute(run: &Execution<'_>, call: &Call) -> OrOutcome<Outcome> {
    let cmd = call.text("cmd").unwrap_or_default();
    let starter = as_module_call(cmd)
        .map_or(Starter::Launcher, |(python, environment)| call.starter(&python, &environment, true));
    let mut command =
        as_large_upload(call, cmd).unwrap_or_else(|| format!("eval {}", quote_in_one_line(cmd)));
    if call.makes_folder {
        // The node's `forget` reads this file.
        command = format!(
            r#"drover_=$({command}) && printf '%s\n' "$drover_" >"$drover_input.made" && printf '%s\n' "$drover_""#
        );
    }
    let judge = |finished: Finished| {
        let mut reply =
            object(json!({"rc": finished.status, "stdout": finished.stdout, "stderr": finished.stderr}));
        reply.extend(call.makes_folder.then(|| (MADE_FOLDER.to_owned(), true.into())));
        let outcome =
            Outcome { verdict: Verdict::Passed, cause: None, output: String::new(), ..finished.judged() };
        with_data(outcome, reply)
    };
    call.run_module(run, Script { starter, ..call.with_code(&command)? }, judge).await
}

/// A plugin sends a file as `cat > PATH`. A large one is moved there, so that the node need not write it twice.
fn as_large_upload(call: &Call, cmd: &str) -> Option<String> {
    const PUT: &str = concat!(include_str!("may_move.sh"), include_str!("put.sh"));
    call.file.as_ref().filter(|file| file.blob.piece_count() > 1)?;
    let path = cmd.strip_prefix("cat > ").filter(|word| is_plain_path(word))?;
    Some(format!("path={path}\n{}", compact(PUT)))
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
