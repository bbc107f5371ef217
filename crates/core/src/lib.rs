//! Everything Nightshift decides, as plain values: project files, plans, state and Redshift SQL.
//! Nothing here does I/O, so the command line previews exactly what a function would do.

pub mod changes;
pub mod command;
pub mod cost;
pub mod csv;
pub mod cursor;
pub mod derive;
pub mod erasure;
pub mod failure;
pub mod identity;
pub mod ids;
pub mod lake;
pub mod load;
pub mod manifest;
pub mod name;
pub mod own_columns;
pub mod reconcile;
pub mod retention;
pub mod run;
pub mod s3_keys;
pub mod source;
pub mod spec;
pub mod sql;
pub mod state;
pub mod stored;
pub mod time;
pub mod types;
pub mod verify;
