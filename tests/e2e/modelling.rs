//! The commands for working on models: `show`, `plan`, `test`, `prune` and `catalog`.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::support::browser::rendered;
use crate::support::{Site, assert_has};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_model_is_tried_planned_tested_and_pruned,
        a_browser_searches_the_catalog_and_shows_its_words_as_text
    ]
}

fn a_model_is_tried_planned_tested_and_pruned() {
    let site = Site::with_orders("modelled", 3);
    site.write("lookups/names.csv", "id,name\n1,it's\n2,\n");
    site.write("lookups/names.yaml", "null_values: ['']");
    site.write("models/named.sql", "SELECT id, note, name FROM {{ ref('orders') }} JOIN original.names USING (id)");
    site.write("marts/short.sql", "SELECT id, LEN(named.name) AS letters, note FROM model.named");
    site.write("marts/short.yaml", "description: Few\nchecks: [{not_null: letters, warn: true}, unique: id]");
    site.write("marts/after.sql", "SELECT SUM(letters) AS letters FROM mart.short");
    site.succeeds(&["run", "--select", "orders", "--only"]);
    assert_eq!(site.succeeds(&["show", "after"]).json()["rows"], json!([[4]]));
    assert_eq!(site.query("SELECT to_regclass('mart.after') IS NULL"), "t");
    site.succeeds(&["run"]);

    let action = |steps: &Value, table: &str| {
        steps["steps"].as_array().unwrap().iter().find(|step| step["table"] == table).unwrap().to_string()
    };
    site.write("models/named.sql", "SELECT id, note, 'longer' AS title FROM original.orders");
    assert_eq!(site.succeeds(&["show", "named", "--limit", "1"]).json()["rows"][0][2], "longer");
    let steps = site.succeeds(&["plan"]).json();
    assert_has(&action(&steps, "model.named"), "its definition has changed");
    assert_has(&action(&steps, "mart.short"), "fail: marts/short.sql");
    assert_has(&action(&steps, "mart.after"), "skip it, as it reads mart.short");
    site.write("models/named.sql", "SELECT id, note, note AS name FROM original.orders");
    site.source.run("ALTER TABLE orders DROP note");
    assert_has(&action(&site.succeeds(&["plan"]).json(), "model.named"), "fail: it reads `note`");

    site.query("INSERT INTO mart.short (id, letters) VALUES (1, 0)");
    let tested = site.fails(&["test", "--select", "marts/short"]).json();
    assert_eq!(
        (&tested["warned"], &tested["failed"], &tested["checks"][1]["sample"]["rows"]),
        (&json!(1), &json!(1), &json!([[1, 2]]))
    );

    std::fs::remove_file(site.folder.join("marts/after.sql")).unwrap();
    assert_eq!(site.succeeds(&["prune"]).json()["tables"], json!(["mart.after"]));
    assert_eq!(site.query("SELECT letters FROM mart.after"), "4");
    site.succeeds(&["prune", "--yes"]);
    assert_eq!(site.query("SELECT to_regclass('mart.after') IS NULL"), "t");
    site.assert_tidy();
}

fn a_browser_searches_the_catalog_and_shows_its_words_as_text() {
    let site = Site::with_orders("catalogued", 1);
    site.succeeds(&["run"]);
    for number in 0..200 {
        let input = if number < 20 { "original.orders".into() } else { format!("mart.m{}", number / 10) };
        site.write(&format!("marts/m{number}.sql"), &format!("SELECT * FROM {input}"));
    }
    site.write("marts/m7.yaml", "description: </p><img src=x>\ntags: <b>\ncolumns: {'<i>': {description: Net of VAT</td><script>alert(1)</script>}}");
    site.succeeds(&["catalog"]);
    let page = rendered(&site.folder.join("catalog.html"), "?q=vat+NET");
    for shown in [
        "1 of 201 tables",
        "&lt;/p&gt;&lt;img src=x&gt;",
        "&lt;script&gt;alert(1)",
        "&lt;i&gt;",
        "timestamptz",
        "1 upstream, 10 downstream",
    ] {
        assert_has(&page, shown);
    }
    assert_eq!(["<script", "<img", "<b>", "https:"].map(|part| page.matches(part).count()), [1, 0, 0, 0]);
    assert_eq!(page.lines().filter(|line| line.contains("<section") && !line.contains("hidden")).count(), 1);
}
