//! A table that loads once goes on loading, whatever its names and its width.

use libtest_mimic::Trial;
use serde_json::json;

use super::{changes, source, world};
use crate::world::World;

pub fn trials() -> Vec<Trial> {
    crate::trials![
        five_hundred_long_names_go_through_every_step,
        what_could_not_be_updated_is_refused_at_first,
        names_like_our_own_aliases_work,
        two_hundred_floats_are_verified,
    ]
}

/// `t (id, at, ...)`, with three rows whose other columns are NULL.
fn wide(count: usize, letters: usize, column_type: &str, settings: &str) -> (World, String) {
    let name = |number: usize| format!("c{number:0>width$}", width = letters - 1);
    let columns: String = (0..count).map(|number| format!(", {} {column_type}", name(number))).collect();
    let sql = format!(
        "CREATE TABLE t (id int PRIMARY KEY, at date{columns}); INSERT INTO t SELECT generate_series(1, 3), '2024-02-29'"
    );
    (world(&sql, settings), name(count - 1))
}

fn five_hundred_long_names_go_through_every_step() {
    for (key, expected) in [("id", [0, 1, 1]), ("[]", [1, 0, 2])] {
        let (world, last) =
            wide(500, 30, "text", &format!("mode: replace, key: {key}, lake: true, retain: {{column: at, keep: 5d}}"));
        world.night();
        world.postgres(&format!("UPDATE t SET {last} = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2"));
        assert_eq!(changes(&world.night()), expected);
        assert_eq!(world.removed("MAX(id)"), "2");
        world.advance("10d");
        world.night();
        world.postgres("INSERT INTO t VALUES (4, '2024-03-11')");
        assert_eq!(changes(&world.night()), [1, 0, 0]);
        world.warehouse("DELETE FROM original.t");
        world.succeeds(json!({ "verify": { "repair": true } }));
        assert_eq!((world.select("id"), world.archived(&format!("id, {last}"))), ("4".into(), "1|x, 3|NULL".into()));
    }
}

fn what_could_not_be_updated_is_refused_at_first() {
    let (world, _) = wide(990, 60, "text", "");
    world.refuses(json!({}), "List fewer `columns`, or give them shorter names");
    assert!(world.try_warehouse("SELECT 1 FROM original.t").is_err());
}

fn names_like_our_own_aliases_work() {
    for (table, key) in [("s", "id"), ("t", "id"), ("s", "[]"), ("changes", "id")] {
        let columns = "_side int, surplus int, _nth int, _digest int, _difference int, _range int, place int";
        let world = world(&format!("CREATE TABLE t (id int, {columns}); INSERT INTO t (id) VALUES (1), (2), (3)"), "");
        let yaml =
            source("postgres", &format!("from: t, mode: replace, key: {key}")).replace("  t:", &format!("  {table}:"));
        world.publish(&[("sources/db.yaml", &yaml)]);
        world.night();
        world.postgres("UPDATE t SET _side = 5 WHERE id = 1; DELETE FROM t WHERE id = 2");
        world.night();
        world.postgres("UPDATE t SET _side = 6 WHERE id = 3");
        world.succeeds(json!({ "verify": { "repair": true } }));
        assert_eq!(world.warehouse(&format!("SELECT id, _side FROM original.{table} ORDER BY 1")), "1|5, 3|6");
    }
}

fn two_hundred_floats_are_verified() {
    for key in ["id", "[]"] {
        let (world, last) = wide(200, 20, "real", &format!("mode: replace, key: {key}"));
        world.night();
        world.postgres(&format!("UPDATE t SET {last} = 0.1 WHERE id = 1"));
        world.succeeds(json!({ "verify": { "repair": true } }));
        assert_eq!(world.select(&format!("id, {last}")), "1|0.1, 2|NULL, 3|NULL");
    }
}
