//! One PostgreSQL server for the whole binary, and a database and a stand-in for each test.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use nightshift_standin::{Config, ObjectStore, create_database, serve};
use postgres_server::{PASSWORD, PostgresServer};
use serde_json::{Value, json};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

pub const ROLE: &str = "arn:aws:iam::000000000000:role/copy";
pub const CLASS: &str = "pg_catalog.pg_class AS c JOIN pg_catalog.pg_namespace AS n ON n.oid = c.relnamespace";

#[path = "../../../extract/tests/extract/postgres_server.rs"]
#[expect(dead_code, reason = "these tests need no standby")]
mod postgres_server;

static POSTGRES: LazyLock<PostgresServer> = LazyLock::new(|| PostgresServer::start(&[], &[]));

pub fn postgres_url(database: &str) -> String {
    url_as("postgres", PASSWORD, database)
}

pub fn url_as(user: &str, password: &str, database: &str) -> String {
    format!("postgres://{user}:{password}@127.0.0.1:{}/{database}", POSTGRES.port)
}

pub async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// Rows as `a|b`, joined by `; `.
pub async fn query(client: &Client, sql: &str) -> String {
    let messages = client.simple_query(sql).await.unwrap();
    let rows = messages.iter().filter_map(|message| {
        let SimpleQueryMessage::Row(row) = message else {
            return None;
        };
        Some((0..row.len()).map(|index| row.get(index).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
    });
    rows.collect::<Vec<_>>().join("; ")
}

/// The bucket `b`, which only [`ROLE`] may read or write.
#[derive(Default)]
struct Bucket(Mutex<BTreeMap<String, Bytes>>);

impl ObjectStore for Bucket {
    fn get<'a>(&'a self, role: &'a str, bucket: &'a str, key: &'a str) -> BoxFuture<'a, Result<Option<Bytes>, String>> {
        let object = self.0.lock().unwrap().get(key).cloned();
        Box::pin(async move { if (role, bucket) == (ROLE, "b") { Ok(object) } else { Err("Access Denied".into()) } })
    }

    fn list<'a>(
        &'a self,
        role: &'a str,
        bucket: &'a str,
        prefix: &'a str,
    ) -> BoxFuture<'a, Result<Vec<String>, String>> {
        let keys = self.0.lock().unwrap().keys().filter(|key| key.starts_with(prefix)).cloned().collect();
        Box::pin(async move { if (role, bucket) == (ROLE, "b") { Ok(keys) } else { Err("Access Denied".into()) } })
    }

    fn put<'a>(
        &'a self,
        role: &'a str,
        bucket: &'a str,
        key: &'a str,
        body: Bytes,
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            if (role, bucket) != (ROLE, "b") {
                return Err("Access Denied".into());
            }
            self.0.lock().unwrap().insert(key.into(), body);
            Ok(())
        })
    }
}

pub struct Warehouse {
    pub database: String,
    pub endpoint: String,
    pub http: reqwest::Client,
    /// A superuser's own connection.
    pub direct: Client,
    bucket: Arc<Bucket>,
    dir: tempfile::TempDir,
}

