//! The actions that are shell scripts. Each gets its arguments as variables called `arg_NAME`, and reports its result.

use drover_model::Outcome;
use serde_json::Value;

use super::words::{expanding, split};
use super::{Call, Data, facts, with_data};
use crate::attempt::output::Report;
use crate::attempt::{Input, Run, Script, Step, failure};
use crate::sh::{compact, quote};
use crate::types::script;

const COMMON: &str = include_str!("common.sh");

pub(super) async fn execute(run: &Run<'_>, call: &Call, action: &str) -> Step<Outcome> {
    let source = match action {
        "copy" => include_str!("copy.sh"),
        "file" => include_str!("file.sh"),
        "stat" => include_str!("stat.sh"),
        "service" | "systemd" => include_str!("service.sh"),
        "wait_for" => include_str!("wait_for.sh"),
        "ping" => include_str!("ping.sh"),
        "setup" => include_str!("setup.sh"),
        _ => return Err(failure(format!("this version of drover lacks the action `{action}`"))),
    };
    let text = format!("action={action}\n{}{}{}", variables(call)?, compact(COMMON), compact(source));
    let Script { text, .. } = script(&text);
    let inputs = call.content()?.map(Input::Bytes).into_iter().collect();
    let script = Script { inputs, ..Script::new(call.exports()? + &text) };
    let finished = run.script(call.keeping_secrets(script)).await?;
    let mut data = result(&finished.report);
    if action == "setup" {
        data.insert("ansible_facts".to_owned(), facts::read(&finished.report).into());
    }
    Ok(with_data(finished.judged(), data))
}

fn variables(call: &Call) -> Step<String> {
    let mut text = String::new();
    for (name, value) in call.args.iter().filter(|(name, _)| super::words::is_name(name)) {
        let word = match (name.as_str(), value) {
            ("content" | "content_base64", _) => "given".to_owned(),
            ("path" | "dest" | "src", Value::String(path)) => expanding(path),
            ("validate", Value::String(command)) => quote(&validation(command)?),
            (_, Value::String(text)) => quote(text),
            (_, other) => quote(&other.to_string()),
        };
        text += &format!("arg_{name}={word}\n");
    }
    Ok(text)
}

/// The command's words, with the path of the new file in place of `%s`.
fn validation(command: &str) -> Step<String> {
    let words = split(command)
        .filter(|_| command.contains("%s"))
        .ok_or_else(|| failure("validate must contain %s"))?;
    Ok(words.iter().map(|word| quote(word).replace("%s", r#"'"$draft"'"#) + " ").collect())
}

/// Builds the object that `text` and `value` of `common.sh` describe. A dot in a key leads into an inner object.
fn result(report: &Report) -> Data {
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
