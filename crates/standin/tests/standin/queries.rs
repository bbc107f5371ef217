//! Redshift's expressions and statements, and the refusal of PostgreSQL's.

use crate::harness::{Warehouse, query};

const TABLES: &[&str] = &[
    "CREATE TABLE s.t (id BIGINT, name VARCHAR(10), n INT, price DECIMAL(6,2))",
    "INSERT INTO s.t VALUES (1, 'a', 1, 1.00), (2, 'b ', 2, 1.01), (3, NULL, 2, 1.01)",
    "CREATE TABLE s.u (id BIGINT, name VARCHAR(10))",
    "INSERT INTO s.u VALUES (2, 'b'), (4, 'd')",
];

/// Each case is what follows SELECT, and the rows that it gives.
async fn check_selects(w: &Warehouse, cases: &[(&str, &str)]) {
    for (sql, expected) in cases {
        assert_eq!(w.rows(&format!("SELECT {sql}")).await, *expected, "{sql}");
    }
}

#[tokio::test]
async fn expressions_have_redshift_values() {
    let w = Warehouse::with(TABLES).await;
    let cases = [
        (r"'a\\b''c\'d', len('\n'), '\101'", r"a\b'c'd|1|A"),
        ("avg(n), avg(-id), avg(price), sum(id) / 4 FROM s.t", "1|-2|1.00|1"),
        ("avg(n), avg(price), sum(id) FROM s.t WHERE false", "NULL|NULL|NULL"),
        ("octet_length('日本'), len('日本'), left('abc', 2), rtrim('a  '), greatest(1, NULL)", "6|2|ab|a|1"),
        ("to_hex(from_hex('00FF')), to_hex(255), nvl(NULL, 2), concat('a', NULL)", "00ff|ff|2|NULL"),
        ("nvl2(NULL, 1, 2), decode(name, NULL, 'none', 'some') FROM s.t WHERE id = 3", "2|none"),
        (
            "dateadd(month, 1, '2024-01-31'), dateadd('qtr', -1, DATE '2024-01-01')",
            "2024-02-29 00:00:00|2023-10-01 00:00:00",
        ),
        ("datediff(year, '2023-12-31', '2024-01-01'), datediff(week, '2024-01-06', '2024-01-07')", "1|1"),
        ("datediff(h, '2024-01-01 00:59:59.999999'::timestamp, '2024-01-01 01:00:00+00'::timestamptz)", "1"),
        (
            "date_trunc('month', DATE '2024-02-15'), trunc(TIMESTAMP '2024-02-15 01:02:03')",
            "2024-02-01 00:00:00|2024-02-15",
        ),
        ("date_part(dow, DATE '2024-01-07'), extract(year FROM DATE '2024-01-07') / 10", "0.0|202"),
        (
            "convert_timezone('Asia/Tokyo', '2024-01-01 20:00'), convert_timezone('Asia/Tokyo', 'UTC', '2024-01-01 09:00'::timestamp)",
            "2024-01-02 05:00:00|2024-01-01 00:00:00",
        ),
        ("add_months('2024-04-30', 1), last_day(DATE '2024-02-03')", "2024-05-31 00:00:00|2024-02-29"),
        ("datediff(minute, sysdate, getdate()) BETWEEN 0 AND 1", "true"),
        (
            "listagg(name, ',') WITHIN GROUP (ORDER BY id DESC), listagg(DISTINCT n) WITHIN GROUP (ORDER BY id DESC) FROM s.t",
            "b ,a|21",
        ),
        ("listagg(id, '-') WITHIN GROUP (ORDER BY id) OVER (PARTITION BY n) FROM s.t ORDER BY id", "1; 2-3; 2-3"),
        (
            "sum(n) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING), rank() OVER (ORDER BY n) FROM s.t ORDER BY id",
            "1|1; 3|2; 5|2",
        ),
        ("median(n), APPROXIMATE count(DISTINCT n), round(avg(n::float), 1) FROM s.t", "2.0|2|1.7"),
        ("regexp_replace('a1b2', '[0-9]', ''), cast(1.6 AS decimal), trunc(1.6), trunc(7)", "ab|2|1|7"),
        ("date_part_year(DATE '2024-01-07'), charindex('b', 'abb'), charindex('z', 'a')", "2024|2|0"),
        ("regexp_substr('a12b3', '[0-9]+'), len(regexp_substr('a', '[0-9]')), regexp_substr(NULL, 'a')", "12|0|NULL"),
        ("left(sha2('abc', 256), 8), sha2('abc', 0) = sha2('abc', 256), len(sha2('abc', 512))", "ba7816bf|true|128"),
        ("any_value(price) FROM s.t GROUP BY n ORDER BY n", "1.00; 1.01"),
        ("count(*) FROM (SELECT id FROM s.t MINUS SELECT id FROM s.u);", "2"),
        ("x FROM (WITH q (a) AS (SELECT 1) SELECT a FROM q) d (x) WHERE (x = 1) IS TRUE", "1"),
    ];
    check_selects(&w, &cases).await;
}

