//! Checks one value against its column's type, and writes it as a CSV field.

use nightshift_core::csv;
use nightshift_core::source::table::Column;
use nightshift_core::spec::bad_values::BadValues;
use nightshift_core::types::{ColumnType, MAX_VARCHAR_BYTES};

use super::flaw::Flaw;
use super::{calendar, nested, number};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Written {
    AsItIs,
    Escaped,
}

/// What a column's values must pass, worked out once for a whole read.
#[derive(Debug, Clone, Copy)]
pub enum Check {
    /// The source's own type admits nothing that the warehouse's does not.
    Nothing,
    Integer {
        max: i64,
    },
    Decimal {
        whole: usize,
        scale: usize,
    },
    Float {
        single: bool,
    },
    Text {
        room: usize,
    },
    Bytes {
        room: usize,
    },
    Calendar,
    Nested,
}

impl Check {
    pub fn of(column: &Column) -> Self {
        Self::between(column.policy.output_type().unwrap_or(column.source.natural), column.column_type)
    }

    /// For a file's value, as its reader has spelt it: a date is a real one by then, but a number may be of any size.
    pub fn of_spelt(column: &Column) -> Self {
        match Self::between(ColumnType::TEXT, column.column_type) {
            Self::Calendar => Self::Nothing,
            check => check,
        }
    }

    fn between(given: ColumnType, wanted: ColumnType) -> Self {
        match wanted {
            ColumnType::Varchar(room) => Self::Text { room: room as usize },
            ColumnType::Varbyte(room) => Self::Bytes { room: room as usize },
            ColumnType::Date | ColumnType::Timestamp | ColumnType::Timestamptz => Self::Calendar,
            ColumnType::Decimal { precision, scale } => {
                Self::Decimal { whole: precision.saturating_sub(scale) as usize, scale: scale as usize }
            }
            ColumnType::Super => Self::Nested,
            ColumnType::Boolean | ColumnType::Time => Self::Nothing,
            _ if wanted.holds(given) => Self::Nothing,
            ColumnType::SmallInt => Self::Integer { max: i16::MAX.into() },
            ColumnType::Integer => Self::Integer { max: i32::MAX.into() },
            ColumnType::BigInt => Self::Integer { max: i64::MAX },
            ColumnType::Real | ColumnType::Double => Self::Float { single: wanted == ColumnType::Real },
        }
    }

    /// How many decimal places it allows.
    pub fn scale(self) -> usize {
        if let Self::Decimal { scale, .. } = self { scale } else { 0 }
    }

    /// Writes nothing if the value is bad. `is_clean` vouches that it passes [`check_text`].
    #[inline]
    pub fn write(self, value: &[u8], is_clean: bool, out: &mut Vec<u8>) -> Result<Written, Flaw> {
        match self {
            Self::Nothing => out.extend_from_slice(value),
            Self::Integer { max } => number::write_integer(value, max, out)?,
            Self::Decimal { whole, scale } => number::write_decimal(value, whole, scale, out)?,
            Self::Float { single } => number::write_float(value, single, out)?,
            Self::Calendar if calendar::is_real(value) => out.extend_from_slice(value),
            Self::Calendar => return Err(Flaw::NotADate),
            Self::Text { room } => {
                if !is_clean {
                    check_text(value)?;
                }
                return write_text(value, room, out);
            }
            Self::Nested => match &nested::spell(value, BadValues::default())?.json[..] {
                // Redshift has one NULL for both.
                b"null" => out.extend_from_slice(csv::NULL_MARKER.as_bytes()),
                json => csv::write_text(out, json),
            },
            Self::Bytes { .. } if value.is_empty() => {
                out.extend_from_slice(csv::EMPTY_BYTES.as_bytes());
                return Ok(Written::Escaped);
            }
            Self::Bytes { room } if value.len() / 2 > room => return Err(Flaw::BytesTooLong { room }),
            Self::Bytes { .. } if value == csv::EMPTY_BYTES.as_bytes() => return Err(Flaw::ReservedBytes),
            Self::Bytes { .. } => out.extend_from_slice(value),
        }
        Ok(Written::AsItIs)
    }
}

pub fn check_text(text: &[u8]) -> Result<(), Flaw> {
    simdutf8::basic::from_utf8(text).map_err(|_| Flaw::InvalidUtf8)?;
    memchr::memchr(0, text).map_or(Ok(()), |_| Err(Flaw::Nul))
}

#[inline]
fn write_text(text: &[u8], room: usize, out: &mut Vec<u8>) -> Result<Written, Flaw> {
    let escaped = csv::needs_escape(text);
    // Staging widens a column by the escape's one byte, which the widest column cannot be.
    let room = room.min(MAX_VARCHAR_BYTES as usize - usize::from(escaped));
    if text.len() > room {
        return Err(Flaw::TextTooLong { room });
    }
    csv::write_text(out, text);
    Ok(if escaped { Written::Escaped } else { Written::AsItIs })
}
