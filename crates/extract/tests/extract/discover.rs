//! What `discover` prints must parse, and run as it is.

use nightshift_core::failure::Kind;
use nightshift_core::spec::source::Engine;
use nightshift_extract::Source;

use crate::harness::{Db, Table, check_failure, project, spec};

on_every_engine!(
    a_shop_is_drafted,
    awkward_names_are_mended,
    a_large_table_without_an_index_gets_a_warning,
    policies_follow_foreign_keys,
    values_give_a_column_away_and_are_not_shown,
    a_table_is_drafted_with_the_columns_that_are_granted
);

/// The YAML, and the first row of each table as loaded by it.
async fn discover_and_run(db: &Db, url: &str) -> (String, Vec<String>) {
    let yaml = Source::connect(&spec(db.engine, "").source, url).await.unwrap().discover().await.unwrap();
    let mut rows = Vec::new();
    for spec in project(db.engine, &yaml).loads {
        rows.extend(Table::new(spec, url).run().await.lines().into_iter().next());
    }
    (yaml, rows)
}

async fn a_shop_is_drafted(mut db: Db) {
    check_failure(db.source().await.discover().await, Kind::Source, &["no table"]);
    db.run(
        "CREATE TABLE customers (email varchar(99) PRIMARY KEY, phone text, name text, password_changed_at instant);
         CREATE TABLE log (line text, created_at instant);
         CREATE VIEW recent AS SELECT line FROM log",
    )
    .await;
    let partitions = db.pick("; CREATE TABLE part PARTITION OF orders FOR VALUES WITH (MODULUS 1, REMAINDER 0)", "");
    let orders = "orders (id int PRIMARY KEY, created_at instant, updated_at instant) PARTITION BY HASH (id)";
    db.run(&format!("CREATE TABLE {orders}{partitions}")).await;
    let expected = "\
tables:
  customers:
    key: [email]
    columns:
      email: hash
      phone: mask
      name: redact
      password_changed_at: keep
  log:
    mode: replace  # no primary key
    # Read whole. If its rows never change, use `mode: append` and `cursor: [created_at]`
    columns:
      line: keep
      created_at: keep
  orders:
    key: [id]
    cursor: [updated_at, created_at]
    columns:
      id: keep
      created_at: keep
      updated_at: keep
  # recent is left out: it stores no rows of its own. It can be added by hand
";
    assert_eq!(discover_and_run(&db, &db.url).await.0, expected);
}

async fn awkward_names_are_mended(mut db: Db) {
    let mut sql = r##"CREATE TABLE "a.b: #c" ("oid" int PRIMARY KEY, "source_oid" int, "*" int, "null" int);
        INSERT INTO "a.b: #c" VALUES (1, 2, 3, 4);
        CREATE TABLE "No" ("xmin_" int, "Phone" varchar(9), "1" int); INSERT INTO "No" VALUES (5, '123456789', 6);"##
        .to_owned();
    sql.push_str(&db.pick(
        r#"CREATE SCHEMA "Z z"; CREATE TABLE "Z z"."no" ("Ab" int, "aB" int); INSERT INTO "Z z"."no" VALUES (7, 8)"#.into(),
        format!(r#"CREATE TABLE "z" ("{}" int, "b" int); INSERT INTO "z" VALUES (7, 8)"#, "注".repeat(60)),
    ));
    db.run_quoted(&sql).await;
    let (yaml, mut rows) = discover_and_run(&db, &db.url).await;
    rows.sort();
    assert_eq!(rows, ["1|2|3|4", "5|****6789|6", "7|8"], "{yaml}");
}

async fn a_large_table_without_an_index_gets_a_warning(mut db: Db) {
    db.run("CREATE TABLE t (id int PRIMARY KEY, updated_at instant, body longtext)").await;
    let uncompressed = db.pick("ALTER TABLE t ALTER body SET STORAGE EXTERNAL", "DO 0");
    db.run(&format!("{uncompressed}; INSERT INTO t SELECT n, NULL, repeat('x', 1000000) FROM {}", db.series(110)))
        .await;
    db.run(db.pick("VACUUM t", "ANALYZE TABLE t")).await;
    let yaml = db.source().await.discover().await.unwrap();
    assert!(yaml.contains("# warning: no index begins with [updated_at]"), "{yaml}");
    assert_eq!(project(db.engine, &yaml).loads.len(), 1);
    db.run("CREATE INDEX by_time ON t (updated_at)").await;
    assert!(!db.source().await.discover().await.unwrap().contains("warning"));
}

#[tokio::test]
async fn tables_that_the_user_cannot_read_are_left_out() {
    let mut db = Db::new(Engine::Postgres).await;
    let (user, url) = db.new_user().await;
    db.run(&format!("CREATE TABLE open (id int); CREATE TABLE shut (id int); GRANT SELECT ON open TO {user}")).await;
    let yaml = discover_and_run(&db, &url).await.0;
    assert!(yaml.contains("  open:") && yaml.contains("# shut is left out"), "{yaml}");
}

async fn policies_follow_foreign_keys(mut db: Db) {
    db.run(
        "CREATE TABLE users (username varchar(20) PRIMARY KEY); INSERT INTO users VALUES ('ann');
         CREATE TABLE posts (author varchar(20) PRIMARY KEY, FOREIGN KEY (author) REFERENCES users (username)); INSERT INTO posts VALUES ('ann')",
    )
    .await;
    let (yaml, rows) = discover_and_run(&db, &db.url).await;
    assert!(yaml.contains("author: hash") && rows[0] == rows[1] && rows[0].len() == 64, "{yaml}");
}

async fn values_give_a_column_away_and_are_not_shown(mut db: Db) {
    db.run_quoted(
        r#"CREATE TABLE t (id int PRIMARY KEY, "連絡先" text, "品目" text, places json, recovery_codes text);
           INSERT INTO t VALUES (1, 'ann@example.com', '茶', '[]', 'abc');
           CREATE TABLE authtoken_token ("key" varchar(40) PRIMARY KEY); INSERT INTO authtoken_token VALUES ('abc')"#,
    )
    .await;
    let (yaml, rows) = discover_and_run(&db, &db.url).await;
    for part in [": hash", "# places: keep", "recovery_codes: redact", "# authtoken_token:"] {
        assert!(yaml.contains(part) && !yaml.contains("example.com"), "{part}: {yaml}");
    }
    assert!(rows.len() == 1 && rows[0].ends_with("|茶|redacted") && !rows[0].contains('@'), "{rows:?}");
}

async fn a_table_is_drafted_with_the_columns_that_are_granted(mut db: Db) {
    let (user, url) = db.new_user().await;
    db.run(&format!("CREATE TABLE t (id int PRIMARY KEY, a int, b int); INSERT INTO t VALUES (1, 2, 3); GRANT SELECT (id, b) ON t TO {user}")).await;
    assert_eq!(discover_and_run(&db, &url).await.1, ["1|3"]);
}

#[tokio::test]
async fn every_name_that_collides_is_qualified() {
    let mut db = Db::new(Engine::Postgres).await;
    db.run("CREATE SCHEMA sales CREATE TABLE users (id int); CREATE SCHEMA support CREATE TABLE users (id int)").await;
    let yaml = discover_and_run(&db, &db.url).await.0;
    assert!(yaml.contains("  sales_users:") && yaml.contains("  support_users:"), "{yaml}");
}
