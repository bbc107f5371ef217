//! The values of a row event. All but a key's are only stepped over.

use std::io::Write;

use bytes::Buf;
use encoding_rs::WINDOWS_1252;
use jiff::Timestamp;
use mysql_common::constants::ColumnType::{self, *};
use nightshift_core::source::table::Column;

use crate::row::write_hex;
use crate::sources::mysql::dialect::base_type;

/// MariaDB's compressed columns.
const BLOB_COMPRESSED: u8 = 140;
const VARCHAR_COMPRESSED: u8 = 141;
/// How many bytes so many of a decimal's digits take, in a group of up to nine.
const DIGIT_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

/// How a column's values lie in a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    Integer(usize),
    Decimal {
        precision: usize,
        scale: usize,
    },
    Date,
    /// With so many decimals.
    Datetime(usize),
    Timestamp(usize),
    /// After a length of so many bytes.
    Counted(usize),
    /// Of so many bytes, and no part of a key.
    Other(usize),
    /// As `Counted`, and no part of a key.
    OtherCounted(usize),
}

/// How a key's column is spelt by a SELECT.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Signed,
    Unsigned,
    Decimal,
    Time,
    Utf8,
    Latin1,
    /// A BINARY has so many bytes at least. The log leaves out its closing zeros.
    Bytes(usize),
    Uuid,
}

impl Spelling {
    /// Nothing for a type that a key may not have here. `charset` is the column's.
    pub fn of(column: &Column, charset: Option<&str>) -> Option<Self> {
        Some(match (base_type(column), charset, column.source.natural) {
            ("tinyint" | "smallint" | "mediumint" | "int" | "bigint", ..)
                if column.source.native.contains(" unsigned") =>
            {
                Self::Unsigned
            }
            ("tinyint" | "smallint" | "mediumint" | "int" | "bigint", ..) => Self::Signed,
            ("decimal", ..) => Self::Decimal,
            ("date" | "datetime" | "timestamp", ..) => Self::Time,
            ("char" | "varchar", Some("utf8" | "utf8mb3" | "utf8mb4" | "ascii"), _) => Self::Utf8,
            ("char" | "varchar", Some("latin1"), _) => Self::Latin1,
            ("binary", _, nightshift_core::types::ColumnType::Varbyte(length)) => Self::Bytes(length as usize),
            ("varbinary", ..) => Self::Bytes(0),
            ("uuid", ..) => Self::Uuid,
            _ => return None,
        })
    }
}

impl Stored {
    /// From a table map's type, and its metadata for that type. Nothing for a type whose length is unknown.
    pub fn of(kind: u8, metadata: &mut &[u8]) -> Option<Self> {
        let mut byte = || metadata.try_get_u8().ok().map(usize::from);
        let length_bytes = |longest: usize| if longest < 256 { 1 } else { 2 };
        Some(match kind {
            BLOB_COMPRESSED => Self::OtherCounted(byte()?),
            VARCHAR_COMPRESSED => Self::OtherCounted(length_bytes(byte()? | byte()? << 8)),
            _ => match ColumnType::try_from(kind).ok()? {
                MYSQL_TYPE_TINY => Self::Integer(1),
                MYSQL_TYPE_SHORT => Self::Integer(2),
                MYSQL_TYPE_INT24 => Self::Integer(3),
                MYSQL_TYPE_LONG => Self::Integer(4),
                MYSQL_TYPE_LONGLONG => Self::Integer(8),
                MYSQL_TYPE_NEWDECIMAL => Self::Decimal { precision: byte()?, scale: byte()? },
                MYSQL_TYPE_DATE | MYSQL_TYPE_NEWDATE => Self::Date,
                MYSQL_TYPE_DATETIME2 => Self::Datetime(byte()?.min(6)),
                MYSQL_TYPE_TIMESTAMP2 => Self::Timestamp(byte()?.min(6)),
                MYSQL_TYPE_TIME2 => Self::Other(3 + byte()?.div_ceil(2)),
                MYSQL_TYPE_YEAR => Self::Other(1),
                MYSQL_TYPE_FLOAT | MYSQL_TYPE_DOUBLE => Self::Other(byte()?),
                MYSQL_TYPE_BIT => Self::Other(byte()?.min(1) + byte()?),
                MYSQL_TYPE_VARCHAR | MYSQL_TYPE_VAR_STRING => Self::Counted(length_bytes(byte()? | byte()? << 8)),
                MYSQL_TYPE_BLOB | MYSQL_TYPE_JSON | MYSQL_TYPE_GEOMETRY | MYSQL_TYPE_VECTOR => {
                    Self::OtherCounted(byte()?)
                }
                // The first byte is the real type, with two bits of the length folded into it.
                MYSQL_TYPE_STRING => match (byte()?, byte()?) {
                    (real, bytes) if [MYSQL_TYPE_ENUM, MYSQL_TYPE_SET].iter().any(|kind| *kind as usize == real) => {
                        Self::Other(bytes)
                    }
                    (real, low) => Self::Counted(length_bytes(((real & 0x30) ^ 0x30) << 4 | low)),
                },
                _ => return None,
            },
        })
    }

