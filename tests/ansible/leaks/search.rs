//! Looks for planted text in whatever comes out, however it is encoded.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Who could read something. Each is nearer to the disk, and so may have less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    /// What the API tells an operator.
    Operator,
    /// The API under the other roles, and reports, webhooks, logs and terminals.
    Shown,
    /// Databases, folders and nodes.
    Stored,
}

pub(super) struct Planted {
    pub(super) way_in: &'static str,
    pub(super) text: &'static str,
    /// From here on it must not be found.
    pub(super) barred_from: Reach,
}

pub(super) struct Search {
    spellings: Vec<(&'static Planted, &'static str, Vec<u8>)>,
    pub(super) leaks: BTreeSet<String>,
    /// The ways in of what was found where it may be, which shows that the search sees something.
    pub(super) seen: BTreeSet<&'static str>,
}

impl Search {
    pub(super) fn new(planted: &'static [Planted]) -> Self {
        let spell = |planted: &'static Planted| {
            spellings(planted.text).into_iter().map(move |(how, text)| (planted, how, text.into_bytes()))
        };
        let (leaks, seen) = Default::default();
        Self { spellings: planted.iter().flat_map(spell).collect(), leaks, seen }
    }

    pub(super) fn look(&mut self, reach: Reach, place: &str, content: impl AsRef<[u8]>) {
        let found = self.find(content.as_ref());
        for (planted, how) in found {
            if reach >= planted.barred_from {
                self.leaks.insert(format!("{place} has {} {how}", planted.way_in));
            } else {
                self.seen.insert(planted.way_in);
            }
        }
    }

    pub(super) fn find(&self, content: &[u8]) -> Vec<(&'static Planted, &'static str)> {
        let found = self.spellings.iter().filter(|(.., text)| memchr::memmem::find(content, text).is_some());
        found.map(|&(planted, how, _)| (planted, how)).collect()
    }

    /// A dump has bytes in hexadecimal, and many of them are compressed.
    pub(super) fn look_in_dump(&mut self, place: &str, dump: &str) {
        self.look(Reach::Stored, place, dump);
        for bytes in
            dump.split(|c: char| !c.is_ascii_hexdigit()).filter_map(|digits| hex::decode(digits).ok())
        {
            let block = lz4_flex::block::uncompressed_size(&bytes).ok().filter(|(size, _)| *size < 1 << 26);
            if let Some(Ok(content)) = block.map(|(size, block)| lz4_flex::decompress(block, size)) {
                self.look(Reach::Stored, &format!("a compressed value of {place}"), content);
            }
            self.look(Reach::Stored, &format!("a value of {place}"), bytes);
        }
    }
}

fn spellings(text: &str) -> Vec<(&'static str, String)> {
    let mut spellings = vec![
        ("in clear", text.to_owned()),
        ("in hexadecimal", hex::encode(text)),
        ("in hexadecimal", hex::encode_upper(text)),
        ("as a digest", hex::encode(Sha256::digest(text))),
    ];
    for before in 0..3 {
        // The first and the last group of digits depend on what stands around the text.
        let digits = BASE64_STANDARD.encode(" ".repeat(before) + text);
        spellings.push(("in Base64", digits[4..digits.len() - 4].to_owned()));
    }
    let mut escaped = BTreeSet::from([text.to_owned()]);
    // The API's JSON may hold a result's JSON, which may hold a module's.
    for _depth in 0..3 {
        escaped = escaped.iter().flat_map(|text| [in_json(text), in_ascii(&in_json(text))]).collect();
        spellings.extend(escaped.iter().filter(|it| *it != text).map(|it| ("in JSON's escapes", it.clone())));
    }
    spellings
}

fn in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn in_ascii(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_ascii() { c.to_string() } else { format!("\\u{:04x}", u32::from(c)) })
        .collect()
}
