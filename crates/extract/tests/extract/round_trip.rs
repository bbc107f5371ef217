//! Generated values of each type go into a real server and come out of the CSV unchanged.

use std::fmt::Debug;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use nightshift_core::csv::{EMPTY_BYTES, NULL_MARKER};
use proptest::collection::vec;
use proptest::num;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use crate::harness::Db;

const CASES: usize = 300;

on_every_engine!(numbers_come_back_unchanged, times_come_back_unchanged, text_and_bytes_come_back_unchanged);

async fn check<T: Debug + PartialEq>(
    db: &mut Db,
    native: &str,
    strategy: impl Strategy<Value = T>,
    literal: impl Fn(&T) -> String,
    parse: impl Fn(&str) -> T,
) {
    let values = vec(proptest::option::weighted(0.95, strategy), CASES);
    let values = values.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    let rows = values
        .iter()
        .enumerate()
        .map(|(id, value)| format!("({id}, {})", value.as_ref().map_or("NULL".into(), &literal)));
    let rows = rows.collect::<Vec<_>>().join(", ");
    db.run(&format!(
        "DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v {native}); INSERT INTO t VALUES {rows}"
    ))
    .await;
    let output = db.table("chunk_rows: 64").run().await;
    assert_eq!(output.rows.len(), CASES);
    for (value, field) in values.iter().zip(output.column(1)) {
        assert_eq!(*value, (field != NULL_MARKER).then(|| parse(field)), "{native}");
    }
}

async fn numbers_come_back_unchanged(mut db: Db) {
    let db = &mut db;
    check(db, "smallint", any::<i16>(), i16::to_string, |field| field.parse().unwrap()).await;
    check(db, "int", any::<i32>(), i32::to_string, |field| field.parse().unwrap()).await;
    check(db, "bigint", any::<i64>(), i64::to_string, |field| field.parse().unwrap()).await;
    let singles = num::f32::POSITIVE | num::f32::NEGATIVE | num::f32::NORMAL;
    check(db, "float4", singles, |value| format!("{:e}", f64::from(*value)), |field| field.parse().unwrap()).await;
    let doubles = num::f64::POSITIVE | num::f64::NEGATIVE | num::f64::NORMAL;
    check(db, "float8", doubles, |value| format!("{value:e}"), |field| field.parse().unwrap()).await;
    check(db, "decimal(38,9)", r"(-?[1-9][0-9]{0,28}|0)\.[0-9]{9}", String::clone, |field| field.to_owned()).await;
}

async fn times_come_back_unchanged(mut db: Db) {
    let instants = |seconds: std::ops::Range<i64>| {
        (seconds.start * 1_000_000..seconds.end * 1_000_000)
            .prop_map(|micros| Timestamp::from_microsecond(micros).unwrap())
    };
    let civil = || instants(-30_610_224_000..253_402_000_000).prop_map(|instant| TimeZone::UTC.to_datetime(instant));
    check(&mut db, "civil", civil(), |value: &DateTime| format!("'{value}'"), |field| field.parse().unwrap()).await;
    let dates = civil().prop_map(|value| value.date());
    check(&mut db, "date", dates, |value: &Date| format!("'{value}'"), |field| field.parse().unwrap()).await;
    let in_tokyo = |value: &Timestamp| format!("'{}'", jiff::tz::offset(9).to_datetime(*value));
    check(&mut db, "instant", instants(1..i32::MAX.into()), in_tokyo, |field| field.parse().unwrap()).await;
}

async fn text_and_bytes_come_back_unchanged(mut db: Db) {
    let (text, bytes) = db.pick(("convert_from('\\x@', 'UTF8')", "'\\x@'"), ("x'@'", "x'@'"));
    let unescape =
        |field: &str| if field.starts_with(NULL_MARKER) { field[..field.len() - 1].into() } else { field.into() };
    let texts = r#"(__NULL__)?([\\",.N!\x01-\x20]|[^\x00]){0,12}"#;
    check(&mut db, "text", texts, |value| text.replace('@', &hex::encode(value)), unescape).await;
    let decode = |field: &str| if field == EMPTY_BYTES { Vec::new() } else { hex::decode(field).unwrap() };
    check(&mut db, "bytes", vec(any::<u8>(), 0..300), |value| bytes.replace('@', &hex::encode(value)), decode).await;
}
