//! Jinja's tests and Ansible's.

use std::cmp::Ordering;

use crate::builtin::{self, Builtin, Call, builtin};
use crate::filters::patterns::{Use, pattern};
use crate::filters::text::{is_lower, is_upper};
use crate::operators::{self, contains, equal, order};
use crate::syntax::Operator;
use crate::{Result, Value, python, unsupported, wrong};

pub(super) type Test = Builtin<bool>;

pub(super) fn find(name: &str) -> Result<&'static Test> {
    builtin::find(&[TESTS], "test", name)
}

const PATTERN: &[&str] = &["pattern", "ignorecase", "multiline"];

pub const TESTS: &[Test] = &[
    builtin(&["defined"], &[], |call| Ok(!call.subject.is_undefined())).taking_undefined(),
    builtin(&["undefined"], &[], |call| Ok(call.subject.is_undefined())).taking_undefined(),
    builtin(&["none"], &[], |call| is(call, |value| matches!(value, Value::Null))),
    builtin(&["boolean"], &[], |call| is(call, |value| matches!(value, Value::Bool(_)))),
    builtin(&["true"], &[], |call| is(call, |value| matches!(value, Value::Bool(true)))),
    builtin(&["false"], &[], |call| is(call, |value| matches!(value, Value::Bool(false)))),
    builtin(&["integer"], &[], |call| is(call, |value| matches!(value, Value::Int(_)))),
    builtin(&["float"], &[], |call| is(call, |value| matches!(value, Value::Float(_)))),
    builtin(&["number"], &[], |call| {
        is(call, |value| matches!(value, Value::Bool(_) | Value::Int(_) | Value::Float(_)))
    }),
    builtin(&["string"], &[], |call| is(call, |value| matches!(value, Value::Text(_)))),
    builtin(&["mapping"], &[], |call| is(call, Value::is_mapping)),
    builtin(&["sequence", "iterable"], &[], |call| {
        is(call, |value| value.is_mapping() || matches!(value, Value::Text(_) | Value::Seq(_)))
    }),
    builtin(&["sameas"], &["other"], |call| {
        match (call.subject.ordinary("`sameas`")?, call.required("other")?) {
            (subject, other @ (Value::Null | Value::Bool(_))) => {
                Ok(subject.kind() == other.kind() && equal(subject, other)?)
            }
            (_, other) => call.unfit(other),
        }
    }),
    builtin(&["eq", "equalto", "=="], &["b"], |call| equal(&call.subject, call.required("b")?)),
    builtin(&["ne", "!="], &["b"], |call| Ok(!equal(&call.subject, call.required("b")?)?)),
    builtin(&["lt", "lessthan", "<"], &["b"], |call| Ok(order(&call.subject, call.required("b")?)?.is_lt())),
    builtin(&["le", "<="], &["b"], |call| Ok(order(&call.subject, call.required("b")?)?.is_le())),
    builtin(&["gt", "greaterthan", ">"], &["b"], |call| {
        Ok(order(&call.subject, call.required("b")?)?.is_gt())
    }),
    builtin(&["ge", ">="], &["b"], |call| Ok(order(&call.subject, call.required("b")?)?.is_ge())),
    builtin(&["in"], &["seq"], |call| contains(call.required("seq")?, &call.subject, call.outside)),
    builtin(&["contains"], &["value"], |call| contains(&call.subject, call.required("value")?, call.outside)),
    builtin(&["even"], &[], |call| Ok(call.subject.as_int("`even`")? % 2 == 0)),
    builtin(&["odd"], &[], |call| Ok(call.subject.as_int("`odd`")? % 2 != 0)),
    builtin(&["divisibleby"], &["num"], |call| {
        call.subject.as_int("`divisibleby`")?;
        equal(
            &operators::apply(Operator::Remainder, &call.subject, call.required("num")?, call.outside)?,
            &Value::Int(0),
        )
    }),
    builtin(&["lower"], &[], is_lower),
    builtin(&["upper"], &[], is_upper),
    builtin(&["failed", "failure"], &[], |call| result_is(call, "failed")),
    builtin(&["succeeded", "success", "successful"], &[], |call| Ok(!result_is(call, "failed")?)),
    builtin(&["changed", "change"], &[], |call| result_is(call, "changed")),
    builtin(&["skipped", "skip"], &[], |call| result_is(call, "skipped")),
    builtin(&["unreachable"], &[], |call| result_is(call, "unreachable")),
    builtin(&["reachable"], &[], |call| Ok(!result_is(call, "unreachable")?)),
    builtin(&["match"], PATTERN, |call| matches(call, Use::Match)),
    builtin(&["search", "regex"], PATTERN, |call| matches(call, Use::Search)),
    builtin(&["version", "version_compare"], &["version", "operator"], version),
    builtin(&["subset", "issubset"], &["b"], |call| is_subset(call, &call.subject, call.required("b")?)),
    builtin(&["superset", "issuperset"], &["b"], |call| is_subset(call, call.required("b")?, &call.subject)),
    builtin(&["any"], &[], |call| {
        call.items()?.iter().try_fold(false, |any, item| Ok(item.is_true()? || any))
    }),
    builtin(&["all"], &[], |call| {
        call.items()?.iter().try_fold(true, |all, item| Ok(item.is_true()? && all))
    }),
    builtin(&["truthy"], &["convert_bool"], is_truthy),
    builtin(&["falsy"], &["convert_bool"], |call| Ok(!is_truthy(call)?)),
];

