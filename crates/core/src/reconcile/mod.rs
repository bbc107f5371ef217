//! Reconciling: a run finds what differs from the source by checksums, and does not trust the cursor.
//!
//! The source adds up checksums by key range. Ranges whose sums are not the agreed ones are read, and take the
//! place of the table's rows in them. A sum only ever chooses what is read, so it cannot remove a row.

pub mod agreement;
pub mod ranges;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp, Zoned};
use serde::{Deserialize, Serialize};

use self::ranges::KeyRanges;
use crate::audit::Sums;
use crate::batch::{BatchId, Part, Slice};
use crate::cursor::Scope;
use crate::name::{Ident, listed};
use crate::time::Period;

/// The seventh night after, also if it starts early.
const BETWEEN_VALUE_COMPARISONS: SignedDuration = SignedDuration::from_hours(6 * 24 + 12);

/// The setting `reconcile`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reconcile {
    Always,
    Every(Period),
    /// A plan of format 1 has no such setting.
    #[default]
    Never,
}

/// What a table's state holds of its reconciling.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reconciliation {
    /// The batch that left the checksums which now hold. Nothing if the table has changed without them.
    pub agreed: Option<BatchId>,
    /// They may cover rows that `append` passed over, which it takes once their keys have left the table.
    pub has_ignored: bool,
    /// The logical time of the last run that reconciled it, and of the last that did so by all its values.
    pub last: Option<Timestamp>,
    pub last_by_value: Option<Timestamp>,
    /// The cursor that has been reported for missing rows.
    pub blamed: Vec<Ident>,
}

impl Reconciliation {
    pub fn is_due(&self, setting: Reconcile, at: &Zoned, is_brief: bool) -> bool {
        let period = match setting {
            Reconcile::Never => return false,
            Reconcile::Always if !is_brief => return true,
            Reconcile::Always => Period::Day,
            Reconcile::Every(period) => period,
        };
        self.last.is_none_or(|last| period.start(at.time_zone().to_datetime(last)) != period.start(at.datetime()))
    }

    /// Whether even a table whose values are costly to compare has to have it done.
    pub fn are_values_due(&self, setting: Reconcile, at: Timestamp) -> bool {
        setting == Reconcile::Every(Period::Week)
            || self.last_by_value.is_none_or(|last| at.duration_since(last).abs() >= BETWEEN_VALUE_COMPARISONS)
    }

    /// Notes a run that has reconciled. Returns what to tell the user, once for each cursor.
    pub fn note(&mut self, reconciling: &Reconciling, cursor: Vec<Ident>, found: Reconciled) -> Option<String> {
        self.last = Some(reconciling.at);
        if reconciling.depth == Depth::Values {
            self.last_by_value = self.last;
        }
        let overlooked = found.missing + found.changed;
        (overlooked > 0 && self.blamed != cursor).then(|| {
            self.blamed = cursor;
            let names = listed(self.blamed.iter().map(|name| format!("`{name}`")));
            format!(
                "{overlooked} rows were added or changed without the cursor {names} showing it. Reconciling has mended them, \
                 but runs that do not reconcile miss such rows"
            )
        })
    }
}

/// The rows that the cursor alone would have got wrong.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reconciled {
    pub missing: u64,
    pub changed: u64,
    pub extra: u64,
}

/// Marks a batch that leaves its table equal to the source.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reconciling {
    pub at: Timestamp,
    /// What the cursor alone would have read. Nothing if every row was due anyway.
    pub by_cursor: Option<Scope>,
    pub depth: Depth,
}

/// What is compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Depth {
    Values,
    /// All keys, and the values of the rows that the cursor would read.
    Keys,
}

/// How a batch adds up the rows that it reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksumming {
    /// Covers all that a checksum means. Sums on another basis say nothing.
    pub basis: String,
    pub ranges: KeyRanges,
    /// Whether the source marks each write of a row, so that its values need no hashing.
    pub has_write_marks: bool,
    /// Nothing if the batch reads its whole scope.
    pub suspects: Option<Suspects>,
    /// While there is one, the survey has not ended.
    pub comparison: Option<Comparison>,
    /// Of the rows that the cursor would read next time, for a comparison of [`Depth::Keys`] then.
    pub recent: Option<Sums>,
}

/// The ranges that differ from what was agreed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Suspects {
    pub ranges: BTreeSet<u32>,
    /// The source's rows in them, and in all others.
    pub rows: u64,
    pub other_rows: u64,
}

/// How far the source has got with its sums.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Comparison {
    pub depth: Depth,
    /// The ranges in which the cursor shows a change, where only keys are added up.
    pub changed: BTreeSet<u32>,
    pub slices_left: Vec<Slice>,
    pub found: Sums,
}

impl Checksumming {
    /// The only ranges that a part reads. Where the warehouse cannot tell a row's range, it needs every key.
    pub fn ranges_of(&self, part: Part) -> Option<&BTreeSet<u32>> {
        let suspects = self.suspects.as_ref().filter(|_| part != Part::Keys || self.ranges != KeyRanges::Hashed);
        suspects.map(|suspects| &suspects.ranges)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_goes_by_the_projects_calendar() {
        let state = Reconciliation { last: "2026-03-01T16:00Z".parse().ok(), ..Reconciliation::default() };
        let is_due = |setting, at: &str, is_brief| state.is_due(setting, &at.parse().unwrap(), is_brief);
        let (monday, tuesday) = ("2026-03-02T23:00[Asia/Tokyo]", "2026-03-03T00:30[Asia/Tokyo]");
        assert!(is_due(Reconcile::Always, monday, false));
        assert!(!is_due(Reconcile::Always, monday, true));
        assert!(is_due(Reconcile::Always, tuesday, true));
        assert!(!is_due(Reconcile::Every(Period::Week), tuesday, false));
        assert!(is_due(Reconcile::Every(Period::Week), "2026-03-03T00:30[UTC]", false));
    }
}
