//! A batch as S3 holds it: one survey, a chain of checkpoints per slice, chunks and manifests.
//! Surveys, checkpoints and manifests are written once; whoever loses the race adopts the winner's.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::audit::{Audit, Sums, add_sum};
use crate::cost::Usage;
use crate::cursor::{Scope, Watermark};
use crate::echo::{Digests, Echo, Listening};
use crate::files;
use crate::name::{Ident, TableName};
use crate::reconcile::agreement::Checksums;
use crate::reconcile::{Checksumming, Reconciling, Suspects};
use crate::register::FileBatch;
use crate::rollup::Journal;
use crate::s3_keys::Shipment;
use crate::shape::{SNAPSHOT_ID, Shape, SourceTable};
use crate::source::drift::Drift;
use crate::source::loaded::Loaded;
use crate::source::writers::PendingWatermark;
use crate::spec::{BadValues, LoadSpec, Mode};
use crate::state::TableState;
use crate::state::standing::Standing;
use crate::upkeep::Cutoff;

pub const MAX_SLICES: u64 = 64;
const MAX_BACKFILL_SLICES: u64 = 800;

/// Unique to a table: the token of the holder that opened the batch, and its place in line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchId {
    pub token: u64,
    pub ordinal: u64,
}

impl BatchId {
    /// Sorts after every earlier one's.
    pub fn in_order(self) -> String {
        format!("{:016}-{:06}", self.token, self.ordinal)
    }
}

impl Display for BatchId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.token, self.ordinal)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    /// What changed since the watermark.
    Changes,
    /// All rows, in place of the table.
    Reload,
    /// One window of a backfill, counted from 0. It leaves the watermark alone.
    Backfill { window: u32, windows: u32 },
    /// One of the two passes that compare the table with its source.
    Verify,
}

impl Purpose {
    /// Whether it leaves the watermark alone, and with it whatever the table is owed.
    pub fn is_partial(self) -> bool {
        matches!(self, Self::Backfill { .. } | Self::Verify)
    }

    /// All of a backfill's windows share one execution's history, and so share its slices.
    pub fn max_slices(self) -> u64 {
        match self {
            Self::Changes | Self::Reload | Self::Verify => MAX_SLICES,
            Self::Backfill { windows, .. } => (MAX_BACKFILL_SLICES / u64::from(windows.max(1))).clamp(1, MAX_SLICES),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Rows,
    /// The key of every row that the source still has.
    Keys,
    /// Rows that are only added to their range's checksum.
    Sums,
}

/// A range of the first order column. The outer ends are open, so no key falls between slices.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub part: Part,
    pub from: Option<String>,
    pub until: Option<String>,
}

impl Slice {
    /// `cuts` are in the source's order.
    pub fn between(part: Part, cuts: &[String]) -> Vec<Self> {
        let edges: Vec<_> = [None].into_iter().chain(cuts.iter().cloned().map(Some)).chain([None]).collect();
        edges.windows(2).map(|edge| Self { part, from: edge[0].clone(), until: edge[1].clone() }).collect()
    }
}

/// Everything about a batch that is fixed before its first row is read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub purpose: Purpose,
    pub snapshot_id: i64,
    pub shape: Shape,
    pub drift: Drift,
    pub scope: Scope,
    /// What the watermark becomes when the batch commits.
    pub watermark: Watermark,
    #[serde(default)]
    pub pending_watermark: Option<PendingWatermark>,
    pub slices: Vec<Slice>,
    pub warnings: Vec<String>,
    /// Rows below it may be in the archive alone, so `verify` does not look for them.
    #[serde(default)]
    pub floor: Option<Cutoff>,
    /// Where the batch's changes are noted for rollups.
    #[serde(default)]
    pub journals: Vec<Journal>,
    #[serde(default)]
    pub files: Option<FileBatch>,
    #[serde(default)]
    pub audit: Option<Audit>,
    #[serde(default)]
    pub listening: Option<Listening>,
    #[serde(default)]
    pub reconciling: Option<Reconciling>,
    #[serde(default)]
    pub checksumming: Option<Checksumming>,
    /// The user has given up what this batch replaces.
    #[serde(default)]
    pub discards_history: bool,
}

