//! Which range a row is in. No way of telling depends on how a server sorts text.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use crate::name::Ident;
use crate::source::loaded::Loaded;
use crate::source::shape::Shape;
use crate::source::table::Column;
use crate::spec::columns::Policy;
use crate::types::ColumnType;

/// Enough that a hundred stray rows cost under 1% of a table. A prime, so that ids which rise in steps fill them all.
pub const RANGES: u32 = 16_381;
const MIN_WIDTH: u64 = 64;
/// A table may grow so many times before its ranges are cut anew, which takes a whole read.
const MAX_GROWTH: u64 = 16;

/// How many ranges each of so many tenants has, so that together they stay under 300,000. Nothing for all.
pub fn fold_for(tenants: usize) -> Option<u32> {
    match tenants {
        ..=16 => None,
        17..=250 => Some(1021),
        251..=1000 => Some(251),
        _ => Some(61),
    }
}

/// The SQL of a row's range, where there are only `fold` of them.
pub fn folded(range: String, fold: Option<u32>) -> String {
    fold.map_or(range.clone(), |fold| format!("MOD({range}, {fold})"))
}

/// The rows that would fill all ranges as these fill a fold's.
pub fn unfolded(rows: u64, fold: Option<u32>) -> u64 {
    rows.saturating_mul((RANGES / fold.unwrap_or(RANGES)).into())
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyRanges {
    /// By the sum of the key's integers. `width` neighbours share a range, so new rows stay in a few.
    Ids { columns: Vec<Ident>, width: u64 },
    /// By the third, fourth and last two bytes. Every version of UUID has some of them vary.
    Uuid(Ident),
    /// By the day of the cursor, for want of a key. An integer cursor gives `Ids`.
    Days(Ident),
    /// By a hash of the key, which only the source can work out.
    Hashed,
}

/// How an engine spells whole-number arithmetic.
pub struct Arithmetic {
    pub integer: &'static str,
    pub divide: &'static str,
}

impl Arithmetic {
    pub const STANDARD: Self = Self { integer: "BIGINT", divide: "/" };

    pub fn range_of_ids(&self, names: &[String], width: u64) -> String {
        let (Self { integer, divide }, round) = (self, width * u64::from(RANGES));
        let places: Vec<_> = names.iter().map(|name| format!("CAST(ABS(MOD({name}, {round})) AS {integer})")).collect();
        match places.as_slice() {
            [only] => format!("{only} {divide} {width}"),
            _ => format!("MOD({}, {round}) {divide} {width}", places.join(" + ")),
        }
    }
}

impl KeyRanges {
    /// For a table of about so many rows.
    pub fn of(shape: &Shape, loaded: &Loaded, rows: u64) -> Self {
        let stored = |column: &Column| {
            loaded.column(&column.name).filter(|_| column.policy == Policy::Keep).map(|stored| stored.column_type)
        };
        let is_uuid = |column: &&Column| {
            column.source.native == "uuid" && stored(column).is_some_and(|kind| kind.holds(column.source.natural))
        };
        let is_id =
            |column: &&Column| column.source.natural.is_integer() && stored(column).is_some_and(ColumnType::is_integer);
        let width = (rows / u64::from(RANGES)).clamp(MIN_WIDTH, u32::MAX.into());
        if let Some(cursor) = shape.at(&shape.cursor).next().filter(|_| shape.key.is_empty()) {
            let name = cursor.name.clone();
            return if cursor.source.natural.is_time() {
                Self::Days(name)
            } else {
                Self::Ids { columns: vec![name], width }
            };
        }
        let key = shape.at(&shape.key);
        let columns: Vec<_> = key.clone().filter(is_id).map(|column| column.name.clone()).collect();
        // Beside a text, an integer may be no more than a tenant's number.
        let are_telling = key.clone().all(|column| is_id(&column) || column.source.natural.is_time());
        match key.clone().find(is_uuid) {
            Some(column) => Self::Uuid(column.name.clone()),
            None if are_telling && !columns.is_empty() => Self::Ids { columns, width },
            None => Self::Hashed,
        }
    }

    /// Ids with wide gaps, such as Snowflake ids, would put each new row in another range. Half of the rows lie in `middle`.
    pub fn fit_to(&mut self, middle: RangeInclusive<i64>) {
        if let Self::Ids { width, .. } = self {
            let spread = middle.end().abs_diff(*middle.start()).saturating_mul(2).min(i64::MAX.unsigned_abs());
            *width = (spread / u64::from(RANGES)).max(*width);
        }
    }

    /// Leaves tenants few widths between them, as each costs the warehouse a test of every row.
    pub fn round_width(&mut self) {
        if let Self::Ids { width, .. } = self {
            *width = 4_u64.pow(width.ilog(4));
        }
    }

    pub fn are_outgrown_by(&self, rows: u64) -> bool {
        matches!(self, Self::Ids { width, .. } if rows / u64::from(RANGES) > MAX_GROWTH * width)
    }

    /// A stored row's range, in Redshift's SQL.
    pub fn stored_sql(&self) -> Option<String> {
        match self {
            Self::Ids { columns, width } => {
                Some(Arithmetic::STANDARD.range_of_ids(&columns.iter().map(Ident::sql).collect::<Vec<_>>(), *width))
            }
            Self::Uuid(column) => {
                Some(format!("MOD(STRTOL(SUBSTRING({0}, 5, 4) || RIGHT({0}, 4), 16), {RANGES})", column.sql()))
            }
            Self::Days(_) | Self::Hashed => None,
        }
    }
}