#[tokio::test]
async fn comparisons_ignore_trailing_spaces_and_still_hash() {
    let w = Warehouse::with(TABLES).await;
    let join = "SELECT t.id FROM s.t FULL JOIN s.u ON t.name = u.name WHERE u.id = 2 OR t.id = 9";
    assert_eq!(w.rows(join).await, "2");
    assert!(w.rows(&format!("EXPLAIN {join}")).await.contains("Hash Full Join"));
    assert_eq!(
        w.rows("SELECT name IN ('b', 'c'), name <> 'b', name > 'b', name LIKE 'b' FROM s.t WHERE id = 2").await,
        "true|false|false|false"
    );
    assert_eq!(query(&w.direct, "SELECT count(*) FROM s.t WHERE name = 'b'").await, "0");
}

#[tokio::test]
async fn rows_change_by_update_delete_and_merge() {
    let w = Warehouse::with(TABLES).await;
    let merge = "MERGE INTO s.t USING s.u AS src ON t.id = src.id WHEN MATCHED THEN UPDATE SET name = src.name \
                 WHEN NOT MATCHED THEN INSERT (id, name) VALUES (src.id, src.name)";
    let ended = w
        .run(&[
            merge,
            "UPDATE s.t SET n = 9 FROM s.u AS s WHERE s.t.id = s.id",
            "DELETE FROM s.t WHERE NOT EXISTS (SELECT 1 FROM s.u WHERE u.id = t.id)",
            "DELETE FROM s.t USING s.u AS x WHERE x.id = t.id AND x.id = 2",
            "INSERT INTO s.u SELECT * FROM s.u UNION ALL SELECT 5, 'e'",
        ])
        .await;
    let counts: Vec<_> = (0..5).map(|index| ended["SubStatements"][index]["ResultRows"].clone()).collect();
    assert_eq!(counts, [2, 2, 2, 1, 3]);
    assert_eq!(w.rows("SELECT id, name, n FROM s.t").await, "4|d|9");
    w.refuses(&[
        (merge, "multiple matches"),
        (&merge.replace("INTO s.t", "INTO s.t AS t"), "syntax error"),
        (&merge.replace("WHEN MATCHED", "WHEN MATCHED AND n > 1"), "syntax error"),
        (&merge.replace("s.u", "(SELECT u.* FROM s.u, s.t)"), "target table"),
        (&format!("WITH q AS (SELECT 1) {merge}"), "WITH before MERGE"),
        ("MERGE INTO s.t USING s.u ON t.id = u.id WHEN MATCHED THEN DELETE", "syntax error"),
        ("DELETE FROM s.t AS x WHERE x.id = 1", "syntax error"),
    ])
    .await;
}

