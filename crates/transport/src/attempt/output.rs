//! Fetches what a script printed, and takes it apart.

use std::time::{Duration, Instant};

use drover_model::text::{self, OUTPUT_CUT as CUT};
use memchr::memmem;

use crate::link::{Broken, END_OF_OUTPUT, Link, PATIENCE};

/// Starts the lines with which a task type's script reports to it. `helpers.sh` prints them.
const REPORT: &str = "\x1edrover ";
/// How long the last bytes may take from the command to its file. A full disk can keep them from ever arriving.
const SETTLING: Duration = Duration::from_secs(3);

/// The keys and values that a script reported, in order.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Report(Vec<(String, String)>);

impl Report {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last()
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// What a script printed to one stream, as its node has kept it.
#[derive(Default)]
pub struct Stream {
    pub text: String,
    pub report: Report,
    /// It lacks the mark that follows the command's own output, so the node may not have stored all of that.
    pub(crate) lacks_end: bool,
    bytes: usize,
    /// Where the node's mark for a cut stands, if the text has one. The command may have printed it itself.
    cut_at: Option<usize>,
}

impl Stream {
    /// A node cuts a stream after half of the cap.
    pub(crate) fn is_longer_than(&self, cap: usize) -> bool {
        self.bytes > cap || self.cut_at == Some(cap.div_ceil(2))
    }
}

/// With `may_grow`, it waits for the end of the command's own output.
pub async fn fetch(link: &Link, id: &str, stream: &str, may_grow: bool) -> Result<Stream, Broken> {
    Ok(fetch_up_to(None, link, id, stream, may_grow).await?.unwrap_or_default())
}

/// None if the stream has more than `most` bytes.
pub(crate) async fn fetch_up_to(
    most: Option<usize>,
    link: &Link,
    id: &str,
    stream: &str,
    may_grow: bool,
) -> Result<Option<Stream>, Broken> {
    let (began, ending) = (Instant::now(), format!("{END_OF_OUTPUT}{id}\n"));
    let call = format!("show {id} {stream} {}", most.map(|most| most.to_string()).unwrap_or_default());
    loop {
        let printed = link.ask(call.trim_end(), PATIENCE).await?.printed;
        let is_longer = most.is_some_and(|most| printed.len() >= most);
        let printed = if id.contains('@') { printed } else { without_nudges(&printed) };
        match memmem::find(&printed, ending.as_bytes()) {
            Some(end) => return Ok(Some(digest(&printed[..end]))),
            None if is_longer => return Ok(None),
            None if !may_grow || began.elapsed() > SETTLING => {
                return Ok(Some(Stream { lacks_end: id.contains('@'), ..digest(&printed) }));
            }
            None => tokio::time::sleep(began.elapsed()).await,
        }
    }
}

/// A record of format 1 may have these lines anywhere in its output, even in the middle of a character.
fn without_nudges(mut printed: &[u8]) -> Vec<u8> {
    let (nudge, mut own) = (b"\x1enudge\n", Vec::new());
    while let Some(at) = memmem::find(printed, nudge) {
        own.extend(&printed[..at]);
        printed = &printed[at + nudge.len()..];
    }
    own.extend(printed);
    own
}

pub fn digest(printed: &[u8]) -> Stream {
    let mut text = text::from_bytes(printed);
    let reporting = text.split_off(text.find(REPORT).unwrap_or(text.len()));
    let mut report = Report::default();
    for piece in reporting.split(REPORT).skip(1) {
        let (entry, rest) = piece.split_once("\x1e\n").unwrap_or(("", piece));
        report.0.extend(entry.split_once(' ').map(|(key, value)| (key.to_owned(), value.to_owned())));
        text.push_str(rest);
    }
    Stream {
        text,
        report,
        lacks_end: false,
        bytes: printed.len(),
        cut_at: memmem::find(printed, CUT.as_bytes()),
    }
}

/// Output as it is stored for people to read: its head and its tail, if it is long.
pub fn displayed(printed: &str, cap: usize) -> String {
    let text = text::legible(printed);
    if text.len() <= cap {
        return text;
    }
    let half = cap.saturating_sub(CUT.len()) / 2;
    let (head, tail) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    [&text[..head], CUT, &text[tail..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_taken_out_of_the_output() {
        let Stream { text, report, .. } = digest(b"one\0\x1edrover cause two\nlines\x1e\nthree");
        assert_eq!((text.as_str(), report.get("cause")), ("one\0three", Some("two\nlines")));
    }

    #[test]
    fn a_cap_keeps_the_head_and_the_tail_in_whole_characters() {
        let text = format!("aé{}éz", "é".repeat(99));
        assert_eq!(displayed(&text, CUT.len() + 8), format!("aé{CUT}éz"));
    }
}
