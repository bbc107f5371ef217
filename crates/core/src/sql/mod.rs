//! Redshift SQL, as values. Something else runs it.
//!
//! Only what AWS documents is relied on. Where a behaviour is unconfirmed, the SQL is written to
//! be right either way.

pub mod catalog;
pub mod ledger;
pub mod merge;
pub mod publish;
pub mod staging;
pub mod table;

/// A result row, with every value as text.
pub type Row = Vec<Option<String>>;

/// `left."a" = right."a" AND ...`
fn join_on<'a>(left: &str, right: &str, columns: impl IntoIterator<Item = &'a crate::name::Ident>) -> String {
    let equal = columns.into_iter().map(|column| format!("{left}.{0} = {right}.{0}", column.sql()));
    equal.collect::<Vec<_>>().join(" AND ")
}

pub fn count_rows(table: &crate::name::TableName) -> String {
    format!("SELECT COUNT(*) FROM {}", table.sql())
}

pub fn drop_table(table: &crate::name::TableName) -> String {
    format!("DROP TABLE IF EXISTS {}", table.sql())
}

/// The text of one value of a row, empty for NULL.
pub fn text(row: &Row, position: usize) -> &str {
    row.get(position).and_then(Option::as_deref).unwrap_or_default()
}
