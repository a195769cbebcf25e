//! Text for a terminal. What comes from a request or a node goes through [`line`] or [`lines`] first.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use console::{Alignment, Style, measure_text_width, pad_str, strip_ansi_codes, style};
use drover_api::Time;
use indexmap::IndexMap;
use jiff::tz::TimeZone;

/// Takes out escape sequences, and spells out any other character that could move the cursor or reorder text.
pub(crate) fn lines(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in strip_ansi_codes(&text.replace("\r\n", "\n")).chars() {
        match character {
            '\n' | '\t' => safe.push(character),
            // A progress bar redraws its line this way.
            '\r' => safe.push('\n'),
            _ if is_unsafe(character) => safe.extend(character.escape_unicode()),
            _ => safe.push(character),
        }
    }
    safe
}

pub(crate) fn line(text: &str) -> String {
    lines(text).replace(['\n', '\t'], " ")
}

/// JSON escapes the controls below U+0020 by itself, but not the others.
pub(crate) fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut safe = String::new();
    for character in serde_json::to_string(value)?.chars() {
        match character {
            _ if is_unsafe(character) => safe += &format!("\\u{:04x}", u32::from(character)),
            _ => safe.push(character),
        }
    }
    Ok(safe)
}

fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The colour of a deployment's, node's or task's state.
pub(crate) fn tone(state: impl Into<&'static str>) -> Style {
    match state.into() {
        "ready" | "passed" => Style::new().green(),
        "running" => Style::new().cyan(),
        "error" => Style::new().red().bold(),
        "pending" | "waiting" | "skipped" => Style::new().dim(),
        _ => Style::new().yellow(),
    }
}

pub(crate) fn state(state: impl Into<&'static str>) -> String {
    let name = state.into();
    tone(name).apply_to(name).to_string()
}

/// Such as `1 node` or `2 nodes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Names that differ only in their last number become one, as in `web[01-40,42].example.org`.
pub(crate) fn folded(hosts: &[impl AsRef<str>]) -> String {
    let mut families = IndexMap::<_, Vec<&str>>::new();
    for host in hosts.iter().map(AsRef::as_ref) {
        let stem = host.trim_end_matches(|character: char| !character.is_ascii_digit());
        let prefix = stem.trim_end_matches(|character: char| character.is_ascii_digit());
        families.entry((prefix, &host[stem.len()..])).or_default().push(&stem[prefix.len()..]);
    }
    let follows = |one: &&str, next: &&str| {
        one.parse::<u32>().is_ok_and(|number| format!("{:01$}", u64::from(number) + 1, one.len()) == *next)
    };
    let family = |((prefix, suffix), mut numbers): ((&str, &str), Vec<&str>)| {
        numbers.sort_unstable_by_key(|number| (number.len(), *number));
        let ranges = numbers.chunk_by(follows).map(|run| {
            if run.len() > 1 { format!("{}-{}", run[0], run[run.len() - 1]) } else { run[0].to_owned() }
        });
        let ranges = Vec::from_iter(ranges).join(",");
        if numbers.len() > 1 {
            format!("{prefix}[{ranges}]{suffix}")
        } else {
            format!("{prefix}{ranges}{suffix}")
        }
    };
    Vec::from_iter(families.into_iter().map(family)).join(", ")
}

/// Like `println!`, which panics when a reader such as `head` has had enough.
pub(crate) fn print(lines: impl Display) -> io::Result<()> {
    let printed = io::stdout().write_all(format!("{lines}\n").as_bytes());
    printed.or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// On standard error.
pub(crate) fn complain(error: impl Display) {
    eprintln!("drover: {}", lines(&error.to_string()));
}

pub(crate) fn duration(span: Duration) -> String {
    match span.as_secs() {
        0 => format!("{}ms", span.as_millis()),
        seconds @ 1..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// Up to now, if there is no end. Empty if there is no start.
pub(crate) fn elapsed(start: Option<Time>, end: Option<Time>) -> String {
    let end = end.map_or_else(jiff::Timestamp::now, |end| end.0);
    start.map_or_else(String::new, |start| {
        duration(end.duration_since(start.0).try_into().unwrap_or_default())
    })
}

pub(crate) fn moment(time: Time) -> String {
    time.0.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

/// Left-aligned columns under dim headings. Cells may be styled.
pub(crate) fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let headings = headings.map(|heading| style(heading).dim().to_string());
    columns(std::iter::once(headings).chain(rows).collect())
}

pub(crate) fn columns<const N: usize>(rows: Vec<[String; N]>) -> String {
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let render = |row: &[String; N]| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(render).collect::<Vec<_>>().join("\n")
}

/// As much of a failed task's output as is shown unasked.
pub(crate) fn end_of_output(output: &str) -> &str {
    drover_model::text::tail(output, 15, 4096)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_reaches_the_terminal() {
        assert_eq!(lines("\x1b[31mred\x1b[0m\r\n50%\r100%\x07"), "red\n50%\n100%\\u{7}");
        assert_eq!(line("a\nb\u{202e}é"), "a b\\u{202e}é");
        let everything: String =
            ('\0'..='\u{ff}').flat_map(|character| ['\x1b', character, character]).collect();
        assert!(!line(&everything).contains(char::is_control));
    }

    #[test]
    fn json_keeps_its_meaning_without_control_characters() {
        let text = "\x1b[2J\u{9b}2J\x7f";
        let printed = json(&text).unwrap();
        assert!(!printed.contains(char::is_control));
        assert_eq!(serde_json::from_str::<String>(&printed).unwrap(), text);
    }

    #[test]
    fn columns_line_up_whatever_their_style_or_script() {
        let red = style("ab").red().force_styling(true).to_string();
        let table = columns(vec![[red, "1".into()], ["日本".into(), "2".into()]]);
        assert_eq!(strip_ansi_codes(&table), "ab    1\n日本  2");
    }

    #[test]
    fn names_fold_into_ranges_and_keep_their_zeros() {
        let hosts = ["web09", "web10", "web08", "web12", "db", "n9.lan", "n10.lan", "n010.lan", "lb1"];
        assert_eq!(folded(&hosts), "web[08-10,12], db, n[9-10,010].lan, lb1");
    }

    #[test]
    fn durations_show_their_two_largest_units() {
        let shown = [999, 1000, 61_000, 7_380_000].map(|millis| duration(Duration::from_millis(millis)));
        assert_eq!(shown, ["999ms", "1s", "1m01s", "2h03m"]);
    }
}
