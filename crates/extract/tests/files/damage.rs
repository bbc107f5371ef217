//! Files of every format, damaged at random. Each has to load or to be refused as a fault of the data, in good time.

use std::time::{Duration, Instant};

use fastrand::Rng;
use nightshift_core::failure::Kind;
use parquet::basic::Compression;

use crate::harness::Table;
use crate::packing::{bzip2, zstd};
use crate::parquet_files::{NESTED, NESTED_ENTRIES, parquet};
use crate::workbooks::workbook;

const COLUMNS: &str = "columns: {a: 'decimal(9,2)', b: timestamptz, c: {from: 'c.d[0]', optional: true}}";
const SETTINGS: [&str; 6] = [
    "bad_rows: skip_row",
    "bad_values: [round, truncate, set_null], currency: $, unix_time: millis",
    "escape: backslash, comment: '#', ragged_rows: true, bad_rows: skip_row",
    "quote: none, footer_lines: 1, header_line: 0",
    "records: c.d, bad_rows: skip_file",
    "encoding: shift_jis, date_order: dmy, bad_rows: skip_row",
];
const PIECES: [&str; 22] = [
    "\"",
    "\\",
    ",",
    "\t",
    "\n",
    "\r",
    "{",
    "}",
    "[",
    "]",
    ":",
    "#",
    "NaN",
    "-Infinity",
    "\u{feff}",
    "注",
    "9999999999",
    ".",
    "e",
    "-",
    "null",
    "Total",
];

fn damage(file: &mut Vec<u8>, random: &mut Rng) {
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..file.len());
        match random.u8(..5) {
            0 => file[at] = random.u8(..),
            1 => file[at] ^= 1 << random.u8(..8),
            2 => drop(file.drain(at.max(1)..file.len().min(at + random.usize(1..9)))),
            _ => drop(file.splice(at..at, random.choice(PIECES).unwrap().bytes())),
        }
    }
}

fn rounds() -> u64 {
    std::env::var("NIGHTSHIFT_DAMAGED_FILES").map_or(500, |rounds| rounds.parse().unwrap())
}

/// Returns whether it loaded.
fn loads(table: &Table, seed: u64) -> bool {
    let (started, outcome) = (Instant::now(), table.load());
    // A reader that panics is taken for a read that was cut short, which is transient.
    if let Err(failure) = &outcome {
        assert!(matches!(failure.kind, Kind::Data | Kind::Project), "seed {seed}: {failure}");
    }
    assert!(started.elapsed() < Duration::from_mins(1), "seed {seed} all but hangs");
    outcome.is_ok()
}

fn each_loads_or_is_refused(key: &str, samples: &[Vec<u8>]) {
    let tables: Vec<_> = SETTINGS
        .iter()
        .flat_map(|more| [COLUMNS, "columns: all"].map(|columns| Table::new(&format!("{columns}, {more}"))))
        .collect();
    let loaded = (0..rounds()).filter(|&seed| {
        let mut random = Rng::with_seed(seed);
        let mut file = random.choice(samples).unwrap().clone();
        damage(&mut file, &mut random);
        let mut table = random.choice(&tables).unwrap().file(key, &file);
        table.split_bytes = random.u64(10..1000);
        loads(&table, seed)
    });
    let loaded = loaded.count() as u64;
    assert!(loaded > rounds() / 50 && loaded < rounds(), "{loaded} of {} loaded", rounds());
}

#[test]
fn delimited_text() {
    let csv = "Title\na,b,c\n\"1.234,5\",2026-12-01T10:00:00.123456789+09:00,\"x\\n\"\n($5),1796119200123,\\N\n";
    let long = format!("a,b,c\r\n{}", "1.5,2026-12-01 10:00,\"two\nlines, \"\"quoted\"\"\"\r\n".repeat(30));
    let samples = [csv.into(), csv.replace(',', "\t").into(), long.into(), zstd(csv.as_bytes()), bzip2(csv.as_bytes())];
    each_loads_or_is_refused("a.csv", &samples);
}

#[test]
fn json() {
    let json = r#"{"a": 1.5e1, "b": "25 Dec 2026 10:05 PM", "c": {"d": [{"a": NaN, "b": "\u6ce8"}]}}"#;
    let samples = [format!("{json}\n{json}{json}"), format!("[\n{json},\n{json}]"), format!("{json}\n").repeat(20)];
    each_loads_or_is_refused("a.json", &samples.map(Vec::from));
}

#[test]
fn parquet_files() {
    let typed = "optional binary a (DECIMAL(9,2)); optional int96 b;";
    let samples = [
        parquet(NESTED, &[&NESTED_ENTRIES], Compression::UNCOMPRESSED),
        parquet(typed, &[&["0xff85 _", "2440588:5 _"], &["0x01", "_"]], Compression::SNAPPY),
    ];
    each_loads_or_is_refused("a.parquet", &samples);
}

#[test]
fn workbooks() {
    each_loads_or_is_refused("a.xlsx", &[workbook(&[("Data", &["'a|'b", "1.5|3@46381.5"])])]);
}

#[test]
fn numbers_and_times() {
    let values = [
        "-1.234.567,50",
        "($1,234.5)",
        "1.2e-3",
        "99999999999999999999999999999999999999.5",
        "1796119200123",
        "2026-12-01T10:00:00.123456789+09:00",
        "9999-12-31 23:59:59.9999999Z",
        "25/Dec/2026:10:00:00 +0900",
        "Fri, Dec 25, 2026 10:05 PM",
        "2026年12月25日 22時5分",
        "03.04.26",
        r#"{"a": [-0.10, 1e400, 12345678901234567890123456789012345678901e-3], "b": {"\ud83d\ude00": "x", "a": null}}"#,
        "[0e-9999999999999999999, 1.5E+37]",
    ];
    let types = [
        "smallint",
        "bigint",
        "decimal(38,0)",
        "decimal(9,2)",
        "double precision",
        "date",
        "time",
        "timestamp",
        "timestamptz",
        "super",
    ];
    let columns = types.iter().enumerate().map(|(at, kind)| format!("c{at}: '{kind}'")).collect::<Vec<_>>().join(", ");
    let tables =
        ["date_order: dmy, decimal_mark: ','", "date_order: mdy, decimal_mark: '.', currency: $, unix_time: millis"]
            .map(|more| {
                let layout =
                    "header_line: 0, footer_lines: 0, quote: none, escape: none, delimiter: '|', encoding: utf-8";
                Table::new(&format!(
                    "columns: {{{columns}}}, bad_values: [round, set_null], bad_rows: skip_row, {layout}, {more}"
                ))
            });
    for seed in 0..rounds() {
        let mut random = Rng::with_seed(seed);
        let line = |_| {
            let mut value = Vec::from(random.choice(values).unwrap());
            damage(&mut value, &mut random);
            value.retain(|byte| !b"\r\n|".contains(byte));
            [vec![value; types.len()].join(&b'|'), vec![b'\n']].concat()
        };
        let file: Vec<_> = b"1|1|1|1|1|||||\n".iter().copied().chain((0..10).flat_map(line)).collect();
        assert!(loads(&tables[usize::from(random.bool())].file("a.csv", file), seed), "seed {seed} was refused");
    }
}
