//! Files that are sent again, moved, copied, replaced or removed.

use libtest_mimic::Trial;
use md5::Md5;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::files::{COLUMNS, parquet, set, with_files};
use super::{changes, count, reload};
use crate::world::{Aim, Fault, World};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_file_that_is_sent_again_changes_nothing,
        a_moved_file_is_not_loaded_again,
        a_file_is_known_wherever_it_was_cut,
        a_moved_parquet_file_is_known,
        a_name_that_is_used_each_night_keeps_each_nights_rows,
        a_move_is_known_though_a_run_came_between,
        equal_files_of_other_days_or_shops_all_load,
        a_renamed_file_waits_for_removed_files,
        a_renaming_is_noticed_though_a_run_came_between,
        a_copy_waits_for_a_word,
        a_file_that_comes_with_its_copy_waits_for_a_word,
        a_rewritten_partition_waits_for_removed_files,
        old_parts_that_go_after_the_new_came_are_noticed,
        a_name_that_comes_again_waits_for_removed_files,
        an_export_may_come_to_have_an_earlier_nights_rows,
        a_copy_over_a_loaded_file_is_a_copy,
        a_move_is_known_though_the_step_that_found_it_dies,
        removing_files_ends_history_only_when_told,
        removing_files_sets_no_row_back_unless_told,
        a_removed_files_key_falls_back_to_another,
        many_files_are_overwritten_and_removed,
        moves_outlast_the_tables_state,
        files_of_format_1_are_known_once_a_run_has_named_them,
    ]
}

const ROWS: &str = "id,v\n1,a\n2,b\n";

fn shift(world: &World, from: &str, to: &str, keeps_etag: bool) {
    let [from, to] = [from, to].map(|name| format!("landing/t/{name}"));
    let body = world.object(&from).unwrap();
    world.delete(&from);
    world.put(&to, body);
    if !keeps_etag {
        world.change_etag(&to, 2);
    }
}

fn a_file_that_is_sent_again_changes_nothing() {
    for (settings, keeps_etag) in [("", true), ("", false), ("latest_by: upload,", false)] {
        let files = [("1.csv", "id,v\n1,old\n"), ("2.csv", "id,v\n1,new\n")];
        let world = with_files(&format!("key: id, {settings} {COLUMNS}"), &files);
        shift(&world, "1.csv", "1.csv", keeps_etag);
        for request in [json!({}), reload(false)] {
            assert_eq!((changes(&world.succeeds(request)), world.select("v")), ([0; 3], "new".into()));
        }
    }
}

fn a_moved_file_is_not_loaded_again() {
    for (settings, keeps_etag) in [("", true), ("", false), ("key: id,", false), ("removed_files: remove,", false)] {
        let world = with_files(&format!("{settings} {COLUMNS}"), &[("a.csv", ROWS)]);
        shift(&world, "a.csv", "done/a.csv", keeps_etag);
        let report = world.night();
        assert_eq!((changes(&report), count(&report, "moved_files"), count(&report, "extracted")), ([0; 3], 1, 0));
        assert_eq!(changes(&world.succeeds(reload(false))), [0; 3]);
        world.put("landing/t/done/a.csv", "id,v\n1,a\n");
        world.night();
        assert_eq!(world.select("id, _file"), "1|landing/t/a.csv");
    }
}

fn a_file_is_known_wherever_it_was_cut() {
    let rows: String = (0..2000).map(|id| format!("{id},\"text\"\n")).collect();
    let world =
        with_files(&format!("split_bytes: 1024, chunk_rows: 50, {COLUMNS}"), &[("a.csv", &format!("id,v\n{rows}"))]);
    set(&world, COLUMNS);
    shift(&world, "a.csv", "done/a.csv", false);
    assert_eq!((count(&world.night(), "extracted"), world.rows()), (0, 2000));
}

