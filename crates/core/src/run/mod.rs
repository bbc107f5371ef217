//! How runs stand to one another.

pub mod order;
