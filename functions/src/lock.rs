//! Makes a job its table's one writer, or says why it cannot be.

use nightshift_core::failure::{Kind, Result};
use nightshift_core::history::Status;
use nightshift_core::payload::{Job, Step};
use nightshift_core::plan::{Outcomes, Plan, Task, Work};
use nightshift_core::records::{Acquired, Records, refused};

use crate::Context;

pub async fn lock(context: &Context, job: &Job) -> Result<Job> {
    let plan = context.plan(&job.id).await?;
    let task = plan.task(&job.item)?;
    let executions = context.executions();
    // Stopping an execution stops its children only as far as Step Functions manages to.
    // Nothing is at risk if the answer cannot be had, so the work then goes ahead.
    if executions.is_running(&job.id.execution).await == Ok(false) {
        return Err(Kind::LockLost.because("the run was stopped"));
    }
    if let Some(reason) = blocked(context, job, &plan, task).await? {
        let skip = |records: &mut Records, now| {
            records.give_up(job, &task.fingerprint, Status::Skipped, &reason, now);
            Ok(job.then(Step::Done))
        };
        return context.state.update(&job.id, task.table(), skip).await;
    }
    let mut dead_token = None;
    loop {
        let acquire = |records: &mut Records, now| Ok(records.acquire(job, &task.fingerprint, dead_token, now));
        match context.state.update(&job.id, task.table(), acquire).await? {
            Acquired::Lock { token, ordinal } => {
                let first = if matches!(task.work, Work::Load(_)) { Step::Survey } else { Step::Derive };
                return Ok(Job { token, ordinal, ..job.then(first) });
            }
            Acquired::AlreadyDone => return Ok(job.then(Step::Done)),
            Acquired::Busy(token, lock) => {
                // A stage starts each table once, so a holder from this same execution is a leftover.
                let is_leftover = lock.run_execution == job.id.execution && executions.is_running(&job.holder).await?;
                if !is_leftover && executions.is_holding(&lock).await? {
                    return Err(refused(&lock));
                }
                dead_token = Some(token);
            }
        }
    }
}

async fn blocked(context: &Context, job: &Job, plan: &Plan, task: &Task) -> Result<Option<String>> {
    let mut outcomes = Outcomes::new();
    for input in task.inputs() {
        outcomes.extend(context.state.outcome(&job.id, input).await?.map(|outcome| (input.clone(), outcome)));
    }
    Ok(plan.blocked(task, &outcomes))
}
