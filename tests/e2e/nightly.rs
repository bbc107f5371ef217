//! An ordinary night, through the state machine and the function binaries.

use libtest_mimic::Trial;
use serde_json::Value;

use crate::support::{Site, assert_has, block_on, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_night_reads_only_what_changed_and_a_quiet_one_changes_nothing,
        awkward_values_and_names_arrive_as_they_are,
        a_large_table_is_read_in_slices_of_standard_chunks,
        tables_get_sensible_keys_unless_told_otherwise,
        loads_start_largest_first,
        models_and_marts_are_built_after_their_inputs,
        a_rebuilt_mart_keeps_its_grants_and_the_views_on_it,
        a_row_that_commits_late_is_not_missed,
        a_table_of_many_columns_loads_and_updates,
    ]
}

fn a_night_reads_only_what_changed_and_a_quiet_one_changes_nothing() {
    let site = Site::by_cursor("ordinary", 100);
    let first = site.succeeds(&["run"]);
    assert_eq!((first.json()["version"].clone(), first.json()["status"].clone()), (1.into(), "succeeded".into()));
    assert_eq!(first.changes("original.orders"), [100, 0, 0]);

    site.source.run(
        "UPDATE orders SET note = 'second', updated_at = '2026-02-01Z' WHERE id <= 7;
         INSERT INTO orders SELECT n, NULL, '2026-01-01 01:40Z' FROM generate_series(101, 103) n",
    );
    let second = site.succeeds(&["run"]);
    // The new rows tie with the watermark, as does row 100, which is read again unchanged.
    assert_eq!(
        (second.table("original.orders")["extracted"].clone(), second.changes("original.orders")),
        (11.into(), [3, 7, 0])
    );
    assert_eq!(site.succeeds(&["run"]).changes("original.orders"), [0, 0, 0]);
    site.assert_mirrors("orders");
    site.assert_tidy();

    let history = site.succeeds(&["history", &second.run()]).json();
    let describe = |step: &Value| {
        assert!(step["started"].is_string() && step["ended"].is_string());
        format!("{} {} {}", step["step"], step["status"], step["rows"]).replace('"', "")
    };
    let steps: Vec<_> = history["runs"][0]["tables"][0]["steps"].as_array().unwrap().iter().map(describe).collect();
    assert_eq!(steps, ["survey succeeded null", "extract succeeded 11", "copy succeeded 11", "upsert succeeded 10"]);
    assert_eq!(site.succeeds(&["history"]).json()["runs"].as_array().unwrap().len(), 3);
}

fn awkward_values_and_names_arrive_as_they_are() {
    let site = Site::new(
        "awkward",
        r#"CREATE TABLE "order" (id int PRIMARY KEY, new text, "注文日" date, "Mixed ""Case""" varchar(1), raw bytea, ratio float8, at timestamp, n numeric(20,4));
           INSERT INTO "order" (id, new) SELECT n, text FROM unnest(ARRAY[NULL, '', ' ', 'NULL', '\N', '__NULL__', '__NULL__!', 'ends in \', '\.',
               E'a,"b"\r\nc', 'it''s', repeat('é', 32767)]) WITH ORDINALITY AS texts (text, n);
           INSERT INTO "order" VALUES (20, 'a', '0001-01-01', '🦀', '', 0, '2024-03-10 02:30:00.000001', -9999999999999999.9999),
               (21, 'b', '9999-12-31', NULL, '\x00ff', 'NaN', NULL, 0), (22, 'c', NULL, ' ', NULL, 1.7976931348623157e308, NULL, NULL);
           CREATE TABLE lone (text text); INSERT INTO lone VALUES (''), (NULL), ('\.'), ('x'), ('x')"#,
        "order:\nlone: {mode: replace}",
    );
    site.succeeds(&["run"]);
    site.assert_mirrors("\"order\"");
    site.assert_mirrors("lone");

    site.source.run(
        r#"UPDATE "order" SET new = 'c ' WHERE id = 22; UPDATE "order" SET ratio = '-0' WHERE id = 20;
           UPDATE "order" SET new = NULL WHERE id = 2; UPDATE "order" SET new = '__NULL__' WHERE id = 1"#,
    );
    let second = site.succeeds(&["run"]);
    assert_eq!((second.changes("original.order"), second.changes("original.lone")), ([0, 4, 0], [0, 0, 0]));
    site.assert_mirrors("\"order\"");
}

