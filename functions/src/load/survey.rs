//! Gives a table its one open batch: the one left from before if it can be finished, or a new one.

use std::collections::HashSet;

use nightshift_core::cursor::CursorValue;
use nightshift_core::failure::Result;
use nightshift_core::ids::BatchId;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::own_columns::SNAPSHOT_ID;
use nightshift_core::retention::due::expired_for_load;
use nightshift_core::run::payload::{Job, Step, Submitted};
use nightshift_core::run::transitions::Records;
use nightshift_core::source::occasion::{Occasion, Purpose};
use nightshift_core::spec::load::{LoadSpec, Mode};
use nightshift_core::state::archive::Cutoff;
use nightshift_core::{identity, s3_keys};

use super::checkpoints::Progress;
use super::sources::reader::Surveyed;
use super::sources::reader_for;
use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::runtime::source::hash_key;

/// More would mostly wait for a slot, as other tables share the source.
const MAX_SLICES_AT_ONCE: u32 = 8;

pub async fn survey(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    if holder.load_spec().is_err() {
        return Ok(job.then(holder.task.first_step()));
    }
    // The short runs between nights come at all hours, and the next one in the window brings what this one leaves.
    if let Some(why) = holder.load_spec()?.source.shut_window(jiff::Timestamp::now()).filter(|_| holder.plan.is_brief) {
        return holder.complete(|records| records.outcome.warn([format!("it was not read, as {why}")])).await;
    }
    let answer = if holder.records.table.open.is_some() { take_over(&holder).await } else { open(&holder).await };
    answer.or_else(|failure| holder.wait_out(failure, Submitted::new()))
}

async fn open(holder: &Holder<'_>) -> Result<Job> {
    let (context, job, spec) = (holder.context, holder.job, holder.load_spec()?);
    let purpose = match &holder.plan.backfill {
        _ if reloads(holder) => Purpose::Reload,
        _ if holder.plan.verify.is_some() => Purpose::Verify,
        Some(backfill) => {
            Purpose::Backfill { window: holder.records.outcome.windows_done, windows: backfill.windows() }
        }
        None => Purpose::Changes,
    };
    if let Some(why) = no_snapshot(holder, spec).filter(|_| purpose == Purpose::Changes) {
        return holder.complete(|records| records.outcome.warn([&why])).await;
    }
    let state = &holder.records.table;
    let occasion = Occasion {
        before: state.loaded.as_ref(),
        purpose,
        consent: holder.consent(),
        hash_key: hash_key(context, &job.id.project, spec).await?.as_deref().map(identity::of_hash_key),
        lacks_rows: state.lacks_rows(spec, &holder.plan.now()),
    };
    let id = BatchId { token: job.token, ordinal: job.ordinal };
    let keys = BatchKeys::new(&spec.table, id);
    let survey = match reader_for(holder)?.survey(occasion, &keys).await? {
        Surveyed::Batch(survey) => survey,
        Surveyed::Paused => return Ok(job.then(Step::Survey)),
        Surveyed::NoConnection => return Ok(job.waiting_for_connection()),
        Surveyed::Nothing(why) => {
            let note = |Records { table, outcome }: &mut Records| {
                table.succeeded = Some(holder.plan.planned);
                outcome.warn([why]);
            };
            return holder.complete(note).await;
        }
    };
    let survey = Survey { discards_history: holder.consent().discards_history, ..survey.in_view_of(spec, state) };
    let survey = context.bucket.store_once(&keys.survey(), survey).await?;
    if let Some(lasting) = survey.lasting(state) {
        let key = s3_keys::lasting_survey(&spec.table, id);
        context.bucket.store(&key, &lasting).await?;
        context.bucket.delete_before(&s3_keys::lasting_surveys(&spec.table), &key).await?;
    }
    let (settings, lake) = (identity::of_load(spec), spec.lake.then(|| survey.lake_folder(&spec.table)));
    let overtaken = holder.update(|records, _| records.open(job, purpose, &settings, lake.as_deref())).await?;
    Ok(overtaken.unwrap_or_else(|| read_slices(job, spec, (0..survey.slices.len()).collect())))
}

/// A resume does not repeat a reload that is done.
fn reloads(holder: &Holder) -> bool {
    holder.plan.reload && !holder.records.outcome.has_succeeded
}

