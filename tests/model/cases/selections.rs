//! Which tables a run covers, and pruning those that the project has lost.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_has, with_rows};

pub fn trials() -> Vec<Trial> {
    crate::trials![selectors_choose_a_runs_tables, only_what_the_project_built_and_lost_is_pruned]
}

const CHAIN: [(&str, &str); 5] = [
    ("models/staging/a.sql", "SELECT id FROM original.t"),
    ("marts/b.sql", "{{ config(tags='money') }} SELECT id FROM model.a"),
    ("marts/money/c.sql", "SELECT id FROM mart.b"),
    ("marts/money_too.sql", "SELECT id FROM model.a"),
    ("marts/money_too.yaml", "tags: [Money]"),
];

fn selectors_choose_a_runs_tables() {
    let world = with_rows(1, "");
    world.set_with("deep_copy: never", &CHAIN);
    world.night();
    let covered = |input: Value| {
        let tables = world.succeeds(input)["tables"].as_object().unwrap().clone();
        tables.keys().filter_map(|name| Some(name.split_once('.')?.1)).collect::<Vec<_>>().join(" ")
    };
    for (selector, only, upstream, tables) in [
        ("b", false, false, "b c"),
        ("b", true, false, "b"),
        ("b", false, true, "b c a t"),
        ("b", true, true, "b a t"),
        ("tag:money", true, false, "b money_too"),
        ("marts/money", true, false, "c"),
        ("models/", true, false, "a"),
        ("MART.mon*", true, false, "money_too"),
        ("sources/db", true, false, "t"),
    ] {
        assert_eq!(covered(json!({ "select": [selector], "only": only, "upstream": upstream })), tables, "{selector}");
    }
    for (selector, why) in
        [("tag:mony", "Did you mean `Money`?"), ("x*", "no table matches"), ("marts/mon", "no table is declared in")]
    {
        assert_has(&world.run(json!({ "select": [selector] }))["reason"], why);
    }
}

fn only_what_the_project_built_and_lost_is_pruned() {
    let world = with_rows(1, "");
    world.set_with("", &CHAIN);
    world.night();
    let prune = |table: &str| world.run(json!({ "select": [table], "prune": true }));
    assert_has(&prune("mart.b")["reason"], "the project has mart.b");
    world.publish(&[]);
    world.warehouse("CREATE TABLE mart.theirs (id int)");
    for table in ["original.t", "mart.theirs"] {
        assert_has(&prune(table)["reason"], "it is no model or mart that this project has built");
    }
    for table in ["mart.b", "model.a"] {
        assert_eq!(prune(table)["status"], "succeeded");
        assert!(world.try_warehouse(&format!("SELECT FROM {table}")).is_err());
    }
    // The name is free again, for anyone.
    world.warehouse("CREATE TABLE mart.b (id int)");
    world.set_with("", &CHAIN);
    assert_has(&world.run(json!({}))["reason"], "mart.b exists, and Nightshift did not make it");
    world.warehouse("DROP TABLE mart.b");
    world.night();
    assert_eq!(world.warehouse("SELECT id FROM mart.b"), "1");
}
