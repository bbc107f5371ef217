//! What a checked project asks for, with every default filled in.

pub mod bad_values;
pub mod checks;
pub mod columns;
pub mod connection;
pub mod derived;
pub mod description;
pub mod environment;
pub mod files;
pub mod grantee;
pub mod kind;
pub mod lake;
pub mod layout;
pub mod limits;
pub mod load;
pub mod project;
pub mod query;
pub mod rollup;
pub mod source;
pub mod window;
