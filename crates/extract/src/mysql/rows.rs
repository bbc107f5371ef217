//! Rows from a text result, as the server sends them.

use std::io::Write;

use nightshift_core::failure::Result;

use nightshift_core::types::ColumnType;

use super::error::explain;
use super::wire::{self, ERROR, Wire};
use super::{Sql, types};
use crate::database::{columns_query, unreadable};
use crate::read::ReadRequest;
use crate::retyped::Widened;
use crate::row::{Row, Rows, write_hex};

pub struct ResultRows<'a> {
    wire: &'a mut Wire,
    /// Sent with the first call for a row, so that waiting for a lock is timed too.
    select: Option<&'a str>,
    request: &'a ReadRequest,
    types: Vec<ColumnType>,
    widened: Widened,
}

impl<'a> ResultRows<'a> {
    pub fn new(wire: &'a mut Wire, select: &'a str, request: &'a ReadRequest) -> Self {
        let shape = &request.shape;
        let mut types: Vec<_> = shape.columns.iter().map(|column| column.source.natural).collect();
        types.resize(request.fields(), ColumnType::BigInt);
        Self { wire, select: Some(select), request, types, widened: Widened::default() }
    }

    async fn start(&mut self, select: &str) -> Result<()> {
        // A transaction keeps its metadata locks, so the rows are of the types that are found here.
        self.wire.query("START TRANSACTION").await?;
        self.wire.query(&self.request.select_for_locks(&Sql)?).await?;
        let columns = self.wire.query(&columns_query(include_str!("columns.sql"), &self.request.shape, &Sql)).await?;
        self.widened =
            Widened::since(&self.request.shape, &columns.iter().map(types::column).collect::<Vec<_>>(), &Sql)?;
        let count = self.wire.start(select).await?.map_err(|error| explain(&error))?;
        if count == self.types.len() { Ok(()) } else { Err(unreadable()) }
    }
}

impl Rows for ResultRows<'_> {
    async fn next(&mut self, row: &mut Row) -> Result<bool> {
        if let Some(select) = self.select.take() {
            Box::pin(self.start(select)).await?;
        }
        let found = match self.wire.receive_buffered() {
            Some(packet) => take(packet, &self.types, row)?,
            None => take(&self.wire.receive().await?, &self.types, row)?,
        };
        self.widened.check(row).map(|()| found)
    }
}

fn take(packet: &[u8], types: &[ColumnType], row: &mut Row) -> Result<bool> {
    match packet {
        error if error.starts_with(&[ERROR]) => Err(explain(error)),
        end if wire::is_end(end) => Ok(false),
        packet => split(packet, types, row).map(|()| true),
    }
}

/// Copies the packet once. Only values that differ from their canonical text are written again.
fn split(packet: &[u8], types: &[ColumnType], row: &mut Row) -> Result<()> {
    row.clear();
    row.bytes.extend_from_slice(packet);
    let mut rest = packet;
    for natural in types {
        let Some(value) = wire::value(&mut rest)? else {
            row.fields.push(None);
            continue;
        };
        let end = packet.len() - rest.len();
        match natural {
            ColumnType::Varbyte(_) => row.push_with(|out| write_hex(value, out)),
            ColumnType::Real => row.push_with(|out| write_single(value, out)),
            ColumnType::Timestamptz => row.push_with(|out| {
                out.extend_from_slice(value);
                out.extend_from_slice(b"+00");
            }),
            _ => row.fields.push(Some(end - value.len()..end)),
        }
    }
    Ok(())
}

/// A FLOAT arrives widened to a double. This gives it back its own shortest exact form.
#[expect(clippy::cast_possible_truncation, reason = "the double was made from a single")]
fn write_single(double: &[u8], out: &mut Vec<u8>) {
    let written = match str::from_utf8(double).ok().and_then(|text| text.parse::<f64>().ok()) {
        Some(value) if value == 0.0 || (1e-4..1e15).contains(&value.abs()) => write!(out, "{}", value as f32),
        Some(value) => write!(out, "{:e}", value as f32),
        None => out.write_all(double),
    };
    written.expect("writing to memory cannot fail");
}