impl Survey {
    /// Of the whole table, with no slices yet.
    pub fn new(purpose: Purpose, snapshot_id: i64, shape: Shape, drift: Drift) -> Self {
        Self {
            purpose,
            snapshot_id,
            shape,
            drift,
            scope: Scope::Whole,
            watermark: Watermark::new(),
            pending_watermark: None,
            slices: Vec::new(),
            warnings: Vec::new(),
            floor: None,
            journals: Vec::new(),
            files: None,
            audit: None,
            listening: None,
            reconciling: None,
            checksumming: None,
            discards_history: false,
        }
    }

    /// What must outlast the work files, since the batch may commit and then wait for any time to be closed.
    ///
    /// Nothing if only the watermark would move: without it, rows are merely read again.
    pub fn lasting(&self, state: &TableState) -> Option<Self> {
        let register = self.files.as_ref().and_then(|files| files.register.as_ref());
        let is_news = state.loaded.as_ref() != Some(&self.drift.loaded) || state.register.as_ref() != register;
        is_news.then(|| Self { slices: Vec::new(), ..self.clone() })
    }

    /// Adds what the table's state settles.
    pub fn in_view_of(mut self, spec: &LoadSpec, state: &TableState) -> Self {
        let is_out_of_step = state.standing == Standing::OutOfStep;
        self.drift.alters_table |= is_out_of_step;
        let settings = crate::identity::of_load(spec);
        let is_plain = self.purpose == Purpose::Changes && !self.drift.alters_table && !self.drift.refills;
        // A first load, a reload and a repair note nothing, and so have their rollups built anew.
        let is_noted = state.loaded.is_some()
            && !is_out_of_step
            && matches!(self.purpose, Purpose::Changes | Purpose::Backfill { .. });
        let journal = |(rollup, columns)| Journal::new(rollup, &spec.table, columns, &self.drift.loaded).ok();
        let is_read =
            |journal: &Journal| journal.columns.iter().all(|(name, _)| self.shape.names().any(|read| read == name));
        let may_repeat = matches!(self.purpose, Purpose::Changes | Purpose::Reload)
            && self.files.is_none()
            && self.suspects().is_none()
            && spec.mode != Mode::Snapshot;
        let deletes_alike = state.loaded.as_ref().is_some_and(|loaded| loaded.deletes == spec.deletes);
        let is_expected = |echo: &Echo| {
            is_plain && deletes_alike && state.prepared && echo.settings == settings && echo.scope == self.scope
        };
        Self {
            floor: state.upkeep.gap().cloned(),
            journals: spec.rollups.iter().filter(|_| is_noted).filter_map(journal).filter(is_read).collect(),
            listening: may_repeat.then(|| Listening {
                expected: state.echo.clone().filter(is_expected),
                next_scope: Scope::since(&self.shape, &self.watermark, spec.lookback),
                to_keys: spec.seeks_deleted_rows(&self.scope),
            }),
            ..self
        }
    }

    /// The columns of a part's chunks.
    pub fn shape_of(&self, part: Part) -> Shape {
        let mut shape = if part == Part::Keys { self.shape.keys_only() } else { self.shape.clone() };
        let [_, position] = files::added_columns();
        shape.columns.extend(self.files.is_some().then_some(position));
        shape
    }

    pub fn scope_of(&self, part: Part) -> Scope {
        match part {
            Part::Rows => self.scope.clone(),
            Part::Keys => Scope::Whole,
            Part::Sums => Scope::Except(Box::new(self.scope.clone())),
        }
    }

    /// The parts that are copied into staging.
    pub fn parts(&self) -> Vec<Part> {
        let has_keys = self.slices.iter().any(|slice| slice.part == Part::Keys);
        [Part::Rows].into_iter().chain(has_keys.then_some(Part::Keys)).collect()
    }

    /// Whether rows that are hashed with `key` match those that it has read.
    pub fn is_hashed_with(&self, key: Option<&[u8]>) -> bool {
        let surveyed = self.drift.loaded.settings.as_ref().and_then(|settings| settings.hash_key.as_ref());
        surveyed.zip(key).is_none_or(|(surveyed, key)| *surveyed == crate::identity::of_hash_key(key))
    }

