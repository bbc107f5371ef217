//! Finds the table that each tenant has.

use std::collections::BTreeMap;

use nightshift_core::failure::{Kind, Result};
use nightshift_core::reconcile::positions::MAX_TENANTS;
use nightshift_core::source::table::{SourceTable, find_by_name};
use nightshift_core::source::union;
use nightshift_core::spec::load::Relation;

use super::{Database, Listed};

const SYSTEM_SCHEMAS: [&str; 5] = ["information_schema", "mysql", "performance_schema", "pg_catalog", "sys"];

/// One table for each schema that the glob in `from` matches, by the schemas' names.
pub fn matching<'a>(tables: &'a [Listed], from: &Relation) -> Vec<&'a Listed> {
    let glob = from.schema.as_deref().filter(|schema| union::is_glob(schema));
    let Some(glob) = glob.and_then(|glob| union::matcher(glob).ok()) else { return Vec::new() };
    let mut by_schema = BTreeMap::<_, Vec<_>>::new();
    for table in
        tables.iter().filter(|table| glob.is_match(&table.schema) && !SYSTEM_SCHEMAS.contains(&table.schema.as_str()))
    {
        by_schema.entry(&table.schema).or_default().push(table);
    }
    by_schema.values().filter_map(|tables| find_by_name(tables, &from.name, |table| &table.name).copied()).collect()
}

/// Each tenant's table, and each one's bytes.
pub async fn describe(database: &mut dyn Database, from: &Relation) -> Result<(Vec<SourceTable>, Vec<u64>)> {
    let alike = database.list(Some(&[&from.name])).await?;
    let (found, mut tables) = (matching(&alike, from), Vec::new());
    if found.len() > MAX_TENANTS {
        return Err(Kind::Project
            .because(format!("`{from}` matches {} schemas, and a table takes {MAX_TENANTS}", found.len()))
            .remedy("Split them between tables, with a narrower glob for each"));
    }
    for table in &found {
        tables.push(database.describe(table).await.map_err(|failure| failure.within(table.relation()))?);
    }
    Ok((tables, found.iter().map(|table| table.bytes).collect()))
}
