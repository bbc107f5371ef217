//! Ends the open batch: commits it or abandons it, and then closes it and moves the watermark.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::batch::{Part, Survey, Tally};
use nightshift_core::failure::Result;
use nightshift_core::history::Counts;
use nightshift_core::payload::Job;
use nightshift_core::s3_keys::Shipment;
use nightshift_core::sql::ledger::{ABANDON, Entry, Figure};
use nightshift_core::sql::staging;
use nightshift_core::transitions::Closing;

use crate::Context;
use crate::checkpoints::Progress;
use crate::compare::compare;
use crate::load::Load;
use crate::outbox::Outbox;
use crate::turn::{Turn, take_turn};

pub async fn upsert(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    let warehouse = context.warehouse();
    let mut driver = turn.driver(&warehouse);
    let result = end_batch(&turn, &mut driver).await.map_err(|halt| turn.explain(halt));
    turn.answer(result, driver)
}

async fn end_batch(turn: &Turn<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let (bucket, spec, (batch, keys)) = (&turn.context.bucket, turn.load_spec()?, turn.open_batch()?);
    let survey =
        if batch.doomed { bucket.load::<Survey>(&keys.survey()).await? } else { Some(turn.survey(&keys).await?) };
    let progress = match &survey {
        Some(survey) => Some(Progress::read(bucket, &keys, survey).await?),
        None => None,
    };
    let load = survey.as_ref().zip(progress.as_ref()).map(|(survey, progress)| Load {
        turn,
        spec,
        survey,
        progress,
        batch: batch.id,
    });
    let (mut warnings, mut findings) = (Vec::new(), None);
    let entry = match load.filter(|_| !batch.doomed) {
        Some(load) if !load.progress.reaches_warehouse(spec) => None,
        Some(load) => Some(match &load.survey.audit {
            Some(audit) => {
                let (entry, found) = compare(&load, driver, audit, &keys).await?;
                findings = Some(found);
                entry
            }
            None => load.commit(driver, &mut warnings).await?,
        }),
        None => {
            // Under the batch's own commit id: either this goes in or the batch did, never both.
            turn.prepare(driver).await?;
            let drop_staged = staging::drop_all(&turn.plan.staging, &spec.table, batch.id);
            Some(driver.commit(&turn.commit(ABANDON).ending(batch.id), drop_staged).await?)
        }
    };
    let tally = progress.as_ref().map(|progress| progress.tally(Part::Rows)).unwrap_or_default();
    let counts = entry.as_ref().is_none_or(|entry| entry.operation != ABANDON).then(|| counts(&tally, entry.as_ref()));
    if let Some(load) = load.filter(|_| spec.lake && counts.is_some_and(|counts| counts.changed() > 0)) {
        load.deliver().await?;
    }
    let skipped = [(tally.skipped, "bad rows"), (tally.skipped_files.len() as u64, "bad files")];
    for (count, what) in skipped.into_iter().filter(|(count, _)| *count > 0) {
        warnings.push(format!("{count} {what} were skipped. They are listed under {}", bucket.url(keys.all_rejects())));
    }
    // A row that the census lacks has gone since it was read, and no later batch may take that for no change.
    let is_in_step = entry.as_ref().is_none_or(|entry| entry.get(Figure::Clashes) == 0);
    let closing = Closing {
        survey: survey.as_ref(),
        counts,
        bytes: tally.bytes,
        reached_warehouse: entry.is_some(),
        warnings,
        findings,
        echo: progress.as_ref().filter(|_| is_in_step).and_then(|progress| progress.echo(&batch.settings)),
        usage: progress.as_ref().map(Progress::usage).unwrap_or_default() + turn.context.usage(),
        at: turn.plan.at.timestamp(),
    };
    let answer = turn.update(|records, now| records.close(turn.job, &turn.task.fingerprint, &closing, now)).await?;
    if spec.lake && entry.is_some() {
        Outbox::new(turn.context, Shipment::Batches, &spec.table, batch.id).discard().await;
    }
    Ok(answer)
}

fn counts(tally: &Tally, entry: Option<&Entry>) -> Counts {
    let figure = |figure| entry.map_or(0, |entry| entry.get(figure));
    Counts {
        extracted: tally.rows + tally.skipped,
        inserted: figure(Figure::Inserted),
        updated: figure(Figure::Updated),
        deleted: figure(Figure::Deleted),
        nulled: tally.nulled,
        truncated: tally.truncated,
        skipped: tally.skipped,
        expired: figure(Figure::Rows),
        ..Counts::default()
    }
}