    /// Whether the source's table is still the one that was surveyed.
    pub fn is_of(&self, table: &SourceTable) -> bool {
        let Loaded { instance, database, .. } = &self.drift.loaded;
        (self.purpose.is_partial() || instance.is_none() || *instance == table.instance)
            && (database.is_none() || *database == table.database)
    }

    /// Where its changes go if the table has `lake: true`.
    pub fn lake_folder(&self, table: &TableName) -> String {
        let id = self.snapshot_id;
        if self.drift.loaded.mode == Mode::Snapshot {
            return Shipment::Batches.lake_partition(table, SNAPSHOT_ID, id);
        }
        let day = format!("{:04}-{:02}-{:02}", id / 10_000_000_000, id / 100_000_000 % 100, id / 1_000_000 % 100);
        Shipment::Batches.lake_partition(table, "loaded_on", day)
    }

    /// The only ranges of its scope that it reads.
    pub fn suspects(&self) -> Option<&Suspects> {
        self.checksumming.as_ref()?.suspects.as_ref()
    }

    pub fn is_paused(&self) -> bool {
        self.checksumming.as_ref().is_some_and(|checksumming| checksumming.comparison.is_some())
    }

    pub fn reads_all(&self) -> bool {
        self.scope == Scope::Whole && !self.purpose.is_partial() && self.suspects().is_none()
    }

    /// Whether it reads all that the source has, and so can make a table that is missing.
    pub fn is_whole(&self) -> bool {
        self.drift.refills && self.scope == Scope::Whole
    }
}

/// Whether deleted rows can only be found by reading the keys apart from the rows.
pub fn reads_keys(spec: &LoadSpec, purpose: Purpose, scope: &Scope) -> bool {
    let rows_are_all_there = *scope == Scope::Whole && spec.bad_values != BadValues::SkipRow;
    let seeks_deleted_rows = match purpose {
        Purpose::Changes => spec.seeks_deleted_rows(scope),
        Purpose::Verify => *scope == Scope::Whole,
        Purpose::Reload | Purpose::Backfill { .. } => false,
    };
    seeks_deleted_rows && !rows_are_all_there
}

/// What went into some chunks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub rows: u64,
    /// Before compression.
    pub bytes: u64,
    pub nulled: u64,
    pub truncated: u64,
    pub skipped: u64,
    /// The columns in which a value had to be escaped.
    pub escaped: BTreeSet<Ident>,
    /// The keys of the files that `skip_file` left out. Rows of theirs may be in the chunks.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub skipped_files: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Sums::is_empty")]
    pub sums: Sums,
    #[serde(default, skip_serializing_if = "Checksums::is_empty")]
    pub checksums: Checksums,
    #[serde(default)]
    pub digests: Digests,
    /// The first order value of a read that is in order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_key: Option<String>,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        self.bytes += other.bytes;
        self.nulled += other.nulled;
        self.truncated += other.truncated;
        self.skipped += other.skipped;
        self.escaped.extend(other.escaped.iter().cloned());
        self.skipped_files.extend(other.skipped_files.iter().cloned());
        other.sums.iter().for_each(|(range, sum)| add_sum(&mut self.sums, *range, *sum));
        self.checksums.add_all(&other.checksums);
        self.digests.add(other.digests);
        self.first_key = self.first_key.take().or_else(|| other.first_key.clone());
    }
}

/// The first `chunks` chunks under one invocation's own prefix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: String,
    pub chunks: u64,
}

/// How far a slice has been read. Each checkpoint covers all before it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub number: u64,
    pub attempts: Vec<Attempt>,
    pub tally: Tally,
    /// The order key of the last row that the chunks hold.
    pub last_key: Option<Vec<String>>,
    pub done: bool,
    #[serde(default)]
    pub usage: Usage,
}

impl Checkpoint {
    pub fn add_chunk(&mut self, attempt: &str, tally: &Tally, last_key: Option<Vec<String>>) {
        match self.attempts.last_mut() {
            Some(last) if last.id == attempt => last.chunks += 1,
            _ => self.attempts.push(Attempt { id: attempt.to_owned(), chunks: 1 }),
        }
        self.tally.add(tally);
        self.last_key = last_key;
    }
}
