//! How a run stands, table by table. This is what `run --json` and `history` print.

use std::collections::BTreeMap;
use std::process::ExitCode;

use jiff::Timestamp;
use nightshift_core::command::command_in;
use nightshift_core::cost::{Cost, Usage};
use nightshift_core::erasure::Sweep;
use nightshift_core::failure::Explanation;
use nightshift_core::ids::PassId;
use nightshift_core::lake::Crawls;
use nightshift_core::name::{TableName, counted};
use nightshift_core::retention::removal::Reason;
use nightshift_core::run::history::{Counts, Outcome, RunRecord, Setback, SideTask, Status, StepRecord, Subject};
use nightshift_core::run::payload::Step;
use nightshift_core::run::plan::{Plan, Work};
use nightshift_core::s3_keys;
use nightshift_core::verify::findings::Findings;
use serde::Serialize;

use crate::moments::MomentReport;
use crate::output;
use crate::stack::Stack;

pub const REDEFINED: &str = "its definition changed since it was last built";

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
    /// Its `--id`.
    pub id: Option<String>,
    pub project_version: String,
    pub commit: Option<String>,
    pub renamings: Vec<TableReport>,
    pub erasures: Vec<TableReport>,
    pub tables: Vec<TableReport>,
    pub checks: Vec<TableReport>,
    pub upkeep: Vec<TableReport>,
    pub exports: Vec<TableReport>,
    pub crawl: Option<TableReport>,
    /// The steps that read a log, or take a moment.
    pub sources: Vec<TableReport>,
    pub moments: Vec<MomentReport>,
    pub usage: Usage,
    pub cost: Cost,
}

#[derive(Serialize)]
pub struct TableReport {
    #[serde(skip)]
    pub subject: Subject,
    pub table: TableName,
    /// For a step that belongs to a source: `log of NAME`, or `moment of NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub status: Status,
    pub reason: Option<String>,
    pub failure: Option<Explanation>,
    #[serde(flatten)]
    pub counts: Counts,
    /// The removed rows, by reason.
    pub removals: BTreeMap<Reason, u64>,
    pub rows: Option<u64>,
    pub unchanged: bool,
    /// It was built by another definition than the time before.
    pub redefined: bool,
    #[serde(skip)]
    pub sweep: Option<Sweep>,
    pub inputs: Vec<TableName>,
    pub warnings: Vec<String>,
    pub changes: Vec<String>,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub steps: Vec<StepRecord>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deep_copied: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub findings: Option<Findings>,
    #[serde(flatten)]
    pub crawls: Option<CrawlReport>,
}

#[derive(Serialize)]
pub struct CrawlReport {
    pub crawls: u32,
    pub seconds: u64,
    pub dpu_hours: f64,
    pub cost: f64,
}

