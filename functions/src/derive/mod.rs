//! Builds a model or a mart, checks it and publishes it.

mod build;
mod checks;
pub mod export;
mod history;
mod incremental;
mod lookup;
mod prune;
mod rollup;

use std::collections::BTreeSet;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::freshness::{Basis, Derivation};
use nightshift_core::derive::incremental::Occasion;
use nightshift_core::derive::kept::{self, Leave};
use nightshift_core::failure::Result;
use nightshift_core::identity;
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::plan::Work;
use nightshift_core::run::transitions::Records;
use nightshift_core::spec::checks::go_by_time;
use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::sql::copies;
use nightshift_core::state::table::{Accumulated, Built, Holds};

use self::build::Published;
use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::grants;
use crate::writing::settle::{open_build, settle_build};

pub async fn derive(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    let warehouse = context.warehouse();
    let mut driver = holder.driver(&warehouse);
    let result = match (&holder.task.work, &job.basis) {
        (Work::Derive(derivation), Some(basis)) => {
            let is_rollup = matches!(derivation.spec.body, Body::Rollup(_));
            let result = match derivation.is_built(basis, &holder.records.table) && !is_rollup {
                true => review(&holder, &mut driver, &derivation.spec).await,
                false => build(&holder, &mut driver, derivation, basis).await,
            };
            result.map_err(|halt| match halt.refusal() {
                Ok(failure) => failure.in_model(&derivation.spec.file).into(),
                Err(other) => other,
            })
        }
        (Work::Check(of_source), Some(basis)) => checks::of_source(&holder, &mut driver, of_source, basis).await,
        (Work::Prune, _) => prune::prune(&holder, &mut driver).await,
        _ => Err(holder.misrouted().into()),
    };
    holder.answer(result, driver)
}

/// For a table whose rows are up to date, but whose description has changed or whose checks go by the time.
async fn review(holder: &Holder<'_>, driver: &mut Driver<'_>, spec: &DerivedSpec) -> Result<Job, Halt> {
    let (described, built) = (identity::of_description(&spec.description), holder.records.table.built.as_ref());
    let mut warnings = Vec::new();
    if built.is_none_or(|built| built.described != described) {
        warnings.extend(checks::describe(holder, driver, &spec.description, is_view(spec)).await?);
    }
    let due = if go_by_time(&spec.checks) { spec.checks.as_slice() } else { &[] };
    let notices = checks::as_it_is(holder, driver, due).await?;
    let record = |Records { table, outcome }: &mut Records| {
        table.built.iter_mut().for_each(|built| built.described.clone_from(&described));
        table.note_run(holder.job, &holder.plan);
        (outcome.unchanged, outcome.rows) = (true, built.and_then(|built| built.rows));
        outcome.warnings = [warnings.as_slice(), &notices].concat();
        outcome.notices.extend(notices.iter().cloned());
    };
    Ok(holder.complete(record).await?)
}

async fn build(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    derivation: &Derivation,
    basis: &Basis,
) -> Result<Job, Halt> {
    let (spec, at, leave) = (&derivation.spec, &holder.plan.at, leave(holder, derivation));
    rollup::ensure_past_is_kept(holder, driver, spec).await?;
    holder.prepare(driver).await?;
    grants::settle(holder, driver, &spec.grants).await?;
    settle_build(holder, driver).await?;
    // Settling may have found that an earlier holder's rows are in.
    let mut state = holder.records.table.clone();
    if state.build_left_open().is_some() {
        let enter = |records: &mut Records, now| Ok((records.enter(holder.job, now)?, records.table.clone()));
        match holder.update(enter).await? {
            (Some(answer), _) => return Ok(answer),
            (None, settled) => state = settled,
        }
    }
    if let Some(refusal) = state.accumulated().and_then(|before| kept::refusal(&spec.table, before, &spec.body, leave))
        && !holder.columns(driver).await?.is_empty()
    {
        return Err(refusal.into());
    }
    let mut accumulated = accumulated(holder, derivation, basis);
    open_build(holder, accumulated.as_ref()).await?;
    refuse_outdated_copies(holder, driver, derivation).await?;
    let occasion = Occasion { derivation, basis, state: &state, run: &holder.job.id.run, leave };
    let mut published = match (&spec.body, &basis.feed) {
        (Body::View(query), _) => build::view(holder, driver, spec, &query.sql(at)).await?,
        (Body::Table(query), _) => build::table(holder, driver, spec, &query.sql(at)).await?,
        (Body::Incremental(incremental), _) => incremental::build(holder, driver, incremental, &occasion).await?,
        (Body::History(history), _) => history::build(holder, driver, history, &occasion).await?,
        (Body::Lookup(lookup), _) => lookup::build(holder, driver, spec, lookup).await?,
        (Body::Rollup(rollup), Some(feed)) => {
            Published { is_rewritten: true, ..rollup::refresh(holder, driver, derivation, rollup, feed).await? }
        }
        (Body::Rollup(_), None) => return Err(holder.misrouted().into()),
    };
    published.warnings.extend(checks::describe(holder, driver, &spec.description, is_view(spec)).await?);
    if let Some(accumulated) = accumulated.as_mut().filter(|_| basis.is_racing == Some(false)) {
        let now = derivation.basis(&holder.context.state.of_tables(&derivation.roots).await?).ok();
        let was_quiet = now.is_some_and(|now| now.is_racing == Some(false) && now.row_stamp == basis.row_stamp);
        accumulated.epoch.take_if(|_| !was_quiet);
    }
    let built = Built {
        stamp: Some(basis.stamp.clone()),
        // So that the export which follows an erasure takes the place of the latest.
        snapshot_id: state
            .built
            .as_ref()
            .filter(|_| holder.plan.erases)
            .map_or(holder.plan.snapshot_id(), |old| old.snapshot_id),
        rows: published.rows,
        rolled: published.rolled.take(),
        vanished: basis.vanished.clone(),
        view: view_mark(holder, spec),
        definition: Some(derivation.row_definition.clone()),
        described: identity::of_description(&spec.description),
        epoch: basis.epoch.clone(),
        accumulated,
    };
    Ok(holder.complete(|records| record(holder, records, &published, &built)).await?)
}

