//! When a table is due a deep copy, and which of its rows have expired.
//!
//! All of it is decided from the table's state, so that a quiet night leaves the warehouse asleep.

use jiff::tz::TimeZone;
use jiff::{Timestamp, Zoned};
use serde::{Deserialize, Serialize};

use crate::cursor::CursorValue;
use crate::failure::{Kind, Result};
use crate::identity;
use crate::name::{Ident, did_you_mean};
use crate::shape::SNAPSHOT_ID;
use crate::source::loaded::Loaded;
use crate::spec::{LoadSpec, Mode};
use crate::sql::sanitise::Policies;
use crate::sql::table::ExistingColumn;
use crate::state::TableState;
use crate::time::snapshot_id;
use crate::time::{Length, Period};
use crate::types::ColumnType;

/// The unsorted share, in percent, from which `auto` rebuilds a table.
pub const UNSORTED_PERCENT: u64 = 20;
/// Ends the name of the table that `restore` makes.
pub const RESTORED_SUFFIX: &str = "_restored";
/// Fewer rows than this lie in a block or two, whatever their order.
const MIN_UNSORTED_ROWS: u64 = 1000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeepCopy {
    Every(Period),
    #[default]
    Auto,
    Never,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retain {
    pub column: Ident,
    pub keep: Length,
}

/// Rows whose `column` is below `value` have expired. NULL is below nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cutoff {
    pub column: Ident,
    pub value: CursorValue,
}

impl Cutoff {
    /// Whether the two values compare.
    pub fn is_like(&self, other: &Self) -> bool {
        self.column == other.column && self.value.column_type() == other.value.column_type()
    }

    /// Whether every row that has expired by `other` has by this.
    fn covers(&self, other: &Self) -> bool {
        self.is_like(other) && self.value >= other.value
    }

    /// A value of the column, in the form that is read back from a result.
    pub fn printed(&self, value: &str) -> String {
        match self.value.column_type() {
            ColumnType::Timestamptz => format!("{value} AT TIME ZONE 'UTC'"),
            _ => value.to_owned(),
        }
    }

    pub fn is_expired(&self) -> String {
        format!("{} < {}", self.column.sql(), self.value.sql())
    }

    pub fn is_in_date(&self) -> String {
        format!("({0} >= {1} OR {0} IS NULL)", self.column.sql(), self.value.sql())
    }
}

/// A table's lowest retention value, as of one of its versions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Oldest {
    pub version: u64,
    pub column: Ident,
    pub value: Option<CursorValue>,
}

/// One lot of expired rows. Once they are under `lake/`, this is stored for `restore` to find.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Archive {
    pub cutoff: Cutoff,
    pub oldest: Option<CursorValue>,
    pub columns: Vec<ExistingColumn>,
    pub day: jiff::civil::Date,
    pub files: Vec<String>,
    /// What tells one of its rows from all others. Format 1 did not keep it.
    #[serde(default)]
    pub key: Option<Vec<Ident>>,
    #[serde(default)]
    pub series: u64,
    /// The columns that were no longer read, and so say nothing of the source's rows.
    #[serde(default)]
    pub retired: Vec<Ident>,
    /// Format 1 did not keep them.
    #[serde(default)]
    pub policies: Option<Policies>,
}

/// Upkeep that has begun to write. The next holder settles it before doing its own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenUpkeep {
    pub token: u64,
    pub copies: bool,
    pub archive: Option<Archive>,
    /// Where the floor goes back to if nothing is archived after all.
    pub floor_before: Option<Cutoff>,
}

/// Which rows the table may lack because they are archived.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gap {
    #[default]
    BelowFloor,
    /// A whole read has brought back the others.
    Below(Cutoff),
    Closed,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Upkeep {
    /// The logical time of the run that last wrote the table anew.
    pub sorted_at: Option<Timestamp>,
    /// By the loads' own counts: the table's rows, and those written since it was last in order.
    pub rows: u64,
    pub churn: u64,
    /// No row has been archived, or is about to be, but those below it.
    pub floor: Option<Cutoff>,
    pub gap: Gap,
    pub oldest: Option<Oldest>,
    pub open: Option<OpenUpkeep>,
    /// The fingerprint of the declared grants that the table has been given.
    pub granted: Option<String>,
}

impl Upkeep {
    /// The table may lack rows below this, and no others.
    pub fn gap(&self) -> Option<&Cutoff> {
        match &self.gap {
            Gap::BelowFloor => self.floor.as_ref(),
            Gap::Below(cutoff) => Some(cutoff),
            Gap::Closed => None,
        }
    }

    /// Whether archived rows are in date again, as when `keep` is longer or `retain` is gone.
    pub fn lacks_rows(&self, expired: Option<&Cutoff>) -> bool {
        self.gap().is_some_and(|gap| !expired.is_some_and(|expired| expired.covers(gap)))
    }

    /// After a whole read, which left out only rows below `expired`.
    pub fn narrow_gap(&mut self, expired: Option<&Cutoff>) {
        if self.lacks_rows(expired) {
            self.gap = expired.cloned().map_or(Gap::Closed, Gap::Below);
        }
    }

