//! PostgreSQL's spelling, with `standard_conforming_strings` on.

use nightshift_core::cursor::CursorValue;
use nightshift_core::name::listed;
use nightshift_core::source::table::Column;
use nightshift_core::types::ColumnType;

use crate::changes::keys::KeyPiece;
use crate::database::dialect::Dialect;

pub struct PostgresDialect {
    pub is_in_utc: bool,
}

impl PostgresDialect {
    pub const IN_UTC: Self = Self { is_in_utc: true };
    pub const IN_SERVER_ZONE: Self = Self { is_in_utc: false };

    /// Whether the column is selected without its zone, as the time that it is in UTC.
    pub fn converts(&self, column: &Column) -> bool {
        !self.is_in_utc && column.source.natural == ColumnType::Timestamptz
    }

    fn in_utc(&self, column: &Column, value: String) -> String {
        if self.converts(column) { format!("({value} AT TIME ZONE INTERVAL '0')") } else { value }
    }
}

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
        if column.column_type == ColumnType::Super && column.source.native.ends_with("[]") {
            return format!("pg_catalog.to_json({})", self.column(column));
        }
        let cast = if column.source.native == "money" { "::numeric" } else { "" };
        self.in_utc(column, format!("{}{cast}", self.column(column)))
    }

    fn highest(&self, column: &Column) -> String {
        self.in_utc(column, format!("max({})", self.column(column)))
    }

    fn excerpt(&self, column: &str, characters: u32) -> String {
        format!("left({}::text, {characters})", self.name(column))
    }

    fn keys_at_once(&self, _: &[&Column]) -> usize {
        20_000
    }

    /// An array is one value to the parser and the planner, however many keys it has.
    fn has_key_among(&self, key: &[&Column], keys: &KeyPiece) -> String {
        let mut arrays = vec![String::new(); key.len()];
        for values in keys.iter() {
            for ((array, column), value) in arrays.iter_mut().zip(key).zip(values) {
                let value = String::from_utf8_lossy(value);
                array.push_str(if array.is_empty() { "{\"" } else { ",\"" });
                match column.source.natural {
                    ColumnType::Varbyte(_) => array.extend([r"\\x", &value]),
                    _ if value.contains(['\\', '"']) => {
                        array.push_str(&value.replace('\\', r"\\").replace('"', "\\\""))
                    }
                    _ => array.push_str(&value),
                }
                array.push('"');
            }
        }
        let typed =
            |(array, column): (String, &&Column)| format!("{}::{}[]", self.text(&(array + "}")), column.source.native);
        let (names, arrays) =
            (listed(key.iter().map(|column| self.column(column))), listed(arrays.into_iter().zip(key).map(typed)));
        if key.len() == 1 {
            format!("{names} = ANY ({arrays})")
        } else {
            format!("({names}) IN (SELECT * FROM unnest({arrays}))")
        }
    }

    fn at_or_after(&self, key: &[&Column], values: &[String]) -> String {
        format!("({}) >= ({})", listed(key.iter().map(|column| self.column(column))), values.join(", "))
    }
}