fn a_moved_parquet_file_is_known() {
    let world = with_files("format: parquet", &[]);
    // What lies between the first mark and the footer is never downloaded unless a column is there.
    let file = parquet(7);
    let footer = u32::from_le_bytes(file[file.len() - 8..][..4].try_into().unwrap()) as usize + 8;
    let (data, footer) = file.split_at(file.len() - footer);
    world.put("landing/t/a", [data, &[0; 100_000], footer].concat());
    world.night();
    shift(&world, "a", "done/a", false);
    let report = world.night();
    assert_eq!((changes(&report), count(&report, "extracted"), world.select("n")), ([0; 3], 1, "7".into()));
}

fn a_name_that_is_used_each_night_keeps_each_nights_rows() {
    let world = with_files(COLUMNS, &[("export.csv", "id,v\n0,a\n")]);
    for night in 1..=3 {
        shift(&world, "export.csv", "done/export.csv", night == 2);
        world.put("landing/t/export.csv", format!("id,v\n{night},a\n"));
        assert_eq!(changes(&world.night()), [1, 0, 0]);
    }
    assert_eq!(changes(&world.succeeds(reload(false))), [0; 3]);
    assert_eq!(world.select("COUNT(*), COUNT(DISTINCT _file), MIN(_file)"), "4|4|landing/t/export.csv");
}

fn a_move_is_known_though_a_run_came_between() {
    let world = with_files(COLUMNS, &[("in/a.csv", ROWS)]);
    world.delete("landing/t/in/a.csv");
    world.night();
    world.put("landing/t/processed/a.csv", ROWS);
    assert_eq!((changes(&world.night()), world.rows()), ([0; 3], 2));
}

fn equal_files_of_other_days_or_shops_all_load() {
    let world = with_files(COLUMNS, &[("2026-12-01/a.csv", ROWS), ("north/a.csv", ROWS)]);
    world.put("landing/t/2026-12-02/a.csv", ROWS);
    world.put("landing/t/south/a.csv", ROWS);
    assert_eq!((changes(&world.night()), world.rows()), ([4, 0, 0], 8));
}

fn a_renamed_file_waits_for_removed_files() {
    for (removed_files, keeps_etag, rows) in [("remove", true, 2), ("keep", false, 4)] {
        let world = with_files(COLUMNS, &[("a.csv", ROWS)]);
        shift(&world, "a.csv", "b.csv", keeps_etag);
        world.refuses(json!({}), "landing/t/a.csv is gone, and landing/t/b.csv has the same contents");
        set(&world, &format!("removed_files: {removed_files}, {COLUMNS}"));
        world.night();
        assert_eq!(world.rows(), rows);
    }
}

fn a_renaming_is_noticed_though_a_run_came_between() {
    let world = with_files(COLUMNS, &[("a.csv", ROWS)]);
    world.put("landing/t/b.csv", ROWS);
    world.night();
    world.delete("landing/t/a.csv");
    world.refuses(json!({}), "landing/t/a.csv is gone, and landing/t/b.csv has the same contents");
    set(&world, &format!("removed_files: remove, {COLUMNS}"));
    assert_eq!((changes(&world.night()), world.rows()), ([0, 0, 2], 2));
}

fn a_file_that_comes_with_its_copy_waits_for_a_word() {
    let world = with_files(COLUMNS, &[("none.csv", "id,v\n"), ("done/none.csv", "id,v\n")]);
    ["landing/t/done/a.csv", "landing/t/a.csv"].into_iter().for_each(|key| world.put(key, ROWS));
    world.change_etag("landing/t/a.csv", 2);
    world.refuses(json!({}), "landing/t/done/a.csv is a copy of landing/t/a.csv");
    world.delete("landing/t/a.csv");
    assert_eq!(changes(&world.night()), [2, 0, 0]);
}

