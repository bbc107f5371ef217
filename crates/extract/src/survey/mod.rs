//! Decides what a batch reads, before any of it is read.

mod compare;
mod coverage;
pub mod request;
mod slices;
mod surveyor;
pub mod tenants;
mod watermark;

use std::time::Duration;

use nightshift_core::changes::files::{KEYS_PER_SLICE, KeyFiles};
use nightshift_core::command::command;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::load::survey::Survey;
use nightshift_core::name::listed;
use nightshift_core::reconcile::{Checksumming, Depth, Reconciling};
use nightshift_core::source::drift::Drift;
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::scope::Scope;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::slice::{MAX_SLICES, Part, Slice};
use nightshift_core::source::table::SourceTable;
use nightshift_core::source::union::union;
use nightshift_core::spec::load::{Changes, Deletes};
use nightshift_core::verify::{Ranging, Verification};

use self::request::SurveyRequest;
use self::surveyor::{Surveyor, zones};
use crate::database::{self, Database};
use crate::encode::null_key;

pub async fn survey(database: &mut dyn Database, request: &SurveyRequest<'_>) -> Result<Survey> {
    if let Some(tenancy) = &request.spec.tenancy {
        let (tables, bytes) = database::tenants::describe(database, &request.spec.from).await?;
        let outline = outline_of(database, request, &union(request.spec, &tables)?).await?;
        return tenants::survey(database, request, tenancy, outline, &tables, &bytes).await;
    }
    let outline = outline(database, request).await?;
    fill_in(database, request, outline).await
}

async fn fill_in(database: &mut dyn Database, request: &SurveyRequest<'_>, mut survey: Survey) -> Result<Survey> {
    let shape = survey.shape.clone();
    let mut surveyor = Surveyor { database, request, shape: &shape, warnings: Vec::new() };
    let unreadable = |failure: Failure| failure.within(format!("cannot read {}", shape.relation));
    surveyor.fill_in(&mut survey).await.map_err(unreadable)?;
    Ok(Survey { warnings: surveyor.warnings, ..survey })
}

/// What can be said of a batch without a look at any row.
pub async fn outline(database: &mut dyn Database, request: &SurveyRequest<'_>) -> Result<Survey> {
    let spec = request.spec;
    let table = match spec.tenancy {
        Some(_) => union(spec, &database::tenants::describe(database, &spec.from).await?.0)?,
        None => database::describe(database, &spec.from).await?,
    };
    outline_of(database, request, &table).await
}

async fn outline_of(database: &mut dyn Database, request: &SurveyRequest<'_>, table: &SourceTable) -> Result<Survey> {
    let (spec, snapshot_id, purpose) = (request.spec, request.snapshot_id, request.occasion.purpose);
    let mut shape = Shape::resolve(spec, table, request.occasion.before)?;
    let mut drift = Drift::since(&request.occasion, spec, table, &shape)?;
    database.prepare_for(spec, &shape).await?;
    coverage::settle(database, request, &shape, &mut drift).await?;
    shape.covered = drift.loaded.coverage.as_ref().map(|coverage| coverage.of(&shape));
    let verification = (purpose == Purpose::Verify).then(|| verification(request, &shape, &drift)).transpose()?;
    let scope = scope(database, request, &shape, &drift).await?;
    Ok(Survey { verification, scope, ..Survey::new(purpose, snapshot_id, shape, drift) })
}

async fn scope(
    database: &mut dyn Database,
    request: &SurveyRequest<'_>,
    shape: &Shape,
    drift: &Drift,
) -> Result<Scope> {
    Ok(match request.occasion.purpose {
        Purpose::Backfill { window, .. } => backfill_scope(database, request, shape, window).await?,
        Purpose::Changes if !drift.refills => Scope::since(shape, request.watermark, request.spec.lookback),
        // Rows written since the last run are staged, as the warehouse's checksums must leave them out.
        Purpose::Verify if request.suspects.is_none() => match Scope::beyond(shape, request.watermark) {
            Scope::Whole => Scope::NOTHING,
            newer => newer,
        },
        Purpose::Changes | Purpose::Reload | Purpose::Verify => Scope::Whole,
    })
}

async fn backfill_scope(
    database: &mut dyn Database,
    request: &SurveyRequest<'_>,
    shape: &Shape,
    window: u32,
) -> Result<Scope> {
    let backfill = request.backfill.ok_or_else(|| Kind::Project.because("the backfill has no range"))?;
    backfill.scope(window, shape, &zones(database, request.spec).await?)
}

fn verification(request: &SurveyRequest, shape: &Shape, drift: &Drift) -> Result<Verification> {
    if drift.alters_table || drift.refills {
        let table = &request.spec.table;
        return Err(Kind::Schema
            .because("the table is not loaded yet as its source and its settings now are")
            .remedy(format!("Run {} first", command(format!("run --select {table}")))));
    }
    Ok(Verification {
        ranging: Ranging::of(shape),
        types: drift.loaded.columns.iter().map(|column| (column.name.clone(), column.column_type)).collect(),
        // Not the lookback: a row that the table lacks there has been lost, and a rollup may have counted it.
        recent: Some(Scope::beyond(shape, request.watermark)).filter(|scope| *scope != Scope::Whole),
        suspects: request.suspects.cloned(),
    })
}

