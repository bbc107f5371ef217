//! The world itself: each kind of source loads, and its faults strike.

use libtest_mimic::Trial;
use serde_json::json;

use crate::trials;
use crate::world::{Aim, Fault, World};

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'a'), (2, NULL)";
const ROWS: &str = "SELECT id, note FROM original.t ORDER BY id";

pub fn trials() -> Vec<Trial> {
    trials![each_kind_of_source_loads, a_step_outlives_each_fault, a_cancelled_run_resumes, work_files_expire]
}

fn with_table(settings: &str) -> World {
    let world = World::new();
    world.postgres(TABLE);
    world.publish(&[("sources/db.yaml", &format!("type: postgres\ntables:\n  t: {{columns: all, {settings}}}"))]);
    world
}

fn each_kind_of_source_loads() {
    for kind in ["postgres", "mysql", "files"] {
        let world = World::new();
        match kind {
            "postgres" => drop(world.postgres(TABLE)),
            "mysql" => drop(world.mysql(TABLE)),
            _ => world.put("landing/t/a.jsonl", "{\"id\": 1, \"note\": \"a\"}\n{\"id\": 2}\n"),
        }
        let source = format!("type: {kind}\ntables:\n  t: {{columns: all, lake: true}}");
        world.publish(&[("sources/db.yaml", &source), ("marts/m.sql", "SELECT COUNT(*) AS n FROM original.t")]);
        let report = world.run(json!({}));
        assert_eq!(report["status"], "succeeded", "{report:#}");
        assert_eq!(report["tables"]["original.t"]["counts"]["inserted"], 2);
        assert_eq!(world.warehouse(ROWS), "1|a, 2|NULL");
        assert_eq!(world.warehouse("SELECT n FROM mart.m"), "2");
        assert_eq!(world.csv_files("lake/").iter().map(|(_, file)| file.rows.len()).sum::<usize>(), 2);
    }
}

fn a_step_outlives_each_fault() {
    for fault in [Fault::KillBefore, Fault::KillAfter, Fault::LoseReply, Fault::Hold] {
        let world = with_table("");
        let mut run = world.start(json!({}));
        assert!(run.until("upsert").step_with(Aim::Naming("INSERT INTO"), fault));
        assert_eq!(run.finish()["status"], "succeeded", "{fault:?}");
        world.release();
        assert_eq!(world.warehouse(ROWS), "1|a, 2|NULL");
    }
}

fn a_cancelled_run_resumes() {
    let world = with_table("");
    let cancelled = world.start(json!({})).until("copy").cancel();
    assert_eq!((&cancelled["error"], world.alerts().len(), world.submissions()), (&json!("Cancelled"), 1, 0));
    assert_eq!(world.resume(&cancelled)["status"], "succeeded");
    assert_eq!(world.warehouse(ROWS), "1|a, 2|NULL");
}

fn work_files_expire() {
    let world = with_table("");
    world.run(json!({}));
    world.advance("29d");
    assert!(!world.keys("work/").is_empty());
    world.advance("2d");
    assert!(world.keys("work/").is_empty());
}
