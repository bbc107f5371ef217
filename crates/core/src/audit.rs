//! `verify`: compares a table with its source, first range by range and then row by row.
//!
//! The first pass only chooses the ranges that the second one stages, and the second compares
//! values exactly. So a checksum that differs for no good reason costs time and nothing else.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::cursor::Scope;
use crate::name::Ident;
use crate::shape::Shape;
use crate::types::ColumnType;

/// A prime, so that ids which rise in steps still fill all ranges.
pub const RANGES: u32 = 4093;
/// So many neighbouring ids share a range, which keeps a fault in a run of ids to a few ranges.
pub const IDS_IN_A_ROW: u32 = 64;
pub const MAX_NAMED_ROWS: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyRequest {
    pub repair: bool,
}

/// Which range a row is in. Neither way depends on how a server sorts text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ranging {
    /// By the key, which is one integer.
    Ids,
    /// By a hash of the key, or of the whole row if there is no key.
    Hash,
}

impl Ranging {
    pub fn of(shape: &Shape) -> Self {
        match shape.at(&shape.key).collect::<Vec<_>>()[..] {
            [id] if id.column_type.is_integer() && id.source.natural.is_integer() => Self::Ids,
            _ => Self::Hash,
        }
    }
}

/// The count of a range's rows, and the wrapping sum of their digests.
pub type Sums = BTreeMap<u32, (u64, u64)>;

pub fn add_sum(sums: &mut Sums, range: u32, (rows, digest): (u64, u64)) {
    let sum = sums.entry(range).or_default();
    *sum = (sum.0 + rows, sum.1.wrapping_add(digest));
}

pub fn unequal_ranges(left: &Sums, right: &Sums) -> BTreeSet<u32> {
    left.keys().chain(right.keys()).filter(|range| left.get(range) != right.get(range)).copied().collect()
}

/// What is fixed about one pass of a verification.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Audit {
    pub ranging: Ranging,
    /// The types that the warehouse holds the columns in.
    pub types: BTreeMap<Ident, ColumnType>,
    /// The rows beyond the watermark. Nothing without one.
    pub recent: Option<Scope>,
    /// The ranges that the second pass reads. Nothing in the first.
    pub suspects: Option<BTreeSet<u32>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    /// In the source alone.
    Missing,
    Changed,
    /// In the warehouse alone.
    Extra,
    /// In the warehouse more than once.
    Doubled,
}

impl Difference {
    pub const ALL: [Self; 4] = [Self::Missing, Self::Changed, Self::Extra, Self::Doubled];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Changed => "changed",
            Self::Extra => "extra",
            Self::Doubled => "doubled",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedRow {
    pub difference: Difference,
    /// The key, as the warehouse has it. Without a key, the first columns.
    pub key: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    /// The source's rows.
    pub compared: u64,
    pub missing: u64,
    pub changed: u64,
    pub extra: u64,
    pub doubled: u64,
    /// Changes that the next run will load.
    pub not_yet_due: u64,
    /// The first rows that differ.
    pub rows: Vec<NamedRow>,
    pub repaired: bool,
    /// The ranges that have yet to be compared row by row.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub suspects: BTreeSet<u32>,
}

impl Findings {
    pub fn differences(&self) -> u64 {
        self.missing + self.changed + self.extra + self.doubled
    }

    /// `2 changed, 1 extra`.
    pub fn summary(&self) -> String {
        let counts = Difference::ALL.into_iter().zip([self.missing, self.changed, self.extra, self.doubled]);
        crate::name::listed(
            counts.filter(|(_, count)| *count > 0).map(|(kind, count)| format!("{count} {}", kind.name())),
        )
    }
}
