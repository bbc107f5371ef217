//! A key from the log has to find its row, and to be the key that the table has, for every type.

use libtest_mimic::Trial;
use serde_json::json;

use super::Site;
use super::site::{assert_has, warnings};

/// A type, and values of it with `;` between them.
type Cases = &'static [(&'static str, &'static str)];

const POSTGRES_NUMBERS: Cases = &[
    ("smallint", "-32768; 0; 32767"),
    ("bigint", "-9223372036854775808; 9223372036854775807"),
    ("numeric(30,10)", "-0.0000000001; 0; 12345678901234567890.5"),
    ("float8", "0.30000000000000004; 1e300; -1.5"),
    ("real", "0.1; 1e30"),
    ("boolean", "true; false"),
    ("mood", "'sad'; 'so glad'"),
];
const POSTGRES_TEXTS: Cases = &[
    ("text", r#"''; 'a"b\c,{}'; 'NULL'; ' é🦀 '; E'tab\tline\n'; 'it''s'"#),
    ("char(5)", "'a'; 'abcde'"),
    ("bytea", r"'\x'; '\x00ff5c'"),
    ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"),
    ("date", "'0001-01-01'; '2024-02-29'"),
    ("time", "'00:00'; '23:59:59.5'"),
    ("timestamp", "'2024-01-01 00:00'; '2024-01-01 00:00:00.120'"),
    ("timestamptz", "'2024-11-03 05:30Z'; '2024-11-03 06:30:00.000001Z'"),
    ("interval", "'1 day 2 hours'"),
    ("inet", "'10.0.0.1'; '10.0.0.0/8'"),
];
const MYSQL_NUMBERS: Cases = &[
    ("tinyint", "-128; 127"),
    ("tinyint(1)", "0; 1; 4"),
    ("mediumint", "-8388608; -1"),
    ("mediumint unsigned", "16777215; 0"),
    ("int(5) zerofill", "7; 4294967295"),
    ("bigint unsigned", "18446744073709551615; 18446744073709551614"),
    ("decimal(30,10)", "-0.0000000001; 0; 12345678901234567890.5; -1000000000"),
    ("decimal(9,0)", "-5; 999999999"),
];
const MYSQL_TEXTS: Cases = &[
    ("varchar(300)", r"''; 'a\\b'; ' é🦀'; 'it''s'; 'NULL'"),
    ("char(100)", "'a'; 'é '"),
    ("varchar(9) CHARACTER SET latin1", "'é'; '€'; 'x\\\\ÿ'"),
    ("varchar(9) CHARACTER SET ascii", "'a'; 'b'"),
    ("binary(4)", "x'00'; x'ff00ff'"),
    ("varbinary(4)", "x''; x'0000'"),
    ("date", "'1000-01-01'; '9999-12-31'"),
    ("datetime", "'2024-01-01 00:00:00'; '9999-12-31 23:59:59'"),
    ("datetime(3)", "'2024-01-01 00:00:00'; '2024-01-01 00:00:00.12'"),
    ("timestamp(6)", "'2024-01-01 00:00:00'; '2037-01-01 00:00:00.000001'"),
];
/// Columns that a reader has to step over to reach the key.
const MYSQL_OTHERS: (&str, &str) = (
    "e enum('x', 'y'), s set('x', 'y'), y year, b bit(9), f float, d double, span time(3), doc json, body mediumtext, raw tinyblob, nothing int,",
    r#"'y', 'x,y', 2024, 257, 0.1, 0.1, '-1:00:00.5', '{"b": 1.0, "a": 12345678901234567890}', 'text', x'00', NULL,"#,
);

pub fn trials() -> Vec<Trial> {
    on!([Postgres, Mysql]: [h28_numbers_and_labels_are_the_same, h29_text_and_times_are_the_same, h29_a_key_may_change_only_its_spelling, h28_a_key_that_the_log_cannot_give_is_named])
}

fn h28_numbers_and_labels_are_the_same(site: &Site) {
    if site.is_postgres() {
        site.sql("CREATE TYPE mood AS ENUM ('sad', 'so glad')");
    }
    follows(site, site.either(POSTGRES_NUMBERS, MYSQL_NUMBERS));
}

fn h29_text_and_times_are_the_same(site: &Site) {
    if site.is_postgres() {
        site.sql("ALTER DATABASE app SET TimeZone = 'America/New_York'; ALTER DATABASE app SET DateStyle = 'German'");
    }
    follows(site, site.either(POSTGRES_TEXTS, MYSQL_TEXTS));
}

/// Each type is a key by itself, beside text, and hashed.
fn follows(site: &Site, cases: Cases) {
    let (others, their_values) = site.either(("", ""), MYSQL_OTHERS);
    let mut tables = Vec::new();
    for (number, (kind, values)) in cases.iter().enumerate() {
        for (form, key, policy) in [("alone", "k", "keep"), ("paired", "tag, k", "keep"), ("hashed", "tag, k", "hash")]
        {
            let name = format!("{form}_{number}");
            site.sql(&format!(
                "CREATE TABLE {name} ({others} tag varchar(9) NOT NULL, k {kind} NOT NULL, n int, PRIMARY KEY ({key}))"
            ));
            tables.push((
                name,
                policy,
                kind,
                Vec::from_iter(values.split("; ").map(|value| format!("({their_values} 'é', {value}, 0)"))),
            ));
        }
    }
    site.set_up(&Vec::from_iter(tables.iter().map(|(name, ..)| name.as_str())));
    let settings = tables.iter().map(|(name, policy, ..)| {
        format!("{name}: {{changes: log, reconcile: never, allow_empty: true, columns: {{k: {policy}, \"*\": keep}}}}")
    });
    site.set_tables(&Vec::from_iter(settings).join("\n"), &[]);
    site.night();
    let each = |change: &dyn Fn(&str, &[String]) -> String, count: &str| {
        tables.iter().for_each(|(name, _, _, rows)| drop(site.sql(&change(name, rows))));
        let report = site.night();
        assert!(!warnings(&report).contains("reconcil"), "{}", warnings(&report));
        let is_wrong = |(name, .., rows): &&(String, _, _, Vec<_>)| {
            report["tables"][format!("original.{name}")]["counts"][count] != rows.len()
        };
        assert_eq!(
            Vec::from_iter(tables.iter().filter(is_wrong).map(|(name, _, kind, _)| format!("{name}: {kind}"))),
            [""; 0],
            "not all {count}"
        );
    };
    each(&|name, rows| format!("INSERT INTO {name} VALUES {}", rows.join(", ")), "inserted");
    each(&|name, _| format!("UPDATE {name} SET n = 1"), "updated");
    let verified = site.run(json!({ "verify": {} }));
    assert_eq!((&verified["status"], site.new_alerts()), (&json!("succeeded"), String::new()));
    each(&|name, _| format!("DELETE FROM {name}"), "deleted");
}

fn h29_a_key_may_change_only_its_spelling(site: &Site) {
    let kind = site.either("citext", "varchar(9) COLLATE utf8mb4_general_ci");
    if site.is_postgres() {
        site.sql("CREATE EXTENSION citext");
    }
    site.follow(
        &format!("CREATE TABLE t (id {kind} PRIMARY KEY, note int); INSERT INTO t VALUES ('ann', 1), ('bob', 2)"),
        "slice_rows: 1",
    );
    site.sql("UPDATE t SET id = 'Ann' WHERE note = 1");
    assert_eq!(site.by_log(), [1, 0, 1]);
    assert_eq!(site.warehouse("SELECT id FROM original.t ORDER BY note"), "Ann, bob");
}

fn h28_a_key_that_the_log_cannot_give_is_named(site: &Site) {
    site.sql(&format!(
        "CREATE TABLE t (id {} PRIMARY KEY, note int); INSERT INTO t VALUES ('1', 1)",
        site.either("money", "enum('2', '1')")
    ));
    site.set_up(&["t"]);
    site.set("", &[]);
    site.reconciles("its key");
    site.sql("UPDATE t SET note = 2");
    assert_has(&warnings(&site.night()), "reconciled in place of the log");
    site.assert_is_whole();
}
