//! One table from many schemas.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, changes, reload, world};
use crate::trials;
use crate::world::World;

pub fn trials() -> Vec<Trial> {
    trials![
        each_tenant_has_its_own_position,
        a_night_takes_one_copy_and_a_quiet_one_nothing,
        a_change_that_skips_the_cursor_is_found_in_its_tenant,
        the_columns_are_the_tenants_union,
        types_that_cannot_be_one_are_refused,
        a_missing_tenant_stops_the_table_unless_told,
        tenants_without_a_key_lose_only_their_own_rows,
        a_column_that_one_tenant_gains_or_loses_doubles_no_row,
        a_kept_tenant_goes_on_a_quiet_night,
        a_batch_that_was_left_open_removes_no_kept_tenant,
        a_new_tenant_reaches_an_incremental_mart,
        one_tenants_table_that_is_made_again_stops_an_append,
        filling_one_tenant_costs_another_no_version,
    ]
}

const TENANTS: &str = "from: \"t_*.orders\", schema_column: tenant";

fn tenant(name: &str, day: &str) -> String {
    format!(
        "CREATE SCHEMA {name}; CREATE TABLE {name}.orders (id int PRIMARY KEY, n int, at timestamptz);
         INSERT INTO {name}.orders VALUES (1, 0, '{day}Z'), (2, 0, '{day}Z');"
    )
}

fn with_two(more: &str) -> World {
    let schemas = [("t_a", "2024-02-01"), ("t_b", "2020-01-01"), ("other", "2020-01-01")];
    let world = world(&schemas.map(|(name, day)| tenant(name, day)).concat(), &format!("{TENANTS}, {more}"));
    world.night();
    world
}

fn rows(world: &World, columns: &str) -> String {
    world.select(&format!("concat_ws(' ', tenant, {columns})"))
}

fn each_tenant_has_its_own_position() {
    let world = with_two("cursor: at, lookback: 0s, reconcile: never");
    world.postgres(&format!("INSERT INTO t_b.orders VALUES (3, 0, '2020-01-02Z'); {}", tenant("t_c", "2019-01-01")));
    let night = world.night();
    assert_eq!(changes(&night), [3, 0, 0]);
    assert_has(&night, "1 tenant is new: `t_c`");
    assert_eq!(rows(&world, "id"), "t_a 1, t_a 2, t_b 1, t_b 2, t_b 3, t_c 1, t_c 2");
}

fn a_night_takes_one_copy_and_a_quiet_one_nothing() {
    let world = with_two("cursor: at");
    let copies = || world.calls().iter().filter(|call| call.contains("nightshift stage")).count();
    let before = copies();
    world.postgres("UPDATE t_a.orders SET n = 1, at = '2024-02-02Z' WHERE id = 1; DELETE FROM t_b.orders WHERE id = 2; UPDATE t_b.orders SET n = 2");
    assert_eq!((changes(&world.night()), copies() - before), ([0, 2, 1], 1));
    assert_eq!(rows(&world, "id, n"), "t_a 1 1, t_a 2 0, t_b 1 2");
    let sent = world.submissions();
    world.night();
    assert_eq!(world.submissions(), sent);
}

fn a_change_that_skips_the_cursor_is_found_in_its_tenant() {
    let world = with_two("cursor: at, lookback: 0s");
    world.postgres("INSERT INTO t_a.orders VALUES (3, 0, '2001-01-01Z')");
    let night = world.night();
    assert_eq!((changes(&night), rows(&world, "id").as_str()), ([1, 0, 0], "t_a 1, t_a 2, t_a 3, t_b 1, t_b 2"));
    assert!(super::count(&night, "extracted") <= 3, "{night:#}");
}

fn the_columns_are_the_tenants_union() {
    let world = with_two("cursor: at");
    world.postgres("ALTER TABLE t_b.orders ADD colour text DEFAULT 'red', ALTER n TYPE bigint; UPDATE t_b.orders SET n = 5000000000");
    world.night();
    assert_eq!(rows(&world, "n, colour"), "t_a 0, t_a 0, t_b 5000000000 red, t_b 5000000000 red");
    world.postgres("ALTER TABLE t_a.orders ADD colour text DEFAULT 'blue'");
    world.night();
    assert_eq!(rows(&world, "colour"), "t_a blue, t_a blue, t_b red, t_b red");
}

fn types_that_cannot_be_one_are_refused() {
    let world = with_two("");
    world.postgres("ALTER TABLE t_b.orders ALTER n TYPE date USING NULL");
    assert_has(&world.refuses(json!({}), "`n`"), "t_b");
}

