//! Rows from `COPY ... TO STDOUT` in text format, where each message is one line.
//!
//! COPY takes its snapshot before it waits for a lock. A table that the lock's holder rewrites, truncates or swaps
//! looks empty to that snapshot (<https://www.postgresql.org/docs/current/mvcc-caveats.html>), so the locks come first.

use std::future::poll_fn;
use std::pin::{Pin, pin};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::types::ColumnType;
use tokio_postgres::error::SqlState;
use tokio_postgres::{CopyOutStream, Error, SimpleQueryStream};

use super::session::Session;
use super::transaction::END;
use super::{Postgres, charset, types};
use crate::byte_finder::ByteFinder;
use crate::charset::Decoder;
use crate::database::columns_query;
use crate::database::request::ReadRequest;
use crate::database::retyped::Widened;
use crate::row::{Row, Rows};

struct Lines<'a> {
    postgres: &'a mut Postgres,
    copy: String,
    select: &'a str,
    request: &'a ReadRequest,
    may_call_functions: bool,
    lines: Option<Pin<Box<CopyOutStream>>>,
    /// The answer to the statement that ends the COPY's transaction.
    ending: Option<SimpleQueryStream>,
    types: Vec<ColumnType>,
    decoder: Decoder,
    widened: Widened,
}

type Line = Result<Option<Bytes>, Error>;

/// The statement starts with the first call for a row, so that waiting for a lock is timed too.
pub fn rows<'a>(postgres: &'a mut Postgres, select: &'a str, request: &'a ReadRequest) -> Result<impl Rows + use<'a>> {
    let (shape, decoder) = (&request.shape, charset::decoder(&postgres.encoding, &request.shape)?);
    let unconverted = if decoder.is_some() { format!(" (ENCODING '{}')", postgres.encoding) } else { String::new() };
    Ok(Lines {
        postgres,
        copy: format!("COPY ({select}) TO STDOUT{unconverted}"),
        select,
        request,
        may_call_functions: shape.is_view || request.spec.filter.is_some(),
        lines: None,
        ending: None,
        types: shape.columns.iter().map(|column| column.source.natural).collect(),
        decoder: decoder.unwrap_or_default(),
        widened: Widened::default(),
    })
}

impl Lines<'_> {
    async fn first(&mut self) -> Result<Line> {
        // Unlike LOCK TABLE, planning the query reaches the tables of a `where:` too, and takes any kind of relation.
        if let Err(error) = self.lock(&self.request.select_for_locks(self.postgres.dialect)?).await? {
            return Ok(Err(error));
        }
        match self.start().await {
            Err(error) if self.may_call_functions && error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => {
                self.end().await;
                // A function locks its tables only when it runs. Running it costs more, so it is the second resort.
                Ok(match self.lock(&format!("EXPLAIN ANALYZE {} LIMIT 1", self.select)).await? {
                    Ok(()) => self.start().await,
                    Err(error) => Err(error),
                })
            }
            line => Ok(line),
        }
    }

    /// Begins the transaction with `statement`, and checks the columns under its locks.
    async fn lock(&mut self, statement: &str) -> Result<Result<(), Error>> {
        let (postgres, shape) = (&mut *self.postgres, &self.request.shape);
        let (dialect, columns) =
            (postgres.dialect, columns_query(include_str!("columns.sql"), shape, postgres.dialect));
        // Rather than wait for a further lock with its snapshot taken, the COPY is to fail.
        let no_waiting = if self.may_call_functions { "SET LOCAL lock_timeout = 1;" } else { "" };
        let locking = async {
            postgres.begin(postgres.limit.for_read()).await?;
            postgres.session.records(statement).await?;
            let time_left = format!("SET LOCAL statement_timeout = {}", postgres.limit.for_read().as_millis());
            postgres.session.records(&format!("{columns};\n{no_waiting}{time_left}")).await
        };
        let current: Vec<_> = match locking.await {
            Ok(records) => records.iter().map(types::column).collect(),
            Err(error) => return Ok(Err(error)),
        };
        self.widened = Widened::since(shape, &current, dialect)?;
        Ok(Ok(()))
    }

    /// Runs the COPY as far as its first line.
    async fn start(&mut self) -> Line {
        let (is_in_snapshot, Session { client, driver }) = (self.postgres.is_in_snapshot, &mut self.postgres.session);
        let mut copy = pin!(async {
            let lines = self.lines.insert(Box::pin(client.copy_out(&self.copy).await?));
            // Queued behind the COPY, this frees the locks as soon as the server has sent the last row.
            if !is_in_snapshot {
                self.ending = Some(client.simple_query_raw(END).await?);
            }
            lines.next().await.transpose()
        });
        poll_fn(|context| driver.poll(context, |context| copy.as_mut().poll(context))).await
    }

    /// Waits for the transaction to end. Until it has, a pooler could send our next statement to a connection that it has passed on.
    async fn end(&mut self) {
        let (end, session) = (self.postgres.ending(), &mut self.postgres.session);
        self.lines = None;
        let Some(ending) = self.ending.take() else { return drop(session.records(end).await) };
        let mut ending = pin!(ending.try_for_each(async |_| Ok(())));
        poll_fn(|context| session.driver.poll(context, |context| ending.as_mut().poll(context))).await.ok();
    }

    async fn last(&mut self, error: Option<Error>) -> Result<bool> {
        let remade = match error {
            Some(error) => Err(error),
            None if self.postgres.is_in_snapshot => self.postgres.session.records(include_str!("remade.sql")).await,
            None => Ok(Vec::new()),
        };
        self.end().await;
        match remade.map(|mut tables| tables.pop()) {
            Ok(None) => Ok(false),
            Ok(Some(table)) => {
                Err(Kind::Schema.because(format!("{} was rewritten or replaced after the moment", table.text(0))))
            }
            Err(error) => Err(self.postgres.failure(error).await),
        }
    }
}

impl Rows for Lines<'_> {
    async fn next(&mut self, row: &mut Row) -> Result<bool> {
        let line = if let Some(lines) = &mut self.lines {
            let driver = &mut self.postgres.session.driver;
            poll_fn(|context| driver.poll(context, |context| lines.poll_next_unpin(context))).await.transpose()
        } else {
            Box::pin(self.first()).await?
        };
        let line = match line {
            Ok(Some(line)) => line,
            other => return Box::pin(self.last(other.err())).await,
        };
        split(&line, &self.types, !self.postgres.dialect.is_in_utc, row);
        self.decoder.apply(row);
        self.widened.check(row).map(|()| true)
    }
}

/// Copies the line once. Only values that differ from their canonical text are written again.
fn split(line: &[u8], types: &[ColumnType], lacks_zones: bool, row: &mut Row) {
    row.clear();
    row.bytes.extend_from_slice(line);
    let mut start = 0;
    let mut has_escape = false;
    let (mut marks, mut from) = (ByteFinder::new(line), 0);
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
            (Some(ColumnType::Timestamptz), _) if lacks_zones => row.push_with(|out| write_instant(field, out)),
            (_, true) => row.push_with(|out| unescape(field, out)),
            (_, false) => row.fields.push(Some(start..at)),
        }
        (start, has_escape) = (at + 1, false);
    }
}

/// As the server prints an instant in UTC, also before the year 1 and at infinity.
fn write_instant(civil: &[u8], out: &mut Vec<u8>) {
    let (time, rest) = civil.split_at(civil.iter().rposition(u8::is_ascii_digit).map_or(0, |last| last + 1));
    out.extend([time, if time.is_empty() { b"" } else { b"+00" }, rest].into_iter().flatten());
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
