//! What the warehouse counts of a batch's difference from its table.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cursor::CursorValue;
use crate::reconcile::Reconciled;
use crate::retention::removal::Reason;
use crate::sql::table::ExistingColumn;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figures {
    /// The rows that are staged, and the table's own: all, unmarked, and of the batch's snapshot.
    pub staged: u64,
    pub held: u64,
    pub live: u64,
    pub of_snapshot: u64,
    pub inserted: u64,
    pub updated: u64,
    /// Read, and left in the archive.
    pub expired: u64,
    /// Of the inserted: those that come back from the archive.
    #[serde(default)]
    pub returned: u64,
    /// Read, and other than the stored row, which stays.
    pub ignored: u64,
    pub reconciled: Reconciled,
    pub removed: u64,
    pub marked: u64,
    /// Of the removed and the marked: those that were not marked before, history, and those of files that are now empty.
    pub lost: u64,
    pub history: u64,
    pub emptied: u64,
    /// Read, but missing from the list of keys, which was read at another moment.
    pub unlisted: u64,
    /// The lowest and the highest retention value of the new rows that an archive may have.
    pub late: Option<(CursorValue, CursorValue)>,
    /// In a history: the updates that make a new version, and the latest time that any version has.
    #[serde(default)]
    pub versions: u64,
    #[serde(default)]
    pub latest_version: Option<Timestamp>,
}

/// What the copy step leaves for the one that commits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub figures: Figures,
    pub held: Vec<ExistingColumn>,
    pub reason: Reason,
    /// The columns that removed rows are saved with.
    pub saved: Vec<ExistingColumn>,
}

impl Figures {
    pub fn written(&self) -> u64 {
        self.inserted + self.updated
    }
}
