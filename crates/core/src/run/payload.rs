//! What travels between workflow states. Payloads carry ids; plans and surveys live in S3.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::cost::Usage;
use crate::derive::freshness::Basis;
use crate::erasure::EraseRequest;
use crate::failure::{Explanation, Failure, Result, shorten};
use crate::ids::PassId;
use crate::retention::restore::RestoreRequest;
use crate::source::backfill::BackfillRequest;
use crate::verify::VerifyRequest;

/// A day of polling at this pace stays inside an execution's 25,000 events.
const MAX_WAIT_SECONDS: u32 = 60;
const MAX_CONNECTION_WAIT_SECONDS: u32 = 300;

/// The input of an execution. `{}` runs the published project now.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RunInput {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// Any text. However often it is sent, it means one run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Only wait for the run named in `run` or `id`, and end as it does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wait: bool,
    /// Go on with the run named in `run`, as it was first asked for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resume: bool,
    /// The run's logical time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// Started by a schedule, which may deliver the same `at` twice.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub scheduled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub select: Vec<String>,
    /// Without what depends on the selected tables; with what they depend on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub upstream: bool,
    /// Drop the selected models and marts, which the project no longer has.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prune: bool,
    /// Drop the selected tables, which the project no longer has, with their files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drop: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erase: Option<EraseRequest>,
    /// `TABLE.COLUMN`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purge: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backfill: Option<BackfillRequest>,
    /// Read the selected tables anew.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reload: bool,
    /// Let it remove rows that the source cannot give again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub discard_history: bool,
    /// The tables and sources that may pass the guards, this once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub accept: Vec<String>,
    /// Load archived or removed rows of the selected table into one beside it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<RestoreRequest>,
    /// Compare the selected tables with their sources.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<VerifyRequest>,
    /// Export the selected marts as they are.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub export: bool,
    /// Selects the tables that have this `schedule` of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cadence: Option<String>,
    /// Started because files arrived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub arrival: bool,
}

/// Waves run one after another, and the items of a wave side by side.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub concurrency: u32,
    pub waves: Vec<Vec<String>>,
}

/// The state of a run's execution between `plan` and `finish`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pass {
    pub id: PassId,
    /// Another execution has this run, so there is nothing to do.
    pub duplicate: bool,
    /// That one is still going. This is how long to wait before asking again.
    #[serde(default)]
    pub wait_seconds: u32,
    /// Some tables have never been loaded, so their sources must say how large they are.
    pub unmeasured: bool,
    pub load: Stage,
    /// Planned after the loads, on which it depends.
    #[serde(default)]
    pub upkeep: Stage,
    pub derive: Stage,
    /// `load` has held the tables that catch up with their source's moment.
    #[serde(default)]
    pub has_caught_up: bool,
    /// What ended a stage before it had tried all its tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage_error: Option<Caught>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub project: String,
    pub run: String,
    /// This pass was reported before, so the call is a redrive and the run goes back to `plan`.
    pub plan_again: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    #[default]
    Lock,
    Survey,
    Extract,
    Copy,
    Upsert,
    Upkeep,
    Derive,
    Export,
    Crawl,
    Erase,
    Source,
    Fail,
    Done,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Survey => "survey",
            Self::Extract => "extract",
            Self::Copy => "copy",
            Self::Upsert => "upsert",
            Self::Upkeep => "upkeep",
            Self::Derive => "derive",
            Self::Export => "export",
            Self::Crawl => "crawl",
            Self::Erase => "erase",
            Self::Source => "source",
            Self::Fail => "fail",
            Self::Done => "done",
        }
    }
}

/// The Data API's id of each statement that a step has submitted, by the step's name for it.
pub type Submitted = BTreeMap<String, String>;

