//! The digests that release 1 stored are the ones that are worked out now.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use nightshift_core::identity;
use nightshift_core::run::payload::RunInput;
use nightshift_core::run::plan::{Plan, Work};
use nightshift_core::spec::derived::Body;
use nightshift_core::state::ledger;
use nightshift_core::state::table::TableState;
use nightshift_project::folder::Files;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn fixture(path: &str) -> String {
    std::fs::read_to_string(Path::new("../../tests/fixtures/release-1").join(path)).unwrap()
}

fn data<T: DeserializeOwned>(document: &Value) -> T {
    let stored: Value = serde_json::from_str(document.as_str().unwrap()).unwrap();
    assert_eq!(stored["format"], 1);
    serde_json::from_value(stored["data"].clone()).unwrap()
}

fn lines(path: &str) -> Vec<Value> {
    fixture(path).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn objects<T: DeserializeOwned>(is_meant: impl Fn(&str) -> bool) -> Vec<T> {
    let objects = lines("left/s3.jsonl");
    objects
        .iter()
        .filter(|object| is_meant(object["key"].as_str().unwrap()))
        .map(|object| data(&object["text"]))
        .collect()
}

fn states() -> BTreeMap<String, TableState> {
    let items = lines("left/dynamodb.jsonl");
    let tables = items.iter().filter(|item| item["pk"]["S"] == "tables");
    tables.map(|item| (item["sk"]["S"].as_str().unwrap().to_owned(), data(&item["body"]["S"]))).collect()
}

fn plan() -> Plan {
    let published: Vec<Files> = objects(|key| key.starts_with("projects/release1/") && !key.ends_with("current.json"));
    let project = nightshift_project::parse(published.last().unwrap()).unwrap();
    Plan::new(&project, &RunInput::default(), Timestamp::UNIX_EPOCH, Timestamp::UNIX_EPOCH).unwrap()
}

#[test]
fn every_task_has_its_old_fingerprint() {
    let fingerprints = |plan: &Plan| -> Vec<_> {
        plan.tasks.iter().map(|task| (task.subject.clone(), task.fingerprint.clone())).collect()
    };
    let old: Vec<Plan> = objects(|key| key.starts_with("work/plans/"));
    assert_eq!(fingerprints(&plan()), fingerprints(old.last().unwrap()));
}

#[test]
fn ledgers_journals_origins_and_stamps_are_found_again() {
    let (plan, states, warehouse) = (plan(), states(), fixture("left/warehouse.sql"));
    let mut checked = BTreeMap::new();
    for task in &plan.tasks {
        let state = &states[&task.table().to_string()];
        let mut check = |what, is_same: bool| {
            assert!(is_same, "{what} of {}", task.subject);
            *checked.entry(what).or_insert(0) += 1;
        };
        match &task.work {
            Work::Load(spec) => {
                check("ledger", warehouse.contains(ledger::table_for(&spec.table).name.as_str()));
                check("origin", state.loaded.as_ref().unwrap().origin == identity::of_origin(spec));
                state
                    .upkeep
                    .granted
                    .iter()
                    .for_each(|granted| check("grants", *granted == identity::of_grants(&spec.grants)));
            }
            Work::Derive(derivation) => {
                let roots =
                    derivation.roots.iter().map(|root| (root.clone(), states[&root.to_string()].clone())).collect();
                let (basis, built) = (derivation.basis(&roots).unwrap(), state.built.as_ref().unwrap());
                // The last night left some builds undone.
                if basis.is_settled && built.stamp.is_some() {
                    check("stamp", built.stamp == Some(basis.stamp));
                }
                if let (Body::Rollup(rollup), Some(rolled), Some(_)) =
                    (&derivation.spec.body, &built.rolled, &built.stamp)
                {
                    check("journal", rolled.journal == basis.feed.unwrap().journal.table);
                    check(
                        "rollup",
                        rolled.definition
                            == identity::of_rollup(rollup, &derivation.spec.layout, &derivation.spec.grants),
                    );
                }
            }
            Work::Export(export) => check("export", export.is_up_to_date(state)),
            _ => {}
        }
    }
    assert_eq!(
        checked.into_keys().collect::<Vec<_>>(),
        ["export", "grants", "journal", "ledger", "origin", "rollup", "stamp"]
    );
}

#[test]
fn an_unchanged_batch_has_its_old_digest() {
    let states = states();
    let read_digest = |table: &str| states[&format!("release1_original.r1_{table}")].read_digest.clone().unwrap();
    let rows = ["free,1,true\n", "team,10,true\n"].map(|line| identity::of_line(line.as_bytes()));
    assert_eq!(rows.into_iter().fold(0, u64::wrapping_add), read_digest("plans").rows);
    let keys = ["1", "3", "4", "5", "6", "7"].map(|id| identity::of_key_part(0, Some(id.as_bytes())));
    assert_eq!(keys.into_iter().fold(0, u64::wrapping_add), read_digest("customers").keys);
}
