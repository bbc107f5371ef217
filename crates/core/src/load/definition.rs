//! The table that a load needs, and how an existing one is altered to fit it.

use super::plan::{LoadPlan, Stamping};
use crate::failure::Result;
use crate::name::{Ident, TableName};
use crate::own_columns::{DELETED_AT, LOADED_AT, SNAPSHOT_ID, VALID_FROM, VALID_TO};
use crate::source::drift::widest;
use crate::source::shape::Shape;
use crate::spec::layout::{Distribution, Layout};
use crate::sql::table::{Definition, ExistingColumn};
use crate::types::ColumnType;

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
        let versions = [VALID_FROM, VALID_TO].map(|name| (name, plan.versioning.is_some()));
        let times = [(DELETED_AT, plan.has_marks), (LOADED_AT, plan.stamping != Stamping::None)];
        for (name, _) in times.into_iter().chain(versions).filter(|(_, has)| *has) {
            columns.push((Ident::fixed(name), ColumnType::Timestamptz.to_string()));
        }
        key.extend(plan.versioning.as_ref().map(|_| Ident::fixed(VALID_FROM)));
        Self { columns, key, layout: shape.layout.clone() }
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
