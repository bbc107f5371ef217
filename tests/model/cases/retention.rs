//! Every row that is read ends in the table or in the archive, and is counted once.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, changes, count, reload, source, with_rows, world};
use crate::world::World;

const RETAIN: &str = "retain: {column: at, keep: 30d}";
const ROLLUP: (&str, &str) =
    ("marts/r.yaml", "rollup: {from: t, time: at, every: month, measures: {n: count, ids: sum(id)}}");

pub fn trials() -> Vec<Trial> {
    both_ways![
        a_run_in_the_future_keeps_no_later_row_out,
        a_run_in_the_future_keeps_no_renewed_row_out,
        a_row_that_has_expired_when_it_is_read_is_archived,
        a_reload_and_a_repair_drop_no_row_that_is_in_no_archive,
        rows_that_come_back_are_restored_and_counted_once,
        rows_come_back_though_a_batch_was_open_when_retention_ended,
        a_row_that_came_back_and_was_deleted_is_counted_again,
        a_row_that_was_updated_back_in_and_deleted_is_counted_again,
        equal_rows_that_came_back_are_counted_as_often_as_they_stand,
        rows_that_differ_only_in_a_float_come_back_apart,
        a_real_is_archived_exactly,
        a_dropped_retention_column_is_named,
        a_first_archive_warns_of_nothing,
        a_rollup_says_what_a_reload_leaves_uncounted,
        a_key_that_was_passed_over_loads_once_its_old_row_is_archived,
        refused_settings_expire_no_row,
        a_revived_key_is_counted_as_it_stands,
        a_column_that_comes_back_doubles_no_archived_row,
        a_load_expires_rows_by_its_new_columns,
    ]
}

fn a_run_in_the_future_keeps_no_later_row_out() {
    let world = with_rows(2, "cursor: at, retain: {column: at, keep: 100d}");
    world.refuses(json!({ "at": "2062-12-24" }), "over a year ahead");
    world.succeeds(json!({ "at": "2024-12-24" }));
    assert_eq!(world.rows(), 0);
    world.add(3, 3);
    world.night();
    assert_eq!(world.select("id"), "1, 2, 3");
}

fn a_run_in_the_future_keeps_no_renewed_row_out() {
    let world = with_rows(2, &format!("mode: append, {RETAIN}"));
    world.night();
    assert_eq!(world.rows(), 0);
    world.postgres("UPDATE t SET at = '2024-02-29' WHERE id = 2");
    world.succeeds(json!({ "at": "2024-12-24" }));
    world.night();
    assert_eq!(world.select("id"), "2");
}

fn a_row_that_has_expired_when_it_is_read_is_archived() {
    for (key, archived, total) in
        [("id", "1|second, 2|first, 3|first", "3|6"), ("[]", "1|first, 1|second, 2|first, 3|first", "4|7")]
    {
        let world = with_rows(2, "");
        world.set_with(&format!("mode: replace, key: {key}, {RETAIN}"), &[ROLLUP]);
        world.night();
        world.add(3, 3);
        world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
        let report = world.night();
        assert_eq!((changes(&report), count(&report, "expired"), world.rows()), ([2, 0, 0], 1, 0));
        assert_eq!(world.archived("id || '|' || note"), archived);
        assert_eq!(world.warehouse("SELECT n, ids FROM mart.r"), total);
        world.night();
        let before = world.submissions();
        world.night();
        assert_eq!(world.submissions(), before);
    }
}

fn a_reload_and_a_repair_drop_no_row_that_is_in_no_archive() {
    for command in [reload(false), json!({ "verify": { "repair": true } })] {
        let world = World::new();
        world.mysql("CREATE TABLE t (id int PRIMARY KEY, at datetime); INSERT INTO t VALUES (1, '2024-01-01'), (2, '0000-00-00'), (3, '2024-02-29')");
        let publish = |deep_copy| {
            world.publish(&[(
                "sources/db.yaml",
                &source("mysql", &format!("bad_values: set_null, deep_copy: {deep_copy}, {RETAIN}")),
            )])
        };
        publish("daily");
        world.night();
        world.advance("1d");
        world.night();
        publish("monthly");
        world.mysql("INSERT INTO t VALUES (4, '2024-01-02')");
        world.night();
        world.warehouse("DELETE FROM original.t WHERE id = 3");
        world.succeeds(command);
        assert_eq!((world.select("id"), world.archived("id")), ("2, 3, 4".into(), "1".into()));
    }
}

fn rows_that_come_back_are_restored_and_counted_once() {
    for key in ["id", "[]"] {
        let world = with_rows(20, "");
        for (retain, rows) in [(RETAIN, 0), ("", 20), (RETAIN, 0), ("retain: {column: at, keep: 1y}", 20), (RETAIN, 0)]
        {
            world.set_with(&format!("mode: replace, key: {key}, {retain}"), &[ROLLUP]);
            world.night();
            assert_eq!(
                (world.rows(), world.warehouse("SELECT n FROM mart.r").to_string()),
                (rows, "20".into()),
                "{key} {retain}"
            );
        }
        assert_eq!(world.archived("COUNT(*), COUNT(DISTINCT id)"), "20|20");
    }
}

