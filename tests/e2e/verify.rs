//! `verify` and `verify --repair`.

use libtest_mimic::Trial;

use crate::support::mysql_server::MysqlServer;
use crate::support::site::Printed;
use crate::support::{Site, assert_has};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        three_faults_are_named_and_mended_by_their_ranges,
        changes_that_are_not_yet_due_are_no_difference,
        tables_of_every_kind_of_key_are_verified_and_repaired,
        a_mysql_table_is_verified_and_repaired,
    ]
}

/// `changed 7, extra 9`, with each row's key.
fn named(printed: &Printed, table: &str) -> String {
    let rows = printed.table(table)["findings"]["rows"].as_array().unwrap().clone();
    let name = |row: &serde_json::Value| {
        let key: Vec<_> = row["key"].as_object().unwrap().values().map(|value| value.as_str().unwrap()).collect();
        format!("{} {}", row["difference"].as_str().unwrap(), key.join("/"))
    };
    rows.iter().map(name).collect::<Vec<_>>().join(", ")
}

fn three_faults_are_named_and_mended_by_their_ranges() {
    find_three_faults("verified", 20_000);
}

/// All rows have one stamp, so that all lie within the lookback and only their values can tell.
pub fn find_three_faults(name: &str, rows: u64) {
    let site = Site::new(
        name,
        &format!(
            "CREATE TABLE t (id bigint PRIMARY KEY, email text, price numeric(9,2), updated_at timestamptz NOT NULL);
             INSERT INTO t SELECT n, n || '@example.com', n / 100.0, '2026-01-01Z' FROM generate_series(1, {rows}) n; ANALYZE t"
        ),
        &format!("t: {{cursor: updated_at, slice_rows: {}, columns: {{email: hash, \"*\": keep}}}}", rows / 2),
    );
    site.write("marts/total.sql", "SELECT SUM(price) AS total FROM original.t");
    site.succeeds(&["run"]);
    site.source.run("UPDATE t SET email = 'moved' WHERE id = 777; DELETE FROM t WHERE id = 12345");
    site.query("UPDATE original.t SET price = price + 0.01 WHERE id = 19999");

    let found = site.fails(&["verify"]);
    assert_eq!(named(&found, "original.t"), "changed 777, extra 12345, changed 19999");
    assert_eq!(found.table("original.t")["findings"]["compared"], rows - 1);
    assert_eq!(site.query("SELECT count(*) FROM original.t"), rows.to_string());

    let repaired = site.succeeds(&["verify", "--repair"]);
    let loaded = repaired.table("original.t")["extracted"].as_u64().unwrap();
    println!("of {rows} rows, the repair loaded {loaded}");
    assert!(loaded < rows / 20);
    assert_eq!(repaired.changes("original.t"), [0, 2, 1]);
    assert_eq!(site.query("SELECT total FROM mart.total"), site.source.text("SELECT sum(price) FROM t"));
    assert_eq!(site.succeeds(&["verify", "t"]).table("original.t")["extracted"], 0);
    site.assert_tidy();
}

fn changes_that_are_not_yet_due_are_no_difference() {
    let site = Site::with_orders("undue", 2000);
    assert_has(&site.fails(&["verify"]).reason("original.orders"), "nightshift run --select original.orders");
    site.succeeds(&["run"]);
    site.source
        .run("UPDATE orders SET note = 'new', updated_at = now() WHERE id % 50 = 0; INSERT INTO orders VALUES (9000)");
    let table = site.succeeds(&["verify"]).table("original.orders");
    assert_eq!((&table["findings"]["not_yet_due"], &table["extracted"]), (&41.into(), &41.into()));
    // The watermark has stayed, so the night still loads them.
    assert_eq!(site.succeeds(&["run"]).changes("original.orders"), [1, 40, 0]);
}

fn tables_of_every_kind_of_key_are_verified_and_repaired() {
    let site = Site::new(
        "keyed",
        "CREATE TABLE t (shop text, line int, note text, at timestamp, PRIMARY KEY (shop, line));
         INSERT INTO t SELECT 'shop' || n % 7, n, 'a', '2026-01-01'::timestamp + n * interval '1 hour' FROM generate_series(1, 300) n",
        "pair: {from: t, cursor: at}
         marked: {from: t, cursor: at, deletes: mark}
         whole: {from: t, mode: replace, key: []}
         log: {from: t, mode: append, key: [], cursor: at}
         past: {from: t, mode: snapshot}",
    );
    site.succeeds(&["run"]);
    site.source.run("DELETE FROM t WHERE line = 3; INSERT INTO t VALUES ('old', 1, 'a', '2020-01-01'); UPDATE t SET note = 'a ' WHERE line = 5");
    site.query("INSERT INTO original.pair SELECT * FROM original.pair WHERE line = 6");
    let found = site.fails(&["verify"]);
    assert_has(&found.stderr, "original.past is not verified");
    assert_eq!(named(&found, "original.pair"), "missing old/1, extra shop3/3, changed shop5/5, doubled shop6/6");
    let counts = |table| ["missing", "extra"].map(|kind| found.table(table)["findings"][kind].as_u64().unwrap());
    assert_eq!([counts("original.whole"), counts("original.log")], [[2, 2], [2, 0]]);

    site.succeeds(&["verify", "--repair"]);
    site.succeeds(&["verify"]);
    for table in ["pair", "whole", "marked WHERE _deleted_at IS NULL"] {
        let loaded = site.qualify(&format!("SELECT shop, line, note, at FROM original.{table}"));
        assert_eq!(site.source.difference("SELECT * FROM t", &site.warehouse, &loaded), None);
    }
    assert_eq!(site.query("SELECT count(*) FROM original.log"), "302");
}

fn a_mysql_table_is_verified_and_repaired() {
    let (server, mut source) = MysqlServer::with_app(
        "CREATE TABLE t (id BIGINT PRIMARY KEY, note TEXT, at DATETIME(3));
         INSERT INTO t VALUES (-9223372036854775808, 'a', '2026-01-01'), (1, 'b', '2026-01-01'), (500, 'c', '2026-01-02')",
    );
    let site = Site::on_mysql("verified_my", &server, "app", "tables:\n  t: {columns: all, cursor: at}");
    site.succeeds(&["run"]);
    source.run("UPDATE t SET note = 'A' WHERE id < 0");
    let repaired = site.succeeds(&["verify", "--repair"]);
    assert_eq!(named(&repaired, "original.t"), "changed -9223372036854775808");
    assert_eq!(repaired.table("original.t")["extracted"], 1);
    assert_eq!(site.query("SELECT note FROM original.t ORDER BY id"), "A, b, c");
}
