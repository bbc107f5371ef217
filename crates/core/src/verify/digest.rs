//! A row's digest and range, worked out alike from its CSV fields and in Redshift.
//!
//! Each value becomes a short text that does not depend on how a server prints it.

use std::fmt::Write;

use md5::{Digest, Md5};

use super::{IDS_IN_A_ROW, RANGES, Ranging, Verification};
use crate::csv;
use crate::source::shape::Shape;
use crate::source::table::Column;
use crate::sql::serialized;
use crate::types::ColumnType;

/// As many bytes of a binary value as Redshift can put in hex.
const BINARY_BYTES: usize = 30_000;
const IDS_IN_A_ROUND: u32 = RANGES * IDS_IN_A_ROW;
/// Floats are scaled by powers of 4, since half of such a power is always in a float's range.
const LN_4: f64 = 2.0 * std::f64::consts::LN_2;
/// Keeps powers of two, which are common, away from where a logarithm's last digit would matter.
const EXPONENT_SHIFT: f64 = 0.15;
/// Makes any mantissa a whole number.
const MANTISSA_SCALE: u64 = 1 << 54;

pub struct Digester<'a> {
    shape: &'a Shape,
    ranging: Ranging,
    types: Vec<ColumnType>,
    /// The columns that a hashed range goes by.
    identity: Vec<usize>,
}

impl<'a> Digester<'a> {
    pub fn new(shape: &'a Shape, verification: &Verification) -> Self {
        let held_as = |column: &Column| verification.types.get(&column.name).copied().unwrap_or(column.column_type);
        let identity = if shape.key.is_empty() { (0..shape.columns.len()).collect() } else { shape.key.clone() };
        Self { shape, ranging: verification.ranging, types: shape.columns.iter().map(held_as).collect(), identity }
    }

    /// `field` gives a column's CSV field, unquoted.
    pub fn range<'f>(&self, field: impl Fn(usize) -> &'f str) -> u32 {
        let range = match self.ranging {
            Ranging::Ids => {
                let id: i128 = field(self.identity[0]).parse().unwrap_or(0);
                (id % i128::from(IDS_IN_A_ROUND)).unsigned_abs() / u128::from(IDS_IN_A_ROW)
            }
            Ranging::Hash => (self.md5(self.identity.iter().copied(), field) >> 96) % u128::from(RANGES),
        };
        u32::try_from(range).unwrap_or(0)
    }

    /// The first 60 bits of the row's digest.
    pub fn checksum<'f>(&self, field: impl Fn(usize) -> &'f str) -> u64 {
        u64::try_from(self.md5(0..self.types.len(), field) >> 68).unwrap_or(0)
    }

    /// `of` is a table's name or alias.
    pub fn range_sql(&self, of: &str) -> String {
        match self.ranging {
            Ranging::Ids => {
                let id = self.shape.columns[self.identity[0]].name.sql();
                format!("CAST({} AS INTEGER) / {IDS_IN_A_ROW}", place_in_round(&format!("{of}.{id}")))
            }
            Ranging::Hash => range_of(&self.md5_sql(self.identity.iter().copied(), of)),
        }
    }

    pub fn digest_sql(&self, of: &str) -> String {
        self.md5_sql(0..self.types.len(), of)
    }

    pub fn checksum_sql(&self, of: &str) -> String {
        checksum_of(&self.digest_sql(of))
    }

    fn md5<'f>(&self, columns: impl Iterator<Item = usize>, field: impl Fn(usize) -> &'f str) -> u128 {
        let mut text = String::with_capacity(256);
        for at in columns {
            write_value(&mut text, field(at), self.types[at]);
            text.push('|');
        }
        u128::from_be_bytes(Md5::digest(text).into())
    }

    fn md5_sql(&self, columns: impl Iterator<Item = usize>, of: &str) -> String {
        let value = |at: usize| {
            let text = value_sql(&format!("{of}.{}", self.shape.columns[at].name.sql()), self.types[at]);
            format!("COALESCE({text}, 'N') || '|'")
        };
        format!("MD5({})", columns.map(value).collect::<Vec<_>>().join(" || "))
    }
}

/// The SQL for a hashed range, from that for a digest.
pub fn range_of(digest: &str) -> String {
    format!("MOD(STRTOL(LEFT({digest}, 8), 16), {RANGES})")
}

pub fn checksum_of(digest: &str) -> String {
    format!("STRTOL(LEFT({digest}, 15), 16)")
}

/// Reads alike in PostgreSQL, MySQL and Redshift.
pub fn place_in_round(id: &str) -> String {
    format!("ABS(MOD({id}, {IDS_IN_A_ROUND}))")
}

