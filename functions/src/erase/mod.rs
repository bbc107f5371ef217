//! The work that reaches all of a table's copies: erasing, purging, renaming and dropping.
//!
//! It is a function of its own, so that no other may rewrite or delete an archive.

mod drop;
mod files;
mod rename;
mod subject;

use std::time::Instant;

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::failure::Result;
use nightshift_core::run::payload::{Job, Step};
use nightshift_core::run::plan::Work;
use nightshift_core::s3_keys;

use crate::runtime::context::Context;
use crate::runtime::holder::{Holder, enter_step};
use crate::writing::settle::settle_build;

/// The objects that are copied or deleted between two looks at the time.
const OBJECTS_AT_ONCE: usize = 16;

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
    match &holder.task.work {
        Work::Erase(erasure) => subject::erase(holder, driver, erasure).await,
        Work::Rename(to) => rename::rename(holder, driver, to).await,
        Work::Drop => drop::drop(holder, driver).await,
        _ => Err(holder.misrouted().into()),
    }
}

/// Hands the rest to the next invocation once this one's time is up.
fn check_time(holder: &Holder) -> Result<(), Halt> {
    if Instant::now() >= holder.context.stop_working_at() { Err(Halt::Pending) } else { Ok(()) }
}

async fn delete_all(holder: &Holder<'_>, keys: &[String]) -> Result<(), Halt> {
    for some in keys.chunks(16 * OBJECTS_AT_ONCE) {
        // An invocation that the workflow has given up must not delete what a later holder has stored.
        holder.confirm().await?;
        holder.context.bucket.delete_each(some.to_vec()).await?;
        check_time(holder)?;
    }
    Ok(())
}

/// Deletes all that the bucket has of a loaded table, each index before its files.
async fn delete_files(holder: &Holder<'_>) -> Result<(), Halt> {
    let table = holder.task.table();
    for folder in s3_keys::lasting_folders(table).iter().rev().chain(&s3_keys::passing_folders(table)) {
        delete_all(holder, &holder.context.bucket.list(folder).await?).await?;
    }
    Ok(())
}
