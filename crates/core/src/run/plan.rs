//! Turns a project, a request and the run's past into the work of one pass.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{Timestamp, Zoned};
use serde::{Deserialize, Serialize};

use super::departure::{self, States};
use super::history::{Outcome, SideTask, Status, Subject};
use super::payload::{RunInput, Stage, Step};
use super::tasks::{drop_task, erase_task, erasure_tasks, prune_task, rename_task, restore_task, tasks};
use crate::command::command;
use crate::derive::freshness::{Derivation, Exportation};
use crate::erasure::{Erasure, Holding};
use crate::failure::Explanation;
use crate::failure::{Kind, Result};
use crate::name::{Ident, TableName, listed};
use crate::retention::due::Due;
use crate::retention::restore::Restore;
use crate::run::history::Setback;
use crate::source::backfill::Backfill;
use crate::spec::checks::SourceChecks;
use crate::spec::derived::Body;
use crate::spec::lake::LakeSpec;
use crate::spec::load::LoadSpec;
use crate::spec::project::{Concurrency, Project};
use crate::spec::source::SourceSpec;
use crate::state::table::TableState;
use crate::verify::VerifyRequest;

pub const MAX_ITEM_BYTES: usize = 30;

/// They share a stage, and its history, with every table's upkeep. The rest wait a night.
const MAX_SETTLED: usize = 50;

pub const NOT_STARTED: &str = "it was not started";

pub type Outcomes = BTreeMap<Subject, Outcome>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Load(Box<LoadSpec>),
    /// Of the table that the plan's load of the same name describes.
    Upkeep,
    Derive(Box<Derivation>),
    Export(Exportation),
    Crawl(LakeSpec),
    Restore(Box<Restore>),
    /// Ends the open writes of a table that has left the project.
    Settle,
    Check(Box<SourceChecks>),
    /// Drops a model or a mart that has left the project.
    Prune,
    /// Drops any table that has left the project, with its files.
    Drop,
    /// Gives a loaded table this name.
    Rename(TableName),
    Erase(Box<Erasure>),
    /// Reads a source's log for these tables. With none, it lets the log go.
    Log(Box<SourceSpec>, Vec<LoadSpec>),
    /// Reads in one snapshot what has changed in a source's tables since they were loaded.
    Moment(Box<SourceSpec>),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub subject: Subject,
    pub work: Work,
    /// The tables that have to succeed first, where the run covers them.
    pub inputs: Vec<TableName>,
    /// A derived table's covers its inputs', so it is undone whenever one of them is redefined.
    pub fingerprint: String,
}

impl Task {
    fn erases_in_mart(&self) -> bool {
        matches!(&self.work, Work::Erase(erasure) if erasure.holding == Holding::Mart)
    }

    pub fn table(&self) -> &TableName {
        &self.subject.table
    }

    pub fn first_step(&self) -> Step {
        match self.work {
            Work::Load(_) => Step::Survey,
            Work::Upkeep | Work::Restore(_) | Work::Settle => Step::Upkeep,
            Work::Derive(_) | Work::Check(_) | Work::Prune => Step::Derive,
            Work::Export(_) => Step::Export,
            Work::Crawl(_) => Step::Crawl,
            Work::Drop | Work::Rename(_) | Work::Erase(_) => Step::Erase,
            Work::Log(..) | Work::Moment(_) => Step::Source,
        }
    }

    /// Upkeep gets an outcome only when it is found to be due.
    pub fn is_done(&self, outcomes: &Outcomes) -> bool {
        outcomes.get(&self.subject).map_or(self.work == Work::Upkeep, |outcome| outcome.is_done(&self.fingerprint))
    }
}

