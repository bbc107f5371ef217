//! Incremental marts, and the stamps that they go by.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_has, cancel_after_publishing, with_rows, world};
use crate::world::{Aim, Fault, World};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_row_is_stamped_when_it_is_written_and_only_then,
        rows_without_a_key_keep_their_stamps_when_they_are_written_again,
        a_late_row_and_a_mended_one_are_added_without_a_full_build,
        what_the_new_rows_cannot_tell_calls_for_a_full_build,
        a_filter_on_the_sources_own_time_misses_no_late_row,
        a_key_may_name_a_group_and_be_null,
        a_group_that_a_row_has_left_is_worked_out_again,
        a_key_that_was_stored_as_text_is_found_as_char,
        checks_see_the_table_as_it_would_be,
        appended_rows_go_in_once_though_nobody_heard_of_the_commit,
        a_held_build_that_wakes_after_its_retry_leaves_nothing_behind,
        a_new_check_or_grant_is_no_new_definition,
        rows_that_only_the_mart_has_are_not_given_up_unasked,
        a_mart_that_keeps_its_rows_follows_new_columns,
        a_key_that_the_select_lacks_is_named,
    ]
}

const STAMPED: &str = "cursor: at, loaded_at: true";
const LATEST: &str = "SELECT * FROM {{ ref('t') }} WHERE note <> 'out'
    {% if is_incremental() %} AND _loaded_at > (SELECT MAX(_loaded_at) FROM {{ this }}) {% endif %}";
const BY_ID: &str = "materialized: incremental\nkey: id\n";
const KEEPING: &str = "materialized: incremental\nkey: id\ndeletes: ignore\n";

fn built(sql: &str, yaml: &str) -> World {
    let world = with_rows(3, STAMPED);
    world.set_mart(STAMPED, sql, yaml);
    world.night();
    world
}

/// Its rows inserted and updated, or else why it was built anew.
fn way(report: &Value) -> String {
    let mart = &report["tables"]["mart.m"];
    mart["warnings"][0]
        .as_str()
        .map_or_else(|| format!("{} {}", mart["counts"]["inserted"], mart["counts"]["updated"]), str::to_owned)
}

fn stamps(world: &World) -> String {
    world.select("id, DENSE_RANK() OVER (ORDER BY _loaded_at)")
}

fn a_row_is_stamped_when_it_is_written_and_only_then() {
    let world = with_rows(3, "deletes: mark");
    world.night();
    world.set("deletes: mark, loaded_at: true");
    world.night();
    assert_eq!(world.select("COUNT(_loaded_at)"), "3");
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 2");
    world.add(4, 4);
    world.succeeds(json!({ "at": "2020-01-01" }));
    assert_eq!(stamps(&world), "1|2, 2|3, 3|1, 4|3");
    world.succeeds(super::reload(false));
    assert_eq!(stamps(&world), "1|2, 2|3, 3|1, 4|3");
    world.set("deletes: mark, loaded_at: true, columns: {id: keep, _loaded_at: {from: at}}");
    world.refuses(super::reload(false), "its settings add the column `_loaded_at`");
}

fn rows_without_a_key_keep_their_stamps_when_they_are_written_again() {
    let world = with_rows(3, "mode: replace, key: [], loaded_at: true");
    world.night();
    world.postgres("UPDATE t SET note = 'second' WHERE id = 2");
    world.night();
    assert_eq!(stamps(&world), "1|1, 2|2, 3|1");
}

fn a_late_row_and_a_mended_one_are_added_without_a_full_build() {
    let world = built(LATEST, BY_ID);
    world.postgres("INSERT INTO t VALUES (4, 'late', '2001-01-01Z'); UPDATE t SET note = 'unstamped' WHERE id = 1");
    assert_eq!(way(&world.night()), "1 1");
    assert_eq!(world.mart("id, note"), "1|unstamped, 2|first, 3|first, 4|late");
    let sent = world.submissions();
    assert_eq!((&world.night()["tables"]["mart.m"]["unchanged"], world.submissions()), (&json!(true), sent));
}

