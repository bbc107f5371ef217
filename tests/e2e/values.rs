//! Generated values of every type, from each real server to the warehouse and back equal.

#[path = "../../crates/extract/tests/extract/generated/mod.rs"]
mod generated;

use libtest_mimic::Trial;

use self::generated::{Generated, Server};
use crate::support::Site;
use crate::support::mysql_server::MysqlServer;

const SEED: u64 = 2;

pub fn trials() -> Vec<Trial> {
    crate::trials![postgres_values_arrive_equal_and_follow_changes, mysql_values_arrive_equal_and_follow_changes]
}

fn postgres_values_arrive_equal_and_follow_changes() {
    let site = Site::new("values_pg", "", "t: {chunk_rows: 150}");
    check(&site, Server::Postgres, |sql| site.source.run(sql));
}

fn mysql_values_arrive_equal_and_follow_changes() {
    let (server, mut source) = MysqlServer::with_app("DO 0");
    let version = source.run("SELECT version()").concat();
    let site = Site::on_mysql("values_my", &server, "app", "tables:\n  t: {columns: all, chunk_rows: 150}");
    check(&site, Server::of(&version), |sql| drop(source.run(sql)));
}

/// The table has no cursor, so every run compares every value with the one loaded before.
fn check(site: &Site, server: Server, mut at_source: impl FnMut(&str)) {
    let run = |generated: &Generated, changes: [usize; 3]| {
        let counted = site.succeeds(&["run"]).changes("original.t");
        generated.assert_equals(&site.warehouse.rows(&site.qualify("SELECT * FROM original.t ORDER BY id")));
        assert_eq!(counted, changes.map(|count| count as u64));
    };
    let mut generated = Generated::new(server, SEED);
    let rows = generated.rows.len();
    at_source(&generated.create());
    run(&generated, [rows, 0, 0]);
    at_source(&generated.change());
    run(&generated, [0, rows, 0]);
    // Nothing is staged only if every range's checksum is the same on both sides.
    assert_eq!(site.succeeds(&["verify"]).table("original.t")["extracted"], 0);
    at_source("DELETE FROM t WHERE id = 1; INSERT INTO t (id) VALUES (1)");
    assert_eq!(site.succeeds(&["run"]).changes("original.t"), [0, 1, 0]);
}
