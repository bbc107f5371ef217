//! A source that is another database, a warehouse or a state table from a backup, and other people's writes.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_has, changes, source, with_rows};
use crate::world::World;

const ROLLUP: (&str, &str) =
    ("marts/daily.yaml", "rollup: {from: original.t, time: at, every: day, measures: {n: count}}");
const MART: (&str, &str) = ("marts/total.sql", "SELECT COUNT(*) AS n FROM original.t");
const FIGURES: &str =
    "SELECT (SELECT COUNT(*) FROM original.t), (SELECT n FROM mart.total), (SELECT SUM(n) FROM mart.daily)";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        another_database_is_refused,
        another_mysql_database_is_refused,
        a_restored_warehouse_gets_the_nights_between,
        a_quiet_table_hears_of_a_restore_from_another,
        a_restored_state_leaves_no_mart_stale,
        a_restored_state_learns_of_later_archives,
        an_emptied_table_is_filled_again_after_a_verify,
        selecting_a_table_builds_what_reads_it,
    ]
}

fn warnings(report: &Value) -> &Value {
    &report["tables"]["original.t"]["warnings"]
}

fn another_database_is_refused() {
    let (world, staging) = (with_rows(1000, "cursor: at, deletes: remove, max_shrink: 100%"), with_rows(20, ""));
    world.night();
    world.set_secret("db", &staging.postgres_url());
    assert_has(&world.refuses(json!({}), "it was loaded from the database `source_")["reason"], "--accept original.t");
    world.set_secret("db", &world.postgres_url().replace("127.0.0.1", "localhost"));
    assert_eq!(changes(&world.night()), [0, 0, 0]);
    world.set_secret("db", &staging.postgres_url());
    assert_eq!(changes(&world.succeeds(json!({ "accept": ["db"] }))), [0, 0, 980]);
    world.night();
}

fn another_mysql_database_is_refused() {
    let [world, staging] = [World::new(), World::new()];
    for world in [&world, &staging] {
        world.mysql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    }
    world.publish(&[("sources/db.yaml", &source("mysql", ""))]);
    world.night();
    world.set_secret("db", &staging.mysql_url());
    world.refuses(json!({}), "it was loaded from the database `source_");
}

fn a_restored_warehouse_gets_the_nights_between() {
    for settings in ["", "reconcile: never", "mode: append, reconcile: never"] {
        for migration in ["", "ALTER TABLE t ADD extra int DEFAULT 7"] {
            let world = with_rows(100, "");
            world.set_with(&format!("cursor: at, {settings}"), &[ROLLUP, MART]);
            world.night();
            world.back_up_warehouse();
            world.add(101, 200);
            world.postgres(migration);
            world.night();
            world.restore_warehouse();
            let alerts = world.alerts().len();
            world.add(201, 201);
            let report = world.night();
            assert_has(warnings(&report), "the warehouse lacks the table's last load");
            assert_has(&json!(world.alerts()[alerts..]), "the warehouse lacks the table's last load");
            assert_eq!(world.warehouse(FIGURES), "201|201|201", "{settings} {migration}");
            let every_row = |table| format!("SELECT md5(string_agg(t::text, ' ' ORDER BY id)) FROM {table} AS t");
            assert_eq!(
                world.warehouse(&every_row("original.t")).to_string(),
                world.postgres(&every_row("t")).to_string()
            );
            world.add(202, 202);
            assert_eq!((warnings(&world.night()), world.leftovers()), (&json!([]), String::new()));
        }
    }
}

fn a_quiet_table_hears_of_a_restore_from_another() {
    let world = with_rows(1, "");
    world.postgres("CREATE TABLE quiet AS TABLE t; CREATE TABLE still AS TABLE t");
    let tables = "type: postgres\ndefaults: {columns: all, key: id}\ntables: {t: {}, quiet: {}, still: {}}";
    world.publish(&[("sources/db.yaml", tables), ("marts/last.sql", "SELECT MAX(id) AS id FROM original.quiet")]);
    world.night();
    world.back_up_warehouse();
    world.postgres("INSERT INTO t (id) VALUES (2); INSERT INTO quiet (id) VALUES (2)");
    world.night();
    world.restore_warehouse();
    world.add(3, 3);
    world.night();
    let report = world.night();
    assert_eq!(report["tables"]["original.still"]["warnings"], json!([]));
    assert_eq!(world.warehouse("SELECT COUNT(*), (SELECT id FROM mart.last) FROM original.quiet"), "2|2");
    let submissions = world.submissions();
    world.night();
    assert_eq!(world.submissions(), submissions);
}

fn a_restored_state_leaves_no_mart_stale() {
    let world = with_rows(100, "");
    world.set_with("cursor: at", &[ROLLUP, MART]);
    world.night();
    let state = world.back_up_state();
    world.add(101, 200);
    world.start(json!({})).until("derive").cancel();
    world.restore_state(state);
    assert_has(warnings(&world.night()), "loads that the state table does not know of");
    assert_eq!(world.warehouse(FIGURES), "200|200|200");
}

fn a_restored_state_learns_of_later_archives() {
    let world = with_rows(100, "");
    world.set_with("mode: append, cursor: at, retain: {column: at, keep: 70d}", &[ROLLUP, MART]);
    world.night();
    let state = world.back_up_state();
    world.advance("20d");
    world.postgres("DELETE FROM t WHERE id <= 50; INSERT INTO t VALUES (101, 'new', '2024-03-20Z')");
    world.night();
    world.restore_state(state);
    assert_eq!(changes(&world.night()), [0, 0, 0]);
    assert_eq!((world.warehouse(FIGURES).to_string(), world.archived("COUNT(*)")), ("1|1|101".into(), "100".into()));
}

fn an_emptied_table_is_filled_again_after_a_verify() {
    for (settings, repair) in [("cursor: id, reconcile: never", true), ("cursor: at", false)] {
        let world = with_rows(500, "");
        world.set_with(settings, &[ROLLUP, MART]);
        world.night();
        world.warehouse("TRUNCATE original.t");
        world.succeeds(json!({ "verify": { "repair": repair } }));
        world.night();
        assert_eq!(world.warehouse(FIGURES), "500|500|500", "{settings}");
    }
}

fn selecting_a_table_builds_what_reads_it() {
    let world = with_rows(500, "");
    let closed = ("marts/closed.yaml", ROLLUP.1.replace("every", "final_after: 1d, every"));
    world.set_with("cursor: at", &[ROLLUP, MART, (closed.0, &closed.1)]);
    world.night();
    world.warehouse("DELETE FROM original.t WHERE id <= 100");
    world.succeeds(json!({ "select": ["t"], "arrival": true }));
    assert_eq!(world.warehouse(FIGURES), "400|500|500");
    world.succeeds(json!({ "select": ["t"] }));
    assert_eq!(world.warehouse(FIGURES), "400|400|400");
    assert_eq!(world.warehouse("SELECT SUM(n) FROM mart.closed"), "500");
}
