//! `plan --egress`: every column that leaves production, and how.

use std::collections::BTreeMap;

use nightshift_core::own_columns::FILE_COLUMN;
use nightshift_core::source::shape::Shape;
use nightshift_core::spec::columns::Policy;
use nightshift_core::spec::load::LoadSpec;
use serde::Serialize;
use serde_json::json;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::local::LocalStack;
use crate::output;
use crate::source::try_connect;
use crate::stack::Stack;

const ALL_OTHERS: &str = "*";

#[derive(Serialize)]
struct Egress {
    source: String,
    source_table: String,
    from: String,
    policy: &'static str,
    table: String,
    column: String,
}

impl Egress {
    fn new(spec: &LoadSpec, from: &str, policy: Policy, column: &str) -> Self {
        let (source, source_table, table) = (spec.source.name.clone(), spec.from.to_string(), spec.table.to_string());
        Self { source, source_table, from: from.to_owned(), policy: policy.name(), table, column: column.to_owned() }
    }
}

pub async fn egress(global: &Global) -> anyhow::Result<()> {
    let folder = Folder::open(global)?;
    let has_stack = global.env.is_some() || LocalStack::running(global).is_ok();
    let states = if has_stack { Stack::open(global).await?.state.tables().await? } else { BTreeMap::new() };
    if !has_stack {
        eprintln!("No stack was asked, so columns that are stored but no longer read are not shown.");
    }
    let loaded = |spec: &LoadSpec| states.get(&spec.table).and_then(|state| state.loaded.as_ref());
    let mut egress = Vec::new();
    for source_spec in &folder.project.sources {
        let loads = folder.project.loads.iter().filter(|spec| spec.source == *source_spec);
        let Some(mut source) = try_connect(global, &folder, source_spec).await? else {
            if loads.clone().any(|spec| spec.columns.keep_others) {
                eprintln!(
                    "In `{}`, which was not reached, `{ALL_OTHERS}` stands for whatever other columns a table has.",
                    source_spec.name
                );
            }
            egress.extend(loads.flat_map(as_written));
            continue;
        };
        for spec in loads {
            let shape = Shape::resolve(spec, &source.describe_for(spec).await?.0, loaded(spec))?;
            egress.extend(
                shape
                    .columns
                    .iter()
                    .map(|column| Egress::new(spec, &column.source.name, column.policy, column.name.as_str())),
            );
        }
        source.close().await;
    }
    let mut stored = Vec::new();
    for spec in &folder.project.loads {
        let table = spec.table.to_string();
        let is_read = |column: &str| {
            egress.iter().any(|read| read.table == table && [column, ALL_OTHERS].contains(&read.column.as_str()))
        };
        let held = loaded(spec).into_iter().flat_map(|loaded| &loaded.columns).filter(|column| !column.is_emptied);
        let unread = held
            .filter(|column| column.name.as_str() != FILE_COLUMN && (column.retired || !is_read(column.name.as_str())));
        stored.extend(unread.map(|column| Egress::new(spec, &column.from, column.policy, column.name.as_str())));
    }
    if global.json {
        output::json(json!({ "egress": egress, "stored": stored }));
    } else {
        let row = |row: Egress| {
            vec![row.source, row.source_table, row.from, row.policy.into(), format!("{}.{}", row.table, row.column)]
        };
        output::table(
            &["source", "table", "column", "leaves as", "arrives in"],
            &egress.into_iter().map(row).collect::<Vec<_>>(),
        );
        if !stored.is_empty() {
            output::line("\nNo longer read, but still stored:");
            output::table(
                &["source", "table", "column", "left as", "is in"],
                &stored.into_iter().map(row).collect::<Vec<_>>(),
            );
        }
    }
    Ok(())
}

fn as_written(spec: &LoadSpec) -> impl Iterator<Item = Egress> {
    let listed =
        spec.columns.listed.iter().map(|column| Egress::new(spec, &column.from, column.policy, column.name.as_str()));
    listed.chain(spec.columns.keep_others.then(|| Egress::new(spec, ALL_OTHERS, Policy::Keep, ALL_OTHERS)))
}
