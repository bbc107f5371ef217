//! Reconciling through the command, and under writers that never stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use libtest_mimic::Trial;
use serde_json::json;

use crate::support::mysql_server::{MysqlServer, MysqlSession};
use crate::support::site::Started;
use crate::support::{Site, assert_has, lab};

const RUNS: usize = 6;
/// Each has an even id, and is changed but never deleted.
const LASTING_ROWS: u32 = 2000;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_draft_follows_deletes_and_stamps_that_do_not_move,
        one_old_row_is_merged_within_its_range,
        mended_rows_are_counted_and_reach_the_marts,
        no_lasting_row_is_removed_under_writers
    ]
}

fn a_draft_follows_deletes_and_stamps_that_do_not_move() {
    let site = Site::new(
        "drafted",
        "CREATE TABLE lines (id int PRIMARY KEY, amount int); INSERT INTO lines VALUES (1, 100), (2, 200);
         CREATE TABLE stamped_lines (id int PRIMARY KEY, amount int, updated_at timestamptz DEFAULT now());
         INSERT INTO stamped_lines TABLE lines;
         CREATE TABLE carts (id int PRIMARY KEY, amount int, updated_at timestamptz);
         INSERT INTO carts VALUES (1, 10, '2026-01-01Z'), (2, 100, '2026-02-01Z')",
        "",
    );
    let draft = site.succeeds(&["discover", "db"]).json()["yaml"].as_str().unwrap().to_owned();
    assert_eq!(draft.matches("cursor: [updated_at]").count(), 2, "{draft}");
    site.write("sources/db.yaml", &format!("type: postgres\n{draft}"));
    site.succeeds(&["run"]);
    site.source.run(
        "DELETE FROM lines; INSERT INTO lines VALUES (3, 100), (4, 200);
         DELETE FROM stamped_lines; INSERT INTO stamped_lines TABLE lines; UPDATE carts SET amount = 100 WHERE id = 1",
    );
    site.succeeds(&["run"]);
    let sum = |table| site.query(&format!("SELECT SUM(amount) FROM original.{table}"));
    assert_eq!(["lines", "stamped_lines", "carts"].map(sum), ["300", "300", "200"]);
}

fn mended_rows_are_counted_and_reach_the_marts() {
    let site = Site::new(
        "mended",
        "CREATE TABLE t (id uuid PRIMARY KEY, n int, price int, email text, updated_at timestamptz NOT NULL);
         INSERT INTO t SELECT md5(n::text)::uuid, n, 100, n || '@example.com', '2026-01-01Z'::timestamptz + n * interval '1 hour'
         FROM generate_series(1, 2000) n",
        "t: {cursor: updated_at, columns: {email: mask, \"*\": keep}}",
    );
    site.write("marts/total.sql", "SELECT SUM(price) AS total FROM original.t");
    site.succeeds(&["run"]);
    site.source.run(
        "UPDATE t SET price = 150 WHERE n = 1; DELETE FROM t WHERE n IN (2, 3);
         INSERT INTO t VALUES (md5('late')::uuid, 0, 7, NULL, '2020-01-01Z')",
    );
    assert_has(&site.succeeds(&["plan"]).json().to_string(), "read the rows that may differ from the source");
    let table = site.succeeds(&["run"]).table("original.t");
    assert_eq!(table["reconciled"], json!({ "missing": 1, "changed": 1, "extra": 2 }));
    assert!(table["extracted"].as_u64().unwrap() < 20, "{table:#}");
    assert_eq!(site.query("SELECT total FROM mart.total"), "199857");

    let quiet = site.succeeds(&["run"]);
    assert_eq!(
        (&quiet.table("original.t")["extracted"], &quiet.table("mart.total")["unchanged"]),
        (&json!(0), &json!(true))
    );

    site.succeeds(&["sql", "DELETE FROM original.t WHERE n = 0"]);
    let mended = site.succeeds(&["run"]);
    assert_eq!((mended.changes("original.t"), &mended.table("mart.total")["unchanged"]), ([1, 0, 0], &json!(false)));
    site.assert_tidy();
}

