//! Tables that are read from files: their settings, and the files and parts of files in a batch.

use globset::GlobBuilder;
use serde::{Deserialize, Serialize};

use crate::batch::Tally;
use crate::failure;
use crate::name::Ident;
use crate::shape::{Column, SourceColumn};
use crate::types::ColumnType;

/// The file that a row came from, by which an overwritten file replaces its own rows.
pub const FILE_COLUMN: &str = "_file";
/// In staging alone: rises from row to row of a batch, so that the later of two rows is known.
pub const POSITION_COLUMN: &str = "_position";
/// A row's position is its span's number times this, plus its number in the span.
pub const POSITIONS_PER_SPAN: u64 = 1 << 40;
/// S3's longest key.
const MAX_KEY_BYTES: u32 = 1024;
/// Where files go in the stack's own bucket.
pub const LANDING: &str = "landing/";
pub const DEFAULT_SPLIT_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Jsonl,
}

/// Settles dates such as 03/04/2026.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BadRows {
    #[default]
    Fail,
    SkipRow,
    SkipFile,
}

/// How to read a file. Each field has the name of its setting; `None` means that it is not set.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// `None` goes by each file's extension.
    pub format: Option<Format>,
    /// A label of the WHATWG Encoding Standard. `None` is UTF-8.
    pub encoding: Option<String>,
    /// One ASCII character.
    pub delimiter: Option<char>,
    /// The line that the header is on, from 1. 0 means that there is none, and columns go by position.
    pub header_line: Option<u64>,
    pub date_order: Option<DateOrder>,
    /// `.` or `,`. The other one may then group thousands.
    pub decimal_mark: Option<char>,
    /// Fields that stand for NULL.
    pub null_values: Vec<String>,
    pub bad_rows: BadRows,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileSpec {
    /// `None` is the stack's own bucket.
    pub bucket: Option<String>,
    pub prefix: String,
    /// A glob over the part of a key after the prefix.
    pub pattern: Option<String>,
    pub reading: Reading,
    /// How many rows, or files under `skip_file`, one batch may skip.
    pub max_skipped: u64,
    pub split_bytes: u64,
    pub on_arrival: bool,
}

impl FileSpec {
    /// Tells the table's files from others. Names that begin with `_` or `.` are tools' own.
    pub fn matcher(&self) -> Result<impl Fn(&str) -> bool + use<>, String> {
        let compile = |pattern: &String| GlobBuilder::new(pattern).case_insensitive(true).build();
        let glob = self.pattern.as_ref().map(compile).transpose().map_err(|error| error.to_string())?;
        let (prefix, glob) = (self.prefix.clone(), glob.map(|glob| glob.compile_matcher()));
        Ok(move |key: &str| {
            let Some(rest) = key.strip_prefix(&prefix).filter(|_| !key.ends_with('/')) else { return false };
            // Without a closing slash, `landing/visits` is one file or a folder, but not `landing/visits_old/`.
            let is_inside = prefix.is_empty() || prefix.ends_with('/') || rest.is_empty() || rest.starts_with('/');
            let rest = rest.trim_start_matches('/');
            let is_hidden = rest.split('/').any(|name| name.starts_with(['_', '.']));
            is_inside && !is_hidden && glob.as_ref().is_none_or(|glob| glob.is_match(rest))
        })
    }
}

/// One version of a file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub key: String,
    pub etag: String,
    pub size: u64,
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
}

/// The columns that Nightshift puts after a file's own, in this order.
pub fn added_columns() -> [Column; 2] {
    [(FILE_COLUMN, ColumnType::Varchar(MAX_KEY_BYTES)), (POSITION_COLUMN, ColumnType::BigInt)].map(|(name, natural)| {
        Column::kept(Ident::fixed(name), SourceColumn { nullable: false, ..SourceColumn::new(name, natural) })
    })
}

/// Whether a batch has skipped more than its table allows.
pub fn check_skipped(spec: &FileSpec, tally: &Tally, rejects_url: &str) -> failure::Result<()> {
    let (count, what) = match spec.reading.bad_rows {
        BadRows::SkipFile => (tally.skipped_files.len() as u64, "files"),
        BadRows::SkipRow => (tally.skipped, "rows"),
        BadRows::Fail => return Ok(()),
    };
    if count <= spec.max_skipped {
        return Ok(());
    }
    Err(failure::Kind::Data.because(format!(
        "{count} {what} are bad, but `max_skipped` allows {}. They are listed under {rejects_url}. Mend them, or raise it",
        spec.max_skipped
    )))
}
