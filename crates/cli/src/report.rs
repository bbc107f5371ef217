//! How a run stands, table by table. This is what `run --json` and `history` print.

use jiff::Timestamp;
use nightshift_core::history::{Counts, Outcome, RunRecord, Status, StepRecord};
use nightshift_core::keys;
use nightshift_core::name::TableName;
use nightshift_core::payload::{PassId, Step};
use nightshift_core::plan::Plan;
use serde::Serialize;

use crate::output;
use crate::stack::Stack;

#[derive(Serialize)]
pub struct Report {
    pub run: String,
    pub status: Status,
    pub reason: Option<String>,
    pub kind: &'static str,
    pub at: Timestamp,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub execution: String,
    pub tables: Vec<TableReport>,
}

#[derive(Serialize)]
pub struct TableReport {
    pub table: TableName,
    pub status: Status,
    pub reason: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    pub rows: Option<u64>,
    pub warnings: Vec<String>,
    pub changes: Vec<String>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub steps: Vec<StepRecord>,
}

impl From<Outcome> for TableReport {
    fn from(outcome: Outcome) -> Self {
        let Outcome { table, status, reason, counts, rows, warnings, changes, started, ended, steps, .. } = outcome;
        let started = (!steps.is_empty()).then_some(started);
        Self { table, status, reason, counts, rows, warnings, changes, started, ended, steps }
    }
}

impl Report {
    pub async fn of(stack: &Stack, record: RunRecord) -> anyhow::Result<Self> {
        let project = &stack.project.name;
        // The record lags an execution that was stopped, and one that was redriven after that.
        let is_running = record.status != Status::Succeeded && stack.executions.is_running(record.execution()).await?;
        let (status, reason) = match record.status {
            _ if is_running => (Status::Running, None),
            Status::Running => (Status::Failed, Some("its execution was stopped".to_owned())),
            status => (status, record.reason.clone()),
        };
        let mut outcomes = stack.state.outcomes(project, &record.run).await?;
        let execution = record.execution().to_owned();
        let pass = PassId {
            project: project.clone(),
            run: record.run.clone(),
            pass: record.pass.clone(),
            execution: execution.clone(),
        };
        let tables = match stack.bucket.load::<Plan>(&keys::plan(&pass)).await? {
            Some(plan) => {
                for (table, status, reason) in if is_running { Vec::new() } else { plan.shortfall(&outcomes) } {
                    let outcome = outcomes.entry(table.clone()).or_insert_with(|| Outcome::new(&table, record.started));
                    (outcome.status, outcome.reason) = (status, Some(reason));
                }
                plan.tasks.iter().filter_map(|task| outcomes.remove(task.table())).map(Into::into).collect()
            }
            None => outcomes.into_values().map(Into::into).collect(),
        };
        let RunRecord { at, started, ended, .. } = record;
        Ok(Self { kind: record.kind(), run: record.run, status, reason, at, started, ended, execution, tables })
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.tables.iter().for_each(|table| total += table.counts);
        total
    }

    pub fn print(&self, stack: &Stack) {
        let row = |table: &TableReport| {
            let Counts { extracted, inserted, updated, deleted, .. } = table.counts;
            let is_load = table.steps.iter().any(|step| step.step == Step::Survey);
            let counts = [extracted, inserted, updated, deleted]
                .map(|count| if is_load { count.to_string() } else { String::new() });
            let rows = table.rows.map(|rows| rows.to_string()).unwrap_or_default();
            let seconds = table.started.map(|started| output::seconds(started, table.ended)).unwrap_or_default();
            [[table.table.to_string(), table.status.name().to_owned()].as_slice(), &counts, &[rows, seconds]].concat()
        };
        let header = ["table", "status", "extracted", "inserted", "updated", "deleted", "rows", "seconds"];
        output::table(&header, &self.tables.iter().map(row).collect::<Vec<_>>());
        for table in &self.tables {
            let Counts { nulled, truncated, .. } = table.counts;
            let policies =
                [(nulled, "set to NULL"), (truncated, "truncated")].into_iter().filter(|(count, _)| *count > 0);
            let notes = table
                .warnings
                .iter()
                .chain(&table.changes)
                .cloned()
                .chain(policies.map(|(count, how)| format!("{count} bad values were {how}")));
            notes.for_each(|note| output::line(format_args!("note: {}: {note}", table.table)));
        }
        for table in &self.tables {
            if let Some(reason) = &table.reason {
                output::line(format_args!("{} {}: {reason}", table.table, table.status.name()));
            }
        }
        output::line(self.summary(stack));
    }

    pub fn summary(&self, stack: &Stack) -> String {
        let run = &self.run;
        match self.status {
            Status::Running => format!("Run {run} is going."),
            Status::Succeeded => format!("Run {run} succeeded."),
            Status::Failed | Status::Skipped => {
                let reason = self.reason.as_deref().unwrap_or("no reason is recorded");
                format!(
                    "Run {run} failed: {reason}. Finished work is kept; {} does the rest.",
                    stack.command(&format!("resume {run}"))
                )
            }
        }
    }
}
