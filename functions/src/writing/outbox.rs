//! Where UNLOAD writes. Files go on to `lake/` or `exports/` only once their transaction has committed.

use std::collections::HashSet;
use std::time::Instant;

use nightshift_aws::warehouse::Halt;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::ids::BatchId;
use nightshift_core::name::TableName;
use nightshift_core::s3_keys::{LAKE, Shipment, UNCRAWLED};
use nightshift_core::spec::derived::ExportFormat;
use nightshift_core::sql::unload::Unload;

use crate::runtime::context::Context;

const REQUESTS_AT_ONCE: usize = 16;

pub struct Outbox<'a> {
    context: &'a Context,
    /// The folder of all such outboxes of the table.
    parent: String,
    /// Sorts after every earlier one's.
    name: String,
}

impl<'a> Outbox<'a> {
    pub fn new(context: &'a Context, shipment: Shipment, table: &TableName, id: BatchId) -> Self {
        Self { context, parent: shipment.outboxes(table), name: id.in_order() }
    }

    pub fn url(&self) -> String {
        self.context.bucket.url(&self.prefix())
    }

    fn prefix(&self) -> String {
        format!("{}{}/", self.parent, self.name)
    }

    /// The keys of what was unloaded. Nothing if nothing was.
    pub async fn files(&self) -> Result<Option<Vec<String>>> {
        self.context.bucket.listed_in(&(self.prefix() + Unload::MANIFEST)).await
    }

    pub async fn required_files(&self) -> Result<Vec<String>> {
        self.files().await?.ok_or_else(|| Kind::Service.because(format!("the files under {} are gone", self.url())))
    }

    /// Copies `files` into a folder, and returns their keys there. Each has one name, however often it is copied.
    pub async fn deliver(&self, files: &[String], folder: &str, format: ExportFormat) -> Result<Vec<String>, Halt> {
        let (bucket, stem) = (&self.context.bucket, format!("{folder}{}-", self.name));
        let keys: Vec<_> = (0..files.len()).map(|number| format!("{stem}{number:05}.{}", format.extension())).collect();
        let present: HashSet<_> = bucket.list(&stem).await?.into_iter().collect();
        let missing: Vec<_> = (0..files.len()).filter(|&at| !present.contains(&keys[at])).collect();
        for (round, some) in missing.chunks(REQUESTS_AT_ONCE).enumerate() {
            if round > 0 && Instant::now() >= self.context.stop_working_at() {
                return Err(Halt::Pending);
            }
            futures_util::future::try_join_all(some.iter().map(|&at| bucket.copy(&files[at], &keys[at]))).await?;
        }
        // The crawler's queue alone would not do, since a purge or a failed crawl can lose its events.
        if folder.starts_with(LAKE) && !keys.is_empty() {
            bucket.put(&format!("{UNCRAWLED}{stem}"), "").await?;
        }
        Ok(keys)
    }

    /// Deletes what earlier outboxes hold, or have delivered into a folder. A later holder's files are never touched.
    pub async fn delete_earlier(&self, folder: Option<&str>) -> Result<()> {
        self.delete_before(folder.unwrap_or(&self.parent), &self.name).await
    }

    /// For when its files are delivered, or never will be. What cannot be deleted now goes with the next outbox.
    pub async fn discard(&self) {
        if let Err(failure) = self.delete_before(&self.parent, &format!("{}~", self.name)).await {
            tracing::warn!(%failure, "an outbox was not emptied");
        }
    }

    async fn delete_before(&self, folder: &str, name: &str) -> Result<()> {
        self.context.bucket.delete_before(folder, &format!("{folder}{name}")).await
    }
}
