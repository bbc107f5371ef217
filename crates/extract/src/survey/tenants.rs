//! Surveys each tenant as a table of its own, and makes one batch of them all.

use std::collections::{BTreeMap, BTreeSet};

use nightshift_core::command::command;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::survey::Survey;
use nightshift_core::load::tenants::{Tenant, TenantBatch};
use nightshift_core::name::{Ident, counted, listed};
use nightshift_core::reconcile::positions::Position;
use nightshift_core::reconcile::{Depth, Reconciling};
use nightshift_core::source::drift::Drift;
use nightshift_core::source::occasion::Purpose;
use nightshift_core::source::scope::Scope;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::SourceTable;
use nightshift_core::source::union::tenant_of;
use nightshift_core::spec::load::{MissingSchema, Mode, Tenancy};
use nightshift_core::stored::fingerprint;

use super::request::{ReconcileRequest, SurveyRequest};
use crate::database::Database;

/// So many tenants are named in a message.
const NAMED: usize = 10;
/// Each may have its own, and they share an outcome.
const MAX_WARNINGS: usize = 20;

/// `survey` is the outline of the tenants' union.
pub async fn survey(
    database: &mut dyn Database,
    request: &SurveyRequest<'_>,
    tenancy: &Tenancy,
    mut survey: Survey,
    tables: &[SourceTable],
    bytes: &[u64],
) -> Result<Survey> {
    let (mut batch, purpose) = (TenantBatch::new(&tenancy.column), survey.purpose);
    if survey.shape.key.is_empty() && request.spec.retain.is_some() {
        return Err(Kind::Project
            .because("`retain` on a table of tenants needs a key, to know an archived row once its tenant's columns have changed")
            .remedy("Give the table a `key`, or take `retain` out"));
    }
    sort_missing(&mut batch, request, tenancy, tables, &mut survey.drift)?;
    survey.drift.refills &= !survey.drift.only_adds_columns;
    let shapes = tables.iter().map(|table| survey.shape.of_tenant(table)).collect::<Result<Vec<_>>>()?;
    // No one order runs through all tenants.
    survey.shape.order.clear();
    let paused = request.paused.filter(|paused| paused.shape == survey.shape);
    let mut earlier: BTreeMap<_, _> = paused
        .iter()
        .flat_map(|paused| &paused.tenants)
        .flat_map(|batch| &batch.tenants)
        .map(|own| (own.name(), own))
        .collect();
    let (mut warnings, mut has_advanced) =
        (BTreeSet::from_iter(paused.iter().flat_map(|paused| paused.warnings.clone())), false);
    for ((table, shape), &bytes) in tables.iter().zip(&shapes).zip(bytes) {
        let before = earlier.remove(tenant_of(table)).filter(|before| is_as_surveyed(before, shape, table, purpose));
        let tenant = match before {
            Some(before) if !is_comparing(before) => before.clone(),
            _ if has_advanced && request.is_time_to_pause() => {
                batch.is_paused = true;
                break;
            }
            _ => {
                has_advanced = true;
                let one = One { request, union: &survey, table, shape, bytes, count: tables.len() };
                let (tenant, own_warnings) = one.survey(database, before).await?;
                warnings.extend(own_warnings);
                tenant
            }
        };
        batch.is_paused = is_comparing(&tenant);
        let shape = batch.add_shape(shape);
        batch.tenants.push(Tenant { shape, ..tenant });
        if batch.is_paused {
            break;
        }
    }
    survey.warnings = warnings.into_iter().take(MAX_WARNINGS).collect();
    if !batch.is_paused {
        note_changes(&mut survey, request, &batch);
        sum_up(&mut survey, &mut batch);
    }
    Ok(Survey { tenants: Some(batch), ..survey })
}

/// Whether each tenant of a batch is as it was surveyed. `union` is the shape that they now have together.
pub fn are_as_surveyed(batch: &TenantBatch, union: &Shape, tables: &[SourceTable], purpose: Purpose) -> bool {
    let tables: BTreeMap<_, _> = tables.iter().map(|table| (tenant_of(table), table)).collect();
    batch.tenants.iter().all(|tenant| {
        tables.get(tenant.name()).is_some_and(|table| {
            union.of_tenant(table).is_ok_and(|shape| {
                shape.columns == batch.shapes[tenant.shape].columns && is_as_surveyed(tenant, &shape, table, purpose)
            })
        })
    })
}

