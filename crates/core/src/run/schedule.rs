//! When a project's schedule fires.
//!
//! Left to itself, EventBridge Scheduler counts a rate from the moment of the deployment, and fires at once.

use jiff::civil::{DateTime, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// A Monday, so that `rate(7 days)` fires as a week begins.
const ORIGIN: DateTime = date(2024, 1, 1).at(0, 0, 0, 0);
/// Scheduler refuses a start that is over five minutes past when the deployment gets to it.
const DEPLOYING: SignedDuration = SignedDuration::from_mins(15);
const HOUR: i64 = 60;
const DAY: i64 = 24 * HOUR;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Timing {
    pub expression: String,
    pub start: Option<Timestamp>,
}

impl Timing {
    /// A rate counts from midnight in `zone`.
    pub fn of(schedule: &str, zone: &TimeZone, now: Timestamp) -> Self {
        let cron =
            |minute: &str, hour: &str| Self { expression: format!("cron({minute} {hour} * * ? *)"), start: None };
        match rate_in_minutes(schedule) {
            None => Self { expression: schedule.to_owned(), start: None },
            Some(DAY) => cron("0", "0"),
            Some(minutes) if minutes < HOUR && HOUR % minutes == 0 => cron(&format!("0/{minutes}"), "*"),
            Some(minutes) if minutes % HOUR == 0 && DAY % minutes == 0 => cron("0", &format!("0/{}", minutes / HOUR)),
            Some(minutes) => {
                let next = |origin: Timestamp| {
                    let periods = origin.duration_until(now + DEPLOYING).as_mins() / minutes + 1;
                    origin.checked_add(SignedDuration::from_mins(periods * minutes))
                };
                let unit = |(length, name): (i64, &str)| {
                    (minutes % length == 0).then(|| format!("rate({} {name})", minutes / length))
                };
                let expression =
                    [(DAY, "days"), (HOUR, "hours"), (1, "minutes")].into_iter().find_map(unit).unwrap_or_default();
                Self { expression, start: zone.to_timestamp(ORIGIN).and_then(next).ok() }
            }
        }
    }
}

/// Nothing if it is no rate.
pub fn rate_in_minutes(schedule: &str) -> Option<i64> {
    let (count, unit) = schedule.strip_prefix("rate(")?.strip_suffix(')')?.trim().split_once(char::is_whitespace)?;
    let unit = [("minute", 1), ("hour", HOUR), ("day", DAY)]
        .into_iter()
        .find(|(name, _)| *name == unit.trim().trim_end_matches('s'))?;
    Some(i64::from(count.parse::<u32>().ok().filter(|count| *count > 0)?) * unit.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_counts_from_midnight_and_never_fires_during_the_deployment() {
        let (zone, now) = (TimeZone::get("Asia/Tokyo").unwrap(), "2026-01-07T10:00+09:00".parse().unwrap());
        for (schedule, expression, start) in [
            ("cron(0 2 * * ? *)", "cron(0 2 * * ? *)", None),
            ("rate(1 day)", "cron(0 0 * * ? *)", None),
            ("rate(24 hours)", "cron(0 0 * * ? *)", None),
            ("rate(1 hour)", "cron(0 0/1 * * ? *)", None),
            ("rate(15 minutes)", "cron(0/15 * * * ? *)", None),
            ("rate(90 minutes)", "rate(90 minutes)", Some("2026-01-07T10:30+09:00")),
            ("rate(7 days)", "rate(7 days)", Some("2026-01-12T00:00+09:00")),
        ] {
            let expected = Timing { expression: expression.into(), start: start.map(|start| start.parse().unwrap()) };
            assert_eq!(Timing::of(schedule, &zone, now), expected);
        }
    }
}
