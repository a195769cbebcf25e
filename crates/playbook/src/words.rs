//! Ansible's `key=value` shorthand, and the names of variables.

use std::ops::Range;

/// Where the words of `text` are. Space within quotes or a template parts nothing.
pub(crate) fn words(text: &str) -> Vec<Range<usize>> {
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
                [b'\\', _, ..] => 2,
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
pub(crate) fn assignment(word: &str) -> Option<(&str, String)> {
    let (key, value) = word.split_once('=')?;
    let is_name = !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-');
    let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    is_name.then(|| (key, unescape(unquoted.unwrap_or(value))))
}

fn unescape(text: &str) -> String {
    let escapes = [("\\n", "\n"), ("\\t", "\t"), ("\\\"", "\""), ("\\'", "'")];
    let parts = text
        .split(r"\\")
        .map(|part| escapes.iter().fold(part.to_owned(), |part, (from, to)| part.replace(from, to)));
    parts.collect::<Vec<_>>().join("\\")
}

pub(crate) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether the variable says how to log in. That is settled before the run, so no task can change it.
pub(crate) fn is_connection_variable(name: &str) -> bool {
    name.starts_with("ansible_ssh_") && !name.starts_with("ansible_ssh_host_key_")
        || matches!(
            name,
            "ansible_host"
                | "ansible_port"
                | "ansible_user"
                | "ansible_password"
                | "ansible_private_key_file"
        )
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
