//! Begins a pass: pins the published project and lists the work that the run has not yet done.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use nightshift_aws::projects;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::ids::PassId;
use nightshift_core::name::TableName;
use nightshift_core::retention::restore::{RESTORED_SUFFIX, Restore};
use nightshift_core::run::alert::About;
use nightshift_core::run::history::{RECENT_RUNS, RunRecord, Status};
use nightshift_core::run::payload::{Pass, RunInput, Stage};
use nightshift_core::run::plan::{NOT_STARTED, Plan, Work};
use nightshift_core::run::repeat::Repeat;
use nightshift_core::run::request::run_id;
use nightshift_core::run::transitions::Records;
use nightshift_core::s3_keys;
use nightshift_core::source::backfill::Backfill;
use nightshift_core::spec::project::Project;
use nightshift_core::state::table::TableState;
use nightshift_core::stored::fingerprint;
use serde::Deserialize;

use super::{WRITES_AT_ONCE, catch_up, left_logs};
use crate::runtime::context::Context;

#[derive(Deserialize)]
pub struct Request {
    input: RunInput,
    execution: String,
    started: Timestamp,
}

pub async fn plan(context: &Context, Request { input, execution, started }: Request) -> Result<Pass> {
    let name = match &input.project {
        Some(name) => name.clone(),
        None => projects::default_name(&context.bucket).await?,
    };
    let project_hash = projects::current_hash(&context.bucket, &name).await?;
    let project = projects::load(&context.bucket, &name, &project_hash).await?;
    let at = input.logical_time(started, &project.timezone)?;
    let run = match input.checked_id()? {
        Some(id) if input.resume || input.wait => {
            let unknown = || Kind::Project.because(format!("no run has the id `{id}`"));
            context.state.run_of_id(&name, id).await?.ok_or_else(unknown)?
        }
        Some(id) => context.state.claim_id(&name, id, &run_id(started, &fingerprint(&execution)[..6])).await?,
        None => input.run_id(at, &execution, started)?,
    };
    let id = PassId { project: name, run, pass: uuid::Uuid::new_v4().simple().to_string(), execution };
    let [load, upkeep, derive] = <[Stage; 3]>::default();
    let idle = |wait_seconds| Pass {
        id: id.clone(),
        duplicate: true,
        has_caught_up: false,
        wait_seconds,
        unmeasured: false,
        load,
        upkeep,
        derive,
        stage_error: None,
    };

    let known = context.state.run(&id.project, &id.run).await?;
    let is_repeated = |known: &RunRecord| input.wait || !(input.resume || known.executions.contains(&id.execution));
    let may_be_going = |known: &&RunRecord| {
        known.execution() != id.execution
            && (known.status == Status::Running || (known.status != Status::Succeeded && is_repeated(known)))
    };
    let is_going = match known.as_ref().filter(may_be_going) {
        Some(known) => context.executions().is_running(known.execution()).await?,
        None => false,
    };
    match &known {
        None if input.resume || input.wait => return Err(Kind::Project.because(format!("there is no run {}", id.run))),
        Some(known) if is_repeated(known) => match known.repeat(&input, is_going, Timestamp::now())? {
            Repeat::Succeeded => return Ok(idle(0)),
            Repeat::Join(seconds) => return Ok(idle(seconds)),
            Repeat::Resume if input.wait => {
                let about = About { project: &id.project, environment: &context.settings.environment, run: &id.run };
                return Err(known.failure(&about, &context.state.outcomes(&id.project, &id.run).await?));
            }
            Repeat::Resume => {}
        },
        Some(known) if is_going && known.status == Status::Running => {
            return Err(Kind::Locked.because(format!("run {} is still going, in {}", id.run, known.execution())));
        }
        _ => {}
    }
    let mut record = known.clone().unwrap_or_else(|| RunRecord::new(&id.run, at, input.clone(), started));
    let states = context.state.tables().await?;
    let mut plan = Plan::new(&project, &record.request, record.at, record.started)?;
    (plan.planned, plan.is_resumed) = (Timestamp::now(), known.is_some());
    // A redrive brings its execution's input again, however long after.
    if known.is_some() && !record.executions.contains(&id.execution) {
        plan.accepted.now = input.accepted(&project)?;
    }
    record.backfill = pinned_backfill(context, &id, &record).await?.or(plan.backfill);
    plan.backfill = record.backfill;
    plan.follow_names(&project, &states);
    if plan.erases {
        plan.reach_copies(&restored(context, &project, &states).await?, &states);
    }
    if record.request.is_whole() {
        plan.settle(left_behind(context, &project, &states).await?);
        left_logs::give_up(context, &project, &id, &states).await?;
    }
    let outcomes = context.state.outcomes(&id.project, &id.run).await?;
    plan.add_source_tasks(&project, &record.request, &id.pass, &states, &outcomes);
    context.bucket.store(&s3_keys::plan(&id), &plan).await?;
    record.executions.retain(|earlier| *earlier != id.execution);
    record.executions.push(id.execution.clone());
    let record = RunRecord {
        pass: id.pass.clone(),
        commit: projects::commit(&context.bucket, &id.project, &project_hash).await?,
        project_hash,
        tables: plan.tables(),
        status: Status::Running,
        reason: None,
        ended: None,
        ..record
    };
    // Two executions may have got this far together. The run goes to the first that writes.
    let claim = |stored: &mut Option<RunRecord>| {
        let owner = stored.as_ref().map(RunRecord::execution);
        let is_ours = owner == known.as_ref().map(RunRecord::execution) || owner == Some(&id.execution);
        if is_ours {
            *stored = Some(record.clone());
        }
        is_ours
    };
    if !context.state.update_run(&id.project, &id.run, claim).await? {
        let winner = context.state.run(&id.project, &id.run).await?;
        winner.filter(|_| !input.resume).map(|winner| winner.repeat(&input, true, Timestamp::now())).transpose()?;
        return Ok(idle(1));
    }

    let bytes = last_sizes(states);
    let loads: Vec<_> = plan
        .undone(&outcomes)
        .filter(|(_, task)| matches!(&task.work, Work::Load(spec) if spec.kind.has_catalogue()))
        .collect();
    let unmeasured = loads.len() > 1 && loads.iter().any(|(_, task)| !bytes.contains_key(task.table()));
    Ok(Pass {
        id,
        duplicate: false,
        has_caught_up: false,
        wait_seconds: 0,
        unmeasured,
        load: plan.load_stage(&outcomes, &bytes),
        upkeep: Stage::default(),
        derive: plan.derive_stage(&outcomes),
        stage_error: None,
    })
}

