//! A table's item in DynamoDB: its lock, watermark and open writes, its upkeep, and its last build and export.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::DateTime;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::archive::Archive;
use super::open_write::{OpenBatch, OpenBuild};
use super::read_digest::ReadDigest;
use super::reconciliation::Reconciliation;
use super::standing::{LastLoad, Restored, Standing};
use super::upkeep::{OpenUpkeep, Upkeep};
use crate::changes::state::{LogMark, LogState};
use crate::cursor::Watermark;
use crate::ids::{BatchId, PassId};
use crate::name::{Ident, TableName};
use crate::source::loaded::{Loaded, LoadedColumn};
use crate::source::writers::PendingWatermark;
use crate::spec::grantee::Grantee;
use crate::spec::rollup::RollupSpec;

/// Longer than a function can run, with the longest wait between two calls.
pub const LEASE: SignedDuration = SignedDuration::from_mins(30);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lock {
    pub project: String,
    pub run: String,
    /// The ARNs of the run's execution and of the table's own.
    pub run_execution: String,
    pub holder: String,
    pub since: Timestamp,
    pub expires: Timestamp,
    /// Held by one of the short runs between nights, which others wait for.
    #[serde(default)]
    pub is_brief: bool,
}

/// A model or a mart as it was last published.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Built {
    /// Covers what it was built from. Nothing once another build has begun.
    pub stamp: Option<String>,
    pub snapshot_id: i64,
    pub rows: Option<u64>,
    pub rolled: Option<Rolled>,
    /// For a view, the mark of its SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub view: Option<String>,
    /// The vanished columns that its `*` may have taken in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub vanished: BTreeSet<(TableName, Ident)>,
    /// The digests of what decided its rows, and of the description that its comments are of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub described: Option<String>,
    /// Its part in [`TableState::epoch`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub epoch: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accumulated: Option<Accumulated>,
}

/// What the next build of an incremental mart or a history goes on from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accumulated {
    pub definition: String,
    pub key: Vec<Ident>,
    pub holds: Holds,
    /// Its inputs' epoch and versions. Nothing where they are in doubt.
    pub epoch: Option<String>,
    pub stamp: Option<String>,
    pub run: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holds {
    /// What a full build would give.
    Derivable,
    /// Also rows that its inputs have lost.
    KeptRows,
    Versions,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableState {
    /// The latest holder's fencing token. It only rises.
    pub token: u64,
    pub lock: Option<Lock>,
    /// How many batches have been closed.
    pub closed: u64,
    pub open: Option<OpenBatch>,
    pub watermark: Watermark,
    pub pending_watermark: Option<PendingWatermark>,
    pub loaded: Option<Loaded>,
    /// The size of the last nightly batch, which orders the next night's loads.
    pub last_bytes: Option<u64>,
    /// Whether the schemas and the ledger are known to exist.
    pub prepared: bool,
    /// Rises whenever the table's contents change.
    pub version: u64,
    #[serde(rename = "echo")]
    pub read_digest: Option<ReadDigest>,
    pub reconciliation: Reconciliation,
    pub upkeep: Upkeep,
    /// Names the register of the files that it has loaded.
    pub register: Option<String>,
    /// The columns that were added to a table of files, and that no file has had yet.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unmet: BTreeSet<Ident>,
    /// Each rollup's journal, and the version since which every change is noted in it.
    pub journals: BTreeMap<TableName, u64>,
    pub built: Option<Built>,
    /// Covers the version and the settings of its last export.
    pub exported: Option<String>,
    /// For the lake: a crawl has begun, and none has succeeded since.
    pub owes_crawl: bool,
    pub building: Option<OpenBuild>,
    /// A batch of some files has found that only all of them can say which row a key has.
    pub owes_whole_read: bool,
    /// The project that last wrote it, and whether its ledger is known to say so.
    pub project: Option<String>,
    pub claimed: bool,
    pub latest: Option<Latest>,
    pub last_load: Option<LastLoad>,
    pub standing: Standing,
    /// Those whom Nightshift may have granted it to.
    pub grantees: Vec<Grantee>,
    /// Rises when rows go, or change in a way that a mart which reads only the latest ones would miss.
    pub rewrites: u64,
    /// Rises when rows are updated. Their stamps then tell where they are, but not which group they left.
    pub updates: u64,
    /// What [`Built::accumulated`] becomes if the open build is published.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accumulating: Option<Accumulated>,
    /// For a source table, covers the checks that it last passed and the rows that they saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checked: Option<String>,
    /// When the last run that brought it up to date was planned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<Timestamp>,
    /// When its ledger last lost its old rows, or else when it was first written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trimmed: Option<Timestamp>,
    /// For a table of tenants, the batch that left their positions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub positions: Option<BatchId>,
    /// For a table that `restore` made, whose rows it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored_from: Option<TableName>,
    /// An erasure may have changed rows since the version last rose.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_being_erased: bool,
    /// The kinds of subject that have been erased from it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub erased: BTreeSet<String>,
    /// A renaming has begun, and nothing else may write until it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub becoming: Option<TableName>,
    /// When it was renamed or dropped. A run that was planned before must not make it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<Timestamp>,
    /// For a table with `changes: log`, how much of the log it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_mark: Option<LogMark>,
    /// For a source, how far its log has been read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Box<LogState>>,
}

impl TableState {
    /// Nothing while a change may have committed that the version does not show yet.
    pub fn settled_version(&self) -> Option<u64> {
        let is_building = self.built.as_ref().is_some_and(|built| built.stamp.is_none());
        (!self.has_open_write() && !is_building).then_some(self.version)
    }

    /// The same for as long as rows have only been added or updated, here and in all that this is built from.
    pub fn epoch(&self) -> String {
        format!("{} {}", self.rewrites, self.built.as_ref().map_or("", |built| &built.epoch))
    }

    /// The same for as long as rows have only been added.
    pub fn epoch_of_additions(&self) -> String {
        format!("{} {}", self.epoch(), self.updates)
    }

    pub fn accumulated(&self) -> Option<&Accumulated> {
        self.built.as_ref()?.accumulated.as_ref()
    }

    /// Ends a build that an earlier holder left open.
    pub fn settle_build(&mut self, left: OpenBuild, is_published: bool) {
        if self.building.take_if(|open| *open == left).is_none() {
            return;
        }
        let accumulated = self.accumulating.take();
        if is_published {
            (self.version, self.rewrites) = (self.version + 1, self.rewrites + 1);
            if accumulated.is_some() || self.built.is_some() {
                self.built.get_or_insert_default().accumulated = accumulated;
            }
        }
    }

    /// Of the columns that a batch of files is to fill, those that no earlier file is known to have had.
    pub fn unmet_in(&self, wanted: &Loaded) -> BTreeSet<Ident> {
        let Some(before) = self.loaded.as_ref().filter(|_| wanted.is_of_files()) else { return BTreeSet::new() };
        let is_unmet = |column: &&LoadedColumn| {
            self.unmet.contains(&column.name) || before.column(&column.name).is_none_or(|old| old.from != column.from)
        };
        wanted.columns.iter().filter(is_unmet).map(|column| column.name.clone()).collect()
    }

    /// For a table that is gone. What fences its earlier holders stays.
    pub fn forget(&mut self) {
        let Self { token, lock, closed, version, rewrites, .. } = std::mem::take(self);
        *self = Self { token, lock, closed, version: version + 1, rewrites: rewrites + 1, ..Self::default() };
    }

    /// Whether Nightshift has made the table.
    pub fn is_written(&self) -> bool {
        self.loaded.is_some() || self.built.is_some()
    }
}

/// The latest of the runs that have loaded or built a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latest {
    /// The pass that was planned last, and so has the newest definition.
    pub pass: PassId,
    pub planned: Timestamp,
    /// Of the run that was first started last: that start, and its logical time or any later one that an older run has used since.
    pub started: Timestamp,
    pub at: Timestamp,
}

