//! Ends a write that an earlier holder left open. Every writer does this before its own work.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::run::plan::Work;
use nightshift_core::run::transitions::Records;
use nightshift_core::state::ledger::{ABANDON, Entry};
use nightshift_core::state::open_write::{OpenBuild, OpenWrite};
use nightshift_core::state::table::Accumulated;

use crate::runtime::holder::Holder;

/// Takes the id of the write's own commit, so that either this goes in or the write did. Returns the write's, if it did.
pub async fn abandon(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    write: OpenWrite<'_>,
) -> Result<Option<Entry>, Halt> {
    holder.prepare_ledger(driver).await?;
    let (id, clear) = (write.commit_id(), write.clear(holder.task.table(), &holder.plan.staging));
    // It writes nothing to the table, so it needs no claim on it.
    let commit = |operation| holder.commit(operation).owned_by(None);
    let entry = driver.commit_as(&format!("{ABANDON} {id}"), &commit(ABANDON).ending(&id), clear.clone()).await?;
    if entry.operation == ABANDON {
        return Ok(None);
    }
    driver.commit_as(&format!("clear {id}"), &commit("clear").ending(format!("{id}_clear")), clear).await?;
    Ok(Some(entry))
}

/// Settles an earlier holder's build, if there is one. What it published is built again all the same.
pub async fn settle_build(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<(), Halt> {
    let Some(left) = holder.records.table.build_left_open() else { return Ok(()) };
    let is_published = abandon(holder, driver, OpenWrite::Build(left)).await?.is_some();
    Ok(holder.change(|records| records.table.settle_build(left, is_published)).await?)
}

/// Notes this holder's build as open. From here on nothing takes the table for up to date.
pub async fn open_build(holder: &Holder<'_>, accumulating: Option<&Accumulated>) -> Result<(), Halt> {
    let opening = holder.change(|Records { table, .. }| {
        (table.building, table.accumulating) = (Some(OpenBuild { token: holder.job.token }), accumulating.cloned());
        table.built.iter_mut().for_each(|built| built.stamp = None);
        // It may be published without anyone hearing of it.
        if matches!(holder.task.work, Work::Derive(_)) {
            table.note_attempt(holder.job, &holder.plan);
        }
    });
    Ok(opening.await?)
}
