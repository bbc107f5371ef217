//! Checks across tables and by the time, checks of source tables, and descriptions.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, with_rows};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_value_without_its_parent_fails,
        a_table_goes_stale_though_nothing_is_built,
        a_source_table_that_fails_a_check_is_loaded_and_holds_its_marts_back,
        a_checks_own_with_clause_does_not_hide_the_table,
        descriptions_become_comments_and_build_nothing,
    ]
}

const ALL: &str = "SELECT * FROM original.t";

fn a_value_without_its_parent_fails() {
    let world = with_rows(3, "");
    let sql = "SELECT id, NULLIF(id + 1, 2) AS next FROM original.t";
    for parent in ["original.t.id", "mart.m.id"] {
        world.set_mart("", sql, &format!("checks: [relationships: {{next: {parent}}}]"));
        world.holds_mart_back(json!({}), &format!("relationships (next to {parent}): 1 value fails"));
    }
    world.set_mart("", sql, "checks: [{relationships: {next: mart.m.id}, where: id < 3}]");
    world.night();
}

fn a_table_goes_stale_though_nothing_is_built() {
    let world = with_rows(3, "");
    world.set_mart("", ALL, "checks: [fresh: {at: 36h}]");
    world.succeeds(json!({ "at": "2024-01-02" }));
    assert_eq!(world.succeeds(json!({ "at": "2024-01-02T12:00" }))["tables"]["mart.m"]["unchanged"], true);
    world.holds_mart_back(json!({ "at": "2024-01-02T12:04" }), "it fails the check fresh (at within 36h)");
}

fn a_source_table_that_fails_a_check_is_loaded_and_holds_its_marts_back() {
    let world = with_rows(3, "");
    world.set_mart("checks: [not_null: note, {unique: note, warn: true}]", ALL, "");
    assert_has(&world.night()["tables"]["checks of original.t"]["warnings"], "unique (note)");
    let sent = world.submissions();
    world.night();
    assert_eq!(world.submissions(), sent);
    world.postgres("INSERT INTO t (id) VALUES (4)");
    for _ in 0..2 {
        let report = world.holds_mart_back(json!({}), "it fails the check not_null (note): 1 row fails");
        assert_has(&report["tables"]["mart.m"]["reason"], "it reads original.t, which did not pass its checks");
    }
    assert_eq!(world.rows(), 4);
    let files = [("models/v.sql", ALL), ("marts/m.sql", "SELECT * FROM model.v")];
    world.set_with("checks: [not_null: note]", &files);
    let report = world.holds_mart_back(json!({ "select": ["m"] }), "it fails the check not_null (note)");
    assert_has(&report["tables"]["mart.m"]["reason"], "it reads original.t, which did not pass its checks");
}

fn a_checks_own_with_clause_does_not_hide_the_table() {
    let world = with_rows(3, "");
    let check = "WITH m AS (SELECT 1 AS id) SELECT id FROM mart.m EXCEPT SELECT id FROM m";
    world.set_mart("", ALL, &format!("checks: [sql: {check}]"));
    world.holds_mart_back(json!({}), "2 rows fail");
}

fn descriptions_become_comments_and_build_nothing() {
    let world = with_rows(3, "");
    let comments = |table: &str| {
        world
            .warehouse(&format!("SELECT obj_description('{table}'::regclass), col_description('{table}'::regclass, 2)"))
    };
    let source = "description: Ann's, columns: {id: keep, note: {description: 'C:\\ \"it\"'}}";
    let publish = |yaml| {
        world.set_with(
            source,
            &[
                ("marts/m.sql", ALL),
                ("marts/m.yaml", yaml),
                ("models/v.sql", ALL),
                ("models/v.yaml", "description: Seen"),
            ],
        )
    };
    publish("description: First");
    world.night();
    assert_eq!(comments("original.t"), "Ann's|C:\\ \"it\"");
    assert_eq!(world.warehouse("SELECT obj_description('model.v'::regclass)"), "Seen");
    publish("description: ''\ncolumns: {note: {description: Second}, lost: {description: x}}");
    let mart = &world.night()["tables"]["mart.m"];
    assert_eq!(
        (&mart["unchanged"], &mart["warnings"]),
        (&json!(true), &json!(["`columns` describes lost, which it does not have"]))
    );
    world.add(4, 4);
    world.night();
    assert_eq!(comments("mart.m"), "NULL|Second");
}
