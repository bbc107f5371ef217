//! What a table was loaded from and how, and what it means when either changes.

pub mod connection;
pub mod coverage;
pub mod database;
pub mod drift;
pub mod loaded;
pub mod personal;
mod settings;
mod unread;
pub mod window;
pub mod writers;
