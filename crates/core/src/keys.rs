//! Where things are in the bucket. Names are percent-encoded, so none can leave its folder.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::batch::{BatchId, Checkpoint, Part};
use crate::csv;
use crate::name::TableName;
use crate::payload::PassId;

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Names the project that an execution runs when its input names none.
pub const DEFAULT_PROJECT: &str = "projects/default.json";

/// `=` takes the place of `%`, so that no reader of a manifest's URLs is tempted to decode it.
fn segment(text: &str) -> String {
    utf8_percent_encode(text, ENCODED).to_string().replace('%', "=")
}

fn table_segment(table: &TableName) -> String {
    format!("{}.{}", segment(table.schema.as_str()), segment(table.name.as_str()))
}

pub fn project_version(project: &str, hash: &str) -> String {
    format!("projects/{}/{}.json", segment(project), segment(hash))
}

/// Holds the hash of the version that is now published.
pub fn project_pointer(project: &str) -> String {
    project_version(project, "current")
}

pub fn plan(pass: &PassId) -> String {
    format!("work/plans/{}/{}/{}.json", segment(&pass.project), segment(&pass.run), segment(&pass.pass))
}

pub struct BatchKeys {
    prefix: String,
    rejects: String,
}

impl BatchKeys {
    pub fn new(table: &TableName, batch: BatchId) -> Self {
        let place = format!("{}/{batch}/", table_segment(table));
        Self { prefix: format!("work/batches/{place}"), rejects: format!("rejects/{place}") }
    }

    pub fn survey(&self) -> String {
        format!("{}survey.json", self.prefix)
    }

    pub fn manifest(&self, part: Part) -> String {
        let part = if part == Part::Rows { "rows" } else { "keys" };
        format!("{}{part}.manifest", self.prefix)
    }

    pub fn checkpoints(&self, slice: usize) -> String {
        format!("{}checkpoints/{slice}/", self.prefix)
    }

    /// Padded, so that the latest checkpoint lists last.
    pub fn checkpoint(&self, slice: usize, number: u64) -> String {
        format!("{}{number:08}.json", self.checkpoints(slice))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_name_stays_one_segment() {
        let keys = BatchKeys::new(&"original.../a b=é".parse().unwrap(), BatchId { token: 7, ordinal: 2 });
        assert_eq!(keys.survey(), "work/batches/original.=2E=2E=2Fa=20b=3D=C3=A9/7_2/survey.json");
    }
}
