//! What to read of some files.

use std::collections::BTreeSet;

use nightshift_core::name::Ident;
use nightshift_core::source::files::{Object, Span};
use nightshift_core::source::shape::Shape;
use nightshift_core::spec::files::Reading;
use nightshift_core::spec::load::LoadSpec;

use crate::erasure::Erased;
use crate::piece::Pause;

pub struct FileRequest {
    pub spec: LoadSpec,
    pub reading: Reading,
    /// How many rows, or files under `skip_file`, this request may skip.
    pub max_skipped: u64,
    /// May end with [`nightshift_core::source::files::added_columns`], which are then filled.
    pub shape: Shape,
    /// A file's spans are next to each other.
    pub spans: Vec<Span>,
    /// The spans before this one are of files that the table has loaded before.
    pub first_fresh_span: u64,
    /// The columns that no earlier file had, and that a new one may therefore lack.
    pub unmet: BTreeSet<Ident>,
    /// Whether the tallies are to have checksums of the files.
    pub sums_contents: bool,
    /// The `last_key` of the last chunk that was kept.
    pub resume_after: Option<Vec<String>>,
    pub hash_key: Option<Vec<u8>>,
    pub pause: Option<Pause>,
    pub erased: Erased,
}

impl FileRequest {
    /// All of each file, as for a new table.
    pub fn whole(spec: &LoadSpec, reading: &Reading, shape: Shape, objects: Vec<Object>) -> Self {
        let span = |(number, object): (u64, Object)| Span { number, from: 0, until: object.size, object, label: None };
        Self {
            spec: spec.clone(),
            reading: reading.clone(),
            max_skipped: spec.kind.files().map_or(0, |files| files.max_skipped),
            shape,
            spans: (0..).zip(objects).map(span).collect(),
            first_fresh_span: 0,
            unmet: BTreeSet::new(),
            sums_contents: false,
            resume_after: None,
            hash_key: None,
            pause: None,
            erased: Erased::default(),
        }
    }
}
