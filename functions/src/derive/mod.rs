//! Builds a model or a mart, checks it and publishes it.

pub mod export;
mod rollup;

use std::collections::BTreeSet;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::checks::Candidate;
use nightshift_core::derive::freshness::{Basis, Derivation};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::plan::Work;
use nightshift_core::run::transitions::Records;
use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::sql::{self, copies, publish};
use nightshift_core::state::ledger::Figure;
use nightshift_core::state::table::{Built, Rolled};

use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::grants;
use crate::writing::publish::{Inspection, discard, swap_in};
use crate::writing::settle::open_build;

/// What a build has to tell.
#[derive(Default)]
pub struct Published {
    pub rows: Option<u64>,
    pub warnings: Vec<String>,
    pub notices: Vec<String>,
    pub late: u64,
    pub rolled: Option<Rolled>,
}

pub async fn derive(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    let (Work::Derive(derivation), Some(basis)) = (&holder.task.work, &job.basis) else {
        return Err(holder.misrouted());
    };
    let (spec, warehouse) = (&derivation.spec, context.warehouse());
    let mut driver = holder.driver(&warehouse);
    let building = async {
        rollup::ensure_past_is_kept(&holder, &mut driver, spec).await?;

        holder.prepare(&mut driver).await?;
        grants::settle(&holder, &mut driver, &spec.grants).await?;
        open_build(&holder, &mut driver).await?;
        refuse_outdated_copies(&holder, &mut driver, derivation).await?;
        let published = match (&spec.body, &basis.feed) {
            (Body::View(query), _) => view(&holder, &mut driver, spec, &query.sql(&holder.plan.at)).await?,
            (Body::Table(query), _) => table(&holder, &mut driver, spec, &query.sql(&holder.plan.at)).await?,
            (Body::Rollup(rollup), Some(feed)) => {
                rollup::refresh(&holder, &mut driver, derivation, rollup, feed).await?
            }
            (Body::Rollup(_), None) => return Err(holder.misrouted().into()),
        };
        Ok(holder.complete(|records| record(&holder, spec, records, &published, basis)).await?)
    };
    let result = building.await.map_err(|halt: Halt| match halt.refusal() {
        Ok(failure) => failure.in_model(&spec.file).into(),
        Err(other) => other,
    });
    holder.answer(result, driver)
}

fn record(
    holder: &Holder,
    spec: &DerivedSpec,
    Records { table, outcome }: &mut Records,
    published: &Published,
    basis: &Basis,
) {
    let Published { rows, warnings, notices, late, rolled } = published;
    (table.prepared, table.building, table.version) = (true, None, table.version + 1);
    // It may have been a source's table, which the user has given up.
    (table.loaded, table.read_digest, table.register, table.last_load) = (None, None, None, None);
    table.note_run(holder.job, &holder.plan);
    let snapshot_id = holder.plan.snapshot_id();
    table.built = Some(Built {
        stamp: Some(basis.stamp.clone()),
        snapshot_id,
        rows: *rows,
        rolled: rolled.clone(),
        vanished: basis.vanished.clone(),
        view: view_mark(holder, spec),
    });
    (outcome.rows, outcome.warnings) = (*rows, [warnings.as_slice(), notices].concat());
    outcome.notices.extend(notices.iter().cloned());
    outcome.counts.late += late;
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

fn view_sql(holder: &Holder, spec: &DerivedSpec) -> Option<String> {
    if let Body::View(query) = &spec.body { Some(query.sql(&holder.plan.at)) } else { None }
}

fn view_mark(holder: &Holder, spec: &DerivedSpec) -> Option<String> {
    view_sql(holder, spec).map(|select| copies::mark(&spec.table, &select))
}

async fn table(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: &str,
) -> Result<Published, Halt> {
    let mut published = build_and_check(holder, driver, spec, select).await?;
    published.warnings.extend(swap_in(holder, driver, &holder.publication(), &spec.grants, Vec::new()).await?.1);
    Ok(published)
}

async fn view(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: &str,
) -> Result<Published, Halt> {
    // Its rows are stored once for all of its checks.
    let published = if spec.checks.is_empty() {
        Published::default()
    } else {
        build_and_check(holder, driver, spec, select).await?
    };
    let live = Inspection::of(holder, driver, "inspect").await?.live;
    let replace = publish::replace_view(&spec.table, select, live.as_ref())?;
    driver.commit(&holder.publication(), [replace, publish::clear(&spec.table)].concat()).await?;
    grants::execute(driver, "grant", &sql::grants::declared(&spec.table, &spec.grants)).await?;
    Ok(published)
}

async fn build_and_check(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: &str,
) -> Result<Published, Halt> {
    let (table, commit) = (&spec.table, holder.commit("build"));
    let build = vec![
        publish::build(table, &spec.layout, select),
        commit.record(&[(Figure::Rows, publish::count_built(table))]),
    ];
    let rows = driver.commit(&commit, [publish::clear(table), build].concat()).await?.get(Figure::Rows);
    let notices = check(holder, driver, spec, None).await?;
    Ok(Published { rows: Some(rows), notices, ..Published::default() })
}

/// Checks the rows of `select`, or else what was built. Returns the failures that are only warnings.
pub async fn check(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: Option<String>,
) -> Result<Vec<String>, Halt> {
    let select = select.unwrap_or_else(|| format!("SELECT * FROM {}", publish::next(&spec.table).sql()));
    let rows_before = holder.records.table.built.as_ref().and_then(|built| built.rows);
    let candidate = Candidate { name: &spec.table.name, select: &select, rows_before };
    let queries: Vec<_> = spec.checks.iter().map(|check| candidate.query(check, &holder.plan.at)).collect();
    let answers = match driver.ask("check", &queries).await {
        Ok(answers) => answers,
        Err(halt) => {
            let cause = halt.refusal()?.on_line(None).reworded(|cause| format!("a check could not run. {cause}"));
            return Err(discard(holder, driver, cause.into()).await);
        }
    };
    let (mut warnings, mut failures) = (Vec::new(), Vec::new());
    for (check, answer) in spec.checks.iter().zip(answers) {
        let names: Vec<_> = answer.columns.into_iter().map(|(name, _)| name).collect();
        if check.warns { &mut warnings } else { &mut failures }.extend(candidate.complaint(
            check,
            &names,
            &answer.rows,
        ));
    }
    let see = format!("{} shows some", holder.command(&format!("sql --failing {}", spec.table)));
    if failures.is_empty() {
        return Ok(warnings
            .iter()
            .map(|warning| format!("it is published, but fails the check {warning}. {see}"))
            .collect());
    }
    let cause = Kind::Check
        .because(format!("it is not published, as it fails the check {}", failures.join("; and ")))
        .remedy(see);
    Err(discard(holder, driver, cause.into()).await)
}
