//! Times of the week, by the clock on the wall of one time zone.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use drover_model::Timestamp;
use jiff::tz::TimeZone;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MINUTES_A_DAY: u16 = 24 * 60;
const MINUTE: Duration = Duration::from_secs(60);

/// Such as `Mon-Thu 09:00-16:00 Europe/Berlin`. One that runs over midnight belongs to the day on which it opens.
#[derive(Clone, Debug)]
pub struct Window {
    written: String,
    /// From Monday.
    days: [bool; 7],
    /// In minutes from midnight.
    opens: u16,
    closes: u16,
    zone: TimeZone,
}

/// No window opens or closes sooner.
pub fn until_next_minute(now: Timestamp) -> Duration {
    MINUTE - Duration::from_micros(now.0.rem_euclid(MINUTE.as_micros() as i64).unsigned_abs())
}

impl Window {
    pub fn is_open(&self, at: Timestamp) -> bool {
        let local = self.local(at);
        let (day, minute) = (
            local.weekday().to_monday_zero_offset() as usize,
            local.hour() as u16 * 60 + local.minute() as u16,
        );
        match self.opens < self.closes {
            true => self.days[day] && (self.opens..self.closes).contains(&minute),
            false => {
                self.days[day] && minute >= self.opens || self.days[(day + 6) % 7] && minute < self.closes
            }
        }
    }

    /// It looks at each minute, which needs no thought about the nights when clocks change. One of those can swallow a
    /// whole window, so it looks two weeks ahead.
    pub(crate) fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let minutes = std::iter::successors(Some(now + until_next_minute(now)), |&at| Some(at + MINUTE));
        minutes.take(15 * usize::from(MINUTES_A_DAY)).find(|&at| self.is_open(at))
    }

    pub(crate) fn show(&self, at: Timestamp) -> String {
        self.local(at).strftime("%a %F %H:%M %Z").to_string()
    }

    fn local(&self, at: Timestamp) -> jiff::ZonedDateTime {
        jiff::Timestamp::from_microsecond(at.0)
            .unwrap_or(jiff::Timestamp::MAX)
            .to_zoned_datetime(self.zone.clone())
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(written: &str) -> Result<Self, String> {
        let text = written.replace('\u{2013}', "-");
        let expected = || {
            format!(
                "expected days, times and a zone, as in \"Mon-Thu 09:00-16:00 Europe/Berlin\", found {written:?}"
            )
        };
        let (rest, zone) = text
            .trim()
            .rsplit_once(char::is_whitespace)
            .filter(|(_, zone)| !zone.contains(':'))
            .ok_or_else(expected)?;
        let (days, times) =
            rest.split_at(rest.find(|character: char| character.is_ascii_digit()).ok_or_else(expected)?);
        let (opens, closes) = times.split_once('-').ok_or_else(expected)?;
        let (opens, closes) = (minutes(opens)?, minutes(closes)?);
        if opens == closes || opens == MINUTES_A_DAY {
            return Err(format!("{written:?} is never open; a whole day is 00:00-24:00"));
        }
        let zone = TimeZone::get(zone)
            .map_err(|_| format!("there is no time zone {zone:?}, or tzdata is not installed"))?;
        Ok(Self { written: written.trim().to_owned(), days: weekdays(days)?, opens, closes, zone })
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.written)
    }
}

fn minutes(time: &str) -> Result<u16, String> {
    let read = |(hour, minute): (&str, &str)| {
        let (hour, minute) =
            (hour.parse::<u8>().ok()?, minute.parse::<u8>().ok().filter(|&it| it < 60 && minute.len() == 2)?);
        Some(u16::from(hour) * 60 + u16::from(minute)).filter(|&minutes| minutes <= MINUTES_A_DAY)
    };
    time.trim()
        .split_once(':')
        .and_then(read)
        .ok_or_else(|| format!("{:?} is no time of day; write it as 09:00", time.trim()))
}

/// None stands for all.
fn weekdays(list: &str) -> Result<[bool; 7], String> {
    let day = |name: &str| {
        let name = name.trim();
        let is_it = |day: &&str| name.len() >= 3 && day.starts_with(&name.to_lowercase());
        DAYS.iter()
            .position(is_it)
            .ok_or_else(|| format!("{name:?} is no day; write Mon, Tue, Wed, Thu, Fri, Sat or Sun"))
    };
    let mut days = [list.trim().is_empty(); 7];
    for range in list.split(',').filter(|range| !range.trim().is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        (first..=first + (last + 7 - first) % 7).for_each(|day| days[day % 7] = true);
    }
    Ok(days)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(utc: &str) -> Timestamp {
        Timestamp(format!("{utc}:00Z").parse::<jiff::Timestamp>().unwrap().as_microsecond())
    }

    fn openness<const N: usize>(window: &str, times: [&str; N]) -> [bool; N] {
        times.map(|time| window.parse::<Window>().unwrap().is_open(at(time)))
    }

    #[test]
    fn a_window_over_midnight_belongs_to_the_day_on_which_it_opens() {
        let times = [
            "2026-01-02T01:00",
            "2026-01-02T21:59",
            "2026-01-02T22:00",
            "2026-01-03T01:59",
            "2026-01-03T02:00",
            "2026-01-03T23:00",
        ];
        assert_eq!(openness("Fri 22:00-02:00 UTC", times), [false, false, true, true, false, false]);
    }

    #[test]
    fn the_hour_that_spring_skips_never_opens_and_what_follows_it_does() {
        let times = ["2026-03-29T00:59", "2026-03-29T01:00", "2026-03-29T01:30"];
        assert_eq!(openness("Sun 02:30-03:30 Europe/Berlin", times), [false, true, false]);
        let swallowed: Window = "Sun 02:00-03:00 Europe/Berlin".parse().unwrap();
        assert_eq!(swallowed.next_opening(at("2026-03-22T02:00")), Some(at("2026-04-05T00:00")));
    }

    #[test]
    fn the_hour_that_autumn_repeats_is_open_both_times() {
        let times = ["2026-10-24T23:59", "2026-10-25T00:30", "2026-10-25T01:30", "2026-10-25T02:00"];
        assert_eq!(openness("Sun 02:00-03:00 Europe/Berlin", times), [false, true, true, false]);
    }

    #[test]
    fn days_are_read_as_people_write_them() {
        for text in ["Sat-Mon 9:00-17:00 UTC", " sat, Sunday,MON  09:00 \u{2013} 17:00 utc "] {
            assert_eq!(
                text.parse::<Window>().unwrap().days,
                [true, false, false, false, false, true, true],
                "{text}"
            );
        }
        assert_eq!(openness("00:00-24:00 UTC", ["2026-01-01T23:59"]), [true]);
    }

    #[test]
    fn a_wrong_window_is_refused_with_its_cause() {
        for (text, cause) in [
            ("Mon 09:00-16:00", "a zone"),
            ("Mon 09:00-16:00 Europe/Berln", "no time zone"),
            ("Mo 09:00-16:00 UTC", "no day"),
            ("Mon 09:00-25:00 UTC", "no time of day"),
            ("Mon 09:00-09:00 UTC", "never open"),
        ] {
            assert!(text.parse::<Window>().unwrap_err().contains(cause), "{text}");
        }
    }
}
