//! Python's methods of text, lists and mappings. None of them changes its subject.

use crate::builtin::{self, Builtin, Call, builtin};
use crate::filters::text::{capitalized, is_lower, is_upper, replaced, simple};
use crate::python::{self, is_space};
use crate::value::SeqKind;
use crate::{Result, Value, operators, unsupported, wrong};

pub(super) fn find(name: &str) -> Result<&'static Builtin<Value>> {
    builtin::find(&[METHODS], "method", name)
}

pub const METHODS: &[Builtin<Value>] = &[
    builtin(&["upper"], &[], |call| Ok(call.text()?.to_uppercase().into())),
    builtin(&["lower"], &[], |call| Ok(call.text()?.to_lowercase().into())),
    builtin(&["capitalize"], &[], |call| Ok(capitalized(simple(call.text()?)?).into())),
    builtin(&["title"], &[], |call| {
        Ok(simple(call.text()?)?
            .split_inclusive(|c: char| !c.is_lowercase() && !c.is_uppercase())
            .map(capitalized)
            .collect::<String>()
            .into())
    }),
    builtin(&["strip"], &["chars"], |call| Ok(call.text()?.trim_matches(stripped(call)?).into())),
    builtin(&["lstrip"], &["chars"], |call| Ok(call.text()?.trim_start_matches(stripped(call)?).into())),
    builtin(&["rstrip"], &["chars"], |call| Ok(call.text()?.trim_end_matches(stripped(call)?).into())),
    builtin(&["replace"], &["old", "new", "count"], |call| {
        replaced(
            call.text()?,
            call.required("old")?.as_text("`old`")?,
            call.required("new")?.as_text("`new`")?,
            call.count("count")?,
        )
    }),
    builtin(&["split"], &["sep", "maxsplit"], split),
    builtin(&["rsplit"], &["sep", "maxsplit"], |call| {
        match (call.required("sep")?.as_text("`sep`")?, call.count("maxsplit")?) {
            ("", _) => wrong("the separator is empty"),
            (separator, most) => {
                Ok(Vec::from_iter(call.text()?.rsplitn(most.map_or(usize::MAX, |most| most + 1), separator))
                    .into_iter()
                    .rev()
                    .collect())
            }
        }
    }),
    builtin(&["splitlines"], &[], |call| Ok(python::lines(call.text()?).collect())),
    builtin(&["startswith"], &["prefix"], |call| {
        has_affix(call, "prefix", |text, affix| text.starts_with(affix))
    }),
    builtin(&["endswith"], &["suffix"], |call| {
        has_affix(call, "suffix", |text, affix| text.ends_with(affix))
    }),
    builtin(&["find"], &["sub"], |call| place(call, |text, part| text.find(part))),
    builtin(&["rfind"], &["sub"], |call| place(call, |text, part| text.rfind(part))),
    builtin(&["zfill"], &["width"], |call| {
        Ok(python::zero_filled(
            call.text()?,
            call.required("width").and(call.count("width"))?.unwrap_or(0).min(60_000),
        )
        .into())
    }),
    builtin(&["isdigit", "isdecimal", "isnumeric"], &[], |call| is_all(call, u8::is_ascii_digit)),
    builtin(&["isalpha"], &[], |call| is_all(call, u8::is_ascii_alphabetic)),
    builtin(&["isalnum"], &[], |call| is_all(call, u8::is_ascii_alphanumeric)),
    builtin(&["isspace"], &[], |call| is_all(call, |byte| is_space(char::from(*byte)))),
    builtin(&["islower"], &[], |call| is_lower(call).map(Value::from)),
    builtin(&["isupper"], &[], |call| is_upper(call).map(Value::from)),
    builtin(&["join"], &["iterable"], |call| {
        let items = call.required("iterable")?.iterate()?;
        super::filters::text::joined(
            items.iter().map(|item| item.as_text("`join`").map(Into::into)),
            call.text()?,
            call.outside,
        )
    }),
    builtin(&["format"], &["*", "**"], format),
    builtin(&["count"], &["value"], |call| match (&call.subject, call.required("value")?) {
        (Value::Text(text), Value::Text(part)) => Ok(text.matches(&**part).count().into()),
        (_, wanted @ Value::Bool(_)) => call.unfit(wanted),
        (list, wanted) => call
            .list(list)?
            .iter()
            .try_fold(0, |count, item| Ok(count + usize::from(operators::equal(item, wanted)?)))
            .map(Value::from),
    }),
    builtin(&["index"], &["value"], |call| {
        let found = operators::position(call.list(&call.subject)?, call.required("value")?)?;
        found.map_or_else(
            || wrong("`index` was given a value that is not in the list"),
            |position| Ok(position.into()),
        )
    }),
    builtin(&["get"], &["key", "default"], |call| {
        let found = call.subject.entry(&call.required("key")?.to_key()?)?;
        Ok(found.or_else(|| call.argument("default").cloned()).unwrap_or(Value::Null))
    }),
    builtin(&["keys"], &[], |call| {
        if call.subject.is_mapping() {
            Ok(Value::seq(SeqKind::View, call.items()?))
        } else {
            call.unfit(&call.subject)
        }
    }),
    builtin(&["values"], &[], |call| {
        Ok(Value::seq(SeqKind::View, call.subject.entries()?.into_values().collect()))
    }),
    builtin(&["items"], &[], |call| {
        Ok(Value::seq(SeqKind::View, super::filters::mappings::pairs(&call.subject)?))
    }),
];