fn is(call: &Call<'_>, holds: fn(&Value) -> bool) -> Result<bool> {
    call.subject.ordinary(call.name).map(holds)
}

fn result_is(call: &Call<'_>, state: &str) -> Result<bool> {
    if !call.subject.ordinary(call.name)?.is_mapping() {
        return wrong(format!("`is {state}` tests the result of a task, not {}", call.subject.kind()));
    }
    match call.subject.entry(state)? {
        None if state == "changed" && call.subject.entry("results")?.is_some() => {
            unsupported("`changed` of such a result")
        }
        None => Ok(false),
        Some(Value::Bool(truth)) => Ok(truth),
        Some(other) => call.unfit(&other),
    }
}

fn matches(call: &Call<'_>, used: Use) -> Result<bool> {
    let text = call.printed()?;
    Ok(pattern(call, "pattern", &text, used)?.regex.is_match(&text))
}

fn is_subset(call: &Call<'_>, part: &Value, whole: &Value) -> Result<bool> {
    let (part, all) = (call.list(part)?, call.list(whole)?);
    part.iter()
        .chain(all)
        .try_for_each(|item| if let Value::Float(_) = item { Ok(()) } else { item.to_key().map(drop) })?;
    part.iter().try_fold(true, |is_subset, item| Ok(is_subset && contains(whole, item, call.outside)?))
}

fn is_truthy(call: &Call<'_>) -> Result<bool> {
    match call.subject.ordinary(call.name)? {
        Value::Text(text) if call.flag_or("convert_bool", false)? => {
            Ok(drover_inventory::truth(text.trim()).unwrap_or(!text.is_empty()))
        }
        other @ (Value::Seq(_) | Value::Map(_) | Value::Lazy(_))
            if call.flag_or("convert_bool", false)? =>
        {
            call.unfit(other)
        }
        other => call.flag_or("convert_bool", false).and(other.is_true()),
    }
}

fn version(call: &Call<'_>) -> Result<bool> {
    let holds = match call.text_or("operator", "eq")? {
        "==" | "=" | "eq" => Ordering::is_eq,
        "!=" | "<>" | "ne" => Ordering::is_ne,
        "<" | "lt" => Ordering::is_lt,
        "<=" | "le" => Ordering::is_le,
        ">" | "gt" => Ordering::is_gt,
        ">=" | "ge" => Ordering::is_ge,
        _ => return wrong("a version is compared with ==, !=, <, <=, > or >="),
    };
    let (own, other) = (version_parts(&call.subject)?, version_parts(call.required("version")?)?);
    order(&own, &other)
        .map(holds)
        .or_else(|_| wrong("a version with letters cannot be compared with one that has digits there"))
}

/// Runs of digits count as numbers. Runs of small letters, and of all else, count as text.
fn version_parts(version: &Value) -> Result<Value> {
    let text = python::text(version)?;
    if !version.is_true()? || !text.is_ascii() || version.as_items().is_some() || version.is_mapping() {
        return if text.is_empty() { wrong("a version is empty") } else { version.unfit("a version") };
    }
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
    let runs =
        text.split('.').flat_map(|part| part.as_bytes().chunk_by(|one, other| class(one) == class(other)));
    let part = |run: &[u8]| match String::from_utf8_lossy(run) {
        digits if run[0].is_ascii_digit() => {
            digits.parse().map(Value::Int).or_else(|_| unsupported("so long a version"))
        }
        letters => Ok(Value::from(&*letters)),
    };
    runs.map(part).collect()
}
