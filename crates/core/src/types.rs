//! The column types that Nightshift creates in Redshift.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::name::Ident;
use crate::stored::serde_as_text;

pub const MAX_VARCHAR_BYTES: u32 = 65_535;
/// Two such values, in hex, still fit COPY's 4 MB row.
pub const MAX_VARBYTE_BYTES: u32 = 1_024_000;
const MAX_PRECISION: u32 = 38;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ColumnType {
    Boolean,
    SmallInt,
    Integer,
    BigInt,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Real,
    Double,
    /// The width is in bytes.
    Varchar(u32),
    Varbyte(u32),
    Date,
    Time,
    Timestamp,
    Timestamptz,
    /// JSON, parsed.
    Super,
}

impl ColumnType {
    pub const TEXT: Self = Self::Varchar(MAX_VARCHAR_BYTES);
    pub const BYTES: Self = Self::Varbyte(MAX_VARBYTE_BYTES);

    /// Room for this many characters of any script, as far as Redshift has it.
    pub fn for_characters(count: u64) -> Self {
        let bytes = u32::try_from(count.saturating_mul(4)).unwrap_or(u32::MAX);
        Self::Varchar(bytes.clamp(1, MAX_VARCHAR_BYTES))
    }

    /// An exact home for numbers with these digits before and after the point: text if too many.
    pub fn for_digits(whole: u32, scale: u32) -> Self {
        match whole + scale {
            // Redshift caps 19 digits at the range of a 64-bit integer.
            19 => Self::Decimal { precision: 20, scale },
            precision @ 1..=MAX_PRECISION if scale < MAX_PRECISION => Self::Decimal { precision, scale },
            digits => Self::Varchar((digits + 3).min(MAX_VARCHAR_BYTES)),
        }
    }

    pub fn is_time(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Timestamptz)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.digits(), Some((_, 0)))
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Varchar(_))
    }

    /// Its values are short enough to show, and fit to sort a table by.
    pub fn is_plain(self) -> bool {
        !matches!(self, Self::Varbyte(_) | Self::Super)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_number(self) -> bool {
        self.is_float() || self.digits().is_some()
    }

    /// The most digits before and after the point, for exact numbers.
    pub fn digits(self) -> Option<(u32, u32)> {
        match self {
            Self::SmallInt => Some((5, 0)),
            Self::Integer => Some((10, 0)),
            Self::BigInt => Some((19, 0)),
            Self::Decimal { precision, scale } => Some((precision - scale, scale)),
            _ => None,
        }
    }

    /// Whether every value of `other` is a value of this type, unchanged.
    pub fn holds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Varchar(room), Self::Varchar(need)) | (Self::Varbyte(room), Self::Varbyte(need)) => room >= need,
            (Self::BigInt, Self::Integer | Self::SmallInt)
            | (Self::Integer, Self::SmallInt)
            | (Self::Double, Self::Real) => true,
            (Self::Decimal { precision, scale }, _) => {
                other.digits().is_some_and(|(whole, fraction)| precision - scale >= whole && scale >= fraction)
            }
            _ => self == other,
        }
    }
}

impl Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean => write!(f, "BOOLEAN"),
            Self::SmallInt => write!(f, "SMALLINT"),
            Self::Integer => write!(f, "INTEGER"),
            Self::BigInt => write!(f, "BIGINT"),
            Self::Decimal { precision, scale } => write!(f, "DECIMAL({precision},{scale})"),
            Self::Real => write!(f, "REAL"),
            Self::Double => write!(f, "DOUBLE PRECISION"),
            Self::Varchar(bytes) => write!(f, "VARCHAR({bytes})"),
            Self::Varbyte(bytes) => write!(f, "VARBYTE({bytes})"),
            Self::Date => write!(f, "DATE"),
            Self::Time => write!(f, "TIME"),
            Self::Timestamp => write!(f, "TIMESTAMP"),
            Self::Timestamptz => write!(f, "TIMESTAMPTZ"),
            Self::Super => write!(f, "SUPER"),
        }
    }
}

