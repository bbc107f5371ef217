//! A subject, or a column's values, leave every copy and stay out.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_has, reload, source, world};
use crate::trials;
use crate::world::{Aim, Fault, World, erasure};

pub fn trials() -> Vec<Trial> {
    trials![
        a_subject_leaves_every_copy_and_stays_out,
        a_hashed_subject_does_too,
        an_erasure_may_be_killed_at_each_call,
        a_dry_run_counts_and_changes_nothing,
        a_subject_leaves_a_table_of_files_and_its_rejects,
        a_mart_that_keeps_rows_has_to_name_its_subject,
        a_load_that_is_under_way_does_not_bring_the_subject_back,
        another_hash_key_stops_the_load,
        a_run_that_knows_no_subject_loads_nothing,
        a_history_is_searched_after_the_model_that_it_reads_is_built,
        a_final_period_loses_a_subject_that_the_source_has_deleted,
        rejects_without_the_column_are_not_called_clean,
        a_purged_column_leaves_every_copy,
    ]
}

const ANN: &str = "ann@example.com";
const ROLLUP: &str =
    "rollup:\n  from: original.t\n  time: at\n  every: day\n  by: [email]\n  measures: {visits: count}";
const MARTS: [(&str, &str); 5] = [
    ("marts/m.sql", "SELECT id, email, note FROM original.t"),
    ("marts/m.yaml", "export: {format: csv}"),
    ("marts/past.sql", "SELECT id, email, note FROM original.t"),
    ("marts/past.yaml", "materialized: history\nkey: id"),
    ("marts/visits.yaml", ROLLUP),
];

fn settings(policy: &str) -> String {
    format!(
        "cursor: at, lake: true, retain: {{column: at, keep: 30d}}, bad_values: skip_row, subject: {{person: email}}, \
         columns: {{email: {policy}, note: varchar(20), \"*\": keep}}"
    )
}

/// Ann and Bob each have a row that is archived, one that is rejected, one that is removed, and one that has changed.
fn with_copies(policy: &str) -> World {
    let world = world(
        "CREATE TABLE t (id int PRIMARY KEY, email text, note text, at timestamptz);
         INSERT INTO t SELECT id + later, name || '@example.com', name || '-' || note, at::timestamptz
         FROM (VALUES (0, 'ann'), (10, 'bob')) AS people (later, name),
              (VALUES (1, 'old', '2023-06-01Z'), (2, 'far too long for its column', '2024-02-20Z'),
                      (3, 'removed', '2024-02-21Z'), (4, 'first', '2024-02-22Z')) AS notes (id, note, at)",
        &settings(policy),
    );
    world.set_with(&settings(policy), &MARTS);
    world.night();
    world.postgres("DELETE FROM t WHERE id % 10 = 3; UPDATE t SET note = replace(note, 'first', 'second'), at = '2024-02-23Z' WHERE id % 10 = 4");
    world.advance("1d");
    world.night();
    assert_eq!(world.removed("note"), "ann-removed, bob-removed");
    world
}

/// All but exports, of which only the latest is replaced.
fn copies(world: &World, text: &str) -> Vec<String> {
    let latest = world.keys("exports/").into_iter().rfind(|key| key.ends_with(".gz")).unwrap();
    let latest = latest.rsplit_once('/').unwrap().0;
    world
        .places_with(text)
        .into_iter()
        .filter(|place| !place.starts_with("exports/") || place.starts_with(latest))
        .collect()
}

#[track_caller]
fn assert_gone(world: &World, stored: &str) {
    for text in ["ann-", ANN, stored] {
        assert_eq!(copies(world, text), [""; 0], "these hold {text}");
    }
    assert_eq!(world.select("note"), "bob-second");
    assert_eq!(
        world.warehouse("SELECT note FROM mart.past ORDER BY 1").to_string(),
        "bob-first, bob-removed, bob-second"
    );
}

