//! The work that reaches all of a table's copies: erasing, purging, renaming and dropping.
//!
//! It is a function of its own, so that no other may rewrite or delete an archive.

mod drop;
mod files;
mod objects;
mod rename;
mod subject;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::failure::Result;
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::plan::Work;

use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::settle::settle_build;

pub async fn erase(context: &Context, job: &Job) -> Result<Job> {
    let holder = enter_step!(context, job);
    let warehouse = context.warehouse();
    let mut driver = holder.driver(&warehouse);
    let result = dispatch(&holder, &mut driver).await;
    holder.answer(result, driver)
}

async fn dispatch(holder: &Holder<'_>, driver: &mut Driver<'_>) -> Result<Job, Halt> {
    let is_dry_run = matches!(&holder.task.work, Work::Erase(erasure) if erasure.is_dry_run());
    if holder.task.work == Work::Drop {
        drop::check(holder).await?;
    }
    if !is_dry_run && holder.records.table.open.is_some() {
        holder.doom_batch().await?;
        return Ok(holder.job.then(Step::Upsert));
    }
    if !is_dry_run && holder.records.table.build_left_open().is_some() {
        settle_build(holder, driver).await?;
        return Ok(holder.job.then(Step::Erase));
    }
    if !is_dry_run && is_source_held(holder).await? {
        return Err(Halt::Pending);
    }
    match &holder.task.work {
        Work::Erase(erasure) => subject::erase(holder, driver, erasure).await,
        Work::Rename(to) => rename::rename(holder, driver, to).await,
        Work::Drop => drop::drop(holder, driver).await,
        _ => Err(holder.misrouted().into()),
    }
}

/// A moment writes a table's work files without its lock. One that begins from now on leaves the table out.
///
/// Any source counts, since the table may have had another when that moment was planned.
async fn is_source_held(holder: &Holder<'_>) -> Result<bool> {
    let (sources, now) = (holder.context.state.sources(&holder.plan.project).await?, jiff::Timestamp::now());
    let locks = sources.into_values().filter_map(|state| state.lock);
    let of_others: Vec<_> = locks.filter(|lock| lock.expires > now && lock.run != holder.job.id.run).collect();
    for lock in &of_others {
        if holder.context.executions().is_holding(lock).await? {
            return Ok(true);
        }
    }
    Ok(false)
}