fn a_missing_tenant_stops_the_table_unless_told() {
    let world = with_two("");
    world.postgres("DROP SCHEMA t_b CASCADE");
    world.refuses(json!({}), "no longer matches a table in `t_b`");
    world.set(&format!("{TENANTS}, missing_schema: keep"));
    for input in [json!({}), reload(false)] {
        world.succeeds(input);
        assert_eq!(rows(&world, "id"), "t_a 1, t_a 2, t_b 1, t_b 2");
    }
    world.set(&format!("{TENANTS}, missing_schema: remove"));
    world.night();
    assert_eq!((rows(&world, "id"), world.removed("tenant")), ("t_a 1, t_a 2".into(), "t_b, t_b".into()));
}

fn tenants_without_a_key_lose_only_their_own_rows() {
    let world = with_two("key: [], mode: replace");
    world.postgres("DELETE FROM t_a.orders WHERE id = 1");
    world.night();
    assert_eq!(rows(&world, "id"), "t_a 2, t_b 1, t_b 2");
}

fn a_column_that_one_tenant_gains_or_loses_doubles_no_row() {
    let settings = "key: [], mode: append, cursor: at, missing_schema: keep";
    let world = with_two(settings);
    let backfill = json!({ "select": ["t"], "backfill": { "from": "2019-01-01", "to": "2024-03-01" } });
    let [add, drop] = ["ALTER TABLE t_b.orders ADD n int DEFAULT 5", "ALTER TABLE t_b.orders DROP n"];
    let [away, back] = ["ALTER SCHEMA t_b RENAME TO away", "ALTER SCHEMA away RENAME TO t_b"];
    for (sql, input, n) in [
        (drop, json!({}), ""),
        (add, backfill, " 5"),
        ("", json!({}), " 5"),
        (drop, json!({}), ""),
        (away, json!({}), ""),
        (&format!("{back}; {add}"), json!({}), " 5"),
    ] {
        world.postgres(sql);
        world.succeeds(input);
        assert_eq!(rows(&world, "n"), format!("t_a 0, t_a 0, t_b{n}, t_b{n}"), "after {sql}");
    }
    world.set(&format!("{TENANTS}, {settings}, retain: {{column: at, keep: 30d}}"));
    world.refuses(json!({}), "needs a key");
}

fn a_kept_tenant_goes_on_a_quiet_night() {
    let settings = "mode: append, cursor: at, reconcile: never, missing_schema";
    let world = with_two(&format!("{settings}: keep"));
    world.postgres("DROP SCHEMA t_b CASCADE");
    world.night();
    world.night();
    world.set(&format!("{TENANTS}, {settings}: remove"));
    world.night();
    assert_eq!(rows(&world, "id"), "t_a 1, t_a 2");
}

fn a_batch_that_was_left_open_removes_no_kept_tenant() {
    let world = with_two("missing_schema: remove");
    world.postgres("DROP SCHEMA t_b CASCADE");
    world.start(json!({})).until("copy").cancel();
    world.set(&format!("{TENANTS}, missing_schema: keep"));
    world.night();
    assert_eq!(rows(&world, "id"), "t_a 1, t_a 2, t_b 1, t_b 2");
}

fn a_new_tenant_reaches_an_incremental_mart() {
    let world = with_two("cursor: at");
    let sql = "SELECT at, COUNT(*) AS n FROM original.t \
               {% if is_incremental() %} WHERE at >= (SELECT MAX(at) FROM {{ this }}) {% endif %} GROUP BY at";
    world.set_mart(&format!("{TENANTS}, cursor: at"), sql, "materialized: incremental\nkey: at");
    world.night();
    world.postgres(&tenant("t_c", "2020-01-01"));
    world.night();
    assert_eq!(world.mart("n"), "2, 4");
}

fn one_tenants_table_that_is_made_again_stops_an_append() {
    let world = with_two("mode: append, cursor: at");
    world.postgres("TRUNCATE t_b.orders; INSERT INTO t_b.orders VALUES (1, 9, '2024-02-02Z')");
    world.refuses(json!({}), "seems to be another table");
}

fn filling_one_tenant_costs_another_no_version() {
    let world = with_two("mode: history");
    world.postgres("ALTER TABLE t_b.orders ADD colour text");
    world.night();
    world.advance("1d");
    world.postgres(
        "ALTER TABLE t_a.orders ADD colour text DEFAULT 'blue'; UPDATE t_b.orders SET colour = 'red' WHERE id = 1",
    );
    world.night();
    assert_eq!(rows(&world, "id, colour"), "t_a 1 blue, t_a 2 blue, t_b 1, t_b 1 red, t_b 2");
}
