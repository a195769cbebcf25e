//! Ansible's `key=value` shorthand, and the names of variables.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Where the words of `text` are. Space within quotes or a template parts nothing.
pub fn words(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let (mut words, mut at) = (Vec::new(), 0);
    while let Some(skipped) = bytes[at..].iter().position(|byte| !byte.is_ascii_whitespace()) {
        let (start, mut quote) = (at + skipped, None);
        at = start;
        while at < bytes.len() && (quote.is_some() || !bytes[at].is_ascii_whitespace()) {
            let past = |closing| text[at..].find(closing).map_or(bytes.len() - at, |found| found + 2);
            at += match &bytes[at..] {
                [b'{', b'{', ..] => past("}}"),
                [b'{', b'%', ..] => past("%}"),
                [b'{', b'#', ..] if text[at..].contains("#}") => past("#}"),
                [b'\\', b'"' | b'\'', ..] => 2,
                &[mark @ (b'"' | b'\''), ..] if quote.is_none_or(|open| open == mark) => {
                    quote = quote.xor(Some(mark));
                    1
                }
                _ => 1,
            };
        }
        words.push(start..at);
    }
    words
}

/// The two sides of `key=value`, the value without its quotes.
pub fn assignment(word: &str) -> Option<(&str, String)> {
    let is_sign = |&(at, _): &(usize, &str)| {
        at > 0
            && !word[..at].ends_with('\\')
            && word[..at].matches("{{").count() <= word[..at].matches("}}").count()
    };
    let (at, _) = word.match_indices('=').find(is_sign).filter(|_| !word.starts_with("{%"))?;
    let value = unescape(&word[at + 1..]);
    let value = value.trim();
    let unquoted = ['"', '\''].into_iter().find_map(|quote| {
        value.strip_prefix(quote)?.strip_suffix(quote).filter(|inner| !inner.ends_with('\\'))
    });
    Some((&word[..at], unquoted.unwrap_or(value).to_owned()))
}

fn unescape(text: &str) -> String {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\\(?:[xuU](?:[0-9a-fA-F]{2}){1,4}|[\\'"abfnrtv])"#).expect("the pattern is valid")
    });
    let unescaped = |found: &Captures<'_>| {
        let (kind, rest) = found[0][1..].split_at(1);
        let Some((digits, rest)) = rest.split_at_checked(
            [("x", 2), ("u", 4), ("U", 8)]
                .iter()
                .find(|(own, _)| *own == kind)
                .map_or(0, |(_, count)| *count),
        ) else {
            return found[0].to_owned();
        };
        let named = "abfnrtv".find(kind).and_then(|position| "\x07\x08\x0c\n\r\t\x0b".chars().nth(position));
        let character = named.or_else(|| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        character.map_or(kind.to_owned(), String::from) + rest
    };
    ESCAPE.replace_all(text, unescaped).into_owned()
}

/// A condition that is one `{{ }}` means what is within.
pub fn without_braces(condition: &str) -> &str {
    condition
        .strip_prefix("{{")
        .and_then(|rest| rest.strip_suffix("}}"))
        .filter(|inner| !inner.contains("{{"))
        .map_or(condition, str::trim)
}

pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_templates_hold_a_word_together() {
        let text = r#" a="x y"  b={{ c | d("'") }}é c='it"s' d=\"  "#;
        let found: Vec<_> = words(text).into_iter().filter_map(|word| assignment(&text[word])).collect();
        let expected = [("a", "x y"), ("b", r#"{{ c | d("'") }}é"#), ("c", "it\"s"), ("d", "\"")];
        assert_eq!(found, expected.map(|(key, value)| (key, value.to_owned())));
    }
}
