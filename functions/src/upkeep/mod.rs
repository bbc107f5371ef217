//! Archives a table's expired rows and deep-copies it, if either is due.
//!
//! Rows are unloaded and read back before one commit takes them out of the table. That commit
//! has an id of its own, under which a later holder may abandon it instead, so exactly one of
//! the two happens. Only then do the files appear under `lake/`.

pub mod crawl;
mod restore;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::command::command;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::ids::BatchId;
use nightshift_core::retention::due::{Due, UNSORTED_PERCENT};
use nightshift_core::retention::upkeep;
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::plan::Work;
use nightshift_core::run::transitions::Records;
use nightshift_core::s3_keys::{self, Shipment};
use nightshift_core::source::loaded::Loaded;
use nightshift_core::spec::derived::ExportFormat;
use nightshift_core::spec::load::{DeepCopy, LoadSpec};
use nightshift_core::sql::{self, catalog, fits_in_commit, publish};
use nightshift_core::state::archive::Archive;
use nightshift_core::state::ledger::{Commit, Entry, Figure};
use nightshift_core::state::open_write::OpenWrite;
use nightshift_core::state::upkeep::{Oldest, OpenUpkeep};

use self::restore::restore;
use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::grants;
use crate::writing::outbox::Outbox;
use crate::writing::publish::{Inspection, try_swap};
use crate::writing::settle::{abandon, settle_build};

pub async fn upkeep(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    let warehouse = context.warehouse();
    let mut driver = holder.driver(&warehouse);
    let result = dispatch(&holder, &mut driver).await.map_err(|halt| holder.explain(halt));
    holder.answer(result, driver)
}

/// Any job comes here first if it finds upkeep open, since only this function may deliver an archive.
async fn dispatch(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let state = &holder.records.table;
    if let Some(open) = state.upkeep_left_open() {
        Archiver { holder }.settle(driver, open).await?;
        return Ok(holder.job.then(holder.task.first_step()));
    }
    match &holder.task.work {
        Work::Upkeep => {
            let spec = holder.plan.load_of(holder.task.table()).ok_or_else(|| holder.misrouted())?;
            Keeper { holder, spec }.run(driver).await
        }
        Work::Restore(wanted) => restore(holder, driver, wanted).await,
        Work::Settle if state.open.is_some() => {
            holder.doom_batch().await?;
            Ok(holder.job.then(Step::Upsert))
        }
        Work::Settle => {
            settle_build(holder, driver).await?;
            Ok(holder.complete(|_| {}).await?)
        }
        Work::Load(_)
        | Work::Derive(_)
        | Work::Check(_)
        | Work::Prune
        | Work::Export(_)
        | Work::Crawl(_)
        | Work::Drop
        | Work::Rename(_)
        | Work::Log(..)
        | Work::Moment(_)
        | Work::Erase(_) => Ok(holder.job.then(holder.task.first_step())),
    }
}

/// What follows a commit of upkeep, whichever holder made it.
struct Archiver<'a> {
    holder: &'a Holder<'a>,
}

struct Keeper<'a> {
    holder: &'a Holder<'a>,
    spec: &'a LoadSpec,
}

/// What a look at the table showed.
#[derive(Default)]
struct Seen {
    work: Option<OpenUpkeep>,
    oldest: Option<Oldest>,
    unsorted_percent: Option<u64>,
}

#[derive(Default)]
struct Done {
    archived: u64,
    copied: bool,
    warnings: Vec<String>,
}

