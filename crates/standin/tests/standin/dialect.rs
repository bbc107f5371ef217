//! Statements with the answers that AWS's guide gives for them. The answers are model-labelled.

use std::{env, fs};

use serde_json::Value;

use crate::harness::Warehouse;

/// `@` stands for a schema.
const OWN_CASES: &str = include_str!("../../../cli/src/probes/dialect.jsonl");

/// What is wrong with the answer to a case, if anything is.
async fn disagreement(w: &Warehouse, case: &Value) -> Option<String> {
    for sql in case["setup"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        if let Some(error) = w.execute(sql).await["Error"].as_str() {
            return Some(format!("its setup is refused: {error}"));
        }
    }
    let (ended, expected) = (w.execute(case["sql"].as_str().unwrap()).await, case["expect"].as_str().unwrap_or("NULL"));
    if let Some(error) = ended["Error"].as_str() {
        return (expected != "error" || error.contains("Only the stand-in")).then(|| format!("is refused: {error}"));
    }
    let found = w.result(&ended).await;
    let is_float =
        w.call("GetStatementResult", serde_json::json!({ "Id": ended["Id"] })).await["Records"][0][0]["doubleValue"]
            .is_f64();
    let agrees = found == expected || (is_float && found.parse::<f64>().ok() == expected.parse().ok());
    (!agrees).then(|| format!("gives {found}, not {expected}"))
}

async fn assert_agrees(w: &Warehouse, cases: &str) {
    let (mut count, mut wrong) = (0, Vec::new());
    for case in cases.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        count += 1;
        wrong.extend(
            disagreement(w, &case).await.map(|why| format!("{count}: {}\n    {why}", case["sql"].as_str().unwrap())),
        );
    }
    assert!(count > 0 && wrong.is_empty(), "{} of {count} disagree:\n{}", wrong.len(), wrong.join("\n"));
}

#[tokio::test]
async fn the_statements_of_doctor_have_their_answers() {
    assert_agrees(&Warehouse::with(&[]).await, &OWN_CASES.replace("@.", "s.")).await;
}

/// `NIGHTSHIFT_SQL_CASES` names another file of cases.
#[tokio::test]
#[ignore = "it needs the sample data"]
async fn the_sample_statements_have_their_answers() {
    let folder = format!("{}/redshift-sql", env::var("NIGHTSHIFT_TEST_DATA").unwrap());
    let tables = fs::read_to_string(format!("{folder}/sample.sql")).unwrap();
    let w = Warehouse::with(&tables.trim().split_terminator(';').collect::<Vec<_>>()).await;
    let cases = env::var("NIGHTSHIFT_SQL_CASES").unwrap_or(format!("{folder}/cases.jsonl"));
    assert_agrees(&w, &fs::read_to_string(cases).unwrap()).await;
}
