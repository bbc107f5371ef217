//! Table definitions, and how a table follows its source.

use crate::failure::Result;
use crate::load::plan::{LoadPlan, Typed};
use crate::name::{Ident, TableName, quoted_list};
use crate::shape::{DELETED_AT, SNAPSHOT_ID, Shape};
use crate::source::drift::widest;
use crate::spec::{Distribution, Layout};
use crate::types::ColumnType;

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

/// What stands between a table and the definition that it should have.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Alteration {
    /// The table's present columns with wider types. Redshift can only get there by a rebuild.
    pub widened: Option<Definition>,
    pub additions: Vec<String>,
}

impl Definition {
    pub fn of(plan: &LoadPlan, shape: &Shape) -> Self {
        let mut columns: Vec<_> = plan.columns.iter().map(|(name, kind)| (name.clone(), kind.to_string())).collect();
        columns.extend(plan.carried.iter().map(|column| (column.name.clone(), column.type_sql.clone())));
        let mut key = shape.key_names();
        if plan.snapshot_id.is_some() {
            columns.push((Ident::fixed(SNAPSHOT_ID), ColumnType::BigInt.to_string()));
            key.extend((!key.is_empty()).then(|| Ident::fixed(SNAPSHOT_ID)));
        }
        if plan.has_marks {
            columns.push((Ident::fixed(DELETED_AT), ColumnType::Timestamptz.to_string()));
        }
        Self { columns, key, layout: shape.layout.clone() }
    }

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

    /// Fails if a column's type can neither stay nor widen.
    pub fn alteration(&self, table: &TableName, existing: &[ExistingColumn]) -> Result<Alteration> {
        let mut columns = Vec::new();
        let mut is_wider = false;
        for ExistingColumn { name, type_sql } in existing {
            let wanted =
                self.columns.iter().find(|(wanted, _)| wanted == name).and_then(|(_, type_sql)| type_sql.parse().ok());
            let type_sql = match (type_sql.parse::<ColumnType>(), wanted) {
                (Ok(present), Some(wanted)) => {
                    let widest = widest(table, name, present, wanted)?;
                    is_wider |= widest != present;
                    widest.to_string()
                }
                _ => type_sql.clone(),
            };
            columns.push((name.clone(), type_sql));
        }
        let missing = self.columns.iter().filter(|(name, _)| !existing.iter().any(|column| column.name == *name));
        let additions = missing
            .map(|(name, type_sql)| format!("ALTER TABLE {} ADD COLUMN {} {type_sql}", table.sql(), name.sql()))
            .collect();
        let widened = is_wider.then(|| Self { layout: self.layout_within(existing), columns, key: self.key.clone() });
        Ok(Alteration { widened, additions })
    }

    fn layout_within(&self, existing: &[ExistingColumn]) -> Layout {
        let exists = |name: &Ident| existing.iter().any(|column| column.name == *name);
        Layout {
            distribution: self
                .layout
                .distribution
                .clone()
                .filter(|style| !matches!(style, Distribution::Key(name) if !exists(name))),
            sort: self.layout.sort.as_ref().map(|names| names.iter().filter(|name| exists(name)).cloned().collect()),
        }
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
