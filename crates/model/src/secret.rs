//! Text that must not be shown.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use crate::text::{self, OUTPUT_CUT};

/// Masking anything shorter would garble ordinary text, and tell the secret by its gaps.
const MIN_MASKED_CHARACTERS: usize = 6;
/// Ordinary text often ends as some secret begins, for fewer bytes than this.
const MIN_FRAGMENT_BYTES: usize = 4;
/// Each of two streams is cut on its node, and both once more here. Any further mark is a command's own text.
const MOST_CUTS: usize = 8;
const TELLTALES: [&str; 5] = ["password", "passwd", "secret", "token", "private_key"];
/// What `urlencode` escapes.
pub const IN_A_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
pub const IN_A_PATH: &AsciiSet = &IN_A_QUERY.remove(b'/');
pub const MASKED: &str = "********";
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

/// Whether the name of a variable or a parameter tells that its value is a secret, though nobody has said so.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_lowercase();
    name.ends_with("_pass") || TELLTALES.iter().any(|word| name.contains(word))
}

/// Hides secrets by their value.
#[derive(Clone, Default)]
pub struct Mask {
    secrets: BTreeSet<Secret>,
    spellings: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

impl Mask {
    pub fn new(secrets: &[Secret]) -> Self {
        Self::default().and(secrets)
    }

    #[must_use]
    pub fn and(&self, more: &[Secret]) -> Self {
        let secrets: BTreeSet<_> = self.secrets.iter().chain(more).cloned().collect();
        // A secret is often shown a line at a time.
        let lines = more.iter().flat_map(|Secret(text)| text.lines().map(str::trim));
        let lines = lines.filter(|line| line.chars().count() >= MIN_MASKED_CHARACTERS);
        let short = more.iter().filter_map(Secret::as_short).map(str::to_owned);
        let spellings =
            BTreeSet::from_iter(self.spellings.iter().cloned().chain(lines.flat_map(spellings)).chain(short));
        // A DFA of one long secret would take hundreds of megabytes.
        let build = || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&spellings);
        let finder = (!spellings.is_empty()).then(|| build().expect("a plan's secrets fit in memory"));
        Self { secrets, spellings, finder }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &Secret> {
        self.secrets.iter()
    }

    pub fn knows(&self, secret: &Secret) -> bool {
        self.secrets.contains(secret)
    }

    /// Secrets that overlap are hidden together. So is what the cut in a long output has left of one.
    pub fn hide(&self, text: &mut String) {
        self.hide_with(text, None);
    }

    /// For the output of a running command, which may end in the middle of a secret.
    pub fn hide_in_unfinished(&self, text: &mut String) {
        self.hide_with(text, self.fragment_before(text, text.len()));
    }

