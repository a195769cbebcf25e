//! Ansible's values that JSON lacks, as plans and journals hold them.

pub use drover_model::playbook::{FLOAT_TAG as FLOAT, INTEGER_TAG as INTEGER};
use serde_json::{Value, json};

/// How the key of every such value begins.
pub const PREFIX: &str = "__drover_";
/// Each is the only key of a mapping, whose value is text: one that is never a template, a date as ISO 8601 writes it,
/// and a value of Vault that no password has opened.
pub const UNSAFE: &str = "__drover_unsafe";
pub const DATE: &str = "__drover_date";
pub const VAULT: &str = "__drover_vault";
/// The two keys of a mapping for text that has come from Vault: the text, and what it came from.
pub const OPENED: &str = "__drover_opened";
pub(crate) const CIPHERTEXT: &str = "__drover_ciphertext";
/// Begins a key that is no text. Its JSON follows.
pub const KEY_MARK: char = '\u{10ff00}';

/// The tag and its text.
pub fn tag_of(value: &Value) -> Option<(&'static str, &str)> {
    if value.as_object()?.len() == 2 && value[CIPHERTEXT].is_string() {
        return Some((OPENED, value[OPENED].as_str()?));
    }
    let (tag, text) = value.as_object().filter(|entries| entries.len() == 1)?.iter().next()?;
    [UNSAFE, DATE, FLOAT, INTEGER, VAULT].into_iter().find(|known| known == tag).zip(text.as_str())
}

pub fn opened(text: &str, ciphertext: &str) -> Value {
    json!({OPENED: text, CIPHERTEXT: ciphertext})
}

/// Leaves only the text of all that has come from Vault.
pub fn remove_marks(value: &mut Value) {
    if let Some((OPENED, text)) = tag_of(value) {
        *value = text.into();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_marks),
        Value::Object(entries) => entries.values_mut().for_each(remove_marks),
        _ => {}
    }
}

pub fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

/// Data, in a form that can stand among variables, and in which no text is a template.
pub fn harmless(value: Value) -> Value {
    match value {
        _ if matches!(tag_of(&value), Some((OPENED, _))) => value,
        Value::String(text) if is_template(&text) => json!({UNSAFE: text}),
        Value::Array(items) => items.into_iter().map(harmless).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, item)| (key, harmless(item))).collect(),
        other => other,
    }
}

/// As Ansible writes a value in JSON: with text for dates and for all keys. A huge whole number keeps its tag.
pub fn untagged(value: Value) -> Value {
    if let Some((_, text)) = tag_of(&value).filter(|(tag, _)| *tag != INTEGER) {
        return text.into();
    }
    match value {
        Value::Array(items) => items.into_iter().map(untagged).collect(),
        Value::Object(entries) => entries
            .into_iter()
            .map(|(key, item)| (key.trim_start_matches(KEY_MARK).to_owned(), untagged(item)))
            .collect(),
        other => other,
    }
}
