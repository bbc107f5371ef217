//! Copies a batch from S3 into staging, compares it with its table, and refuses it there if it would do harm.
//!
//! This is a holder's first guarded transaction: it waits out a predecessor's SQL and fences it.

use nightshift_aws::archives;
use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::command::command;
use nightshift_core::failure::Refusal;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::checkpoint::check_files;
use nightshift_core::load::contest::Dispute;
use nightshift_core::load::figures::{Figures, Staged};
use nightshift_core::load::guards::Guards;
use nightshift_core::load::merge::Merge;
use nightshift_core::load::plan::{Destination, LoadPlan, Matching};
use nightshift_core::load::preview::{self, Places};
use nightshift_core::load::work::WorkTables;
use nightshift_core::load::{recall, staging};
use nightshift_core::manifest::Manifest;
use nightshift_core::name::listed;
use nightshift_core::retention::due::expired_for_load;
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::slice::Part;
use nightshift_core::sql::copy::Files;
use nightshift_core::sql::sanitise::Sanitising;
use nightshift_core::sql::table::{Definition, ExistingColumn};
use nightshift_core::sql::{Row, number, singly};
use nightshift_core::state::standing::Restored;

use super::Load;
use super::checkpoints::Progress;
use super::sources::files::{Contents, note_contents};
use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::sanitise::sanitise;

/// How staging ended, short of a failure.
enum Staging {
    Ready(Box<Staged>),
    /// An earlier holder has committed the batch.
    Ended,
    NeedsAllFiles,
    OutOfStep(Restored),
}

pub async fn copy(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    if holder.open_batch()?.0.doomed {
        return Ok(job.then(Step::Upsert));
    }
    let warehouse = context.warehouse();
    let mut driver = holder.driver(&warehouse);
    let result = stage(&holder, &mut driver).await;
    holder.answer(result.map(|()| job.then(Step::Upsert)), driver)
}

