//! Watermarks, and the rows that they put in scope.
//!
//! Each cursor column has a mark of its own. A mark never passes the highest value seen, the
//! source's clock or the start of its oldest open transaction. The lookback is taken off when a
//! mark is used, so a longer lookback takes effect at once.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Serialize};

use crate::name::Ident;
use crate::serde_as_text;
use crate::shape::{Column, Shape};
use crate::types::ColumnType;

const DEFAULT_TIME_LOOKBACK: SignedDuration = SignedDuration::from_mins(10);
const DEFAULT_ID_LOOKBACK: u64 = 1000;
/// Covers stamps cut to whole seconds, and a transaction too young to be listed yet.
const CLOCK_MARGIN: SignedDuration = SignedDuration::from_secs(1);
/// No zone sets its clocks back by more.
const LONGEST_CLOCK_CHANGE: SignedDuration = SignedDuration::from_hours(3);

pub fn can_follow(column_type: ColumnType) -> bool {
    column_type.is_time() || column_type.is_integer()
}

/// A length of cursor: a time such as `10m`, or a count of ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lookback {
    Time(SignedDuration),
    Ids(u64),
}

impl FromStr for Lookback {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if let Ok(ids) = text.parse() {
            return Ok(Self::Ids(ids));
        }
        let duration = text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        match duration {
            Ok(duration) if !duration.is_negative() => Ok(Self::Time(duration)),
            _ => Err(format!("`{text}` is not a length. Write a time such as 30s, 10m, 6h or 2d, or a count of ids")),
        }
    }
}

impl Display for Lookback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time(duration) => write!(f, "{duration:#}"),
            Self::Ids(count) => write!(f, "{count}"),
        }
    }
}

serde_as_text!(Lookback);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CursorValue {
    Instant(Timestamp),
    Civil(DateTime),
    Date(Date),
    Integer(i128),
}

impl CursorValue {
    /// Reads a value as a source prints it in UTC.
    pub fn parse(column_type: ColumnType, text: &str) -> Option<Self> {
        match column_type {
            ColumnType::Timestamptz => {
                let civil: DateTime = text.trim_end_matches("+00").parse().ok()?;
                TimeZone::UTC.to_timestamp(civil).ok().map(Self::Instant)
            }
            ColumnType::Timestamp => text.parse().ok().map(Self::Civil),
            ColumnType::Date => text.parse().ok().map(Self::Date),
            _ => text.parse().ok().map(Self::Integer),
        }
    }

    /// The lowest value that a column can be stamped with from `instant` on. Nothing for ids.
    pub fn lowest_from(column_type: ColumnType, instant: Timestamp, zones: &[TimeZone]) -> Option<Self> {
        // Just before clocks go back, later rows will carry earlier stamps.
        let later = instant.checked_add(LONGEST_CLOCK_CHANGE).ok()?;
        let offsets = zones.iter().flat_map(|zone| [zone.to_offset(instant), zone.to_offset(later)]);
        Self::on_clock(column_type, instant, offsets.min()?.to_datetime(instant))
    }

    pub fn on_clock(column_type: ColumnType, instant: Timestamp, civil: DateTime) -> Option<Self> {
        match column_type {
            ColumnType::Timestamptz => Some(Self::Instant(instant)),
            ColumnType::Timestamp => Some(Self::Civil(civil)),
            ColumnType::Date => Some(Self::Date(civil.date())),
            _ => None,
        }
    }

    /// Nothing if that falls before the calendar that sources and Redshift share.
    fn less(self, lookback: Option<Lookback>) -> Option<Self> {
        let (time, ids) = match lookback {
            Some(Lookback::Time(time)) => (time, DEFAULT_ID_LOOKBACK),
            Some(Lookback::Ids(0)) => (SignedDuration::ZERO, 0),
            Some(Lookback::Ids(ids)) => (DEFAULT_TIME_LOOKBACK, ids),
            None => (DEFAULT_TIME_LOOKBACK, DEFAULT_ID_LOOKBACK),
        };
        let earlier = |civil: DateTime| civil.checked_sub(time).ok().filter(|civil| civil.year() > 0);
        Some(match self {
            Self::Instant(instant) => {
                Self::Instant(TimeZone::UTC.to_timestamp(earlier(TimeZone::UTC.to_datetime(instant))?).ok()?)
            }
            Self::Civil(civil) => Self::Civil(earlier(civil)?),
            Self::Date(date) => Self::Date(earlier(date.into())?.date()),
            Self::Integer(id) => Self::Integer(id.saturating_sub(ids.into())),
        })
    }

