//! Filters of regular expressions.

use std::collections::HashMap;
use std::sync::LazyLock;

use minijinja::{Error, Value};
use parking_lot::Mutex;
use regex::{Captures, Regex};

use super::{Filter, filter};
use crate::jinja::builtin::Arguments;
use crate::jinja::fault;

const MAX_CACHED: usize = 128;
const MAX_REPLACED_BYTES: usize = 64 << 20;

pub(super) const FILTERS: &[Filter] = &[
    filter(&["regex_replace"], &["pattern", "replacement", "ignorecase", "multiline", "count"], replace),
    filter(&["regex_search"], &["pattern", "*", "ignorecase", "multiline"], search),
    filter(&["regex_findall"], &["pattern", "multiline", "ignorecase"], find_all),
    filter(&["regex_escape"], &[], |given| Ok(regex::escape(&given.text()?).replace(' ', r"\ ").into())),
];

/// The argument `pattern` with its flags, between `before` and `after`. Every host asks for the same, so it is kept.
pub(in crate::jinja) fn pattern(given: &Arguments, before: &str, after: &str) -> Result<Regex, Error> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Regex>>> = LazyLock::new(Mutex::default);
    let flag = |name, set| given.flag_or(name, false).map(|is_set| if is_set { set } else { "" });
    let (ignore_case, multiline) = (flag("ignorecase", "(?i)")?, flag("multiline", "(?m)")?);
    let source = format!("{ignore_case}{multiline}{before}(?:{}){after}", given.required("pattern")?);
    let mut compiled = COMPILED.lock();
    if let Some(regex) = compiled.get(&source) {
        return Ok(regex.clone());
    }
    // The last line has the cause. Those before it quote the pattern.
    let wrong = |error: regex::Error| {
        fault(format!("regular expression {}", error.to_string().lines().last().unwrap_or_default()))
    };
    let regex = Regex::new(&source).map_err(wrong)?;
    if compiled.len() == MAX_CACHED {
        compiled.clear();
    }
    compiled.insert(source, regex.clone());
    Ok(regex)
}

/// Fills in `\1`, `\g<name>` and the escapes that Python knows in a replacement.
fn expand(replacement: &str, found: &Captures<'_>) -> String {
    static ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\\(?:(\d\d?)|g<(\w+)>|([nrt\\]))").expect("the pattern is valid"));
    let expanded = ESCAPE.replace_all(replacement, |escape: &Captures<'_>| match escape.extract().1 {
        ["n"] if escape.get(3).is_some() => "\n",
        ["r"] if escape.get(3).is_some() => "\r",
        ["t"] if escape.get(3).is_some() => "\t",
        ["\\"] => "\\",
        [group] => group
            .parse()
            .map_or_else(|_| found.name(group), |ix| found.get(ix))
            .map_or("", |part| part.as_str()),
    });
    expanded.into_owned()
}

fn replace(given: &Arguments) -> Result<Value, Error> {
    let (text, replacement) = (given.text()?, given.text_or("replacement", "")?);
    let count = given.count("count")?.filter(|&count| count > 0).unwrap_or(usize::MAX);
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in pattern(given, "", "")?.captures_iter(&text).take(count) {
        replaced.extend([&text[copied..found.get_match().start()], &expand(&replacement, &found)]);
        copied = found.get_match().end();
        if replaced.len() > MAX_REPLACED_BYTES {
            return Err(fault("`regex_replace` gives too long a text"));
        }
    }
    Ok((replaced + &text[copied..]).into())
}

fn search(given: &Arguments) -> Result<Value, Error> {
    let text = given.text()?;
    Ok(match pattern(given, "", "")?.captures(&text) {
        None => ().into(),
        Some(found) if given.rest.is_empty() => found[0].into(),
        Some(found) => given.rest.iter().map(|group| expand(&group.to_string(), &found)).collect(),
    })
}

fn find_all(given: &Arguments) -> Result<Value, Error> {
    let (text, regex) = (given.text()?, pattern(given, "", "")?);
    let found = regex.captures_iter(&text).map(|found| {
        let group = |ix| found.get(ix).map_or("", |part| part.as_str());
        match found.len() {
            groups @ (1 | 2) => Value::from(group(groups - 1)),
            groups => (1..groups).map(group).collect(),
        }
    });
    Ok(found.collect())
}
