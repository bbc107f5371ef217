//! When a source is read, and from where on.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, changes, reload, source, with_rows};
use crate::trials;
use crate::world::window;

pub fn trials() -> Vec<Trial> {
    trials![a_source_is_read_only_in_its_window, rows_before_the_start_come_only_by_a_backfill_and_then_stay]
}

fn a_source_is_read_only_in_its_window() {
    let world = with_rows(2, "");
    let open = |from, until| {
        world.publish(&[(
            "sources/db.yaml",
            &format!("window: {}\n{}", window("UTC", from, until), source("postgres", "")),
        )]);
    };
    open(-3, -1);
    let refused = world.refuses(json!({}), "is read only in its `window`");
    assert_has(&world.succeeds(json!({ "arrival": true })), "it was not read");
    open(-1, -2);
    assert_eq!(changes(&world.resume(&refused)), [2, 0, 0]);
}

fn rows_before_the_start_come_only_by_a_backfill_and_then_stay() {
    let world = with_rows(3000, "cursor: at, start: 2024-01-03");
    assert_eq!(changes(&world.night()), [121, 0, 0]);
    assert_eq!(changes(&world.night()), [0, 0, 0]);
    world.succeeds(json!({ "backfill": { "from": "2024-01-02", "to": "2024-01-03" } }));
    world.postgres("DELETE FROM t WHERE id IN (1, 2000)");
    assert_eq!(changes(&world.night()), [0, 0, 1]);
    assert_eq!((changes(&world.succeeds(reload(false))), world.rows()), ([0, 0, 0], 1560));
    world.set("cursor: at");
    world.night();
    assert_eq!(world.rows(), 2998);
}
