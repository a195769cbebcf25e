//! Filters of lists and mappings.

use indexmap::{IndexMap, IndexSet};
use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::{Filter, filter};
use crate::jinja::builtin::{Arguments, items};
use crate::jinja::fault;
use crate::jinja::value::{entries, is_list, usable};

/// Bounds what a filter can build from small lists, since a filter uses no fuel.
const MAX_ITEMS: usize = 1_000_000;
const MAX_DEPTH: usize = 64;

type Set = IndexSet<Value>;

pub(super) const FILTERS: &[Filter] = &[
    filter(&["combine"], &["*", "recursive", "list_merge"], combine),
    filter(&["dict2items"], &["key_name", "value_name"], dict2items),
    filter(&["items2dict"], &["key_name", "value_name"], items2dict),
    filter(&["extract"], &["container", "morekeys"], extract),
    filter(&["flatten"], &["levels", "skip_nulls"], |given| {
        let (levels, mut flat) = (given.count("levels")?.unwrap_or(MAX_DEPTH).min(MAX_DEPTH), Vec::new());
        flatten(&given.subject, levels, given.flag_or("skip_nulls", true)?, &mut flat)?;
        Ok(flat.into())
    }),
    filter(&["union"], &["other"], |given| of_sets(given, |a, b| a | b)),
    filter(&["intersect"], &["other"], |given| of_sets(given, |a, b| a & b)),
    filter(&["difference"], &["other"], |given| of_sets(given, |a, b| a - b)),
    filter(&["symmetric_difference"], &["other"], |given| of_sets(given, |a, b| a ^ b)),
    filter(&["product"], &["*"], product),
    filter(&["subelements"], &["subelements", "skip_missing"], subelements),
];

fn of_sets(given: &Arguments, operation: fn(&Set, &Set) -> Set) -> Result<Value, Error> {
    let (own, other) = (Set::from_iter(given.items()?), Set::from_iter(items(&given.required("other")?)?));
    Ok(operation(&own, &other).into_iter().collect())
}

fn flatten(list: &Value, levels: usize, skip_nulls: bool, flat: &mut Vec<Value>) -> Result<(), Error> {
    for item in items(list)? {
        if flat.len() >= MAX_ITEMS {
            return Err(fault(format!("`flatten` gives more than {MAX_ITEMS} items")));
        } else if levels > 0 && is_list(&item) {
            flatten(&item, levels - 1, skip_nulls, flat)?;
        } else if !(skip_nulls && item.is_none()) {
            flat.push(item);
        }
    }
    Ok(())
}

fn combine(given: &Arguments) -> Result<Value, Error> {
    let mut maps = Vec::new();
    flatten(&[given.value()?].iter().chain(&given.rest).cloned().collect(), 1, true, &mut maps)?;
    let levels = if given.flag_or("recursive", false)? { MAX_DEPTH } else { 0 };
    let list_merge = given.text_or("list_merge", "replace")?;
    maps.iter().try_fold(Value::from_pairs::<_, Value, Value>([]), |base, map| {
        merge(&base, map, levels, &list_merge)
    })
}

fn merge(base: &Value, over: &Value, levels: usize, list_merge: &str) -> Result<Value, Error> {
    let mut merged = IndexMap::<_, _>::from_iter(entries(base)?);
    for (key, new) in entries(over)? {
        let value = match merged.get(&key) {
            Some(old) if levels > 0 && old.kind() == ValueKind::Map && new.kind() == ValueKind::Map => {
                merge(old, &new, levels - 1, list_merge)?
            }
            Some(old) if is_list(old) && is_list(&new) => merge_lists(items(old)?, items(&new)?, list_merge)?,
            _ => new,
        };
        merged.insert(key, value);
    }
    Ok(Value::from_pairs(merged))
}

fn merge_lists(mut old: Vec<Value>, new: Vec<Value>, how: &str) -> Result<Value, Error> {
    if how.ends_with("_rp") {
        let repeated = IndexSet::<_>::from_iter(&new);
        old.retain(|item| !repeated.contains(item));
    }
    Ok(Value::from(match how {
        "replace" => new,
        "keep" => old,
        "append" | "append_rp" => [old, new].concat(),
        "prepend" | "prepend_rp" => [new, old].concat(),
        _ => {
            return Err(fault(
                "`list_merge` is one of replace, keep, append, prepend, append_rp and prepend_rp",
            ));
        }
    }))
}

fn entry_names(given: &Arguments) -> Result<[String; 2], Error> {
    Ok([given.text_or("key_name", "key")?, given.text_or("value_name", "value")?])
}

fn dict2items(given: &Arguments) -> Result<Value, Error> {
    let [key_name, value_name] = entry_names(given)?;
    let item = |(key, value)| Value::from_pairs([(key_name.as_str(), key), (value_name.as_str(), value)]);
    Ok(entries(&given.value()?)?.into_iter().map(item).collect())
}

fn items2dict(given: &Arguments) -> Result<Value, Error> {
    let [key_name, value_name] = entry_names(given)?;
    let entry = |item: Value| Ok((usable(item.get_attr(&key_name)?)?, usable(item.get_attr(&value_name)?)?));
    Ok(Value::from_pairs(given.items()?.into_iter().map(entry).collect::<Result<Vec<_>, Error>>()?))
}

fn extract(given: &Arguments) -> Result<Value, Error> {
    let more = match given.optional("morekeys")? {
        Some(keys) if is_list(&keys) => items(&keys)?,
        key => Vec::from_iter(key),
    };
    let container = given.required("container")?;
    Ok([given.value()?]
        .iter()
        .chain(&more)
        .fold(container, |found, key| found.get_item(key).unwrap_or(found)))
}

fn product(given: &Arguments) -> Result<Value, Error> {
    let mut rows = vec![Vec::new()];
    for list in [&given.subject].into_iter().chain(&given.rest) {
        let column = items(list)?;
        if rows.len().saturating_mul(column.len()) > MAX_ITEMS {
            return Err(fault(format!("`product` gives more than {MAX_ITEMS} items")));
        }
        let longer =
            rows.iter().flat_map(|row| column.iter().map(|item| [row, std::slice::from_ref(item)].concat()));
        rows = longer.collect();
    }
    Ok(rows.into())
}

fn subelements(given: &Arguments) -> Result<Value, Error> {
    let (path, skip_missing) =
        (given.required("subelements")?.to_string(), given.flag_or("skip_missing", false)?);
    let mut pairs = Vec::new();
    for parent in given.items()? {
        let children =
            path.split('.').fold(parent.clone(), |found, key| found.get_attr(key).unwrap_or(found));
        if !(skip_missing && children.is_undefined()) {
            pairs.extend(items(&children)?.into_iter().map(|child| vec![parent.clone(), child]));
        }
    }
    Ok(pairs.into())
}
