//! Looks at a project's sources: from here where their URLs are at hand, or else through the stack.

use std::collections::BTreeMap;
use std::time::Duration;

use nightshift_aws::files;
use nightshift_core::changes::health::Health;
use nightshift_core::changes::names::{lock_name, publication};
use nightshift_core::changes::state::LogState;
use nightshift_core::failure::Failure;
use nightshift_core::name::TableName;
use nightshift_core::run::examination::{Examination, Inquiry, LogExamination};
use nightshift_core::run::plan::{Plan, Work};
use nightshift_core::s3_keys;
use nightshift_core::source::choice::Comparison;
use nightshift_core::source::drift::Drift;
use nightshift_core::source::loaded::Loaded;
use nightshift_core::source::occasion::Occasion;
use nightshift_core::source::shape::Shape;
use nightshift_core::spec::files::FileSpec;
use nightshift_core::spec::load::{Changes, LoadSpec};
use nightshift_core::spec::source::SourceSpec;
use nightshift_core::state::table::TableState;
use nightshift_extract::{Access, Source, open_log};
use serde::de::DeserializeOwned;

use crate::arguments::Global;
use crate::folder::Folder;
use crate::stack::Stack;

const PAUSE: Duration = Duration::from_millis(300);

/// Each database that the plan reads, by its name.
pub async fn databases(
    global: &Global,
    stack: &Stack,
    plan: &Plan,
    states: &BTreeMap<TableName, TableState>,
) -> anyhow::Result<BTreeMap<String, Examination>> {
    let mut examinations = BTreeMap::new();
    for (name, mut inquiry) in inquiries(stack, plan, states, |spec| spec.kind.has_catalogue()) {
        for (spec, state) in &inquiry.tables {
            let mut positions = nightshift_aws::positions::positions(&stack.bucket, &spec.table, state).await?;
            positions.values_mut().for_each(|position| position.agreement = None);
            inquiry.positions.insert(spec.table.clone(), positions);
        }
        let source = &inquiry.tables[0].0.source;
        let examination = match local_url(global, stack, source).await? {
            Some(url) => match crate::source::connect_to(source, Some(&url)).await {
                Ok(source) => Ok(source.examine(&inquiry).await),
                Err(failure) => Err(stack.explain(&failure)),
            },
            None => through_stack(stack, &inquiry).await?,
        };
        examinations.insert(name, examination);
    }
    Ok(examinations)
}

/// Each source that has tables with `changes: log`, with how far its log has been read.
pub async fn logs(
    global: &Global,
    stack: &Stack,
    plan: &Plan,
    states: &BTreeMap<TableName, TableState>,
) -> anyhow::Result<BTreeMap<String, (LogState, Health)>> {
    let mut examinations = BTreeMap::new();
    for (name, inquiry) in inquiries(stack, plan, &BTreeMap::new(), |spec| spec.changes == Changes::Log) {
        let state = states
            .get(&lock_name(&plan.project, &name))
            .and_then(|state| state.log.as_deref().cloned())
            .unwrap_or_default();
        let source = &inquiry.tables[0].0.source;
        let examination: LogExamination = match local_url(global, stack, source).await? {
            Some(url) => {
                let (access, publication) = (
                    Access { secret: Some(&url), ..Access::default() },
                    publication(&plan.project, &stack.environment, &name),
                );
                let examining = async {
                    Source::connect(source, &url)
                        .await?
                        .examine_log(open_log(source, &access, &publication), &inquiry, &state)
                        .await
                };
                examining.await.map_err(|failure| stack.explain(&failure))
            }
            None => through_stack(stack, &Inquiry { log: Some(state.clone()), ..inquiry }).await?,
        };
        let health = examination.unwrap_or_else(|why| Health { obstacle: Some(why), ..Health::default() });
        examinations.insert(name, (state, health));
    }
    Ok(examinations)
}

