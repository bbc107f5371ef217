//! What a moment covers, and how a table that is not of it is told.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::Site;
use super::site::assert_has;
use crate::world::{Aim, Fault, erasure};

const TABLES: &str = "CREATE TABLE a (id int PRIMARY KEY, note varchar(9), stamp int); CREATE TABLE b (id int PRIMARY KEY, note varchar(9), stamp int);
    INSERT INTO a VALUES (1, 'a', 1), (2, 'a', 5000); INSERT INTO b VALUES (1, 'b', 1), (2, 'b', 5000)";
const ADD_TO_BOTH: &str = "INSERT INTO a VALUES (3, 'a', 5001); INSERT INTO b VALUES (3, 'b', 5001)";
const COUNTS: (&str, &str) =
    ("marts/m.sql", "SELECT (SELECT COUNT(*) FROM original.a) AS a, (SELECT COUNT(*) FROM original.b) AS b");

pub fn trials() -> Vec<Trial> {
    let both = on!([Postgres, Mysql]: [
        only_a_table_with_news_goes_on_to_copy,
        a_cursor_alone_covers_no_delete_and_says_so,
        a_table_that_failed_or_changed_is_named,
        a_resume_takes_the_moment_that_was_missed,
        a_table_rewritten_in_the_snapshot_is_not_emptied,
    ]);
    let mysql =
        on!([Mysql]: [a_table_without_transactions_is_named, tables_that_go_by_the_servers_zone_share_a_moment]);
    let one = on!([Postgres]: [an_erasure_waits_for_a_moment, an_erasure_waits_for_no_stopped_run, checks_see_the_moments_rows]);
    both.into_iter().chain(one).chain(mysql).collect()
}

fn start(site: &Site, settings: &str) {
    site.sql(TABLES);
    site.set_tables(&format!("a: {{cursor: stamp, {settings}}}\nb: {{cursor: stamp, {settings}}}"), &[COUNTS]);
    site.night();
}

/// A night in which `sql` commits after the loads.
#[track_caller]
fn night_with(site: &Site, sql: &str) -> Value {
    let mut run = site.start(json!({}));
    run.until("moment");
    site.sql(sql);
    run.finish()
}

fn alignment(report: &Value, table: &str) -> Value {
    report["tables"][format!("original.{table}")]["alignment"].clone()
}

fn counts(site: &Site) -> String {
    site.warehouse("SELECT a, b FROM mart.m").to_string()
}

fn only_a_table_with_news_goes_on_to_copy(site: &Site) {
    start(site, "");
    let before = site.calls().len();
    let report = night_with(site, "DELETE FROM a WHERE id = 1; UPDATE a SET note = 'unstamped'");
    assert_eq!(
        (site.warehouse("SELECT id, note FROM original.a").to_string(), counts(site)),
        ("2|unstamped".into(), "1|2".into())
    );
    let copied = Vec::from_iter(site.calls().into_iter().skip(before).filter(|call| call.ends_with("/rows.manifest")));
    assert!(!copied.is_empty() && copied.iter().all(|call| call.contains("/original.a/")), "{copied:?}");
    let [a, b] = ["a", "b"].map(|table| alignment(&report, table)["at"].clone());
    assert!(a == b && a["deletes"] == true && a["unstamped_changes"] == true, "{report:#}");
}

fn a_cursor_alone_covers_no_delete_and_says_so(site: &Site) {
    start(site, "reconcile: never");
    let report = night_with(site, &format!("{ADD_TO_BOTH}; DELETE FROM a WHERE id = 1"));
    let moment = alignment(&report, "a")["at"].clone();
    assert_eq!(
        (counts(site), &moment["deletes"], &moment["unstamped_changes"]),
        ("3|3".into(), &json!(false), &json!(false))
    );
}

fn a_table_that_failed_or_changed_is_named(site: &Site) {
    start(site, "");
    let report = night_with(site, &format!("{ADD_TO_BOTH}; ALTER TABLE a ADD extra int DEFAULT 7"));
    assert_has(&alignment(&report, "a")["apart"].to_string(), "its definition changed");
    assert_eq!((report["status"].as_str(), counts(site)), (Some("succeeded"), "2|3".into()));

    site.sql("DROP TABLE a");
    let report = night_with(site, "DELETE FROM b WHERE id = 3");
    assert_has(&alignment(&report, "a")["apart"].to_string(), "its load did not succeed");
    assert_eq!(site.warehouse("SELECT COUNT(*) FROM original.b"), "2");
}

