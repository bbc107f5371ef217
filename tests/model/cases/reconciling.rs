//! A table that reconciles equals its source whatever the cursor shows, and reads only what differs.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::{assert_has, cancel_after_commit, changes, count, source, with_rows, world};
use crate::world::World;

const RECONCILED: &str = "cursor: at";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_few_stray_rows_cost_a_few_ranges,
        mysql_rows_are_compared_by_value,
        rows_that_return_with_old_stamps_are_found,
        rows_that_leave_or_enter_a_filter_are_followed,
        a_key_that_changes_its_case_leaves_one_row,
        values_that_change_without_a_write_are_found,
        ids_that_start_again_are_found,
        a_quiet_table_under_one_stamp_is_not_read,
        a_row_that_came_during_a_read_does_not_outlive_its_source,
        a_row_that_a_brief_run_loaded_does_not_outlive_its_source,
        a_run_that_goes_by_its_cursor_reads_all_keys_only_if_asked,
        deleted_rows_leave_once_they_are_no_longer_ignored,
        history_does_not_leave_by_default,
        a_key_may_change_its_type_during_a_read,
        an_appended_table_only_gains,
        a_keyless_table_is_compared_by_its_cursor,
        new_ids_share_a_range_however_wide_their_gaps,
        a_zero_date_is_found,
        a_cursor_in_milliseconds_hides_no_row,
        a_key_that_moves_between_partitions_leaves_one_row,
        a_comparison_goes_on_across_functions,
        checksums_outlast_a_run_that_dies_after_its_commit,
        checksums_of_sanitised_values_depend_on_the_secret,
        a_large_mysql_table_has_its_values_compared_within_seven_nights,
    ]
}

/// Missing, changed and extra.
fn reconciled(report: &Value) -> [u64; 3] {
    let counts = &report["tables"]["original.t"]["counts"]["reconciled"];
    ["missing", "changed", "extra"].map(|name| counts[name].as_u64().unwrap())
}

fn mysql_world(sql: &str) -> World {
    let world = World::new();
    world.mysql(sql);
    world.publish(&[("sources/db.yaml", &source("mysql", RECONCILED))]);
    world
}

impl World {
    #[track_caller]
    fn assert_quiet_night(&self) {
        let submissions = self.submissions();
        assert_eq!((count(&self.night(), "extracted"), self.submissions()), (0, submissions));
    }

    #[track_caller]
    fn assert_equal(&self, columns: &str) {
        let rows = |table| {
            format!("SELECT md5(string_agg(r::text, ' ' ORDER BY r::text)) FROM (SELECT {columns} FROM {table}) r")
        };
        assert_eq!(self.warehouse(&rows("original.t")).to_string(), self.postgres(&rows("t")).to_string());
    }
}

fn a_few_stray_rows_cost_a_few_ranges() {
    for (kind, id) in [("bigint", "n - 2500"), ("uuid", "md5(n::text)::uuid"), ("text", "'key ' || n")] {
        let world =
            world(&format!("CREATE TABLE t (id {kind} PRIMARY KEY, n int, note text, at timestamptz)"), RECONCILED);
        let add = |first: u32, last: u32, day: &str| {
            let at = format!("'{day}Z'::timestamptz + n * interval '1 minute'");
            world.postgres(&format!(
                "INSERT INTO t SELECT {id}, n, 'first', {at} FROM generate_series({first}, {last}) n"
            ));
        };
        add(1, 5000, "2024-01-01");
        world.night();
        world.assert_quiet_night();
        world.postgres("DELETE FROM t WHERE n IN (7, 3000); UPDATE t SET note = 'unstamped' WHERE n = 1000");
        world.postgres("UPDATE t SET note = 'stamped', at = '2024-02-01Z' WHERE n = 2000");
        add(5001, 5003, "2020-01-01");
        let (submissions, report) = (world.submissions(), world.night());
        assert_eq!((changes(&report), reconciled(&report)), ([3, 2, 2], [3, 1, 2]), "{kind}");
        assert!(count(&report, "extracted") < 500, "{report:#}");
        assert_eq!(world.submissions() - submissions, 2);
        assert_has(&report["tables"]["original.t"]["warnings"], "4 rows were added or changed without the cursor `at`");
        assert_eq!(world.removed("n"), "7, 3000");
        world.assert_equal("id::text, note");
        world.assert_quiet_night();

        world.postgres("UPDATE t SET note = 'again' WHERE n = 1000");
        let report = world.night();
        assert_eq!((reconciled(&report), &report["tables"]["original.t"]["warnings"]), ([0, 1, 0], &json!([])));
        assert_eq!(world.keys("checksums/").len(), 2);
    }
}

