//! A stack with its sources and its warehouse, for one test. Every call blocks.
//!
//! The steps, their SQL, the stand-in and the databases are real. The rest of AWS is in memory. The
//! clock is the world's own, and stays in the past, as the sources' clocks are real.

mod backups;
mod cloud;
mod dynamo;
mod invoke;
mod lane;
mod link;
mod log;
#[path = "../../../crates/extract/tests/extract/mysql_server.rs"]
pub mod mysql_server;
#[path = "../../../crates/extract/tests/extract/postgres_server.rs"]
#[allow(dead_code, reason = "only the extractor's tests start a standby")]
pub mod postgres_server;
mod rows;
mod run;
mod s3;
mod wire;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

pub use backups::StateBackup;
use bytes::Bytes;
use invoke::Held;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
pub use lane::DROP_SLOTS;
use lane::Lane;
use nightshift_aws::warehouse::Target;
use nightshift_functions::{Services, Settings};
use nightshift_project::folder::Files;
pub use rows::Rows;
pub use run::Run;
use serde_json::{Value, json};
pub use wire::{Aim, Fault};
use wire::{SUBMISSIONS, Wire};

pub const START: &str = "2024-03-01T02:00:00Z";
pub const HASH_KEY: &str = "the first hash key";
const BUCKET: &str = "bucket";
const DEFAULT_PROJECT: (&str, &str) = ("nightshift.yaml", "version: 1\nname: shop");

/// Names are never used twice, since the stand-in remembers client tokens across worlds.
static NAMES: AtomicU64 = AtomicU64::new(0);

pub struct World {
    lane: Option<Lane>,
    services: Arc<Services>,
    project: RefCell<String>,
    held: RefCell<Vec<Held>>,
}

fn services(lane: &Lane, environment: &str) -> Arc<Services> {
    let settings = Settings {
        stack: format!("shop-{environment}"),
        environment: environment.into(),
        bucket: BUCKET.into(),
        state_table: format!("state-{}", NAMES.fetch_add(1, Ordering::Relaxed)),
        warehouse: Target {
            workgroup: Some("warehouse".into()),
            cluster: None,
            database: lane.warehouse_name(),
            secret_arn: "arn:aws:secretsmanager:us-east-1:000000000000:secret:warehouse".into(),
        },
        copy_role: "arn:aws:iam::000000000000:role/copy".into(),
        alert_topic: Some("arn:aws:sns:us-east-1:000000000000:alerts".into()),
        ..Settings::default()
    };
    Arc::new(Services::new(&Wire::new(&lane.cloud, &lane.link, None).config(), settings))
}

/// A source's `window`, in hours from when this process first asked. It goes by the real clock, as it limits real queries.
pub fn window(zone: &str, from: i64, until: i64) -> String {
    static ASKED: LazyLock<Timestamp> = LazyLock::new(Timestamp::now);
    let time =
        |hours| (*ASKED + jiff::SignedDuration::from_hours(hours)).in_tz(zone).unwrap().strftime("%H:%M").to_string();
    format!("{}-{}", time(from), time(until))
}

/// The input that `nightshift erase person VALUE` makes.
pub fn erasure(value: &str, tenant: Option<&str>) -> Value {
    let (key, is_distinctive) = (HASH_KEY.as_bytes(), nightshift_extract::erasure::is_distinctive(value));
    let tokens = nightshift_extract::erasure::Tokens::new(key).unwrap().of(value, tenant);
    let key = nightshift_core::identity::of_hash_key(key);
    json!({ "erase": { "kind": "person", "tokens": tokens, "key": key, "tenant": tenant, "is_distinctive": is_distinctive } })
}

impl World {
    pub fn new() -> Self {
        let lane = Lane::take();
        lane.cloud.lock().now = START.parse().unwrap();
        let services = services(&lane, "local");
        Self { lane: Some(lane), services, project: RefCell::new("shop".into()), held: RefCell::default() }
    }

    /// Leaves this stack for an empty one, which has the same sources and the same warehouse.
    pub fn move_to_environment(&mut self, environment: &str) {
        let now = self.now();
        *self.lane().cloud.lock() = cloud::Cloud { now, ..Default::default() };
        self.services = services(self.lane(), environment);
    }

    fn lane(&self) -> &Lane {
        self.lane.as_ref().unwrap()
    }

    /// Publishes these files alone. `nightshift.yaml` may be left out. Each source gets the URL of its kind.
    #[track_caller]
    pub fn publish(&self, files: &[(&str, &str)]) {
        self.try_publish(files).unwrap_or_else(|problems| panic!("{problems}"));
    }

