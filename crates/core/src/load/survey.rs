//! Everything about a batch that is fixed before its first row is read.
//!
//! A survey is written once. Whoever loses the race adopts the winner's.

use serde::{Deserialize, Serialize};

use super::journal::Journal;
use super::tenants::TenantBatch;
use crate::changes::files::KeyFiles;
use crate::changes::state::LogMark;
use crate::cursor::Watermark;
use crate::name::TableName;
use crate::own_columns::SNAPSHOT_ID;
use crate::reconcile::{Checksumming, Reconciling, Suspects};
use crate::s3_keys::Shipment;
use crate::source::batch::BatchKind;
use crate::source::drift::Drift;
use crate::source::files;
use crate::source::loaded::Loaded;
use crate::source::moment::Moment;
use crate::source::occasion::Purpose;
use crate::source::scope::Scope;
use crate::source::shape::Shape;
use crate::source::slice::{Part, Slice};
use crate::source::table::SourceTable;
use crate::source::writers::PendingWatermark;
use crate::spec::load::{Deletes, LoadSpec, Mode};
use crate::state::archive::Cutoff;
use crate::state::read_digest::{DigestCheck, ReadDigest};
use crate::state::standing::Standing;
use crate::state::table::TableState;
use crate::verify::Verification;

/// Everything about a batch that is fixed before its first row is read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub purpose: Purpose,
    pub snapshot_id: i64,
    pub shape: Shape,
    pub drift: Drift,
    pub scope: Scope,
    /// What the watermark becomes when the batch commits.
    pub watermark: Watermark,
    #[serde(default)]
    pub pending_watermark: Option<PendingWatermark>,
    pub slices: Vec<Slice>,
    pub warnings: Vec<String>,
    /// Rows below it may be in the archive alone, so `verify` does not look for them.
    #[serde(rename = "floor", default)]
    pub archived_below: Option<Cutoff>,
    /// Where the batch's changes are noted for rollups.
    #[serde(default)]
    pub journals: Vec<Journal>,
    #[serde(rename = "files", default)]
    pub kind: BatchKind,
    #[serde(rename = "audit", default)]
    pub verification: Option<Verification>,
    #[serde(rename = "listening", default)]
    pub digest_check: Option<DigestCheck>,
    #[serde(default)]
    pub reconciling: Option<Reconciling>,
    #[serde(default)]
    pub checksumming: Option<Checksumming>,
    /// The user has given up what this batch replaces.
    #[serde(default)]
    pub discards_history: bool,
    /// With these, `scope` is whole only if each tenant is read whole, and `watermark` is their lowest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenants: Option<TenantBatch>,
    /// Its table has `changes: log`, so nothing tells which of its rows a cursor would have missed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub follows_log: bool,
    /// With these, it reads the rows of their keys and no others. The slices of each part share the keys out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub logged: Option<KeyFiles>,
    /// How much of the log the table has once the batch commits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_mark: Option<LogMark>,
    /// If it is read in the same snapshot as the source's other tables.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moment: Option<Moment>,
}

impl Survey {
    /// Of the whole table, with no slices yet.
    pub fn new(purpose: Purpose, snapshot_id: i64, shape: Shape, drift: Drift) -> Self {
        Self {
            purpose,
            snapshot_id,
            shape,
            drift,
            scope: Scope::Whole,
            watermark: Watermark::new(),
            pending_watermark: None,
            slices: Vec::new(),
            warnings: Vec::new(),
            archived_below: None,
            journals: Vec::new(),
            kind: BatchKind::Database,
            verification: None,
            digest_check: None,
            reconciling: None,
            checksumming: None,
            discards_history: false,
            tenants: None,
            follows_log: false,
            logged: None,
            log_mark: None,
            moment: None,
        }
    }

    /// What must outlast the work files, since the batch may commit and then wait for any time to be closed.
    ///
    /// Nothing if only the watermark would move: without it, rows are merely read again.
    pub fn lasting(&self, state: &TableState) -> Option<Self> {
        let register = self.kind.register();
        let is_news = state.loaded.as_ref() != Some(&self.drift.loaded)
            || state.register.as_ref() != register
            // A tenant that came would be forgotten, and so would not be missed.
            || self.tenants.as_ref().is_some_and(|_| !self.slices.is_empty());
        is_news.then(|| Self { slices: Vec::new(), ..self.clone() })
    }

