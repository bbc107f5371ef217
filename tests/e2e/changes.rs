//! The log and the moment, through the command and the state machines.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::postgres_server::{PASSWORD, PostgresServer};
use crate::support::site::{Printed, Started};
use crate::support::{Database, Site, assert_has};

const LEDGER: &str =
    "CREATE TABLE orders (id int PRIMARY KEY, total int); CREATE TABLE parts (id int PRIMARY KEY, amount int);
    CREATE USER etl PASSWORD 'secret'; GRANT SELECT ON orders, parts TO etl";

pub fn trials() -> Vec<Trial> {
    crate::trials![a_ledger_balances_from_setup_to_teardown, a_seeded_source_of_either_engine_goes_by_the_log]
}

fn sql_of(printed: &Printed) -> String {
    printed.json()["sql"].as_str().unwrap().to_owned()
}

/// What `doctor` finds wrong with the log.
fn complaints(site: &Site) -> String {
    let checks = site.call(&["doctor"]).json()["checks"].as_array().unwrap().clone();
    let about_log = checks.iter().map(ToString::to_string).filter(|check| check.contains(" log "));
    about_log.filter(|check| check.contains("\"fails\"")).collect()
}

fn a_ledger_balances_from_setup_to_teardown() {
    let server = PostgresServer::start(&[("wal_level", "logical")], &[]);
    let url = |user| format!("postgres://{user}:{PASSWORD}@127.0.0.1:{}/postgres", server.port);
    let mut site =
        Site::new("ledger", "", "orders: {changes: log}\nparts: {changes: log}\ncopy: {from: orders, mode: snapshot}");
    (site.source, site.source_url) = (Database::connect(&url("postgres")), url("etl"));
    site.source.run(LEDGER);
    site.write(
        "marts/gap.sql",
        "SELECT (SELECT SUM(total) FROM original.orders) - (SELECT SUM(amount) FROM original.parts) AS gap",
    );
    assert_has(&complaints(&site), "nightshift changes setup db");
    site.source.run(&sql_of(&site.succeeds(&["changes", "setup", "db"])));
    assert_eq!(complaints(&site), "");

    let (is_over, writer) = (AtomicBool::new(false), site.source.session());
    let nights = std::thread::scope(|scope| {
        scope.spawn(|| {
            for id in (1..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
                writer.run(&format!("INSERT INTO orders VALUES ({id}, {id}); INSERT INTO parts VALUES ({id}, {id})"));
                std::thread::sleep(Duration::from_millis(20));
            }
        });
        let night = || (site.call(&["run"]), site.query("SELECT gap FROM mart.gap"));
        let nights = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| [night(), night()]));
        is_over.store(true, Ordering::Relaxed);
        nights.unwrap()
    });
    for (night, gap) in nights {
        let moment = &night.exits(0).json()["moments"][0];
        let covered = |table| json!({ "table": table, "deletes": true, "unstamped_changes": true });
        assert_eq!(
            (gap.as_str(), &moment["tables"]),
            ("0", &json!([covered("original.orders"), covered("original.parts")]))
        );
        assert_eq!(
            moment["apart"],
            json!([{ "table": "original.copy", "reason": "a snapshot stays as it was taken" }])
        );
    }
    let last = site.succeeds(&["run"]);
    assert_eq!(last.table("original.orders")["warnings"], json!([]));
    assert_eq!([0, 1].map(|at| last.json()["sources"][at]["task"].clone()), ["log of db", "moment of db"]);
    site.assert_mirrors("orders");
    site.assert_tidy();
    let log = &site.succeeds(&["status"]).json()["logs"][0];
    assert!(log["source"] == "db" && log["held"]["bytes"].as_u64() > Some(0) && log["warnings"] == json!([]), "{log}");

    site.source.run("ALTER TABLE parts DROP CONSTRAINT parts_pkey; ALTER PUBLICATION nightshift_ledger_local_db SET TABLE orders WHERE (total > 0), parts");
    let harms = complaints(&site);
    ["parts has no primary key", "orders is published with a row filter"]
        .iter()
        .for_each(|harm| assert_has(&harms, harm));
    site.source.run(&sql_of(&site.succeeds(&["changes", "teardown", "db"])));
    let left = "UPDATE parts SET amount = 0; SELECT (SELECT count(*) FROM pg_replication_slots), (SELECT count(*) FROM pg_publication)";
    assert_eq!(site.source.text(left), "0|0");
}

fn a_seeded_source_of_either_engine_goes_by_the_log() {
    for engine in ["postgres", "mysql"] {
        let site = Site::new(&format!("logged_{engine}"), "", "");
        let succeeds = |arguments: &[&str]| {
            Started::new(&site.name, site.command(arguments).arg("--json").env_remove("NIGHTSHIFT_SOURCE_DB"))
                .wait()
                .exits(0)
        };
        let feed = |sql: &str| {
            site.write("fed.sql", sql);
            succeeds(&["local", "feed", "db", "fed.sql"]);
        };
        site.write("sources/db.yaml", &format!("type: {engine}\ntables:\n  bills: {{columns: all, changes: log}}"));
        site.write("seeds/db.sql", "CREATE TABLE bills (id int PRIMARY KEY); INSERT INTO bills VALUES (1), (2), (3);");
        feed(&sql_of(&succeeds(&["changes", "setup", "db"])));
        succeeds(&["run"]);
        feed("INSERT INTO bills VALUES (4); DELETE FROM bills WHERE id = 1;");
        assert_eq!(succeeds(&["run"]).changes("original.bills"), [1, 0, 1]);
        assert_eq!(succeeds(&["status"]).json()["logs"][0]["warnings"], json!([]));
        feed(&sql_of(&succeeds(&["changes", "teardown", "db"])));
    }
}