/// Each source of files, with only the tables that the function cannot read.
pub async fn files(stack: &Stack, plan: &Plan) -> anyhow::Result<BTreeMap<String, Examination>> {
    let mut examinations = BTreeMap::new();
    for (name, inquiry) in inquiries(stack, plan, &BTreeMap::new(), |spec| spec.kind.files().is_some()) {
        examinations.insert(name, through_stack(stack, &inquiry).await?);
    }
    Ok(examinations)
}

fn inquiries(
    stack: &Stack,
    plan: &Plan,
    states: &BTreeMap<TableName, TableState>,
    is_wanted: fn(&LoadSpec) -> bool,
) -> BTreeMap<String, Inquiry> {
    let mut inquiries: BTreeMap<_, Inquiry> = BTreeMap::new();
    for task in &plan.tasks {
        if let Work::Load(spec) = &task.work
            && is_wanted(spec)
        {
            let empty = || Inquiry {
                project: plan.project.clone(),
                environment: stack.environment.clone(),
                snapshot_id: plan.snapshot_id(),
                now: plan.now(),
                tables: Vec::new(),
                positions: BTreeMap::new(),
                log: None,
            };
            let state = states.get(&spec.table).cloned().unwrap_or_default();
            inquiries.entry(spec.source.name.clone()).or_insert_with(empty).tables.push((*spec.clone(), state));
        }
    }
    inquiries
}

/// On AWS it is the function's own way to the source that matters.
async fn local_url(global: &Global, stack: &Stack, source: &SourceSpec) -> anyhow::Result<Option<String>> {
    let Some(local) = &stack.local else { return Ok(None) };
    crate::source::url(&Folder::open(global)?, source, Some(local)).await
}

async fn through_stack<T: DeserializeOwned>(stack: &Stack, inquiry: &Inquiry) -> anyhow::Result<Result<T, String>> {
    let id = uuid::Uuid::new_v4().simple().to_string();
    let (asked, answered) = s3_keys::examination(&id);
    if let Err(failure) = stack.bucket.store(&asked, inquiry).await {
        return Ok(Err(stack.explain(&failure)));
    }
    let arn = stack.executions.start(&stack.outputs.examine_machine, &id, &serde_json::json!({ "id": id })).await?;
    let ended = loop {
        match stack.executions.describe(&arn).await? {
            Some(execution) if !execution.is_running() => break execution,
            _ => tokio::time::sleep(PAUSE).await,
        }
    };
    match ended.error {
        Some(error) => Ok(Err(format!("the extract function failed: {}", error.explain()))),
        None => Ok(stack.bucket.require(&answered).await?),
    }
}

/// How many of a table's files the next run reads, and their bytes.
pub async fn files_due(
    stack: &Stack,
    spec: &LoadSpec,
    of: &FileSpec,
    state: &TableState,
    now: &jiff::Zoned,
) -> Result<(usize, u64), Failure> {
    let (before, listing) =
        (files::register(&stack.bucket, &spec.table, state).await?, files::present(&stack.bucket, of).await?);
    let occasion = Occasion { lacks_rows: state.lacks_rows(spec, now), ..Occasion::nightly(state.loaded.as_ref()) };
    let choice = Comparison::new(spec, of, &occasion, &before, &listing).choose(false);
    choice.doubt.clone().map_or(Ok(()), Err)?;
    // A survey's own comparison, with the columns that the files are known to have.
    let is_refilled = |loaded: &Loaded| -> Result<bool, Failure> {
        let table = nightshift_extract::sources::files::describe_known(spec, &loaded.seen);
        Ok(Drift::since(&occasion, spec, &table, &Shape::resolve(spec, &table, Some(loaded))?)?.refills)
    };
    let reads_all = choice.needs_all || state.loaded.as_ref().map_or(Ok(true), is_refilled)?;
    let due = if reads_all { listing.objects() } else { choice.objects() };
    Ok((due.len(), due.iter().map(|object| object.size).sum()))
}
