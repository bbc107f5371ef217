//! Models, marts and rollups: when they are built, their SQL and their checks.

pub mod blend;
pub mod checks;
pub mod edits;
pub mod freshness;
pub mod history;
pub mod incremental;
pub mod kept;
pub mod preview;
pub mod refresh;
pub mod rollup;