fn a_large_table_is_read_in_slices_of_standard_chunks() {
    let site = Site::with_orders("sliced", 90_000);
    site.source.run("ANALYZE");
    site.tables("orders: {cursor: updated_at, slice_rows: 30000}");
    assert_eq!(site.succeeds(&["run"]).changes("original.orders"), [90_000, 0, 0]);
    site.assert_mirrors("orders");

    let bucket = lab().bucket();
    let keys = block_on(bucket.list(&site.qualify("work/batches/original.orders/"))).unwrap();
    let manifests: Vec<_> = keys.iter().filter(|key| key.ends_with(".manifest")).collect();
    assert_eq!(manifests.len(), 1);
    assert_eq!(keys.iter().filter(|key| key.contains("/checkpoints/") && key.ends_with("00000001.json")).count(), 3);
    let manifest: Value = serde_json::from_slice(&block_on(bucket.get(manifests[0])).unwrap().unwrap()).unwrap();
    let rows = manifest["entries"].as_array().unwrap().iter().map(|entry| {
        assert_eq!(entry["mandatory"], true);
        let key = entry["url"].as_str().unwrap().strip_prefix(&bucket.url("")).unwrap();
        let csv = crate::support::read_object(&bucket, key);
        assert!(key.ends_with(".csv.gz") && csv.starts_with("id,note,updated_at\n"));
        csv.lines().count() - 1
    });
    let rows: Vec<_> = rows.collect();
    assert_eq!((rows.iter().sum::<usize>(), rows.iter().max()), (90_000, Some(&10_000)));
}

