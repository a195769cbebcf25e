//! Values in an engine's snapshot. JSON would lose what tells a tuple from a list, or a result from a complete one.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::value::{Map, SeqKind, Value};

/// Only data can be serialized.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Shape", from = "Shape")]
pub struct SavedValue(pub Value);

#[derive(Serialize, Deserialize)]
enum Shape {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<str>),
    Lines(Arc<str>),
    Seq(SeqKind, Vec<SavedValue>),
    Map(Vec<(Arc<str>, SavedValue)>, Vec<Cow<'static, str>>),
    Opaque(Arc<(String, Json)>),
    #[serde(skip)]
    NoData(Value),
}

impl From<SavedValue> for Shape {
    fn from(SavedValue(value): SavedValue) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(truth) => Self::Bool(truth),
            Value::Int(number) => Self::Int(number),
            Value::Float(number) => Self::Float(number),
            Value::Text(text) => Self::Text(text),
            Value::Seq(seq) => match &seq.lines_of {
                Some(text) => Self::Lines(Arc::clone(text)),
                None => Self::Seq(seq.kind, seq.items().iter().cloned().map(SavedValue).collect()),
            },
            Value::Map(map) => {
                let entries =
                    map.entries.iter().map(|(key, item)| (Arc::clone(key), SavedValue(item.clone())));
                Self::Map(entries.collect(), map.lacks.clone())
            }
            Value::Opaque(opaque) => Self::Opaque(opaque),
            other => Self::NoData(other),
        }
    }
}

impl From<Shape> for SavedValue {
    fn from(shape: Shape) -> Self {
        Self(match shape {
            Shape::Null => Value::Null,
            Shape::Bool(truth) => Value::Bool(truth),
            Shape::Int(number) => Value::Int(number),
            Shape::Float(number) => Value::Float(number),
            Shape::Text(text) => Value::Text(text),
            Shape::Lines(text) => Value::lines_of(text),
            Shape::Seq(kind, items) => Value::seq(kind, items.into_iter().map(|Self(item)| item).collect()),
            Shape::Map(entries, lacks) => {
                let entries = entries.into_iter().map(|(key, Self(item))| (key, item)).collect();
                Value::Map(Arc::new(Map { entries, lacks }))
            }
            Shape::Opaque(opaque) => Value::Opaque(opaque),
            Shape::NoData(value) => value,
        })
    }
}
