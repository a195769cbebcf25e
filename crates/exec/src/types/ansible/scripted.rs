//! The actions that are shell scripts. Each gets its arguments as variables called `arg_NAME`, and reports its result.

use drover_model::Outcome;
use drover_transport::attempt::output::Report;
use drover_transport::attempt::{Execution, Finished, OrOutcome, Script, Starter, failure};
use drover_transport::sh::{compact, quote};
use serde_json::Value;

use super::action::{Call, Data, with_data};
use super::words::{expanding, is_name, split};
use crate::types::scripts::script;

const COMMON: &str = include_str!("common.sh");
const IS_IN_PLACE: &str = include_str!("is_in_place.sh");

pub(super) async fn execute(run: &Execution<'_>, call: &Call, source: &str) -> OrOutcome<Outcome> {
    let finished = finish(run, call, source).await?;
    let data = result(&finished.report);
    Ok(with_data(finished.judged(), data))
}

pub(super) async fn finish(run: &Execution<'_>, call: &Call, source: &str) -> OrOutcome<Finished> {
    let inputs = Vec::from_iter(call.content());
    let mut setup = if inputs.is_empty() { String::new() } else { "has_content=yes\n".to_owned() };
    let known = call.file.as_ref().and_then(|file| Some((file.sha1.as_ref()?, file.blob.size)));
    setup += &known.map_or("size=\n".to_owned(), |(sha1, size)| format!("sum={} size={size}\n", quote(sha1)));
    let whole = |source: &str| -> OrOutcome<String> {
        Ok(call.exports()?
            + &script(&[&*setup, &variables(call)?, &compact(COMMON), &compact(source)].concat()).text)
    };
    let is_in_place = known.map(|_| whole(IS_IN_PLACE)).transpose()?;
    let script = Script { inputs, is_in_place, starter: Starter::Launcher, ..Script::new(whole(source)?) };
    run.script(call.keeping_secrets(script)).await
}

fn variables(call: &Call) -> OrOutcome<String> {
    let mut text = String::new();
    for (name, value) in call.args.iter().filter(|(name, _)| is_name(name) && *name != "content") {
        let word = match (name.as_str(), value) {
            ("path" | "dest" | "src", Value::String(path)) => expanding(path),
            ("validate", Value::String(command)) => quote(&validation(command)?),
            ("mode", Value::String(mode)) => quote(&clearing_set_ids(mode)),
            (_, Value::String(text)) => quote(text),
            (_, other) => quote(&other.to_string()),
        };
        text += &format!("arg_{name}={word}\n");
    }
    Ok(text)
}

/// `chmod` leaves a folder's set-id bits alone unless it is told, and Ansible's `=` does not.
fn clearing_set_ids(mode: &str) -> String {
    let clause = |clause: &str| match clause.split_once('=') {
        Some((who, _)) if who != "o" && !who.contains(['+', '-']) => format!("{who}-s,{clause}"),
        _ => clause.to_owned(),
    };
    Vec::from_iter(mode.split(',').map(clause)).join(",")
}

/// The command's words, with the path of the new file in place of `%s`.
fn validation(command: &str) -> OrOutcome<String> {
    let words = split(command)
        .filter(|_| command.contains("%s"))
        .ok_or_else(|| failure("validate must contain %s"))?;
    Ok(words.iter().map(|word| quote(word).replace("%s", r#"'"$draft"'"#) + " ").collect())
}

/// Builds the object that `text` and `value` of `common.sh` describe. A dot in a key leads into an inner object.
pub(super) fn result(report: &Report) -> Data {
    let mut data = Data::from_iter([("changed".to_owned(), false.into())]);
    let entries = |kind| report.all(kind).filter_map(|entry| entry.split_once(' '));
    let texts = entries("text").map(|(key, text)| (key, Value::from(text)));
    let values = entries("value").map(|(key, json)| (key, json.parse().unwrap_or_default()));
    for (key, value) in texts.chain(values) {
        match key.split_once('.') {
            Some((outer, inner)) => {
                if let Value::Object(object) = data.entry(outer).or_insert_with(|| Data::new().into()) {
                    object.insert(inner.to_owned(), value);
                }
            }
            None => drop(data.insert(key.to_owned(), value)),
        }
    }
    data
}