/// Everything that a run covers, each table after its inputs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub project: String,
    pub time_budget: Duration,
    /// The run's logical time, in the project's zone.
    pub at: Zoned,
    pub staging: Ident,
    pub concurrency: Concurrency,
    pub reload: bool,
    #[serde(default)]
    pub discard_history: bool,
    pub backfill: Option<Backfill>,
    pub verify: Option<VerifyRequest>,
    /// One of the short runs between nights. It waits for locks, and is waited for.
    pub is_brief: bool,
    pub tasks: Vec<Task>,
    /// When the run first began, and when this pass was planned. Format 1 kept neither.
    #[serde(default)]
    pub started: Timestamp,
    #[serde(default)]
    pub planned: Timestamp,
    #[serde(default)]
    pub is_resumed: bool,
    #[serde(default)]
    pub accepted: Accepted,
    /// It is an erasure or a purge.
    #[serde(default)]
    pub erases: bool,
    /// New tables, each with the one that it seems to be under another name.
    #[serde(default)]
    pub likely_renamed: BTreeMap<TableName, TableName>,
}

impl Plan {
    pub fn new(project: &Project, request: &RunInput, at: Timestamp, started: Timestamp) -> Result<Self> {
        let backfill =
            request.backfill.as_ref().map(|backfill| Backfill::new(backfill, &project.timezone)).transpose()?;
        let named = request.named(project)?;
        let erasures = request.erasures(project)?;
        let tasks = match (request.restore.as_ref().zip(named.iter().flatten().next()), &erasures) {
            (Some((asked, table)), _) => vec![restore_task(Restore::new(asked, project, table)?)],
            (None, Some(reach)) => erasure_tasks(project, reach),
            (None, None) if request.prune => named.iter().flatten().map(prune_task).collect(),
            (None, None) if request.drop => named.iter().flatten().map(drop_task).collect(),
            (None, None) => tasks(project, request, named.as_ref()),
        };
        if tasks.is_empty() && backfill.is_some() {
            return Err(Kind::Project
                .because("no table has a cursor, so there is nothing to backfill")
                .remedy(format!("{} reads such tables whole", command("run"))));
        }
        if tasks.is_empty() && request.verify.is_some() {
            return Err(Kind::Project
                .because("there is nothing to verify: every table is a snapshot, has tenants, or is read from files"));
        }
        Ok(Self {
            project: project.name.clone(),
            time_budget: project.time_budget,
            at: at.to_zoned(project.timezone.clone()),
            staging: project.schemas.staging.clone(),
            concurrency: project.concurrency,
            reload: request.reload,
            discard_history: request.discard_history,
            backfill,
            verify: request.verify,
            is_brief: request.is_brief(),
            tasks,
            started,
            planned: started,
            is_resumed: false,
            accepted: Accepted { at_first: request.accepted(project)?, now: BTreeSet::new() },
            erases: erasures.is_some(),
            likely_renamed: BTreeMap::new(),
        })
    }

    /// Adds the renamings that its tables wait for, and notes those that the project does not state.
    pub fn follow_names(&mut self, project: &Project, states: &States) {
        let (orphans, mut renamings) = (Vec::from_iter(departure::orphans(project, states)), Vec::new());
        for task in self.tasks.iter().filter(|task| task.subject.side_task.is_none()) {
            let Some(spec) = project.load(task.table()) else { continue };
            match departure::former_name(project, &spec.table, states) {
                Some(old) => renamings.push(rename_task(old, &spec.table)),
                None if states.get(&spec.table).is_some_and(TableState::is_written) => {}
                None => {
                    let old = departure::likely_former_name(spec, &orphans);
                    self.likely_renamed.extend(old.map(|old| (spec.table.clone(), old.clone())));
                }
            }
        }
        // A paused table has no task, and the marts read it under its new name.
        if self.tasks.iter().any(|task| matches!(task.work, Work::Derive(_))) {
            let is_left_out = |table: &&TableName| project.is_paused(table) && self.covers(table).is_none();
            for table in project.loads.iter().map(|spec| &spec.table).filter(is_left_out) {
                renamings.extend(departure::former_name(project, table, states).map(|old| rename_task(old, table)));
            }
        }
        self.tasks.extend(renamings);
    }

