//! Jinja's filters and Ansible's.

mod formats;
mod lists;
pub(super) mod mappings;
mod numbers;
pub(super) mod patterns;
pub(super) mod text;
mod yaml;

use super::builtin::{self, Builtin, Call, builtin};
use super::syntax::{Arguments, Expression};
use super::{Result, Value, predicates, wrong};

pub(super) type Filter = Builtin<Value>;

pub const ALL: [&[Filter]; 8] = [
    FILTERS,
    formats::FILTERS,
    lists::FILTERS,
    mappings::FILTERS,
    numbers::FILTERS,
    patterns::FILTERS,
    text::FILTERS,
    yaml::FILTERS,
];

pub(super) fn find(name: &str) -> Result<&'static Filter> {
    builtin::find(&ALL, "filter", name)
}

/// Some filters take the name of another, or of a test.
pub(super) fn check_applied(filter: &Filter, arguments: &Arguments) -> Result<()> {
    match (filter.names[0], &arguments.positional[..]) {
        ("map", [Expression::Constant(Value::Text(name)), ..]) => find(name).map(drop),
        ("select" | "reject", [Expression::Constant(Value::Text(name)), ..])
        | ("selectattr" | "rejectattr", [_, Expression::Constant(Value::Text(name)), ..]) => {
            predicates::find(name).map(drop)
        }
        _ => Ok(()),
    }
}

const FILTERS: &[Filter] = &[
    builtin(&["default", "d"], &["default_value", "boolean"], |call| {
        let is_wanting =
            call.subject.is_undefined() || call.flag_or("boolean", false)? && !call.subject.is_true()?;
        Ok(if is_wanting {
            call.argument("default_value").cloned().unwrap_or_else(|| "".into())
        } else {
            call.subject.clone()
        })
    })
    .taking_undefined(),
    builtin(&["mandatory"], &["msg"], |call| match &call.subject {
        Value::Undefined(cause) => {
            wrong(call.text_or("msg", &format!("a mandatory variable is not defined: {cause}"))?)
        }
        Value::Blank => call.unfit(&call.subject),
        defined => Ok(defined.clone()),
    })
    .taking_undefined(),
    builtin(&["ternary"], &["true_val", "false_val", "none_val"], ternary).taking_undefined(),
    builtin(&["bool"], &[], |call| match &call.subject {
        Value::Text(text) => Ok(matches!(text.to_lowercase().as_str(), "true" | "yes" | "on" | "1").into()),
        Value::Null if call.outside.is_legacy() => Ok(Value::Null),
        other => super::operators::equal(other.ordinary("`bool`")?, &Value::Int(1)).map(Value::from),
    }),
    builtin(&["type_debug"], &[], |call| match &call.subject {
        // Before 2.19 text has several types. hostvars has one of its own.
        Value::Text(_) if call.outside.is_legacy() => call.unfit(&call.subject),
        Value::Lazy(_) => call.unfit(&call.subject),
        other if other.as_items().is_some() && other.as_list().is_none() => call.unfit(other),
        other => Ok(other.ordinary("`type_debug`")?.kind().into()),
    }),
];

fn ternary(call: &Call<'_>) -> Result<Value> {
    let choices = [call.required("false_val")?, call.required("true_val")?];
    match (&call.subject, call.optional("none_val")) {
        (Value::Null, Some(for_null)) => Ok(for_null.clone()),
        (subject, _) => Ok(choices[usize::from(subject.is_true()?)].clone()),
    }
}
