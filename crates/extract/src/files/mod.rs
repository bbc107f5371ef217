//! Reads users' CSV and JSON lines files into the same chunks as a database's rows.
//!
//! Memory is bounded by the longest record, whatever the file. A message shows a value only if it
//! is known to belong to a `keep` column, so it never quotes a raw line.

mod csv_row;
mod cuts;
mod describe;
mod fault;
mod file;
mod header;
mod input;
mod json_row;
mod moment;
mod number;
mod others;
mod read;
mod row;
mod sample;
mod scan;
mod stream;
mod value;

use std::io::Read;
use std::ops::Range;

use nightshift_core::failure::Result;
use nightshift_core::files::{Object, Reading, Span};
use nightshift_core::shape::Shape;
use nightshift_core::spec::LoadSpec;

pub use self::cuts::cuts;
pub use self::describe::{describe, describe_known};
pub use self::stream::read;
use crate::read::Pause;

pub trait Store: Send + Sync + 'static {
    /// Blocks. Its errors reach the caller as they are, and the reader's as transient, never as a bad row.
    fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>>;
}

pub struct FileRequest {
    pub spec: LoadSpec,
    pub reading: Reading,
    /// How many rows, or files under `skip_file`, this request may skip.
    pub max_skipped: u64,
    /// May end with [`nightshift_core::files::added_columns`], which are then filled.
    pub shape: Shape,
    /// A file's spans are next to each other.
    pub spans: Vec<Span>,
    /// The `last_key` of the last chunk that was kept.
    pub resume_after: Option<Vec<String>>,
    pub hash_key: Option<Vec<u8>>,
    pub pause: Option<Pause>,
}
