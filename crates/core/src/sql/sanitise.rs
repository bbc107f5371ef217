//! Puts values that were stored under an earlier policy under today's.
//!
//! The key for `hash` must not reach the warehouse, whose logs keep every statement. So a function fetches the distinct
//! values, and sends back only what becomes of each, under its number.

use super::copy::{Files, copy};
use super::drop_table;
use super::table::{ExistingColumn, as_text};
use crate::name::{Ident, TableName, listed, literal};
use crate::spec::columns::{Policy, REDACTED};
use crate::types::ColumnType;

/// What a function fetches at once.
pub(crate) const PAGE_BYTES: u64 = 4 << 20;
pub(crate) const BYTES_BESIDE_VALUE: u64 = 100;
/// Each takes a statement, whose id the workflow has to carry.
pub const MAX_PAGES: u64 = 2000;

/// Whether values under one policy can be put under the other.
pub fn can_follow(old: Policy, new: Policy) -> bool {
    old != new && (new == Policy::Redact || old == Policy::Keep)
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stale {
    pub stored: ExistingColumn,
    pub policy: Policy,
    pub column_type: ColumnType,
    /// Whether the source pads it, as PostgreSQL does `character(n)`.
    pub is_padded: bool,
    /// Nothing says what its policy was, so a value that has the form of today's is taken to be under it.
    pub is_of_unknown_policy: bool,
}

/// Copies rows into a table of their own, with their stale columns sanitised.
pub struct Sanitising {
    pub from: TableName,
    pub condition: String,
    /// Those to copy, as they are stored.
    pub columns: Vec<ExistingColumn>,
    pub stale: Vec<Stale>,
    pub into: TableName,
    pub values: TableName,
    pub outputs: TableName,
}

/// The columns once the stale ones are sanitised.
pub fn columns_after(columns: &[ExistingColumn], stale: &[Stale]) -> Vec<ExistingColumn> {
    let after = |column: &ExistingColumn| match stale.iter().find(|stale| stale.stored == *column) {
        Some(stale) => ExistingColumn::new(column.name.clone(), stale.column_type),
        None => column.clone(),
    };
    columns.iter().map(after).collect()
}

impl Sanitising {
    /// The stale columns whose values have to be fetched, each with its place among all.
    fn fetched(&self) -> impl Iterator<Item = (usize, &Stale)> {
        self.stale.iter().enumerate().filter(|(_, stale)| stale.policy != Policy::Redact)
    }

    /// Numbers the values and deals them into pages. Nothing if there are none to fetch.
    pub fn list_values(&self) -> Vec<String> {
        let distinct = |(place, stale): (usize, &Stale)| {
            let text = format!("CAST({} AS {})", as_text(&stale.stored, &stale.stored.name.sql()), ColumnType::TEXT);
            format!(
                "SELECT DISTINCT {place} AS place, {text} AS clear, OCTET_LENGTH({text}) AS width FROM {} WHERE {} IS NOT NULL AND {}",
                self.from.sql(),
                stale.stored.name.sql(),
                self.condition
            )
        };
        let all = self.fetched().map(distinct).collect::<Vec<_>>().join(" UNION ALL ");
        let order = "ORDER BY place, clear, width";
        let create = format!(
            "CREATE TABLE {} AS SELECT place, clear, width, ROW_NUMBER() OVER ({order}) AS number, \
             SUM(width + {BYTES_BESIDE_VALUE}) OVER ({order} ROWS UNBOUNDED PRECEDING) / {PAGE_BYTES} AS page FROM ({all}) AS stale",
            self.values.sql()
        );
        if all.is_empty() { Vec::new() } else { vec![drop_table(&self.values), create] }
    }

    pub fn count_pages(&self) -> String {
        format!("SELECT COALESCE(MAX(page) + 1, 0) FROM {}", self.values.sql())
    }

    /// Each value's number, its column's place among the stale ones, and its text.
    pub fn page(&self, page: u64) -> String {
        format!("SELECT number, place, clear FROM {} WHERE page = {page}", self.values.sql())
    }

    /// The header of the files that [`Sanitising::copy`] takes.
    pub fn output_names() -> [Ident; 2] {
        ["number", "sanitised"].map(Ident::fixed)
    }

    pub fn copy(&self, outputs_from: Option<&Files>) -> Vec<String> {
        let (values, outputs, names) = (self.values.sql(), self.outputs.sql(), Self::output_names());
        let value = |column: &ExistingColumn| {
            let name = column.name.sql();
            let Some((place, stale)) = self.stale.iter().enumerate().find(|(_, stale)| stale.stored == *column) else {
                return format!("t.{name}");
            };
            let value = match stale.policy {
                Policy::Redact => format!("CASE WHEN t.{name} IS NOT NULL THEN {} END", literal(REDACTED)),
                Policy::Keep | Policy::Hash | Policy::Mask => format!("o{place}.sanitised"),
            };
            format!("CAST({value} AS {}) AS {name}", stale.column_type)
        };
        let join = |(place, stale): (usize, &Stale)| {
            let text = as_text(&stale.stored, &format!("t.{}", stale.stored.name.sql()));
            format!(
                " LEFT JOIN {values} AS v{place} ON v{place}.place = {place} AND v{place}.clear = {text} AND v{place}.width = OCTET_LENGTH({text}) \
                 LEFT JOIN {outputs} AS o{place} ON o{place}.number = v{place}.number"
            )
        };
        let mut statements = vec![drop_table(&self.outputs), drop_table(&self.into)];
        statements.push(format!("CREATE TABLE {outputs} (number BIGINT, sanitised VARCHAR(64))"));
        statements.extend(outputs_from.map(|files| copy(&outputs, names.iter(), files)));
        statements.push(format!(
            "CREATE TABLE {} AS SELECT {} FROM (SELECT * FROM {} WHERE {}) AS t{}",
            self.into.sql(),
            listed(self.columns.iter().map(value)),
            self.from.sql(),
            self.condition,
            self.fetched().map(join).collect::<String>()
        ));
        statements
    }
}
