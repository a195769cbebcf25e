//! What the keys of an action's result say about it.

use serde_json::{Map, Value};

/// Whether a key such as `changed` holds.
/// A module may put anything there, and Python takes all for true that is not empty.
pub fn holds_in(result: &Map<String, Value>, key: &str) -> bool {
    match result.get(key) {
        None | Some(Value::Null) => false,
        Some(Value::Bool(flag)) => *flag,
        Some(other) => !["0", "0.0", "\"\"", "[]", "{}"].contains(&other.to_string().as_str()),
    }
}

/// Whether a result has failed by its `failed` or, without that key, by its `rc`.
pub fn has_failed(result: &Map<String, Value>) -> bool {
    let has_bad_status = result.get("rc").is_some_and(|status| *status != 0.0 && *status != "0");
    let has_run = !holds_in(result, "skipped") && !holds_in(result, "unreachable");
    holds_in(result, "failed") || !result.contains_key("failed") && has_bad_status && has_run
}
