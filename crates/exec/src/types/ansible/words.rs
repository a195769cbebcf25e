//! Arguments that look like shell words, but that no shell may interpret.

use drover_transport::sh::quote;

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// An absolute path that a shell reads as it is.
pub(super) fn is_plain_path(text: &str) -> bool {
    text.starts_with('/') && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._+-".contains(c))
}

/// Splits at blanks outside quotes. Unlike a shell it knows no comments. None if a quote or an escape is left open.
pub(super) fn split(line: &str) -> Option<Vec<String>> {
    let (mut words, mut word) = (Vec::new(), None::<String>);
    let mut open_quote = None;
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (None, ' ' | '\t' | '\r' | '\n') => words.extend(word.take()),
            (None, '\'' | '"') => {
                word.get_or_insert_default();
                open_quote = Some(character);
            }
            (Some(closing), _) if character == closing => open_quote = None,
            (None | Some('"'), '\\') => {
                let (escaped, word) = (characters.next()?, word.get_or_insert_default());
                if open_quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    open_quote.is_none().then_some(words)
}

/// One shell word, in which only a leading `~` and the variables that are set stand for something else.
pub(super) fn expanding(text: &str) -> String {
    let first = &text[..text.find('/').map_or(text.len(), |slash| slash + 1)];
    let is_login = |user: &str| user.chars().all(|c| is_name_character(c) || matches!(c, '-' | '.' | '/'));
    let home = if first.strip_prefix('~').is_some_and(is_login) { first } else { "" };
    let mut pieces = text[home.len()..].split('$');
    let mut word = home.to_owned();
    word.extend(pieces.next().filter(|piece| !piece.is_empty() || home.is_empty()).map(quote));
    for piece in pieces {
        let (name, length) = match piece.strip_prefix('{').and_then(|rest| rest.split_once('}')) {
            Some((name, _)) => (name, name.len() + 2),
            None => piece.split(|c| !is_name_character(c)).next().map_or(("", 0), |name| (name, name.len())),
        };
        if is_name(name) {
            let (written, rest) = piece.split_at(length);
            word += &format!("\"${{{name}-\"\\${written}\"}}\"{}", quote(rest));
        } else {
            word += &quote(&format!("${piece}"));
        }
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_escapes_join_words_and_nothing_else_is_special() {
        let words = split(r#" a\ b 'c \d'"e\"\f" '' #g|h "#).unwrap();
        assert_eq!(words, ["a b", r#"c \de"\f"#, "", "#g|h"]);
        assert_eq!((split("a 'b"), split("a\\")), (None, None));
    }

    #[test]
    fn only_the_home_and_set_variables_are_expanded() {
        for (text, expected) in [
            ("~", "/h"),
            ("~/a b", "/h/a b"),
            ("a~ ${HOME}x$HOME/$UNSET ${UNSET}", "a~ /hx/h/$UNSET ${UNSET}"),
            ("~;id/$(id) `id` $1 ${a:-b} * $", "~;id/$(id) `id` $1 ${a:-b} * $"),
            ("", ""),
        ] {
            let script = format!("printf '[%s]' {}", expanding(text));
            let output =
                std::process::Command::new("sh").env("HOME", "/h").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("[{expected}]"));
        }
    }
}
