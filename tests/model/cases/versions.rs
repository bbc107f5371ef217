//! Histories, of a source's table and of a mart.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{cancel_after_publishing, changes, reload, with_rows};
use crate::world::World;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_table_and_a_mart_keep_the_same_versions,
        a_run_of_an_earlier_time_makes_no_overlap,
        a_tables_versions_outlive_a_reload_and_follow_a_new_policy,
        a_change_of_settings_hides_no_version,
        a_column_that_is_read_again_overwrites_no_value,
        appended_versions_that_differ_only_in_a_refilled_column_both_stay,
        a_tables_versions_leave_only_when_they_are_given_up,
        a_marts_versions_leave_only_when_they_are_given_up,
        a_mart_follows_new_and_lost_columns,
        a_mart_needs_one_row_for_each_key,
    ]
}

const HISTORY: &str = "mode: history, untracked: at";
const OF_MART: &str = "materialized: history\nkey: id\nuntracked: at";
const ALL: &str = "SELECT * FROM original.t";

fn on(day: u8) -> Value {
    json!({ "at": format!("2024-02-{day:02}") })
}

fn versions(world: &World, table: &str, columns: &str) -> String {
    let days = "EXTRACT(DAY FROM _valid_from AT TIME ZONE 'UTC'), EXTRACT(DAY FROM _valid_to AT TIME ZONE 'UTC')";
    world.warehouse(&format!("SELECT {columns}, {days} FROM {table} ORDER BY id, _valid_from")).to_string()
}