fn erase_and_try_to_bring_back(policy: &str) {
    let world = with_copies(policy);
    let stored = world.warehouse("SELECT email FROM original.t WHERE id = 4").to_string();
    let before = json!(copies(&world, &stored));
    for place in ["lake/", "removed/", "work/", "exports/", "original.t_restored", "mart.m", "mart.past", "mart.visits"]
    {
        assert_has(&before, place);
    }
    let lasting = |world: &World| {
        Vec::from_iter(
            copies(world, "bob-")
                .into_iter()
                .filter(|place| !place.starts_with("work/") && !place.starts_with("exports/")),
        )
    };
    let others = lasting(&world);
    world.succeeds(erasure(ANN, None));
    assert_gone(&world, &stored);
    assert_eq!(lasting(&world), others);
    world.postgres("UPDATE t SET at = '2024-02-24Z' WHERE id = 4; INSERT INTO t VALUES (5, 'ann@example.com', 'ann-new', '2024-02-25Z')");
    let backfill = json!({ "select": ["t"], "backfill": { "from": "2023-01-01", "to": "2024-03-01" } });
    for input in [json!({}), backfill, reload(false), json!({ "select": ["t"], "verify": { "repair": true } })] {
        world.advance("1d");
        world.succeeds(input);
        assert_gone(&world, &stored);
    }
    assert_eq!(world.archived("note"), "bob-old");
    assert_gone(&world, &stored);
}

fn a_subject_leaves_every_copy_and_stays_out() {
    erase_and_try_to_bring_back("keep");
}

fn a_hashed_subject_does_too() {
    erase_and_try_to_bring_back("hash");
}

/// Each attempt is killed one call later than the last, and its run is then given up and asked for anew.
fn an_erasure_may_be_killed_at_each_call() {
    let calls_of = |visit| (0..).take_while(|call| is_killed_and_mended(visit, *call)).count();
    let kills: usize = (0..).map(calls_of).take_while(|calls| *calls > 0).sum();
    eprintln!("An erasure was killed after each of its {kills} writes");
    assert!(kills > 30);
}

/// Kills the erase step that comes after `visit` others. Returns whether there is such a call.
fn is_killed_and_mended(visit: usize, call: usize) -> bool {
    let world = with_copies("keep");
    let (mut run, mut visits) = (world.start(erasure(ANN, None)), 0);
    while let Some(step) = run.next_step() {
        if step == "erase" && visits == visit {
            if !run.step_with(Aim::Write(call), Fault::KillAfter) {
                return false;
            }
            run.cancel();
            world.settle();
            world.succeeds(erasure(ANN, None));
            assert_gone(&world, ANN);
            assert_eq!((world.removed("note"), world.archived("note")), ("bob-removed".into(), "bob-old".into()));
            return true;
        }
        visits += usize::from(step == "erase");
        run.step();
    }
    false
}

fn places(report: &Value) -> &Value {
    &report["tables"]["original.t"]["sweep"]["places"]
}

fn a_dry_run_counts_and_changes_nothing() {
    let (world, mut input) = (with_copies("keep"), erasure("Ann@Example.com ", None));
    input["erase"]["dry_run"] = true.into();
    let before = world.places_with(ANN);
    let counted = world.succeeds(input);
    assert_eq!(places(&counted)["original.t"], 1, "{counted:#}");
    assert_eq!((world.places_with(ANN), world.keys("erased/")), (before, Vec::new()));
    assert_eq!(places(&world.succeeds(erasure(ANN, None))), places(&counted));
}

fn a_subject_leaves_a_table_of_files_and_its_rejects() {
    let world = World::new();
    let columns = "columns: {email: keep, n: integer}, bad_values: skip_row, subject: {person: email}";
    world.publish(&[("sources/db.yaml", &source("files", columns))]);
    let lines = |n| format!("{}\n{}\n", json!({ "email": ANN, "n": n }), json!({ "email": "bob@example.com", "n": n }));
    world.put("landing/t/a.jsonl", lines(json!(1)) + &lines(json!("one")));
    world.night();
    world.succeeds(erasure(ANN, None));
    world.put("landing/t/b.jsonl", lines(json!(2)) + &lines(json!("two")));
    for input in [json!({}), reload(false)] {
        world.succeeds(input);
        assert_eq!(world.places_with(ANN), ["landing/t/a.jsonl", "landing/t/b.jsonl"]);
        assert_eq!(world.select("n, email"), "1|bob@example.com, 2|bob@example.com");
    }
}

fn a_mart_that_keeps_rows_has_to_name_its_subject() {
    let world = world("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 2), (2, 1)", "");
    let set = |more| {
        world.set_mart(
            "subject: {person: id}",
            "SELECT id, n FROM original.t",
            &format!("materialized: history\nkey: id\n{more}"),
        )
    };
    set("");
    world.night();
    world.refuses(erasure("1", None), "does not say which of them are a person's");
    set("subject: {person: id}");
    world.succeeds(erasure("1", None));
    assert_eq!((world.select("id, n"), world.mart("id, n")), ("2|1".into(), "2|1".into()));
}

