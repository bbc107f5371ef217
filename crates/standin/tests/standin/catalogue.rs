//! What the catalogues say of a table, and what LIKE carries over.

use crate::harness::{CLASS, Warehouse, assert_fails};

async fn keys(w: &Warehouse, table: &str) -> String {
    w.rows(&format!(
        "SELECT pg_get_constraintdef(k.oid), k.contype FROM {CLASS} JOIN pg_catalog.pg_constraint AS k ON c.oid = k.conrelid \
         WHERE n.nspname = 's' AND c.relname = '{table}' AND k.contype IN ('p','u','f') ORDER BY 1"
    ))
    .await
}

#[tokio::test]
async fn like_keeps_storage_and_defaults_and_loses_the_rest() {
    let w = Warehouse::with(&[
        "CREATE TABLE s.t (id INT PRIMARY KEY, a VARCHAR(3) DEFAULT 'x' ENCODE zstd, b INT ENCODE raw, c DATE) DISTKEY (c) SORTKEY (b, id)",
        "COMMENT ON TABLE s.t IS 'table'",
        "COMMENT ON COLUMN s.t.a IS 'column'",
        "CREATE TABLE s.n (LIKE s.t INCLUDING DEFAULTS)",
    ])
    .await;
    let columns = "SELECT column_name, encoding, distkey, sortkey, column_default, is_nullable FROM svv_redshift_columns \
                   WHERE schema_name = 's' AND table_name = 'n' ORDER BY ordinal_position";
    assert_eq!(
        w.rows(columns).await,
        "id|none|false|2|NULL|NO; a|zstd|false|0|'x'::character varying|YES; b|none|false|1|NULL|YES; c|az64|true|0|NULL|YES"
    );
    assert_eq!(keys(&w, "n").await, "");
    let comments = format!(
        "SELECT c.relname, a.attname, d.description FROM {CLASS} JOIN pg_catalog.pg_description AS d ON d.objoid = c.oid \
         LEFT JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid AND a.attnum = d.objsubid WHERE n.nspname = 's' ORDER BY 3"
    );
    assert_eq!(w.rows(&comments).await, "t|a|column; t|NULL|table");
    w.run_alone("ALTER TABLE s.n ADD COLUMN d VARCHAR(1) ENCODE lzo").await;
    w.run_alone("ALTER TABLE s.n ALTER COLUMN d TYPE VARCHAR(2)").await;
}

#[tokio::test]
async fn keys_read_back_as_text_that_adds_them_again() {
    let create = r#"CREATE TABLE IF NOT EXISTS s.t (id INT, "order" INT REFERENCES s.p, up INT, PRIMARY KEY (id), UNIQUE (up, id), FOREIGN KEY (up) REFERENCES s.t (id))"#;
    let w = Warehouse::with(&[
        "CREATE TABLE s.p (x INT, id INT PRIMARY KEY)",
        create,
        create,
        "CREATE TABLE s.n (LIKE s.t)",
    ])
    .await;
    let expected = r#"FOREIGN KEY ("order") REFERENCES s.p(id)|f; FOREIGN KEY (up) REFERENCES s.t(id)|f; PRIMARY KEY (id)|p; UNIQUE (up, id)|u"#;
    assert_eq!(keys(&w, "t").await, expected);
    for key in expected.split("; ") {
        w.run(&[&format!("ALTER TABLE s.n ADD {}", &key[..key.len() - 2])]).await;
    }
    assert_eq!(keys(&w, "n").await, expected);
    w.run(&["INSERT INTO s.n VALUES (1, 7, 7), (1, 7, 7)", "ALTER TABLE s.p RENAME TO q"]).await;
    let pointing =
        format!("SELECT count(*) FROM {CLASS} JOIN pg_constraint AS k ON k.confrelid = c.oid WHERE c.relname = 'q'");
    assert_eq!(w.rows(&pointing).await, "2");
    w.refuses(&[
        ("DROP TABLE s.q", "other objects depend on it"),
        ("ALTER TABLE s.n ADD FOREIGN KEY (up) REFERENCES s.q (x)", "no unique constraint"),
        ("ALTER TABLE s.n ADD FOREIGN KEY (up, id) REFERENCES s.q", "disagree"),
    ])
    .await;
    w.run(&["DROP TABLE s.q CASCADE", "DROP TABLE s.t CASCADE"]).await;
    assert_eq!(keys(&w, "n").await, "PRIMARY KEY (id)|p; UNIQUE (up, id)|u");
}

#[tokio::test]
async fn unsorted_is_the_share_of_later_writes() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT) SORTKEY (a)", "CREATE TABLE s.u AS SELECT 1 AS a"]).await;
    for (sql, expected) in [
        ("INSERT INTO s.t VALUES (1), (2), (3)", "0.00"),
        ("INSERT INTO s.t VALUES (4)", "25.00"),
        ("UPDATE s.t SET a = 0 WHERE a = 1", "50.00"),
        ("VACUUM DELETE ONLY s.t", "50.00"),
        ("VACUUM s.t", "0.00"),
        ("DELETE FROM s.t WHERE a = 2", "0.00"),
        ("UPDATE s.t SET a = 0", "100.00"),
        ("VACUUM", "0.00"),
    ] {
        w.run_alone(sql).await;
        let found = w.rows(r#"SELECT unsorted FROM svv_table_info WHERE "schema" = 's' ORDER BY "table""#).await;
        assert_eq!(found, format!("{expected}; NULL"), "{sql}");
    }
    let unsorted = r#"SELECT unsorted FROM svv_table_info WHERE "table" = 't'"#;
    w.run(&["TRUNCATE s.t", "INSERT INTO s.t VALUES (1)"]).await;
    assert_eq!(w.rows(unsorted).await, "0.00");
    w.run(&["UPDATE s.t SET a = 2"]).await;
    assert_eq!(w.rows(unsorted).await, "100.00");
}

#[tokio::test]
async fn a_catalogue_query_can_guard_a_writing_batch() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT)"]).await;
    let guard = format!(
        "SELECT 1 / (1 - LEAST(COUNT(*), 1)) FROM {CLASS} JOIN pg_catalog.pg_depend AS d ON d.refobjid = c.oid \
         JOIN pg_catalog.pg_rewrite AS r ON r.oid = d.objid WHERE n.nspname = 's' AND c.relname = 't'"
    );
    let batch = ["INSERT INTO s.t VALUES (1)", &guard];
    w.run(&batch).await;
    w.run(&["CREATE VIEW s.v AS SELECT a FROM s.t"]).await;
    assert_fails(&w.batch(&batch).await, "division by zero");
    assert_eq!(w.rows("SELECT count(*) FROM s.t").await, "1");
}
