//! Reads the keys of changed rows from a database's log, on a connection of its own.

pub(crate) mod collect;
pub mod keys;

use std::collections::BTreeMap;
use std::time::Instant;

use async_trait::async_trait;
use nightshift_core::changes::health::Health;
use nightshift_core::changes::state::{LogPosition, Outlook};
use nightshift_core::command::command;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::name::TableName;
use nightshift_core::source::table::Column;
use nightshift_core::source::writers::Transactions;
use nightshift_core::spec::load::Relation;

pub use self::collect::Collected;

/// A table whose changes are wanted.
#[derive(Debug, Clone)]
pub struct Watched {
    pub table: TableName,
    pub relation: Relation,
    pub key: Vec<Column>,
    /// Of all its columns, so that it changes with them.
    pub definition: String,
}

/// Some tables, and why the log cannot serve the others.
#[derive(Debug, Clone, Default)]
pub struct Watch {
    pub tables: Vec<Watched>,
    pub obstacles: BTreeMap<TableName, String>,
}

/// Why a read has stopped.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// The keys so far are to be taken, and then it goes on.
    Full,
    End,
    OutOfTime,
    /// The log cannot be read on from here, for this reason.
    Gap(String),
}

#[async_trait]
pub trait Log: Send {
    /// Changes nothing.
    async fn health(&mut self, watch: &Watch, position: Option<&LogPosition>) -> Result<Health>;

    /// Fixes the end, which lies after every commit so far. Without a position, or after a gap, it starts there.
    async fn begin(&mut self, watch: &Watch, from: Option<&LogPosition>) -> Result<Outlook>;

    /// `keys` has a place for each of the watched tables.
    async fn read(&mut self, keys: &mut Collected, until: Instant) -> Result<Stop>;

    /// The end of the last transaction that has been read whole.
    fn position(&self) -> LogPosition;

    /// Those of the outlook's open transactions whose commits have been read.
    fn unseen(&self) -> Transactions;

    /// With `is_saved`, the server may forget all before the position.
    async fn close(self: Box<Self>, is_saved: bool);

    /// Has the server keep nothing more for this reader.
    async fn release(&mut self) -> Result<()>;
}

impl Watch {
    /// An outlook that knows only of the tables which are not watched.
    pub(crate) fn outlook(&self) -> Outlook {
        let signatures = self.obstacles.iter().map(|(table, why)| (table.clone(), Err(why.clone()))).collect();
        Outlook { signatures, ..Outlook::default() }
    }
}

pub(crate) fn not_set_up(why: &str) -> Failure {
    Kind::Source.because(why).remedy(format!("{} prints what it takes", command("changes setup SOURCE")))
}

/// Nearly all transactions end within so many looks, this far apart.
pub(crate) const LOOKS_AT_OPEN: u32 = 100;
pub(crate) const BETWEEN_LOOKS: std::time::Duration = std::time::Duration::from_millis(10);
