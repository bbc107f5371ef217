//! What the source has purged stays, and what it has is there once.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, changes, count, reload, source, with_rows, world};
use crate::world::World;

const KEYLESS: &str = "mode: append, key: [], cursor: id";

pub fn trials() -> Vec<Trial> {
    both_ways![
        a_reload_saves_the_old_forms_of_rows_whose_column_has_another_type,
        an_emptied_source_that_gains_a_column_takes_nothing_away,
        rows_purged_inside_the_lookback_stay,
        a_backfill_removes_only_with_consent,
        a_new_column_is_filled_beside_purged_rows,
        a_cursor_that_is_stored_otherwise_neither_loses_nor_doubles,
        a_dropped_column_keeps_its_values,
        a_reload_carries_history_or_asks,
        a_reload_keeps_tombstones,
        removed_rows_keep_the_types_that_they_had,
        a_table_that_is_made_again_is_refused,
        a_backfill_does_not_vouch_for_another_origin,
        a_changed_row_of_an_appended_table_is_counted,
        history_does_not_go_with_a_change_of_mode,
        a_keyless_table_that_skips_rows_is_repaired,
    ]
}

fn an_emptied_source_that_gains_a_column_takes_nothing_away() {
    let world = with_rows(50, KEYLESS);
    world.night();
    world.postgres("TRUNCATE t; ALTER TABLE t ADD extra int");
    world.night();
    world.add(51, 51);
    assert_eq!((changes(&world.night()), world.rows()), ([1, 0, 0], 51));
}

fn rows_purged_inside_the_lookback_stay() {
    let world = with_rows(50, KEYLESS);
    world.night();
    world.postgres("DELETE FROM t");
    world.add(51, 60);
    assert_eq!((changes(&world.night()), world.rows()), ([10, 0, 0], 60));
}

fn a_backfill_removes_only_with_consent() {
    let world = with_rows(40, KEYLESS);
    world.night();
    world.postgres("DELETE FROM t WHERE id <= 30");
    let backfill =
        |discard| json!({ "select": ["t"], "backfill": { "from": "3", "to": "99" }, "discard_history": discard });
    assert_eq!((changes(&world.succeeds(backfill(false))), world.rows()), ([0, 0, 0], 40));
    assert_eq!((changes(&world.succeeds(backfill(true))), world.rows()), ([0, 0, 28], 12));
    assert_eq!(world.removed("MIN(id), MAX(id), COUNT(*)"), "3|30|28");
}

fn a_new_column_is_filled_beside_purged_rows() {
    let world = with_rows(100, KEYLESS);
    world.night();
    world.postgres("DELETE FROM t WHERE id BETWEEN 2 AND 90; ALTER TABLE t ADD extra text DEFAULT 'x'");
    world.add(101, 200);
    assert_eq!(changes(&world.night()), [100, 11, 0]);
    assert_eq!(world.select("COUNT(*), COUNT(DISTINCT id), COUNT(extra)"), "200|200|111");
}

fn a_cursor_that_is_stored_otherwise_neither_loses_nor_doubles() {
    let cases = [
        ("mysql", "datetime", "0000-00-00 00:00:00", "bad_values: set_null"),
        ("postgres", "timestamp", "infinity", "bad_values: set_null"),
        ("postgres", "timestamp", "2024-01-01 00:00:01", "columns: {id: keep, at: varchar(32)}"),
    ];
    for (kind, column_type, odd, settings) in cases {
        let world = World::new();
        let run = |sql: &str| if kind == "mysql" { drop(world.mysql(sql)) } else { drop(world.postgres(sql)) };
        run(&format!(
            "CREATE TABLE t (id int, at {column_type}); INSERT INTO t VALUES (1, '2024-01-01 00:00:00'), (2, '{odd}')"
        ));
        world.publish(&[("sources/db.yaml", &source(kind, &format!("mode: append, cursor: at, {settings}")))]);
        world.night();
        run("INSERT INTO t VALUES (3, '2024-01-02 00:00:00')");
        world.night();
        assert_eq!(world.select("id"), "1, 2, 3", "{kind} {odd}");
        world.succeeds(json!({ "verify": { "repair": true } }));
        assert_eq!(world.select("id"), "1, 2, 3", "{kind} {odd}");
    }
}

fn a_dropped_column_keeps_its_values() {
    for (settings, kept) in [
        (KEYLESS, "1|first, 2|first, 2|NULL, 3|first, 4|NULL"),
        ("mode: replace, key: []", "1|first, 2|NULL, 3|first, 4|NULL"),
    ] {
        let world = with_rows(3, settings);
        world.night();
        world.postgres("ALTER TABLE t DROP note; UPDATE t SET at = NULL WHERE id = 2; INSERT INTO t VALUES (4)");
        let report = world.night();
        assert_eq!(world.warehouse("SELECT id, note FROM original.t ORDER BY 1, 2"), kept);
        if count(&report, "removed") > 0 {
            assert_eq!(world.removed("id, note"), "2|first");
        }
    }
}

