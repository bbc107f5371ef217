//! Gives a loaded table another name, with its archive, its files and its position.
//!
//! The old name's state stays until all else has moved. Until then each run does this first, and loads neither name.

use futures_util::future::try_join_all;
use nightshift_aws::bucket::Bucket;
use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::command::command;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::load::returned;
use nightshift_core::manifest::Manifest;
use nightshift_core::name::TableName;
use nightshift_core::retention::removal::Removal;
use nightshift_core::run::departure;
use nightshift_core::run::payload::Job;
use nightshift_core::run::transitions::Records;
use nightshift_core::s3_keys::{self, LAKE, UNCRAWLED};
use nightshift_core::sql::unload::Unload;
use nightshift_core::sql::{catalog, number};
use nightshift_core::state::archive::Archive;
use nightshift_core::state::ledger;

use super::objects::{OBJECTS_AT_ONCE, check_time};
use crate::runtime::holder::Holder;

pub async fn rename(holder: &Holder<'_>, driver: &mut Driver<'_>, to: &TableName) -> Result<Job, Halt> {
    let (from, old, state) = (holder.task.table(), &holder.records.table, &holder.context.state);
    // Another run has done it, or the table's one batch has just been abandoned.
    if old.loaded.is_none() {
        return Ok(holder.complete(|records| records.outcome.unchanged = true).await?);
    }
    holder.prepare(driver).await?;
    let found = driver.query("both", &[from, to].map(catalog::exists_query)).await?;
    let [has_old, has_new] =
        [0, 1].map(|at| number(found.get(at).map_or(&[], Vec::as_slice), 0).map(|count| count > 0));
    let (has_old, has_new) = (has_old?, has_new?);
    let new = state.table(to).await?;
    // A renaming that was left half done may have been overtaken by a fresh start under the new name.
    if old.becoming.is_none() || (has_old && has_new) {
        if has_new || new.is_written() || new.has_open_write() {
            return Err(Kind::Guard
                .because(format!("{to} is there already, so {from} cannot take its name. Nothing was changed"))
                .remedy(format!(
                    "To keep {to} as it is, take `renamed_from` out. To give it up, take it out of the project, run {}, and put it back",
                    command(format!("drop {to}"))
                ))
                .into());
        }
        holder.change(|records| records.table.becoming = Some(to.clone())).await?;
    }
    if !new.is_written() {
        Move { bucket: &holder.context.bucket, from, to }.copy_all(holder).await?;
        driver.create_missing("new ledger", &ledger::prepare(to, None)).await?;
        let mut work = departure::rename(from, to, has_old);
        work.extend(old.upkeep.archived_below.iter().flat_map(|_| returned::hand_over(from, to)));
        driver.commit(&holder.commit("rename"), work).await?;
        holder.confirm().await?;
        state.move_in(to, old).await?;
    }
    for other in state.tables().await?.keys() {
        state.update_table(other, |other| other.follow_renaming(from, to)).await?;
    }
    super::objects::delete_files(holder).await?;
    let leave = |Records { table, outcome }: &mut Records| {
        table.forget();
        table.left = Some(jiff::Timestamp::now());
        outcome.warn([format!("it is now {to}")]);
    };
    Ok(holder.complete(leave).await?)
}

struct Move<'a> {
    bucket: &'a Bucket,
    from: &'a TableName,
    to: &'a TableName,
}

impl Move<'_> {
    async fn copy_all(&self, holder: &Holder<'_>) -> Result<(), Halt> {
        for (old, new) in s3_keys::lasting_folders(self.from).iter().zip(&s3_keys::lasting_folders(self.to)) {
            let (mut keys, present) = (self.bucket.list(old).await?, self.bucket.list(new).await?);
            let mut partitions: Vec<_> =
                keys.iter().filter_map(|key| Some(self.moved(key.rsplit_once('/')?.0))).collect();
            partitions.dedup();
            keys.retain(|key| present.binary_search(&self.moved(key)).is_err());
            for some in keys.chunks(OBJECTS_AT_ONCE) {
                try_join_all(some.iter().map(|key| self.copy(key))).await?;
                check_time(holder)?;
            }
            for some in partitions.chunks(OBJECTS_AT_ONCE).filter(|_| new.starts_with(LAKE)) {
                let keys: Vec<_> = some.iter().map(|folder| format!("{UNCRAWLED}{folder}/renamed")).collect();
                try_join_all(keys.iter().map(|key| self.bucket.put(key, ""))).await?;
            }
        }
        Ok(())
    }

    fn moved(&self, key: &str) -> String {
        let mut folders = s3_keys::lasting_folders(self.from).into_iter().zip(s3_keys::lasting_folders(self.to));
        folders.find_map(|(old, new)| Some(new + key.strip_prefix(&old)?)).unwrap_or_else(|| key.to_owned())
    }

    /// An index or a manifest has to name its files where they now are.
    async fn copy(&self, key: &str) -> Result<()> {
        let (bucket, to) = (self.bucket, self.moved(key));
        if key.starts_with(&s3_keys::archives(self.from)) {
            let archive: Archive = bucket.require(key).await?;
            bucket
                .store(&to, &Archive { files: archive.files.iter().map(|file| self.moved(file)).collect(), ..archive })
                .await
        } else if key.starts_with(&s3_keys::removals(self.from)) {
            let removal: Removal = bucket.require(key).await?;
            bucket.store(&to, &Removal { manifest: self.moved(&removal.manifest), ..removal }).await
        } else if key.starts_with(&s3_keys::removed(self.from)) && key.ends_with(Unload::MANIFEST) {
            let files = bucket.listed_in(key).await?.unwrap_or_default();
            bucket.put(&to, Manifest::of(files.iter().map(|file| bucket.url(&self.moved(file)))).to_bytes()).await
        } else {
            bucket.copy(key, &to).await
        }
    }
}
