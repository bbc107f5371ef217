//! What a developer puts on the local stack: dumps as sources, and files.

use libtest_mimic::Trial;

use crate::support::site::{Printed, Started};
use crate::support::{Site, assert_has};

pub fn trials() -> Vec<Trial> {
    crate::trials![a_postgres_dump_is_a_seed, a_mysql_dump_is_a_seed, a_file_is_put_and_its_table_renamed_and_dropped]
}

fn without_url(site: &Site, arguments: &[&str]) -> Printed {
    Started::new(&site.name, site.command(arguments).arg("--json").env_remove("NIGHTSHIFT_SOURCE_DB")).wait()
}

fn a_postgres_dump_is_a_seed() {
    let site = Site::with_orders("dumped", 3);
    site.source.run("CREATE ROLE dumped_owner; ALTER TABLE orders OWNER TO dumped_owner");
    let program = nightshift_standin::postgres::bindir().unwrap().join("pg_dump");
    let dump =
        String::from_utf8(std::process::Command::new(program).arg(&site.source_url).output().unwrap().stdout).unwrap();
    site.write("seeds/db.sql", "SELECT 1;\nSELEC 2;");
    assert_has(&without_url(&site, &["run"]).exits(2).stderr, "db.sql:2");
    site.write("seeds/db.sql", &dump);
    without_url(&site, &["run"]).exits(0);
    site.assert_mirrors("orders");
}

fn a_mysql_dump_is_a_seed() {
    let site = Site::new("dumped_mysql", "", "");
    site.write("sources/db.yaml", "type: mysql\ntables:\n  bills: {columns: all}");
    site.write("seeds/db.sql", "/*!40101 SET NAMES utf8mb4 */;\nCREATE TABLE `bills` (id int PRIMARY KEY, note text);\nINSERT INTO `bills` VALUES (1,'it\\'s 🦀');");
    site.write("more.sql", "INSERT INTO bills VALUES (2, NULL);");
    without_url(&site, &["run"]).exits(0);
    without_url(&site, &["local", "feed", "db", "more.sql"]).exits(0);
    assert_eq!(without_url(&site, &["run"]).exits(0).changes("original.bills"), [1, 0, 0]);
    assert_eq!(site.query("SELECT note FROM original.bills WHERE id = 1"), "it's 🦀");
}

fn a_file_is_put_and_its_table_renamed_and_dropped() {
    let site = Site::on_files("put", "");
    let tables = |lines: &str| site.write("sources/db.yaml", &format!("type: files\ntables:\n  {lines}"));
    let settings = "from: landing/put/, columns: all";
    tables(&format!("visits: {{{settings}}}"));
    site.write("a.csv", "id\n1\n");
    site.succeeds(&["local", "put", "a.csv", "landing/put/"]);
    site.succeeds(&["run"]);
    tables(&format!("calls: {{{settings}, renamed_from: visits}}"));
    assert_eq!(site.succeeds(&["run"]).changes("original.calls"), [0, 0, 0]);
    assert_eq!(site.query("SELECT id FROM original.calls"), "1");
    std::fs::remove_file(site.folder.join("sources/db.yaml")).unwrap();
    site.write("marts/one.sql", "SELECT 1 AS one");
    site.succeeds(&["drop", "calls", "--discard-history", "--yes"]);
    assert_eq!(site.query("SELECT count(*) FROM pg_tables WHERE schemaname = 'put_original'"), "0");
}
