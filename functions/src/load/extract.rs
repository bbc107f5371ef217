//! Reads one slice into chunks, from its latest checkpoint on.

use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::run::payload::{Job, Step, Submitted};
use nightshift_extract::Pause;

use super::checkpoints;
use super::sources::reader::SliceRead;
use super::sources::reader_for;
use super::writer::Writer;
use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::runtime::source::{Time, blame_window, erased, hash_key};

pub async fn extract(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    let (spec, (batch, keys)) = (holder.load_spec()?, holder.open_batch()?);
    let checkpoint = checkpoints::latest(&context.bucket, &keys, job.slice).await?;
    if checkpoint.done || batch.doomed {
        return Ok(job.then(Step::Copy));
    }
    let survey = holder.survey(&keys).await?;
    let (resume_after, hash_key) = (checkpoint.last_key.clone(), hash_key(context, &job.id.project, spec).await?);
    if !survey.is_hashed_with(hash_key.as_deref()) {
        holder.doom_batch().await?;
        return Ok(job.then(Step::Copy));
    }
    let time = Time::for_rows(context, &spec.source)?;
    let pause = Pause { after: holder.plan.time_budget, at_latest: time.stop_reading_at };
    let erased = erased(context, &job.id.project, &spec.subjects).await?;
    let read =
        SliceRead { survey: &survey, keys: &keys, slice: job.slice, resume_after, hash_key, erased, pause, time };
    let writer = Writer::new(&holder, &keys, job.slice, checkpoint);
    let reader = reader_for(&holder)?;
    match reader.read(read, writer).await {
        Err(failure) if matches!(failure.kind, Kind::Superseded | Kind::Schema) => survey_again(&holder, failure).await,
        Err(failure) if failure.kind == Kind::Garbled => holder.doom_batch().await.and(Err(failure)),
        Err(failure) => holder.wait_out(blame_window(&spec.source, failure), Submitted::new()),
        Ok(None) => Ok(job.waiting_for_connection()),
        Ok(Some(is_done)) => Ok(job.then(if is_done { Step::Copy } else { Step::Extract })),
    }
}

/// Gives up a batch whose file or column has changed under it. The same change twice fails the table.
async fn survey_again(holder: &Holder<'_>, failure: Failure) -> Result<Job> {
    holder.doom_batch().await?;
    let warning = failure.explain(&holder.context.settings.environment).to_string();
    if holder.records.outcome.warnings.contains(&warning) {
        return Err(failure.reworded(|cause| format!("{cause}, twice")).remedy("Resume once it has stopped changing"));
    }
    holder.change(|records| records.outcome.warn([&warning])).await?;
    Ok(holder.job.then(Step::Copy))
}
