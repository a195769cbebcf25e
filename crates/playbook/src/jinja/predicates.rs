//! The tests that Ansible adds to Jinja's.

use std::cmp::Ordering;

use indexmap::IndexSet;
use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, State, Value};

use super::builtin::{Arguments, Builtin, items};
use super::fault;
use super::filters::patterns::pattern;
use super::value::{is_list, truth};

const fn test(
    names: &'static [&'static str],
    parameters: &'static [&'static str],
    run: fn(&Arguments) -> Result<bool, Error>,
) -> Builtin<bool> {
    Builtin { names, parameters, run }
}

const PATTERN: &[&str] = &["pattern", "ignorecase", "multiline"];

const TESTS: &[Builtin<bool>] = &[
    test(&["failed", "failure"], &[], |given| result_is(given, "failed")),
    test(&["succeeded", "success", "successful"], &[], |given| Ok(!result_is(given, "failed")?)),
    test(&["changed", "change"], &[], |given| result_is(given, "changed")),
    test(&["skipped", "skip"], &[], |given| result_is(given, "skipped")),
    test(&["unreachable"], &[], |given| result_is(given, "unreachable")),
    test(&["reachable"], &[], |given| Ok(!result_is(given, "unreachable")?)),
    test(&["match"], PATTERN, |given| Ok(pattern(given, r"\A", "")?.is_match(&given.text()?))),
    test(&["search", "regex"], PATTERN, |given| Ok(pattern(given, "", "")?.is_match(&given.text()?))),
    test(&["version", "version_compare"], &["version", "operator"], version),
    test(&["subset", "issubset"], &["other"], |given| is_subset(&given.subject, &given.required("other")?)),
    test(&["superset", "issuperset"], &["other"], |given| {
        is_subset(&given.required("other")?, &given.subject)
    }),
    test(&["contains"], &["value"], |given| {
        let wanted = given.required("value")?;
        match given.subject.as_str() {
            Some(text) => Ok(text.contains(&wanted.to_string())),
            None => Ok(given.items()?.contains(&wanted)),
        }
    }),
    test(&["any"], &[], |given| Ok(given.items()?.iter().any(Value::is_true))),
    test(&["all"], &[], |given| Ok(given.items()?.iter().all(Value::is_true))),
    test(&["truthy"], &["convert_bool"], is_truthy),
    test(&["falsy"], &["convert_bool"], |given| Ok(!is_truthy(given)?)),
    // In Python, text and mappings are sequences too.
    test(&["sequence"], &[], |given| {
        Ok(is_list(&given.subject) || matches!(given.subject.kind(), ValueKind::String | ValueKind::Map))
    }),
];

pub(super) fn add_to(environment: &mut Environment<'static>) {
    for test in TESTS {
        for &name in test.names {
            environment.add_test(name, |state: &State, given: Rest<_>| test.call(state, given));
        }
    }
}

fn result_is(given: &Arguments, state: &str) -> Result<bool, Error> {
    match given.value()? {
        result if result.kind() == ValueKind::Map => Ok(result.get_attr(state)?.is_true()),
        other => Err(fault(format!("`is {state}` tests the result of a task, not {}", other.kind()))),
    }
}

fn is_subset(part: &Value, whole: &Value) -> Result<bool, Error> {
    let whole = IndexSet::<_>::from_iter(items(whole)?);
    Ok(items(part)?.iter().all(|item| whole.contains(item)))
}

fn is_truthy(given: &Arguments) -> Result<bool, Error> {
    let spelled = if given.flag_or("convert_bool", false)? { truth(&given.json()?) } else { None };
    Ok(spelled.unwrap_or(given.value()?.is_true()))
}

fn version(given: &Arguments) -> Result<bool, Error> {
    let (own, other) = (given.text()?, given.required("version")?.to_string());
    if own.is_empty() || other.is_empty() {
        return Err(fault("a version is empty"));
    }
    let holds = match given.text_or("operator", "eq")?.as_str() {
        "==" | "=" | "eq" => Ordering::is_eq,
        "!=" | "<>" | "ne" => Ordering::is_ne,
        "<" | "lt" => Ordering::is_lt,
        "<=" | "le" => Ordering::is_le,
        ">" | "gt" => Ordering::is_gt,
        ">=" | "ge" => Ordering::is_ge,
        _ => return Err(fault("a version is compared with ==, !=, <, <=, > or >=")),
    };
    Ok(holds(version_parts(&own).cmp(version_parts(&other))))
}

/// Runs of digits count as numbers, and the rest as text.
fn version_parts(version: &str) -> impl Iterator<Item = Result<u128, &[u8]>> {
    let runs = version
        .split('.')
        .flat_map(|part| part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    runs.map(|run| String::from_utf8_lossy(run).parse().map_err(|_| run))
}
