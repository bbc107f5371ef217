//! The log beside the other settings and commands.

use libtest_mimic::Trial;
use serde_json::json;

use super::Site;
use super::site::{TABLE, assert_has, changes, numbers, warnings};
use crate::world::erasure;

pub fn trials() -> Vec<Trial> {
    let both = on!([Postgres, Mysql]: [
        only_the_changed_rows_are_read,
        a_table_moves_between_cursor_and_log_without_a_reload,
        a_key_is_never_stored_in_clear,
        a_paused_table_is_reconciled_when_it_goes_on,
    ]);
    let postgres = on!([Postgres]: [
        a_run_of_other_tables_costs_a_table_no_change,
        a_slot_that_no_run_reads_is_told_of,
        an_erased_subject_stays_out,
        a_row_lost_in_the_warehouse_comes_back_after_a_repair,
        an_incremental_mart_gets_a_backdated_row,
        what_does_not_go_with_the_log_is_refused_by_name,
    ]);
    both.into_iter().chain(postgres).collect()
}

fn only_the_changed_rows_are_read(site: &Site) {
    site.sql(&format!("{TABLE}; INSERT INTO t SELECT n, 'x' FROM {}", numbers(10, 999)));
    site.set_up(&["t"]);
    site.set_tables("t: {changes: log}", &[]);
    site.night();
    site.sql("UPDATE t SET note = 'new' WHERE id = 500; DELETE FROM t WHERE id = 1");
    let report = site.night();
    assert_eq!((changes(&report), &report["tables"]["original.t"]["counts"]["extracted"]), ([0, 1, 1], &json!(1)));

    // What no log has is found by the week's reconciling.
    if !site.is_postgres() {
        site.sql("SET sql_log_bin = 0; DELETE FROM t WHERE id = 2");
        assert_eq!(changes(&site.night()), [0; 3]);
        site.advance("7d");
        assert_eq!(changes(&site.night()), [0, 0, 1]);
    }
}

fn a_table_moves_between_cursor_and_log_without_a_reload(site: &Site) {
    site.sql(TABLE);
    site.set_up(&["t"]);
    let mut made = Vec::new();
    for (id, way) in (4..).zip(["cursor", "log", "log", "cursor", "cursor", "log"]) {
        site.set_tables(&format!("t: {{cursor: id, changes: {way}}}"), &[]);
        site.sql(&format!("INSERT INTO t VALUES ({id}, 'new'); UPDATE t SET note = '{id}' WHERE id = 1"));
        assert_eq!(changes(&site.night()), if id == 4 { [4, 0, 0] } else { [1, 1, 0] }, "{way}");
        made.push(site.warehouse("SELECT 'original.t'::regclass::oid").to_string());
        if site.is_postgres() {
            assert_eq!(site.sql("SELECT COUNT(*) FROM pg_replication_slots"), if way == "log" { "1" } else { "0" });
        }
    }
    made.dedup();
    assert_eq!((made.len(), site.rows()), (1, site.sql("SELECT id, note FROM t ORDER BY id")));
}

fn a_key_is_never_stored_in_clear(site: &Site) {
    site.follow(
        "CREATE TABLE t (id varchar(50) PRIMARY KEY, note int); INSERT INTO t VALUES ('ann@example.com', 1)",
        "columns: {id: hash, note: keep}",
    );
    site.sql("INSERT INTO t VALUES ('bob@example.com', 2); DELETE FROM t WHERE note = 1");
    let mut run = site.start(json!({}));
    run.until("upsert");
    assert!(site.keys("work/").iter().any(|key| key.contains("/changes/")));
    assert_eq!(site.places_with("@example.com"), [""; 0]);
    assert_eq!(site.judge_by_log(run.finish()), [1, 0, 1]);
}

fn a_run_of_other_tables_costs_a_table_no_change(site: &Site) {
    site.sql(&format!("{TABLE}; CREATE TABLE other (id int PRIMARY KEY)"));
    site.set_up(&["t", "other"]);
    site.set_tables("t: {changes: log, reconcile: never}\nother: {changes: log}", &[]);
    site.night();
    site.sql("DELETE FROM t WHERE id = 1");
    assert_eq!(site.run(json!({ "select": ["other"] }))["status"], "succeeded");
    let report = site.night();
    assert_eq!((changes(&report), warnings(&report)), ([0, 0, 1], String::new()));

    // The keys expire with the other work files.
    site.sql("DELETE FROM t WHERE id = 2");
    site.run(json!({ "select": ["other"] }));
    site.advance("31d");
    assert_eq!(changes(&site.night()), [0, 0, 1]);
    assert_has(&site.new_alerts(), "logged keys are gone");
}

