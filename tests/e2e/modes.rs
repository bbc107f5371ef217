//! The modes other than plain upsert, deletes, and what is done to values on their way out.

use libtest_mimic::Trial;

use crate::support::{Site, assert_has, block_on, lab};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        replace_follows_the_source_but_will_not_empty_a_table_unless_allowed,
        append_adds_each_row_once_with_or_without_a_key,
        a_snapshot_is_kept_for_each_night_and_replaced_on_a_replay,
        deleted_rows_are_removed_or_marked,
        bad_values_follow_the_policy_and_are_counted,
        sanitised_values_reach_nothing_that_is_stored,
    ]
}

fn replace_follows_the_source_but_will_not_empty_a_table_unless_allowed() {
    let site = Site::with_orders("replace", 5);
    site.tables("orders: {mode: replace}\nkeyless: {from: orders, mode: replace, key: []}");
    site.succeeds(&["run"]);
    site.source.run("DELETE FROM orders WHERE id < 3; UPDATE orders SET note = 'second' WHERE id = 3; INSERT INTO orders VALUES (9)");
    let second = site.succeeds(&["run"]);
    assert_eq!((second.changes("original.orders"), second.changes("original.keyless")), ([1, 1, 2], [2, 0, 3]));
    site.assert_mirrors("orders");
    assert_eq!(site.query("SELECT id FROM original.keyless ORDER BY 1"), "3, 4, 5, 9");

    site.source.run("DELETE FROM orders");
    let reason = site.fails(&["run"]).reason("original.orders");
    assert_has(&reason, "would empty a table of 4");
    assert_has(&reason, "set `allow_empty: true`");
    assert_eq!(site.query("SELECT count(*) FROM original.orders"), "4");
    site.tables("orders: {mode: replace, allow_empty: true}\nkeyless: {from: orders, mode: replace, key: [], allow_empty: true}");
    assert_eq!(site.succeeds(&["resume"]).changes("original.orders"), [0, 0, 4]);
    site.assert_tidy();
}

fn append_adds_each_row_once_with_or_without_a_key() {
    let site = Site::with_orders("append", 30);
    site.tables("orders: {mode: append, cursor: updated_at}\nkeyless: {from: orders, mode: append, cursor: updated_at, key: []}");
    site.succeeds(&["run"]);
    site.source.run("DELETE FROM orders WHERE id < 5; INSERT INTO orders VALUES (31, 'in the lookback', '2026-01-01 00:25Z'), (32, 'new', now())");
    let second = site.succeeds(&["run"]);
    for table in ["original.orders", "original.keyless"] {
        assert_eq!(second.changes(table), [2, 0, 0]);
        assert_eq!(site.query(&format!("SELECT count(*), count(DISTINCT id) FROM {table}")), "32|32");
    }

    // A new column reads the table whole, which must not cost the rows that the source has purged.
    site.source.run("ALTER TABLE orders ADD shop int DEFAULT 7");
    site.succeeds(&["run"]);
    for table in ["original.orders", "original.keyless"] {
        assert_eq!(site.query(&format!("SELECT count(*), count(shop) FROM {table}")), "32|28");
    }
    site.source.run("DELETE FROM orders WHERE id BETWEEN 10 AND 19; ALTER TABLE orders ADD more int");
    assert_eq!(site.succeeds(&["run"]).changes("original.keyless"), [0, 0, 0]);
    assert_eq!(site.query("SELECT count(*), count(DISTINCT id), count(shop) FROM original.keyless"), "32|32|28");
}

fn a_snapshot_is_kept_for_each_night_and_replaced_on_a_replay() {
    let site = Site::with_orders("snapshot", 2);
    site.settings("timezone: Asia/Tokyo");
    site.tables("orders: {mode: snapshot}");
    site.succeeds(&["run", "--at", "2026-03-01T17:00:00Z"]);
    site.source.run("INSERT INTO orders VALUES (3)");
    site.succeeds(&["run", "--at", "2026-03-03T02:00:00+09:00"]);
    assert_eq!(site.succeeds(&["run", "--at", "2026-03-03 02:00"]).changes("original.orders"), [0, 0, 0]);
    assert_eq!(
        site.query("SELECT snapshot_id, count(*) FROM original.orders GROUP BY 1 ORDER BY 1"),
        "20260302020000|2, 20260303020000|3"
    );
    assert_has(&site.call(&["reload", "orders"]).exits(2).stderr, "would drop its past snapshots");
}

