//! Column definitions, and the CHECK constraints that carry what PostgreSQL has no place for.
//!
//! A byte width is a real check. A key or an encoding is a check that is always true and names its columns, so
//! that it enforces nothing, yet is validated, renamed, copied by LIKE and dropped with its table.

use uuid::Uuid;

use super::{
    cursor::{Cursor, quote_all},
    keys::{Key, Reference},
    lexer::quote_identifier,
    translate::{Catalogue, Translator},
    types::Type,
};
use crate::failure::{Failure, Result};

/// Followed by the width, an underscore and a unique suffix.
pub const WIDTH_CONSTRAINT: &str = "redshift_bytes_";

const SYSTEM_COLUMNS: &[&str] = &["oid", "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid"];
const ENCODINGS: &[&str] = &[
    "raw",
    "az64",
    "bytedict",
    "delta",
    "delta32k",
    "lzo",
    "mostly8",
    "mostly16",
    "mostly32",
    "runlength",
    "text255",
    "text32k",
    "zstd",
];
const ATTRIBUTES: &[&str] =
    &["not", "null", "encode", "distkey", "sortkey", "primary", "unique", "references", "check"];

pub struct Column<'a> {
    pub name: &'a str,
    pub data_type: Type,
    pub default: Option<String>,
    pub not_null: bool,
    encoding: Option<&'static str>,
    pub is_distkey: bool,
    pub is_sortkey: bool,
    pub keys: Vec<Key<'a>>,
}

impl<'a> Column<'a> {
    pub fn parse(cursor: &mut Cursor<'a>) -> Result<Self> {
        let mut column = Self {
            name: column_name(cursor)?,
            data_type: Type::of_column(cursor)?,
            default: None,
            not_null: false,
            encoding: None,
            is_distkey: false,
            is_sortkey: false,
            keys: Vec::new(),
        };
        while !cursor.is_done() && !cursor.at(",") {
            column.parse_attribute(cursor)?;
        }
        Ok(column)
    }

    fn parse_attribute(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        let start = *cursor;
        match cursor.identifier()? {
            "not" if cursor.eat("null") => self.not_null = true,
            "null" => self.not_null = false,
            "default" => {
                let after_first = cursor.0.iter().skip(1);
                let length = after_first.take_while(|token| !token.is_any(ATTRIBUTES) && !token.is(",")).count();
                let (value, rest) = cursor.0.split_at_checked(length + 1).ok_or_else(|| cursor.unexpected())?;
                self.default = Some(Translator::new(&Catalogue::default()).of_default(value, self.data_type)?);
                *cursor = Cursor(rest);
            }
            "encode" => self.encoding = Some(cursor.expect_any(ENCODINGS)?),
            "distkey" => self.is_distkey = true,
            "sortkey" => self.is_sortkey = true,
            "primary" if cursor.eat("key") => self.keys.push(Key::Primary(vec![self.name])),
            "unique" => self.keys.push(Key::Unique(vec![self.name])),
            "references" => self.keys.push(Key::Foreign(vec![self.name], Reference::parse(cursor)?)),
            "check" => return Err(Failure::not_in_redshift("a CHECK constraint")),
            "identity" | "generated" => return Err(Failure::unknown("an identity column")),
            _ => return Err(start.unexpected()),
        }
        Ok(())
    }

    pub fn to_sql(&self) -> String {
        let name = quote_identifier(self.name);
        let mut sql = format!("{name} {}", self.data_type.to_sql());
        if let Some(default) = &self.default {
            sql += &format!(" DEFAULT ({default})");
        }
        if self.not_null {
            sql += " NOT NULL";
        }
        if let Some(width) = self.data_type.byte_width() {
            let constraint = unique_name(&format!("{WIDTH_CONSTRAINT}{width}"));
            sql += &format!(" CONSTRAINT {constraint} CHECK (octet_length({name}) <= {width})");
        }
        if let Some(encoding) = self.encoding {
            sql += &format!(" {}", marker(&unique_name(&format!("redshift_encoding_{encoding}")), &[self.name]));
        }
        sql
    }
}

pub fn column_name<'a>(cursor: &mut Cursor<'a>) -> Result<&'a str> {
    let name = cursor.name()?;
    if SYSTEM_COLUMNS.contains(&name) {
        return Err(Failure::new(format!("column name \"{name}\" conflicts with a system column name")));
    }
    Ok(name)
}

/// A constraint that only records `columns`, in order, under `name`.
pub fn marker(name: &str, columns: &[&str]) -> String {
    format!("CONSTRAINT {name} CHECK (true OR ROW({}) IS NULL)", quote_all(columns))
}

pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:012x}", Uuid::new_v4().as_u128() >> 80)
}
