//! MySQL and MariaDB as a source.

mod activity;
pub mod binlog;
mod charset;
mod dialect;
mod error;
mod hashing;
mod login;
mod processes;
mod replica;
mod rows;
mod session;
mod types;
mod wire;

use std::time::Duration;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use nightshift_core::failure::Result;
use nightshift_core::source::database::DatabaseId;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::{SourceColumn, SourceTable};
use nightshift_core::spec::load::{LoadSpec, Relation};
use nightshift_core::types::ColumnType;

use self::dialect::MysqlDialect;
use self::rows::ResultRows;
use self::wire::Wire;
use crate::database::address::Address;
use crate::database::dialect::{Dialect, fill};
use crate::database::read::Reader;
use crate::database::record::{Record, only};
use crate::database::time_limit::TimeLimit;
use crate::database::{Activity, Database, Estimate, Listed, Sampling, is_utc, needs_server_zone};

const SAMPLED_ROWS_PER_SLICE: u32 = 1000;
/// For names and text, which are spelt alike in every zone.
const SQL: MysqlDialect = MysqlDialect::IN_UTC;

pub struct Mysql {
    wire: Wire,
    /// To connect again, and end a statement that this connection cannot.
    address: Address,
    slot: String,
    limit: TimeLimit,
    /// What the session now gives each statement.
    statement_limit: Option<Duration>,
    /// The sizes that have not been tried yet.
    sort_buffers: &'static [u32],
    is_reading: bool,
    /// A result has begun, and not ended.
    has_rows_left: bool,
    is_in_snapshot: bool,
    dialect: &'static MysqlDialect,
    is_mariadb: bool,
    is_encrypted: bool,
    server_zone: TimeZone,
    /// The server's own name for that zone, unless it is UTC.
    other_zone: Option<String>,
}

impl Mysql {
    /// MariaDB's JSON is LONGTEXT with a check, which a plain reader can see only in the definition.
    async fn find_json(&mut self, table: &Listed, columns: &mut [SourceColumn]) -> Result<()> {
        let mut long: Vec<_> = columns.iter_mut().filter(|column| column.native == "longtext").collect();
        if !self.is_mariadb || table.is_view || long.is_empty() {
            return Ok(());
        }
        let answer = self.wire.ask(&format!("SHOW CREATE TABLE {}", SQL.relation(&table.relation()))).await?;
        let definition = answer.ok().and_then(|records| Some(records.first()?.text(1))).unwrap_or_default();
        for column in &mut long {
            let spellings = [SQL.name(&column.name), format!("\"{}\"", column.name)];
            if spellings.iter().any(|name| definition.contains(&format!("CHECK (json_valid({name}))"))) {
                column.native = "json".into();
            }
        }
        Ok(())
    }

    /// Equal steps between the ends of an integer key, which the index gives at once.
    async fn even_cuts(&mut self, sampling: &Sampling<'_>) -> Result<Vec<String>> {
        if !matches!(sampling.column.source.natural.digits(), Some((..=20, 0))) {
            return Ok(Vec::new());
        }
        let select =
            format!("SELECT min({0}), max({0}) {1}", SQL.column(sampling.column), SQL.rows(sampling.relation, &[]));
        let ends = self.query_within(&select, sampling.patience).await?.map(only).transpose()?;
        let ends = ends.and_then(|ends| ends.number::<i128>(0).zip(ends.number::<i128>(1)));
        let slices = i128::from(sampling.slices);
        let steps = |(low, high): (i128, i128)| (1..slices).map(move |cut| low + (high - low) * cut / slices);
        Ok(ends.into_iter().flat_map(steps).map(|cut| cut.to_string()).collect())
    }
}

#[async_trait]
impl Database for Mysql {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    fn is_encrypted(&self) -> bool {
        self.is_encrypted
    }

    fn lists_other_databases(&self) -> bool {
        true
    }

