//! Between templates' values and JSON, which is what plans and journals hold.

use std::sync::Arc;

use drover_inventory::tagged::{self, DATE, FLOAT, INTEGER, OPENED};
use serde_json::Value as Json;

use crate::value::{SeqKind, Value};
use crate::{Fault, Result, python};

/// With what a journal wraps around a value, this stays below the depth that its reader accepts.
pub(super) const MAX_DEPTH: usize = 64;
/// Values share their parts, so a small one can spell out to any size.
const MAX_PARTS: usize = 4_000_000;

/// Strings stay data: nothing here is evaluated.
impl From<&Json> for Value {
    fn from(json: &Json) -> Self {
        let opaque = |printed| Self::Opaque(Arc::new((printed, json.clone())));
        match json {
            Json::Null => Self::Null,
            Json::Bool(truth) => Self::Bool(*truth),
            Json::Number(number) if number.is_f64() => Self::Float(number.as_f64().unwrap_or_default()),
            Json::Number(number) => number.as_i64().map_or_else(|| opaque(number.to_string()), Self::Int),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => items.iter().collect(),
            Json::Object(entries) => match tagged::tag_of(json) {
                Some((FLOAT | INTEGER, text)) => opaque(text.to_owned()),
                Some((DATE, moment)) => opaque(moment.replace('T', " ")),
                Some((OPENED, text)) => opaque(text.to_owned()),
                _ => Self::map(entries.iter().map(|(key, item)| (key.as_str(), item.into()))),
            },
        }
    }
}

/// Bounds a walk through a value.
#[derive(Default)]
pub(super) struct Walk {
    parts: usize,
}

impl Walk {
    pub(super) fn visit(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.parts += 1 + if let Value::Text(text) = value { text.len() / 16 } else { 0 };
        match depth > MAX_DEPTH || self.parts > MAX_PARTS {
            true => Err(Fault::Final("a value is too large, or nested too deeply".to_owned())),
            false => Ok(()),
        }
    }

    fn json(&mut self, value: &Value, depth: usize) -> Result<Option<Json>> {
        self.visit(value, depth)?;
        Ok(Some(match value {
            Value::Omit => return Ok(None),
            Value::Null => Json::Null,
            Value::Bool(truth) => Json::Bool(*truth),
            Value::Int(number) => Json::from(*number),
            Value::Float(number) if number.is_finite() => Json::from(*number),
            Value::Text(text) => Json::from(&**text),
            Value::Opaque(opaque) => opaque.1.clone(),
            Value::Seq(seq) if value.as_items().is_some() || seq.kind == SeqKind::View && depth == 0 => seq
                .items()
                .iter()
                .filter_map(|item| self.json(item, depth + 1).transpose())
                .collect::<Result<_>>()?,
            Value::Map(_) | Value::Lazy(_) => {
                let entry = |(key, item): (Arc<str>, Value)| {
                    Ok(self.json(&item, depth + 1)?.map(|json| (key.to_string(), json)))
                };
                value
                    .entries()?
                    .into_iter()
                    .map(entry)
                    .filter_map(Result::transpose)
                    .collect::<Result<_>>()?
            }
            other => return other.unfit("a result"),
        }))
    }
}

impl Value {
    /// None for `omit`.
    pub fn to_json(&self) -> Result<Option<Json>> {
        Walk::default().json(self, 0)
    }
}

/// One word or several, as a list.
pub fn names(json: &Json) -> Option<Vec<String>> {
    match json {
        Json::Null => Some(Vec::new()),
        Json::Array(items) => items.iter().map(names).collect::<Option<Vec<_>>>().map(|lists| lists.concat()),
        single => text(single).map(|name| vec![name]),
    }
}

/// A number of seconds. One below zero is none.
pub fn duration(json: &Json) -> Option<std::time::Duration> {
    std::time::Duration::try_from_secs_f64(number(json)?.max(0.0)).ok()
}

/// A boolean in any of the spellings that Ansible takes for one.
pub fn truth(json: &Json) -> Option<bool> {
    drover_inventory::truth(&text(json)?)
}

/// A single value as Python prints it.
pub fn text(json: &Json) -> Option<String> {
    match Value::from(json) {
        Value::Null | Value::Seq(_) | Value::Map(_) => None,
        single => python::text(&single).ok().map(Into::into),
    }
}

/// Any value, for people to read.
pub fn shown(json: &Json) -> String {
    text(json).unwrap_or_else(|| python::json_text(&tagged::untagged(json.clone()), None))
}

/// A finite number, which may be written as text.
pub fn number(json: &Json) -> Option<f64> {
    json.as_f64().or_else(|| json.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

/// A whole number, which may be written as text.
pub fn integer(json: &Json) -> Option<i64> {
    number(json).filter(|number| number.fract() == 0.0).map(|number| number as i64)
}
