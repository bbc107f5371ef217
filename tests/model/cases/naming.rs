//! A table is renamed, paused or dropped.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, with_rows};
use crate::trials;
use crate::world::{Aim, Fault, World};

pub fn trials() -> Vec<Trial> {
    trials![
        a_new_name_alone_is_refused,
        a_renamed_table_keeps_its_archive_and_its_position,
        a_renaming_that_was_overtaken_deletes_nothing,
        a_paused_table_is_left_out_and_catches_up,
        a_paused_mart_is_read_as_it_is_and_catches_up,
        a_dropped_table_leaves_nothing,
        which_rows_came_back_is_renamed_and_dropped_with_the_table,
    ]
}

const ARCHIVING: &str = "cursor: at, lookback: 0s, retain: {column: at, keep: 30d}";

fn set_renamed(world: &World, settings: &str) {
    world.publish(&[(
        "sources/db.yaml",
        &format!("type: postgres\ntables:\n  u: {{from: t, columns: all, {settings}}}"),
    )]);
}

fn tables(world: &World) -> String {
    world.warehouse("SELECT tablename FROM pg_tables WHERE schemaname = 'original' ORDER BY 1").to_string()
}

/// Rows 1 and 2 are archived, 3 is loaded, and 4 has been removed.
fn with_archive() -> World {
    let world = with_rows(4, ARCHIVING);
    world.postgres("UPDATE t SET at = '2024-02-28Z' WHERE id > 2");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 4");
    world.night();
    world
}

fn a_new_name_alone_is_refused() {
    let world = with_rows(2, "mode: snapshot");
    world.night();
    world.advance("1d");
    set_renamed(&world, "mode: snapshot");
    world.refuses(json!({}), "renamed_from: t");
    set_renamed(&world, "mode: snapshot, renamed_from: t");
    world.night();
    assert_eq!(tables(&world), "u");
    assert_eq!(world.warehouse("SELECT COUNT(DISTINCT snapshot_id), COUNT(*) FROM original.u"), "2|4");
}

/// Whichever call the renaming is killed after.
fn a_renamed_table_keeps_its_archive_and_its_position() {
    for call in 0.. {
        let world = with_archive();
        set_renamed(&world, &format!("{ARCHIVING}, renamed_from: t"));
        let mut run = world.start(json!({}));
        if !run.until("erase").step_with(Aim::Write(call), Fault::KillAfter) {
            return assert!(call > 8, "only {call} calls were met");
        }
        run.cancel();
        world.settle();
        assert_eq!(world.night()["tables"]["original.u"]["counts"]["inserted"], 0);
        assert_eq!(tables(&world), "u");
        for (restore, ids) in
            [(json!({ "from": "2020-01-01", "to": "2030-01-01" }), "1, 2"), (json!({ "removed": true }), "4")]
        {
            world.succeeds(json!({ "select": ["u"], "restore": restore }));
            assert_eq!(world.warehouse("SELECT id FROM original.u_restored ORDER BY 1"), ids);
        }
        assert_eq!(world.warehouse("SELECT id FROM original.u"), "3");
    }
}

fn a_paused_table_is_left_out_and_catches_up() {
    let world = with_rows(1, "");
    let set = |settings| world.set_mart(settings, "SELECT id FROM original.t", "");
    set("cursor: at");
    world.night();
    world.add(2, 2);
    set("cursor: at, paused: true");
    world.night();
    assert_eq!(world.mart("id"), "1");
    set("cursor: at");
    world.night();
    assert_eq!(world.mart("id"), "1, 2");
}

fn a_paused_mart_is_read_as_it_is_and_catches_up() {
    let world = with_rows(1, "");
    let night = |yaml| {
        let mart = [("marts/first.sql", "SELECT id FROM original.t"), ("marts/first.yaml", yaml)];
        let reader =
            ("marts/m.sql", "SELECT MAX(id) AS paused, (SELECT MAX(id) FROM original.t) AS loaded FROM mart.first");
        world.set_with("cursor: at", &[&mart[..], &[reader]].concat());
        world.night();
        world.mart("paused || ' of ' || loaded")
    };
    assert_eq!(night("paused: false"), "1 of 1");
    world.add(2, 2);
    assert_eq!(night("paused: true"), "1 of 2");
    assert_eq!(night("paused: false"), "2 of 2");
}

fn a_dropped_table_leaves_nothing() {
    let world = with_archive();
    let drop = |discards: bool| json!({ "select": ["original.t"], "drop": true, "discard_history": discards });
    assert_has(&world.refuses(drop(true), "original.t")["reason"], "project");
    world.publish(&[("marts/m.sql", "SELECT 1 AS n")]);
    world.refuses(drop(false), "--discard-history");
    world.succeeds(drop(true));
    assert_eq!((tables(&world), world.places_with("2024-01-01 00:0")), (String::new(), Vec::new()));
    world.set("");
    world.night();
    assert_eq!(world.select("id"), "1, 2, 3");
}

fn which_rows_came_back_is_renamed_and_dropped_with_the_table() {
    let world = with_archive();
    let lists = || world.warehouse("SELECT COUNT(*) FROM pg_tables WHERE tablename LIKE '%returned'");
    world.set("cursor: at, reconcile: always");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 2");
    world.night();
    set_renamed(&world, &format!("{ARCHIVING}, reconcile: always, renamed_from: t"));
    world.night();
    world.add(2, 2);
    let counts = &world.night()["tables"]["original.u"]["counts"];
    assert_eq!((&counts["inserted"], lists().to_string()), (&json!(1), "1".into()));
    world.publish(&[("marts/m.sql", "SELECT 1 AS n")]);
    world.succeeds(json!({ "select": ["original.u"], "drop": true, "discard_history": true }));
    assert_eq!(lists(), "0");
}

fn a_renaming_that_was_overtaken_deletes_nothing() {
    let (world, renamed) = (with_archive(), format!("{ARCHIVING}, renamed_from: t"));
    set_renamed(&world, &renamed);
    let mut run = world.start(json!({}));
    assert!(run.until("erase").step_with(Aim::Naming("CopyObject"), Fault::KillBefore));
    run.cancel();
    set_renamed(&world, ARCHIVING);
    world.succeeds(json!({ "accept": ["u"] }));
    let archives = world.keys("archives/original.t/");
    set_renamed(&world, &renamed);
    world.refuses(json!({}), "is there already");
    assert_eq!((archives.len(), world.keys("archives/original.t/")), (1, archives));
    set_renamed(&world, ARCHIVING);
    world.succeeds(json!({ "select": ["original.t"], "drop": true, "discard_history": true }));
}