async fn stage(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<(), Halt> {
    let (bucket, (_, keys)) = (&holder.context.bucket, holder.open_batch()?);
    let survey = holder.survey(&keys).await?;
    let progress = Progress::read(holder, &keys, &survey).await?;
    if !progress.unfinished().is_empty() {
        return Err(Kind::Service
            .because("the batch's checkpoints are gone from S3")
            .remedy(format!("{} reads the source again", command("resume")))
            .into());
    }
    let load = Load::new(holder, &keys, &survey, &progress)?;
    let tally = progress.tally(Part::Rows);
    let mut soundness = load
        .spec
        .kind
        .files()
        .map_or(Ok(()), |file_spec| check_files(file_spec, &tally, &bucket.url(keys.all_rejects())));
    if let Some(files) = survey.kind.files().filter(|_| !holder.has_submitted("stage")) {
        match note_contents(holder, files, &tally).await? {
            Contents::AsSurveyed => {}
            Contents::Misjudged => return Ok(holder.doom_batch().await?),
            Contents::Refused(failure) => soundness = soundness.and(Err(failure)),
        }
    }
    let staging = match soundness.and_then(|()| load.reaches_warehouse()) {
        Ok(false) => return Ok(()),
        Ok(true) => {
            holder.prepare(driver).await?;
            match load.stage(driver).await {
                Err(halt) => load.restore_behind(explain(holder, halt), driver).await.map(Staging::OutOfStep),
                staging => staging,
            }
        }
        Err(failure) => Err(failure.into()),
    };
    match staging {
        Ok(Staging::Ready(staged)) => Ok(bucket.store(&keys.staged(holder.job.token), &staged).await?),
        Ok(Staging::Ended) => Ok(holder.doom_batch().await?),
        Ok(Staging::OutOfStep(restored)) => Ok(load.start_over(restored).await?),
        Ok(Staging::NeedsAllFiles) => {
            holder.change(|records| records.table.owes_whole_read = true).await?;
            Ok(holder.doom_batch().await?)
        }
        // The same rows would fail again, even after the source is mended.
        Err(Halt::Failed(failure)) if matches!(failure.kind, Kind::Data | Kind::Guard | Kind::Project) => {
            holder.doom_batch().await?;
            if load.batch.token == holder.job.token {
                return Err(failure.into());
            }
            // An earlier holder read them, and the source may have been mended since.
            let warning = "the rows that an earlier attempt had read could not be loaded, so the source was read again";
            Ok(holder.change(|records| records.outcome.warn([warning])).await?)
        }
        Err(halt) => Err(halt),
    }
}

impl Load<'_> {
    async fn stage(&self, driver: &mut Driver<'_>) -> Result<Staging, Halt> {
        let Self { holder, spec, survey, .. } = *self;
        let held = self.held_columns(driver).await?;
        let plan = self.plan(&held)?;
        self.check_columns(&plan).await?;
        let merge = self.merge(&plan);
        let mut work = vec![self.tables.drop_all()];
        if !plan.stale.is_empty() {
            let WorkTables { sanitised: into, values, outputs, .. } = self.tables.clone();
            let (from, columns, stale) = (spec.table.clone(), held.clone(), plan.stale.clone());
            let sanitising = Sanitising { from, condition: "1 = 1".into(), columns, stale, into, values, outputs };
            let (first, prefix) = (std::mem::take(&mut work), self.keys.sanitised(holder.job.token));
            if !sanitise(holder, driver, &self.aside("sanitise"), first, &sanitising, &prefix).await? {
                return Ok(Staging::Ended);
            }
        }
        for part in survey.parts() {
            work.extend(self.fill(part).await?);
        }
        work.extend(survey.tenants.iter().flat_map(|batch| self.tables.list_tenants(batch)));
        let (key, files) = (survey.shape.typed_key(), survey.kind.files());
        if let Some(files) = files {
            work.extend(self.tables.list_files(files, &self.progress.tally(Part::Rows).skipped_files));
            work.extend(merge.supersede(&key, files));
        }
        // Only a repair's second pass changes the table.
        let repairs = holder.plan.verify.is_some_and(|verify| verify.repair);
        let may_change =
            survey.verification.as_ref().is_none_or(|verification| repairs && verification.suspects.is_some());
        let mut queries = vec![merge.soundness_query(&survey.shape, &survey.kind)];
        if may_change {
            work.extend(merge.compare());
            queries.push(merge.figures_query());
        }
        let (dispute, standing) = (merge.dispute_query(&key), self.standing_query());
        let (asks_dispute, asks_standing) = (dispute.is_some(), standing.is_some());
        queries.extend(dispute.into_iter().chain(standing));
        let Some(answers) = driver.work_aside(&self.aside("stage"), singly(work), &queries).await? else {
            return Ok(Staging::Ended);
        };
        let mut answers = answers.into_iter();
        let [soundness, counts, dispute, standing] = [true, may_change, asks_dispute, asks_standing]
            .map(|is_asked| is_asked.then(|| answers.next().unwrap_or_default()));
        if let Some(restored) = standing.map(|rows| Restored::judge(&rows)).transpose()?.flatten() {
            return Ok(Staging::OutOfStep(restored));
        }
        self.check_soundness(&soundness.unwrap_or_default())?;
        match dispute.map(|rows| Dispute::read(&rows, &survey.shape.key_names())).transpose()?.flatten() {
            Some(Dispute::NeedsAllFiles) => return Ok(Staging::NeedsAllFiles),
            Some(Dispute::Refused(failure)) => return Err(failure.into()),
            None => {}
        }
        let figures = match counts {
            Some(rows) => self.recall(driver, &merge, merge.read_figures(&rows)?).await?,
            None => Some(Figures::default()),
        };
        let Some(figures) = figures else { return Ok(Staging::Ended) };
        let leaves_files = files.is_some_and(|files| files.leaves_some_unread);
        if leaves_files && figures.removed > 0 && matches!(plan.matching, Matching::Key { .. }) {
            return Ok(Staging::NeedsAllFiles);
        }
        // A repair stages only the ranges that differ.
        let compared =
            holder.records.outcome.findings.as_ref().map(|first| first.compared.saturating_sub(figures.staged));
        Guards { unread: compared.unwrap_or(plan.guards.unread), ..plan.guards.clone() }
            .check(&spec.table, &figures)?;
        Ok(Staging::Ready(Box::new(Staged { figures, reason: plan.reason(), held, saved: merge.removed_columns() })))
    }

    /// The catalogue is asked only where the table's state may not tell.
    async fn held_columns(&self, driver: &mut Driver<'_>) -> Result<Vec<ExistingColumn>, Halt> {
        match self.before().filter(|_| !self.survey.drift.alters_table) {
            Some(before) => Ok(before.held()),
            None => match self.holder.columns(driver).await? {
                none if none.is_empty() && self.before().is_some() && !self.survey.is_whole() => {
                    Err(self.holder.table_is_gone())
                }
                held => Ok(held),
            },
        }
    }

    async fn check_columns(&self, plan: &LoadPlan) -> Result<()> {
        let Self { holder, spec, survey, .. } = *self;
        if plan.destination == Destination::Table {
            Definition::of(plan, &survey.shape).alteration(&spec.table, &plan.held)?;
        }
        if survey.drift.alters_table && survey.purpose != Purpose::Verify {
            let (bucket_url, by) = (holder.context.bucket.url(""), holder.context.settings.unloader());
            if let Some(warning) = preview::check_size(
                spec,
                survey,
                &Places { staging: &holder.plan.staging, bucket_url: &bucket_url, by },
                &self.holder.context.settings.environment,
            )? {
                holder.change(|records| records.outcome.warn([&warning])).await?;
            }
        }
        Ok(())
    }

    /// Writes a part's manifest, and returns the SQL that loads it.
    async fn fill(&self, part: Part) -> Result<Vec<String>> {
        let Self { holder, progress, keys, .. } = *self;
        let (bucket, tally) = (&holder.context.bucket, progress.tally(part));
        let manifest_url = bucket.url(&keys.manifest(part));
        if tally.rows > 0 && !holder.has_submitted("stage") {
            // Finished slices never change, so a manifest that is there already says the same.
            let manifest = Manifest::of(progress.chunks(part).map(|key| bucket.url(&key)));
            bucket.put_new(&keys.manifest(part), manifest.to_bytes()).await?;
        }
        let source =
            (tally.rows > 0).then_some(Files { manifest_url: &manifest_url, role: &holder.context.settings.copy_role });
        Ok(staging::fill(self.tables.of(part), &self.survey.shape_of(part), source, &tally.escaped))
    }

    fn check_soundness(&self, rows: &[Row]) -> Result<()> {
        let (copied, clashes, extracted) = (number(rows, 0)?, number(rows, 1)?, self.progress.tally(Part::Rows).rows);
        if copied != extracted {
            return Err(Kind::Data
                .because(format!("COPY loaded {copied} rows of the {extracted} extracted"))
                .remedy(format!("{} reads the source again", command("resume"))));
        }
        if clashes > 0 {
            return Err(Kind::Data.because(format!("the key ({}) is not unique: {clashes} of its values stand twice, or differ only by trailing spaces, \
                 which Redshift ignores. The rows are in {}", listed(self.survey.shape.key_names()), self.tables.rows)).remedy("Mend the source or `key:`, then resume; if the twin is an old row, reload the table"));
        }
        Ok(())
    }

    /// Looks in the archives for the new rows that are old enough to be there. Nothing if the batch has ended.
    async fn recall(
        &self,
        driver: &mut Driver<'_>,
        merge: &Merge<'_>,
        figures: Figures,
    ) -> Result<Option<Figures>, Halt> {
        let Self { holder, spec, survey, keys, .. } = *self;
        let (bucket, state) = (&holder.context.bucket, &holder.records.table);
        let Some((cutoff, late)) = merge.archived_below.zip(figures.late) else { return Ok(Some(figures)) };
        let series = survey.drift.loaded.series;
        let lots = recall::lots(&archives::archives(bucket, &spec.table).await?, series, cutoff, late);
        if lots.is_empty() {
            return Ok(Some(Figures { late: None, ..figures }));
        }
        let urls =
            archives::manifests(bucket, &lots.iter().collect::<Vec<_>>(), &keys.recalled(holder.job.token)).await?;
        let files: Vec<_> =
            urls.iter().map(|manifest_url| Files { manifest_url, role: &holder.context.settings.copy_role }).collect();
        let expired = expired_for_load(spec, Some(&survey.drift.loaded), &state.upkeep, &holder.plan.now());
        // A later run looks for rows that are in date again only in the gap.
        let stays_away = expired.zip(state.upkeep.gap()).map(|(expired, gap)| expired.at_most(gap));
        let work = recall::statements(merge, series, &lots, &files, stays_away.as_ref());
        let answers = driver.work_aside(&self.aside("recall"), work, &[merge.figures_query()]).await?;
        Ok(answers.map(|answers| merge.read_figures(&answers.concat())).transpose()?)
    }
}

fn explain(holder: &Holder, halt: Halt) -> Halt {
    match halt {
        Halt::Failed(failure) if failure.refusal() == Some(&Refusal::BadRow) => failure.of_kind(Kind::Data).into(),
        other => holder.explain(other),
    }
}
