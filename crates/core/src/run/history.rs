//! What DynamoDB keeps about a run and about each of its tables.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::payload::{RunInput, Step};
use crate::changes::names::source_of;
use crate::cost::Usage;
use crate::erasure::Sweep;
use crate::failure::Explanation;
use crate::lake::Crawls;
use crate::name::TableName;
use crate::reconcile::Reconciled;
use crate::retention::removal::Reason;
use crate::source::backfill::Backfill;
use crate::source::moment::Alignment;
use crate::verify::findings::Findings;

/// How far back to look for a run: days of those that arriving files start every few minutes.
pub const RECENT_RUNS: usize = 2000;
/// How long DynamoDB keeps a run after its last change: a year, and the month to compare it with.
pub const HISTORY_KEPT: SignedDuration = SignedDuration::from_hours(400 * 24);
/// Older steps make way, so that any number of resumes fits the item.
const MAX_STEPS: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRecord {
    pub run: String,
    pub at: Timestamp,
    pub request: RunInput,
    /// The ARNs of the executions that have had this run, the latest last.
    pub executions: Vec<String>,
    /// The latest pass, and the version of the project that it pinned.
    pub pass: String,
    pub project_hash: String,
    /// The git commit that this version was published from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// How many tables the run covers.
    pub tables: usize,
    pub status: Status,
    pub reason: Option<String>,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// A backfill's windows as they were first cut, which no change of zone may move.
    #[serde(default)]
    pub backfill: Option<Backfill>,
    /// What ended a stage of the latest pass before it had tried all its tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage_failure: Option<Explanation>,
}

impl RunRecord {
    pub fn new(run: &str, at: Timestamp, request: RunInput, started: Timestamp) -> Self {
        Self {
            run: run.to_owned(),
            at,
            request,
            executions: Vec::new(),
            pass: String::new(),
            project_hash: String::new(),
            commit: None,
            tables: 0,
            status: Status::Running,
            reason: None,
            started,
            ended: None,
            backfill: None,
            stage_failure: None,
        }
    }

    /// Ends the run, unless another execution has taken it over since.
    pub fn end(&mut self, execution: &str, status: Status, reason: Option<String>, now: Timestamp) {
        if self.execution() == execution {
            (self.status, self.reason, self.ended) = (status, reason, Some(now));
        }
    }

    pub fn execution(&self) -> &str {
        self.executions.last().map_or("", String::as_str)
    }

    pub fn kind(&self) -> &'static str {
        match &self.request {
            RunInput { reload: true, .. } => "reload",
            RunInput { backfill: Some(_), .. } => "backfill",
            RunInput { verify: Some(_), .. } => "verify",
            RunInput { export: true, .. } => "export",
            RunInput { restore: Some(_), .. } => "restore",
            RunInput { prune: true, .. } => "prune",
            RunInput { drop: true, .. } => "drop",
            RunInput { erase: Some(_), .. } => "erase",
            RunInput { purge: Some(_), .. } => "purge",
            RunInput { arrival: true, .. } => "arrival",
            RunInput { scheduled: true, .. } => "scheduled",
            _ => "run",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub extracted: u64,
    pub inserted: u64,
    pub updated: u64,
    /// Rows that were removed or marked, and those of them that left the table.
    pub deleted: u64,
    #[serde(default)]
    pub removed: u64,
    /// Rows of an appended table that were read with other values, and left as they are.
    #[serde(default)]
    pub ignored: u64,
    /// Values and rows that a `bad_values` policy applied to.
    pub nulled: u64,
    pub truncated: u64,
    pub skipped: u64,
    #[serde(default)]
    pub rounded: u64,
    /// Rows of files whose further fields held something, and were left out.
    #[serde(default)]
    pub ragged: u64,
    /// Files that hold something, and are not read because their names are hidden ones.
    #[serde(default)]
    pub hidden_files: u64,
    /// Loaded files that were found under other keys, and are not loaded again.
    #[serde(default)]
    pub moved_files: u64,
    /// Rows that were read but not loaded, because the archive has them.
    #[serde(default)]
    pub expired: u64,
    /// Rows that upkeep moved to the archive.
    #[serde(default)]
    pub archived: u64,
    /// Changes to a rollup's final periods, which wait for a backfill.
    #[serde(default)]
    pub late: u64,
    #[serde(default)]
    pub reconciled: Reconciled,
}

impl Counts {
    pub fn changed(&self) -> u64 {
        self.inserted + self.updated + self.deleted
    }
}

impl std::ops::AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.extracted += other.extracted;
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
        self.removed += other.removed;
        self.ignored += other.ignored;
        self.nulled += other.nulled;
        self.truncated += other.truncated;
        self.skipped += other.skipped;
        self.rounded += other.rounded;
        self.ragged += other.ragged;
        // Each batch lists the same ones.
        self.hidden_files = self.hidden_files.max(other.hidden_files);
        self.moved_files += other.moved_files;
        self.expired += other.expired;
        self.archived += other.archived;
        self.late += other.late;
        self.reconciled.missing += other.reconciled.missing;
        self.reconciled.changed += other.reconciled.changed;
        self.reconciled.extra += other.reconciled.extra;
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepRecord {
    pub step: Step,
    pub status: Status,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    /// The rows that the step read, copied, changed or built.
    pub rows: Option<u64>,
}

/// Work on a table other than loading or deriving it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SideTask {
    Upkeep,
    Export,
    Crawl,
    /// Of a source table, with its comments.
    Checks,
    /// Of a model or a mart, before it is built anew.
    Erasure,
    /// Of a table under its former name.
    Renaming,
    /// Of a source: reading its log, and reading all its tables in one snapshot.
    Log,
    Moment,
}

