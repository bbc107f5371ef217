//! What DynamoDB keeps about a table: its lock, its watermark and its one open batch.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::batch::{BatchId, Purpose};
use crate::cursor::Watermark;
use crate::drift::Loaded;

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
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableState {
    /// The latest holder's fencing token. It only rises.
    pub token: u64,
    pub lock: Option<Lock>,
    /// How many batches have been closed.
    pub closed: u64,
    pub open: Option<OpenBatch>,
    pub watermark: Watermark,
    pub loaded: Option<Loaded>,
    /// The size of the last nightly batch, which orders the next night's loads.
    pub last_bytes: Option<u64>,
    /// Whether the schemas and the ledger are known to exist.
    pub prepared: bool,
}
