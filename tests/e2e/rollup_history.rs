//! What only a rollup or the lake still holds outlives changes of the project and of the source.

use libtest_mimic::Trial;
use nightshift_core::run::payload::RunInput;
use nightshift_core::source::backfill::BackfillRequest;

use crate::rig::Rig;
use crate::support::{assert_has, block_on, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_rollup_with_archived_periods_is_not_replaced,
        times_at_the_ends_of_the_calendar_hold_no_period_up,
        a_cutoff_in_an_hour_that_came_twice_keeps_both,
        late_rows_of_an_archived_period_outlive_a_change_of_columns,
        a_lake_table_holds_exports_of_one_format,
    ]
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

/// Does a whole run, and gives what it warns of.
fn warnings(rig: &Rig, input: RunInput) -> String {
    let run = rig.start(input);
    let id = run.job.id.run.clone();
    rig.finish_run(run);
    let outcomes = block_on(rig.state().outcomes(&rig.name, &id)).unwrap();
    outcomes.into_values().flat_map(|outcome| outcome.warnings).collect()
}

fn backfill(rig: &Rig, from: &str, to: &str) {
    let backfill = Some(BackfillRequest { from: from.into(), to: to.into(), window: None });
    rig.whole_night(RunInput { backfill, ..night("2026-03-20", "r") });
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
    let afresh = RunInput { accept: vec!["u".into()], ..night("2026-03-11", "u") };
    assert_has(&refusal(&rig, afresh), "cannot be counted again from replaced.u");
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

fn times_at_the_ends_of_the_calendar_hold_no_period_up() {
    for (name, zone, rows, expected) in [
        ("year_one", "America/New_York", "(1, '0001-01-01 00:00Z', 1)", "11, 12"),
        ("last_year", "Asia/Tokyo", "(1, '9999-12-31 23:59:59Z', 1)", "12, 11"),
    ] {
        let rig = rig_with(name, &format!("{rows}, (2, '2026-03-05Z', 2)"));
        rig.publish(&format!("timezone: {zone}"), "deletes: remove", &[("marts/r.yaml", MONTHLY)]);
        rig.whole_night(night("2026-03-10", "t"));
        rig.source.run(&format!("UPDATE {name} SET amount = amount + 10"));
        rig.whole_night(night("2026-03-11", "t"));
        assert_eq!(totals(&rig), expected);
        rig.source.run(&format!("DELETE FROM {name} WHERE id = 1"));
        rig.whole_night(night("2026-03-12", "t"));
        assert_eq!(totals(&rig), "12");
    }

    let rig = rig_with("late_one", "(1, '0001-01-01 00:00Z', 1)");
    let rollup = MONTHLY.replace("every", "final_after: 1d, every");
    rig.publish("timezone: America/New_York", "deletes: remove", &[("marts/r.yaml", &rollup)]);
    rig.whole_night(night("2026-03-10", "t"));
    rig.source.run("UPDATE late_one SET amount = 11");
    assert_has(&warnings(&rig, night("2026-03-11", "t")), "--from 0002-01-01 --to 0002-02-01");
    backfill(&rig, "0002-01-01", "0002-02-01");
    assert_eq!(totals(&rig), "11");
}

fn a_cutoff_in_an_hour_that_came_twice_keeps_both() {
    let rig = rig_with("folded", "(1, '2026-11-01 05:30Z', 1), (2, '2026-11-01 06:30Z', 2)");
    let settings = "deletes: remove, retain: {column: at, keep: 24h}";
    rig.publish("timezone: America/New_York", settings, &[("marts/r.yaml", &MONTHLY.replace("month", "hour"))]);
    let at = "2026-11-02T06:00:00Z";
    rig.whole_night(night(at, "t"));
    assert_eq!(rig.warehouse.text("SELECT id FROM folded.t"), "2");
    rig.source.run("UPDATE folded SET amount = 20 WHERE id = 2");
    for select in ["t", "r"] {
        rig.whole_night(night(at, select));
        assert_eq!(totals(&rig), "21");
    }
}

fn late_rows_of_an_archived_period_outlive_a_change_of_columns() {
    let rollup = MONTHLY.replace("every", "final_after: 1d, every");
    let with_late_row = |name| {
        let rig = rig_with(name, "(1, '2026-02-02Z', 10)");
        rig.publish("", RETAINED, &[("marts/r.yaml", &rollup)]);
        rig.whole_night(night("2026-02-10", "t"));
        rig.source.run(&format!("INSERT INTO {name} VALUES (2, '2026-03-05Z', 1)"));
        rig.whole_night(night("2026-03-10", "t"));
        rig.source.run(&format!("INSERT INTO {name} VALUES (3, '2026-02-20Z', 100)"));
        assert_has(&warnings(&rig, night("2026-03-11", "t")), "--from 2026-02-01 --to 2026-03-01");
        assert_eq!(totals(&rig), "10, 1");
        rig
    };
    let rig = with_late_row("widened");
    rig.source.run("ALTER TABLE widened ALTER amount TYPE bigint");
    rig.whole_night(night("2026-03-12", "t"));
    backfill(&rig, "2026-02-01", "2026-03-01");
    assert_eq!(totals(&rig), "110, 1");
    rig.whole_night(night("2026-03-21", "r"));
    assert_eq!(totals(&rig), "110, 1");

    let rig = with_late_row("measured");
    rig.publish("", RETAINED, &[("marts/r.yaml", &rollup.replace("total:", "last: max(id), total:"))]);
    rig.whole_night(night("2026-03-12", "r"));
    assert_eq!(totals(&rig), "110, 1");
}

fn a_lake_table_holds_exports_of_one_format() {
    let rig = rig_with("reformatted", "(1, '2026-03-01Z', 1)");
    let export = |day: u8, format: &str, columns: &str| {
        let (sql, yaml) = (format!("SELECT {columns}"), format!("export: {{format: {format}, lake: true}}"));
        rig.publish("", "", &[("marts/m.sql", &sql), ("marts/m.yaml", &yaml)]);
        warnings(&rig, night(&format!("2026-03-0{day}"), "m"))
    };
    assert_eq!(export(1, "csv", "1 AS id"), "");
    assert_has(&export(2, "parquet", "1 AS id"), "go to lake/reformatted_m__parquet_export/");
    assert_eq!(export(3, "parquet", "1 AS id") + &export(4, "csv", "1 AS id"), "");
    export(5, "csv", "1 AS snapshot_id");
    let place = |key: &String| {
        let (folder, file) = key.rsplit_once("000000/").unwrap();
        format!("{} {}", folder.trim_start_matches("lake/reformatted_"), file.split_once('.').unwrap().1)
    };
    let mut places: Vec<_> = block_on(rig.bucket().list("lake/")).unwrap().iter().map(place).collect();
    places.dedup();
    assert_eq!(
        places,
        [
            "m__csv_by_export_id_export/export_id=20260305 csv.gz",
            "m__parquet_export/snapshot_id=20260302 parquet",
            "m__parquet_export/snapshot_id=20260303 parquet",
            "m_export/snapshot_id=20260301 csv.gz",
            "m_export/snapshot_id=20260304 csv.gz",
        ]
    );
}
