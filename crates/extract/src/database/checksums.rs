//! The expressions by which a source gives each row a range and two hashes, and the sums of those.

use std::collections::BTreeSet;

use nightshift_core::failure::Result;
use nightshift_core::name::{Ident, listed};
use nightshift_core::reconcile::agreement::{Checksum, Checksums};
use nightshift_core::reconcile::ranges::{KeyRanges, RANGES, folded};
use nightshift_core::reconcile::{Checksumming, Depth};
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::Column;
use nightshift_core::spec::columns::Policy;

use super::dialect::Dialect;
use super::record::unreadable;
use crate::row::Row;

/// A row that is checksummed ends in its range, its key's hash and its version's.
pub const ADDED_FIELDS: usize = 3;

pub struct ChecksumSql {
    pub range: String,
    key: String,
    version: String,
}

impl ChecksumSql {
    pub fn new(dialect: &dyn Dialect, shape: &Shape, checksumming: &Checksumming, salt: Option<&str>) -> Self {
        // The sums are stored, and a range may have a single row.
        let salt_for =
            |columns: &[&Column]| salt.filter(|_| columns.iter().any(|column| column.policy != Policy::Keep));
        let (key, all): (Vec<_>, Vec<_>) = (shape.at(&shape.key).collect(), shape.columns.iter().collect());
        let key_hash = || match salt_for(&key) {
            None => dialect.key_hash(&key),
            salt => dialect.value_hash(&key, salt),
        };
        let named = |names: &[Ident], spell: &dyn Fn(&Column) -> String| -> Vec<_> {
            all.iter().filter(|column| names.contains(&column.name)).map(|column| spell(column)).collect()
        };
        let range = match &checksumming.ranges {
            KeyRanges::Ids { columns, width } => {
                dialect.arithmetic().range_of_ids(&named(columns, &|column| dialect.column(column)), *width)
            }
            KeyRanges::Uuid(name) => {
                let number = named(std::slice::from_ref(name), &|column| dialect.uuid_number(column)).concat();
                format!("MOD({number}, {RANGES})")
            }
            KeyRanges::Days(name) => {
                let number = named(std::slice::from_ref(name), &|column| dialect.day_number(column)).concat();
                format!("MOD({number}, {RANGES})")
            }
            KeyRanges::Hashed => format!("ABS(MOD({}, {RANGES}))", key_hash()),
        };
        // A cursor may be NULL. Without a key the range stands in for its hash, so that one total tells of all counts.
        let range = if key.is_empty() { format!("COALESCE({range}, 0)") } else { range };
        let range = folded(range, checksumming.fold);
        let key_hash = if key.is_empty() { range.clone() } else { key_hash() };
        let marked = dialect.with_write_mark(&key_hash).filter(|_| checksumming.has_write_marks);
        let version = marked.unwrap_or_else(|| dialect.value_hash(&all, salt_for(&all)));
        Self { range, key: key_hash, version }
    }

    pub fn fields(&self) -> [&str; ADDED_FIELDS] {
        [&self.range, &self.key, &self.version]
    }

    /// In this form planners expect few rows, and do not walk the whole of an index to have them in order.
    pub fn is_in(&self, ranges: &BTreeSet<u32>) -> String {
        format!("CASE WHEN {} IN ({}) THEN 1 END = 1", self.range, listed(ranges))
    }

    /// A count and a sum.
    pub fn sums(&self, depth: Depth) -> String {
        let hash = match depth {
            Depth::Values => &self.version,
            Depth::Keys => &self.key,
        };
        format!("COUNT(*), SUM({hash})")
    }
}

/// The low 64 bits of a hash or a sum. NULL comes of no rows, or of a NULL key, which the read then refuses.
#[expect(clippy::cast_possible_truncation, reason = "sums wrap")]
pub fn wrapped(text: Option<&[u8]>) -> Result<u64> {
    let number = |text| str::from_utf8(text).ok()?.parse::<i128>().ok();
    Ok(text.map_or(Some(0), number).ok_or_else(unreadable)?.cast_unsigned() as u64)
}

pub fn range(text: Option<&[u8]>) -> Result<u32> {
    u32::try_from(wrapped(text)?).map_err(|_| unreadable())
}

/// Takes the added fields off a row, and adds them to its range, which counts from `first_range`.
pub fn take(row: &mut Row, first_range: u32, checksums: &mut Checksums) -> Result<()> {
    let at = row.fields.len().checked_sub(ADDED_FIELDS).ok_or_else(unreadable)?;
    let checksum = Checksum { rows: 1, keys: wrapped(row.get(at + 1))?, versions: wrapped(row.get(at + 2))? };
    checksums.add(range(row.get(at))?.saturating_add(first_range), checksum);
    row.fields.truncate(at);
    Ok(())
}
