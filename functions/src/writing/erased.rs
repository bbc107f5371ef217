//! Finds the stored rows of erased subjects, and deletes them.

use std::time::Instant;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::erasure::sql::Search;
use nightshift_core::failure::Kind;
use nightshift_core::s3_keys;
use nightshift_core::sql::sanitise::MAX_PAGES;
use nightshift_core::sql::{drop_table, number, parsed, singly, text};
use nightshift_core::state::ledger::Commit;
use nightshift_extract::erasure::Erased;

use crate::runtime::holder::Holder;

/// Says how many rows are theirs. Nothing if `commit`, which is to end the search, has gone in.
pub async fn find_matches(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    commit: &Commit,
    search: &Search<'_>,
    erased: &Erased,
) -> Result<Option<u64>, Halt> {
    let (bucket, aside) = (&holder.context.bucket, |phase| commit.phase(phase).unless_ended(commit.id()));
    let listed = driver.work_aside(&aside("values"), singly(search.list_values()), &[search.count_pages()]).await?;
    let Some(pages) = listed.map(|answers| number(&answers.concat(), 0)).transpose()? else { return Ok(None) };
    if pages > MAX_PAGES {
        driver.commit_as(commit.label(), commit, vec![drop_table(&search.values)]).await?;
        return Err(Kind::Project
            .because(format!("{} has too many different subjects to search", search.table))
            .into());
    }
    let (folder, mut numbers) = (s3_keys::matches(holder.task.table(), holder.job.token), Vec::new());
    for page in 0..pages {
        let key = format!("{folder}{}-{page:06}.json", commit.id());
        if let Some(found) = bucket.load::<Vec<u64>>(&key).await? {
            numbers.extend(found);
            continue;
        }
        let mut found = Vec::new();
        for row in driver.query(&format!("{} page {page}", commit.label()), &[search.page(page)]).await?.concat() {
            let column = search.columns.get(parsed::<usize>(&row, 1)?).ok_or_else(|| holder.misrouted())?;
            if erased.has(&column.name, text(&row, 3), search.tenant_column.map(|_| text(&row, 2))) {
                found.push(parsed::<u64>(&row, 0)?);
            }
        }
        bucket.store(&key, &found).await?;
        numbers.extend(found);
        if Instant::now() >= holder.context.stop_working_at() {
            return Err(Halt::Pending);
        }
    }
    if numbers.is_empty() {
        return Ok(Some(0));
    }
    let count = [format!("SELECT COUNT(*) {}", search.rows())];
    let counted = driver.work_aside(&aside("mark"), singly(search.mark(&numbers)), &count).await?;
    Ok(counted.map(|answers| number(&answers.concat(), 0)).transpose()?)
}

/// Ends a search, whose list of values holds the subject too.
pub async fn delete_matches(
    driver: &mut Driver<'_>,
    commit: &Commit,
    search: &Search<'_>,
    deletes: bool,
) -> Result<(), Halt> {
    let work = deletes.then(|| format!("DELETE {}", search.rows())).into_iter().chain([drop_table(&search.values)]);
    driver.commit_as(commit.label(), commit, work.collect()).await.map(drop)
}
