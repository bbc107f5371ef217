//! COPY from S3: each file is fetched, converted and streamed into one PostgreSQL COPY.

mod command;
mod convert;
mod csv;
mod files;
mod nested;

use std::{pin::pin, sync::Arc};

use bytes::Bytes;
pub use command::CopyCommand;
use convert::{Column, Kind, Rows};
use futures_util::{SinkExt, StreamExt, stream};
use tokio_postgres::{Client, Row, types::Type};

use crate::{
    ObjectStore,
    failure::{Failure, Result},
    sql::cursor::quote_all,
};

const FILES_IN_FLIGHT: usize = 3;
const MESSAGE_BYTES: usize = 1 << 20;

/// A row of `sys_load_error_detail`. It never holds the value.
#[derive(Debug)]
pub struct LoadError {
    file: String,
    line: usize,
    column: String,
    message: String,
}

impl LoadError {
    pub async fn record(&self, client: &Client, query_id: i64) -> Result<()> {
        let line = i64::try_from(self.line).unwrap_or(i64::MAX);
        let sql = include_str!("record_error.sql");
        client.execute(sql, &[&query_id, &self.file, &line, &self.column, &self.message]).await?;
        Ok(())
    }
}

struct Load {
    command: CopyCommand,
    columns: Vec<Column>,
}

pub async fn run(
    client: &Client,
    objects: &dyn ObjectStore,
    command: CopyCommand,
    is_cancelled: impl Fn() -> bool,
) -> Result<()> {
    let columns = target_columns(client, &command).await?;
    let names: Vec<_> = columns.iter().map(|column| &column.name).collect();
    let sql = format!("COPY {} ({}) FROM STDIN", command.table, quote_all(&names));
    let entries = files::list(objects, &command).await?;
    let load = Arc::new(Load { command, columns });

    // Dropping the sink unfinished aborts the COPY.
    let mut sink = pin!(client.copy_in::<_, Bytes>(&sql).await?);
    let mut files =
        stream::iter(entries).map(|entry| read_file(objects, load.clone(), entry)).buffered(FILES_IN_FLIGHT);
    let mut sent = Vec::new();
    while let Some(file) = files.next().await {
        if is_cancelled() {
            return Err(Failure::cancelled());
        }
        let Some((url, rows)) = file? else { continue };
        sent.push((url, rows.count));
        let mut text = Bytes::from(rows.text);
        while !text.is_empty() {
            sink.send(text.split_to(text.len().min(MESSAGE_BYTES))).await?;
        }
    }
    let count = sink.finish().await.map_err(|error| locate(error, &load, &sent))?;
    Ok(client.batch_execute(&format!("SET redshift.last_copy_count = {count}")).await?)
}

async fn read_file(objects: &dyn ObjectStore, load: Arc<Load>, entry: files::Entry) -> Result<Option<(String, Rows)>> {
    let Some(bytes) = files::fetch(objects, &load.command, &entry).await? else {
        return Ok(None);
    };
    let convert = move || match convert::convert(&entry.url, &bytes, &load.command, &load.columns) {
        Ok(rows) => Ok(Some((entry.url, rows))),
        Err(error) => Err(Failure::load(&load.command.table.name, error)),
    };
    tokio::task::spawn_blocking(convert).await.map_err(|error| Failure::new(error.to_string()))?
}

async fn target_columns(client: &Client, command: &CopyCommand) -> Result<Vec<Column>> {
    let table = command.table.to_string();
    let rows = client.query_typed(include_str!("columns.sql"), &[(&table, Type::TEXT)]).await?;
    if command.columns.is_empty() {
        return rows.iter().map(describe_column).collect();
    }
    let find = |name: &String| {
        let row = rows.iter().find(|row| row.try_get(0).is_ok_and(|found: &str| found == name));
        describe_column(row.ok_or_else(|| {
            Failure::new(format!("column \"{name}\" of relation \"{}\" does not exist", command.table.name))
        })?)
    };
    command.columns.iter().map(find).collect()
}

fn describe_column(row: &Row) -> Result<Column> {
    let size = |index| row.try_get::<_, i32>(index).ok().and_then(|size| usize::try_from(size).ok());
    let width = size(3).unwrap_or(usize::MAX);
    let kind = match row.try_get(1)? {
        "character varying" | "text" => Kind::Varchar { width },
        "character" => Kind::Char { width },
        "bytea" => Kind::Varbyte { width },
        "numeric" => Kind::Decimal { scale: size(4) },
        "smallint" | "integer" | "bigint" => Kind::Integer,
        "json" => Kind::Super,
        "boolean" => Kind::Boolean,
        "date" => Kind::Date,
        "timestamp without time zone" | "timestamp with time zone" => Kind::Timestamp,
        "time without time zone" | "time with time zone" => Kind::Time,
        _ => Kind::Other,
    };
    Ok(Column { name: row.try_get(0)?, kind, not_null: row.try_get(2)? })
}

/// Turns PostgreSQL's refusal of a value, which quotes it, into a load error in the right file.
fn locate(error: tokio_postgres::Error, load: &Load, sent: &[(String, usize)]) -> Failure {
    let located = error.as_db_error().and_then(|error| {
        let message = match error.code().code() {
            "22003" => "Overflow: the value is out of range for its column",
            "22007" | "22008" | "22009" => "Invalid date or timestamp value",
            code if code.starts_with("22") => "Invalid value for the column's type",
            _ => return None,
        };
        // The context reads: COPY table, line 3, column name: "value"
        let (_, place) = error.where_()?.strip_prefix("COPY ")?.split_once(", line ")?;
        let (line, place) = place.split_once(", column ")?;
        let (column, _) = place.split_once(": \"")?;
        let mut row: usize = line.parse().ok()?;
        let (file, _) = sent.iter().find(|(_, count)| {
            let is_here = row <= *count;
            row -= if is_here { 0 } else { *count };
            is_here
        })?;
        let line = row + load.command.header_rows;
        Some(LoadError { file: file.clone(), line, column: column.into(), message: message.into() })
    });
    located.map_or_else(|| error.into(), |located| Failure::load(&load.command.table.name, located))
}
