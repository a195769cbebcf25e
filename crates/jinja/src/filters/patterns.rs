//! Python's regular expressions, as far as the `regex` crate reads them alike.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex::{Captures, Regex};

use super::Filter;
use crate::builtin::{Call, builtin};
use crate::{Result, Value, unsupported};

const MAX_CACHED: usize = 256;

pub(super) const FILTERS: &[Filter] = &[
    builtin(&["regex_replace"], &["pattern", "replacement", "ignorecase", "multiline", "count"], replace),
    builtin(&["regex_search"], &["regex", "*", "ignorecase", "multiline"], search),
    builtin(&["regex_findall"], &["regex", "multiline", "ignorecase"], find_all),
    builtin(&["regex_escape"], &[], |call| {
        let escape =
            |c: char| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(c).then_some('\\').into_iter().chain([c]);
        Ok(call.printed()?.chars().flat_map(escape).collect::<String>().into())
    }),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Captures,
    /// Only whether it matches, anywhere or at the start.
    Search,
    Match,
}

pub(crate) struct Pattern {
    pub regex: Arc<Regex>,
    /// Where it matches nothing, it could also match something.
    may_prefer_nothing: bool,
}

fn unlike<T>() -> Result<T> {
    unsupported("this regular expression")
}

/// Every host asks for the same, so it is kept.
fn compiled(source: &str) -> Result<Arc<Regex>> {
    static KNOWN: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    if let Some(known) = KNOWN.lock().get(source) {
        return Ok(Arc::clone(known));
    }
    let regex = Arc::new(Regex::new(source).or_else(|_| unlike())?);
    let mut known = KNOWN.lock();
    if known.len() == MAX_CACHED {
        known.clear();
    }
    known.insert(source.to_owned(), Arc::clone(&regex));
    Ok(regex)
}

/// The argument `name` with the call's flags, fit for `text`.
pub(crate) fn pattern(call: &Call<'_>, name: &str, text: &str, used: Use) -> Result<Pattern> {
    static FLAGS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^\(\?([ims]+)\)").expect("the pattern is valid"));
    let written = call.required(name)?.as_text("a pattern")?;
    let (mut flags, written) = FLAGS
        .captures(written)
        .map_or((String::new(), written), |found| (found[1].to_owned(), &written[found[0].len()..]));
    for (keyword, flag) in [("ignorecase", 'i'), ("multiline", 'm')] {
        flags.extend((call.flag_or(keyword, false)? && !flags.contains(flag)).then_some(flag));
    }
    // The two libraries class, and fold, a few characters differently.
    let is_usual = |c: char| c.is_ascii() && !('\x1c'..='\x1f').contains(&c) || ('À'..='ÿ').contains(&c);
    if (flags.contains('i')
        || ["\\w", "\\d", "\\s", "\\b"].iter().any(|class| written.to_lowercase().contains(class)))
        && !text.chars().chain(written.chars()).all(is_usual)
    {
        return unlike();
    }
    // Python's `$` also matches before a final newline.
    let end = match text.strip_suffix('\n') {
        Some(_) if flags.contains('m') => Some("$"),
        None => Some("$"),
        Some(line) if !line.contains('\n') => Some("(?m:$)"),
        Some(_) => (used != Use::Captures && written.find('$') == Some(written.len().saturating_sub(1)))
            .then_some(r"\n?\z"),
    };
    let source =
        format!("{}(?{flags}:{})", if used == Use::Match { r"\A" } else { "" }, translate(written, end)?);
    Ok(Pattern {
        regex: compiled(&source)?,
        may_prefer_nothing: ["|", "*?", "??", "}?"].iter().any(|lazy| written.contains(lazy)),
    })
}

fn translate(written: &str, end: Option<&str>) -> Result<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let quantifier = r"(?<times>(?:[*+?]|\{[0-9]{1,3}(?:,[0-9]{0,3})?\})\??)";
        Regex::new(&format!(
            r"(?s){quantifier}|(?<class>\[\^?\]?(?:\\.|[^\]\\])*\])|\(\?(?::|P<[A-Za-z_][A-Za-z_0-9]*>)|\\?."
        ))
        .expect("the pattern is valid")
    });
    let (mut source, mut open_groups, mut repeatable) = (String::new(), Vec::new(), None::<usize>);
    for token in TOKEN.captures_iter(written) {
        let (text, start) = (&token[0], source.len());
        if token.name("times").is_some() {
            // The two libraries end a repetition of nothing at different times.
            let repeated = repeatable.take().map_or_else(unlike, |start| Ok(&source[start..]))?;
            if repeated.starts_with('(') && (compiled(repeated)?.is_match("") || repeated.contains("\\b")) {
                return unlike();
            }
            source.push_str(text);
            continue;
        }
        repeatable = Some(start)
            .filter(|_| !matches!(text, "|" | "^" | "$" | "\\A" | "\\Z" | "\\b") && !text.starts_with('('));
        match text {
            _ if token.name("class").is_some() => source.push_str(&class(text)?),
            "$" => source.push_str(end.map_or_else(unlike, Ok)?),
            "\\Z" => source.push_str("\\z"),
            "|" | "^" | "." | "\\A" | "\\b" => source.push_str(text),
            ")" => {
                repeatable = Some(open_groups.pop().map_or_else(unlike, Ok)?);
                source.push(')');
            }
            _ if text.starts_with('(') => {
                open_groups.push(start);
                source.push_str(text);
            }
            "[" | "\\" => return unlike(),
            "{" if written[token.get_match().end()..]
                .starts_with(|c: char| c == ',' || c.is_ascii_digit()) =>
            {
                return unlike();
            }
            _ => source.push_str(&literal(text)?),
        }
    }
    Ok(source)
}

