//! Compares the source with what was last loaded, and says what the difference calls for.

use serde::{Deserialize, Serialize};

use crate::failure::{Failure, Kind, Result};
use crate::name::{Ident, TableName, listed};
use crate::shape::{Column, Shape, SourceTable};
use crate::spec::{Deletes, LoadSpec, Mode, Policy};
use crate::types::ColumnType;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedColumn {
    pub name: Ident,
    pub from: String,
    #[serde(rename = "type")]
    pub column_type: ColumnType,
    pub policy: Policy,
    /// No longer read. Its old values stay in the warehouse.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub retired: bool,
}

/// What a warehouse table holds, as of its last committed batch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loaded {
    pub origin: String,
    pub mode: Mode,
    pub deletes: Deletes,
    pub key: Vec<Ident>,
    pub columns: Vec<LoadedColumn>,
    /// The name and type of every source column, read or not.
    pub seen: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// What the table holds once the batch commits.
    pub loaded: Loaded,
    /// Whether the warehouse table may have to be created or altered.
    pub alters_table: bool,
    /// Whether rows loaded earlier lack something, so that all rows must be read.
    pub refills: bool,
    /// The source's changes, in words.
    pub changes: Vec<String>,
}

impl Drift {
    /// Fails if following the change could lose data, or mix old values with new.
    pub fn since(before: Option<&Loaded>, spec: &LoadSpec, source: &SourceTable, shape: &Shape) -> Result<Self> {
        let mut loaded = Loaded {
            origin: spec.origin(),
            mode: spec.mode,
            deletes: spec.deletes,
            key: shape.key_names(),
            columns: shape.columns.iter().map(loaded_column).collect(),
            seen: source.columns.iter().map(|column| (column.name.clone(), column.native.clone())).collect(),
        };
        let Some(before) = before else {
            return Ok(Self { loaded, alters_table: true, refills: true, changes: Vec::new() });
        };
        let table = &spec.table;
        if before.key != loaded.key {
            return Err(needs_reload(
                table,
                &format!("its key changed from ({}) to ({})", listed(&before.key), listed(&loaded.key)),
            ));
        }
        if (before.mode == Mode::Snapshot) != (spec.mode == Mode::Snapshot) {
            return Err(needs_reload(table, "its mode changed to or from `snapshot`"));
        }
        let mut alters_table = spec.deletes == Deletes::Mark && before.deletes != Deletes::Mark;
        let mut refills = before.origin != loaded.origin;
        for column in &mut loaded.columns {
            let Some(old) = before.columns.iter().find(|old| old.name == column.name) else {
                (alters_table, refills) = (true, true);
                continue;
            };
            if old.policy != column.policy {
                let (name, from, to) = (&column.name, old.policy.name(), column.policy.name());
                return Err(needs_reload(
                    table,
                    &format!("the policy of column `{name}` changed from `{from}` to `{to}`"),
                ));
            }
            refills |= old.retired || old.from != column.from;
            column.column_type = widest(table, &column.name, old.column_type, column.column_type)?;
            alters_table |= column.column_type != old.column_type;
        }
        let retired = before.columns.iter().filter(|old| !shape.names().any(|name| *name == old.name));
        loaded.columns.extend(retired.map(|old| LoadedColumn { retired: true, ..old.clone() }));
        let changes = changes(before, &loaded, shape);
        Ok(Self { loaded, alters_table, refills, changes })
    }
}

fn loaded_column(column: &Column) -> LoadedColumn {
    let Column { name, source, column_type, policy } = column.clone();
    LoadedColumn { name, from: source.name, column_type, policy, retired: false }
}

/// The one of two types that holds the other.
pub fn widest(table: &TableName, column: &Ident, old: ColumnType, new: ColumnType) -> Result<ColumnType> {
    match (old.holds(new), new.holds(old)) {
        (true, _) => Ok(old),
        (_, true) => Ok(new),
        _ => Err(needs_reload(table, &format!("column `{column}` changed from {old} to {new}"))),
    }
}

pub fn needs_reload(table: &TableName, why: &str) -> Failure {
    Kind::Schema.because(format!("{why}. Nothing was changed. To read the table anew, run `nightshift reload {table}`"))
}

fn changes(before: &Loaded, now: &Loaded, shape: &Shape) -> Vec<String> {
    let type_in = |loaded: &'_ Loaded, name: &str| {
        loaded.seen.iter().find(|(seen, _)| seen == name).map(|(_, native)| native.clone())
    };
    let mut changes = Vec::new();
    for (name, native) in &now.seen {
        match type_in(before, name) {
            None if shape.columns.iter().any(|column| column.source.name == *name) => {
                changes.push(format!("source column `{name}` ({native}) is new, and is now loaded"));
            }
            None => changes
                .push(format!("source column `{name}` ({native}) is new, and stays behind as it is not in `columns:`")),
            Some(old) if old != *native => {
                changes.push(format!("source column `{name}` changed from {old} to {native}"))
            }
            Some(_) => {}
        }
    }
    let dropped = before.seen.iter().filter(|(name, _)| type_in(now, name).is_none());
    changes.extend(dropped.map(|(name, _)| format!("source column `{name}` was dropped; it stays in the warehouse")));
    changes
}
