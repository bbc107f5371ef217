//! How runs stand to one another.

pub mod order;
pub mod schedule;
