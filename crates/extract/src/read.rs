//! Reads one slice into chunks, on a task of its own, and pauses where it can be resumed.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use nightshift_core::batch::{Part, Slice};
use nightshift_core::csv;
use nightshift_core::cursor::Scope;
use nightshift_core::echo::Listening;
use nightshift_core::failure::{Failure, Kind, Result};

use nightshift_core::name::listed;
use nightshift_core::reconcile::Checksumming;
use nightshift_core::shape::Shape;
use nightshift_core::spec::LoadSpec;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::checksums::{self, ADDED_FIELDS, ChecksumSql};
use crate::chunk::Chunk;
use crate::database::{Database, unreadable};
use crate::dialect::{Dialect, misfit};
use crate::echo::Listener;
use crate::encode::Encoder;
use crate::row::{Row, Rows};
use crate::sieve::{Sieve, Sifting};

const GOODBYE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct ReadRequest {
    pub spec: LoadSpec,
    pub shape: Shape,
    pub scope: Scope,
    pub slice: Slice,
    /// The `last_key` of the last chunk that was kept.
    pub resume_after: Option<Vec<String>>,
    pub hash_key: Option<Vec<u8>>,
    pub pause: Option<Pause>,

    pub sifting: Option<Sifting>,
    pub listening: Option<Listening>,
    pub checksumming: Option<Checksumming>,
    pub salt: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Pause {
    /// Counted from the first row.
    pub after: Duration,
    pub at_latest: Instant,
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "all pieces but the last are chunks")]
pub enum Piece {
    Chunk(Chunk),
    /// Always last on success. Not `done` means paused.
    End {
        done: bool,
    },
}

impl ReadRequest {
    /// For every row of a table, in one go.
    pub fn whole(spec: &LoadSpec, shape: Shape) -> Self {
        Self {
            spec: spec.clone(),
            shape,
            scope: Scope::Whole,
            slice: Slice { part: Part::Rows, from: None, until: None },
            resume_after: None,
            hash_key: None,
            pause: None,

            sifting: None,
            listening: None,
            checksumming: None,
            salt: None,
        }
    }

    /// How many values each row comes with.
    pub(crate) fn fields(&self) -> usize {
        self.shape.columns.len() + if self.checksumming.is_some() { ADDED_FIELDS } else { 0 }
    }

    fn is_ordered(&self) -> bool {
        !self.shape.order.is_empty() && (self.pause.is_some() || self.resume_after.is_some())
    }

    /// Takes the read's locks, and stays valid when a migration changes the type of a column that is hashed.
    pub(crate) fn select_for_locks(&self, dialect: &dyn Dialect) -> Result<String> {
        Ok(format!("{} LIMIT 0", self.select(dialect, None)?))
    }

    fn select(&self, dialect: &dyn Dialect, checksumming: Option<&Checksumming>) -> Result<String> {
        let Self { spec, shape, slice, .. } = self;
        let order: Vec<_> = shape.at(&shape.order).collect();
        let names: Vec<_> = order.iter().map(|column| dialect.column(column)).collect();

        let mut conditions = dialect.conditions(spec, shape, &self.scope);
        conditions.extend(self.sifting.as_ref().and_then(|sifting| sifting.condition(shape, dialect)));
        // A checkpoint lies inside the slice. Left with one lower bound, the index scan starts there.
        let from = slice.from.as_ref().filter(|_| self.resume_after.is_none());
        conditions.extend(dialect.between(shape, from, slice.until.as_ref())?);
        if let Some(key) = &self.resume_after {
            if order.is_empty() || key.len() != order.len() {
                return Err(misfit());
            }
            let values: Vec<_> = order.iter().zip(key).map(|(column, value)| dialect.value(column, value)).collect();
            conditions.push(dialect.at_or_after(&order, &values));
        }
        // Expressions get names of their own, or ORDER BY could take one for a column.
        let output = |column| match dialect.output(column) {
            name if name == dialect.column(column) => name,
            expression => format!("{expression} AS _nightshift_value"),
        };
        let mut outputs: Vec<_> = shape.columns.iter().map(output).collect();
        if let Some(checksumming) = checksumming {
            let sql = ChecksumSql::new(dialect, shape, checksumming, self.salt.as_deref());
            outputs.extend(sql.fields().map(|field| format!("{field} AS _nightshift_checksum")));
            conditions.extend(checksumming.ranges_of(slice.part).map(|ranges| sql.is_in(ranges)));
        }
        let outputs = listed(outputs);
        let sorting = if self.is_ordered() { format!(" ORDER BY {}", listed(&names)) } else { String::new() };
        Ok(format!("SELECT {outputs} {}{sorting}", dialect.rows(&shape.relation, &conditions)))
    }
}

pub fn pieces(database: Box<dyn Database>, request: ReadRequest) -> BoxStream<'static, Result<Piece>> {
    let start = async move {
        let (sender, receiver) = mpsc::channel(1);
        // Dropping the set ends the task, and the connection with it.
        let mut task = JoinSet::new();
        task.spawn(run(database, request, sender));
        stream::unfold(Some((receiver, task)), |state| async {
            let (mut receiver, mut task) = state?;
            if let Some(chunk) = receiver.recv().await {
                return Some((Ok(Piece::Chunk(chunk)), Some((receiver, task))));
            }
            let outcome = task.join_next().await?.unwrap_or_else(|_| Err(cut_short()));
            Some((outcome.map(|done| Piece::End { done }), None))
        })
    };
    stream::once(start).flatten().fuse().boxed()
}

