//! Reads one slice into chunks, and pauses where it can be resumed.

use std::pin::pin;
use std::time::Instant;

use nightshift_core::csv;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::name::listed;
use nightshift_core::reconcile::agreement::Checksums;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::slice::Part;
use tokio::sync::mpsc;

use super::checksums;
use super::projection::Projection;
use super::read_digest::ReadDigester;
use super::record::unreadable;
use super::request::ReadRequest;
use super::verify::Verifier;
use crate::chunk::Chunk;
use crate::encode::Encoder;
use crate::erasure::Filter;
use crate::piece::cut_short;
use crate::row::{Row, Rows};

pub struct Reader<'a> {
    request: &'a ReadRequest,
    encoder: Encoder<'a>,
    verifier: Option<Verifier<'a>>,
    digester: Option<ReadDigester<'a>>,
    erased: Filter,
    projection: Option<Projection>,
    header: Vec<u8>,
    has_sent: bool,
    chunk: Chunk,
    chunks: mpsc::Sender<Chunk>,
}

impl<'a> Reader<'a> {
    /// `staged` has the columns of the chunks.
    pub(super) fn new(request: &'a ReadRequest, staged: &'a Shape, chunks: mpsc::Sender<Chunk>) -> Result<Self> {
        let mut encoder = Encoder::new(staged, request.spec.bad_values, request.hash_key.as_deref())?;
        let (header, tenant) =
            (csv::header(staged.names()), request.tenant.as_ref().map(|tenant| tenant.name.as_str()));
        let erased = request.erased.filter(&request.shape.columns, tenant);
        let projection = request.staged_as.is_some().then(|| Projection::new(&request.shape, staged, tenant));
        let verifier = request.verify_read.as_ref().map(|verify_read| Verifier::new(verify_read, staged, &mut encoder));
        let digester = request
            .digest_check
            .as_ref()
            .map(|digest_check| ReadDigester::new(digest_check, &request.shape, request.slice.part, tenant));
        let chunk = Chunk::new(&header, 0);
        Ok(Self { request, encoder, verifier, digester, erased, projection, chunk, header, has_sent: false, chunks })
    }

    pub(super) fn has_sent(&self) -> bool {
        self.has_sent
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
        // A read pauses at the last row that it kept, so that no checkpoint holds an erased key.
        let (mut row, mut next, mut of_erased) = (Row::default(), Row::default(), Checksums::default());
        let (fields, first_range) =
            (request.fields(), request.tenant.as_ref().map_or(0, |own| Checksums::start_of(own.place)));
        // The source takes `a` for `A`, and 1.0 for 1.00. The row's own spelling is logged too, perhaps for another read.
        let has_spellings = request.shape.at(&request.shape.key).any(|column| {
            let natural = column.source.natural;
            natural.is_text() || (natural.is_number() && !natural.is_integer())
        });
        let (exact_keys, mut scratch) = (request.keys.as_ref().filter(|_| has_spellings), Vec::new());
        let done = loop {
            let found = tokio::select! {
                biased;
                found = rows.next(&mut next) => found?,
                () = &mut alarm, if deadline.is_some() => break false,
            };
            if !found {
                break true;
            }
            if next.fields.len() != fields {
                return Err(unreadable());
            }
            // Only one row is passed over, so a key that is not unique shows as a duplicate, not a loss.
            if already_read.take().is_some_and(|key| self.key_of(&next).is_ok_and(|found| found == key)) {
                continue;
            }
            if exact_keys.is_some_and(|keys| !keys.has(&next, &request.shape.key, &mut scratch)) {
                continue;
            }
            let is_erased = self.erased.leaves_out(&next);
            if request.checksumming.is_some() {
                let sums = if is_erased { &mut of_erased } else { &mut self.chunk.tally.checksums };
                checksums::take(&mut next, first_range, sums)?;
            }
            if is_erased {
                continue;
            }
            if !of_erased.is_empty() {
                self.chunk.tally.checksums.add_all(&std::mem::take(&mut of_erased));
            }
            std::mem::swap(&mut row, &mut next);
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
                self.close_chunk(&row, false).await?;
            }
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                break false;
            }
        };
        if !done && !can_pause {
            return Err(self.out_of_time());
        }
        if done {
            self.chunk.tally.checksums.add_all(&of_erased);
        }
        // A chunk may have no row, and yet have sums or a place to keep.
        let has_place = (self.verifier.is_some() || (done && request.piece.is_some())) && !row.fields.is_empty();
        if self.chunk.rows_read() > 0 || has_place || !self.chunk.tally.checksums.is_empty() {
            self.close_chunk(&row, done).await?;
        }
        Ok(done)
    }

    fn take(&mut self, row: &Row) -> Result<()> {
        let staged = self.projection.as_mut().map_or(row, |projection| projection.of(row));
        if let Some(verifier) = &mut self.verifier {
            return verifier.take(&mut self.encoder, staged, &mut self.chunk);
        }
        let start = self.chunk.csv.len();
        self.encoder.encode(staged, &mut self.chunk)?;
        if let Some(digester) = &self.digester {
            digester.add(row, &self.chunk.csv[start..], &mut self.chunk.tally.digests);
        }
        Ok(())
    }

    async fn close_chunk(&mut self, last_row: &Row, is_last: bool) -> Result<()> {
        let (request, mut chunk) = (self.request, self.chunk.take(&self.header));
        let key = match last_row.fields.is_empty() {
            true => request.resume_after.clone(),
            false => request.is_ordered().then(|| self.key_of(last_row)).transpose()?,
        };
        chunk.last_key = match request.piece {
            None => key,
            Some(piece) if is_last => Some(vec![(piece + 1).to_string()]),
            Some(piece) => key.map(|key| [vec![piece.to_string()], key].concat()),
        };
        if request.slice.part == Part::Logged {
            chunk.rejects.clear();
        }
        self.has_sent = true;
        self.chunks.send(chunk).await.map_err(|_| cut_short())
    }

    fn key_of(&self, row: &Row) -> Result<Vec<String>> {
        let shape = self.shape();
        let text = |&at: &usize| {
            row.get(at).and_then(|value| String::from_utf8(value.to_vec()).ok()).ok_or_else(|| {
                let name = &shape.columns[at].name;
                Kind::Data
                    .because(format!("key column `{name}` holds NULL or invalid UTF-8"))
                    .remedy("Mend it at the source")
            })
        };
        shape.order.iter().map(text).collect()
    }

    fn out_of_time(&self) -> Failure {
        let shape = self.shape();
        if shape.order.is_empty() {
            return Kind::Source
                .because("it did not fit into one function's time, and has no key at which to pause")
                .remedy("Give it a primary key or a `key:` of `keep` columns, or narrow it with `where:`");
        }
        Kind::Source.because("no row came within one function's time").remedy(format!(
            "Look for a lock on the table, index its key ({}) and its cursor, or lower `slice_rows`",
            listed(shape.at(&shape.order).map(|column| &column.source.name))
        ))
    }
}
