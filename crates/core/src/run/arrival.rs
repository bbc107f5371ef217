//! Reads S3's notifications, and finds the tables that a new file is for.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::name::TableName;
use crate::spec::files::FileSpec;
use crate::spec::project::Project;

/// A project's tables that load on arrival, published apart so that no event has to parse its SQL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watches {
    pub project: String,
    pub tables: Vec<(TableName, FileSpec)>,
}

impl Watches {
    pub fn of(project: &Project) -> Self {
        let watched = |spec: &crate::spec::load::LoadSpec| {
            let files = spec.kind.files().filter(|files| files.on_arrival && !project.is_paused(&spec.table))?;
            Some((spec.table.clone(), files.clone()))
        };
        Self { project: project.name.clone(), tables: project.loads.iter().filter_map(watched).collect() }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Arrival {
    pub bucket: String,
    pub key: String,
    pub etag: String,
}

impl Arrival {
    /// The new objects in a queue's message. S3's test event, like any stranger, has none.
    pub fn all_in(body: &str) -> Vec<Self> {
        let message: Value = serde_json::from_str(body).unwrap_or_default();
        let unwrapped = message["Message"].as_str().and_then(|inner| serde_json::from_str(inner).ok());
        let event: Value = unwrapped.unwrap_or(message);
        let arrival = |record: &Value| {
            record["eventName"].as_str().filter(|name| name.contains("ObjectCreated"))?;
            let (bucket, object) = (record["s3"]["bucket"]["name"].as_str()?, &record["s3"]["object"]);
            let key = percent_decode_str(&object["key"].as_str()?.replace('+', " ")).decode_utf8().ok()?.into_owned();
            Some(Self { bucket: bucket.to_owned(), key, etag: object["eTag"].as_str().unwrap_or_default().to_owned() })
        };
        event["Records"].as_array().into_iter().flatten().filter_map(arrival).collect()
    }
}

/// The latest run that arrivals started for a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summons {
    pub run: String,
    pub execution: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_are_decoded_and_other_messages_pass() {
        let record = |name| json!({"eventName": name, "s3": {"bucket": {"name": "b"}, "object": {"key": "a+b%2B%E6%97%A5", "eTag": "e"}}});
        let event = json!({"Records": [record("ObjectCreated:Put"), record("ObjectRemoved:Delete")]}).to_string();
        let expected = [Arrival { bucket: "b".into(), key: "a b+日".into(), etag: "e".into() }];
        assert_eq!(Arrival::all_in(&event), expected);
        assert_eq!(Arrival::all_in(&json!({"Type": "Notification", "Message": event}).to_string()), expected);
        for other in [r#"{"Event": "s3:TestEvent"}"#, r#"{"Records": [7]}"#, "hello", "[]"] {
            assert_eq!(Arrival::all_in(other), []);
        }
    }
}
