//! A stand-in for Amazon Redshift: the Data API's wire protocol over PostgreSQL.
//!
//! It behaves as Redshift is documented to wherever PostgreSQL is kinder, and refuses what it
//! does not know. `docs/stand-in.md` lists the rules and the remaining differences.

mod api;
mod copy;
mod engine;
mod failure;
mod install;
mod port;
pub mod postgres;
mod s3;
mod sql;
mod unload;

pub use crate::port::free_port;
use std::{path::PathBuf, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;

pub use api::serve;
pub use install::create_database;

/// Where COPY finds its files and UNLOAD leaves its own.
pub trait ObjectStore: Send + Sync + 'static {
    /// Reads an object as `iam_role` (an ARN, or "default"). `Ok(None)`: no such object.
    fn get<'a>(
        &'a self,
        iam_role: &'a str,
        bucket: &'a str,
        key: &'a str,
    ) -> BoxFuture<'a, Result<Option<Bytes>, String>>;

    /// The keys that begin with `prefix`.
    fn list<'a>(
        &'a self,
        iam_role: &'a str,
        bucket: &'a str,
        prefix: &'a str,
    ) -> BoxFuture<'a, Result<Vec<String>, String>>;

    /// Writes an object, replacing any that has this key.
    fn put<'a>(
        &'a self,
        iam_role: &'a str,
        bucket: &'a str,
        key: &'a str,
        body: Bytes,
    ) -> BoxFuture<'a, Result<(), String>>;
}

pub struct Config {
    /// A superuser's URL for the `postgres` database.
    pub postgres_url: String,
    pub objects: Arc<dyn ObjectStore>,
    /// What a statement's SecretArn has to hold. Empty to take any.
    pub passphrase: String,
    /// Gains a JSON line, `{"database": .., "sql": ..}`, for each statement accepted.
    pub statement_log: Option<PathBuf>,
}
