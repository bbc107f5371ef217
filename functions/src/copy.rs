//! Copies a batch from S3 into staging, and refuses it there if it would harm its table.
//!
//! This is a holder's first guarded transaction: it waits out a predecessor's SQL and fences it.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::batch::{BatchId, Part, Survey};
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::files;
use nightshift_core::manifest::Manifest;
use nightshift_core::name::listed;
use nightshift_core::payload::{Job, Step};
use nightshift_core::s3_keys::BatchKeys;
use nightshift_core::spec::Mode;
use nightshift_core::sql::ledger::{Entry, Figure};
use nightshift_core::sql::staging::{self, Files};
use nightshift_core::sql::{self, count_rows, merge};

use crate::Context;
use crate::checkpoints::Progress;
use crate::turn::{Turn, take_turn};

pub async fn copy(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    if turn.open_batch()?.0.doomed {
        return Ok(job.then(Step::Upsert));
    }
    let warehouse = context.warehouse();
    let mut driver = turn.driver(&warehouse);
    let result = stage(&turn, &mut driver).await;
    // The same files would fail again, even after the source is mended.
    if matches!(&result, Err(Halt::Failed(failure)) if failure.kind == Kind::Data) {
        turn.doom_batch().await?;
    }
    turn.answer(result.map(|()| job.then(Step::Upsert)), driver)
}

async fn stage(turn: &Turn<'_>, driver: &mut Driver<'_>) -> Result<(), Halt> {
    let (spec, (batch, keys)) = (turn.load_spec()?, turn.open_batch()?);
    let survey = turn.survey(&keys).await?;
    let progress = Progress::read(&turn.context.bucket, &keys, &survey).await?;
    if !progress.unfinished().is_empty() {
        return Err(Kind::Service
            .because("the batch's checkpoints are gone from S3. `nightshift resume` reads the source again")
            .into());
    }
    let tally = progress.tally(Part::Rows);
    if let Some(file_spec) = &spec.files {
        files::check_skipped(file_spec, &tally, &turn.context.bucket.url(keys.all_rejects()))?;
    }
    if !progress.reaches_warehouse(spec) {
        return Ok(());
    }
    let rows = tally.rows;
    turn.prepare(driver).await?;
    let mut work = Vec::new();
    for part in survey.parts() {
        work.extend(fill(turn, batch.id, &keys, &survey, &progress, part).await?);
    }
    let staged = staging::table_for(&turn.plan.staging, &spec.table, batch.id, Part::Rows);
    let joins_old_rows = turn.records.table.loaded.is_some() && !survey.replaces_table() && spec.mode != Mode::Snapshot;
    let (commit, mut figures) = (turn.commit("copy").unless_ended(batch.id), vec![(Figure::Rows, count_rows(&staged))]);
    if survey.files.is_some() {
        work.push(commit.record(&std::mem::take(&mut figures)));
        work.extend(staging::sift_files(&staged, &survey.shape, &tally.skipped_files));
    }
    if !survey.shape.key.is_empty() {
        figures.push((
            Figure::Clashes,
            staging::count_clashes(&staged, &survey.shape, joins_old_rows.then_some(&spec.table)),
        ));
    }
    work.extend((!figures.is_empty()).then(|| commit.record(&figures)));
    let entry = driver.commit(&commit, work).await.map_err(|halt| explain(turn, halt))?;
    if entry.id != commit.id() {
        return Ok(());
    }
    check_staged(&entry, rows, &survey, &staged.to_string())?;
    if turn.records.table.loaded.is_none() {
        return Ok(());
    }
    let mut count = async |query: String| -> Result<u64, Halt> {
        Ok(sql::number(&driver.query("count", &[query]).await?.concat(), 0))
    };
    if survey.census(spec).is_some_and(|part| progress.tally(part).rows == 0) && !spec.allow_empty {
        if let held @ 1.. = count(count_rows(&spec.table)).await? {
            let advice = "If that is right, set `allow_empty: true` for the table";
            return Err(Kind::Data
                .because(format!("the source gave no rows, which would empty a table of {held}. {advice}"))
                .into());
        }
    } else if let Some(query) = merge::count_history_at_stake(spec, &survey, &staged)
        && let held = count(query).await?
        && held > rows
    {
        let advice = "List its old `columns` to leave a new one out, or reload it to accept the loss";
        return Err(Kind::Data
            .because(format!("reading the table whole would replace {held} rows with the source's {rows}. {advice}"))
            .into());
    }
    Ok(())
}

/// Writes a part's manifest, and returns the SQL that loads it.
async fn fill(
    turn: &Turn<'_>,
    batch: BatchId,
    keys: &BatchKeys,
    survey: &Survey,
    progress: &Progress<'_>,
    part: Part,
) -> Result<Vec<String>> {
    let (bucket, tally) = (&turn.context.bucket, progress.tally(part));
    let manifest_url = bucket.url(&keys.manifest(part));
    let is_submitted = turn.job.submitted.keys().any(|name| name.starts_with("copy"));
    if tally.rows > 0 && !is_submitted {
        // Finished slices never change, so a manifest that is there already says the same.
        bucket
            .put_new(&keys.manifest(part), Manifest::of(progress.chunks(part).map(|key| bucket.url(&key))).to_bytes())
            .await?;
    }
    let source =
        (tally.rows > 0).then_some(Files { manifest_url: &manifest_url, role: &turn.context.settings.copy_role });
    let table = staging::table_for(&turn.plan.staging, turn.task.table(), batch, part);
    Ok(staging::fill(&table, &survey.shape_of(part), source, &tally.escaped))
}

fn check_staged(entry: &Entry, rows: u64, survey: &Survey, staged: &str) -> Result<(), Failure> {
    let (copied, clashes) = (entry.get(Figure::Rows), entry.get(Figure::Clashes));
    if copied != rows {
        return Err(Kind::Data.because(format!(
            "COPY loaded {copied} rows of the {rows} extracted. `nightshift resume` reads the source again"
        )));
    }
    if clashes > 0 {
        return Err(Kind::Data.because(format!(
            "the key ({}) is not unique: {clashes} of its values stand twice, or differ only by trailing spaces, which Redshift ignores. \
             The rows are in {staged}. Mend the source or `key:`, then resume; if the twin is an old row, reload the table",
            listed(survey.shape.key_names())
        )));
    }
    Ok(())
}

fn explain(turn: &Turn, halt: Halt) -> Halt {
    match halt {
        Halt::Failed(failure) if failure.message.contains("Load into table") => Kind::Data.because(failure).into(),
        other => turn.explain(other),
    }
}
