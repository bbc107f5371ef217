//! The stack's one bucket.

use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::ProvideErrorMetadata;
use bytes::Bytes;
use nightshift_core::failure::{Kind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::failure;
use crate::stored;

#[derive(Clone)]
pub struct Bucket {
    client: Client,
    name: String,
}

impl Bucket {
    pub fn new(config: &SdkConfig, name: &str) -> Self {
        Self { client: Client::new(config), name: name.to_owned() }
    }

    /// Another bucket, through the same client.
    pub fn sibling(&self, name: &str) -> Self {
        Self { client: self.client.clone(), name: name.to_owned() }
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub async fn put(&self, key: &str, body: impl Into<Bytes>) -> Result<()> {
        let request = self.client.put_object().bucket(&self.name).key(key).body(body.into().into());
        request.send().await.map(drop).map_err(|error| failure(&format!("write {}", self.url(key)), &error))
    }

    /// Returns false, and writes nothing, if the object is there already.
    pub async fn put_new(&self, key: &str, body: impl Into<Bytes>) -> Result<bool> {
        match self
            .client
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

    pub async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let doing = || format!("read {}", self.url(key));
        let object = match self.client.get_object().bucket(&self.name).key(key).send().await {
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

    /// The keys under a prefix, in order.
    pub async fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let mut pages = self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let mut keys = Vec::new();
        while let Some(page) =
            pages.try_next().await.map_err(|error| failure(&format!("list {}", self.url(prefix)), &error))?
        {
            keys.extend(page.contents.into_iter().flatten().filter_map(|object| object.key));
        }
        Ok(keys)
    }

    pub async fn load<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.get(key).await?.map(|json| stored::decode(&self.url(key), &json)).transpose()
    }

    /// For a document that has to be there.
    pub async fn require<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        let gone =
            || Kind::Service.because(format!("{} is gone. `nightshift resume` starts this work afresh", self.url(key)));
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
