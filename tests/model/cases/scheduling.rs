//! A scheduler may send one request any number of times, and hears how each run ended.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_has, with_rows};
use crate::trials;
use crate::world::World;

pub fn trials() -> Vec<Trial> {
    trials![
        one_id_does_the_work_once_and_gives_its_result,
        a_scheduled_time_does_too,
        a_named_run_does_too,
        an_id_is_not_taken_for_other_work,
        the_event_names_what_changed,
        a_ledger_is_trimmed,
    ]
}

/// Each load adds a snapshot, so work that is done twice shows.
fn send_around_a_failure_and_a_success(input: &Value) {
    let world = with_rows(2, "");
    let set =
        |divisor| world.set_mart("mode: snapshot", &format!("SELECT COUNT(*) / {divisor} AS n FROM original.t"), "");
    let mut runs = Vec::new();
    for (divisor, status) in [(0, "failed"), (1, "succeeded")] {
        set(divisor);
        let mut first = world.start(input.clone());
        first.step();
        let mut second = world.start(input.clone());
        second.step().step();
        assert_eq!(second.next_step(), Some("plan"), "it waits");
        let reports = [first.finish(), second.finish(), world.run(input.clone())];
        for report in reports {
            assert_eq!(report["status"], status, "{report:#}");
            assert_eq!(report["reason"].to_string().contains("division by zero"), divisor == 0, "{report:#}");
            runs.push(report["run"].to_string());
        }
    }
    let (sent, alerts) = (world.submissions(), world.alerts().len());
    world.advance("1d");
    world.succeeds(input.clone());
    runs.dedup();
    assert_eq!((world.submissions(), world.alerts().len(), runs.len()), (sent, alerts, 1), "{runs:?}");
    assert_eq!((world.rows(), world.mart("n")), (2, "2".into()));
}

fn one_id_does_the_work_once_and_gives_its_result() {
    send_around_a_failure_and_a_success(&json!({ "id": "scheduled__2024-03-01T02:00:00+00:00 ☾" }));
}

fn a_scheduled_time_does_too() {
    send_around_a_failure_and_a_success(&json!({ "scheduled": true, "at": "2024-03-01T02:00:00Z" }));
}

fn a_named_run_does_too() {
    send_around_a_failure_and_a_success(&json!({ "run": "a" }));
}

fn an_id_is_not_taken_for_other_work() {
    let world = with_rows(1, "");
    world.succeeds(json!({ "id": "a" }));
    world.refuses(json!({ "id": "a", "select": ["t"], "reload": true }), "was asked for other work");
    assert_eq!(world.events().len(), 1, "that id's run has not failed");
    world.refuses(json!({ "id": "a".repeat(201) }), "1 to 200 bytes");
}

fn the_event_names_what_changed() {
    let world = with_rows(1, "");
    let last = || {
        world
            .events()
            .pop()
            .map(|event| ["status", "changed", "undone"].map(|field| event[field].to_string()).join(" "))
    };
    let set = |divisor| world.set_mart("", &format!("SELECT id / {divisor} AS n FROM original.t"), "");
    set(1);
    world.succeeds(json!({ "id": "first" }));
    assert_eq!(last().unwrap(), r#""succeeded" ["mart.m","original.t"] []"#);
    assert_has(&world.events()[0]["id"], "first");
    world.night();
    assert_eq!(last().unwrap(), r#""succeeded" [] []"#);
    set(0);
    world.add(2, 2);
    world.run(json!({}));
    assert_eq!((last().unwrap().as_str(), world.events().len()), (r#""failed" ["original.t"] ["mart.m"]"#, 3));
}

fn a_ledger_is_trimmed() {
    let world: World = with_rows(1, "");
    world.night();
    let ledger = nightshift_core::state::ledger::table_for(&"original.t".parse().unwrap());
    let old = format!("SELECT operation FROM {ledger} WHERE committed_at < now() - interval '100 days' ORDER BY 1");
    world.warehouse(&format!("UPDATE {ledger} SET committed_at = committed_at - interval '200 days'"));
    assert!(world.warehouse(&old).to_string().contains("load"));
    for id in [2, 3] {
        world.advance("40d");
        world.add(id, id);
        world.night();
    }
    assert_eq!((world.warehouse(&old).to_string().as_str(), world.rows()), ("claim", 3));
}