    /// Takes a value off the front of a row.
    #[inline]
    pub fn take<'a>(self, row: &mut &'a [u8]) -> Option<&'a [u8]> {
        let length = match self {
            Self::Integer(bytes) | Self::Other(bytes) => bytes,
            Self::Decimal { precision, scale } => decimal_bytes(precision.checked_sub(scale)?) + decimal_bytes(scale),
            Self::Date => 3,
            Self::Datetime(decimals) => 5 + decimals.div_ceil(2),
            Self::Timestamp(decimals) => 4 + decimals.div_ceil(2),
            Self::Counted(bytes @ 1..=4) | Self::OtherCounted(bytes @ 1..=4) => {
                usize::try_from(row.try_get_uint_le(bytes).ok()?).ok()?
            }
            Self::Counted(_) | Self::OtherCounted(_) => return None,
        };
        row.split_off(..length)
    }

    /// Writes a value's canonical text. Nothing if it is not of the type that the catalogue gave.
    pub fn write(self, mut value: &[u8], spelling: Spelling, out: &mut Vec<u8>) -> Option<()> {
        match (self, spelling) {
            (Self::Integer(bytes), Spelling::Signed) => {
                out.extend(itoa::Buffer::new().format(value.try_get_int_le(bytes).ok()?).bytes())
            }
            (Self::Integer(bytes), Spelling::Unsigned) => {
                out.extend(itoa::Buffer::new().format(value.try_get_uint_le(bytes).ok()?).bytes())
            }
            (Self::Decimal { precision, scale }, Spelling::Decimal) => {
                write_decimal(value, precision - scale, scale, out)?
            }
            (Self::Date, Spelling::Time) => {
                let packed = value.try_get_uint_le(3).ok()?;
                write!(out, "{:04}-{:02}-{:02}", packed >> 9, packed >> 5 & 15, packed & 31).ok()?;
            }
            (Self::Datetime(decimals), Spelling::Time) => {
                let packed = value.try_get_uint(5).ok()?.checked_sub(1 << 39)?;
                let (months, day) = (packed >> 22, packed >> 17 & 31);
                write!(
                    out,
                    "{:04}-{:02}-{day:02} {:02}:{:02}:{:02}",
                    months / 13,
                    months % 13,
                    packed >> 12 & 31,
                    packed >> 6 & 63,
                    packed & 63
                )
                .ok()?;
                write_fraction(value, decimals, out)?;
            }
            (Self::Timestamp(decimals), Spelling::Time) => {
                match value.try_get_u32().ok()? {
                    0 => out.extend(b"0000-00-00 00:00:00"),
                    seconds => {
                        write!(out, "{}", Timestamp::from_second(seconds.into()).ok()?.strftime("%Y-%m-%d %H:%M:%S"))
                            .ok()?
                    }
                }
                write_fraction(value, decimals, out)?;
                out.extend(b"+00");
            }
            (Self::Counted(_), Spelling::Utf8) => out.extend(str::from_utf8(value).ok()?.bytes()),
            (Self::Counted(_), Spelling::Latin1) => {
                out.extend(WINDOWS_1252.decode_without_bom_handling(value).0.bytes())
            }
            (Self::Counted(_), Spelling::Bytes(length)) => {
                write_hex(value, out);
                out.resize(out.len() + 2 * length.saturating_sub(value.len()), b'0');
            }
            (Self::Counted(_), Spelling::Uuid) => {
                let mut bytes = [0; 16];
                bytes.get_mut(..value.len())?.copy_from_slice(value);
                write!(out, "{}", uuid::Uuid::from_bytes(bytes)).ok()?;
            }
            _ => return None,
        }
        Some(())
    }
}

fn decimal_bytes(digits: usize) -> usize {
    digits / 9 * 4 + DIGIT_BYTES[digits % 9]
}

/// Groups of nine digits stand outwards from the point. The first bit is set unless all are inverted, for a negative number.
fn write_decimal(value: &[u8], whole: usize, scale: usize, out: &mut Vec<u8>) -> Option<()> {
    let is_negative = value.first()? & 0x80 == 0;
    let mut bytes: Vec<_> = value.iter().map(|byte| if is_negative { !byte } else { *byte }).collect();
    bytes[0] &= 0x7f;
    let groups = [whole % 9].into_iter().chain(std::iter::repeat_n(9, whole / 9 + scale / 9)).chain([scale % 9]);
    let (mut rest, mut digits) = (bytes.as_slice(), String::new());
    for count in groups.filter(|count| *count > 0) {
        digits += &format!("{:0count$}", rest.try_get_uint(DIGIT_BYTES[count]).ok()?);
    }
    let (whole, fraction) = digits.split_at_checked(whole)?;
    let (sign, point) = (if is_negative { "-" } else { "" }, if scale > 0 { "." } else { "" });
    write!(out, "{sign}{:0>1}{point}{fraction}", whole.trim_start_matches('0')).ok()
}

/// Each byte holds two digits' worth.
fn write_fraction(mut value: &[u8], decimals: usize, out: &mut Vec<u8>) -> Option<()> {
    if decimals > 0 {
        let bytes = decimals.div_ceil(2);
        let digits = format!("{:01$}", value.try_get_uint(bytes).ok()?, 2 * bytes);
        write!(out, ".{digits:.decimals$}").ok()?;
    }
    Some(())
}
