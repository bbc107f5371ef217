//! `sql`: one statement through the Data API, as the warehouse user.

use nightshift_core::derive::checks::Candidate;
use nightshift_core::state::table::TableState;
use nightshift_project::writes::writes_to;
use serde_json::{Map, json};

use crate::answers::{as_json, print};
use crate::arguments::Global;
use crate::output;
use crate::stack::Stack;
use crate::usage::Usage;

pub async fn sql(global: &Global, query: &str) -> anyhow::Result<()> {
    let stack = Stack::open(global).await?;
    let answer = stack.warehouse.query(query).await?;
    if answer.is_none() {
        for table in stack.state.tables().await?.keys().filter(|table| writes_to(query, table)) {
            stack.state.update_table(table, TableState::note_outside_change).await?;
        }
    }
    if answer.is_none() && !global.json {
        eprintln!("Done.");
        return Ok(());
    }
    let answer = answer.unwrap_or_default();
    if global.json {
        output::json(as_json(answer))
    } else {
        print(answer)
    }
    Ok(())
}

/// Runs the SELECT again, since a build that fails a check is not kept.
pub async fn failing(global: &Global, name: &str) -> anyhow::Result<()> {
    let stack = Stack::open(global).await?;
    let project = stack.current_project(global).await?;
    let table = project.find(name)?;
    let spec = project.derived(table).filter(|spec| !spec.checks.is_empty());
    let (spec, now) = (
        spec.ok_or_else(|| {
            Usage(format!("{table} is no model or mart with checks. {} runs a source table's", stack.command("test")))
        })?,
        jiff::Timestamp::now().to_zoned(project.timezone.clone()),
    );
    let select = super::show::fresh_select(spec, &now).await?.unwrap_or_else(|| {
        eprintln!("{table} is a rollup, so these are the rows that it has, and not those of a build that was refused.");
        format!("SELECT * FROM {}", table.sql())
    });
    let rows_before = stack.state.table(table).await?.built.and_then(|built| built.rows);
    let (candidate, mut failed) = (Candidate { table, select: &select, rows_before }, Map::new());
    for check in &spec.checks {
        let answer = stack.warehouse.query(&candidate.query(check, &now)).await?.unwrap_or_default();
        if !answer.rows.is_empty() {
            failed.insert(check.to_string(), as_json(answer.clone()));
            if !global.json {
                output::line(check);
                print(answer);
            }
        }
    }
    if global.json {
        output::json(json!({ "table": table, "failing": failed }));
    } else if failed.is_empty() {
        eprintln!("No check fails now.");
    }
    Ok(())
}
