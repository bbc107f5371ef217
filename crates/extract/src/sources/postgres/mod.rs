//! PostgreSQL as a source.

mod charset;
mod connect;
mod copy;
mod dialect;
mod error;
mod hashing;
pub mod log;
mod session;
mod transaction;
mod types;

use std::time::Duration;

use async_trait::async_trait;
use jiff::tz::TimeZone;
use nightshift_core::failure::Result;
use nightshift_core::name::listed;
use nightshift_core::source::database::{Cluster, DatabaseId};
use nightshift_core::source::horizon::Horizon;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::SourceTable;
use nightshift_core::spec::load::{LoadSpec, Relation};
use nightshift_core::types::ColumnType;
use serde_json::Value;
use tokio_postgres::error::SqlState;
use tokio_postgres_rustls::MakeRustlsConnect;

use self::dialect::PostgresDialect;
use self::session::Session;
use crate::database::dialect::{Dialect, fill, where_all};
use crate::database::read::Reader;
use crate::database::record::{Record, only, unreadable};
use crate::database::time_limit::TimeLimit;
use crate::database::{
    APPLICATION_NAME, Activity, Database, Estimate, HAS_PREPARED, IS_REPLICA, Listed, OpenTransaction, Sampling,
    is_utc, needs_server_zone,
};

/// For names and text, which are spelt alike in every zone.
const SQL: PostgresDialect = PostgresDialect::IN_UTC;
const TYPE_PARTS: &str = include_str!("type_parts.sql");

/// Whole pages are sampled, and a page's keys tend to be neighbours, so it takes many rows.
const SAMPLED_ROWS_PER_SLICE: u32 = 5000;
const NOTHING_REPLAYED: &str = "the standby has replayed no transaction since it started";

pub struct Postgres {
    session: Session,
    limit: TimeLimit,
    /// Those that not every version has.
    further_settings: String,
    /// For a server that would not notice a lost client while it has no row to send.
    canceller: Option<MakeRustlsConnect>,
    dialect: &'static PostgresDialect,
    server_zone: TimeZone,
    encoding: String,
    /// The name of the table in hand.
    subject: String,
    is_encrypted: bool,
    is_in_snapshot: bool,
}

impl Postgres {
    async fn optional_record(&mut self, sql: &str) -> Result<Option<Record>> {
        self.optional(sql).await?.map(only).transpose()
    }

    async fn database(&mut self) -> Result<DatabaseId> {
        let name = only(self.query("SELECT current_database()").await?)?.text(0);
        let cluster = self.optional_record(include_str!("cluster.sql")).await?.map(|found| {
            let major_version = found.number(1).ok_or_else(unreadable)?;
            Ok(Cluster { system_id: found.text(0), major_version, database_oid: found.text(2) })
        });
        Ok(DatabaseId { name, cluster: cluster.transpose()? })
    }

    async fn plan(&mut self, relation: &Relation, conditions: &[String]) -> Result<Value> {
        let sql = format!("EXPLAIN (FORMAT JSON) SELECT 1 {}", SQL.rows(relation, conditions));
        let mut plans: Value =
            serde_json::from_str(&only(self.query(&sql).await?)?.text(0)).map_err(|_| unreadable())?;
        plans.pointer_mut("/0/Plan").map(Value::take).ok_or_else(unreadable)
    }
}

/// The rows that a plan finds by sequential scans. Empty partitions are always scanned that way.
fn scanned_rows(plan: &Value) -> u64 {
    let own = if plan["Node Type"] == "Seq Scan" { plan["Plan Rows"].as_u64().unwrap_or(0) } else { 0 };
    plan["Plans"].as_array().into_iter().flatten().map(scanned_rows).fold(own, u64::saturating_add)
}

#[async_trait]
impl Database for Postgres {
    fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    fn is_encrypted(&self) -> bool {
        self.is_encrypted
    }

    async fn prepare_for(&mut self, spec: &LoadSpec, shape: &Shape) -> Result<()> {
        charset::decoder(&self.encoding, shape)?;
        let is_in_utc = !needs_server_zone(spec, shape) || is_utc(&self.server_zone);
        self.dialect = if is_in_utc { &PostgresDialect::IN_UTC } else { &PostgresDialect::IN_SERVER_ZONE };
        self.subject.clone_from(&shape.relation.name);
        Ok(())
    }

    async fn query(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.records(sql).await
    }

    async fn query_within(&mut self, select: &str, patience: Duration) -> Result<Option<Vec<Record>>> {
        match self.try_records(select, self.limit.within(patience)).await {
            Ok(records) => Ok(Some(records)),
            Err(error) if error.code() == Some(&SqlState::QUERY_CANCELED) => Ok(None),
            Err(error) => Err(self.failure(error).await),
        }
    }

    async fn list(&mut self, names: Option<&[&str]>) -> Result<Vec<Listed>> {
        let names = names.map_or_else(|| "NULL".into(), |names| format!("ARRAY[{}]", SQL.texts(names)));
        Ok(self.query(&fill(include_str!("tables.sql"), &[&names])).await?.iter().map(Listed::from_record).collect())
    }

