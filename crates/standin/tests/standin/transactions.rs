//! Batches, locks and isolation.

use futures_util::future::join_all;
use serde_json::json;

use crate::harness::{Warehouse, assert_fails, query};

const TABLES: &[&str] = &["CREATE TABLE s.t (a INT NOT NULL)", "CREATE TABLE s.u (c VARCHAR(4))"];

#[tokio::test]
async fn a_batch_rolls_back_whole_unless_it_commits_each_statement() {
    let w = Warehouse::with(TABLES).await;
    let sqls = ["INSERT INTO s.t VALUES (1), (2)", "INSERT INTO s.t VALUES (NULL)", "INSERT INTO s.t VALUES (3)"];
    let ended = w.batch(&sqls).await;
    assert_fails(&ended, "Query #2 failed with ERROR: Cannot insert a NULL value into column a");
    assert_eq!(ended["SubStatements"][0]["ResultRows"], 2);
    assert_eq!(ended["SubStatements"][2]["Status"], "ABORTED");
    assert_eq!(w.rows("SELECT a FROM s.t").await, "");
    let submitted = w.submit(json!({ "Sqls": sqls, "ExecutionMode": "AUTO_COMMIT" })).await;
    assert_fails(&w.ended(&submitted).await, "Query #2");
    assert_eq!(w.rows("SELECT a FROM s.t ORDER BY a").await, "1; 2; 3");
}

#[tokio::test]
async fn truncate_commits_earlier_work() {
    let w = Warehouse::with(TABLES).await;
    let sqls = ["INSERT INTO s.t VALUES (1)", "TRUNCATE s.u", "INSERT INTO s.t VALUES (2)", "SELECT 1 / 0"];
    assert_fails(&w.batch(&sqls).await, "division by zero");
    assert_eq!(w.rows("SELECT a FROM s.t").await, "1");
}

#[tokio::test]
async fn some_statements_run_only_outside_a_transaction() {
    let w = Warehouse::with(TABLES).await;
    for sql in ["VACUUM s.t", "ALTER TABLE s.u ALTER COLUMN c TYPE VARCHAR(8)"] {
        assert_fails(&w.batch(&[sql]).await, "cannot run inside a transaction block");
        w.run_alone(sql).await;
    }
}

#[tokio::test]
async fn a_leading_lock_takes_no_snapshot_so_replays_commit_once() {
    let w = Warehouse::with(TABLES).await;
    query(&w.direct, "BEGIN; LOCK s.t").await;
    let sqls = ["LOCK s.t", "INSERT INTO s.t SELECT CASE WHEN (SELECT count(*) FROM s.t) = 0 THEN 1 END"];
    let submitted = join_all((0..8).map(|_| w.submit(json!({ "Sqls": sqls })))).await;
    w.until_blocked(8).await;
    query(&w.direct, "COMMIT").await;
    let ended = join_all(submitted.iter().map(|statement| w.ended(statement))).await;
    assert_eq!(ended.iter().filter(|ended| ended["Status"] == "FINISHED").count(), 1);
    assert_eq!(w.rows("SELECT count(*) FROM s.t").await, "1");
}

#[tokio::test]
async fn a_write_to_rows_changed_since_the_snapshot_is_error_1023() {
    let w = Warehouse::with(&[TABLES[0], "INSERT INTO s.t VALUES (1)"]).await;
    query(&w.direct, "BEGIN; UPDATE s.t SET a = 2").await;
    let submitted = w.submit(json!({ "Sql": "UPDATE s.t SET a = 3" })).await;
    w.until_blocked(1).await;
    query(&w.direct, "COMMIT").await;
    assert_fails(&w.ended(&submitted).await, "ERROR: 1023 DETAIL: Serializable isolation violation");
}
