//! A MySQL or MariaDB source, all the way to the warehouse.

use libtest_mimic::Trial;

use crate::support::Site;
use crate::support::dump::Dump;
use crate::support::mysql_server::{MysqlServer, MysqlSession};

const CHINOOK: Dump = Dump("chinook/chinook-mysql.sql.gz");

pub fn trials() -> Vec<Trial> {
    let mut trials = CHINOOK.needed_by(crate::trials![chinook_loads_by_discover_and_run_alone]);
    trials.extend(crate::trials![mysqls_own_types_arrive_whole]);
    trials
}

fn chinook_loads_by_discover_and_run_alone() {
    let server = MysqlServer::start(&[], &[]);
    let mut source = MysqlSession::open(server.port, "mysql");
    source.run(&format!("{}\nDO 0", CHINOOK.sql().trim_start_matches('\u{feff}')));
    let site = Site::on_mysql("chinook", &server, "Chinook", "");
    site.write(
        "sources/db.yaml",
        &format!("type: mysql\n{}", site.succeeds(&["discover", "db"]).json()["yaml"].as_str().unwrap()),
    );
    assert_eq!(site.succeeds(&["run"]).json()["tables"].as_array().unwrap().len(), 11);

    let joins = "SELECT count(*) FROM original.InvoiceLine JOIN original.Invoice USING (InvoiceId) JOIN original.Customer c USING (CustomerId)
        JOIN original.Employee ON EmployeeId = c.SupportRepId JOIN original.Track USING (TrackId) JOIN original.Album USING (AlbumId)";
    assert_eq!(source.run(&joins.replace("original.", "")), [site.query(joins)]);

    let egress = site.succeeds(&["plan", "--egress"]).json()["egress"].as_array().unwrap().clone();
    assert!(egress.iter().any(|column| column["from"] == "Email" && column["policy"] == "hash"));
    for columns in egress.chunk_by(|a, b| a["table"] == b["table"]) {
        let kept = || columns.iter().filter(|column| column["policy"] == "keep");
        // In hex, which no client can bend on the way.
        let theirs: Vec<_> = kept()
            .map(|column| format!("LOWER(HEX(CONVERT(`{}` USING utf8mb4)))", column["from"].as_str().unwrap()))
            .collect();
        let ours: Vec<_> =
            kept().map(|column| format!("encode(convert_to({}::text, 'UTF8'), 'hex')", column["column"])).collect();
        let (from, table) = (columns[0]["source_table"].as_str().unwrap(), columns[0]["table"].as_str().unwrap());
        let mut expected = source.run(&format!("SELECT {} FROM {from}", theirs.join(", ")));
        let loaded = site.query(&format!("SELECT {} FROM {table}", ours.join(", ")));
        let mut loaded: Vec<_> = loaded.split(", ").map(|row| row.replace('|', "\t")).collect();
        expected.sort();
        loaded.sort();
        assert!(!expected.is_empty() && expected == loaded, "{table} differs");
    }
}

fn mysqls_own_types_arrive_whole() {
    let (server, _) = MysqlServer::with_app(
        r"SET sql_mode = '';
          CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, flag TINYINT(1), day DATE, span TIME, tags SET('a', 'b'), raw BLOB, note VARCHAR(1),
              stamped TIMESTAMP(6) NULL);
          INSERT INTO t VALUES (18446744073709551615, 4, '0000-00-00', '-838:59:59', 'a,b', '', '🦀', '2026-01-01 00:00:00.123456'),
              (1, -1, '2026-01-01', NULL, '', x'00ff', '\\', NULL)",
    );
    let site = Site::on_mysql(
        "own_types",
        &server,
        "app",
        "tables:\n  t: {columns: all, cursor: stamped, bad_values: set_null}",
    );
    assert_eq!(site.succeeds(&["run"]).table("original.t")["nulled"], 1);
    assert_eq!(
        site.query("SELECT * FROM original.t ORDER BY id"),
        r"1|-1|2026-01-01|NULL||\x00ff|\|NULL, 18446744073709551615|4|NULL|-838:59:59|a,b|\x|🦀|2025-12-31 15:00:00.123456+00"
    );
    assert_eq!(site.succeeds(&["run"]).changes("original.t"), [0, 0, 0]);
}