fn mysql_rows_are_compared_by_value() {
    for (kind, id) in
        [("bigint unsigned", "seq"), ("uuid", "CONCAT(LEFT(MD5(seq), 12), '4000', '8000', RIGHT(MD5(seq), 12))")]
    {
        let world = mysql_world(&format!(
            "CREATE TABLE t (id {kind} PRIMARY KEY, n int, a varchar(9) CHARSET latin1, b varchar(9) CHARSET utf8mb4, x int, y int, \
             ratio float, body longblob, at datetime, place point, host inet6, flags bit(9), kind enum('a'), span time, doc json); \
             INSERT INTO t SELECT {id}, seq, 'a|', 'b', NULL, 1, 1.0000001, 'x', '2024-01-01' + INTERVAL seq MINUTE, \
             POINT(1, 2), '::1', 5, 'a', '-30:00', '[1]' FROM seq_1_to_2000"
        ));
        world.night();
        world.assert_quiet_night();
        let edits = [
            "a = 'a', b = '|b'",
            "x = 1, y = NULL",
            "b = 'B'",
            "b = 'b '",
            "ratio = 1.0000002",
            "body = 'y'",
            "b = NULL",
            "place = POINT(2, 1)",
            "host = '::2'",
            "flags = 6",
            "kind = NULL",
            "span = '30:00'",
            "doc = '[2]'",
        ];
        for (at, edit) in edits.iter().enumerate() {
            world.mysql(&format!("UPDATE t SET {edit} WHERE n = {}", 100 * (at + 1)));
        }
        world.mysql("DELETE FROM t WHERE n = 2000");
        let report = world.night();
        assert_eq!((changes(&report), reconciled(&report)), ([0, 13, 1], [0, 13, 1]), "{kind}");
        assert!(count(&report, "extracted") < 1000, "{report:#}");
        world.assert_quiet_night();
    }
}

fn rows_that_return_with_old_stamps_are_found() {
    let world = with_rows(100, RECONCILED);
    world.night();
    world.postgres("DELETE FROM t WHERE id <= 40");
    assert_eq!(reconciled(&world.night()), [0, 0, 40]);
    world.add(1, 40);
    assert_eq!((reconciled(&world.night()), world.rows()), ([40, 0, 0], 100));
}

fn rows_that_leave_or_enter_a_filter_are_followed() {
    let world = with_rows(200, "");
    world.postgres("CREATE TABLE hidden (id int); INSERT INTO hidden VALUES (1)");
    world.set(&format!("{RECONCILED}, where: note = 'first' AND id NOT IN (TABLE hidden)"));
    world.night();
    world.postgres("UPDATE hidden SET id = 70; UPDATE t SET note = 'deleted' WHERE id = 150");
    assert_eq!(reconciled(&world.night()), [1, 0, 2]);
    assert_eq!((world.select("MIN(id), COUNT(*)"), world.removed("id")), ("1|198".into(), "70, 150".into()));
}

fn a_key_that_changes_its_case_leaves_one_row() {
    let world = mysql_world(
        "CREATE TABLE t (id varchar(9) PRIMARY KEY, at datetime); INSERT INTO t VALUES ('spring', '2024-01-01'), ('winter', '2024-02-01')",
    );
    world.night();
    world.mysql("UPDATE t SET id = 'SPRING' WHERE id = 'spring'");
    assert_eq!((changes(&world.night()), world.select("id")), ([1, 0, 1], "SPRING, winter".into()));
}

fn values_that_change_without_a_write_are_found() {
    let world = with_rows(100, RECONCILED);
    world.postgres(
        "CREATE TYPE mood AS ENUM ('low'); ALTER TABLE t ADD moods mood[] DEFAULT '{low}'; \
         CREATE TABLE other (word text); INSERT INTO other VALUES ('one'); CREATE VIEW v AS SELECT id, word, at FROM t, other",
    );
    world.night();
    for migration in
        ["ALTER TABLE t DROP note, ADD note text DEFAULT 'new'", "ALTER TYPE mood RENAME VALUE 'low' TO 'sad'"]
    {
        world.postgres(migration);
        assert_eq!(changes(&world.night()), [0, 100, 0], "{migration}");
    }
    assert_eq!(world.select("DISTINCT note, moods"), "new|{sad}");

    world.set(&format!("{RECONCILED}, from: v, key: id"));
    world.succeeds(json!({ "accept": ["t"] }));
    world.assert_quiet_night();
    world.postgres("UPDATE other SET word = 'two'");
    assert_eq!((changes(&world.night()), world.select("DISTINCT word")), ([0, 100, 0], "two".into()));
}

