//! Builds a table on the side and puts it in the live one's place. Marts, reloads and widened
//! tables all go this way.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::name::TableName;
use nightshift_core::sql::catalog::{self, Existing};
use nightshift_core::sql::ledger::{Commit, Entry};
use nightshift_core::sql::publish::{self, Publication};

pub async fn inspect(driver: &mut Driver<'_>, table: &TableName) -> Result<Option<Existing>, Halt> {
    Ok(Existing::from_answers(&driver.query("inspect", &Existing::queries(table)).await?))
}

/// Publishes what was built under [`publish::next`]. `also` commits with it.
pub async fn swap_in(
    driver: &mut Driver<'_>,
    table: &TableName,
    commit: &Commit,
    also: Vec<String>,
) -> Result<(Entry, Option<String>), Halt> {
    // Asked after the build, which may have taken hours, so that no new grant or view is missed.
    let queries = [Existing::queries(table), vec![catalog::columns_query(&publish::next(table))]].concat();
    let mut answers = driver.query(&format!("inspect for {}", commit.operation()), &queries).await?;
    let built = catalog::columns(&answers.pop().unwrap_or_default());
    if built.is_empty() {
        // An earlier attempt has published it, or a successor has cleared it. The ledger knows which.
        let entry = driver.commit(commit, vec![publish::count_built(table)]).await?;
        driver.execute("clean up", &[publish::drop_prior(table)]).await?;
        return Ok((entry, None));
    }
    let publication = Publication::of_table(table, Existing::from_answers(&answers).as_ref(), &built)?;
    driver.execute("grant", &publication.grants).await?;
    let entry = driver.commit(commit, [publication.switch, also].concat()).await?;
    driver.execute("clean up", publication.cleanup.as_slice()).await?;
    Ok((entry, publication.warning))
}