    /// Whether the batch would change more of a table than its rows.
    pub fn is_news_to(&self, state: &TableState) -> bool {
        let is_refilled = self.tenants.iter().flat_map(|batch| &batch.tenants).any(|tenant| tenant.is_refilled);
        let Drift { loaded, refills, alters_table, .. } = &self.drift;
        // These two follow from the batch before.
        let before = state.loaded.clone().map(|before| Loaded {
            had_marks: loaded.had_marks,
            had_history: loaded.had_history,
            ..before
        });
        *refills || *alters_table || is_refilled || self.loses_tenants() || before.as_ref() != Some(loaded)
    }

    /// Whether a row that the source has lost would be removed or marked.
    pub fn may_find_deletes(&self, spec: &LoadSpec) -> bool {
        let sees_all_keys =
            self.scope == Scope::Whole || self.reconciling.is_some() || self.parts().contains(&Part::Keys);
        (sees_all_keys || self.logged.is_some()) && (spec.deletes != Deletes::Ignore || spec.mode == Mode::Replace)
    }

    /// Has a batch that goes by its cursor leave deleted rows to a later one.
    pub fn leave_key_list_unread(&mut self) {
        if self.logged.is_none()
            && self.tenants.is_none()
            && self.scope != Scope::Whole
            && self.parts().contains(&Part::Keys)
        {
            self.slices.retain(|slice| slice.part != Part::Keys);
            // The next batch reads every key, and must not take these for all of them.
            self.digest_check = None;
        }
    }

    pub fn loses_tenants(&self) -> bool {
        self.tenants.as_ref().is_some_and(|batch| !batch.gone.is_empty())
    }

    /// Adds what the table's state settles.
    pub fn in_view_of(mut self, spec: &LoadSpec, state: &TableState) -> Self {
        let is_out_of_step = state.standing == Standing::OutOfStep;
        self.drift.alters_table |= is_out_of_step;
        let settings = crate::identity::of_load(spec);
        let is_plain = self.purpose == Purpose::Changes
            && !self.drift.alters_table
            && !self.drift.refills
            && !self.loses_tenants();
        // A first load, a reload and a repair note nothing, and so have their rollups built anew.
        let is_noted = state.loaded.is_some()
            && !is_out_of_step
            && matches!(self.purpose, Purpose::Changes | Purpose::Backfill { .. });
        let journal = |(rollup, columns)| Journal::new(rollup, &spec.table, columns, &self.drift.loaded).ok();
        let is_read =
            |journal: &Journal| journal.columns.iter().all(|(name, _)| self.shape.names().any(|read| read == name));
        let may_be_read_before = match self.kind {
            BatchKind::Database => true,
            // The register leaves out the files that are loaded.
            BatchKind::Files(_) => false,
        };
        let may_repeat = matches!(self.purpose, Purpose::Changes | Purpose::Reload)
            && may_be_read_before
            && self.all_suspects().next().is_none()
            && self.logged.is_none()
            && spec.mode != Mode::Snapshot;
        let [scopes, next_scopes] = self.tenants.as_ref().map_or([None, None], |batch| batch.scopes().map(Some));
        let deletes_alike = state.loaded.as_ref().is_some_and(|loaded| loaded.deletes == spec.deletes);
        let is_expected = |read_digest: &ReadDigest| {
            is_plain
                && deletes_alike
                && state.prepared
                && read_digest.settings == settings
                && read_digest.tenant_scopes == scopes
                && (scopes.is_some() || read_digest.scope == self.scope)
        };
        Self {
            archived_below: state.upkeep.gap().cloned(),
            journals: spec.rollups.iter().filter(|_| is_noted).filter_map(journal).filter(is_read).collect(),
            digest_check: may_repeat.then(|| DigestCheck {
                expected: state.read_digest.clone().filter(is_expected),
                next_scope: Scope::since(&self.shape, &self.watermark, spec.lookback),
                next_tenant_scopes: next_scopes,
                covers_keys: spec.seeks_deleted_rows(&self.scope),
            }),
            ..self
        }
    }

