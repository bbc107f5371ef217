//! Redshift's data types and the PostgreSQL types that hold them.

use std::fmt;

use super::cursor::Cursor;
use crate::failure::{Failure, Result};

pub const MAX_VARCHAR: usize = 65_535;
const MAX_VARBYTE: usize = 16_777_216;
pub const MAX_DIGITS: u8 = 38;
/// Longer spellings come before their prefixes.
const PLAIN: &[(&[&str], Type)] = &[
    (&["smallint", "int2"], Type::SmallInt),
    (&["integer", "int", "int4"], Type::Integer),
    (&["bigint", "int8"], Type::BigInt),
    (&["real", "float4"], Type::Real),
    (&["double precision", "float8", "float"], Type::Double),
    (&["boolean", "bool"], Type::Boolean),
    (&["date"], Type::Date),
    (&["timestamptz", "timestamp with time zone"], Type::TimestampTz),
    (&["timestamp without time zone", "timestamp", "datetime"], Type::Timestamp),
    (&["timetz", "time with time zone"], Type::TimeTz),
    (&["time without time zone", "time"], Type::Time),
    (&["super"], Type::Super),
];
const VARCHAR: &[&str] = &["varchar", "character varying", "nvarchar", "text"];
const LACKING: &[&str] = &["interval", "geometry", "geography", "hllsketch"];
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

const CATALOGUE_TYPES: &[&str] = &["oid", "regclass", "name"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    /// These two take the type of what they meet. A literal has its length in bytes.
    Null,
    Literal(usize),
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    /// With its precision and scale.
    Decimal(u8, u8),
    Real,
    Double,
    Char(usize),
    /// With its width, where that is known.
    Varchar(Option<usize>),
    /// Text under `COLLATE(..., 'case_insensitive')`.
    Caseless,
    Varbyte(usize),
    Date,
    Time,
    TimeTz,
    Timestamp,
    TimestampTz,
    Interval,
    /// An interval of YEAR TO MONTH.
    Months,
    /// Held as `json`, without white space.
    Super,
    /// Of the catalogue, or from a user's function. PostgreSQL's rules apply to it. It has a name where a cast gave one.
    Other(&'static str),
}

impl Type {
    pub const TEXT: Self = Self::Varchar(None);
    pub const BYTES: Self = Self::Varbyte(MAX_VARBYTE);
    pub const OTHER: Self = Self::Other("");

    pub fn of_column(cursor: &mut Cursor) -> Result<Self> {
        if let Some((_, plain)) = PLAIN.iter().find(|(names, _)| cursor.eat_any(names).is_some()) {
            Ok(*plain)
        } else if cursor.eat_any(&["decimal", "numeric", "dec"]).is_some() {
            decimal(cursor)
        } else if cursor.eat_any(VARCHAR).is_some() {
            width(cursor, "varchar", 256, MAX_VARCHAR).map(Some).map(Self::Varchar)
        } else if cursor.eat_any(&["char", "character", "nchar"]).is_some() {
            width(cursor, "char", 1, 4096).map(Self::Char)
        } else if cursor.eat("bpchar") {
            Ok(Self::Char(256))
        } else if cursor.eat_any(&["varbyte", "varbinary", "binary varying"]).is_some() {
            width(cursor, "varbyte", 64_000, MAX_VARBYTE).map(Self::Varbyte)
        } else {
            let (at, name) = (cursor.place(), cursor.identifier()?);
            let refuse = if LACKING.contains(&name) { Failure::unknown } else { Failure::not_in_redshift };
            Err(refuse(format!("type \"{name}\"")).at(at))
        }
    }

    /// A cast may also name an interval or a catalogue type, and a bare VARCHAR there cuts nothing.
    pub fn of_cast(cursor: &mut Cursor) -> Result<Self> {
        if cursor.eat("interval") {
            return Ok(Self::Interval);
        }
        if let Some(name) = cursor.eat_any(CATALOGUE_TYPES) {
            return Ok(Self::Other(name));
        }
        let mut ahead = *cursor;
        if ahead.eat_any(VARCHAR).is_some() && !ahead.at_group() {
            *cursor = ahead;
            return Ok(Self::TEXT);
        }
        Self::of_column(cursor)
    }

    pub fn to_sql(self) -> String {
        match self {
            Self::Null | Self::Varchar(None) | Self::Caseless => "varchar".into(),
            Self::Literal(width) | Self::Varchar(Some(width)) if width > MAX_VARCHAR => "varchar".into(),
            Self::Literal(width) | Self::Varchar(Some(width)) => format!("varchar({})", width.max(1)),
            Self::Decimal(precision, scale) => format!("numeric({precision},{scale})"),
            Self::Char(width) => format!("char({width})"),
            Self::Varbyte(_) => "bytea".into(),
            Self::Super => "json".into(),
            Self::Other(name) => name.into(),
            plain => plain.to_string(),
        }
    }

    /// What a cast to it calls a column that has no other name.
    pub fn short_name(self) -> String {
        match self {
            Self::SmallInt => "int2",
            Self::Integer => "int4",
            Self::BigInt => "int8",
            Self::Decimal(..) => "numeric",
            Self::Real => "float4",
            Self::Double => "float8",
            Self::Boolean => "bool",
            Self::Char(_) => "bpchar",
            Self::Varchar(_) => "varchar",
            Self::Varbyte(_) => "varbyte",
            Self::Time => "time",
            Self::TimeTz => "timetz",
            Self::Timestamp => "timestamp",
            Self::TimestampTz => "timestamptz",
            other => return other.to_string(),
        }
        .into()
    }

    pub fn is_super(self) -> bool {
        self == Self::Super
    }

    pub fn byte_width(self) -> Option<usize> {
        match self {
            Self::Literal(width) | Self::Char(width) | Self::Varbyte(width) => Some(width),
            Self::Varchar(width) => width,
            _ => None,
        }
    }

    pub fn is_untyped(self) -> bool {
        matches!(self, Self::Null | Self::Literal(_))
    }

    pub fn is_other(self) -> bool {
        matches!(self, Self::Other(_))
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Literal(_) | Self::Char(_) | Self::Varchar(_) | Self::Caseless)
    }

    pub fn is_bytes(self) -> bool {
        matches!(self, Self::Varbyte(_))
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Integer | Self::BigInt)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(self) -> bool {
        self.is_float() || self.digits().is_some()
    }

    /// A date, or a timestamp of either kind.
    pub fn is_moment(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::TimestampTz)
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Time | Self::TimeTz)
    }

    pub fn is_interval(self) -> bool {
        matches!(self, Self::Interval | Self::Months)
    }

    /// The precision and scale with which an exact number enters decimal arithmetic.
    pub fn digits(self) -> Option<(u8, u8)> {
        match self {
            Self::SmallInt => Some((5, 0)),
            Self::Integer => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal(precision, scale) => Some((precision, scale)),
            _ => None,
        }
    }

    pub fn decimal(precision: u8, scale: u8) -> Self {
        Self::Decimal(precision.clamp(1, MAX_DIGITS), scale.min(MAX_DIGITS))
    }
}

