//! An old run never undoes a later one, and a snapshot that has been taken stands.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, cancel_after_publishing, reload, with_rows};
use crate::world::{Aim, Fault};

pub fn trials() -> Vec<Trial> {
    both_ways![
        snapshots_do_not_go_with_their_mode,
        a_finished_snapshot_stands,
        a_half_read_snapshot_is_not_finished_later,
        an_overtaken_run_does_not_pass_over_a_change_to_snapshot,
        a_resume_does_not_reload_again,
        a_slow_run_builds_the_newer_definition,
        a_slow_run_does_not_undo_a_build_that_nobody_heard_of,
        a_slow_run_loads_by_the_newer_settings,
        a_resume_does_not_take_a_mart_back_in_time,
        a_resume_does_not_undo_a_later_resume,
        a_backfills_windows_are_pinned,
        a_restore_has_one_writer,
        a_resumed_repair_mends_what_differs_by_then,
    ]
}

fn snapshots_do_not_go_with_their_mode() {
    let world = with_rows(2, "mode: snapshot");
    world.night();
    world.night();
    world.set("");
    world.refuses(json!({}), "nightshift reload");
    world.refuses(reload(false), "4 of its rows are history");
    world.succeeds(reload(true));
    assert_eq!((world.rows(), world.removed("COUNT(DISTINCT snapshot_id)")), (2, "2".into()));
}

fn a_finished_snapshot_stands() {
    let world = with_rows(1, "mode: snapshot");
    world.succeeds(json!({ "at": "2024-02-01" }));
    world.postgres("UPDATE t SET note = 'second'");
    assert_has(&world.succeeds(json!({ "at": "2024-02-01" }))["tables"]["original.t"]["warnings"], "stands");
    assert_eq!(world.select("note"), "first");
    world.succeeds(json!({ "at": "2024-02-01", "select": ["t"], "discard_history": true }));
    assert_eq!((world.select("note"), world.removed("note")), ("second".into(), "first".into()));
}

fn a_half_read_snapshot_is_not_finished_later() {
    for next_night_runs in [true, false] {
        let world = with_rows(100, "mode: snapshot, slice_rows: 50");
        world.postgres("ANALYZE t");
        let mut run = world.start(json!({}));
        assert_eq!(run.until("extract").step().next_step(), Some("extract"));
        let half_read = run.cancel();
        world.advance("1d");
        world.postgres("UPDATE t SET note = 'second'");
        if next_night_runs {
            world.night();
        }
        assert_eq!(world.resume(&half_read)["status"], "succeeded");
        assert_eq!(world.select("COUNT(DISTINCT snapshot_id), COUNT(*), MIN(note)"), "1|100|second");
    }
}

fn an_overtaken_run_does_not_pass_over_a_change_to_snapshot() {
    let world = with_rows(2, "");
    let old = world.start(json!({})).until("lock").cancel();
    world.night();
    world.set("mode: snapshot");
    world.refuses(json!({ "run": old["run"], "resume": true }), "nightshift reload");
}

fn a_resume_does_not_reload_again() {
    let world = with_rows(1, "");
    let publish =
        |settings: &str, mart: &str| world.set_with(&format!("mode: snapshot, {settings}"), &[("marts/m.sql", mart)]);
    publish("", "SELECT 1 / (COUNT(*) - COUNT(*)) AS n FROM original.t");
    let failed = world.run(reload(true));
    assert_eq!(failed["status"], "failed");
    publish("bad_values: set_null", "SELECT COUNT(*) AS n FROM original.t");
    for _ in 0..3 {
        world.advance("1d");
        world.night();
    }
    assert_eq!((&world.resume(&failed)["status"], world.rows()), (&json!("succeeded"), 4));
}

fn a_slow_run_builds_the_newer_definition() {
    let world = with_rows(1, "");
    let publish = |factor: u32| {
        let view = format!("SELECT id * {factor} AS id FROM original.t");
        world.set_with(
            "",
            &[("models/v.sql", &view), ("marts/m.sql", &format!("SELECT SUM(id) + {factor} AS n FROM model.v"))],
        );
    };
    publish(1);
    world.night();
    world.add(2, 2);
    let mut slow = world.start(json!({}));
    slow.until("copy");
    publish(10);
    world.succeeds(json!({ "select": ["v"] }));
    assert_eq!(slow.finish()["status"], "succeeded");
    assert_eq!(world.warehouse("SELECT n, (SELECT MAX(id) FROM model.v) FROM mart.m"), "40|20");
}

