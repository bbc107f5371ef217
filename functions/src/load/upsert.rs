//! Ends the open batch: commits it or abandons it, and then closes it and moves the watermark.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::failure::Result;
use nightshift_core::identity;
use nightshift_core::load::checkpoint::Tally;
use nightshift_core::load::figures::Staged;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::survey::Survey;
use nightshift_core::retention::due::expired_for_load;
use nightshift_core::retention::removal::Removal;
use nightshift_core::run::history::Counts;
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::transitions::{Closing, changes_table};
use nightshift_core::s3_keys::{self, Shipment};
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::slice::Part;
use nightshift_core::spec::derived::ExportFormat;
use nightshift_core::spec::load::{Deletes, Mode};
use nightshift_core::sql::unload::Unload;
use nightshift_core::state::ledger::{Entry, Figure};
use nightshift_core::state::open_write::{OpenBatch, OpenWrite};
use nightshift_core::state::standing::LastLoad;
use nightshift_core::verify::findings::Findings;

use super::checkpoints::Progress;
use super::{Load, agreement};
use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::outbox::Outbox;
use crate::writing::settle::abandon;

/// How a batch ended in the warehouse.
#[derive(Default)]
struct Ending {
    is_abandoned: bool,
    /// Nothing if it was abandoned, or had nothing for the warehouse.
    entry: Option<Entry>,
    /// What the holder that committed it had found.
    staged: Option<Staged>,
    findings: Option<Findings>,
    warning: Option<String>,
}

pub async fn upsert(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    let warehouse = context.warehouse();
    let mut driver = holder.driver(&warehouse);
    let result = end_batch(&holder, &mut driver).await.map_err(|halt| holder.explain(halt));
    holder.answer(result, driver)
}

async fn end_batch(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let (bucket, (batch, keys)) = (&holder.context.bucket, holder.open_batch()?);
    let survey =
        if batch.doomed { what_is_left(holder, batch, &keys).await? } else { Some(holder.survey(&keys).await?) };
    let progress = match &survey {
        Some(survey) => Some(Progress::read(holder, &keys, survey).await?),
        None => None,
    };
    let mut ending = Ending::default();
    if let Some((survey, progress)) = survey.as_ref().zip(progress.as_ref()).filter(|_| !batch.doomed) {
        let load = Load::new(holder, &keys, survey, progress)?;
        if load.reaches_warehouse()? {
            let Some(staged) = bucket.load(&keys.staged(holder.job.token)).await? else {
                return Ok(holder.job.then(Step::Copy));
            };
            let entry;
            (entry, ending.warning, ending.findings) = match &survey.verification {
                Some(verification) => {
                    load.verify(driver, verification, &staged).await.map(|(entry, found)| (entry, None, Some(found)))?
                }
                None => load.commit(driver, &staged).await.map(|(entry, warning)| (entry, warning, None))?,
            };
            ending.staged = (entry.token == holder.job.token).then_some(staged);
            ending.entry = Some(entry);
        }
    } else {
        ending.entry = abandon(holder, driver, OpenWrite::Batch(batch)).await?;
        ending.is_abandoned = ending.entry.is_none();
        if ending.entry.is_some() && batch.purpose == Purpose::Verify {
            ending.findings = bucket.load(&keys.findings()).await?.filter(|found: &Findings| found.suspects.is_empty());
        }
    }
    if let Some(entry) = ending.entry.as_ref().filter(|_| ending.staged.is_none()) {
        ending.staged = bucket.load(&keys.staged(entry.token)).await?;
    }
    close(holder, survey.as_ref(), progress.as_ref(), ending).await
}

async fn what_is_left(holder: &Holder<'_>, batch: &OpenBatch, keys: &BatchKeys) -> Result<Option<Survey>> {
    match holder.context.bucket.load(&keys.survey()).await? {
        None => holder.context.bucket.load(&s3_keys::lasting_survey(holder.task.table(), batch.id)).await,
        survey => Ok(survey),
    }
}

