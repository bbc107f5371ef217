//! Uploads a slice's chunks, and keeps its checkpoints.
//!
//! Each invocation writes under a prefix of its own, and only a checkpoint makes its chunks part
//! of the batch. Checkpoints are numbered and written once, so of two attempts one goes on.

use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use nightshift_aws::bucket::Bucket;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::checkpoint::{Checkpoint, Tally};
use nightshift_core::load::keys::BatchKeys;
use nightshift_extract::{Chunk, Piece};

use crate::runtime::context::Context;
use crate::runtime::holder::Holder;

/// Enough to keep up with a source when a PUT takes 100 ms. With the chunk being read, this bounds memory.
const UPLOADS_AT_ONCE: usize = 8;
/// The most work that a killed function loses.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(15);

pub struct Writer<'a> {
    context: &'a Context,
    /// For a progress bar.
    holder: Option<&'a Holder<'a>>,
    keys: &'a BatchKeys,
    slice: usize,
    attempt: String,
    from: Checkpoint,
}

enum Written {
    Chunk { tally: Box<Tally>, last_key: Option<Vec<String>> },
    End { done: bool },
}

impl<'a> Writer<'a> {
    pub fn new(holder: &'a Holder<'a>, keys: &'a BatchKeys, slice: usize, from: Checkpoint) -> Self {
        Self { holder: Some(holder), from, ..Self::unheld(holder.context, keys, slice) }
    }

    /// For a batch that is not its table's yet.
    pub fn unheld(context: &'a Context, keys: &'a BatchKeys, slice: usize) -> Self {
        Self {
            context,
            holder: None,
            keys,
            slice,
            attempt: uuid::Uuid::new_v4().simple().to_string(),
            from: Checkpoint::default(),
        }
    }

    /// Returns whether the slice is now complete.
    pub async fn write(&self, pieces: BoxStream<'_, Result<Piece>>) -> Result<bool> {
        let mut checkpoint = self.from.clone();
        let mut written = pieces
            .zip(futures_util::stream::iter(0..))
            .map(|(piece, number)| self.upload(piece, number))
            .buffered(UPLOADS_AT_ONCE);
        let (mut saved_at, mut is_saved) = (Instant::now(), true);
        loop {
            match written.next().await.unwrap_or_else(|| Err(Kind::Transient.because("the read ended early"))) {
                Ok(Written::Chunk { tally, last_key }) => {
                    checkpoint.add_chunk(&self.attempt, &tally, last_key);
                    is_saved = checkpoint.last_key.is_some() && saved_at.elapsed() >= CHECKPOINT_EVERY;
                    if is_saved {
                        if !self.save(&mut checkpoint).await? {
                            return Ok(false);
                        }
                        saved_at = Instant::now();
                        self.show(checkpoint.tally.rows).await;
                    }
                }
                Ok(Written::End { done }) => {
                    checkpoint.done = done;
                    // Past a checkpoint with no key, a resumed read would begin at the start again.
                    if !done && checkpoint.last_key.is_none() {
                        return Ok(false);
                    }
                    let is_ours = self.save(&mut checkpoint).await?;
                    return Ok(is_ours && done);
                }
                Err(failure) => {
                    // Keep what did arrive. If that fails too, the first failure is the one to tell.
                    if !is_saved && checkpoint.last_key.is_some() {
                        let _ = self.save(&mut checkpoint).await;
                    }
                    return Err(failure);
                }
            }
        }
    }

    /// Starts at once, on a task of its own, so that it overlaps the reading of the next chunk.
    fn upload(&self, piece: Result<Piece>, number: u64) -> impl Future<Output = Result<Written>> + use<> {
        let (chunk_key, rejects_key) =
            (self.keys.chunk(self.slice, &self.attempt, number), self.keys.rejects(self.slice, &self.attempt, number));
        let bucket = self.context.bucket.clone();
        let task = tokio::spawn(async move {
            match piece? {
                Piece::End { done } => Ok(Written::End { done }),
                Piece::Chunk(chunk) => put_chunk(&bucket, &chunk_key, &rejects_key, chunk).await,
            }
        });
        async { task.await.map_err(|error| Kind::Transient.because(error))? }
    }

    /// Only a progress bar depends on this.
    async fn show(&self, rows: u64) {
        if let Some(holder) = self.holder {
            let _ = holder.change(|records| records.outcome.rows_read.extend([(self.slice, rows)])).await;
        }
    }

    /// Returns false if another attempt wrote this checkpoint first.
    async fn save(&self, checkpoint: &mut Checkpoint) -> Result<bool> {
        checkpoint.number += 1;
        checkpoint.usage = self.from.usage + self.holder.map(|holder| holder.context.usage()).unwrap_or_default();
        Ok(self
            .context
            .bucket
            .store_once(&self.keys.checkpoint(self.slice, checkpoint.number), checkpoint.clone())
            .await?
            == *checkpoint)
    }
}

async fn put_chunk(bucket: &Bucket, chunk_key: &str, rejects_key: &str, mut chunk: Chunk) -> Result<Written> {
    let written = Written::Chunk { tally: Box::new(chunk.tally.clone()), last_key: chunk.last_key.take() };
    if !chunk.rejects.is_empty() {
        bucket.put(rejects_key, std::mem::take(&mut chunk.rejects)).await?;
    }
    let gzipped = tokio::task::spawn_blocking(|| chunk.gzip()).await.map_err(|error| Kind::Transient.because(error))?;
    bucket.put(chunk_key, gzipped).await?;
    Ok(written)
}
