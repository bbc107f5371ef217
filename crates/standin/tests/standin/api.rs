//! The Data API: its limits, tokens, pages and sessions.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::{Warehouse, assert_fails, query};

#[tokio::test]
async fn requests_beyond_the_limits_are_invalid() {
    let w = Warehouse::with(&[]).await;
    w.run(&["SELECT 1"; 40]).await;
    for body in [
        json!({ "Sqls": vec!["SELECT 1"; 41] }),
        json!({ "Sqls": [] }),
        json!({ "Sql": format!("SELECT '{}'", "x".repeat(200 << 10)) }),
        json!({ "Sql": "SELECT 1", "WaitTimeSeconds": 31 }),
        json!({ "Sql": "SELECT 1", "ClientToken": "x".repeat(65) }),
        json!({ "Sql": "SELECT 1", "DbUser": "etl" }),
        json!({ "Sql": "SELECT 1", "SessionKeepAliveSeconds": 5 }),
    ] {
        assert_eq!(w.submit(body).await["__type"], "ValidationException");
    }
    assert_eq!(w.call("ListTables", json!({})).await["__type"], "ValidationException");
    assert_eq!(w.ended(&json!({ "Id": uuid::Uuid::nil().to_string() })).await["__type"], "ResourceNotFoundException");
}

#[tokio::test]
async fn a_token_starts_work_once_and_it_is_logged_once() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT)"]).await;
    let sql = "INSERT INTO s.t\nVALUES (1) -- once";
    let body = json!({ "Sql": sql, "ClientToken": "k", "WaitTimeSeconds": 30 });
    let replies = join_all((0..16).map(|_| w.submit(body.clone()))).await;
    assert!(replies.iter().all(|reply| reply["Id"] == replies[0]["Id"] && reply["Status"] == "FINISHED"));
    let log = std::fs::read_to_string(w.log_path()).unwrap();
    let logged: Vec<Value> = log.lines().skip(2).map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(logged, [json!({ "database": w.database, "sql": sql })]);
    assert_eq!(w.rows("SELECT count(*) FROM s.t").await, "1");
}

#[tokio::test]
async fn results_are_typed_and_paged() {
    let w = Warehouse::with(&[]).await;
    query(&w.direct, "CREATE TABLE t AS SELECT generate_series(1, 2001) AS n; GRANT SELECT ON t TO PUBLIC").await;
    let ended = w.run(&["SELECT n, 1.5::decimal(4,2) AS d, 0.5::float8, true, 'x', NULL FROM t ORDER BY n"]).await;
    assert_eq!(w.call("GetStatementResult", json!({ "Id": ended["Id"] })).await["__type"], "ValidationException");
    let mut request = json!({ "Id": format!("{}:1", ended["Id"].as_str().unwrap()) });
    for (first, length) in [(1, 1000), (1001, 1000), (2001, 1)] {
        let page = w.call("GetStatementResult", request.clone()).await;
        assert_eq!(page["Records"].as_array().unwrap().len(), length);
        assert_eq!(
            page["Records"][0],
            json!([
                { "longValue": first }, { "stringValue": "1.50" }, { "doubleValue": 0.5 },
                { "booleanValue": true }, { "stringValue": "x" }, { "isNull": true },
            ])
        );
        let decimal = &page["ColumnMetadata"][1];
        assert_eq!(
            json!([decimal["name"], decimal["typeName"], decimal["precision"], decimal["scale"]]),
            json!(["d", "numeric", 4, 2])
        );
        request["NextToken"] = page["NextToken"].clone();
    }
    assert!(request["NextToken"].is_null());
    w.refuses(&[("SELECT repeat('x', 40000), repeat('y', 40000)", "64 KB")]).await;
}

#[tokio::test]
async fn a_waiting_statement_can_be_cancelled() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT)", "CREATE TABLE s.gate (a INT)"]).await;
    query(&w.direct, "BEGIN; LOCK s.gate").await;
    let sqls = ["INSERT INTO s.t VALUES (1)", "LOCK s.gate"];
    let submitted = w.submit(json!({ "Sqls": sqls, "WaitTimeSeconds": 1 })).await;
    w.until_blocked(1).await;
    let id = json!({ "Id": submitted["Id"] });
    let running = w.call("DescribeStatement", id.clone()).await;
    assert_eq!(running["Status"], "STARTED");
    assert_eq!(running["SubStatements"][0]["Status"], "FINISHED");
    assert_eq!(w.call("CancelStatement", id.clone()).await["Status"], true);
    assert_eq!(w.ended(&submitted).await["Status"], "ABORTED");
    assert_eq!(w.call("CancelStatement", id).await["__type"], "ValidationException");
    assert_eq!(w.rows("SELECT count(*) FROM s.t").await, "0");
}

#[tokio::test]
async fn five_hundred_statements_queue_and_one_more_is_refused() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT)"]).await;
    query(&w.direct, "BEGIN; LOCK s.t").await;
    let insert = json!({ "Sql": "INSERT INTO s.t VALUES (1)" });
    let mut submitted = Vec::new();
    for _ in 0..500 {
        submitted.push(w.submit(insert.clone()).await);
    }
    assert_eq!(w.submit(insert).await["__type"], "ActiveStatementsExceededException");
    query(&w.direct, "COMMIT").await;
    for statement in &submitted {
        assert_eq!(w.ended(statement).await["Status"], "FINISHED");
    }
    assert_eq!(w.rows("SELECT count(*) FROM s.t").await, "500");
}

#[tokio::test]
async fn each_request_has_a_clean_session_as_an_ordinary_user() {
    let w = Warehouse::with(&["CREATE TEMP TABLE scratch (a INT)", "SET timezone TO 'Asia/Tokyo'"]).await;
    query(&w.direct, "CREATE TABLE private (a int)").await;
    for _ in 0..3 {
        assert_fails(&w.execute("SELECT * FROM scratch").await, "ERROR: relation \"scratch\" does not exist");
        assert_eq!(w.rows("SELECT current_user, current_setting('timezone')").await, "nightshift|UTC");
    }
    w.refuses(&[("SELECT * FROM private", "permission denied")]).await;
    let end_sessions = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity \
                        WHERE datname = current_database() AND usename = 'nightshift'";
    query(&w.direct, end_sessions).await;
    assert_eq!(w.rows("SELECT 1").await, "1");
}
