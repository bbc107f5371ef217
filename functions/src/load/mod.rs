//! A load: `survey` opens a batch, `extract` reads it, `copy` stages and judges it, and `upsert` commits it.

mod agreement;
pub mod checkpoints;
mod commit;
pub mod copy;
pub mod extract;
pub mod sources;
mod standing;
pub mod survey;
pub mod upsert;
mod verify;
pub mod writer;

use nightshift_core::failure::Result;
use nightshift_core::ids::BatchId;
use nightshift_core::load::keys::BatchKeys;
use nightshift_core::load::merge::{Merge, Times};
use nightshift_core::load::plan::LoadPlan;
use nightshift_core::load::situation::Situation;
use nightshift_core::load::staging;
use nightshift_core::load::survey::Survey;
use nightshift_core::load::work::WorkTables;
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::slice::Part;
use nightshift_core::spec::layout::Layout;
use nightshift_core::spec::load::{LoadSpec, Mode};
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::state::ledger::Commit;
use nightshift_core::state::standing::Standing;

use self::checkpoints::Progress;
use crate::runtime::holder::Holder;

/// A batch that has been read.
struct Load<'a> {
    holder: &'a Holder<'a>,
    spec: &'a LoadSpec,
    survey: &'a Survey,
    progress: &'a Progress<'a>,
    batch: BatchId,
    keys: &'a BatchKeys,
    tables: WorkTables,
    layout: Layout,
}

impl<'a> Load<'a> {
    fn new(
        holder: &'a Holder<'a>,
        keys: &'a BatchKeys,
        survey: &'a Survey,
        progress: &'a Progress<'a>,
    ) -> Result<Self> {
        let (spec, batch) = (holder.load_spec()?, holder.open_batch()?.0.id);
        let (tables, layout) =
            (WorkTables::new(&holder.plan.staging, &spec.table, batch), staging::layout(&survey.shape));
        Ok(Self { holder, spec, survey, progress, batch, keys, tables, layout })
    }

    fn before(&self) -> Option<&'a Loaded> {
        self.holder.records.table.loaded.as_ref()
    }

    fn plan(&self, held: &[ExistingColumn]) -> Result<LoadPlan> {
        let Self { holder, spec, survey, .. } = *self;
        LoadPlan::of(Situation { spec, survey, before: self.before(), held, consent: holder.consent() })
    }

    fn merge<'m>(&'m self, plan: &'m LoadPlan) -> Merge<'m> {
        let (key_bounds, archived_below) =
            (self.progress.key_bounds(), self.holder.records.table.upkeep.archived_below.as_ref());
        let home = &self.spec.table;
        let table = if plan.stale.is_empty() { home } else { &self.tables.sanitised };
        let times = Times::new(self.holder.plan.at.timestamp(), self.holder.job.token, self.holder.job.ordinal);
        Merge { plan, table, home, tables: &self.tables, layout: &self.layout, key_bounds, archived_below, times }
    }

    /// Whether the warehouse has to hear of the batch.
    fn reaches_warehouse(&self) -> Result<bool> {
        let may_remove = self.plan(&self.before().map(Loaded::held).unwrap_or_default())?.absent.is_some();
        let (survey, has_rows) = (self.survey, self.progress.tally(Part::Rows).rows > 0);
        let matters = has_rows || may_remove || survey.drift.alters_table || self.spec.mode == Mode::Snapshot;
        let is_doubted = self.holder.records.table.standing == Standing::Doubted;
        Ok(is_doubted || (!self.progress.is_unchanged() && (matters || survey.verification.is_some())))
    }

    /// For work beside the table, which is pointless once the batch has ended.
    fn aside(&self, operation: &'static str) -> Commit {
        self.holder.commit(operation).unless_ended(self.batch)
    }
}
