//! What a source has, what is read of it, and what it means when that changes.

pub mod backfill;
pub mod batch;
pub mod choice;
pub mod contents;
pub mod coverage;
pub mod database;
pub mod drift;
pub mod files;
pub mod horizon;
pub mod loaded;
mod matching;
pub mod moment;
mod moves;
pub mod occasion;
pub mod personal;
pub mod register;
pub mod resolve;
pub mod scope;
mod settings;
pub mod shape;
pub mod slice;
pub mod store;
pub mod table;
pub mod union;
mod unread;
pub mod writers;
