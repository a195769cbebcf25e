//! Filters to and from JSON, Base64 and digests.

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_inventory::tagged::{KEY_MARK, untagged};
use serde_json::Value as Json;
use sha2::Digest;

use super::{Filter, text};
use crate::builtin::{Call, builtin};
use crate::python::{in_ascii, json_text};
use crate::{Result, Value, unsupported, wrong};

pub(super) const MAX_INDENT: usize = 16;

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["to_json"], &["*", "indent", "sort_keys", "ensure_ascii"], |call| {
        to_json(call, None, false).map(Value::from)
    }),
    builtin(&["to_nice_json"], &["indent", "sort_keys", "*", "ensure_ascii"], |call| {
        to_json(call, Some(4), true).map(Value::from)
    }),
    builtin(&["tojson"], &["indent"], |call| {
        let escaped = |json: String, unsafe_in_html: char| {
            json.replace(unsafe_in_html, &format!("\\u{:04x}", u32::from(unsafe_in_html)))
        };
        Ok(text::markup("<>&'".chars().fold(to_json(call, None, true)?, escaped)))
    }),
    builtin(&["from_json"], &[], |call| {
        let text = call.text()?;
        let has_huge_number =
            text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 18) || text.contains("-0");
        match serde_json::from_str::<Json>(text) {
            _ if text.contains("__ansible_")
                || text.contains("NaN")
                || text.contains("Infinity")
                || text.contains("\\ud") =>
            {
                unsupported("this JSON")
            }
            Ok(json) if has_huge_number && has_float(&json) => unsupported("JSON with such numbers"),
            Ok(json) => Ok(Value::from(&json)),
            Err(error) => wrong(format!("`from_json`: {error}")),
        }
    }),
    builtin(&["b64encode"], &[], |call| Ok(BASE64_STANDARD.encode(bytes(call)?).into())),
    builtin(&["b64decode"], &[], |call| {
        let decoded = BASE64_STANDARD.decode(call.text()?.replace(['\n', '\r', ' '], ""));
        decoded.map_or_else(
            |_| unsupported("`b64decode` of what is not plain Base64"),
            |bytes| Ok(drover_model::text::from_bytes(&bytes).into()),
        )
    }),
    builtin(&["hash"], &["hashtype"], |call| digest(call, call.text_or("hashtype", "sha1")?)),
    builtin(&["sha1", "checksum"], &[], |call| digest(call, "sha1")),
    builtin(&["md5"], &[], |call| digest(call, "md5")),
];

/// serde_json reads a very large whole number, and `-0`, as a float.
fn has_float(json: &Json) -> bool {
    any_part(json, &|part| {
        part.as_f64().is_some_and(|number| part.is_f64() && (number == 0.0 || number.abs() > 9e18))
    })
}

pub(super) fn any_part(json: &Json, holds: &dyn Fn(&Json) -> bool) -> bool {
    holds(json)
        || json
            .as_array()
            .into_iter()
            .flatten()
            .chain(json.as_object().into_iter().flat_map(|entries| entries.values()))
            .any(|part| any_part(part, holds))
}

fn bytes(call: &Call<'_>) -> Result<Vec<u8>> {
    Ok(drover_model::text::to_bytes(call.printed()?.into_owned()))
}

fn digest(call: &Call<'_>, algorithm: &str) -> Result<Value> {
    let bytes = bytes(call)?;
    Ok(Value::from(match algorithm {
        "md5" => hex::encode(md5::Md5::digest(bytes)),
        "sha1" => hex::encode(sha1::Sha1::digest(bytes)),
        "sha256" => hex::encode(sha2::Sha256::digest(bytes)),
        "sha512" => hex::encode(sha2::Sha512::digest(bytes)),
        _ => return unsupported("this kind of `hash`"),
    }))
}

/// The subject, which must have nothing in it that JSON lacks.
pub(super) fn data(call: &Call<'_>, sorts_by_default: bool) -> Result<Json> {
    fn check(value: &Value, call: &Call<'_>) -> Result<()> {
        call.outside.spend(1)?;
        match value.ordinary(call.name)? {
            Value::Seq(seq) => seq.items().iter().try_for_each(|item| check(item, call)),
            _ if value.is_mapping() => value.entries()?.values().try_for_each(|item| check(item, call)),
            _ => Ok(()),
        }
    }
    let mut json = call.subject.to_json()?.unwrap_or_default();
    check(&call.subject, call)?;
    if !call.rest.positional.is_empty() {
        return unsupported(format!("`{}` with these arguments", call.name));
    }
    if call.flag_or("sort_keys", sorts_by_default)? {
        if any_part(&json, &|part| {
            part.as_object().is_some_and(|entries| entries.keys().any(|key| key.starts_with(KEY_MARK)))
        }) {
            return unsupported("sorting keys that are not text");
        }
        json.sort_all_objects();
    }
    Ok(json)
}

fn to_json(call: &Call<'_>, indent: Option<usize>, sorts: bool) -> Result<String> {
    let indent = call.count("indent")?.or(indent);
    if indent > Some(MAX_INDENT) {
        return unsupported("so wide an indent");
    }
    let text = json_text(&untagged(data(call, sorts)?), indent);
    Ok(if call.flag_or("ensure_ascii", true)? { in_ascii(&text) } else { text })
}
