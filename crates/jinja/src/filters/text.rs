//! Filters of text and paths.

use std::borrow::Cow;
use std::sync::Arc;

use drover_model::{IN_A_PATH, IN_A_QUERY};
use percent_encoding::percent_encode;

use super::{Filter, lists};
use crate::builtin::{Call, builtin};
use crate::python::{self, MAX_TEXT_BYTES, is_space, too_large};
use crate::{Dependencies, Result, Value, methods, unsupported, wrong};

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["string"], &[], |call| unescaped(call).map(Value::from)),
    builtin(&["upper"], &[], |call| Ok(unescaped(call)?.to_uppercase().into())),
    builtin(&["lower"], &[], |call| Ok(unescaped(call)?.to_lowercase().into())),
    builtin(&["capitalize"], &[], |call| Ok(capitalized(simple(&unescaped(call)?)?).into())),
    builtin(&["title"], &[], |call| {
        Ok(simple(&unescaped(call)?)?
            .split_inclusive(|c| is_space(c) || "-({[<".contains(c))
            .map(capitalized)
            .collect::<String>()
            .into())
    }),
    builtin(&["trim"], &["chars"], |call| Ok(unescaped(call)?.trim_matches(methods::stripped(call)?).into())),
    builtin(&["replace"], &["old", "new", "count"], |call| {
        replaced(
            &call.printed()?,
            &python::text(call.required("old")?)?,
            &python::text(call.required("new")?)?,
            call.count("count")?,
        )
    }),
    builtin(&["split"], &["sep", "maxsplit"], methods::split),
    builtin(&["join"], &["d", "attribute"], |call| {
        let separator = call.argument("d").map_or(Ok("".into()), python::text)?;
        joined(lists::keys(call, call.items()?, true)?.iter().map(python::text), &separator, call.outside)
    }),
    builtin(&["format"], &["*"], |call| Ok(python::percent(call.text()?, &call.rest.positional)?.into())),
    builtin(&["indent"], &["width", "first", "blank"], indent),
    builtin(&["truncate"], &["length", "killwords", "end", "leeway"], truncate),
    builtin(&["escape", "e"], &[], |call| {
        let escapes = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&#39;"), ("\"", "&#34;")];
        Ok(markup(escapes.iter().fold(unescaped(call)?, |text, (plain, escape)| text.replace(plain, escape))))
    }),
    builtin(&["safe"], &[], |call| Ok(markup(call.printed()?.into_owned()))),
    builtin(&["urlencode"], &[], urlencode),
    builtin(&["quote"], &[], quote),
    builtin(&["comment"], &["style", "*", "decoration"], comment),
    builtin(&["basename"], &[], |call| Ok(split_path(call.text()?).1.into())),
    builtin(&["dirname"], &[], |call| Ok(split_path(call.text()?).0.into())),
    builtin(&["splitext"], &[], |call| {
        let path = call.text()?;
        let name = split_path(path).1.trim_start_matches('.');
        let (stem, extension) = path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot));
        Ok(Value::tuple([stem.into(), extension.into()]))
    }),
    builtin(&["path_join"], &[], |call| {
        let parts = call
            .subject
            .as_list()
            .filter(|parts| !parts.is_empty())
            .unwrap_or(std::slice::from_ref(&call.subject));
        let path = parts.iter().map(|part| part.as_text("a path")).collect::<Result<std::path::PathBuf>>()?;
        Ok(path.to_string_lossy().as_ref().into())
    }),
];

/// Text that Jinja has marked as safe for HTML. Joined to other text it would escape that.
pub(super) fn markup(text: String) -> Value {
    Value::Opaque(Arc::new((text.clone(), text.into())))
}

/// For a filter that would pass that mark on.
fn unescaped(call: &Call<'_>) -> Result<String> {
    match &call.subject {
        Value::Opaque(opaque) if opaque.1.is_string() => call.unfit(&call.subject),
        _ => call.printed().map(Cow::into_owned),
    }
}

/// Text whose every letter has one capital, which is also its form in a title.
pub(crate) fn simple(text: &str) -> Result<&str> {
    if text.chars().all(|c| c.is_ascii() || ('À'..='ž').contains(&c) && !"ßİŉ".contains(c)) {
        Ok(text)
    } else {
        unsupported("the case of this script")
    }
}

pub(crate) fn is_lower(call: &Call<'_>) -> Result<bool> {
    simple(call.text()?).map(|text| text.contains(char::is_lowercase) && !text.contains(char::is_uppercase))
}

pub(crate) fn is_upper(call: &Call<'_>) -> Result<bool> {
    simple(call.text()?).map(|text| text.contains(char::is_uppercase) && !text.contains(char::is_lowercase))
}

