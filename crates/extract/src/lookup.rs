//! Reads a CSV file of the project as a source's file would be read, in the types that its values show.

use std::io::{Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::TryStreamExt;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::checkpoint::Tally;
use nightshift_core::name::did_you_mean;
use nightshift_core::source::files::{Object, added_columns};
use nightshift_core::source::shape::Shape;
use nightshift_core::source::store::Store;
use nightshift_core::spec::derived::Lookup;

use crate::chunk::Chunk;
use crate::piece::Piece;
use crate::sources::files::request::FileRequest;
use crate::sources::files::sample::Sample;
use crate::sources::files::{Typing, describe, read};

pub struct LookupRows {
    pub shape: Shape,
    pub chunks: Vec<Chunk>,
    pub tally: Tally,
}

struct Text(Bytes);

impl Store for Text {
    fn open(&self, _: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        let mut text = Cursor::new(self.0.clone());
        text.set_position(range.start);
        Ok(Box::new(text.take(range.end - range.start)))
    }
}

/// What the reader may advise, and only a source's table takes.
const LACKED_SETTINGS: [&str; 8] =
    ["`bad_", "`footer_lines", "`quote", "`escape", "`ragged_rows", "`comment", "`encoding", "`currency"];

pub async fn read_lookup(file: &str, lookup: &Lookup) -> Result<LookupRows> {
    let applies = |advice: &str| !LACKED_SETTINGS.iter().any(|setting| advice.contains(setting));
    rows(file, lookup).await.map_err(|failure| failure.with_remedies(applies))
}

async fn rows(file: &str, Lookup { text, reading: spec, types }: &Lookup) -> Result<LookupRows> {
    let reading = spec.kind.files().map(|files| files.reading.clone()).unwrap_or_default();
    let store: Arc<dyn Store> = Arc::new(Text(Bytes::copy_from_slice(text.as_bytes())));
    let objects = vec![Object { key: file.to_owned(), etag: String::new(), size: text.len() as u64 }];
    let table = describe(store.as_ref(), spec, &reading, &objects, &[])?;
    if table.columns.is_empty() {
        return Err(Kind::Project.because(format!("{file} is empty")).remedy("Give it a header, at least"));
    }
    let sample = Sample::take(&store, spec, &reading, &table, &objects)?;
    let mut shape = Shape::resolve(spec, &table, None)?;
    shape.columns.retain(|column| !added_columns().contains(column));
    if let Some((name, _)) = types.iter().find(|(name, _)| !shape.names().any(|own| own == name)) {
        let hint = did_you_mean(name.as_str(), shape.names());
        return Err(Kind::Project.because(format!("a type is given for `{name}`, which {file} lacks.{hint}")));
    }
    for column in &mut shape.columns {
        let stated = types.iter().find(|(name, _)| *name == column.name).map(|(_, stated)| *stated);
        let sampled = table.columns.iter().zip(&sample.columns).find(|(source, _)| source.name == column.source.name);
        let shown = || Typing::of(&sampled?.1.values, &reading).column_type;
        column.column_type = stated.or_else(shown).unwrap_or(column.column_type);
    }
    let (mut chunks, mut tally) = (Vec::new(), Tally::default());
    let mut pieces = read(store, FileRequest::whole(spec, &reading, shape.clone(), objects));
    while let Some(Piece::Chunk(chunk)) = pieces.try_next().await? {
        tally.add(&chunk.tally);
        chunks.extend((chunk.tally.rows > 0).then_some(chunk));
    }
    Ok(LookupRows { shape, chunks, tally })
}
