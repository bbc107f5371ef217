//! Loads archived or removed rows into a table beside the original.

use nightshift_aws::archives;
use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::erasure::sql::Search;
use nightshift_core::failure::Kind;
use nightshift_core::retention::restore::{MARK, Piece, Restore, work_tables};
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::transitions::Records;
use nightshift_core::s3_keys;
use nightshift_core::sql::catalog::Existing;
use nightshift_core::sql::copy::Files;
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::{count_rows, number, publish, singly};

use crate::runtime::holder::Holder;
use crate::runtime::source::erased;
use crate::writing::erased::{delete_matches, find_matches};
use crate::writing::publish::{discard, swap_in};
use crate::writing::sanitise::sanitise;
use crate::writing::settle::{open_build, settle_build};

pub async fn restore(holder: &Holder<'_>, driver: &mut Driver<'_>, restore: &Restore) -> Result<Job, Halt> {
    let (context, table) = (holder.context, &restore.into);
    let restoration = archives::restoration(&context.bucket, &context.state, restore).await?;
    let existing = Existing::from_answers(&driver.query("inspect", &Existing::queries(table)).await?);
    if existing.is_some_and(|existing| existing.comment() != Some(MARK)) {
        let taken = format!("{table} exists, and `restore` did not make it. Choose another name with --into");
        return Err(Kind::Project.because(taken).into());
    }
    holder.prepare_ledger(driver).await?;
    settle_build(holder, driver).await?;
    holder.change(|records| records.table.restored_from = Some(restore.of.clone())).await?;
    open_build(holder, None).await?;
    let lots: Vec<_> = restoration.lots().collect();
    let urls =
        archives::manifests(&context.bucket, &lots, &s3_keys::restore_manifests(table, holder.job.token)).await?;
    let files: Vec<_> =
        urls.iter().map(|manifest_url| Files { manifest_url, role: &context.settings.copy_role }).collect();
    let (commit, count) =
        (holder.commit("build").unless_ended(holder.publication().id()), [publish::count_built(table)]);
    let mut build = Vec::new();
    for (number, Piece { statements, sanitising }) in restoration.build(table, &files).into_iter().enumerate() {
        match sanitising {
            Some(sanitising) => {
                let prefix = format!("{}-sanitised-{number}/", s3_keys::restore_manifests(table, holder.job.token));
                sanitise(holder, driver, &commit.phase(format!("lot{number}")), statements, &sanitising, &prefix)
                    .await?;
            }
            None => build = statements,
        }
    }
    let rows = match driver.work_aside(&commit, singly(build), &count).await? {
        Some(answers) => number(&answers.concat(), 0)?,
        None => number(&driver.query("count", &[count_rows(table)]).await?.concat(), 0)?,
    };
    if let Some(removed) = restoration.rows.filter(|removed| *removed != rows) {
        let short = Kind::Data
            .because(format!("only {rows} of the {removed} removed rows are still in S3. They are kept for 30 days"));
        return Err(discard(holder, driver, short.into()).await);
    }
    let rows = rows.saturating_sub(leave_out_erased(holder, driver, restore, restoration.columns()).await?);
    let (_, warning) = swap_in(holder, driver, &holder.publication(), &[], Vec::new()).await?;
    let record = |Records { table, outcome }: &mut Records| {
        (table.building, outcome.rows) = (None, Some(rows));
        outcome.count_step(Step::Upkeep, rows);
        outcome.warn(&warning);
    };
    Ok(holder.complete(record).await?)
}

/// An erasure that is under way, or was cut short, may not have reached the files yet. Says how many rows went.
async fn leave_out_erased(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    restore: &Restore,
    built: &[ExistingColumn],
) -> Result<u64, Halt> {
    let erased = erased(holder.context, &holder.job.id.project, &restore.subjects).await?;
    let columns: Vec<_> = built.iter().filter(|column| erased.columns().contains(&column.name)).cloned().collect();
    if columns.is_empty() {
        return Ok(0);
    }
    let tenant_column = restore.tenant_column.as_ref().filter(|name| built.iter().any(|column| column.name == **name));
    let ([.., values, _], commit) = (work_tables(&restore.into), holder.commit("erase"));
    let search = Search { table: &publish::next(&restore.into), columns, tenant_column, values };
    let place = restore.into.to_string();
    let Some(found) = find_matches(holder, driver, &commit, &search, &erased).await? else {
        return Ok(holder
            .records
            .outcome
            .sweep
            .as_ref()
            .and_then(|sweep| sweep.places.get(&place))
            .copied()
            .unwrap_or(0));
    };
    holder
        .change(|records| records.outcome.sweep.get_or_insert_default().places.extend([(place.clone(), found)]))
        .await?;
    delete_matches(driver, &commit, &search, found > 0).await?;
    Ok(found)
}