fn deleted_rows_are_removed_or_marked() {
    let site = Site::with_orders("deletes", 5);
    site.tables("orders: {cursor: updated_at, lookback: 0s, deletes: remove}\nmarked: {from: orders, cursor: updated_at, lookback: 0s, deletes: mark}");
    site.succeeds(&["run"]);
    let marked =
        "SELECT id FROM original.marked WHERE _deleted_at BETWEEN now() - interval '1 hour' AND now() ORDER BY 1";
    site.source.run("DELETE FROM orders WHERE id IN (1, 2)");
    let second = site.succeeds(&["run"]);
    assert_eq!((second.changes("original.orders"), second.changes("original.marked")), ([0, 0, 2], [0, 0, 2]));
    assert_eq!(site.query(marked), "1, 2");
    site.source.run("INSERT INTO orders VALUES (2, 'back')");
    assert_eq!(site.succeeds(&["run"]).changes("original.marked"), [0, 1, 0]);
    assert_eq!(site.query(marked), "1");
    site.assert_mirrors("orders");
    site.assert_tidy();
}

fn bad_values_follow_the_policy_and_are_counted() {
    let site = Site::new(
        "bad",
        "CREATE TABLE t (id int PRIMARY KEY, note text); INSERT INTO t VALUES (1, 'fine'), (2, repeat('é', 32768))",
        "t:\nnulled: {from: t, bad_values: set_null}\nskipped: {from: t, bad_values: skip_row}\ntruncated: {from: t, bad_values: truncate}",
    );
    let run = site.fails(&["run"]);
    assert_has(&run.reason("original.t"), "bad_values");
    for (table, lengths) in [("nulled", "4, NULL"), ("skipped", "4"), ("truncated", "4, 65534")] {
        assert_eq!(run.table(&format!("original.{table}"))[table], 1);
        assert_eq!(site.query(&format!("SELECT octet_length(note) FROM original.{table} ORDER BY id")), lengths);
    }
    assert_eq!(block_on(lab().bucket().list(&site.qualify("rejects/original.skipped/"))).unwrap().len(), 1);
}

fn sanitised_values_reach_nothing_that_is_stored() {
    const MARK: &str = "Zq9private";
    let columns = "columns: {id: keep, email: hash, card: mask, note: redact, born: keep}";
    let site = Site::new(
        "private",
        &format!(
            "CREATE TABLE people (id int PRIMARY KEY, email text, card text, note text, unlisted text, born date);
             INSERT INTO people SELECT n, '{MARK}@example.com', '{MARK}1234', '{MARK}', '{MARK}', born FROM (VALUES (1, '2000-01-01'::date), (2, '-infinity')) v (n, born)"
        ),
        &format!("people: {{bad_values: skip_row, {columns}}}\nfailing: {{from: people, {columns}}}\nagain: {{from: people, columns: {{id: keep, email: hash}}}}"),
    );
    let run = site.fails(&["run"]);
    assert_eq!(site.query("SELECT length(email), card, note FROM original.people"), "64|****1234|redacted");
    assert_eq!(site.query("SELECT count(*) FROM original.people JOIN original.again USING (email)"), "2");

    let stored = crate::support::everything_stored(&site.name);
    assert_has(&stored, "****1234");
    assert!(lab().function_logs().iter().any(|line| line.contains("`born`")), "the failure is in no log that was read");
    for secret in [MARK, lab::SOURCE_PASSWORD] {
        assert!(![&stored, &run.stdout, &run.stderr].iter().any(|text| text.contains(secret)), "{secret} leaked");
    }

    site.tables("people: {columns: {id: keep, email: keep}}");
    assert_has(
        &site.fails(&["run"]).reason("original.people"),
        "from `hash` to `keep`. Nothing was changed. To read the table anew, run `nightshift reload original.people`",
    );
}
