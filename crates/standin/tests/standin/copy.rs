//! COPY from S3.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::harness::{ROLE, Warehouse, assert_fails, query};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn copy(target: &str, key: &str, options: &str) -> String {
    format!("COPY {target} FROM 's3://b/{key}' IAM_ROLE '{ROLE}' FORMAT AS CSV {options}")
}

fn manifest(entries: &[(&str, bool)]) -> String {
    let entry = |(key, mandatory): &(&str, bool)| json!({ "url": format!("s3://b/{key}"), "mandatory": mandatory });
    json!({ "entries": entries.iter().map(entry).collect::<Vec<_>>() }).to_string()
}

#[tokio::test]
async fn every_type_loads_in_the_batch_that_creates_the_table() {
    let w = Warehouse::with(&[]).await;
    w.put("a.csv.gz", gzip(
        "id,名前,n,f,b,v,d,t,ts,tz\n\
         1,\"a,\"\"b\"\"\n\\\t\",1.999,NaN,true,00ff,2022-02-15,09:34:33,2022-02-15 09:34:33.123456,2022-02-15 09:34:33.123+09\n\
         2,,,,,,,,,\n\
         3,\"__NULL__\",-1.999,-Infinity,__NULL__,,,,,\r\n",
    ));
    w.put("m", manifest(&[("a.csv.gz", true)]));
    let options = "MANIFEST GZIP IGNOREHEADER 1 NULL AS '__NULL__' COMPUPDATE OFF STATUPDATE OFF";
    let ended = w
        .run(&[
            r#"CREATE TABLE "s"."t" ("id" BIGINT NOT NULL, "名前" VARCHAR(20) ENCODE zstd, n DECIMAL(5,2),
           f DOUBLE PRECISION, b BOOLEAN, v VARBYTE(2), d DATE, t TIME, ts TIMESTAMP, tz TIMESTAMPTZ,
           PRIMARY KEY ("id")) BACKUP NO DISTSTYLE KEY DISTKEY ("id") COMPOUND SORTKEY (d, "id")"#,
            &copy(r#"s.t (id, "名前", n, f, b, v, d, t, ts, tz)"#, "m", options),
            "SELECT pg_last_copy_count()",
        ])
        .await;
    assert_eq!(ended["SubStatements"][1]["ResultRows"], 0);
    assert_eq!(w.result(&ended["SubStatements"][2]).await, "3");
    assert_eq!(w.rows("SELECT pg_last_copy_count()").await, "0");
    assert_eq!(
        w.rows("SELECT * FROM s.t ORDER BY id").await,
        "1|a,\"b\"\n\\\t|1.99|NaN|true|AP8=|2022-02-15|09:34:33|2022-02-15 09:34:33.123456|2022-02-15 00:34:33.123+00; \
         2||NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL; \
         3|NULL|-1.99|-Infinity|NULL|NULL|NULL|NULL|NULL|NULL"
    );
}

#[tokio::test]
async fn a_manifest_loads_each_entry_and_misses_only_optional_files() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT)"]).await;
    w.put("one", "1\n");
    w.put("twice", manifest(&[("one", true), ("gone", false), ("one", true)]));
    w.put("broken", manifest(&[("one", true), ("gone", true)]));
    w.run(&[&copy("s.t", "twice", "MANIFEST")]).await;
    w.refuses(&[
        (&copy("s.t", "broken", "MANIFEST"), "Mandatory url is not present"),
        (&copy("s.t", "gone", "MANIFEST"), "Problem reading manifest file"),
        (&copy("s.t", "one", "MANIFEST"), "not in correct json format"),
        (&copy("s.t", "one", "GZIP"), "sys_load_error_detail"),
        (&copy("s.t", "one", "ESCAPE"), "not compatible"),
        (&copy("s.t", "one", "MAXERROR 5"), "not supported by the Redshift stand-in"),
        (&copy("s.t (b)", "one", ""), "column \"b\" of relation \"t\" does not exist"),
        ("COPY s.t FROM 's3://b/one' IAM_ROLE default CSV", "Access Denied"),
    ])
    .await;
    assert_eq!(w.rows("SELECT a FROM s.t").await, "1; 1");
}

