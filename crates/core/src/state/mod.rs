//! What DynamoDB holds about a table: its lock, watermark and open batch, its upkeep, and its last build and export.

pub mod open_write;
pub mod ownership;
pub mod standing;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp, Zoned};
use serde::{Deserialize, Serialize};

use self::open_write::OpenBuild;
use self::standing::{LastLoad, Standing};
use crate::batch::{BatchId, Purpose};
use crate::cursor::Watermark;
use crate::echo::Echo;
use crate::name::{Ident, TableName};
use crate::reconcile::Reconciliation;
use crate::rollup::Rolled;
use crate::run::order::Latest;
use crate::source::loaded::Loaded;
use crate::source::writers::PendingWatermark;
use crate::spec::{Grantee, LoadSpec, Mode};
use crate::upkeep::{Upkeep, expired_for_load};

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

/// It belongs to the table, not to a run: the next holder finishes or abandons it first.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenBatch {
    pub id: BatchId,
    /// The run that surveyed it.
    pub run: String,
    pub purpose: Purpose,
    /// The fingerprint of the settings that it was surveyed under.
    pub settings: String,
    /// It cannot be loaded, and is to be abandoned.
    pub doomed: bool,
    /// The folder of the lake that its changes go to.
    #[serde(default)]
    pub lake: Option<String>,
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
    pub echo: Option<Echo>,
    pub reconciliation: Reconciliation,
    pub upkeep: Upkeep,
    /// Names the register of the files that it has loaded.
    pub register: Option<String>,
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
}

impl TableState {
    /// Nothing while a change may have committed that the version does not show yet.
    pub fn settled_version(&self) -> Option<u64> {
        let is_building = self.built.as_ref().is_some_and(|built| built.stamp.is_none());
        (!self.has_open_write() && !is_building).then_some(self.version)
    }

    /// Whether Nightshift has made the table.
    pub fn is_written(&self) -> bool {
        self.loaded.is_some() || self.built.is_some()
    }

    /// Whether only a whole read can bring rows that the table should have.
    pub fn lacks_rows(&self, spec: &LoadSpec, now: &Zoned) -> bool {
        let expired = expired_for_load(spec, self.loaded.as_ref(), &self.upkeep, now);
        self.owes_whole_read
            || self.standing == Standing::OutOfStep
            || (spec.mode != Mode::Snapshot && self.upkeep.lacks_rows(expired.as_ref()))
    }
}
