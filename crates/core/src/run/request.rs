//! What a run's input asks for: its id, its logical time and its tables.

use std::collections::BTreeSet;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::payload::RunInput;
use crate::command::command;
use crate::erasure::reach::{self, Reach};
use crate::failure::{Failure, Kind, Result};
use crate::name::TableName;
use crate::spec::derived::Body;
use crate::spec::kind::SourceKind;
use crate::spec::load::{LoadSpec, Mode};
use crate::spec::project::Project;
use crate::stored::fingerprint;
use crate::time::parse_time;

/// With an item and a random suffix, a run's id makes an execution name of at most 80 characters.
pub const MAX_RUN_ID_BYTES: usize = 40;

/// What EventBridge Scheduler replaces with the time that a run was due.
pub const SCHEDULED_TIME: &str = "<aws.scheduler.scheduled-time>";

/// A later time would have retention archive every row.
const FURTHEST_AHEAD: SignedDuration = SignedDuration::from_hours(366 * 24);

fn wrong(message: String) -> Failure {
    Kind::Project.because(message)
}

/// Why a table cannot be compared with its source, if it cannot.
pub fn unverifiable(spec: &LoadSpec) -> Option<&'static str> {
    match (&spec.kind, spec.mode) {
        (SourceKind::Files(_), _) => Some("its files may be long gone"),
        (SourceKind::Database, _) if spec.tenancy.is_some() => Some("it has tenants, which only a run reconciles"),
        (SourceKind::Database, Mode::Snapshot) => Some("a snapshot is of its own night"),
        (SourceKind::Database, Mode::Upsert | Mode::Append | Mode::Replace) => None,
    }
}

/// Why this request cannot name this table, if it cannot.
fn objection(project: &Project, request: &RunInput, table: &TableName) -> Option<Failure> {
    let load = project.load(table);
    let derived = project.derived(table);
    let is_rollup = derived.is_some_and(|spec| matches!(spec.body, Body::Rollup(_)));
    let run = command(format!("run --select {table}"));
    match load {
        _ if request.export => derived
            .is_none_or(|spec| spec.export.is_none())
            .then(|| wrong(format!("{table} has no `export:`")).remedy("Set one in the YAML beside a mart's SQL")),
        _ if request.backfill.is_some() => {
            let can_backfill =
                is_rollup || load.is_some_and(|spec| !spec.cursor.is_empty() || !spec.rollups.is_empty());
            (!can_backfill).then(|| {
                wrong(format!("{table} has no cursor to backfill by")).remedy(format!("{run} brings it up to date"))
            })
        }
        None if request.restore.is_some() => {
            Some(wrong(format!("{table} is not read from a source, so it has nothing to restore")))
        }
        None if request.reload && derived.is_some_and(|spec| spec.body.accumulates()) => None,
        None if request.reload || request.verify.is_some() => {
            Some(wrong(format!("{table} is not read from a source")).remedy(format!("{run} builds it again")))
        }
        Some(spec) if request.verify.is_some() => {
            unverifiable(spec).map(|why| wrong(format!("{table} cannot be verified: {why}")))
        }
        // One for a new policy carries them. Any other is stopped by its guard.
        Some(spec)
            if request.reload && !request.discard_history && spec.mode == Mode::Snapshot && !spec.sanitises() =>
        {
            let cause = format!("reloading {table} would drop its past snapshots, which the source cannot give again");
            Some(wrong(cause).remedy("If you mean that, add --discard-history"))
        }
        _ => None,
    }
}

/// Run ids begin with their time in UTC, so that they list in order.
pub fn run_id(time: Timestamp, suffix: &str) -> String {
    format!("{}-{suffix}", time.strftime("%Y%m%d-%H%M%S"))
}

impl RunInput {
    /// One of the short runs between nights.
    pub fn is_brief(&self) -> bool {
        self.arrival || self.cadence.is_some()
    }

    /// A plain run of the whole project.
    pub fn is_whole(&self) -> bool {
        self.select.is_empty() && self.cadence.is_none() && self.kinds() == 0
    }

    /// The tables that it names. Nothing if it is for the whole project.
    pub fn named(&self, project: &Project) -> Result<Option<BTreeSet<TableName>>> {
        if self.kinds() > 1 {
            let kinds = "`reload`, `backfill`, `verify`, `export`, `restore`, `prune`, `drop`, `erase` and `purge`";
            return Err(wrong(format!("a run is at most one of {kinds}")));
        }
        if (self.only || self.upstream) && self.select.is_empty() {
            return Err(wrong("`only` and `upstream` apply to the tables in `select`, and there are none".into()));
        }
        if self.upstream && self.kinds() > 0 {
            return Err(wrong("`upstream` applies to a plain run alone".into()));
        }
        if self.prune || self.drop {
            return self.dropped(project).map(Some);
        }
        if let Some(reach) = self.erasures(project)? {
            return Ok(Some(reach.into_keys().collect()));
        }
        if (self.reload || self.export) && self.select.is_empty() {
            return Err(wrong("a reload or an export names its tables in `select`".into()));
        }
        let mut named = BTreeSet::new();
        for selector in &self.select {
            let (mut found, is_read_only) = (project.matching(selector)?, self.restore.is_some() || self.export);
            found.retain(|table| is_read_only || !project.is_paused(table));
            if found.is_empty() {
                return Err(wrong(format!("`{selector}` is paused")).remedy("Take `paused: true` out to run it"));
            }
            named.extend(found);
        }
        if self.restore.is_some() && named.len() != 1 {
            return Err(wrong("a restore names one table in `select`".into()));
        }
        if let Some(failure) = named.iter().find_map(|table| objection(project, self, table)) {
            return Err(failure);
        }
        let in_cadence = project.loads.iter().filter(|spec| spec.schedule.is_some() && spec.schedule == self.cadence);
        named.extend(in_cadence.map(|spec| spec.table.clone()));
        Ok((self.cadence.is_some() || !named.is_empty()).then_some(named))
    }