#[tokio::test]
async fn what_only_postgresql_accepts_is_refused() {
    let w = Warehouse::with(TABLES).await;
    w.refuses(&[
        ("INSERT INTO s.u VALUES (1, 'a') ON CONFLICT DO NOTHING", "ON CONFLICT"),
        ("DELETE FROM s.u RETURNING id", "RETURNING"),
        ("SELECT DISTINCT ON (n) n FROM s.t", "DISTINCT ON"),
        ("SELECT count(*) FILTER (WHERE n = 1) FROM s.t", "FILTER"),
        ("SELECT 1 FROM s.t WHERE n IS DISTINCT FROM 1", "IS DISTINCT FROM"),
        ("SELECT 1 FROM s.t, LATERAL (SELECT n) x", "LATERAL"),
        ("SELECT 1 FROM s.t FOR UPDATE", "FOR UPDATE"),
        ("SELECT 1 FROM s.t WHERE (id, n) > (1, 1)", "row constructor"),
        ("SELECT * FROM (VALUES (1)) AS v (a)", "VALUES"),
        ("WITH d AS (DELETE FROM s.t) SELECT 1", "data-modifying"),
        ("SELECT n = 1 IS TRUE FROM s.t", "select list"),
        ("SELECT sum(n) OVER (ORDER BY id) FROM s.t", "frame clause"),
        ("SELECT substr(name, 1) FROM s.t", "leader node"),
        ("SELECT string_agg(name, ',') FROM s.t", "function string_agg"),
        ("SELECT * FROM generate_series(1, 2)", "function generate_series"),
        ("SELECT pg_catalog.\"pg_sleep\"(1)", "function pg_sleep"),
        ("SELECT concat('a', 'b', 'c')", "function concat"),
        ("SELECT '{}'::jsonb", "type \"jsonb\""),
        ("SELECT E'a'", "E'...'"),
        ("SELECT $$a$$", "syntax error"),
        ("SELECT 1; SELECT 2", "multiple commands"),
    ])
    .await;
}

#[tokio::test]
async fn a_refusal_says_whose_it_is_and_where() {
    let w = Warehouse::with(TABLES).await;
    w.refuses(&[
        ("SELECT 'é',\n  nope FROM s.t", "does not exist. Redshift would refuse this too\n  Position: 15"),
        ("SELECT st_x(id) FROM s.t", "Only the stand-in lacks it; Redshift may well run it\n  Position: 8"),
        ("SELECT 1 FROM s.t, s.nope", "relation \"s.nope\" does not exist\n  Position: 20"),
        ("CREATE VIEW s.v AS SELECT id AS tag FROM s.t WITH NO SCHEMA BINDING", "Position: 33"),
        ("SELECT id + name FROM s.t", "Only the stand-in"),
        ("SELECT regexp_substr(name, '(.*?)-(.*)') FROM s.t", "Only the stand-in"),
    ])
    .await;
}

#[tokio::test]
async fn a_table_from_a_query_has_redshifts_types() {
    let w = Warehouse::with(TABLES).await;
    let items = "price * n AS a, price / 3 AS b, name || 'xy' AS c, avg(price) OVER () AS d, 'abc' AS e, array(n) AS f";
    w.run(&[&format!("CREATE TABLE s.made AS SELECT {items} FROM s.t")]).await;
    assert_eq!(
        w.rows("SELECT data_type FROM svv_redshift_columns WHERE table_name = 'made' ORDER BY ordinal_position").await,
        "numeric(17,2); numeric(17,13); character varying(12); numeric(38,2); character varying(3); super"
    );
}

#[tokio::test]
async fn long_and_deep_sql_neither_overflows_nor_explodes() {
    let w = Warehouse::with(TABLES).await;
    let nest = |open: &str, close: &str, depth| format!("{}n{}", open.repeat(depth), close.repeat(depth));
    assert_eq!(w.rows(&format!("SELECT 0{} FROM s.u", " + 1".repeat(1600))).await, "1600; 1600");
    assert_eq!(w.rows(&format!("SELECT count(*) FROM ({}SELECT 1)", "SELECT 1 UNION ALL ".repeat(999))).await, "1000");
    assert_eq!(w.rows(&format!("{}SELECT 1{}", "SELECT * FROM (".repeat(99), ")".repeat(99))).await, "1");
    assert_eq!(w.rows(&format!("SELECT max({}) FROM s.t", nest("CASE WHEN true THEN ", " END", 210))).await, "2");
    assert_eq!(w.rows(&format!("{}SELECT 1{}", "SELECT (".repeat(99), ")".repeat(99))).await, "1");
    let doubling: String = (0..60).map(|at| format!(", a{at} + a{at} AS a{}", at + 1)).collect();
    w.refuses(&[
        (&format!("SELECT n AS a0{doubling} FROM s.t"), "of this size"),
        (&format!("SELECT {} FROM s.t", nest("nullif(", ", 1)", 90)), "of this size"),
        (&format!("SELECT {} FROM s.t", nest("NOT ", "", 10_000)), "nesting"),
        (&format!("SELECT n{} FROM s.t", "::int".repeat(10_000)), "nesting"),
    ])
    .await;
}