pub(super) fn stripped<'c>(call: &'c Call<'_>) -> Result<impl Fn(char) -> bool + 'c> {
    let characters = call.optional("chars").map(|given| given.as_text("`chars`")).transpose()?;
    Ok(move |character| characters.map_or(is_space(character), |characters| characters.contains(character)))
}

pub(super) fn split(call: &Call<'_>) -> Result<Value> {
    let (text, parts) = (call.text()?, call.count("maxsplit")?.map_or(usize::MAX, |most| most + 1));
    call.outside.spend(text.len() / 8)?;
    let Some(separator) = call.optional("sep") else {
        let (mut words, mut rest) = (Vec::new(), text.trim_start_matches(is_space));
        while !rest.is_empty() {
            let end = rest.find(is_space).filter(|_| words.len() + 1 < parts).unwrap_or(rest.len());
            words.push(Value::from(&rest[..end]));
            rest = rest[end..].trim_start_matches(is_space);
        }
        return Ok(words.into());
    };
    match separator.as_text("`sep`")? {
        "" => wrong("the separator is empty"),
        separator => Ok(text.splitn(parts, separator).collect()),
    }
}

fn has_affix(call: &Call<'_>, name: &str, has: fn(&str, &str) -> bool) -> Result<Value> {
    let (text, given) = (call.text()?, call.required(name)?);
    let affixes =
        given.as_items().filter(|_| given.as_list().is_none()).unwrap_or(std::slice::from_ref(given));
    affixes
        .iter()
        .try_fold(false, |found, affix| Ok(has(text, affix.as_text(name)?) || found))
        .map(Value::from)
}

fn place(call: &Call<'_>, find: fn(&str, &str) -> Option<usize>) -> Result<Value> {
    let text = call.text()?;
    Ok(find(text, call.required("sub")?.as_text("`sub`")?)
        .map_or(Value::Int(-1), |at| text[..at].chars().count().into()))
}

fn is_all(call: &Call<'_>, holds: fn(&u8) -> bool) -> Result<Value> {
    match call.text()? {
        text if text.is_ascii() => Ok((!text.is_empty() && text.as_bytes().iter().all(holds)).into()),
        _ => unsupported(format!("`{}` outside ASCII", call.name)),
    }
}

/// Only places that name an argument, and say nothing of its form.
fn format(call: &Call<'_>) -> Result<Value> {
    let mut pieces = call.text()?.split('{');
    let (mut text, mut unnumbered, mut is_numbered) =
        (pieces.next().unwrap_or_default().to_owned(), 0, false);
    let mut is_plain = !text.contains('}');
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or(("{", ""));
        let number = name.parse::<usize>().ok().filter(|_| !name.starts_with('+'));
        let value = match number.or(name.is_empty().then_some(unnumbered)) {
            Some(position) => call.rest.positional.get(position),
            None => call.rest.named.get(name),
        };
        (unnumbered, is_numbered) =
            (unnumbered + usize::from(name.is_empty()), is_numbered || number.is_some());
        is_plain &= value.is_some() && !rest.contains('}') && !(is_numbered && unnumbered > 0);
        text.extend([&*python::text(value.unwrap_or(&Value::Null))?, rest]);
        call.outside.spend(text.len() / 64)?;
    }
    if is_plain { Ok(text.into()) } else { unsupported("this kind of `format`") }
}
