//! Follows an execution to its end.

use std::time::{Duration, Instant};

use anyhow::bail;
use nightshift_aws::executions::Execution;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::history::RunRecord;

use crate::progress::Progress;
use crate::run_report::Report;
use crate::stack::Stack;

const SHORTEST_PAUSE: Duration = Duration::from_millis(150);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// The end shows in one small call, and progress takes a read of every table's outcome.
const BETWEEN_UPDATES: Duration = Duration::from_secs(1);
/// The run goes on without us, so a network that drops for a while is no result.
const LONGEST_OUTAGE: Duration = Duration::from_mins(10);
/// DescribeExecution may not know of one that has just started.
const UNKNOWN_FOR: Duration = Duration::from_secs(30);

/// `execution` is the run's own, or one that waits for it.
pub async fn follow(stack: &Stack, run: &str, execution: &str) -> anyhow::Result<Report> {
    let mut progress = Progress::new()?;
    let record = watch(stack, run, execution, async |record| {
        progress.show(record, &stack.state.outcomes(&stack.project.name, run).await?);
        Ok(false)
    });
    let record = record.await;
    progress.clear();
    Report::of(stack, record?).await
}

/// Returns once the run is under way, or has ended.
pub async fn until_begun(stack: &Stack, run: &str, execution: &str) -> anyhow::Result<Report> {
    let is_going = async |record: &RunRecord| stack.executions.is_running(record.execution()).await;
    Report::of(stack, watch(stack, run, execution, is_going).await?).await
}

/// Until the execution ends, or `is_enough` says so.
async fn watch(
    stack: &Stack,
    run: &str,
    execution: &str,
    mut is_enough: impl AsyncFnMut(&RunRecord) -> Result<bool>,
) -> anyhow::Result<RunRecord> {
    let started = Instant::now();
    let (mut shown, mut heard) = (started, started);
    loop {
        tokio::time::sleep((started.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        let look = async {
            let found = stack.executions.describe(execution).await?;
            let has_ended = found.as_ref().map_or(started.elapsed() > UNKNOWN_FOR, |found| !found.is_running());
            if !has_ended && shown.elapsed() < BETWEEN_UPDATES {
                return Ok(None);
            }
            shown = Instant::now();
            let record = stack.state.run(&stack.project.name, run).await?;
            let is_enough = if let Some(record) = &record { is_enough(record).await? } else { false };
            Result::<_>::Ok((has_ended || is_enough).then_some((record, found)))
        };
        match look.await {
            Ok(Some((record, found))) => return own_record(run, execution, record, found),
            Ok(None) => heard = Instant::now(),
            Err(failure) if failure.kind == Kind::Transient && heard.elapsed() < LONGEST_OUTAGE => {}
            Err(failure) => return Err(failure.into()),
        }
    }
}

/// Fails if the execution was turned away, and so says nothing of the run.
fn own_record(
    run: &str,
    execution: &str,
    record: Option<RunRecord>,
    found: Option<Execution>,
) -> anyhow::Result<RunRecord> {
    let refusal = found
        .and_then(|found| found.error)
        .map(|error| error.explain())
        .filter(|why| why.kind != Kind::WorkUndone.name());
    match record {
        Some(record) if refusal.is_none() || record.executions.iter().any(|own| own == execution) => Ok(record),
        _ => bail!(
            "run {run} could not begin: {}",
            refusal.map_or_else(|| "its execution was stopped".into(), |why| why.to_string())
        ),
    }
}
