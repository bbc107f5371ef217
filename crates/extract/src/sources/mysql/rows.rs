//! Rows from a text result, as the server sends them.

use std::io::Write;

use bytes::BytesMut;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::source::table::Column;
use nightshift_core::spec::columns::Policy;
use nightshift_core::types::ColumnType;

use super::dialect::decimals;
use super::error::explain;
use super::wire::{self, ERROR};
use super::{Mysql, charset, types};
use crate::charset::Decoder;
use crate::database::columns_query;
use crate::database::record::unreadable;
use crate::database::request::ReadRequest;
use crate::database::retyped::Widened;
use crate::row::{Row, Rows, write_hex};

/// Warnings that a value was cut or lost to a limit of the server's: `group_concat_max_len`, or `max_allowed_packet`.
const OVER_A_LIMIT: [u16; 3] = [1260, 1301, 1256];
/// Warnings that text has lost characters.
const UNCONVERTED: [u16; 3] = [1300, 1977, 3854];

/// How a value differs from its canonical text.
#[derive(Clone, Copy)]
enum Form {
    Canonical,
    Bytes,
    Instant,
    Single,
    /// A FLOAT(M,D) that loads as another type, and so as the source shows it.
    Fixed(usize),
}

impl Form {
    fn of(column: &Column) -> Self {
        let is_retyped = column.policy == Policy::Keep && column.column_type != ColumnType::Real;
        match column.source.natural {
            ColumnType::Varbyte(_) => Self::Bytes,
            ColumnType::Timestamptz => Self::Instant,
            ColumnType::Real => decimals(column).filter(|_| is_retyped).map_or(Self::Single, Self::Fixed),
            _ => Self::Canonical,
        }
    }
}

pub struct ResultRows<'a> {
    mysql: &'a mut Mysql,
    /// Sent with the first call for a row, so that waiting for a lock is timed too.
    select: Option<&'a str>,
    request: &'a ReadRequest,
    forms: Vec<Form>,
    decoder: Decoder,
    widened: Widened,
}

enum Packet {
    Row,
    End { has_warnings: bool },
    Error(BytesMut),
}

impl<'a> ResultRows<'a> {
    pub fn new(mysql: &'a mut Mysql, select: &'a str, request: &'a ReadRequest) -> Result<Self> {
        let mut forms: Vec<_> = request.shape.columns.iter().map(Form::of).collect();
        forms.resize(request.fields(), Form::Canonical);
        let decoder = charset::decoder(&request.shape)?;
        Ok(Self { mysql, select: Some(select), request, forms, decoder, widened: Widened::default() })
    }

    async fn first(&mut self, select: &str, row: &mut Row) -> Result<Packet> {
        let (mysql, shape) = (&mut *self.mysql, &self.request.shape);
        mysql.is_reading = true;
        mysql.limit_to(mysql.limit.for_read()).await?;
        // A transaction keeps its metadata locks, so the rows are of the types that are found here.
        if !mysql.is_in_snapshot {
            mysql.wire.query("START TRANSACTION").await?;
        }
        mysql.wire.query(&self.request.select_for_locks(mysql.dialect)?).await?;
        let columns = mysql.wire.query(&columns_query(include_str!("columns.sql"), shape, mysql.dialect)).await?;
        self.widened = Widened::since(shape, &columns.iter().map(types::column).collect::<Vec<_>>(), mysql.dialect)?;
        loop {
            mysql.limit_to(mysql.limit.for_read()).await?;
            let packet = match mysql.wire.start(select).await? {
                Ok(count) if count == self.forms.len() => take(&mysql.wire.receive().await?, &self.forms, row)?,
                Ok(_) => return Err(unreadable()),
                Err(error) => Packet::Error(error),
            };
            match packet {
                Packet::Error(error) if mysql.makes_room_to_sort(&error).await? => {}
                packet => return Ok(packet),
            }
        }
    }

