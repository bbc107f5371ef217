//! The source's columns change under a running project.

use libtest_mimic::Trial;

use crate::support::{Site, assert_has, inbox};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_new_column_is_filled_for_old_rows_or_stays_behind_and_is_alerted_once,
        a_dropped_column_keeps_its_values_and_the_rest_match_by_name,
        wider_types_follow_by_themselves,
        a_change_that_could_lose_data_stops_the_table_until_it_is_reloaded,
    ]
}

fn a_new_column_is_filled_for_old_rows_or_stays_behind_and_is_alerted_once() {
    let site = Site::with_orders("added", 3);
    site.tables("orders: {cursor: updated_at, lookback: 0s}\nlisted: {from: orders, columns: {id: keep}}");
    site.succeeds(&["run"]);
    site.source.run("ALTER TABLE orders ADD shop int DEFAULT 7");
    let second = site.succeeds(&["run"]);
    assert_eq!(second.changes("original.orders"), [0, 3, 0]);
    site.assert_mirrors("orders");
    assert_eq!(site.query("SELECT * FROM original.listed WHERE id = 1"), "1");
    assert_has(
        &inbox::await_alerts("slack", &second.run())[0],
        "listed: source column `shop` (integer) is new, and stays behind",
    );
    assert_eq!(inbox::alerts("slack", &site.succeeds(&["run"]).run()), [""; 0]);
}

fn a_dropped_column_keeps_its_values_and_the_rest_match_by_name() {
    let site = Site::new(
        "dropped",
        "CREATE TABLE t (id int PRIMARY KEY, a text, b text, c text); INSERT INTO t VALUES (1, 'a', 'b', 'c')",
        "t:",
    );
    site.succeeds(&["run"]);
    site.source.run("DROP TABLE t; CREATE TABLE t (c text, a text, id int PRIMARY KEY); INSERT INTO t VALUES ('c2', 'a', 1), ('c', 'a', 2)");
    assert_has(&site.succeeds(&["run"]).table("original.t")["changes"].to_string(), "`b` was dropped");
    assert_eq!(site.query("SELECT * FROM original.t ORDER BY id"), "1|a|b|c2, 2|a|NULL|c");
}

fn wider_types_follow_by_themselves() {
    let site = Site::new(
        "wider",
        "CREATE TABLE t (id int PRIMARY KEY, code varchar(2), price numeric(4,1)); INSERT INTO t VALUES (1, 'a', 1.5)",
        "t:",
    );
    site.write("models/codes.sql", "SELECT code FROM original.t");
    site.succeeds(&["run"]);
    site.query("GRANT SELECT ON original.t TO PUBLIC");
    site.source.run("ALTER TABLE t ALTER id TYPE bigint, ALTER code TYPE varchar(20), ALTER price TYPE numeric(9,3); INSERT INTO t VALUES (5000000000, 'longer than before', 1.125)");
    assert_eq!(site.succeeds(&["run"]).changes("original.t"), [1, 0, 0]);
    site.assert_mirrors("t");
    assert_eq!(
        site.query("SELECT max(code), has_table_privilege('public', 'original.t', 'SELECT') FROM model.codes"),
        "longer than before|t"
    );
    site.assert_tidy();
}

fn a_change_that_could_lose_data_stops_the_table_until_it_is_reloaded() {
    let site =
        Site::new("retyped", "CREATE TABLE t (id int PRIMARY KEY, code text); INSERT INTO t VALUES (1, '007')", "t:");
    site.succeeds(&["run"]);
    site.source.run("ALTER TABLE t ALTER code TYPE int USING code::int");
    assert_has(&site.fails(&["run"]).reason("original.t"), "`code` changed from VARCHAR(65535) to INTEGER");
    assert_eq!(site.query("SELECT code FROM original.t"), "007");
    site.succeeds(&["reload", "t"]);
    site.succeeds(&["run"]);
    site.assert_mirrors("t");
    site.assert_tidy();
}
