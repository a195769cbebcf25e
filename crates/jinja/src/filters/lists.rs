//! Filters of lists.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::sync::Arc;

use super::Filter;
use crate::builtin::{Call, Given, builtin};
use crate::json::MAX_DEPTH;
use crate::operators::{self, equal, order};
use crate::syntax::Operator;
use crate::{Fault, Result, Value, predicates, unsupported, wrong};

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["length", "count"], &[], |call| call.subject.len().map(Value::from)),
    builtin(&["list"], &[], |call| {
        if call.subject.as_list().is_some() {
            Ok(call.subject.clone())
        } else {
            call.items().map(Value::from)
        }
    }),
    builtin(&["first"], &[], |call| end(call, <[Value]>::first)),
    builtin(&["last"], &[], |call| end(call, <[Value]>::last)),
    builtin(&["reverse"], &[], |call| match &call.subject {
        Value::Text(text) => Ok(text.chars().rev().collect::<String>().into()),
        list => Ok(call.list(list)?.iter().rev().cloned().collect()),
    }),
    builtin(&["sort"], &["reverse", "case_sensitive", "attribute"], |call| {
        let items = call.items()?;
        sorted(
            keys(call, items.clone(), call.flag_or("case_sensitive", false)?)?,
            items,
            call.flag_or("reverse", false)?,
        )
        .map(Value::from)
    }),
    builtin(&["min"], &["*", "case_sensitive", "attribute"], |call| extreme(call, Ordering::Less)),
    builtin(&["max"], &["*", "case_sensitive", "attribute"], |call| extreme(call, Ordering::Greater)),
    builtin(&["sum"], &["attribute", "start"], sum),
    builtin(&["unique"], &["case_sensitive", "attribute"], |call| {
        let items = call.items()?;
        distinct(&keys(call, items.clone(), call.flag_or("case_sensitive", false)?)?, items, call)
    }),
    builtin(&["map"], &["*", "**"], map),
    builtin(&["select"], &["*", "**"], |call| select(call, false, true)),
    builtin(&["reject"], &["*", "**"], |call| select(call, false, false)),
    builtin(&["selectattr"], &["*", "**"], |call| select(call, true, true)),
    builtin(&["rejectattr"], &["*", "**"], |call| select(call, true, false)),
    builtin(&["groupby"], &["attribute"], group),
    builtin(&["batch"], &["linecount", "fill_with"], |call| {
        let Some(size @ 1..=10_000) = call.count("linecount")? else {
            return unsupported("`batch` of this size");
        };
        let filled = |batch: &[Value]| {
            Value::from_iter(
                batch.iter().chain(call.optional("fill_with").into_iter().cycle()).take(size).cloned(),
            )
        };
        Ok(call.items()?.chunks(size).map(filled).collect())
    }),
    builtin(&["flatten"], &["levels", "skip_nulls"], |call| {
        let (levels, mut flat) = (call.count("levels")?.unwrap_or(MAX_DEPTH).min(MAX_DEPTH), Vec::new());
        flatten(call, &call.subject, levels, call.flag_or("skip_nulls", true)?, &mut flat)
            .map(|()| flat.into())
    }),
    builtin(&["zip"], &["*"], |call| {
        let columns = columns(call)?;
        let rows = 0..columns.iter().map(Vec::len).min().unwrap_or(0);
        Ok(rows
            .map(|row| Value::tuple(Vec::from_iter(columns.iter().map(|column| column[row].clone()))))
            .collect())
    }),
    builtin(&["product"], &["*"], product),
    builtin(&["subelements"], &["subelements", "skip_missing"], subelements),
    builtin(&["union"], &["b"], |call| of_sets(call, |_, _| true)),
    builtin(&["intersect"], &["b"], |call| of_sets(call, |own, other| own && other)),
    builtin(&["difference"], &["b"], |call| of_sets(call, |own, other| own && !other)),
    builtin(&["symmetric_difference"], &["b"], |call| of_sets(call, |own, other| own != other)),
];

