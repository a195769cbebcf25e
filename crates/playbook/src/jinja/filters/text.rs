//! Filters of single values, text and paths.

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{Filter, filter};
use crate::jinja::builtin::Arguments;
use crate::jinja::fault;
use crate::jinja::value::{is_list, number};

pub(super) const FILTERS: &[Filter] = &[
    filter(&["bool"], &[], |given| {
        Ok(matches!(given.text()?.to_lowercase().as_str(), "true" | "yes" | "on" | "1" | "1.0").into())
    }),
    filter(&["default", "d"], &["default_value", "boolean"], default),
    filter(&["mandatory"], &["msg"], |given| match given.subject.is_undefined() {
        true => Err(fault(given.text_or("msg", "a mandatory variable is undefined")?)),
        false => given.value(),
    }),
    filter(&["ternary"], &["true_val", "false_val", "none_val"], ternary),
    filter(&["int"], &["default", "base"], int),
    filter(&["float"], &["default"], |given| {
        Ok(to_number(given)?.map(Value::from).or(given.raw("default").cloned()).unwrap_or(0.0.into()))
    }),
    filter(&["type_debug"], &[], type_debug),
    filter(&["quote"], &[], quote),
    filter(&["comment"], &["style", "decoration"], comment),
    filter(&["basename"], &[], |given| Ok(split_path(&given.text()?).1.into())),
    filter(&["dirname"], &[], |given| Ok(split_path(&given.text()?).0.into())),
    filter(&["splitext"], &[], splitext),
    filter(&["path_join"], &[], path_join),
];

fn default(given: &Arguments) -> Result<Value, Error> {
    if given.subject.is_undefined() || (given.flag_or("boolean", false)? && !given.value()?.is_true()) {
        return Ok(given.raw("default_value").cloned().unwrap_or_else(|| "".into()));
    }
    given.value()
}

fn to_number(given: &Arguments) -> Result<Option<f64>, Error> {
    let json = given.json()?;
    Ok(json.as_bool().map(f64::from).or_else(|| number(&json)))
}

/// What is no number comes to the default, as in Jinja.
fn int(given: &Arguments) -> Result<Value, Error> {
    let base =
        given.count("base")?.filter(|_| given.subject.as_str().is_some()).unwrap_or(10).clamp(2, 36) as u32;
    let text = given.text()?;
    let digits = if base == 16 { text.trim().trim_start_matches("0x") } else { text.trim() };
    let whole = i64::from_str_radix(digits, base).ok().or(to_number(given)?.map(|number| number as i64));
    Ok(whole.map(Value::from).or(given.raw("default").cloned()).unwrap_or(0.into()))
}

fn ternary(given: &Arguments) -> Result<Value, Error> {
    let value = given.value()?;
    match given.optional("none_val")? {
        Some(for_none) if value.is_none() => Ok(for_none),
        _ => given.required(if value.is_true() { "true_val" } else { "false_val" }),
    }
}

fn type_debug(given: &Arguments) -> Result<Value, Error> {
    let value = given.value()?;
    Ok(Value::from(match value.kind() {
        ValueKind::None => "NoneType",
        ValueKind::Bool => "bool",
        ValueKind::Number if value.is_integer() => "int",
        ValueKind::Number => "float",
        ValueKind::Map => "dict",
        _ if is_list(&value) => "list",
        _ => "str",
    }))
}

/// Spelled as Python spells it, since the result may be written to a file and compared.
fn quote(given: &Arguments) -> Result<Value, Error> {
    let text = if given.value()?.is_none() { String::new() } else { given.text()? };
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    Ok(if is_plain { text } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)) }.into())
}

fn comment(given: &Arguments) -> Result<Value, Error> {
    let (opening, decoration, closing) = match given.text_or("style", "plain")?.as_str() {
        "plain" => ("", "# ", ""),
        "c" => ("", "// ", ""),
        "erlang" => ("", "% ", ""),
        "cblock" => ("/*\n", " * ", "\n */"),
        "xml" => ("<!--\n", " - ", "\n-->"),
        _ => return Err(fault("the style of `comment` must be plain, c, cblock, erlang or xml")),
    };
    let (text, decoration) = (given.text()?, given.text_or("decoration", decoration)?);
    let lines = [""].into_iter().chain(text.split('\n')).chain([""]).map(|line| match line {
        "" => decoration.trim_end().to_owned(),
        _ => format!("{decoration}{line}"),
    });
    Ok([opening, &lines.collect::<Vec<_>>().join("\n"), closing].concat().into())
}

fn split_path(path: &str) -> (&str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    (Some(folder.trim_end_matches('/')).filter(|folder| !folder.is_empty()).unwrap_or(folder), name)
}

fn splitext(given: &Arguments) -> Result<Value, Error> {
    let path = given.text()?;
    let name = split_path(&path).1.trim_start_matches('.');
    let (stem, extension) = path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot));
    Ok([stem, extension].into_iter().map(Value::from).collect())
}

fn path_join(given: &Arguments) -> Result<Value, Error> {
    let parts = if is_list(&given.subject) { given.items()? } else { vec![given.value()?] };
    Ok(parts.iter().map(Value::to_string).collect::<std::path::PathBuf>().to_string_lossy().as_ref().into())
}
