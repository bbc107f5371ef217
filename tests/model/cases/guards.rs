//! What stops a load, what lets it pass, and what a commit asserts.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, cancel_after_commit, changes, source, with_rows};

pub fn trials() -> Vec<Trial> {
    both_ways![
        a_repair_does_not_take_a_source_with_rows_for_an_empty_one,
        a_table_does_not_shrink_by_more_than_half,
        the_first_deletes_from_a_table_of_release_1_are_asked_about,
        an_ordinary_turnover_needs_nobody,
        an_old_batch_that_is_refused_stops_no_later_night,
        other_peoples_tables_are_left_alone,
        another_environments_table_is_left_alone,
        another_projects_table_is_left_alone,
        rows_that_do_not_add_up_are_not_committed,
        a_removal_is_counted_after_its_work_files_have_expired,
    ]
}

fn a_table_does_not_shrink_by_more_than_half() {
    for settings in ["mode: replace", "mode: replace, key: []", "deletes: remove, cursor: at", "deletes: mark"] {
        let world = with_rows(1000, settings);
        world.night();
        world.postgres("DELETE FROM t WHERE id > 1");
        let refused = world.refuses(json!({}), "999 of its 1000 rows, and `max_shrink` allows 50%");
        assert_has(&refused["reason"], "`nightshift run --select original.t --accept original.t`");
        assert_eq!(world.alerts().len(), 1);
        let resumed = world.succeeds(json!({ "run": refused["run"], "resume": true, "accept": ["t"] }));
        assert_eq!(
            (&resumed["tables"]["original.t"]["counts"]["deleted"], world.leftovers()),
            (&json!(999), String::new())
        );
    }
}

fn the_first_deletes_from_a_table_of_release_1_are_asked_about() {
    for (answer, accept, left) in [("", &["db"][..], 8), ("deletes: remove", &[], 8), ("deletes: ignore", &[], 10)] {
        let world = with_rows(10, "cursor: at, deletes: ignore, reconcile: never");
        world.night();
        world.edit_states(|state| drop(state.pointer_mut("/loaded/settings").map(serde_json::Value::take)));
        world.set("cursor: at, reconcile: always");
        world.night();
        world.postgres("DELETE FROM t WHERE id = 1");
        let refused = world.refuses(json!({}), "this would remove 1 of its 10 rows, which the source has deleted");
        world.set(&format!("cursor: at, reconcile: always, {answer}"));
        world.succeeds(json!({ "run": refused["run"], "resume": true, "accept": accept }));
        if answer != "deletes: ignore" {
            world.set("cursor: at, reconcile: always");
        }
        world.postgres("DELETE FROM t WHERE id = 2");
        world.night();
        assert_eq!(world.rows(), left, "{answer}");
    }
}

fn an_old_batch_that_is_refused_stops_no_later_night() {
    let world = with_rows(3, "mode: replace");
    world.night();
    world.postgres("DELETE FROM t");
    world.start(json!({})).until("copy").cancel();
    world.add(2, 4);
    assert_has(&world.night()["tables"]["original.t"]["warnings"], "so the source was read again");
    assert_eq!((world.select("id"), world.leftovers()), ("2, 3, 4".into(), String::new()));
}

fn an_ordinary_turnover_needs_nobody() {
    let world = with_rows(200, "mode: replace, key: []");
    world.night();
    world.postgres("UPDATE t SET note = 'second'; DELETE FROM t WHERE id > 100");
    assert_eq!(changes(&world.night()), [100, 0, 200]);
    world.postgres("DELETE FROM t WHERE id > 1");
    assert_eq!(changes(&world.night()), [0, 0, 99]);

    world.add(2, 500);
    world.night();
    world.set("mode: replace, key: [], max_shrink: 100%");
    world.postgres("DELETE FROM t WHERE id > 1");
    assert_eq!(changes(&world.night()), [0, 0, 499]);
}

fn other_peoples_tables_are_left_alone() {
    let world = with_rows(1, "");
    world.set_with("mode: replace", &[("marts/budget.sql", "SELECT 1 AS id")]);
    world.warehouse(
        "CREATE SCHEMA IF NOT EXISTS original; CREATE SCHEMA IF NOT EXISTS mart;
         CREATE TABLE original.t AS SELECT n AS id FROM generate_series(1, 500) n; CREATE TABLE mart.budget AS TABLE original.t",
    );
    for _ in 0..2 {
        let report = world.refuses(json!({}), "original.t exists, and Nightshift did not make it");
        assert_has(&report["tables"]["mart.budget"]["reason"], "--accept mart.budget");
        assert_eq!(world.warehouse("SELECT COUNT(*) FROM mart.budget"), "500");
    }
    assert_eq!(changes(&world.succeeds(json!({ "accept": ["t", "budget"] }))), [0, 1, 499]);
    assert_eq!(world.removed("COUNT(*)"), "499");
    world.add(2, 2);
    world.night();
}

fn another_environments_table_is_left_alone() {
    let mut world = with_rows(3, "mode: replace");
    world.night();
    world.move_to_environment("dev");
    world.set("mode: replace, where: id = 1");
    let report = world.refuses(json!({}), "belongs to project shop (local)");
    assert_has(&report["reason"], "--accept original.t --env dev");
    // The same stack made again finds its own table.
    world.move_to_environment("local");
    world.set("mode: replace");
    assert_eq!(changes(&world.night()), [0, 0, 0]);
}

fn another_projects_table_is_left_alone() {
    let world = with_rows(3, "");
    world.night();
    world.publish(&[("nightshift.yaml", "version: 1\nname: other"), ("sources/db.yaml", &source("postgres", ""))]);
    world.refuses(json!({}), "belongs to project shop");
}

fn rows_that_do_not_add_up_are_not_committed() {
    let world = with_rows(3, "deletes: remove");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    let mut run = world.start(json!({}));
    run.until("upsert");
    world.warehouse("INSERT INTO original.t (id) VALUES (1)");
    let failed = run.finish();
    assert_has(&failed["reason"], "did not add up");
    assert_eq!(world.select("id"), "1, 1, 2, 3");
    assert_eq!((changes(&world.resume(&failed)), world.select("id")), ([0, 0, 2], "2, 3".into()));
}

fn a_repair_does_not_take_a_source_with_rows_for_an_empty_one() {
    let world = with_rows(3, "cursor: at");
    world.night();
    world.postgres("DELETE FROM t");
    world.add(100, 100);
    world.succeeds(json!({ "verify": { "repair": true } }));
    world.night();
    assert_eq!(world.select("id"), "100");
}

fn a_removal_is_counted_after_its_work_files_have_expired() {
    let world = with_rows(3, "deletes: remove");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    cancel_after_commit(&world);
    world.advance("35d");
    assert_eq!((changes(&world.night()), world.select("id")), ([0, 0, 1], "2, 3".into()));
}
