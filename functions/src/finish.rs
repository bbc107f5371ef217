//! Ends a pass, and fails the execution if any work is undone.
//!
//! A redrive re-enters the state that failed, which is this one. So a pass is marked as reported
//! before the failure is thrown, and a second call for it sends the run back to `plan`.

use jiff::Timestamp;
use nightshift_core::alert::About;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::history::{RunRecord, Status};
use nightshift_core::payload::{Finished, PassId};
use nightshift_core::plan::Outcomes;
use nightshift_core::records::Records;

use crate::{Context, alerts};

pub async fn finish(context: &Context, pass: &PassId) -> Result<Finished> {
    if context.state.is_reported(pass).await? {
        return Ok(Finished { project: pass.project.clone(), run: pass.run.clone(), plan_again: true });
    }
    let plan = context.plan(pass).await?;
    let outcomes = context.state.outcomes(&pass.project, &pass.run).await?;
    let about = About { project: &pass.project, environment: &context.settings.environment, run: &pass.run };
    alert_schema_changes(context, pass, &about, &outcomes).await?;

    let shortfall = plan.shortfall(&outcomes);
    let (status, reason) = match shortfall.len() {
        0 => (Status::Succeeded, None),
        undone => (Status::Failed, Some(format!("{undone} of {} tables undone", plan.tasks.len()))),
    };
    let end = |record: &mut Option<RunRecord>| {
        record.iter_mut().for_each(|record| record.end(&pass.execution, status, reason.clone(), Timestamp::now()))
    };
    context.state.update_run(&pass.project, &pass.run, end).await?;
    if shortfall.is_empty() {
        return Ok(Finished { project: pass.project.clone(), run: pass.run.clone(), plan_again: false });
    }
    let alert = about.undone(&shortfall);
    alerts::send(context, &alert).await;
    context.state.mark_reported(pass).await?;
    Err(Failure { kind: Kind::WorkUndone, message: alert.body })
}

async fn alert_schema_changes(context: &Context, pass: &PassId, about: &About<'_>, outcomes: &Outcomes) -> Result<()> {
    let with_news = || outcomes.values().filter(|outcome| outcome.changes.len() > outcome.changes_alerted);
    let changes: Vec<_> = with_news()
        .flat_map(|outcome| {
            outcome.changes[outcome.changes_alerted..].iter().map(|change| (outcome.table.clone(), change.clone()))
        })
        .collect();
    if changes.is_empty() {
        return Ok(());
    }
    alerts::send(context, &about.schema_changes(&changes)).await;
    for outcome in with_news() {
        let mark = |records: &mut Records, _| {
            records.outcome.changes_alerted = outcome.changes.len();
            Ok(())
        };
        context.state.update(pass, &outcome.table, mark).await?;
    }
    Ok(())
}
