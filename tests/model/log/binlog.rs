//! What a binlog leaves out, or says in forms of its own.

use std::time::Duration;

use libtest_mimic::Trial;
use serde_json::json;

use super::Site;
use super::site::{TABLE, assert_has, numbers, warnings};
use crate::world::{Aim, Fault};

pub fn trials() -> Vec<Trial> {
    on!([Mysql]: [
        h22_a_child_of_a_cascade_is_reconciled,
        h23_only_an_xa_transaction_that_commits_is_loaded,
        h24_compressed_and_partial_events_are_read,
        h24_a_session_with_other_settings_is_a_doubt,
        h24_an_incident_is_a_doubt,
        h25_a_short_retention_is_warned_of_and_a_purge_is_a_gap,
        h26_a_binlog_that_begins_again_is_a_gap,
        h27_a_position_is_saved_only_between_transactions,
        h30_columns_are_found_by_name,
    ])
}

fn last_file(site: &Site) -> String {
    site.sql("SHOW BINARY LOGS").rsplit(", ").next().unwrap().split('|').next().unwrap().to_owned()
}

fn h22_a_child_of_a_cascade_is_reconciled(site: &Site) {
    site.sql(
        "CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
         CREATE TABLE t (id int PRIMARY KEY, note int, FOREIGN KEY (note) REFERENCES parent (id) ON DELETE CASCADE ON UPDATE SET NULL);
         INSERT INTO t VALUES (1, 1), (2, 2)",
    );
    site.set_up(&["t"]);
    site.set("", &[]);
    site.reconciles("a foreign key cascades to it");
    site.sql("DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 9");
    assert_has(&warnings(&site.night()), "cascades");
    assert_eq!(site.rows(), "2|NULL");
}

fn h23_only_an_xa_transaction_that_commits_is_loaded(site: &Site) {
    site.follow(TABLE, "");
    let mut session = site.session();
    let prepare = |note| format!("XA START 'x'; UPDATE t SET note = '{note}' WHERE id = 1; XA END 'x'; XA PREPARE 'x'");
    session.run(&prepare("undone"));
    assert_eq!(site.by_log(), [0; 3]);
    session.run("XA ROLLBACK 'x'");
    assert_eq!(site.by_log(), [0; 3]);
    session.run(&format!("{}; XA COMMIT 'x'", prepare("at once")));
    assert_eq!(site.by_log(), [0, 1, 0]);
    session.run(&prepare("later"));
    assert_eq!(site.by_log(), [0; 3]);
    session.run("XA COMMIT 'x'");
    assert_eq!((site.recovers("an XA transaction"), site.rows()), ([0, 1, 0], "1|later, 2|b, 3|c".into()));
}

fn h24_compressed_and_partial_events_are_read(site: &Site) {
    let is_mariadb = site.is_mariadb();
    let body = if is_mariadb { "text COMPRESSED" } else { "text" };
    site.follow(&format!("CREATE TABLE t (doc json, body {body}, id int PRIMARY KEY)"), "");
    let (compress, partial, kinds): (_, _, &[_]) = match is_mariadb {
        true => ("GLOBAL log_bin_compress", "", &["Write_rows_compressed", "Update_rows_compressed"]),
        false => (
            "binlog_transaction_compression",
            ", binlog_row_value_options = PARTIAL_JSON",
            &["Transaction_payload", "Update_rows_partial"],
        ),
    };
    site.sql(&format!("FLUSH BINARY LOGS; SET {compress} = ON{partial}"));
    site.sql(&format!(
        "INSERT INTO t SELECT JSON_OBJECT('a', 1, 'b', REPEAT('x', 500)), REPEAT('y', 500), n FROM {}",
        numbers(1, 9)
    ));
    let inserted = site.run(json!({}));
    site.sql("UPDATE t SET doc = JSON_SET(doc, '$.a', 2) WHERE id < 3");
    site.sql(&format!("SET {compress} = OFF; SET binlog_row_image = MINIMAL"));
    site.sql("UPDATE t SET doc = JSON_SET(doc, '$.a', 3) WHERE id = 3; UPDATE t SET id = 10 WHERE id = 4; DELETE FROM t WHERE id = 5");
    let events = site.sql(&format!("SHOW BINLOG EVENTS IN '{}'", last_file(site)));
    kinds.iter().for_each(|kind| assert_has(&events, kind));
    assert_eq!(
        (super::site::changes(&inserted), warnings(&inserted), site.by_log()),
        ([9, 0, 0], String::new(), [1, 3, 2])
    );
}

fn h24_a_session_with_other_settings_is_a_doubt(site: &Site) {
    site.follow(TABLE, "");
    site.session().run("SET binlog_format = STATEMENT; DELETE FROM t WHERE id = 1");
    assert_eq!(site.recovers("a write was logged as a statement"), [0, 0, 1]);
    site.sql(
        "SET GLOBAL binlog_row_metadata = MINIMAL; DELETE FROM t WHERE id = 2; SET GLOBAL binlog_row_metadata = FULL",
    );
    assert_eq!(site.recovers("while `binlog_row_metadata` was not FULL"), [0, 0, 1]);
}

fn h24_an_incident_is_a_doubt(site: &Site) {
    site.follow(&TABLE.replace("varchar(50))", "varchar(50)) ENGINE = MyISAM"), "");
    let limit = site.sql("SELECT @@max_binlog_stmt_cache_size");
    site.sql("SET GLOBAL binlog_stmt_cache_size = 4096, GLOBAL max_binlog_stmt_cache_size = 4096");
    // The statement fails when its events no longer fit, and the rows that it has written stay.
    site.session().try_run(&format!("INSERT INTO t SELECT n, REPEAT('x', 50) FROM {}", numbers(10, 999))).unwrap_err();
    site.sql(&format!("SET GLOBAL max_binlog_stmt_cache_size = {limit}, GLOBAL binlog_stmt_cache_size = DEFAULT"));
    assert_ne!(site.recovers("the server has noted an incident"), [0; 3]);
}

