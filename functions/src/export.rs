//! Writes a published mart to S3, under the snapshot id of its build.

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::batch::BatchId;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::freshness::Exportation;
use nightshift_core::manifest::Manifest;
use nightshift_core::payload::{Job, Step};
use nightshift_core::plan::Work;
use nightshift_core::s3_keys::{self, Shipment};
use nightshift_core::shape::SNAPSHOT_ID;
use nightshift_core::spec::ExportFormat;
use nightshift_core::sql::ledger::Figure;
use nightshift_core::sql::unload::Unload;
use nightshift_core::sql::{catalog, count_rows};
use nightshift_core::transitions::Records;

use crate::Context;
use crate::outbox::Outbox;
use crate::turn::{Turn, take_turn};

/// Written last, so that it tells a reader that the export is whole. Spectrum and Athena skip the name.
const MANIFEST: &str = "_manifest.json";
const FORMATS: [ExportFormat; 3] = [ExportFormat::Csv, ExportFormat::Jsonl, ExportFormat::Parquet];

pub async fn export(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    let Work::Export(exportation) = &turn.task.work else { return Err(turn.misrouted()) };
    let warehouse = context.warehouse();
    let mut driver = turn.driver(&warehouse);
    let result = ship(&turn, &mut driver, exportation).await;
    turn.answer(result, driver)
}

async fn ship(turn: &Turn<'_>, driver: &mut Driver<'_>, exportation: &Exportation) -> Result<Job, Halt> {
    let (Exportation { table, export, .. }, state, bucket) = (exportation, &turn.records.table, &turn.context.bucket);
    let mut columns = turn.columns(driver).await?;
    if columns.is_empty() {
        columns =
            catalog::columns(&driver.query("view's columns", &[catalog::view_columns_query(table)]).await?.concat());
    }
    let Some(built) = state.built.as_ref().filter(|_| !columns.is_empty()) else {
        return Err(Kind::Project
            .because(format!("{table} is not built. `nightshift run --select {table}` builds it"))
            .into());
    };
    turn.prepare(driver).await?;
    let outbox = Outbox::new(turn.context, Shipment::Export, table, BatchId { token: turn.job.token, ordinal: 0 });
    let (commit, url, by) = (turn.commit("export"), outbox.url(), turn.context.settings.unloader());
    let mut work = Unload { columns: &columns, rows: &table.sql(), format: export.format, url: &url, by }.statements();
    work.push(commit.record(&[(Figure::Rows, count_rows(table))]));
    let rows = driver.commit(&commit, work).await?.get(Figure::Rows);
    // What UNLOAD writes for no rows depends on the format.
    let files = if rows == 0 { outbox.files().await?.unwrap_or_default() } else { outbox.required_files().await? };

    // An earlier holder that is still copying then finds nothing to copy.
    outbox.delete_earlier(None).await?;
    let folder = s3_keys::export(table, built.snapshot_id);
    // A partition cannot be named as a column is.
    let partition =
        if columns.iter().any(|column| column.name.as_str() == SNAPSHOT_ID) { "export_id" } else { SNAPSHOT_ID };
    let in_lake = if export.lake {
        Some(format!("{}{partition}={}/", lake_table(turn, export.format, partition).await?, built.snapshot_id))
    } else {
        None
    };
    for folder in in_lake.iter().chain([&folder]) {
        let keys = outbox.deliver(&files, folder, export.format).await?;
        if in_lake.as_ref() != Some(folder) {
            bucket
                .put(&format!("{folder}{MANIFEST}"), Manifest::of(keys.iter().map(|key| bucket.url(key))).to_bytes())
                .await?;
        }
        outbox.delete_earlier(Some(folder)).await?;
    }
    let record = |Records { table, outcome }: &mut Records| {
        (table.prepared, table.exported) = (true, Some(exportation.stamp(state)));
        (outcome.rows, outcome.location) = (Some(rows), Some(bucket.url(&folder)));
        outcome.count_step(Step::Export, rows);
    };
    let answer = turn.complete(record).await?;
    outbox.discard().await;
    Ok(answer)
}

/// The lake folder for an export. A table there has one format and one partition column, so when either changes
/// the old files stay as they are and the new ones start a table beside them.
async fn lake_table(turn: &Turn<'_>, format: ExportFormat, partition: &str) -> Result<String> {
    let (table, bucket) = (turn.task.table(), &turn.context.bucket);
    let name = format.extension().trim_end_matches(".gz");
    let variant = if partition == SNAPSHOT_ID { name.to_owned() } else { format!("{name}_by_{partition}") };
    let [usual, own] = [None, Some(variant.as_str())].map(|variant| Shipment::Export.lake_table(table, variant));
    if !bucket.list(&own).await?.is_empty() {
        return Ok(own);
    }
    let start = format!("{usual}{partition}=");
    let is_export = |key: &&String| FORMATS.iter().any(|format| key.ends_with(format.extension()));
    let fits = |key: &String| key.starts_with(&start) && key.ends_with(format.extension());
    if bucket.list(&usual).await?.iter().filter(is_export).all(fits) {
        return Ok(usual);
    }
    let warning = format!("{usual} holds exports of another format or partition column, so these go to {own}");
    turn.as_holder(|records| records.outcome.warn([&warning])).await?;
    Ok(own)
}
