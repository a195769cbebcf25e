//! Between Jinja's values and JSON, which is what plans and journals hold.

use std::fmt;
use std::sync::{Arc, OnceLock};

use minijinja::value::{Enumerator, Object, ObjectRepr, Serde, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};
use serde_json::Value as Json;

use super::fault;

/// With what a journal wraps around a value, this stays below the depth that its reader accepts.
const MAX_DEPTH: usize = 64;
/// Values share their parts, so a small one can spell out to any size.
const MAX_PARTS: usize = 4_000_000;

/// The value of `omit`. An argument, an entry or an item that has it is left out.
#[derive(Debug)]
struct Omit;

impl Object for Omit {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn render(self: &Arc<Self>, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

pub(crate) fn omit() -> Value {
    static OMIT: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| Value::from_object(Omit));
    OMIT.clone()
}

pub(crate) fn is_omit(value: &Value) -> bool {
    value.downcast_object_ref::<Omit>().is_some()
}

/// Strings stay data: nothing here is evaluated.
pub(crate) fn from_json(json: &impl serde::Serialize) -> Value {
    Value::from(Serde(json))
}

/// A task's result as expressions see it. It also has each stream as a list of lines, which is split when it is used.
pub(crate) fn from_result(result: &serde_json::Map<String, Json>) -> Value {
    let mut entries: Vec<(String, Value)> =
        result.iter().map(|(key, json)| (key.clone(), from_json(json))).collect();
    for (stream, key) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
        let text = entries.iter().find(|(name, _)| name == stream).and_then(|(_, text)| text.to_str());
        let lines =
            text.filter(|_| !result.contains_key(key)).map(|text| Lines { text, ends: OnceLock::new() });
        entries.extend(lines.map(|lines| (key.to_owned(), Value::from_object(lines))));
    }
    Value::from_pairs(entries)
}

/// A list of short lines takes many times the memory of their text.
#[derive(Debug)]
struct Lines {
    text: Arc<str>,
    ends: OnceLock<Vec<u32>>,
}

impl Lines {
    fn ends(&self) -> &[u32] {
        let lengths = || self.text.split_inclusive('\n').map(|line| line.len() as u32);
        self.ends.get_or_init(|| {
            lengths().scan(0, |end, length| Some(*end + length).inspect(|next| *end = *next)).collect()
        })
    }
}

impl Object for Lines {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (index, ends) = (key.as_usize()?, self.ends());
        let (end, start) = (*ends.get(index)?, index.checked_sub(1).map_or(0, |before| ends[before]));
        self.text[start as usize..end as usize].lines().next().map(Value::from)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(self.ends().len())
    }
}

pub(crate) fn undefined() -> Error {
    Error::new(ErrorKind::UndefinedError, "a value is undefined")
}

/// Fails for a value that is undefined, or that stands for an error.
pub(crate) fn usable(value: Value) -> Result<Value, Error> {
    match value.kind() {
        ValueKind::Undefined => Err(undefined()),
        ValueKind::Invalid => {
            Value::from(vec![value]).try_iter()?.checked().next().unwrap_or(Err(undefined()))
        }
        _ => Ok(value),
    }
}

/// Fails in minijinja's own way, which knows what the undefined value was called.
pub(crate) fn require_defined(state: &State, value: &Value) -> Result<(), Error> {
    if value.is_undefined() { minijinja::filters::string(state, value).map(drop) } else { Ok(()) }
}

/// A list or a mapping may hide an undefined value, or a variable that cannot be evaluated. Neither may become text.
pub(crate) fn require_whole(value: &Value) -> Result<(), Error> {
    if value.as_object().is_some() { to_json(value).map(drop) } else { Ok(()) }
}

pub(crate) fn to_json(value: &Value) -> Result<Json, Error> {
    convert(value.clone(), 0, &mut 0)
}

fn convert(value: Value, depth: usize, parts: &mut usize) -> Result<Json, Error> {
    *parts += 1 + value.as_str().map_or(0, |text| text.len() / 16);
    if depth > MAX_DEPTH || *parts > MAX_PARTS {
        return Err(fault("a value is too large, or nested too deeply"));
    }
    let value = usable(value)?;
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.filter(|item| !is_omit(item));
            items.map(|item| convert(item, depth + 1, parts)).collect()
        }
        ValueKind::Map => {
            let entries = entries(&value)?.into_iter().filter(|(_, item)| !is_omit(item));
            entries.map(|(key, item)| Ok((key.to_string(), convert(item, depth + 1, parts)?))).collect()
        }
        ValueKind::Plain if is_omit(&value) => Ok(Json::Null),
        _ => serde_json::to_value(&value).map_err(|error| fault(error.to_string())),
    }
}

pub(crate) fn entries(map: &Value) -> Result<Vec<(Value, Value)>, Error> {
    if map.kind() != ValueKind::Map {
        return Err(fault(format!("expected a mapping, found {}", map.kind())));
    }
    map.try_iter()?.map(|key| Ok((key.clone(), map.get_item(&key)?))).collect()
}

pub(crate) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

/// A boolean in any of the spellings that Ansible takes for one.
pub(crate) fn truth(json: &Json) -> Option<bool> {
    drover_inventory::truth(&text(json)?)
}

/// A single value as Python prints it.
pub(crate) fn text(json: &Json) -> Option<String> {
    match json {
        Json::String(text) => Some(text.clone()),
        Json::Bool(_) | Json::Number(_) => Some(from_json(json).to_string()),
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    }
}

/// A finite number, which may be written as text.
pub(crate) fn number(json: &Json) -> Option<f64> {
    json.as_f64().or_else(|| json.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

/// A whole number, which may be written as text.
pub(crate) fn integer(json: &Json) -> Option<i64> {
    number(json).filter(|number| number.fract() == 0.0).map(|number| number as i64)
}
