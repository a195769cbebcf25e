//! Text that must not be shown.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;

use aho_corasick::AhoCorasick;
use serde::{Deserialize, Serialize};

/// Masking anything shorter would garble ordinary text, and tell the secret by its gaps.
const MIN_MASKED_CHARACTERS: usize = 6;
const MASKED: &str = "********";
/// Begins a secret that is shorter than that, and is masked all the same.
const DECLARED_MARK: char = '\u{10ff01}';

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

impl Secret {
    /// One that a module or a plugin has named as such. It is masked however short it is.
    pub fn declared(text: String) -> Self {
        match text.trim() {
            short if short.chars().count() < MIN_MASKED_CHARACTERS => Self(format!("{DECLARED_MARK}{short}")),
            _ => Self(text),
        }
    }

    /// The text of a short one that is declared.
    pub fn as_short(&self) -> Option<&str> {
        self.0.strip_prefix(DECLARED_MARK).filter(|short| !short.is_empty())
    }

    /// None if it is too short to be masked.
    pub fn masked_text(&self) -> Option<&str> {
        let is_long = self.0.trim().chars().count() >= MIN_MASKED_CHARACTERS;
        self.as_short().or(is_long.then_some(&self.0))
    }
}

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
        let short = secrets.iter().filter_map(Secret::as_short).map(str::to_owned);
        let spellings = BTreeSet::from_iter(spellings.chain(short));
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
