//! What a night costs when little or nothing has changed.

use libtest_mimic::Trial;
use nightshift_core::run::payload::RunInput;

use crate::rig::Rig;
use crate::support::{Site, assert_has, block_on, lab};

/// The emulator's histories lack the states inside a Map.
const STATES_IN_TABLE_MAP: usize = 3;
const STATES_IN_STAGE_MAP: usize = 2;

pub fn trials() -> Vec<Trial> {
    crate::trials![a_quiet_night_submits_no_statement, a_small_change_takes_few_submissions_and_transitions]
}

fn a_quiet_night_submits_no_statement() {
    let site = Site::with_orders("quiet", 40);
    site.tables(
        "orders: {cursor: updated_at, retain: {column: updated_at, keep: 100y}}
         by_time: {from: orders, cursor: updated_at, reconcile: never}
         by_id: {from: orders, cursor: id, lookback: 5, slice_rows: 10, deletes: mark, reconcile: never}
         log: {from: orders, mode: append, key: [], cursor: updated_at}
         whole: {from: orders, mode: replace}",
    );
    site.write("models/ids.sql", "SELECT id FROM original.orders");
    site.write("marts/m.sql", "SELECT * FROM model.ids");
    site.write("marts/m.yaml", "{export: csv, checks: [unique: id]}");
    site.write(
        "marts/r.yaml",
        "rollup: {from: whole, time: updated_at, every: hour, final_after: 1d, measures: {n: count}}",
    );
    let statements = || lab().statements().iter().filter(|sql| sql.contains("quiet_")).count();
    let night = || site.succeeds(&["run"]);
    night();
    let before = statements();
    assert_ne!(before, 0);
    let quiet = night();
    assert_eq!(statements(), before);
    assert_eq!(
        ["orders", "by_time", "by_id", "log", "whole"]
            .map(|table| quiet.table(&format!("original.{table}"))["extracted"].as_u64()),
        [0, 11, 6, 0, 40].map(Some)
    );

    // Neither a stamp nor a count shows these.
    site.source.run("UPDATE orders SET note = 'first ' WHERE id = 39; DELETE FROM orders WHERE id = 1");
    let third = night();
    assert_eq!(
        ["orders", "by_time", "by_id", "whole"].map(|table| third.changes(&format!("original.{table}"))),
        [[0, 1, 1], [0, 1, 0], [0, 1, 1], [0, 1, 1]]
    );
}

fn a_small_change_takes_few_submissions_and_transitions() {
    let rig = Rig::new("thrifty", &lab().new_source("thrifty"), "");
    rig.night();
    rig.source.run("UPDATE thrifty SET note = 'changed' WHERE id = 10");
    let (mut run, mut submissions) = (rig.start(RunInput::default()), 0);
    while !run.is_over() {
        submissions += rig.step(&mut run).calls.iter().filter(|call| call.what.ends_with("ExecuteStatement")).count();
    }
    assert_eq!(submissions, 2);
    assert!(rig.resume(&run.job.id.run).is_over());

    let site = Site::with_orders("bounded", 50);
    site.settings("prices: {thousand_transitions: 1000}");
    site.succeeds(&["run"]);
    site.source.run("UPDATE orders SET updated_at = now() WHERE id IN (17, 23)");
    let second = site.succeeds(&["run"]);
    let is_bounded = |sql: &&String| sql.contains("bounded_original") && sql.contains(r#"."id" BETWEEN 1 AND 50"#);
    assert_eq!(lab().statements().iter().filter(is_bounded).count(), 2);

    let holder =
        block_on(lab().state().outcomes(&site.name, &second.run())).unwrap().into_values().next().unwrap().holder;
    let entered = states_entered(&holder);
    // One more is the Task that starts the table.
    assert!(entered.len() + STATES_IN_TABLE_MAP < 15 && !entered.contains(&"Wait".into()), "{entered:?}");

    let executions = lab().executions_named(&second.run());
    // The run, its stage, the table and the moment.
    assert_eq!(executions.len(), 4, "{executions:?}");
    let entered: Vec<_> = executions.iter().flat_map(|(_, arn)| states_entered(arn)).collect();
    let invoking = ["Plan", "Plan upkeep", "Finish", "Lock", "Source", "Survey", "Copy", "Upsert"];
    let invocations = entered.iter().filter(|state| invoking.contains(&state.as_str())).count();
    let (usage, cost) = (&second.json()["usage"], &second.json()["cost"]);
    // The one slice's invocation is inside a Map.
    assert_eq!(usage["invocations"], invocations + 1, "{entered:?}");
    // AWS also bills each execution's start and end.
    let billed = (entered.len() + STATES_IN_TABLE_MAP + 2 * STATES_IN_STAGE_MAP + 2 * executions.len()) as f64;
    let dollars = cost["step_functions"].as_f64().unwrap();
    assert!((billed..=1.2 * billed).contains(&dollars), "${dollars} for {billed} transitions: {entered:?}");
    assert_has(
        &String::from_utf8_lossy(&site.command(&["history"]).output().unwrap().stdout),
        &format!("Step Functions ${dollars:.4}"),
    );
}

fn states_entered(execution: &str) -> Vec<String> {
    let request = aws_sdk_sfn::Client::new(&lab().config).get_execution_history().execution_arn(execution);
    let events = block_on(request.send()).unwrap().events;
    events.into_iter().filter_map(|event| Some(event.state_entered_event_details?.name)).collect()
}
