//! The SDK's HTTP client. It answers from memory, passes SQL on to the stand-in, and lets one call go wrong.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_sdk_s3::config::http::{HttpRequest, HttpResponse};
use aws_sdk_s3::config::{RequestChecksumCalculation, ResponseChecksumValidation, StalledStreamProtectionConfig};
use aws_sdk_s3::error::ConnectorError;
use aws_smithy_runtime_api::client::http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn};
use serde_json::Value;
use tokio::sync::Notify;

use super::cloud::{SharedCloud, access_denied, response, target, text_of};
use super::link::Link;
use super::s3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The function dies as it is about to make the call.
    KillBefore,
    /// The call takes effect, and the function dies.
    KillAfter,
    /// The call takes effect, its reply is lost, and the SDK tries again.
    LoseReply,
    /// The function stalls before the call, and the workflow gives it up. [`super::World::release`] wakes it.
    Hold,
}

/// Which of an invocation's calls goes wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    /// Counting from 0 the calls that may change something.
    Write(usize),
    /// The first whose line in [`super::World::calls`] holds this, or whose SQL does.
    Naming(&'static str),
}

pub struct Wire {
    cloud: SharedCloud,
    link: Arc<Link>,
    armed: Mutex<Option<(Aim, Fault)>>,
    is_faulty: bool,
    is_dead: AtomicBool,
    /// The invocation was killed or is held.
    pub stopped: Notify,
    pub released: Notify,
}

const WRITES: [&str; 7] =
    ["PutObject", "CopyObject", "DeleteObject", "PutItem", "TransactWriteItems", SUBMISSIONS[0], SUBMISSIONS[1]];
pub const SUBMISSIONS: [&str; 2] = ["ExecuteStatement", "BatchExecuteStatement"];

/// The operation, and the key or the statement that it names.
fn describe(request: &HttpRequest) -> (&str, String) {
    match target(request) {
        Some((_, operation)) if SUBMISSIONS.contains(&operation) => {
            let name = text_of(request).split_once("\"StatementName\":\"").and_then(|(_, rest)| rest.split('"').next());
            (operation, name.unwrap_or_default().to_owned())
        }
        Some((_, operation)) => (operation, String::new()),
        None if request.method() == "POST" => ("Publish", String::new()),
        None => (s3::operation(request), s3::address(request).0),
    }
}

impl Wire {
    pub fn new(cloud: &SharedCloud, link: &Arc<Link>, fault: Option<(Aim, Fault)>) -> Arc<Self> {
        Arc::new(Self {
            cloud: cloud.clone(),
            link: link.clone(),
            armed: Mutex::new(fault),
            is_faulty: fault.is_some(),
            is_dead: AtomicBool::new(false),
            stopped: Notify::new(),
            released: Notify::new(),
        })
    }

    pub fn config(self: &Arc<Self>) -> SdkConfig {
        let connector = SharedHttpConnector::new(Connector(self.clone()));
        (nightshift_aws::loopback_config(self.link.port, "test").into_builder())
            .http_client(http_client_fn(move |_, _| connector.clone()))
            .retry_config(RetryConfig::standard().with_initial_backoff(Duration::from_millis(1)))
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .response_checksum_validation(ResponseChecksumValidation::WhenRequired)
            .build()
    }

    pub fn was_hit(&self) -> bool {
        self.is_faulty && self.armed.lock().unwrap().is_none()
    }

    pub fn is_dead(&self) -> bool {
        self.is_dead.load(Ordering::Relaxed)
    }

    fn fault_for(&self, operation: &str, line: &str, request: &HttpRequest) -> Option<Fault> {
        let is_aimed_at = |(aim, _): &mut (Aim, Fault)| match aim {
            Aim::Naming(text) => {
                line.contains(*text) || (SUBMISSIONS.contains(&operation) && text_of(request).contains(*text))
            }
            Aim::Write(_) if !WRITES.contains(&operation) => false,
            Aim::Write(left) => left.checked_sub(1).map(|fewer| *left = fewer).is_none(),
        };
        self.armed.lock().unwrap().take_if(is_aimed_at).map(|(_, fault)| fault)
    }

    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        // What a dead function had spawned may still be running.
        if self.is_dead() {
            return Ok(access_denied(&request));
        }
        let (operation, name) = describe(&request);
        let line = format!("{operation} {name}");
        let fault = self.fault_for(operation, &line, &request);
        match fault {
            Some(Fault::KillBefore) => return self.die().await,
            Some(Fault::Hold) => {
                self.stopped.notify_one();
                self.released.notified().await;
            }
            Some(Fault::KillAfter | Fault::LoseReply) | None => {}
        }
        self.cloud.lock().calls.push(line);
        let answer = match target(&request) {
            Some(("RedshiftData", _)) => self.ask_warehouse(operation, text_of(&request)).await,
            _ => self.cloud.lock().answer(&request),
        };
        match fault {
            Some(Fault::KillAfter) => self.die().await,
            Some(Fault::LoseReply) => Err(ConnectorError::io("the reply was lost".into())),
            _ => Ok(answer),
        }
    }

    async fn ask_warehouse(&self, operation: &str, body: &str) -> HttpResponse {
        let (status, reply) = self.link.post(operation, body).await;
        if self.is_faulty && SUBMISSIONS.contains(&operation) {
            let submitted: Value = serde_json::from_slice(&reply).unwrap();
            self.cloud.lock().unawaited.extend(submitted["Id"].as_str().map(str::to_owned));
        }
        response(status, reply)
    }

    async fn die<T>(&self) -> T {
        self.is_dead.store(true, Ordering::Relaxed);
        self.stopped.notify_one();
        std::future::pending().await
    }
}

struct Connector(Arc<Wire>);

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let wire = self.0.clone();
        HttpConnectorFuture::new(async move { wire.call(request).await })
    }
}
