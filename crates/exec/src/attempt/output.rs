//! Fetches what a script printed, and takes it apart.

use std::time::{Duration, Instant};

use crate::link::{Broken, END_OF_OUTPUT, Link, NUDGE, PATIENCE};

/// Starts the lines with which a task type's script reports to it. `helpers.sh` prints them.
const REPORT: &str = "\x1edrover ";
const CUT: &str = "\n[... output cut ...]\n";
/// How long the last bytes may take from the command to its file. A full disk can keep them from ever arriving.
const SETTLING: Duration = Duration::from_secs(3);

/// The keys and values that a script reported, in order.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Report(Vec<(String, String)>);

impl Report {
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last()
    }

    pub(crate) fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }
}

/// One stream of a script, capped. With `may_grow`, it waits for the end of the command's own output.
pub(crate) async fn fetch(
    link: &Link,
    id: &str,
    stream: &str,
    may_grow: bool,
    cap: usize,
) -> Result<(String, Report), Broken> {
    let (began, ending) = (Instant::now(), format!("{END_OF_OUTPUT}{id}\n"));
    loop {
        let printed = without_nudges(&link.ask(&format!("show {id} {stream}"), PATIENCE).await?.printed);
        let text = String::from_utf8_lossy(&printed);
        match text.split_once(&ending) {
            Some((own, _from_children)) => return Ok(digest(own, cap)),
            None if !may_grow || began.elapsed() > SETTLING => return Ok(digest(&text, cap)),
            None => tokio::time::sleep(began.elapsed()).await,
        }
    }
}

/// On bytes, because a nudge can land in the middle of a character.
fn without_nudges(mut printed: &[u8]) -> Vec<u8> {
    let (nudge, mut own) = (format!("{NUDGE}\n"), Vec::new());
    while let Some(at) = memchr::memmem::find(printed, nudge.as_bytes()) {
        own.extend(&printed[..at]);
        printed = &printed[at + nudge.len()..];
    }
    own.extend(printed);
    own
}

fn digest(printed: &str, cap: usize) -> (String, Report) {
    let mut pieces = printed.split(REPORT);
    let mut text = pieces.next().unwrap_or_default().to_owned();
    let mut report = Report::default();
    for piece in pieces {
        let (entry, rest) = piece.split_once("\x1e\n").unwrap_or(("", piece));
        report.0.extend(entry.split_once(' ').map(|(key, value)| (key.to_owned(), value.to_owned())));
        text.push_str(rest);
    }
    // PostgreSQL's text cannot hold a NUL.
    (capped(text.replace('\0', ""), cap), report)
}

pub(crate) fn capped(text: String, cap: usize) -> String {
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
        let (text, report) = digest("one\0\x1edrover cause two\nlines\x1e\nthree", 99);
        assert_eq!((text.as_str(), report.get("cause")), ("onethree", Some("two\nlines")));
    }

    #[test]
    fn a_cap_keeps_the_head_and_the_tail_in_whole_characters() {
        let text = format!("aé{}éz", "é".repeat(99));
        assert_eq!(capped(text, CUT.len() + 8), format!("aé{CUT}éz"));
    }
}
