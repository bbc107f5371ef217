//! Ways in which loaders lose rows or bend values, where only the warehouse shows the result.
//! A run takes seconds, so each test has a table for each hazard.

use libtest_mimic::Trial;

use crate::support::mysql_server::{MysqlServer, MysqlSession};
use crate::support::{Site, assert_has};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        mysql_schema_changes_are_followed_or_stop_the_table_intact,
        bad_mysql_keys_are_refused_until_they_are_mended,
        awkward_mysql_names_and_texts_arrive_as_they_are,
        ties_and_empty_runs_lose_nothing_on_mysql,
        ties_and_empty_runs_lose_nothing_on_postgres,
    ]
}

/// `tables` has a line for each table. Each takes `columns: all` by default.
fn on_mysql(name: &str, sql: &str, tables: &[&str]) -> (MysqlServer, MysqlSession, Site) {
    let (server, source) = MysqlServer::with_app(sql);
    let yaml = format!("defaults: {{columns: all}}\ntables:\n  {}\n", tables.join("\n  "));
    let site = Site::on_mysql(name, &server, "app", &yaml);
    (server, source, site)
}

fn mysql_schema_changes_are_followed_or_stop_the_table_intact() {
    let (_server, mut source, site) = on_mysql(
        "my_drift",
        "CREATE TABLE moved (id int PRIMARY KEY, a text, b text, c text); INSERT INTO moved VALUES (1, 'a', 'b', 'c');
         CREATE TABLE wider (id int PRIMARY KEY, code varchar(2), n int); INSERT INTO wider VALUES (1, 'a', 1);
         CREATE TABLE retyped (id int PRIMARY KEY, code text); INSERT INTO retyped VALUES (1, '007')",
        &["moved:", "wider:", "retyped:"],
    );
    site.write("models/codes.sql", "SELECT code FROM original.wider");
    site.succeeds(&["run"]);
    source.run(
        "ALTER TABLE moved DROP b, MODIFY c text FIRST; UPDATE moved SET c = 'c2'; INSERT INTO moved VALUES ('c', 2, 'a');
         ALTER TABLE wider MODIFY id bigint, MODIFY code varchar(20), MODIFY n int unsigned;
         INSERT INTO wider VALUES (5000000000, 'longer than before', 4294967295);
         ALTER TABLE retyped MODIFY code int; INSERT INTO retyped VALUES (2, 8)",
    );
    let second = site.fails(&["run"]);

    assert_has(&second.table("original.moved")["changes"].to_string(), "`b` was dropped");
    assert_eq!(site.query("SELECT * FROM original.moved ORDER BY id"), "1|a|b|c2, 2|a|NULL|c");

    assert_eq!(second.changes("original.wider"), [1, 0, 0]);
    assert_eq!(
        site.query("SELECT id, code, n FROM original.wider ORDER BY id"),
        "1|a|1, 5000000000|longer than before|4294967295"
    );
    assert_eq!(site.query("SELECT max(code) FROM model.codes"), "longer than before");

    for words in ["`code` changed from VARCHAR(65535) to INTEGER", "nightshift reload original.retyped"] {
        assert_has(&second.reason("original.retyped"), words);
    }
    assert_eq!(site.query("SELECT * FROM original.retyped"), "1|007");
    site.succeeds(&["reload", "retyped"]);
    assert_eq!(site.query("SELECT * FROM original.retyped ORDER BY id"), "1|7, 2|8");
    site.assert_tidy();
}

fn bad_mysql_keys_are_refused_until_they_are_mended() {
    let cases = [
        ("nulls", "(NULL, 3)", "holds NULL"),
        ("spaces", "('a ', 3)", "differ only by trailing spaces"),
        ("twice", "('c', 3), ('c', 4)", "is not unique"),
    ];
    let create = |table| {
        format!("CREATE TABLE {table} (code varchar(9), at int); INSERT INTO {table} VALUES ('a', 1), ('b', 2)")
    };
    let tables = cases.map(|(table, ..)| format!("{table}: {{key: code, cursor: at, lookback: 0}}"));
    let (_server, mut source, site) =
        on_mysql("my_keys", &cases.map(|(table, ..)| create(table)).join("; "), &tables.each_ref().map(String::as_str));
    site.succeeds(&["run"]);
    for (table, rows, _) in cases {
        source.run(&format!("INSERT INTO {table} VALUES {rows}"));
    }
    let second = site.fails(&["run"]);
    for (table, _, cause) in cases {
        assert_has(&second.reason(&format!("original.{table}")), cause);
        assert_eq!(site.query(&format!("SELECT * FROM original.{table} ORDER BY 1")), "a|1, b|2");
        source.run(&format!("UPDATE {table} SET code = 'd' WHERE at = 3; DELETE FROM {table} WHERE at = 4"));
    }
    site.succeeds(&["resume"]);
    for (table, ..) in cases {
        assert_eq!(site.query(&format!("SELECT * FROM original.{table} ORDER BY 1")), "a|1, b|2, d|3");
    }
    site.assert_tidy();
}

