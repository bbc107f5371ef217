//! CREATE and ALTER TABLE.

use crate::harness::{ROLE, Warehouse, query};

const COLUMNS: &str = "SELECT column_name, data_type, character_maximum_length, numeric_precision, \
    numeric_scale, is_nullable FROM svv_columns WHERE table_schema = 's' AND table_name = 't' ORDER BY ordinal_position";

#[tokio::test]
async fn names_fold_and_bare_types_take_redshift_sizes() {
    let w = Warehouse::with(&[
        r#"CREATE TABLE s."T" ("Order" TEXT, "名前" VARCHAR NOT NULL, n DECIMAL, v VARBYTE(9), z TIMESTAMPTZ, i INT)"#,
    ])
    .await;
    assert_eq!(
        w.rows(COLUMNS).await,
        "order|character varying|256|NULL|NULL|YES; 名前|character varying|256|NULL|NULL|NO; n|numeric|NULL|18|0|YES; \
         v|binary varying|NULL|NULL|NULL|YES; z|timestamp with time zone|NULL|NULL|NULL|YES; i|integer|NULL|32|0|YES"
    );
    assert_eq!(query(&w.direct, "SELECT count(*) FROM svv_columns WHERE table_name = 't'").await, "6");
}

#[tokio::test]
async fn keys_are_not_enforced_and_widths_count_bytes() {
    let w = Warehouse::with(&[
        "CREATE TABLE s.t (id INT PRIMARY KEY, c VARCHAR(6), UNIQUE (id))",
        "INSERT INTO s.t VALUES (1, '日本'), (1, 'abcdef')",
        "CREATE TABLE s.alike (LIKE s.t)",
        "CREATE TABLE s.made AS SELECT * FROM s.t",
    ])
    .await;
    for table in ["t", "alike", "made"] {
        w.refuses(&[(&format!("INSERT INTO s.{table} VALUES (2, '日本語')"), "Value too long")]).await;
    }
    w.run_alone("ALTER TABLE s.t ALTER COLUMN c TYPE VARCHAR(9)").await;
    w.run(&["INSERT INTO s.t VALUES (2, '日本語')"]).await;
    w.refuses(&[
        ("INSERT INTO s.t VALUES (2, '日本語x')", "Value too long"),
        ("ALTER TABLE s.t ALTER COLUMN c TYPE VARCHAR(8)", "Value too long"),
        ("INSERT INTO s.t VALUES (NULL, '')", "Cannot insert a NULL value into column id"),
    ])
    .await;
}

