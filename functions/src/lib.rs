//! The steps of a run. Each is safe to run twice, or beside its own earlier attempt, and answers
//! well before its deadline: done, or pending with what it needs to go on.

mod alerts;
mod arrive;
mod checkpoints;
mod context;
mod crawl;
mod deadline;
mod derive;
mod ended;
mod examine;
mod export;
mod extract;
mod fail;
mod files;
mod finish;
mod grants;
pub mod handlers;
mod load;
mod lock;
mod measure;
mod outbox;
mod plan;
mod publish;
mod restore;
mod rollup;
mod sanitise;
mod settle;
mod source;
mod survey;
mod telemetry;
mod turn;
mod upkeep;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

pub use context::{Context, Services, Settings};
use lambda_runtime::{Diagnostic, LambdaEvent};
use nightshift_core::failure::Result;
use serde_json::Value;

/// Runs a handler on Lambda. A failure's kind becomes the error name that the workflow sees.
pub async fn serve<Answer>(handler: impl Fn(Context, Value) -> Answer) -> Result<(), lambda_runtime::Error>
where
    Answer: Future<Output = Result<Value>>,
{
    lambda_runtime::tracing::init_default_subscriber();
    let config = nightshift_aws::config_loader().load().await;
    let services = Arc::new(Services::new(&config, Settings::from_env()?));
    lambda_runtime::run(lambda_runtime::service_fn(|event: LambdaEvent<Value>| {
        let time_left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
        let invocation = telemetry::Invocation::of(&event.payload);
        let answer = handler(Context::new(services.clone(), Instant::now() + time_left), event.payload);
        async {
            let result = answer.await;
            invocation.log(&services.settings, &result);
            result.map_err(|failure| Diagnostic {
                error_type: failure.kind.name().into(),
                error_message: failure.message,
            })
        }
    }))
    .await
}
