//! Text that Nailgun can store. It drops a whole report for a NUL, and a final one for an error that is not ASCII.

use std::borrow::Cow;

use drover_model::Attributes;
use serde_json::Value;

const MAX_BYTES: usize = 8 << 10;
const CUT: &str = " [...]";
const REPLACEMENT: &str = "\u{fffd}";

pub(super) fn bounded<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let text = text.into();
    if text.len() <= MAX_BYTES && !text.contains('\0') {
        return text;
    }
    let (kept, rest) = text.split_at(text.floor_char_boundary(MAX_BYTES));
    (kept.replace('\0', REPLACEMENT) + if rest.is_empty() { "" } else { CUT }).into()
}

/// Spells out other characters, as `\u{e9}` for `é`. Never empty.
pub(super) fn ascii(error: &str) -> String {
    let mut ascii = String::new();
    for c in bounded(if error.is_empty() { "failed" } else { error }).chars() {
        match c {
            ' '..='~' | '\n' => ascii.push(c),
            _ => ascii.extend(c.escape_default()),
        }
    }
    ascii
}

pub(super) fn without_nul(attributes: &Attributes) -> Attributes {
    fn clean(value: &Value) -> Value {
        match value {
            Value::String(text) => text.replace('\0', REPLACEMENT).into(),
            Value::Array(items) => items.iter().map(clean).collect(),
            Value::Object(attributes) => without_nul(attributes).into(),
            other => other.clone(),
        }
    }
    attributes.iter().map(|(key, value)| (key.replace('\0', REPLACEMENT), clean(value))).collect()
}
