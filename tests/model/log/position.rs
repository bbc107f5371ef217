//! Where a reader stands in the log, and how it loses its place.

use libtest_mimic::Trial;
use serde_json::json;

use super::Site;
use super::site::{TABLE, assert_has, changes, numbers, warnings};
use crate::world::{Aim, Fault};

const SLOT: &str = "(SELECT slot_name FROM pg_replication_slots)";
const THREE_CHANGES: &str =
    "INSERT INTO t VALUES (4, 'd'); UPDATE t SET note = 'new' WHERE id = 1; DELETE FROM t WHERE id = 2";

pub fn trials() -> Vec<Trial> {
    let both = on!([Postgres, Mysql]: [
        h01_a_transaction_that_commits_last_is_not_dropped,
        h02_rows_at_one_position_all_arrive_once,
        h03_the_last_change_of_a_key_decides,
        h04_a_replay_changes_nothing,
        h06_the_position_moves_while_only_other_tables_are_busy,
        h08_a_commit_that_is_logged_and_not_yet_visible_is_fetched_later,
        a_table_that_fails_holds_no_log_and_loses_no_change,
    ]);
    let postgres = on!([Postgres]: [
        h05_a_slot_that_was_made_again_or_moved_is_a_gap,
        h07_a_stretch_that_outlasts_a_function_is_passed,
        h09_a_slot_is_warned_of_and_then_made_anew,
        a_transaction_that_was_open_when_its_table_was_published_is_not_missed,
    ]);
    both.into_iter().chain(postgres).collect()
}

fn is_slot_past(site: &Site, position: &str) -> bool {
    site.sql(&format!("SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots")) == "t"
}

fn h01_a_transaction_that_commits_last_is_not_dropped(site: &Site) {
    site.follow(TABLE, "");
    let mut slow = site.session();
    slow.run("BEGIN; UPDATE t SET note = 'slow' WHERE id = 1");
    site.sql("UPDATE t SET note = 'quick' WHERE id = 2");
    assert_eq!(site.by_log(), [0, 1, 0]);
    slow.run("COMMIT");
    assert_eq!((site.by_log(), site.rows()), ([0, 1, 0], "1|slow, 2|quick, 3|c".into()));
}

fn h02_rows_at_one_position_all_arrive_once(site: &Site) {
    site.follow(TABLE, "slice_rows: 1000");
    site.sql(&site.either(
        "COPY t (id) FROM PROGRAM 'seq 10 3009'".into(),
        format!("INSERT INTO t (id) SELECT n FROM {}", numbers(10, 3009)),
    ));
    let mut run = site.start(json!({}));
    assert!(
        run.until("log").step_with(Aim::Naming("PutObject bucket/work/batches/original.t/changes/"), Fault::KillAfter)
    );
    site.sql("INSERT INTO t VALUES (4, 'next')");
    assert_eq!(site.judge_by_log(run.finish()), [3001, 0, 0]);
    site.sql("INSERT INTO t VALUES (5, 'next')");
    assert_eq!(site.by_log(), [1, 0, 0]);
}

fn h03_the_last_change_of_a_key_decides(site: &Site) {
    site.follow(TABLE, "");
    site.sql(
        "BEGIN; UPDATE t SET note = 'x' WHERE id = 1; DELETE FROM t WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (2, 'back');
         INSERT INTO t VALUES (4, 'brief'); DELETE FROM t WHERE id = 4; UPDATE t SET note = 'x' WHERE id = 3; UPDATE t SET note = 'c' WHERE id = 3; COMMIT",
    );
    assert_eq!((site.by_log(), site.rows()), ([0, 1, 1], "2|back, 3|c".into()));
}

fn h04_a_replay_changes_nothing(site: &Site) {
    site.follow(TABLE, "");
    let mut struck = 0;
    for (step, fault) in ["log", "moment"]
        .into_iter()
        .flat_map(|step| [Fault::KillBefore, Fault::KillAfter, Fault::Hold].map(|fault| (step, fault)))
    {
        for write in 0.. {
            let mut run = site.start(json!({}));
            run.until(step);
            site.sql(&format!("UPDATE t SET note = '{step} {fault:?} {write}' WHERE id = 1"));
            let has_struck = run.step_with(Aim::Write(write), fault);
            assert_eq!(site.judge_by_log(run.finish()), [0, 1, 0], "{fault:?} at write {write} of {step}");
            site.release();
            struck += usize::from(has_struck);
            if !has_struck {
                break;
            }
        }
    }
    assert!(struck > 20 && site.by_log() == [0; 3]);
}

fn h05_a_slot_that_was_made_again_or_moved_is_a_gap(site: &Site) {
    site.follow(TABLE, "");
    let slot = site.sql(&format!("SELECT {SLOT}"));
    site.sql(THREE_CHANGES);
    site.sql(crate::world::DROP_SLOTS);
    site.sql(&format!("SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')"));
    assert_eq!(site.recovers("made again, or moved"), [1, 1, 1]);
    site.sql("DELETE FROM t WHERE id = 3");
    site.sql(&format!("SELECT pg_replication_slot_advance({SLOT}, pg_current_wal_lsn())"));
    assert_eq!(site.recovers("made again, or moved"), [0, 0, 1]);
    site.sql("DELETE FROM t WHERE id = 4");
    site.sql(crate::world::DROP_SLOTS);
    assert_eq!(site.recovers("the slot is gone"), [0, 0, 1]);
}

