//! Estimates of memory, by which turns are kept small and results are bounded.

use serde_json::{Map, Value};

/// In bytes.
pub fn of(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(of).sum(),
            Value::Object(entries) => of_map(entries),
            Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        }
}

pub fn of_map(entries: &Map<String, Value>) -> usize {
    entries.iter().map(|(key, value)| key.len() + of(value)).sum()
}
