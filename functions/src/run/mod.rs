//! The steps that begin and end a run, or a table's part in it.

mod catch_up;
pub mod examine;
pub mod fail;
pub mod finish;
mod left_logs;
pub mod lock;
pub mod measure;
pub mod plan;

/// To DynamoDB, by a step that writes for many tables.
const WRITES_AT_ONCE: usize = 16;