    pub fn try_publish(&self, files: &[(&str, &str)]) -> Result<(), String> {
        let all = [DEFAULT_PROJECT].into_iter().chain(files.iter().copied());
        let all = Files::from_iter(all);
        let (project, lane) = (nightshift_project::parse(&all).map_err(|problems| problems.to_string())?, self.lane());
        lane.runtime.block_on(nightshift_aws::projects::publish(&self.services.bucket, &project, &all, None)).unwrap();
        self.project.replace(project.name.clone());
        lane.cloud.lock().secrets.entry(self.secret_id("_hash_key")).or_insert_with(|| HASH_KEY.into());
        for (path, text) in files {
            if let Some(source) = path.strip_prefix("sources/").and_then(|name| name.strip_suffix(".yaml")) {
                let is_mysql = ["type: mysql", "type: mariadb"].iter().any(|line| text.contains(line));
                self.set_secret(source, &if is_mysql { lane.mysql_url() } else { lane.postgres_url() });
            }
        }
        Ok(())
    }

    fn secret_id(&self, name: &str) -> String {
        format!("{}/{}/{name}", self.project.borrow(), self.services.settings.environment)
    }

    /// `name` is a source's.
    pub fn set_secret(&self, name: &str, value: &str) {
        self.lane().cloud.lock().secrets.insert(self.secret_id(name), value.into());
    }

    pub fn postgres_url(&self) -> String {
        self.lane().postgres_url()
    }

    pub fn mysql_url(&self) -> String {
        self.lane().mysql_url()
    }

    pub fn set_hash_key(&self, key: &str) {
        self.set_secret("_hash_key", key);
    }

    #[track_caller]
    pub fn postgres(&self, sql: &str) -> Rows {
        self.query(&self.lane().source, sql).unwrap_or_else(|error| panic!("{error}: {sql}"))
    }

    /// A line for each row, with tabs between its values.
    pub fn mysql(&self, sql: &str) -> Vec<String> {
        self.lane().mysql(sql)
    }

    /// Runs PostgreSQL's SQL behind the stand-in, as the warehouse user.
    #[track_caller]
    pub fn warehouse(&self, sql: &str) -> Rows {
        self.try_warehouse(sql).unwrap_or_else(|error| panic!("{error}: {sql}"))
    }

    /// Until the next world.
    pub fn take_warehouse_role(&self, role: &str) {
        self.lane().as_owner(&format!("DELETE FROM redshift.warehouse_roles WHERE name = '{role}'"));
    }

    pub fn try_warehouse(&self, sql: &str) -> Result<Rows, String> {
        self.query(&self.lane().warehouse, sql)
    }

    fn query(&self, client: &tokio_postgres::Client, sql: &str) -> Result<Rows, String> {
        let messages = self.lane().runtime.block_on(client.simple_query(sql));
        let explain = |error: tokio_postgres::Error| error.as_db_error().map_or(error.to_string(), ToString::to_string);
        messages.map(Rows::from_messages).map_err(explain)
    }

    /// Writes an object in the stack's bucket. That takes a second, so files have an order.
    pub fn put(&self, key: &str, body: impl AsRef<[u8]>) {
        let cloud = &mut *self.lane().cloud.lock();
        cloud.s3.put(&format!("{BUCKET}/{key}"), Bytes::copy_from_slice(body.as_ref()), cloud.now);
        cloud.now += SignedDuration::from_secs(1);
    }

    pub fn change_etag(&self, key: &str, salt: u32) {
        self.lane().cloud.lock().s3.change_etag(&format!("{BUCKET}/{key}"), salt);
    }

    pub fn move_to_glacier(&self, key: &str) {
        self.lane().cloud.lock().s3.move_to_glacier(&format!("{BUCKET}/{key}"));
    }

    pub fn delete(&self, key: &str) {
        self.lane().cloud.lock().s3.delete(&format!("{BUCKET}/{key}"));
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.lane().cloud.lock().s3.keys(BUCKET, prefix)
    }

    pub fn object(&self, key: &str) -> Option<Bytes> {
        self.lane().cloud.lock().s3.get(&format!("{BUCKET}/{key}"))
    }

    /// The rows of each standard CSV file under a prefix, by its key.
    pub fn csv_files(&self, prefix: &str) -> Vec<(String, Rows)> {
        let keys = self.keys(prefix).into_iter().filter(|key| key.ends_with(".gz"));
        keys.map(|key| (key.clone(), Rows::from_gzip(&self.object(&key).unwrap()))).collect()
    }

