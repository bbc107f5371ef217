//! Gives a table its one open batch: the one left from before if it can be finished, or a new one.

use std::collections::HashSet;
use std::time::Instant;

use nightshift_core::batch::{BatchId, Purpose, Survey};
use nightshift_core::cursor::CursorValue;
use nightshift_core::failure::Result;
use nightshift_core::identity;
use nightshift_core::payload::{Job, Step, Submitted};
use nightshift_core::reconcile::Reconcile;
use nightshift_core::s3_keys::{self, BatchKeys};
use nightshift_core::shape::{SNAPSHOT_ID, Shape};
use nightshift_core::source::drift::Occasion;
use nightshift_core::spec::{LoadSpec, Mode};
use nightshift_core::upkeep::{Cutoff, expired_for_load};
use nightshift_extract::{ReconcileRequest, SurveyRequest};

use crate::checkpoints::Progress;
use crate::source::{ask, checksum_salt, hash_key};
use crate::turn::{Turn, take_turn};
use crate::{Context, files};

/// More would mostly wait for a slot, as other tables share the source.
const MAX_SLICES_AT_ONCE: u32 = 8;

pub async fn survey(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    if turn.load_spec().is_err() {
        return Ok(job.then(turn.task.first_step()));
    }
    // The short runs between nights come at all hours, and the next one in the window brings what this one leaves.
    if let Some(why) = turn.load_spec()?.source.shut_window(jiff::Timestamp::now()).filter(|_| turn.plan.is_brief) {
        return turn.complete(|records| records.outcome.warn([format!("it was not read, as {why}")])).await;
    }
    let answer = if turn.records.table.open.is_some() { take_over(&turn).await } else { open(&turn).await };
    answer.or_else(|failure| turn.wait_out(failure, Submitted::new()))
}

async fn open(turn: &Turn<'_>) -> Result<Job> {
    let (context, job, spec) = (turn.context, turn.job, turn.load_spec()?);
    let purpose = match &turn.plan.backfill {
        _ if reloads(turn) => Purpose::Reload,
        _ if turn.plan.verify.is_some() => Purpose::Verify,
        Some(backfill) => Purpose::Backfill { window: turn.records.outcome.windows_done, windows: backfill.windows() },
        None => Purpose::Changes,
    };
    if let Some(why) = no_snapshot(turn, spec).filter(|_| purpose == Purpose::Changes) {
        return turn.complete(|records| records.outcome.warn([&why])).await;
    }
    let state = &turn.records.table;
    let occasion = Occasion {
        before: state.loaded.as_ref(),
        purpose,
        consent: turn.consent(),
        hash_key: hash_key(context, &job.id.project, spec).await?.as_deref().map(identity::of_hash_key),
        lacks_rows: state.lacks_rows(spec, &turn.plan.now()),
    };
    let id = BatchId { token: job.token, ordinal: job.ordinal };
    let keys = BatchKeys::new(&spec.table, id);
    let survey = match &spec.files {
        Some(file_spec) => match files::survey(turn, spec, file_spec, &occasion, &keys).await? {
            Some(survey) => survey,
            None => {
                return turn
                    .complete(|records| records.outcome.warn(["no file has come yet to take its columns from"]))
                    .await;
            }
        },
        None => match survey_database(turn, spec, occasion, &keys).await? {
            Some(survey) if survey.is_paused() => {
                context.bucket.store(&keys.paused_survey(), &survey).await?;
                return Ok(job.then(Step::Survey));
            }
            Some(survey) => survey,
            None => return Ok(job.waiting_for_connection()),
        },
    };
    let survey = Survey { discards_history: turn.consent().discards_history, ..survey.in_view_of(spec, state) };
    let survey = context.bucket.store_once(&keys.survey(), survey).await?;
    if let Some(lasting) = survey.lasting(state) {
        let key = s3_keys::lasting_survey(&spec.table, id);
        context.bucket.store(&key, &lasting).await?;
        context.bucket.delete_before(&s3_keys::lasting_surveys(&spec.table), &key).await?;
    }
    let (settings, lake) = (identity::of_load(spec), spec.lake.then(|| survey.lake_folder(&spec.table)));
    let overtaken = turn.update(|records, _| records.open(job, purpose, &settings, lake.as_deref())).await?;
    Ok(overtaken.unwrap_or_else(|| read_slices(job, spec, (0..survey.slices.len()).collect())))
}

/// A resume does not repeat a reload that is done.
fn reloads(turn: &Turn) -> bool {
    turn.plan.reload && !turn.records.outcome.has_succeeded
}

