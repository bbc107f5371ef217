//! What a table was loaded from and how, and what it means when either changes.

pub mod drift;
pub mod loaded;
mod settings;
