//! Builds a table or a view beside the live one, and puts it in its place once it has passed its checks.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::run::history::Counts;
use nightshift_core::spec::derived::DerivedSpec;
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::{self, catalog, drop_table, publish};
use nightshift_core::state::ledger::Figure;
use nightshift_core::state::table::Rolled;

use super::checks;
use crate::runtime::holder::Holder;
use crate::writing::grants;
use crate::writing::publish::{Inspection, swap_in};

/// What a build has to tell.
#[derive(Default)]
pub struct Published {
    pub rows: Option<u64>,
    pub warnings: Vec<String>,
    pub notices: Vec<String>,
    pub counts: Counts,
    pub rolled: Option<Rolled>,
    /// Its old rows may be other ones now, whatever its inputs did.
    pub is_rewritten: bool,
}

pub async fn table(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: &str,
) -> Result<Published, Halt> {
    let rows = aside(holder, driver, spec, select).await?;
    swap(holder, driver, spec, rows).await
}

pub async fn view(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: &str,
) -> Result<Published, Halt> {
    let mut published = Published::default();
    // Its rows are stored once for all of its checks.
    if !spec.checks.is_empty() {
        published.rows = Some(aside(holder, driver, spec, select).await?);
        published.notices = checks::before_publishing(holder, driver, spec, None).await?;
    }
    let live = Inspection::of(holder, driver, "inspect").await?.live;
    let replace = publish::replace_view(&spec.table, select, live.as_ref())?;
    driver.commit(&holder.publication(), [replace, publish::clear(&spec.table)].concat()).await?;
    grants::execute(driver, "grant", &sql::grants::declared(&spec.table, &spec.grants)).await?;
    Ok(published)
}

/// Fills [`publish::next`], and says with how many rows. What `select` read from [`publish::rows`] goes.
pub async fn aside(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    select: &str,
) -> Result<u64, Halt> {
    let (table, commit) = (&spec.table, holder.commit("build"));
    let build = vec![
        publish::build(table, &spec.layout, select),
        commit.record(&[(Figure::Rows, publish::count_built(table))]),
        drop_table(&publish::rows(table)),
    ];
    Ok(driver.commit(&commit, [publish::clear(table), build].concat()).await?.get(Figure::Rows))
}

/// Checks and publishes what was built aside.
pub async fn swap(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    rows: u64,
) -> Result<Published, Halt> {
    let notices = checks::before_publishing(holder, driver, spec, None).await?;
    let (_, warning) = swap_in(holder, driver, &holder.publication(), &spec.grants, Vec::new()).await?;
    Ok(Published {
        rows: Some(rows),
        notices,
        warnings: warning.into_iter().collect(),
        is_rewritten: true,
        ..Published::default()
    })
}

/// Fills [`publish::rows`], and gives its columns.
pub async fn rows(holder: &Holder<'_>, driver: &mut Driver<'_>, select: &str) -> Result<Vec<ExistingColumn>, Halt> {
    let table = holder.task.table();
    driver.commit(&holder.commit("rows"), publish::build_rows(table, select)).await?;
    Ok(catalog::columns(&driver.query("new columns", &[catalog::columns_query(&publish::rows(table))]).await?.concat()))
}
