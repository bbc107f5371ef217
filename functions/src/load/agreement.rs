//! Stores the checksums that hold once a batch has committed.

use nightshift_aws::positions::positions;
use nightshift_core::failure::Result;
use nightshift_core::ids::BatchId;
use nightshift_core::load::survey::Survey;
use nightshift_core::load::tenants::{Sums, TenantBatch};
use nightshift_core::reconcile::agreement::{Agreement, Read};
use nightshift_core::run::history::Counts;
use nightshift_core::s3_keys;
use nightshift_core::source::slice::Part;

use super::checkpoints::Progress;
use crate::runtime::holder::Holder;

/// Returns the batch whose checksums then hold. `read` is absent if some of the batch's files may have expired.
pub async fn renew(
    holder: &Holder<'_>,
    read: Option<(&Survey, &Progress<'_>)>,
    counts: Counts,
    has_changed_table: bool,
) -> Result<Option<BatchId>> {
    let (bucket, table, batch) = (&holder.context.bucket, holder.task.table(), holder.open_batch()?.0.id);
    // A row that the log took out may come back as it was, unlogged. Only a write mark would then tell the sums apart.
    let is_unmarked = |survey: &Survey| survey.checksumming.as_ref().is_some_and(|sums| !sums.has_write_marks);
    if counts.deleted > 0 && read.is_some_and(|(survey, _)| survey.logged.is_some() && is_unmarked(survey)) {
        return Ok(None);
    }
    let agreed = holder.records.table.reconciliation.agreed;
    let summed = read.and_then(|(survey, progress)| Some((survey, progress, survey.checksumming.as_ref()?)));
    let has_news =
        summed.filter(|(survey, _, checksumming)| !survey.slices.is_empty() || checksumming.recent.is_some());
    let Some((survey, progress, checksumming)) = has_news else {
        return Ok(agreed.filter(|_| !has_changed_table));
    };
    let read = Read {
        checksumming,
        rows: progress.checksums(Part::Rows),
        keys: (survey.parts().contains(&Part::Keys) && survey.logged.is_none()).then(|| progress.checksums(Part::Keys)),
        is_whole: survey.reads_all(),
        has_changed_table,
    };
    let before = holder.agreement().await?;
    match Agreement::after(before.clone(), &read) {
        None => Ok(None),
        after if after == before => Ok(agreed),
        Some(after) => {
            bucket.store(&s3_keys::agreement(table, batch), &after).await?;
            // The one before has to stay until the table's state names this one.
            let oldest_needed = s3_keys::agreement(table, agreed.unwrap_or(batch));
            bucket.delete_before(&s3_keys::agreements(table), &oldest_needed).await?;
            Ok(Some(batch))
        }
    }
}

/// The same for a table of tenants. Returns the batches whose agreements and whose positions then hold.
pub async fn renew_positions(
    holder: &Holder<'_>,
    (survey, tenants): (&Survey, &TenantBatch),
    progress: Option<&Progress<'_>>,
    has_changed_table: bool,
) -> Result<(Option<BatchId>, Option<BatchId>)> {
    let (bucket, table, batch) = (&holder.context.bucket, holder.task.table(), holder.open_batch()?.0.id);
    let (state, is_partial) = (&holder.records.table, survey.purpose.is_partial());
    let before = positions(bucket, table, state).await?;
    let sums =
        progress.map(|progress| Sums { rows: progress.checksums(Part::Rows), keys: progress.checksums(Part::Keys) });
    let after = tenants.positions_after(before.clone(), sums.as_ref(), is_partial, has_changed_table);
    if after == before {
        return Ok((state.reconciliation.agreed, state.positions));
    }
    bucket.store(&s3_keys::positions(table, batch), &after).await?;
    let oldest_needed = s3_keys::positions(table, state.positions.unwrap_or(batch));
    bucket.delete_before(&s3_keys::all_positions(table), &oldest_needed).await?;
    Ok((Some(batch), Some(batch)))
}
