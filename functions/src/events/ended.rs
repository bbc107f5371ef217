//! Tidies up after an execution that never reached `finish`: aborted, timed out, or failed early.

use jiff::Timestamp;
use nightshift_aws::projects;
use nightshift_core::command::command_in;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::alert::About;
use nightshift_core::run::history::{RECENT_RUNS, RunRecord, Status};
use nightshift_core::run::payload::{Caught, RunInput};
use nightshift_core::run::plan::Outcomes;
use serde::Deserialize;

use crate::runtime::alerts;
use crate::runtime::context::Context;

/// The detail of Step Functions' status change event.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatusChange {
    execution_arn: String,
    name: String,
    status: String,
    input: Option<String>,
    error: Option<String>,
    cause: Option<String>,
}

pub async fn ended(context: &Context, change: &StatusChange) -> Result<()> {
    if change.error.as_deref() == Some(Kind::WorkUndone.name()) {
        return Ok(());
    }
    let how = match change.status.as_str() {
        "ABORTED" => "was aborted",
        "TIMED_OUT" => "timed out",
        _ => "failed",
    };
    let input: RunInput =
        change.input.as_deref().and_then(|input| serde_json::from_str(input).ok()).unwrap_or_default();
    let project = match input.project.clone() {
        Some(project) => project,
        None => projects::default_name(&context.bucket).await.unwrap_or_else(|_| "nightshift".into()),
    };
    let execution = &change.execution_arn;
    let record = context
        .state
        .runs(&project, RECENT_RUNS)
        .await?
        .into_iter()
        .find(|record| record.executions.contains(execution));
    // The event of an aborted execution may leave out the cause that it was stopped with.
    let now = context.executions().describe(execution).await?;
    let caught = change.error.clone().map(|error| Caught { error, cause: change.cause.clone().unwrap_or_default() });
    let caught = caught.or_else(|| now.as_ref()?.error.clone());
    let why = caught.map_or_else(|| format!("Its execution {how}."), |caught| caught.explain().to_string());
    let about = |run| About { project: &project, environment: &context.settings.environment, run };
    let Some(record) = record else {
        // An execution that only came to join a run says nothing of how that run ends.
        let joined = match input.checked_id().ok().flatten() {
            Some(id) => context.state.run_of_id(&project, id).await?,
            None => input.run.clone(),
        };
        let is_joiner = match joined.filter(|run| !run.is_empty()) {
            Some(run) => context.state.run(&project, &run).await?.is_some(),
            None => false,
        };
        let now = Timestamp::now();
        let unplanned = RunRecord {
            status: Status::Failed,
            reason: Some(why.clone()),
            ended: Some(now),
            ..RunRecord::new(&change.name, now, input, now)
        };
        if !is_joiner {
            alerts::announce(context, &project, &unplanned, &Outcomes::new()).await;
        }
        let run = command_in(&context.settings.environment, "run");
        let mend = format!("No work was begun. Once the cause is mended, redrive the execution or run {run}.");
        alerts::send(context, &about(&change.name).alert(how, &format!("{why}\n{mend}"))).await;
        return Ok(());
    };
    // The event may arrive after a redrive, whose locks are alive.
    if !now.is_some_and(|now| now.is_running()) {
        context.state.unlock_all(execution).await?;
        let end = |record: &mut Option<RunRecord>| {
            let record = record.as_mut().filter(|record| record.execution() == execution)?;
            if record.status == Status::Running {
                record.end(execution, Status::Failed, Some(format!("its execution {how}")), Timestamp::now());
            }
            Some(record.clone())
        };
        if let Some(ended) = context.state.update_run(&project, &record.run, end).await? {
            alerts::announce(context, &project, &ended, &context.state.outcomes(&project, &ended.run).await?).await;
        }
    }
    alerts::send(context, &about(&record.run).to_resume(how, &why)).await;
    Ok(())
}