fn a_copy_waits_for_a_word() {
    let world = with_files(COLUMNS, &[("a.csv", ROWS)]);
    world.put("landing/t/a (1).csv", ROWS);
    world.refuses(json!({}), "landing/t/a (1).csv is a copy of landing/t/a.csv");
    assert_eq!(changes(&world.succeeds(json!({ "accept": ["t"] }))), [2, 0, 0]);
    assert_eq!(changes(&world.night()), [0; 3]);
}

fn a_rewritten_partition_waits_for_removed_files() {
    for (folder, removed_files, expected) in
        [("dt=1", "remove", "2, 3, 9"), ("out", "remove", "2, 3, 9"), ("dt=1", "keep", "1, 2, 2, 3, 9")]
    {
        let old = format!("{folder}/part-00000-aaaa.csv");
        let world = with_files(COLUMNS, &[(&old, ROWS), ("out/_SUCCESS", ""), ("other.csv", "id,v\n9,z\n")]);
        world.delete(&format!("landing/t/{old}"));
        world.put(&format!("landing/t/{folder}/part-00000-bbbb.csv"), "id,v\n2,b\n3,c\n");
        world.refuses(json!({}), "part-00000-bbbb.csv may have replaced it");
        set(&world, &format!("removed_files: {removed_files}, {COLUMNS}"));
        world.night();
        assert_eq!(world.select("id"), expected);
    }
}

fn old_parts_that_go_after_the_new_came_are_noticed() {
    let world = with_files(COLUMNS, &[("dt=1/part-00000-aaaa.csv", ROWS)]);
    world.put("landing/t/dt=1/part-00000-bbbb.csv", "id,v\n2,b\n");
    world.night();
    world.delete("landing/t/dt=1/part-00000-aaaa.csv");
    world.refuses(json!({}), "part-00000-bbbb.csv may have replaced it");
}

fn a_name_that_comes_again_waits_for_removed_files() {
    let world = with_files(COLUMNS, &[("export.csv", ROWS)]);
    world.delete("landing/t/export.csv");
    world.night();
    world.put("landing/t/export.csv", "id,v\n3,c\n");
    world.refuses(json!({}), "a new file of that name may have replaced it");
    set(&world, &format!("removed_files: keep, {COLUMNS}"));
    world.night();
    assert_eq!(world.select("id"), "1, 2, 3");
}

fn an_export_may_come_to_have_an_earlier_nights_rows() {
    for done in ["done/export.csv", "done/N/export.csv"] {
        let world = with_files(&format!("key: id, {COLUMNS}"), &[("export.csv", "id,v\n1,x\n")]);
        for (night, value) in [("1", "y"), ("2", "x")] {
            shift(&world, "export.csv", &done.replace('N', night), true);
            world.put("landing/t/export.csv", format!("id,v\n1,{value}\n"));
            world.night();
            assert_eq!(world.select("v"), value);
        }
    }
}

fn a_copy_over_a_loaded_file_is_a_copy() {
    let world = with_files(COLUMNS, &[("done/export.csv", "id,v\n9,z\n"), ("export.csv", ROWS)]);
    world.put("landing/t/done/export.csv", ROWS);
    world.refuses(json!({}), "is a copy of");
    world.delete("landing/t/export.csv");
    world.night();
    assert_eq!(world.select("id"), "1, 2, 9");
}

fn a_move_is_known_though_the_step_that_found_it_dies() {
    for write in 0..3 {
        let world = with_files(COLUMNS, &[("a.csv", ROWS)]);
        shift(&world, "a.csv", "done/a.csv", false);
        let mut run = world.start(json!({}));
        run.until("copy").step_with(Aim::Write(write), Fault::KillAfter);
        assert_eq!(run.finish()["status"], "succeeded");
        assert_eq!(world.rows(), 2);
    }
}