impl Keeper<'_> {
    async fn run(&self, driver: &mut Driver<'_>) -> Result<Job, Halt> {
        let (holder, state, archiver) = (self.holder, &self.holder.records.table, Archiver { holder: self.holder });
        holder.prepare(driver).await?;
        let due = Due::of(self.spec, state, &holder.plan.at)?;
        let seen = match &state.upkeep.open {
            Some(own) => Seen { work: Some(own.clone()), ..Seen::default() },
            None => self.look(driver, &due).await?,
        };
        if due.grants.is_some() {
            grants::settle(holder, driver, &self.spec.grants).await?;
            grants::execute(driver, "grant", &sql::grants::declared(&self.spec.table, &self.spec.grants)).await?;
        }
        let mut done = Done::default();
        if let Some(work) = &seen.work {
            holder
                .change(|records| {
                    work.archive.iter().for_each(|archive| records.table.upkeep.raise_cutoff(&archive.cutoff));
                    records.table.upkeep.open = Some(work.clone());
                })
                .await?;
            done = self.rewrite(driver, work).await?;
            archiver.deliver(work, done.archived).await?;
        }
        Ok(holder.complete(|records| self.record(records, &due, &seen, &done)).await?)
    }

    async fn look(&self, driver: &mut Driver<'_>, due: &Due) -> Result<Seen, Halt> {
        let (holder, table, mut seen) = (self.holder, &self.spec.table, Seen::default());
        let mut archive = None;
        if let Some(cutoff) = &due.may_have_expired {
            let found = driver.query("look", &[upkeep::look(table, cutoff)]).await?.concat();
            let value = |at| sql::cursor_value(&found, at, cutoff.value.column_type());
            seen.oldest = Some(Oldest { version: 0, column: cutoff.column.clone(), value: value(2)? });
            if sql::number(&found, 0)? > 0 {
                let (columns, day) = (holder.columns(driver).await?, holder.plan.at.date());
                let loaded = holder.records.table.loaded.as_ref();
                let (key, series) = (loaded.map(Loaded::row_key), loaded.map_or(0, |loaded| loaded.series));
                archive = Some(Archive {
                    cutoff: cutoff.clone(),
                    oldest: value(1)?,
                    columns,
                    day,
                    files: Vec::new(),
                    key,
                    series,
                    retired: loaded.map(Loaded::retired).unwrap_or_default(),
                    policies: loaded.map(Loaded::policies),
                });
            }
        }
        let mut copies = due.by_calendar || (archive.is_some() && self.spec.deep_copy == DeepCopy::Auto);
        if due.may_be_unsorted && !copies {
            seen.unsorted_percent = match driver.query("unsorted", &[catalog::unsorted_query(table)]).await {
                // The view leaves out an empty table, and has NULL for one without a sort key.
                Ok(found) => Some(match found.concat().as_slice() {
                    [row] if row.first() != Some(&None) => sql::parsed(row, 0)?,
                    _ => 0,
                }),
                // The view takes a grant. Without it, the loads' own counts decide.
                Err(halt) => halt.refusal().map(|_| None)?,
            };
            copies = seen.unsorted_percent.is_none_or(|percent| percent >= UNSORTED_PERCENT);
        }
        let (token, earlier_cutoff) = (holder.job.token, holder.records.table.upkeep.archived_below.clone());
        seen.work = (copies || archive.is_some()).then_some(OpenUpkeep { token, copies, archive, earlier_cutoff });
        Ok(seen)
    }

    async fn rewrite(&self, driver: &mut Driver<'_>, work: &OpenUpkeep) -> Result<Done, Halt> {
        let (holder, table, mut done) = (self.holder, &self.spec.table, Done::default());
        let ending = holder.commit("upkeep").ending(OpenWrite::Upkeep(work).commit_id());
        if let Some(archive) = &work.archive {
            let (Archive { columns, cutoff, .. }, url) = (archive, Archiver { holder }.outbox(work).url());
            let (commit, by) = (holder.commit("archive"), holder.context.settings.unloader());
            let mut unload = upkeep::archive(table, columns, cutoff, &url, by);
            let mut check = upkeep::check_archive(table, columns, cutoff, &commit);
            if fits_in_commit(unload.iter().flatten().chain(&check)) {
                check = [std::mem::take(&mut unload).concat(), check].concat();
            }
            driver.work_aside(&holder.commit("unload").unless_ended(commit.id()), unload, &[]).await?;
            done.archived = check_archive(&driver.commit(&commit, check).await?)?;
        }
        if work.copies {
            match self.copy(driver, work, done.archived, &ending).await? {
                Ok(()) => return Ok(Done { copied: true, ..done }),
                Err(why) => done.warnings.push(format!(
                    "it was not deep-copied, because {why}. Expired rows are deleted in place, and sorting is left to Redshift"
                )),
            }
        }
        let delete =
            work.archive.iter().flat_map(|archive| upkeep::delete(table, &archive.cutoff, done.archived, &ending));
        driver.commit_as("upkeep in place", &ending, delete.collect()).await?;
        if work.copies {
            driver.commit(&holder.commit("discard"), publish::clear(table)).await?;
        }
        Ok(done)
    }

    /// Otherwise says why the table cannot be swapped.
    async fn copy(
        &self,
        driver: &mut Driver<'_>,
        work: &OpenUpkeep,
        archived: u64,
        ending: &Commit,
    ) -> Result<Result<(), String>, Halt> {
        let (holder, table) = (self.holder, &self.spec.table);
        let before = Inspection::of(holder, driver, "inspect").await?;
        let live = before.live.as_ref().ok_or_else(|| holder.table_is_gone())?;
        // A copy may take hours, so whatever would stop the swap is found first.
        let succession = before.succession(live, &live.columns);
        match succession.swap() {
            Ok(swap) => {
                if let Err(halt) = driver.execute("probe", &sql::grants::keeping_case(swap.probe)).await {
                    return Ok(Err(succession.refused(&halt.refusal()?)));
                }
            }
            Err(why) => return Ok(Err(why)),
        }
        driver
            .commit(
                &holder.commit("build"),
                upkeep::copy(table, live, work.archive.as_ref().map(|archive| &archive.cutoff)),
            )
            .await?;
        let after = Inspection::of(holder, driver, "inspect again").await?;
        let live = after.live.as_ref().ok_or_else(|| holder.table_is_gone())?;
        if !after.built.is_empty() && after.built != live.columns {
            return Ok(Err("its columns changed during the copy".into()));
        }
        let account = [upkeep::account_for_swap(table, archived, ending)];
        Ok(try_swap(driver, &after.succession(live, &live.columns), ending, &[], &account).await?.map(drop))
    }

    fn record(&self, records: &mut Records, due: &Due, seen: &Seen, done: &Done) {
        if let Some(percent) = seen.unsorted_percent {
            records.table.upkeep.churn = records.table.upkeep.rows * percent / 100;
        }
        seen.work.iter().for_each(|work| Archiver { holder: self.holder }.count(records, work, done.archived));
        let Records { table, outcome } = records;
        (table.prepared, table.upkeep.open) = (true, None);
        table.upkeep.oldest = seen
            .oldest
            .clone()
            .map(|oldest| Oldest { version: table.version, ..oldest })
            .or(table.upkeep.oldest.take());
        table.upkeep.granted = due.grants.clone().or(table.upkeep.granted.take());
        outcome.deep_copied = done.copied;
        outcome.count_step(Step::Upkeep, done.archived);
        outcome.warn(&done.warnings);
    }
}

