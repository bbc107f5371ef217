//! What a log leaves out of a row, or never says. Since it gives only keys, most of that cannot matter.

use libtest_mimic::Trial;

use super::Site;
use super::site::{TABLE, assert_has, changes, warnings};

/// 32,000 characters that do not compress, and so are stored apart.
const LARGE: &str = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 1000) n)";
const WITH_LARGE: &str = "CREATE TABLE t (id int PRIMARY KEY, note text, body text, secret text)";

pub fn trials() -> Vec<Trial> {
    let both = on!([Postgres, Mysql]: [
        h12_a_row_moves_to_its_new_key,
        h13_a_delete_needs_only_the_key,
        h14_only_the_rows_after_a_truncate_remain,
        h15_a_generated_column_keeps_its_value,
        h20_old_rows_get_a_new_columns_default,
        h21_a_row_leaves_and_enters_the_filter,
    ]);
    let postgres = on!([Postgres]: [
        h10_a_large_value_that_is_left_alone_stays,
        h11_so_it_does_when_its_insert_is_in_the_same_batch,
        h13_a_key_outside_the_replica_identity_is_not_followed,
        h20_values_that_change_with_their_type_are_read_again,
    ]);
    both.into_iter().chain(postgres).collect()
}

fn h10_a_large_value_that_is_left_alone_stays(site: &Site) {
    site.follow(
        &format!("{WITH_LARGE}; INSERT INTO t VALUES (1, 'a', {LARGE}, {LARGE})"),
        "columns: {secret: hash, \"*\": keep}",
    );
    let large = || site.warehouse("SELECT length(body), md5(body), secret FROM original.t").to_string();
    let before = large();
    for sql in ["UPDATE t SET note = 'new'", "UPDATE t SET id = 2"] {
        site.sql(sql);
        assert_ne!(site.by_log(), [0; 3]);
        assert!(large() == before && before.starts_with("32000|"));
    }
}

fn h11_so_it_does_when_its_insert_is_in_the_same_batch(site: &Site) {
    site.follow(WITH_LARGE, "");
    site.sql(&format!("INSERT INTO t VALUES (1, 'a', {LARGE}); UPDATE t SET note = 'new'"));
    assert_eq!(site.by_log(), [1, 0, 0]);
    assert_eq!(site.warehouse("SELECT note, length(body) FROM original.t"), "new|32000");
}

fn h12_a_row_moves_to_its_new_key(site: &Site) {
    site.follow(TABLE, "");
    site.sql("UPDATE t SET id = 9 WHERE id = 1; UPDATE t SET id = 1 WHERE id = 2");
    assert_eq!((site.by_log(), site.rows()), ([1, 1, 1], "1|b, 3|c, 9|a".into()));
}

fn h13_a_delete_needs_only_the_key(site: &Site) {
    site.sql(&TABLE.replace("varchar(50)", "varchar(50) NOT NULL"));
    site.set_up(&["t"]);
    site.set_tables("t: {changes: log, reconcile: never, deletes: mark}", &[]);
    site.night();
    site.sql("DELETE FROM t WHERE id = 2");
    let report = site.night();
    assert_eq!((changes(&report), warnings(&report)), ([0, 0, 1], String::new()));
    assert_eq!(site.warehouse("SELECT id, note FROM original.t WHERE _deleted_at IS NOT NULL"), "2|b");
}

fn h13_a_key_outside_the_replica_identity_is_not_followed(site: &Site) {
    site.sql(TABLE);
    site.set_up(&["t"]);
    site.set("key: note", &[]);
    site.reconciles("its key is not within the replica identity of t");
    site.sql("DELETE FROM t WHERE id = 2");
    assert_has(&warnings(&site.night()), "replica identity");
    assert_eq!(site.rows(), "1|a, 3|c");

    site.sql("ALTER TABLE t REPLICA IDENTITY FULL");
    site.night();
    site.new_alerts();
    site.sql("UPDATE t SET note = 'new' WHERE id = 1");
    assert_eq!(site.by_log(), [1, 0, 1]);
}

fn h14_only_the_rows_after_a_truncate_remain(site: &Site) {
    site.follow(TABLE, "");
    site.sql("INSERT INTO t VALUES (4, 'before'); TRUNCATE t; INSERT INTO t VALUES (2, 'after')");
    assert_eq!((site.recovers("reconciling takes the log's place"), site.rows()), ([0, 1, 2], "2|after".into()));
    site.set_tables("t: {changes: log}", &[]);
    site.sql("TRUNCATE t");
    assert_has(&site.run(serde_json::json!({}))["reason"].to_string(), "allow_empty");
}

fn h15_a_generated_column_keeps_its_value(site: &Site) {
    site.follow("CREATE TABLE t (id int PRIMARY KEY, n int, note int GENERATED ALWAYS AS (n * 2) STORED); INSERT INTO t (id, n) VALUES (1, 1)", "");
    site.sql("UPDATE t SET n = 21");
    assert_eq!((site.by_log(), site.rows()), ([0, 1, 0], "1|42".into()));
}

fn h20_old_rows_get_a_new_columns_default(site: &Site) {
    site.follow(TABLE, "");
    site.sql("DELETE FROM t WHERE id = 1; ALTER TABLE t ADD extra int DEFAULT 7; INSERT INTO t VALUES (4, 'd', 8)");
    site.recovers("reconciling takes the log's place");
    assert_eq!(site.warehouse("SELECT id, extra FROM original.t ORDER BY id"), "2|7, 3|7, 4|8");
}

fn h20_values_that_change_with_their_type_are_read_again(site: &Site) {
    site.follow("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TABLE t (id int PRIMARY KEY, note mood, n int); INSERT INTO t VALUES (1, 'sad', 1)", "");
    for sql in ["ALTER TYPE mood RENAME VALUE 'sad' TO 'low'", "ALTER TABLE t ALTER n TYPE int USING n * 100"] {
        site.sql(sql);
        assert_eq!(site.recovers("its definition"), [0, 1, 0]);
    }
    assert_eq!(site.warehouse("SELECT note, n FROM original.t"), "low|100");
}

fn h21_a_row_leaves_and_enters_the_filter(site: &Site) {
    site.follow(TABLE, "where: \"note <> 'c'\"");
    site.sql(
        "UPDATE t SET note = 'c' WHERE id = 1; UPDATE t SET note = 'in' WHERE id = 3; INSERT INTO t VALUES (4, 'c')",
    );
    assert_eq!((site.by_log(), site.rows()), ([1, 0, 1], "2|b, 3|in".into()));
}
