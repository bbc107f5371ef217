//! Reconciling: a run finds what differs from the source by checksums, and does not trust the cursor.
//!
//! The source adds up checksums by key range. Ranges whose sums are not the agreed ones are read, and take the
//! place of the table's rows in them. A sum only ever chooses what is read, so it cannot remove a row.

pub mod agreement;
pub mod basis;
pub mod positions;
pub mod ranges;
pub mod sums;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::ranges::KeyRanges;
use self::sums::Sums;
use crate::source::scope::Scope;
use crate::source::slice::{Part, Slice};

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
    /// See [`ranges::fold_for`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fold: Option<u32>,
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
    /// A stored row's range, in Redshift's SQL.
    pub fn stored_sql(&self) -> Option<String> {
        Some(ranges::folded(self.ranges.stored_sql()?, self.fold))
    }

    /// The only ranges that a part reads. Where the warehouse cannot tell a row's range, it needs every key.
    pub fn ranges_of(&self, part: Part) -> Option<&BTreeSet<u32>> {
        let suspects = self.suspects.as_ref().filter(|_| part != Part::Keys || self.ranges != KeyRanges::Hashed);
        suspects.map(|suspects| &suspects.ranges)
    }
}