async fn close(
    holder: &Holder<'_>,
    survey: Option<&Survey>,
    progress: Option<&Progress<'_>>,
    Ending { is_abandoned, entry, staged, findings, warning }: Ending,
) -> Result<Job, Halt> {
    let (bucket, spec, (batch, keys)) = (&holder.context.bucket, holder.load_spec().ok(), holder.open_batch()?);
    let tally = progress.map(|progress| progress.tally(Part::Rows)).unwrap_or_default();
    // A comparison that found nothing to repair has left its figures unapplied.
    let staged = staged.filter(|_| findings.as_ref().is_none_or(|findings| findings.repaired));
    let loaded = survey.map(|survey| &survey.drift.loaded).or(holder.records.table.loaded.as_ref());
    let marks = loaded.is_some_and(|loaded| loaded.deletes == Deletes::Mark);
    let files = survey.and_then(|survey| survey.kind.files());
    let (hidden_files, moved_files) = files.map_or((0, 0), |files| (files.hidden_files, files.moved_files));
    let counts = (!is_abandoned).then(|| Counts {
        hidden_files,
        moved_files,
        ..counts(&tally, entry.as_ref(), staged.as_ref(), marks)
    });
    if let Some((entry, staged)) = entry.as_ref().zip(staged.as_ref()).filter(|(_, staged)| staged.figures.removed > 0)
    {
        note_removal(holder, batch, entry, staged, survey).await?;
    }
    // What `lake` says now may not be what it said when the batch committed.
    let may_have_outbox = batch.lake.is_some() || batch.doomed || spec.is_some_and(|spec| spec.lake);
    let outbox = Outbox::new(holder.context, Shipment::Batches, holder.task.table(), batch.id);
    // Even one of no rows takes the place of a snapshot that a reload has left in the lake alone.
    let is_new_snapshot = loaded.is_some_and(|loaded| loaded.mode == Mode::Snapshot)
        && staged.as_ref().is_some_and(|staged| staged.figures.of_snapshot == 0);
    let has_changes = counts.is_some_and(|counts| counts.changed() > 0);
    if (may_have_outbox && has_changes) || (batch.lake.is_some() && is_new_snapshot) {
        deliver(holder, &outbox, batch, survey, counts.is_some_and(|counts| counts.inserted + counts.updated > 0))
            .await?;
    }
    let skipped = [(tally.skipped, "bad rows"), (tally.skipped_files.len() as u64, "bad files")];
    let skipped = skipped.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| {
        format!("{count} {what} were skipped. They are listed under {}", bucket.url(keys.all_rejects()))
    });
    // A row that the list of keys lacks has gone since it was read, and no later batch may take that for no change.
    let is_in_step = entry.as_ref().is_none_or(|entry| entry.get(Figure::Unmatched) == 0);
    let (ignored, upkeep) = (counts.map_or(0, |counts| counts.ignored), &holder.records.table.upkeep);
    let (agreed, positions) = match counts {
        Some(counts) => {
            let has_changed_table = changes_table(&holder.records.table, batch.purpose, counts, survey);
            // What outlasts the work files is a survey without slices.
            let is_all_there = |(survey, progress): &(&Survey, &Progress)| {
                !batch.doomed || (!survey.slices.is_empty() && progress.unfinished().is_empty())
            };
            let read = survey.zip(progress).filter(is_all_there);
            match survey.and_then(|survey| Some((survey, survey.tenants.as_ref()?))) {
                Some(tenants) => {
                    agreement::renew_positions(holder, tenants, read.map(|(_, progress)| progress), has_changed_table)
                        .await?
                }
                // Without its survey, nothing says that the table no longer has tenants.
                None => (
                    agreement::renew(holder, read, counts, has_changed_table).await?,
                    holder.records.table.positions.filter(|_| survey.is_none()),
                ),
            }
        }
        None => (None, None),
    };
    let closing = Closing {
        agreed,
        positions,
        survey,
        counts,
        tally: &tally,
        reached_warehouse: entry.is_some() || is_abandoned,
        load: entry.as_ref().and_then(LastLoad::of),
        warnings: warning.into_iter().chain(skipped).collect(),
        findings,
        read_digest: progress
            .filter(|_| is_in_step && !batch.doomed)
            .and_then(|progress| progress.read_digest(&batch.settings, ignored)),
        usage: progress.map(Progress::usage).unwrap_or_default() + holder.context.usage(),
        plan: &holder.plan,
        reason: staged.map(|staged| staged.reason),
        expired: match spec.zip(survey).filter(|_| !batch.doomed) {
            Some((spec, survey)) => expired_for_load(spec, Some(&survey.drift.loaded), upkeep, &holder.plan.now()),
            None => upkeep.gap().cloned(),
        },
    };
    let settings = spec.map(identity::of_load).unwrap_or_default();
    // Nothing comes back for the outbox once the batch is closed, and all that it held is delivered by now.
    if may_have_outbox && closing.reached_warehouse {
        outbox.discard().await;
    }
    Ok(holder.update(|records, now| records.close(holder.job, &settings, &closing, now)).await?)
}

