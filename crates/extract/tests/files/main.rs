//! The reader of users' files, against a store in memory.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod bad_rows;
mod harness;
mod json_lines;
mod layouts;
mod pausing;
mod splitting;
mod values;