fn nothing() -> Value {
    Value::Undefined("the list is empty".into())
}

fn end(call: &Call<'_>, pick: fn(&[Value]) -> Option<&Value>) -> Result<Value> {
    let found = match call.subject.as_items() {
        Some(items) => pick(items).cloned(),
        None => pick(&call.items()?).cloned(),
    };
    Ok(found.unwrap_or_else(nothing))
}

/// Follows a path such as `a.0.b`.
fn reach(item: Value, path: &Value) -> Result<Value> {
    let Value::Text(path) = path else {
        return operators::item(&item, &Value::Int(path.as_int("an attribute")?));
    };
    if path.contains(',') || !path.is_ascii() {
        return unsupported("this attribute");
    }
    let key = |part: &str| {
        part.parse()
            .ok()
            .filter(|_| part.bytes().all(|byte| byte.is_ascii_digit()))
            .map_or_else(|| part.into(), Value::Int)
    };
    path.split('.').try_fold(item, |found, part| operators::item(&found, &key(part)))
}

/// What the items are compared by: themselves or their `attribute`.
pub(super) fn keys(call: &Call<'_>, items: Vec<Value>, keeps_case: bool) -> Result<Vec<Value>> {
    let key = |item| match call.optional("attribute").into_iter().try_fold(item, reach)? {
        Value::Text(text) if !keeps_case => Ok(text.to_lowercase().into()),
        key => key.ordinary(call.name).cloned(),
    };
    items.into_iter().map(key).collect()
}

/// Python would let some mixtures pass, depending on their order.
pub(super) fn sorted(keys: Vec<Value>, items: Vec<Value>, is_reversed: bool) -> Result<Vec<Value>> {
    fn shape(key: &Value) -> Option<String> {
        match key {
            Value::Bool(_) | Value::Int(_) => Some("i".to_owned()),
            Value::Float(number) if number.is_finite() => Some("i".to_owned()),
            Value::Text(_) => Some("t".to_owned()),
            _ => Some(format!(
                "{}({})",
                key.kind(),
                key.as_items()?
                    .iter()
                    .map(|item| item.as_items().map_or_else(|| shape(item), |_| None))
                    .collect::<Option<String>>()?
            )),
        }
    }
    for pair in keys.windows(2) {
        order(&pair[0], &pair[1])?;
        if shape(&pair[0]).is_none() || shape(&pair[0]) != shape(&pair[1]) {
            return unsupported("sorting lists of different kinds");
        }
    }
    let mut keyed = Vec::from_iter(keys.into_iter().zip(items));
    keyed.sort_by(|(one, _), (other, _)| {
        if is_reversed { order(other, one) } else { order(one, other) }.unwrap_or(Ordering::Equal)
    });
    Ok(keyed.into_iter().map(|(_, item)| item).collect())
}

fn extreme(call: &Call<'_>, wanted: Ordering) -> Result<Value> {
    if !call.rest.positional.is_empty() {
        return unsupported(format!("`{}` with these arguments", call.name));
    }
    let items = call.items()?;
    let mut keyed = keys(call, items.clone(), call.flag_or("case_sensitive", false)?)?.into_iter().zip(items);
    let Some(first) = keyed.next() else { return Ok(nothing()) };
    keyed
        .try_fold(first, |best, next| Ok(if order(&next.0, &best.0)? == wanted { next } else { best }))
        .map(|(_, item)| item)
}

fn sum(call: &Call<'_>) -> Result<Value> {
    let (terms, start) =
        (keys(call, call.items()?, true)?, call.argument("start").cloned().unwrap_or(Value::Int(0)));
    // From 3.12 on, Python makes up for rounding. That changes nothing where all terms are exact in few bits.
    let is_inexact = |term: &Value| matches!(term, Value::Float(number) if (number * 1024.0).fract() != 0.0 || number.abs() > 1e9);
    if matches!(start, Value::Text(_)) || terms.len() > 2 && terms.iter().any(is_inexact) {
        return unsupported("this `sum`");
    }
    terms.iter().try_fold(start, |sum, term| operators::apply(Operator::Add, &sum, term, call.outside))
}

