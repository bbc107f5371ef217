//! What a project gives its templates to name.

use std::collections::BTreeMap;

use minijinja::Error;
use nightshift_core::name::{TableName, did_you_mean, listed};

use super::macros::Macros;
use super::values::{Relation, mistake};

#[derive(Clone)]
pub struct Names {
    pub environment: String,
    pub vars: BTreeMap<String, serde_json::Value>,
    pub macros: Macros,
    /// Models, marts and lookups, which `ref` prefers, and then source tables.
    pub tables: [Vec<TableName>; 2],
    /// By the names of the source and the table, in lower case.
    pub sources: BTreeMap<(String, String), Relation>,
}

impl From<&TableName> for Relation {
    fn from(table: &TableName) -> Self {
        Self(vec![table.schema.clone(), table.name.clone()])
    }
}

impl Names {
    /// A mart may read a table of its own name in another layer.
    pub fn table(&self, name: &str, this: &Relation) -> Result<Relation, Error> {
        let (lower, mut own) = (name.to_lowercase(), None);
        let is_meant = |table: &&TableName| lower.ends_with(table.name.as_str()) && table.answers_to(&lower);
        for tables in &self.tables {
            let (same, others): (Vec<_>, Vec<_>) =
                tables.iter().filter(is_meant).partition(|table| Relation::from(*table).0 == this.0);
            own = own.or(same.first().copied());
            match others[..] {
                [] => {}
                [only] => return Ok(only.into()),
                _ => return Err(mistake(format!("`{name}` could be any of {}. Give its schema too", listed(others)))),
            }
        }
        own.map(Relation::from).ok_or_else(|| {
            let hint = did_you_mean(name, self.tables.iter().flatten().map(|table| &table.name));
            mistake(format!("the project has no table `{name}`.{hint}"))
        })
    }

    pub fn source(&self, source: &str, table: &str) -> Result<Relation, Error> {
        self.sources.get(&(source.to_lowercase(), table.to_lowercase())).cloned().ok_or_else(|| {
            let hint = did_you_mean(
                &format!("{source}.{table}"),
                self.sources.keys().map(|(source, table)| format!("{source}.{table}")),
            );
            mistake(format!(
                "neither sources/{source}.yaml nor `external` in nightshift.yaml has `{source}.{table}`.{hint}"
            ))
        })
    }
}
