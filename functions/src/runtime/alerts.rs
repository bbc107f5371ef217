//! Sends an alert to the stack's SNS topic and to Slack, and the end of a run to EventBridge and to a webhook.

use std::time::Duration;

use aws_sdk_eventbridge::types::PutEventsRequestEntry;
use nightshift_aws::back_off;
use nightshift_aws::error::failure;
use nightshift_core::failure::{Kind, Result, with_causes};
use nightshift_core::run::alert::Alert;
use nightshift_core::run::ending::{self, Ending};
use nightshift_core::run::history::RunRecord;
use nightshift_core::run::plan::Outcomes;
use serde_json::{Value, json};

use super::context::Context;

const POST_ATTEMPTS: u32 = 3;
const POST_TIMEOUT: Duration = Duration::from_secs(10);

/// A channel that fails is logged. It stops neither the other one nor the run's own report.
pub async fn send(context: &Context, alert: &Alert) {
    let (secret, text) = (context.settings.slack_secret.as_ref(), json!({ "text": alert.slack_text() }));
    let (topic, slack) = tokio::join!(to_topic(context, alert), post(context, "Slack", secret, &text));
    for failure in [topic, slack].into_iter().filter_map(Result::err) {
        tracing::error!(%failure, subject = alert.subject, "an alert was not delivered");
    }
}

async fn to_topic(context: &Context, alert: &Alert) -> Result<()> {
    let Some(topic) = &context.settings.alert_topic else { return Ok(()) };
    let request = aws_sdk_sns::Client::new(&context.config)
        .publish()
        .topic_arn(topic)
        .subject(&alert.subject)
        .message(&alert.body);
    request.send().await.map(drop).map_err(|error| failure("publish to SNS", &error))
}

/// Likewise, a channel that fails is only logged.
pub async fn announce(context: &Context, project: &str, record: &RunRecord, outcomes: &Outcomes) {
    let ending = json!(Ending::new(project, &context.settings.environment, record, outcomes));
    let secret = context.settings.webhook_secret.as_ref();
    let (event, webhook) = tokio::join!(to_event_bus(context, &ending), post(context, "the webhook", secret, &ending));
    for failure in [event, webhook].into_iter().filter_map(Result::err) {
        tracing::error!(%failure, run = record.run, "the end of a run was not announced");
    }
}

async fn to_event_bus(context: &Context, ending: &Value) -> Result<()> {
    let entry = PutEventsRequestEntry::builder()
        .source(ending::SOURCE)
        .detail_type(ending::DETAIL_TYPE)
        .detail(ending.to_string());
    let (request, mut attempt) =
        (aws_sdk_eventbridge::Client::new(&context.config).put_events().entries(entry.build()), 1);
    // EventBridge refuses an entry inside an answer that the SDK takes for success.
    loop {
        let answer = request.clone().send().await.map_err(|error| failure("put an event on EventBridge", &error))?;
        match answer.entries().iter().find_map(|entry| entry.error_code()) {
            None => return Ok(()),
            Some(code) if attempt == POST_ATTEMPTS => {
                return Err(Kind::Service.because(format!("EventBridge refused the event: {code}")));
            }
            Some(_) => back_off(attempt + 4).await,
        }
        attempt += 1;
    }
}

/// `secret` holds the URL.
async fn post(context: &Context, whom: &str, secret: Option<&String>, body: &Value) -> Result<()> {
    let Some(id) = secret else { return Ok(()) };
    let url =
        context.secrets().get(id).await?.ok_or_else(|| Kind::Service.because(format!("there is no secret {id}")))?;
    if url.trim().is_empty() {
        return Ok(());
    }
    // The URL is the credential, so it is kept out of errors.
    let refused = |error: reqwest::Error| {
        Kind::Service.because(format!("could not post to {whom}: {}", with_causes(&error.without_url())))
    };
    let client = reqwest::Client::builder().timeout(POST_TIMEOUT).build().map_err(refused)?;
    let mut attempt = 1;
    loop {
        match client.post(url.trim()).json(body).send().await.and_then(reqwest::Response::error_for_status) {
            Ok(_) => return Ok(()),
            Err(error) if attempt == POST_ATTEMPTS => return Err(refused(error)),
            Err(_) => back_off(attempt + 4).await,
        }
        attempt += 1;
    }
}
