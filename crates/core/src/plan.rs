//! Turns a project, a request and the run's past into the work of one pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::backfill::{Backfill, parse_time};
use crate::failure::{Failure, Kind, Result};
use crate::fingerprint;
use crate::history::{Outcome, Status};
use crate::name::{Ident, TableName, did_you_mean, listed};
use crate::payload::{RunInput, Stage};
use crate::project::{Concurrency, Project};
use crate::spec::{DerivedSpec, LoadSpec, Mode};

/// With an item and a random suffix, a run's id makes an execution name of at most 80 characters.
pub const MAX_RUN_ID_BYTES: usize = 40;
pub const MAX_ITEM_BYTES: usize = 30;

pub type Outcomes = BTreeMap<TableName, Outcome>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Load(Box<LoadSpec>),
    Derive(DerivedSpec),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub work: Work,
    /// A derived table's covers its inputs', so it is undone whenever one of them is redefined.
    pub fingerprint: String,
}

impl Task {
    pub fn table(&self) -> &TableName {
        match &self.work {
            Work::Load(spec) => &spec.table,
            Work::Derive(spec) => &spec.table,
        }
    }

    pub fn inputs(&self) -> &[TableName] {
        match &self.work {
            Work::Load(_) => &[],
            Work::Derive(spec) => &spec.inputs,
        }
    }

    pub fn is_done(&self, outcomes: &Outcomes) -> bool {
        outcomes.get(self.table()).is_some_and(|outcome| outcome.is_done(&self.fingerprint))
    }
}

/// Every table that a run covers, each after its inputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub project: String,
    pub time_budget: Duration,
    pub snapshot_id: i64,
    pub staging: Ident,
    pub concurrency: Concurrency,
    pub reload: bool,
    pub backfill: Option<Backfill>,
    pub tasks: Vec<Task>,
}

impl Plan {
    pub fn new(project: &Project, request: &RunInput, at: Timestamp) -> Result<Self> {
        let backfill =
            request.backfill.as_ref().map(|backfill| Backfill::new(backfill, &project.timezone)).transpose()?;
        let named = request.select.iter().map(|name| project.find(name).cloned()).collect::<Result<BTreeSet<_>>>()?;
        check_request(project, request, &named)?;
        let everything = named.is_empty() && backfill.is_none();
        let loads = project
            .loads
            .iter()
            .filter(|spec| everything || named.contains(&spec.table) || (named.is_empty() && !spec.cursor.is_empty()));
        let mut tasks: Vec<_> = loads
            .map(|spec| Task { fingerprint: spec.fingerprint(), work: Work::Load(Box::new(spec.clone())) })
            .collect();
        let mut covered: BTreeMap<_, _> =
            tasks.iter().map(|task| (task.table().clone(), task.fingerprint.clone())).collect();
        for spec in &project.derived {
            let inputs: Vec<_> = spec.inputs.iter().filter_map(|input| covered.get(input)).collect();
            if everything || named.contains(&spec.table) || !inputs.is_empty() {
                let fingerprint = fingerprint(&(spec, inputs));
                covered.insert(spec.table.clone(), fingerprint.clone());
                tasks.push(Task { fingerprint, work: Work::Derive(spec.clone()) });
            }
        }
        if tasks.is_empty() && backfill.is_some() {
            return Err(wrong(
                "no table has a cursor, so there is nothing to backfill. `nightshift run` reads such tables whole"
                    .into(),
            ));
        }
        Ok(Self {
            project: project.name.clone(),
            time_budget: project.time_budget,
            snapshot_id: snapshot_id(at, &project.timezone),
            staging: project.schemas.staging.clone(),
            concurrency: project.concurrency,
            reload: request.reload,
            backfill,
            tasks,
        })
    }

    /// The task that a stage's item stands for.
    pub fn task(&self, item: &str) -> Result<&Task> {
        let position = item.split('-').next().and_then(|digits| digits.parse::<usize>().ok());
        position
            .and_then(|position| self.tasks.get(position))
            .ok_or_else(|| wrong(format!("the plan has no item `{item}`")))
    }

    pub fn covers(&self, table: &TableName) -> Option<&Task> {
        self.tasks.iter().find(|task| task.table() == table)
    }

    /// The loads that are not done, largest first.
    pub fn load_stage(&self, outcomes: &Outcomes, bytes: &BTreeMap<TableName, u64>) -> Stage {
        let mut loads: Vec<_> = self.undone(outcomes).filter(|(_, task)| matches!(task.work, Work::Load(_))).collect();
        loads.sort_by_key(|(_, task)| std::cmp::Reverse(bytes.get(task.table())));
        let wave: Vec<_> = loads.into_iter().map(|(position, task)| item(position, task.table())).collect();
        Stage { concurrency: self.concurrency.load, waves: if wave.is_empty() { Vec::new() } else { vec![wave] } }
    }

    /// The derived tables that are not done, each in a later wave than its inputs.
    pub fn derive_stage(&self, outcomes: &Outcomes) -> Stage {
        let mut waves: Vec<Vec<String>> = Vec::new();
        let mut wave_of: BTreeMap<&TableName, usize> = BTreeMap::new();
        for (position, task) in self.undone(outcomes).filter(|(_, task)| matches!(task.work, Work::Derive(_))) {
            let wave =
                task.inputs().iter().filter_map(|input| wave_of.get(input)).map(|wave| wave + 1).max().unwrap_or(0);
            wave_of.insert(task.table(), wave);
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push(item(position, task.table()));
        }
        Stage { concurrency: self.concurrency.derive, waves }
    }

