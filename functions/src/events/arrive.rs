//! Starts a run for files that have just arrived.
//!
//! An event is only a hint: the run lists the files itself. So events may come twice, late or in
//! any order. A run waits for a table that is locked, and until it has the lock, it stands for
//! every later file too.

use jiff::Timestamp;
use nightshift_aws::{files, projects};
use nightshift_core::failure::Result;
use nightshift_core::name::TableName;
use nightshift_core::run::arrival::{Arrival, Summons, Watches};
use nightshift_core::run::payload::RunInput;
use nightshift_core::run::request::run_id;
use nightshift_core::spec::files::{FileSpec, Membership};
use serde::Deserialize;

use crate::runtime::context::Context;

/// A batch of the queue's messages.
#[derive(Deserialize)]
pub struct Messages {
    #[serde(rename = "Records", default)]
    records: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    body: String,
}

pub async fn arrive(context: &Context, messages: Messages) -> Result<()> {
    let arrivals: Vec<_> = messages.records.iter().flat_map(|message| Arrival::all_in(&message.body)).collect();
    for Watches { project, tables } in projects::watches(&context.bucket).await? {
        let mut wanted = Vec::new();
        for (table, spec) in &tables {
            if has_news(context, table, spec, &arrivals).await? && !is_summoned(context, &project, table).await? {
                wanted.push(table);
            }
        }
        if wanted.is_empty() {
            continue;
        }
        let run = run_id(Timestamp::now(), &format!("arrival-{}", &uuid::Uuid::new_v4().simple().to_string()[..6]));
        let select = wanted.iter().map(ToString::to_string).collect();
        let input = RunInput {
            project: Some(project.clone()),
            run: Some(run.clone()),
            select,
            arrival: true,
            ..RunInput::default()
        };
        let summons =
            Summons { execution: context.executions().start(&context.settings.run_machine, &run, &input).await?, run };
        for table in wanted {
            context.state.set_summons(&project, table, &summons).await?;
        }
    }
    Ok(())
}

async fn has_news(context: &Context, table: &TableName, spec: &FileSpec, arrivals: &[Arrival]) -> Result<bool> {
    let Ok(membership) = spec.matcher() else { return Ok(false) };
    let bucket = spec.bucket.as_deref().unwrap_or(context.bucket.name());
    let own: Vec<_> = arrivals
        .iter()
        .filter(|arrival| arrival.bucket == bucket && membership(&arrival.key) == Membership::Own)
        .collect();
    if own.is_empty() {
        return Ok(false);
    }
    let state = context.state.table(table).await?;
    // A batch under way may replace the very version that the register shows.
    if state.lock.is_some() || state.open.is_some() {
        return Ok(true);
    }
    let register = files::register(&context.bucket, table, &state).await?;
    Ok(own.iter().any(|arrival| !register.has(&arrival.key, &arrival.etag)))
}

/// Whether a run is on its way that has yet to list the table's files.
async fn is_summoned(context: &Context, project: &str, table: &TableName) -> Result<bool> {
    let Some(Summons { run, execution }) = context.state.summons(project, table).await? else { return Ok(false) };
    Ok(context.executions().is_running(&execution).await?
        && context.state.outcome(project, &run, &(table).into()).await?.is_none())
}
