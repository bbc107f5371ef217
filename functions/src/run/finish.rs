//! Ends a pass, and fails the execution if any work is undone.
//!
//! A redrive re-enters the state that failed, which is this one. So a pass is marked as reported
//! before the failure is thrown, and a second call for it sends the run back to `plan`.

use jiff::Timestamp;
use nightshift_core::failure::{Failure, Result};
use nightshift_core::ids::PassId;
use nightshift_core::run::alert::About;
use nightshift_core::run::history::{Counts, Outcome, RunRecord, Setback, Status, Subject};
use nightshift_core::run::payload::{Caught, Finished, Pass};
use nightshift_core::run::plan::{Outcomes, Plan};
use nightshift_core::run::transitions::Records;

use crate::runtime::context::Context;
use crate::runtime::{alerts, telemetry};

pub async fn finish(context: &Context, Pass { id: pass, stage_error, .. }: &Pass) -> Result<Finished> {
    if context.state.is_reported(pass).await? {
        return Ok(Finished { project: pass.project.clone(), run: pass.run.clone(), plan_again: true });
    }
    let plan = context.plan(pass).await?;
    let outcomes = context.state.outcomes(&pass.project, &pass.run).await?;
    let about = About { project: &pass.project, environment: &context.settings.environment, run: &pass.run };
    alert_news(context, pass, &about, &outcomes).await?;

    let stage_failure = stage_error.as_ref().map(Caught::explain);
    let shortfall = plan.shortfall(&outcomes, stage_failure.as_ref());
    let (status, reason) = match shortfall.len() {
        0 => (Status::Succeeded, None),
        _ => (Status::Failed, Some(undone(&plan, &shortfall))),
    };
    let end = |record: &mut Option<RunRecord>| {
        let record = record.as_mut().filter(|record| record.execution() == pass.execution)?;
        record.end(&pass.execution, status, reason.clone(), Timestamp::now());
        record.stage_failure = stage_failure.clone();
        Some(record.clone())
    };
    if let Some(record) = context.state.update_run(&pass.project, &pass.run, end).await? {
        alerts::announce(context, &pass.project, &record, &outcomes).await;
    }
    let mut total = Counts::default();
    outcomes.values().filter(|outcome| outcome.pass == pass.pass).for_each(|outcome| total += outcome.counts);
    let metrics = [
        ("RowsExtracted", total.extracted),
        ("RowsChanged", total.changed()),
        ("RowsSkipped", total.skipped),
        ("Undone", shortfall.len() as u64),
    ];
    let fields = serde_json::json!({ "level": "INFO", "run": pass.run, "status": status });
    telemetry::emit(&context.settings, fields, &[], &metrics.map(|(name, count)| (name, "Count", count)));
    if shortfall.is_empty() {
        return Ok(Finished { project: pass.project.clone(), run: pass.run.clone(), plan_again: false });
    }
    let alert = about.undone(&shortfall);
    alerts::send(context, &alert).await;
    context.state.mark_reported(pass).await?;
    Err(Failure::work_undone(alert.body))
}

fn undone(plan: &Plan, shortfall: &[(Subject, Setback)]) -> String {
    let (tables, side_tasks): (Vec<_>, Vec<_>) =
        shortfall.iter().map(|(subject, ..)| subject).partition(|subject| subject.side_task.is_none());
    match side_tasks.as_slice() {
        [] => format!("{} of {} tables undone", tables.len(), plan.tables()),
        [only] if tables.is_empty() => format!("the {only} is undone"),
        _ => format!("{} of {} tables and {} other steps undone", tables.len(), plan.tables(), side_tasks.len()),
    }
}

/// Tells once of each change of a schema, and of whatever else needs a look.
async fn alert_news(context: &Context, pass: &PassId, about: &About<'_>, outcomes: &Outcomes) -> Result<()> {
    let untold = |lines: fn(&Outcome) -> &[String]| -> Vec<_> {
        outcomes
            .values()
            .flat_map(|outcome| lines(outcome).iter().map(|line| (outcome.subject.clone(), line.clone())))
            .collect()
    };
    let changes = untold(|outcome| &outcome.changes[outcome.changes_alerted..]);
    let notices = untold(|outcome| &outcome.notices[outcome.notices_alerted..]);
    for (what, news) in [("found schema changes", &changes), ("needs a look", &notices)] {
        if !news.is_empty() {
            alerts::send(context, &about.news(what, news)).await;
        }
    }
    for outcome in outcomes.values() {
        let told = (outcome.changes.len(), outcome.notices.len());
        if told != (outcome.changes_alerted, outcome.notices_alerted) {
            let mark = |records: &mut Records, _| {
                (records.outcome.changes_alerted, records.outcome.notices_alerted) = told;
                Ok(())
            };
            context.state.update(pass, &outcome.subject, mark).await?;
        }
    }
    Ok(())
}
