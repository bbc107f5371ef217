//! `run`, `backfill`, `reload`, `export` and `resume`: start work and follow it.

use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use nightshift_aws::executions::ExecutionStatus;
use nightshift_aws::projects;
use nightshift_core::run::history::{RunRecord, Status};
use nightshift_core::run::payload::RunInput;
use nightshift_core::run::plan::Plan;
use nightshift_core::run::request::run_id;
use nightshift_core::source::backfill::BackfillRequest;
use nightshift_core::spec::project::Project;

use crate::arguments::{Accept, BackfillOptions, Consent, Global, ReloadOptions, RunOptions, Selection};
use crate::folder::Folder;
use crate::follow::follow;
use crate::output;
use crate::run_report::Report;
use crate::stack::Stack;
use crate::usage::Usage;

impl From<Accept> for RunInput {
    fn from(Accept { accept }: Accept) -> Self {
        Self { accept, ..Self::default() }
    }
}

impl From<Consent> for RunInput {
    fn from(Consent { accept, discard_history }: Consent) -> Self {
        Self { discard_history, ..accept.into() }
    }
}

impl From<Selection> for RunInput {
    fn from(Selection { select, only, upstream }: Selection) -> Self {
        Self { select, only, upstream, ..Self::default() }
    }
}

pub async fn run(global: &Global, options: RunOptions, consent: Consent) -> anyhow::Result<ExitCode> {
    let RunOptions { at, selection: Selection { select, only, upstream } } = options;
    start(global, RunInput { at, select, only, upstream, ..consent.into() }).await
}

pub async fn backfill(
    global: &Global,
    BackfillOptions { from, to, window, select, consent }: BackfillOptions,
) -> anyhow::Result<ExitCode> {
    start(global, RunInput { select, backfill: Some(BackfillRequest { from, to, window }), ..consent.into() }).await
}

pub async fn reload(global: &Global, ReloadOptions { tables, consent }: ReloadOptions) -> anyhow::Result<ExitCode> {
    start(global, RunInput { select: tables, reload: true, ..consent.into() }).await
}

pub async fn export(global: &Global, select: Vec<String>, accept: Accept) -> anyhow::Result<ExitCode> {
    start(global, RunInput { select, export: true, ..accept.into() }).await
}

async fn start(global: &Global, input: RunInput) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    conclude(global, &stack, &launch(global, &stack, input).await?.1)
}

pub fn conclude(global: &Global, stack: &Stack, report: &Report) -> anyhow::Result<ExitCode> {
    if global.json {
        output::json(serde_json::to_value(report)?);
        eprintln!("{}", report.summary(stack));
    } else {
        report.print(stack);
    }
    Ok(report.exit_code())
}

/// Starts a run and follows it to its end. Also returns the project that it ran.
pub async fn launch(global: &Global, stack: &Stack, input: RunInput) -> anyhow::Result<(Project, Report)> {
    let project = match publish_locally(global, stack).await? {
        Some(folder) => folder.project,
        None => stack.current_project(global).await?,
    };
    let now = Timestamp::now();
    // A request that the plan function would refuse is refused here, before anything starts.
    Plan::new(&project, &input, input.logical_time(now, &project.timezone)?, now)?;
    let run = run_id(now, &crate::random::suffix());
    let input = RunInput { project: Some(project.name.clone()), run: Some(run.clone()), ..input };
    let execution = stack.executions.start(&stack.outputs.state_machine, &run, &input).await?;
    eprintln!("Started run {run}");
    Ok((project, follow(stack, &run, &execution).await?))
}

pub async fn resume(global: &Global, run: Option<&str>, Accept { accept }: Accept) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    let record = match run {
        Some(run) => stack.run(run).await?,
        None => {
            let runs = stack.recent_runs().await?;
            let chosen = runs.iter().find(|run| run.status != Status::Succeeded).or(runs.first()).cloned();
            chosen.ok_or_else(|| Usage(format!("there is no run to resume. {} starts one", stack.command("run"))))?
        }
    };
    let run = &record.run;
    let execution = stack.executions.describe(record.execution()).await?;
    if record.status == Status::Succeeded || execution.as_ref().is_some_and(|execution| execution.is_running()) {
        eprintln!("Run {run} has nothing to resume");
        return conclude(global, &stack, &follow(&stack, run, record.execution()).await?);
    }
    publish_locally(global, &stack).await?;
    // An execution that was stopped goes on where it stood, with the project that it had pinned.
    let is_current = projects::current_hash(&stack.bucket, &stack.project.name).await? == record.project_hash;
    let can_redrive = execution.is_some_and(|execution| {
        execution.is_redrivable && (execution.status == ExecutionStatus::Failed || is_current)
    });
    // A redrive keeps its execution's input, which could not say what is accepted now.
    if can_redrive && accept.is_empty() && redrive(&stack, &record).await? {
        eprintln!("Redrove run {run}");
        return conclude(global, &stack, &follow(&stack, run, record.execution()).await?);
    }
    let input = RunInput {
        project: Some(stack.project.name.clone()),
        run: Some(run.clone()),
        resume: true,
        accept,
        ..RunInput::default()
    };
    if !input.accept.is_empty() {
        input.accepted(&stack.current_project(global).await?)?;
    }
    let execution = stack
        .executions
        .start(&stack.outputs.state_machine, &format!("{run}-resume-{}", crate::random::suffix()), &input)
        .await?;
    eprintln!("Resumed run {run}");
    conclude(global, &stack, &follow(&stack, run, &execution).await?)
}

/// Returns false if Step Functions will not redrive it after all.
async fn redrive(stack: &Stack, record: &RunRecord) -> anyhow::Result<bool> {
    if stack.executions.redrive(record.execution()).await.is_err() {
        return Ok(stack.executions.is_running(record.execution()).await?);
    }
    // DescribeExecution is eventually consistent, and could still show the old end.
    for _ in 0..20 {
        if stack.executions.is_running(record.execution()).await? {
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(true)
}

/// On AWS a run takes what `deploy` published. On a laptop it takes the folder as it now is.
async fn publish_locally(global: &Global, stack: &Stack) -> anyhow::Result<Option<Folder>> {
    let Some(local) = &stack.local else { return Ok(None) };
    let folder = Folder::open(global)?;
    local.publish(&folder).await?;
    Ok(Some(folder))
}
