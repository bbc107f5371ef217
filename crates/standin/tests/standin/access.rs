//! Owners, column grants and row security.

use crate::harness::{CLASS, Warehouse, query};

#[tokio::test]
async fn an_owner_can_give_a_table_or_a_view_away() {
    let w = Warehouse::with(&[
        "CREATE USER heir PASSWORD DISABLE",
        "CREATE TABLE s.t (a INT)",
        "CREATE VIEW s.v AS SELECT a FROM s.t",
        r#"ALTER TABLE s.v OWNER TO "heir""#,
        r#"ALTER TABLE s.t OWNER TO "heir""#,
    ])
    .await;
    assert_eq!(
        w.rows(&format!("SELECT pg_get_userbyid(c.relowner) FROM {CLASS} WHERE n.nspname = 's'")).await,
        "heir; heir"
    );
    w.refuses(&[("ALTER TABLE s.t OWNER TO nightshift", "must be owner")]).await;
}

#[tokio::test]
async fn column_grants_and_row_security_are_listed() {
    let w = Warehouse::with(&[
        "CREATE GROUP clerks",
        "CREATE TABLE s.t (a INT, b INT, c INT)",
        "GRANT SELECT (a, b) ON s.t TO GROUP clerks",
    ])
    .await;
    let grants = "SELECT namespace_name, relation_name, column_name, privilege_type, identity_name, identity_type \
                  FROM svv_column_privileges ORDER BY 3";
    assert_eq!(w.rows(grants).await, "s|t|a|SELECT|clerks|group; s|t|b|SELECT|clerks|group");
    w.refuses(&[("GRANT INSERT (a) ON s.t TO PUBLIC", "INSERT on a column")]).await;
    query(&w.direct, "ALTER TABLE s.t ENABLE ROW LEVEL SECURITY").await;
    assert_eq!(w.rows("SELECT relschema, relname, is_rls_on FROM svv_rls_relation").await, "s|t|true");
    assert_eq!(w.rows("SELECT policy_name FROM svv_attached_masking_policy WHERE table_name = 't'").await, "");
    assert_eq!(w.rows("SELECT share_name FROM svv_datashare_objects WHERE object_name = 's.t'").await, "");
}