fn what_the_new_rows_cannot_tell_calls_for_a_full_build() {
    let world = built(LATEST, BY_ID);
    for (change, why, rows) in [
        ("DELETE FROM t WHERE id = 1", "an input lost rows", "2, 3"),
        ("UPDATE t SET note = 'out' WHERE id = 2", "would give 2 rows, and a full build gives 1", "3"),
        ("UPDATE t SET note = 'out'", "a full build gives 0", ""),
        ("UPDATE t SET note = 'in'", "0 0", "2, 3"),
        ("ALTER TABLE t ADD extra int DEFAULT 7", "it was built anew", "2, 3"),
    ] {
        world.postgres(change);
        assert_has(&way(&world.night()).into(), why);
        assert_eq!(world.mart("id"), rows);
    }
    assert_eq!((world.mart("extra"), world.leftovers()), ("7, 7".into(), String::new()));
}

fn a_filter_on_the_sources_own_time_misses_no_late_row() {
    let world = with_rows(3, "cursor: at");
    let sql = "SELECT * FROM original.t {% if is_incremental() %} WHERE at > (SELECT MAX(at) FROM mart.m) {% endif %}";
    world.set_mart("cursor: at", sql, BY_ID);
    world.night();
    world.add(4, 4);
    assert_eq!(way(&world.night()), "1 0");
    world.postgres("UPDATE t SET note = 'unstamped', at = at - interval '1 day' WHERE id = 1");
    world.night();
    assert_eq!(world.mart("id, note"), "1|unstamped, 2|first, 3|first, 4|first");
    world.postgres("UPDATE t SET note = 'late', at = at + interval '1 second' WHERE id = 3");
    world.night();
    assert_eq!(world.mart("id, note"), "1|unstamped, 2|first, 3|late, 4|first");
}

fn a_key_may_name_a_group_and_be_null() {
    let world = world(
        "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, NULL), (2, ''), (3, 'a'), (4, 'a')",
        "",
    );
    let sql = "SELECT id, note, _loaded_at FROM original.t {% if is_incremental() %} WHERE COALESCE(note, '?') IN
        (SELECT COALESCE(note, '?') FROM original.t WHERE _loaded_at > (SELECT MAX(_loaded_at) FROM {{ this }})) {% endif %}";
    world.set_mart("loaded_at: true", sql, "materialized: incremental\nkey: note");
    world.night();
    world.postgres("INSERT INTO t VALUES (5, NULL), (6, 'a')");
    assert_eq!(way(&world.night()), "2 3");
    assert_eq!(world.mart("id"), "1, 2, 3, 4, 5, 6");
}

fn a_group_that_a_row_has_left_is_worked_out_again() {
    let groups = "SELECT note, COUNT(*) AS n, MAX(_loaded_at) AS latest FROM {{ ref('open') }} {% if is_incremental() %} WHERE note IN
        (SELECT note FROM {{ ref('open') }} WHERE _loaded_at > (SELECT MAX(latest) FROM {{ this }})) {% endif %} GROUP BY note";
    for (input, added) in [("models/open.sql", "1 1"), ("marts/open.sql", "it was built anew")] {
        let world = with_rows(3, STAMPED);
        let open = (input, "SELECT * FROM original.t WHERE note <> 'out'");
        world.set_with(
            STAMPED,
            &[open, ("marts/m.sql", groups), ("marts/m.yaml", "materialized: incremental\nkey: note")],
        );
        world.night();
        world.add(4, 4);
        world.postgres("INSERT INTO t VALUES (5, 'second', now())");
        assert_has(&way(&world.night()).into(), added);
        for (change, rows) in
            [("'second' WHERE id = 1", "first|3, second|2"), ("'out' WHERE id = 2", "first|2, second|2")]
        {
            world.postgres(&format!("UPDATE t SET note = {change}"));
            world.night();
            assert_eq!(world.mart("note, n"), rows);
        }
    }
}

fn a_key_that_was_stored_as_text_is_found_as_char() {
    let coded =
        |kind: &str| LATEST.replace('*', &format!("CAST(CAST(id AS VARCHAR) AS {kind}) AS id, note, _loaded_at"));
    let world = built(&coded("VARCHAR(12)"), KEEPING);
    world.set_mart(STAMPED, &coded("CHAR(8)"), &format!("{KEEPING}sort: note"));
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    assert_eq!(way(&world.succeeds(json!({ "accept": ["m"] }))), "0 1");
    assert_eq!(world.mart("id, note"), "1|second, 2|first, 3|first");
}

