//! A column has one zone, and an hour that comes twice loses nothing.

use libtest_mimic::Trial;
use serde_json::json;

use super::{assert_has, source, with_rows, world};
use crate::world::World;

const ROLLUP: (&str, &str) = ("marts/r.yaml", "rollup: {from: t, time: at, every: day, measures: {n: count}}");
const TOKYO: (&str, &str) = ("nightshift.yaml", "version: 1\nname: shop\ntimezone: Asia/Tokyo");
const NEW_YORK: (&str, &str) = ("nightshift.yaml", "version: 1\nname: shop\ntimezone: America/New_York");

pub fn trials() -> Vec<Trial> {
    both_ways![
        both_snapshots_of_a_repeated_hour_are_kept,
        a_rollup_takes_a_time_as_the_reader_does,
        a_zone_that_cannot_be_known_is_asked_for,
        a_backfill_reads_all_that_may_lie_in_its_range,
    ]
}

/// The source's sessions begin in this zone.
fn put_server_in(world: &World, zone: &str) {
    world.set_secret("db", &format!("{}&options=-c%20TimeZone%3D{zone}", world.postgres_url()));
}

fn both_snapshots_of_a_repeated_hour_are_kept() {
    let world = with_rows(1, "");
    world.set_with("mode: snapshot", &[NEW_YORK]);
    for at in ["2023-11-05T05:30Z", "2023-11-05T06:30Z"] {
        world.succeeds(json!({ "at": at }));
    }
    assert_eq!(world.select("snapshot_id"), "20231105013000, 20231105013001");
}

fn a_rollup_takes_a_time_as_the_reader_does() {
    for (kind, settings) in [("files", "columns: {at: timestamp}"), ("postgres", "mode: replace")] {
        let world = world("CREATE TABLE t (at timestamp); INSERT INTO t VALUES ('2024-02-01 20:00')", "mode: replace");
        world.put("landing/t/a.csv", "at\n2024-02-01T20:00Z\n");
        world.publish(&[TOKYO, ROLLUP, ("sources/db.yaml", &source(kind, settings))]);
        put_server_in(&world, "UTC");
        world.night();
        assert_eq!(world.warehouse("SELECT period FROM mart.r"), "2024-02-02", "{kind}");
    }
}

fn a_zone_that_cannot_be_known_is_asked_for() {
    let world = world("CREATE TABLE t (at timestamp); INSERT INTO t VALUES ('2024-02-01 20:00')", "mode: replace");
    let run = |zone: &str| {
        world.publish(&[
            TOKYO,
            ROLLUP,
            ("sources/db.yaml", &format!("{zone}\n{}", source("postgres", "mode: replace"))),
        ]);
        put_server_in(&world, "Asia/Tokyo");
        world.run(json!({}))
    };
    assert_has(&run("")["tables"]["mart.r"]["reason"], "Set `timezone`");
    assert_eq!(run("timezone: Asia/Tokyo")["status"], "succeeded");
    assert_eq!(world.warehouse("SELECT period FROM mart.r"), "2024-02-01");
}

fn a_backfill_reads_all_that_may_lie_in_its_range() {
    let cases = [
        ("Asia/Tokyo", "", "2023-11-05 03:00", ["2023-11-05", "2023-11-06"]),
        ("UTC", "timezone: America/New_York", "2023-11-05 01:45", ["2023-11-05T05:30Z", "2023-11-05T06:15Z"]),
        ("UTC", "timezone: America/New_York", "2023-11-05 01:05", ["2023-11-05T05:30Z", "2023-11-05T06:15Z"]),
    ];
    for (server, stated, stamp, [from, to]) in cases {
        let world =
            world("CREATE TABLE t (id int PRIMARY KEY, at timestamp); INSERT INTO t VALUES (1, '2024-01-01')", "");
        world.publish(&[("sources/db.yaml", &format!("{stated}\n{}", source("postgres", "cursor: at")))]);
        put_server_in(&world, server);
        world.night();
        world.postgres(&format!("INSERT INTO t VALUES (2, '{stamp}')"));
        world.succeeds(json!({ "backfill": { "from": from, "to": to } }));
        assert_eq!(world.select("id"), "1, 2", "{stamp}");
    }
}
