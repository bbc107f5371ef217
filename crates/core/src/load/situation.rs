//! Decides a batch's load plan.

use super::guards::Guards;
use super::plan::{Absent, Destination, LoadPlan, Matching, Stamping, Updates};
use super::precedence::Precedence;
use super::rows::TargetRows;
use super::survey::Survey;
use super::tenants::TenantBatch;
use super::work::{GONE, KEPT, PRESENT};
use crate::failure::{Kind, Result};
use crate::name::Ident;
use crate::own_columns::{DELETED_AT, SNAPSHOT_ID, VALID_FROM, VALID_TO};
use crate::reconcile::{Checksumming, Reconciling};
use crate::retention::removal::Reason;
use crate::source::batch::BatchKind;
use crate::source::loaded::Loaded;
use crate::source::occasion::{Consent, Purpose};
use crate::source::scope::Scope;
use crate::source::slice::Part;
use crate::spec::columns::Policy;
use crate::spec::load::{Deletes, LoadSpec, Mode};
use crate::sql::sanitise::{Stale, columns_after};
use crate::sql::table::ExistingColumn;
use crate::types::Typed;
use crate::verify::digest::Digester;

/// All that a plan follows from.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub spec: &'a LoadSpec,
    pub survey: &'a Survey,
    pub before: Option<&'a Loaded>,
    pub held: &'a [ExistingColumn],
    pub consent: Consent,
}

impl LoadPlan {
    pub fn of(situation: Situation) -> Result<Self> {
        let stale = situation.stale();
        let held = columns_after(situation.held, &stale);
        Ok(Self { stale, ..Self::of_sanitised(Situation { held: &held, ..situation })? })
    }

    fn of_sanitised(situation: Situation) -> Result<Self> {
        let Situation { spec, survey, before, held, consent } = situation;
        let (shape, loaded) = (&survey.shape, &survey.drift.loaded);
        let typed = |name: &Ident| loaded.column(name).map(|column| (name.clone(), column.column_type));
        let key: Vec<_> = loaded.key.iter().filter_map(typed).collect();
        let mut plan = Self::upsert(shape.names().filter_map(typed).collect(), key.clone(), held.to_vec());
        plan.destination = situation.destination(&plan);
        plan.refilled = plan.columns.iter().filter(|column| situation.is_refilled(column)).map(name_of).collect();
        plan.tenant_column = survey.tenants.as_ref().map(|batch| batch.column.clone());
        plan.snapshot_id = (spec.mode == Mode::Snapshot).then_some(survey.snapshot_id);
        plan.has_marks = loaded.has_marks() || (plan.has_marks && plan.destination == Destination::Table);
        plan.stamping = match loaded.has_loaded_at {
            false => Stamping::None,
            true if survey.drift.alters_table && !held.is_empty() => Stamping::Lacking,
            true => Stamping::Written,
        };
        plan.versioning.clone_from(&spec.history);
        plan.matching = situation.matching(&plan, key);
        plan.precedence = Precedence::of(spec, shape)?;
        plan.stands_for = situation.stands_for(&plan);
        plan.absent =
            situation.absent(&plan)?.or_else(|| situation.of_gone_tenants(&plan)).filter(|_| !held.is_empty());
        plan.by_cursor = survey.reconciling.as_ref().and_then(|reconciling| situation.by_cursor(reconciling));
        let is_stricter = |name: &&Ident| {
            let policies = before.and_then(|before| before.column(name)).zip(loaded.column(name));
            policies.is_some_and(|(old, new)| old.policy != new.policy && new.policy != Policy::Keep)
        };
        let is_dropped = |column: &&ExistingColumn| {
            let from =
                before.and_then(|before| before.column(&column.name)).map_or(column.name.as_str(), |old| &old.from);
            spec.columns.unread(&column.name, from).is_some_and(|unread| unread.is_dropped)
        };
        let dropped = held.iter().filter(is_dropped).map(|column| column.name.clone());
        let stricter = shape.names().filter(is_stricter).filter(|name| !survey.drift.resanitised.contains(name));
        plan.withheld = stricter.cloned().chain(dropped.clone()).collect();
        plan.emptied =
            dropped.filter(|_| survey.drift.alters_table && plan.destination == Destination::Table).collect();
        let is_carried = |column: &&ExistingColumn| loaded.column(&column.name).is_some_and(|column| column.retired);
        plan.carried = held.iter().filter(is_carried).filter(|_| situation.is_reload()).cloned().collect();
        plan.guards = Guards::of(spec, survey, consent, &plan);
        Ok(plan)
    }
}

fn name_of((name, _): &Typed) -> Ident {
    name.clone()
}

