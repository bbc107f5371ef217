//! PostgreSQL's publication: what it does to production, and what it fails to send.

use libtest_mimic::Trial;

use super::Site;
use super::site::{TABLE, assert_has, warnings};

const PUBLICATION: &str = "nightshift_shop_local_db";

pub fn trials() -> Vec<Trial> {
    on!([Postgres]: [
        h16_nothing_is_published_that_would_fail_its_own_updates,
        h17_a_publication_that_was_made_again_is_a_gap,
        h18_a_table_that_was_not_published_for_a_while_is_read_again,
        h19_partitions_are_followed_and_their_upkeep_is_noticed,
        h21_a_publications_own_filter_is_not_trusted,
        a_source_that_is_not_set_up_is_reconciled_and_has_no_slot,
        a_row_that_the_server_cannot_send_holds_no_slot,
    ])
}

fn h16_nothing_is_published_that_would_fail_its_own_updates(site: &Site) {
    site.sql(TABLE);
    let mut harmful = vec![
        ("(id int, n int)", "has no primary key"),
        ("(id int PRIMARY KEY DEFERRABLE, n int)", "not deferrable"),
        ("(id int PRIMARY KEY, n int); ALTER TABLE bad REPLICA IDENTITY NOTHING", "REPLICA IDENTITY"),
        (
            "(id int, n int) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF bad (PRIMARY KEY (id)) DEFAULT",
            "a new partition",
        ),
        ("(id int PRIMARY KEY, n int); CREATE TABLE child () INHERITS (bad)", "child has no primary key"),
    ];
    let generated =
        "(id int, n int, twice int GENERATED ALWAYS AS (n * 2) STORED); ALTER TABLE bad REPLICA IDENTITY FULL";
    harmful.extend(site.has_version(18).then_some((generated, "generated column")));
    for (definition, why) in harmful {
        site.sql(&format!("CREATE TABLE bad {definition}; INSERT INTO bad (id) VALUES (1)"));
        assert_has(&site.try_sql(&site.setup_sql(&["t", "bad"])).unwrap_err(), why);
        assert_eq!(site.sql("UPDATE bad SET n = 1; DROP TABLE bad CASCADE; SELECT COUNT(*) FROM pg_publication"), "0");
    }
    site.sql("CREATE TABLE unnamed (n int); INSERT INTO unnamed VALUES (1)");
    (0..2).for_each(|_| site.set_up(&["t"]));
    assert_eq!(
        site.sql("UPDATE unnamed SET n = 2; UPDATE t SET note = 'x'; SELECT tablename FROM pg_publication_tables"),
        "t"
    );
}

fn h17_a_publication_that_was_made_again_is_a_gap(site: &Site) {
    site.follow(TABLE, "");
    site.sql(&format!("DROP PUBLICATION {PUBLICATION}"));
    site.sql("DELETE FROM t WHERE id = 1");
    site.set_up(&["t"]);
    assert_eq!(site.recovers("the publication is another"), [0, 0, 1]);

    for sql in [
        &format!("ALTER PUBLICATION {PUBLICATION} RENAME TO away"),
        "DELETE FROM t WHERE id = 2",
        &format!("ALTER PUBLICATION away RENAME TO {PUBLICATION}"),
    ] {
        site.sql(sql);
    }
    assert_eq!(site.recovers("the publication is another"), [0, 0, 1]);
}

fn h18_a_table_that_was_not_published_for_a_while_is_read_again(site: &Site) {
    site.follow(TABLE, "");
    site.sql(&format!("ALTER PUBLICATION {PUBLICATION} DROP TABLE t"));
    site.sql("DELETE FROM t WHERE id = 1");
    site.set_up(&["t"]);
    assert_eq!(site.recovers("its publication changed"), [0, 0, 1]);

    site.sql("CREATE TABLE new (LIKE t INCLUDING ALL); INSERT INTO new TABLE t; ALTER TABLE t RENAME TO old; ALTER TABLE new RENAME TO t");
    site.sql("UPDATE t SET note = 'new' WHERE id = 2");
    assert_eq!(site.reconciles("t is not in the publication"), [0, 1, 0]);
    site.sql("UPDATE t SET note = 'new' WHERE id = 3");
    assert_has(&warnings(&site.night()), "not in the publication");
    assert_eq!((site.rows(), site.new_alerts()), ("2|new, 3|new".into(), String::new()));
}

fn h19_partitions_are_followed_and_their_upkeep_is_noticed(site: &Site) {
    if !site.has_version(13) {
        return;
    }
    site.follow(
        "CREATE TABLE t (id int PRIMARY KEY, note text) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
         CREATE TABLE high (note text, id int PRIMARY KEY); ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20);
         INSERT INTO t VALUES (1, '11'), (2, 'b'), (11, '1')",
        "",
    );
    site.sql("UPDATE t SET note = '2' WHERE id = 11; UPDATE t SET id = 12 WHERE id = 2");
    assert_eq!((site.by_log(), site.rows()), ([1, 1, 1], "1|11, 11|2, 12|b".into()));
    for (sql, changes) in [
        (
            "CREATE TABLE late (LIKE low INCLUDING ALL); INSERT INTO late VALUES (21, 'x'); ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (20) TO (30)",
            [1, 0, 0],
        ),
        (
            "ALTER TABLE t DETACH PARTITION late; UPDATE late SET note = 'y'; ALTER TABLE t ATTACH PARTITION late FOR VALUES FROM (20) TO (30)",
            [0, 1, 0],
        ),
        ("ALTER TABLE t DETACH PARTITION high", [0, 0, 2]),
        ("TRUNCATE low", [0, 0, 1]),
    ] {
        site.sql(sql);
        assert_eq!(site.recovers("its partitions"), changes, "{sql}");
    }
}

fn h21_a_publications_own_filter_is_not_trusted(site: &Site) {
    if !site.has_version(15) {
        return;
    }
    site.follow(TABLE, "");
    site.sql(&format!("ALTER PUBLICATION {PUBLICATION} SET TABLE t WHERE (id > 1)"));
    site.sql("DELETE FROM t WHERE id = 1");
    assert_eq!(site.reconciles("published with a row filter"), [0, 0, 1]);
}

fn a_source_that_is_not_set_up_is_reconciled_and_has_no_slot(site: &Site) {
    site.sql(TABLE);
    site.set("", &[]);
    assert_eq!(site.reconciles("the log cannot be read, so its tables are reconciled"), [3, 0, 0]);
    site.set_up(&["t"]);
    site.night();
    site.new_alerts();
    site.sql(&format!("DELETE FROM t WHERE id = 1; DROP PUBLICATION {PUBLICATION}"));
    assert_eq!(site.reconciles("nightshift changes setup db"), [0, 0, 1]);
    assert_eq!(site.sql("SELECT COUNT(*) FROM pg_replication_slots"), "0");
}

fn a_row_that_the_server_cannot_send_holds_no_slot(site: &Site) {
    site.sql("CREATE TABLE t (id int PRIMARY KEY, note text, raw bytea); INSERT INTO t VALUES (1, 'a', '\\xe9')");
    // As in a database of SQL_ASCII, whose text is any bytes.
    site.sql("CREATE CAST (bytea AS text) WITHOUT FUNCTION");
    site.sql("UPDATE pg_database SET encoding = 0 WHERE datname = 'app'");
    site.follow("SELECT 1", "columns: {id: keep, raw: keep, note: drop}");
    site.sql("UPDATE t SET note = raw::text; INSERT INTO t VALUES (2)");
    assert_eq!(site.recovers("cannot be read from where it was left"), [1, 0, 0]);
}
