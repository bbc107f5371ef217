//! Gives each table what its source's moment has read for it.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_core::failure::Result;
use nightshift_core::ids::PassId;
use nightshift_core::name::TableName;
use nightshift_core::run::history::Subject;
use nightshift_core::run::moment::{Reading, Readings};
use nightshift_core::run::plan::{Outcomes, Plan, Task, Work};
use nightshift_core::run::transitions::Records;
use nightshift_core::s3_keys;

use super::WRITES_AT_ONCE;
use crate::runtime::context::Context;

/// Returns the tables that have a batch to commit, and keeps `outcomes` up to date.
pub async fn hand_over(
    context: &Context,
    plan: &Plan,
    pass: &PassId,
    outcomes: &mut Outcomes,
) -> Result<BTreeSet<TableName>> {
    let mut readings = Readings::new();
    for task in &plan.tasks {
        let Work::Moment(source) = &task.work else { continue };
        let unread =
            |(task, _): (&Task, _)| (task.table().clone(), Reading::LeftOut("the moment could not be taken".into()));
        let read: Option<Readings> = context.bucket.load(&s3_keys::moment(pass, &source.name)).await?;
        readings.extend(read.unwrap_or_else(|| plan.loads_from(source).map(unread).collect()));
    }
    let behind = readings.iter().filter(|(_, reading)| matches!(reading, Reading::Read { batch: Some(_), .. }));
    let behind: BTreeSet<_> = behind.map(|(table, _)| table.clone()).collect();
    // These come first, so that no stop leaves a table ahead of what was built from it.
    for task in plan.readers_of(&behind).into_iter().filter(|_| plan.is_resumed) {
        if let Some(outcome) = outcomes.get_mut(&task.subject) {
            let reopen = |records: &mut Records, now| {
                records.reopen(&pass.pass, now);
                Ok(records.outcome.clone())
            };
            *outcome = context.state.update(pass, &task.subject, reopen).await?;
        }
    }
    readings.retain(|table, _| outcomes.contains_key(&table.into()));
    let give = async |(table, reading): (TableName, Reading)| {
        let take = |records: &mut Records, _| {
            records.take_reading(&reading);
            Ok((records.outcome.subject.clone(), records.outcome.clone()))
        };
        context.state.update(pass, &Subject::from(&table), take).await
    };
    outcomes.extend(stream::iter(readings).map(give).buffer_unordered(WRITES_AT_ONCE).try_collect::<Vec<_>>().await?);
    Ok(behind)
}