/// Lists the removed rows for `restore`, now that they are known to have gone.
async fn note_removal(
    holder: &Holder<'_>,
    batch: &OpenBatch,
    entry: &Entry,
    staged: &Staged,
    survey: Option<&Survey>,
) -> Result<()> {
    // The rows are as they were stored, but for the columns that a reload has put under their new policy.
    let mut policies = holder.records.table.loaded.as_ref().map(Loaded::policies);
    if let Some((policies, drift)) = policies.as_mut().zip(survey.map(|survey| &survey.drift)) {
        policies.extend(drift.loaded.policies().into_iter().filter(|(name, _)| drift.resanitised.contains(name)));
    }
    let (table, mut runs) = (holder.task.table(), vec![entry.run.clone(), holder.job.id.run.clone()]);
    runs.dedup();
    let removal = Removal {
        runs,
        reason: staged.reason,
        rows: staged.figures.removed,
        columns: staged.saved.clone(),
        policies,
        manifest: s3_keys::removed_rows(table, batch.id) + Unload::MANIFEST,
    };
    holder.context.bucket.store(&s3_keys::removal(table, batch.id), &removal).await
}

/// Puts a committed batch in the lake. A snapshot takes the place of any earlier one of its time.
async fn deliver(
    holder: &Holder<'_>,
    outbox: &Outbox<'_>,
    batch: &OpenBatch,
    survey: Option<&Survey>,
    has_rows: bool,
) -> Result<(), Halt> {
    let folder = batch.lake.clone().or_else(|| Some(survey?.lake_folder(holder.task.table())));
    let files = if has_rows { outbox.files().await? } else { Some(Vec::new()) };
    let Some((folder, files)) = folder.zip(files) else { return Ok(()) };
    outbox.deliver(&files, &folder, ExportFormat::Csv).await?;
    if survey.is_some_and(|survey| survey.drift.loaded.mode == Mode::Snapshot) {
        outbox.delete_earlier(Some(&folder)).await?;
    }
    Ok(())
}

fn counts(tally: &Tally, entry: Option<&Entry>, staged: Option<&Staged>, marks: bool) -> Counts {
    let figure = |figure| entry.map_or(0, |entry| entry.get(figure));
    Counts {
        extracted: tally.rows + tally.skipped,
        inserted: figure(Figure::Inserted),
        updated: figure(Figure::Updated),
        deleted: figure(Figure::Deleted),
        // The staged figures expire with the work files, and the ledger does not.
        removed: staged.map_or(if marks { 0 } else { figure(Figure::Deleted) }, |staged| staged.figures.removed),
        ignored: staged.map_or(0, |staged| staged.figures.ignored),
        reconciled: staged.map(|staged| staged.figures.reconciled).unwrap_or_default(),
        nulled: tally.nulled,
        truncated: tally.truncated,
        skipped: tally.skipped,
        rounded: tally.rounded,
        ragged: tally.ragged,
        expired: figure(Figure::Rows),
        ..Counts::default()
    }
}