/// What an outcome is about. A table's side tasks succeed or fail apart from the table itself.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub table: TableName,
    #[serde(rename = "chore", default, skip_serializing_if = "Option::is_none")]
    pub side_task: Option<SideTask>,
}

impl From<&TableName> for Subject {
    fn from(table: &TableName) -> Self {
        Self { table: table.clone(), side_task: None }
    }
}

impl Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.side_task {
            None => write!(f, "{}", self.table),
            Some(SideTask::Upkeep) => write!(f, "upkeep of {}", self.table),
            Some(SideTask::Export) => write!(f, "export of {}", self.table),
            Some(SideTask::Checks) => write!(f, "checks of {}", self.table),
            Some(SideTask::Erasure) => write!(f, "erasure in {}", self.table),
            Some(SideTask::Renaming) => write!(f, "renaming of {}", self.table),
            Some(SideTask::Log) => write!(f, "log of {}", source_of(&self.table)),
            Some(SideTask::Moment) => write!(f, "moment of {}", source_of(&self.table)),
            Some(SideTask::Crawl) => write!(f, "crawl of the lake"),
        }
    }
}

/// Why a task is undone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setback {
    pub status: Status,
    pub reason: String,
    pub failure: Option<Explanation>,
}

impl Setback {
    pub fn failed(failure: Explanation) -> Self {
        Self { status: Status::Failed, reason: failure.to_string(), failure: Some(failure) }
    }

    pub fn skipped(reason: impl Into<String>) -> Self {
        Self { status: Status::Skipped, reason: reason.into(), failure: None }
    }
}

/// Follows a subject, as in `original.t failed (BadData): ...`.
impl Display for Setback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.failure.as_ref().map(|failure| format!(" ({})", failure.kind)).unwrap_or_default();
        write!(f, "{}{kind}: {}", self.status.name(), self.reason)
    }
}

