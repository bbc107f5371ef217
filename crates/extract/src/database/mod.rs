//! What an engine must answer. Every rule that is the same for all engines lives above this.

pub mod address;
pub mod checksums;
pub mod dialect;
pub mod hashing;
mod projection;
pub mod read;
mod read_digest;
pub mod record;
pub mod request;
pub mod retyped;
pub mod socket;
pub mod stream;
pub mod tenants;
pub mod time_limit;
pub mod tls;
pub mod verify;

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::name::did_you_mean;
use nightshift_core::source::horizon::Horizon;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::{Column, SourceTable, find_by_name};
use nightshift_core::spec::load::{LoadSpec, Relation};

use self::dialect::{Dialect, fill};
use self::read::Reader;
use self::record::Record;

/// A transaction prepared for two-phase commit does not show when it began.
pub const HAS_PREPARED: &str = "the source has prepared transactions";
pub const IS_REPLICA: &str = "the source is a replica, which cannot see the primary's open transactions";
/// How the connection shows among a server's sessions.
pub const APPLICATION_NAME: &str = "nightshift";

#[async_trait]
pub trait Database: Send {
    fn dialect(&self) -> &'static dyn Dialect;

    fn is_encrypted(&self) -> bool;

    /// Whether a schema is another database, which the same connection can read.
    fn lists_other_databases(&self) -> bool {
        false
    }

    /// Prepares for the queries about a table's rows, and may change the dialect.
    async fn prepare_for(&mut self, spec: &LoadSpec, shape: &Shape) -> Result<()>;

    /// For queries with small results.
    async fn query(&mut self, sql: &str) -> Result<Vec<Record>>;

    /// Runs a template that takes a table's schema and name.
    async fn about(&mut self, template: &str, table: &Listed) -> Result<Vec<Record>> {
        let [schema, name] = [&table.schema, &table.name].map(|part| self.dialect().text(part));
        self.query(&fill(template, &[&schema, &name])).await
    }

    /// Nothing if the server had to stop the query for outlasting `patience`.
    async fn query_within(&mut self, select: &str, patience: Duration) -> Result<Option<Vec<Record>>>;

    /// The tables and views with one of these names in any letter case, or all of them.
    async fn list(&mut self, names: Option<&[&str]>) -> Result<Vec<Listed>>;

    async fn describe(&mut self, table: &Listed) -> Result<SourceTable>;

    /// The columns with which an index begins.
    async fn indexed_columns(&mut self, table: &Listed) -> Result<Vec<String>>;

    /// The columns that the user may not read.
    async fn unreadable_columns(&mut self, table: &Listed) -> Result<Vec<String>>;

    /// For each column of a foreign key: its schema, table and name, and then those of the one that it refers to.
    async fn references(&mut self) -> Result<Vec<Record>>;

    async fn activity(&mut self) -> Result<Activity>;

    /// If the engine marks each write of these rows: a text that changes when their values may have without one.
    async fn write_marks(&mut self, shape: &Shape) -> Result<Option<String>>;

    /// How many rows the planner expects to go through to find those that meet `conditions`.
    async fn estimate(&mut self, relation: &Relation, conditions: &[String]) -> Result<Estimate>;

