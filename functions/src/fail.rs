//! Records why a table's job failed, and frees the table.

use nightshift_core::failure::Result;
use nightshift_core::history::Status;
use nightshift_core::payload::{Caught, Job};
use nightshift_core::transitions::Records;

use crate::Context;

/// Returns the error in plain words, for the execution to fail with.
pub async fn fail(context: &Context, job: &Job) -> Result<Caught> {
    let plan = context.plan(&job.id).await?;
    let task = plan.task(&job.item)?;
    let caught =
        job.error.clone().unwrap_or_else(|| Caught { error: "Unknown".into(), cause: "no error was caught".into() });
    let reason = caught.message();
    let give_up = |records: &mut Records, now| {
        records.give_up(job, &task.fingerprint, Status::Failed, &reason, now);
        Ok(())
    };
    context.state.update(&job.id, &task.subject, give_up).await?;
    Ok(Caught { cause: format!("{}: {reason}", task.subject), ..caught })
}
