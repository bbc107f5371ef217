//! Runs a table's checks, and writes its description into the warehouse.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::derive::checks::Candidate;
use nightshift_core::derive::freshness::Basis;
use nightshift_core::failure::Kind;
use nightshift_core::name::listed;
use nightshift_core::run::payload::Job;
use nightshift_core::run::transitions::Records;
use nightshift_core::spec::checks::{Check, SourceChecks};
use nightshift_core::spec::derived::DerivedSpec;
use nightshift_core::spec::description::Description;
use nightshift_core::sql::{catalog, comments, publish};

use crate::runtime::holder::Holder;
use crate::writing::publish::discard;

/// The complaints of the checks that only warn, and of the others.
struct Verdict {
    warnings: Vec<String>,
    failures: Vec<String>,
}

/// Checks the rows of `select`, or else what was built. Returns the failures that are only warnings.
pub async fn before_publishing(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: Option<String>,
) -> Result<Vec<String>, Halt> {
    let select = select.unwrap_or_else(|| format!("SELECT * FROM {}", publish::next(&spec.table).sql()));
    let see = format!("{} shows some", holder.command(&format!("sql --failing {}", spec.table)));
    let cause = match judge(holder, driver, "check", &spec.checks, &select).await {
        Ok(Verdict { warnings, failures }) if failures.is_empty() => {
            return Ok(warnings
                .iter()
                .map(|warning| format!("it is published, but fails the check {warning}. {see}"))
                .collect());
        }
        Ok(Verdict { failures, .. }) => Kind::Check
            .because(format!("it is not published, as it fails the check {}", failures.join("; and ")))
            .remedy(see),
        Err(Halt::Failed(failure)) if failure.kind == Kind::Warehouse => failure,
        Err(halt) => return Err(halt),
    };
    Err(discard(holder, driver, cause.into()).await)
}

/// Checks the table that readers have. Returns the failures that are only warnings.
pub async fn as_it_is(holder: &Holder<'_>, driver: &mut Driver<'_>, checks: &[Check]) -> Result<Vec<String>, Halt> {
    let table = holder.task.table();
    let Verdict { warnings, failures } =
        judge(holder, driver, "review", checks, &format!("SELECT * FROM {}", table.sql())).await?;
    let see = format!("{} shows some", holder.command(&format!("test --select {table} --only")));
    if !failures.is_empty() {
        return Err(Kind::Check.because(format!("it fails the check {}", failures.join("; and "))).remedy(see).into());
    }
    Ok(warnings.iter().map(|warning| format!("it fails the check {warning}. {see}")).collect())
}

async fn judge(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    name: &str,
    checks: &[Check],
    select: &str,
) -> Result<Verdict, Halt> {
    let rows_before = holder.records.table.built.as_ref().and_then(|built| built.rows);
    let candidate = Candidate { table: holder.task.table(), select, rows_before };
    let queries: Vec<_> = checks.iter().map(|check| candidate.query(check, &holder.plan.at)).collect();
    let answers = match driver.ask(name, &queries).await {
        Ok(answers) => answers,
        Err(halt) => {
            return Err(halt
                .refusal()?
                .on_line(None)
                .reworded(|cause| format!("a check could not run. {cause}"))
                .into());
        }
    };
    let (mut warnings, mut failures) = (Vec::new(), Vec::new());
    for (check, answer) in checks.iter().zip(answers) {
        let names: Vec<_> = answer.columns.into_iter().map(|(name, _)| name).collect();
        let complaints = if check.warns { &mut warnings } else { &mut failures };
        complaints.extend(candidate.complaint(check, &names, &answer.rows));
    }
    Ok(Verdict { warnings, failures })
}

/// Returns a warning if it is refused, or describes columns that are not there.
pub async fn describe(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    description: &Description,
    is_view: bool,
) -> Result<Option<String>, Halt> {
    let (table, mut columns) = (holder.task.table(), Vec::new());
    if !is_view && !description.columns.is_empty() {
        columns = catalog::columns(&driver.query("described", &[catalog::columns_query(table)]).await?.concat());
    }
    let statements = comments::statements(table, description, (!is_view).then_some(&columns));
    // Only its owner may comment on a table, and its rows are published by now.
    if !statements.is_empty()
        && let Err(halt) =
            driver.work_aside(&holder.commit("describe"), statements.into_iter().map(|one| vec![one]), &[]).await
    {
        return Ok(Some(format!("its description could not be written. {}", halt.refusal()?)));
    }
    let strays = comments::strays(description, &columns);
    Ok((!is_view && !strays.is_empty())
        .then(|| format!("`columns` describes {}, which it does not have", listed(strays))))
}

/// A source table equals its source whatever its checks say. They hold back what is built from it.
pub async fn of_source(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    own: &SourceChecks,
    basis: &Basis,
) -> Result<Job, Halt> {
    let (mut warning, mut notices) = (None, Vec::new());
    // A table of files may have no columns yet.
    if holder.records.table.loaded.is_some() {
        holder.prepare_ledger(driver).await?;
        warning = describe(holder, driver, &own.description, false).await?;
        notices = as_it_is(holder, driver, &own.checks).await?;
    }
    let record = |Records { table, outcome }: &mut Records| {
        table.checked = Some(basis.stamp.clone());
        outcome.warnings = warning.iter().chain(&notices).cloned().collect();
        outcome.notices.extend(notices.iter().cloned());
    };
    Ok(holder.complete(record).await?)
}