fn is_as_surveyed(tenant: &Tenant, shape: &Shape, table: &SourceTable, purpose: Purpose) -> bool {
    purpose.is_partial() || (tenant.position.columns == digest(shape) && tenant.position.instance == table.instance)
}

fn is_comparing(tenant: &Tenant) -> bool {
    tenant.checksumming.as_ref().is_some_and(|checksumming| checksumming.comparison.is_some())
}

fn digest(shape: &Shape) -> String {
    fingerprint(&Vec::from_iter(shape.columns.iter().map(|column| (&column.name, &column.source.native))))
}

fn named<'a>(tenants: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = tenants.into_iter().map(|name| format!("`{name}`")).collect();
    let more = names.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    listed(names.iter().take(NAMED)) + &more.unwrap_or_default()
}

/// Decides what becomes of the tenants that were loaded, and are no longer there.
fn sort_missing(
    batch: &mut TenantBatch,
    request: &SurveyRequest,
    tenancy: &Tenancy,
    tables: &[SourceTable],
    drift: &mut Drift,
) -> Result<()> {
    let present: BTreeSet<_> = tables.iter().map(tenant_of).collect();
    let missing: Vec<_> = request.positions.keys().filter(|name| !present.contains(name.as_str())).cloned().collect();
    let (names, occasion) = (named(missing.iter().map(String::as_str)), &request.occasion);
    let starts_afresh = occasion.purpose == Purpose::Reload && occasion.consent.discards_history;
    match tenancy.missing {
        _ if missing.is_empty() => {}
        _ if occasion.purpose.is_partial() => batch.kept = missing,
        MissingSchema::Keep if !starts_afresh => {
            let news =
                missing.iter().filter(|name| request.positions.get(*name).is_some_and(|old| !old.columns.is_empty()));
            let news = Some(named(news.map(String::as_str))).filter(|names| !names.is_empty());
            drift.changes.extend(news.map(|names| format!("the source no longer has {names}, whose rows stay")));
            batch.kept = missing;
        }
        MissingSchema::Fail if !occasion.consent.is_accepted && !starts_afresh => {
            let (from, table) = (&request.spec.from, &request.spec.table);
            return Err(Kind::Guard
                .because(format!("`{from}` no longer matches a table in {names}, whose rows were loaded. Nothing was changed"))
                .remedy(format!(
                    "If the user has lost its grant, give it back. Otherwise set `missing_schema` to `keep` or `remove`, or take those rows out this once with {}",
                    command(format!("run --accept {table}"))
                )));
        }
        MissingSchema::Fail | MissingSchema::Keep | MissingSchema::Remove => {
            drift.changes.push(format!("the source no longer has {names}, whose rows go"));
            batch.gone = missing;
        }
    }
    Ok(())
}

/// Tells of tenants that came, and of columns that some have gained or lost.
fn note_changes(survey: &mut Survey, request: &SurveyRequest, batch: &TenantBatch) {
    let (Some(before), drift) = (request.occasion.before, &mut survey.drift) else { return };
    let (mut new, mut gained, mut lost) = (Vec::new(), BTreeSet::new(), BTreeMap::<_, Vec<_>>::new());
    let was_read = |name: &&Ident| before.column(name).is_some_and(|column| !column.retired);
    for tenant in &batch.tenants {
        let Some(old) = request.positions.get(tenant.name()) else {
            new.push(tenant.name());
            continue;
        };
        drift.is_made_again |= old.instance.is_some() && old.instance != tenant.position.instance;
        let lacks = lacked(&survey.shape, &batch.shapes[tenant.shape], &batch.column);
        gained
            .extend(old.lacks.difference(&lacks).filter(|name| survey.shape.names().any(|own| own == *name)).cloned());
        for name in lacks.difference(&old.lacks).filter(was_read) {
            lost.entry(name.clone()).or_default().push(tenant.name());
        }
    }
    // Even appended rows take these values, and a row without a key is not told by them.
    gained.extend(lost.keys().cloned());
    gained.retain(|name| !drift.refilled.contains(name));
    drift.refilled.extend(gained);
    if survey.purpose.is_partial() {
        return;
    }
    if !new.is_empty() {
        drift.changes.push(format!("{}: {}", counted(new.len(), "tenant is new", "tenants are new"), named(new)));
    }
    for (column, tenants) in lost {
        drift
            .changes
            .push(format!("column `{column}` was dropped in {}, whose rows have NULL there now", named(tenants)));
    }
}