/// Reads the spellings of project files and of Redshift's catalogue.
impl FromStr for ColumnType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || {
            format!(
                "`{text}` is not a column type. Use boolean, smallint, integer, bigint, decimal(p,s) with p up to 38, real, \
                 double precision, varchar(n) with n up to {MAX_VARCHAR_BYTES}, varbyte(n), date, time, timestamp, timestamptz or super"
            )
        };
        let lower = text.trim().to_lowercase().replace("varchar(max)", "text");
        let (base, sizes) = match lower.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((base, sizes)) => (base.trim(), sizes.split(',').map(|size| size.trim().parse()).collect()),
            None => (lower.as_str(), Ok(Vec::<u32>::new())),
        };
        Ok(match (base, sizes.map_err(|_| unknown())?.as_slice()) {
            ("boolean" | "bool", []) => Self::Boolean,
            ("smallint" | "int2", []) => Self::SmallInt,
            ("integer" | "int" | "int4", []) => Self::Integer,
            ("bigint" | "int8", []) => Self::BigInt,
            ("decimal" | "numeric", &[precision @ 1..=MAX_PRECISION]) => Self::Decimal { precision, scale: 0 },
            ("decimal" | "numeric", &[precision @ 1..=MAX_PRECISION, scale @ 0..MAX_PRECISION])
                if scale <= precision =>
            {
                Self::Decimal { precision, scale }
            }
            ("real" | "float4", []) => Self::Real,
            ("double precision" | "double" | "float" | "float8", []) => Self::Double,
            ("text" | "varchar", []) => Self::TEXT,
            ("varchar" | "character varying", &[bytes @ 1..=MAX_VARCHAR_BYTES]) => Self::Varchar(bytes),
            ("varbyte", []) => Self::BYTES,
            ("varbyte" | "binary varying", &[bytes @ 1..=MAX_VARBYTE_BYTES]) => Self::Varbyte(bytes),
            ("date", []) => Self::Date,
            ("time" | "time without time zone", []) => Self::Time,
            ("timestamp" | "timestamp without time zone", []) => Self::Timestamp,
            ("timestamptz" | "timestamp with time zone", []) => Self::Timestamptz,
            ("super", []) => Self::Super,
            _ => return Err(unknown()),
        })
    }
}

serde_as_text!(ColumnType);

pub type Typed = (Ident, ColumnType);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_holds_only_what_fits_unchanged() {
        for (wide, narrow, holds) in [
            ("bigint", "int", true),
            ("int", "bigint", false),
            ("decimal(12,2)", "integer", true),
            ("decimal(11,2)", "integer", false),
            ("decimal(6,3)", "decimal(5,2)", true),
            ("decimal(5,3)", "decimal(5,2)", false),
            ("double", "bigint", false),
            ("Varchar(8)", "varchar(4)", true),
            ("text", "integer", false),
            ("timestamptz", "timestamp", false),
        ] {
            let parse = |text: &str| text.parse::<ColumnType>().unwrap();
            assert_eq!(parse(wide).holds(parse(narrow)), holds, "{wide} and {narrow}");
        }
    }

    #[test]
    fn numbers_that_no_decimal_holds_become_text() {
        assert_eq!(ColumnType::for_digits(17, 2).to_string(), "DECIMAL(20,2)");
        assert_eq!(ColumnType::for_digits(38, 0).to_string(), "DECIMAL(38,0)");
        assert_eq!(ColumnType::for_digits(0, 38).to_string(), "VARCHAR(41)");
        assert_eq!(ColumnType::for_digits(35, 30).to_string(), "VARCHAR(68)");
    }

    #[test]
    fn varchar_max_is_text() {
        assert_eq!("VARCHAR(MAX)".parse(), Ok(ColumnType::TEXT));
    }
}
