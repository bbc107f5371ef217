//! Files that are overwritten, moved or read in another way.

use libtest_mimic::Trial;
use parquet::data_type::{Int32Type, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::json;

use super::{changes, count, reload, source};
use crate::world::World;

pub const COLUMNS: &str = "columns: {id: integer, v: text}";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        an_overwritten_files_rows_can_be_restored,
        another_date_order_reads_the_files_again,
        files_that_move_to_a_new_prefix_are_not_doubled,
        a_key_falls_back_to_the_file_that_still_has_it,
        listing_a_column_brings_the_row_that_was_skipped_for_it,
        a_policy_for_bad_values_brings_the_row_that_was_skipped,
        a_trailing_space_makes_another_file,
        a_reload_keeps_the_rows_of_files_that_are_gone,
        a_reload_keeps_the_columns_of_files_that_are_gone,
        a_reload_keeps_the_columns_of_old_snapshots,
        a_key_that_earlier_files_had_may_not_go_unsaid,
        hidden_files_are_counted_and_partitions_are_read,
        a_file_in_glacier_is_named,
        decimal_marks_are_compared_across_slices,
        parquets_types_outlast_its_files_and_widen,
    ]
}

pub fn set(world: &World, settings: &str) {
    world.publish(&[("sources/db.yaml", &source("files", settings))]);
}

pub fn with_files(settings: &str, files: &[(&str, &str)]) -> World {
    let world = World::new();
    files.iter().for_each(|(name, text)| world.put(&format!("landing/t/{name}"), text));
    set(&world, settings);
    world.night();
    world
}

fn an_overwritten_files_rows_can_be_restored() {
    let world = with_files(COLUMNS, &[("export.csv", "id,v\n1,a\n2,b\n"), ("other.csv", "id,v\n7,a\n8,b\n9,c\n")]);
    world.put("landing/t/export.csv", "id,v\n2,b\n3,c\n");
    let report = world.night();
    assert_eq!(
        (changes(&report), &report["tables"]["original.t"]["removals"]),
        ([1, 0, 1], &json!({ "overwritten": 1 }))
    );
    assert_eq!(world.removed("id, v, _file"), "1|a|landing/t/export.csv");
    world.put("landing/t/other.csv", "");
    world.refuses(json!({}), "overwritten with 0 bytes, which would remove 3 rows");
    world.succeeds(json!({ "accept": ["t"] }));
    assert_eq!((world.select("id"), world.removed("id")), ("2, 3".into(), "7, 8, 9".into()));
    assert_eq!(world.restore(json!({ "removed": true, "run": report["run"] }), "id"), "1");
    world.advance("31d");
    world.refuses(json!({ "select": ["t"], "restore": { "removed": true } }), "in the last 30 days");
}

fn another_date_order_reads_the_files_again() {
    let world = with_files("date_order: dmy, columns: {day: date}", &[("a.csv", "day\n03/04/2024\n")]);
    set(&world, "date_order: mdy, columns: {day: date}");
    world.put("landing/t/b.csv", "day\n03/04/2024\n");
    world.night();
    assert_eq!(world.select("day"), "2024-03-04, 2024-03-04");
}

fn files_that_move_to_a_new_prefix_are_not_doubled() {
    for way_out in [reload(false), json!({ "accept": ["t"] })] {
        let rows = "id,v\n1,a\n2,b\n3,c\n";
        let world = with_files(COLUMNS, &[("a.csv", rows)]);
        world.delete("landing/t/a.csv");
        world.put("landing/new/a.csv", rows);
        set(&world, &format!("from: landing/new/, {COLUMNS}"));
        world.refuses(json!({}), "nightshift reload");
        assert_eq!(changes(&world.succeeds(way_out)), [0, 3, 0]);
        assert_eq!(world.select("COUNT(*), MAX(_file), MIN(_file)"), "3|landing/new/a.csv|landing/new/a.csv");
    }
}

fn a_key_falls_back_to_the_file_that_still_has_it() {
    for mode in ["upsert", "append"] {
        let files = [("1.csv", "id,v\n1,one\n"), ("2.csv", "id,v\n1,two\n2,two\n3,two\n")];
        let world = with_files(&format!("mode: {mode}, key: id, {COLUMNS}"), &files);
        world.put("landing/t/2.csv", "id,v\n2,two\n");
        assert_eq!((changes(&world.night()), world.select("id, v")), ([0, 1, 1], "1|one, 2|two".into()));
    }
}

fn listing_a_column_brings_the_row_that_was_skipped_for_it() {
    let lines: String = (1..=1000).map(|id| format!("{{\"id\": {id}}}\n")).collect();
    let world = with_files("bad_rows: skip_row", &[("a.jsonl", &(lines + "{\"id\": 1001, \"late\": \"x\"}\n"))]);
    assert_eq!(world.rows(), 1000);
    set(&world, "bad_rows: skip_row, columns: {late: text, \"*\": keep}");
    assert_eq!((changes(&world.night()), world.rows()), ([1, 0, 0], 1001));
}

fn a_policy_for_bad_values_brings_the_row_that_was_skipped() {
    let settings = format!("{COLUMNS}, bad_rows: skip_row");
    let world = with_files(&settings, &[("a.csv", "id,v\n1,a\nmany,b\n")]);
    assert_eq!(world.select("v"), "a");
    set(&world, &format!("{settings}, bad_values: set_null"));
    world.night();
    assert_eq!(world.select("v"), "a, b");
}

