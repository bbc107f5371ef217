//! The tasks that a request makes of a project.

use std::collections::{BTreeMap, BTreeSet};

use super::history::{SideTask, Subject};
use super::payload::RunInput;
use super::plan::{Task, Work};
use super::request::unverifiable;
use crate::derive::freshness::{Derivation, Exportation};
use crate::erasure::reach::Reach;
use crate::erasure::{Erasure, Holding};
use crate::identity;
use crate::name::TableName;
use crate::retention::restore::Restore;
use crate::spec::checks::SourceChecks;
use crate::spec::derived::Body;
use crate::spec::project::Project;
use crate::stored::fingerprint;

fn task(
    table: &TableName,
    side_task: Option<SideTask>,
    work: Work,
    inputs: Vec<TableName>,
    fingerprint: String,
) -> Task {
    Task { subject: Subject { table: table.clone(), side_task }, work, inputs, fingerprint }
}

pub fn restore_task(restore: Restore) -> Task {
    let (table, fingerprint) = (restore.into.clone(), fingerprint(&restore));
    task(&table, None, Work::Restore(Box::new(restore)), Vec::new(), fingerprint)
}

pub fn prune_task(table: &TableName) -> Task {
    task(table, None, Work::Prune, Vec::new(), "prune".into())
}

pub fn drop_task(table: &TableName) -> Task {
    task(table, None, Work::Drop, Vec::new(), "drop".into())
}

pub fn rename_task(from: &TableName, to: &TableName) -> Task {
    task(from, Some(SideTask::Renaming), Work::Rename(to.clone()), Vec::new(), format!("rename to {to}"))
}

pub fn erase_task(table: &TableName, erasure: Erasure, inputs: Vec<TableName>) -> Task {
    let side_task = matches!(erasure.holding, Holding::Rollup(..) | Holding::Mart).then_some(SideTask::Erasure);
    let fingerprint = fingerprint(&erasure);
    task(table, side_task, Work::Erase(Box::new(erasure)), inputs, fingerprint)
}

/// Searches the tables in reach, and then builds and exports what is made from them, paused or not.
pub fn erasure_tasks(project: &Project, reach: &Reach) -> Vec<Task> {
    let loaded: BTreeSet<_> = reach.keys().filter(|table| project.load(table).is_some()).cloned().collect();
    let search = |(table, erasure): (&TableName, &Erasure)| {
        // Until a model between them is built anew, any run could bring the subject back from it.
        let is_awaited =
            |input: &TableName| input != table && (erasure.holding == Holding::Mart || loaded.contains(input));
        let inputs = project.with_inputs(&[table.clone()].into());
        erase_task(table, erasure.clone(), inputs.into_iter().filter(is_awaited).collect())
    };
    let mut all: Vec<_> = reach.iter().map(search).collect();
    all.sort_by_key(|task| task.subject.side_task);
    if !reach.values().any(Erasure::is_dry_run) {
        let (dependents, unpaused) =
            (project.with_dependents(&loaded), Project { labels: BTreeMap::new(), ..project.clone() });
        let is_made_of_them =
            |task: &Task| matches!(task.work, Work::Derive(_) | Work::Export(_)) && dependents.contains(task.table());
        all.extend(tasks(&unpaused, &RunInput::default(), None).into_iter().filter(is_made_of_them));
    }
    all
}

fn check_task(checks: &SourceChecks, covered: &BTreeMap<&TableName, String>) -> Task {
    let inputs: Vec<_> = checks.inputs.iter().filter_map(|input| covered.get(input)).collect();
    let settings = identity::of_derive_task(&identity::of_source_checks(checks), &inputs);
    task(&checks.table, Some(SideTask::Checks), Work::Check(Box::new(checks.clone())), checks.inputs.clone(), settings)
}

