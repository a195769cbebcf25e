//! Filters to and from JSON, YAML, Base64 and digests. Output is laid out as Python lays it out, so that a file
//! that Ansible wrote does not count as changed.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_inventory::yaml;
use minijinja::{Error, Value};
use serde_json::Value as Json;
use sha2::Digest;

use super::{Filter, filter};
use crate::jinja::builtin::Arguments;
use crate::jinja::fault;
use crate::jinja::value::from_json;

const MAX_INDENT: usize = 16;
const LAYOUT: &[&str] = &["indent", "sort_keys", "ensure_ascii"];

pub(super) const FILTERS: &[Filter] = &[
    filter(&["to_json"], LAYOUT, |given| to_json(given, None)),
    filter(&["to_nice_json"], LAYOUT, |given| to_json(given, Some(4))),
    filter(&["to_yaml"], &["indent", "sort_keys"], |given| to_yaml(given, 2, true)),
    filter(&["to_nice_yaml"], &["indent", "sort_keys"], |given| to_yaml(given, 4, false)),
    filter(&["from_json"], &[], |given| match serde_json::from_str::<Json>(&given.text()?) {
        Ok(json) => Ok(from_json(&json)),
        Err(error) => Err(fault(format!("`from_json`: {error}"))),
    }),
    filter(&["from_yaml"], &[], |given| match given.value()?.as_str().map(yaml::parse) {
        None => given.value(),
        Some(Ok(node)) => Ok(from_json(&node.to_json())),
        Some(Err(error)) => Err(fault(format!("`from_yaml`: {error}"))),
    }),
    filter(&["b64encode"], &[], |given| Ok(BASE64_STANDARD.encode(given.text()?).into())),
    filter(&["b64decode"], &[], |given| {
        let bytes = BASE64_STANDARD.decode(given.text()?.replace(['\n', '\r', ' '], ""));
        let text = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
        text.map(Value::from).ok_or_else(|| fault("`b64decode` takes Base64 of UTF-8 text"))
    }),
    filter(&["hash"], &["hashtype"], |given| digest(given, &given.text_or("hashtype", "sha1")?)),
    filter(&["sha1", "checksum"], &[], |given| digest(given, "sha1")),
    filter(&["md5"], &[], |given| digest(given, "md5")),
];

fn digest(given: &Arguments, algorithm: &str) -> Result<Value, Error> {
    let text = given.text()?;
    let bytes = match algorithm {
        "md5" => md5::Md5::digest(text).to_vec(),
        "sha1" => sha1::Sha1::digest(text).to_vec(),
        "sha256" => sha2::Sha256::digest(text).to_vec(),
        "sha512" => sha2::Sha512::digest(text).to_vec(),
        _ => return Err(fault("`hash` knows md5, sha1, sha256 and sha512")),
    };
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into())
}

fn sorted(given: &Arguments, by_default: bool) -> Result<Json, Error> {
    let mut json = given.json()?;
    if given.flag_or("sort_keys", by_default)? {
        json.sort_all_objects();
    }
    Ok(json)
}

fn to_json(given: &Arguments, indent: Option<usize>) -> Result<Value, Error> {
    let json = sorted(given, indent.is_some())?;
    let text = json_text(&json, given.count("indent")?.or(indent).map(|indent| indent.min(MAX_INDENT)));
    if !given.flag_or("ensure_ascii", true)? {
        return Ok(text.into());
    }
    let mut ascii = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => write!(ascii, "\\u{unit:04x}")?,
        }
    }
    Ok(ascii.into())
}

pub(crate) fn json_text(json: &Json, indent: Option<usize>) -> String {
    let (brackets, parts): (_, Vec<_>) = match json {
        Json::Array(items) => (['[', ']'], items.iter().map(|item| json_text(item, indent)).collect()),
        Json::Object(entries) => {
            let entry =
                |(key, value): (&String, _)| format!("{}: {}", Json::from(&**key), json_text(value, indent));
            (['{', '}'], entries.iter().map(entry).collect())
        }
        single => return single.to_string(),
    };
    let inner = match indent.filter(|_| !parts.is_empty()) {
        Some(indent) => indented(&format!("\n{}", parts.join(",\n")), indent) + "\n",
        None => parts.join(", "),
    };
    format!("{}{inner}{}", brackets[0], brackets[1])
}

/// Indents every line but the first.
fn indented(text: &str, indent: usize) -> String {
    text.replace('\n', &format!("\n{:indent$}", ""))
}

fn to_yaml(given: &Arguments, indent: usize, flow_leaves: bool) -> Result<Value, Error> {
    let indent = given.count("indent")?.unwrap_or(indent).clamp(2, MAX_INDENT);
    Ok((Yaml { indent, flow_leaves }.write(&sorted(given, true)?) + "\n").into())
}

struct Yaml {
    indent: usize,
    /// A list or mapping of single values goes on one line.
    flow_leaves: bool,
}

impl Yaml {
    fn is_block(&self, json: &Json) -> bool {
        let needs_block = |child: &Json| !self.flow_leaves || child.is_array() || child.is_object();
        match json {
            Json::Array(items) => items.iter().any(needs_block),
            Json::Object(entries) => entries.values().any(needs_block),
            _ => false,
        }
    }

    fn write(&self, json: &Json) -> String {
        let (indent, is_block) = (self.indent, self.is_block(json));
        let item = |item| match self.is_block(item) {
            true => format!("{:indent$}{}", "-", indented(&self.write(item), indent)),
            false => format!("- {}", self.write(item)),
        };
        let entry = |(key, value): (&String, _)| {
            let (key, text) = (yaml_text(key, !is_block), self.write(value));
            match value {
                _ if !self.is_block(value) => format!("{key}: {text}"),
                Json::Array(_) => format!("{key}:\n{text}"),
                _ => indented(&format!("{key}:\n{text}"), indent),
            }
        };
        let in_flow =
            |json: &Json| json.as_str().map_or_else(|| json.to_string(), |text| yaml_text(text, true));
        match json {
            Json::Array(items) if is_block => items.iter().map(item).collect::<Vec<_>>().join("\n"),
            Json::Object(entries) if is_block => entries.iter().map(entry).collect::<Vec<_>>().join("\n"),
            Json::Array(items) => format!("[{}]", items.iter().map(in_flow).collect::<Vec<_>>().join(", ")),
            Json::Object(entries) => {
                let entry =
                    |(key, value): (&String, _)| format!("{}: {}", yaml_text(key, true), in_flow(value));
                format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
            }
            Json::String(text) => yaml_text(text, false),
            single => single.to_string(),
        }
    }
}

/// Text stays bare if it reads back as the same text.
fn yaml_text(text: &str, in_flow: bool) -> String {
    let reads_back =
        || yaml::parse(&format!("- {text}")).is_ok_and(|node| node.to_json() == serde_json::json!([text]));
    if text.contains(char::is_control) {
        Json::from(text).to_string()
    } else if !(in_flow && text.contains([',', ':', '?', '[', ']', '{', '}'])) && reads_back() {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}
