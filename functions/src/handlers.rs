//! One handler per function. The workflow names the step in its event.
//!
//! Steps share a function where they need the same permissions.

use futures_util::future::BoxFuture;
use nightshift_core::cost::Usage;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::payload::{Job, Pass};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::runtime::context::Context;

/// Boxed, so that the steps are compiled once, here. An `async fn` is compiled again in each program that awaits it.
pub type Answer = BoxFuture<'static, Result<Value>>;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum PlanEvent {
    Plan(Box<crate::run::plan::Request>),
    PlanUpkeep(Box<Pass>),
    Lock(Box<Job>),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ExtractEvent {
    Measure(Pass),
    Survey(Job),
    Extract(Job),
    Source(Job),
    Examine(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum FinishEvent {
    Finish(Pass),
    Fail(Box<Job>),
    Ended(crate::events::ended::StatusChange),
    Deadline(String),
}

pub fn plan(context: Context, event: Value) -> Answer {
    Box::pin(async move {
        match parse(event)? {
            PlanEvent::Plan(request) => answer(crate::run::plan::plan(&context, *request)).await,
            PlanEvent::PlanUpkeep(pass) => answer(crate::run::plan::plan_upkeep(&context, *pass)).await,
            PlanEvent::Lock(job) => metered(&context, crate::run::lock::lock(&context, &job)).await,
        }
    })
}

pub fn extract(context: Context, event: Value) -> Answer {
    Box::pin(async move {
        match parse(event)? {
            ExtractEvent::Measure(pass) => answer(crate::run::measure::measure(&context, pass)).await,
            ExtractEvent::Survey(job) => metered(&context, crate::load::survey::survey(&context, &job)).await,
            ExtractEvent::Source(job) => metered(&context, crate::source::source(&context, &job)).await,
            ExtractEvent::Examine(id) => answer(crate::run::examine::examine(&context, &id)).await,
            ExtractEvent::Extract(job) => answer(crate::load::extract::extract(&context, &job)).await,
        }
    })
}

pub fn copy(context: Context, mut event: Value) -> Answer {
    Box::pin(async move { metered(&context, crate::load::copy::copy(&context, &job_of("copy", &mut event)?)).await })
}

pub fn upsert(context: Context, mut event: Value) -> Answer {
    Box::pin(
        async move { metered(&context, crate::load::upsert::upsert(&context, &job_of("upsert", &mut event)?)).await },
    )
}

pub fn derive(context: Context, mut event: Value) -> Answer {
    Box::pin(async move { metered(&context, crate::derive::derive(&context, &job_of("derive", &mut event)?)).await })
}

pub fn deep_copy(context: Context, mut event: Value) -> Answer {
    Box::pin(async move { metered(&context, crate::upkeep::upkeep(&context, &job_of("upkeep", &mut event)?)).await })
}

pub fn export(context: Context, mut event: Value) -> Answer {
    Box::pin(
        async move { metered(&context, crate::derive::export::export(&context, &job_of("export", &mut event)?)).await },
    )
}

pub fn crawl(context: Context, mut event: Value) -> Answer {
    Box::pin(
        async move { metered(&context, crate::upkeep::crawl::crawl(&context, &job_of("crawl", &mut event)?)).await },
    )
}

pub fn erase(context: Context, mut event: Value) -> Answer {
    Box::pin(async move { metered(&context, crate::erase::erase(&context, &job_of("erase", &mut event)?)).await })
}

pub fn arrive(context: Context, event: Value) -> Answer {
    Box::pin(async move { answer(crate::events::arrive::arrive(&context, parse(event)?)).await })
}

pub fn finish(context: Context, event: Value) -> Answer {
    Box::pin(async move {
        match parse(event)? {
            FinishEvent::Finish(pass) => answer(crate::run::finish::finish(&context, &pass)).await,
            FinishEvent::Fail(job) => answer(crate::run::fail::fail(&context, &job)).await,
            FinishEvent::Deadline(project) => answer(crate::events::deadline::deadline(&context, &project)).await,
            FinishEvent::Ended(change) => answer(crate::events::ended::ended(&context, &change)).await,
        }
    })
}

fn job_of(step: &str, event: &mut Value) -> Result<Job> {
    parse(event.get_mut(step).map(Value::take).unwrap_or_default())
}

fn parse<T: DeserializeOwned>(event: Value) -> Result<T> {
    serde_json::from_value(event).map_err(|error| Kind::Project.because(format!("the input is wrong: {error}")))
}

/// Adds what the invocation used to its job. The step that ends a job or a batch has recorded its own.
fn metered<'a>(
    context: &'a Context,
    step: impl Future<Output = Result<Job>> + Send + 'a,
) -> BoxFuture<'a, Result<Value>> {
    answer(async move {
        let job = step.await?;
        // A wait is a Wait state and a second Choice.
        let waiting = Usage { transitions: if job.wait_seconds > 0 { 2 } else { 0 }, ..Usage::default() };
        Ok(Job { usage: job.usage + context.usage() + waiting, ..job })
    })
}

/// Boxed, since a step's future holds every SDK call that it may make and is too large for a stack.
fn answer<'a, T: Serialize>(step: impl Future<Output = Result<T>> + Send + 'a) -> BoxFuture<'a, Result<Value>> {
    Box::pin(async { serde_json::to_value(step.await?).map_err(|error| Kind::Service.because(error)) })
}