/// The same source under `mode: history`, and under a mart that keeps versions.
fn both() -> [(World, &'static str); 2] {
    let of_mart = with_rows(2, "");
    of_mart.set_mart("loaded_at: true", ALL, OF_MART);
    [(with_rows(2, HISTORY), "original.t"), (of_mart, "mart.m")]
}

fn with_two_versions(world: &World) {
    world.succeeds(on(1));
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    world.succeeds(on(2));
}

fn a_table_and_a_mart_keep_the_same_versions() {
    for (world, table) in both() {
        with_two_versions(&world);
        world.postgres("UPDATE t SET at = at + interval '1 year' WHERE id = 1; DELETE FROM t WHERE id = 2");
        world.succeeds(on(3));
        world.add(2, 3);
        world.succeeds(on(4));
        world.succeeds(on(5));
        assert_eq!(
            versions(&world, table, "id, note, EXTRACT(YEAR FROM at)"),
            "1|first|2024|1|2, 1|second|2025|2|NULL, 2|first|2024|1|3, 2|first|2024|4|NULL, 3|first|2024|4|NULL"
        );
        assert_eq!(world.succeeds(json!({ "verify": {} }))["tables"]["original.t"]["findings"]["changed"], 0);
    }
}

fn a_run_of_an_earlier_time_makes_no_overlap() {
    for (world, table) in both() {
        with_two_versions(&world);
        for (note, day) in [("third", 2), ("fourth", 1)] {
            world.postgres(&format!("UPDATE t SET note = '{note}' WHERE id = 1"));
            world.succeeds(on(day));
        }
        let follows = "_valid_to > _valid_from AND _valid_to = LEAD(_valid_from) OVER (ORDER BY _valid_from)";
        let found = world.warehouse(&format!("SELECT note, {follows} FROM {table} WHERE id = 1 ORDER BY _valid_from"));
        assert_eq!(found, "first|t, second|t, third|t, fourth|NULL");
    }
}

fn a_tables_versions_outlive_a_reload_and_follow_a_new_policy() {
    let world = with_rows(2, HISTORY);
    with_two_versions(&world);
    world.set(&format!("{HISTORY}, columns: {{id: keep, at: keep, note: hash}}"));
    world.succeeds(reload(false));
    assert_eq!(versions(&world, "original.t", "id, LENGTH(note)"), "1|64|1|2, 1|64|2|NULL, 2|64|1|NULL");
    assert_eq!(world.select("COUNT(DISTINCT note)"), "2");
    assert_eq!(changes(&world.night()), [0, 0, 0]);
}

fn a_change_of_settings_hides_no_version() {
    let world = with_rows(1, &format!("{HISTORY}, bad_values: truncate"));
    world.night();
    world.postgres("UPDATE t SET note = 'second'");
    world.set(HISTORY);
    world.night();
    assert_eq!(world.select("note"), "first, second");
}

fn appended_versions_that_differ_only_in_a_refilled_column_both_stay() {
    for order in [["a", "b"], ["b", "a"]] {
        let settings = |form: &str| {
            format!(
                "mode: append, key: [], cursor: at, bad_values: set_null, columns: {{id: keep, at: keep, note: {form}}}"
            )
        };
        let world = with_rows(1, &settings("varchar(50)"));
        for note in order {
            world.postgres(&format!("UPDATE t SET note = '{note}'"));
            world.night();
        }
        world.set(&settings("keep"));
        world.night();
        assert_eq!(world.select("note"), "a, b");
    }
}

fn a_tables_versions_leave_only_when_they_are_given_up() {
    let world = with_rows(2, "");
    world.night();
    world.set(HISTORY);
    world.refuses(json!({}), "its mode changed to or from `history`");
    world.succeeds(reload(false));
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    assert_eq!(changes(&world.night()), [0, 1, 0]);
    for settings in ["", "mode: history, key: [id, note]"] {
        world.set(settings);
        world.refuses(reload(false), "3 of its rows are history");
    }
    world.set("");
    assert_eq!(changes(&world.succeeds(reload(true))), [2, 0, 3]);
    assert_eq!(world.removed("note"), "first, first, second");
}

fn a_marts_versions_leave_only_when_they_are_given_up() {
    let [_, (world, _)] = both();
    world.succeeds(on(1));
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    cancel_after_publishing(&world);
    for input in [reload(true), json!({ "select": ["m"], "reload": true }), json!({ "discard_history": true })] {
        world.succeeds(input);
        assert_eq!(world.mart("id, note"), "1|first, 1|second, 2|first");
    }
    for (yaml, why) in [
        ("", "it is now `table`"),
        ("materialized: view", "it is now `view`"),
        ("materialized: history\nkey: at", "`key` changed"),
    ] {
        world.set_mart("", ALL, yaml);
        world.holds_mart_back(json!({}), why);
    }
    world.set("");
    world.holds_mart_back(json!({ "select": ["mart.m"], "prune": true }), "it is a history");
    world.set_mart("", ALL, OF_MART);
    world.succeeds(json!({ "select": ["m"], "reload": true, "discard_history": true }));
    assert_eq!(world.mart("id, note"), "1|second, 2|first");
}

fn a_mart_follows_new_and_lost_columns() {
    let (world, yaml) = (with_rows(2, ""), "materialized: history\nkey: id\ndeletes: ignore");
    world.set_mart("", "SELECT id, note, 'old' AS lost FROM original.t", yaml);
    world.succeeds(on(1));
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    world.set_mart("", "SELECT CAST(id AS BIGINT) AS id, note, 7 AS added FROM original.t", yaml);
    world.succeeds(on(2));
    world.postgres("DELETE FROM t WHERE id = 2");
    world.succeeds(on(3));
    assert_eq!(versions(&world, "mart.m", "id, lost, added"), "1|old|NULL|1|2, 1|NULL|7|2|NULL, 2|old|7|1|NULL");
    world.set_mart("", "SELECT id, LEN(note) AS note FROM original.t", yaml);
    world.holds_mart_back(json!({}), "column `note` changed from");
}

fn a_column_that_is_read_again_overwrites_no_value() {
    let world = with_rows(3, HISTORY);
    world.postgres("UPDATE t SET note = NULL WHERE id = 3");
    world.succeeds(on(1));
    world.postgres("ALTER TABLE t RENAME note TO remark; UPDATE t SET remark = 'second' WHERE id <> 2");
    world.set(&format!("{HISTORY}, columns: {{id: keep, at: keep, note: {{from: remark}}}}"));
    world.succeeds(on(2));
    assert_eq!(
        versions(&world, "original.t", "id, note"),
        "1|first|1|2, 1|second|2|NULL, 2|first|1|NULL, 3|second|1|NULL"
    );
}

fn a_mart_needs_one_row_for_each_key() {
    let world = with_rows(2, "");
    for sql in ["SELECT 1 AS id, at FROM original.t", "SELECT NULLIF(id, 1) AS id, at FROM original.t"] {
        world.set_mart("", sql, OF_MART);
        world.holds_mart_back(json!({}), "1 values of its key (id) stand twice or are NULL");
    }
}
