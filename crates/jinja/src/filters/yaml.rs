//! Filters to and from YAML. It is laid out as PyYAML lays it out, short of folding long lines.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use drover_inventory::tagged::KEY_MARK;
use drover_inventory::yaml::{self, Kind};
use regex::Regex;
use serde_json::Value as Json;

use super::Filter;
use super::formats::{any_part, data};
use crate::builtin::{Call, builtin};
use crate::{Result, Value, python, unsupported};

const WIDTH: usize = 80;

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["to_yaml"], &["*", "indent", "sort_keys", "width"], |call| to_yaml(call, 2, true)),
    builtin(&["to_nice_yaml"], &["indent", "*", "sort_keys", "width"], |call| to_yaml(call, 4, false)),
    builtin(&["from_yaml"], &[], |call| match &call.subject {
        Value::Text(text) => {
            let is_odd = |part: &Json| {
                part.as_str().is_some_and(|text| text == "=" || text == "<<" || is_huge_number(text))
            };
            let read =
                yaml::parse(text).ok().map(|root| root.to_variable()).filter(|json| !any_part(json, &is_odd));
            read.filter(|_| !text.contains(['\t', '!', '%']) && text.matches("---").count() < 2)
                .map_or_else(|| unsupported("this YAML"), |json| Ok(Value::from(&json)))
        }
        other => other.ordinary("`from_yaml`").cloned(),
    }),
];

/// YAML takes it for a number, though JSON has no such number.
fn is_huge_number(text: &str) -> bool {
    static HUGE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r"^[-+]?(\.(inf|Inf|INF|nan|NaN|NAN)|(0[xb])?[0-9a-fA-F_:]{16,}|[0-9_.]+[eE][-+][0-9]{3,})$",
        )
        .expect("the pattern is valid")
    });
    HUGE.is_match(text) && (text.contains(['x', '.']) || !text.contains(char::is_alphabetic))
}

fn to_yaml(call: &Call<'_>, indent: usize, flows_leaves: bool) -> Result<Value> {
    let (json, indent) = (data(call, true)?, call.count("indent")?.unwrap_or(indent));
    if !(2..10).contains(&indent)
        || !(json.is_array() || json.is_object())
        || has_repeats(&call.subject, &mut HashSet::new())?
    {
        return unsupported("this kind of YAML");
    }
    let writer = Writer { indent, flows_leaves };
    let text = if writer.is_block(&json) { writer.block(&json, 0)? } else { writer.flow(&json)? } + "\n";
    let width = call.count("width")?.filter(|&width| width > 2 * indent).unwrap_or(WIDTH);
    let would_fold = |line: &str| {
        line.len() > width && line[line.floor_char_boundary(width - 1)..].contains([' ', ',', ']', '}'])
    };
    if text.lines().any(would_fold) { unsupported("YAML with long lines") } else { Ok(text.into()) }
}

/// PyYAML writes an alias for a list or a mapping that it has written before.
fn has_repeats(value: &Value, seen: &mut HashSet<usize>) -> Result<bool> {
    let (address, parts) = match value {
        // Python may use one tuple for several that are equal.
        Value::Seq(_) if value.as_list().is_none() => return Ok(true),
        Value::Seq(seq) => (Some(Arc::as_ptr(seq).addr()), seq.items().to_vec()),
        Value::Map(map) => (Some(Arc::as_ptr(map).addr()), map.entries.values().cloned().collect()),
        Value::Lazy(_) => (None, value.entries()?.into_values().collect()),
        _ => return Ok(false),
    };
    parts.iter().try_fold(address.is_some_and(|address| !seen.insert(address)), |found, part| {
        Ok(found || has_repeats(part, seen)?)
    })
}

struct Writer {
    indent: usize,
    /// A list or a mapping of single values goes on one line.
    flows_leaves: bool,
}