/// The state of one table's execution. Each step takes it and returns it with `next` set.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: PassId,
    /// The table's place in the plan.
    pub item: String,
    /// The ARN of this table's execution.
    pub holder: String,
    #[serde(default)]
    pub next: Step,
    #[serde(default)]
    pub wait_seconds: u32,
    /// How often in a row this step has answered that it is pending.
    #[serde(default)]
    pub polls: u32,
    /// Since when the step has found its source or the warehouse away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub away_since: Option<Timestamp>,
    #[serde(default)]
    pub token: u64,
    /// How many batches the table had closed before the one in hand.
    #[serde(default)]
    pub ordinal: u64,
    /// The slices left to read, how many at a time, and the one that this branch reads.
    #[serde(default)]
    pub slices: Vec<usize>,
    #[serde(default)]
    pub slice_concurrency: u32,
    #[serde(default)]
    pub slice: usize,
    #[serde(default)]
    pub submitted: Submitted,
    /// What a derived table is built from, fixed when its lock is taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basis: Option<Basis>,
    #[serde(default)]
    pub deference: Deference,
    /// What its steps have used, and the history does not have yet.
    #[serde(default)]
    pub usage: Usage,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Caught>,
}

impl Job {
    pub fn then(&self, next: Step) -> Self {
        Self {
            next,
            wait_seconds: 0,
            polls: 0,
            away_since: None,
            slices: Vec::new(),
            submitted: Submitted::new(),
            ..self.clone()
        }
    }

    /// The same step again, later. Several slices may wait for hours, and share one history.
    pub fn waiting_for_connection(&self) -> Self {
        Self {
            wait_seconds: (5 << self.polls.min(6)).min(MAX_CONNECTION_WAIT_SECONDS),
            ..self.pending(Submitted::new())
        }
    }

    /// The same step again, after a wait that grows with the time already spent.
    pub fn pending(&self, submitted: Submitted) -> Self {
        let wait_seconds = (1 + self.polls / 4).min(MAX_WAIT_SECONDS);
        Self { wait_seconds, polls: self.polls.saturating_add(1), submitted, away_since: None, ..self.clone() }
    }

    /// The same step again, unless what it needs has been away for longer than `patience`.
    pub fn waiting_out(
        &self,
        failure: Failure,
        submitted: Submitted,
        patience: Duration,
        now: Timestamp,
    ) -> Result<Self> {
        let since = self.away_since.unwrap_or(now);
        let waited = now.duration_since(since).unsigned_abs();
        if waited >= patience {
            return Err(failure.reworded(|cause| format!("{cause}. It was tried for {} s", waited.as_secs())));
        }
        let wait_seconds = u32::try_from(waited.as_secs() / 2).unwrap_or(u32::MAX).clamp(2, MAX_WAIT_SECONDS);
        Ok(Self { wait_seconds, away_since: Some(since), ..self.pending(submitted) })
    }
}

/// An error as a `Catch` hands it on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Caught {
    pub error: String,
    #[serde(default)]
    pub cause: String,
}

impl Caught {
    /// Without the JSON that Lambda wraps a function's failure in, and Step Functions a child execution's.
    pub fn explain(&self) -> Explanation {
        let wrapped: serde_json::Value = serde_json::from_str(&self.cause).unwrap_or_default();
        let text = |key: &str| wrapped[key].as_str().map(str::to_owned);
        let plainly = |cause: &str| Explanation { kind: self.error.clone(), cause: shorten(cause, 1000), remedy: None };
        match (text("errorMessage"), text("Error"), text("Status")) {
            (Some(message), ..) => Explanation::from_error_message(&self.error, &message),
            (None, Some(error), _) => Self { error, cause: text("Cause").unwrap_or_default() }.explain(),
            (None, None, Some(status)) => plainly(&format!("its execution ended as {status}")),
            (None, None, None) => plainly(&format!("{}: {}", self.error, self.cause)),
        }
    }
}

/// Where a job has to go by a later run. It is fixed when the lock is taken.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deference {
    pub definition_of: Option<PassId>,
    pub at: Option<Timestamp>,
    /// A run that started later has written the table, so what this one was allowed has lapsed.
    pub is_overtaken: bool,
}
