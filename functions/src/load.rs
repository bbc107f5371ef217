//! Commits a staged batch to its table.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::batch::{BatchId, Part, Survey};
use nightshift_core::name::TableName;
use nightshift_core::s3_keys::Shipment;
use nightshift_core::spec::{ExportFormat, LoadSpec, Mode};
use nightshift_core::sql::ledger::{Commit, Entry, Figure};
use nightshift_core::sql::merge::{self, Merge};
use nightshift_core::sql::table::{Definition, ExistingColumn};
use nightshift_core::sql::unload::Unload;
use nightshift_core::sql::{drop_table, journal, publish, staging};

use crate::checkpoints::Progress;
use crate::outbox::Outbox;
use crate::publish::swap_in;
use crate::turn::Turn;

#[derive(Clone, Copy)]
pub struct Load<'a> {
    pub turn: &'a Turn<'a>,
    pub spec: &'a LoadSpec,
    pub survey: &'a Survey,
    pub progress: &'a Progress<'a>,
    pub batch: BatchId,
}

impl<'a> Load<'a> {
    pub fn staged(&self, part: Part) -> TableName {
        staging::table_for(&self.turn.plan.staging, &self.spec.table, self.batch, part)
    }

    pub fn drop_staged(&self) -> Vec<String> {
        staging::drop_all(&self.turn.plan.staging, &self.spec.table, self.batch)
    }

    pub fn merge<'m>(&self, commit: &'m Commit, staged: &'m TableName) -> Merge<'m>
    where
        'a: 'm,
    {
        let (spec, survey, key_bounds) = (self.spec, self.survey, self.progress.key_bounds());
        Merge { spec, survey, commit, target: &spec.table, staged, census: None, within: None, key_bounds }
    }

    pub async fn commit(&self, driver: &mut Driver<'_>, warnings: &mut Vec<String>) -> Result<Entry, Halt> {
        let Self { turn, spec, survey, batch, .. } = *self;
        let (table, commit) = (&spec.table, turn.commit("load").ending(batch));
        let (staged, census) = (self.staged(Part::Rows), survey.census(spec).map(|part| self.staged(part)));
        let of_files = survey.files.as_ref().filter(|_| matches!(spec.mode, Mode::Upsert | Mode::Append));
        let within = of_files
            .map(|files| merge::of_files(&staged, &files.overwritten, &self.progress.tally(Part::Rows).skipped_files));
        let census = census.as_ref().or(within.as_ref().map(|_| &staged));
        let merge = Merge { census, within: within.as_deref(), ..self.merge(&commit, &staged) };
        let definition = Definition::of(spec, &survey.shape);
        self.prepare_journals(driver).await?;

        if survey.replaces_table() {
            let (next, build) = (publish::next(table), turn.commit("build").unless_ended(batch));
            let fill = Merge { commit: &build, target: &next, ..merge }.fill();
            let work = [publish::clear(table), vec![definition.create(&next)], fill, self.unload(&staged)].concat();
            let built = driver.commit(&build, work).await?;
            let count = commit.record(
                &[Figure::Inserted, Figure::Rows].map(|figure| (figure, format!("SELECT {}", built.get(figure)))),
            );
            let (entry, warning) =
                swap_in(turn, driver, &commit, &[], [vec![count], self.drop_staged()].concat()).await?;
            warnings.extend(warning);
            return Ok(entry);
        }
        let work = if !survey.drift.alters_table || self.fit_table(driver, &definition).await? {
            merge.merge()
        } else {
            // In one transaction with its first rows, so that nobody finds the table empty.
            [vec![definition.create(table)], merge.fill()].concat()
        };
        driver.commit(&commit, [work, self.unload(&staged), self.drop_staged()].concat()).await
    }

    /// Widens the table and adds to it what the batch needs. Returns false if there is no table yet.
    async fn fit_table(&self, driver: &mut Driver<'_>, definition: &Definition) -> Result<bool, Halt> {
        let (turn, table) = (self.turn, &self.spec.table);
        let existing = turn.columns(driver).await?;
        if existing.is_empty() {
            return if self.survey.is_whole() { Ok(false) } else { Err(turn.table_is_gone()) };
        }
        let alteration = definition.alteration(table, &existing)?;
        if let Some(wider) = &alteration.widened {
            let next = publish::next(table);
            let build = [publish::clear(table), vec![wider.create(&next), wider.copy_rows(table, &next)]].concat();
            driver.commit(&turn.commit("build"), build).await?;
            swap_in(turn, driver, &turn.commit("widen"), &[], Vec::new()).await?;
        }
        driver.execute("add columns", &alteration.additions).await?;
        Ok(true)
    }

    async fn prepare_journals(&self, driver: &mut Driver<'_>) -> Result<(), Halt> {
        let state = &self.turn.records.table;
        let new = self
            .survey
            .journals
            .iter()
            .filter(|journal| !state.prepared || !state.journals.contains_key(&journal.table));
        let wanted = self.turn.journals();
        let unwanted = state
            .journals
            .keys()
            .filter(|old| !wanted.iter().chain(&self.survey.journals).any(|journal| journal.table == **old));
        let statements: Vec<_> = new.map(journal::create).chain(unwanted.map(drop_table)).collect();
        if statements.is_empty() { Ok(()) } else { driver.create_missing("journals", &statements).await }
    }

    fn outbox(&self) -> Outbox<'a> {
        Outbox::new(self.turn.context, Shipment::Batches, &self.spec.table, self.batch)
    }

    /// From staging, and not the chunks, which may hold rows that were skipped or superseded.
    fn unload(&self, staged: &TableName) -> Vec<String> {
        if !self.spec.lake || self.progress.tally(Part::Rows).rows == 0 {
            return Vec::new();
        }
        let columns = self.survey.shape.columns.iter();
        let columns: Vec<_> = columns
            .map(|column| ExistingColumn { name: column.name.clone(), type_sql: column.column_type.to_string() })
            .collect();
        let (url, role) = (self.outbox().url(), &self.turn.context.settings.copy_role);
        Unload { columns: &columns, rows: &staged.sql(), format: ExportFormat::Csv, url: &url, role }.statements()
    }

    /// Puts a committed batch in the lake.
    pub async fn deliver(&self) -> Result<(), Halt> {
        let (table, id, outbox) = (&self.spec.table, self.survey.snapshot_id, self.outbox());
        let folder = match self.spec.mode {
            Mode::Snapshot => Shipment::Batches.lake_partition(table, nightshift_core::shape::SNAPSHOT_ID, id),
            _ => {
                let day =
                    format!("{:04}-{:02}-{:02}", id / 10_000_000_000, id / 100_000_000 % 100, id / 1_000_000 % 100);
                Shipment::Batches.lake_partition(table, "loaded_on", day)
            }
        };
        outbox.deliver(&outbox.files().await?.unwrap_or_default(), &folder, ExportFormat::Csv).await.map(drop)
    }
}