/// The cursor would bring the newest key too, and Redshift could then skip no block.
fn one_old_row_is_merged_within_its_range() {
    let site = Site::with_orders("narrow", 2000);
    site.tables("orders: {cursor: updated_at, columns: all}");
    site.write(
        "marts/daily.yaml",
        "rollup: {from: original.orders, time: updated_at, every: day, measures: {n: count}}",
    );
    site.succeeds(&["run"]);
    site.source.run("UPDATE orders SET updated_at = now() WHERE id = 7");
    site.succeeds(&["run"]);
    let is_bounded = |sql: &&String| sql.contains("narrow_original") && sql.contains(r#"."id" BETWEEN 1 AND 63"#);
    // The comparison, the journal's read of the old row, and the update.
    assert_eq!(lab().statements().iter().filter(is_bounded).count(), 3);
}

fn no_lasting_row_is_removed_under_writers() {
    let create = "CREATE TABLE t (id int PRIMARY KEY, version int, at int)";
    let fill = |numbers: String| format!("{create}; INSERT INTO t SELECT 2 * seq, 0, 0 FROM {numbers}");
    let site = Site::new("churn", &(fill(format!("generate_series(1, {LASTING_ROWS}) seq")) + "; ANALYZE t"), "");
    let (server, mut mysql) = MysqlServer::with_app(&fill(format!("seq_1_to_{LASTING_ROWS}")));
    let settings = "from: t, cursor: at, slice_rows: 1000, columns: all";
    site.tables(&format!("pg: {{{settings}}}"));
    site.write("sources/other.yaml", &format!("type: mysql\ntables:\n  my: {{{settings}}}"));
    let run = || {
        let mut command = site.command(&["run"]);
        Started::new(&site.name, command.env("NIGHTSHIFT_SOURCE_OTHER", server.url("app"))).wait().exits(0);
        for table in ["pg", "my"] {
            let lasting = site.query(&format!("SELECT COUNT(*) FROM original.{table} WHERE id % 2 = 0"));
            assert_eq!(lasting, LASTING_ROWS.to_string());
        }
    };

    let (is_over, postgres, mut mysql_writer) =
        (AtomicBool::new(false), site.source.session(), MysqlSession::open(server.port, "app"));
    std::thread::scope(|scope| {
        let is_over = &is_over;
        scope.spawn(move || {
            write(is_over, |sql| {
                postgres.run(sql);
                mysql_writer.run(sql);
            });
        });
        let runs = scope.spawn(|| (0..RUNS).for_each(|_| run())).join();
        is_over.store(true, Ordering::Relaxed);
        runs.unwrap();
    });
    run();

    let rows = |table: &str| format!("SELECT CONCAT(id, '|', version) FROM {table} ORDER BY id");
    assert_eq!(site.query(&rows("original.pg")), site.source.text(&rows("t")));
    assert_eq!(site.query(&rows("original.my")), mysql.run(&rows("t")).join(", "));
}

/// No write moves the cursor. Rows with odd ids come and go, and values go back to what they were.
fn write(is_over: &AtomicBool, mut run: impl FnMut(&str)) {
    let mut random = fastrand::Rng::with_seed(0);
    while !is_over.load(Ordering::Relaxed) {
        let (lasting, passing) = (2 * random.u32(1..=LASTING_ROWS), 200 * random.u32(..20) + 1);
        let insert = if random.bool() { format!("; INSERT INTO t VALUES ({passing}, 0, 0)") } else { String::new() };
        run(&format!(
            "UPDATE t SET version = 1 - version WHERE id = {lasting}; DELETE FROM t WHERE id = {passing}{insert}"
        ));
        std::thread::sleep(Duration::from_millis(50));
    }
}
