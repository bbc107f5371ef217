//! The catalog: each table with its columns, its checks and its neighbours.

use std::collections::BTreeMap;

use minijinja::context;
use nightshift_core::name::{Ident, TableName};
use nightshift_core::spec::checks::Check;
use nightshift_core::spec::description::Description;
use nightshift_core::spec::project::Project;
use nightshift_core::sql::table::ExistingColumn;
use serde::Serialize;

use super::lineage::{self, Lineage};

/// Up to so many tables can be taken in as one drawing.
const MAX_DRAWN_TOGETHER: usize = 40;

#[derive(Serialize)]
struct Entry {
    id: String,
    name: String,
    schema: String,
    kind: String,
    file: String,
    tags: Vec<String>,
    description: Option<String>,
    columns: Vec<Column>,
    checks: Vec<String>,
    sql: Option<String>,
    lineage: Option<Lineage>,
    /// How many tables it is built from, and feeds, at any distance.
    reach: [usize; 2],
}

#[derive(Serialize)]
struct Column {
    name: String,
    kind: String,
    description: String,
}

/// `columns` has those of the tables that the warehouse has.
pub fn page(
    project: &Project,
    environment: &str,
    columns: &BTreeMap<TableName, Vec<ExistingColumn>>,
) -> anyhow::Result<String> {
    let ids: BTreeMap<_, _> =
        project.tables().enumerate().map(|(number, table)| (table, format!("t{number}"))).collect();
    let inputs = |table: &TableName| project.derived(table).map_or(&[][..], |spec| &spec.inputs);
    let drawn = |name, class, inputs| lineage::Table { name, inputs, class, link: ids.get(name).cloned() };
    let mut entries = Vec::new();
    for table in project.tables() {
        let (derived, of_source) =
            (project.derived(table), project.source_checks.iter().find(|own| own.table == *table));
        let said = derived
            .map(|spec| (&spec.description, &spec.checks))
            .or(of_source.map(|own| (&own.description, &own.checks)));
        let (description, checks) =
            said.map(|(description, checks)| (description.clone(), checks.clone())).unwrap_or_default();
        let readers = project.derived.iter().filter(|spec| spec.inputs.contains(table));
        let around: Vec<_> = (inputs(table).iter().map(|input| drawn(input, "", &[][..])))
            .chain([drawn(table, "own", inputs(table))])
            .chain(readers.map(|spec| drawn(&spec.table, "", std::slice::from_ref(table))))
            .collect();
        let (labels, alone) = (project.labels.get(table).cloned().unwrap_or_default(), [table.clone()].into());
        let load = project.loads.iter().find(|spec| spec.table == *table);
        entries.push(Entry {
            id: ids[table].clone(),
            name: table.name.to_string(),
            schema: table.schema.to_string(),
            kind: load
                .map(|spec| format!("loaded from {} in {}", spec.from, spec.source.name))
                .or(derived.map(|spec| spec.body.kind().into()))
                .unwrap_or_default(),
            file: labels.file,
            tags: labels.tags,
            columns: described(columns.get(table), &description),
            description: description.table,
            checks: checks.iter().map(worded).collect(),
            sql: derived.and_then(|spec| spec.body.select()).map(|query| query.to_string().trim().to_owned()),
            lineage: (around.len() > 1).then(|| lineage::lineage(&around)),
            reach: [project.with_inputs(&alone), project.with_dependents(&alone)].map(|tables| tables.len() - 1),
        });
    }
    let layer = |entry: &Entry| {
        [&project.schemas.mart, &project.schemas.model]
            .iter()
            .position(|schema| schema.as_str() == entry.schema)
            .unwrap_or(2)
    };
    entries.sort_by_cached_key(|entry| (layer(entry), entry.name.clone()));
    let all: Vec<_> = project.tables().map(|table| drawn(table, "", inputs(table))).collect();
    let values = context! {
        title => format!("{} ({environment})", project.name),
        tables => entries,
        lineage => (all.len() <= MAX_DRAWN_TOGETHER).then(|| lineage::lineage(&all)),
        nonce => uuid::Uuid::new_v4().simple().to_string(),
    };
    Ok(super::templates()?.get_template("catalog.html")?.render(values)?)
}

fn worded(check: &Check) -> String {
    if check.warns { format!("{check}, as a warning") } else { check.to_string() }
}

/// Where the table is not built, only the columns that are described.
fn described(built: Option<&Vec<ExistingColumn>>, description: &Description) -> Vec<Column> {
    let column = |name: &Ident, kind: &str| Column {
        name: name.to_string(),
        kind: kind.to_lowercase(),
        description: description.of_column(name).unwrap_or_default().to_owned(),
    };
    match built {
        Some(built) => built
            .iter()
            .map(|own| column(&own.name, &own.kind().map_or_else(|| own.type_sql.clone(), |kind| kind.to_string())))
            .collect(),
        None => description.columns.iter().map(|(name, _)| column(name, "")).collect(),
    }
}