    /// For an erasure: adds the `restored` tables, each with its original, and leaves out marts that were never built.
    pub fn reach_copies(&mut self, restored: &BTreeMap<TableName, TableName>, states: &States) {
        let is_made =
            |table: &TableName| states.get(table).is_some_and(|state| state.is_written() || state.has_open_write());
        self.tasks.retain(|task| !matches!(task.work, Work::Derive(_) | Work::Export(_)) || is_made(task.table()));
        for (table, original) in restored {
            let renamed = self.tasks.iter().find(|task| task.table() == original).and_then(|task| match &task.work {
                Work::Rename(to) => Some(to),
                _ => None,
            });
            if let Some(Task { work: Work::Erase(erasure), subject, .. }) = self.covers(renamed.unwrap_or(original)) {
                let erasure = Erasure { target: erasure.target.clone(), holding: Holding::Restored };
                self.tasks.push(erase_task(table, erasure, vec![subject.table.clone()]));
            }
        }
    }

    /// Adds the tables that have left the project with a write open.
    pub fn settle(&mut self, tables: impl IntoIterator<Item = TableName>) {
        self.tasks.extend(tables.into_iter().take(MAX_SETTLED).map(|table| Task {
            subject: Subject { table, side_task: Some(SideTask::Upkeep) },
            work: Work::Settle,
            inputs: Vec::new(),
            fingerprint: "settle".into(),
        }));
    }

    /// The time by which a load tells what has expired. A run of a past time brings no archived row back.
    pub fn now(&self) -> Zoned {
        self.at.timestamp().max(self.started).to_zoned(self.at.time_zone().clone())
    }

    /// How long a step waits for a source or a warehouse that is away. By default, longer than a failover takes.
    pub fn patience(&self) -> Duration {
        self.time_budget / 2
    }

    pub fn snapshot_id(&self) -> i64 {
        crate::time::snapshot_id(&self.at)
    }

    /// The task that a stage's item stands for.
    pub fn task(&self, item: &str) -> Result<&Task> {
        let position = item.split('-').next().and_then(|digits| digits.parse::<usize>().ok());
        position
            .and_then(|position| self.tasks.get(position))
            .ok_or_else(|| Kind::Project.because(format!("the plan has no item `{item}`")))
    }

    pub fn covers(&self, table: &TableName) -> Option<&Task> {
        self.tasks.iter().find(|task| task.table() == table && task.subject.side_task.is_none())
    }

    pub fn load_of(&self, table: &TableName) -> Option<&LoadSpec> {
        if let Work::Load(spec) = &self.covers(table)?.work { Some(spec) } else { None }
    }

    /// Renamings and logs; then the loads that are not done, largest first; and then the moments, or else the checks.
    pub fn load_stage(&self, outcomes: &Outcomes, bytes: &BTreeMap<TableName, u64>) -> Stage {
        let [mut first, mut loads, mut moments, mut checks] = <[Vec<_>; 4]>::default();
        for (position, task) in self.undone(outcomes) {
            match &task.work {
                Work::Rename(_) | Work::Log(..) => first.push((position, task)),
                Work::Load(_) | Work::Drop => loads.push((position, task)),
                Work::Erase(erasure) if erasure.holding == Holding::Loaded => loads.push((position, task)),
                Work::Erase(_) if task.erases_in_mart() => {}
                Work::Moment(_) => moments.push((position, task)),
                Work::Check(_) | Work::Erase(_) => checks.push((position, task)),
                _ => {}
            }
        }
        loads.sort_by_key(|(_, task)| std::cmp::Reverse(bytes.get(task.table())));
        stage(self.concurrency.load, [first, loads, if moments.is_empty() { checks } else { moments }])
    }

