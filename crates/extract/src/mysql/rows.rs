//! Rows from a text result, as the server sends them.

use std::io::Write;

use nightshift_core::failure::Result;
use nightshift_core::shape::Shape;
use nightshift_core::types::ColumnType;

use super::error::explain;
use super::wire::{self, ERROR, Wire};
use crate::database::unreadable;
use crate::row::{Row, Rows, write_hex};

pub struct ResultRows<'a> {
    wire: &'a mut Wire,
    /// Sent with the first call for a row, so that waiting for a lock is timed too.
    select: Option<&'a str>,
    types: Vec<ColumnType>,
}

impl<'a> ResultRows<'a> {
    pub fn new(wire: &'a mut Wire, select: &'a str, shape: &Shape) -> Self {
        Self { wire, select: Some(select), types: shape.columns.iter().map(|column| column.source.natural).collect() }
    }
}

impl Rows for ResultRows<'_> {
    async fn next(&mut self, row: &mut Row) -> Result<bool> {
        if let Some(select) = self.select.take()
            && self.wire.start(select).await?.map_err(|error| explain(&error))? != self.types.len()
        {
            return Err(unreadable());
        }
        match self.wire.receive().await? {
            error if error.starts_with(&[ERROR]) => Err(explain(&error)),
            end if wire::is_end(&end) => Ok(false),
            packet => split(&packet, &self.types, row).map(|()| true),
        }
    }
}

fn split(mut packet: &[u8], types: &[ColumnType], row: &mut Row) -> Result<()> {
    row.clear();
    for natural in types {
        let Some(value) = wire::value(&mut packet)? else {
            row.fields.push(None);
            continue;
        };
        row.push_with(|out| match natural {
            ColumnType::Varbyte(_) => write_hex(value, out),
            ColumnType::Real => write_single(value, out),
            ColumnType::Timestamptz => {
                out.extend_from_slice(value);
                out.extend_from_slice(b"+00");
            }
            _ => out.extend_from_slice(value),
        });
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