fn rows_come_back_though_a_batch_was_open_when_retention_ended() {
    for settings in ["mode: replace", "mode: replace, key: []", "cursor: at"] {
        for (step, is_resumed) in [("copy", true), ("copy", false), ("upsert", true)] {
            let world = with_rows(2, &format!("{settings}, {RETAIN}"));
            world.night();
            world.night();
            assert_eq!(world.rows(), 0);
            let cancelled = world.start(json!({})).until(step).cancel();
            world.set(settings);
            if is_resumed {
                world.resume(&cancelled);
            }
            world.night();
            assert_eq!(world.select("id"), "1, 2", "{settings}, cancelled at {step}");
        }
    }
}

/// Runs a night under these settings, and gives the rollup's count and sum.
fn rolled_up(world: &World, settings: &str) -> String {
    world.set_with(settings, &[ROLLUP]);
    world.night();
    world.warehouse("SELECT n, ids FROM mart.r").to_string()
}

fn a_row_that_came_back_and_was_deleted_is_counted_again() {
    for settings in ["mode: replace", "mode: replace, key: []", "cursor: at, reconcile: always"] {
        let archiving = format!("{settings}, {RETAIN}");
        for last in [settings, &archiving] {
            let world = with_rows(2, "");
            assert_eq!([rolled_up(&world, &archiving), rolled_up(&world, settings)], ["2|3", "2|3"]);
            world.postgres("DELETE FROM t WHERE id = 2");
            assert_eq!([rolled_up(&world, settings), rolled_up(&world, last)], ["1|1", "1|1"]);
            world.add(2, 2);
            for _ in 0..2 {
                assert_eq!(rolled_up(&world, last), "2|3", "{last}");
            }
            assert_eq!(world.archived("id"), "1, 2");
        }
    }
}

fn a_row_that_was_updated_back_in_and_deleted_is_counted_again() {
    let (world, settings) = (with_rows(3, ""), format!("mode: replace, deep_copy: monthly, {RETAIN}"));
    rolled_up(&world, &settings);
    world.advance("32d");
    assert_eq!((rolled_up(&world, &settings), world.rows()), ("3|6".into(), 0));
    world.postgres("UPDATE t SET note = 'second' WHERE id = 2");
    assert_eq!((rolled_up(&world, &settings), world.rows()), ("3|6".into(), 1));
    world.postgres("DELETE FROM t WHERE id = 2");
    assert_eq!(rolled_up(&world, &settings), "2|4");
    world.add(2, 2);
    assert_eq!((rolled_up(&world, &settings), world.rows()), ("3|6".into(), 1));
}

fn equal_rows_that_came_back_are_counted_as_often_as_they_stand() {
    let (whole, archiving) = ("mode: replace", &format!("mode: replace, {RETAIN}"));
    let world = world("CREATE TABLE t (id int, at timestamptz)", "");
    // The source loses one of three while they are archived, and that one stays counted.
    for (settings, at_source, counted) in [
        (archiving.as_str(), 3, 3),
        (whole, 2, 3),
        (whole, 1, 2),
        (archiving, 1, 2),
        (archiving, 2, 2),
        (archiving, 3, 3),
        (whole, 3, 3),
        (whole, 1, 1),
        (whole, 4, 4),
    ] {
        world.postgres(&format!(
            "DELETE FROM t; INSERT INTO t SELECT 1, '2024-01-01Z' FROM generate_series(1, {at_source})"
        ));
        assert_eq!(rolled_up(&world, settings), format!("{counted}|{counted}"), "{at_source} under {settings}");
    }
}

fn rows_that_differ_only_in_a_float_come_back_apart() {
    let (whole, archiving) = ("mode: replace", format!("mode: replace, {RETAIN}"));
    let world = world("CREATE TABLE t (id int, at timestamptz, r real, d float8, b bytea, j jsonb)", "");
    let add = |values| world.postgres(&format!("INSERT INTO t VALUES (1, '2024-01-01Z', {values}, 'a', '[]')"));
    let [first, others @ ..] = ["1, 1", "1.0000001, 1", "1, 1.0000000000000002"];
    others.into_iter().chain([first]).for_each(|values| drop(add(values)));
    rolled_up(&world, &archiving);
    for _ in 0..2 {
        world.postgres("DELETE FROM t");
        add(first);
        assert_eq!([rolled_up(&world, whole), rolled_up(&world, &archiving)], ["3|3", "3|3"]);
    }
    rolled_up(&world, whole);
    others.into_iter().for_each(|values| drop(add(values)));
    assert_eq!((rolled_up(&world, whole), world.rows()), ("3|3".into(), 3));
}