/// As Redshift's messages name it.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Null | Self::Literal(_) | Self::Other(_) => "unknown",
            Self::Boolean => "boolean",
            Self::SmallInt => "smallint",
            Self::Integer => "integer",
            Self::BigInt => "bigint",
            Self::Decimal(..) => "numeric",
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Char(_) => "character",
            Self::Varchar(_) | Self::Caseless => "character varying",
            Self::Varbyte(_) => "binary varying",
            Self::Date => "date",
            Self::Time => "time without time zone",
            Self::TimeTz => "time with time zone",
            Self::Timestamp => "timestamp without time zone",
            Self::TimestampTz => "timestamp with time zone",
            Self::Interval | Self::Months => "interval",
            Self::Super => "super",
        })
    }
}

fn width(cursor: &mut Cursor, name: &str, default: usize, max: usize) -> Result<usize> {
    let Some(mut inner) = cursor.eat_group().map(Cursor) else {
        return Ok(default);
    };
    let width = if inner.eat("max") { max } else { inner.number()? };
    inner.expect_end()?;
    if !(1..=max).contains(&width) {
        return Err(Failure::refused(format!("length for type {name} must be between 1 and {max}")));
    }
    Ok(width)
}

fn decimal(cursor: &mut Cursor) -> Result<Type> {
    let Some(mut inner) = cursor.eat_group().map(Cursor) else {
        return Ok(Type::Decimal(18, 0));
    };
    let precision = inner.number()?;
    let scale = if inner.eat(",") { inner.number()? } else { 0 };
    inner.expect_end()?;
    let max_scale = precision.min(37);
    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=MAX_DIGITS), Ok(places)) if scale <= max_scale => Ok(Type::Decimal(precision, places)),
        (Ok(1..=MAX_DIGITS), _) => {
            Err(Failure::refused(format!("DECIMAL scale {scale} must be between 0 and {max_scale}")))
        }
        _ => Err(Failure::refused(format!("DECIMAL precision {precision} must be between 1 and {MAX_DIGITS}"))),
    }
}
