//! Reads a source database, or files, into standard CSV chunks, sanitising on the way.
//!
//! This is the only code that touches production. No value of a sanitised column and no password
//! leaves it, in a chunk or in an error.

mod byte_finder;
pub mod changes;
mod charset;
mod chunk;
mod connection;
mod database;
mod discover;
mod encode;
pub mod erasure;
mod examine;
pub mod log_setup;
mod lookup;
mod piece;
mod row;
pub mod sources;
mod survey;

pub use crate::chunk::Chunk;
pub use crate::connection::{Access, Source, open_log};
pub use crate::database::address::{Endpoint, Signer};
pub use crate::database::request::ReadRequest;
pub use crate::database::verify::VerifyRead;
pub use crate::discover::files::draft_of_files;
pub use crate::encode::sanitised_page;
pub use crate::lookup::{LookupRows, read_lookup};
pub use crate::piece::{Pause, Piece};
pub use crate::survey::request::{ReconcileRequest, SurveyRequest};
