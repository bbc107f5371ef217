//! Redshift's data types and the PostgreSQL types that hold them.

use super::cursor::Cursor;
use crate::failure::{Failure, Result};

const MAX_VARCHAR: usize = 65_535;
/// Longer spellings come before their prefixes.
const PLAIN: &[(&[&str], &str)] = &[
    (&["smallint", "int2"], "smallint"),
    (&["integer", "int", "int4"], "integer"),
    (&["bigint", "int8"], "bigint"),
    (&["real", "float4"], "real"),
    (&["double precision", "float8", "float"], "double precision"),
    (&["boolean", "bool"], "boolean"),
    (&["date"], "date"),
    (&["timestamptz", "timestamp with time zone"], "timestamptz"),
    (&["timestamp without time zone", "timestamp", "datetime"], "timestamp"),
    (&["timetz", "time with time zone"], "timetz"),
    (&["time without time zone", "time"], "time"),
];
const VARCHAR: &[&str] = &["varchar", "character varying", "nvarchar", "text"];
pub const POSTGRES_ONLY: &[&str] = &[
    "bytea",
    "json",
    "jsonb",
    "uuid",
    "xml",
    "serial",
    "bigserial",
    "smallserial",
    "money",
    "bit",
    "varbit",
    "inet",
    "cidr",
    "macaddr",
    "int4range",
    "int8range",
    "numrange",
    "daterange",
    "tsrange",
    "tstzrange",
    "tsvector",
    "point",
];

#[derive(Clone, Copy)]
pub enum DataType {
    Plain(&'static str),
    Decimal { precision: usize, scale: usize },
    Char(usize),
    Varchar(usize),
    Varbyte(usize),
}

impl DataType {
    pub fn parse(cursor: &mut Cursor) -> Result<Self> {
        if let Some((_, name)) = PLAIN.iter().find(|(names, _)| cursor.eat_any(names).is_some()) {
            Ok(Self::Plain(name))
        } else if cursor.eat_any(&["decimal", "numeric"]).is_some() {
            decimal(cursor)
        } else if cursor.eat_any(VARCHAR).is_some() {
            width(cursor, "varchar", 256, MAX_VARCHAR).map(Self::Varchar)
        } else if cursor.eat_any(&["char", "character", "nchar"]).is_some() {
            width(cursor, "char", 1, 4096).map(Self::Char)
        } else if cursor.eat("bpchar") {
            Ok(Self::Char(256))
        } else if cursor.eat_any(&["varbyte", "varbinary", "binary varying"]).is_some() {
            width(cursor, "varbyte", 64_000, 16_777_216).map(Self::Varbyte)
        } else {
            let name = cursor.identifier()?;
            Err(if POSTGRES_ONLY.contains(&name) {
                Failure::not_in_redshift(format!("type \"{name}\""))
            } else {
                Failure::unknown(format!("type \"{name}\""))
            })
        }
    }

    pub fn to_sql(self) -> String {
        match self {
            Self::Plain(name) => name.into(),
            Self::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
            Self::Char(width) => format!("char({width})"),
            Self::Varchar(width) => format!("varchar({width})"),
            Self::Varbyte(_) => "bytea".into(),
        }
    }

    pub fn byte_width(self) -> Option<usize> {
        match self {
            Self::Char(width) | Self::Varchar(width) | Self::Varbyte(width) => Some(width),
            Self::Plain(_) | Self::Decimal { .. } => None,
        }
    }
}

/// A cast may also name an interval or a catalogue type, and a bare VARCHAR there cuts nothing.
pub fn cast_target(cursor: &mut Cursor) -> Result<String> {
    if let Some(name) = cursor.eat_any(&["interval", "oid", "regclass", "name"]) {
        return Ok(name.into());
    }
    let mut ahead = *cursor;
    if ahead.eat_any(VARCHAR).is_some() && !ahead.at_group() {
        *cursor = ahead;
        return Ok("varchar".into());
    }
    DataType::parse(cursor).map(DataType::to_sql)
}

fn width(cursor: &mut Cursor, name: &str, default: usize, max: usize) -> Result<usize> {
    let Some(mut inner) = cursor.eat_group().map(Cursor) else {
        return Ok(default);
    };
    let width = if inner.eat("max") { max } else { inner.number()? };
    inner.expect_end()?;
    if !(1..=max).contains(&width) {
        return Err(Failure::new(format!("length for type {name} must be between 1 and {max}")));
    }
    Ok(width)
}

fn decimal(cursor: &mut Cursor) -> Result<DataType> {
    let Some(mut inner) = cursor.eat_group().map(Cursor) else {
        return Ok(DataType::Decimal { precision: 18, scale: 0 });
    };
    let precision = inner.number()?;
    let scale = if inner.eat(",") { inner.number()? } else { 0 };
    inner.expect_end()?;
    let max_scale = precision.min(37);
    if !(1..=38).contains(&precision) {
        Err(Failure::new(format!("DECIMAL precision {precision} must be between 1 and 38")))
    } else if scale > max_scale {
        Err(Failure::new(format!("DECIMAL scale {scale} must be between 0 and {max_scale}")))
    } else {
        Ok(DataType::Decimal { precision, scale })
    }
}