pub(crate) fn capitalized(word: &str) -> String {
    let (first, rest) = word.split_at(word.ceil_char_boundary(1));
    first.to_uppercase() + &rest.to_lowercase()
}

pub(crate) fn replaced(text: &str, old: &str, new: &str, count: Option<usize>) -> Result<Value> {
    if text.matches(old).count().saturating_mul(new.len()) > MAX_TEXT_BYTES {
        return too_large();
    }
    Ok(text.replacen(old, new, count.unwrap_or(usize::MAX)).into())
}

pub(crate) fn joined<'t>(
    parts: impl Iterator<Item = Result<Cow<'t, str>>>,
    separator: &str,
    outside: &dyn Dependencies,
) -> Result<Value> {
    let paid = |part: Result<Cow<'t, str>>| {
        part.and_then(|part| outside.spend((part.len() + separator.len()) / 64).map(|()| part))
    };
    Ok(parts.map(paid).collect::<Result<Vec<_>>>()?.join(separator).into())
}

fn indent(call: &Call<'_>) -> Result<Value> {
    let margin = match call.argument("width") {
        Some(Value::Text(margin)) => margin.to_string(),
        _ => " ".repeat(call.count("width")?.unwrap_or(4)),
    };
    let (text, [first, blank]) =
        (format!("{}\n", call.text()?), [call.flag_or("first", false)?, call.flag_or("blank", false)?]);
    let line =
        |(number, line): (usize, &str)| match if number == 0 { first } else { blank || !line.is_empty() } {
            true => Ok(format!("{margin}{line}").into()),
            false => Ok(line.to_owned().into()),
        };
    joined(python::lines(&text).enumerate().map(line), "\n", call.outside)
}

fn truncate(call: &Call<'_>) -> Result<Value> {
    let (text, end, length) =
        (call.text()?, call.text_or("end", "...")?, call.count("length")?.unwrap_or(255));
    let Some(room) = length.checked_sub(end.chars().count()) else {
        return wrong("the length of `truncate` is less than its end");
    };
    if text.chars().count() <= length + call.count("leeway")?.unwrap_or(5) {
        return Ok(text.into());
    }
    let kept: String = text.chars().take(room).collect();
    let whole_words = kept.rsplit_once(' ').map_or(kept.as_str(), |(words, _)| words);
    Ok([if call.flag_or("killwords", false)? { &kept } else { whole_words }, end].concat().into())
}

fn urlencode(call: &Call<'_>) -> Result<Value> {
    let encoded =
        |value: &Value, set| python::text(value).map(|text| percent_encode(text.as_bytes(), set).to_string());
    if !call.subject.is_mapping() {
        return if let Value::Seq(_) = call.subject {
            call.unfit(&call.subject)
        } else {
            encoded(&call.subject, IN_A_PATH).map(Value::from)
        };
    }
    let pair = |(key, value): (Arc<str>, Value)| {
        Ok(format!("{}={}", encoded(&Value::from_key(&key), IN_A_QUERY)?, encoded(&value, IN_A_QUERY)?)
            .replace("%20", "+")
            .into())
    };
    joined(call.subject.entries()?.into_iter().map(pair), "&", call.outside)
}

fn quote(call: &Call<'_>) -> Result<Value> {
    let text = if let Value::Null = call.subject { String::new() } else { unescaped(call)? };
    let is_plain =
        !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c));
    Ok(if is_plain { text } else { format!("'{}'", text.replace('\'', r#"'"'"'"#)) }.into())
}

fn comment(call: &Call<'_>) -> Result<Value> {
    let (opening, decoration, closing) = match call.text_or("style", "plain")? {
        _ if !call.rest.positional.is_empty() => return unsupported("`comment` with these arguments"),
        "plain" => ("", "# ", ""),
        "c" => ("", "// ", ""),
        "erlang" => ("", "% ", ""),
        "cblock" => ("/*\n", " * ", "\n */"),
        "xml" => ("<!--\n", " - ", "\n-->"),
        _ => return wrong("the style of `comment` must be plain, c, cblock, erlang or xml"),
    };
    let (text, decoration) = (call.text()?, call.text_or("decoration", decoration)?);
    let bare = decoration.trim_end_matches(is_space);
    if bare.is_empty() || decoration.len() > 80 {
        return unsupported("`comment` with this decoration");
    }
    let body = format!("{decoration}{}", text.replace('\n', &format!("\n{decoration}")))
        .replace(&format!("{decoration}\n"), &format!("{bare}\n"));
    Ok(format!("{opening}{bare}\n{body}\n{bare}{closing}").into())
}

fn split_path(path: &str) -> (&str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    (Some(folder.trim_end_matches('/')).filter(|folder| !folder.is_empty()).unwrap_or(folder), name)
}