async fn run(mut database: Box<dyn Database>, request: ReadRequest, chunks: mpsc::Sender<Chunk>) -> Result<bool> {
    let reading = async {
        database.turn_to(&request.spec, &request.shape).await?;
        let select = request.select(database.dialect(), request.checksumming.as_ref())?;
        database.read(&select, &mut Reader::new(&request, chunks)?).await
    };
    let outcome = reading.await;
    let ending = if outcome == Ok(true) { database.close() } else { database.abandon() };
    tokio::time::timeout(GOODBYE_TIMEOUT, ending).await.ok();
    outcome.map_err(|failure| failure.kind.because(format!("cannot read {}: {failure}", request.shape.relation)))
}

pub fn cut_short() -> Failure {
    Kind::Transient.because("the read was cut short")
}

pub struct Reader<'a> {
    request: &'a ReadRequest,
    encoder: Encoder<'a>,
    sieve: Option<Sieve<'a>>,
    listener: Option<Listener<'a>>,
    header: Vec<u8>,
    chunk: Chunk,
    chunks: mpsc::Sender<Chunk>,
}

impl<'a> Reader<'a> {
    fn new(request: &'a ReadRequest, chunks: mpsc::Sender<Chunk>) -> Result<Self> {
        let encoder = Encoder::new(&request.shape, request.spec.bad_values, request.hash_key.as_deref())?;
        let header = csv::header(request.shape.names());
        let sieve = request.sifting.as_ref().map(|sifting| Sieve::new(sifting, &request.shape));
        let listener =
            request.listening.as_ref().map(|listening| Listener::new(listening, &request.shape, request.slice.part));
        Ok(Self { request, encoder, sieve, listener, chunk: Chunk::new(&header, 0), header, chunks })
    }

    pub fn request(&self) -> &'a ReadRequest {
        self.request
    }

    fn shape(&self) -> &'a Shape {
        &self.request.shape
    }

    /// Takes rows until they end or it is time to pause, and says whether they ended.
    pub async fn drain(&mut self, mut rows: impl Rows) -> Result<bool> {
        let request = self.request;
        let mut deadline = request.pause.map(|pause| pause.at_latest);
        let mut alarm = pin!(tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()));
        let mut already_read = request.resume_after.as_deref();
        let mut can_pause = false;
        let (mut row, fields) = (Row::default(), request.fields());
        let done = loop {
            let found = tokio::select! {
                biased;
                found = rows.next(&mut row) => found?,
                () = &mut alarm, if deadline.is_some() => break false,
            };
            if !found {
                break true;
            }
            if row.fields.len() != fields {
                return Err(unreadable());
            }
            // Only one row is passed over, so a key that is not unique shows as a duplicate, not a loss.
            if already_read.take().is_some_and(|key| self.key_of(&row).is_ok_and(|found| found == key)) {
                continue;
            }
            if request.checksumming.is_some() {
                checksums::take(&mut row, &mut self.chunk.tally.checksums)?;
            }
            self.take(&row)?;
            if !can_pause && request.is_ordered() {
                can_pause = true;
                self.chunk.tally.first_key = self.key_of(&row)?.into_iter().next();
                if let Some(soon) = request.pause.and_then(|pause| Instant::now().checked_add(pause.after)) {
                    deadline = deadline.min(Some(soon));
                    alarm.as_mut().reset(deadline.unwrap_or(soon).into());
                }
            }
            if self.chunk.is_full(request.spec.chunk_rows) {
                self.close_chunk(&row).await?;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break false;
            }
        };
        if !done && !can_pause {
            return Err(self.out_of_time());
        }
        // A sieve may have let no row through, yet its sums and its place have to be kept.
        if self.chunk.rows_read() > 0 || (self.sieve.is_some() && !row.fields.is_empty()) {
            self.close_chunk(&row).await?;
        }
        Ok(done)
    }

    fn take(&mut self, row: &Row) -> Result<()> {
        if let Some(sieve) = &mut self.sieve {
            return sieve.sift(&mut self.encoder, row, &mut self.chunk);
        }
        let start = self.chunk.csv.len();
        self.encoder.encode(row, &mut self.chunk)?;
        if let Some(listener) = &self.listener {
            listener.hear(row, &self.chunk.csv[start..], &mut self.chunk.tally.digests);
        }
        Ok(())
    }

    async fn close_chunk(&mut self, last_row: &Row) -> Result<()> {
        let mut chunk = self.chunk.take(&self.header);
        chunk.last_key = self.request.is_ordered().then(|| self.key_of(last_row)).transpose()?;
        self.chunks.send(chunk).await.map_err(|_| cut_short())
    }

    fn key_of(&self, row: &Row) -> Result<Vec<String>> {
        let shape = self.shape();
        let text = |&at: &usize| {
            row.get(at).and_then(|value| String::from_utf8(value.to_vec()).ok()).ok_or_else(|| {
                let name = &shape.columns[at].name;
                Kind::Data.because(format!("key column `{name}` holds NULL or invalid UTF-8. Mend it at the source"))
            })
        };
        shape.order.iter().map(text).collect()
    }

    fn out_of_time(&self) -> Failure {
        let shape = self.shape();
        Kind::Source.because(if shape.order.is_empty() {
            "it did not fit into one function's time, and has no key at which to pause. \
             Give it a primary key or a `key:` of `keep` columns, or narrow it with `where:`"
                .to_owned()
        } else {
            format!(
                "no row came within one function's time. Look for a lock on the table, \
                 index its key ({}) and its cursor, or lower `slice_rows`",
                listed(shape.at(&shape.order).map(|column| &column.source.name))
            )
        })
    }
}
