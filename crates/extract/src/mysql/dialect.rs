//! MySQL's spelling, with backslash escapes on and the session in UTC.

use nightshift_core::cursor::CursorValue;
use nightshift_core::shape::Column;
use nightshift_core::types::ColumnType;

use crate::dialect::Dialect;

pub struct MysqlDialect;

impl Dialect for MysqlDialect {
    fn name(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn text(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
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
            _ => name,
        }
    }

    /// Spelt out, because MySQL scans no index range for a comparison of rows.
    fn at_or_after(&self, names: &[String], values: &[String]) -> String {
        let parts = names.iter().zip(values).rev();
        parts.fold(String::new(), |later, (name, value)| match later.as_str() {
            "" => format!("{name} >= {value}"),
            _ => format!("({name} > {value} OR ({name} = {value} AND {later}))"),
        })
    }
}

fn base_type(column: &Column) -> &str {
    column.source.native.split(['(', ' ']).next().unwrap_or_default()
}
