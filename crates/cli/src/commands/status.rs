//! `status`: the runs that are going, and each table's state.

use std::collections::BTreeMap;
use std::process::ExitCode;

use jiff::Timestamp;
use nightshift_core::changes::health::{Health, Held};
use nightshift_core::changes::names::{lock_name, source_of};
use nightshift_core::name::{TableName, listed};
use nightshift_core::run::history::Status;
use nightshift_core::run::payload::RunInput;
use nightshift_core::run::plan::Plan;
use nightshift_core::run::source_tasks::logs_of;
use nightshift_core::spec::project::Project;
use nightshift_core::state::ledger;
use nightshift_core::state::table::TableState;
use nightshift_core::time::Length;
use serde::Serialize;
use serde_json::json;

use crate::arguments::Global;
use crate::run_report::Report;
use crate::stack::Stack;
use crate::{examine, output};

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
    let states = stack.state.tables().await?;
    let mut tables = states.clone();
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
    let logs = match &project {
        Some(project) => logs(global, &stack, project, &states).await?,
        None => Vec::new(),
    };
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
            json!({ "runs": runs, "tables": tables.iter().map(describe).collect::<Vec<_>>(), "stale": stale, "logs": logs }),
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
    for log in &logs {
        let read = log.read_until.map_or_else(
            || "has not been read".into(),
            |time| format!("was read at {}", output::time(time, &stack.project.timezone)),
        );
        let held = log.held.map(|held| format!("; {held}")).unwrap_or_default();
        output::line(format_args!("The log of `{}` {read}{held}.", log.source));
        log.warnings.iter().for_each(|warning| output::line(format_args!("warning: {warning}")));
    }
    if runs.is_empty() {
        output::line(stack.no_run_yet());
    }
    runs.iter().for_each(|run| output::line(run.summary(&stack)));
    if let Some(max_age) = max_age.filter(|_| !stale.is_empty()) {
        output::line(format_args!("No success in the last {max_age}: {}", listed(stale)));
    }
    Ok(exit_code)
}

#[derive(Serialize)]
struct LogStatus {
    source: String,
    read_until: Option<Timestamp>,
    /// As the source says now.
    held: Option<Held>,
    warnings: Vec<String>,
}

async fn logs(
    global: &Global,
    stack: &Stack,
    project: &Project,
    states: &BTreeMap<TableName, TableState>,
) -> anyhow::Result<Vec<LogStatus>> {
    let (now, mut logs) = (Timestamp::now(), Vec::new());
    let plan = Plan::new(project, &RunInput::default(), now, now)?;
    for (source, (state, Health { obstacle, held, .. })) in examine::logs(global, stack, &plan, states).await? {
        let dangers = held.iter().flat_map(|held| held.dangers(state.read_until, now));
        logs.push(LogStatus {
            source,
            read_until: state.read_until,
            held,
            warnings: obstacle.into_iter().chain(dangers).collect(),
        });
    }
    let followed: Vec<_> = logs.iter().map(|log| lock_name(&project.name, &log.source)).collect();
    for (name, log) in logs_of(&project.name, states).filter(|(name, _)| !followed.contains(name)) {
        let warning =
            "no table goes by it any more. The next whole run drops its slot, unless the source has left the project";
        logs.push(LogStatus {
            source: source_of(name).to_owned(),
            read_until: log.read_until,
            held: None,
            warnings: vec![warning.into()],
        });
    }
    Ok(logs)
}