#[tokio::test]
async fn layout_is_recorded_and_like_keeps_it() {
    let w = Warehouse::with(&[
        "CREATE TABLE s.a (x INT, y INT) DISTKEY (x) SORTKEY (y, x)",
        "INSERT INTO s.a VALUES (1, 2)",
        "CREATE TABLE s.b (LIKE s.a)",
        "INSERT INTO s.b (SELECT * FROM s.a)",
        "CREATE TABLE s.c DISTSTYLE ALL SORTKEY (x) AS (\n-- it's a comment\nWITH q AS (SELECT x, 'a' || y AS label FROM s.a) SELECT * FROM q -- end\n)",
        "CREATE TABLE s.empty (x INT)",
        "ANALYZE s.a",
        "COMMENT ON COLUMN s.a.x IS 'it''s x'",
    ]).await;
    assert_eq!(
        w.rows(r#"SELECT "table", diststyle, sortkey1, tbl_rows FROM svv_table_info WHERE "schema" = 's' ORDER BY 1"#)
            .await,
        "a|KEY(x)|y|1; b|KEY(x)|y|1; c|ALL|x|1"
    );
    w.refuses(&[("ALTER TABLE s.b DROP COLUMN y", "distribution or sort key")]).await;
}

#[tokio::test]
async fn grants_are_listed_by_kind_and_like_drops_them() {
    let w = Warehouse::with(&[
        "CREATE USER ann PASSWORD DISABLE",
        "CREATE GROUP analysts WITH USER ann",
        "CREATE ROLE auditor",
        "GRANT ROLE auditor TO ann",
        "CREATE TABLE s.t (a INT)",
        "GRANT USAGE ON SCHEMA s TO GROUP analysts",
        "GRANT SELECT ON s.t TO ann WITH GRANT OPTION",
        "GRANT SELECT, INSERT ON TABLE s.t TO GROUP analysts, ROLE auditor, PUBLIC",
        "REVOKE INSERT ON s.t FROM GROUP analysts, ROLE auditor, PUBLIC",
        "CREATE TABLE s.u (LIKE s.t)",
    ])
    .await;
    assert_eq!(
        w.rows("SELECT relation_name, privilege_type, identity_name, identity_type, admin_option FROM svv_relation_privileges ORDER BY 3").await,
        "t|SELECT|analysts|group|false; t|SELECT|ann|user|true; t|SELECT|auditor|role|false; t|SELECT|public|public|false"
    );
    w.refuses(&[
        ("GRANT SELECT ON s.t TO analysts", "user \"analysts\" does not exist"),
        ("GRANT SELECT ON s.t TO GROUP analysts WITH GRANT OPTION", "individual users"),
    ])
    .await;
}

#[tokio::test]
async fn definitions_that_redshift_would_refuse_fail() {
    let w = Warehouse::with(&["CREATE TABLE s.t (k VARCHAR(5), i INT, e VARCHAR(5) ENCODE bytedict, d VARCHAR(5) DEFAULT 'x' NOT NULL, PRIMARY KEY (k))"]).await;
    w.refuses(&[
        ("CREATE TABLE s.u (a JSONB)", "Redshift would refuse this too"),
        ("CREATE TABLE s.u (a GEOMETRY)", "stand-in"),
        ("CREATE TABLE s.u (a INT DEFAULT (SELECT MAX(i) FROM s.t))", "subquery in default"),
        ("CREATE TABLE s.u (a INT[])", "syntax error"),
        ("CREATE TABLE s.u (a INT CHECK (a > 0))", "CHECK"),
        ("CREATE TABLE s.u (a VARCHAR(65536))", "between 1 and 65535"),
        ("CREATE TABLE s.u (a DECIMAL(39,0))", "between 1 and 38"),
        ("CREATE TABLE s.u (\"OID\" INT)", "system column"),
        ("CREATE TABLE s.u AS SELECT 1 AS oid", "system column"),
        ("CREATE TABLE s.u (a INT) SORTKEY (b)", "column \"b\" does not exist"),
        ("CREATE TABLE s.u (a INT, PRIMARY KEY (b))", "column \"b\" does not exist"),
        ("CREATE TABLE s.u (a INT) DISTSTYLE ALL DISTKEY (a)", "DISTSTYLE KEY"),
        (&format!("CREATE TABLE s.{} (a INT)", "表".repeat(22)), "longer than 63 bytes"),
        ("ALTER TABLE s.t ADD COLUMN a INT, ADD COLUMN b INT", "syntax error at or near \",\""),
        ("ALTER TABLE s.t ADD COLUMN IF NOT EXISTS a INT", "IF NOT EXISTS"),
        ("ALTER TABLE s.t ADD COLUMN a INT NOT NULL", "default"),
        ("ALTER TABLE s.t ALTER COLUMN i TYPE BIGINT", "only a VARCHAR"),
        ("ALTER TABLE s.t ALTER COLUMN i TYPE VARCHAR(9)", "only a VARCHAR"),
        ("ALTER TABLE s.t ALTER COLUMN k TYPE VARCHAR(9)", "key constraint"),
        ("ALTER TABLE s.t ALTER COLUMN e TYPE VARCHAR(9)", "encoding"),
        ("ALTER TABLE s.t ALTER COLUMN d TYPE VARCHAR(9)", "default"),
        ("ALTER TABLE s.t ALTER COLUMN i SET NOT NULL", "Redshift would refuse this too"),
        ("CREATE INDEX i ON s.t (i)", "CREATE INDEX"),
    ])
    .await;
}

#[tokio::test]
async fn an_external_schema_is_listed_and_empty() {
    let create = format!("CREATE EXTERNAL SCHEMA IF NOT EXISTS lake FROM DATA CATALOG DATABASE 'db' IAM_ROLE '{ROLE}'");
    let w = Warehouse::with(&[&create, &create]).await;
    let listed = "SELECT schemaname, databasename, eskind, esoptions FROM svv_external_schemas";
    assert_eq!(w.rows(listed).await, format!(r#"lake|db|1|{{"IAM_ROLE":"{ROLE}"}}"#));
    w.refuses(&[
        (&create.replace("IF NOT EXISTS", ""), "already exists"),
        ("CREATE TABLE lake.t (a INT)", "permission denied"),
        ("SELECT * FROM lake.t", "does not exist"),
    ])
    .await;
    w.run(&["DROP SCHEMA lake"]).await;
    assert_eq!(w.rows(listed).await, "");
}

#[tokio::test]
async fn booleans_and_bytes_do_not_become_text_and_capitals_take_a_setting() {
    let w = Warehouse::with(&[
        "CREATE TABLE s.t (b BOOLEAN, v VARBYTE(9), s VARCHAR(9))",
        "INSERT INTO s.t SELECT true, FROM_HEX('61'), ''",
    ])
    .await;
    w.refuses(&[
        ("UPDATE s.t SET s = b", "cannot cast type boolean"),
        ("UPDATE s.t SET s = v", "is of type binary varying"),
    ])
    .await;
    w.run(&["SET enable_case_sensitive_identifier TO true", r#"ALTER TABLE s.t RENAME TO "T""#]).await;
    w.refuses(&[(r#"SELECT * FROM s."T""#, "does not exist")]).await;
    let declared = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute JOIN pg_class AS c ON c.oid = attrelid WHERE relname = 'T' AND attname = 'v'";
    assert_eq!(w.rows(declared).await, "binary varying(9)");
}