impl Situation<'_> {
    fn is_reload(&self) -> bool {
        self.survey.purpose == Purpose::Reload
    }

    fn stale(&self) -> Vec<Stale> {
        let drift = &self.survey.drift;
        let stale = |stored: &ExistingColumn| {
            let new = drift.loaded.column(&stored.name).filter(|_| drift.resanitised.contains(&stored.name))?;
            let is_padded = drift.loaded.is_padded(&stored.name);
            // A restored backup may have the column as it was at any time.
            let is_of_unknown_policy = stored.kind() == Some(new.column_type)
                && self.before?.column(&new.name)?.column_type != new.column_type;
            Some(Stale {
                stored: stored.clone(),
                policy: new.policy,
                column_type: new.column_type,
                is_padded,
                is_of_unknown_policy,
            })
        };
        self.held.iter().filter_map(stale).collect()
    }

    fn destination(&self, plan: &LoadPlan) -> Destination {
        let drift = &self.survey.drift;
        let lacks_key = drift.loaded.key.iter().any(|name| !plan.holds(name.as_str()))
            || (self.spec.mode == Mode::Snapshot && !plan.holds(SNAPSHOT_ID))
            || self.holds_versions(plan) != self.spec.history.is_some();
        let is_too_narrow = |(name, new): &Typed| {
            self.held.iter().any(|old| old.name == *name && !old.kind().is_some_and(|old| new.holds(old)))
        };
        let drops_snapshots = self.spec.mode == Mode::Snapshot && drift.resanitised.is_empty();
        let starts_afresh = drift.breach.is_some() || drops_snapshots || plan.columns.iter().any(is_too_narrow);
        match self.is_reload() {
            false if self.held.is_empty() || !lacks_key => Destination::Table,
            true if !(self.held.is_empty() || lacks_key || starts_afresh) => Destination::Copy,
            _ => Destination::Anew,
        }
    }

    /// By the table's own columns, since its state may be lost.
    fn holds_versions(&self, plan: &LoadPlan) -> bool {
        let is_of_source = |name| {
            self.before
                .into_iter()
                .chain([&self.survey.drift.loaded])
                .any(|of| of.column(&Ident::fixed(name)).is_some())
        };
        [VALID_FROM, VALID_TO].into_iter().all(|name| plan.holds(name) && !is_of_source(name))
    }

    fn is_refilled(&self, column: &Typed) -> bool {
        let was_unread = |before: &Loaded| before.column(&column.0).is_none_or(|old| old.retired);
        self.survey.drift.refilled.contains(&column.0)
            || self.before.is_some_and(was_unread)
            || !self.held.iter().any(|held| held.compares_with(column))
    }

    fn matching(&self, plan: &LoadPlan, key: Vec<Typed>) -> Matching {
        let (spec, survey) = (self.spec, self.survey);
        let was_snapshot = self.before.is_some_and(|before| before.mode == Mode::Snapshot);
        let is_first = self.held.is_empty() && self.before.is_none();
        let starts_afresh = plan.destination == Destination::Anew || self.discards_in_reload();
        let restarts_history = starts_afresh && (spec.history.is_some() || self.holds_versions(plan));
        if spec.mode == Mode::Snapshot || was_snapshot || is_first || restarts_history {
            return Matching::None;
        }
        let keeps_key = survey.drift.breach.as_ref().is_none_or(|breach| breach.keeps_key)
            && (self.held.is_empty() || key.iter().all(|column| plan.is_comparable(column)));
        if key.is_empty() || !keeps_key {
            let tells_rows = self.held.is_empty() || plan.refilled.len() < plan.columns.len();
            return if tells_rows { Matching::Value } else { Matching::None };
        }
        let mends = self.is_reload() || survey.purpose == Purpose::Verify;
        let updates = match (spec.mode, &survey.kind) {
            _ if plan.destination == Destination::Anew || self.discards_in_reload() => Updates::All,
            (_, BatchKind::Files(_)) if survey.drift.has_moved => Updates::All,
            (Mode::Upsert, BatchKind::Files(files)) => Updates::ByFile { fresh_from: Some(files.fresh_from) },
            (Mode::Append, BatchKind::Files(_)) => Updates::ByFile { fresh_from: None },
            (Mode::Append, BatchKind::Database) if !mends => Updates::Refilled,
            (Mode::Append | Mode::Upsert, BatchKind::Database) | (Mode::Replace | Mode::Snapshot, _) => Updates::All,
        };
        Matching::Key { key, updates, mends_doubles: mends }
    }

    fn discards_in_reload(&self) -> bool {
        self.is_reload() && self.survey.discards_history
    }

    fn stands_for(&self, plan: &LoadPlan) -> TargetRows {
        let (spec, survey) = (self.spec, self.survey);
        match (spec.mode, self.suspects()) {
            _ if plan.destination == Destination::Anew || self.discards_in_reload() => TargetRows::All,
            (Mode::Snapshot, _) => TargetRows::Snapshot(survey.snapshot_id),
            (_, Some(suspects)) => suspects,
            (Mode::Replace, None) => TargetRows::All,
            (Mode::Upsert | Mode::Append, None) => match survey.kind {
                BatchKind::Database => self.rows_in_scope(plan),
                // They are the same rows, under another `_file`.
                BatchKind::Files(_) if survey.drift.has_moved => TargetRows::All,
                BatchKind::Files(_) if self.mirrors_all() => TargetRows::All,
                BatchKind::Files(_) => TargetRows::OfFilesRead,
            },
        }
    }

    /// Whether the table is to have no row but those that the source is now found to have.
    fn mirrors_all(&self) -> bool {
        let Survey { drift, kind, scope, .. } = self.survey;
        drift.loaded.mirrors() && (kind.files().is_none() || *scope == Scope::Whole)
    }

    /// Too many rows cost time. Too few would double some.
    fn rows_in_scope(&self, plan: &LoadPlan) -> TargetRows {
        let like = self.cursor_of_compared_rows(plan).map(TargetRows::Like);
        if let Some(batch) = &self.survey.tenants {
            return like.filter(|_| batch.gone.is_empty() && !self.survey.discards_history).unwrap_or(TargetRows::All);
        }
        if let Some(like) = like {
            return like;
        }
        let Survey { scope, shape, .. } = self.survey;
        match TargetRows::in_scope(scope, shape).filter(|_| plan.refilled.is_empty()) {
            Some(rows) if self.spec.bad_values.sets_null => {
                TargetRows::Any([rows].into_iter().chain(TargetRows::null_cursors(shape)).collect())
            }
            rows => rows.unwrap_or(TargetRows::All),
        }
    }

    /// Equal rows have equal cursors, and so were read together.
    fn cursor_of_compared_rows(&self, plan: &LoadPlan) -> Option<Ident> {
        let shape = &self.survey.shape;
        let is_partly_read =
            self.survey.suspects().is_some() || (self.survey.tenants.is_some() && !self.survey.reads_all());
        let is_by_range = is_partly_read && shape.key.is_empty() && plan.refilled.is_empty();
        shape.at(&shape.cursor).next().filter(|_| is_by_range).map(|cursor| cursor.name.clone())
    }

    fn suspects(&self) -> Option<TargetRows> {
        let verification = self.survey.verification.as_ref()?;
        let range = Digester::new(&self.survey.shape, verification).range_sql(&self.spec.table.sql());
        Some(TargetRows::InRanges { range, among: verification.suspects.clone().unwrap_or_default() })
    }

    /// The stored rows that the source was asked about.
    fn compared(&self) -> TargetRows {
        if let Some(batch) = &self.survey.tenants {
            // After a restore, the table may have tenants that nothing else knows of.
            let is_all = self.survey.reads_all() && batch.kept.is_empty();
            return if is_all { TargetRows::All } else { TargetRows::compared_with(batch) };
        }
        let range = self.survey.checksumming.as_ref().and_then(Checksumming::stored_sql);
        match range.zip(self.survey.suspects()) {
            Some((range, suspects)) => TargetRows::InRanges { range, among: suspects.ranges.clone() },
            None => TargetRows::All,
        }
    }

    /// Where a cursor is stored as another type, no row is known to have escaped it.
    fn by_cursor(&self, reconciling: &Reconciling) -> Option<TargetRows> {
        let scope = reconciling.by_cursor.as_ref()?;
        Some(match &self.survey.tenants {
            Some(batch) => TargetRows::by_cursors(batch),
            None => TargetRows::in_scope(scope, &self.survey.shape).unwrap_or(TargetRows::All),
        })
    }

    /// `missing_schema: remove` holds also for a table that keeps what its source deletes.
    fn of_gone_tenants(&self, plan: &LoadPlan) -> Option<Absent> {
        let batch = self.survey.tenants.as_ref().filter(|batch| !batch.gone.is_empty())?;
        (self.spec.mode != Mode::Snapshot).then(|| Absent {
            among: plan.live().and(TargetRows::of_tenants(batch, GONE)),
            has_key_list: false,
            is_by_log: false,
            removal: self.spec.history.is_none().then_some(Reason::Deleted),
            history: TargetRows::None,
        })
    }

    fn absent(&self, plan: &LoadPlan) -> Result<Option<Absent>> {
        let (spec, survey, loaded) = (self.spec, self.survey, &self.survey.drift.loaded);
        let has_key_list = survey.parts().contains(&Part::Keys);
        let is_by_log = survey.parts().contains(&Part::Logged);
        let remove =
            |among, reason| Absent { among, has_key_list, is_by_log, removal: Some(reason), history: TargetRows::None };
        if plan.destination == Destination::Anew || self.discards_in_reload() {
            let history = match survey.tenants.as_ref().filter(|batch| !batch.kept.is_empty()) {
                Some(batch) => TargetRows::Any(vec![self.all_history(plan), TargetRows::of_tenants(batch, KEPT)]),
                None => self.all_history(plan),
            };
            return Ok(Some(Absent { history, ..remove(TargetRows::All, Reason::Reloaded) }));
        }
        // A tombstone is history, whatever `deletes` now says.
        let unmarked = plan.live();
        let lost = |among: TargetRows, reason| match spec.deletes {
            Deletes::Mark => Absent { removal: None, ..remove(unmarked.clone().and(among), reason) },
            Deletes::Ignore | Deletes::Remove => remove(unmarked.clone().and(among), reason),
        };
        let may_go = spec.deletes == Deletes::Mark || !loaded.holds_history();
        let tells_of_absent_rows = survey.scope == Scope::Whole
            || match &survey.kind {
                // What a cursor reads says nothing of the other rows.
                BatchKind::Database => {
                    survey.tenants.as_ref().map_or(has_key_list || is_by_log, TenantBatch::tells_of_absent_rows)
                }
                BatchKind::Files(files) => !files.is_empty,
            };
        Ok(match (survey.purpose, spec.mode) {
            (_, Mode::Snapshot) => {
                let own = TargetRows::Snapshot(survey.snapshot_id);
                survey.discards_history.then(|| remove(own, Reason::Discarded))
            }
            (Purpose::Verify, _) => {
                let in_date = survey.archived_below.clone().map_or(TargetRows::All, TargetRows::InDate);
                // Rows that are matched by value are looked for among the suspects alone.
                let suspects = self.suspects().filter(|_| plan.matching != Matching::Value).unwrap_or(TargetRows::All);
                may_go.then(|| lost(suspects.and(in_date), Reason::Repaired))
            }
            (Purpose::Backfill { .. }, Mode::Append) if survey.discards_history && loaded.key.is_empty() => {
                let range = TargetRows::in_scope(&survey.scope, &survey.shape).ok_or_else(|| {
                    Kind::Project
                        .because("its cursor is stored as another type, so the range cannot be found in the table")
                        .remedy("Backfill it without --discard-history, or reload it")
                })?;
                let present =
                    survey.tenants.as_ref().map_or(TargetRows::All, |batch| TargetRows::of_tenants(batch, PRESENT));
                Some(remove(range.and(present), Reason::Discarded))
            }
            (Purpose::Backfill { .. }, _) => None,
            _ if survey.suspects().is_some_and(|suspects| suspects.ranges.is_empty()) => None,
            _ if !tells_of_absent_rows => None,
            _ if self.mirrors_all() => {
                let history =
                    if self.before.is_some_and(Loaded::holds_history) { self.lost_rows() } else { TargetRows::None };
                Some(Absent { history, ..lost(self.compared(), Reason::Deleted) })
            }
            _ => match &survey.kind {
                BatchKind::Database => (spec.deletes == Deletes::Mark || (self.is_reload() && may_go))
                    .then(|| lost(self.compared(), Reason::Deleted)),
                BatchKind::Files(files) => {
                    let reason = if files.removed.is_empty() { Reason::Overwritten } else { Reason::Deleted };
                    Some(remove(TargetRows::OfFilesRead, reason))
                }
            },
        })
    }

    /// Of a table that has kept them, the absent rows that the source cannot give again.
    fn lost_rows(&self) -> TargetRows {
        let keeps_origin = self.survey.drift.breach.as_ref().is_none_or(|breach| breach.keeps_origin);
        match self.survey.kind {
            BatchKind::Files(_) if keeps_origin => TargetRows::OfOtherFiles,
            BatchKind::Files(_) | BatchKind::Database => TargetRows::All,
        }
    }

    fn all_history(&self, plan: &LoadPlan) -> TargetRows {
        match self.before {
            _ if self.holds_versions(plan) => TargetRows::All,
            Some(before) if before.mode == Mode::Snapshot => TargetRows::All,
            Some(before) if before.holds_history() => self.lost_rows(),
            Some(_) if self.spec.deletes == Deletes::Mark && self.spec.history.is_none() => TargetRows::All,
            // The table's state was lost with its stack.
            None if self.is_reload() && (self.survey.drift.loaded.keeps_history() || plan.holds(SNAPSHOT_ID)) => {
                TargetRows::All
            }
            _ if plan.holds(DELETED_AT) => TargetRows::Marked,
            _ => TargetRows::None,
        }
    }
}
