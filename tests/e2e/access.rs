//! Who may read is what the project says, and other people's views follow a model or stop its change.

use libtest_mimic::Trial;
use nightshift_core::sql::catalog::Existing;

use crate::support::{Site, assert_has};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_grant_that_leaves_the_project_is_revoked,
        a_swap_leaves_exactly_the_old_grants,
        a_role_with_capitals_is_reached,
        redshifts_own_materialized_views_pin_nothing,
        a_view_that_has_copied_a_model_stops_its_change,
    ]
}

fn may_read(site: &Site, user: &str) -> String {
    let may = |table| format!("has_table_privilege('{user}', '{table}', 'SELECT')");
    site.query(&format!("SELECT {}, {}", may("original.orders"), may("mart.total")))
}

fn with_mart(name: &str) -> Site {
    let site = Site::with_orders(name, 2);
    site.write("marts/total.sql", "SELECT COUNT(*) AS n FROM original.orders");
    site
}

fn a_grant_that_leaves_the_project_is_revoked() {
    let site = with_mart("revoked");
    site.warehouse.run("CREATE USER revoked_ann; CREATE USER revoked_bob");
    site.settings("grants: {original: user revoked_ann, mart: user revoked_ann}");
    site.succeeds(&["run"]);
    site.query("GRANT SELECT ON original.orders, mart.total TO revoked_bob");
    assert_eq!(may_read(&site, "revoked_ann"), "t|t");
    site.settings("");
    site.succeeds(&["run"]);
    assert_eq!([may_read(&site, "revoked_ann"), may_read(&site, "revoked_bob")], ["f|f", "t|t"]);
}

fn a_swap_leaves_exactly_the_old_grants() {
    let site = with_mart("defaulted");
    site.succeeds(&["run"]);
    site.warehouse.run(
        "CREATE USER defaulted_bi;
         ALTER DEFAULT PRIVILEGES FOR ROLE nightshift IN SCHEMA defaulted_mart, defaulted_original GRANT SELECT ON TABLES TO defaulted_bi",
    );
    site.source.run("INSERT INTO orders VALUES (3)");
    site.succeeds(&["reload", "orders"]);
    assert_eq!((site.query("SELECT n FROM mart.total"), may_read(&site, "defaulted_bi")), ("3".into(), "f|f".into()));
}

fn a_role_with_capitals_is_reached() {
    let site = with_mart("capitals");
    site.warehouse.run(r#"CREATE ROLE "AWSIDC:Sales"; COMMENT ON ROLE "AWSIDC:Sales" IS 'redshift role'"#);
    site.settings("grants: {original: role AWSIDC:Sales, mart: role AWSIDC:Sales}");
    site.succeeds(&["run"]);
    site.source.run("INSERT INTO orders VALUES (3)");
    site.succeeds(&["reload", "orders"]);
    assert_eq!(may_read(&site, "AWSIDC:Sales"), "t|t");
}

fn redshifts_own_materialized_views_pin_nothing() {
    let site = Site::with_orders("automatic", 1);
    site.succeeds(&["run"]);
    site.query(
        "SET allow_system_table_mods = on; CREATE SCHEMA pg_automv;
         CREATE VIEW pg_automv.mv_tbl__auto__0 AS TABLE original.orders; CREATE VIEW original.theirs AS TABLE original.orders",
    );
    let queries = Existing::queries(&site.qualify("original.orders").parse().unwrap());
    let answers: String = queries.iter().map(|query| site.succeeds(&["sql", query]).stdout).collect();
    assert!(answers.contains("theirs") && !answers.contains("mv_tbl"), "{answers}");
}

fn a_view_that_has_copied_a_model_stops_its_change() {
    let site = Site::with_orders("copier", 2);
    site.write("models/few.sql", "SELECT id FROM original.orders WHERE id = 1");
    site.succeeds(&["run"]);
    site.succeeds(&["sql", "CREATE VIEW model.theirs AS SELECT id FROM model.few"]);
    site.write("models/few.sql", "SELECT id FROM original.orders WHERE id = 2");
    let refused = site.fails(&["run"]);
    assert_has(&refused.reason("model.few"), "into model.theirs, which would keep the old logic");
    site.succeeds(&["sql", "DROP VIEW model.theirs"]);
    site.succeeds(&["sql", "CREATE VIEW model.theirs AS SELECT id FROM model.few WITH NO SCHEMA BINDING"]);
    site.succeeds(&["resume", &refused.run()]);
    assert_eq!(site.query("SELECT id FROM model.theirs"), "2");
}