impl Warehouse {
    /// A new database with the schema `s`, after running `setup` in it.
    pub async fn with(setup: &[&str]) -> Self {
        let database = format!("db_{}", uuid::Uuid::new_v4().simple());
        create_database(&postgres_url("postgres"), &database).await.unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let warehouse = Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
            direct: connect(&postgres_url(&database)).await,
            database,
            bucket: Arc::default(),
            dir: tempfile::tempdir().unwrap(),
        };
        let config = Config {
            postgres_url: postgres_url("postgres"),
            objects: warehouse.bucket.clone(),
            passphrase: String::new(),
            statement_log: Some(warehouse.log_path()),
        };
        tokio::spawn(serve(listener, config));
        warehouse.run(&[&["CREATE SCHEMA IF NOT EXISTS s"], setup].concat()).await;
        warehouse
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.path().join("statements.jsonl")
    }

    pub fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        self.bucket.0.lock().unwrap().insert(key.into(), bytes.into().into());
    }

    /// The objects under `prefix`, by the rest of their keys.
    pub fn objects(&self, prefix: &str) -> BTreeMap<String, Bytes> {
        let all = self.bucket.0.lock().unwrap();
        all.iter().filter_map(|(key, body)| Some((key.strip_prefix(prefix)?.into(), body.clone()))).collect()
    }

    pub async fn call(&self, operation: &str, body: Value) -> Value {
        let request = self.http.post(&self.endpoint).header("x-amz-target", format!("RedshiftData.{operation}"));
        request.json(&body).send().await.unwrap().json().await.unwrap()
    }

    /// Submits `Sql` or `Sqls` to this database.
    pub async fn submit(&self, mut body: Value) -> Value {
        let operation = if body["Sql"].is_null() { "BatchExecuteStatement" } else { "ExecuteStatement" };
        body["Database"] = json!(self.database);
        body["WorkgroupName"] = json!("local");
        self.call(operation, body).await
    }

    pub async fn ended(&self, submitted: &Value) -> Value {
        self.call("DescribeStatement", json!({ "Id": submitted["Id"], "WaitTimeSeconds": 30 })).await
    }

    pub async fn execute(&self, sql: &str) -> Value {
        self.ended(&self.submit(json!({ "Sql": sql })).await).await
    }

    pub async fn batch(&self, sqls: &[&str]) -> Value {
        self.ended(&self.submit(json!({ "Sqls": sqls })).await).await
    }

    /// A batch that must succeed.
    pub async fn run(&self, sqls: &[&str]) -> Value {
        let ended = self.batch(sqls).await;
        assert_eq!(ended["Status"], "FINISHED", "{sqls:?}: {}", ended["Error"]);
        ended
    }

    /// A statement that must succeed, outside any transaction.
    pub async fn run_alone(&self, sql: &str) -> Value {
        let ended = self.execute(sql).await;
        assert_eq!(ended["Status"], "FINISHED", "{sql}: {}", ended["Error"]);
        ended
    }

    /// Rows as `a|b`, joined by `; `.
    pub async fn rows(&self, sql: &str) -> String {
        self.result(&self.run_alone(sql).await).await
    }

    pub async fn result(&self, statement: &Value) -> String {
        let text = |field: &Value| match field.as_object().unwrap().iter().next().unwrap() {
            (kind, _) if kind == "isNull" => "NULL".into(),
            (_, Value::String(text)) => text.clone(),
            (_, other) => other.to_string(),
        };
        let row = |row: &Value| row.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join("|");
        let result = self.call("GetStatementResult", json!({ "Id": statement["Id"] })).await;
        result["Records"].as_array().unwrap().iter().map(row).collect::<Vec<_>>().join("; ")
    }

    /// Checks that each statement fails with an error that contains its text.
    pub async fn refuses(&self, cases: &[(&str, &str)]) {
        for (sql, expected) in cases {
            assert_fails(&self.execute(sql).await, expected);
        }
    }

    /// Waits until `count` statements are blocked on a lock.
    pub async fn until_blocked(&self, count: usize) {
        let sql = "SELECT pg_stat_clear_snapshot(); SELECT count(*) FROM pg_stat_activity \
                   WHERE datname = current_database() AND wait_event_type = 'Lock'";
        for _ in 0..3000 {
            if query(&self.direct, sql).await == format!("; {count}") {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        panic!("{count} statements never blocked");
    }
}

#[track_caller]
pub fn assert_fails(ended: &Value, expected: &str) {
    assert_eq!(ended["Status"], "FAILED", "{ended}");
    assert!(ended["Error"].as_str().unwrap().contains(expected), "wanted {expected:?}: {ended}");
}