    /// How many kinds of run it asks for, other than a plain one.
    pub fn kinds(&self) -> usize {
        let kinds = [
            self.backfill.is_some(),
            self.verify.is_some(),
            self.restore.is_some(),
            self.erase.is_some(),
            self.purge.is_some(),
        ];
        kinds.into_iter().chain([self.reload, self.export, self.prune, self.drop]).filter(|is_asked| *is_asked).count()
    }

    /// What an erasure or a purge takes out of which tables.
    pub fn erasures(&self, project: &Project) -> Result<Option<Reach>> {
        let reach = match (&self.erase, &self.purge) {
            (Some(request), _) => reach::of_subject(project, request)?,
            (None, Some(column)) => reach::of_column(project, column)?,
            (None, None) => return Ok(None),
        };
        if !self.select.is_empty() || self.cadence.is_some() {
            return Err(wrong("`erase` and `purge` find their tables themselves, and take no `select`".into()));
        }
        Ok(Some(reach))
    }

    fn dropped(&self, project: &Project) -> Result<BTreeSet<TableName>> {
        let tables: BTreeSet<TableName> =
            self.select.iter().map(|name| name.parse().map_err(wrong)).collect::<Result<_>>()?;
        let done = if self.prune { "pruned" } else { "dropped" };
        match project.tables().find(|table| tables.contains(table)) {
            Some(kept) => Err(wrong(format!("the project has {kept}, so it cannot be {done}"))),
            None if tables.is_empty() => Err(wrong(format!("the tables to be {done} are named in `select`"))),
            None => Ok(tables),
        }
    }

    /// The tables that a run which names these may cover.
    pub fn reach(&self, project: &Project, named: &BTreeSet<TableName>) -> BTreeSet<TableName> {
        let mut reach = if self.only { named.clone() } else { project.with_dependents(named) };
        reach.extend(self.upstream.then(|| project.with_inputs(named)).into_iter().flatten());
        reach
    }

    /// The tables that `accept` names, by themselves or by their source.
    pub fn accepted(&self, project: &Project) -> Result<BTreeSet<TableName>> {
        let mut accepted = BTreeSet::new();
        for name in &self.accept {
            let of_source = project.loads.iter().filter(|spec| spec.source.name.eq_ignore_ascii_case(name));
            let of_source: Vec<_> = of_source.map(|spec| spec.table.clone()).collect();
            match project.find(name) {
                Ok(table) if of_source.iter().any(|other| other != table) => {
                    return Err(wrong(format!("`{name}` is a source and a table"))
                        .remedy(format!("For the table, write {table}")));
                }
                Ok(table) => drop(accepted.insert(table.clone())),
                Err(unknown) if of_source.is_empty() => return Err(unknown),
                Err(_) => accepted.extend(of_source),
            }
        }
        Ok(accepted)
    }

    pub fn logical_time(&self, started: Timestamp, zone: &TimeZone) -> Result<Timestamp> {
        match self.at.as_deref() {
            // The local emulator's scheduler leaves its placeholder as it is.
            None | Some(SCHEDULED_TIME) => Ok(started),
            Some(at) => {
                match parse_time(at, zone)? {
                    time if started.duration_until(time) <= FURTHEST_AHEAD => Ok(time),
                    _ => Err(wrong(format!("{at} is over a year ahead, and retention would go by it"))
                        .remedy("Check the year")),
                }
            }
        }
    }

    /// The same for every delivery of one scheduled time, and for every redrive of one execution.
    pub fn run_id(&self, at: Timestamp, execution: &str, started: Timestamp) -> Result<String> {
        let is_plain = |id: &str| id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        match &self.run {
            Some(id) if (1..=MAX_RUN_ID_BYTES).contains(&id.len()) && is_plain(id) => Ok(id.clone()),
            Some(id) => {
                Err(wrong(format!("`{id}` is not a run id: use up to {MAX_RUN_ID_BYTES} letters, digits, - and _")))
            }
            None if self.resume || self.wait => Err(wrong("`resume` and `wait` need the run in `run` or `id`".into())),
            None if self.scheduled && self.select.is_empty() && self.cadence.is_none() => Ok(run_id(at, "scheduled")),
            None if self.scheduled => {
                Ok(run_id(at, &format!("scheduled-{}", &fingerprint(&(&self.select, &self.cadence))[..6])))
            }
            None => Ok(run_id(started, &fingerprint(&execution)[..6])),
        }
    }
}
