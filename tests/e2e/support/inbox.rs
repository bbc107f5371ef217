//! Receives alerts, as Slack and as a subscriber of the topic.

use std::sync::Mutex;

use aws_config::SdkConfig;
use axum::extract::Path as UrlPath;
use serde_json::Value;

use super::wait_until;

/// What was posted to `/slack`, `/webhook` and `/sns`.
static INBOX: Mutex<Vec<(String, Value)>> = Mutex::new(Vec::new());

/// The text of each alert that a channel has had about a run.
pub fn alerts(channel: &str, run: &str) -> Vec<String> {
    let inbox = INBOX.lock().unwrap();
    let texts = inbox
        .iter()
        .filter(|(to, _)| to == channel)
        .filter_map(|(_, body)| body["text"].as_str().or(body["Message"].as_str()));
    texts.filter(|text| text.contains(&format!("run {run} "))).map(str::to_owned).collect()
}

/// The JSON that a channel has had with this `run`.
pub fn posts(channel: &str, run: &str) -> Vec<Value> {
    let inbox = INBOX.lock().unwrap();
    inbox.iter().filter(|(to, body)| to == channel && body["run"] == run).map(|(_, body)| body.clone()).collect()
}

/// The alerts, once there is at least one.
pub fn await_alerts(channel: &str, run: &str) -> Vec<String> {
    wait_until("the alert arrives", || !alerts(channel, run).is_empty());
    alerts(channel, run)
}

pub async fn open(config: &SdkConfig, topic: &str) -> String {
    let receive = async |UrlPath(channel): UrlPath<String>, body: String| {
        INBOX.lock().unwrap().push((channel, serde_json::from_str(&body).unwrap()))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/{channel}", axum::routing::post(receive))).into_future(),
    );
    let sns = aws_sdk_sns::Client::new(config);
    sns.subscribe().topic_arn(topic).protocol("http").endpoint(format!("{url}/sns")).send().await.unwrap();
    let token = || INBOX.lock().unwrap().iter().find_map(|(_, body)| body["Token"].as_str().map(str::to_owned));
    tokio::task::block_in_place(|| wait_until("SNS asks for confirmation", || token().is_some()));
    sns.confirm_subscription().topic_arn(topic).set_token(token()).send().await.unwrap();
    url
}
