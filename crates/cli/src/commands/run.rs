//! `run`, `backfill`, `reload`, `export`, `resume` and `wait`: start work and follow it.

use std::process::ExitCode;
use std::time::Duration;

use jiff::Timestamp;
use nightshift_aws::executions::ExecutionStatus;
use nightshift_aws::projects;
use nightshift_core::run::history::{RunRecord, Status};
use nightshift_core::run::payload::RunInput;
use nightshift_core::run::plan::Plan;
use nightshift_core::run::repeat::Repeat;
use nightshift_core::run::request::run_id;
use nightshift_core::source::backfill::BackfillRequest;
use nightshift_core::spec::project::Project;

use crate::arguments::{Accept, BackfillOptions, Consent, Global, ReloadOptions, RunOptions, Scheduling, Selection};
use crate::folder::Folder;
use crate::follow::{follow, until_begun};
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

pub async fn run(
    global: &Global,
    options: RunOptions,
    consent: Consent,
    scheduling: Scheduling,
) -> anyhow::Result<ExitCode> {
    let RunOptions { at, selection: Selection { select, only, upstream } } = options;
    let (stack, Scheduling { id, no_wait }) = (Stack::open(global).await?, scheduling);
    let input = RunInput { at, select, only, upstream, id, ..consent.into() };
    if let Some(record) = known_run(&stack, &input).await? {
        let is_going = stack.executions.is_running(record.execution()).await?;
        match record.repeat(&input, is_going, Timestamp::now())? {
            Repeat::Succeeded => eprintln!("Run {} has this id, and has succeeded", record.run),
            Repeat::Join(_) => eprintln!("Joined run {}", record.run),
            Repeat::Resume => return begin_and_end(global, &stack, input, no_wait).await,
        }
        let report = if no_wait { Report::of(&stack, record).await? } else { to_its_end(&stack, record).await? };
        return conclude(global, &stack, &report);
    }
    begin_and_end(global, &stack, input, no_wait).await
}

async fn known_run(stack: &Stack, input: &RunInput) -> anyhow::Result<Option<RunRecord>> {
    let (state, project) = (&stack.state, &stack.project.name);
    let Some(id) = input.checked_id()? else { return Ok(None) };
    let Some(run) = state.run_of_id(project, id).await? else { return Ok(None) };
    Ok(state.run(project, &run).await?)
}

async fn begin_and_end(global: &Global, stack: &Stack, input: RunInput, no_wait: bool) -> anyhow::Result<ExitCode> {
    let (_, run, execution) = begin(global, stack, input).await?;
    let report = if no_wait {
        until_begun(stack, &run, &execution).await?
    } else {
        to_its_end_from(stack, &run, &execution).await?
    };
    conclude(global, stack, &report)
}

pub async fn wait(global: &Global, run: &str) -> anyhow::Result<ExitCode> {
    let stack = Stack::open(global).await?;
    conclude(global, &stack, &to_its_end(&stack, stack.run(run).await?).await?)
}

async fn to_its_end(stack: &Stack, record: RunRecord) -> anyhow::Result<Report> {
    let report = Report::of(stack, record).await?;
    if report.status == Status::Running {
        to_its_end_from(stack, &report.run, &report.execution).await
    } else {
        Ok(report)
    }
}

/// Another execution may have resumed it by the time that one has ended.
async fn to_its_end_from(stack: &Stack, run: &str, execution: &str) -> anyhow::Result<Report> {
    let mut report = follow(stack, run, execution).await?;
    while report.status == Status::Running {
        report = follow(stack, run, &report.execution).await?;
    }
    Ok(report)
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
    let (project, run, execution) = begin(global, stack, input).await?;
    Ok((project, to_its_end_from(stack, &run, &execution).await?))
}

/// Returns the project, the run and its execution.
async fn begin(global: &Global, stack: &Stack, input: RunInput) -> anyhow::Result<(Project, String, String)> {
    let project = match publish_locally(global, stack).await? {
        Some(folder) => folder.project,
        None => stack.current_project(global).await?,
    };
    let now = Timestamp::now();
    // A request that the plan function would refuse is refused here, before anything starts.
    Plan::new(&project, &input, input.logical_time(now, &project.timezone)?, now)?;
    let name = run_id(now, &crate::random::suffix());
    let run = match input.checked_id()? {
        Some(id) => stack.state.claim_id(&project.name, id, &name).await?,
        None => name.clone(),
    };
    let input = RunInput { project: Some(project.name.clone()), run: input.id.is_none().then(|| run.clone()), ..input };
    let execution = stack.executions.start(&stack.outputs.state_machine, &name, &input).await?;
    eprintln!("{} run {run}", if run == name { "Started" } else { "Resumed" });
    Ok((project, run, execution))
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
        return conclude(global, &stack, &to_its_end(&stack, record).await?);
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
        return conclude(global, &stack, &to_its_end_from(&stack, run, record.execution()).await?);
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
    conclude(global, &stack, &to_its_end_from(&stack, run, &execution).await?)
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
pub async fn publish_locally(global: &Global, stack: &Stack) -> anyhow::Result<Option<Folder>> {
    let Some(local) = &stack.local else { return Ok(None) };
    let folder = Folder::open(global)?;
    local.publish(&folder).await?;
    Ok(Some(folder))
}