/// The columns that only other tenants have.
fn lacked(union: &Shape, own: &Shape, tenant_column: &Ident) -> BTreeSet<Ident> {
    union.names().filter(|name| *name != tenant_column && !own.names().any(|own| own == *name)).cloned().collect()
}

/// Gives the batch what its tenants amount to.
fn sum_up(survey: &mut Survey, batch: &mut TenantBatch) {
    survey.slices = batch.deal(survey.purpose.max_slices());
    survey.watermark = batch.lowest_watermark();
    if !survey.purpose.is_partial() {
        survey.scope = if batch.tenants.iter().all(Tenant::is_read_whole) { Scope::Whole } else { Scope::NOTHING };
    }
    let mut each = batch.tenants.iter().filter_map(|tenant| tenant.reconciling.as_ref());
    survey.reconciling = each.clone().next().map(|first| Reconciling {
        at: first.at,
        by_cursor: (!survey.drift.refills).then_some(Scope::NOTHING),
        depth: if each.all(|own| own.depth == Depth::Values) { Depth::Values } else { Depth::Keys },
    });
}

/// One tenant under survey.
struct One<'a> {
    request: &'a SurveyRequest<'a>,
    union: &'a Survey,
    table: &'a SourceTable,
    shape: &'a Shape,
    bytes: u64,
    count: usize,
}

impl One<'_> {
    /// `paused` is its own survey, where that was left in the middle. Also returns its warnings.
    async fn survey(&self, database: &mut dyn Database, paused: Option<&Tenant>) -> Result<(Tenant, Vec<String>)> {
        let Self { request, union, table, shape, bytes, count } = *self;
        let old = request.positions.get(tenant_of(table)).cloned().unwrap_or_default();
        let (spec, columns) = (request.spec, digest(shape));
        // Its keys may have started again below the watermark.
        let may_reuse_keys = spec.mode == Mode::Append && !shape.key.is_empty() && old.instance != table.instance;
        let drift =
            Drift { refills: union.drift.refills || old.columns != columns || may_reuse_keys, ..union.drift.clone() };
        let is_refilled = drift.refills;
        let outline = Survey::new(union.purpose, union.snapshot_id, shape.clone(), drift);
        let paused = paused.map(|Tenant { position, checksumming, .. }| Survey {
            watermark: position.watermark.clone(),
            pending_watermark: position.pending_watermark.clone(),
            checksumming: checksumming.clone(),
            ..outline.clone()
        });
        let reconcile = request.reconcile.map(|all| ReconcileRequest { agreement: old.agreement.as_ref(), ..*all });
        let own = SurveyRequest {
            watermark: &old.watermark,
            pending_watermark: old.pending_watermark.as_ref(),
            reconcile: reconcile.as_ref(),
            paused: paused.as_ref(),
            tenants: Some(count),
            ..request.clone()
        };
        database.prepare_for(spec, shape).await?;
        let scope = super::scope(database, &own, shape, &outline.drift).await?;
        let Survey { scope, slices, reconciling, checksumming, watermark, pending_watermark, warnings, .. } =
            super::fill_in(database, &own, Survey { scope, ..outline }).await?;
        let next_scope = Scope::since(shape, &watermark, spec.lookback);
        let position = if union.purpose.is_partial() {
            Position { agreement: None, ..old }
        } else {
            let lacks = spec.tenancy.iter().flat_map(|tenancy| lacked(&union.shape, shape, &tenancy.column)).collect();
            Position { watermark, pending_watermark, columns, lacks, instance: table.instance.clone(), agreement: None }
        };
        let relation = table.relation.clone();
        Ok((
            Tenant {
                relation,
                shape: 0,
                bytes,
                scope,
                next_scope,
                slices,
                reconciling,
                checksumming,
                position,
                is_refilled,
            },
            warnings,
        ))
    }
}
