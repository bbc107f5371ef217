//! Drafts the `tables:` of a source file, so that it is safe to run as it is.

mod alike;
mod cursor;
pub mod files;
mod names;
mod review;
mod values;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use nightshift_core::failure::{Kind, Result};
use nightshift_core::name::listed;
use nightshift_core::source::resolve::MAX_COLUMNS;
use nightshift_core::spec::columns::Policy;
use nightshift_core::spec::limits::MAX_TABLES;

use self::names::{Names, scalar};
use self::review::{Reviewed, Verdict};
use crate::database::{Database, Listed};

/// From here on, scanning the table every night is worth an index.
pub const LARGE_BYTES: u64 = 100 << 20;

pub async fn tables_yaml(database: &mut dyn Database) -> Result<String> {
    let mut all = database.list(None).await?;
    // MySQL's other databases are left out, unless they are the tenants beside this one or it has no tables.
    let own: BTreeSet<_> = all.iter().filter(|table| !table.is_incidental).map(|table| table.schema.clone()).collect();
    all.retain(|table| !table.is_incidental || (database.lists_other_databases() && !own.contains(&table.schema)));
    let globs = alike::globs(&all);
    let is_beside = |glob: &String| own.is_empty() || own.iter().any(|schema| globs.get(schema) == Some(glob));
    all.retain(|table| !table.is_incidental || globs.get(&table.schema).is_some_and(is_beside));
    // The largest stands for all of its glob, as it has the most values to review.
    all.sort_by_key(|table| globs.contains_key(&table.schema).then_some(Reverse(table.bytes)));
    let mut drafted = BTreeSet::new();
    all.retain(|table| globs.get(&table.schema).is_none_or(|glob| drafted.insert((glob, table.name.to_lowercase()))));
    all.sort_by_key(|table| !table.is_visible);
    let (mut tables, mut reviews, mut notes) = (Vec::new(), Vec::new(), Vec::new());
    for table in &all {
        let mut leave_out = |why: &str| notes.push(format!("  # {} is left out: {why}\n", scalar(&names::from(table))));
        if let Some(obstacle) = &table.obstacle {
            leave_out(obstacle);
        } else if table.is_view {
            leave_out("it stores no rows of its own. It can be added by hand");
        } else if tables.len() == MAX_TABLES {
            leave_out(&format!("a project loads at most {MAX_TABLES} tables"));
        } else {
            let source = database.describe(table).await?;
            if !(1..=MAX_COLUMNS).contains(&source.columns.len()) {
                leave_out(&format!("a table loads 1 to {MAX_COLUMNS} columns"));
                continue;
            }
            reviews.push(review::review(database, table, source).await?);
            tables.push(table);
        }
    }
    if tables.is_empty() {
        let advice = "Check the database in the source's secret, and grant the user SELECT";
        return Err(Kind::Source.because("the source has no table that this user can read").remedy(advice));
    }
    review::follow_references(&mut reviews, &database.references().await?);
    let mut yaml = "tables:\n".to_owned();
    for ((table, reviewed), name) in tables.iter().zip(&reviews).zip(Names::of_tables(&tables)) {
        let indexed = if table.bytes >= LARGE_BYTES { Some(database.indexed_columns(table).await?) } else { None };
        let has_columns = reviewed.verdicts.iter().any(|verdict| matches!(verdict, Verdict::Read(_)));
        let left_out = reviewed.left_out.or((!has_columns).then_some("none of its columns can leave unreviewed"));
        let (name, lines) =
            (scalar(&name), draft(&name, table, globs.get(&table.schema), reviewed, indexed.as_deref()));
        let margin = if left_out.is_some() { "  # " } else { "  " };
        yaml += &format!("{margin}{name}:{}\n", left_out.map(|why| format!("  # left out: {why}")).unwrap_or_default());
        yaml.extend(lines.iter().map(|line| format!("{margin}  {line}\n")));
    }
    Ok(yaml + &notes.concat())
}

/// `indexed` is given for a large table alone.
fn draft(
    name: &str,
    table: &Listed,
    glob: Option<&String>,
    reviewed: &Reviewed,
    indexed: Option<&[String]>,
) -> Vec<String> {
    let Reviewed { source, verdicts, .. } = reviewed;
    let column_names = Names::of_columns(source);
    let list = |positions: &[usize]| format!("[{}]", listed(positions.iter().map(|&at| scalar(&column_names[at]))));
    let is_read = |&at: &usize| matches!(verdicts[at], Verdict::Read(_));
    let is_kept = |&at: &usize| verdicts[at] == Verdict::Read(Policy::Keep);
    let position = |name: &String| source.columns.iter().position(|column| column.name == *name).filter(is_read);
    let key: Vec<_> = source.primary_key.iter().map(position).collect::<Option<_>>().unwrap_or_default();
    let cursor = Some(cursor::changed(source))
        .filter(|cursor| !key.is_empty() && cursor.iter().all(is_kept))
        .unwrap_or_default();

    let mut lines = Vec::new();
    if let Some(glob) = glob {
        let is_free = |name: &String| !column_names.contains(name);
        let column =
            (0..).map(|tries| format!("tenant{}", "_schema".repeat(tries))).take(column_names.len() + 1).find(is_free);
        lines.push(format!("from: {}", scalar(&names::from_each(glob, table))));
        lines.push(format!("schema_column: {}", column.unwrap_or_default()));
    } else if !table.is_visible || name != table.name {
        lines.push(format!("from: {}", scalar(&names::from(table))));
    }
    lines.push(if key.is_empty() { "mode: replace  # no primary key".into() } else { format!("key: {}", list(&key)) });
    if !cursor.is_empty() {
        lines.push(format!("cursor: {}", list(&cursor)));
    } else if let Some(created) = cursor::created(source).filter(|at| key.is_empty() && is_kept(at)) {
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
    // Always an allow-list, so that a new column stays behind until it is reviewed.
    lines.push("columns:".to_owned());
    for ((column, name), verdict) in source.columns.iter().zip(&column_names).zip(verdicts) {
        let entry = |policy: Policy| match (scalar(&column.name), policy.name()) {
            (from, policy) if *name == column.name.to_lowercase() => format!("{from}: {policy}"),
            (from, policy) => format!("{}: {{from: {from}, policy: {policy}}}", scalar(name)),
        };
        lines.push(match verdict {
            Verdict::Read(policy) => format!("  {}", entry(*policy)),
            Verdict::LeftOut(why) => format!("  # {}  # left out: {why}", entry(Policy::Keep)),
        });
    }
    lines
}
