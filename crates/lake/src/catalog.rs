//! Reads the catalog's columns, and tells it how to read Nightshift's own CSV.

use aws_sdk_glue::types::{
    BatchUpdatePartitionRequestEntry, PartitionInput, SerDeInfo, StorageDescriptor, Table, TableInput,
};
use nightshift_aws::error::failure;
use nightshift_core::csv::NULL_MARKER;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::lake::Catalog;
use nightshift_core::s3_keys::Shipment;

use crate::Lake;

const SERDE: &str = "org.apache.hadoop.hive.serde2.OpenCSVSerde";
/// `wholeFile` lets Spectrum read a line break inside quotes. No classifier can set it.
const SERDE_PARAMETERS: [(&str, &str); 3] = [("separatorChar", ","), ("quoteChar", "\""), ("wholeFile", "true")];
const TABLE_PARAMETERS: [(&str, &str); 2] =
    [("skip.header.line.count", "1"), ("serialization.null.format", NULL_MARKER)];
const PARTITIONS_PER_UPDATE: usize = 100;

/// Nothing if it is right already.
fn corrected(storage: Option<&StorageDescriptor>) -> Option<StorageDescriptor> {
    let mut serde = SerDeInfo::builder().serialization_library(SERDE);
    for (name, value) in SERDE_PARAMETERS {
        serde = serde.parameters(name, value);
    }
    let mut right = storage?.clone();
    right.serde_info = Some(serde.build());
    (Some(&right) != storage).then_some(right)
}

fn is_own_csv(table: &Table) -> bool {
    let folder =
        table.storage_descriptor().and_then(StorageDescriptor::location).unwrap_or_default().trim_end_matches('/');
    let format = table.parameters().and_then(|parameters| parameters.get("classification"));
    format.is_some_and(|format| format == "csv")
        && Shipment::ALL.iter().any(|shipment| folder.ends_with(&format!("_{}", shipment.name())))
}

impl Lake {
    /// Corrects what the crawler wrote for Nightshift's CSV, and returns every table's columns.
    pub async fn settle_catalog(&self) -> Result<Catalog> {
        let mut pages = self.glue.get_tables().database_name(&self.resources.database).into_paginator().send();
        let mut catalog = Catalog::new();
        while let Some(page) = pages.try_next().await.map_err(|error| failure("list the lake's tables", &error))? {
            for table in page.table_list() {
                if is_own_csv(table) {
                    self.correct_table(table).await?;
                    self.correct_partitions(table.name()).await?;
                }
                let columns = table.storage_descriptor().map(StorageDescriptor::columns).unwrap_or_default();
                let typed = columns
                    .iter()
                    .map(|column| (column.name().to_owned(), column.r#type().unwrap_or_default().to_owned()));
                catalog.insert(table.name().to_owned(), typed.collect());
            }
        }
        Ok(catalog)
    }

    async fn correct_table(&self, table: &Table) -> Result<()> {
        let mut parameters = table.parameters().cloned().unwrap_or_default();
        parameters.extend(TABLE_PARAMETERS.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let storage = corrected(table.storage_descriptor());
        if storage.is_none() && table.parameters() == Some(&parameters) {
            return Ok(());
        }
        let input = TableInput::builder()
            .name(table.name())
            .set_description(table.description.clone())
            .set_owner(table.owner.clone())
            .set_table_type(table.table_type.clone())
            .set_partition_keys(table.partition_keys.clone())
            .set_storage_descriptor(storage.or_else(|| table.storage_descriptor.clone()))
            .set_parameters(Some(parameters))
            .build()
            .map_err(|error| Kind::Service.because(error))?;
        let request =
            self.glue.update_table().database_name(&self.resources.database).table_input(input).skip_archive(true);
        request
            .send()
            .await
            .map(drop)
            .map_err(|error| failure(&format!("update the lake table {}", table.name()), &error))
    }

    async fn correct_partitions(&self, table: &str) -> Result<()> {
        let (database, doing) = (&self.resources.database, format!("update the partitions of the lake table {table}"));
        let mut pages = self.glue.get_partitions().database_name(database).table_name(table).into_paginator().send();
        let mut entries = Vec::new();
        while let Some(page) = pages.try_next().await.map_err(|error| failure(&doing, &error))? {
            for partition in page.partitions.into_iter().flatten() {
                let Some(storage) = corrected(partition.storage_descriptor()) else { continue };
                let input =
                    PartitionInput::builder().set_values(partition.values.clone()).set_parameters(partition.parameters);
                let entry = BatchUpdatePartitionRequestEntry::builder()
                    .set_partition_value_list(partition.values)
                    .partition_input(input.storage_descriptor(storage).build());
                entries.push(entry.build().map_err(|error| Kind::Service.because(error))?);
            }
        }
        for entries in entries.chunks(PARTITIONS_PER_UPDATE) {
            let request = self.glue.batch_update_partition().database_name(database).table_name(table);
            let done =
                request.set_entries(Some(entries.to_vec())).send().await.map_err(|error| failure(&doing, &error))?;
            if let Some(refusal) = done.errors().first() {
                let reason = refusal.error_detail().and_then(|detail| detail.error_message()).unwrap_or_default();
                return Err(Kind::Transient.because(format!("could not {doing}: {reason}")));
            }
        }
        Ok(())
    }
}
