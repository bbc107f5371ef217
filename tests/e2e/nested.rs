//! JSON as SUPER, from a database and from files to a mart, and analysts' SQL on the stand-in.

use libtest_mimic::Trial;

use crate::support::{Site, assert_has, objects};

const UNNESTING: &str = "SELECT item.sku::VARCHAR AS sku, SUM(item.price::DECIMAL(30,2) * (place + 1)) AS weighted
FROM original.orders AS o, o.details.items AS item AT place
GROUP BY 1";
const RETAIN: &str = "retain: {column: made, keep: 30d}, deep_copy: daily";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_jsonb_column_lives_as_super,
        a_nested_file_lives_as_super,
        a_refusal_names_the_models_file_and_line,
        doctor_finds_no_statement_on_which_the_stand_in_disagrees,
    ]
}

fn a_jsonb_column_lives_as_super() {
    let site = Site::new(
        "nested_db",
        r#"CREATE TABLE orders (id int PRIMARY KEY, made timestamptz, changed timestamptz DEFAULT '2026-01-01Z', details jsonb, tags text[]);
           INSERT INTO orders (id, made, details, tags) VALUES
               (1, '2026-01-01Z', '{"old": [1.10, "a,\"b\"\n", 1e300, 12345678901234567890123456789]}', '{x,NULL}'),
               (2, '2026-01-01Z', NULL, NULL),
               (3, '2026-03-01Z', '{"items": [{"sku": "a", "price": 9007199254740993.25}, {"sku": "b", "price": 1}]}', '{}'),
               (4, '2026-03-01Z', '"text"', NULL);
           INSERT INTO orders (id, made, changed) VALUES (5, '2026-03-01Z', '2026-03-01Z')"#,
        &format!("orders: {{cursor: changed, columns: {{\"*\": keep, details: super, tags: super}}, {RETAIN}}}"),
    );
    site.write("marts/skus.sql", UNNESTING);
    site.write("marts/whole.sql", "SELECT id, details FROM original.orders WHERE id = 3");
    site.write("marts/whole.yaml", "export: jsonl");
    site.succeeds(&["run", "--at", "2026-01-02"]);
    let first = site.succeeds(&["run", "--at", "2026-03-01"]);
    assert_eq!(first.task("upkeep", "original.orders")["archived"], 2);
    assert_eq!(site.query("SELECT * FROM mart.skus ORDER BY 1"), "a|9007199254740993.25, b|2.00");
    let exported: String = objects(&format!("exports/{}_mart", site.name)).into_iter().map(|(_, text)| text).collect();
    assert_has(&exported, r#"{"id":3,"details":{"items":[{"sku":"a","price":9007199254740993.25},"#);

    // No stamp moves, and `=` would not see the space.
    site.source.run(
        r#"UPDATE orders SET details = jsonb_set(details, '{items,1,price}', '5') WHERE id = 3;
           UPDATE orders SET details = '"text "' WHERE id = 4"#,
    );
    let second = site.succeeds(&["run", "--at", "2026-03-02"]);
    assert_eq!(
        (second.changes("original.orders"), &second.table("original.orders")["reconciled"]["changed"]),
        ([0, 2, 0], &2.into())
    );
    assert_eq!(site.query("SELECT weighted FROM mart.skus WHERE sku = 'b'"), "10.00");
    assert_eq!(site.succeeds(&["verify", "orders"]).table("original.orders")["extracted"], 0);

    site.succeeds(&["restore", "orders", "--from", "2026-01-01", "--to", "2026-02-01"]);
    assert_eq!(
        site.query("SELECT details, tags FROM original.orders_restored WHERE id = 1"),
        r#"{"old":[1.10,"a,\"b\"\n",1e+300,12345678901234567890123456789]}|["x",null]"#
    );
    assert_eq!(site.query("SELECT id FROM original.orders_restored WHERE details IS NULL"), "2");

    site.source.run("UPDATE orders SET details = to_jsonb(repeat('x', 70000)) WHERE id = 4");
    assert_has(
        &site.fails(&["run", "--at", "2026-03-03"]).reason("original.orders"),
        "a string longer than 65535 bytes",
    );
}

fn a_nested_file_lives_as_super() {
    let columns = "columns: {id: integer, made: timestamp, details: super}";
    let site = Site::on_files(
        "nested_files",
        &format!("orders: {{from: landing/nested_files/, key: id, {columns}, {RETAIN}}}"),
    );
    site.write("marts/skus.sql", UNNESTING);
    let file = |price: u8| {
        format!(
            r#"[{{"id": 1, "made": "2026-01-01", "details": "２ words"}}, {{"id": 2, "made": "2026-03-01", "details": null}},
                {{"id": 3, "made": "2026-03-01", "details": {{"items": [{{"sku": "a", "price": 0.10}}, {{"sku": "a", "price": {price}}}]}}}}]"#
        )
    };
    site.land("orders.json", file(1));
    site.succeeds(&["run", "--at", "2026-01-02"]);
    assert_eq!(site.succeeds(&["run", "--at", "2026-03-01"]).task("upkeep", "original.orders")["archived"], 1);
    assert_eq!(site.query("SELECT * FROM mart.skus"), "a|2.10");
    site.land("orders.json", file(2));
    assert_eq!(site.succeeds(&["run", "--at", "2026-03-02"]).changes("original.orders"), [0, 1, 0]);
    assert_eq!(site.query("SELECT * FROM mart.skus"), "a|4.10");
    site.succeeds(&["restore", "orders", "--from", "2026-01-01", "--to", "2026-02-01"]);
    assert_eq!(site.query("SELECT details FROM original.orders_restored"), "\"２ words\"");
}

fn a_refusal_names_the_models_file_and_line() {
    let site = Site::with_orders("refused_sql", 1);
    site.write("models/placed.sql", "-- Where?\nSELECT id,\n  ST_X(note) AS x\nFROM original.orders");
    site.write(
        "marts/totals.sql",
        "SELECT id, :run_date AS day,\n  SUM(id) OVER (ORDER BY id) AS total\nFROM original.orders",
    );
    let run = site.fails(&["run"]);
    assert_has(
        &run.reason("model.placed"),
        "models/placed.sql:3: Redshift says: ERROR: function st_x(character varying)",
    );
    assert_has(&run.reason("model.placed"), "Only the stand-in lacks it");
    assert_has(&run.reason("mart.totals"), "marts/totals.sql:2: ");
    assert_has(&run.reason("mart.totals"), "require a frame clause. Redshift would refuse this too");
}

fn doctor_finds_no_statement_on_which_the_stand_in_disagrees() {
    let report = Site::with_orders("dialect", 1).succeeds(&["doctor", "--sql"]).json();
    assert_eq!((report["statements"].as_u64() > Some(200), &report["disagreements"]), (true, &serde_json::json!([])));
}