/// Lists the upkeep that the loads have made due. Each gets an outcome, by which it is missed if it never runs.
///
/// While tables have yet to catch up with their source's moment, it lists those, and is called again after them.
pub async fn plan_upkeep(context: &Context, pass: Pass) -> Result<Pass> {
    let (plan, id) = (context.plan(&pass.id).await?, &pass.id);
    let is_catching_up = !pass.has_caught_up && plan.tasks.iter().any(|task| matches!(task.work, Work::Moment(_)));
    let mut outcomes = context.state.outcomes(&id.project, &id.run).await?;
    let behind =
        if is_catching_up { catch_up::hand_over(context, &plan, id, &mut outcomes).await? } else { BTreeSet::new() };
    let (load, derive) = (plan.catch_up_stage(&outcomes, &behind), plan.derive_stage(&outcomes));
    if is_catching_up && !load.waves.is_empty() {
        return Ok(Pass { load, has_caught_up: true, derive, ..pass });
    }
    for tasks in plan.upkeep_due(&outcomes, &context.state.tables().await?).chunks(WRITES_AT_ONCE) {
        let expect = |records: &mut Records, now| {
            if records.outcome.holder.is_empty() {
                records.outcome.end(Status::Skipped, Some(NOT_STARTED.into()), now);
            }
            Ok((records.outcome.subject.clone(), records.outcome.clone()))
        };
        outcomes.extend(try_join_all(tasks.iter().map(|task| context.state.update(id, &task.subject, expect))).await?);
    }
    Ok(Pass { load: Stage::default(), upkeep: plan.upkeep_stage(&outcomes), derive, ..pass })
}

/// The tables that `restore` has made, each with its original. Format 1 kept that only in the run.
async fn restored(
    context: &Context,
    project: &Project,
    states: &BTreeMap<TableName, TableState>,
) -> Result<BTreeMap<TableName, TableName>> {
    let of_run = |record: &RunRecord| {
        let of = project.find(record.request.select.first()?).ok()?;
        Some((Restore::new(record.request.restore.as_ref()?, project, of).ok()?.into, of.clone()))
    };
    let by_name = project.loads.iter().filter_map(|spec| {
        let usual = TableName::new(&spec.table.schema, &format!("{}{RESTORED_SUFFIX}", spec.table.name).parse().ok()?);
        (spec.retain.is_some() && !project.tables().any(|own| *own == usual)).then(|| (usual, spec.table.clone()))
    });
    let noted = states.iter().filter_map(|(table, state)| Some((table.clone(), state.restored_from.clone()?)));
    let runs = context.state.runs(&project.name, RECENT_RUNS).await?;
    Ok(by_name.chain(runs.iter().rev().filter_map(of_run)).chain(noted).collect())
}

pub fn last_sizes(states: BTreeMap<TableName, TableState>) -> BTreeMap<TableName, u64> {
    states.into_iter().filter_map(|(table, state)| Some((table, state.last_bytes?))).collect()
}

/// The windows that a backfill began with. Format 1 kept them only in the plan.
async fn pinned_backfill(context: &Context, id: &PassId, record: &RunRecord) -> Result<Option<Backfill>> {
    if record.backfill.is_some() || record.request.backfill.is_none() || record.pass.is_empty() {
        return Ok(record.backfill);
    }
    let earlier =
        context.bucket.load::<Plan>(&s3_keys::plan(&PassId { pass: record.pass.clone(), ..id.clone() })).await?;
    Ok(earlier.and_then(|plan| plan.backfill))
}

/// The tables that have left the project or are paused with a write open, and that nobody is working on.
async fn left_behind(
    context: &Context,
    project: &Project,
    states: &BTreeMap<TableName, TableState>,
) -> Result<Vec<TableName>> {
    let is_renamed = |table: &TableName| {
        project.labels.values().any(|labels| !labels.is_paused && labels.former_names.contains(table))
    };
    let current: BTreeSet<_> = project.tables().filter(|table| !project.is_paused(table)).collect();
    let mut left = Vec::new();
    for (table, state) in
        states.iter().filter(|(table, state)| state.has_open_write() && !current.contains(table) && !is_renamed(table))
    {
        let is_ours = match (&state.project, &state.open) {
            (Some(owner), _) => *owner == project.name,
            (None, Some(batch)) => context.state.run(&project.name, &batch.run).await?.is_some(),
            (None, None) => false,
        };
        if !is_ours {
            continue;
        }
        let is_held = match &state.lock {
            Some(lock) => context.executions().is_holding(lock).await?,
            None => false,
        };
        left.extend((!is_held).then(|| table.clone()));
    }
    Ok(left)
}
