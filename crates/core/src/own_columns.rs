//! The columns that Nightshift adds to a table.

pub const SNAPSHOT_ID: &str = "snapshot_id";
pub const DELETED_AT: &str = "_deleted_at";
/// The file that a row came from, by which an overwritten file replaces its own rows.
pub const FILE_COLUMN: &str = "_file";
/// In staging alone: rises from row to row of a batch, so that the later of two rows is known.
pub const POSITION_COLUMN: &str = "_position";
/// When a load last inserted, changed or marked the row.
pub const LOADED_AT: &str = "_loaded_at";
/// In a history: when a version began, and when the next one did or its key went.
pub const VALID_FROM: &str = "_valid_from";
pub const VALID_TO: &str = "_valid_to";
