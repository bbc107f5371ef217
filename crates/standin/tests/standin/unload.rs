//! UNLOAD to S3.

use std::io::Read;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::{Value, json};

use crate::harness::{ROLE, Warehouse, assert_fails, query};

const TABLE: &[&str] = &[
    "CREATE TABLE s.t (id INT, name VARCHAR(9), ok BOOL, price DECIMAL(6,2), day DATE, at TIMESTAMPTZ, bytes VARBYTE(4))",
    "INSERT INTO s.t VALUES (1, 'a,\"b\"\n', true, -1.5, '1969-12-31', '2024-01-02 12:00:00.25+09', from_hex('00ff')), \
     (2, '', NULL, NULL, NULL, NULL, NULL)",
];
const NO_BYTES: &str = "SELECT id, name, ok, price, day, at FROM s.t ORDER BY id";

fn unload(select: &str, prefix: &str, options: &str) -> String {
    format!("UNLOAD ('{}') TO 's3://b/{prefix}' IAM_ROLE '{ROLE}' {options}", select.replace('\'', "''"))
}

fn names(w: &Warehouse, prefix: &str) -> String {
    w.objects(prefix).into_keys().collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn csv_spells_values_and_the_verbose_manifest_counts_headers() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[&unload("SELECT * FROM s.t ORDER BY id", "c/", "FORMAT AS CSV HEADER NULL AS 'nil' MANIFEST VERBOSE")])
        .await;
    let files = w.objects("c/");
    let header = "id,name,ok,price,day,at,bytes\n";
    assert_eq!(
        files["0000_part_00"],
        format!("{header}1,\"a,\"\"b\"\"\n\",t,-1.50,1969-12-31,2024-01-02 03:00:00.25+00,00ff\n")
    );
    assert_eq!(files["0001_part_00"], format!("{header}2,,nil,nil,nil,nil,nil\n"));
    let manifest: Value = serde_json::from_slice(&files["manifest"]).unwrap();
    assert_eq!(
        manifest["entries"][1],
        json!({ "url": "s3://b/c/0001_part_00", "meta": { "content_length": 53, "record_count": 2 } })
    );
    assert_eq!(manifest["meta"]["record_count"], 4);
    assert_eq!(manifest["schema"]["elements"][3]["type"], json!({ "base": "numeric", "precision": 6, "scale": 2 }));
}

#[tokio::test]
async fn a_batch_reads_back_its_own_unload_and_the_files_outlive_a_rollback() {
    let w = Warehouse::with(TABLE).await;
    let ended = w
        .batch(&[
            "CREATE TEMP TABLE mine AS SELECT * FROM s.t",
            "INSERT INTO mine (id) VALUES (3)",
            &unload("SELECT * FROM mine", "r/", r"CSV HEADER GZIP NULL AS '\\N' MANIFEST VERBOSE"),
            "CREATE TEMP TABLE back (LIKE mine)",
            &format!("COPY back FROM 's3://b/r/manifest' IAM_ROLE '{ROLE}' CSV GZIP IGNOREHEADER 1 MANIFEST"),
            "SELECT count(*), pg_last_unload_count() FROM (SELECT * FROM mine INTERSECT SELECT * FROM back)",
            "SELECT 1 / 0",
        ])
        .await;
    assert_fails(&ended, "Query #7");
    assert_eq!(w.result(&ended["SubStatements"][5]).await, "3|3");
    assert_eq!(names(&w, "r/"), "0000_part_00.gz 0001_part_00.gz manifest");
}

#[tokio::test]
async fn json_has_an_object_a_line() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[&unload(NO_BYTES, "j/", "JSON GZIP PARALLEL OFF EXTENSION 'json.gz'")]).await;
    let mut text = String::new();
    flate2::read::GzDecoder::new(&w.objects("j/")["000.json.gz"][..]).read_to_string(&mut text).unwrap();
    let lines = [
        r#"{"id":1,"name":"a,\"b\"\n","ok":"t","price":-1.50,"day":"1969-12-31","at":"2024-01-02 03:00:00.25+00"}"#,
        r#"{"id":2,"name":"","ok":null,"price":null,"day":null,"at":null}"#,
    ];
    assert_eq!(text.lines().collect::<Vec<_>>(), lines);
}

#[tokio::test]
async fn parquet_is_typed() {
    use parquet::record::Field;
    let w = Warehouse::with(TABLE).await;
    let select =
        NO_BYTES.replace(" FROM", ", price * price AS square, 0.1::float8 + 0.2 AS f, id::smallint AS small FROM");
    w.run(&[&unload(&select, "p/", "FORMAT AS PARQUET PARALLEL OFF")]).await;
    let reader = SerializedFileReader::new(w.objects("p/")["000.parquet"].clone()).unwrap();
    let rows: Vec<Vec<_>> = (reader.get_row_iter(None).unwrap())
        .map(|row| row.unwrap().into_columns().into_iter().map(|(_, field)| field).collect())
        .collect();
    assert_eq!(rows[0][..3], [Field::Int(1), Field::Str("a,\"b\"\n".into()), Field::Bool(true)]);
    assert_eq!([rows[0][3].to_string(), rows[0][6].to_string()], ["-1.50", "2.2500"]);
    assert_eq!(rows[0][4..6], [Field::Date(-1), Field::TimestampMicros(1_704_164_400_250_000)]);
    assert_eq!(rows[0][7..], [Field::Double(0.1 + 0.2), Field::Short(1)]);
    assert!(rows[1][2..7].iter().all(|field| *field == Field::Null));
}