#[tokio::test]
async fn malformed_and_deeply_nested_sql_fails_cleanly() {
    let w = Warehouse::with(TABLES).await;
    let nested = |depth| format!("SELECT {}1{}", "abs(".repeat(depth), ")".repeat(depth));
    assert_eq!(w.rows(&nested(100)).await, "1");
    w.refuses(&[(&nested(10_000), "nesting"), ("-- nothing", "syntax error"), ("SELECT '\0'", "0x00")]).await;
    let sql = r#"CREATE TABLE s."表" (a VARCHAR(3) DEFAULT '\101''é' /* é */, b DECIMAL(4,1) DEFAULT .5e+1)"#;
    for (end, _) in sql.char_indices().skip(1) {
        w.refuses(&[(&sql[..end], "ERROR: ")]).await;
    }
}

#[tokio::test]
async fn the_functions_that_verify_needs_have_redshift_values() {
    let w = Warehouse::with(TABLES).await;
    let cases = [
        (
            "strtol(substring(md5('a'), 1, 8), 16), strtol(' -0xF', 16), strtol('', 2), strtol('z', 36)",
            "214005177|-15|0|35",
        ),
        ("strtol('7fffffffffffffff', 16), strtol(NULL, 16)", "9223372036854775807|NULL"),
        ("mod(id, 2), abs(-price), floor(price), sign(-price), least(n, NULL) FROM s.t WHERE id = 3", "1|1.01|1|-1|2"),
        ("ln(1), ln(1.0), power(2, 10), power(2.0, n) FROM s.t WHERE id = 3", "0.0|0.0|1024.0|4.0"),
        ("to_hex(substring(from_hex('00ff10'), 2, 1)), octet_length(from_hex('00ff'))", "ff|2"),
        ("to_char(DATE '2024-01-02', 'YYYY-MM-DD HH24:MI:SS.US')", "2024-01-02 00:00:00.000000"),
        (
            "to_char('2024-01-02 03:04:05.06+09'::timestamptz AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.US')",
            "2024-01-01 18:04:05.060000",
        ),
        (
            "datediff(day, DATE '1970-01-01', DATE '1969-12-30'), datediff(microsecond, TIME '00:00:00', TIME '00:00:01.5')",
            "-2|1500000",
        ),
        ("cast(price AS VARCHAR(9)), cast(id AS VARCHAR(9)) FROM s.t WHERE id = 1", "1.00|1"),
        ("cast(DATE '2024-01-02' AS VARCHAR(10)), cast(TIME '01:02:03.5' AS VARCHAR(15))", "2024-01-02|01:02:03.5"),
        ("f = 'NaN', f IN ('Infinity', '-Infinity') FROM (SELECT 'NaN'::float8 AS f) AS x", "true|false"),
        ("sum(id) OVER (PARTITION BY n), row_number() OVER (ORDER BY id) FROM s.t ORDER BY id", "1|1; 5|2; 5|3"),
        ("CURRENT_USER", "nightshift"),
    ];
    check_selects(&w, &cases).await;
    let nested = "WITH a AS (SELECT 1 AS n) SELECT * FROM (WITH b AS (SELECT n FROM a) SELECT n FROM b) AS x LIMIT 5";
    assert_eq!(w.rows(nested).await, "1");
    w.refuses(&[
        ("SELECT strtol('8000000000000000', 16)", "out of range"),
        ("SELECT ln(price) FROM s.t", "LN of a DECIMAL"),
        ("SELECT strtol('12', 2)", "not valid"),
        ("SELECT datediff(day, TIME '00:00', TIME '01:00')", "Invalid datetime part"),
        ("SET extra_float_digits TO 3", "valid range"),
    ])
    .await;
}
