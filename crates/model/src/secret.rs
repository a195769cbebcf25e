//! Text that must not be shown.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};

/// Masking anything shorter would garble ordinary text, and tell the secret by its gaps.
const MIN_MASKED_CHARACTERS: usize = 6;
const MASKED: &str = "********";

/// Whether a variable of drover's environment is kept from the programs that it starts. Its own settings hold passwords,
/// and systemd's variables would let a task speak for the daemon.
pub fn is_private_variable(name: &OsStr) -> bool {
    ["DROVER_", "NOTIFY_SOCKET", "WATCHDOG_"]
        .iter()
        .any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// No log can show it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MASKED)
    }
}

/// Hides secrets by their value.
#[derive(Clone, Default)]
pub struct Mask {
    secrets: BTreeSet<Secret>,
    finder: Option<AhoCorasick>,
}

impl Mask {
    pub fn new(secrets: &[Secret]) -> Self {
        Self::default().and(secrets)
    }

    #[must_use]
    pub fn and(&self, more: &[Secret]) -> Self {
        let secrets: BTreeSet<_> = self.secrets.iter().chain(more).cloned().collect();
        // A secret is often shown a line at a time, or within JSON.
        let spellings =
            secrets.iter().flat_map(|Secret(text)| text.lines().map(str::trim)).flat_map(|line| {
                let quoted = serde_json::Value::from(line).to_string();
                let is_long = line.chars().count() >= MIN_MASKED_CHARACTERS;
                is_long
                    .then(|| [line.to_owned(), quoted[1..quoted.len() - 1].to_owned()])
                    .into_iter()
                    .flatten()
            });
        let spellings = BTreeSet::from_iter(spellings);
        let finder = (!spellings.is_empty())
            .then(|| AhoCorasick::new(spellings).expect("a plan's secrets fit in memory"));
        Self { secrets, finder }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.iter()
    }

    pub fn knows(&self, secret: &Secret) -> bool {
        self.secrets.contains(secret)
    }

    /// Secrets that overlap are hidden together.
    pub fn hide(&self, text: &mut String) {
        let Some(finder) = self.finder.as_ref().filter(|finder| finder.is_match(&*text)) else { return };
        let mut found =
            Vec::from_iter(finder.find_overlapping_iter(&*text).map(|found| (found.start(), found.end())));
        found.sort_unstable();
        let (mut shown, mut read) = (String::new(), 0);
        for (start, end) in found {
            if start >= read {
                shown.extend([&text[read..start], MASKED]);
            }
            read = read.max(end);
        }
        *text = shown + &text[read..];
    }
}

impl fmt::Debug for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Mask({} secrets)", self.secrets.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_whole_by_lines_and_within_json_unless_it_is_short() {
        let secrets =
            ["abcdef", "cdefgh", "first line\nsecond \"line\"", "short"].map(|text| Secret(text.to_owned()));
        let mut text = r#"1abcdefgh2 second "line" {"a": "first line\nsecond \"line\""} short"#.to_owned();
        Mask::new(&secrets).hide(&mut text);
        assert_eq!(text, r#"1********2 ******** {"a": "********\n********"} short"#);
    }
}