/// Why today's rows cannot be the snapshot of the run's time, if they cannot.
fn no_snapshot(turn: &Turn, spec: &LoadSpec) -> Option<String> {
    let (state, id) = (&turn.records.table, turn.plan.snapshot_id());
    let is_below =
        |cutoff: &Cutoff| cutoff.column.as_str() == SNAPSHOT_ID && CursorValue::Integer(id.into()) < cutoff.value;
    let is_archived = state.upkeep.floor.as_ref().is_some_and(is_below)
        && expired_for_load(spec, state.loaded.as_ref(), &state.upkeep, &turn.plan.now())
            .as_ref()
            .is_some_and(is_below);
    let why = match spec.mode {
        // The survey refuses that change.
        _ if state.loaded.as_ref().is_some_and(|loaded| loaded.mode != Mode::Snapshot) => return None,
        Mode::Snapshot if turn.job.deference.is_overtaken => "a later run has loaded the table",
        Mode::Snapshot if is_archived && !turn.consent().discards_history => "its time has been archived",
        Mode::Snapshot | Mode::Upsert | Mode::Append | Mode::Replace => return None,
    };
    Some(format!("the snapshot {id} was not taken now, as {why}"))
}

/// Nothing while the source has no connection to spare.
async fn survey_database(
    turn: &Turn<'_>,
    spec: &LoadSpec,
    occasion: Occasion<'_>,
    keys: &BatchKeys,
) -> Result<Option<Survey>> {
    let (plan, state, findings) =
        (&turn.plan, &turn.records.table.reconciliation, turn.records.outcome.findings.as_ref());
    let (patience, reconciles) = (plan.time_budget / 3, spec.reconcile != Reconcile::Never);
    let agreement = if reconciles { turn.agreement().await? } else { None };
    let paused = if agreement.is_some() { turn.context.bucket.load(&keys.paused_survey()).await? } else { None };
    let salt = if reconciles { checksum_salt(turn.context, &plan.project, spec).await? } else { None };
    let reconcile = ReconcileRequest {
        due_at: state.is_due(spec.reconcile, &plan.at, plan.is_brief).then(|| plan.at.timestamp()),
        agreement: agreement.as_ref(),
        are_values_due: state.are_values_due(spec.reconcile, plan.at.timestamp()),
        salt: salt.as_deref(),
        paused: paused.as_ref(),
        pause_at: Instant::now() + patience,
    };
    let request = SurveyRequest {
        spec,
        occasion,
        backfill: turn.plan.backfill.as_ref(),
        snapshot_id: turn.plan.snapshot_id(),
        watermark: &turn.records.table.watermark,
        pending_watermark: turn.records.table.pending_watermark.as_ref(),
        patience,
        reconcile: reconciles.then_some(&reconcile),
        suspects: findings.map(|findings| &findings.suspects).filter(|suspects| !suspects.is_empty()),
    };
    ask(turn.context, &turn.plan, &spec.source, async |source| source.survey(&request).await).await
}

async fn take_over(turn: &Turn<'_>) -> Result<Job> {
    let (job, spec) = (turn.job, turn.load_spec()?);
    let (batch, keys) = turn.open_batch()?;
    // A reload replaces all that another run's batch would bring, and may be the cure for it. And a
    // reload that was cancelled must not be carried out by the next night, nor a repair.
    let is_own_reload = batch.run == job.id.run && reloads(turn);
    let may_adopt = match batch.purpose {
        Purpose::Reload => is_own_reload,
        Purpose::Verify => batch.id.token == job.token,
        Purpose::Changes | Purpose::Backfill { .. } => !reloads(turn),
    };
    let is_wanted = may_adopt && !batch.doomed && batch.settings == identity::of_load(spec);
    let is_allowed = |survey: &Survey| {
        let (loaded, is_of_format_1) = (&survey.drift.loaded, survey.drift.loaded.settings.is_none());
        (!survey.discards_history || (batch.run == job.id.run && turn.consent().discards_history))
            // A reload's survey of format 1 does not say how the old rows stand to the new.
            && (batch.purpose != Purpose::Reload || !is_of_format_1)
            // The digest of the settings does not tell `ignore` from the default.
            && (loaded.deletes == spec.deletes || is_of_format_1)
    };
    if is_wanted && let Some(survey) = turn.context.bucket.load(&keys.survey()).await?.filter(is_allowed) {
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
    // The rest of a snapshot would be of another time.
    if spec.mode == Mode::Snapshot && turn.open_batch()?.0.id.token != turn.job.token {
        return Ok(Some(false));
    }
    let key = hash_key(turn.context, &turn.job.id.project, spec).await?;
    if !survey.is_hashed_with(key.as_deref()) {
        return Ok(Some(false));
    }
    // Reading a file checks that it is the version that was listed.
    if spec.files.is_some() {
        return Ok(Some(true));
    }
    let table = ask(turn.context, &turn.plan, &spec.source, async |source| source.describe(&spec.from).await).await?;
    let (before, surveyed) = (turn.records.table.loaded.as_ref(), Shape { covered: None, ..survey.shape.clone() });
    Ok(table.map(|table| Shape::resolve(spec, &table, before) == Ok(surveyed) && survey.is_of(&table)))
}

fn read_slices(job: &Job, spec: &LoadSpec, slices: Vec<usize>) -> Job {
    if slices.is_empty() {
        return job.then(Step::Copy);
    }
    Job { slices, slice_concurrency: spec.source.max_connections.min(MAX_SLICES_AT_ONCE), ..job.then(Step::Extract) }
}