impl Surveyor<'_> {
    async fn fill_in(&mut self, survey: &mut Survey) -> Result<()> {
        let request = self.request;
        let by_cursor = survey.scope.clone();
        let reconcile = request.reconcile.filter(|_| survey.purpose == Purpose::Changes);
        let due_at = reconcile.and_then(|reconcile| reconcile.due_at);
        let goes_by_log = request.spec.changes == Changes::Log && survey.purpose == Purpose::Changes;
        survey.follows_log = goes_by_log;
        if let Some(logged) = request.logged.filter(|_| goes_by_log && due_at.is_none() && !survey.drift.refills) {
            return self.fill_in_from_log(survey, logged).await;
        }
        survey.reconciling = due_at.map(|at| Reconciling {
            at,
            by_cursor: (!survey.drift.refills && !goes_by_log).then(|| by_cursor.clone()),
            depth: Depth::Values,
        });
        // Where the log cannot vouch for a table, its cursor is not asked to.
        let reads_all = survey.reconciling.is_some() || (goes_by_log && !request.is_in_snapshot);
        survey.scope = if reads_all { Scope::Whole } else { by_cursor.clone() };
        // Comparing stands in for any whole read, whether or not it is due.
        let reconcile = reconcile.filter(|_| survey.scope == Scope::Whole);
        let (checksumming, agreement) = self.checksumming(&survey.drift, &survey.scope).await?.unzip();
        let agreement = agreement.flatten();
        let basis = |checksumming: &Option<Checksumming>| checksumming.as_ref().map(|sums| sums.basis.clone());
        let goes_on = |paused: &&Survey| agreement.is_some() && basis(&paused.checksumming) == basis(&checksumming);
        ((survey.watermark, survey.pending_watermark), survey.checksumming) =
            match reconcile.and(request.paused).filter(goes_on) {
                // Its watermark was fixed before the first of its sums.
                Some(paused) => {
                    self.warnings.clone_from(&paused.warnings);
                    ((paused.watermark.clone(), paused.pending_watermark.clone()), paused.checksumming.clone())
                }
                None if survey.purpose.is_partial() || request.is_in_snapshot => {
                    ((request.watermark.clone(), request.pending_watermark.cloned()), checksumming)
                }
                None => (self.next_watermark(&survey.scope, survey.drift.refills).await?, checksumming),
            };
        if let Some(reconcile) = reconcile {
            self.compare(survey, agreement, reconcile, &by_cursor).await?;
        }
        survey.slices = match &survey.checksumming {
            Some(Checksumming { comparison: Some(_), .. }) => Vec::new(),
            Some(Checksumming { suspects: Some(suspects), ranges, .. }) => {
                self.slices_of_suspects(suspects, ranges).await?
            }
            _ => self.slices(&survey.scope).await?,
        };
        if survey.slices.is_empty() { Ok(()) } else { self.refuse_null_keys(&survey.scope).await }
    }

    async fn fill_in_from_log(&mut self, survey: &mut Survey, logged: &KeyFiles) -> Result<()> {
        let (request, spec) = (self.request, self.request.spec);
        (survey.scope, survey.logged) = (Scope::NOTHING, Some(logged.clone()));
        (survey.watermark, survey.pending_watermark) = (request.watermark.clone(), request.pending_watermark.cloned());
        if logged.keys == 0 {
            return Ok(());
        }
        survey.checksumming =
            self.checksumming(&survey.drift, &Scope::NOTHING).await?.map(|(checksumming, _)| checksumming);
        let seeks_deleted_rows = spec.deletes != Deletes::Ignore;
        // A row that is skipped is still there, and keeps its stored version.
        let parts = [
            (Part::Rows, true),
            (Part::Keys, seeks_deleted_rows && spec.bad_values.skips_rows),
            (Part::Logged, seeks_deleted_rows),
        ];
        let shares = logged.keys.div_ceil(KEYS_PER_SLICE.min(spec.slice_rows)).min(MAX_SLICES / 3);
        let of_part = |(part, _)| (0..shares).map(move |_| Slice { part, from: None, until: None });
        survey.slices = parts.into_iter().filter(|(_, is_read)| *is_read).flat_map(of_part).collect();
        Ok(())
    }

    /// No range holds NULL, so slices and resumed reads would drop such rows unseen.
    async fn refuse_null_keys(&mut self, scope: &Scope) -> Result<()> {
        let (shape, dialect) = (self.shape, self.database.dialect());
        let keys = shape.key.iter().chain(shape.order.iter().filter(|at| !shape.key.contains(at)));
        let nullable: Vec<_> = keys.map(|&at| &shape.columns[at]).filter(|column| column.source.nullable).collect();
        if nullable.is_empty() {
            return Ok(());
        }
        let tests: Vec<_> = nullable.iter().map(|column| format!("{} IS NULL", dialect.column(column))).collect();
        let mut conditions = dialect.conditions(self.request.spec, shape, scope);
        conditions.push(format!("({})", tests.join(" OR ")));
        let select = format!("SELECT {} {} LIMIT 1", listed(&tests), dialect.rows(&shape.relation, &conditions));
        let found = self.database.query_within(&select, Duration::MAX).await?.ok_or_else(|| {
            Kind::Source
                .because(format!(
                    "looking for NULL in its key ({}) took a function's whole time",
                    listed(nullable.iter().map(|column| &column.source.name))
                ))
                .remedy("Index the key, or declare it NOT NULL")
        })?;
        match nullable.iter().enumerate().find(|(at, _)| found.iter().any(|record| record.flag(*at))) {
            Some((_, column)) => Err(null_key(column.name.as_str())),
            None => Ok(()),
        }
    }
}