impl Writer {
    fn is_block(&self, json: &Json) -> bool {
        let needs_block = |child: &Json| !self.flows_leaves || child.is_array() || child.is_object();
        match json {
            Json::Array(items) => items.iter().any(needs_block),
            Json::Object(entries) => entries.values().any(needs_block),
            _ => false,
        }
    }

    /// Its first line has no margin.
    fn block(&self, json: &Json, margin: usize) -> Result<String> {
        let (indent, inner) = (self.indent, margin + self.indent);
        let inline = |json: &Json| {
            if json.is_array() || json.is_object() { self.flow(json) } else { scalar(json, Some(inner)) }
        };
        let item = |item: &Json| match self.is_block(item) {
            true => Ok(format!("{:indent$}{}", "-", self.block(item, inner)?)),
            false => Ok(format!("- {}", inline(item)?)),
        };
        let entry = |(name, value): (&String, &Json)| match (
            key(name, Some(inner))?,
            if value.is_array() { margin } else { inner },
        ) {
            (name, margin) if self.is_block(value) => {
                Ok(format!("{name}:\n{:margin$}{}", "", self.block(value, margin)?))
            }
            (name, _) => Ok(format!("{name}: {}", inline(value)?)),
        };
        let lines = json
            .as_array()
            .into_iter()
            .flatten()
            .map(item)
            .chain(json.as_object().into_iter().flatten().map(entry));
        Ok(lines.collect::<Result<Vec<_>>>()?.join(&format!("\n{:margin$}", "")))
    }

    fn flow(&self, json: &Json) -> Result<String> {
        let items = json.as_array().into_iter().flatten().map(|item| scalar(item, None));
        let entries = json
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, value)| Ok(format!("{}: {}", key(name, None)?, scalar(value, None)?)));
        let inner = items.chain(entries).collect::<Result<Vec<_>>>()?.join(", ");
        Ok(if json.is_array() { format!("[{inner}]") } else { format!("{{{inner}}}") })
    }
}

fn key(name: &str, margin: Option<usize>) -> Result<String> {
    if name.is_empty() || name.len() > 100 || name.contains(['\n', KEY_MARK]) {
        unsupported("such a key in YAML")
    } else {
        scalar(&name.into(), margin)
    }
}

/// Without a margin it stands between brackets.
fn scalar(json: &Json, margin: Option<usize>) -> Result<String> {
    static BREAKS: LazyLock<Regex> = LazyLock::new(|| Regex::new("\n+").expect("the pattern is valid"));
    static INDICATORS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r##"^$|^[#,\[\]{}&*!|>'"%@` ]|^[-?]( |$)|^(---|\.\.\.)|:( |$)| #| $|^(=|<<)$|\n|^\d{4}-\d\d?-\d\d?($|[Tt ])"##).expect("the pattern is valid")
    });
    let text = match json {
        Json::String(text) => text,
        Json::Number(number) if number.is_f64() => {
            return Some(python::float(number.as_f64().unwrap_or_default()))
                .filter(|text| !text.contains('e'))
                .map_or_else(|| unsupported("such a float in YAML"), Ok);
        }
        other => return Ok(other.to_string()),
    };
    let is_printable = |c: char| matches!(c, ' '..='~' | '\n') || c.is_alphabetic() && c < '\u{d7ff}';
    if !text.chars().all(is_printable)
        || text.contains(" \n")
        || text.contains("\n ")
        || is_huge_number(text)
        || text.contains('\n') && margin.is_none()
    {
        return unsupported("such text in YAML");
    }
    let is_text = || yaml::parse(text).is_ok_and(|node| matches!(node.kind, Kind::Text(_)));
    if !INDICATORS.is_match(text)
        && (margin.is_some() || !text.contains([',', '?', ':', '[', ']', '{', '}']))
        && is_text()
    {
        return Ok(text.clone());
    }
    let margin = margin.unwrap_or(0);
    Ok(format!("'{}'", BREAKS.replace_all(&text.replace('\'', "''"), format!("${{0}}\n{:margin$}", ""))))
}
