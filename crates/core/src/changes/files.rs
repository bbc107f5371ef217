//! Where a table's logged keys wait in S3.
//!
//! Each attempt writes under names of its own, so a number may have several files. All are read.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::state::LogMark;
use crate::name::TableName;
use crate::s3_keys;

/// A slice holds its share of the keys in memory.
pub const KEYS_PER_SLICE: u64 = 500_000;
/// Each slice reads every file, and a batch has three parts.
pub const MAX_KEYS: u64 = 20 * KEYS_PER_SLICE;

/// The files whose keys a batch reads.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyFiles {
    pub files: Vec<String>,
    /// One that is in two files counts twice.
    pub keys: u64,
}

pub fn folder(table: &TableName) -> String {
    s3_keys::batches(table) + "changes/"
}

/// Sorts before the names of that file, and after those of every earlier one.
pub fn stem(table: &TableName, generation: u64, number: u64) -> String {
    format!("{}{generation:016}-{number:012}-", folder(table))
}

pub fn name(table: &TableName, generation: u64, number: u64, keys: u64, attempt: &str) -> String {
    format!("{}{keys}-{attempt}.bin", stem(table, generation, number))
}

impl KeyFiles {
    /// Of the `listed` files, those from `mark` up to `until`. Nothing if one of them is missing.
    pub fn since(table: &TableName, mark: LogMark, until: u64, listed: &[String]) -> Option<Self> {
        let [first, end] = [mark.files, until].map(|number| stem(table, mark.generation, number));
        let (mut due, mut stems) = (Self::default(), BTreeSet::new());
        for file in listed.iter().filter(|file| (&first..&end).contains(file)) {
            let (stem, rest) = file.split_at_checked(first.len())?;
            due.keys += rest.split('-').next()?.parse::<u64>().ok()?;
            due.files.push(file.clone());
            stems.insert(stem);
        }
        (stems.len() as u64 == until.checked_sub(mark.files)?).then_some(due)
    }
}
