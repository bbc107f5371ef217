//! Makes a job its table's one writer, or says why it cannot or need not be.

use nightshift_core::derive::freshness::Basis;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::history::Setback;
use nightshift_core::run::payload::{Deference, Job, Step, Submitted};
use nightshift_core::run::plan::{Outcomes, Plan, Task, Work};
use nightshift_core::run::transitions::{Acquired, Records, refused};

use crate::runtime::context::Context;

/// About six hours of waiting for a lock.
const MAX_POLLS: u32 = 480;

pub async fn lock(context: &Context, job: &Job) -> Result<Job> {
    let own_plan = context.plan(&job.id).await?;
    let task = own_plan.task(&job.item)?;
    let executions = context.executions();
    // Stopping an execution stops its children only as far as Step Functions manages to.
    // Nothing is at risk if the answer cannot be had, so the work then goes ahead.
    if executions.is_running(&job.id.execution).await == Ok(false) {
        return Err(Kind::LockLost.because("the run was stopped"));
    }
    if let Some(reason) = blocked(context, job, &own_plan, task).await? {
        let skip = |records: &mut Records, now| {
            records.give_up(job, &task.fingerprint, &Setback::skipped(&reason), now);
            Ok(job.then(Step::Done))
        };
        return context.state.update(&job.id, &task.subject, skip).await;
    }
    let (mut job, mut plan) = (Job { deference: Deference::default(), ..job.clone() }, own_plan.clone());
    let mut basis = self::basis(context, task).await?;
    // Two crawls are one piece of work, so neither run has a reason to fail.
    // Nor should a night and an erasure fail each other.
    let is_shared = plan.erases
        || matches!(task.work, Work::Crawl(_) | Work::Settle | Work::Rename(_) | Work::Log(..) | Work::Moment(_));
    let (is_brief, mut dead_token) = (plan.is_brief || is_shared, None);
    loop {
        let acquire = |records: &mut Records, now| {
            let deference = own_plan.deference(&task.work, &records.table);
            if deference != job.deference {
                return Ok((Acquired::Defer(deference), false));
            }
            let is_accepted = plan.consent(task.table(), &deference).is_accepted;
            if !records.outcome.is_done(&task.fingerprint) {
                records.table.check_name(task, &plan, is_accepted)?;
                if let Work::Load(spec) = &task.work {
                    records.table.admit_load(spec, is_accepted)?;
                }
            }
            if !is_accepted {
                records.table.check_owner(task, &job.id.project)?;
            }
            let is_up_to_date = match (&plan.task(&job.item)?.work, &basis) {
                (Work::Derive(derivation), Some(basis)) => {
                    derivation.try_pass_over(basis, &mut records.table, &plan.at)
                }
                (Work::Check(checks), Some(basis)) => checks.have_passed(basis, &records.table),
                (Work::Export(exportation), _) => exportation.is_up_to_date(&records.table),
                _ => false,
            };
            if is_up_to_date {
                records.pass_over(&job, &task.fingerprint, context.usage(), now);
                if matches!(task.work, Work::Derive(_)) {
                    records.table.note_run(&job, &plan);
                }
            }
            let acquired = records.acquire(&job, &task.fingerprint, is_brief, dead_token, now);
            Ok((acquired, records.table.upkeep_left_open().is_some()))
        };
        let (acquired, has_to_settle) = context.state.update(&job.id, &task.subject, acquire).await?;
        match acquired {
            Acquired::Lock { token, ordinal } => {
                let first = if has_to_settle { Step::Upkeep } else { task.first_step() };
                return Ok(Job { token, ordinal, basis, ..job.then(first) });
            }
            Acquired::Defer(deference) => {
                job.deference = deference;
                plan = context.plan_of(&job).await?;
                basis = self::basis(context, plan.task(&job.item)?).await?;
            }
            Acquired::AlreadyDone => return Ok(job.then(Step::Done)),
            Acquired::Busy(token, lock) => {
                // A run works on a table once at a time, so a holder from this same execution is a leftover.
                let is_leftover = lock.run_execution == job.id.execution && executions.is_running(&job.holder).await?;
                if !is_leftover && executions.is_holding(&lock).await? {
                    let waits = (is_brief || lock.is_brief) && job.polls < MAX_POLLS;
                    return if waits { Ok(job.pending(Submitted::new())) } else { Err(refused(&lock)) };
                }
                dead_token = Some(token);
            }
        }
    }
}

async fn blocked(context: &Context, job: &Job, plan: &Plan, task: &Task) -> Result<Option<String>> {
    let mut outcomes = Outcomes::new();
    for Task { subject, .. } in plan.awaited(task) {
        let outcome = context.state.outcome(&job.id.project, &job.id.run, subject).await?;
        outcomes.extend(outcome.map(|outcome| (subject.clone(), outcome)));
    }
    Ok(plan.blocked(task, &outcomes))
}

async fn basis(context: &Context, task: &Task) -> Result<Option<Basis>> {
    match &task.work {
        Work::Derive(derivation) => derivation.basis(&context.state.of_tables(&derivation.roots).await?).map(Some),
        Work::Check(checks) => Ok(Some(checks.basis(&context.state.of_tables(&checks.inputs).await?))),
        _ => Ok(None),
    }
}