    /// Rising values that cut the rows into about equal slices. None if that takes too long.
    async fn cuts(&mut self, sampling: &Sampling<'_>) -> Result<Vec<String>>;

    /// Feeds the rows of `select` to `reader`, and says whether it took them all.
    async fn read(&mut self, select: &str, reader: &mut Reader<'_>) -> Result<bool>;

    /// From here on every query sees the rows as they are now, and a read fails if it cannot.
    async fn begin_snapshot(&mut self) -> Result<()>;

    /// Whether a table's rows are kept as they were for a snapshot.
    async fn keeps_snapshot(&mut self, relation: &Relation) -> Result<bool>;

    /// In a snapshot, ends whatever a read has left, and lets go of its locks. Fails if the snapshot has ended.
    async fn leave_table(&mut self) -> Result<()>;

    async fn close(self: Box<Self>);

    /// Closes the connection in the middle of a read, and has the server stop.
    async fn abandon(self: Box<Self>);
}

/// Whether any of the source's own SQL takes part in a read. That must see the zone that its authors do.
///
/// Other reads are in UTC, where instants need no converting.
pub fn needs_server_zone(spec: &LoadSpec, shape: &Shape) -> bool {
    shape.is_view || spec.filter.is_some() || shape.columns.iter().any(|column| column.source.is_virtual)
}

pub struct OpenTransaction {
    pub id: String,
    /// Whether the horizon is at or before every time that it can have stamped.
    pub is_dated: bool,
}

/// An engine's `columns.sql`, for the table that a shape reads.
pub fn columns_query(template: &str, shape: &Shape, dialect: &dyn Dialect) -> String {
    let Relation { schema, name } = &shape.relation;
    fill(template, &[&dialect.text(schema.as_deref().unwrap_or_default()), &dialect.text(name)])
}

/// A table or view in the catalogue.
pub struct Listed {
    pub schema: String,
    pub name: String,
    /// Whether its bare name finds it.
    pub is_visible: bool,
    pub is_view: bool,
    pub bytes: u64,
    /// Whether it belongs to something else: a parent table, an extension, or another database.
    pub is_incidental: bool,
    /// Why it cannot be read as things are.
    pub obstacle: Option<String>,
    /// Changes when it is made again.
    pub instance: Option<String>,
}

impl Listed {
    /// Each engine's listing query gives the fields in their order.
    pub fn from_record(record: &Record) -> Self {
        Self {
            schema: record.text(0),
            name: record.text(1),
            is_visible: record.flag(2),
            is_view: record.flag(3),
            bytes: record.number(4).unwrap_or(0),
            is_incidental: record.flag(5),
            obstacle: record.get(6).map(String::from),
            instance: record.get(7).map(String::from),
        }
    }

    pub fn relation(&self) -> Relation {
        Relation { schema: Some(self.schema.clone()), name: self.name.clone() }
    }
}

pub struct Activity {
    pub open: Vec<OpenTransaction>,
    pub horizon: Horizon,
    /// Why there may be a transaction of any age, so that no mark can advance.
    pub doubt: Option<&'static str>,
}

/// A server's zone from its name, or failing that from its present offset in seconds.
pub fn zone(record: &Record) -> TimeZone {
    let name = record.text(0);
    let offset = record.number(1).and_then(|seconds| Offset::from_seconds(seconds).ok()).unwrap_or(Offset::UTC);
    TimeZone::get(&name).or_else(|_| TimeZone::posix(&name)).unwrap_or(TimeZone::fixed(offset))
}

/// Whether a zone has never been off UTC, in winter or in summer.
pub fn is_utc(zone: &TimeZone) -> bool {
    zone.to_offset(Timestamp::UNIX_EPOCH) == Offset::UTC && zone.following(Timestamp::UNIX_EPOCH).next().is_none()
}

pub struct Estimate {
    pub rows: u64,
    pub scans_table: bool,
}

pub struct Sampling<'a> {
    pub relation: &'a Relation,
    pub column: &'a Column,
    pub conditions: &'a [String],
    /// About how many rows meet the conditions.
    pub rows: u64,
    pub slices: u32,
    pub patience: Duration,
}

impl Sampling<'_> {
    /// The share of the rows to look at, so as to see about `per_slice` for each slice.
    pub fn share(&self, per_slice: u32) -> f64 {
        (f64::from(self.slices * per_slice) / self.rows.max(1) as f64).min(1.0)
    }
}

pub async fn describe(database: &mut dyn Database, relation: &Relation) -> Result<SourceTable> {
    let alike = database.list(Some(&[&relation.name])).await?;
    if let Some(table) = find(&alike, relation) {
        return database.describe(table).await;
    }
    let spelling = |table: &Listed| match relation.schema {
        None if table.is_visible => table.name.clone(),
        _ => table.relation().to_string(),
    };
    // The standard catalogue has everyday names, such as `events` and `domains`.
    let hint = match alike.iter().find(|table| table.schema != "information_schema") {
        Some(table) => format!(" Did you mean `{}`?", spelling(table)),
        None => did_you_mean(&relation.to_string(), database.list(None).await?.iter().map(spelling)),
    };
    Err(Kind::Source.because(format!("the source has no table or view `{relation}` that this user can see.{hint}")))
}

pub async fn sizes(database: &mut dyn Database, relations: &[Relation]) -> Result<Vec<u64>> {
    if relations.is_empty() {
        return Ok(Vec::new());
    }
    let names: Vec<_> = relations.iter().map(|relation| relation.name.as_str()).collect();
    let tables = database.list(Some(&names)).await?;
    let bytes = |relation| match find(&tables, relation) {
        Some(table) => table.bytes,
        None => tenants::matching(&tables, relation).iter().map(|table| table.bytes).sum(),
    };
    Ok(relations.iter().map(bytes).collect())
}

fn find<'a>(tables: &'a [Listed], relation: &Relation) -> Option<&'a Listed> {
    let candidates: Vec<_> = match &relation.schema {
        None => tables.iter().filter(|table| table.is_visible).collect(),
        Some(schema) => {
            let mut schemas: Vec<_> = tables.iter().map(|table| table.schema.as_str()).collect();
            schemas.sort_unstable();
            schemas.dedup();
            let schema = *find_by_name(&schemas, schema, |schema| schema)?;
            tables.iter().filter(|table| table.schema == schema).collect()
        }
    };
    find_by_name(&candidates, &relation.name, |table| &table.name).copied()
}
