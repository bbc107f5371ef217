//! Redshift SQL, as values. Something else runs it.
//!
//! Only what AWS documents is relied on. Where a behaviour is unconfirmed, the SQL is written to
//! be right either way.

pub mod catalog;
pub mod comments;
pub mod copies;
pub mod copy;
pub mod grants;
pub mod publish;
pub mod sanitise;
pub mod table;
pub mod unload;
pub mod versions;
pub mod views;

use crate::cursor::CursorValue;
use crate::failure::{Failure, Kind, Result};
use crate::name::{Ident, TableName, listed, literal};
use crate::types::ColumnType;

/// A result row, with every value as text.
pub type Row = Vec<Option<String>>;

pub const MAX_STATEMENTS: usize = 40;
/// The Data API's limit, by most editions of AWS's guide. They do not say whether it is on a statement or on a batch.
pub const SAFE_SQL_BYTES: usize = 100_000;
/// The same by one edition. Only a user's own SQL, and the updates of a very wide table, go beyond the first.
pub const MAX_SQL_BYTES: usize = 200_000;
/// Room for what the ledger adds to a transaction.
pub const LEDGER_BYTES: usize = 3000;
const LEDGER_STATEMENTS: usize = 3;

pub fn fits_in_commit<'a>(statements: impl Iterator<Item = &'a String> + Clone) -> bool {
    statements.clone().count() + LEDGER_STATEMENTS <= MAX_STATEMENTS
        && statements.map(String::len).sum::<usize>() + LEDGER_BYTES <= SAFE_SQL_BYTES
}

/// As few commits as will hold the groups, none of which is split.
pub fn into_commits(groups: impl IntoIterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let mut commits: Vec<Vec<String>> = Vec::new();
    for group in groups.into_iter().filter(|group| !group.is_empty()) {
        match commits.last_mut().filter(|last| fits_in_commit(last.iter().chain(&group))) {
            Some(last) => last.extend(group),
            None => commits.push(group),
        }
    }
    commits
}

/// Each statement as a group of its own.
pub fn singly(statements: Vec<String>) -> impl Iterator<Item = Vec<String>> {
    statements.into_iter().map(|statement| vec![statement])
}

/// `left."a" = right."a" AND ...`, with trailing spaces counting.
pub(crate) fn same_key(left: &str, right: &str, key: &[(Ident, ColumnType)]) -> String {
    let equal = key.iter().map(|(name, kind)| {
        let [left, right] = [left, right].map(|of| format!("{of}.{}", name.sql()));
        is_equal(&left, &right, *kind)
    });
    equal.collect::<Vec<_>>().join(" AND ")
}

pub(crate) fn is_equal(left: &str, right: &str, kind: ColumnType) -> String {
    let length =
        if kind.is_text() { format!(" AND OCTET_LENGTH({left}) = OCTET_LENGTH({right})") } else { String::new() };
    format!("{left} = {right}{length}")
}

/// `=` alone would miss a change of trailing spaces, or of a zero's sign.
pub(crate) fn is_same(left: &str, right: &str, kind: ColumnType) -> String {
    if kind == ColumnType::Super {
        return format!("({} = {} OR {left} IS NULL AND {right} IS NULL)", serialized(left), serialized(right));
    }
    let exactly = if kind.is_text() {
        format!(" AND OCTET_LENGTH({left}) = OCTET_LENGTH({right})")
    } else if kind.is_float() {
        format!(" AND ({left} <> 0 OR CAST({left} AS VARCHAR(40)) = CAST({right} AS VARCHAR(40)))")
    } else {
        String::new()
    };
    format!("({left} = {right}{exactly} OR {left} IS NULL AND {right} IS NULL)")
}

/// What to group by, so that rows which [`is_same`] tells apart stay apart.
pub(crate) fn exactly(columns: &[(Ident, ColumnType)]) -> String {
    listed_with(columns, |(name, kind)| match name.sql() {
        name if kind.is_text() => format!("{name}, OCTET_LENGTH({name})"),
        name if kind.is_float() => format!("{name}, CASE WHEN {name} = 0 THEN CAST({name} AS VARCHAR(40)) END"),
        name if *kind == ColumnType::Super => serialized(&name),
        name => name,
    })
}

/// A SUPER value's JSON. `=` would ignore trailing spaces in it, and a VARCHAR would not hold it all.
pub(crate) fn serialized(value: &str) -> String {
    format!("JSON_SERIALIZE_TO_VARBYTE({value})")
}

pub(crate) fn listed_with<T>(items: &[T], each: impl Fn(&T) -> String) -> String {
    listed(items.iter().map(each))
}

/// Lets Redshift Spectrum read the lake's catalog.
pub fn create_external_schema(schema: &Ident, database: &str, role: &str) -> String {
    let (schema, database, role) = (schema.sql(), literal(database), literal(role));
    format!("CREATE EXTERNAL SCHEMA IF NOT EXISTS {schema} FROM DATA CATALOG DATABASE {database} IAM_ROLE {role}")
}

/// The count in a result's first row.
pub fn number(rows: &[Row], position: usize) -> Result<u64> {
    parsed(rows.first().ok_or_else(|| unreadable("no row", "a count"))?, position)
}

/// A number that the warehouse has worked out. It is never taken for 0 if it is missing.
pub fn parsed<T: std::str::FromStr>(row: &Row, position: usize) -> Result<T> {
    text(row, position).parse().map_err(|_| unreadable(&format!("{:?}", text(row, position)), "a count"))
}

/// A time or an id in a result's first row. Nothing for NULL.
pub fn cursor_value(rows: &[Row], position: usize, kind: ColumnType) -> Result<Option<CursorValue>> {
    let value = rows.first().and_then(|row| row.get(position)).ok_or_else(|| unreadable("no row", "a time"))?;
    let parse =
        |text: &String| CursorValue::parse(kind, text).ok_or_else(|| unreadable(&format!("{text:?}"), "a time"));
    value.as_ref().map(parse).transpose()
}

fn unreadable(found: &str, wanted: &str) -> Failure {
    Kind::Service.because(format!("the warehouse gave {found} where {wanted} was due, so the step went no further"))
}

/// 1 or 0, also where the condition is NULL.
pub fn flag(condition: &str) -> String {
    format!("CASE WHEN {condition} THEN 1 ELSE 0 END")
}

pub fn count_rows(table: &TableName) -> String {
    format!("SELECT COUNT(*) FROM {}", table.sql())
}

pub fn drop_table(table: &TableName) -> String {
    format!("DROP TABLE IF EXISTS {}", table.sql())
}

/// The text of one value of a row, empty for NULL.
pub fn text(row: &Row, position: usize) -> &str {
    row.get(position).and_then(Option::as_deref).unwrap_or_default()
}
