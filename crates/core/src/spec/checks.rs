//! What a table must pass before it is published, or before anything is built from it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use super::description::Description;
use super::query::Query;
use crate::name::{Ident, TableName, listed};
use crate::time::Length;

/// What a check's SQL calls the table, where a WITH clause of its own has taken the table's name.
pub const CHECKED: &str = "_nightshift_checked";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// The columns together.
    Unique(Vec<Ident>),
    NotNull(Vec<Ident>),
    AcceptedValues(Ident, Vec<String>),
    MinRows(u64),
    /// In hundredths of a percent of the last build's rows.
    MaxShrink(u64),
    /// It must return no rows. It names the table itself without a schema.
    Sql(Query),
    /// Each value that is not NULL is one of the parent's.
    Relationship {
        column: Ident,
        parent: TableName,
        parent_column: Ident,
    },
    /// The latest value is no older than this, by the run's logical time.
    Fresh(Ident, Length),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub rule: Rule,
    pub name: Option<String>,
    pub warns: bool,
    /// A condition. Other rows are not looked at.
    #[serde(default)]
    pub filter: Option<Query>,
}

/// What is said of a source table, and asked of it once it is loaded.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceChecks {
    pub table: TableName,
    pub description: Description,
    pub checks: Vec<Check>,
    /// The table itself, and the other source tables that its checks read.
    pub inputs: Vec<TableName>,
    pub is_volatile: bool,
}

/// Whether one of them can begin to fail while no row changes.
pub fn go_by_time(checks: &[Check]) -> bool {
    checks.iter().any(|check| matches!(check.rule, Rule::Fresh(..)))
}

impl Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.rule {
            Rule::Unique(columns) => write!(f, "unique ({})", listed(columns)),
            Rule::NotNull(columns) => write!(f, "not_null ({})", listed(columns)),
            Rule::AcceptedValues(column, _) => write!(f, "accepted_values ({column})"),
            Rule::MinRows(rows) => write!(f, "min_rows ({rows})"),
            Rule::MaxShrink(share) => write!(f, "max_shrink ({}%)", *share as f64 / 100.0),
            Rule::Sql(_) => write!(f, "sql"),
            Rule::Relationship { column, parent, parent_column } => {
                write!(f, "relationships ({column} to {parent}.{parent_column})")
            }
            Rule::Fresh(column, within) => write!(f, "fresh ({column} within {within})"),
        }?;
        self.filter.iter().try_for_each(|filter| write!(f, " where {filter}"))?;
        self.name.iter().try_for_each(|name| write!(f, " `{name}`"))
    }
}