    /// What follows the moments: the tables for which they have read something, and then the checks.
    pub fn catch_up_stage(&self, outcomes: &Outcomes, behind: &BTreeSet<TableName>) -> Stage {
        let loads = self
            .undone(outcomes)
            .filter(|(_, task)| matches!(task.work, Work::Load(_)) && behind.contains(task.table()));
        let checks = self.undone(outcomes).filter(|(_, task)| matches!(task.work, Work::Check(_)));
        stage(self.concurrency.load, [loads.collect(), checks.collect()])
    }

    /// Rollups come first, so that retention takes no row that they have not counted.
    pub fn upkeep_stage(&self, outcomes: &Outcomes) -> Stage {
        let rollups = self.undone(outcomes).filter(|(_, task)| self.precedes_upkeep(task));
        let upkeep = self.undone(outcomes).filter(|(_, task)| task.first_step() == Step::Upkeep);
        stage(1, [rollups.collect(), upkeep.collect()])
    }

    /// The upkeep that has no outcome yet, and has something to look into.
    pub fn upkeep_due(&self, outcomes: &Outcomes, states: &BTreeMap<TableName, TableState>) -> Vec<&Task> {
        let is_due = |task: &&Task| {
            let (Some(spec), Some(state)) = (self.load_of(task.table()), states.get(task.table())) else {
                return false;
            };
            let is_loaded = self.covers(task.table()).is_some_and(|load| load.is_done(outcomes));
            is_loaded && (state.upkeep.open.is_some() || Due::of(spec, state, &self.at) != Ok(Due::default()))
        };
        let unplanned = |task: &&Task| task.work == Work::Upkeep && !outcomes.contains_key(&task.subject);
        self.tasks.iter().filter(unplanned).filter(is_due).collect()
    }

    /// The derived tables that are not done, each in a later wave than its inputs; then exports; then the crawl.
    pub fn derive_stage(&self, outcomes: &Outcomes) -> Stage {
        let (mut waves, mut last_waves) = (Vec::new(), [Vec::new(), Vec::new()]);
        let mut wave_of: BTreeMap<&TableName, usize> = BTreeMap::new();
        let erasures = self.undone(outcomes).filter(|(_, task)| task.erases_in_mart());
        let mut erasures: BTreeMap<_, _> = erasures.map(|entry| (entry.1.table(), entry)).collect();
        for (position, task) in self.undone(outcomes) {
            match task.work {
                Work::Derive(_) if !self.precedes_upkeep(task) => {
                    let own = erasures.remove(task.table()).into_iter().chain([(position, task)]);
                    for entry @ (_, Task { inputs, .. }) in own {
                        let after = inputs.iter().chain([task.table()]).filter_map(|input| wave_of.get(input));
                        let wave = after.map(|wave| wave + 1).max().unwrap_or(0);
                        wave_of.insert(task.table(), wave);
                        waves.resize_with(waves.len().max(wave + 1), Vec::new);
                        waves[wave].push(entry);
                    }
                }
                Work::Export(_) | Work::Prune => last_waves[0].push((position, task)),
                Work::Crawl(_) => last_waves[1].push((position, task)),
                _ => {}
            }
        }
        last_waves[0].extend(erasures.into_values());
        stage(self.concurrency.derive, waves.into_iter().chain(last_waves))
    }

    fn precedes_upkeep(&self, task: &Task) -> bool {
        let Work::Derive(derivation) = &task.work else { return false };
        let Body::Rollup(rollup) = &derivation.spec.body else { return false };
        self.load_of(&rollup.grain.from).is_some_and(|spec| spec.retain.is_some())
    }