fn leave(holder: &Holder, derivation: &Derivation) -> Leave {
    let consent = holder.consent();
    Leave {
        reloads: derivation.is_named && holder.plan.reload && !holder.job.deference.is_overtaken,
        discards_history: derivation.is_named && consent.discards_history,
        is_accepted: consent.is_accepted,
    }
}

fn accumulated(holder: &Holder, derivation: &Derivation, basis: &Basis) -> Option<Accumulated> {
    let (key, holds) = match &derivation.spec.body {
        Body::Incremental(own) => (&own.key, if own.keeps_rows { Holds::KeptRows } else { Holds::Derivable }),
        Body::History(own) => (&own.key, Holds::Versions),
        Body::View(_) | Body::Table(_) | Body::Rollup(_) | Body::Lookup(_) => return None,
    };
    Some(Accumulated {
        definition: derivation.row_definition.clone(),
        key: key.clone(),
        holds,
        epoch: (basis.is_racing != Some(true)).then(|| basis.epoch.clone()),
        stamp: basis.row_stamp.clone(),
        run: holder.job.id.run.clone(),
    })
}

fn record(holder: &Holder, Records { table, outcome }: &mut Records, published: &Published, built: &Built) {
    let Published { rows, warnings, notices, counts, is_rewritten, rolled: _ } = published;
    (table.prepared, table.building, table.accumulating) = (true, None, None);
    (table.version, table.rewrites) = (table.version + 1, table.rewrites + u64::from(*is_rewritten));
    table.updates += u64::from(counts.updated > 0);
    // It may have been a source's table, which the user has given up.
    (table.loaded, table.read_digest, table.register, table.last_load) = (None, None, None, None);
    table.note_run(holder.job, &holder.plan);
    let before = table.built.replace(built.clone()).and_then(|before| before.definition);
    outcome.redefined |= before.is_some() && before != built.definition;
    (outcome.rows, outcome.warnings) = (*rows, [warnings.as_slice(), notices].concat());
    outcome.notices.extend(notices.iter().cloned());
    outcome.counts += *counts;
    rows.iter().for_each(|rows| outcome.count_step(Step::Derive, *rows));
}

/// Only a view that has changed, or that is to be a table, can leave a copy of itself behind.
async fn refuse_outdated_copies(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    derivation: &Derivation,
) -> Result<(), Halt> {
    let (spec, Some(built)) = (&derivation.spec, &holder.records.table.built) else { return Ok(()) };
    let (select, mark) = (view_sql(holder, spec), view_mark(holder, spec));
    if built.view.is_none() || built.view == mark {
        return Ok(());
    }
    let schemas: BTreeSet<_> = derivation.roots.iter().chain([&spec.table]).map(|table| &table.schema).collect();
    let query = copies::query(&spec.table, &select.unwrap_or_default(), schemas);
    let outdated = copies::outdated(&driver.query("copies", &[query]).await?.concat());
    if outdated.is_empty() { Ok(()) } else { Err(copies::would_be_left_behind(&spec.table, &outdated).into()) }
}

fn is_view(spec: &DerivedSpec) -> bool {
    matches!(spec.body, Body::View(_))
}

fn view_sql(holder: &Holder, spec: &DerivedSpec) -> Option<String> {
    if let Body::View(query) = &spec.body { Some(query.sql(&holder.plan.at)) } else { None }
}

fn view_mark(holder: &Holder, spec: &DerivedSpec) -> Option<String> {
    view_sql(holder, spec).map(|select| copies::mark(&spec.table, &select))
}
