//! `status`: the runs that are going, and each table's state.

use std::process::ExitCode;

use jiff::Timestamp;
use nightshift_core::name::{TableName, listed};
use nightshift_core::run::history::Status;
use nightshift_core::state::ledger;
use nightshift_core::state::table::TableState;
use nightshift_core::time::Length;
use serde_json::json;

use crate::arguments::Global;
use crate::output;
use crate::run_report::Report;
use crate::stack::Stack;

pub async fn status(global: &Global, max_age: Option<Length>) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let mut records = stack.runs_going().await?;
    if records.is_empty() {
        records = stack.state.runs(&stack.project.name, 1).await?;
    }
    let mut runs = Vec::new();
    for record in records {
        runs.push(Report::of(&stack, record).await?);
    }
    let mut tables = stack.state.tables().await?;
    tables.retain(|table, state| {
        (table.schema.as_str() != ledger::SCHEMA && (state.left.is_none() || state.is_written()))
            || state.lock.is_some()
    });
    let (project, mut stale) = (stack.current_project(global).await, Vec::new());
    // Without --max-age, a half-edited model does not get in the way.
    let project = if max_age.is_some() { Some(project?) } else { project.ok() };
    let is_paused = |table: &TableName| project.as_ref().is_some_and(|project| project.is_paused(table));
    if let Some((max_age, project)) = max_age.zip(project.as_ref()) {
        let oldest = max_age
            .before(&Timestamp::now().to_zoned(project.timezone.clone()))
            .map_or(Timestamp::MIN, |time| time.timestamp());
        for table in project.tables().filter(|table| !is_paused(table)) {
            let succeeded = tables.entry(table.clone()).or_default().succeeded;
            stale.extend(succeeded.is_none_or(|time| time < oldest).then(|| table.clone()));
        }
    }
    let exit_code = if stale.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    let marks = |state: &TableState| {
        state
            .watermark
            .iter()
            .map(|(column, mark)| (column.to_string(), mark.map(|mark| mark.to_string())))
            .collect::<Vec<_>>()
    };
    if global.json {
        let describe = |(table, state): (_, &TableState)| {
            let watermark: serde_json::Map<_, _> =
                marks(state).into_iter().map(|(column, mark)| (column, json!(mark))).collect();
            let locked_by = state.lock.as_ref().map(|lock| &lock.run);
            json!({ "table": table, "locked_by": locked_by, "open_batch": state.open.is_some(), "watermark": watermark, "last_success": state.succeeded, "paused": is_paused(table) })
        };
        output::json(
            json!({ "runs": runs, "tables": tables.iter().map(describe).collect::<Vec<_>>(), "stale": stale }),
        );
        return Ok(exit_code);
    }
    let row = |(table, state): (_, &TableState)| {
        let step =
            runs.iter().flat_map(Report::all).find(|report| report.table == table && report.status == Status::Running);
        let step = step.and_then(|report| report.steps.last()).map_or("", |step| step.step.name());
        vec![
            format!("{table}{}", if is_paused(&table) { " (paused)" } else { "" }),
            state.succeeded.map(|time| output::time(time, &stack.project.timezone)).unwrap_or_default(),
            listed(
                marks(state)
                    .into_iter()
                    .map(|(column, mark)| format!("{column} {}", mark.as_deref().unwrap_or("none"))),
            ),
            state.lock.as_ref().map(|lock| format!("{} {step}", lock.run)).unwrap_or_default(),
            state.open.as_ref().map(|batch| format!("from run {}", batch.run)).unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = tables.iter().map(|(table, state)| row((table.clone(), state))).collect();
    output::table(&["table", "last success", "watermark", "locked by", "open batch"], &rows);
    if runs.is_empty() {
        output::line(stack.no_run_yet());
    }
    runs.iter().for_each(|run| output::line(run.summary(&stack)));
    if let Some(max_age) = max_age.filter(|_| !stale.is_empty()) {
        output::line(format_args!("No success in the last {max_age}: {}", listed(stale)));
    }
    Ok(exit_code)
}