    async fn describe(&mut self, table: &Listed) -> Result<SourceTable> {
        let records = self.about(include_str!("columns.sql"), table).await?;
        let mut key: Vec<(u32, _)> =
            records.iter().filter_map(|found| Some((found.number(1)?, found.text(0)))).collect();
        key.sort();
        Ok(SourceTable {
            relation: table.relation(),
            is_view: table.is_view,
            columns: records.iter().map(types::column).collect(),
            primary_key: key.into_iter().map(|(_, name)| name).collect(),
            instance: table.instance.clone(),
            server_is_utc: Some(is_utc(&self.server_zone)),
            database: Some(self.database().await?),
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
        let ours = SQL.text(APPLICATION_NAME);
        let found = only(self.query(&fill(include_str!("activity.sql"), &[&ours])).await?)?;
        let open = self.query(&fill(include_str!("transactions.sql"), &[&ours])).await?;
        let open = open.iter().map(|open| OpenTransaction { id: open.text(0), is_dated: open.flag(1) }).collect();
        // Asked after those, so that a transaction being prepared meanwhile is seen by one or the other.
        let has_prepared = only(self.query(include_str!("prepared.sql")).await?)?.flag(0);
        // What a standby has yet to replay is as unseen as an open transaction.
        let replayed = if found.flag(3) {
            self.optional_record(include_str!("replayed.sql")).await?.map(|record| record.instant(0))
        } else {
            None
        };
        let horizon = Horizon {
            clock: found.instant(0).ok_or_else(unreadable)?,
            oldest_transaction: found.instant(1).into_iter().chain(replayed.flatten()).min(),
            blind_spot: found.flag(2).then(|| IS_REPLICA.into()),
            server_zone: self.server_zone.clone(),
        };
        let doubt = has_prepared.then_some(HAS_PREPARED).or((replayed == Some(None)).then_some(NOTHING_REPLAYED));
        Ok(Activity { open, horizon, doubt })
    }

    async fn write_marks(&mut self, shape: &Shape) -> Result<Option<String>> {
        let Relation { schema, name } = &shape.relation;
        let [schema, name] = [schema.as_deref().unwrap_or_default(), name].map(|part| SQL.text(part));
        let columns: Vec<_> = shape.columns.iter().map(|column| column.source.name.as_str()).collect();
        let sql = fill(
            include_str!("write_marks.sql"),
            &[&schema, &name, &format!("ARRAY[{}]", SQL.texts(&columns)), TYPE_PARTS],
        );
        Ok(self.query(&sql).await?.first().map(|record| listed(record.0.iter().flatten())))
    }

    async fn estimate(&mut self, relation: &Relation, conditions: &[String]) -> Result<Estimate> {
        let rows = |plan: &Value| plan["Plan Rows"].as_u64().unwrap_or(0);
        let plan = self.plan(relation, conditions).await?;
        let scans_table = scanned_rows(&plan) > rows(&plan) / 2;
        let plan = if scans_table && !conditions.is_empty() { self.plan(relation, &[]).await? } else { plan };
        Ok(Estimate { rows: rows(&plan), scans_table })
    }

    async fn cuts(&mut self, sampling: &Sampling<'_>) -> Result<Vec<String>> {
        let fractions = listed((1..sampling.slices).map(|cut| f64::from(cut) / f64::from(sampling.slices)));
        let percent = (100.0 * sampling.share(SAMPLED_ROWS_PER_SLICE)).to_string();
        let (column, relation) = (SQL.column(sampling.column), SQL.relation(sampling.relation));
        let sql = fill(
            include_str!("cuts.sql"),
            &[&fractions, &column, &relation, &percent, &where_all(sampling.conditions)],
        );
        let prefix = if matches!(sampling.column.source.natural, ColumnType::Varbyte(_)) { r"\x" } else { "" };
        let records = self.query_within(&sql, sampling.patience).await?.unwrap_or_default();
        Ok(records.iter().filter_map(|record| record.get(0)?.strip_prefix(prefix)).map(String::from).collect())
    }

    async fn read(&mut self, select: &str, reader: &mut Reader<'_>) -> Result<bool> {
        reader.drain(copy::rows(self, select, reader.request())?).await
    }

    async fn begin_snapshot(&mut self) -> Result<()> {
        self.hold_snapshot().await.map_err(error::explain)
    }

    async fn keeps_snapshot(&mut self, relation: &Relation) -> Result<bool> {
        let name = SQL.text(&SQL.relation(relation));
        Ok(only(self.query(&fill(include_str!("is_local.sql"), &[&name])).await?)?.flag(0))
    }

    async fn leave_table(&mut self) -> Result<()> {
        self.session.records(self.ending()).await.map(drop).map_err(error::explain)
    }

    async fn close(self: Box<Self>) {
        let mut session = self.session;
        if self.is_in_snapshot {
            session.records(transaction::END).await.ok();
        }
        session.close().await;
    }

    async fn abandon(self: Box<Self>) {
        // If this fails, the statement's time limit ends it.
        if let Some(tls) = self.canceller {
            self.session.client.cancel_token().cancel_query(tls).await.ok();
        }
    }
}
