//! Commits a staged batch to its table.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::command::command;
use nightshift_core::failure::{Kind, Refusal};
use nightshift_core::load::figures::Staged;
use nightshift_core::load::journal::{self, Journal};
use nightshift_core::load::merge::Merge;
use nightshift_core::load::plan::Destination;
use nightshift_core::name::TableName;
use nightshift_core::s3_keys::{self, Shipment};
use nightshift_core::sql::table::Definition;
use nightshift_core::sql::{drop_table, fits_in_commit, publish, singly};
use nightshift_core::state::ledger::{self, Entry};

use super::Load;
use crate::writing::outbox::Outbox;
use crate::writing::publish::swap_in;

impl Load<'_> {
    /// Also returns what there is to warn of.
    pub(super) async fn commit(
        &self,
        driver: &mut Driver<'_>,
        staged: &Staged,
    ) -> Result<(Entry, Option<String>), Halt> {
        self.try_commit(driver, staged).await.map_err(|halt| match halt {
            Halt::Failed(failure) if failure.refusal() == Some(&Refusal::Assertion) => Kind::Warehouse
                .because("its rows did not add up, so nothing was changed. Someone else may have written to it during the load").remedy(format!("{} compares it again", command("resume")))
                .into(),
            other => other,
        })
    }

    async fn try_commit(&self, driver: &mut Driver<'_>, staged: &Staged) -> Result<(Entry, Option<String>), Halt> {
        let Self { holder, spec, survey, batch, .. } = *self;
        let (plan, figures) = (self.plan(&staged.held)?, &staged.figures);
        let (merge, definition) = (self.merge(&plan), Definition::of(&plan, &survey.shape));
        let commit = holder.commit(ledger::LOAD).ending(batch);
        let unloads = self.unloads(&merge, staged)?;
        let mut ending = Vec::from_iter(merge.note_returned(figures));
        ending.extend([merge.account(figures, &commit), self.tables.drop_all()]);
        self.prepare_journals(driver).await?;

        if plan.destination != Destination::Table {
            let build = self.aside("build");
            let mut work = [publish::clear(&spec.table), vec![definition.create(&publish::next(&spec.table))]].concat();
            work.extend(merge.copy_rows().into_iter().chain(merge.apply(figures, &[], &build)));
            driver.work_aside(&build, singly(work).chain(unloads), &[]).await?;
            return swap_in(holder, driver, &commit, &[], ending).await;
        }

        // In one transaction with its first rows, so that nobody finds the table empty.
        let mut work: Vec<_> = plan.held.is_empty().then(|| definition.create(&spec.table)).into_iter().collect();
        if survey.drift.alters_table && !plan.held.is_empty() {
            self.fit_table(driver, &definition).await?;
        }
        work.extend(merge.apply(figures, &survey.journals, &commit));
        if fits_in_commit(work.iter().chain(unloads.iter().flatten()).chain(&ending)) {
            work.extend(unloads.concat());
        } else {
            driver.work_aside(&self.aside("unload"), unloads, &[]).await?;
        }
        let stands = merge.snapshot_stands(figures).then(|| {
            let replace = holder.command(&format!("run --select {} --at TIME --discard-history", spec.table));
            format!("the snapshot {} was taken before, and stands. {replace} replaces it", survey.snapshot_id)
        });
        Ok((driver.commit(&commit, [work, ending].concat()).await?, stands))
    }

    /// Widens the table and adds to it what the batch needs.
    async fn fit_table(&self, driver: &mut Driver<'_>, definition: &Definition) -> Result<(), Halt> {
        let (holder, table) = (self.holder, &self.spec.table);
        let existing = holder.columns(driver).await?;
        if existing.is_empty() {
            return Err(holder.table_is_gone());
        }
        let alteration = definition.alteration(table, &existing)?;
        if let Some(wider) = &alteration.widened {
            let next = publish::next(table);
            let build = [publish::clear(table), vec![wider.create(&next), wider.copy_rows(table, &next)]].concat();
            driver.commit(&holder.commit("build"), build).await?;
            swap_in(holder, driver, &holder.commit("widen"), &[], Vec::new()).await?;
        }
        // An earlier holder may have widened it, and left the old table behind.
        let clean_up = alteration.widened.is_none().then(|| publish::drop_prior(table));
        driver.execute("add columns", &clean_up.into_iter().chain(alteration.additions).collect::<Vec<_>>()).await
    }

    async fn prepare_journals(&self, driver: &mut Driver<'_>) -> Result<(), Halt> {
        let (state, noted) = (&self.holder.records.table, &self.survey.journals);
        let new = noted.iter().filter(|journal| !state.prepared || !state.journals.contains_key(&journal.table));
        // A rollup drops its own former journal, once it has counted what waits there.
        let is_wanted = |old: &&TableName| self.spec.rollups.keys().any(|rollup| Journal::is_of(old, rollup));
        let unwanted =
            state.journals.keys().filter(|old| !is_wanted(old) && !noted.iter().any(|journal| journal.table == **old));
        let statements: Vec<_> = new.map(journal::create).chain(unwanted.map(drop_table)).collect();
        if statements.is_empty() { Ok(()) } else { driver.create_missing("journals", &statements).await }
    }

    /// What leaves the table, and what the lake is to have. Both are read from the work tables.
    fn unloads(&self, merge: &Merge, Staged { figures, .. }: &Staged) -> Result<Vec<Vec<String>>, Halt> {
        let Self { holder, spec, batch, .. } = *self;
        let (context, by) = (holder.context, holder.context.settings.unloader());
        let removed = (figures.removed > 0)
            .then(|| merge.unload_removed(&context.bucket.url(&s3_keys::removed_rows(&spec.table, batch)), by));
        let written = (figures.written() > 0 && (spec.lake || holder.open_batch()?.0.lake.is_some()))
            .then(|| merge.unload_written(&Outbox::new(context, Shipment::Batches, &spec.table, batch).url(), by));
        Ok(removed.into_iter().chain(written).collect())
    }
}
