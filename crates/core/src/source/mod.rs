//! What a table was loaded from and how, and what it means when either changes.

pub mod database;
pub mod drift;
pub mod loaded;
mod settings;
pub mod writers;
