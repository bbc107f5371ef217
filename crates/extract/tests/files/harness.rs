//! Files in memory, and a table that reads them.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Read, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use futures_util::TryStreamExt;
use nightshift_core::csv::NULL_MARKER;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::load::checkpoint::Tally;
use nightshift_core::source::files::{Object, Span, added_columns};
use nightshift_core::source::shape::Shape;
use nightshift_core::source::store::Store;
use nightshift_core::spec::files::{BadRows, Reading};
use nightshift_core::spec::load::LoadSpec;
use nightshift_extract::sources::files;
use nightshift_extract::sources::files::request::FileRequest;
use nightshift_extract::{Pause, Piece};
use nightshift_project::folder::Files;
use serde_json::Value;

/// How a NULL shows among the expected rows.
pub const NULL: &str = "∅";

/// The tables of a source's file.
pub fn tables(source: &str) -> Vec<Table> {
    let files = [("nightshift.yaml", "version: 1\nname: test"), ("sources/logs.yaml", source)];
    let files = Files::from_iter(files);
    let table = |spec: LoadSpec| {
        let (reading, store) = (spec.kind.files().unwrap().reading.clone(), Memory::default());
        Table { spec, reading, max_skipped: 1000, split_bytes: u64::MAX, seen: Vec::new(), store }
    };
    nightshift_project::parse(&files).unwrap().loads.into_iter().map(table).collect()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

#[derive(Clone, Default)]
pub struct Memory {
    files: Vec<(String, Arc<[u8]>)>,
    /// The most bytes that one read gives. 0 is no limit.
    pub trickle: usize,
    pub bytes_read: Arc<AtomicU64>,
}

struct Download(io::Take<Cursor<Arc<[u8]>>>, Memory);

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = if self.1.trickle == 0 { buffer.len() } else { buffer.len().min(self.1.trickle) };
        let count = self.0.read(&mut buffer[..most])?;
        self.1.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

impl Store for Memory {
    fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        assert!(range.start < range.end && range.end <= object.size, "S3 would refuse {range:?}");
        let mut bytes = Cursor::new(self.files.iter().find(|(key, _)| *key == object.key).unwrap().1.clone());
        bytes.set_position(range.start);
        Ok(Box::new(Download(bytes.take(range.end - range.start), self.clone())))
    }
}

#[derive(Clone)]
pub struct Table {
    pub spec: LoadSpec,
    pub reading: Reading,
    pub max_skipped: u64,
    pub split_bytes: u64,
    pub seen: Vec<(String, String)>,
    pub store: Memory,
}

#[derive(Debug, Default)]
pub struct Loaded {
    pub names: Vec<String>,
    /// Each row's own values, with `|` between them.
    pub rows: Vec<String>,
    pub origins: Vec<(String, u64)>,
    pub rejects: Vec<Value>,
    pub tally: Tally,
    pub last_key: Option<Vec<String>>,
    pub done: bool,
}

impl Loaded {
    pub fn reject_lines(&self) -> Vec<u64> {
        self.rejects.iter().map(|reject| reject["line"].as_u64().unwrap()).collect()
    }

    /// Adds what one request gives.
    pub fn extend(&mut self, store: impl Store, request: FileRequest) -> Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let pieces = runtime.block_on(files::read(Arc::new(store), request).try_collect::<Vec<_>>());
        runtime.shutdown_background();
        let mut pieces = pieces?;
        let Some(Piece::End { done }) = pieces.pop() else { panic!("the stream has no end") };
        self.done = done;
        for piece in pieces {
            let Piece::Chunk(chunk) = piece else { panic!("the stream ends twice") };
            self.tally.add(&chunk.tally);
            self.last_key = Some(chunk.last_key.clone().unwrap());
            self.rejects.extend(serde_json::Deserializer::from_slice(&chunk.rejects).into_iter().map(Result::unwrap));
            let file = chunk.gzip();
            let mut csv = csv::Reader::from_reader(GzDecoder::new(file.as_slice()));
            self.names = csv.headers().unwrap().iter().map(String::from).collect();
            for record in csv.records().map(Result::unwrap) {
                let values: Vec<_> = record.iter().map(|text| if text == NULL_MARKER { NULL } else { text }).collect();
                let (own, [file, position]) = values.split_last_chunk().unwrap();
                self.rows.push(own.join("|"));
                self.origins.push(((*file).to_owned(), position.parse().unwrap()));
            }
        }
        Ok(())
    }
}

