//! Where minijinja would read a template's text otherwise than Jinja does.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::{Result, unsupported};

/// minijinja reads escapes, and the newline after `{% raw %}`, otherwise than Jinja. So these stand in for a backslash,
/// for the two escaped quotes and for nothing while it parses.
pub(super) const STAND_INS: [(char, &str); 4] =
    [('\u{10ff01}', "\\"), ('\u{10ff02}', "\\'"), ('\u{10ff03}', "\\\""), ('\u{10ff04}', "")];

/// minijinja takes a tuple only in parentheses.
pub(super) fn with_tuples_enclosed(source: &str) -> String {
    static PRINT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\{\{ ([\w., ]+,[\w., ]*) \}\}").expect("the pattern is valid"));
    if source.contains("raw") {
        source.to_owned()
    } else {
        PRINT.replace_all(source, "{{ ($1) }}").into_owned()
    }
}

pub(super) fn disguised(text: &str) -> String {
    static SPECIAL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\\[\\'"]?|\{%-?\s*raw\s*%\}"#).expect("the pattern is valid"));
    let [backslash, single, double, nothing] = STAND_INS.map(|(stand_in, _)| stand_in);
    let disguise = |found: &Captures<'_>| match &found[0] {
        "\\" => backslash.to_string(),
        "\\\\" => format!("{backslash}{backslash}"),
        "\\'" => single.to_string(),
        "\\\"" => double.to_string(),
        raw => format!("{raw}{nothing}"),
    };
    SPECIAL.replace_all(text, disguise).into_owned()
}

pub(super) fn revealed(text: &str) -> String {
    STAND_INS.iter().fold(text.to_owned(), |text, (stand_in, meant)| text.replace(*stand_in, meant))
}

/// Python keeps the backslash of an escape that it does not know.
pub(super) fn unescaped(literal: &str) -> Result<String> {
    let (mut text, mut characters) = (String::new(), literal.chars());
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => text.push(character),
            Some(own @ ('\\' | '\'' | '"')) => text.push(own),
            Some('n') => text.push('\n'),
            Some('r') => text.push('\r'),
            Some('t') => text.push('\t'),
            Some(other) if !other.is_ascii() || "abfvxuUN01234567\n".contains(other) => {
                return unsupported(format!("the escape `\\{other}`"));
            }
            Some(other) => text.extend(['\\', other]),
        }
    }
    Ok(text)
}