    /// What DynamoDB holds under one `pk`, such as `tables`.
    pub fn documents(&self, partition: &str) -> BTreeMap<String, Value> {
        self.lane().cloud.lock().dynamo.documents(partition)
    }

    pub fn alerts(&self) -> Vec<String> {
        self.lane().cloud.lock().alerts.clone()
    }

    pub fn events(&self) -> Vec<Value> {
        self.lane().cloud.lock().events.clone()
    }

    /// Every place that holds `text`: objects, items, alerts, events and the warehouse's tables.
    pub fn places_with(&self, text: &str) -> Vec<String> {
        let (text, mut places) = (text.to_lowercase(), Vec::new());
        let holds = |content: &str| content.to_lowercase().contains(&text);
        for key in self.keys("") {
            let (body, mut unzipped) = (self.object(&key).unwrap(), String::new());
            if key.ends_with(".gz") {
                flate2::read::MultiGzDecoder::new(&body[..]).read_to_string(&mut unzipped).unwrap();
            }
            places.extend(
                [&key, &unzipped, &*String::from_utf8_lossy(&body)].into_iter().any(holds).then(|| key.clone()),
            );
        }
        let items = self.lane().cloud.lock().dynamo.text();
        let others =
            [("DynamoDB", items), ("alerts", self.alerts().concat()), ("events", json!(self.events()).to_string())];
        places.extend(others.into_iter().filter(|(_, content)| holds(content)).map(|(place, _)| place.to_owned()));
        let tables = self.warehouse(&format!(
            "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname NOT IN ('pg_catalog', 'information_schema', 'redshift') \
             AND query_to_xml(format('SELECT * FROM %I.%I', schemaname, tablename), false, true, '')::text ILIKE '%{text}%' ORDER BY 1"
        ));
        places.into_iter().chain(tables.rows.into_iter().flatten().flatten()).collect()
    }

    /// Every call to AWS so far, such as `PutObject bucket/work/...` or `BatchExecuteStatement nightshift copy 0`.
    pub fn calls(&self) -> Vec<String> {
        self.lane().cloud.lock().calls.clone()
    }

    /// How many transactions have been sent to the Data API.
    pub fn submissions(&self) -> usize {
        self.calls().iter().filter(|call| SUBMISSIONS.iter().any(|operation| call.starts_with(operation))).count()
    }

    pub fn now(&self) -> Timestamp {
        self.lane().cloud.lock().now
    }

    /// `time` is such as `2024-11-03T05:30Z`.
    pub fn set_clock(&self, time: &str) {
        let cloud = &mut *self.lane().cloud.lock();
        cloud.now = time.parse().unwrap();
        cloud.s3.expire(BUCKET, cloud.now);
    }

    /// `span` is such as `1d` or `90m`.
    pub fn advance(&self, span: &str) {
        let later = &self.now().to_zoned(TimeZone::UTC) + span.parse::<Span>().unwrap();
        self.set_clock(&later.timestamp().to_string());
    }

    /// Starts an execution with this input, and runs no step yet. The next one starts a second later.
    pub fn start(&self, input: Value) -> Run<'_> {
        let run = Run::new(self, input);
        self.advance("1s");
        run
    }

    /// Runs an execution to its end. See [`Run::report`].
    pub fn run(&self, input: Value) -> Value {
        self.start(input).finish()
    }

    /// Goes on with the run that `report` is of.
    pub fn resume(&self, report: &Value) -> Value {
        self.run(json!({ "run": report["run"], "resume": true }))
    }

    fn begin_execution(&self) -> String {
        let number = NAMES.fetch_add(1, Ordering::Relaxed);
        let arn = format!("arn:aws:states:us-east-1:000000000000:execution:machine:{number}");
        self.lane().cloud.lock().executions.insert(arn.clone(), "RUNNING");
        arn
    }

    fn end_execution(&self, arn: &str, status: &'static str) {
        self.lane().cloud.lock().executions.insert(arn.to_owned(), status);
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A panic may have left the lane in any state, so it is not used again.
        if std::thread::panicking() {
            return std::mem::forget(self.lane.take());
        }
        for Held { invocation, .. } in self.held.take() {
            invocation.abort();
            self.lane().runtime.block_on(invocation).ok();
        }
        self.settle();
        self.lane.take().unwrap().give_back();
    }
}
