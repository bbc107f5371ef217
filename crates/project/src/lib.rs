//! A project folder, read from text and checked as a whole. Every mistake is reported together.

mod changes;
mod checks;
mod columns;
mod connection;
pub mod dbt;
mod derived;
mod description;
mod environments;
mod files;
pub mod folder;
mod graph;
mod known;
mod layers;
mod lookup;
mod materialized;
pub mod problem;
mod query;
mod reader;
pub mod rewrite;
mod rollup;
mod settings;
mod source;
mod subjects;
mod table;
mod template;
mod tenants;
pub mod writes;
mod yaml;

pub use crate::reader::{parse, parse_with_warnings, table_of_all_files};
