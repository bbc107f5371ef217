//! Stands between one invocation and the services, and injects faults on the wire.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock, Mutex};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{StatusCode, request::Parts};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::lab;

static UPSTREAM: LazyLock<reqwest::Client> = LazyLock::new(|| reqwest::Client::builder().no_proxy().build().unwrap());

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Refused for good, as by a missing permission.
    Denied,
    Throttled,
    /// Carried out, and then the connection drops.
    ReplyLost,
    /// Not carried out until [`Wire::release`] is notified.
    Held,
}

/// One of an invocation's calls: what it does, and how many such came before it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Call {
    pub what: String,
    pub nth: usize,
}

#[derive(Debug, Clone)]
pub enum Aim {
    At(Call),
    /// The call after this many others.
    After(usize),
}

/// What all of a rig's invocations share.
#[derive(Default)]
pub struct World {
    /// The rig's executions exist only here, so the proxy answers for Step Functions.
    pub running: Mutex<HashSet<String>>,
    /// As after eight hours, when the Data API no longer knows a repeated request.
    pub forgets_tokens: bool,
    pub removes_guard: bool,
}

pub struct Wire {
    world: Arc<World>,
    fault: Mutex<Option<(Aim, Fault)>>,
    pub calls: Mutex<Vec<Call>>,
    pub holding: Notify,
    pub release: Notify,
}

impl Wire {
    pub fn new(world: Arc<World>, fault: Option<(Aim, Fault)>) -> Arc<Self> {
        Arc::new(Self {
            world,
            fault: Mutex::new(fault),
            calls: Mutex::default(),
            holding: Notify::new(),
            release: Notify::new(),
        })
    }

    pub fn has_fault_left(&self) -> bool {
        self.fault.lock().unwrap().is_some()
    }

    /// Serves for as long as `work`, which is given the port, runs.
    pub async fn serve<T>(self: Arc<Self>, work: impl AsyncFnOnce(u16) -> T) -> T {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let listener = axum::serve::ListenerExt::tap_io(listener, |stream| stream.set_nodelay(true).unwrap());
        let server =
            tokio::spawn(axum::serve(listener, axum::Router::new().fallback(relay).with_state(self)).into_future());
        let result = work(port).await;
        server.abort();
        result
    }

    fn note(&self, what: String) -> Option<Fault> {
        let mut calls = self.calls.lock().unwrap();
        let call = Call { nth: calls.iter().filter(|earlier| earlier.what == what).count(), what };
        let is_hit = |(aim, _): &mut (Aim, Fault)| match aim {
            Aim::At(aimed) => *aimed == call,
            Aim::After(count) => *count == calls.len(),
        };
        let fault = self.fault.lock().unwrap().take_if(is_hit).map(|(_, fault)| fault);
        calls.push(call);
        fault
    }
}

async fn relay(State(wire): State<Arc<Wire>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let Ok(mut body) = axum::body::to_bytes(body, usize::MAX).await else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let target = parts.headers.get("x-amz-target").and_then(|target| target.to_str().unwrap().split_once('.'));
    let what = match target {
        Some(("AWSStepFunctions", _)) => return describe_execution(&wire.world, &body),
        Some(("RedshiftData", operation)) => {
            body = tamper(&wire.world, &body);
            format!("Data API {operation}")
        }
        Some((service, operation)) if service.starts_with("DynamoDB") => format!("DynamoDB {operation}"),
        None if parts.uri.path() != "/" => format!("S3 {} {}", parts.method, object_kind(parts.uri.path())),
        _ => return forward(&parts, body).await,
    };
    match wire.note(what) {
        None => {}
        Some(Fault::Denied) => return refusal(target.is_some(), StatusCode::FORBIDDEN, "AccessDenied"),
        Some(Fault::Throttled) => return refusal(target.is_some(), StatusCode::BAD_REQUEST, "ThrottlingException"),
        Some(Fault::ReplyLost) => {
            forward(&parts, body).await;
            return Body::from_stream(futures_util::stream::iter([Err::<Bytes, _>("the reply is lost")]))
                .into_response();
        }
        Some(Fault::Held) => {
            wire.holding.notify_one();
            wire.release.notified().await;
        }
    }
    forward(&parts, body).await
}

fn object_kind(path: &str) -> &'static str {
    let kinds = [
        ("/plans/", "plan"),
        ("survey.json", "survey"),
        ("/checkpoints/", "checkpoint"),
        ("/chunks/", "chunk"),
        ("manifest", "manifest"),
        ("/staged/", "figures"),
        ("/checksums/", "checksums"),
        ("/outbox/", "outbox"),
        ("/archives/", "index"),
        ("/lake/", "lake"),
        ("/exports/", "export"),
    ];
    kinds.into_iter().find(|(part, _)| path.contains(part)).map_or("listing", |(_, kind)| kind)
}

fn describe_execution(world: &World, body: &[u8]) -> Response {
    let request: Value = serde_json::from_slice(body).unwrap();
    let arn = request["executionArn"].as_str().unwrap();
    let status = if world.running.lock().unwrap().contains(arn) { "RUNNING" } else { "ABORTED" };
    axum::Json(json!({ "executionArn": arn, "stateMachineArn": arn, "status": status, "startDate": 0 })).into_response()
}

fn tamper(world: &World, body: &[u8]) -> Bytes {
    let mut request: Value = serde_json::from_slice(body).unwrap();
    if let Some(token) = request.get_mut("ClientToken").filter(|_| world.forgets_tokens) {
        *token = fastrand::u128(..).to_string().into();
    }
    let text = request.to_string();
    if world.removes_guard {
        text.replace("CASE WHEN COUNT(*) = 0 THEN", "CASE WHEN COUNT(*) >= 0 THEN").into()
    } else {
        text.into()
    }
}

fn refusal(is_json: bool, status: StatusCode, code: &str) -> Response {
    if is_json {
        return (status, axum::Json(json!({ "__type": code, "message": "injected" }))).into_response();
    }
    (status, format!("<Error><Code>{code}</Code><Message>injected</Message></Error>")).into_response()
}

async fn forward(parts: &Parts, body: Bytes) -> Response {
    let is_data_api =
        parts.headers.get("x-amz-target").is_some_and(|target| target.as_bytes().starts_with(b"RedshiftData"));
    let upstream = &lab().settings[if is_data_api { "AWS_ENDPOINT_URL_REDSHIFT_DATA" } else { "AWS_ENDPOINT_URL" }];
    let mut headers = parts.headers.clone();
    headers.remove("content-length");
    let reply = UPSTREAM
        .request(parts.method.clone(), format!("{upstream}{}", parts.uri))
        .headers(headers)
        .body(body)
        .send()
        .await
        .unwrap();
    (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap()).into_response()
}
