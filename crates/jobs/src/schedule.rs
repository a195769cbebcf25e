//! When a job is due.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use drover_inventory::SourceError;
use drover_inventory::yaml::Node;
use drover_model::Timestamp;
use jiff::tz::TimeZone;

use crate::fields::Fields;

const MICROS: i64 = 1_000_000;
const MAX_SECONDS: i64 = 10 * 366 * 24 * 3600;
const USUAL_LATENESS: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Schedule {
    /// In words. It changes whenever the due times do.
    pub definition: String,
    /// How long after a due time its deployment may still begin.
    pub lateness: Duration,
    rule: Rule,
}

#[derive(Clone, Debug)]
enum Rule {
    Cron(Box<Cron>, TimeZone),
    /// In microseconds, counted from the epoch.
    Every(i64),
}

impl Schedule {
    pub(crate) fn read(node: &Node) -> Result<Self, SourceError> {
        let fields = Fields::of(node, "a schedule", &["cron", "zone", "every", "late_seconds"])?;
        let seconds = |key| match fields.number(key)? {
            Some(..=0 | MAX_SECONDS..) => {
                Err(fields.wrong(key, "must be a number of seconds, from 1 to ten years"))
            }
            seconds => Ok(seconds),
        };
        let lateness =
            seconds("late_seconds")?.map_or(USUAL_LATENESS, |it| Duration::from_secs(it.unsigned_abs()));
        let (definition, rule) = match (fields.text("cron")?, fields.text("zone")?, seconds("every")?) {
            (None, None, Some(every)) => (format!("every {every} s"), Rule::Every(every * MICROS)),
            (Some(text), Some(zone), None) => {
                let parser =
                    CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
                let cron = parser.parse(&text).map_err(|error| {
                    fields.wrong(
                        "cron",
                        format_args!("must be a minute, an hour, a day, a month and a weekday: {error}"),
                    )
                })?;
                let found = TimeZone::get(&zone)
                    .map_err(|_| fields.wrong("zone", "must be a time zone such as Europe/Berlin or UTC"))?;
                (format!("{} {zone}", text.trim()), Rule::Cron(Box::new(cron), found))
            }
            _ => return Err(SourceError::at(node.at, "expected either `cron` and `zone`, or `every`")),
        };
        let schedule = Self { definition, lateness, rule };
        match schedule.next_after(Timestamp(0)) {
            Some(_) => Ok(schedule),
            None => Err(fields.wrong("cron", "names a day that never comes")),
        }
    }

    /// As in cron, a fixed time of day that the clocks leave out is due when they have jumped, and one that they show twice
    /// is due once.
    pub fn next_after(&self, moment: Timestamp) -> Option<Timestamp> {
        match &self.rule {
            Rule::Every(period) => Some(Timestamp((moment.0.div_euclid(*period) + 1) * period)),
            Rule::Cron(cron, zone) => {
                let second = jiff::Timestamp::from_second(moment.0.div_euclid(MICROS)).ok()?;
                let next = cron.find_next_occurrence(&second.to_zoned_datetime(zone.clone()), false).ok()?;
                Some(Timestamp(next.timestamp().as_microsecond()))
            }
        }
    }

    /// The latest due time after `settled` that has come by `now`. It takes few steps, however many have passed.
    pub fn latest(&self, settled: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let has_come = |after: i64| self.next_after(Timestamp(after)).filter(|due| *due <= now);
        let (mut latest, mut too_late) = (has_come(settled.0)?, now.0);
        while let Some(later) = has_come(latest.0) {
            let middle = later.0.midpoint(too_late);
            match has_come(middle) {
                Some(due) => latest = due,
                None => (latest, too_late) = (later, middle),
            }
        }
        Some(latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(text: &str) -> Schedule {
        Schedule::read(&drover_inventory::yaml::parse(text).unwrap()).unwrap()
    }

    fn at(text: &str) -> Timestamp {
        Timestamp(text.parse::<jiff::Timestamp>().unwrap().as_microsecond())
    }

    fn due_times(cron: &str, from: &str) -> Vec<String> {
        let schedule = schedule(&format!("{{cron: '{cron}', zone: Europe/Berlin}}"));
        let all = std::iter::successors(Some(at(from)), |&due| schedule.next_after(due));
        all.skip(1).take(3).map(|due| due.to_string()[5..16].to_owned()).collect()
    }

    #[test]
    fn a_time_of_day_is_due_once_in_the_nights_when_clocks_change() {
        assert_eq!(
            due_times("30 2 * * *", "2027-03-27T00:00Z"),
            ["03-27T01:30", "03-28T01:00", "03-29T00:30"]
        );
        assert_eq!(
            due_times("30 2 * * *", "2027-10-30T00:00Z"),
            ["10-30T00:30", "10-31T00:30", "11-01T01:30"]
        );
        assert_eq!(
            due_times("30 2 * * *", "2027-10-31T01:10Z")[0],
            "11-01T01:30",
            "asked in the second hour"
        );
    }

    #[test]
    fn an_hourly_schedule_keeps_its_pace_in_those_nights() {
        assert_eq!(
            due_times("0 * * * *", "2027-03-27T23:30Z"),
            ["03-28T00:00", "03-28T01:00", "03-28T02:00"]
        );
        assert_eq!(
            due_times("0 * * * *", "2027-10-30T23:30Z"),
            ["10-31T00:00", "10-31T01:00", "10-31T02:00"]
        );
    }

    #[test]
    fn the_latest_due_time_is_found_after_any_gap() {
        let (long_ago, now) = (at("2001-01-01T00:00Z"), at("2027-06-01T12:00:07.5Z"));
        assert_eq!(schedule("{every: 2}").latest(long_ago, now), Some(at("2027-06-01T12:00:06Z")));
        let nightly = schedule("{cron: '0 3 * * *', zone: UTC}");
        assert_eq!(nightly.latest(long_ago, now), Some(at("2027-06-01T03:00Z")));
        assert_eq!(nightly.latest(at("2027-06-01T03:00Z"), now), None);
    }
}
