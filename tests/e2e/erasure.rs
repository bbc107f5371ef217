//! After `erase`, the subject is only where the receipt says, in all that the stack holds.

use std::io::Read;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::{Site, assert_has, block_on, execution_histories, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![the_subject_is_only_where_the_receipt_says]
}

/// No other test on the stack has it.
const SUBJECT: &str = "erased.subject@example.com";

fn objects(site: &Site) -> Vec<(String, String)> {
    let bucket = lab().bucket();
    let read = |key: String| {
        let (body, mut text) = (block_on(bucket.get(&key)).unwrap()?, String::new());
        if flate2::read::MultiGzDecoder::new(&body[..]).read_to_string(&mut text).is_err() {
            text = String::from_utf8_lossy(&body).into_owned();
        }
        Some((bucket.url(&key).replace(&format!("{}_", site.name), ""), key + &text))
    };
    block_on(bucket.list("")).unwrap().into_iter().filter(|key| key.contains(&site.name)).filter_map(read).collect()
}

fn items() -> String {
    let (mut request, mut items) = (json!({ "TableName": lab().settings["NIGHTSHIFT_STATE_TABLE"] }), String::new());
    loop {
        let page = lab().emulator("dynamodb", "DynamoDB_20120810.Scan", &request);
        items += &page["Items"].to_string();
        let Some(last) = page.get("LastEvaluatedKey") else { return items };
        request["ExclusiveStartKey"] = last.clone();
    }
}

/// A shared stack has much of these, and no erasure changes them. So they are read once.
fn assert_never_recorded(site: &Site, texts: &[&str]) {
    let run = block_on(lab().state().runs(&site.name, 20)).unwrap().pop().unwrap().run;
    let records = [
        ("DynamoDB", items()),
        ("executions", execution_histories(&site.name)),
        ("logs", lab().function_logs().concat()),
        ("statements", lab().statements().concat()),
    ];
    for (place, content) in records {
        assert!(content.contains(&run), "{place} are not searched");
        texts.iter().for_each(|text| assert!(!content.contains(text), "{place} hold {text}"));
    }
}

/// Objects and tables.
fn places_with(site: &Site, text: &str) -> Vec<String> {
    let holding = objects(site).into_iter().filter(|(_, content)| content.contains(text));
    let mut places: Vec<_> = holding.map(|(place, _)| place).collect();
    let own = format!(
        "SELECT format('%I.%I', schemaname, tablename) FROM pg_tables WHERE schemaname || tablename LIKE '%{}%'",
        site.name
    );
    let holds = |table: &&str| {
        site.warehouse.text(&format!("SELECT count(*) FROM {table} AS whole WHERE whole::text LIKE '%{text}%'")) != "0"
    };
    places.extend(site.warehouse.text(&own).split(", ").filter(holds).map(str::to_owned));
    places
}

fn the_subject_is_only_where_the_receipt_says() {
    let site = Site::new(
        "erasure",
        &format!(
            "CREATE TABLE people (id int PRIMARY KEY, email text, born date, at timestamptz);
             INSERT INTO people SELECT 3 * who + age, email, '1971-02-03', now() - interval '100 days' * (age / 2)
             FROM (VALUES (0, '{SUBJECT}'), (1, 'other@example.com')) AS people (who, email), generate_series(0, 2) AS age"
        ),
        "",
    );
    let tables = |born| {
        site.tables(&format!(
            "people: {{cursor: at, lake: true, retain: {{column: at, keep: 30d}}, subject: {{person: email}}, columns: {{born: {born}, \"*\": keep}}}}\n\
             hashed: {{from: people, mode: snapshot, subject: {{person: email}}, columns: {{id: keep, email: hash}}}}"
        ))
    };
    tables("keep");
    site.write("marts/emails.sql", "SELECT DISTINCT email FROM original.people");
    site.write("marts/emails.yaml", "export: csv");
    site.succeeds(&["run"]);
    site.source.run("DELETE FROM people WHERE id IN (1, 4)");
    site.succeeds(&["run"]);
    site.succeeds(&["restore", "people", "--removed"]);
    let hash = site.query("SELECT DISTINCT email FROM original.hashed WHERE id = 0");
    let before = places_with(&site, SUBJECT);
    assert!(before.len() >= 9, "{before:?}");

    assert_has(&site.call(&["erase", "person", SUBJECT]).exits(2).stderr, "--yes");
    let counted = site.succeeds(&["erase", "person", SUBJECT, "--dry-run"]).json();
    assert_eq!(places_with(&site, SUBJECT), before);
    let receipt = site.succeeds(&["erase", "person", SUBJECT, "--yes"]).json();
    let count = |receipt: &Value, name: &str| {
        receipt["places"]
            .as_array()
            .unwrap()
            .iter()
            .find(|place| place["place"] == name)
            .map(|place| place["count"].clone())
    };
    for (table, rows) in [("original.people", 1), ("original.hashed", 5), ("original.people_restored", 1)] {
        assert_eq!(
            [count(&counted, table), count(&receipt, table)],
            [Some(rows.into()), Some(rows.into())],
            "{receipt:#}"
        );
    }
    assert_eq!(receipt["rebuilt"], json!(["mart.emails"]));
    let unreached = Vec::from_iter(
        receipt["unreached"]
            .as_array()
            .unwrap()
            .iter()
            .map(|entry| entry["place"].as_str().unwrap().replace("erasure_", "")),
    );
    let assert_as_said = || {
        let found = [places_with(&site, SUBJECT), places_with(&site, &hash)].concat();
        let is_listed = |place: &String| unreached.iter().any(|listed| place.starts_with(listed));
        assert!(found.len() == 1 && found.iter().all(is_listed), "{found:#?} and {receipt:#}");
    };
    assert_as_said();
    site.succeeds(&["run"]);
    site.succeeds(&["backfill", "--select", "people", "--from", "2020-01-01", "--to", "2040-01-01"]);
    site.succeeds(&["reload", "people"]);
    site.succeeds(&["restore", "people", "--from", "2020-01-01", "--to", "2040-01-01"]);
    assert_as_said();
    let ids = |table| site.query(&format!("SELECT string_agg(DISTINCT id::text, ' ') FROM original.{table}"));
    assert_eq!(["people", "people_restored", "hashed"].map(ids), ["3", "5", "3 4 5"]);

    tables("drop");
    assert_eq!(site.succeeds(&["purge", "people.born", "--yes"]).json()["column"], "people.born");
    assert_eq!(places_with(&site, "1971-02-03"), [""; 0]);
    assert_never_recorded(&site, &[SUBJECT, &hash, "1971-02-03"]);
    site.assert_tidy();
}
