//! Holds an action's arguments to its spec.

use std::fmt;

use drover_inventory::tagged::untagged;
use drover_jinja::json;
use drover_jinja::python::{in_ascii, json_text};
use drover_model::playbook::ArgumentKind::{self, Any, Bool, Integer, Mode, Text, WholePart};
use drover_model::playbook::{ActionSpec, Choice};
use serde_json::{Map, Value as Json};

use crate::RAW_ARGUMENTS;

/// Why drover's own action cannot take its arguments. It quotes no value.
pub enum Mismatch {
    /// What only ansible-core's action could take.
    Unknown(String),
    Wrong(String),
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown(what) => f.write_str(&drover_helper::needs_ansible(what)),
            Self::Wrong(problem) => f.write_str(problem),
        }
    }
}

/// Its arguments are whatever variables it sets.
pub fn takes_any_argument(spec: &ActionSpec) -> bool {
    matches!(spec.name, "set_fact" | "add_host")
}

/// All of them under their own names, with their types. One that is null is left out.
pub fn adapt(spec: &ActionSpec, written: Map<String, Json>) -> Result<Map<String, Json>, Mismatch> {
    if takes_any_argument(spec) {
        let problem = || Mismatch::Wrong(format!("`{}` takes a mapping, or `key=value` words", spec.name));
        return if written.contains_key(RAW_ARGUMENTS) { Err(problem()) } else { Ok(written) };
    }
    let mut arguments = Map::new();
    for (name, json) in written {
        let (name, json) = convert(spec, &name, json)?;
        arguments.extend((!json.is_null() || name == "msg").then(|| (name.to_owned(), json)));
    }
    check_together(spec, |name| arguments.contains_key(name) || name == "that")
        .map_err(|misuse| Mismatch::Wrong(misuse.to_string()))
        .map(|()| arguments)
}

/// Gives an argument its own name, and the type that its action expects.
pub fn convert(spec: &ActionSpec, name: &str, json: Json) -> Result<(&'static str, Json), Mismatch> {
    let (action, name) = (spec.name, spec.free_form.filter(|_| name == RAW_ARGUMENTS).unwrap_or(name));
    let argument = spec.argument(name).ok_or_else(|| {
        match super::OwnAction::find(action).is_some_and(|own| own.steers) {
            true => Mismatch::Wrong(format!("`{action}` has no argument `{name}`")),
            false => Mismatch::Unknown(format!("the argument `{name}` of `{action}`")),
        }
    })?;
    let text = || json::text(&json);
    let (converted, expected) = match argument.kind {
        Any => return Ok((argument.name, json)),
        _ if json.is_null() => return Ok((argument.name, json)),
        Text if argument.name == "content" => (
            Some(text().unwrap_or_else(|| in_ascii(&json_text(&untagged(json.clone()), None))).into()),
            String::new(),
        ),
        Text => (text().map(Json::from), "text".to_owned()),
        Bool => (json::truth(&json).map(Json::from), "true or false".to_owned()),
        WholePart => {
            let whole = json.as_f64().map(|amount| amount as i64).or_else(|| json::integer(&json));
            (whole.map(|amount| amount.max(0).into()), "a number".to_owned())
        }
        Integer => {
            (json::integer(&json).filter(|&n| n >= 0).map(Json::from), "a whole number, 0 or more".to_owned())
        }
        ArgumentKind::List => (
            json.as_array().and_then(|items| items.iter().map(json::text).collect()),
            "a list of words".to_owned(),
        ),
        Mode if json == "preserve" => return Err(Mismatch::Unknown("the mode `preserve`".to_owned())),
        Mode => (mode(&json).map(Json::from), "a mode such as \"0644\" or \"u=rw,go=r\"".to_owned()),
        ArgumentKind::OneOf(choices) => (
            text().filter(|text| choices.contains(&text.as_str())).map(Json::from),
            format!("one of {}", choices.join(", ")),
        ),
    };
    converted
        .map(|json| (argument.name, json))
        .ok_or_else(|| Mismatch::Wrong(format!("`{}` of `{action}` must be {expected}", argument.name)))
}

/// A number is the mode's bits, as YAML reads `0644`.
fn mode(json: &Json) -> Option<String> {
    let is_octal = |text: &str| u32::from_str_radix(text, 8).is_ok_and(|bits| bits <= 0o7777);
    let is_symbolic = |text: &str| {
        text.split(',').all(|clause| {
            clause.contains(['+', '-', '=']) && clause.chars().all(|c| "ugoa+-=rwxXst".contains(c))
        })
    };
    let text = json.as_u64().map(|bits| format!("{bits:04o}")).or_else(|| json.as_str().map(str::to_owned));
    text.filter(|text| is_octal(text) || is_symbolic(text))
}

/// What is wrong with the set of an action's arguments.
#[derive(Debug, thiserror::Error)]
pub enum Misuse {
    #[error("`{action}` needs `{argument}`")]
    Missing { action: &'static str, argument: &'static str },
    #[error("`{action}` takes `{}` or `{}`, not both", pair[0], pair[1])]
    Both { action: &'static str, pair: [&'static str; 2] },
    #[error("`{action}` needs `{}` or `{}`", pair[0], pair[1])]
    Neither { action: &'static str, pair: [&'static str; 2] },
}

/// What is wrong with the combination of arguments, of which `has` tells whether they are given.
pub fn check_together(action: &ActionSpec, has: impl Fn(&str) -> bool) -> Result<(), Misuse> {
    let name = action.name;
    if let Some(missing) = action.arguments.iter().find(|argument| argument.required && !has(argument.name)) {
        return Err(Misuse::Missing { action: name, argument: missing.name });
    }
    let Some(Choice { arguments: pair, is_required }) = action.choice else { return Ok(()) };
    match pair.map(has) {
        [true, true] => Err(Misuse::Both { action: name, pair }),
        [false, false] if is_required => Err(Misuse::Neither { action: name, pair }),
        _ => Ok(()),
    }
}