/// One table's part in one run. Counts add up over resumes, each batch once.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub subject: Subject,
    pub status: Status,
    pub reason: Option<String>,
    /// The parts of `reason`, if it is a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Explanation>,
    /// What the table was asked to be. Work that succeeded under another fingerprint is undone.
    pub fingerprint: String,
    pub pass: String,
    pub holder: String,
    pub counts: Counts,
    /// Why its rows were removed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub removals: BTreeMap<Reason, u64>,
    /// It has succeeded in this run before, under other settings.
    #[serde(default)]
    pub has_succeeded: bool,
    /// The size of a derived table.
    pub rows: Option<u64>,
    pub windows_done: u32,
    pub warnings: Vec<String>,
    /// Changes at the source, and how many of them have been alerted.
    pub changes: Vec<String>,
    pub changes_alerted: usize,
    /// What else someone should look at, and how much of it has been alerted.
    #[serde(default)]
    pub notices: Vec<String>,
    #[serde(default)]
    pub notices_alerted: usize,
    /// It was up to date, so nothing was done.
    #[serde(default)]
    pub unchanged: bool,
    #[serde(default)]
    pub deep_copied: bool,
    /// It was built by another definition than the time before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redefined: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sweep: Option<Sweep>,
    /// Where an export or an archive went.
    #[serde(default)]
    pub location: Option<String>,
    #[serde(default)]
    pub findings: Option<Findings>,
    #[serde(default)]
    pub crawls: Option<Crawls>,
    /// For a table of a database, once its source's moment has been taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alignment: Option<Alignment>,
    #[serde(default)]
    pub usage: Usage,
    /// By slice, as of the latest checkpoints of a read that is under way.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub rows_read: BTreeMap<usize, u64>,
    /// Of the latest attempt. `steps` has the earlier ones too.
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub steps: Vec<StepRecord>,
}

impl Outcome {
    pub fn new(subject: &Subject, now: Timestamp) -> Self {
        Self {
            subject: subject.clone(),
            status: Status::Running,
            reason: None,
            failure: None,
            fingerprint: String::new(),
            pass: String::new(),
            holder: String::new(),
            counts: Counts::default(),
            removals: BTreeMap::new(),
            has_succeeded: false,
            rows: None,
            windows_done: 0,
            warnings: Vec::new(),
            changes: Vec::new(),
            changes_alerted: 0,
            notices: Vec::new(),
            notices_alerted: 0,
            unchanged: false,
            deep_copied: false,
            redefined: false,
            sweep: None,
            location: None,
            findings: None,
            crawls: None,
            alignment: None,
            usage: Usage::default(),
            rows_read: BTreeMap::new(),
            started: now,
            ended: None,
            steps: Vec::new(),
        }
    }

    pub fn setback(&self) -> Option<Setback> {
        Some(Setback { status: self.status, reason: self.reason.clone()?, failure: self.failure.clone() })
    }

    /// Whether its table has other rows than before the run.
    pub fn has_changed_table(&self) -> bool {
        let is_built = self.subject.side_task.is_none() && self.rows.is_some() && !self.unchanged;
        is_built || self.counts.changed() + self.counts.archived > 0
    }

    pub fn is_done(&self, fingerprint: &str) -> bool {
        self.status == Status::Succeeded && self.fingerprint == fingerprint
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = impl Into<String>>) {
        for warning in warnings.into_iter().map(Into::into) {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    pub fn current_step(&self) -> Option<Step> {
        self.steps.last().filter(|step| step.status == Status::Running).map(|step| step.step)
    }

    pub fn begin_step(&mut self, step: Step, now: Timestamp) {
        if self.current_step() == Some(step) {
            return;
        }
        self.end_step(Status::Succeeded, now);
        self.steps.drain(..self.steps.len().saturating_sub(MAX_STEPS - 1));
        self.steps.push(StepRecord { step, status: Status::Running, started: now, ended: None, rows: None });
    }

    /// Notes the rows of the latest time that `step` ran.
    pub fn count_step(&mut self, step: Step, rows: u64) {
        if let Some(record) = self.steps.iter_mut().rfind(|record| record.step == step) {
            record.rows = Some(rows);
        }
    }

    pub fn end_step(&mut self, status: Status, now: Timestamp) {
        if let Some(step) = self.steps.last_mut().filter(|step| step.status == Status::Running) {
            (step.status, step.ended) = (status, Some(now));
        }
    }

    pub fn end(&mut self, status: Status, reason: Option<String>, now: Timestamp) {
        self.end_step(status, now);
        (self.status, self.reason, self.failure, self.ended) = (status, reason, None, Some(now));
    }

    pub fn end_undone(&mut self, setback: &Setback, now: Timestamp) {
        self.end(setback.status, Some(setback.reason.clone()), now);
        self.failure = setback.failure.clone();
    }
}
