//! Writers that commit out of order while runs go by, with no lookback and no reconciling to hide a miss.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libtest_mimic::Trial;

use crate::support::Site;
use crate::support::mysql_server::{MysqlServer, MysqlSession};
use crate::support::site::Started;

const WRITERS: u64 = 4;

pub fn trials() -> Vec<Trial> {
    crate::trials![no_row_is_missed_on_either_engine]
}

fn no_row_is_missed_on_either_engine() {
    run_under_writers("writers", 5);
}

pub fn run_under_writers(name: &str, runs: usize) {
    let site = Site::new(name, "CREATE TABLE t (id int PRIMARY KEY, version int, at timestamptz NOT NULL)", "");
    let (server, mut mysql) =
        MysqlServer::with_app("CREATE TABLE t (id int PRIMARY KEY, version int, at TIMESTAMP(6) NOT NULL)");
    let settings = "from: t, cursor: at, lookback: 0s, reconcile: never, columns: all";
    site.tables(&format!("pg: {{{settings}}}"));
    site.write("sources/other.yaml", &format!("type: mysql\ntables:\n  my: {{{settings}}}"));
    let run = || {
        Started::new(&site.name, site.command(&["run"]).env("NIGHTSHIFT_SOURCE_OTHER", server.url("app")))
            .wait()
            .exits(0);
    };

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for writer in 0..WRITERS {
            let (postgres, mut mysql, is_over) =
                (site.source.session(), MysqlSession::open(server.port, "app"), &is_over);
            scope.spawn(move || {
                write(writer, is_over, |sql| {
                    postgres.run(sql);
                    mysql.run(sql);
                });
            });
        }
        let runs = scope.spawn(|| (0..runs).for_each(|_| run())).join();
        is_over.store(true, Ordering::Relaxed);
        runs.unwrap();
    });
    run();

    let rows = |table: &str| format!("SELECT CONCAT(id, '|', version) FROM {table} ORDER BY id");
    assert_eq!(site.query(&rows("original.pg")), site.source.text(&rows("t")));
    assert_eq!(site.query(&rows("original.my")), mysql.run(&rows("t")).join(", "));
}

/// Each writer has ids of its own, and keeps each transaction open for longer than the writer before it.
fn write(writer: u64, is_over: &AtomicBool, mut run: impl FnMut(&str)) {
    let (mut random, first) = (fastrand::Rng::with_seed(writer), writer * 1_000_000);
    for id in (first..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let old = random.u64(first..=id);
        run(&format!(
            "BEGIN; INSERT INTO t VALUES ({id}, 0, CURRENT_TIMESTAMP(6)); UPDATE t SET version = version + 1, at = CURRENT_TIMESTAMP(6) WHERE id = {old}"
        ));
        std::thread::sleep(Duration::from_millis(100 + random.u64(..=writer * 2000)));
        run("COMMIT");
    }
}
