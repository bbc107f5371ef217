//! `catalog`: writes the page about all tables.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::failure::Failure;
use nightshift_core::name::TableName;
use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::spec::project::Project;
use nightshift_core::sql::catalog;
use nightshift_core::sql::table::ExistingColumn;
use serde_json::json;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::local::LocalStack;
use crate::stack::Stack;
use crate::usage::Usage;
use crate::{output, page};

const QUERIES_AT_ONCE: usize = 8;

pub async fn catalog(global: &Global, to: &Path) -> anyhow::Result<()> {
    let environment = global.env.as_deref().unwrap_or(LOCAL_ENVIRONMENT);
    let (project, columns) = if environment == LOCAL_ENVIRONMENT && LocalStack::running(global).is_err() {
        eprintln!("note: the local stack is not running, so the page has only the columns that are described");
        (Folder::open(global)?.project, BTreeMap::new())
    } else {
        let stack = Stack::open(global).await?;
        let project = stack.current_project(global).await?;
        let columns = columns(&stack, &project).await?;
        (project, columns)
    };
    std::fs::write(to, page::catalog::page(&project, environment, &columns)?)
        .with_context(|| Usage(format!("cannot write {}", to.display())))?;
    if global.json {
        output::json(json!({ "file": to, "tables": project.tables().count() }));
    } else {
        output::line(to.display());
    }
    Ok(())
}

async fn columns(stack: &Stack, project: &Project) -> anyhow::Result<BTreeMap<TableName, Vec<ExistingColumn>>> {
    let states = stack.state.tables().await?;
    let ask = async |spec: &DerivedSpec| {
        let query =
            if matches!(spec.body, Body::View(_)) { catalog::view_columns_query } else { catalog::columns_query };
        let rows = stack.warehouse.query(&query(&spec.table)).await?.unwrap_or_default().rows;
        Ok::<_, Failure>((spec.table.clone(), catalog::columns(&rows)))
    };
    let built =
        project.derived.iter().filter(|spec| states.get(&spec.table).is_some_and(|state| state.built.is_some()));
    let mut columns: BTreeMap<_, _> = stream::iter(built).map(ask).buffered(QUERIES_AT_ONCE).try_collect().await?;
    columns.extend(states.iter().filter_map(|(table, state)| Some((table.clone(), state.loaded.as_ref()?.held()))));
    columns.retain(|_, columns| !columns.is_empty());
    Ok(columns)
}