    async fn prepare_for(&mut self, spec: &LoadSpec, shape: &Shape) -> Result<()> {
        let is_in_utc = !needs_server_zone(spec, shape) || self.other_zone.is_none();
        if is_in_utc != self.dialect.is_in_utc {
            self.dialect = if is_in_utc { &MysqlDialect::IN_UTC } else { &MysqlDialect::IN_SERVER_ZONE };
            self.set_zone().await?;
        }
        Ok(())
    }

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.ask(sql, self.limit.for_query()).await?.map_err(|error| error::explain(&error))
    }

    async fn query_within(&mut self, select: &str, patience: Duration) -> Result<Option<Vec<Record>>> {
        match self.ask(select, self.limit.within(patience)).await? {
            Ok(records) => Ok(Some(records)),
            Err(error) if error::is_timeout(&error) => Ok(None),
            Err(error) => Err(error::explain(&error)),
        }
    }

    async fn list(&mut self, names: Option<&[&str]>) -> Result<Vec<Listed>> {
        let every = "IS NOT NULL AND table_schema <> 'information_schema'";
        let test = names.map_or_else(|| every.into(), |names| format!("IN ({})", SQL.texts(names)));
        // A table is told by when it was made, which has to read the same after another table's zone was set.
        let is_in_utc = self.dialect.is_in_utc;
        if !is_in_utc {
            self.wire.query("SET time_zone = '+00:00'").await?;
        }
        let tables = self.query(&fill(include_str!("tables.sql"), &[&test])).await;
        if !is_in_utc {
            self.set_zone().await?;
        }
        Ok(tables?.iter().map(Listed::from_record).collect())
    }

    async fn describe(&mut self, table: &Listed) -> Result<SourceTable> {
        let mut columns: Vec<_> =
            self.about(include_str!("columns.sql"), table).await?.iter().map(types::column).collect();
        self.find_json(table, &mut columns).await?;
        let key = self.about(include_str!("primary_key.sql"), table).await?;
        let primary_key = key.iter().map(|record| record.text(0)).collect();
        let (instance, server_is_utc) = (table.instance.clone(), Some(is_utc(&self.server_zone)));
        Ok(SourceTable {
            relation: table.relation(),
            is_view: table.is_view,
            columns,
            primary_key,
            instance,
            server_is_utc,
            database: Some(DatabaseId { name: table.schema.clone(), cluster: None }),
        })
    }

    async fn indexed_columns(&mut self, table: &Listed) -> Result<Vec<String>> {
        Ok(self.about(include_str!("indexed.sql"), table).await?.iter().map(|record| record.text(0)).collect())
    }

    async fn unreadable_columns(&mut self, table: &Listed) -> Result<Vec<String>> {
        Ok(self.about(include_str!("unreadable.sql"), table).await?.iter().map(|record| record.text(0)).collect())
    }

    async fn references(&mut self) -> Result<Vec<Record>> {
        self.query(include_str!("references.sql")).await
    }

    async fn activity(&mut self) -> Result<Activity> {
        self.look_at_activity().await
    }

    async fn write_marks(&mut self, _: &Shape) -> Result<Option<String>> {
        Ok(None)
    }

    async fn estimate(&mut self, relation: &Relation, conditions: &[String]) -> Result<Estimate> {
        let plan = only(
            self.query(&format!("EXPLAIN FORMAT=TRADITIONAL SELECT 1 {}", SQL.rows(relation, conditions))).await?,
        )?;
        let (access, rows) = if self.is_mariadb { (3, 8) } else { (4, 9) };
        Ok(Estimate {
            rows: plan.number(rows).unwrap_or(0),
            scans_table: matches!(plan.get(access), Some("ALL" | "index")),
        })
    }

    /// There is no TABLESAMPLE, so the sample costs a scan, which a huge table has no time for.
    async fn cuts(&mut self, sampling: &Sampling<'_>) -> Result<Vec<String>> {
        let name = SQL.column(sampling.column);
        let is_binary = matches!(sampling.column.source.natural, ColumnType::Varbyte(_));
        let output = match sampling.column.source.charset {
            _ if is_binary => format!("LOWER(HEX({name}))"),
            Some(_) => name.clone(),
            None => self.dialect.output(sampling.column),
        };
        let chance = format!("RAND() < {}", sampling.share(SAMPLED_ROWS_PER_SLICE));
        let rows = SQL.rows(sampling.relation, &[&[chance], sampling.conditions].concat());
        // The limit keeps memory flat if the estimate is far too low.
        let limit = 3 * sampling.slices * SAMPLED_ROWS_PER_SLICE;
        let select = format!("SELECT {output} {rows} ORDER BY {name} LIMIT {limit}");
        let Some(sample) = self.query_within(&select, sampling.patience).await? else {
            return self.even_cuts(sampling).await;
        };
        let slices = sampling.slices as usize;
        Ok((1..slices).filter_map(|cut| sample.get(cut * sample.len() / slices)?.get(0)).map(String::from).collect())
    }

    async fn read(&mut self, select: &str, reader: &mut Reader<'_>) -> Result<bool> {
        reader.drain(ResultRows::new(self, select, reader.request())?).await
    }

    async fn begin_snapshot(&mut self) -> Result<()> {
        self.wire.query("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
        self.is_in_snapshot = true;
        self.wire.query("SAVEPOINT nightshift").await.map(drop)
    }

    async fn keeps_snapshot(&mut self, relation: &Relation) -> Result<bool> {
        let [schema, name] =
            [relation.schema.as_deref().unwrap_or_default(), &relation.name].map(|part| SQL.text(part));
        Ok(self.query(&fill(include_str!("untransacted.sql"), &[&schema, &name])).await?.is_empty())
    }

    /// A deadlock ends the whole transaction, and the savepoint with it.
    async fn leave_table(&mut self) -> Result<()> {
        while self.has_rows_left {
            let packet = self.wire.receive().await?;
            self.has_rows_left = !wire::is_end(&packet) && !packet.starts_with(&[wire::ERROR]);
        }
        self.is_reading = false;
        self.wire.query("ROLLBACK TO SAVEPOINT nightshift").await.map(drop)
    }

    async fn close(mut self: Box<Self>) {
        self.wire.quit().await;
    }

    async fn abandon(self: Box<Self>) {
        self.cut_off().await;
    }
}