fn awkward_mysql_names_and_texts_arrive_as_they_are() {
    let long = "注".repeat(43);
    let (_server, mut source, site) = on_mysql(
        "my_awkward",
        &format!(
            r#"CREATE TABLE `order` (`new` int PRIMARY KEY, `oid` int, `注文日` date, `Mixed "Case"` int, `{long}` int);
               INSERT INTO `order` VALUES (1, 2, '2026-01-01', 3, 4);
               CREATE TABLE texts (id int PRIMARY KEY, v varchar(20));
               INSERT INTO texts VALUES (0, NULL), (1, ''), (2, ' '), (3, 'NULL'), (4, '\\N'), (5, '__NULL__'),
                   (6, 'ends in \\'), (7, 'a,"b"\r\nc')"#
        ),
        &[&format!("order: {{columns: {{object: {{from: oid}}, short: {{from: {long}}}, '*': keep}}}}"), "texts:"],
    );
    let texts = ["", " ", "NULL", r"\N", "__NULL__", "ends in \\", "a,\"b\"\r\nc"];
    let mut expected: Vec<_> = [None].into_iter().chain(texts.map(|text| Some(text.to_owned()))).collect();
    let loaded = || site.warehouse.rows(&site.qualify("SELECT v FROM original.texts ORDER BY id")).concat();
    site.succeeds(&["run"]);
    assert_eq!(loaded(), expected);
    assert_eq!(
        site.query(r#"SELECT "new", "object", "注文日", "mixed ""case""", "short" FROM original."order""#),
        "1|2|2026-01-01|3|4"
    );

    // Each value takes the place of the one that it is most easily confused with.
    source.run("UPDATE texts SET id = id + 1 ORDER BY id DESC; UPDATE texts SET id = 0 WHERE id = 8");
    expected.rotate_right(1);
    let second = site.succeeds(&["run"]);
    assert_eq!(loaded(), expected);
    assert_eq!((second.changes("original.texts"), second.changes("original.order")), ([0, 8, 0], [0, 0, 0]));
    assert_eq!(second.table("original.order")["changes"].to_string(), "[]");
}

const FOLLOWED: [&str; 2] =
    ["t: {cursor: at, lookback: 0s, reconcile: never}", "unused: {cursor: at, lookback: 0s, reconcile: never}"];

fn ties_and_empty_runs_lose_nothing_on_mysql() {
    let sql = "CREATE TABLE t (id int PRIMARY KEY, at timestamp(6) NULL); CREATE TABLE unused LIKE t";
    let (_server, mut source, site) = on_mysql("ties_my", sql, &FOLLOWED);
    check_ties_and_empty_runs(&site, |sql| drop(source.run(sql)));
}

fn ties_and_empty_runs_lose_nothing_on_postgres() {
    let sql = "SET timezone = 'Asia/Tokyo';
               CREATE TABLE t (id int PRIMARY KEY, at timestamptz); CREATE TABLE unused (LIKE t INCLUDING ALL)";
    let site = Site::new("ties_pg", sql, &FOLLOWED.join("\n"));
    check_ties_and_empty_runs(&site, |sql| site.source.run(sql));
}

/// The source's session is at +09:00.
fn check_ties_and_empty_runs(site: &Site, mut at_source: impl FnMut(&str)) {
    let extracted_and_changes = || {
        let run = site.succeeds(&["run"]);
        (run.table("original.t")["extracted"].as_u64().unwrap(), run.changes("original.t"))
    };
    at_source("INSERT INTO t VALUES (1, '2024-01-01 09:00:00.123455'), (2, '2024-01-01 09:00:00.123456')");
    assert_eq!(extracted_and_changes(), (2, [2, 0, 0]));
    assert_eq!(site.query("SELECT count(*) FROM original.unused"), "0");

    // The row at the watermark would be read again, so only without it is a run empty.
    at_source("DELETE FROM t WHERE id = 2");
    assert_eq!(extracted_and_changes(), (0, [0, 0, 0]));

    // Row 1 is a microsecond too old, so a watermark that had moved either way would show.
    at_source("INSERT INTO t VALUES (2, '2024-01-01 09:00:00.123456'), (3, '2024-01-01 09:00:00.123456')");
    at_source("INSERT INTO unused VALUES (1, '2000-01-01 09:00:00')");
    assert_eq!(extracted_and_changes(), (2, [1, 0, 0]));
    assert_eq!(
        site.query("SELECT * FROM original.t ORDER BY id"),
        "1|2024-01-01 00:00:00.123455+00, 2|2024-01-01 00:00:00.123456+00, 3|2024-01-01 00:00:00.123456+00"
    );
    assert_eq!(site.query("SELECT * FROM original.unused"), "1|2000-01-01 00:00:00+00");
    site.assert_tidy();
}
