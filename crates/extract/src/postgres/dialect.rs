//! PostgreSQL's spelling, with `standard_conforming_strings` on.

use nightshift_core::cursor::CursorValue;
use nightshift_core::shape::Column;
use nightshift_core::types::ColumnType;

use crate::dialect::Dialect;

pub struct PostgresDialect;

impl Dialect for PostgresDialect {
    fn name(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn text(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }

    /// A quoted literal takes the type and the collation of the column that it is compared with.
    fn value(&self, column: &Column, canonical: &str) -> String {
        match column.source.natural {
            ColumnType::Varbyte(_) => self.text(&format!(r"\x{canonical}")),
            _ => self.text(canonical),
        }
    }

    fn cursor_value(&self, value: CursorValue) -> String {
        value.sql()
    }

    fn output(&self, column: &Column) -> String {
        let cast = if column.source.native == "money" { "::numeric" } else { "" };
        format!("{}{cast}", self.column(column))
    }

    fn at_or_after(&self, names: &[String], values: &[String]) -> String {
        format!("({}) >= ({})", names.join(", "), values.join(", "))
    }
}
