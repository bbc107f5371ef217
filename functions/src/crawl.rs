//! Catalogues what is new in the lake, and tells of columns that changed.

use jiff::{SignedDuration, Timestamp};
use nightshift_aws::warehouse::{Driver, Halt};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::lake::{Catalog, LakeSpec, catalog_changes};
use nightshift_core::payload::Job;
use nightshift_core::plan::Work;
use nightshift_core::s3_keys;
use nightshift_core::sql::create_external_schema;
use nightshift_core::transitions::Records;
use nightshift_lake::{Lake, Next};

use crate::Context;
use crate::turn::{Turn, take_turn};

/// About a day of waiting, after which Glue ends a crawl itself.
const MAX_POLLS: u32 = 1600;
/// SQS takes up to a minute to count a message.
const QUEUE_LAG: SignedDuration = SignedDuration::from_mins(1);
/// Keeps the outcome inside a DynamoDB item.
const MAX_CHANGES: usize = 200;

pub async fn crawl(context: &Context, job: &Job) -> Result<Job> {
    let turn = take_turn!(context, job);
    let Work::Crawl(spec) = &turn.task.work else { return Err(turn.misrouted()) };
    let warehouse = context.warehouse();
    let mut driver = turn.driver(&warehouse);
    let result = catalogue(&turn, &mut driver, spec).await;
    turn.answer(result, driver)
}

async fn catalogue(turn: &Turn<'_>, driver: &mut Driver<'_>, spec: &LakeSpec) -> Result<Job, Halt> {
    let (context, settings) = (turn.context, &turn.context.settings);
    if !turn.records.table.prepared {
        let create = create_external_schema(&spec.external_schema, &settings.lake.database, &settings.copy_role);
        driver.create_missing("external schema", &[create]).await?;
        turn.as_holder(|records| records.table.prepared = true).await?;
    }
    let lake = Lake::new(&context.config, settings.lake.clone());
    let (mut crawls, mut is_owed) =
        (turn.records.outcome.crawls.clone().unwrap_or_default(), turn.records.table.owes_crawl);
    while !crawls.is_over {
        let next = lake.advance(spec, &mut crawls, is_owed, Timestamp::now()).await?;
        is_owed |= crawls.awaited.is_some();
        if next == Next::Done && !is_owed && has_just_delivered(turn).await? {
            return Err(Halt::Pending);
        }
        crawls.is_over = next == Next::Done;
        turn.as_holder(|records| (records.outcome.crawls, records.table.owes_crawl) = (Some(crawls.clone()), is_owed))
            .await?;
        match next {
            Next::GoOn | Next::Done => {}
            Next::Wait if turn.job.polls < MAX_POLLS => return Err(Halt::Pending),
            Next::Wait => return Err(Kind::Service.because("the crawler has been running for a day").into()),
            Next::Fail(why) => return Err(Kind::Service.because(why).into()),
        }
    }
    if is_owed {
        let before: Catalog = context.bucket.load(s3_keys::CATALOG).await?.unwrap_or_default();
        let now = lake.settle_catalog().await?;
        let changes = catalog_changes(&before, &now);
        turn.as_holder(|Records { outcome, .. }| {
            let new: Vec<_> =
                changes.iter().filter(|change| !outcome.changes.contains(change)).take(MAX_CHANGES).cloned().collect();
            outcome.changes.extend(new);
        })
        .await?;
        context.bucket.store(s3_keys::CATALOG, &now).await?;
    }
    let record = |Records { table, outcome }: &mut Records| {
        (table.owes_crawl, outcome.unchanged) = (false, crawls.count == 0);
        outcome.warn(&crawls.warnings);
    };
    Ok(turn.complete(record).await?)
}

/// Whether this run put files in the lake so lately that the queue may not show them yet.
async fn has_just_delivered(turn: &Turn<'_>) -> Result<bool> {
    let outcomes = turn.context.state.outcomes(&turn.job.id.project, &turn.job.id.run).await?;
    Ok(turn.plan.last_delivery_to_lake(&outcomes).is_some_and(|ended| ended > Timestamp::now() - QUEUE_LAG))
}