fn h06_the_position_moves_while_only_other_tables_are_busy(site: &Site) {
    site.follow(TABLE, "");
    site.sql(&format!("CREATE TABLE other (n int); INSERT INTO other SELECT n FROM {}", numbers(1, 9999)));
    let (place, submissions) = (site.place(), site.submissions());
    let end = site.is_postgres().then(|| site.sql("SELECT pg_current_wal_lsn()"));
    assert_eq!((site.by_log(), site.submissions()), ([0; 3], submissions));
    assert!(site.place() != place && end.is_none_or(|end| is_slot_past(site, &end)));
}

fn h07_a_stretch_that_outlasts_a_function_is_passed(site: &Site) {
    site.follow(&TABLE.replace("id int", "id varchar(600)"), "");
    site.set("", &[("nightshift.yaml", "version: 1\nname: shop\ntime_budget: 1s")]);
    site.sql(
        "INSERT INTO t SELECT n || repeat('x', 590) FROM generate_series(1, 9000) n; DELETE FROM t WHERE id <> '1'",
    );
    let end = site.sql("SELECT pg_current_wal_lsn()");
    let mut run = site.start(json!({}));
    run.until("log");
    // Its keys fill a file before its commit comes, and that file's upload takes all the time.
    let slow_upload = || std::thread::sleep(std::time::Duration::from_secs(1));
    // Before version 15, an empty transaction comes first, and so the first function has got somewhere.
    while run.next_work() == Some("log") {
        run.step_around(Aim::Naming("PutObject bucket/work/batches/original.t/changes/"), slow_upload);
    }
    let report = run.finish();
    assert_has(&site.new_alerts(), "took longer to read than a function may run");
    assert!(changes(&report) == [0, 0, 2] && is_slot_past(site, &end), "{report:#}");
    site.assert_is_whole();
}

fn h08_a_commit_that_is_logged_and_not_yet_visible_is_fetched_later(site: &Site) {
    site.follow(TABLE, "");
    let semi = if site.is_postgres() || site.is_mariadb() { "rpl_semi_sync_master" } else { "rpl_semi_sync_source" };
    let (stall, is_stalled, go_on) = site.either(
        (
            "SET synchronous_commit = on".to_owned(),
            "SELECT COUNT(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
            "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'".to_owned(),
        ),
        (
            format!("SET GLOBAL {semi}_wait_point = 'AFTER_SYNC'; SET GLOBAL {semi}_timeout = 60000; SET GLOBAL {semi}_enabled = ON"),
            "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE '%semi-sync%' AND db = 'app'",
            format!("SET GLOBAL {semi}_enabled = OFF"),
        ),
    );
    if semi == "rpl_semi_sync_source" {
        site.sql("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'");
    }
    let mut writer = site.session();
    writer.run(&stall);
    std::thread::scope(|scope| {
        scope.spawn(|| writer.run("UPDATE t SET note = 'late' WHERE id = 1"));
        site.wait_for(is_stalled);
        let report = site.run(json!({}));
        site.sql(&go_on);
        assert_eq!((changes(&report), site.rows()), ([0; 3], "1|a, 2|b, 3|c".into()));
    });
    assert_eq!((site.by_log(), site.rows()), ([0, 1, 0], "1|late, 2|b, 3|c".into()));
}

fn h09_a_slot_is_warned_of_and_then_made_anew(site: &Site) {
    if !site.has_version(13) {
        return;
    }
    let configure = |sql: &str| [sql, "SELECT pg_reload_conf()"].map(|sql| site.sql(sql));
    let fill = |segments| {
        (0..segments)
            .for_each(|_| drop(site.sql("SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")))
    };
    site.follow(TABLE, "");
    configure("ALTER SYSTEM SET max_slot_wal_keep_size = '96MB'");
    fill(4);
    let early = (warnings(&site.night()), site.new_alerts());
    site.sql(THREE_CHANGES);
    fill(9);
    site.sql("CHECKPOINT");
    configure("ALTER SYSTEM RESET max_slot_wal_keep_size");
    assert!(!early.0.contains("reconcil") && early.1.contains("the server gives it up after"), "{early:?}");
    assert_eq!(site.recovers("the server has given the slot up"), [1, 1, 1]);
}

fn a_transaction_that_was_open_when_its_table_was_published_is_not_missed(site: &Site) {
    site.sql(&format!("{TABLE}; CREATE TABLE first (id int PRIMARY KEY)"));
    site.set_up(&["first"]);
    site.set_tables("first: {changes: log}", &[]);
    site.night();
    let mut slow = site.session();
    slow.run("BEGIN; UPDATE t SET note = 'slow' WHERE id = 1");
    site.set_up(&["t"]);
    site.set("", &[]);
    site.night();
    slow.run("COMMIT");
    site.night();
    assert_eq!((site.rows(), site.by_log()), ("1|slow, 2|b, 3|c".into(), [0; 3]));
}

fn a_table_that_fails_holds_no_log_and_loses_no_change(site: &Site) {
    site.follow(TABLE, "columns: {id: keep, note: varchar(4)}");
    site.sql("UPDATE t SET note = 'too long' WHERE id = 3; DELETE FROM t WHERE id = 2");
    let (place, end) = (site.place(), site.is_postgres().then(|| site.sql("SELECT pg_current_wal_lsn()")));
    assert_eq!(site.run(json!({}))["status"], "failed");
    assert!(site.place() != place && end.is_none_or(|end| is_slot_past(site, &end)));
    site.new_alerts();
    site.sql("UPDATE t SET note = 'fits' WHERE id = 3");
    assert_eq!(site.by_log(), [0, 1, 1]);
}
