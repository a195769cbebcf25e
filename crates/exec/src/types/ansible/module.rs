//! Runs one of Ansible's own modules from its archive, and reads its result as Ansible does.

use std::borrow::Cow;
use std::sync::LazyLock;

use drover_model::playbook::{ActionSpec, FLOAT_TAG, INTEGER_TAG, MODULE_ACTION, has_failed, shown_result};
use drover_model::{Outcome, Verdict, text};
use drover_transport::attempt::{Execution, Finished, OrOutcome, Script};
use drover_transport::sh::{quote, reporting};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::action::{Call, Data, NodeAction, changes, object, with_data};

/// What Ansible tries when a node has none of its candidates.
const LAST_RESORT: &str = "/usr/bin/python3";
/// What drover needs of a result that no expression reads.
const ESSENTIALS: [&str; 9] = [
    "ansible_facts",
    "changed",
    "deprecations",
    "failed",
    "module_stdout",
    "msg",
    "rc",
    "skipped",
    "warnings",
];

pub(super) const MODULE: NodeAction = NodeAction {
    spec: ActionSpec::new(MODULE_ACTION, &[]),
    execute: |run, call| Box::pin(execute(run, call)),
    simulate: changes,
};

async fn execute(run: &Execution<'_>, call: &Call) -> OrOutcome<Outcome> {
    let starter = call.starter(call.text("interpreter").unwrap_or_default(), &call.environment, false);
    let script = Script { starter, ..call.with_code(&launch(call))? };
    call.run_module(run, script, |finished| judge(call, finished)).await
}

fn judge(call: &Call, finished: Finished) -> Outcome {
    let mut result = parse(&finished.stdout).unwrap_or_else(|| unparsed(call, &finished));
    result.retain(|key, _| key != "invocation" && !key.starts_with("_ansible_"));
    let output = shown_result(&result);
    if let Some(Value::Object(facts)) = result.get_mut("ansible_facts") {
        facts.retain(|name, _| !name.starts_with("discovered_interpreter_"));
    }
    if let (Some(python), Value::Object(facts)) =
        (finished.report.get("python"), result.entry("ansible_facts").or_insert(json!({})))
    {
        facts.insert("discovered_interpreter_python".to_owned(), python.into());
    }
    result.retain(|key, value| {
        (call.capture || ESSENTIALS.contains(&key.as_str()))
            && (key != "ansible_facts" || *value != json!({}))
    });
    let has_failed = has_failed(&result);
    let message = result.get("msg").map(|msg| msg.as_str().map_or_else(|| msg.to_string(), str::to_owned));
    let outcome = Outcome {
        verdict: if has_failed { Verdict::Failed } else { Verdict::Passed },
        cause: has_failed.then(|| message.unwrap_or_else(|| "the module failed".to_owned())),
        output,
        ..finished.judged()
    };
    with_data(outcome, result)
}

/// The call names its interpreter, or those of which the first that exists is to be taken.
fn launch(call: &Call) -> String {
    let Some(candidates) = call.args.get("candidates").and_then(Value::as_array) else {
        return format!(r#"exec {} "$drover_code""#, call.text("interpreter").unwrap_or(LAST_RESORT));
    };
    let names = Vec::from_iter(candidates.iter().filter_map(Value::as_str).map(quote)).join(" ");
    // Only one that is found costs a fork. It must also start, which a version manager's shim may not.
    let starts = r#"{ command -v "$drover_" && "$drover_" -V; } >/dev/null 2>&1 </dev/null"#;
    let take = format!(r#"drover_=$(command -v "$drover_"); {}"#, reporting("python", r#""$drover_""#));
    let search = format!("for drover_ in {names} {LAST_RESORT}; do ! {starts} || {{ {take}; break; }}; done");
    format!(r#"{search}; exec "$drover_" "$drover_code""#)
}

/// A module's result is the first line that begins an object, with what belongs to it.
fn parse(stdout: &str) -> Option<Data> {
    let start = stdout.match_indices('{').map(|(at, _)| at).find(|&at| {
        stdout[..at].trim_end_matches([' ', '\t']).chars().next_back().is_none_or(|before| before == '\n')
    })?;
    let json = text::from_json_escapes(&stdout[start..]);
    let mut result =
        serde_json::Deserializer::from_str(&with_tagged_numbers(&json)).into_iter().next()?.ok()?;
    untag(&mut result);
    let mut result = object(result);
    if let Some(message) = result.get("exception").filter(|it| it.is_string() && has_failed(&result)).cloned()
    {
        result.entry("msg").or_insert(message);
    }
    Some(result)
}

/// Python writes numbers that a [`Value`] cannot hold, such as the modulus of a key.
fn with_tagged_numbers(json: &str) -> Cow<'_, str> {
    static SIGN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]{19}|NaN|Infinity").expect("it is valid"));
    static TEXT_OR_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|-?[0-9][-+.0-9eE]*|NaN|-?Infinity"#).expect("it is valid")
    });
    let tagged = |found: &Captures<'_>| match &found[0] {
        word @ ("NaN" | "Infinity" | "-Infinity") => {
            json!({FLOAT_TAG: word.to_lowercase().trim_end_matches("inity")}).to_string()
        }
        word if word.contains(['"', '.', 'e', 'E'])
            || word.parse::<i64>().is_ok()
            || word.parse::<u64>().is_ok() =>
        {
            word.to_owned()
        }
        digits => json!({INTEGER_TAG: digits}).to_string(),
    };
    if SIGN.is_match(json) { TEXT_OR_NUMBER.replace_all(json, tagged) } else { json.into() }
}

/// From 2.19 on, a value may come wrapped with its type. An error or a warning stands for its message.
pub(super) fn untag(value: &mut Value) {
    if value.get("__ansible_type").is_some_and(|kind| kind == "DeprecationSummary") {
        let collection = value.pointer("/deprecator/resolved_name").cloned();
        let parts = [("msg", "/event/msg"), ("version", "/version"), ("date", "/date")];
        let parts = parts.map(|(key, path)| (key, value.pointer(path).cloned())).into_iter();
        let known = |(key, part): (_, Option<Value>)| Some((key, part.filter(|part| !part.is_null())?));
        *value = parts.chain([("collection_name", collection)]).filter_map(known).collect();
    } else if value.get("__ansible_type").is_some() {
        let inner =
            ["/value", "/event/msg", "/iso8601"].into_iter().find_map(|path| value.pointer(path).cloned());
        *value = inner.unwrap_or_default();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(untag),
        Value::Object(entries) => entries.values_mut().for_each(untag),
        _ => {}
    }
}

fn unparsed(call: &Call, finished: &Finished) -> Data {
    let msg = match finished.status {
        127 => {
            let interpreter = call.text("interpreter").unwrap_or(LAST_RESORT);
            format!(
                "The module interpreter '{interpreter}' was not found. Install Python, or set ansible_python_interpreter."
            )
        }
        _ => format!("MODULE FAILURE: it gave no result. {}", text::tail(&finished.stderr, 1, usize::MAX))
            .trim_end()
            .to_owned(),
    };
    object(json!({
        "failed": true, "msg": msg, "rc": finished.status, "module_stdout": finished.stdout,
        "module_stderr": finished.stderr,
    }))
}
