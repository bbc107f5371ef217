//! Whether a table stands as of the same moment as the others of its source.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A snapshot of a source, and which of a table's changes up to it were looked for. Stamped ones always are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moment {
    pub at: Timestamp,
    pub deletes: bool,
    pub unstamped_changes: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Alignment {
    At(Moment),
    /// Its rows have been read in the snapshot, and are not in the table yet.
    CatchingUp,
    /// It stands as its load left it, for this reason.
    Apart(String),
}
