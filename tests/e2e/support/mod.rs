//! What the tests stand on: the shared stack, a project of one's own, and databases.

pub mod browser;
pub mod database;
pub mod dump;
pub mod inbox;
pub mod lab;
#[path = "../../../crates/extract/tests/extract/mysql_server.rs"]
pub mod mysql_server;
#[path = "../../../crates/extract/tests/extract/postgres_server.rs"]
#[allow(dead_code, reason = "only the extractor's tests start a standby")]
pub mod postgres_server;
pub mod site;

use std::io::Read;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use database::Database;
pub use lab::lab;
use nightshift_aws::bucket::Bucket;
use nightshift_core::run::history::RunRecord;
pub use site::{Site, assert_has};

static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

pub fn block_on<F: Future>(future: F) -> F::Output {
    RUNTIME.block_on(Box::pin(future))
}

pub fn spawn<T: Send + 'static>(future: impl Future<Output = T> + Send + 'static) -> tokio::task::JoinHandle<T> {
    RUNTIME.spawn(future)
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(3);
    while !has_happened() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

fn decode(key: &str, bytes: &[u8]) -> String {
    let mut plain = Vec::new();
    if key.ends_with(".gz") {
        flate2::read::MultiGzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    }
    String::from_utf8_lossy(if key.ends_with(".gz") { &plain } else { bytes }).into_owned()
}

pub fn read_object(bucket: &Bucket, key: &str) -> String {
    decode(key, &block_on(bucket.get(key)).unwrap().unwrap())
}

/// The key and the text of each object under a prefix of the stack's bucket.
pub fn objects(prefix: &str) -> Vec<(String, String)> {
    let bucket = lab().bucket();
    block_on(bucket.list(prefix)).unwrap().into_iter().map(|key| (key.clone(), read_object(&bucket, &key))).collect()
}

/// Of the project's runs, and of their tables.
pub fn execution_histories(project: &str) -> String {
    let state = lab().state();
    let executions = |record: RunRecord| {
        let outcomes = block_on(state.outcomes(project, &record.run)).unwrap();
        record.executions.into_iter().chain(outcomes.into_values().map(|outcome| outcome.holder))
    };
    // The SDK hides inputs and outputs when it prints an event.
    let history = |arn: String| {
        let (mut request, mut text) = (serde_json::json!({ "executionArn": arn }), String::new());
        loop {
            let page = lab().emulator("states", "AWSStepFunctions.GetExecutionHistory", &request);
            text += &page.to_string();
            let Some(token) = page.get("nextToken").filter(|token| token.is_string()) else { return text };
            request["nextToken"] = token.clone();
        }
    };
    block_on(state.runs(project, 100))
        .unwrap()
        .into_iter()
        .flat_map(executions)
        .filter(|arn| !arn.is_empty())
        .map(history)
        .collect()
}

/// The text of a site's S3 objects, DynamoDB items, SQL, alerts and workflow payloads, and all functions' logs.
pub fn everything_stored(site: &str) -> String {
    let (lab, mut text) = (lab(), String::new());
    block_on(async {
        for key in lab.bucket().list("").await.unwrap().iter().filter(|key| key.contains(&format!("/{site}"))) {
            text += &decode(key, &lab.bucket().get(key).await.unwrap().unwrap());
        }
        text += &format!("{:?}", lab.state().tables().await.unwrap());
        for run in lab.state().runs(site, 100).await.unwrap() {
            let outcomes = lab.state().outcomes(site, &run.run).await.unwrap();
            text += &format!("{run:?} {outcomes:?} {:?}", inbox::alerts("slack", &run.run));
        }
    });
    text + &execution_histories(site) + &lab.statements().concat() + &lab.function_logs().concat()
}

impl mysql_server::MysqlServer {
    /// A server at +09:00, and a session that has run `sql` in its database `app`.
    pub fn with_app(sql: &str) -> (Self, mysql_server::MysqlSession) {
        let server = Self::start(&["--default-time-zone=+09:00"], &[]);
        let mut session = mysql_server::MysqlSession::open(server.port, "mysql");
        session.run(&format!("CREATE DATABASE app; USE app; {sql}"));
        (server, session)
    }

    pub fn url(&self, database: &str) -> String {
        format!("mysql://{}:{}@127.0.0.1:{}/{database}", mysql_server::USER, mysql_server::PASSWORD, self.port)
    }
}
