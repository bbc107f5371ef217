//! One DynamoDB table in memory, with the conditions, limits and tokens of the calls that Nightshift makes.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Value, json};

const MAX_ITEM_BYTES: usize = 400 * 1024;

type Key = (String, String);

#[derive(Clone, Default)]
pub struct Dynamo {
    items: BTreeMap<Key, Value>,
    /// A transaction that is sent again under its token succeeds, and does nothing.
    tokens: HashSet<String>,
}

fn key_of(item: &Value) -> Key {
    ["pk", "sk"].map(|name| item[name]["S"].as_str().unwrap().to_owned()).into()
}

fn body_of(item: &Value) -> Value {
    serde_json::from_str(item["body"]["S"].as_str().unwrap()).unwrap()
}

impl Dynamo {
    /// A partition's documents by sort key.
    pub fn documents(&self, partition: &str) -> BTreeMap<String, Value> {
        let items = self.items.iter().filter(|((pk, _), _)| pk == partition);
        items.map(|((_, sk), item)| (sk.clone(), body_of(item)["data"].take())).collect()
    }

    pub fn text(&self) -> String {
        self.items.values().map(Value::to_string).collect()
    }

    pub fn edit(&mut self, partition: &str, change: impl Fn(&mut Value)) {
        for (_, item) in self.items.iter_mut().filter(|((pk, _), _)| pk == partition) {
            let mut body = body_of(item);
            change(&mut body["data"]);
            item["body"]["S"] = body.to_string().into();
        }
    }

    pub fn answer(&mut self, operation: &str, request: &Value) -> Result<Value, Value> {
        match operation {
            "GetItem" => {
                assert_eq!(request["ConsistentRead"], true, "a read may be stale unless it is consistent");
                Ok(self.items.get(&key_of(&request["Key"])).map_or(json!({}), |item| json!({ "Item": item })))
            }
            "Query" => Ok(self.query(request)),
            "PutItem" if !self.may_put(request)? => Err(json!({ "__type": "ConditionalCheckFailedException" })),
            "PutItem" => {
                self.items.insert(key_of(&request["Item"]), request["Item"].clone());
                Ok(json!({}))
            }
            "TransactWriteItems" => self.transact(request),
            other => panic!("the DynamoDB in memory does not know {other}"),
        }
    }

    fn query(&self, request: &Value) -> Value {
        let value = |name: &str| request["ExpressionAttributeValues"][name]["S"].as_str().unwrap();
        let prefix = match request["KeyConditionExpression"].as_str().unwrap() {
            "pk = :pk" => "",
            "pk = :pk AND begins_with(sk, :prefix)" => value(":prefix"),
            other => panic!("the DynamoDB in memory does not know {other}"),
        };
        let mut items: Vec<_> =
            self.items.iter().filter(|((pk, sk), _)| pk == value(":pk") && sk.starts_with(prefix)).collect();
        if request["ScanIndexForward"] == false {
            items.reverse();
        }
        if let Some(start) = request.get("ExclusiveStartKey").map(key_of) {
            items.drain(..=items.iter().position(|(key, _)| **key == start).unwrap());
        }
        let limit = request["Limit"].as_u64().map_or(usize::MAX, |limit| limit.try_into().unwrap());
        let page: Vec<_> = items.into_iter().take(limit).map(|(_, item)| item).collect();
        let mut answer = json!({ "Items": page, "Count": page.len() });
        if let Some(last) = page.last().filter(|_| page.len() == limit) {
            answer["LastEvaluatedKey"] = json!({ "pk": last["pk"], "sk": last["sk"] });
        }
        answer
    }

    fn transact(&mut self, request: &Value) -> Result<Value, Value> {
        let token = request["ClientRequestToken"].as_str().unwrap();
        if self.tokens.contains(token) {
            return Ok(json!({}));
        }
        let puts: Vec<_> = request["TransactItems"].as_array().unwrap().iter().map(|write| &write["Put"]).collect();
        let allowed = puts.iter().map(|put| self.may_put(put)).collect::<Result<Vec<_>, _>>()?;
        if allowed.contains(&false) {
            let reason = |&is_allowed| json!({ "Code": if is_allowed { "None" } else { "ConditionalCheckFailed" } });
            let reasons: Vec<_> = allowed.iter().map(reason).collect();
            return Err(json!({ "__type": "TransactionCanceledException", "CancellationReasons": reasons }));
        }
        self.items.extend(puts.iter().map(|put| (key_of(&put["Item"]), put["Item"].clone())));
        self.tokens.insert(token.to_owned());
        Ok(json!({}))
    }

    fn may_put(&self, put: &Value) -> Result<bool, Value> {
        if put["Item"]["body"]["S"].as_str().unwrap().len() > MAX_ITEM_BYTES {
            let message = "Item size has exceeded the maximum allowed size";
            return Err(json!({ "__type": "ValidationException", "message": message }));
        }
        let stored = self.items.get(&key_of(&put["Item"]));
        Ok(match put["ConditionExpression"].as_str() {
            None => true,
            Some("attribute_not_exists(pk)") => stored.is_none(),
            Some("revision = :read") => {
                stored.is_some_and(|item| item["revision"] == put["ExpressionAttributeValues"][":read"])
            }
            Some(other) => panic!("the DynamoDB in memory does not know the condition {other}"),
        })
    }
}
