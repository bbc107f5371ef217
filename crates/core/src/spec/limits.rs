//! How large a project may be.

pub const MAX_TABLES: usize = 1000;
/// Those with checks or a description. Each adds a task to the stage of the loads, and to its history.
/// So does each database and each log, and the checks then have a stage of their own.
pub const MAX_CHECKED_TABLES: usize = 350;
pub const MAX_DERIVED: usize = 500;
/// Rollups may share a stage, and its history, with every table's upkeep.
pub const MAX_ROLLUPS: usize = 200;
pub const MAX_FILE_BYTES: u64 = 4 << 20;