    pub fn widen_gap(&mut self, archived: &Cutoff) {
        if self.gap != Gap::BelowFloor && !self.gap().is_some_and(|gap| gap.covers(archived)) {
            self.gap = Gap::Below(archived.clone());
        }
    }

    pub fn raise_floor(&mut self, cutoff: &Cutoff) {
        if !self.floor.as_ref().is_some_and(|floor| floor.covers(cutoff)) {
            self.floor = Some(cutoff.clone());
        }
    }
}

/// What a table's upkeep has to look into. Only the warehouse knows whether there is work.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Due {
    pub by_calendar: bool,
    pub may_be_unsorted: bool,
    pub may_have_expired: Option<Cutoff>,
    pub grants: Option<String>,
}

impl Due {
    pub fn of(spec: &LoadSpec, state: &TableState, at: &Zoned) -> Result<Self> {
        let Some(loaded) = &state.loaded else { return Ok(Self::default()) };
        let upkeep = &state.upkeep;
        let by_calendar = matches!(spec.deep_copy, DeepCopy::Every(period) if upkeep
            .sorted_at
            .is_none_or(|last| period.start(at.time_zone().to_datetime(last)) != period.start(at.datetime())));
        let is_churned = upkeep.churn >= MIN_UNSORTED_ROWS.max(upkeep.rows / 100 * UNSORTED_PERCENT);
        let is_known_in_date = |cutoff: &Cutoff| {
            upkeep.oldest.as_ref().is_some_and(|oldest| {
                (oldest.version, &oldest.column) == (state.version, &cutoff.column)
                    && oldest.value.is_none_or(|value| value >= cutoff.value)
            })
        };
        let waits_for_calendar = matches!(spec.deep_copy, DeepCopy::Every(_)) && !by_calendar;
        let grants = identity::of_grants(&spec.grants);
        let is_granted =
            state.grantees == spec.grants && (spec.grants.is_empty() || upkeep.granted.as_ref() == Some(&grants));
        Ok(Self {
            by_calendar,
            may_be_unsorted: spec.deep_copy == DeepCopy::Auto && is_churned,
            may_have_expired: cutoff(spec, loaded, at)?
                .filter(|cutoff| !waits_for_calendar && !is_known_in_date(cutoff)),
            grants: (!is_granted).then_some(grants),
        })
    }
}

/// What a load takes as expired. A `retain` that does not fit fails upkeep, and brings no archived row back.
pub fn expired_for_load(spec: &LoadSpec, loaded: Option<&Loaded>, upkeep: &Upkeep, at: &Zoned) -> Option<Cutoff> {
    cutoff(spec, loaded?, at).unwrap_or_else(|_| upkeep.gap().cloned())
}

fn cutoff(spec: &LoadSpec, loaded: &Loaded, at: &Zoned) -> Result<Option<Cutoff>> {
    let Some(Retain { column, keep }) = &spec.retain else { return Ok(None) };
    let Some(time) = keep.before(at) else { return Ok(None) };
    let column_type = match loaded.column(column) {
        _ if spec.mode == Mode::Snapshot && column.as_str() == SNAPSHOT_ID => ColumnType::BigInt,
        Some(found) if found.retired => {
            return Err(Kind::Project.because(format!(
                "`retain` goes by the column `{column}`, which is no longer loaded, so new rows would never expire. \
                 Name another column, or remove `retain`"
            )));
        }
        Some(found) if found.column_type.is_time() => found.column_type,
        Some(found) => {
            let found = found.column_type;
            return Err(
                Kind::Project.because(format!("`retain` needs a date or a timestamp, but `{column}` is {found}"))
            );
        }
        None => {
            let hint = did_you_mean(column.as_str(), loaded.columns.iter().map(|found| &found.name));
            return Err(
                Kind::Project.because(format!("`retain` names the column `{column}`, which the table lacks.{hint}"))
            );
        }
    };
    Ok(value_at(column_type, &time, spec.source.zone().or_else(|| loaded.zone()).as_ref())
        .map(|value| Cutoff { column: column.clone(), value }))
}

/// `time` as a value of a retention column. One that is a number is a snapshot id.
pub fn value_at(column_type: ColumnType, time: &Zoned, source_zone: Option<&TimeZone>) -> Option<CursorValue> {
    let civil = match (column_type, source_zone) {
        (ColumnType::BigInt, _) => return Some(CursorValue::Integer(snapshot_id(time).into())),
        (ColumnType::Timestamp, Some(zone)) => zone.to_datetime(time.timestamp()),
        _ => time.datetime(),
    };
    CursorValue::on_clock(column_type, time.timestamp(), civil)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_floor_never_falls_and_follows_a_change_of_type() {
        let mut upkeep = Upkeep::default();
        let mut raise = |column_type, text| {
            let value = CursorValue::parse(column_type, text).unwrap();
            upkeep.raise_floor(&Cutoff { column: Ident::fixed("at"), value });
            upkeep.floor.as_ref().unwrap().value == value
        };
        assert!(raise(ColumnType::Date, "2026-02-01"));
        assert!(!raise(ColumnType::Date, "2026-01-01"));
        assert!(raise(ColumnType::Timestamp, "2026-03-01 00:00:00"));
    }
}