    /// The columns of a part's chunks.
    pub fn shape_of(&self, part: Part) -> Shape {
        let mut shape = match part {
            Part::Rows | Part::Sums => self.shape.clone(),
            Part::Keys => self.shape.keys_only(),
            Part::Logged => self.shape.key_alone(),
        };
        match self.kind {
            BatchKind::Database => {}
            BatchKind::Files(_) => {
                let [_, position] = files::added_columns();
                shape.columns.push(position);
            }
        }
        shape
    }

    pub fn scope_of(&self, part: Part) -> Scope {
        match part {
            Part::Rows if self.logged.is_none() => self.scope.clone(),
            Part::Rows | Part::Keys | Part::Logged => Scope::Whole,
            Part::Sums => Scope::Except(Box::new(self.scope.clone())),
        }
    }

    /// The parts that are copied into staging.
    pub fn parts(&self) -> Vec<Part> {
        let is_read = |part: &Part| self.slices.iter().any(|slice| slice.part == *part);
        [Part::Rows].into_iter().chain([Part::Keys, Part::Logged].into_iter().filter(is_read)).collect()
    }

    /// Whether rows that are hashed with `key` match those that it has read.
    pub fn is_hashed_with(&self, key: Option<&[u8]>) -> bool {
        let surveyed = self.drift.loaded.settings.as_ref().and_then(|settings| settings.hash_key.as_ref());
        surveyed.zip(key).is_none_or(|(surveyed, key)| *surveyed == crate::identity::of_hash_key(key))
    }

    /// Whether the source's table is still the one that was surveyed.
    pub fn is_of(&self, table: &SourceTable) -> bool {
        let Loaded { instance, database, .. } = &self.drift.loaded;
        (self.purpose.is_partial() || instance.is_none() || *instance == table.instance)
            && (database.is_none() || *database == table.database)
    }

    /// Where its changes go if the table has `lake: true`.
    pub fn lake_folder(&self, table: &TableName) -> String {
        let id = self.snapshot_id;
        if self.drift.loaded.mode == Mode::Snapshot {
            return Shipment::Batches.lake_partition(table, SNAPSHOT_ID, id);
        }
        let day = format!("{:04}-{:02}-{:02}", id / 10_000_000_000, id / 100_000_000 % 100, id / 1_000_000 % 100);
        Shipment::Batches.lake_partition(table, "loaded_on", day)
    }

    /// The only ranges of its scope that it reads.
    pub fn suspects(&self) -> Option<&Suspects> {
        self.checksumming.as_ref()?.suspects.as_ref()
    }

    /// Its own, or each tenant's.
    pub fn all_suspects(&self) -> impl Iterator<Item = &Suspects> {
        let of_tenants = self.tenants.iter().flat_map(|batch| &batch.tenants).filter_map(|tenant| tenant.suspects());
        self.suspects().into_iter().chain(of_tenants)
    }

    pub fn is_paused(&self) -> bool {
        self.checksumming.as_ref().is_some_and(|checksumming| checksumming.comparison.is_some())
            || self.tenants.as_ref().is_some_and(|batch| batch.is_paused)
    }

    pub fn reads_all(&self) -> bool {
        self.scope == Scope::Whole && !self.purpose.is_partial() && self.suspects().is_none()
    }

    /// Whether it reads all that the source has, and so can make a table that is missing.
    pub fn is_whole(&self) -> bool {
        self.drift.refills && self.scope == Scope::Whole
    }
}

/// Whether deleted rows can only be found by reading the keys apart from the rows.
pub fn reads_keys(spec: &LoadSpec, purpose: Purpose, scope: &Scope) -> bool {
    let rows_are_all_there = *scope == Scope::Whole && !spec.bad_values.skips_rows;
    let seeks_deleted_rows = match purpose {
        Purpose::Changes => spec.seeks_deleted_rows(scope),
        Purpose::Verify => *scope == Scope::Whole,
        Purpose::Reload | Purpose::Backfill { .. } => false,
    };
    seeks_deleted_rows && !rows_are_all_there
}