#[tokio::test]
async fn a_path_is_a_prefix_and_a_blank_line_is_a_row() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a VARCHAR(5))"]).await;
    w.put("t", "a\nnew\n\n");
    w.put("t_old", "a\nold");
    w.run(&[&copy("s.t", "t", "IGNOREHEADER 1")]).await;
    assert_eq!(w.rows("SELECT a FROM s.t ORDER BY a").await, "; new; old");
    w.refuses(&[(&copy("s.t", "u", ""), "prefix 'u' does not exist")]).await;
}

#[tokio::test]
async fn a_bad_value_fails_the_load_and_is_located_without_being_quoted() {
    let w = Warehouse::with(&[]).await;
    let cases: &[(&str, &[u8], &str)] = &[
        ("VARCHAR(5)", "秘密".as_bytes(), "exceeds DDL length"),
        ("VARCHAR(5)", b"a\xff", "UTF8"),
        ("VARCHAR(5)", b"a\0b", "null byte"),
        ("VARCHAR(5)", b"a,b", "Extra column"),
        ("VARCHAR(5)", b"\"a\"b", "quote formatting"),
        ("CHAR(5)", "é".as_bytes(), "Multibyte"),
        ("DATE", b"infinity", "Date Format"),
        ("DATE", b"2023-02-30", "Invalid date"),
        ("TIMESTAMPTZ", b"-infinity", "timestamp format"),
        ("DECIMAL(4,2)", b"NaN", "Invalid digit"),
        ("DECIMAL(4,2)", b"123.4", "Overflow"),
        ("SMALLINT", b"70000", "Overflow"),
        ("INT NOT NULL", b"\\N", "not-null"),
        ("BOOLEAN", b"on", "boolean"),
        ("VARBYTE(4)", b"\\x00", "hexadecimal"),
        ("VARBYTE(1)", b"0000", "exceeds DDL length"),
    ];
    w.put("f1", "");
    for (data_type, value, message) in cases {
        w.put("f2", [b"header\n", *value].concat());
        let create = format!("CREATE TABLE s.t (c {data_type})");
        let ended = w.batch(&[&create, &copy("s.t", "f", "IGNOREHEADER 1")]).await;
        assert_fails(&ended, "Load into table 't' failed");
        let step = &ended["SubStatements"][1];
        assert!(step["Error"].as_str().unwrap().ends_with("system table for details."));
        let detail = w.rows(&format!(
            "SELECT file_name, line_number, column_name, error_message FROM sys_load_error_detail WHERE query_id = {}",
            step["RedshiftQueryId"]
        )).await;
        assert!(detail.starts_with("s3://b/f2|2|c|") && detail.contains(message), "{data_type}: {detail}");
        assert!(!detail.contains(&*String::from_utf8_lossy(value)), "{data_type}: {detail}");
    }
}

#[tokio::test]
async fn a_large_load_is_atomic_across_files() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a INT, b VARCHAR(40), c DECIMAL(9,2), d TIMESTAMP)"]).await;
    let rows: String = (0..10_000).map(|n| format!("{n},some words in a row,{n}.50,2024-01-02 03:04:05\n")).collect();
    let file = gzip(&rows);
    (0..10).for_each(|n| w.put(&format!("part{n}"), file.clone()));
    let load = copy("s.t", "part", "GZIP");
    w.run(&[&load]).await;
    w.put("part5", gzip("1,,,\n9999999999,,,\n"));
    assert_fails(&w.execute(&load).await, "sys_load_error_detail");
    assert_eq!(query(&w.direct, "SELECT count(*) FROM s.t").await, "100000");
    assert_eq!(w.rows("SELECT file_name, line_number FROM sys_load_error_detail").await, "s3://b/part5|2");
}