    /// The lowest value that a row written after this one's can have.
    fn after(self) -> Self {
        const TICK: SignedDuration = SignedDuration::from_micros(1);
        match self {
            Self::Instant(instant) => Self::Instant(instant.checked_add(TICK).unwrap_or(instant)),
            Self::Civil(civil) => Self::Civil(civil.saturating_add(TICK)),
            Self::Date(_) => self,
            Self::Integer(id) => Self::Integer(id.saturating_add(1)),
        }
    }

    /// The type of column that holds such values.
    pub fn column_type(self) -> ColumnType {
        match self {
            Self::Instant(_) => ColumnType::Timestamptz,
            Self::Civil(_) => ColumnType::Timestamp,
            Self::Date(_) => ColumnType::Date,
            Self::Integer(_) => ColumnType::BigInt,
        }
    }

    /// As a literal that PostgreSQL and Redshift both read.
    pub fn sql(self) -> String {
        match self {
            Self::Integer(id) => id.to_string(),
            Self::Instant(_) => format!("'{self}+00'"),
            Self::Civil(_) | Self::Date(_) => format!("'{self}'"),
        }
    }
}

/// Instants are shown in UTC, without a zone.
impl Display for CursorValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PATTERN: &str = "%Y-%m-%d %H:%M:%S%.6f";
        match self {
            Self::Instant(instant) => write!(f, "{}", instant.strftime(PATTERN)),
            Self::Civil(civil) => write!(f, "{}", civil.strftime(PATTERN)),
            Self::Date(date) => write!(f, "{date}"),
            Self::Integer(id) => write!(f, "{id}"),
        }
    }
}

/// The mark of each cursor column. `None` until the column has held a value.
pub type Watermark = BTreeMap<Ident, Option<CursorValue>>;

/// What the source says about time, before any row is read.
#[derive(Debug, Clone)]
pub struct Horizon {
    pub clock: Timestamp,
    pub oldest_transaction: Option<Timestamp>,
    /// Why some open transactions may be unseen, and what to do about it.
    pub blind_spot: Option<String>,
    pub server_zone: TimeZone,
}

impl Horizon {
    /// The zones that zone-less stamps may be in. Unless told, both usual ones are allowed for.
    pub fn zones(&self, configured: Option<&TimeZone>) -> Vec<TimeZone> {
        configured.map_or_else(|| vec![self.server_zone.clone(), TimeZone::UTC], |zone| vec![zone.clone()])
    }

    /// The next mark of a column, given the highest value found that is not in the future.
    pub fn advance(
        &self,
        column_type: ColumnType,
        zones: &[TimeZone],
        old: Option<CursorValue>,
        highest: Option<CursorValue>,
    ) -> Option<CursorValue> {
        if !column_type.is_time() {
            return old.max(highest);
        }
        let settled =
            self.oldest_transaction.map_or(self.clock, |start| start.min(self.clock)).checked_sub(CLOCK_MARGIN).ok();
        old.max(highest.min(settled.and_then(|instant| CursorValue::lowest_from(column_type, instant, zones))))
    }
}

/// The values of one cursor column from `from` up to, but without, `until`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CursorRange {
    pub column: usize,
    pub from: Option<CursorValue>,
    pub until: Option<CursorValue>,
}

/// Which rows a batch reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    Whole,
    /// Rows in any of the ranges and, if `unstamped`, rows whose every cursor is NULL.
    Ranges {
        ranges: Vec<CursorRange>,
        unstamped: bool,
    },
    Except(Box<Scope>),
}

impl Scope {
    pub const NOTHING: Self = Self::Ranges { ranges: Vec::new(), unstamped: false };

    /// What has changed since `watermark`: everything, if it lacks one of the cursors.
    pub fn since(shape: &Shape, watermark: &Watermark, lookback: Option<Lookback>) -> Self {
        Self::from_marks(shape, watermark, |mark| mark.less(lookback))
    }

    /// As [`Scope::since`], without the rows at or before the marks.
    pub fn beyond(shape: &Shape, watermark: &Watermark) -> Self {
        Self::from_marks(shape, watermark, |mark| Some(mark.after()))
    }

