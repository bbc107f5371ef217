//! The SQL that finds a subject's rows without naming the subject.

use crate::name::{Ident, TableName, listed, literal};
use crate::sql::drop_table;
use crate::sql::sanitise::{BYTES_BESIDE_VALUE, PAGE_BYTES};
use crate::sql::table::{ExistingColumn, as_text};
use crate::types::ColumnType;

/// Keeps a statement short. A subject has a few spellings, but a restore may meet any number of subjects.
const NUMBERS_PER_STATEMENT: usize = 5000;
const MATCHED: &str = "is_matched";

pub struct Search<'a> {
    pub table: &'a TableName,
    pub columns: Vec<ExistingColumn>,
    pub tenant_column: Option<&'a Ident>,
    /// Where the distinct values are numbered.
    pub values: TableName,
}

impl Search<'_> {
    /// Each column with its place, and the SQL of a row's tenant and of its value as text.
    fn labelled(&self) -> impl Iterator<Item = (&ExistingColumn, usize, String, String)> {
        let tenant = self.tenant_column.map_or_else(|| literal(""), |name| format!("COALESCE({}, '')", name.sql()));
        self.columns.iter().enumerate().map(move |(place, column)| {
            let text = format!("CAST({} AS {})", as_text(column, &column.name.sql()), ColumnType::TEXT);
            (column, place, format!("CAST({tenant} AS VARCHAR(256))"), text)
        })
    }

    /// Numbers the values and deals them into pages.
    pub fn list_values(&self) -> Vec<String> {
        let distinct = self.labelled().map(|(column, place, tenant, text)| {
            let (table, name) = (self.table.sql(), column.name.sql());
            format!("SELECT DISTINCT {place} AS place, {tenant} AS tenant, {text} AS clear FROM {table} WHERE {name} IS NOT NULL")
        });
        let (all, order) = (distinct.collect::<Vec<_>>().join(" UNION ALL "), "ORDER BY place, tenant, clear");
        let create = format!(
            "CREATE TABLE {} AS SELECT place, tenant, clear, 0 AS {MATCHED}, ROW_NUMBER() OVER ({order}) AS number, \
             SUM(OCTET_LENGTH(clear) + {BYTES_BESIDE_VALUE}) OVER ({order} ROWS UNBOUNDED PRECEDING) / {PAGE_BYTES} AS page \
             FROM ({all}) AS stored",
            self.values.sql()
        );
        vec![drop_table(&self.values), create]
    }

    pub fn count_pages(&self) -> String {
        format!("SELECT COALESCE(MAX(page) + 1, 0) FROM {}", self.values.sql())
    }

    /// Each value's number, its column's place, its tenant and its text.
    pub fn page(&self, page: u64) -> String {
        format!("SELECT number, place, tenant, clear FROM {} WHERE page = {page}", self.values.sql())
    }

    pub fn mark(&self, numbers: &[u64]) -> Vec<String> {
        let mark = |some| format!("UPDATE {} SET {MATCHED} = 1 WHERE number IN ({})", self.values.sql(), listed(some));
        numbers.chunks(NUMBERS_PER_STATEMENT).map(mark).collect()
    }

    /// The rows that have a marked value, to follow SELECT or DELETE.
    pub fn rows(&self) -> String {
        let is_marked = self.labelled().map(|(_, place, tenant, text)| {
            format!(
                "({tenant} || '/' || {text}) IN (SELECT tenant || '/' || clear FROM {} WHERE {MATCHED} = 1 AND place = {place})",
                self.values.sql()
            )
        });
        format!("FROM {} WHERE {}", self.table.sql(), is_marked.collect::<Vec<_>>().join(" OR "))
    }
}

/// Counts a column's values, and empties it.
pub fn purge(table: &TableName, column: &Ident) -> [String; 2] {
    let (table, column) = (table.sql(), column.sql());
    [
        format!("SELECT COUNT(*) FROM {table} WHERE {column} IS NOT NULL"),
        format!("UPDATE {table} SET {column} = NULL WHERE {column} IS NOT NULL"),
    ]
}
