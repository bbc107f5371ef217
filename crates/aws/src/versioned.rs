//! JSON documents in DynamoDB, written under compare-and-swap.

use std::collections::HashMap;

use aws_config::SdkConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::ProvideErrorMetadata;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{AttributeValue, Put, TransactWriteItem};
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::run::history::HISTORY_KEPT;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::failure;
use crate::{back_off, stored};

const MAX_CONFLICTS: u32 = 12;

#[derive(Debug, Clone)]
pub struct Key {
    pub partition: String,
    pub sort: String,
    /// Whether DynamoDB deletes it once it has not changed for [`HISTORY_KEPT`].
    pub expires: bool,
}

/// A document as it was read. Revision 0 means that there was none.
pub struct Read<T> {
    key: Key,
    revision: u64,
    pub value: Option<T>,
}

pub struct Write {
    key: Key,
    revision: u64,
    json: String,
}

impl<T: Serialize> Read<T> {
    /// A write that holds only if the document is still as it was read.
    pub fn replace_with(&self, value: &T) -> Write {
        Write { key: self.key.clone(), revision: self.revision, json: stored::encode(value) }
    }
}

#[derive(Clone)]
pub struct Documents {
    client: Client,
    table: String,
}

type Item = HashMap<String, AttributeValue>;

impl Documents {
    pub fn new(config: &SdkConfig, table: &str) -> Self {
        Self { client: Client::new(config), table: table.to_owned() }
    }

    pub async fn read<T: DeserializeOwned>(&self, key: Key) -> Result<Read<T>> {
        let request =
            self.client.get_item().table_name(&self.table).set_key(Some(key_item(&key))).consistent_read(true);
        let found =
            request.send().await.map_err(|error| failure(&format!("read {} from DynamoDB", key.sort), &error))?;
        let Some(item) = found.item else { return Ok(Read { key, revision: 0, value: None }) };
        let revision = item.get("revision").and_then(|revision| revision.as_n().ok()?.parse().ok()).unwrap_or(0);
        Ok(Read { key, revision, value: Some(decode(&item)?.1) })
    }

    /// A partition's documents by sort key, from the last, up to `limit`.
    pub async fn list<T: DeserializeOwned>(&self, partition: &str, limit: usize) -> Result<Vec<(String, T)>> {
        self.gather(self.client.query().key_condition_expression("pk = :pk"), partition, limit).await
    }

    pub async fn list_with_prefix<T: DeserializeOwned>(
        &self,
        partition: &str,
        prefix: &str,
    ) -> Result<Vec<(String, T)>> {
        let query = self.client.query().key_condition_expression("pk = :pk AND begins_with(sk, :prefix)");
        let query = query.expression_attribute_values(":prefix", AttributeValue::S(prefix.to_owned()));
        self.gather(query, partition, usize::MAX).await
    }

    async fn gather<T: DeserializeOwned>(
        &self,
        query: QueryFluentBuilder,
        partition: &str,
        limit: usize,
    ) -> Result<Vec<(String, T)>> {
        let query = query.table_name(&self.table).consistent_read(true);
        let query =
            query.expression_attribute_values(":pk", AttributeValue::S(partition.to_owned())).scan_index_forward(false);
        let mut items = query.set_limit(i32::try_from(limit).ok()).into_paginator().items().send();
        let mut documents = Vec::new();
        while documents.len() < limit
            && let Some(item) =
                items.try_next().await.map_err(|error| failure(&format!("list {partition} in DynamoDB"), &error))?
        {
            documents.push(decode(&item)?);
        }
        Ok(documents)
    }

    /// Makes all of the writes or, if any document has changed since it was read, none.
    pub async fn write(&self, mut writes: Vec<Write>) -> Result<bool> {
        let doing = "write to DynamoDB";
        if writes.len() > 1 {
            let items = writes.into_iter().map(|write| Ok(TransactWriteItem::builder().put(self.put(write)?).build()));
            return match self
                .client
                .transact_write_items()
                .set_transact_items(Some(items.collect::<Result<_>>()?))
                .send()
                .await
            {
                Ok(_) => Ok(true),
                Err(error) if error.as_service_error().is_some_and(is_conflict) => Ok(false),
                Err(error) => Err(failure(doing, &error)),
            };
        }
        let Some(put) = writes.pop().map(|write| self.put(write)).transpose()? else { return Ok(true) };
        let request = self.client.put_item().table_name(put.table_name).set_item(Some(put.item));
        let request = request
            .set_condition_expression(put.condition_expression)
            .set_expression_attribute_values(put.expression_attribute_values);
        match request.send().await {
            Ok(_) => Ok(true),
            Err(error)
                if matches!(error.code(), Some("ConditionalCheckFailedException" | "TransactionConflictException")) =>
            {
                Ok(false)
            }
            Err(error) => Err(failure(doing, &error)),
        }
    }