    fn from_marks(shape: &Shape, watermark: &Watermark, start: impl Fn(CursorValue) -> Option<CursorValue>) -> Self {
        let range = |&column: &usize| {
            let mark = watermark.get(&shape.columns[column].name)?;
            Some(CursorRange { column, from: mark.and_then(&start), until: None })
        };
        match shape.cursor.iter().map(range).collect::<Option<Vec<_>>>() {
            Some(ranges) if !ranges.is_empty() => {
                Self::Ranges { ranges, unstamped: shape.at(&shape.cursor).all(|column| column.source.nullable) }
            }
            _ => Self::Whole,
        }
    }

    /// The condition in a dialect's own spelling of names and values. Nothing for a whole table.
    pub fn condition(
        &self,
        shape: &Shape,
        name: impl Fn(&Column) -> String,
        value: impl Fn(CursorValue) -> String,
    ) -> Option<String> {
        let compare = |column: &Column, operator: &str, bound| format!("{} {operator} {}", name(column), value(bound));
        self.condition_by(&shape.columns, &shape.cursor, &name, &compare)
    }

    /// The same, where `compare` spells a column, an operator and a value together.
    pub fn condition_by(
        &self,
        columns: &[Column],
        cursor: &[usize],
        name: &dyn Fn(&Column) -> String,
        compare: &dyn Fn(&Column, &str, CursorValue) -> String,
    ) -> Option<String> {
        let (ranges, unstamped) = match self {
            Self::Whole => return None,
            Self::Ranges { ranges, .. } if ranges.is_empty() => return Some("1 = 0".into()),
            Self::Ranges { ranges, unstamped } => (ranges, unstamped),
            Self::Except(other) => {
                let other = other.condition_by(columns, cursor, name, compare).unwrap_or_else(|| "1 = 1".into());
                return Some(format!("CASE WHEN {other} THEN 0 ELSE 1 END = 1"));
            }
        };
        let in_range = |range: &CursorRange| {
            let column = &columns[range.column];
            let from =
                range.from.map_or_else(|| format!("{} IS NOT NULL", name(column)), |from| compare(column, ">=", from));
            range.until.iter().fold(from, |from, until| format!("{from} AND {}", compare(column, "<", *until)))
        };
        let mut alternatives: Vec<_> = ranges.iter().map(in_range).collect();
        if *unstamped {
            let nulls: Vec<_> = cursor.iter().map(|&at| format!("{} IS NULL", name(&columns[at]))).collect();
            alternatives.push(nulls.join(" AND "));
        }
        Some(format!("({})", alternatives.join(" OR ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_mark(zone: &str, clock: &str, oldest: Option<&str>, old: Option<&str>, highest: &str) -> String {
        let zones = [TimeZone::get(zone).unwrap()];
        let horizon = Horizon {
            clock: clock.parse().unwrap(),
            oldest_transaction: oldest.map(|start| start.parse().unwrap()),
            blind_spot: None,
            server_zone: TimeZone::UTC,
        };
        let civil = |text| CursorValue::parse(ColumnType::Timestamp, text);
        horizon.advance(ColumnType::Timestamp, &zones, old.and_then(civil), civil(highest)).unwrap().to_string()
    }

    #[test]
    fn a_mark_stops_at_the_highest_value_seen() {
        assert_eq!(
            next_mark("UTC", "2026-03-02T00:00Z", None, None, "2026-03-01 00:00:00.123456"),
            "2026-03-01 00:00:00.123456"
        );
    }

    #[test]
    fn a_mark_stops_before_the_oldest_open_transaction_in_the_sources_zone() {
        let mark = next_mark("Asia/Tokyo", "2026-03-01T03:00Z", Some("2026-03-01T01:00Z"), None, "2026-03-01 11:59:00");
        assert_eq!(mark, "2026-03-01 09:59:59.000000");
    }

    #[test]
    fn a_mark_stays_clear_of_an_hour_that_is_about_to_repeat() {
        let mark = next_mark("America/New_York", "2026-11-01T05:50Z", None, None, "2026-11-01 01:49:00");
        assert_eq!(mark, "2026-11-01 00:49:59.000000");
    }

    #[test]
    fn a_mark_never_goes_back() {
        let mark = next_mark("UTC", "2026-03-02T00:00Z", None, Some("2026-03-01 12:00:00"), "2026-02-01 00:00:00");
        assert_eq!(mark, "2026-03-01 12:00:00.000000");
    }

    #[test]
    fn a_lookback_past_the_start_of_the_calendar_reads_everything() {
        let first_day = CursorValue::parse(ColumnType::Timestamptz, "0001-01-01 00:00:00+00").unwrap();
        assert_eq!(first_day.less(None), None);
        assert_eq!(first_day.less("0s".parse().ok()), Some(first_day));
    }
}