impl TableState {
    pub fn has_open_write(&self) -> bool {
        self.open.is_some() || self.upkeep.open.is_some() || self.building.is_some()
    }

    /// Upkeep that an earlier holder began. Until it is settled, nobody knows which rows are archived.
    pub fn upkeep_left_open(&self) -> Option<&OpenUpkeep> {
        self.upkeep.open.as_ref().filter(|open| open.token != self.token)
    }

    pub fn build_left_open(&self) -> Option<OpenBuild> {
        self.building.filter(|open| open.token != self.token)
    }
}

impl TableState {
    /// Someone has changed the table, so that nothing may pass it over or follow from its journals.
    pub fn note_outside_change(&mut self) {
        self.reconciliation.agreed = None;
        self.note_erasure();
    }

    /// The source's checksums still hold, as the rows that went are those that a read passes over.
    pub fn note_erasure(&mut self) {
        (self.version, self.rewrites, self.read_digest) = (self.version + 1, self.rewrites + 1, None);
        self.journals.clear();
        if let Some(built) = &mut self.built {
            built.stamp = None;
            built.accumulated.iter_mut().for_each(|rows| (rows.epoch, rows.stamp) = (None, None));
            built.rolled.iter_mut().for_each(|rolled| rolled.definition.clear());
        }
    }

    /// `archives` are those in S3, of which a restored state may not know the latest.
    pub fn fall_out_of_step(&mut self, restored: Restored, archives: &[Archive]) {
        self.note_outside_change();
        (self.standing, self.last_load, self.prepared) = (Standing::OutOfStep, None, false);
        self.upkeep.granted = None;
        match restored {
            Restored::Warehouse => self.register = None,
            Restored::State => archives.iter().for_each(|archive| {
                self.upkeep.raise_cutoff(&archive.cutoff);
                self.upkeep.widen_gap(&archive.cutoff);
            }),
        }
    }

    /// A model or a mart is built again, and a loaded table asks its ledger.
    pub fn doubt(&mut self) {
        self.prepared = false;
        if self.last_load.is_some() {
            self.standing = Standing::Doubted;
        }
    }
}

/// A rollup as of its last build.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rolled {
    pub spec: RollupSpec,
    /// Covers all that calls for the table to be made anew. Empty while that is under way.
    pub definition: String,
    pub journal: TableName,
    pub source_version: u64,
    pub final_before: Option<DateTime>,
    pub has_provisional_rows: bool,
    /// Changes to final periods, which wait in the journal for a backfill.
    pub late: u64,
}
