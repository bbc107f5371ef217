//! What the tests stand on: the shared stack, a project of one's own, and databases.

pub mod database;
pub mod lab;
#[path = "../../../crates/extract/tests/extract/mysql_server.rs"]
pub mod mysql_server;
pub mod site;

use std::io::Read;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use database::Database;
pub use lab::lab;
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

/// The text of a site's S3 objects, DynamoDB items, SQL, alerts and workflow payloads.
pub fn everything_stored(site: &str) -> String {
    let (lab, mut text) = (lab(), String::new());
    let sfn = aws_sdk_sfn::Client::new(&lab.config);
    block_on(async {
        for key in lab.bucket().list("").await.unwrap().iter().filter(|key| key.contains(&format!("/{site}"))) {
            let bytes = lab.bucket().get(key).await.unwrap().unwrap();
            let mut reader: Box<dyn Read> = if key.ends_with(".gz") {
                Box::new(flate2::read::GzDecoder::new(&bytes[..]))
            } else {
                Box::new(&bytes[..])
            };
            reader.read_to_string(&mut text).unwrap();
        }
        text += &format!("{:?}", lab.state().tables().await.unwrap());
        for run in lab.state().runs(site, 100).await.unwrap() {
            let outcomes = lab.state().outcomes(site, &run.run).await.unwrap();
            for execution in outcomes.values().map(|outcome| &outcome.holder).chain(&run.executions) {
                text +=
                    &format!("{:?}", sfn.get_execution_history().execution_arn(execution).send().await.unwrap().events);
            }
            text += &format!("{run:?} {outcomes:?} {:?}", lab::alerts("slack", &run.run));
        }
    });
    text + &lab.statements().concat()
}

impl mysql_server::MysqlServer {
    pub fn url(&self, database: &str) -> String {
        format!("mysql://{}:{}@127.0.0.1:{}/{database}", mysql_server::USER, mysql_server::PASSWORD, self.port)
    }
}