fn a_resume_takes_the_moment_that_was_missed(site: &Site) {
    start(site, "");
    let cancelled = site.start(json!({})).until("moment").cancel();
    site.sql(ADD_TO_BOTH);
    let report = site.resume(&cancelled);
    assert_eq!((report["status"].as_str(), counts(site)), (Some("succeeded"), "3|3".into()));

    // A mart that was built while one table had failed moves on with the other.
    site.set_tables("a: {cursor: stamp}\nb: {cursor: stamp}\nlate: {}", &[COUNTS]);
    let failed = site.run(json!({}));
    site.sql("CREATE TABLE late (id int PRIMARY KEY); DELETE FROM a WHERE id = 3");
    assert_eq!((&failed["status"], &site.resume(&failed)["status"]), (&json!("failed"), &json!("succeeded")));
    assert_eq!(counts(site), "2|3");
}

/// To a snapshot from before, such a table has no rows.
fn a_table_rewritten_in_the_snapshot_is_not_emptied(site: &Site) {
    site.sql(TABLES);
    site.set_tables("a: {allow_empty: true}\nb: {allow_empty: true}", &[COUNTS]);
    site.night();
    let mut run = site.start(json!({}));
    run.until("moment");
    site.sql("INSERT INTO a VALUES (3, 'a', 3)");
    let mut rewriter = site.session();
    let rewrite = site.either(
        "TRUNCATE b; INSERT INTO b VALUES (1, 'b', 1), (2, 'b', 5000)",
        "ALTER TABLE b FORCE, ALGORITHM = COPY",
    );
    run.step_around(Aim::Naming("PutObject bucket/work/batches/original.a/"), || drop(rewriter.run(rewrite)));
    let report = run.finish();
    assert_eq!((report["status"].as_str(), counts(site)), (Some("succeeded"), "3|2".into()), "{report:#}");
    assert!(alignment(&report, "b")["apart"].is_string(), "{report:#}");
}

fn a_table_without_transactions_is_named(site: &Site) {
    start(site, "");
    site.sql("ALTER TABLE b ENGINE = MyISAM");
    let report = site.night();
    assert_has(&alignment(&report, "b")["apart"].to_string(), "keeps no snapshot");
}

fn tables_that_go_by_the_servers_zone_share_a_moment(site: &Site) {
    site.sql("CREATE TABLE a (id int PRIMARY KEY, at datetime); CREATE TABLE b LIKE a");
    let settings = "{cursor: at, start: 2020-01-01, where: id > 0}";
    site.set_tables(&format!("a: {settings}\nb: {settings}"), &[COUNTS]);
    let report = night_with(site, "INSERT INTO a VALUES (1, NOW()); INSERT INTO b VALUES (1, NOW())");
    assert_eq!(counts(site), "1|1", "{report:#}");
}

fn an_erasure_waits_for_a_moment(site: &Site) {
    start(site, "subject: {person: note}");
    let mut night = site.start(json!({}));
    night.until("moment");
    site.sql("INSERT INTO a VALUES (3, 'ann@x.org', 5001)");
    assert!(night.step_with(Aim::Naming("PutObject bucket/work/batches/original.a/"), Fault::Hold));
    let mut erasing = site.start(erasure("ann@x.org", None));
    erasing.until("erase");
    assert_eq!([(); 3].map(|()| erasing.step().next_step() == Some("erase")), [true; 3]);
    site.release();
    assert_eq!(night.until("plan_upkeep").next_step(), Some("plan_upkeep"));
    assert_eq!([erasing.finish(), night.finish()].map(|report| report["status"].clone()), ["succeeded"; 2]);
    assert_eq!(site.places_with("ann@x.org"), [""; 0]);
}

/// A lock that lands after its run was cancelled is freed by nobody.
fn an_erasure_waits_for_no_stopped_run(site: &Site) {
    start(site, "subject: {person: note}");
    for earlier in 0..3 {
        site.sql(&format!("INSERT INTO b VALUES ({}, 'b', {})", 3 + earlier, 5001 + earlier));
        let mut night = site.start(json!({}));
        for _ in 0..earlier {
            night.until("lock").step();
        }
        assert!(night.until("lock").step_with(Aim::Write(0), Fault::Hold));
        night.cancel();
        site.release();
        assert_eq!(site.start(erasure("ann@x.org", None)).finish()["status"], "succeeded");
    }
}

fn checks_see_the_moments_rows(site: &Site) {
    start(site, "checks: [not_null: note]");
    let report = night_with(site, "INSERT INTO a VALUES (3, NULL, 5001)");
    assert_eq!((report["status"].as_str(), counts(site)), (Some("failed"), "2|2".into()));
    assert_has(&report["reason"].to_string(), "not_null");
}
