//! The warehouse's side of a load: `copy` stages a batch and judges it, and `upsert` commits it.

mod agreement;
mod commit;
pub mod copy;
mod standing;
pub mod upsert;
mod verify;

use nightshift_core::batch::{BatchId, Part, Survey};
use nightshift_core::failure::Result;
use nightshift_core::load::merge::Merge;
use nightshift_core::load::plan::{LoadPlan, Situation};
use nightshift_core::load::work::WorkTables;
use nightshift_core::s3_keys::BatchKeys;
use nightshift_core::source::loaded::Loaded;
use nightshift_core::spec::{Layout, LoadSpec, Mode};
use nightshift_core::sql::ledger::Commit;
use nightshift_core::sql::staging;
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::state::standing::Standing;

use crate::checkpoints::Progress;
use crate::turn::Turn;

/// A batch that has been read.
struct Load<'a> {
    turn: &'a Turn<'a>,
    spec: &'a LoadSpec,
    survey: &'a Survey,
    progress: &'a Progress<'a>,
    batch: BatchId,
    keys: &'a BatchKeys,
    tables: WorkTables,
    layout: Layout,
}

impl<'a> Load<'a> {
    fn new(turn: &'a Turn<'a>, keys: &'a BatchKeys, survey: &'a Survey, progress: &'a Progress<'a>) -> Result<Self> {
        let (spec, batch) = (turn.load_spec()?, turn.open_batch()?.0.id);
        let (tables, layout) =
            (WorkTables::new(&turn.plan.staging, &spec.table, batch), staging::layout(&survey.shape));
        Ok(Self { turn, spec, survey, progress, batch, keys, tables, layout })
    }

    fn before(&self) -> Option<&'a Loaded> {
        self.turn.records.table.loaded.as_ref()
    }

    fn plan(&self, held: &[ExistingColumn]) -> Result<LoadPlan> {
        let Self { turn, spec, survey, .. } = *self;
        LoadPlan::of(Situation { spec, survey, before: self.before(), held, consent: turn.consent() })
    }

    fn merge<'m>(&'m self, plan: &'m LoadPlan) -> Merge<'m> {
        let (key_bounds, archived_below) = (self.progress.key_bounds(), self.turn.records.table.upkeep.floor.as_ref());
        let home = &self.spec.table;
        let table = if plan.stale.is_empty() { home } else { &self.tables.sanitised };
        Merge { plan, table, home, tables: &self.tables, layout: &self.layout, key_bounds, archived_below }
    }

    /// Whether the warehouse has to hear of the batch.
    fn reaches_warehouse(&self) -> Result<bool> {
        let may_remove = self.plan(&self.before().map(Loaded::held).unwrap_or_default())?.absent.is_some();
        let (survey, has_rows) = (self.survey, self.progress.tally(Part::Rows).rows > 0);
        let matters = has_rows || may_remove || survey.drift.alters_table || self.spec.mode == Mode::Snapshot;
        let is_doubted = self.turn.records.table.standing == Standing::Doubted;
        Ok(is_doubted || (!self.progress.is_echo() && (matters || survey.audit.is_some())))
    }

    /// For work beside the table, which is pointless once the batch has ended.
    fn aside(&self, operation: &'static str) -> Commit {
        self.turn.commit(operation).unless_ended(self.batch)
    }
}