    /// Applies `change` until it sticks. A lost reply looks like a conflict, so it may apply twice.
    pub async fn update<T, R>(&self, key: Key, change: impl Fn(&mut Option<T>) -> R) -> Result<R>
    where
        T: Serialize + DeserializeOwned + Clone + PartialEq,
    {
        for attempt in 0..MAX_CONFLICTS {
            let read = self.read::<T>(key.clone()).await?;
            let mut value = read.value.clone();
            let answer = change(&mut value);
            let write = value.filter(|value| read.value.as_ref() != Some(value)).map(|value| read.replace_with(&value));
            if self.write(write.into_iter().collect()).await? {
                return Ok(answer);
            }
            back_off(attempt).await;
        }
        Err(contended(&key))
    }

    /// As [`Documents::update`], for two documents that change together.
    pub async fn update_pair<A, B, R>(
        &self,
        keys: [Key; 2],
        defaults: (A, B),
        change: impl Fn(A, B) -> Result<(A, B, R)>,
    ) -> Result<R>
    where
        A: Serialize + DeserializeOwned + Clone + PartialEq,
        B: Serialize + DeserializeOwned + Clone + PartialEq,
    {
        for attempt in 0..MAX_CONFLICTS {
            // In this order: whoever sees a change in the first also sees its half in the second.
            let (first, second) = (self.read::<A>(keys[0].clone()).await?, self.read::<B>(keys[1].clone()).await?);
            let (old_a, old_b) =
                (first.value.as_ref().unwrap_or(&defaults.0), second.value.as_ref().unwrap_or(&defaults.1));
            let (a, b, answer) = change(old_a.clone(), old_b.clone())?;
            let writes =
                [(a != *old_a).then(|| first.replace_with(&a)), (b != *old_b).then(|| second.replace_with(&b))];
            if self.write(writes.into_iter().flatten().collect()).await? {
                return Ok(answer);
            }
            back_off(attempt).await;
        }
        Err(contended(&keys[0]))
    }

    fn put(&self, write: Write) -> Result<Put> {
        let number = |value: u64| AttributeValue::N(value.to_string());
        let mut item = key_item(&write.key);
        item.extend([("revision".into(), number(write.revision + 1)), ("body".into(), AttributeValue::S(write.json))]);
        let expiry = write.key.expires.then(|| (jiff::Timestamp::now() + HISTORY_KEPT).as_second().unsigned_abs());
        item.extend(expiry.map(|second| ("expires".into(), number(second))));
        let put = Put::builder().table_name(&self.table).set_item(Some(item));
        let put = match write.revision {
            0 => put.condition_expression("attribute_not_exists(pk)"),
            read => put.condition_expression("revision = :read").expression_attribute_values(":read", number(read)),
        };
        put.build().map_err(|error| Kind::Service.because(error))
    }
}

fn is_conflict(error: &TransactWriteItemsError) -> bool {
    let TransactWriteItemsError::TransactionCanceledException(cancelled) = error else { return false };
    // Any other reason is a conflict or throttling, and a fresh try is right for both.
    !cancelled.cancellation_reasons().iter().any(|reason| reason.code() == Some("ValidationError"))
}

fn contended(key: &Key) -> Failure {
    Kind::Transient.because(format!("could not write {} to DynamoDB: it kept changing", key.sort))
}

fn key_item(key: &Key) -> Item {
    HashMap::from([
        ("pk".into(), AttributeValue::S(key.partition.clone())),
        ("sk".into(), AttributeValue::S(key.sort.clone())),
    ])
}

fn decode<T: DeserializeOwned>(item: &Item) -> Result<(String, T)> {
    let text = |name: &str| item.get(name).and_then(|value| value.as_s().ok()).map_or("", String::as_str);
    let place = format!("the DynamoDB item {} / {}", text("pk"), text("sk"));
    Ok((text("sk").to_owned(), stored::decode(&place, text("body").as_bytes())?))
}