    pub fn undone<'a>(&'a self, outcomes: &'a Outcomes) -> impl Iterator<Item = (usize, &'a Task)> {
        self.tasks.iter().enumerate().filter(|(_, task)| !task.is_done(outcomes))
    }

    /// The tasks of this run that have to be done first.
    pub fn awaited<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Task> {
        self.tasks.iter().filter(move |other| match (&other.work, &task.work) {
            (Work::Check(own), Work::Derive(derivation)) => {
                !own.checks.is_empty() && derivation.roots.contains(&own.table)
            }
            (Work::Rename(to), _) => to == task.table(),
            (Work::Erase(_), Work::Derive(_)) if other.table() == task.table() => true,
            _ => other.subject.side_task.is_none() && task.inputs.contains(other.table()),
        })
    }

    /// Why a task cannot start, if one of its inputs in this run is not done.
    pub fn blocked(&self, task: &Task, outcomes: &Outcomes) -> Option<String> {
        let undone: Vec<_> = self.awaited(task).filter(|input| !input.is_done(outcomes)).collect();
        let is_own = |first: &&&Task| matches!(first.subject.side_task, Some(SideTask::Renaming | SideTask::Erasure));
        if let Some(first) = undone.iter().find(is_own) {
            return Some(format!("the {} did not succeed", first.subject));
        }
        let undone = undone.into_iter();
        let (unchecked, missing): (Vec<_>, Vec<_>) = undone.partition(|input| matches!(input.work, Work::Check(_)));
        let [unchecked, mut missing] =
            [unchecked, missing].map(|tasks| tasks.into_iter().map(Task::table).collect::<Vec<_>>());
        missing.sort();
        if missing.is_empty() && !unchecked.is_empty() {
            return Some(format!("it reads {}, which did not pass its checks", listed(unchecked)));
        }
        let needs = match task.work {
            Work::Upkeep | Work::Check(_) if missing.contains(&task.table()) => {
                return Some("its load did not succeed".into());
            }
            Work::Upkeep => "its rows are counted in",
            _ => "it reads",
        };
        (!missing.is_empty()).then(|| format!("{needs} {}, which did not succeed", listed(missing)))
    }

    /// Each task that is not done, and why. Those with no reason of their own are put down to `stage_failure`.
    pub fn shortfall(&self, outcomes: &Outcomes, stage_failure: Option<&Explanation>) -> Vec<(Subject, Setback)> {
        let describe = |(_, task): (usize, &Task)| {
            let outcome = outcomes.get(&task.subject);
            let own = outcome.and_then(Outcome::setback).filter(|setback| setback.reason != NOT_STARTED);
            let setback = match (own, stage_failure) {
                (Some(own), _) => own,
                (None, Some(failure)) => Setback::failed(Explanation {
                    cause: format!("its stage failed: {}", failure.cause),
                    ..failure.clone()
                }),
                (None, None) if outcome.is_some_and(|outcome| outcome.status == Status::Running) => {
                    Setback { status: Status::Failed, ..Setback::skipped("its execution ended before the work did") }
                }
                (None, None) => Setback::skipped(NOT_STARTED),
            };
            (task.subject.clone(), setback)
        };
        self.undone(outcomes).map(describe).collect()
    }

    /// How many tables it loads or derives.
    pub fn tables(&self) -> usize {
        self.tasks.iter().filter(|task| task.subject.side_task.is_none()).count()
    }
}

fn stage<'a>(concurrency: u32, waves: impl IntoIterator<Item = Vec<(usize, &'a Task)>>) -> Stage {
    let items =
        |wave: Vec<(usize, &Task)>| wave.into_iter().map(|(position, task)| item(position, task.table())).collect();
    Stage { concurrency, waves: waves.into_iter().filter(|wave| !wave.is_empty()).map(items).collect() }
}

/// A task's position, and as much of its name as an execution's name can show.
fn item(position: usize, table: &TableName) -> String {
    let readable = table.name.as_str().chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_');
    format!("{position}-").chars().chain(readable).take(MAX_ITEM_BYTES).collect()
}

/// The tables that may pass the guards.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Accepted {
    pub at_first: BTreeSet<TableName>,
    /// By the resume that made this pass.
    pub now: BTreeSet<TableName>,
}
