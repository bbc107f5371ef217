//! `show`: a model's rows from the files as they now are. One query, which writes nothing.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{Timestamp, Zoned};
use nightshift_core::derive::edits;
use nightshift_core::name::{TableName, listed};
use nightshift_core::own_columns::{VALID_FROM, VALID_TO};
use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::sql::versions;
use nightshift_project::rewrite;

use crate::answers::{as_json, print};
use crate::arguments::Global;
use crate::folder::Folder;
use crate::stack::Stack;
use crate::{lookups, output};

pub async fn show(global: &Global, name: &str, limit: u32) -> anyhow::Result<()> {
    let (project, stack) = (Folder::open(global)?.project, Stack::open(global).await?);
    let (table, now) = (project.find(name)?, Timestamp::now().to_zoned(project.timezone.clone()));
    let edits = edits::of(&project, &stack.state.tables().await?);
    // The warehouse's own tables serve for all that the edits do not bear on.
    let outdated = project.with_dependents(&edits.into_keys().collect());
    let needed = project.with_inputs(&BTreeSet::from([table.clone()]));
    let is_inlined = |spec: &&DerivedSpec| match spec.body {
        Body::Lookup(_) if !outdated.contains(&spec.table) => false,
        _ => spec.table == *table || (needed.contains(&spec.table) && outdated.contains(&spec.table)),
    };
    let (mut aliases, mut parts) = (BTreeMap::<&TableName, String>::new(), Vec::new());
    for spec in project.derived.iter().filter(is_inlined) {
        let Some(sql) = fresh_select(spec, &now).await? else { continue };
        let inlined = rewrite::reading(&sql, |input| aliases.get(input).cloned());
        if inlined.is_none() && spec.inputs.iter().any(|input| aliases.contains_key(input)) {
            eprintln!("warning: {} cannot be parsed here, so it reads its inputs as they were last built", spec.file);
        }
        let alias = format!("_nightshift_{}", aliases.len());
        parts.push((alias.clone(), inlined.unwrap_or(sql)));
        aliases.insert(&spec.table, alias);
    }
    let own = parts
        .pop_if(|_| aliases.contains_key(table))
        .map_or_else(|| format!("SELECT * FROM {}", table.sql()), |(_, sql)| sql);
    let with = listed(parts.iter().map(|(alias, sql)| format!("{alias} AS (\n{sql}\n)")));
    let query = format!(
        "{}{with} SELECT * FROM (\n{own}\n) AS shown LIMIT {limit}",
        if with.is_empty() { "" } else { "WITH " }
    );
    let file = project.derived(table).map_or_else(|| table.to_string(), |spec| spec.file.clone());
    let answer = stack.warehouse.query(&query).await.map_err(|failure| failure.within(file))?.unwrap_or_default();
    if global.json {
        output::json(as_json(answer))
    } else {
        print(answer)
    }
    Ok(())
}

/// What a first build would give. Nothing for a rollup.
pub async fn fresh_select(spec: &DerivedSpec, now: &Zoned) -> anyhow::Result<Option<String>> {
    let select = spec.body.select().map(|query| query.sql(now));
    Ok(match &spec.body {
        Body::Lookup(lookup) => Some(lookups::select(&spec.file, lookup).await?),
        Body::History(_) => select.map(|select| {
            let begins = versions::instant(now.timestamp());
            format!("SELECT *, {begins} AS {VALID_FROM}, CAST(NULL AS TIMESTAMPTZ) AS {VALID_TO} FROM (\n{select}\n) AS versions")
        }),
        _ => select,
    })
}
