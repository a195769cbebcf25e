//! The flags that say on which terms a deployment is asked for.

use std::path::Path;
use std::process::{Command, Stdio};

use clap::Args;
use drover_api::Time;
use drover_model::{Labels, Terms, read_label};
use jiff::tz::TimeZone;

#[derive(Debug, Args)]
pub(crate) struct TermFlags {
    /// Why, for the record
    #[arg(long)]
    pub(crate) reason: Option<String>,
    /// A label, such as version=1.4. `drover fleet` shows it for each host that ends ready
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = read_label)]
    labels: Vec<(String, String)>,
    /// Begin no sooner: 2027-01-31T22:00+01:00, a local `2027-01-31 22:00` or 22:00, or a span such as 2h
    #[arg(long, value_name = "TIME", value_parser = future)]
    at: Option<Time>,
    /// Let no host begin later, and end in error if one is left
    #[arg(long, value_name = "TIME", value_parser = future)]
    not_after: Option<Time>,
    /// Pass this guard, which is recorded and shown
    #[arg(long = "override", value_name = "GUARD", requires = "reason")]
    overrides: Vec<String>,
    /// Count as the repair of each broken host that this works on and ends ready, whatever has broken it
    #[arg(long)]
    repair: bool,
}

impl TermFlags {
    /// With the labels of the git checkout that has `file`, if one does.
    pub(crate) fn terms(&self, file: Option<&Path>) -> Terms {
        warn_of_overrides(&self.overrides);
        Terms {
            labels: file.and_then(git_labels).into_iter().flatten().chain(self.labels.clone()).collect(),
            at: self.at.map(Into::into),
            not_after: self.not_after.map(Into::into),
            overrides: self.overrides.clone(),
            repairs: self.repair,
            ..Terms::default()
        }
    }
}

pub(crate) fn warn_of_overrides(guards: &[String]) {
    for guard in guards {
        eprintln!(
            "{} this OVERRIDES the guard {}, and that is recorded",
            console::style("warning:").red().for_stderr(),
            crate::text::line(guard)
        );
    }
}

fn git_labels(file: &Path) -> Option<Labels> {
    let folder = std::path::absolute(file).ok()?.parent()?.to_owned();
    let status = ["--no-optional-locks", "status", "--porcelain=v2", "--branch", "--no-ahead-behind"];
    let output = Command::new("git").args(status).current_dir(folder).stdin(Stdio::null()).output().ok()?;
    let status = String::from_utf8_lossy(&output.stdout);
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))
        .filter(|commit| *commit != "(initial)")?;
    let is_clean = status.lines().all(|line| line.starts_with('#'));
    Some(Labels::from([
        ("git.commit".to_owned(), commit.to_owned()),
        ("git.clean".to_owned(), is_clean.to_string()),
    ]))
}

pub(crate) fn future(text: &str) -> Result<Time, String> {
    moment(text, jiff::ZonedDateTime::now(), 1)
}

pub(crate) fn past(text: &str) -> Result<Time, String> {
    moment(text, jiff::ZonedDateTime::now(), -1)
}

/// A span, and a time of day, count from `now` in the `direction` of 1 or -1.
fn moment(text: &str, now: jiff::ZonedDateTime, direction: i64) -> Result<Time, String> {
    let (text, zone): (_, &TimeZone) = (text.trim(), now.time_zone());
    let local = |civil: jiff::civil::DateTime| {
        let moment = zone.to_ambiguous_timestamp(civil).unambiguous();
        moment
            .map(Time)
            .map_err(|_| format!("the clocks change around {civil}, so add its offset, as in +01:00"))
    };
    let later = |span: jiff::Span| {
        span.checked_mul(direction).and_then(|span| now.checked_add(span)).map_err(|error| error.to_string())
    };
    if let Ok(exact) = text.parse() {
        Ok(Time(exact))
    } else if let Ok(civil) = text.parse() {
        local(civil)
    } else if let Ok(time) = jiff::civil::Time::strptime("%H:%M", text) {
        let is_today = (time > now.time()) == (direction > 0);
        local(later(jiff::Span::new().days(i64::from(!is_today)))?.date().to_datetime(time))
    } else {
        let span = text.parse().map_err(
            |_| "expected a time such as 2027-01-31T22:00+01:00 or 22:00, or a span such as 2h or 7d",
        )?;
        later(span).map(|moment| Time(moment.timestamp()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_are_read_as_people_type_them_and_an_ambiguous_one_is_refused() {
        let read = |text, direction| {
            super::moment(text, "2026-10-24T12:00+02:00[Europe/Berlin]".parse().unwrap(), direction)
                .map(|time| time.0.to_string())
        };
        for (text, direction, utc) in [
            ("2026-12-01T22:00Z", 1, "2026-12-01T22:00:00Z"),
            ("2026-12-01 22:00", 1, "2026-12-01T21:00:00Z"),
            ("9:30", 1, "2026-10-25T08:30:00Z"),
            ("90m", 1, "2026-10-24T11:30:00Z"),
            ("7d", -1, "2026-10-17T10:00:00Z"),
        ] {
            assert_eq!(read(text, direction).as_deref(), Ok(utc), "{text}");
        }
        assert!(read("02:30", 1).unwrap_err().contains("clocks change"));
    }
}
