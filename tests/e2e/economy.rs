//! What a night costs when little or nothing has changed.

use libtest_mimic::Trial;
use nightshift_core::payload::RunInput;

use crate::rig::Rig;
use crate::support::{Site, assert_has, block_on, lab};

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
    let history =
        block_on(aws_sdk_sfn::Client::new(&lab().config).get_execution_history().execution_arn(holder).send()).unwrap();
    let entered: Vec<_> = history
        .events
        .iter()
        .filter_map(|event| event.state_entered_event_details())
        .map(|state| state.name())
        .collect();
    // The emulator's history lacks the three states inside the Map. One more is the Task that starts the table.
    let transitions = entered.len() + 3 + 1;
    assert!(transitions <= 15 && !entered.contains(&"Wait"), "{entered:?}");
    let (usage, cost) = (&second.json()["usage"], &second.json()["cost"]);
    assert_eq!((&usage["invocations"], usage["transitions"].as_f64()), (&8.into(), cost["step_functions"].as_f64()));
    assert_has(
        &String::from_utf8_lossy(&site.command(&["history"]).output().unwrap().stdout),
        "Estimated cost on AWS, without Redshift: $35.0",
    );
}
