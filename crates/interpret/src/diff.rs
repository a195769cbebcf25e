//! What a module says that it has changed, as a unified diff.

use std::time::Duration;

use drover_jinja::python::json_text;
use serde_json::Value as Json;

const MAX_BYTES: usize = 256 << 10;
const PATIENCE: Duration = Duration::from_millis(200);
const EXCUSES: [(&str, &str); 4] = [
    ("dst_binary", "the destination is binary"),
    ("src_binary", "the source is binary"),
    ("dst_larger", "the destination is too large"),
    ("src_larger", "the source is too large"),
];

/// `diff` is one mapping, or a list of them.
pub(super) fn unified(diff: &Json, context_lines: usize) -> Option<String> {
    let mut text: String = diff
        .as_array()
        .map_or(std::slice::from_ref(diff), Vec::as_slice)
        .iter()
        .map(|diff| single(diff, context_lines))
        .collect();
    if text.len() > MAX_BYTES {
        // Secrets are masked by whole lines.
        text.truncate(text[..text.floor_char_boundary(MAX_BYTES)].rfind('\n').unwrap_or(0));
        text.push_str("\n[... diff cut ...]\n");
    }
    Some(text).filter(|text| !text.is_empty())
}

fn single(diff: &Json, context_lines: usize) -> String {
    let mut text: String = EXCUSES
        .iter()
        .filter(|(key, _)| diff.get(key).is_some())
        .map(|(_, excuse)| format!("no diff: {excuse}\n"))
        .collect();
    let side = |name: &str| {
        let mut content = diff.get(name)?.clone();
        content.sort_all_objects();
        let content = match content {
            Json::String(text) => text,
            Json::Null => String::new(),
            other => json_text(&other, Some(4)) + "\n",
        };
        let header =
            diff.get(format!("{name}_header")).and_then(Json::as_str).map(|header| format!(": {header}"));
        Some((format!("{name}{}", header.unwrap_or_default()), content))
    };
    if let Some(((old_name, old), (new_name, new))) = side("before").zip(side("after")) {
        text += &similar::TextDiff::configure()
            .timeout(PATIENCE)
            .diff_lines(&old, &new)
            .unified_diff()
            .context_radius(context_lines)
            .header(&old_name, &new_name)
            .to_string();
    }
    text + diff.get("prepared").and_then(Json::as_str).unwrap_or_default()
}