/// A set of values, of which most are text.
#[derive(Default)]
struct Set {
    texts: HashSet<Arc<str>>,
    others: Vec<Value>,
}

impl Set {
    fn has(&self, value: &Value, call: &Call<'_>) -> Result<bool> {
        match value.ordinary(call.name)? {
            Value::Text(text) => Ok(self.texts.contains(text)),
            other => call
                .outside
                .spend(self.others.len() / 16)
                .and_then(|()| Ok(operators::position(&self.others, other)?.is_some())),
        }
    }

    /// False if it was there.
    fn add(&mut self, value: &Value, call: &Call<'_>) -> Result<bool> {
        let is_new = !self.has(value, call)?;
        match value {
            Value::Text(text) => _ = self.texts.insert(Arc::clone(text)),
            _ => self.others.extend(is_new.then(|| value.clone())),
        }
        Ok(is_new)
    }

    fn of(values: &[Value], call: &Call<'_>) -> Result<Self> {
        values.iter().try_fold(Self::default(), |mut set, value| set.add(value, call).map(|_| set))
    }
}

fn distinct(keys: &[Value], items: Vec<Value>, call: &Call<'_>) -> Result<Value> {
    // With a list or a mapping among them, Ansible compares in another way.
    let is_mixed = keys.iter().any(|key| key.is_mapping() || key.as_items().is_some())
        && (call.optional("attribute").is_some()
            || call.argument("case_sensitive").is_some()
            || keys.iter().any(|key| matches!(key, Value::Text(_))));
    if is_mixed {
        return unsupported(format!("`{}` of such a mixture", call.name));
    }
    let mut seen = Set::default();
    keys.iter()
        .zip(items)
        .filter_map(|(key, item)| seen.add(key, call).map(|is_new| is_new.then_some(item)).transpose())
        .collect()
}

/// Ansible leaves the order open, and here it is that of the lists.
fn of_sets(call: &Call<'_>, keeps: fn(bool, bool) -> bool) -> Result<Value> {
    let lists = [call.list(&call.subject)?, call.list(call.required("b")?)?];
    let (own, other, mut kept) = (Set::of(lists[0], call)?, Set::of(lists[1], call)?, Vec::new());
    for item in lists.concat() {
        kept.extend(keeps(own.has(&item, call)?, other.has(&item, call)?).then_some(item));
    }
    distinct(&kept.clone(), kept, call)
}

/// Jinja takes anything false for an empty list here.
fn items_if_true(call: &Call<'_>) -> Result<Vec<Value>> {
    if call.subject.is_true()? { call.items() } else { Ok(Vec::new()) }
}

fn map(call: &Call<'_>) -> Result<Value> {
    let Given { positional, named } = &call.rest;
    let items = items_if_true(call)?.into_iter();
    match (&positional[..], named.get("attribute"), named.get("default")) {
        ([name, more @ ..], ..) => {
            let filter = super::find(name.as_text("a filter's name")?)?;
            items
                .map(|item| {
                    filter.call(item, Given { positional: more.to_vec(), named: named.clone() }, call.outside)
                })
                .collect()
        }
        ([], Some(path), None) if named.len() == 1 => items.map(|item| reach(item, path)).collect(),
        ([], Some(path @ Value::Text(name)), Some(default))
            if named.len() == 2 && !name.contains('.') && !matches!(default, Value::Null) =>
        {
            items
                .map(|item| {
                    reach(item, path).map(|found| if found.is_undefined() { default.clone() } else { found })
                })
                .collect()
        }
        _ => unsupported("`map` with these arguments"),
    }
}

