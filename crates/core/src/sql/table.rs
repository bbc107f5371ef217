//! Tables and their columns, as they are created and as the catalogue has them.

use crate::name::{Ident, TableName, quoted_list};
use crate::spec::layout::{Distribution, Layout};
use crate::types::{ColumnType, Typed};

/// A column of a table that exists. Its type is as the catalogue spells it.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ExistingColumn {
    pub name: Ident,
    #[serde(rename = "type")]
    pub type_sql: String,
}

impl ExistingColumn {
    pub fn new(name: Ident, column_type: ColumnType) -> Self {
        Self { name, type_sql: column_type.to_string() }
    }

    pub fn declaration(&self) -> String {
        format!("{} {}", self.name.sql(), self.type_sql)
    }

    /// Whether it is this column, in a type that holds the other or that the other holds.
    pub fn compares_with(&self, (name, other): &Typed) -> bool {
        self.name == *name && self.kind().is_some_and(|own| own.holds(*other) || other.holds(own))
    }

    /// Nothing for a type that Nightshift does not create itself.
    pub fn kind(&self) -> Option<ColumnType> {
        self.type_sql.parse().ok()
    }
}

/// A value of this column as the text that it was loaded from. Redshift has no such cast for some types.
pub fn as_text(column: &ExistingColumn, value: &str) -> String {
    match column.kind() {
        Some(ColumnType::Varchar(_)) => value.to_owned(),
        Some(ColumnType::Boolean) => format!("CASE WHEN {value} THEN 'true' WHEN NOT {value} THEN 'false' END"),
        Some(ColumnType::Varbyte(_)) => format!("TO_HEX({value})"),
        Some(ColumnType::Super) => format!("CASE WHEN {value} IS NOT NULL THEN JSON_SERIALIZE({value}) END"),
        _ => format!("CAST({value} AS {})", ColumnType::TEXT),
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Definition {
    /// Each column's name and type.
    pub columns: Vec<(Ident, String)>,
    pub key: Vec<Ident>,
    pub layout: Layout,
}

impl Definition {
    /// Only the key is NOT NULL, since Redshift cannot drop the constraint when a source does.
    pub fn create(&self, table: &TableName) -> String {
        let column = |(name, type_sql): &(Ident, String)| {
            format!("{} {type_sql}{}", name.sql(), if self.key.contains(name) { " NOT NULL" } else { "" })
        };
        let key = (!self.key.is_empty()).then(|| format!("PRIMARY KEY ({})", quoted_list(&self.key)));
        let elements: Vec<_> = self.columns.iter().map(column).chain(key).collect();
        format!("CREATE TABLE {} ({}){}", table.sql(), elements.join(", "), attributes(&self.layout))
    }

    pub fn copy_rows(&self, from: &TableName, to: &TableName) -> String {
        let names = quoted_list(self.columns.iter().map(|(name, _)| name));
        format!("INSERT INTO {} ({names}) SELECT {names} FROM {}", to.sql(), from.sql())
    }
}

/// The clauses that follow a table's columns, with a leading space.
pub fn attributes(layout: &Layout) -> String {
    let distribution = match &layout.distribution {
        None | Some(Distribution::Auto) => String::new(),
        Some(Distribution::Even) => " DISTSTYLE EVEN".into(),
        Some(Distribution::All) => " DISTSTYLE ALL".into(),
        Some(Distribution::Key(column)) => format!(" DISTSTYLE KEY DISTKEY ({})", column.sql()),
    };
    match layout.sort.as_deref() {
        None | Some([]) => distribution,
        Some(columns) => format!("{distribution} SORTKEY ({})", quoted_list(columns)),
    }
}