fn a_slow_run_does_not_undo_a_build_that_nobody_heard_of() {
    let world = with_rows(1, "");
    world.set_mart("", "SELECT 1 AS version FROM original.t", "");
    world.night();
    let mut slow = world.start(json!({}));
    slow.until("lock");
    world.set_mart("", "SELECT 2 AS version FROM original.t", "");
    cancel_after_publishing(&world);
    assert_eq!((&slow.finish()["status"], world.mart("version")), (&json!("succeeded"), "2".into()));
}

fn a_slow_run_loads_by_the_newer_settings() {
    let world = with_rows(2, "mode: replace, where: id = 1");
    let mut slow = world.start(json!({}));
    slow.until("lock");
    world.set("mode: replace");
    world.night();
    assert_eq!((&slow.finish()["status"], world.select("id")), (&json!("succeeded"), "1, 2".into()));
}

fn a_resume_does_not_take_a_mart_back_in_time() {
    let world = with_rows(1, "");
    world.set_with("", &[("marts/m.sql", "SELECT :run_date AS day FROM original.t")]);
    let failed = world.start(json!({ "at": "2024-02-02" })).until("copy").cancel();
    world.succeeds(json!({ "at": "2024-02-10" }));
    assert_eq!(world.resume(&failed)["status"], "succeeded");
    assert_eq!(world.warehouse("SELECT day FROM mart.m"), "2024-02-10");
    world.succeeds(json!({ "at": "2024-02-02" }));
    assert_eq!(world.warehouse("SELECT day FROM mart.m"), "2024-02-02");
}

fn a_resume_does_not_undo_a_later_resume() {
    let world = with_rows(1, "");
    world.set_with("", &[("marts/m.sql", "SELECT :run_date AS day FROM original.t")]);
    let [first, second] =
        ["2024-02-01", "2024-02-20"].map(|at| world.start(json!({ "at": at })).until("copy").cancel());
    world.succeeds(json!({ "at": "2024-02-10" }));
    for failed in [second, first] {
        assert_eq!(world.resume(&failed)["status"], "succeeded");
        assert_eq!(world.warehouse("SELECT day FROM mart.m"), "2024-02-20");
    }
}

fn a_backfills_windows_are_pinned() {
    let world = with_rows(4000, "");
    let publish = |zone: &str| {
        world.set_with("cursor: at", &[("nightshift.yaml", &format!("version: 1\nname: shop\ntimezone: {zone}"))])
    };
    publish("Asia/Tokyo");
    world.night();
    world.postgres("UPDATE t SET note = 'second'");
    let mut run = world.start(json!({ "backfill": { "from": "2024-01-01", "to": "2024-01-03" } }));
    let failed = run.until("upsert").step().until("copy").cancel();
    publish("America/New_York");
    assert_eq!(world.resume(&failed)["status"], "succeeded");
    // Tokyo's third of January begins 39 hours into the year.
    assert_eq!(world.warehouse("SELECT COUNT(*), MAX(id) FROM original.t WHERE note = 'second'"), "2339|2339");
}

fn a_restore_has_one_writer() {
    let world = with_rows(30, "retain: {column: at, keep: 1d}");
    world.night();
    let input = json!({ "select": ["t"], "restore": { "from": "2024-01-01", "to": "2024-01-02" } });
    let mut first = world.start(input.clone());
    assert!(first.until("upkeep").step_with(Aim::Naming("COPY"), Fault::Hold));
    world.refuses(input.clone(), "locked by run");
    first.cancel();
    world.succeeds(input);
    world.release();
    assert_eq!(
        (world.warehouse("SELECT COUNT(*) FROM original.t_restored").to_string(), world.leftovers()),
        ("30".into(), String::new())
    );
}

fn a_resumed_repair_mends_what_differs_by_then() {
    let world = with_rows(200, "");
    world.night();
    world.postgres("UPDATE t SET note = 'second' WHERE id = 1");
    let cancelled = world.start(json!({ "verify": { "repair": true } })).until("upsert").step().until("copy").cancel();
    world.postgres("UPDATE t SET note = 'second' WHERE id = 200");
    assert_eq!(world.resume(&cancelled)["status"], "succeeded");
    assert_eq!(world.warehouse("SELECT id FROM original.t WHERE note = 'second' ORDER BY 1"), "1, 200");
}