/// Why today's rows cannot be the snapshot of the run's time, if they cannot.
fn no_snapshot(holder: &Holder, spec: &LoadSpec) -> Option<String> {
    let (state, id) = (&holder.records.table, holder.plan.snapshot_id());
    let is_below =
        |cutoff: &Cutoff| cutoff.column.as_str() == SNAPSHOT_ID && CursorValue::Integer(id.into()) < cutoff.value;
    let is_archived = state.upkeep.archived_below.as_ref().is_some_and(is_below)
        && expired_for_load(spec, state.loaded.as_ref(), &state.upkeep, &holder.plan.now())
            .as_ref()
            .is_some_and(is_below);
    let why = match spec.mode {
        // The survey refuses that change.
        _ if state.loaded.as_ref().is_some_and(|loaded| loaded.mode != Mode::Snapshot) => return None,
        Mode::Snapshot if holder.job.deference.is_overtaken => "a later run has loaded the table",
        Mode::Snapshot if is_archived && !holder.consent().discards_history => "its time has been archived",
        Mode::Snapshot | Mode::Upsert | Mode::Append | Mode::Replace => return None,
    };
    Some(format!("the snapshot {id} was not taken now, as {why}"))
}

async fn take_over(holder: &Holder<'_>) -> Result<Job> {
    let (job, spec) = (holder.job, holder.load_spec()?);
    let (batch, keys) = holder.open_batch()?;
    // A reload replaces all that another run's batch would bring, and may be the cure for it. And a
    // reload that was cancelled must not be carried out by the next night, nor a repair.
    let is_own_reload = batch.run == job.id.run && reloads(holder);
    let may_adopt = match batch.purpose {
        Purpose::Reload => is_own_reload,
        Purpose::Verify => batch.id.token == job.token,
        Purpose::Changes | Purpose::Backfill { .. } => !reloads(holder),
    };
    let is_wanted = may_adopt && !batch.doomed && batch.settings == identity::of_load(spec);
    let is_allowed = |survey: &Survey| {
        let (loaded, is_of_format_1) = (&survey.drift.loaded, survey.drift.loaded.settings.is_none());
        (!survey.discards_history || (batch.run == job.id.run && holder.consent().discards_history))
            // The schema may be back, or its rows wanted after all.
            && (!survey.loses_tenants() || batch.id.token == job.token)
            // A reload's survey of format 1 does not say how the old rows stand to the new.
            && (batch.purpose != Purpose::Reload || !is_of_format_1)
            // The digest of the settings does not tell `ignore` from the default.
            && (loaded.deletes == spec.deletes || is_of_format_1)
    };
    if is_wanted && let Some(survey) = holder.context.bucket.load(&keys.survey()).await?.filter(is_allowed) {
        let progress = Progress::read(holder, &keys, &survey).await?;
        let present: HashSet<_> = holder.context.bucket.list(&keys.all_chunks()).await?.into_iter().collect();
        let unfinished = progress.unfinished();
        if survey.parts().into_iter().all(|part| progress.chunks(part).all(|chunk| present.contains(&chunk))) {
            if unfinished.is_empty() {
                return Ok(job.then(Step::Copy));
            }
            match source_is_as_surveyed(holder, spec, &survey).await? {
                Some(true) => return Ok(read_slices(job, spec, unfinished)),
                Some(false) => {}
                None => return Ok(job.waiting_for_connection()),
            }
        }
    }
    // Only the warehouse knows whether the batch committed, so `upsert` does the abandoning.
    holder.doom_batch().await?;
    Ok(job.then(Step::Upsert))
}

/// Nothing while the source has no connection to spare.
async fn source_is_as_surveyed(holder: &Holder<'_>, spec: &LoadSpec, survey: &Survey) -> Result<Option<bool>> {
    // The rest of a snapshot would be of another time.
    if spec.mode == Mode::Snapshot && holder.open_batch()?.0.id.token != holder.job.token {
        return Ok(Some(false));
    }
    let key = hash_key(holder.context, &holder.job.id.project, spec).await?;
    if !survey.is_hashed_with(key.as_deref()) {
        return Ok(Some(false));
    }
    reader_for(holder)?.is_as_surveyed(survey).await
}

fn read_slices(job: &Job, spec: &LoadSpec, slices: Vec<usize>) -> Job {
    if slices.is_empty() {
        return job.then(Step::Copy);
    }
    Job { slices, slice_concurrency: spec.source.max_connections.min(MAX_SLICES_AT_ONCE), ..job.then(Step::Extract) }
}
