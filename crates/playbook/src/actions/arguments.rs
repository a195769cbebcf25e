//! Holds an action's arguments to its spec.

use drover_model::playbook::ArgumentKind::{self, Any, Bool, Integer, Mode, Text};
use drover_model::playbook::{ActionSpec, Argument, Choice};
use serde_json::Value as Json;

use crate::jinja::{json_text, value};

/// Gives an argument the type that its action expects. The error does not quote the value.
pub(crate) fn convert(action: &str, argument: &Argument, json: Json) -> Result<Json, String> {
    let text = value::text(&json);
    let (converted, expected) = match argument.kind {
        Any => return Ok(json),
        _ if json.is_null() => return Ok(json),
        Text if argument.name == "content" => {
            return Ok(text.unwrap_or_else(|| json_text(&json, None)).into());
        }
        Text => (text.map(Json::from), "text".to_owned()),
        Bool => (value::truth(&json).map(Json::from), "true or false".to_owned()),
        Integer => (
            value::integer(&json).filter(|&n| n >= 0).map(Json::from),
            "a whole number, 0 or more".to_owned(),
        ),
        ArgumentKind::List => {
            let items = json.as_array().and_then(|items| items.iter().map(value::text).collect());
            (items, "a list of words".to_owned())
        }
        Mode => (mode(&json).map(Json::from), "a mode such as \"0644\" or \"u=rw,go=r\"".to_owned()),
        ArgumentKind::OneOf(choices) => (
            text.filter(|text| choices.contains(&text.as_str())).map(Json::from),
            format!("one of {}", choices.join(", ")),
        ),
    };
    converted.ok_or_else(|| format!("`{}` of `{action}` must be {expected}", argument.name))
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

/// What is wrong with the combination of arguments, of which `has` tells whether they are given.
pub(crate) fn check_together(action: &ActionSpec, has: impl Fn(&str) -> bool) -> Result<(), String> {
    let name = action.name;
    if let Some(missing) = action.arguments.iter().find(|argument| argument.required && !has(argument.name)) {
        return Err(format!("`{name}` needs `{}`", missing.name));
    }
    let Some(Choice { arguments: pair, is_required }) = action.choice else { return Ok(()) };
    match pair.map(has) {
        [true, true] => Err(format!("`{name}` takes `{}` or `{}`, not both", pair[0], pair[1])),
        [false, false] if is_required => Err(format!("`{name}` needs `{}` or `{}`", pair[0], pair[1])),
        _ => Ok(()),
    }
}
