//! SUPER columns: what they refuse, and where they cannot stand.

use libtest_mimic::Trial;
use serde_json::json;

use super::files::with_files;
use super::{changes, count, world};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        super_follows_the_policies_for_bad_values,
        super_is_refused_where_it_cannot_stand,
        rows_without_a_key_are_told_apart_by_their_json,
        a_field_of_a_csv_is_read_as_json,
    ]
}

const TABLE: &str = "CREATE TABLE t (id int PRIMARY KEY, j json)";
const COLUMNS: &str = "columns: {id: keep, j: super}";

fn super_follows_the_policies_for_bad_values() {
    let world = world(TABLE, COLUMNS);
    world.postgres(
        r#"INSERT INTO t VALUES (1, '{"a": 1, "a": 2}'), (2, ('[0.' || repeat('1', 40) || ']')::json),
           (3, (repeat('[', 1001) || repeat(']', 1001))::json), (4, to_json(repeat('x', 70000))), (5, ' null ')"#,
    );
    world.refuses(json!({}), "column `j` (SUPER) holds an object that has a key twice in the row with id = 1");
    world.set(&format!("bad_values: [round, truncate, set_null], {COLUMNS}"));
    let report = world.night();
    assert_eq!(["nulled", "rounded", "truncated"].map(|name| count(&report, name)), [2, 1, 1]);
    assert_eq!(world.select("id, COALESCE(length(j::text), 0)"), "1|0, 2|20, 3|0, 4|65537, 5|0");
}

fn super_is_refused_where_it_cannot_stand() {
    for (settings, cause) in [
        ("key: j, columns: {j: super}", "`j` is SUPER, which cannot be a key"),
        ("sort: j, columns: {id: keep, j: super}", "`j` is SUPER, which cannot be a key"),
    ] {
        world(TABLE, settings).refuses(json!({}), cause);
    }
}

fn rows_without_a_key_are_told_apart_by_their_json() {
    let world = world(TABLE, "mode: replace, key: [], columns: {j: super}");
    world.postgres(r#"INSERT INTO t VALUES (1, '["a"]'), (2, '["a"]'), (3, '1.0'), (4, NULL)"#);
    world.night();
    world.postgres(r#"UPDATE t SET j = CASE id WHEN 1 THEN '["a "]' WHEN 2 THEN '[ "\u0061" ]' ELSE '1.00' END::json WHERE id < 4"#);
    assert_eq!(changes(&world.night()), [2, 0, 2]);
    world.succeeds(json!({ "select": ["t"], "verify": {} }));
}

fn a_field_of_a_csv_is_read_as_json() {
    let world =
        with_files("columns: {id: integer, v: super}", &[("a.csv", "id,v\n1,\"{\"\"a\"\": \"\"，\"\"}\"\n2,\n")]);
    assert_eq!(world.select("id, COALESCE(v::text, 'none')"), "1|{\"a\":\"，\"}, 2|none");
    world.put("landing/t/b.csv", "id,v\n3,plain\n");
    world.refuses(json!({}), "text that is not JSON");
}
