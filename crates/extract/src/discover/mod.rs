//! Drafts the `tables:` of a source file from the catalogue. No row is read.

mod guess;
mod names;

use nightshift_core::failure::{Kind, Result};
use nightshift_core::name::listed;
use nightshift_core::project::MAX_TABLES;
use nightshift_core::shape::{MAX_COLUMNS, SourceTable};
use nightshift_core::spec::Policy;

use self::names::{Names, scalar};
use crate::database::{Database, Listed};

/// From here on, scanning the table every night is worth an index.
pub const LARGE_BYTES: u64 = 100 << 20;

pub async fn tables_yaml(database: &mut dyn Database) -> Result<String> {
    let mut tables = database.list(None).await?;
    tables.retain(|table| !table.is_incidental);
    // Tables that their bare name finds get to keep it.
    tables.sort_by_key(|table| !table.is_visible);
    let mut names = Names::for_tables();
    let (mut drafts, mut notes) = (Vec::new(), Vec::new());
    for table in &tables {
        let mut leave_out = |why: &str| notes.push(format!("  # {} is left out: {why}\n", scalar(&names::from(table))));
        if let Some(obstacle) = &table.obstacle {
            leave_out(obstacle);
        } else if table.is_view {
            leave_out("it stores no rows of its own. It can be added by hand");
        } else if drafts.len() == MAX_TABLES {
            leave_out(&format!("a project loads at most {MAX_TABLES} tables"));
        } else {
            let source = database.describe(table).await?;
            if !(1..=MAX_COLUMNS).contains(&source.columns.len()) {
                leave_out(&format!("a table loads 1 to {MAX_COLUMNS} columns"));
                continue;
            }
            let is_large = table.bytes >= LARGE_BYTES;
            let indexed = if is_large { Some(database.indexed_columns(table).await?) } else { None };
            drafts.push(draft(&mut names, table, &source, indexed.as_deref()));
        }
    }
    if drafts.is_empty() {
        let advice = "Check the database in the source's secret, and grant the user SELECT";
        return Err(Kind::Source.because(format!("the source has no table that this user can read. {advice}")));
    }
    Ok(format!("tables:\n{}{}", drafts.concat(), notes.concat()))
}

/// `indexed` is given for a large table alone.
fn draft(names: &mut Names, table: &Listed, source: &SourceTable, indexed: Option<&[String]>) -> String {
    let name = names.claim(&table.name, &format!("{}_{}", table.schema, table.name));
    let column_names = Names::of_columns(source);
    let list = |positions: &[usize]| format!("[{}]", listed(positions.iter().map(|&at| scalar(&column_names[at]))));
    let position = |name: &String| source.columns.iter().position(|column| column.name == *name);
    let key: Vec<_> = source.primary_key.iter().map(position).collect::<Option<_>>().unwrap_or_default();
    let cursor = if key.is_empty() { Vec::new() } else { guess::cursor(source) };

    let mut lines = Vec::new();
    if !table.is_visible || name != table.name {
        lines.push(format!("from: {}", scalar(&names::from(table))));
    }
    lines.push(if key.is_empty() { "mode: replace  # no primary key".into() } else { format!("key: {}", list(&key)) });
    if !cursor.is_empty() {
        lines.push(format!("cursor: {}", list(&cursor)));
    } else if let Some(created) = guess::created(source).filter(|_| key.is_empty()) {
        let cursor = list(&[created]);
        lines.push(format!("# Read whole. If its rows never change, use `mode: append` and `cursor: {cursor}`"));
    }
    if let Some(indexed) = indexed {
        let megabytes = table.bytes >> 20;
        let bare: Vec<_> = cursor.iter().copied().filter(|&at| !indexed.contains(&source.columns[at].name)).collect();
        if key.is_empty() {
            lines.push(format!("# warning: without a key or a cursor, every run reads all {megabytes} MB"));
        } else if !bare.is_empty() {
            lines.push(format!(
                "# warning: no index begins with {}, so each use of the cursor scans {megabytes} MB",
                list(&bare)
            ));
        }
    }
    lines.extend(columns(source, &column_names, &key));
    format!("  {}:\n{}", scalar(&name), lines.iter().map(|line| format!("    {line}\n")).collect::<String>())
}

/// A table with anything personal gets an allow-list, so that a new column stays behind until reviewed.
fn columns(source: &SourceTable, names: &[String], key: &[usize]) -> Vec<String> {
    let policy = |at: usize| match guess::policy(&source.relation.name, &source.columns[at]) {
        Policy::Mask | Policy::Redact if key.contains(&at) => Policy::Hash,
        policy => policy,
    };
    let is_personal = (0..names.len()).any(|at| policy(at) != Policy::Keep);
    let mut lines = vec!["columns:".to_owned()];
    for (at, (column, name)) in source.columns.iter().zip(names).enumerate() {
        let (policy, from) = (policy(at).name(), scalar(&column.name));
        if *name != column.name.to_lowercase() {
            lines.push(format!("  {}: {{from: {from}, policy: {policy}}}", scalar(name)));
        } else if is_personal {
            lines.push(format!("  {from}: {policy}"));
        }
    }
    match (is_personal, lines.len()) {
        (true, _) => lines,
        (false, 1) => vec!["columns: all".into()],
        (false, _) => [lines, vec!["  \"*\": keep".into()]].concat(),
    }
}
