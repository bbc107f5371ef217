//! All that a stack keeps in AWS outside Redshift, and the clock that it goes by.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use aws_sdk_s3::config::http::{HttpRequest, HttpResponse};
use aws_sdk_s3::primitives::SdkBody;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use nightshift_standin::ObjectStore;
use serde_json::{Value, json};

use super::dynamo::Dynamo;
use super::s3::{self, S3};

#[derive(Default)]
pub struct Cloud {
    pub now: Timestamp,
    pub s3: S3,
    pub dynamo: Dynamo,
    pub secrets: HashMap<String, String>,
    /// The status of each execution, by its ARN.
    pub executions: HashMap<String, &'static str>,
    pub alerts: Vec<String>,
    /// The detail of each event that was put on the bus.
    pub events: Vec<Value>,
    /// Every call so far, as an operation and what it names.
    pub calls: Vec<String>,
    /// Statements that were submitted by an invocation that may not have waited for them.
    pub unawaited: Vec<String>,
}

#[derive(Clone, Default)]
pub struct SharedCloud(Arc<Mutex<Cloud>>);

impl SharedCloud {
    pub fn lock(&self) -> MutexGuard<'_, Cloud> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn response(status: u16, body: impl Into<SdkBody>) -> HttpResponse {
    HttpResponse::new(status.try_into().unwrap(), body.into())
}

pub fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8().unwrap().into_owned()
}

pub fn form_field(form: &str, name: &str) -> Option<String> {
    form.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')).map(decoded)
}

/// The service and the operation of a call in one of the JSON protocols.
pub fn target(request: &HttpRequest) -> Option<(&str, &str)> {
    request.headers().get("x-amz-target")?.split_once('.')
}

pub fn text_of(request: &HttpRequest) -> &str {
    std::str::from_utf8(request.body().bytes().unwrap()).unwrap()
}

impl Cloud {
    pub fn answer(&mut self, request: &HttpRequest) -> HttpResponse {
        let Some((service, operation)) = target(request) else {
            return if request.method() == "POST" { self.publish(request) } else { self.s3.answer(request, self.now) };
        };
        let body: Value = serde_json::from_str(text_of(request)).unwrap();
        let answer = match operation {
            _ if service.starts_with("DynamoDB") => self.dynamo.answer(operation, &body),
            "GetSecretValue" => match self.secrets.get(body["SecretId"].as_str().unwrap()) {
                Some(secret) => Ok(json!({ "SecretString": secret })),
                None => Err(json!({ "__type": "ResourceNotFoundException" })),
            },
            "DescribeExecution" => match self.executions.get(body["executionArn"].as_str().unwrap()) {
                Some(status) => Ok(json!({ "executionArn": body["executionArn"], "status": status })),
                None => Err(json!({ "__type": "ExecutionDoesNotExist" })),
            },
            "PutEvents" => {
                self.events.push(serde_json::from_str(body["Entries"][0]["Detail"].as_str().unwrap()).unwrap());
                Ok(json!({ "FailedEntryCount": 0, "Entries": [{ "EventId": "1" }] }))
            }
            _ => panic!("the AWS in memory does not know {service}.{operation}"),
        };
        answer.map_or_else(|error| response(400, error.to_string()), |answer| response(200, answer.to_string()))
    }

    fn publish(&mut self, request: &HttpRequest) -> HttpResponse {
        let field = |name| form_field(text_of(request), name).unwrap_or_default();
        assert_eq!(field("Action"), "Publish", "the AWS in memory does not know POST {}", request.uri());
        self.alerts.push(format!("{}\n{}", field("Subject"), field("Message")));
        response(200, "<PublishResponse><PublishResult></PublishResult></PublishResponse>")
    }
}

/// A refusal that no retry gets round, in the protocol of the request.
pub fn access_denied(request: &HttpRequest) -> HttpResponse {
    match target(request) {
        Some(_) => response(400, json!({ "__type": "AccessDeniedException" }).to_string()),
        None => s3::refusal(403, "AccessDenied"),
    }
}

type Answer<'a, T> = BoxFuture<'a, Result<T, String>>;

impl ObjectStore for SharedCloud {
    fn get<'a>(&'a self, _: &'a str, bucket: &'a str, key: &'a str) -> Answer<'a, Option<Bytes>> {
        Box::pin(async move { Ok(self.lock().s3.get(&format!("{bucket}/{key}"))) })
    }

    fn list<'a>(&'a self, _: &'a str, bucket: &'a str, prefix: &'a str) -> Answer<'a, Vec<String>> {
        Box::pin(async move { Ok(self.lock().s3.keys(bucket, prefix)) })
    }

    fn put<'a>(&'a self, _: &'a str, bucket: &'a str, key: &'a str, body: Bytes) -> Answer<'a, ()> {
        Box::pin(async move {
            let cloud = &mut *self.lock();
            cloud.s3.put(&format!("{bucket}/{key}"), body, cloud.now);
            Ok(())
        })
    }
}