    /// Other warnings, such as of a text that is taken for 0, come of what the source's own SQL means.
    async fn check_warnings(&mut self) -> Result<()> {
        let is_converted_here = self.request.shape.columns.iter().any(|column| column.source.charset.is_some());
        let is_loss = |code: &u16| OVER_A_LIMIT.contains(code) || (UNCONVERTED.contains(code) && !is_converted_here);
        let warnings = self.mysql.wire.query("SHOW WARNINGS").await?;
        let Some(code) = warnings.iter().filter_map(|warning| warning.number(1)).find(is_loss) else { return Ok(()) };
        let cause = if OVER_A_LIMIT.contains(&code) { "was too long for one of its limits" } else { "lost characters" };
        Err(Kind::Garbled
            .because(format!("the server warns that a value {cause} (warning {code}), and does not say which"))
            .remedy("Mend the view or the `where:`, or raise the server's `max_allowed_packet`"))
    }
}

impl Rows for ResultRows<'_> {
    async fn next(&mut self, row: &mut Row) -> Result<bool> {
        let packet = match self.select.take() {
            Some(select) => Box::pin(self.first(select, row)).await?,
            None => match self.mysql.wire.receive_buffered() {
                Some(packet) => take(packet, &self.forms, row)?,
                None => take(&self.mysql.wire.receive().await?, &self.forms, row)?,
            },
        };
        self.mysql.is_reading = matches!(packet, Packet::Row);
        self.mysql.has_rows_left = self.mysql.is_reading;
        match packet {
            Packet::Row => {
                self.decoder.apply(row);
                self.widened.check(row).map(|()| true)
            }
            Packet::End { has_warnings: true } => Box::pin(self.check_warnings()).await.map(|()| false),
            Packet::End { has_warnings: false } => Ok(false),
            Packet::Error(error) => Err(explain(&error)),
        }
    }
}

fn take(packet: &[u8], forms: &[Form], row: &mut Row) -> Result<Packet> {
    match packet {
        error if error.starts_with(&[ERROR]) => Ok(Packet::Error(error.into())),
        end if wire::is_end(end) => Ok(Packet::End { has_warnings: wire::has_warnings(end) }),
        packet => split(packet, forms, row).map(|()| Packet::Row),
    }
}

/// Copies the packet once. Only values that differ from their canonical text are written again.
fn split(packet: &[u8], forms: &[Form], row: &mut Row) -> Result<()> {
    row.clear();
    row.bytes.extend_from_slice(packet);
    let mut rest = packet;
    for form in forms {
        let Some(value) = wire::value(&mut rest)? else {
            row.fields.push(None);
            continue;
        };
        let end = packet.len() - rest.len();
        match *form {
            Form::Canonical => row.fields.push(Some(end - value.len()..end)),
            Form::Bytes => row.push_with(|out| write_hex(value, out)),
            Form::Single => row.push_with(|out| write_single(value, None, out)),
            Form::Fixed(decimals) => row.push_with(|out| write_single(value, Some(decimals), out)),
            Form::Instant => row.push_with(|out| {
                out.extend_from_slice(value);
                out.extend_from_slice(b"+00");
            }),
        }
    }
    Ok(())
}

/// A FLOAT arrives widened to a double. Without `decimals`, this gives it back its own shortest exact form.
#[expect(clippy::cast_possible_truncation, reason = "the double was made from a single")]
fn write_single(double: &[u8], decimals: Option<usize>, out: &mut Vec<u8>) {
    let written = match (str::from_utf8(double).ok().and_then(|text| text.parse::<f64>().ok()), decimals) {
        (Some(value), Some(decimals)) => write!(out, "{value:.decimals$}"),
        (Some(value), None) if value == 0.0 || (1e-4..1e15).contains(&value.abs()) => write!(out, "{}", value as f32),
        (Some(value), None) => write!(out, "{:e}", value as f32),
        (None, _) => out.write_all(double),
    };
    written.expect("writing to memory cannot fail");
}