fn a_paused_table_is_reconciled_when_it_goes_on(site: &Site) {
    site.sql(&format!("{TABLE}; CREATE TABLE other (id int PRIMARY KEY)"));
    site.set_up(&["t", "other"]);
    let set = |t: bool, other: bool| {
        site.set_tables(
            &format!("t: {{changes: log, reconcile: never, paused: {t}}}\nother: {{changes: log, paused: {other}}}"),
            &[],
        )
    };
    set(false, false);
    site.night();
    for (id, is_all_paused) in [(1, false), (2, true)] {
        set(true, is_all_paused);
        site.sql(&format!("DELETE FROM t WHERE id = {id}"));
        assert_eq!(site.run(json!({}))["status"], "succeeded");
        if site.is_postgres() {
            let slots = site.sql("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()");
            assert_eq!(slots, if is_all_paused { "0" } else { "1" });
        }
        set(false, false);
        assert_eq!(changes(&site.night()), [0, 0, 1]);
        assert_eq!(site.rows(), site.sql("SELECT id, note FROM t ORDER BY id"));
    }
}

fn a_slot_that_no_run_reads_is_told_of(site: &Site) {
    site.follow(TABLE, "");
    site.night();
    site.edit_states(|state| {
        state.pointer_mut("/log/read_until").into_iter().for_each(|time| *time = "2020-01-01T00:00:00Z".into())
    });
    site.reach_deadline();
    assert_has(
        &site.new_alerts(),
        "The log of source `db` was last read at 2020-01-01T00:00:00Z. Its slot keeps all WAL",
    );

    site.publish(&[("marts/one.sql", "SELECT 1 AS one")]);
    site.night();
    assert_has(&site.new_alerts(), "Drop the slot whose name begins with nightshift_shop_local_db");
    site.night();
    assert_eq!(site.new_alerts(), "");
}

fn an_erased_subject_stays_out(site: &Site) {
    site.follow(TABLE, "subject: {person: note}");
    site.sql("UPDATE t SET note = 'ann@example.com' WHERE id = 1");
    site.by_log();
    assert_eq!(site.run(erasure("ann@example.com", None))["status"], "succeeded");
    site.sql("INSERT INTO t VALUES (4, 'ann@example.com'), (5, 'e')");
    site.night();
    assert_eq!((site.rows(), site.places_with("ann@example.com")), ("2|b, 3|c, 5|e".into(), Vec::new()));
}

/// The log leaves the watermark behind, and `verify` takes a row beyond it for one that is not yet due.
fn a_row_lost_in_the_warehouse_comes_back_after_a_repair(site: &Site) {
    site.sql(TABLE);
    site.set_up(&["t"]);
    site.set_tables("t: {cursor: id, changes: log}", &[]);
    site.night();
    site.sql("INSERT INTO t VALUES (4, 'd')");
    site.night();
    site.warehouse("DELETE FROM original.t WHERE id = 4");
    site.run(json!({ "verify": { "repair": true } }));
    site.night();
    assert_eq!(site.rows(), "1|a, 2|b, 3|c, 4|d");
}

/// Also while the log is not set up, and so cannot be read.
fn an_incremental_mart_gets_a_backdated_row(site: &Site) {
    site.sql(TABLE);
    let sql = "SELECT id / 2 AS pair, COUNT(*) AS n FROM original.t
        {% if is_incremental() %} WHERE id / 2 >= (SELECT MAX(pair) FROM {{ this }}) {% endif %} GROUP BY 1";
    site.set_tables(
        "t: {cursor: id, changes: log}",
        &[("marts/m.sql", sql), ("marts/m.yaml", "{materialized: incremental, key: pair}")],
    );
    site.night();
    for (id, counts) in [(0, "2, 2"), (-1, "3, 2")] {
        site.sql(&format!("INSERT INTO t VALUES ({id}, 'late')"));
        site.night();
        assert_eq!(site.warehouse("SELECT n FROM mart.m ORDER BY pair"), counts);
        site.set_up(&["t"]);
        site.night();
    }
}

fn what_does_not_go_with_the_log_is_refused_by_name(site: &Site) {
    for (source, table, why) in [
        ("type: postgres", "mode: replace", "`changes: log` does not go with `replace`"),
        ("type: postgres", "mode: snapshot", "`snapshot`"),
        ("type: postgres", "from: \"t_*.t\", schema_column: tenant", "does not go with `schema_column`"),
        ("type: postgres", "mode: append, cursor: id, key: []", "does not go with `key: []`"),
        ("type: mysql\nmax_connections: 1", "", "`max_connections` of 2 or more"),
        ("type: files", "", "`changes`"),
    ] {
        let yaml = format!("{source}\ntables:\n  t: {{columns: all, changes: log, {table}}}");
        assert_has(&site.try_publish(&[("sources/db.yaml", &yaml)]).unwrap_err(), why);
    }
}