fn select(call: &Call<'_>, by_attribute: bool, wanted: bool) -> Result<Value> {
    let Some((path, rest)) = call.rest.positional.split_at_checked(by_attribute.into()) else {
        return wrong("the attribute is missing");
    };
    let test = rest.first().map(|name| predicates::find(name.as_text("a test's name")?)).transpose()?;
    let given = Given { positional: rest.iter().skip(1).cloned().collect(), named: call.rest.named.clone() };
    let mut kept = Vec::new();
    for item in items_if_true(call)? {
        let subject = path.iter().try_fold(item.clone(), reach)?;
        let verdict = match test {
            Some(test) => test.call(subject, given.clone(), call.outside)?,
            None => subject,
        };
        kept.extend((verdict.is_true()? == wanted).then_some(item));
    }
    Ok(kept.into())
}

fn group(call: &Call<'_>) -> Result<Value> {
    let items = call.required("attribute").and(call.items())?;
    let (exact, folded) = (keys(call, items.clone(), true)?, keys(call, items.clone(), false)?);
    let keyed = folded
        .iter()
        .zip(exact)
        .zip(items)
        .map(|((folded, exact), item)| Value::tuple([folded.clone(), exact, item]));
    let mut groups: Vec<(Value, Value, Vec<Value>)> = Vec::new();
    for entry in sorted(folded.clone(), keyed.collect(), false)? {
        let Some([folded, exact, item]) = entry.as_items() else { continue };
        match groups.last_mut() {
            Some((key, _, members)) if equal(key, folded)? => members.push(item.clone()),
            _ => groups.push((folded.clone(), exact.clone(), vec![item.clone()])),
        }
    }
    Ok(groups.into_iter().map(|(_, key, members)| Value::tuple([key, members.into()])).collect())
}

pub(super) fn flatten(
    call: &Call<'_>,
    list: &Value,
    levels: usize,
    skips_nulls: bool,
    flat: &mut Vec<Value>,
) -> Result<()> {
    let items = list.as_items().map_or_else(|| call.unfit(list), Ok)?;
    call.outside.spend(items.len())?;
    for item in items {
        match item {
            Value::Null if skips_nulls => {}
            Value::Text(text) if skips_nulls && matches!(&**text, "None" | "null") => {}
            _ if levels > 0 && item.as_items().is_some() => {
                flatten(call, item, levels - 1, skips_nulls, flat)?
            }
            Value::Omit => flat.push(Value::Omit),
            _ => flat.push(item.ordinary(call.name)?.clone()),
        }
    }
    Ok(())
}

fn columns(call: &Call<'_>) -> Result<Vec<Vec<Value>>> {
    [&call.subject]
        .into_iter()
        .chain(&call.rest.positional)
        .map(|list| {
            let items = list.iterate()?;
            items
                .iter()
                .find(|item| item.is_undefined())
                .map_or(Ok(()), |_| unsupported("an undefined item"))?;
            call.outside.spend(items.len()).map(|()| items)
        })
        .collect()
}

fn product(call: &Call<'_>) -> Result<Value> {
    let mut rows = vec![Vec::new()];
    for column in columns(call)? {
        call.outside.spend(rows.len().saturating_mul(column.len()).saturating_mul(3))?;
        rows = rows
            .iter()
            .flat_map(|row| column.iter().map(|item| [row, std::slice::from_ref(item)].concat()))
            .collect();
    }
    Ok(rows.into_iter().map(Value::tuple).collect())
}

fn subelements(call: &Call<'_>) -> Result<Value> {
    let (path, mut pairs) = (call.required("subelements")?.as_text("`subelements`")?, Vec::new());
    for parent in call.list(&call.subject)? {
        let children = path
            .split('.')
            .try_fold(Some(parent.clone()), |found, key| found.map_or(Ok(None), |found| found.entry(key)))?;
        match children {
            Some(children) => pairs.extend(
                call.list(&children)?.iter().map(|child| Value::tuple([parent.clone(), child.clone()])),
            ),
            None if call.flag_or("skip_missing", false)? => {}
            None => return Err(Fault::Wrong(format!("an item of `subelements` has no `{path}`"))),
        }
    }
    Ok(pairs.into())
}