fn ids_that_start_again_are_found() {
    let world = with_rows(5000, "reconcile: daily, cursor: id, max_shrink: 100%");
    world.night();
    world.postgres(
        "DELETE FROM t WHERE id > 2000; INSERT INTO t (id, note) SELECT n, 'second' FROM generate_series(2001, 2500) n",
    );
    world.advance("1d");
    assert_eq!(changes(&world.night()), [0, 500, 2500]);
    // The watermark has gone back too, for the runs that go by it.
    world.add(2501, 2501);
    assert_eq!(changes(&world.night()), [1, 0, 0]);
    world.assert_equal("id, note");
}

fn a_quiet_table_under_one_stamp_is_not_read() {
    let world = with_rows(2000, RECONCILED);
    world.postgres("UPDATE t SET at = '2024-01-01Z'");
    world.night();
    world.assert_quiet_night();
    world.postgres("UPDATE t SET note = 'second' WHERE id = 7");
    assert_eq!(count(&world.night(), "extracted"), 63);
}

fn a_row_that_came_during_a_read_does_not_outlive_its_source() {
    let world = with_rows(10, RECONCILED);
    world.night();
    world.add(11, 11);
    let mut run = world.start(json!({}));
    run.until("extract");
    world.add(12, 12);
    assert_eq!(changes(&run.finish()), [2, 0, 0]);
    world.postgres("DELETE FROM t WHERE id = 12");
    assert_eq!(changes(&world.night()), [0, 0, 1]);
}

fn a_row_that_a_brief_run_loaded_does_not_outlive_its_source() {
    let world = with_rows(200, RECONCILED);
    world.night();
    world.add(300, 300);
    world.postgres("UPDATE t SET note = 'unstamped' WHERE id = 1");
    assert_eq!(changes(&world.succeeds(json!({ "select": ["t"], "arrival": true }))), [1, 0, 0]);
    world.postgres("DELETE FROM t WHERE id = 300");
    assert_eq!(changes(&world.night()), [0, 1, 1]);
    world.assert_quiet_night();
}

fn a_run_that_goes_by_its_cursor_reads_all_keys_only_if_asked() {
    for (deletes, at_once) in [("", 0), ("deletes: remove", 1)] {
        let world = with_rows(200, &format!("cursor: at, {deletes}"));
        world.night();
        world.postgres("DELETE FROM t WHERE id = 1");
        world.add(201, 201);
        assert_eq!(changes(&world.succeeds(json!({ "select": ["t"], "arrival": true }))), [1, 0, at_once]);
        assert_eq!((changes(&world.night()), world.rows()), ([0, 0, 1 - at_once], 200));
    }
}

fn deleted_rows_leave_once_they_are_no_longer_ignored() {
    for others in ["cursor: at", "reconcile: never"] {
        let world = with_rows(200, &format!("{others}, deletes: ignore"));
        world.night();
        world.postgres("DELETE FROM t WHERE id = 1");
        world.night();
        world.set(others);
        assert_eq!(changes(&world.night()), [0, 0, 1], "{others}");

        world.postgres("DELETE FROM t WHERE id = 2");
        world.start(json!({})).until("upsert").cancel();
        world.set(&format!("{others}, deletes: ignore"));
        assert_eq!((changes(&world.night()), world.rows()), ([0, 0, 0], 199), "{others}");
    }
}

fn history_does_not_leave_by_default() {
    let world = with_rows(200, "cursor: at, mode: append");
    world.night();
    world.postgres("DELETE FROM t WHERE id = 1");
    world.set("cursor: at, deletes: ignore");
    world.night();
    world.set("cursor: at, reconcile: never");
    world.refuses(json!({}), "1 of its rows are history");
    world.set("cursor: at");
    world.refuses(json!({}), "unless `deletes` is `mark` or `ignore`");
}

fn a_key_may_change_its_type_during_a_read() {
    for kind in ["bigint", "text"] {
        let world = with_rows(10, RECONCILED);
        let mut run = world.start(json!({}));
        run.until("extract");
        world.postgres(&format!("ALTER TABLE t ALTER id TYPE {kind}"));
        assert_eq!(changes(&run.finish()), [10, 0, 0], "{kind}");
    }
}

