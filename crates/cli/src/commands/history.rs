//! `history`: past runs, and one run's tables and steps.

use nightshift_core::run::history::{Counts, StepRecord};
use serde_json::json;

use crate::arguments::Global;
use crate::output;
use crate::run_report::{Report, TableReport};
use crate::stack::Stack;

pub async fn history(global: &Global, run: Option<&str>, limit: usize) -> anyhow::Result<()> {
    let stack = Stack::open(global).await?;
    let records = match run {
        Some(run) => vec![stack.run(run).await?],
        None => stack.state.runs(&stack.project.name, limit).await?,
    };
    let mut reports = Vec::new();
    for record in records {
        reports.push(Report::of(&stack, record).await?);
    }
    match (run, reports.as_slice()) {
        _ if global.json => output::json(json!({ "runs": reports })),
        (Some(_), [report]) => print_steps(&stack, report),
        (_, []) => output::line(stack.no_run_yet()),
        (_, [latest, ..]) => {
            print_runs(&stack, &reports);
            output::line(format_args!(
                "\nThe latest run ({} shows its steps):",
                stack.command(&format!("history {}", latest.run))
            ));
            latest.print(&stack);
            output::line(latest.cost_line());
        }
    }
    Ok(())
}

fn print_runs(stack: &Stack, reports: &[Report]) {
    let row = |report: &Report| {
        let Counts { extracted, inserted, updated, .. } = report.total();
        let words = [
            report.run.clone(),
            report.kind.into(),
            report.status.name().into(),
            output::time(report.started, &stack.project.timezone),
        ];
        [
            words.as_slice(),
            &[output::seconds(report.started, report.ended)],
            &[extracted, inserted, updated].map(|count| count.to_string()),
            &[format!("{:.4}", report.cost.total), report.version()],
        ]
        .concat()
    };
    let header =
        ["run", "kind", "status", "started", "seconds", "extracted", "inserted", "updated", "cost in $", "project"];
    output::table(&header, &reports.iter().map(row).collect::<Vec<_>>());
    for report in reports {
        for TableReport { table, .. } in report.tables.iter().filter(|table| table.redefined) {
            output::line(format_args!("note: the definition of {table} changed in run {}", report.run));
        }
    }
}

fn print_steps(stack: &Stack, report: &Report) {
    let time = |time| output::time(time, &stack.project.timezone);
    let row = |table: &TableReport, step: &StepRecord| {
        vec![
            table.subject.to_string(),
            step.step.name().into(),
            step.status.name().into(),
            step.rows.map(|rows| rows.to_string()).unwrap_or_default(),
            time(step.started),
            step.ended.map(time).unwrap_or_default(),
            output::seconds(step.started, step.ended),
        ]
    };
    let rows: Vec<_> = report.all().flat_map(|table| table.steps.iter().map(move |step| row(table, step))).collect();
    output::table(&["table", "step", "status", "rows", "started", "ended", "seconds"], &rows);
    output::line(format_args!("\nProject version {}", report.version()));
    report.print(stack);
    output::line(report.cost_line());
}
