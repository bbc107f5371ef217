//! The reader of users' files, against a store in memory.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod bad_rows;
mod damage;
mod dialects;
mod drafts;
mod folders;
mod harness;
mod json_documents;
mod json_lines;
mod layouts;
mod packing;
mod parquet_files;
mod parquet_samples;
mod pausing;
mod recipes;
mod splitting;
mod values;
mod workbooks;
mod xlsx;