fn removing_files_ends_history_only_when_told() {
    let world = with_files(COLUMNS, &[("a.csv", "id,v\n1,a\n"), ("b.csv", "id,v\n2,b\n"), ("c.csv", "id,v\n3,c\n")]);
    world.delete("landing/t/a.csv");
    world.night();
    set(&world, &format!("removed_files: remove, {COLUMNS}"));
    world.refuses(json!({}), "1 of its rows are history");
    world.succeeds(json!({ "discard_history": true }));
    world.delete("landing/t/b.csv");
    let report = world.night();
    assert_eq!(
        (&report["tables"]["original.t"]["removals"], count(&report, "extracted")),
        (&json!({ "deleted": 1 }), 0)
    );
    assert_eq!((world.select("id"), world.removed("id")), ("3".into(), "2".into()));
    world.delete("landing/t/c.csv");
    world.refuses(json!({}), "would empty a table");
}

fn removing_files_sets_no_row_back_unless_told() {
    let world = with_files(&format!("key: id, {COLUMNS}"), &[("1.csv", "id,v\n1,old\n"), ("2.csv", "id,v\n1,new\n")]);
    world.delete("landing/t/2.csv");
    world.night();
    set(&world, &format!("key: id, removed_files: remove, {COLUMNS}"));
    world.refuses(json!({}), "1 of its rows are history");
    world.succeeds(json!({ "discard_history": true }));
    assert_eq!(world.select("v"), "old");
}

fn a_removed_files_key_falls_back_to_another() {
    let files = [("1.csv", "id,v\n1,one\n"), ("2.csv", "id,v\n1,two\n2,two\n")];
    let world = with_files(&format!("key: id, removed_files: remove, {COLUMNS}"), &files);
    world.delete("landing/t/2.csv");
    assert_eq!((changes(&world.night()), world.select("id, v")), ([0, 1, 1], "1|one".into()));
}

/// Their keys take several batches, and several statements.
fn many_files_are_overwritten_and_removed() {
    let world =
        with_files(&format!("format: csv, removed_files: remove, max_shrink: 100%, allow_empty: true, {COLUMNS}"), &[]);
    let key = |number: u32| format!("landing/t/{number:0>400}");
    for text in ["old", "new"] {
        (0..120).for_each(|number| world.put(&key(number), format!("id,v\n{number},{text}\n")));
        world.night();
    }
    assert_eq!(world.select("COUNT(*), MAX(v)"), "120|new");
    (60..120).for_each(|number| world.put(&key(number), ""));
    (1..60).for_each(|number| world.delete(&key(number)));
    assert_eq!((changes(&world.night()), world.rows()), ([0, 0, 119], 1));
}

fn moves_outlast_the_tables_state() {
    let world = with_files(COLUMNS, &[("a.csv", ROWS)]);
    let backup = world.back_up_state();
    shift(&world, "a.csv", "done/a.csv", true);
    for night in 3..6 {
        world.put(&format!("landing/t/{night}.csv"), format!("id,v\n{night},a\n"));
        world.night();
    }
    world.restore_state(backup);
    world.night();
    assert_eq!(world.select("id"), "1, 2, 3, 4, 5");
}

fn files_of_format_1_are_known_once_a_run_has_named_them() {
    for (is_named, keeps_etag) in [(true, true), (true, false), (false, true)] {
        let world = with_files(COLUMNS, &[("a.csv", ROWS)]);
        let [key, etag] = ["landing/t/a.csv".to_owned(), hex::encode(Md5::digest(ROWS))].map(Sha256::digest);
        world.put(&world.keys("files/").pop().unwrap(), [&[0, 0, 0, 1], &key[..16], &etag[..8]].concat());
        if is_named {
            assert_eq!(count(&world.night(), "extracted"), 0);
        }
        shift(&world, "a.csv", "done/a.csv", keeps_etag);
        if is_named {
            assert_eq!((count(&world.night(), "moved_files"), world.rows()), (1, 2));
        } else {
            world.refuses(json!({}), "a loaded file is gone, and landing/t/done/a.csv has the same contents");
        }
    }
}
