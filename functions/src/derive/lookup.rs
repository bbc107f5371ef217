//! Loads a CSV file of the project, by way of the standard CSV.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::load::staging;
use nightshift_core::manifest::Manifest;
use nightshift_core::name::listed;
use nightshift_core::spec::derived::{DerivedSpec, Lookup};
use nightshift_core::sql::copy::Files;
use nightshift_core::sql::{drop_table, publish};
use nightshift_core::{csv, s3_keys};
use nightshift_extract::read_lookup;

use super::build::{self, Published};
use crate::runtime::holder::Holder;

pub async fn build(
    holder: &Holder<'_>,
    driver: &mut Driver<'_>,
    spec: &DerivedSpec,
    lookup: &Lookup,
) -> Result<Published, Halt> {
    let (bucket, prefix) = (&holder.context.bucket, s3_keys::lookup(&spec.table, holder.job.token));
    let read = read_lookup(&spec.file, lookup).await?;
    let (manifest, mut urls) = (format!("{prefix}rows.manifest"), Vec::new());
    if !holder.has_submitted("rows") {
        for (number, chunk) in read.chunks.into_iter().enumerate() {
            let key = format!("{prefix}{number:06}.{}", csv::EXTENSION);
            bucket.put(&key, chunk.gzip()).await?;
            urls.push(bucket.url(&key));
        }
        bucket.put(&manifest, Manifest::of(urls).to_bytes()).await?;
    }
    let (rows, files) = (
        publish::rows(&spec.table),
        Files { manifest_url: &bucket.url(&manifest), role: &holder.context.settings.copy_role },
    );
    let fill = staging::fill(&rows, &read.shape, (read.tally.rows > 0).then_some(files), &read.tally.escaped);
    driver.commit(&holder.commit("rows"), [vec![drop_table(&rows)], fill].concat()).await?;
    let values = read
        .shape
        .columns
        .iter()
        .map(|column| format!("CAST({0} AS {1}) AS {0}", column.name.sql(), column.column_type));
    build::table(holder, driver, spec, &format!("SELECT {} FROM {}", listed(values), rows.sql())).await
}