impl Table {
    /// `settings` go inside a YAML flow mapping.
    pub fn new(settings: &str) -> Self {
        tables(&format!("type: files\ntables:\n  t: {{from: landing/t/, {settings}}}")).remove(0)
    }

    pub fn with(mut self, change: impl FnOnce(&mut Reading)) -> Self {
        change(&mut self.reading);
        self
    }

    pub fn file(&self, key: &str, bytes: impl AsRef<[u8]>) -> Self {
        let mut table = self.clone();
        table.store.files.push((key.to_owned(), bytes.as_ref().into()));
        table
    }

    pub fn csv(&self, bytes: impl AsRef<[u8]>) -> Self {
        self.file("in/a.csv", bytes)
    }

    pub fn objects(&self) -> Vec<Object> {
        let object = |(key, bytes): &(String, Arc<[u8]>)| Object {
            key: key.clone(),
            etag: String::new(),
            size: bytes.len() as u64,
        };
        self.store.files.iter().map(object).collect()
    }

    pub fn request(&self) -> Result<FileRequest> {
        let Self { spec, reading, store, .. } = self;
        let objects = self.objects();
        let mut shape = Shape::resolve(spec, &files::describe(store, spec, reading, &objects, &self.seen)?, None)?;
        let [_, position] = added_columns();
        shape.columns.push(position);
        let mut spans = Vec::new();
        for object in objects {
            let cuts = files::cuts(store, spec, reading, &object, self.split_bytes)?;
            let edges = [vec![0], cuts, vec![object.size]].concat();
            for edge in edges.windows(2) {
                assert!(edge[0] < edge[1] || object.size == 0, "{edges:?}");
                spans.push(Span {
                    number: spans.len() as u64,
                    object: object.clone(),
                    from: edge[0],
                    until: edge[1],
                    label: None,
                });
            }
        }
        let (spec, reading, max_skipped, hash_key) = (spec.clone(), reading.clone(), self.max_skipped, Some(vec![1]));
        Ok(FileRequest {
            spec,
            reading,
            max_skipped,
            shape,
            spans,
            first_fresh_span: 0,
            unmet: BTreeSet::new(),
            sums_contents: false,
            resume_after: None,
            hash_key,
            pause: None,
            erased: nightshift_extract::erasure::Erased::default(),
        })
    }

    pub fn load(&self) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        loaded.extend(self.store.clone(), self.request()?)?;
        assert!(loaded.done);
        assert_eq!(loaded.tally.rows, loaded.rows.len() as u64);
        Ok(loaded)
    }

    /// Pauses after every row, and goes on.
    pub fn load_haltingly(&self) -> Result<Loaded> {
        let mut loaded = Loaded::default();
        while !loaded.done {
            let pause = Some(Pause { after: Duration::ZERO, at_latest: Instant::now() + Duration::from_mins(10) });
            let request = FileRequest { resume_after: loaded.last_key.clone(), pause, ..self.request()? };
            loaded.extend(self.store.clone(), request)?;
        }
        Ok(loaded)
    }

    /// The columns' types, with `|` between them.
    pub fn types(&self) -> String {
        let mut columns = self.request().unwrap().shape.columns;
        columns.truncate(columns.len() - added_columns().len());
        columns.iter().map(|column| column.column_type.to_string()).collect::<Vec<_>>().join("|")
    }

    /// It fails under any policy, since a setting may be all that it lacks.
    #[track_caller]
    pub fn asks(&self, words: &[&str]) {
        for bad_rows in [BadRows::Fail, BadRows::SkipFile] {
            self.clone().with(|it| it.bad_rows = bad_rows).fails(words);
        }
    }

    #[track_caller]
    pub fn rows(&self) -> Vec<String> {
        self.load().unwrap().rows
    }

    #[track_caller]
    pub fn fails(&self, words: &[&str]) -> String {
        check_failure(self.load().unwrap_err(), Kind::Data, words)
    }
}

#[track_caller]
pub fn check_failure(failure: Failure, kind: Kind, words: &[&str]) -> String {
    assert_eq!(failure.kind, kind, "{failure}");
    for word in words {
        assert!(failure.to_string().contains(word), "no {word:?} in: {failure}");
    }
    failure.to_string()
}
