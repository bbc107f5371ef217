//! Alerts say what failed, why, and the command that mends it.

use libtest_mimic::Trial;
use nightshift_aws::executions::Executions;
use nightshift_core::run::payload::{RunInput, Stage};
use serde_json::json;

use crate::overlap::held_at_upsert;
use crate::rig::Rig;
use crate::support::{Site, assert_has, block_on, inbox, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_failed_run_is_alerted_once_on_both_channels,
        an_aborted_run_is_alerted_and_leaves_no_table_stuck,
        a_run_that_cannot_begin_is_alerted,
        a_run_is_late_only_if_it_has_not_succeeded_by_the_deadline,
        a_timed_out_run_is_alerted_and_leaves_no_table_stuck,
    ]
}

fn alert(channel: &str, run: &str) -> String {
    inbox::await_alerts(channel, run).join("\n\n")
}

fn a_failed_run_is_alerted_once_on_both_channels() {
    let site = Site::new("alerted", "", "absent: {from: \"<!channel>\"}");
    let run = site.fails(&["run"]).run();
    for (channel, name) in [("sns", "<!channel>"), ("slack", "&lt;!channel&gt;")] {
        let text = alert(channel, &run);
        for part in [
            &format!("alerted (local): run {run} failed"),
            "original.absent failed",
            name,
            &format!("`nightshift resume {run}`"),
        ] {
            assert_has(&text, part);
        }
        assert_eq!(inbox::alerts(channel, &run).len(), 1);
    }
}

fn an_aborted_run_is_alerted_and_leaves_no_table_stuck() {
    let (site, holder, blocker) = held_at_upsert("aborted");
    let record = block_on(lab().state().runs(&site.name, 1)).unwrap().remove(0);
    block_on(Executions::new(&lab().config).stop(record.execution(), "stopped in the console")).unwrap();
    holder.wait().exits(1);
    for channel in ["sns", "slack"] {
        assert_has(
            &alert(channel, &record.run),
            "was aborted.\nCancelled: stopped in the console\nFinished work is kept",
        );
    }
    assert!(site.succeeds(&["status"]).table("original.orders")["locked_by"].is_null());
    drop(blocker);
    assert_eq!(site.succeeds(&["run"]).changes("original.orders"), [1, 0, 0]);
}

fn a_run_that_cannot_begin_is_alerted() {
    let input = RunInput { project: Some("unheard_of".into()), ..RunInput::default() };
    block_on(Executions::new(&lab().config).start(&lab().settings["NIGHTSHIFT_STATE_MACHINE"], "no-project", &input))
        .unwrap();
    assert_has(&alert("sns", "no-project"), "the project `unheard_of` is not published. Run `nightshift deploy`");
}

/// ministack never times an execution out, so the event is given to the function directly.
fn a_timed_out_run_is_alerted_and_leaves_no_table_stuck() {
    let rig = Rig::new("timed_out", &lab().new_source("timed_out"), "");
    let mut run = rig.start(RunInput::default());
    rig.step(&mut run);
    assert!(rig.table_state().lock.is_some());
    rig.end_execution(&run);
    let detail =
        json!({ "executionArn": run.job.id.execution, "name": "ignored", "status": "TIMED_OUT", "input": "{}" });
    rig.call("ended", detail).unwrap();
    assert_has(
        &alert("sns", &run.job.id.run),
        &format!(
            "timed out.\nIts execution timed out.\nFinished work is kept. To do the rest, run `nightshift resume {}`",
            run.job.id.run
        ),
    );
    assert_eq!(rig.table_state().lock, None);
}

fn a_run_is_late_only_if_it_has_not_succeeded_by_the_deadline() {
    let rig = Rig::new("overdue", &lab().new_source("overdue"), "");
    let mut run = rig.start(RunInput::default());
    let id = run.job.id.clone();
    rig.call("deadline", json!(id.project)).unwrap();
    assert_has(&alert("sns", &id.run), "It is still going at its deadline");
    assert!(rig.finish(&mut run));
    rig.take_moment(&id);
    let none = json!(Stage::default());
    rig.call("finish", json!({ "id": id, "duplicate": false, "unmeasured": false, "load": none, "derive": none }))
        .unwrap();
    rig.call("deadline", json!(id.project)).unwrap();
    // Alerts arrive in their own time, so a later one shows that the second call sent none.
    let later = rig.start(RunInput::default()).job.id.run;
    rig.call("deadline", json!(id.project)).unwrap();
    alert("sns", &later);
    assert_eq!(inbox::alerts("sns", &id.run).len(), 1);
}
