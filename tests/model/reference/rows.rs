//! Rows as text, and multisets of them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// NULL is absent, so rows compare alike whichever empty columns their table has.
pub type Row = BTreeMap<&'static str, String>;

pub const FILE: &str = "_file";
pub const MARK: &str = "_deleted_at";
pub const SNAPSHOT: &str = "snapshot_id";
pub const VALID_FROM: &str = "_valid_from";
pub const VALID_TO: &str = "_valid_to";
/// Stands for the time in [`MARK`], which is by the warehouse's clock.
pub const MARKED: &str = "marked";

pub fn is_live(row: &Row) -> bool {
    !row.contains_key(MARK)
}

pub fn values(row: &Row, columns: &[&'static str]) -> Vec<Option<String>> {
    columns.iter().map(|column| row.get(column).cloned()).collect()
}

pub fn agree(one: &Row, other: &Row, columns: &[&'static str]) -> bool {
    columns.iter().all(|column| one.get(column) == other.get(column))
}

pub fn set(row: &mut Row, column: &'static str, value: Option<String>) {
    match value {
        Some(value) => row.insert(column, value),
        None => row.remove(column),
    };
}

pub fn id_of(row: &Row) -> u32 {
    row["id"].parse().unwrap()
}

/// Takes out of both sides the rows that agree in `columns`, copy for copy.
pub fn pair_off(left: &mut Vec<Row>, right: &mut Vec<Row>, columns: &[&'static str]) -> Vec<(Row, Row)> {
    let mut waiting: BTreeMap<_, Vec<Row>> = BTreeMap::new();
    for row in right.drain(..) {
        waiting.entry(values(&row, columns)).or_default().push(row);
    }
    let mut pairs = Vec::new();
    for row in std::mem::take(left) {
        match waiting.get_mut(&values(&row, columns)).and_then(Vec::pop) {
            Some(other) => pairs.push((row, other)),
            None => left.push(row),
        }
    }
    right.extend(waiting.into_values().flatten());
    pairs
}

/// The copies in `rows` beyond those in `others`.
pub fn surplus(rows: &[Row], others: &[Row]) -> Vec<Row> {
    let mut copies: BTreeMap<&Row, usize> = BTreeMap::new();
    others.iter().for_each(|row| *copies.entry(row).or_default() += 1);
    let mut is_matched = |row| copies.get_mut(row).filter(|left| **left > 0).map(|left| *left -= 1).is_some();
    rows.iter().filter(|row| !is_matched(*row)).cloned().collect()
}

/// A setting's zone. `none` is taken as UTC, since the project's then is.
pub fn zone(name: &str) -> TimeZone {
    if name == "none" { TimeZone::UTC } else { TimeZone::get(name).unwrap() }
}

/// Such stamps compare as text, and so do `infinity` and a zero date beside them.
pub fn stamp(time: DateTime) -> String {
    time.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

pub fn stamp_in(name: &str, time: Timestamp) -> String {
    stamp(zone(name).to_datetime(time))
}

pub fn is_real_time(text: &str) -> bool {
    text.starts_with("20")
}
