//! The queries that find the rows which fail a check.

use jiff::Zoned;

use crate::name::{TableName, counted, listed, literal, quoted_list};
use crate::spec::checks::{CHECKED, Check, Rule};
use crate::sql::{Row, text, versions};

const SAMPLE_ROWS: usize = 5;

/// The rows that are about to be published.
pub struct Candidate<'a> {
    /// Checks in SQL call them by its name, without the schema.
    pub table: &'a TableName,
    pub select: &'a str,
    /// How many the last build had.
    pub rows_before: Option<u64>,
}

impl Candidate<'_> {
    /// Gives a count and then some of the failing rows, or nothing if the check passes.
    pub fn query(&self, check: &Check, at: &Zoned) -> String {
        let all = self.table.name.sql();
        let name = match &check.filter {
            Some(filter) => format!("(SELECT * FROM {all} WHERE {}\n) AS {all}", filter.sql(at)),
            None => all.clone(),
        };
        let fewer_than = |least: u64| format!("SELECT COUNT(*) AS row_count FROM {name} HAVING COUNT(*) < {least}");
        let failing = match &check.rule {
            Rule::Unique(columns) => {
                let columns = quoted_list(columns);
                format!("SELECT {columns}, COUNT(*) AS times FROM {name} GROUP BY {columns} HAVING COUNT(*) > 1")
            }
            Rule::NotNull(columns) => {
                let nulls: Vec<_> = columns.iter().map(|column| format!("{} IS NULL", column.sql())).collect();
                format!("SELECT * FROM {name} WHERE {}", nulls.join(" OR "))
            }
            Rule::AcceptedValues(column, values) => format!(
                "SELECT {0}, COUNT(*) AS times FROM {name} WHERE {0} NOT IN ({1}) GROUP BY {0}",
                column.sql(),
                listed(values.iter().map(literal))
            ),
            Rule::MinRows(least) => fewer_than(*least),
            Rule::MaxShrink(share) => {
                let before = self.rows_before.unwrap_or(0);
                fewer_than(before - before.saturating_mul(*share) / 10_000)
            }
            Rule::Sql(query) => query.sql(at),
            Rule::Relationship { column, parent, parent_column } => {
                let parent = if parent == self.table { all.clone() } else { parent.sql() };
                format!(
                    "SELECT {all}.{0}, COUNT(*) AS times FROM {name} LEFT JOIN {parent} AS _parent ON _parent.{1} = {all}.{0} \
                     WHERE {all}.{0} IS NOT NULL AND _parent.{1} IS NULL GROUP BY {all}.{0}",
                    column.sql(),
                    parent_column.sql()
                )
            }
            Rule::Fresh(column, within) => {
                let latest = format!("MAX({})", column.sql());
                let is_old =
                    within.before(at).map(|since| format!(" OR {latest} < {}", versions::instant(since.timestamp())));
                format!("SELECT {latest} AS latest FROM {name} HAVING {latest} IS NULL{}", is_old.unwrap_or_default())
            }
        };
        let alias = match &check.rule {
            Rule::Sql(query) if query.mentions(CHECKED) => format!(", {CHECKED} AS (SELECT * FROM {all})"),
            _ => String::new(),
        };
        format!(
            "WITH {all} AS (\n{}\n){alias} SELECT COUNT(*) OVER () AS _failures, failing.* FROM (\n{failing}\n) AS failing LIMIT {SAMPLE_ROWS}",
            self.select
        )
    }

    /// What the answer to [`Candidate::query`] shows, if the check failed. It goes into alerts, so it has no value of a row.
    pub fn complaint(&self, check: &Check, names: &[String], rows: &[Row]) -> Option<String> {
        let first = rows.first()?;
        let (count, size) = (text(first, 0), || counted(text(first, 1), "row", "rows"));
        let rows_fail = counted(count, "row fails", "rows fail");
        Some(match check.rule {
            Rule::MinRows(_) => format!("{check}: it has {}", size()),
            Rule::MaxShrink(_) => format!("{check}: it has {}, down from {}", size(), self.rows_before.unwrap_or(0)),
            Rule::Fresh(..) => format!("{check}: it has no row so recent"),
            Rule::Unique(_) | Rule::AcceptedValues(..) | Rule::Relationship { .. } => {
                format!("{check}: {}", counted(count, "value fails", "values fail"))
            }
            Rule::NotNull(_) => format!("{check}: {rows_fail}"),
            Rule::Sql(_) => format!("{check}: {rows_fail}, with the columns {}", listed(names.iter().skip(1))),
        })
    }
}
