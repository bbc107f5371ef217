//! `restore`: loads archived rows into a table beside the original.

use std::time::{Duration, Instant};

use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::manifest::Manifest;
use nightshift_core::name::TableName;
use nightshift_core::payload::Submitted;
use nightshift_core::s3_keys;
use nightshift_core::sql::catalog::Existing;
use nightshift_core::sql::restore::{MARK, Restoration};
use nightshift_core::sql::staging::Files;
use nightshift_core::sql::{count_rows, drop_table, number, publish};
use nightshift_core::time::parse_time;
use nightshift_core::upkeep::{Archive, RESTORED_SUFFIX};
use serde_json::json;

use crate::arguments::{Global, RestoreOptions};
use crate::stack::Stack;
use crate::{Usage, output};

/// The Data API ends a statement after a day.
const PATIENCE: Duration = Duration::from_hours(25);

pub async fn restore(global: &Global, options: RestoreOptions) -> anyhow::Result<()> {
    let stack = Stack::open(global).await?;
    let project = stack.current_project(global).await?;
    let table = project.find(&options.table)?;
    let name = options.into.unwrap_or_else(|| format!("{}{RESTORED_SUFFIX}", table.name));
    let target = TableName::new(&table.schema, &name.parse().map_err(Usage)?);
    if project.tables().any(|own| *own == target) {
        return Err(Usage(format!("{target} is one of the project's tables. Choose another name with --into")).into());
    }
    let time = |text: &str| parse_time(text, &project.timezone).map(|time| time.to_zoned(project.timezone.clone()));
    let (from, until) = (time(&options.from)?, time(&options.to)?);
    if from >= until {
        return Err(Usage("--to is not included, so it must come after --from".into()).into());
    }
    let mut archives: Vec<Archive> = Vec::new();
    for key in stack.bucket.list(&s3_keys::archives(table)).await? {
        archives.push(stack.bucket.require(&key).await?);
    }
    let source_zone = project.loads.iter().find(|spec| spec.table == *table).and_then(|spec| spec.source.zone());
    let restoration = Restoration::of(&archives, &from, &until, source_zone.as_ref())
        .ok_or_else(|| Usage(format!("{table} has no archive. Rows are archived once `retain` lets them expire")))?;

    let id = uuid::Uuid::new_v4().simple().to_string();
    let mut driver = Driver::new(&stack.warehouse, id.clone(), Submitted::new(), Instant::now() + PATIENCE);
    let rows = match fill(&stack, &mut driver, &restoration, &target, &id).await {
        Ok(rows) => rows,
        Err(Halt::Failed(failure)) => return Err(failure.into()),
        Err(Halt::Pending) => anyhow::bail!("Redshift did not finish in a day. Restore a shorter range"),
    };
    if global.json {
        output::json(json!({ "status": "succeeded", "table": target, "rows": rows }));
    } else {
        output::line(format_args!("Restored {rows} rows of {table} into {target}. Drop it when you are done."));
    }
    Ok(())
}

async fn fill(
    stack: &Stack,
    driver: &mut Driver<'_>,
    restoration: &Restoration,
    target: &TableName,
    id: &str,
) -> Result<u64, Halt> {
    let existing = Existing::from_answers(&driver.query("inspect", &Existing::queries(target)).await?);
    if existing.is_some_and(|existing| existing.comment() != Some(MARK)) {
        let taken = format!("{target} exists, and `restore` did not make it. Choose another name with --into");
        return Err(nightshift_core::failure::Kind::Project.because(taken).into());
    }
    let next = publish::next(target);
    driver.execute("create", &restoration.create(&next)).await?;
    for (number, lot) in restoration.lots.iter().enumerate() {
        let key = s3_keys::restore_manifest(&format!("{id}-{number}"));
        stack.bucket.put(&key, Manifest::of(lot.files.iter().map(|file| stack.bucket.url(file))).to_bytes()).await?;
        let files = Files { manifest_url: &stack.bucket.url(&key), role: &stack.outputs.copy_role };
        if let Err(halt) = driver.execute_once(&format!("restore {number}"), &lot.load(&next, &files)).await {
            driver.execute("discard", &[drop_table(&next)]).await?;
            return Err(halt);
        }
    }
    let published =
        driver.query("publish", &[drop_table(target), publish::rename(&next, target), count_rows(target)]).await?;
    Ok(number(&published.concat(), 0))
}
