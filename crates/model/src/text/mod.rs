//! Text from users and nodes, made fit for messages.

mod bytes;

pub use bytes::{from_bytes, from_json_escapes, legible, to_bytes, to_json_escapes};

const MAX_TYPING_ERRORS: usize = 3;

/// How many hosts a message names before it counts the rest.
pub const HOSTS_NAMED: usize = 5;

/// Stands where the middle of a long output was. A node's shell and its launcher write the same.
pub const OUTPUT_CUT: &str = "\n[... output cut ...]\n";

/// The last `max_lines` lines of `text`, in at most `max_bytes` bytes.
pub fn tail(text: &str, max_lines: usize, max_bytes: usize) -> &str {
    let text = text.trim_end();
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..];
    text.rmatch_indices('\n')
        .nth(max_lines.saturating_sub(1))
        .map_or(text, |(newline, _)| &text[newline + 1..])
}

/// Lists the first few `items`, and counts the rest: `a, b, c and 7 more`.
pub fn some_of<'a>(items: impl IntoIterator<Item = &'a str>, shown: usize) -> String {
    let mut items = items.into_iter();
    let listed = items.by_ref().take(shown).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// The one of `known` that `word` may be, with a typing error.
pub fn nearest<'k>(word: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let distances = known.into_iter().map(|known| (strsim::damerau_levenshtein(word, known), known));
    distances
        .filter(|&(distance, _)| distance <= MAX_TYPING_ERRORS.min(word.len() / 3))
        .min()
        .map(|(_, known)| known)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_is_bounded_by_lines_and_by_bytes() {
        assert_eq!(tail("a\nb\nc\n", 2, 100), "b\nc");
        assert_eq!(tail("a\nb", 5, 100), "a\nb");
        assert_eq!(tail("éééé", 5, 3), "é");
    }

    #[test]
    fn a_long_list_is_cut_and_counted() {
        assert_eq!(some_of(["a", "b"], 2), "a, b");
        assert_eq!(some_of(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }
}
