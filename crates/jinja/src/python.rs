//! Values as text, spelled as Python spells them. A file that Ansible wrote must not count as changed.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use drover_inventory::tagged::{INTEGER, tag_of};
use regex::Regex;
use serde_json::Value as Json;

use crate::json::Walk;
use crate::value::Value;
use crate::{Fault, Result, unsupported, wrong};

/// No width or count may make more text than this.
pub(super) const MAX_TEXT_BYTES: usize = 64 << 20;

pub(super) fn too_large<T>() -> Result<T> {
    Err(Fault::Final("a value is too large".to_owned()))
}

pub(super) fn is_space(character: char) -> bool {
    character.is_whitespace() || ('\x1c'..='\x1f').contains(&character)
}

/// `str.splitlines`.
pub(super) fn lines(mut text: &str) -> impl Iterator<Item = &str> {
    const BREAKS: [char; 10] =
        ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
    std::iter::from_fn(move || {
        let (line, rest) = text.split_at(text.find(BREAKS).unwrap_or(text.len()));
        let is_over = text.is_empty();
        text = rest.strip_prefix("\r\n").or_else(|| rest.strip_prefix(BREAKS)).unwrap_or(rest);
        (!is_over).then_some(line)
    })
}

/// `str`.
pub fn text(value: &Value) -> Result<Cow<'_, str>> {
    Ok(match value {
        Value::Text(text) => Cow::Borrowed(text),
        Value::Opaque(opaque) => Cow::Borrowed(&opaque.0),
        other => {
            let mut text = String::new();
            represent(other, &mut text, &mut Walk::default(), 0)?;
            text.into()
        }
    })
}

fn represent(value: &Value, out: &mut String, walk: &mut Walk, depth: usize) -> Result<()> {
    walk.visit(value, depth)?;
    match value {
        Value::Null => out.push_str("None"),
        Value::Bool(truth) => out.push_str(if *truth { "True" } else { "False" }),
        Value::Int(number) => out.push_str(&number.to_string()),
        Value::Float(number) if number.is_finite() => out.push_str(&float(*number)),
        Value::Text(text) => quote(text, out)?,
        Value::Map(_) | Value::Lazy(_) => {
            out.push('{');
            for (position, (key, item)) in value.entries()?.iter().enumerate() {
                out.push_str(if position > 0 { ", " } else { "" });
                represent(&Value::from_key(key), out, walk, depth + 1)?;
                out.push_str(": ");
                represent(item, out, walk, depth + 1)?;
            }
            out.push('}');
        }
        _ => {
            out.push('[');
            for (position, item) in
                value.as_list().map_or_else(|| value.unfit("the text"), Ok)?.iter().enumerate()
            {
                out.push_str(if position > 0 { ", " } else { "" });
                represent(item, out, walk, depth + 1)?;
            }
            out.push(']');
        }
    }
    Ok(())
}

fn quote(text: &str, out: &mut String) -> Result<()> {
    let mark = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(mark);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\\' => out.extend(character.escape_default()),
            _ if character == mark => out.extend(['\\', mark]),
            _ if character.is_ascii_control() => _ = write!(out, "\\x{:02x}", u32::from(character)),
            _ if character.is_ascii() || character.is_alphanumeric() => out.push(character),
            _ => return unsupported("a list or a mapping as text, with a symbol outside ASCII in it"),
        }
    }
    out.push(mark);
    Ok(())
}

pub(super) fn float(number: f64) -> String {
    let shortest = format!("{number:?}");
    match shortest
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)))
    {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => shortest,
    }
}

/// A node may send any text under a tag.
fn is_whole_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// `json.dumps`, with all characters as they are.
pub fn json_text(json: &Json, indent: Option<usize>) -> String {
    let (brackets, parts): (_, Vec<_>) = match json {
        _ if let Some((INTEGER, digits)) = tag_of(json).filter(|(_, text)| is_whole_number(text)) => {
            return digits.to_owned();
        }
        Json::Array(items) => (['[', ']'], items.iter().map(|item| json_text(item, indent)).collect()),
        Json::Object(entries) => {
            let entry =
                |(key, value): (&String, _)| format!("{}: {}", Json::from(&**key), json_text(value, indent));
            (['{', '}'], entries.iter().map(entry).collect())
        }
        Json::Number(number) if number.is_f64() => return float(number.as_f64().unwrap_or_default()),
        single => return single.to_string(),
    };
    let inner = match indent.filter(|_| !parts.is_empty()) {
        Some(indent) => format!("\n{}", parts.join(",\n")).replace('\n', &format!("\n{:indent$}", "")) + "\n",
        None => parts.join(", "),
    };
    format!("{}{inner}{}", brackets[0], brackets[1])
}

/// What `ensure_ascii` makes of JSON.
pub fn in_ascii(json: &str) -> String {
    let mut ascii = String::new();
    for unit in drover_model::text::to_json_escapes(json.to_owned()).encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => ascii.push(byte.into()),
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
    }
    ascii
}

/// `format % values`.
pub(super) fn percent(format: &str, values: &[Value]) -> Result<String> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)%(-|0)?([1-9][0-9]{0,2})?(?:\.([0-9]{1,2}))?(.?)").expect("the pattern is valid")
    });
    let (mut values, mut out, mut read) = (values.iter(), String::new(), 0);
    for place in PLACE.captures_iter(format) {
        let (whole, part) = (place.get_match(), |group| place.get(group).map_or("", |part| part.as_str()));
        out.push_str(&format[std::mem::replace(&mut read, whole.end())..whole.start()]);
        if whole.as_str() == "%%" {
            out.push('%');
            continue;
        } else if !matches!(part(4), "s" | "d" | "i" | "x" | "o" | "f") {
            return unsupported("this kind of `%` in a format");
        }
        let Some(value) = values.next() else { return wrong("a format has more places than values") };
        let written = match (part(4), part(3).parse::<usize>().ok(), value) {
            ("s", None, _) => text(value)?.into_owned(),
            ("d" | "i", None, Value::Int(number)) => number.to_string(),
            ("x", None, Value::Int(number @ 0..)) => format!("{number:x}"),
            ("o", None, Value::Int(number @ 0..)) => format!("{number:o}"),
            ("f", precision, Value::Int(number)) => format!("{:.*}", precision.unwrap_or(6), *number as f64),
            ("f", precision, Value::Float(number)) => format!("{number:.*}", precision.unwrap_or(6)),
            _ => return value.unfit("this format"),
        };
        let width = part(2).parse().unwrap_or(0);
        _ = match part(1) {
            "-" => write!(out, "{written:<width$}"),
            "0" if part(4) != "s" => write!(out, "{}", zero_filled(&written, width)),
            _ => write!(out, "{written:>width$}"),
        };
    }
    if values.next().is_some() {
        wrong("a format has more values than places")
    } else {
        Ok(out + &format[read..])
    }
}

pub(super) fn zero_filled(text: &str, width: usize) -> String {
    let (sign, digits) = text.split_at(usize::from(text.starts_with(['-', '+'])));
    format!("{sign}{digits:0>0$}", width.saturating_sub(sign.len()))
}
