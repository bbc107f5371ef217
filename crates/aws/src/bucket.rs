//! An S3 bucket: the stack's, or one that files are read from.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use nightshift_core::command::command;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::manifest::Manifest;
use nightshift_core::source::files::{Listed, Object};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_util::io::SyncIoBridge;

use crate::error::failure;
use crate::stored;

const DELETES_AT_ONCE: usize = 16;
const ENCODED_IN_SOURCE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'_').remove(b'-').remove(b'.');

#[derive(Clone)]
pub struct Bucket {
    client: Client,
    name: String,
    requests: Arc<Requests>,
}

/// By the two prices that S3 has for them.
#[derive(Default)]
struct Requests {
    writes: AtomicU64,
    reads: AtomicU64,
}

impl Bucket {
    pub fn new(config: &SdkConfig, name: &str) -> Self {
        Self { client: Client::new(config), name: name.to_owned(), requests: Arc::default() }
    }

    /// Another bucket, through the same client.
    pub fn sibling(&self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self.clone() }
    }

    /// S3 names a bucket's region in every answer to this, also when it refuses or redirects.
    pub async fn in_its_region(self) -> Result<Self> {
        let region = match self.reader().head_bucket().bucket(&self.name).send().await {
            Ok(found) => found.bucket_region,
            Err(SdkError::ServiceError(refusal)) => {
                refusal.raw().headers().get("x-amz-bucket-region").map(String::from)
            }
            Err(error) => return Err(failure(&format!("find the region of {}", self.url("")), &error)),
        };
        let Some(region) = region else { return Ok(self) };
        Ok(Self {
            client: Client::from_conf(self.client.config().to_builder().region(Region::new(region)).build()),
            ..self
        })
    }

    /// The KMS key that an object is encrypted with. Nothing for S3's own keys.
    pub async fn key_of(&self, key: &str) -> Result<Option<String>> {
        let found = self.reader().head_object().bucket(&self.name).key(key).send().await;
        Ok(found.map_err(|error| failure(&format!("look at {}", self.url(key)), &error))?.ssekms_key_id)
    }

    /// How many writes and reads the client has made.
    pub fn requests(&self) -> (u64, u64) {
        (self.requests.writes.load(Ordering::Relaxed), self.requests.reads.load(Ordering::Relaxed))
    }

    fn writer(&self) -> &Client {
        self.requests.writes.fetch_add(1, Ordering::Relaxed);
        &self.client
    }

    fn reader(&self) -> &Client {
        self.requests.reads.fetch_add(1, Ordering::Relaxed);
        &self.client
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub async fn put(&self, key: &str, body: impl Into<Bytes>) -> Result<()> {
        let request = self.writer().put_object().bucket(&self.name).key(key).body(body.into().into());
        request.send().await.map(drop).map_err(|error| failure(&format!("write {}", self.url(key)), &error))
    }

    /// Returns false, and writes nothing, if the object is there already.
    pub async fn put_new(&self, key: &str, body: impl Into<Bytes>) -> Result<bool> {
        match self
            .writer()
            .put_object()
            .bucket(&self.name)
            .key(key)
            .if_none_match("*")
            .body(body.into().into())
            .send()
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if error.code() == Some("PreconditionFailed") => Ok(false),
            Err(error) => Err(failure(&format!("write {}", self.url(key)), &error)),
        }
    }

    /// Returns false, and writes nothing, if the object has changed or gone since it was listed.
    pub async fn replace(&self, object: &Object, body: impl Into<Bytes>) -> Result<bool> {
        let request = self.writer().put_object().bucket(&self.name).key(&object.key).if_match(&object.etag);
        match request.body(body.into().into()).send().await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.code(), Some("NoSuchKey" | "PreconditionFailed")) => Ok(false),
            Err(error) => Err(failure(&format!("write {}", self.url(&object.key)), &error)),
        }
    }

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let doing = || format!("read {}", self.url(key));
        let object = match self.reader().get_object().bucket(&self.name).key(key).send().await {
            Ok(object) => object,
            Err(error) if error.code() == Some("NoSuchKey") => return Ok(None),
            Err(error) => return Err(failure(&doing(), &error)),
        };
        let body = object
            .body
            .collect()
            .await
            .map_err(|error| Kind::Transient.because(format!("could not {}: {error}", doing())))?;
        Ok(Some(body.into_bytes()))
    }

    /// Part of one version of an object, for a thread that may block.
    pub async fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        if range.is_empty() {
            return Ok(Box::new(std::io::empty()));
        }
        let request = self.reader().get_object().bucket(&self.name).key(&object.key).if_match(&object.etag);
        match request.range(format!("bytes={}-{}", range.start, range.end - 1)).send().await {
            Ok(found) => Ok(Box::new(SyncIoBridge::new(found.body.into_async_read()))),
            Err(error) if matches!(error.code(), Some("NoSuchKey" | "PreconditionFailed" | "InvalidRange")) => {
                Err(Kind::Superseded.because(format!("{} changed while it was being read", self.url(&object.key))))
            }
            Err(error) if error.code() == Some("InvalidObjectState") => Err(Kind::Source
                .because(format!("{} is in Glacier or another archive tier, and cannot be read", self.url(&object.key)))
                .remedy("Restore it with `aws s3api restore-object`, or move it out of the table's prefix")),
            Err(error) => Err(failure(&format!("read {}", self.url(&object.key)), &error)),
        }
    }

    pub async fn copy(&self, from: &str, to: &str) -> Result<()> {
        let source = format!("{}/{}", self.name, utf8_percent_encode(from, ENCODED_IN_SOURCE));
        let request = self.writer().copy_object().bucket(&self.name).key(to).copy_source(source);
        request.send().await.map(drop).map_err(|error| failure(&format!("copy {} to {to}", self.url(from)), &error))
    }

    pub async fn delete(&self, key: &str) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.name).key(key);
        request.send().await.map(drop).map_err(|error| failure(&format!("delete {}", self.url(key)), &error))
    }

    /// Deletes the keys under a prefix that sort before `end`.
    pub async fn delete_before(&self, prefix: &str, end: &str) -> Result<()> {
        self.delete_each(self.list(prefix).await?.into_iter().filter(|key| key.as_str() < end).collect()).await
    }

    pub async fn delete_each(&self, keys: Vec<String>) -> Result<()> {
        stream::iter(keys)
            .map(Ok)
            .try_for_each_concurrent(DELETES_AT_ONCE, |key| async move { self.delete(&key).await })
            .await
    }

    /// The keys under a prefix, in order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(self.objects(prefix, |_| true, usize::MAX).await?.into_iter().map(|file| file.object.key).collect())
    }

    /// The objects under a prefix that are wanted, each with the second of its writing. It stops soon after `limit`.
    pub async fn objects(
        &self,
        prefix: &str,
        mut is_wanted: impl FnMut(&Object) -> bool,
        limit: usize,
    ) -> Result<Vec<Listed>> {
        let mut pages = self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let mut objects = Vec::new();
        while objects.len() <= limit
            && let Some(page) =
                pages.try_next().await.map_err(|error| failure(&format!("list {}", self.url(prefix)), &error))?
        {
            self.requests.writes.fetch_add(1, Ordering::Relaxed);
            for found in page.contents.into_iter().flatten() {
                let file = listed(found).ok_or_else(|| {
                    Kind::Service.because(format!(
                        "S3 listed a file in {} without its key, ETag, size or time",
                        self.url(prefix)
                    ))
                })?;
                objects.extend(is_wanted(&file.object).then_some(file));
            }
        }
        Ok(objects)
    }

    pub async fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.get(key).await?.map(|json| stored::decode(&self.url(key), &json)).transpose()
    }

    /// The keys of the files that a manifest lists. Nothing if it is not there.
    pub async fn listed_in(&self, manifest: &str) -> Result<Option<Vec<String>>> {
        let Some(json) = self.get(manifest).await? else { return Ok(None) };
        let manifest: Manifest = serde_json::from_slice(&json)
            .map_err(|error| Kind::Service.because(format!("{} cannot be read: {error}", self.url(manifest))))?;
        let root = self.url("");
        Ok(Some(manifest.urls().map(|url| url.strip_prefix(&root).unwrap_or(url).to_owned()).collect()))
    }

    /// For a document that has to be there.
    pub async fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let gone = || {
            Kind::Service
                .because(format!("{} is gone", self.url(key)))
                .remedy(format!("{} starts this work afresh", command("resume")))
        };
        self.load(key).await?.ok_or_else(gone)
    }

    pub async fn store<T: Serialize>(&self, key: &str, document: &T) -> Result<()> {
        self.put(key, stored::encode(document)).await
    }

    /// Returns whichever document got there first.
    pub async fn store_once<T: Serialize + DeserializeOwned>(&self, key: &str, document: T) -> Result<T> {
        if self.put_new(key, stored::encode(&document)).await? { Ok(document) } else { self.require(key).await }
    }
}

fn listed(found: aws_sdk_s3::types::Object) -> Option<Listed> {
    let written = jiff::Timestamp::from_second(found.last_modified?.secs()).ok()?;
    Some(Listed { object: Object { key: found.key?, etag: found.e_tag?, size: found.size?.unsigned_abs() }, written })
}