fn a_reload_carries_history_or_asks() {
    let world = with_rows(1000, "mode: append, cursor: id");
    world.night();
    world.postgres("DELETE FROM t WHERE id <= 910");
    assert_eq!((changes(&world.succeeds(reload(false))), world.rows()), ([0, 0, 0], 1000));
    world.postgres("ALTER TABLE t ALTER note TYPE int USING 7");
    world.refuses(json!({}), "nightshift reload original.t");
    world.refuses(reload(false), "910 of its rows are history");
    let report = world.succeeds(reload(true));
    assert_eq!((changes(&report), count(&report, "deleted"), world.rows()), ([0, 90, 910], 910, 90));
    assert_eq!(report["tables"]["original.t"]["removals"], json!({ "reloaded": 910 }));
    assert_eq!(world.removed("COUNT(*), MAX(id), MIN(note)"), "910|910|first");
    assert_eq!(world.leftovers(), "");
}

fn removed_rows_keep_the_types_that_they_had() {
    let world = with_rows(3, "mode: append, key: [], cursor: at");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 2; ALTER TABLE t ALTER id TYPE decimal(12,2)");
    world.succeeds(reload(true));
    assert_eq!(world.removed("id"), "2");
}

fn a_reload_keeps_tombstones() {
    let world = with_rows(3, "deletes: mark");
    let marked = "id, _deleted_at IS NOT NULL";
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 2");
    world.succeeds(reload(false));
    assert_eq!(world.select(marked), "1|t, 2|t, 3|f");
    world.set("deletes: remove");
    world.night();
    assert_eq!(world.select(marked), "1|t, 2|t, 3|f");
    world.postgres("ALTER TABLE t ALTER note TYPE int USING 7");
    world.refuses(reload(false), "2 of its rows are history");
}

fn a_table_that_is_made_again_is_refused() {
    let again =
        ["DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, note text, at timestamptz)", "TRUNCATE t", "DELETE FROM t"];
    for (sql, cursor, held, new) in [(again[0], "id", 5000, 30), (again[1], "at", 50, 3), (again[2], "at", 50, 30)] {
        let world = with_rows(held, &format!("mode: append, cursor: {cursor}"));
        world.night();
        world.postgres(&format!(
            "{sql}; INSERT INTO t SELECT n, 'other', '2024-02-01Z' FROM generate_series(1, {new}) n"
        ));
        world.refuses(json!({}), &format!("another table: {new} of the {new} keys"));
    }
    // A migration that rewrites the same rows needs nobody.
    let world = with_rows(50, "mode: append, cursor: id");
    world.night();
    world.postgres("DELETE FROM t WHERE id < 10; ALTER TABLE t ALTER id TYPE bigint");
    world.add(51, 52);
    assert_eq!((changes(&world.night()), world.rows()), ([2, 0, 0], 52));
}

fn a_backfill_does_not_vouch_for_another_origin() {
    let world = World::new();
    // Made within one second, as by a migration, so that the server gives both the same time of making.
    world.mysql(
        "CREATE TABLE a (id int PRIMARY KEY, note text); CREATE TABLE b LIKE a; \
         INSERT INTO a VALUES (1, 'first'), (2, 'first'); INSERT INTO b VALUES (1, 'other'), (2, 'other')",
    );
    let read = |from: &str| {
        world.publish(&[("sources/db.yaml", &source("mysql", &format!("mode: append, cursor: id, from: {from}")))]);
    };
    read("a");
    world.night();
    read("b");
    world.succeeds(json!({ "select": ["t"], "backfill": { "from": "5", "to": "9" }, "accept": ["t"] }));
    world.refuses(json!({}), "another table: 2 of the 2 keys");
}

fn a_changed_row_of_an_appended_table_is_counted() {
    let world = with_rows(3, "mode: append, cursor: id");
    world.night();
    world.postgres("UPDATE t SET note = 'second' WHERE id = 3");
    let report = world.night();
    assert_eq!((count(&report, "ignored"), world.select("note")), (1, "first, first, first".into()));
    assert_has(&report["tables"]["original.t"]["warnings"], "1 row was read with other values");
}

fn history_does_not_go_with_a_change_of_mode() {
    let world = world("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)", "mode: append");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    world.set("mode: upsert, deletes: ignore");
    world.succeeds(json!({}));
    world.set("mode: replace");
    world.refuses(json!({ "accept": ["t"] }), "--discard-history");
    world.succeeds(json!({ "select": ["t"], "discard_history": true }));
    world.postgres("DELETE FROM t WHERE id = 2");
    world.night();
    assert_eq!(world.select("id"), "3");
}

fn a_keyless_table_that_skips_rows_is_repaired() {
    let world = with_rows(6, &format!("{KEYLESS}, lookback: 0, bad_values: skip_row"));
    world.night();
    world.add(0, 0);
    world.succeeds(json!({ "verify": { "repair": true } }));
    assert_eq!(world.rows(), 7);
}

fn a_reload_saves_the_old_forms_of_rows_whose_column_has_another_type() {
    let rows = "CREATE TABLE t (id int, extra int); INSERT INTO t SELECT n, n FROM generate_series(1, 6) n";
    let world = super::world(rows, "mode: append, key: [], cursor: id");
    world.night();
    world.postgres("ALTER TABLE t DROP extra; ALTER TABLE t ADD extra int DEFAULT 7");
    world.night();
    world.postgres("ALTER TABLE t ALTER extra TYPE varchar(20)");
    world.succeeds(super::reload(true));
    assert_eq!(world.removed("extra"), "1, 2, 3, 4, 5, 6");
}