#[tokio::test]
async fn only_csv_leaves_files_without_rows() {
    let w = Warehouse::with(&[]).await;
    for (prefix, options, expected) in
        [("c/", "CSV HEADER", "0000_part_00 0001_part_00 manifest"), ("j/", "JSON", ""), ("p/", "PARQUET", "manifest")]
    {
        w.run(&[&unload("SELECT 1 AS a WHERE false", prefix, &format!("{options} MANIFEST"))]).await;
        assert_eq!(names(&w, prefix), expected);
    }
    assert_eq!(w.objects("c/")["0001_part_00"], "a\n");
}

#[tokio::test]
async fn files_end_at_maxfilesize() {
    let w = Warehouse::with(&["CREATE TABLE s.t (a VARCHAR(65535))"]).await;
    query(&w.direct, "INSERT INTO s.t SELECT repeat(md5(n::text), 2000) FROM generate_series(1, 100) AS n").await;
    for (prefix, format, expected) in [("c/", "CSV", "000 001"), ("p/", "PARQUET", "000.parquet 001.parquet")] {
        w.run(&[&unload("SELECT * FROM s.t", prefix, &format!("{format} PARALLEL OFF MAXFILESIZE 5 MB"))]).await;
        assert_eq!(names(&w, prefix), expected);
    }
    let sizes: Vec<_> = w.objects("c/").values().map(|body| body.len()).collect();
    assert_eq!(sizes, [81 * 64_001, 19 * 64_001]);
    let count = |body| SerializedFileReader::new(body).unwrap().get_row_iter(None).unwrap().count();
    assert_eq!(w.objects("p/").into_values().map(count).sum::<usize>(), 100);
}

#[tokio::test]
async fn floats_are_rounded_unless_the_request_asks_for_more_digits() {
    let w = Warehouse::with(&[]).await;
    let sql = unload("SELECT 0.1::float8 + 0.2", "f/", "CSV PARALLEL OFF ALLOWOVERWRITE");
    w.run(&["SET extra_float_digits TO 2", &sql]).await;
    assert_eq!(w.objects("f/")["000"], "0.30000000000000004\n");
    w.run(&[&sql]).await;
    assert_eq!(w.objects("f/")["000"], "0.3\n");
}

#[tokio::test]
async fn unloads_that_redshift_would_refuse_fail() {
    let w = Warehouse::with(TABLE).await;
    w.run(&[&unload("SELECT * FROM (SELECT * FROM s.t LIMIT 1)", "taken/", "CSV")]).await;
    w.refuses(&[
        (&unload(NO_BYTES, "taken/", "CSV"), "is not empty"),
        (&unload("SELECT * FROM s.t LIMIT 1", "x/", "CSV"), "Limit clause"),
        (&unload("DELETE FROM s.t", "x/", "CSV"), "SELECT query"),
        (&unload("SELECT DISTINCT ON (id) id FROM s.t", "x/", "CSV"), "DISTINCT ON"),
        (&unload("SELECT bytes FROM s.t", "x/", "JSON"), "VARBYTE"),
        (&unload("SELECT bytes FROM s.t", "x/", "PARQUET"), "VARBYTE"),
        (&unload("SELECT id, id FROM s.t", "x/", "JSON"), "Duplicate column"),
        (&unload(NO_BYTES, "x/", "PARQUET HEADER"), "HEADER is not"),
        (&unload(NO_BYTES, "x/", "PARQUET GZIP"), "GZIP is not"),
        (&unload(NO_BYTES, "x/", "PARQUET NULL AS ''"), "NULL is not"),
        (&unload(NO_BYTES, "x/", "JSON HEADER"), "HEADER is not"),
        (&unload(NO_BYTES, "x/", "CSV JSON"), "conflicting"),
        (&unload(NO_BYTES, "x/", "CSV MAXFILESIZE 4 MB"), "between 5 MB"),
        (&unload(NO_BYTES, "x/", "CSV MAXFILESIZE 6.3 GB"), "between 5 MB"),
        (&unload(NO_BYTES, "x/", "CSV CLEANPATH"), "stand-in"),
        (&unload(NO_BYTES, "x/", "CSV").replace("role/copy", "role/other"), "Access Denied"),
    ])
    .await;
    assert_eq!(names(&w, "x/"), "");
}
