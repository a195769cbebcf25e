//! A job's inputs: how one is declared, and which values it takes.

use drover_api::{Input, InputType};
use drover_inventory::yaml::{Entry, Node};
use drover_inventory::{SourceError, truth};
use regex::Regex;
use serde_json::Value;

use crate::fields::{Fields, text};

const KEYS: [&str; 10] =
    ["type", "required", "default", "choices", "description", "pattern", "min", "max", "within", "label"];
const MAX_VALUE_BYTES: usize = 64 << 10;

pub(crate) fn declared(entry: &Entry) -> Result<Input, SourceError> {
    let (name, fields) = (entry.key.to_string(), Fields::of(&entry.value, "an input", &KEYS)?);
    if !name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Err(SourceError::at(entry.at, "an input's name is a variable's, of letters, digits and _"));
    }
    let kind = serde_json::from_value(fields.text("type")?.as_deref().unwrap_or("str").into());
    let mut input = Input {
        name,
        kind: kind.map_err(|_| fields.wrong("type", "must be str, int, bool, secret or hosts"))?,
        description: fields.text("description")?,
        required: fields.flag("required")?,
        default: None,
        choices: Vec::new(),
        pattern: fields.text("pattern")?,
        min: fields.number("min")?,
        max: fields.number("max")?,
        within: fields.text("within")?,
        label: fields.flag("label")?,
    };
    check_keys(&input, &entry.value, &fields)?;
    input.choices = (fields
        .read("choices", |list| list.one_or_more().iter().map(|it| written(&input, it)).collect())?)
    .unwrap_or_default();
    input.default = fields.read("default", |node| written(&input, node))?;
    Ok(input)
}

fn check_keys(input: &Input, node: &Node, fields: &Fields<'_>) -> Result<(), SourceError> {
    let unfit: &[&str] = match input.kind {
        InputType::Str => &["min", "max", "within"],
        InputType::Int => &["pattern", "within"],
        InputType::Bool => &["pattern", "min", "max", "within", "choices"],
        InputType::Secret => &["min", "max", "within", "choices", "default", "label"],
        InputType::Hosts => &["min", "max"],
    };
    if let Some(key) = unfit.iter().find(|key| node.get(key).is_some()) {
        Err(fields.wrong(key, "does not go with this type"))
    } else if let Some(Err(error)) = input.pattern.as_deref().map(whole_text) {
        let cause = error.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Err(fields.wrong("pattern", format_args!("is no regular expression: {cause}")))
    } else if input.min.zip(input.max).is_some_and(|(min, max)| min > max) {
        Err(fields.wrong("min", "is above `max`"))
    } else if input.required && node.get("default").is_some() {
        Err(fields.wrong("default", "does not go with `required`"))
    } else if input.label && input.name == drover_model::JOB_LABEL {
        Err(fields.wrong("label", "would replace the daemon's own label of this name"))
    } else {
        Ok(())
    }
}

/// A value in the file itself.
fn written(input: &Input, node: &Node) -> Result<Value, SourceError> {
    let value = if matches!(input.kind, InputType::Int | InputType::Bool) {
        node.to_json()
    } else {
        text(node)?.into()
    };
    checked(input, &value).map_err(|problem| SourceError::at(node.at, problem))
}

/// A pattern that closes the group could match a part of the text, so it must be whole by itself.
fn whole_text(pattern: &str) -> Result<Regex, regex::Error> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")))
}

/// The value as its type has it. An error does not quote it, since it may be a secret.
pub(crate) fn checked(input: &Input, given: &Value) -> Result<Value, String> {
    let value = match (input.kind, given) {
        (InputType::Int, _) => {
            let number = given.as_i64().or_else(|| given.as_str()?.trim().parse().ok());
            Value::from(within_bounds(input, number.ok_or("it must be a whole number")?)?)
        }
        (InputType::Bool, _) => given
            .as_bool()
            .or_else(|| truth(given.as_str()?.trim()))
            .ok_or("it must be true or false")?
            .into(),
        (_, Value::String(text)) => fit_text(input, text)?.into(),
        _ => return Err("it must be text".to_owned()),
    };
    match input.choices.is_empty() || input.choices.contains(&value) {
        true => Ok(value),
        false => {
            Err(format!("it must be one of {}", Vec::from_iter(input.choices.iter().map(shown)).join(", ")))
        }
    }
}

fn within_bounds(input: &Input, number: i64) -> Result<i64, String> {
    match (input.min, input.max) {
        (Some(min), _) if number < min => Err(format!("it must be at least {min}")),
        (_, Some(max)) if number > max => Err(format!("it must be at most {max}")),
        _ => Ok(number),
    }
}

fn fit_text<'t>(input: &Input, text: &'t str) -> Result<&'t str, String> {
    if text.len() > MAX_VALUE_BYTES {
        Err(format!("it is longer than {MAX_VALUE_BYTES} bytes"))
    } else if text.contains('\0') {
        Err("it cannot hold a NUL".to_owned())
    } else if text.trim().is_empty() && (input.required || input.kind == InputType::Hosts) {
        // A variable that a script has forgotten to set must not mean all hosts.
        Err("it is empty".to_owned())
    } else if let Some(pattern) = &input.pattern
        && !whole_text(pattern).is_ok_and(|regex| regex.is_match(text))
    {
        Err(format!("it must match the pattern {pattern}"))
    } else {
        Ok(text)
    }
}

pub(crate) fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
