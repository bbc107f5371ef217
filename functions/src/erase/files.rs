//! Rewrites a table's files in the lake, its archive, its removed rows and its rejects, and deletes its work files.

use nightshift_aws::warehouse::Halt;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::manifest::Manifest;
use nightshift_core::retention::removal::Removal;
use nightshift_core::run::transitions::Records;
use nightshift_core::s3_keys::{self, Shipment};
use nightshift_core::source::files::Object;
use nightshift_core::state::archive::Archive;
use nightshift_extract::erasure::files::{Cut, Swept, count_rows};

use super::objects::{check_time, delete_all};
use crate::runtime::blocking;
use crate::runtime::holder::Holder;

/// The most files that are read again after a kill.
const FILES_BETWEEN_NOTES: usize = 100;

pub async fn sweep(holder: &Holder<'_>, cut: &Cut, is_dry_run: bool) -> Result<(), Halt> {
    let (bucket, table) = (&holder.context.bucket, holder.task.table());
    let lake = [Shipment::Archive, Shipment::Batches].map(|shipment| shipment.lake_table(table, None));
    let mut folders =
        [&lake[..], &[s3_keys::outboxes(table), s3_keys::rejects(table), s3_keys::removed(table)]].concat();
    folders.sort();
    let counted = holder.records.outcome.sweep.as_ref().map_or("", |sweep| &sweep.counted);
    let is_due = |object: &Object| {
        object.key.as_str() >= counted && [".gz", ".jsonl"].iter().any(|end| object.key.ends_with(end))
    };
    for folder in &folders {
        let place = bucket.url(folder);
        for (number, file) in bucket.objects(folder, is_due, usize::MAX).await?.iter().enumerate() {
            let (key, swept) = (&file.object.key, read(holder, &file.object.key, cut).await?);
            let found = match &swept {
                Swept::Unsearched => None,
                Swept::Clean => Some(0),
                Swept::Rewritten(found, _) => Some(*found),
            };
            let time = check_time(holder);
            if found != Some(0) || number % FILES_BETWEEN_NOTES == 0 || time.is_err() {
                holder
                    .change(|records| records.outcome.sweep.get_or_insert_default().count(key, &place, found))
                    .await?;
            }
            if let (Swept::Rewritten(_, body), false) = (swept, is_dry_run)
                && !bucket.replace(&file.object, body).await?
            {
                return Err(Kind::Transient
                    .because(format!("{} changed while it was rewritten", bucket.url(key)))
                    .into());
            }
            time?;
        }
    }
    let work = bucket.list(&s3_keys::batches(table)).await?;
    let place = bucket.url(&s3_keys::batches(table));
    holder
        .change(|Records { outcome, .. }| outcome.sweep.get_or_insert_default().count_whole(&place, work.len() as u64))
        .await?;
    if is_dry_run {
        return Ok(());
    }
    delete_all(holder, &work).await?;
    match cut {
        Cut::Rows { .. } => recount_removals(holder).await,
        Cut::Values(column) => {
            for key in bucket.list(&s3_keys::archives(table)).await? {
                let mut archive: Archive = bucket.require(&key).await?;
                if archive.columns.iter().any(|own| own.name == *column) && !archive.retired.contains(column) {
                    archive.retired.push(column.clone());
                    bucket.store(&key, &archive).await?;
                }
            }
            Ok(())
        }
    }
}

async fn read(holder: &Holder<'_>, key: &str, cut: &Cut) -> Result<Swept> {
    let bucket = &holder.context.bucket;
    // It has expired since it was listed.
    let Some(file) = bucket.get(key).await? else { return Ok(Swept::Clean) };
    let (cut, is_csv, url) = (cut.clone(), key.ends_with(".gz"), bucket.url(key));
    blocking(move || {
        let swept = if is_csv { cut.of_csv(&file) } else { cut.of_rejects(&file) };
        swept.map_err(|error| {
            Kind::Service
                .because(format!("{url} cannot be searched: {error}"))
                .remedy("Mend it or delete it, and resume")
        })
    })
    .await
}

/// `restore --removed` goes by these counts to tell that none of its files has expired.
async fn recount_removals(holder: &Holder<'_>) -> Result<(), Halt> {
    let (bucket, table) = (&holder.context.bucket, holder.task.table());
    'removals: for key in bucket.list(&s3_keys::removals(table)).await? {
        let removal: Removal = bucket.require(&key).await?;
        let (Some(files), mut rows) = (bucket.listed_in(&removal.manifest).await?, 0) else { continue };
        for file in &files {
            let Some(body) = bucket.get(file).await? else { continue 'removals };
            rows += blocking(move || count_rows(&body).map_err(|error| Kind::Service.because(error))).await?;
        }
        if rows != removal.rows {
            // UNLOAD's own has each file's size.
            bucket.put(&removal.manifest, Manifest::of(files.iter().map(|file| bucket.url(file))).to_bytes()).await?;
            bucket.store(&key, &Removal { rows, ..removal }).await?;
        }
    }
    Ok(())
}