fn tables_get_sensible_keys_unless_told_otherwise() {
    let site = Site::with_orders("layout", 3);
    site.tables("orders:\nby_time: {from: orders, sort: [updated_at, id], distribution: all}");
    site.succeeds(&["run"]);
    let layouts = site.succeeds(&[
        "sql",
        "SELECT \"table\", diststyle, sortkey1 FROM svv_table_info WHERE \"schema\" = 'layout_original' ORDER BY 1",
    ]);
    assert_eq!(layouts.json()["rows"].to_string(), r#"[["by_time","ALL","updated_at"],["orders","KEY(id)","id"]]"#);
}

fn loads_start_largest_first() {
    let create = |(name, rows)| format!("CREATE TABLE {name} AS SELECT generate_series(1, {rows}) AS id;");
    let site = Site::new(
        "largest",
        &[("a", 10), ("b", 9000), ("c", 2000)].map(create).concat(),
        "a: {key: id}\nb: {key: id}\nc: {key: id}",
    );
    site.settings("concurrency: {load: 1}");
    let order = || {
        let run = site.succeeds(&["run"]);
        let mut tables = ["a", "b", "c"];
        tables.sort_by_key(|table| {
            run.table(&format!("original.{table}"))["started"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap()
        });
        tables
    };
    assert_eq!(order(), ["b", "c", "a"], "by the source's catalogue");
    site.source.run("INSERT INTO a SELECT generate_series(11, 20000); ANALYZE a");
    assert_eq!(order(), ["b", "c", "a"], "by the last night");
}

fn models_and_marts_are_built_after_their_inputs() {
    let site = Site::with_orders("derived", 10);
    site.settings("concurrency: {derive: 3}");
    site.write(
        "marts/a_last.sql",
        "WITH m AS (SELECT * FROM mart.b_middle) SELECT total + 1 AS total FROM m; -- the end\n",
    );
    site.write("marts/b_middle.sql", "SELECT SUM(id) AS total FROM model.c_kept -- no newline after this");
    site.write("models/c_kept.sql", "SELECT id FROM model.d_first WHERE id > 5");
    site.write("models/c_kept.yaml", "materialized: table\nsort: id");
    site.write("models/d_first.sql", "SELECT id, 'back\\\\slash' AS path FROM original.orders");
    assert_eq!(site.succeeds(&["run"]).table("model.c_kept")["rows"], 5);
    assert_eq!(site.query("SELECT total FROM mart.a_last"), "41");
    assert_eq!(site.query("SELECT DISTINCT path FROM model.d_first"), r"back\slash");
    let kinds = "SELECT relkind FROM pg_class WHERE oid IN ('model.c_kept'::regclass, 'model.d_first'::regclass) ORDER BY relname";
    assert_eq!(site.query(kinds), "r, v");

    std::fs::rename(site.folder.join("models/c_kept.yaml"), site.folder.join("models/d_first.yaml")).unwrap();
    site.source.run("INSERT INTO orders VALUES (100)");
    site.succeeds(&["run"]);
    assert_eq!((site.query(kinds), site.query("SELECT total FROM mart.a_last")), ("v, r".into(), "141".into()));
    assert_eq!(
        site.succeeds(&["run", "--select", "b_middle"]).statuses(),
        "mart.b_middle succeeded, mart.a_last succeeded"
    );
    site.assert_tidy();
}

fn a_rebuilt_mart_keeps_its_grants_and_the_views_on_it() {
    let site = Site::with_orders("readers", 2);
    site.write("marts/total.sql", "SELECT COUNT(*) AS orders FROM original.orders");
    site.succeeds(&["run"]);
    site.succeeds(&["sql", "CREATE GROUP readers_analysts"]);
    site.succeeds(&["sql", "GRANT SELECT ON mart.total TO GROUP readers_analysts"]);
    let night = |id: u32| {
        site.source.run(&format!("INSERT INTO orders VALUES ({id})"));
        site.call(&["run"])
    };
    night(3).exits(0);
    assert_eq!(
        site.query("SELECT orders, has_table_privilege('readers_analysts', 'mart.total', 'SELECT') FROM mart.total"),
        "3|t"
    );

    site.query("CREATE VIEW mart.theirs AS SELECT orders FROM mart.total");
    night(4).exits(0);
    assert_eq!(site.query("SELECT * FROM mart.theirs"), "4");
    site.assert_tidy();

    site.write("marts/total.sql", "SELECT COUNT(*) AS renamed FROM original.orders");
    assert_has(&night(5).exits(1).reason("mart.total"), "would break mart.theirs");
    assert_eq!(site.query("SELECT * FROM mart.theirs"), "4");
}

fn a_row_that_commits_late_is_not_missed() {
    let site = Site::by_cursor("late", 1);
    let slow_writer = site.source.session();
    slow_writer.run("BEGIN; INSERT INTO orders VALUES (2)");
    // Far enough apart that no margin on the clock covers it.
    site.source.run("SELECT pg_sleep(2)");
    site.source.run("INSERT INTO orders VALUES (3), (4); UPDATE orders SET updated_at = '2099-01-01Z' WHERE id = 4");
    site.source.run("SELECT pg_sleep(2)");
    assert_eq!(site.succeeds(&["run"]).changes("original.orders"), [3, 0, 0]);
    slow_writer.run("COMMIT");
    assert_eq!(site.succeeds(&["run"]).changes("original.orders"), [1, 0, 0]);
    site.assert_mirrors("orders");
}

fn a_table_of_many_columns_loads_and_updates() {
    let columns: String = (0..120).map(|number| format!(", column_{number} varchar(9) DEFAULT 'x'")).collect();
    let site = Site::new(
        "wide",
        &format!("CREATE TABLE wide (id int PRIMARY KEY{columns}); INSERT INTO wide VALUES (1), (2)"),
        "wide:",
    );
    site.succeeds(&["run"]);
    site.source.run("UPDATE wide SET column_119 = 'y' WHERE id = 2");
    assert_eq!(site.succeeds(&["run"]).changes("original.wide"), [0, 1, 0]);
    site.assert_mirrors("wide");
}