fn an_appended_table_only_gains() {
    for key in ["id", "[]"] {
        let world = with_rows(200, &format!("mode: append, key: {key}, cursor: at"));
        world.night();
        world.postgres("DELETE FROM t WHERE id <= 100; INSERT INTO t VALUES (201, 'late', '2020-01-01Z')");
        let report = world.night();
        assert_eq!((changes(&report), reconciled(&report), world.rows()), ([1, 0, 0], [1, 0, 0], 201), "{key}");
    }
}

fn a_keyless_table_is_compared_by_its_cursor() {
    let create = "CREATE TABLE t (id int, at timestamp NULL)";
    for (kind, cursor) in [("postgres", "at"), ("postgres", "id"), ("mysql", "at"), ("mysql", "id")] {
        let world = World::new();
        let run = |sql: &str| if kind == "mysql" { drop(world.mysql(sql)) } else { drop(world.postgres(sql)) };
        let rows = match kind {
            "mysql" => "seq, '2023-01-01' + INTERVAL seq HOUR FROM seq_1_to_2400",
            _ => "n, timestamp '2023-01-01' + n * interval '1 hour' FROM generate_series(1, 2400) n",
        };
        run(&format!("{create}; INSERT INTO t SELECT {rows}; INSERT INTO t VALUES (NULL, NULL)"));
        let settings = format!("mode: append, cursor: {cursor}");
        world.publish(&[("sources/db.yaml", &source(kind, &settings))]);
        world.night();
        world.assert_quiet_night();
        run("INSERT INTO t SELECT * FROM t WHERE id = 500 OR id IS NULL; DELETE FROM t WHERE id <= 100");
        let report = world.night();
        assert_eq!(
            (changes(&report), reconciled(&report), world.rows()),
            ([2, 0, 0], [1, 0, 0], 2403),
            "{kind} {cursor}"
        );
        assert!(count(&report, "extracted") < 100, "{report:#}");
        world.assert_quiet_night();
    }
}

fn new_ids_share_a_range_however_wide_their_gaps() {
    let world = world("CREATE TABLE t (id bigint PRIMARY KEY, at timestamptz)", RECONCILED);
    let add = |first: u32, last: u32| {
        world.postgres(&format!("INSERT INTO t SELECT n * 4194304123 + n % 977, '2024-01-01Z' FROM generate_series({first}, {last}) n; ANALYZE t"));
    };
    add(1, 20_000);
    world.night();
    add(20_001, 21_000);
    world.postgres("DELETE FROM t WHERE id = (SELECT MAX(id) FROM t WHERE id < 4194304123 * 9000)");
    let report = world.night();
    assert_eq!(changes(&report), [1000, 0, 1]);
    // The new ids wrap around, onto as many old ones.
    assert!(count(&report, "extracted") < 2050, "{report:#}");
    let ranges =
        |key: &String| serde_json::from_slice::<Value>(&world.object(key).unwrap()).unwrap()["data"]["ranges"].clone();
    assert!(ranges(&world.keys("checksums/")[0])["ids"]["width"].as_u64().unwrap() > 4_194_304_123);
}

fn a_zero_date_is_found() {
    let world = World::new();
    world.mysql("CREATE TABLE t (id int PRIMARY KEY, at datetime NOT NULL DEFAULT '0000-00-00 00:00:00'); INSERT INTO t VALUES (1, '2024-01-01')");
    world.publish(&[("sources/db.yaml", &source("mysql", &format!("{RECONCILED}, bad_values: set_null")))]);
    world.night();
    world.mysql("INSERT INTO t (id) VALUES (2)");
    assert_eq!((reconciled(&world.night()), world.select("id, at IS NULL")), ([1, 0, 0], "1|f, 2|t".into()));
}

fn a_cursor_in_milliseconds_hides_no_row() {
    let create =
        "CREATE TABLE t (id int PRIMARY KEY, at bigint); INSERT INTO t VALUES (1, 1700000000), (2, 1700000001000)";
    let world = world(create, RECONCILED);
    world.night();
    world.postgres("INSERT INTO t VALUES (3, 1700000002)");
    assert_eq!((reconciled(&world.night()), world.rows()), ([1, 0, 0], 3));
}

