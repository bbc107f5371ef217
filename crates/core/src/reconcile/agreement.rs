//! The checksums on which a table and its source last agreed. They are kept in S3, so a quiet night needs no warehouse.
//!
//! They are sums of the very rows that were loaded, each of which brings its own checksum. The source's sums from before
//! the read would not do: a row that came after them and left before the next ones would stay in the table.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::ranges::{KeyRanges, RANGES};
use super::sums::{Sums, unequal_ranges};
use super::{Checksumming, Comparison, Depth, Suspects};
use crate::source::slice::Part;

/// Of some rows: their number, and wrapping sums of the hashes of their keys and of their versions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "[u64; 3]", into = "[u64; 3]")]
pub struct Checksum {
    pub rows: u64,
    pub keys: u64,
    pub versions: u64,
}

impl From<[u64; 3]> for Checksum {
    fn from([rows, keys, versions]: [u64; 3]) -> Self {
        Self { rows, keys, versions }
    }
}

impl From<Checksum> for [u64; 3] {
    fn from(Checksum { rows, keys, versions }: Checksum) -> Self {
        [rows, keys, versions]
    }
}

/// By range. One without rows is left out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checksums(BTreeMap<u32, Checksum>);

impl Checksums {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, range: u32, more: Checksum) {
        let sum = self.0.entry(range).or_default();
        sum.rows += more.rows;
        sum.keys = sum.keys.wrapping_add(more.keys);
        sum.versions = sum.versions.wrapping_add(more.versions);
    }

    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(range, sum)| self.add(*range, *sum));
    }

    /// In a batch of tenants, the number under which one's first range is kept.
    pub fn start_of(tenant: usize) -> u32 {
        u32::try_from(tenant).unwrap_or(u32::MAX).saturating_mul(RANGES)
    }

    pub fn of_tenant(&self, tenant: usize) -> Self {
        let (start, end) = (Self::start_of(tenant), Self::start_of(tenant + 1));
        Self(self.0.range(start..end).map(|(range, sum)| (range - start, *sum)).collect())
    }

    fn sums(&self, depth: Depth) -> Sums {
        let hashes = |sum: &Checksum| match depth {
            Depth::Values => sum.versions,
            Depth::Keys => sum.keys,
        };
        self.0.iter().map(|(range, sum)| (*range, (sum.rows, hashes(sum)))).collect()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Agreement {
    pub basis: String,
    pub ranges: KeyRanges,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fold: Option<u32>,
    checksums: Checksums,
    /// The ranges of which only a part has been read since.
    doubtful: BTreeSet<u32>,
    /// The source's sums of the rows that the cursor reads again, from before they were last read.
    recent: Sums,
}

/// What a batch that has committed read.
pub struct Read<'a> {
    pub checksumming: &'a Checksumming,
    pub rows: &'a Checksums,
    pub keys: Option<&'a Checksums>,
    pub is_whole: bool,
    pub has_changed_table: bool,
}

impl Agreement {
    pub fn rows(&self) -> u64 {
        self.checksums.0.values().map(|sum| sum.rows).sum()
    }

    pub fn sums(&self, depth: Depth) -> Sums {
        self.checksums.sums(depth)
    }

    /// The count and the sum of all rows if nothing has changed. Nothing if something is known to have.
    pub fn total(&self, depth: Depth) -> Option<(u64, u64)> {
        let add = |total: (u64, u64), (rows, sum): (u64, u64)| (total.0 + rows, total.1.wrapping_add(sum));
        self.doubtful.is_empty().then(|| self.sums(depth).into_values().fold((0, 0), add))
    }

    pub fn changed_ranges(&self, recent: &Sums) -> BTreeSet<u32> {
        unequal_ranges(recent, &self.recent)
    }

    pub fn suspects(&self, Comparison { depth, changed, found, .. }: &Comparison) -> Suspects {
        let ranges = &unequal_ranges(found, &self.sums(*depth)) | &(&self.doubtful | changed);
        let rows_where = |is_suspect: bool| {
            found.iter().filter(|(range, _)| ranges.contains(range) == is_suspect).map(|(_, (rows, _))| rows).sum()
        };
        Suspects { rows: rows_where(true), other_rows: rows_where(false), ranges }
    }

    /// Nothing if only a whole read can bring one about.
    pub fn after(before: Option<Self>, read: &Read) -> Option<Self> {
        let Checksumming { basis, ranges, fold, suspects, recent, .. } = read.checksumming;
        let mut next = match read.is_whole {
            true => Self {
                basis: basis.clone(),
                ranges: ranges.clone(),
                fold: *fold,
                checksums: read.rows.clone(),
                doubtful: [].into(),
                recent: [].into(),
            },
            false => before.filter(|before| (&before.basis, &before.ranges) == (basis, ranges))?,
        };
        if let Some(recent) = recent {
            next.recent.clone_from(recent);
        }
        match suspects {
            Some(Suspects { ranges, .. }) => {
                next.checksums.0.retain(|range, _| !ranges.contains(range));
                next.checksums.add_all(read.rows);
                next.doubtful.retain(|range| !ranges.contains(range));
            }
            None if !read.is_whole && read.has_changed_table => next.doubtful.extend(read.rows.0.keys()),
            None => {}
        }
        // The keys were read at another moment, and they decided which rows left.
        if let Some(keys) = read.keys {
            let unequal = unequal_ranges(&keys.sums(Depth::Keys), &next.checksums.sums(Depth::Keys));
            let listed = read.checksumming.ranges_of(Part::Keys);
            next.doubtful.extend(unequal.into_iter().filter(|range| listed.is_none_or(|only| only.contains(range))));
        }
        Some(next)
    }
}
