//! Filters of mappings.

use super::{Filter, lists};
use crate::builtin::{Call, builtin};
use crate::json::MAX_DEPTH;
use crate::value::Entries;
use crate::{Result, Value, operators, unsupported, wrong};

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["combine"], &["*", "recursive", "list_merge"], combine),
    builtin(&["items"], &[], |call| pairs(&call.subject).map(Value::from)),
    builtin(&["dictsort"], &["case_sensitive", "by", "reverse"], |call| {
        let keys = match call.text_or("by", "key")? {
            "key" => call.subject.iterate()?,
            "value" => call.subject.entries()?.into_values().collect(),
            _ => return wrong("`dictsort` sorts by key or by value"),
        };
        let keys = lists::keys(call, keys, call.flag_or("case_sensitive", false)?)?;
        lists::sorted(keys, pairs(&call.subject)?, call.flag_or("reverse", false)?).map(Value::from)
    }),
    builtin(&["dict2items"], &["key_name", "value_name"], |call| {
        let [key_name, value_name] = entry_names(call)?;
        let entries = call.subject.entries()?;
        call.outside.spend(entries.len())?;
        Ok(entries
            .into_iter()
            .map(|(key, value)| Value::map([(key_name, Value::from_key(&key)), (value_name, value)]))
            .collect())
    }),
    builtin(&["items2dict"], &["key_name", "value_name"], |call| {
        let names = entry_names(call)?;
        let part = |item: &Value, name| {
            item.entry(name)?.map_or_else(|| wrong(format!("an item of `items2dict` has no `{name}`")), Ok)
        };
        Value::from_pairs(
            call.list(&call.subject)?
                .iter()
                .map(|item| Ok((part(item, names[0])?, part(item, names[1])?)))
                .collect::<Result<Vec<_>>>()?,
        )
    }),
    builtin(&["extract"], &["container", "morekeys"], |call| {
        let more = call
            .optional("morekeys")
            .map_or(&[][..], |keys| keys.as_list().unwrap_or(std::slice::from_ref(keys)));
        [&call.subject]
            .into_iter()
            .chain(more)
            .try_fold(call.required("container")?.clone(), |found, key| operators::item(&found, key))
    }),
];

pub(crate) fn pairs(mapping: &Value) -> Result<Vec<Value>> {
    Ok(mapping
        .entries()?
        .into_iter()
        .map(|(key, value)| Value::tuple([Value::from_key(&key), value]))
        .collect())
}

fn entry_names<'c>(call: &'c Call<'_>) -> Result<[&'c str; 2]> {
    Ok([call.text_or("key_name", "key")?, call.text_or("value_name", "value")?])
}

fn combine(call: &Call<'_>) -> Result<Value> {
    let mut mappings = Vec::new();
    lists::flatten(
        call,
        &[&call.subject].into_iter().chain(&call.rest.positional).cloned().collect(),
        1,
        true,
        &mut mappings,
    )?;
    let levels = if call.flag_or("recursive", false)? { MAX_DEPTH } else { 0 };
    if !["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"]
        .contains(&call.text_or("list_merge", "replace")?)
    {
        return unsupported("this `list_merge`");
    }
    // Ansible merges from the right.
    mappings.iter().rev().try_fold(Value::map(Entries::new()), |over, base| merge(call, base, &over, levels))
}

fn merge(call: &Call<'_>, base: &Value, over: &Value, levels: usize) -> Result<Value> {
    let (mut merged, news) = (base.entries()?, over.entries()?);
    call.outside.spend((merged.len() + news.len()) / 4)?;
    // It also takes a mapping that is equal to the other for the result, with no lists merged.
    if !news.is_empty() && operators::equal(base, over)? {
        return Ok(over.clone());
    }
    if merged
        .keys()
        .chain(news.keys())
        .any(|key| matches!(Value::from_key(key), Value::Bool(_) | Value::Float(_)))
    {
        return unsupported("`combine` with such keys");
    }
    for (key, new) in news {
        let value = match merged.get(&key) {
            Some(old) if levels > 0 && old.is_mapping() && new.is_mapping() => {
                merge(call, old, &new, levels - 1)?
            }
            Some(old) if old.as_items().is_some() && new.as_items().is_some() => {
                merge_lists(call, call.list(old)?, call.list(&new)?)?
            }
            _ => new,
        };
        merged.insert(key, value);
    }
    merged
        .values()
        .find(|value| value.is_undefined())
        .map_or(Ok(()), |_| unsupported("`combine` with an undefined value"))?;
    Ok(Value::map(merged))
}

fn merge_lists(call: &Call<'_>, old: &[Value], new: &[Value]) -> Result<Value> {
    let (how, mut kept) = (call.text_or("list_merge", "replace")?, Vec::new());
    for item in old {
        call.outside.spend(if how.ends_with("_rp") { new.len() / 16 } else { 0 })?;
        kept.extend(
            (!how.ends_with("_rp") || operators::position(new, item)?.is_none()).then(|| item.clone()),
        );
    }
    Ok(Value::from(match how {
        "replace" => new.to_vec(),
        "keep" => kept,
        "append" | "append_rp" => [&kept, new].concat(),
        _ => [new, &kept].concat(),
    }))
}