    fn hide_with(&self, text: &mut String, last_fragment: Option<(usize, usize)>) {
        let Some(finder) = &self.finder else { return };
        let whole = finder.find_overlapping_iter(&*text).map(|found| (found.start(), found.end()));
        let fragments = text.match_indices(OUTPUT_CUT).take(MOST_CUTS).flat_map(|(at, _)| {
            [self.fragment_before(text, at), self.fragment_after(text, at + OUTPUT_CUT.len())]
        });
        let mut found = Vec::from_iter(whole.chain(fragments.flatten()).chain(last_fragment));
        if found.is_empty() {
            return;
        }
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

    /// The longest start of a secret that ends at `cut`, which may have split a character.
    fn fragment_before(&self, text: &str, cut: usize) -> Option<(usize, usize)> {
        let text = text[..cut].trim_end_matches(char::REPLACEMENT_CHARACTER);
        let length =
            self.longest_fragment(|spelling, length| Some(text.ends_with(spelling.get(..length)?)))?;
        Some((text.len() - length, cut))
    }

    /// The longest end of a secret that starts at `cut`.
    fn fragment_after(&self, text: &str, cut: usize) -> Option<(usize, usize)> {
        let rest = text[cut..].trim_start_matches(char::REPLACEMENT_CHARACTER);
        let length = self.longest_fragment(|spelling, length| {
            Some(rest.starts_with(spelling.get(spelling.len() - length..)?))
        })?;
        Some((cut, text.len() - rest.len() + length))
    }

    fn longest_fragment(&self, is_there: impl Fn(&str, usize) -> Option<bool>) -> Option<usize> {
        let longest = |spelling: &String| {
            (MIN_FRAGMENT_BYTES..spelling.len()).rfind(|&length| is_there(spelling, length) == Some(true))
        };
        self.spellings.iter().filter_map(longest).max()
    }
}

/// Hides the lines that a masked diff removes, if it adds one with a secret. They may have that from before a rotation.
pub(crate) fn hide_replaced_secrets(diff: &mut String) {
    if diff.lines().any(|line| line.starts_with('+') && line.contains(MASKED)) {
        let hidden = format!("-{MASKED}\n");
        let is_removed = |line: &str| line.starts_with('-') && !line.starts_with("--- before");
        *diff =
            diff.split_inclusive('\n').map(|line| if is_removed(line) { &hidden } else { line }).collect();
    }
}

/// The forms that a line takes on its way through drover, Ansible, a shell, YAML and a URL.
fn spellings(line: &str) -> Vec<String> {
    let in_python = line.replace('\\', r"\\").replace('\t', r"\t");
    let mut spellings = vec![
        line.to_owned(),
        in_python.replace('\'', r"\'"),
        in_python,
        line.replace('\'', r"'\''"),
        line.replace('\'', r#"'"'"'"#),
        line.replace('\'', "''"),
        utf8_percent_encode(line, IN_A_QUERY).to_string(),
        utf8_percent_encode(line, IN_A_PATH).to_string(),
    ];
    spellings.extend(Some(text::legible(line)).filter(|it| it.chars().count() >= MIN_MASKED_CHARACTERS));
    // A result in JSON may hold output that is JSON itself.
    for once in within_json(line) {
        spellings.extend(within_json(&once).into_iter().chain([once]));
    }
    spellings.extend(within_base64(&text::to_bytes(line.to_owned())));
    spellings
}

/// With its characters as they are, and in ASCII as Python writes it.
fn within_json(text: &str) -> [String; 2] {
    let quoted = serde_json::Value::from(text).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    let in_ascii =
        text::to_json_escapes(escaped.to_owned()).encode_utf16().fold(String::new(), |mut ascii, unit| {
            match u8::try_from(unit) {
                Ok(byte @ ..0x7f) => ascii.push(byte.into()),
                _ => ascii.push_str(&format!("\\u{unit:04x}")),
            }
            ascii
        });
    [escaped.to_owned(), in_ascii]
}

/// For each of the three places at which the bytes may begin, the digits that depend on nothing around them.
fn within_base64(bytes: &[u8]) -> [String; 3] {
    [0, 1, 2].map(|before: usize| {
        let digits = BASE64_STANDARD.encode([&[0; 2][..before], bytes].concat());
        digits[(before * 4).div_ceil(3)..(before + bytes.len()) * 4 / 3].to_owned()
    })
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

    fn hidden(secret: &str, text: &str) -> String {
        let mut text = text.to_owned();
        Mask::new(&[Secret(secret.to_owned())]).hide(&mut text);
        text
    }

    #[test]
    fn a_secret_is_hidden_in_the_quoting_of_json_python_and_a_shell() {
        let spellings = [r#"p\u00e4'ss\"\\w"#, r#"p\\u00e4'ss\\\"\\\\w"#, r#"pä\'ss"\\w"#, r#"pä'"'"'ss"\w"#];
        assert_eq!(spellings.map(|text| hidden(r#"pä'ss"\w"#, text)), [MASKED; 4]);
    }

    #[test]
    fn a_secret_is_hidden_in_yaml_and_in_a_url() {
        let spellings = ["p@ss/w0rd&''x: y", "p%40ss/w0rd%26%27x%3A%20y", "p%40ss%2Fw0rd%26%27x%3A%20y"];
        assert_eq!(spellings.map(|text| hidden("p@ss/w0rd&'x: y", text)), [MASKED; 3]);
    }

    #[test]
    fn a_diff_that_adds_a_secret_hides_what_it_removes() {
        let diffs = ["--- before\n-key=earlier\n same\n+key=********\n", "-port=1\n+port=2\n key=********\n"];
        let mut hidden = diffs.map(str::to_owned);
        hidden.iter_mut().for_each(hide_replaced_secrets);
        assert_eq!(hidden, ["--- before\n-********\n same\n+key=********\n", diffs[1]]);
    }

    #[test]
    fn a_secret_is_hidden_in_base64_wherever_it_begins() {
        let encoded = ["", "a", "ab"].map(|before| BASE64_STANDARD.encode(format!("{before}correct horse.")));
        assert_eq!(
            encoded.map(|text| hidden("correct horse", &text)),
            ["********S4=", "YW********Uu", "YWJ********Lg=="]
        );
    }

    #[test]
    fn what_a_cut_leaves_of_a_secret_is_hidden() {
        let cut = format!("a corr\u{fffd}{OUTPUT_CUT}horse b");
        assert_eq!(hidden("corréct horse", &cut), format!("a {MASKED}{OUTPUT_CUT}{MASKED} b"));
        let mut unfinished = "so far: correct h".to_owned();
        Mask::new(&[Secret("correct horse".to_owned())]).hide_in_unfinished(&mut unfinished);
        assert_eq!(unfinished, "so far: ********");
    }
}