fn a_trailing_space_makes_another_file() {
    for key in ["[]", "id"] {
        let world = with_files(&format!("format: csv, key: {key}, {COLUMNS}"), &[("a", "id,v\n1,a\n")]);
        world.put("landing/t/a ", "id,v\n2,b\n");
        world.night();
        assert_eq!(world.select("id"), "1, 2");
    }
}

fn a_reload_keeps_the_rows_of_files_that_are_gone() {
    let world = with_files(COLUMNS, &[("a.csv", "id,v\n1,a\n"), ("b.csv", "id,v\n2,b\n")]);
    world.delete("landing/t/a.csv");
    world.succeeds(reload(false));
    assert_eq!(world.select("id"), "1, 2");
    world.succeeds(reload(true));
    assert_eq!((world.select("id"), world.removed("id")), ("2".into(), "1".into()));
}

fn a_reload_keeps_the_columns_of_files_that_are_gone() {
    let world = with_files("columns: all", &[("a.csv", "id,only\n1,here\n"), ("b.csv", "id\n2\n")]);
    world.delete("landing/t/a.csv");
    world.succeeds(reload(false));
    assert_eq!(world.select("id, \"only\""), "1|here, 2|NULL");
}

fn a_reload_keeps_the_columns_of_old_snapshots() {
    let columns = |policy: &str| format!("mode: snapshot, columns: {{id: integer, v: {policy}, \"*\": keep}}");
    let world = with_files(&columns("keep"), &[("a.csv", "id,v,more\n1,a,x\n")]);
    world.delete("landing/t/a.csv");
    world.put("landing/t/b.csv", "id,v\n2,b\n");
    set(&world, &columns("redact"));
    world.succeeds(reload(false));
    assert_eq!(world.select("id, v, more"), "1|redacted|x, 2|redacted|NULL");
}

fn a_key_that_earlier_files_had_may_not_go_unsaid() {
    let world = with_files("columns: {id: integer}", &[("1.json", r#"{"id": 1}"#)]);
    set(&world, COLUMNS);
    for (name, record) in [("2.json", r#"{"id": 2}"#), ("3.json", r#"{"id": 3, "v": "c"}"#)] {
        world.put(&format!("landing/t/{name}"), record);
        world.night();
    }
    world.succeeds(reload(false));
    world.put("landing/t/4.json", r#"{"id": 4, "vv": "d"}"#);
    world.refuses(json!({}), "no record has `v`");
    set(&world, "columns: {id: integer, v: {optional: true}}");
    world.night();
    assert_eq!(world.select("id, v"), "1|NULL, 2|NULL, 3|c, 4|NULL");
}

fn hidden_files_are_counted_and_partitions_are_read() {
    let files = [("_year=2026/p0.csv", "id\n1\n"), ("_year=2026/_SUCCESS", ""), ("_old/p0.csv", "id\n2\n")];
    let world = with_files("columns: {id: integer, year: {from: _year, type: smallint}}", &files);
    assert_eq!((world.select("id, year"), count(&world.night(), "hidden_files")), ("1|2026".into(), 1));
}

fn a_file_in_glacier_is_named() {
    let world = with_files(COLUMNS, &[("a.csv", "id,v\n1,a\n")]);
    world.move_to_glacier("landing/t/a.csv");
    world.night();
    world.refuses(reload(false), "landing/t/a.csv is in Glacier");
}

fn decimal_marks_are_compared_across_slices() {
    let settings = "split_bytes: 1024, columns: {n: 'decimal(9,3)'}";
    let world = with_files(settings, &[("a.csv", "n,v\n1,a\n")]);
    world.put("landing/t/b.csv", format!("n,v\n\"1,5\",a\n{}1.234,a\n", "1,\"a\"\n".repeat(1000)));
    world.refuses(json!({}), "has numbers with a decimal comma, and others");
    set(&world, &format!("{settings}, decimal_mark: ','"));
    world.night();
    assert_eq!(world.select("MAX(n)"), "1234.000");
}

/// One row of the column `n`, in the narrower type that holds it.
pub fn parquet(number: i64) -> Vec<u8> {
    let narrow = i32::try_from(number).ok();
    let schema = parse_message_type(&format!("message m {{ required int{} n; }}", narrow.map_or(64, |_| 32))).unwrap();
    let mut file = SerializedFileWriter::new(Vec::new(), schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    match narrow {
        Some(number) => column.typed::<Int32Type>().write_batch(&[number], None, None).unwrap(),
        None => column.typed::<Int64Type>().write_batch(&[number], None, None).unwrap(),
    };
    column.close().unwrap();
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn parquets_types_outlast_its_files_and_widen() {
    for columns in ["all", "{n: keep}"] {
        let world = with_files(&format!("format: parquet, columns: {columns}"), &[]);
        let column_type = || world.select("DISTINCT pg_typeof(n)::text");
        world.put("landing/t/1", parquet(1));
        world.night();
        world.delete("landing/t/1");
        assert_eq!((changes(&world.night()), column_type()), ([0; 3], "integer".into()));
        for (name, number) in [("2", 1 << 40), ("3", 3)] {
            world.put(&format!("landing/t/{name}"), parquet(number));
            world.night();
        }
        world.delete("landing/t/2");
        world.succeeds(reload(false));
        assert_eq!((world.select("n"), column_type()), ("1, 3, 1099511627776".into(), "bigint".into()));
        world.delete("landing/t/3");
        world.refuses(reload(true), "the source gave no rows");
        world.succeeds(json!({ "select": ["t"], "reload": true, "discard_history": true, "accept": ["t"] }));
        assert_eq!(world.select("COUNT(n), pg_typeof(MAX(n))::text"), "0|bigint");
    }
}
