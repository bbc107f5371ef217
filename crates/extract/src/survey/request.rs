//! What a survey is asked.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nightshift_core::changes::files::KeyFiles;
use nightshift_core::cursor::Watermark;
use nightshift_core::load::survey::Survey;
use nightshift_core::reconcile::agreement::Agreement;
use nightshift_core::reconcile::positions::Positions;
use nightshift_core::source::backfill::Backfill;
use nightshift_core::source::occasion::Occasion;
use nightshift_core::source::writers::PendingWatermark;
use nightshift_core::spec::load::LoadSpec;

use crate::erasure::Erased;

#[derive(Clone)]
pub struct SurveyRequest<'a> {
    pub spec: &'a LoadSpec,
    pub occasion: Occasion<'a>,
    pub backfill: Option<&'a Backfill>,
    pub snapshot_id: i64,
    pub watermark: &'a Watermark,
    pub pending_watermark: Option<&'a PendingWatermark>,
    /// How long each query may take that the survey can do without.
    pub patience: Duration,
    /// For the second pass of a verification, the ranges that the first one found unequal.
    pub suspects: Option<&'a BTreeSet<u32>>,
    pub reconcile: Option<&'a ReconcileRequest<'a>>,
    pub erased: Erased,
    /// For a table of tenants.
    pub positions: &'a Positions,
    /// For the survey of one tenant, how many there are.
    pub tenants: Option<usize>,
    /// The survey that an earlier call left unfinished, and when this one is to leave off.
    pub paused: Option<&'a Survey>,
    pub pause_at: Option<Instant>,
    /// The keys that the log has named since the last batch, if it vouches for them.
    pub logged: Option<&'a KeyFiles>,
    /// It is made in a snapshot, from which no later watermark can be told.
    pub is_in_snapshot: bool,
}

impl<'a> SurveyRequest<'a> {
    /// For a table with no watermark, which is not reconciled.
    pub fn new(spec: &'a LoadSpec, occasion: Occasion<'a>, snapshot_id: i64, patience: Duration) -> Self {
        static NO_WATERMARK: Watermark = Watermark::new();
        static NO_POSITIONS: Positions = Positions::new();
        Self {
            spec,
            occasion,
            backfill: None,
            snapshot_id,
            watermark: &NO_WATERMARK,
            pending_watermark: None,
            patience,
            suspects: None,
            reconcile: None,
            erased: Erased::default(),
            positions: &NO_POSITIONS,
            tenants: None,
            paused: None,
            pause_at: None,
            logged: None,
            is_in_snapshot: false,
        }
    }

    pub(super) fn is_time_to_pause(&self) -> bool {
        self.pause_at.is_some_and(|time| Instant::now() >= time)
    }
}

/// For a table that has `reconcile`.
#[derive(Clone, Copy)]
pub struct ReconcileRequest<'a> {
    /// The run's logical time, if it is this run's turn.
    pub due_at: Option<Timestamp>,
    pub agreement: Option<&'a Agreement>,
    pub are_values_due: bool,
    pub salt: Option<&'a str>,
}