fn a_real_is_archived_exactly() {
    let values = "('1.00000012'), ('1000.00006'), ('3.4028235e38'), ('1e-45'), ('-0'), ('NaN')";
    let world = world(
        &format!("CREATE TABLE t AS SELECT v::real, '2024-01-01'::date AS at FROM (VALUES {values}) AS v (v)"),
        &format!("mode: replace, {RETAIN}"),
    );
    world.night();
    assert_eq!(world.archived("v"), world.postgres("SELECT v FROM t ORDER BY 1").to_string());
    // Redshift prints at most eight digits of a REAL, and this one needs nine.
    assert!(world.csv_files("lake/").iter().any(|(_, file)| file.to_string().contains("1000.00006103515")));
}

fn a_dropped_retention_column_is_named() {
    let world = with_rows(2, RETAIN);
    world.night();
    world.postgres("ALTER TABLE t DROP at; INSERT INTO t VALUES (3)");
    let report = world.run(json!({}));
    assert_eq!((&report["status"], &report["tables"]["original.t"]["status"]), (&json!("failed"), &json!("succeeded")));
    assert_has(&report["reason"], "`retain` goes by the column `at`, which is no longer loaded");
    assert_eq!(world.warehouse("SELECT COUNT(*) FROM original.t WHERE id = 3"), "1");
}

fn a_first_archive_warns_of_nothing() {
    let world = with_rows(2, "");
    world.set_with(&format!("cursor: at, {RETAIN}"), &[ROLLUP]);
    world.night();
    assert_eq!(world.night()["tables"]["mart.r"]["warnings"], json!([]));
    assert_eq!(world.warehouse("SELECT n FROM mart.r"), "2");
}

fn a_key_that_was_passed_over_loads_once_its_old_row_is_archived() {
    let world = with_rows(2, "mode: append");
    world.night();
    world.postgres("UPDATE t SET note = 'second', at = '2024-02-29Z' WHERE id = 1");
    world.set(&format!("mode: append, {RETAIN}"));
    assert_eq!((count(&world.night(), "ignored"), world.rows()), (1, 0));
    world.night();
    assert_eq!(world.select("id, note"), "1|second");
}

/// A row that a reload brings may be one that was counted and then deleted by hand.
fn a_rollup_says_what_a_reload_leaves_uncounted() {
    let world = with_rows(2, "");
    world.set_with(RETAIN, &[ROLLUP]);
    world.night();
    world.add(3, 3);
    assert_has(&world.succeeds(reload(false))["tables"]["mart.r"]["warnings"], "periods before 2024-02-01");
    assert_eq!(world.warehouse("SELECT n, ids FROM mart.r"), "2|3");
}

fn refused_settings_expire_no_row() {
    let world = with_rows(2, "retain: {column: at, keep: 1y}");
    let cancelled = world.start(json!({})).until("upkeep").cancel();
    world.set(&format!("key: note, {RETAIN}"));
    let report = world.refuses(json!({ "run": cancelled["run"], "resume": true }), "its key changed");
    assert_has(&report["reason"], "its load did not succeed");
}

fn a_revived_key_is_counted_as_it_stands() {
    let world = with_rows(2, "");
    world.set_with("deletes: mark", &[ROLLUP]);
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    world.night();
    world.set_with("mode: append", &[ROLLUP]);
    world.postgres("INSERT INTO t VALUES (1, 'second', '2024-02-10Z')");
    world.night();
    assert_eq!(world.warehouse("SELECT period, n FROM mart.r"), "2024-01-01|2");
}

fn a_column_that_comes_back_doubles_no_archived_row() {
    let world = with_rows(1, "");
    world.set_with(&format!("mode: append, key: [], cursor: at, {RETAIN}"), &[ROLLUP]);
    world.night();
    world.postgres("ALTER TABLE t DROP note; INSERT INTO t VALUES (2, '2024-01-02Z')");
    world.night();
    world.postgres("ALTER TABLE t ADD note text DEFAULT 'first'");
    world.night();
    assert_eq!((world.rows(), world.archived("id")), (0, "1, 2".into()));
    assert_eq!(world.warehouse("SELECT n, ids FROM mart.r"), "2|3");
}

fn a_load_expires_rows_by_its_new_columns() {
    let table = "CREATE TABLE t (id int PRIMARY KEY, at timestamptz); INSERT INTO t VALUES (1, '2024-01-01Z')";
    let world = world(table, RETAIN);
    world.night();
    assert_eq!(world.rows(), 0);
    world.postgres("ALTER TABLE t ADD seen timestamptz; UPDATE t SET seen = '2024-02-29Z'");
    world.set("mode: append, retain: {column: seen, keep: 30d}");
    world.night();
    assert_eq!(world.select("id"), "1");
}