fn a_key_that_moves_between_partitions_leaves_one_row() {
    let world = world(
        "CREATE TABLE t (id int, due date, at timestamptz, PRIMARY KEY (id, due)) PARTITION BY RANGE (due); \
         CREATE TABLE early PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('2024-02-01'); CREATE TABLE late PARTITION OF t DEFAULT; \
         INSERT INTO t VALUES (1, '2024-01-10', '2024-01-01Z')",
        RECONCILED,
    );
    world.night();
    world.postgres("UPDATE t SET due = '2024-02-10', at = '2024-01-02Z'");
    assert_eq!((changes(&world.night()), world.select("id, due")), ([1, 0, 1], "1|2024-02-10".into()));
}

fn a_comparison_goes_on_across_functions() {
    let world = with_rows(1500, "");
    world.postgres("ANALYZE t; CREATE TABLE delay AS SELECT 0.0 AS seconds");
    // Each of fifteen sums then takes a tenth of the second after which a function stops starting more.
    let filter = "\"(SELECT pg_sleep(seconds)::text FROM delay) = ''\"";
    let project = [("nightshift.yaml", "version: 1\nname: shop\ntime_budget: 3s")];
    world.set_with(&format!("slice_rows: 4, where: {filter}"), &project);
    world.night();
    world.postgres("DELETE FROM t WHERE id IN (1, 1500); UPDATE delay SET seconds = 0.1");
    let mut run = world.start(json!({}));
    assert_eq!(run.until("survey").step().next_step(), Some("survey"));
    run.until("extract");
    world.postgres("UPDATE delay SET seconds = 0");
    let report = run.finish();
    assert_eq!((changes(&report), count(&report, "extracted")), ([0, 0, 2], 90));
    world.assert_quiet_night();
}

fn checksums_of_sanitised_values_depend_on_the_secret() {
    let checksums = |kind: &str, columns: &str, secret: &str| {
        let (world, sql) = (
            World::new(),
            "CREATE TABLE s (id int PRIMARY KEY, note text); INSERT INTO s VALUES (1, 'x'); CREATE VIEW t AS SELECT * FROM s",
        );
        if kind == "mysql" {
            drop(world.mysql(sql))
        } else {
            drop(world.postgres(sql))
        }
        world.publish(&[("sources/db.yaml", &source(kind, &format!("key: id, columns: {{{columns}}}")))]);
        world.set_hash_key(secret);
        world.night();
        world.assert_quiet_night();
        let document: Value = serde_json::from_slice(&world.object(&world.keys("checksums/")[0]).unwrap()).unwrap();
        document["data"]["checksums"].as_object().unwrap().values().next().unwrap().clone()
    };
    for kind in ["postgres", "mysql"] {
        for (columns, differs) in [
            ("id: keep, note: keep", [false, false]),
            ("id: keep, note: mask", [false, true]),
            ("id: hash", [true, true]),
        ] {
            let [one, other] = ["one", "other"].map(|secret| checksums(kind, columns, secret));
            assert_eq!([1, 2].map(|at| one[at] != other[at]), differs, "{kind}, {columns}");
        }
    }
}

fn a_large_mysql_table_has_its_values_compared_within_seven_nights() {
    let world = mysql_world(
        "CREATE TABLE t (id int PRIMARY KEY, n int, at datetime, KEY (at)); \
         INSERT INTO t SELECT seq, 0, '2023-01-01' + INTERVAL seq SECOND FROM seq_1_to_1000100",
    );
    world.publish(&[(
        "sources/db.yaml",
        &source("mysql", &format!("{RECONCILED}, chunk_rows: 200000, deep_copy: never")),
    )]);
    world.night();
    world.assert_quiet_night();
    world.mysql("UPDATE t SET n = 1 WHERE id < 64 * 7; UPDATE t SET n = 1, at = '2024-01-01' WHERE id IN (5000, 5064); DELETE FROM t WHERE id IN (9000, 9064)");
    let first = world.night();
    assert_eq!((changes(&first)[1] - reconciled(&first)[1], changes(&first)[2]), (2, 2));
    let mended: Vec<_> = [first]
        .into_iter()
        .chain((0..7).map(|_| {
            world.advance("1d");
            world.night()
        }))
        .map(|report| reconciled(&report)[1])
        .collect();
    assert_eq!(mended, [0, 0, 0, 0, 0, 0, 0, 447]);
    world.assert_quiet_night();
}

fn checksums_outlast_a_run_that_dies_after_its_commit() {
    let world = with_rows(500, RECONCILED);
    cancel_after_commit(&world);
    assert_eq!(count(&world.night(), "extracted"), 500, "the first batch is counted, and nothing is read again");
    world.assert_quiet_night();
}
