//! Small cases with their right values, each of a kind of fault that loses or doubles rows.

#[macro_use]
mod both_ways;

mod appending;
mod changed_settings;
mod checks;
mod erasing;
mod files;
mod guards;
mod incremental;
mod lake;
mod limits;
mod lookups;
mod moved_files;
mod naming;
mod nested;
mod old_runs;
mod privacy;
mod reconciling;
mod restores;
mod retention;
mod rival_files;
mod scheduling;
mod selections;
mod tenants;
mod versions;
mod wide_tables;
mod zones;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::world::{Aim, Fault, World};

pub fn trials() -> Vec<Trial> {
    let modules = [
        appending::trials,
        changed_settings::trials,
        files::trials,
        moved_files::trials,
        rival_files::trials,
        guards::trials,
        lake::trials,
        limits::trials,
        nested::trials,
        old_runs::trials,
        privacy::trials,
        reconciling::trials,
        restores::trials,
        retention::trials,
        wide_tables::trials,
        zones::trials,
        checks::trials,
        incremental::trials,
        lookups::trials,
        selections::trials,
        versions::trials,
        erasing::trials,
        naming::trials,
        scheduling::trials,
        tenants::trials,
    ];
    modules.iter().flat_map(|trials| trials()).collect()
}

/// A PostgreSQL source that has run `sql`, and a project that loads its table `t` with these settings.
fn world(sql: &str, settings: &str) -> World {
    let world = World::new();
    world.postgres(sql);
    world.set(settings);
    world
}

/// `t (id, note, at)`, with a row for each minute of the first of January 2024.
fn with_rows(rows: u32, settings: &str) -> World {
    let world = world("CREATE TABLE t (id int PRIMARY KEY, note text, at timestamptz)", settings);
    world.add(1, rows);
    world
}

fn source(kind: &str, settings: &str) -> String {
    let more = if both_ways::is_by_cursor() && kind != "files" { ", reconcile: never" } else { "" };
    format!("type: {kind}\ndefaults: {{columns: all{more}}}\ntables:\n  t: {{{settings}}}")
}

fn reload(discard_history: bool) -> Value {
    json!({ "select": ["t"], "reload": true, "discard_history": discard_history })
}

/// Its upsert commits, and nobody hears of it.
fn cancel_after_commit(world: &World) {
    let mut run = world.start(json!({}));
    assert!(run.until("upsert").step_with(Aim::Naming("nightshift load"), Fault::KillAfter));
    run.cancel();
    world.settle();
}

/// Runs on until the build of the project's one mart has committed, and stops before anyone hears of that.
fn cancel_after_publishing(world: &World) {
    let mut run = world.start(json!({}));
    assert!(run.until("derive").step_with(Aim::Naming("nightshift publish"), Fault::KillAfter));
    run.cancel();
    world.settle();
}

/// Rows inserted, updated and removed.
fn changes(report: &Value) -> [u64; 3] {
    ["inserted", "updated", "removed"].map(|name| count(report, name))
}

fn count(report: &Value, name: &str) -> u64 {
    report["tables"]["original.t"]["counts"][name].as_u64().unwrap()
}

#[track_caller]
fn assert_has(text: &Value, part: &str) {
    assert!(text.to_string().contains(part), "expected {part:?} in {text:#}");
}

impl World {
    fn set(&self, settings: &str) {
        self.set_with(settings, &[]);
    }

    fn set_with(&self, settings: &str, more: &[(&str, &str)]) {
        self.publish(&[&[("sources/db.yaml", source("postgres", settings).as_str())], more].concat());
    }

    fn add(&self, first: u32, last: u32) {
        self.postgres(&format!(
            "INSERT INTO t (id, note, at) SELECT n, 'first', '2024-01-01Z'::timestamptz + n * interval '1 minute' FROM generate_series({first}, {last}) n"
        ));
    }

    #[track_caller]
    fn succeeds(&self, input: Value) -> Value {
        let report = self.run(input);
        assert_eq!(report["status"], "succeeded", "{report:#}");
        report
    }

    #[track_caller]
    fn night(&self) -> Value {
        self.succeeds(json!({}))
    }

    /// The run fails for this reason, and `original.t` is as it was.
    #[track_caller]
    fn refuses(&self, input: Value, why: &str) -> Value {
        let rows = || self.try_warehouse("SELECT t::text FROM original.t AS t ORDER BY 1").map(|rows| rows.to_string());
        let (before, report) = (rows(), self.run(input));
        assert_eq!(report["status"], "failed", "{report:#}");
        assert_has(&report["reason"], why);
        assert_eq!(rows(), before);
        report
    }

    /// With the table under these settings, and the mart `m`.
    fn set_mart(&self, settings: &str, sql: &str, yaml: &str) {
        self.set_with(settings, &[("marts/m.sql", sql), ("marts/m.yaml", yaml)]);
    }

    fn mart(&self, columns: &str) -> String {
        self.warehouse(&format!("SELECT {columns} FROM mart.m ORDER BY {columns}")).to_string()
    }

    /// The run fails for this reason, and `mart.m` is as it was.
    #[track_caller]
    fn holds_mart_back(&self, input: Value, why: &str) -> Value {
        let rows = || self.try_warehouse("SELECT m::text FROM mart.m AS m ORDER BY 1").map(|rows| rows.to_string());
        let (before, report) = (rows(), self.run(input));
        assert_eq!(report["status"], "failed", "{report:#}");
        assert_has(&report["reason"], why);
        assert_eq!((rows(), self.leftovers()), (before, String::new()));
        report
    }

    fn rows(&self) -> u64 {
        self.warehouse("SELECT COUNT(*) FROM original.t").to_string().parse().unwrap()
    }

    fn select(&self, columns: &str) -> String {
        self.warehouse(&format!("SELECT {columns} FROM original.t ORDER BY 1")).to_string()
    }

    #[track_caller]
    fn restore(&self, what: Value, columns: &str) -> String {
        self.succeeds(json!({ "select": ["t"], "restore": what }));
        self.warehouse(&format!("SELECT {columns} FROM original.t_restored ORDER BY 1")).to_string()
    }

    #[track_caller]
    fn removed(&self, columns: &str) -> String {
        self.restore(json!({ "removed": true }), columns)
    }

    #[track_caller]
    fn archived(&self, columns: &str) -> String {
        self.restore(json!({ "from": "1900-01-01", "to": "2100-01-01" }), columns)
    }

    fn leftovers(&self) -> String {
        let tables = "SELECT tablename FROM pg_tables WHERE schemaname IN ('staging', 'original', 'mart') AND tablename LIKE '\\_%'";
        self.warehouse(tables).to_string() + &self.keys("outbox/").join(", ")
    }
}
