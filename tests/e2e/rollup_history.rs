//! What only a rollup or the lake still holds outlives changes of the project and of the source.

use libtest_mimic::Trial;
use nightshift_core::payload::RunInput;

use crate::rig::Rig;
use crate::support::{assert_has, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![a_rollup_with_archived_periods_is_not_replaced]
}

const RETAINED: &str = "deletes: remove, retain: {column: at, keep: 1mo}";
const MONTHLY: &str = "rollup: {from: t, time: at, every: month, measures: {total: sum(amount)}}";

/// `rows` are ids, times and amounts.
fn rig_with(name: &str, rows: &str) -> Rig {
    let rig = Rig::new(name, &lab().new_source(name), "");
    rig.source.run(&format!(
        "DROP TABLE {name}; CREATE TABLE {name} (id int PRIMARY KEY, at timestamptz, amount int);
         INSERT INTO {name} VALUES {rows}"
    ));
    rig
}

fn night(at: &str, select: &str) -> RunInput {
    RunInput { at: Some(at.into()), select: vec![select.into()], ..RunInput::default() }
}

/// Why the first task of a run that fails does.
fn refusal(rig: &Rig, input: RunInput) -> String {
    let mut run = rig.start(input);
    while rig.finish(&mut run) {
        run = rig.resume(&run.job.id.run);
        assert!(!run.is_over(), "nothing was refused");
    }
    run.job.error.unwrap().cause
}

fn totals(rig: &Rig) -> String {
    rig.warehouse.text(&format!("SELECT total FROM {}.r ORDER BY period", rig.name))
}

fn a_rollup_with_archived_periods_is_not_replaced() {
    let rig = rig_with("replaced", "(1, '2026-01-05Z', 200), (2, '2026-03-05Z', 100)");
    let publish = |more: &[(&str, &str)]| rig.publish("", RETAINED, more);
    publish(&[("marts/r.yaml", MONTHLY)]);
    rig.whole_night(night("2026-03-10", "t"));
    rig.source.run("DELETE FROM replaced WHERE id = 1");

    let renamed = format!("type: postgres\ntables:\n  u: {{from: replaced, columns: all, {RETAINED}}}");
    publish(&[("sources/db.yaml", &renamed), ("marts/r.yaml", &MONTHLY.replace("from: t", "from: u"))]);
    assert_has(&refusal(&rig, night("2026-03-11", "u")), "cannot be counted again from replaced.u");
    let sql = ("marts/r.sql", "SELECT 1 AS period, SUM(amount) AS total FROM replaced.t");
    for materialized in ["materialized: table", "materialized: view"] {
        publish(&[sql, ("marts/r.yaml", materialized)]);
        assert_has(&refusal(&rig, night("2026-03-11", "r")), "Give the SQL another name");
    }
    let by_another_time = "rollup: {from: t, time: seen, every: month, measures: {total: sum(amount)}}";
    rig.source.run("ALTER TABLE replaced ADD seen date DEFAULT '2026-03-06'");
    rig.publish("", "deletes: remove", &[("marts/r.yaml", by_another_time)]);
    assert_has(&refusal(&rig, night("2026-03-11", "t")), "cannot be regrouped");

    publish(&[("marts/r.yaml", MONTHLY)]);
    rig.whole_night(night("2026-03-12", "t"));
    assert_eq!(totals(&rig), "200, 100");

    publish(&[sql]);
    rig.warehouse.run("DROP TABLE replaced.r");
    rig.whole_night(night("2026-03-12", "r"));
    assert_eq!(totals(&rig), "100");
}