fn write_value(out: &mut String, field: &str, column_type: ColumnType) {
    let md5 = |text: &str| u128::from_be_bytes(Md5::digest(text).into());
    let _ = match column_type {
        _ if field == csv::NULL_MARKER => out.write_str("N"),
        ColumnType::Boolean => out.write_str(field.get(..1).unwrap_or_default()),
        ColumnType::SmallInt | ColumnType::Integer | ColumnType::BigInt | ColumnType::Date => out.write_str(field),
        ColumnType::Decimal { .. } | ColumnType::Time => {
            let short = if field.contains('.') { field.trim_end_matches('0').trim_end_matches('.') } else { field };
            out.write_str(if short == "-0" { "0" } else { short })
        }
        ColumnType::Real => write_float(out, field.parse::<f32>().map_or(f64::NAN, f64::from)),
        ColumnType::Double => write_float(out, field.parse().unwrap_or(f64::NAN)),
        ColumnType::Varchar(_) => {
            let text = if csv::needs_escape(field.as_bytes()) {
                field.strip_suffix(char::from(csv::ESCAPE_SUFFIX)).unwrap_or(field)
            } else {
                field
            };
            write!(out, "{:032x}", md5(text))
        }
        ColumnType::Varbyte(_) => {
            let hex = if field == csv::EMPTY_BYTES { "" } else { field };
            write!(out, "{:032x}{}", md5(hex.get(..2 * BINARY_BYTES).unwrap_or(hex)), hex.len() / 2)
        }
        ColumnType::Super => {
            let start = field.as_bytes().get(..BINARY_BYTES).unwrap_or(field.as_bytes());
            write!(out, "{:032x}{}", md5(&hex::encode(start)), field.len())
        }
        ColumnType::Timestamp | ColumnType::Timestamptz => {
            let civil = field.strip_suffix("+00").unwrap_or(field);
            let (seconds, fraction) = civil.split_once('.').unwrap_or((civil, ""));
            write!(out, "{seconds}.{fraction:0<6}")
        }
    };
}

/// A whole mantissa and an exponent, since servers print floats with more or fewer digits.
fn write_float(out: &mut String, value: f64) -> std::fmt::Result {
    if value == 0.0 || !value.is_finite() {
        return write!(out, "{}", value + 0.0);
    }
    let exponent = (value.abs().ln() / LN_4 + EXPONENT_SHIFT).floor();
    write!(out, "{:.0}e{}", value / exponent.exp2() / exponent.exp2() * MANTISSA_SCALE as f64, exponent + 0.0)
}

/// Stored digests rest on it.
pub(crate) fn value_sql(column: &str, column_type: ColumnType) -> String {
    let as_text = |value: &str| format!("CAST({value} AS VARCHAR(48))");
    let stamp = |value: &str| format!("TO_CHAR({value}, 'YYYY-MM-DD HH24:MI:SS.US')");
    match column_type {
        ColumnType::Boolean => format!("CASE WHEN {column} THEN 't' WHEN NOT {column} THEN 'f' END"),
        ColumnType::Decimal { scale: 1.., .. } => format!("RTRIM(RTRIM({}, '0'), '.')", as_text(column)),
        ColumnType::Real | ColumnType::Double => {
            // Terse, as a table may have hundreds of floats.
            let exponent = format!("FLOOR(LN(ABS({column}))/{LN_4}+{EXPONENT_SHIFT})");
            let mantissa = format!("({column}/POWER(2,{exponent})/POWER(2,{exponent})*{MANTISSA_SCALE})");
            format!(
                "CASE {column} WHEN 0 THEN '0' WHEN 'NaN' THEN 'NaN' WHEN 'Infinity' THEN 'inf' WHEN '-Infinity' THEN '-inf' \
                 ELSE {mantissa}::BIGINT::VARCHAR||'e'||{exponent}::BIGINT::VARCHAR END"
            )
        }
        ColumnType::Varchar(_) => format!("MD5({column})"),
        ColumnType::Varbyte(_) => format!(
            "MD5(TO_HEX(SUBSTRING({column}, 1, {BINARY_BYTES}))) || {}",
            as_text(&format!("OCTET_LENGTH({column})"))
        ),
        ColumnType::Super => {
            format!("CASE WHEN {column} IS NOT NULL THEN {} END", value_sql(&serialized(column), ColumnType::BYTES))
        }
        ColumnType::Date => format!("TO_CHAR({column}, 'YYYY-MM-DD')"),
        ColumnType::Timestamp => stamp(column),
        ColumnType::Timestamptz => stamp(&format!("{column} AT TIME ZONE 'UTC'")),
        _ => as_text(column),
    }
}
