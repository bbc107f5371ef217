//! Late-binding views.

use serde_json::json;

use crate::harness::{Warehouse, connect, postgres_url, query};

const VIEWS: &[&str] = &[
    "CREATE TABLE s.t (id INT, name VARCHAR(2))",
    "INSERT INTO s.t VALUES (1, 'a')",
    "CREATE VIEW s.v AS SELECT * FROM s.t WHERE name <> 'it''s' WITH NO SCHEMA BINDING",
    "CREATE VIEW s.upper_view AS (SELECT * FROM s.v) WITH NO SCHEMA BINDING",
];

#[tokio::test]
async fn a_late_binding_view_follows_its_table() {
    let w = Warehouse::with(VIEWS).await;
    w.run_alone("ALTER TABLE s.t ALTER COLUMN name TYPE VARCHAR(5)").await;
    w.run(&["UPDATE s.t SET name = 'wider'", "ALTER TABLE s.t ADD COLUMN extra INT"]).await;
    assert_eq!(w.rows("SELECT * FROM s.upper_view").await, "1|wider|NULL");
    w.run(&["DROP TABLE s.t"]).await;
    w.refuses(&[("SELECT * FROM s.upper_view", "relation \"s.t\" does not exist")]).await;
    w.run(&["CREATE TABLE s.t AS SELECT 'b' AS name, 2.5 AS id"]).await;
    assert_eq!(query(&w.direct, "SELECT * FROM s.upper_view").await, "b|2.5");
}

#[tokio::test]
async fn a_late_binding_view_takes_its_tables_new_types() {
    let halves = "CREATE VIEW s.half AS SELECT id / 2 AS half FROM s.t WITH NO SCHEMA BINDING";
    let w = Warehouse::with(&[VIEWS, &[halves]].concat()).await;
    assert_eq!(w.rows("SELECT half FROM s.half").await, "0");
    w.run(&["DROP TABLE s.t", "CREATE TABLE s.t AS SELECT 1::DECIMAL(3,1) AS id, 'a' AS name"]).await;
    assert_eq!(w.rows("SELECT half FROM s.half").await, "0.500000000000");
}

#[tokio::test]
async fn a_late_binding_view_may_precede_its_table_but_needs_qualified_names() {
    let w = Warehouse::with(&["CREATE VIEW s.v (b) AS SELECT a FROM s.t WITH NO SCHEMA BINDING"]).await;
    w.refuses(&[
        ("SELECT * FROM s.v", "relation \"s.t\" does not exist"),
        ("CREATE VIEW s.v AS SELECT 1 AS a WITH NO SCHEMA BINDING", "already exists"),
        ("CREATE VIEW s.x AS SELECT a FROM t WITH NO SCHEMA BINDING", "should be qualified"),
    ])
    .await;
    w.run(&["CREATE TABLE s.t AS SELECT 1 AS a"]).await;
    assert_eq!(w.rows("SELECT b FROM s.v").await, "1");
}

#[tokio::test]
async fn a_reader_granted_only_the_view_keeps_it_through_a_replacement() {
    let w = Warehouse::with(VIEWS).await;
    query(
        &w.direct,
        "CREATE ROLE viewer; GRANT USAGE ON SCHEMA s TO viewer; GRANT SELECT ON s.upper_view TO viewer; SET ROLE viewer",
    )
    .await;
    assert_eq!(query(&w.direct, "SELECT * FROM s.upper_view").await, "1|a");
    w.run(&["CREATE OR REPLACE VIEW s.upper_view AS SELECT avg(id) AS mean FROM s.v WITH NO SCHEMA BINDING"]).await;
    assert_eq!(query(&w.direct, "SELECT mean FROM s.upper_view").await, "1");
    let refused = w.direct.simple_query("SELECT * FROM s.v").await.unwrap_err();
    assert_eq!(refused.code(), Some(&tokio_postgres::error::SqlState::INSUFFICIENT_PRIVILEGE));
}

#[tokio::test]
async fn readers_that_wait_for_a_swap_see_the_new_rows() {
    let w = Warehouse::with(&[VIEWS, &["CREATE TABLE s.gate (a INT)"]].concat()).await;
    query(&w.direct, "BEGIN; LOCK s.gate").await;
    w.submit(json!({ "Sqls": [
        "CREATE TABLE s.fresh AS SELECT id + 1 AS id, name FROM s.t",
        "ALTER TABLE s.t RENAME TO stale",
        "ALTER TABLE s.fresh RENAME TO t",
        "LOCK s.gate",
    ] }))
    .await;
    w.until_blocked(1).await;
    let reader = connect(&postgres_url(&w.database)).await;
    let release = async {
        w.until_blocked(4).await;
        query(&w.direct, "COMMIT").await
    };
    let (table, view, direct, _) = tokio::join!(
        w.rows("SELECT id FROM s.t"),
        w.rows("SELECT id FROM s.upper_view"),
        query(&reader, "SELECT id FROM s.upper_view"),
        release
    );
    assert_eq!([table, view, direct], ["2"; 3]);
}

#[tokio::test]
async fn only_ordinary_views_depend_on_a_table() {
    let w = Warehouse::with(VIEWS).await;
    query(&w.direct, "CREATE VIEW s.bound AS SELECT * FROM s.t").await;
    let dependents = "SELECT DISTINCT v.relname, v.relkind FROM pg_class t \
        JOIN pg_namespace n ON n.oid = t.relnamespace JOIN pg_depend d ON d.refobjid = t.oid \
        JOIN pg_rewrite r ON r.oid = d.objid JOIN pg_class v ON v.oid = r.ev_class \
        WHERE n.nspname = 's' AND t.relname = 't'";
    assert_eq!(w.rows(dependents).await, "bound|v");
    w.refuses(&[("DROP TABLE s.t", "view s.bound depends on table s.t")]).await;
}

#[tokio::test]
async fn new_columns_reach_stacked_views_without_failing_a_reader() {
    let w = Warehouse::with(VIEWS).await;
    query(&w.direct, "BEGIN; SELECT FROM s.upper_view WHERE false").await;
    let submitted = w.submit(json!({ "Sql": "ALTER TABLE s.t ADD COLUMN extra INT" })).await;
    w.until_blocked(1).await;
    let read = "SET LOCAL lock_timeout = '500ms'; SELECT * FROM s.upper_view; COMMIT";
    assert_eq!(query(&w.direct, read).await, "1|a");
    w.ended(&submitted).await;
    assert_eq!(query(&w.direct, "SELECT * FROM s.upper_view").await, "1|a|NULL");
}

#[tokio::test]
async fn an_ordinary_view_copies_a_late_binding_one_and_is_bound_to_its_table() {
    let w = Warehouse::with(VIEWS).await;
    w.run(&["CREATE VIEW s.copier AS SELECT upper_view.id FROM s.upper_view"]).await;
    w.run(&["CREATE OR REPLACE VIEW s.v AS SELECT * FROM s.t WHERE id > 1 WITH NO SCHEMA BINDING"]).await;
    assert_eq!([w.rows("SELECT id FROM s.upper_view").await, w.rows("SELECT id FROM s.copier").await], ["", "1"]);
    w.refuses(&[("DROP TABLE s.t", "other objects depend on it")]).await;
}
