//! Where a batch's files are in the bucket.

use super::checkpoint::Checkpoint;
use crate::csv;
use crate::ids::BatchId;
use crate::name::TableName;
use crate::s3_keys::{batches, rejects, segment};
use crate::source::slice::Part;

pub struct BatchKeys {
    prefix: String,
    rejects: String,
}

impl BatchKeys {
    pub fn new(table: &TableName, batch: BatchId) -> Self {
        Self { prefix: format!("{}{batch}/", batches(table)), rejects: format!("{}{batch}/", rejects(table)) }
    }

    pub fn survey(&self) -> String {
        format!("{}survey.json", self.prefix)
    }

    /// A survey that is still comparing the table with its source.
    pub fn paused_survey(&self) -> String {
        format!("{}paused.json", self.prefix)
    }

    pub fn spans(&self, listing: &str, slice: usize) -> String {
        format!("{}spans/{}/{slice}.json", self.prefix, segment(listing))
    }

    pub fn findings(&self) -> String {
        format!("{}findings.json", self.prefix)
    }

    /// What the holder of `token` found when it compared the batch with its table.
    pub fn staged(&self, token: u64) -> String {
        format!("{}staged/{token}.json", self.prefix)
    }

    /// The stem of the manifests of the archives that this holder reads back.
    pub fn recalled(&self, token: u64) -> String {
        format!("{}recalled/{token}", self.prefix)
    }

    /// Where this holder puts what becomes of stored values under their new policies.
    pub fn sanitised(&self, token: u64) -> String {
        format!("{}sanitised/{token}/", self.prefix)
    }

    pub fn manifest(&self, part: Part) -> String {
        let part = match part {
            Part::Rows | Part::Sums => "rows",
            Part::Keys => "keys",
            Part::Logged => "logged",
        };
        format!("{}{part}.manifest", self.prefix)
    }

    pub fn checkpoints(&self, slice: usize) -> String {
        format!("{}checkpoints/{slice}/", self.prefix)
    }

    /// Padded, so that the latest checkpoint lists last.
    pub fn checkpoint(&self, slice: usize, number: u64) -> String {
        format!("{}{number:08}.json", self.checkpoints(slice))
    }

    /// The last checkpoints of all slices together.
    pub fn progress(&self) -> String {
        format!("{}progress.json", self.prefix)
    }

    pub fn all_chunks(&self) -> String {
        format!("{}chunks/", self.prefix)
    }

    pub fn chunk(&self, slice: usize, attempt: &str, number: u64) -> String {
        format!("{}{slice}/{attempt}/{number:06}.{}", self.all_chunks(), csv::EXTENSION)
    }

    pub fn chunks<'a>(&'a self, slice: usize, checkpoint: &'a Checkpoint) -> impl Iterator<Item = String> + 'a {
        let attempts = checkpoint.attempts.iter();
        attempts.flat_map(move |attempt| (0..attempt.chunks).map(move |number| self.chunk(slice, &attempt.id, number)))
    }

    pub fn all_rejects(&self) -> &str {
        &self.rejects
    }

    pub fn rejects(&self, slice: usize, attempt: &str, number: u64) -> String {
        format!("{}{slice}-{attempt}-{number:06}.jsonl", self.rejects)
    }
}
