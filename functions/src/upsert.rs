//! Ends the open batch: commits it or abandons it, and then closes it and moves the watermark.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::batch::{BatchId, Part, Survey, Tally};
use nightshift_core::drift::needs_reload;
use nightshift_core::failure::Result;
use nightshift_core::history::Counts;
use nightshift_core::payload::Job;
use nightshift_core::records::Closing;
use nightshift_core::spec::LoadSpec;
use nightshift_core::sql::ledger::{Entry, Figure};
use nightshift_core::sql::merge::Merge;
use nightshift_core::sql::table::Definition;
use nightshift_core::sql::{catalog, publish, staging};

use crate::Context;
use crate::checkpoints::Progress;
use crate::publish::swap_in;
use crate::turn::{Turn, take_turn};

const ABANDON: &str = "abandon";

pub async fn upsert(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    let warehouse = context.warehouse();
    let mut driver = turn.driver(&warehouse);
    let result = end_batch(&turn, &mut driver).await;
    turn.answer(result, driver)
}

async fn end_batch(turn: &Turn<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let (bucket, spec, (batch, keys)) = (&turn.context.bucket, turn.load_spec()?, turn.open_batch()?);
    let survey =
        if batch.doomed { bucket.load::<Survey>(&keys.survey()).await? } else { Some(turn.survey(&keys).await?) };
    let tally = match &survey {
        Some(survey) => Progress::read(bucket, &keys, survey).await?.tally(Part::Rows),
        None => Tally::default(),
    };
    let mut warnings = Vec::new();
    let entry = match survey.as_ref().filter(|_| !batch.doomed) {
        Some(survey) if !survey.reaches_warehouse(spec, tally.rows) => None,
        Some(survey) => {
            let load = Load { turn, spec, survey, batch: batch.id };
            Some(load.commit(driver, &mut warnings).await?)
        }
        None => {
            // Under the batch's own commit id: either this goes in or the batch did, never both.
            turn.prepare(driver).await?;
            let drop_staged = staging::drop_all(&turn.plan.staging, &spec.table, batch.id);
            Some(driver.commit(&turn.commit(ABANDON).ending(batch.id), drop_staged).await?)
        }
    };
    if tally.skipped > 0 {
        warnings.push(format!(
            "{} rows with bad values were skipped. They are under {}",
            tally.skipped,
            bucket.url(keys.all_rejects())
        ));
    }
    let is_abandoned = entry.as_ref().is_some_and(|entry| entry.operation == ABANDON);
    let closing = Closing {
        survey: survey.as_ref(),
        counts: (!is_abandoned).then(|| counts(&tally, entry.as_ref())),
        bytes: tally.bytes,
        reached_warehouse: entry.is_some(),
        warnings,
    };
    Ok(turn.update(|records, now| records.close(turn.job, &turn.task.fingerprint, &closing, now)).await?)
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
    }
}

struct Load<'a> {
    turn: &'a Turn<'a>,
    spec: &'a LoadSpec,
    survey: &'a Survey,
    batch: BatchId,
}

impl Load<'_> {
    async fn commit(&self, driver: &mut Driver<'_>, warnings: &mut Vec<String>) -> Result<Entry, Halt> {
        let Self { turn, spec, survey, batch } = *self;
        let table = &spec.table;
        let commit = turn.commit("load").ending(batch);
        let staged_part = |part| staging::table_for(&turn.plan.staging, table, batch, part);
        let (staged, census) = (staged_part(Part::Rows), survey.census(spec).map(staged_part));
        let drop_staged = staging::drop_all(&turn.plan.staging, table, batch);
        let definition = Definition::of(spec, &survey.shape);
        let merge = Merge { spec, survey, commit: &commit, target: table, staged: &staged, census: census.as_ref() };

        if survey.replaces_table() {
            let (next, build) = (publish::next(table), turn.commit("build").unless_ended(batch));
            let fill = Merge { commit: &build, target: &next, ..merge }.fill();
            let built =
                driver.commit(&build, [publish::clear(table), vec![definition.create(&next)], fill].concat()).await?;
            let count = commit.record(&[(Figure::Inserted, format!("SELECT {}", built.get(Figure::Inserted)))]);
            let (entry, warning) = swap_in(driver, table, &commit, [vec![count], drop_staged].concat()).await?;
            warnings.extend(warning);
            return Ok(entry);
        }
        let work = if !survey.drift.alters_table || self.fit_table(driver, &definition).await? {
            merge.merge()
        } else {
            // In one transaction with its first rows, so that nobody finds the table empty.
            [vec![definition.create(table)], merge.fill()].concat()
        };
        driver.commit(&commit, [work, drop_staged].concat()).await.map_err(|halt| match halt {
            Halt::Failed(failure) if failure.message.contains(&format!("\"{table}\" does not exist")) => {
                self.table_is_gone()
            }
            other => other,
        })
    }

    /// Widens the table and adds to it what the batch needs. Returns false if there is no table yet.
    async fn fit_table(&self, driver: &mut Driver<'_>, definition: &Definition) -> Result<bool, Halt> {
        let (turn, table) = (self.turn, &self.spec.table);
        let existing = catalog::columns(&driver.query("columns", &[catalog::columns_query(table)]).await?.concat());
        if existing.is_empty() {
            return if self.survey.drift.refills { Ok(false) } else { Err(self.table_is_gone()) };
        }
        let alteration = definition.alteration(table, &existing)?;
        if let Some(wider) = &alteration.widened {
            let next = publish::next(table);
            let build = [publish::clear(table), vec![wider.create(&next), wider.copy_rows(table, &next)]].concat();
            driver.commit(&turn.commit("build"), build).await?;
            swap_in(driver, table, &turn.commit("widen"), Vec::new()).await?;
        }
        driver.execute("add columns", &alteration.additions).await?;
        Ok(true)
    }

    fn table_is_gone(&self) -> Halt {
        needs_reload(&self.spec.table, "the table is gone from the warehouse").into()
    }
}
