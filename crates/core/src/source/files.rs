//! The files and the parts of files in a batch.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::table::{Column, SourceColumn};
use crate::name::Ident;
use crate::own_columns::{FILE_COLUMN, POSITION_COLUMN};
use crate::types::ColumnType;

/// A row's position is its span's number times this, plus its number in the span.
pub const POSITIONS_PER_SPAN: u64 = 1 << 40;
/// S3's longest key.
pub const MAX_KEY_BYTES: u32 = 1024;
/// Keeps a listing within a function's memory and time.
pub const MAX_FILES: usize = 200_000;
/// Opening a file takes about as long as reading this much of one.
const BYTES_PER_OPENING: u64 = 1 << 20;

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub key: String,
    pub etag: String,
    pub size: u64,
}

#[derive(Debug, Clone)]
pub struct Listed {
    pub object: Object,
    pub written: Timestamp,
}

/// What is under a table's prefix.
#[derive(Debug, Default)]
pub struct Listing {
    /// In the order of their writing.
    pub files: Vec<Listed>,
    /// How many that are not empty were passed over for their names.
    pub hidden: u64,
    /// The folders that hold a `_SUCCESS`.
    pub finished_folders: BTreeSet<String>,
}

impl Listing {
    pub fn is_partitioned(&self) -> bool {
        self.files.iter().any(|file| has_partitions(split(&file.object.key).0))
    }

    pub fn objects(&self) -> Vec<Object> {
        self.files.iter().map(|file| file.object.clone()).collect()
    }
}

/// A file, or a run of whole records in one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    /// Its place among the spans of its batch, from 0.
    pub number: u64,
    pub object: Object,
    /// In bytes of the object as it is stored.
    pub from: u64,
    pub until: u64,
    /// Its rows' `_file`, if that is not its key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

/// The folder, without its closing slash, and the name.
pub fn split(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or(("", key))
}

/// The `name=value` folders of a path, as they are spelt there.
pub fn partitions(path: &str) -> impl Iterator<Item = (&str, &str)> {
    path.split('/').filter_map(|folder| folder.split_once('=')).filter(|(name, _)| !name.is_empty())
}

pub fn has_partitions(path: &str) -> bool {
    partitions(path).next().is_some()
}

/// The columns that Nightshift puts after a file's own, in this order.
pub fn added_columns() -> [Column; 2] {
    [(FILE_COLUMN, ColumnType::Varchar(MAX_KEY_BYTES)), (POSITION_COLUMN, ColumnType::BigInt)].map(|(name, natural)| {
        Column::kept(Ident::fixed(name), SourceColumn { nullable: false, ..SourceColumn::new(name, natural) })
    })
}

/// Deals spans, in order, into slices of about `slice_bytes`, or larger ones if that makes too many.
pub fn into_slices(spans: Vec<Span>, slice_bytes: u64, most: u64) -> Vec<Vec<Span>> {
    let cost = |span: &Span| (span.until - span.from).max(BYTES_PER_OPENING.min(slice_bytes)).max(1);
    let total: u64 = spans.iter().map(cost).sum();
    let share = total.div_ceil(total.div_ceil(slice_bytes.max(1)).clamp(1, most));
    let (mut slices, mut dealt) = (Vec::<(u64, Vec<Span>)>::new(), 0);
    for span in spans {
        let number = (dealt + cost(&span) / 2) / share;
        dealt += cost(&span);
        match slices.last_mut() {
            Some((last, slice)) if *last == number => slice.push(span),
            _ => slices.push((number, vec![span])),
        }
    }
    slices.into_iter().map(|(_, slice)| slice).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slices_keep_their_order_and_their_number() {
        let object = |number| Object { key: format!("{number}"), etag: "a".into(), size: 100 };
        let span = |number| Span { number, object: object(number), from: 0, until: 100, label: None };
        let spans: Vec<_> = (0..1000).map(span).collect();
        let slices = into_slices(spans.clone(), 100, 64);
        assert_eq!((slices.len(), slices.concat()), (64, spans));
        assert!(into_slices(Vec::new(), 100, 64).is_empty());
    }
}
