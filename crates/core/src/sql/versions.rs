//! The times of a history's versions, for source tables and marts alike.

use jiff::{SignedDuration, Timestamp};

use super::{Row, cursor_value};
use crate::cursor::CursorValue;
use crate::failure::Result;
use crate::name::literal;
use crate::own_columns::{VALID_FROM, VALID_TO};
use crate::types::ColumnType;

/// An aggregate: the latest time at which a version began or ended.
pub fn latest() -> String {
    format!("MAX(COALESCE({VALID_TO}, {VALID_FROM})) AT TIME ZONE 'UTC'")
}

pub fn read_latest(rows: &[Row], position: usize) -> Result<Option<Timestamp>> {
    let latest = cursor_value(rows, position, ColumnType::Timestamptz)?;
    Ok(if let Some(CursorValue::Instant(time)) = latest { Some(time) } else { None })
}

/// When a run's versions begin. One whose logical time is not past the latest comes just after, so that none overlap.
pub fn next(at: Timestamp, latest: Option<Timestamp>) -> Timestamp {
    latest.and_then(|latest| latest.checked_add(SignedDuration::from_micros(1)).ok()).map_or(at, |next| next.max(at))
}

/// Cut to the microsecond.
pub fn instant(time: Timestamp) -> String {
    format!("CAST({} AS TIMESTAMPTZ)", literal(time.strftime("%Y-%m-%d %H:%M:%S%.6f+00")))
}
