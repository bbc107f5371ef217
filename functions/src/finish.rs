//! Ends a pass, and fails the execution if any work is undone.
//!
//! A redrive re-enters the state that failed, which is this one. So a pass is marked as reported
//! before the failure is thrown, and a second call for it sends the run back to `plan`.

use jiff::Timestamp;
use nightshift_core::alert::About;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::history::{Counts, Outcome, RunRecord, Status, Subject};
use nightshift_core::payload::{Finished, PassId};
use nightshift_core::plan::{Outcomes, Plan};
use nightshift_core::transitions::Records;

use crate::{Context, alerts, telemetry};

pub async fn finish(context: &Context, pass: &PassId) -> Result<Finished> {
    if context.state.is_reported(pass).await? {
        return Ok(Finished { project: pass.project.clone(), run: pass.run.clone(), plan_again: true });
    }
    let plan = context.plan(pass).await?;
    let outcomes = context.state.outcomes(&pass.project, &pass.run).await?;
    let about = About { project: &pass.project, environment: &context.settings.environment, run: &pass.run };
    alert_news(context, pass, &about, &outcomes).await?;

    let shortfall = plan.shortfall(&outcomes);
    let (status, reason) = match shortfall.len() {
        0 => (Status::Succeeded, None),
        _ => (Status::Failed, Some(undone(&plan, &shortfall))),
    };
    let end = |record: &mut Option<RunRecord>| {
        record.iter_mut().for_each(|record| record.end(&pass.execution, status, reason.clone(), Timestamp::now()))
    };
    context.state.update_run(&pass.project, &pass.run, end).await?;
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
    Err(Failure { kind: Kind::WorkUndone, message: alert.body })
}

fn undone(plan: &Plan, shortfall: &[(Subject, Status, String)]) -> String {
    let (tables, chores): (Vec<_>, Vec<_>) =
        shortfall.iter().map(|(subject, ..)| subject).partition(|subject| subject.chore.is_none());
    match chores.as_slice() {
        [] => format!("{} of {} tables undone", tables.len(), plan.tables()),
        [only] if tables.is_empty() => format!("the {only} is undone"),
        _ => format!("{} of {} tables and {} other steps undone", tables.len(), plan.tables(), chores.len()),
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
