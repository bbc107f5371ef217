//! MySQL's spelling, whether or not the server takes backslashes as escapes.

use jiff::ToSpan;
use jiff::civil::DateTime;
use nightshift_core::cursor::CursorValue;
use nightshift_core::name::listed;
use nightshift_core::source::table::Column;
use nightshift_core::types::ColumnType;

use super::charset;
use crate::changes::keys::KeyPiece;
use crate::database::dialect::Dialect;

/// No zone is further from UTC.
const HOURS_BEHIND: i64 = 13;
const HOURS_AHEAD: i64 = 14;

pub struct MysqlDialect {
    pub is_in_utc: bool,
}

impl MysqlDialect {
    pub const IN_UTC: Self = Self { is_in_utc: true };
    pub const IN_SERVER_ZONE: Self = Self { is_in_utc: false };

    /// A TIMESTAMP is printed and compared on the session's clock, which is ambiguous while clocks go back.
    fn is_on_other_clock(&self, column: &Column) -> bool {
        !self.is_in_utc && column.source.natural == ColumnType::Timestamptz
    }

    /// The column, or else the time that it is in UTC. Of a column, `UNIX_TIMESTAMP` gives the stored instant.
    pub fn comparable(&self, column: &Column) -> String {
        let name = self.column(column);
        if !self.is_on_other_clock(column) {
            return name;
        }
        let offset = format!("TIMESTAMPDIFF(SECOND, '1970-01-01', {name}) - FLOOR(UNIX_TIMESTAMP({name}))");
        format!(
            "IF(UNIX_TIMESTAMP({name}) > 0, {name} - INTERVAL CAST({offset} AS SIGNED) SECOND, CAST({name} AS DATETIME({})))",
            decimals(column).unwrap_or(0)
        )
    }
}

impl Dialect for MysqlDialect {
    fn name(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn text(&self, text: &str) -> String {
        if text.contains(['\\', '\0']) {
            let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
            return format!("_utf8mb4 x'{hex}'");
        }
        format!("'{}'", text.replace('\'', "''"))
    }

    fn value(&self, column: &Column, canonical: &str) -> String {
        let is_numeral =
            !canonical.is_empty() && canonical.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'.'));
        match (column.source.natural, base_type(column)) {
            (ColumnType::Varbyte(_), _) => format!("x{}", self.text(canonical)),
            (ColumnType::Timestamptz, _) => self.text(canonical.trim_end_matches("+00")),
            (_, "time") => format!("CAST({} AS TIME(6))", self.text(canonical)),
            // Against a quoted number, a column is compared as a double and loses digits.
            (natural, base) if is_numeral && (natural.is_number() || base == "decimal") => canonical.to_owned(),
            _ => self.text(canonical),
        }
    }

    fn cursor_value(&self, value: CursorValue) -> String {
        match value {
            CursorValue::Integer(id) => id.to_string(),
            time => format!("'{time}'"),
        }
    }

    fn output(&self, column: &Column) -> String {
        let name = self.column(column);
        match base_type(column) {
            // By itself a FLOAT is printed to six digits.
            "float" | "double" => format!("{name} * 1e0"),
            "bit" | "year" => format!("{name} + 0"),
            _ if column.source.native.ends_with(" zerofill") => format!("{name} + 0"),
            _ => charset::output(column, &name).unwrap_or_else(|| self.comparable(column)),
        }
    }

    fn highest(&self, column: &Column) -> String {
        format!("max({})", self.comparable(column))
    }

    fn excerpt(&self, column: &str, characters: u32) -> String {
        format!("LEFT(CONVERT({} USING utf8mb4), {characters})", self.name(column))
    }

    /// MySQL scans the table once a list's ranges pass `range_optimizer_max_mem_size`, by default 8 MB.
    fn keys_at_once(&self, key: &[&Column]) -> usize {
        10_000 / key.len().max(1).pow(2)
    }

    fn has_key_among(&self, key: &[&Column], keys: &KeyPiece) -> String {
        let literal = |column: &Column, value: &[u8]| self.value(column, &String::from_utf8_lossy(value));
        if let [column] = key {
            let values = keys.iter().flatten().map(|value| literal(column, value));
            return format!("{} IN ({})", self.comparable(column), listed(values));
        }
        // In a list of rows, MariaDB does not convert text to its column's character set.
        let equals =
            |(column, value): (&&Column, &[u8])| format!("{} = {}", self.comparable(column), literal(column, value));
        let rows = keys.iter().map(|values| Vec::from_iter(key.iter().zip(values).map(equals)).join(" AND "));
        format!("({})", Vec::from_iter(rows).join(" OR "))
    }

    /// Spelt out, because MySQL scans no index range for a comparison of rows.
    fn at_or_after(&self, key: &[&Column], values: &[String]) -> String {
        key.iter().zip(values).rev().fold(String::new(), |later, (column, value)| {
            let is = |operator| self.compare(column, operator, value);
            if later.is_empty() { is(">=") } else { format!("({} OR ({} AND {later}))", is(">"), is("=")) }
        })
    }

    /// An index serves only the bare column, so a converted one also gets bounds that hold in any zone.
    fn compare(&self, column: &Column, operator: &str, literal: &str) -> String {
        let exact = format!("{} {operator} {literal}", self.comparable(column));
        let time =
            literal.trim_matches('\'').parse::<DateTime>().ok().filter(|time| (1971..9999).contains(&time.year()));
        let Some(time) = time.filter(|_| self.is_on_other_clock(column)) else { return exact };
        let bound = |operator, hours: i64| {
            format!(
                " AND {} {operator} '{}'",
                self.column(column),
                CursorValue::Civil(time.saturating_add(hours.hours()))
            )
        };
        let low = (!operator.starts_with('<')).then(|| bound(">=", -HOURS_BEHIND));
        let high = (!operator.starts_with('>')).then(|| bound("<=", HOURS_AHEAD));
        format!("({exact}{}{})", low.unwrap_or_default(), high.unwrap_or_default())
    }
}

/// The last number of a type such as `float(10,2)` or `timestamp(3)`.
pub fn decimals(column: &Column) -> Option<usize> {
    column.source.native.split_once(')')?.0.rsplit(['(', ',']).next()?.parse().ok()
}

pub fn base_type(column: &Column) -> &str {
    column.source.native.split(['(', ' ']).next().unwrap_or_default()
}