impl Archiver<'_> {
    /// Ends what an earlier holder began.
    async fn settle(&self, driver: &mut Driver<'_>, open: &OpenUpkeep) -> Result<(), Halt> {
        let entry = abandon(self.holder, driver, OpenWrite::Upkeep(open)).await?;
        let archived = entry.map(|entry| entry.get(Figure::Deleted));
        self.deliver(open, archived.unwrap_or(0)).await?;
        let settling = self.holder.change(|records| {
            match (records.table.upkeep.open.take_if(|stored| stored.token == open.token), archived) {
                (Some(open), Some(archived)) => self.count(records, &open, archived),
                (Some(open), None) => records.table.upkeep.archived_below = open.earlier_cutoff,
                (None, _) => {}
            }
        });
        Ok(settling.await?)
    }

    fn outbox(&self, work: &OpenUpkeep) -> Outbox<'_> {
        Outbox::new(
            self.holder.context,
            Shipment::Archive,
            self.holder.task.table(),
            BatchId { token: work.token, ordinal: 0 },
        )
    }

    fn folder(&self, archive: &Archive) -> String {
        Shipment::Archive.lake_partition(self.holder.task.table(), "archived_on", archive.day)
    }

    /// Also empties the outbox, since nothing comes back for it once the upkeep is recorded.
    async fn deliver(&self, work: &OpenUpkeep, archived: u64) -> Result<(), Halt> {
        let Some(archive) = &work.archive else { return Ok(()) };
        let (bucket, outbox) = (&self.holder.context.bucket, self.outbox(work));
        let index = s3_keys::archive(self.holder.task.table(), work.token);
        if archived > 0 && bucket.get(&index).await?.is_none() {
            let files =
                outbox.deliver(&outbox.required_files().await?, &self.folder(archive), ExportFormat::Csv).await?;
            bucket.store(&index, &Archive { files, ..archive.clone() }).await?;
        }
        outbox.discard().await;
        Ok(())
    }

    fn count(&self, Records { table, outcome }: &mut Records, work: &OpenUpkeep, archived: u64) {
        let is_own = work.token == self.holder.job.token;
        outcome.counts.archived += archived;
        if let Some(archive) = work.archive.as_ref().filter(|_| archived > 0) {
            table.read_digest.take_if(|read_digest| read_digest.has_ignored);
            table.reconciliation.agreed.take_if(|_| table.reconciliation.has_ignored);
            table.upkeep.widen_gap(&archive.cutoff);
            // Its rollups have counted these rows, and lack nothing for their going.
            for journal in self.holder.journals().into_iter().filter(|_| is_own) {
                table.journals.entry(journal.table).or_insert(table.version);
            }
            (table.version, table.rewrites) = (table.version + 1, table.rewrites + 1);
            outcome.location = Some(self.holder.context.bucket.url(&self.folder(archive)));
        }
        table.upkeep.rows = table.upkeep.rows.saturating_sub(archived);
        // A table that cannot be swapped is not tried again until it is next due.
        if work.copies {
            (table.upkeep.sorted_at, table.upkeep.churn) = (Some(self.holder.plan.at.timestamp()), 0);
        }
    }
}

/// Returns the count of the archived rows, if they read back as they are in the table.
fn check_archive(entry: &Entry) -> Result<u64> {
    let [expired, read_back, unequal] =
        [Figure::Rows, Figure::Inserted, Figure::Unmatched].map(|figure| entry.get(figure));
    if read_back != expired || unequal > 0 {
        return Err(Kind::Data
            .because(format!(
                "the archive of {expired} expired rows read back as {read_back} rows, {unequal} of them different. No \
                 row was removed"
            ))
            .remedy(format!("{} tries again", command("resume"))));
    }
    Ok(expired)
}