/// One character, which may be escaped, or one of the classes that both libraries have.
fn literal(token: &str) -> Result<String> {
    match token.strip_prefix('\\') {
        Some("d" | "D" | "s" | "S" | "w" | "W" | "n" | "r" | "t" | "f" | "v") => Ok(token.to_owned()),
        Some(escaped) if escaped.contains(char::is_alphanumeric) => unlike(),
        escaped => Ok(regex::escape(escaped.unwrap_or(token))),
    }
}

fn class(written: &str) -> Result<String> {
    static MEMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)(\\?.)(?:-(\\?.))?").expect("the pattern is valid"));
    let (opening, members) =
        written[..written.len() - 1].split_at(if written.starts_with("[^") { 2 } else { 1 });
    let member = |found: Captures<'_>| {
        Ok(literal(&found[1])?
            + &found
                .get(2)
                .map_or(Ok(String::new()), |last| literal(last.as_str()).map(|last| format!("-{last}")))?)
    };
    if members.is_empty() {
        unlike()
    } else {
        Ok(format!("{opening}{}]", MEMBER.captures_iter(members).map(member).collect::<Result<String>>()?))
    }
}

impl Pattern {
    /// Unlike the crate, Python also takes an empty match right after another.
    fn all<'t>(&self, text: &'t str, call: &Call<'_>) -> Result<Vec<Captures<'t>>> {
        let (mut all, mut at) = (Vec::new(), 0);
        while let Some(found) = text.get(at..).and_then(|_| self.regex.captures_at(text, at)) {
            call.outside.spend(1)?;
            let whole = found.get_match();
            at = whole.end();
            if whole.is_empty() {
                if self.may_prefer_nothing && at < text.len() {
                    return unlike();
                }
                at += text[at..].chars().next().map_or(1, char::len_utf8);
            }
            all.push(found);
        }
        Ok(all)
    }

    fn group(&self, name: &str) -> Result<usize> {
        let number =
            name.parse().ok().or_else(|| self.regex.capture_names().position(|own| own == Some(name)));
        number
            .filter(|&number| number < self.regex.captures_len() && !name.starts_with('+'))
            .map_or_else(|| unsupported("a group that a pattern lacks"), Ok)
    }
}

fn replace(call: &Call<'_>) -> Result<Value> {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)\\([1-9][0-9]*)|\\g<(\w+)>|\\.?|[^\\]+").expect("the pattern is valid")
    });
    if call.outside.is_legacy() && call.argument("count").is_some() {
        return unsupported("`count`");
    }
    let text = call.printed()?;
    let pattern = pattern(call, "pattern", &text, Use::Captures)?;
    let piece = |piece: Captures<'_>| match (piece.get(1).or(piece.get(2)), &piece[0]) {
        (Some(group), _) => pattern.group(group.as_str()).map(|group| (Some(group), String::new())),
        (_, "\\n") => Ok((None, "\n".to_owned())),
        (_, "\\t") => Ok((None, "\t".to_owned())),
        (_, "\\\\") => Ok((None, "\\".to_owned())),
        (_, escape)
            if escape
                .strip_prefix('\\')
                .is_some_and(|escaped| escaped.chars().all(char::is_alphanumeric)) =>
        {
            unsupported("this escape in a replacement")
        }
        (_, plain) => Ok((None, plain.to_owned())),
    };
    let pieces =
        PIECE.captures_iter(call.text_or("replacement", "")?).map(piece).collect::<Result<Vec<_>>>()?;
    let (mut replaced, mut read) = (String::new(), 0);
    for found in pattern
        .all(&text, call)?
        .iter()
        .take(call.count("count")?.filter(|&count| count > 0).unwrap_or(usize::MAX))
    {
        replaced.push_str(
            &text[std::mem::replace(&mut read, found.get_match().end())..found.get_match().start()],
        );
        for (group, plain) in &pieces {
            let piece = group.and_then(|group| found.get(group)).map_or(plain.as_str(), |part| part.as_str());
            call.outside.spend(piece.len().div_ceil(64))?;
            replaced.push_str(piece);
        }
    }
    Ok((replaced + &text[read..]).into())
}

fn search(call: &Call<'_>) -> Result<Value> {
    let text = call.printed()?;
    let pattern = pattern(call, "regex", &text, Use::Captures)?;
    let group = |wanted: &Value| {
        let wanted = wanted.as_text("a group")?;
        let name = wanted
            .strip_prefix("\\g<")
            .and_then(|name| name.strip_suffix('>'))
            .filter(|name| !name.starts_with(char::is_numeric));
        pattern.group(
            name.or(wanted.strip_prefix('\\').filter(|number| number.starts_with(char::is_numeric)))
                .unwrap_or("?"),
        )
    };
    let groups = call.rest.positional.iter().map(group).collect::<Result<Vec<_>>>()?;
    Ok(match pattern.regex.captures(&text) {
        None => Value::Null,
        Some(found) if groups.is_empty() => found[0].into(),
        Some(found) => groups
            .into_iter()
            .map(|group| found.get(group).map_or(Value::Null, |part| part.as_str().into()))
            .collect(),
    })
}

fn find_all(call: &Call<'_>) -> Result<Value> {
    let text = call.printed()?;
    let each = |found: Captures<'_>| {
        let group = |group| Value::from(found.get(group).map_or("", |part| part.as_str()));
        match found.len() {
            groups @ (1 | 2) => group(groups - 1),
            groups => Value::tuple(Vec::from_iter((1..groups).map(group))),
        }
    };
    Ok(pattern(call, "regex", &text, Use::Captures)?.all(&text, call)?.into_iter().map(each).collect())
}
