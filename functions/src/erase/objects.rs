//! Goes through many objects within an invocation's time.

use std::time::Instant;

use nightshift_aws::warehouse::Halt;
use nightshift_core::s3_keys;

use crate::runtime::holder::Holder;

/// The objects that are copied or deleted between two looks at the time.
pub const OBJECTS_AT_ONCE: usize = 16;

/// Hands the rest to the next invocation once this one's time is up.
pub fn check_time(holder: &Holder) -> Result<(), Halt> {
    if Instant::now() >= holder.context.stop_working_at() { Err(Halt::Pending) } else { Ok(()) }
}

pub async fn delete_all(holder: &Holder<'_>, keys: &[String]) -> Result<(), Halt> {
    for some in keys.chunks(16 * OBJECTS_AT_ONCE) {
        // An invocation that the workflow has given up must not delete what a later holder has stored.
        holder.confirm().await?;
        holder.context.bucket.delete_each(some.to_vec()).await?;
        check_time(holder)?;
    }
    Ok(())
}

/// Deletes all that the bucket has of a loaded table, each index before its files.
pub async fn delete_files(holder: &Holder<'_>) -> Result<(), Halt> {
    let table = holder.task.table();
    for folder in s3_keys::lasting_folders(table).iter().rev().chain(&s3_keys::passing_folders(table)) {
        delete_all(holder, &holder.context.bucket.list(folder).await?).await?;
    }
    Ok(())
}
