//! Ordinary and materialized views, and their definitions.

use crate::harness::{Warehouse, query};

const TABLE: &[&str] = &[
    "CREATE TABLE s.t (id INT, name VARCHAR(5), bytes VARBYTE(4))",
    "INSERT INTO s.t (id, name) VALUES (1, 'a '), (2, 'b')",
];

async fn definition(w: &Warehouse, view: &str) -> String {
    let sql = format!(
        "SELECT CASE WHEN OCTET_LENGTH(pg_get_viewdef(v.oid, true)) < 60000 THEN pg_catalog.pg_get_viewdef(v.oid, true) END \
         FROM pg_catalog.pg_class AS v WHERE v.relname = '{view}' AND v.relkind = 'v'"
    );
    w.rows(&sql).await.trim().trim_end_matches(';').into()
}

#[tokio::test]
async fn a_definition_makes_the_same_view_over_a_new_table() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[
        r"CREATE VIEW s.api AS SELECT avg(id) AS mean, 'a\\b' AS t FROM s.t WHERE name IN ('a', 'b') AND name <> 'c'",
    ])
    .await;
    let direct = "SET ROLE nightshift; CREATE VIEW s.direct AS \
                  SELECT count(*) FILTER (WHERE name = 'a') AS n, (array_agg(id))[1] AS first FROM s.t";
    query(&w.direct, direct).await;
    let (api, direct) = (definition(&w, "api").await, definition(&w, "direct").await);
    w.run(&[
        "CREATE TABLE s.n (LIKE s.t)",
        "INSERT INTO s.n SELECT id * 10, name, bytes FROM s.t",
        "ALTER TABLE s.t RENAME TO old",
        "ALTER TABLE s.n RENAME TO t",
        &format!(r#"CREATE OR REPLACE VIEW "s"."api" AS {api}"#),
        "DROP VIEW s.direct",
        &format!(r#"CREATE VIEW "s"."direct" AS {direct}"#),
        "DROP TABLE s.old",
    ])
    .await;
    assert_eq!(w.rows("SELECT * FROM s.api, s.direct").await, r"15|a\b|0|10");
    assert_eq!(definition(&w, "direct").await, direct);
    w.refuses(&[
        (&format!("CREATE VIEW s.edited AS {direct} WHERE true"), "FILTER is not supported"),
        ("SELECT pg_get_viewdef(id) FROM s.t", "leader node"),
    ])
    .await;
}

#[tokio::test]
async fn a_replacement_keeps_the_columns_exactly() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[
        "CREATE OR REPLACE VIEW s.v AS SELECT name, bytes FROM s.t",
        "CREATE TABLE s.u (name VARCHAR(5), bytes VARBYTE(9))",
    ])
    .await;
    w.refuses(&[
        ("CREATE OR REPLACE VIEW s.v AS SELECT name, bytes, id FROM s.t", "number of columns"),
        ("CREATE OR REPLACE VIEW s.v AS SELECT name AS label, bytes FROM s.t", "cannot change name"),
        ("CREATE OR REPLACE VIEW s.v AS SELECT name::varchar(6), bytes FROM s.t", "cannot change data type"),
        ("CREATE OR REPLACE VIEW s.v AS SELECT name, bytes FROM s.u", "cannot change data type"),
    ])
    .await;
    let used = "SELECT a.attname FROM pg_depend AS d JOIN pg_rewrite AS r ON r.oid = d.objid \
                JOIN pg_attribute AS a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid \
                WHERE r.ev_class = 's.v'::regclass ORDER BY 1";
    assert_eq!(w.rows(used).await, "bytes; name");
}

#[tokio::test]
async fn a_materialized_view_refreshes_until_its_table_is_renamed() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[
        "CREATE MATERIALIZED VIEW s.m DISTSTYLE ALL AS SELECT count(*) AS n FROM s.t",
        "DELETE FROM s.t WHERE id = 1",
    ])
    .await;
    assert_eq!(w.rows("SELECT n FROM s.m").await, "2");
    w.run(&["REFRESH MATERIALIZED VIEW s.m"]).await;
    assert_eq!(w.rows("SELECT n FROM s.m").await, "1");
    assert!(definition(&w, "m").await.starts_with("CREATE MATERIALIZED VIEW s.m AS SELECT"));
    query(&w.direct, "CREATE MATERIALIZED VIEW s.over AS SELECT n FROM s.m").await;
    let listed = "SELECT schema_name, name, dependent_schema_name, dependent_name FROM svv_mv_dependency";
    assert_eq!(w.rows(listed).await, "s|over|s|m");
    w.run(&["ALTER TABLE s.t RENAME TO old"]).await;
    w.refuses(&[
        ("REFRESH MATERIALIZED VIEW s.m", "base table was renamed"),
        ("DROP TABLE s.old", "materialized view s.m depends"),
        ("CREATE MATERIALIZED VIEW s.x AS SELECT id FROM s.old ORDER BY id", "ORDER BY in a"),
    ])
    .await;
    w.run(&["DROP MATERIALIZED VIEW IF EXISTS s.m CASCADE", "DROP TABLE s.old"]).await;
}

#[tokio::test]
async fn a_reshaped_late_binding_view_keeps_its_comments_and_column_grants() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[
        "CREATE VIEW s.v AS SELECT * FROM s.t WITH NO SCHEMA BINDING",
        "COMMENT ON VIEW s.v IS 'view'",
        "COMMENT ON COLUMN s.v.name IS 'column'",
        "GRANT SELECT (id, name) ON s.v TO PUBLIC",
    ])
    .await;
    w.run(&["ALTER TABLE s.t DROP COLUMN id"]).await;
    let comments = "SELECT objsubid, description FROM pg_description WHERE objoid = 's.v'::regclass ORDER BY 1";
    assert_eq!(w.rows(comments).await, "0|view; 1|column");
    assert_eq!(w.rows("SELECT column_name FROM svv_column_privileges").await, "name");
    assert!(definition(&w, "v").await.ends_with("WITH NO SCHEMA BINDING"));
}
