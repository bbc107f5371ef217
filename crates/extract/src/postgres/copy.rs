//! Rows from `COPY ... TO STDOUT` in text format, where each message is one line.
//!
//! COPY takes its snapshot before it waits for a lock. A table that the lock's holder rewrites, truncates or swaps
//! looks empty to that snapshot (<https://www.postgresql.org/docs/current/mvcc-caveats.html>), so the locks come first.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use bytes::Bytes;
use futures_util::StreamExt;
use nightshift_core::failure::Result;

use nightshift_core::types::ColumnType;
use tokio_postgres::error::SqlState;
use tokio_postgres::{CopyOutStream, Error};

use super::error::explain;
use super::session::Session;
use super::{Sql, types};
use crate::database::columns_query;
use crate::marks::Marks;
use crate::read::ReadRequest;
use crate::retyped::Widened;
use crate::row::{Row, Rows};

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

struct Lines<'a> {
    session: &'a mut Session,
    select: &'a str,
    request: &'a ReadRequest,
    may_call_functions: bool,
    lines: Option<Pin<Box<CopyOutStream>>>,
    types: Vec<ColumnType>,
    widened: Widened,
}

type Line = Option<Result<Bytes, Error>>;

/// The statement starts with the first call for a row, so that waiting for a lock is timed too.
pub fn rows<'a>(session: &'a mut Session, select: &'a str, request: &'a ReadRequest) -> impl Rows + use<'a> {
    let shape = &request.shape;
    let types = shape.columns.iter().map(|column| column.source.natural).collect();
    let may_call_functions = shape.is_view || request.spec.filter.is_some();
    Lines { session, select, request, may_call_functions, lines: None, types, widened: Widened::default() }
}

impl Lines<'_> {
    async fn first(&mut self) -> Result<Line> {
        let (select, lock) = (self.select, self.request.select_for_locks(&Sql)?);
        // Unlike LOCK TABLE, planning the query reaches the tables of a `where:` too, and takes any kind of relation.
        match self.start(&format!("{BEGIN}; {lock}")).await? {
            Some(Err(error)) if self.may_call_functions && error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                // A function locks its tables only when it runs. Running it costs more, so it is the second resort.
                let run = format!("ROLLBACK; {BEGIN}; EXPLAIN ANALYZE {select} LIMIT 1");
                self.session.records(&run).await.map_err(explain)?;
                self.start("").await
            }
            line => Ok(line),
        }
    }

    /// Runs `lock`, then the COPY as far as its first line.
    async fn start(&mut self, lock: &str) -> Result<Line> {
        let (select, columns) = (self.select, columns_query(include_str!("columns.sql"), &self.request.shape, &Sql));
        // Rather than wait for a further lock with its snapshot taken, the COPY is to fail.
        let no_waiting = if self.may_call_functions { "SET LOCAL lock_timeout = 1" } else { "" };
        let current = self.session.records(&format!("{lock};\n{columns};\n{no_waiting}")).await.map_err(explain)?;
        self.widened =
            Widened::since(&self.request.shape, &current.iter().map(types::column).collect::<Vec<_>>(), &Sql)?;
        let Session { client, driver } = &mut *self.session;
        let mut copy = pin!(async {
            let mut lines = Box::pin(client.copy_out(&format!("COPY ({select}) TO STDOUT")).await?);
            // Queued behind the COPY, this frees the locks as soon as the server has sent the last row.
            drop(client.simple_query_raw("COMMIT").await?);
            Ok((lines.next().await.transpose()?, lines))
        });
        Ok(match poll_fn(|context| driver.poll(context, |context| copy.as_mut().poll(context))).await {
            Ok((first, lines)) => {
                self.lines = Some(lines);
                first.map(Ok)
            }
            Err(error) => Some(Err(error)),
        })
    }
}

impl Rows for Lines<'_> {
    async fn next(&mut self, row: &mut Row) -> Result<bool> {
        let line = if let Some(lines) = &mut self.lines {
            poll_fn(|context| self.session.driver.poll(context, |context| lines.poll_next_unpin(context))).await
        } else {
            Box::pin(self.first()).await?
        };
        let Some(line) = line else { return Ok(false) };
        split(&line.map_err(explain)?, &self.types, row);
        self.widened.check(row).map(|()| true)
    }
}

/// Copies the line once. Only values that differ from their canonical text are written again.
fn split(line: &[u8], types: &[ColumnType], row: &mut Row) {
    row.clear();
    row.bytes.extend_from_slice(line);
    let mut start = 0;
    let mut has_escape = false;
    let (mut marks, mut from) = (Marks::new(line), 0);
    while let Some(at) = marks.find(from, line.len(), |byte| (byte == b'\t') | (byte == b'\n') | (byte == b'\\')) {
        from = at + 1;
        if line[at] == b'\\' {
            has_escape = true;
            continue;
        }
        let field = &line[start..at];
        match (types.get(row.fields.len()), has_escape) {
            (_, true) if field == br"\N" => row.fields.push(None),
            (Some(ColumnType::Boolean), _) => {
                row.push_with(|out| out.extend_from_slice(if field == b"t" { b"true" } else { b"false" }));
            }
            (Some(ColumnType::Varbyte(_)), _) => row.fields.push(Some(start + br"\\x".len()..at)),
            (_, true) => row.push_with(|out| unescape(field, out)),
            (_, false) => row.fields.push(Some(start..at)),
        }
        (start, has_escape) = (at + 1, false);
    }
}

fn unescape(mut field: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = memchr::memchr(b'\\', field) {
        let Some(&letter) = field.get(at + 1) else { break };
        out.extend_from_slice(&field[..at]);
        out.push(match letter {
            b'b' => 0x08,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 0x0b,
            b'f' => 0x0c,
            b'r' => b'\r',
            other => other,
        });
        field = &field[at + 2..];
    }
    out.extend_from_slice(field);
}