pub fn tasks(project: &Project, request: &RunInput, named: Option<&BTreeSet<TableName>>) -> Vec<Task> {
    let is_named = |table: &TableName| named.is_some_and(|named| named.contains(table));
    let chosen = named.map(|named| if request.upstream { project.with_inputs(named) } else { named.clone() });
    let is_among = |tables: &Option<BTreeSet<_>>, table: &TableName| {
        tables.as_ref().is_none_or(|tables| tables.contains(table)) && !project.is_paused(table)
    };
    let is_chosen = |table: &TableName| is_among(&chosen, table);
    let reach = named.map(|named| request.reach(project, named));
    let is_in_reach = |table: &TableName| is_among(&reach, table);
    let (is_backfill, is_plain) = (request.backfill.is_some(), request.kinds() == 0);
    let (mut tasks, mut covered, mut views) = (Vec::new(), BTreeMap::new(), BTreeMap::new());
    for spec in project.loads.iter().filter(|spec| is_chosen(&spec.table)) {
        if (is_backfill && spec.cursor.is_empty()) || (request.verify.is_some() && unverifiable(spec).is_some()) {
            continue;
        }
        tasks.push(task(&spec.table, None, Work::Load(Box::new(spec.clone())), Vec::new(), identity::of_load(spec)));
        if request.verify.is_none_or(|verify| verify.repair) {
            covered.insert(&spec.table, identity::of_load(spec));
        }
        // Retention must take no row that a rollup has not counted.
        let rollups: Vec<_> = spec.rollups.keys().filter(|_| spec.retain.is_some()).collect();
        // A deep copy is for the night, not for every file that arrives.
        if is_plain && !request.is_brief() && rollups.iter().all(|rollup| is_in_reach(rollup)) {
            // Settings that the load has refused must not decide which rows expire.
            let inputs = [&spec.table].into_iter().chain(rollups).cloned().collect();
            tasks.push(task(&spec.table, Some(SideTask::Upkeep), Work::Upkeep, inputs, identity::of_upkeep(spec)));
        }
    }
    let (after_loads, mut read) = (tasks.len(), BTreeSet::new());
    for spec in &project.derived {
        let is_reopened = is_backfill
            && matches!(&spec.body, Body::Rollup(rollup) if is_chosen(&rollup.grain.from) || is_named(&spec.table));
        // Whoever names a table may have changed it by hand. But a rollup made anew would reopen its final periods.
        let follows_named = is_plain
            && !request.is_brief()
            && named.is_some()
            && !matches!(&spec.body, Body::Rollup(rollup) if rollup.final_after.is_some());
        let mut derivation = Derivation::new(spec, &views, is_named(&spec.table) || is_reopened || follows_named);
        derivation.is_named = is_named(&spec.table);
        if matches!(spec.body, Body::View(_)) {
            views.insert(spec.table.clone(), derivation.clone());
        }
        let inputs: Vec<_> = spec.inputs.iter().filter_map(|input| covered.get(input)).collect();
        let is_asked_for = ((is_plain || request.reload) && is_chosen(&spec.table)) || is_reopened;
        let is_covered = (is_asked_for || !inputs.is_empty()) && is_in_reach(&spec.table);
        let settings = identity::of_derive_task(&derivation.definition, &inputs);
        if is_covered {
            covered.insert(&spec.table, settings.clone());
            read.extend(derivation.roots.iter().cloned());
            let work = Work::Derive(Box::new(derivation));
            tasks.push(task(&spec.table, None, work, spec.inputs.clone(), settings.clone()));
        }
        if let Some(export) = spec.export.filter(|_| is_covered || (request.export && is_named(&spec.table))) {
            let work = Work::Export(Exportation { table: spec.table.clone(), export, is_forced: request.export });
            let inputs = vec![spec.table.clone()];
            tasks.push(task(&spec.table, Some(SideTask::Export), work, inputs, identity::of_export(settings, export)));
        }
    }
    // A table that failed its checks in an earlier run has to hold back this run's marts too.
    let is_due = |own: &&SourceChecks| {
        let is_read = read.contains(&own.table) && !project.is_paused(&own.table);
        covered.contains_key(&own.table) || (is_read && !own.checks.is_empty())
    };
    tasks.splice(
        after_loads..after_loads,
        project.source_checks.iter().filter(is_due).map(|own| check_task(own, &covered)),
    );
    if let Some(lake) = project.lake.as_ref().filter(|_| is_plain && named.is_none()) {
        let work = Work::Crawl(lake.clone());
        tasks.push(task(&lake.lock_name(), Some(SideTask::Crawl), work, Vec::new(), fingerprint(lake)));
    }
    tasks
}