fn a_load_that_is_under_way_does_not_bring_the_subject_back() {
    for step in ["extract", "copy", "upsert"] {
        let world = with_copies("keep");
        world.postgres("UPDATE t SET note = 'ann-third', at = '2024-02-24Z' WHERE id = 4");
        let stopped = world.start(json!({})).until(step).cancel();
        world.succeeds(erasure(ANN, None));
        assert_gone(&world, ANN);
        assert_eq!(world.resume(&stopped)["status"], "succeeded");
        assert_gone(&world, ANN);
    }
}

fn another_hash_key_stops_the_load() {
    let world = with_copies("keep");
    world.succeeds(erasure(ANN, None));
    world.set_hash_key("another");
    world.refuses(json!({}), "hash key");
}

fn a_purged_column_leaves_every_copy() {
    let world = with_copies("keep");
    let purge = json!({ "purge": "t.note" });
    world.refuses(purge.clone(), "Set `note: drop` first");
    world.set(&settings("keep").replace("varchar(20)", "drop"));
    for mart in ["mart.m", "mart.past", "mart.visits"] {
        world.succeeds(json!({ "select": [mart], "drop": true, "discard_history": true }));
    }
    world.succeeds(purge);
    let left =
        |text| Vec::from_iter(world.places_with(text).into_iter().filter(|place| !place.starts_with("exports/")));
    assert_eq!([left("ann-"), left("bob-")].concat(), [""; 0]);
    world.night();
    assert_eq!(
        (world.select("id"), world.archived("id"), world.removed("id")),
        ("2, 4, 12, 14".into(), "1, 11".into(), "3, 13".into())
    );
}

const TWO_PEOPLE: &str = "CREATE TABLE t (id int PRIMARY KEY, email text, at timestamptz);
     INSERT INTO t VALUES (1, 'ann@example.com', '2024-01-01Z'), (2, 'bob@example.com', '2024-01-01Z')";
const SUBJECT: &str = "subject: {person: email}";

fn a_run_that_knows_no_subject_loads_nothing() {
    let world = world(TWO_PEOPLE, "mode: snapshot");
    world.night();
    let mut earlier = world.start(json!({}));
    earlier.until("lock");
    world.set(&format!("mode: snapshot, {SUBJECT}"));
    world.succeeds(erasure(ANN, None));
    let refused = earlier.finish();
    assert_has(&refused["reason"], "has no `subject` to keep them out by");
    assert_eq!((&world.resume(&refused)["status"], world.places_with(ANN)), (&json!("succeeded"), Vec::new()));
    world.set("mode: snapshot");
    world.refuses(json!({}), "--accept");
    world.succeeds(json!({ "accept": ["t"] }));
    world.night();
}

fn a_history_is_searched_after_the_model_that_it_reads_is_built() {
    let world = world(TWO_PEOPLE, SUBJECT);
    let marts = [
        ("marts/between.sql", "SELECT id, email FROM original.t"),
        ("marts/m.sql", "SELECT id, email FROM mart.between"),
        ("marts/m.yaml", "materialized: history\nkey: id\nrebuild: always"),
    ];
    world.set_with(SUBJECT, &marts);
    world.night();
    let stopped = world.start(erasure(ANN, None)).until("derive").cancel();
    world.succeeds(json!({ "select": ["m"] }));
    assert_eq!((&world.resume(&stopped)["status"], world.places_with(ANN)), (&json!("succeeded"), Vec::new()));
    assert_eq!(world.mart("id"), "2");
}

fn a_final_period_loses_a_subject_that_the_source_has_deleted() {
    let world = world(TWO_PEOPLE, SUBJECT);
    let rollup = "rollup: {from: t, time: at, every: day, measures: {n: count}, final_after: 3d}";
    world.set_with(SUBJECT, &[("marts/m.yaml", rollup)]);
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    world.night();
    assert_eq!(world.mart("n"), "2");
    world.succeeds(erasure(ANN, None));
    assert_eq!(world.mart("n"), "1");
}

fn rejects_without_the_column_are_not_called_clean() {
    let world = world(TWO_PEOPLE, "columns: {id: keep, email: varchar(3)}, bad_values: skip_row");
    world.night();
    world.set("columns: {id: keep, address: {from: email}}, subject: {person: address}");
    assert_has(&world.succeeds(erasure(ANN, None))["tables"]["original.t"]["sweep"]["unsearched"], "rejects/");
}