impl TableReport {
    pub fn status_word(&self) -> &'static str {
        if self.unchanged { "unchanged" } else { self.status.name() }
    }

    fn new(outcome: Outcome, inputs: Vec<TableName>) -> Self {
        let Outcome {
            subject, status, reason, counts, rows, unchanged, warnings, changes, started, ended, steps, ..
        } = outcome;
        let crawls = outcome.crawls.map(|Crawls { count, seconds, dpu_seconds, microdollars, .. }| CrawlReport {
            crawls: count,
            seconds,
            dpu_hours: dpu_seconds as f64 / 3600.0,
            cost: microdollars as f64 / 1e6,
        });
        Self {
            table: subject.table.clone(),
            task: matches!(subject.side_task, Some(SideTask::Log | SideTask::Moment)).then(|| subject.to_string()),
            deep_copied: (subject.side_task == Some(SideTask::Upkeep)).then_some(outcome.deep_copied),
            started: (!steps.is_empty()).then_some(started),
            location: outcome.location,
            redefined: outcome.redefined,
            sweep: outcome.sweep,
            removals: outcome.removals,
            findings: outcome.findings,
            failure: outcome.failure,
            subject,
            status,
            reason,
            counts,
            rows,
            unchanged,
            inputs,
            warnings,
            changes,
            ended,
            steps,
            crawls,
        }
    }

    /// Whatever its counts and its status leave unsaid.
    pub fn notes(&self, environment: &str, run: &str) -> Vec<String> {
        let Counts {
            nulled, truncated, rounded, ragged, hidden_files, moved_files, expired, archived, reconciled, ..
        } = self.counts;
        let location = self.location.as_deref().unwrap_or_default();
        let counts = [
            (reconciled.missing, "missing row", "found by reconciling".to_owned()),
            (reconciled.changed, "changed row", "found by reconciling".to_owned()),
            (reconciled.extra, "deleted row", "found by reconciling".to_owned()),
            (nulled, "bad value", "set to NULL".to_owned()),
            (truncated, "bad value", "truncated".to_owned()),
            (rounded, "bad value", "rounded".to_owned()),
            (ragged, "row", "loaded without the fields past the last column".to_owned()),
            (hidden_files, "file", "passed over for a name that begins with _, . or ~$".to_owned()),
            (moved_files, "loaded file", "found under another name, and not loaded again".to_owned()),
            (expired, "row", "left out, being in the archive".to_owned()),
            (archived, "expired row", format!("archived under {location}")),
        ];
        let restore = command_in(environment, format!("restore {} --removed {run}", self.table));
        let removals = self.removals.iter().map(|(reason, count)| {
            (
                *count,
                "row",
                format!("removed ({}). For 30 days, {restore} gives what was removed", reason.explanation()),
            )
        });
        let mut notes: Vec<_> = self.warnings.iter().chain(&self.changes).cloned().collect();
        notes.extend(counts.into_iter().chain(removals).filter(|(count, ..)| *count > 0).map(
            |(count, thing, done)| {
                format!("{} {done}", counted(count, &format!("{thing} was"), &format!("{thing}s were")))
            },
        ));
        notes.extend(self.redefined.then(|| REDEFINED.into()));
        notes.extend((self.deep_copied == Some(true)).then(|| "it was deep-copied".into()));
        notes.extend(self.location.iter().filter(|_| archived == 0).map(|location| format!("it is under {location}")));
        notes.extend(self.crawls.iter().filter(|crawls| crawls.crawls > 0).map(
            |CrawlReport { crawls, seconds, dpu_hours, cost }| {
                format!("{crawls} crawls took {seconds} s and {dpu_hours:.3} DPU-hours, which is ${cost:.3}")
            },
        ));
        notes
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
        let usage = outcomes.values().fold(Usage::OF_RUN, |usage, outcome| usage + outcome.usage + Usage::AROUND_TASK);
        let glue =
            outcomes.values().filter_map(|outcome| outcome.crawls.as_ref()).map(|crawls| crawls.microdollars).sum();
        let execution = record.execution().to_owned();
        let pass = PassId {
            project: project.clone(),
            run: record.run.clone(),
            pass: record.pass.clone(),
            execution: execution.clone(),
        };
        let mut moments = Vec::new();
        let mut all: Vec<_> = match stack.bucket.load::<Plan>(&s3_keys::plan(&pass)).await? {
            Some(plan) => {
                let shortfall = plan.shortfall(&outcomes, record.stage_failure.as_ref());
                for (subject, Setback { status, reason, failure }) in shortfall.into_iter().filter(|_| !is_running) {
                    let outcome =
                        outcomes.entry(subject.clone()).or_insert_with(|| Outcome::new(&subject, record.started));
                    (outcome.status, outcome.reason, outcome.failure) = (status, Some(reason), failure);
                }
                let sources = plan.tasks.iter().filter_map(|task| {
                    if let Work::Load(spec) = &task.work { Some((&spec.source.name, &spec.source)) } else { None }
                });
                moments.extend(
                    BTreeMap::from_iter(sources)
                        .values()
                        .filter_map(|source| MomentReport::of(&plan, source, &outcomes)),
                );
                let report = |mut task: nightshift_core::run::plan::Task| {
                    task.inputs.retain(|input| {
                        !matches!(task.work, Work::Upkeep | Work::Check(_)) || *input != task.subject.table
                    });
                    Some(TableReport::new(outcomes.remove(&task.subject)?, task.inputs))
                };
                plan.tasks.into_iter().filter_map(report).collect()
            }
            None => outcomes.into_values().map(|outcome| TableReport::new(outcome, Vec::new())).collect(),
        };
        let [renamings, erasures, checks, upkeep, exports, mut crawl] = [
            SideTask::Renaming,
            SideTask::Erasure,
            SideTask::Checks,
            SideTask::Upkeep,
            SideTask::Export,
            SideTask::Crawl,
        ]
        .map(|side_task| all.extract_if(.., |report| report.subject.side_task == Some(side_task)).collect::<Vec<_>>());
        let sources = all.extract_if(.., |report| report.task.is_some()).collect();
        let (kind, RunRecord { run, at, started, ended, request, project_hash, commit, .. }) = (record.kind(), record);
        let (crawl, cost) = (crawl.pop(), stack.project.prices.cost(usage, glue));
        Ok(Self {
            kind,
            run,
            status,
            reason,
            at,
            started,
            ended,
            execution,
            id: request.id,
            project_version: project_hash,
            commit,
            renamings,
            erasures,
            tables: all,
            checks,
            upkeep,
            exports,
            crawl,
            sources,
            moments,
            usage,
            cost,
        })
    }

    /// The tables, and then their checks, upkeep and exports.
    pub fn all(&self) -> impl Iterator<Item = &TableReport> {
        // A source's own steps are shown only where they have something to say.
        let sources = self.sources.iter().filter(|step| step.status != Status::Succeeded || !step.warnings.is_empty());
        let first = self.renamings.iter().chain(&self.tables).chain(sources).chain(&self.erasures);
        first.chain(&self.checks).chain(&self.upkeep).chain(&self.exports).chain(&self.crawl)
    }

    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.all().for_each(|table| total += table.counts);
        total
    }

    pub fn exit_code(&self) -> ExitCode {
        match self.status {
            // Only --no-wait reports on one that is going.
            Status::Succeeded | Status::Running => ExitCode::SUCCESS,
            Status::Failed | Status::Skipped => ExitCode::FAILURE,
        }
    }

    /// Which project it ran, for people.
    pub fn version(&self) -> String {
        let version: String = self.project_version.chars().take(8).collect();
        self.commit.iter().fold(version, |version, commit| {
            let (hash, changes) = commit.split_at(commit.find('-').unwrap_or(commit.len()));
            format!("{version} (git {hash:.10}{changes})")
        })
    }

    pub fn print(&self, stack: &Stack) {
        let row = |table: &TableReport| {
            let Counts { extracted, inserted, updated, deleted, .. } = table.counts;
            let is_load = table.steps.iter().any(|step| step.step == Step::Survey);
            let counts = [extracted, inserted, updated, deleted]
                .map(|count| if is_load { count.to_string() } else { String::new() });
            let rows = table.rows.map(|rows| rows.to_string()).unwrap_or_default();
            let seconds = table.started.map(|started| output::seconds(started, table.ended)).unwrap_or_default();
            [[table.subject.to_string(), table.status_word().to_owned()].as_slice(), &counts, &[rows, seconds]].concat()
        };
        let header = ["table", "status", "extracted", "inserted", "updated", "deleted", "rows", "seconds"];
        output::table(&header, &self.all().map(row).collect::<Vec<_>>());
        for table in self.all() {
            table
                .notes(&stack.environment, &self.run)
                .iter()
                .for_each(|note| output::line(format_args!("note: {}: {note}", table.subject)));
        }
        self.moments.iter().flat_map(MomentReport::notes).for_each(|note| output::line(format_args!("note: {note}")));
        for table in self.all() {
            if let Some(reason) = table.reason.clone() {
                let setback = Setback { status: table.status, reason, failure: table.failure.clone() };
                output::line(format_args!("{} {setback}", table.subject));
            }
        }
        output::line(self.summary(stack));
    }

    pub fn summary(&self, stack: &Stack) -> String {
        let run = &self.run;
        match self.status {
            Status::Running => format!("Run {run} is going. {} follows it.", stack.command(&format!("wait {run}"))),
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

    pub fn cost_line(&self) -> String {
        let Cost { lambda, step_functions, s3, glue, total } = self.cost;
        format!(
            "Estimated cost on AWS, without Redshift: ${total:.4} (Lambda ${lambda:.4}, Step Functions ${step_functions:.4}, S3 ${s3:.4}, Glue ${glue:.4})"
        )
    }
}