fn h25_a_short_retention_is_warned_of_and_a_purge_is_a_gap(site: &Site) {
    site.follow(TABLE, "");
    site.sql("SET GLOBAL binlog_expire_logs_seconds = 86400");
    site.run(json!({}));
    site.sql("SET GLOBAL binlog_expire_logs_seconds = DEFAULT");
    assert_has(&site.new_alerts(), "keeps its binlog for 24 hours");

    site.sql("DELETE FROM t WHERE id = 1; FLUSH BINARY LOGS");
    let file = last_file(site);
    // MariaDB keeps a file until its transactions are on disk.
    while !site.sql(&format!("PURGE BINARY LOGS TO '{file}'; SHOW BINARY LOGS")).starts_with(&file) {
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!(site.recovers("no longer has the binlog"), [0, 0, 1]);
}

fn h26_a_binlog_that_begins_again_is_a_gap(site: &Site) {
    let is_recent = !site.is_mariadb() && !site.sql("SELECT version()").starts_with("8.0");
    let reset = if is_recent { "RESET BINARY LOGS AND GTIDS" } else { "RESET MASTER" };
    site.sql(reset);
    site.follow(TABLE, "");
    site.sql("DELETE FROM t WHERE id = 1");
    // A file is told from its namesake by the second of its making.
    std::thread::sleep(Duration::from_secs(1));
    site.sql(&format!("{reset}; CREATE TABLE other (n int); INSERT INTO other SELECT n FROM {}", numbers(1, 9999)));
    assert_eq!(site.recovers("has been reset"), [0, 0, 1]);
    site.sql(&format!("DELETE FROM t WHERE id = 2; {reset}"));
    assert_eq!(site.recovers("no longer has the binlog"), [0, 0, 1]);
    site.sql("DELETE FROM t WHERE id = 3; SET GLOBAL server_id = 2");
    let changes = site.reconciles("the server is another");
    site.sql("SET GLOBAL server_id = 1");
    assert_eq!(changes, [0, 0, 1]);
}

/// A function's time runs out, or it is killed, with a file's worth of rows in hand.
fn h27_a_position_is_saved_only_between_transactions(site: &Site) {
    site.follow("CREATE TABLE t (id varchar(600) PRIMARY KEY, note int)", "");
    site.set("", &[("nightshift.yaml", "version: 1\nname: shop\ntime_budget: 1s")]);
    for first in [0, 3000, 6000] {
        site.sql(&format!("INSERT INTO t SELECT CONCAT(n, REPEAT('x', 590)), n FROM {}", numbers(first, first + 2999)));
    }
    site.sql("FLUSH BINARY LOGS; INSERT INTO t VALUES ('last', 0)");
    let (mut run, start) = (site.start(json!({})), site.place());
    let slow_upload = || std::thread::sleep(Duration::from_secs(1));
    run.until("log").step_around(Aim::Naming("PutObject bucket/work/batches/original.t/changes/"), slow_upload);
    let place = site.place();
    let [file, offset, ..] = Vec::from_iter(place.split(':'))[..] else { panic!("{place}") };
    assert!(run.next_work() == Some("log") && place != start, "it has not stopped half way: {place}");
    assert_has(&site.sql(&format!("SHOW BINLOG EVENTS IN '{file}' FROM {offset} LIMIT 1")), "Gtid|");
    assert!(run.step_with(Aim::Naming("PutObject bucket/work/batches/original.t/changes/"), Fault::KillAfter));
    let report = run.finish();
    assert!(!warnings(&report).contains("reconcil"), "{report:#}");
    assert_eq!(site.warehouse("SELECT COUNT(*) FROM original.t"), "9001");
}

fn h30_columns_are_found_by_name(site: &Site) {
    let settings = "columns: {note: hash, \"*\": keep}";
    site.follow("CREATE TABLE t (hidden int INVISIBLE DEFAULT 5, note varchar(50), id int PRIMARY KEY); INSERT INTO t VALUES ('hush', 1), ('hush', 2)", settings);
    site.sql("CREATE TABLE other (n int); ALTER TABLE other ADD m int; DROP TABLE other");
    site.sql("UPDATE t SET note = 'hush 2' WHERE id = 2");
    assert_eq!(site.by_log(), [0, 1, 0]);
    for sql in [
        "DELETE FROM t WHERE id = 1; ALTER TABLE t ADD n int DEFAULT 2 FIRST; INSERT INTO t VALUES (7, 'hush', 3)",
        "CREATE TABLE _t_gho (id int PRIMARY KEY, n int, note varchar(50), hidden int); INSERT INTO _t_gho SELECT id, n + 1, note, hidden FROM t;
         RENAME /* gh-ost */ TABLE t TO _t_del, _t_gho TO t",
    ] {
        site.sql(sql);
        site.recovers("reconciling takes the log's place");
        site.sql("UPDATE t SET note = CONCAT(note, '!') WHERE id = 3");
        assert_eq!(site.by_log(), [0, 1, 0]);
    }
    assert_eq!(
        (site.warehouse("SELECT id, n FROM original.t ORDER BY id").to_string(), site.places_with("hush")),
        ("2|3, 3|8".into(), Vec::new())
    );
}
