//! Gives a table its one open batch: the one left from before if it can be finished, or a new one.

use std::collections::HashSet;

use nightshift_core::batch::{BatchId, Purpose, Survey};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::payload::{Job, Step};
use nightshift_core::s3_keys::BatchKeys;
use nightshift_core::shape::Shape;
use nightshift_core::spec::LoadSpec;
use nightshift_extract::SurveyRequest;

use crate::checkpoints::Progress;
use crate::source::ask;
use crate::turn::{Turn, take_turn};
use crate::{Context, files};

/// More would mostly wait for a slot, as other tables share the source.
const MAX_SLICES_AT_ONCE: u32 = 8;

pub async fn survey(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    if turn.records.table.open.is_some() { take_over(&turn).await } else { open(&turn).await }
}

async fn open(turn: &Turn<'_>) -> Result<Job> {
    let (context, job, spec) = (turn.context, turn.job, turn.load_spec()?);
    let purpose = match &turn.plan.backfill {
        _ if turn.plan.reload => Purpose::Reload,
        _ if turn.plan.verify.is_some() => Purpose::Verify,
        Some(backfill) => Purpose::Backfill { window: turn.records.outcome.windows_done, windows: backfill.windows() },
        None => Purpose::Changes,
    };
    let upkeep = &turn.records.table.upkeep;
    if purpose == Purpose::Reload && upkeep.floor_for(spec).is_some() && upkeep.is_archiving() {
        return Err(Kind::Data.because(format!(
            "its last archive was not finished, so a reload could drop rows that are in no archive. \
             `nightshift run --select {}` finishes it. Without `retain`, a reload reads those rows again",
            spec.table
        )));
    }
    let keys = BatchKeys::new(&spec.table, BatchId { token: job.token, ordinal: job.ordinal });
    let survey = match &spec.files {
        Some(file_spec) => match files::survey(turn, spec, file_spec, purpose, &keys).await? {
            Some(survey) => survey,
            None => {
                return turn
                    .complete(|records| records.outcome.warn(["no file has come yet to take its columns from"]))
                    .await;
            }
        },
        None => match survey_database(turn, spec, purpose).await? {
            Some(survey) => survey,
            None => return Ok(job.waiting_for_connection()),
        },
    };
    let survey = survey.in_view_of(spec, &turn.records.table, &turn.task.fingerprint);
    let survey = context.bucket.store_once(&keys.survey(), survey).await?;
    let overtaken = turn.update(|records, _| records.open(job, purpose, &turn.task.fingerprint)).await?;
    Ok(overtaken.unwrap_or_else(|| read_slices(job, spec, (0..survey.slices.len()).collect())))
}

/// Nothing while the source has no connection to spare.
async fn survey_database(turn: &Turn<'_>, spec: &LoadSpec, purpose: Purpose) -> Result<Option<Survey>> {
    let findings = turn.records.outcome.findings.as_ref();
    let request = SurveyRequest {
        spec,
        purpose,
        backfill: turn.plan.backfill.as_ref(),
        snapshot_id: turn.plan.snapshot_id(),
        loaded: turn.records.table.loaded.as_ref(),
        watermark: &turn.records.table.watermark,
        patience: turn.plan.time_budget / 3,
        suspects: findings.map(|findings| &findings.suspects).filter(|suspects| !suspects.is_empty()),
    };
    ask(turn.context, &turn.plan, &spec.source, async |source| source.survey(&request).await).await
}

async fn take_over(turn: &Turn<'_>) -> Result<Job> {
    let (job, spec) = (turn.job, turn.load_spec()?);
    let (batch, keys) = turn.open_batch()?;
    // A reload replaces all that another run's batch would bring, and may be the cure for it. And a
    // reload that was cancelled must not be carried out by the next night, nor a repair.
    let may_adopt =
        batch.run == job.id.run || !(turn.plan.reload || matches!(batch.purpose, Purpose::Reload | Purpose::Verify));
    let is_wanted = may_adopt && !batch.doomed && batch.settings == turn.task.fingerprint;
    // Under an older floor, it would bring back rows that have been archived since.
    let keeps_to_floor = |survey: &Survey| survey.floor.as_ref() == turn.records.table.upkeep.floor_for(spec);
    if is_wanted && let Some(survey) = turn.context.bucket.load(&keys.survey()).await?.filter(keeps_to_floor) {
        let progress = Progress::read(&turn.context.bucket, &keys, &survey).await?;
        let present: HashSet<_> = turn.context.bucket.list(&keys.all_chunks()).await?.into_iter().collect();
        let unfinished = progress.unfinished();
        if survey.parts().into_iter().all(|part| progress.chunks(part).all(|chunk| present.contains(&chunk))) {
            if unfinished.is_empty() {
                return Ok(job.then(Step::Copy));
            }
            match source_is_as_surveyed(turn, spec, &survey).await? {
                Some(true) => return Ok(read_slices(job, spec, unfinished)),
                Some(false) => {}
                None => return Ok(job.waiting_for_connection()),
            }
        }
    }
    // Only the warehouse knows whether the batch committed, so `upsert` does the abandoning.
    turn.doom_batch().await?;
    Ok(job.then(Step::Upsert))
}

/// Nothing while the source has no connection to spare.
async fn source_is_as_surveyed(turn: &Turn<'_>, spec: &LoadSpec, survey: &Survey) -> Result<Option<bool>> {
    // Reading a file checks that it is the version that was listed.
    if spec.files.is_some() {
        return Ok(Some(true));
    }
    let table = ask(turn.context, &turn.plan, &spec.source, async |source| source.describe(&spec.from).await).await?;
    Ok(table.map(|table| Shape::resolve(spec, &table).as_ref() == Ok(&survey.shape)))
}

fn read_slices(job: &Job, spec: &LoadSpec, slices: Vec<usize>) -> Job {
    if slices.is_empty() {
        return job.then(Step::Copy);
    }
    Job { slices, slice_concurrency: spec.source.max_connections.min(MAX_SLICES_AT_ONCE), ..job.then(Step::Extract) }
}