fn checks_see_the_table_as_it_would_be() {
    let world = built(LATEST, &format!("{BY_ID}checks: [unique: at]"));
    world.postgres("INSERT INTO t SELECT 4, 'twin', at FROM t WHERE id = 1");
    let report = world.holds_mart_back(json!({}), "fails the check unique (at)");
    world.postgres("UPDATE t SET at = at + interval '1 day' WHERE id = 1");
    assert_eq!(world.resume(&report)["status"], "failed");
    assert_eq!(way(&world.night()), "1 1");
}

fn appended_rows_go_in_once_though_nobody_heard_of_the_commit() {
    let world = built("SELECT COUNT(*) AS n FROM original.t", "materialized: incremental\nkey: []\ndeletes: ignore");
    world.add(4, 4);
    cancel_after_publishing(&world);
    world.night();
    world.succeeds(json!({ "select": ["m"] }));
    assert_eq!(world.mart("n"), "3, 4");
}

fn a_held_build_that_wakes_after_its_retry_leaves_nothing_behind() {
    let world = built(LATEST, &format!("{BY_ID}checks: [sql: 'SELECT id FROM mart.m WHERE id = 4']"));
    world.add(4, 4);
    world.holds_mart_back(json!({}), "fails the check");
    world.postgres("DELETE FROM t WHERE id = 4");
    let mut run = world.start(json!({}));
    assert!(run.until("derive").step_with(Aim::Write(1), Fault::Hold));
    assert_eq!(run.finish()["status"], "succeeded");
    world.release();
    world.settle();
    assert_eq!((world.mart("id"), world.leftovers()), ("1, 2, 3".into(), String::new()));
}

fn a_new_check_or_grant_is_no_new_definition() {
    let world = built(LATEST, BY_ID);
    world.set_mart(STAMPED, LATEST, &format!("{BY_ID}grants: public\nchecks: [min_rows: 3]"));
    assert_eq!(way(&world.night()), "0 0");
    assert_eq!(world.warehouse("SELECT has_table_privilege('public', 'mart.m', 'SELECT')"), "t");
    world.set_mart(STAMPED, &LATEST.replace('*', "id, _loaded_at"), BY_ID);
    assert_eq!(way(&world.night()), "it was built anew, because its definition changed");
}

fn rows_that_only_the_mart_has_are_not_given_up_unasked() {
    let (world, edited) = (built(LATEST, KEEPING), |number: u8| format!("{LATEST} AND {number} > 0"));
    world.set_mart(STAMPED, &edited(1), KEEPING);
    assert_has(&way(&world.night()).into(), "its definition changed");
    world.postgres("DELETE FROM t WHERE id = 1");
    assert_eq!((way(&world.night()), world.mart("id")), ("0 0".into(), "1, 2, 3".into()));
    for (sql, yaml, why) in [
        (edited(2), KEEPING, "would lose 1 row"),
        (edited(1), BY_ID, "set `deletes: ignore` again"),
        (edited(1), "", "it is now `table`"),
    ] {
        world.set_mart(STAMPED, &sql, yaml);
        world.holds_mart_back(json!({}), why);
    }
    world.set_mart(STAMPED, &edited(2), KEEPING);
    world.holds_mart_back(json!({ "select": ["t"], "reload": true, "discard_history": true }), "would lose 1 row");
    world.add(4, 4);
    world.succeeds(json!({ "accept": ["m"] }));
    assert_eq!(world.mart("id"), "1, 2, 3, 4");
    world.holds_mart_back(json!({ "select": ["mart.*"], "reload": true }), "reload mart.m --discard-history");
    world.succeeds(json!({ "select": ["m"], "reload": true, "discard_history": true }));
    assert_eq!(world.mart("id"), "2, 3, 4");
}

fn a_mart_that_keeps_its_rows_follows_new_columns() {
    let world = built(LATEST, KEEPING);
    world.postgres("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD extra int DEFAULT 7, ALTER id TYPE bigint");
    world.add(4, 4);
    world.postgres("UPDATE t SET id = 5000000000 WHERE id = 4");
    world.night();
    assert_eq!((world.mart("id, extra"), world.leftovers()), ("1|NULL, 2|7, 3|7, 5000000000|7".into(), String::new()));
}

fn a_key_that_the_select_lacks_is_named() {
    let world = with_rows(1, STAMPED);
    world.set_mart(STAMPED, LATEST, "materialized: incremental\nkey: idd");
    world.holds_mart_back(json!({}), "`key` names `idd`, which its SELECT does not give. Did you mean `id`?");
}