    pub fn undone<'a>(&'a self, outcomes: &'a Outcomes) -> impl Iterator<Item = (usize, &'a Task)> {
        self.tasks.iter().enumerate().filter(|(_, task)| !task.is_done(outcomes))
    }

    /// Why a task cannot start, if one of its inputs in this run is not done.
    pub fn blocked(&self, task: &Task, outcomes: &Outcomes) -> Option<String> {
        let missing: Vec<_> = task
            .inputs()
            .iter()
            .filter(|input| self.covers(input).is_some_and(|input| !input.is_done(outcomes)))
            .collect();
        (!missing.is_empty()).then(|| format!("it reads {}, which did not succeed", listed(missing)))
    }

    /// Each table that is not done, with its status and the reason.
    pub fn shortfall(&self, outcomes: &Outcomes) -> Vec<(TableName, Status, String)> {
        let describe = |(_, task): (usize, &Task)| {
            let (status, reason) = match outcomes.get(task.table()) {
                Some(Outcome { status, reason: Some(reason), .. }) => (*status, reason.clone()),
                Some(Outcome { status: Status::Running, .. }) => {
                    (Status::Failed, "its execution ended before the work did".into())
                }
                _ => (Status::Skipped, "it was not started".into()),
            };
            (task.table().clone(), status, reason)
        };
        self.undone(outcomes).map(describe).collect()
    }
}

impl Project {
    /// The table that a user means by `orders` or `original.orders`.
    pub fn find(&self, name: &str) -> Result<&TableName> {
        let mut found = self.tables().filter(|table| table.answers_to(name));
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some(first), Some(second)) => {
                Err(wrong(format!("`{name}` could be {first} or {second}. Give the schema too")))
            }
            (None, _) => {
                let hint =
                    did_you_mean(name, self.tables().flat_map(|table| [table.name.to_string(), table.to_string()]));
                Err(wrong(format!("the project has no table `{name}`.{hint}")))
            }
        }
    }
}

fn wrong(message: String) -> Failure {
    Kind::Project.because(message)
}

fn check_request(project: &Project, request: &RunInput, named: &BTreeSet<TableName>) -> Result<()> {
    if request.reload && (named.is_empty() || request.backfill.is_some()) {
        return Err(wrong("a reload names its tables in `select`, and cannot be a backfill too".into()));
    }
    for table in named {
        let load = project.loads.iter().find(|spec| spec.table == *table);
        if request.backfill.is_some() && load.is_none_or(|spec| spec.cursor.is_empty()) {
            return Err(wrong(format!(
                "{table} has no cursor to backfill by. `nightshift run --select {table}` brings it up to date"
            )));
        }
        if request.reload && load.is_none() {
            return Err(wrong(format!(
                "{table} is not read from a source. `nightshift run --select {table}` builds it again"
            )));
        }
        if request.reload && !request.discard_snapshots && load.is_some_and(|spec| spec.mode == Mode::Snapshot) {
            return Err(wrong(format!(
                "reloading {table} would drop its past snapshots, which the source cannot give again. If you mean that, add --discard-snapshots"
            )));
        }
    }
    Ok(())
}

/// A task's position, and as much of its name as an execution's name can show.
fn item(position: usize, table: &TableName) -> String {
    let readable = table.name.as_str().chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_');
    format!("{position}-").chars().chain(readable).take(MAX_ITEM_BYTES).collect()
}

fn snapshot_id(at: Timestamp, zone: &TimeZone) -> i64 {
    let time = zone.to_datetime(at);
    let rest = [time.month(), time.day(), time.hour(), time.minute(), time.second()];
    rest.into_iter().fold(time.year().into(), |id, part| id * 100 + i64::from(part))
}

/// Run ids begin with their time in UTC, so that they list in order.
pub fn run_id(time: Timestamp, suffix: &str) -> String {
    format!("{}-{suffix}", time.strftime("%Y%m%d-%H%M%S"))
}

impl RunInput {
    pub fn logical_time(&self, started: Timestamp, zone: &TimeZone) -> Result<Timestamp> {
        self.at.as_deref().map_or(Ok(started), |at| parse_time(at, zone))
    }

    /// The same for every delivery of one scheduled time, and for every redrive of one execution.
    pub fn run_id(&self, at: Timestamp, execution: &str, started: Timestamp) -> Result<String> {
        let is_plain = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        match &self.run {
            Some(id) if (1..=MAX_RUN_ID_BYTES).contains(&id.len()) && is_plain(id) => Ok(id.clone()),
            Some(id) => {
                Err(wrong(format!("`{id}` is not a run id: use up to {MAX_RUN_ID_BYTES} letters, digits, - and _")))
            }
            None if self.resume => Err(wrong("`resume` needs the id of the run in `run`".into())),
            None if self.scheduled && self.select.is_empty() => Ok(run_id(at, "scheduled")),
            None if self.scheduled => Ok(run_id(at, &format!("scheduled-{}", &fingerprint(&self.select)[..6]))),
            None => Ok(run_id(started, &fingerprint(&execution)[..6])),
        }
    }
}
