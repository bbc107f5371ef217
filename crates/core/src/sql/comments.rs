//! Descriptions, as the warehouse's comments.

use super::table::ExistingColumn;
use crate::name::{Ident, TableName, literal};
use crate::spec::description::Description;

/// `columns` are a table's. A late-binding view has none in the catalogue, and takes no comment on them.
pub fn statements(table: &TableName, description: &Description, columns: Option<&[ExistingColumn]>) -> Vec<String> {
    let comment = |on: String, text: &str| {
        format!("COMMENT ON {on} IS {}", if text.is_empty() { "NULL".into() } else { literal(text) })
    };
    let kind = if columns.is_some() { "TABLE" } else { "VIEW" };
    let own = description.table.iter().map(|text| comment(format!("{kind} {}", table.sql()), text));
    let of_column = |ExistingColumn { name, .. }: &ExistingColumn| {
        Some(comment(format!("COLUMN {}.{}", table.sql(), name.sql()), description.of_column(name)?))
    };
    own.chain(columns.into_iter().flatten().filter_map(of_column)).collect()
}

/// The columns that are described, and that the table lacks.
pub fn strays<'a>(description: &'a Description, columns: &[ExistingColumn]) -> Vec<&'a Ident> {
    let described = description.columns.iter().map(|(name, _)| name);
    described.filter(|name| !columns.iter().any(|column| column.name == **name)).collect()
}
