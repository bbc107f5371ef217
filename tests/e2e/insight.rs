//! `doctor`, `plan` and `report`: the commands that only look.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::browser::rendered;
use crate::support::{Site, assert_has, block_on, lab, wait_until};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        every_probe_holds_on_the_stand_in_and_a_source_that_fails_is_named,
        plan_tells_what_the_next_run_does_and_changes_nothing,
        a_browser_shows_the_reports_names_and_messages_as_text,
    ]
}

fn every_probe_holds_on_the_stand_in_and_a_source_that_fails_is_named() {
    let site = Site::with_orders("examined", 3);
    site.tables("orders: {cursor: updated_at}\nabsent: {}");
    // Only a large table is worth an index.
    site.source.run(
        "ALTER TABLE orders SET (fillfactor = 10);
         INSERT INTO orders SELECT n, repeat('x', 800) FROM generate_series(10, 14000) n; ANALYZE orders",
    );
    let checks = site.fails(&["doctor"]).json()["checks"].as_array().unwrap().clone();
    let with = |verdict: &str| checks.iter().filter(|check| check["verdict"] == verdict).collect::<Vec<_>>();
    let [failure] = with("fails")[..] else { panic!("{:#?}", with("fails")) };
    assert_eq!(failure["subject"], "original.absent can be read");
    assert_has(&serde_json::to_string(&with("warning")).unwrap(), "no index begins with the cursor `updated_at`");
    assert!(with("holds").len() > 15, "{checks:#?}");
    // Another test's doctor may be at work.
    let scratch = "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'nightshift_doctor%'";
    wait_until("the scratch schemas are gone", || site.query(scratch) == "0");
}

fn plan_tells_what_the_next_run_does_and_changes_nothing() {
    let site = Site::with_orders("planned", 3);
    site.tables("orders: {cursor: updated_at, lookback: 0s, deep_copy: daily}");
    site.write("models/notes.sql", "SELECT note FROM original.orders");
    site.write("marts/counted.sql", "SELECT COUNT(*) AS n FROM model.notes");
    let steps = || site.succeeds(&["plan", "--sql"]).json()["steps"].as_array().unwrap().clone();
    let text = |step: &Value, field: &str| step[field].to_string();
    let first = steps();
    let order: Vec<_> = first.iter().map(|step| text(step, "table")).collect();
    assert_eq!(order.concat(), r#""original.orders""model.notes""mart.counted""#);
    assert_eq!(first[0]["action"], "read all rows");
    assert_has(&text(&first[0], "sql"), "COPY ");

    site.succeeds(&["run", "--at", "2026-03-01"]);
    site.source.run("ALTER TABLE orders ALTER id TYPE bigint");
    let state = || block_on(lab().state().table(&site.qualify("original.orders").parse().unwrap())).unwrap();
    let (before, second) = (state(), steps());
    assert_eq!(second[0]["action"], "read the rows that may differ from the source");
    assert_has(&text(&second[0], "changes"), "`id`");
    assert_eq!(second[1]["action"], "deep-copy it");
    assert_eq!(state(), before);
    site.tables("orders: {cursor: updated_at, lookback: 0s, reconcile: never}");
    assert_has(&text(&steps()[0], "action"), "updated_at >= 2026-01-01");
}

fn a_browser_shows_the_reports_names_and_messages_as_text() {
    let site = Site::with_orders("reported", 3);
    site.write("marts/counted.sql", "SELECT COUNT(*) AS n FROM original.orders");
    site.succeeds(&["run"]);
    site.source.run(r#"ALTER TABLE orders ADD "<img src=x>" int"#);
    site.write("marts/tags.sql", "SELECT id FROM original.orders");
    site.write("marts/tags.yaml", "checks: [{sql: SELECT * FROM mart.tags, name: </td><script>alert(1)</script>}]");
    site.fails(&["run"]);
    site.succeeds(&["report"]);
    let page = rendered(&site.folder.join("report.html"), "");
    for shown in ["&lt;/td&gt;&lt;script&gt;alert(1)", "&lt;img src=x&gt;", "reported_mart.counted", "<svg"] {
        assert_has(&page, shown);
    }
    assert!(!["<script", "<img", "<link", "https:"].iter().any(|outside| page.contains(outside)), "{page}");
}
