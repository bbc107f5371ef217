//! COPY and UNLOAD of the standard CSV, and the checksums of its values.

use std::collections::{BTreeMap, BTreeSet};

use nightshift_core::csv::{EMPTY_BYTES, NULL_MARKER};
use nightshift_core::cursor::CursorValue;
use nightshift_core::load::staging;
use nightshift_core::name::{Ident, listed};
use nightshift_core::retention::upkeep;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::{Column, SourceColumn};
use nightshift_core::spec::derived::ExportFormat;
use nightshift_core::spec::layout::Layout;
use nightshift_core::spec::load::Relation;
use nightshift_core::sql::copy::Files;
use nightshift_core::sql::drop_table;
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::sql::unload::Unload;
use nightshift_core::state::archive::Cutoff;
use nightshift_core::state::ledger::{self, Commit, Figure, Verdict};
use nightshift_core::types::ColumnType;
use nightshift_core::verify::digest::Digester;
use nightshift_core::verify::{Ranging, Verification};

use super::probe::{Bench, Probe, same};

const ID: &str = "id";
const BENT: &str = "loads of such values fail, or store them changed";

/// A column of values, each as the CSV has it without quotes.
struct Sample {
    name: &'static str,
    column_type: ColumnType,
    fields: &'static [&'static str],
}

const TEXT: Sample = Sample {
    name: "texts",
    column_type: ColumnType::Varchar(16),
    fields: &[NULL_MARKER, "", " ", "\\N", "__NULL__!", "a,\"b\"\r\n\\", "🦀"],
};
const SAMPLES: [Sample; 10] = [
    TEXT,
    Sample { name: "bytes", column_type: ColumnType::Varbyte(4), fields: &[NULL_MARKER, EMPTY_BYTES, "00ff"] },
    Sample {
        name: "doubles",
        column_type: ColumnType::Double,
        fields: &["NaN", "Infinity", "-Infinity", "0.30000000000000004", "1e-300", "-1024"],
    },
    Sample { name: "reals", column_type: ColumnType::Real, fields: &["0.1", "16777215", "1.00000012"] },
    Sample {
        name: "decimals",
        column_type: ColumnType::Decimal { precision: 38, scale: 10 },
        fields: &["0.5", "-9999999999999999999999999999.0000000001", "100"],
    },
    Sample { name: "truths", column_type: ColumnType::Boolean, fields: &["true", "false"] },
    Sample { name: "days", column_type: ColumnType::Date, fields: &["0001-01-01", "9999-12-31"] },
    Sample { name: "clocks", column_type: ColumnType::Time, fields: &["00:00:00.000001", "23:59:59.5"] },
    Sample { name: "instants", column_type: ColumnType::Timestamptz, fields: &["2024-03-10 02:30:00.123456+00"] },
    Sample {
        name: "nested",
        column_type: ColumnType::Super,
        fields: &[
            NULL_MARKER,
            r#"{"b":[1.10,null,"x "],"a":{}}"#,
            r#""é\n\u0001""#,
            "-12345678901234567890.123456789012345678",
            "1.25e-45",
        ],
    },
];
const CLAIMS: [&str; 10] = [
    "COPY tells NULL from every text, and keeps quotes and line breaks",
    "COPY reads binary values as hex, empty ones too",
    "COPY reads NaN, the infinities and all digits of a DOUBLE",
    "COPY reads all digits of a REAL",
    "COPY reads 38 digits",
    "COPY reads booleans",
    "COPY reads the years 1 to 9999",
    "COPY reads times to the microsecond",
    "COPY reads instants to the microsecond",
    "COPY reads JSON as SUPER, with its order and its digits",
];

impl Sample {
    fn shape(&self) -> Shape {
        let column = |(name, column_type): (&'static str, ColumnType)| {
            Column::kept(Ident::fixed(name), SourceColumn::new(name, column_type))
        };
        Shape {
            covered: None,
            unreviewed: Vec::new(),
            subjects: Default::default(),
            relation: Relation { schema: None, name: self.name.into() },
            is_view: false,
            columns: [(ID, ColumnType::Integer), ("v", self.column_type)].map(column).into(),
            key: vec![0],
            cursor: Vec::new(),
            order: Vec::new(),
            layout: Layout::default(),
        }
    }

    fn csv(&self) -> String {
        let quote = |field: &str| match field.contains([',', '"']) || field.is_empty() {
            true => format!("\"{}\"", field.replace('"', "\"\"")),
            false => field.to_owned(),
        };
        self.fields
            .iter()
            .enumerate()
            .fold(format!("{ID},v\n"), |text, (id, field)| format!("{text}{id},{}\n", quote(field)))
    }

    /// A value that COPY has bent has another checksum than the file's, and so does one that `verify` would misjudge.
    fn copied(&self, bench: &Bench, claim: &'static str) -> Probe {
        let (table, shape) = (bench.table(self.name), self.shape());
        let verification =
            Verification { ranging: Ranging::Hash, types: BTreeMap::new(), recent: None, suspects: None };
        let digester = Digester::new(&shape, &verification);
        let is_escaped = matches!(self.column_type, ColumnType::Varchar(_) | ColumnType::Varbyte(_));
        let escaped: BTreeSet<_> = is_escaped.then(|| Ident::fixed("v")).into_iter().collect();
        let files = Files { manifest_url: &bench.manifest_url(self.name), role: &bench.role };
        let checksum = |(id, field): (usize, &&str)| {
            let fields = [id.to_string(), (*field).to_owned()];
            format!("{}|{}", digester.range(|at| &fields[at]), digester.checksum(|at| &fields[at]))
        };
        let select = format!(
            "SELECT {} AS range_id, {} AS checksum FROM {} AS t ORDER BY t.{ID}",
            digester.range_sql("t"),
            digester.checksum_sql("t"),
            table.sql()
        );
        Probe { file: Some((self.name, self.csv())), ..Probe::new(claim, BENT) }
            .runs(staging::fill(&table, &shape, Some(files), &escaped))
            .gives(vec![select], listed(self.fields.iter().enumerate().map(checksum)))
    }

    fn columns(&self) -> Vec<ExistingColumn> {
        let existing = |column: Column| ExistingColumn { name: column.name, type_sql: column.column_type.to_string() };
        self.shape().columns.into_iter().map(existing).collect()
    }

    /// Archives the table that [`Sample::copied`] made.
    fn archived(&self, bench: &Bench, probe: Probe) -> Probe {
        let (table, rows) = (bench.table(self.name), self.fields.len());
        let cutoff = Cutoff { column: Ident::fixed(ID), value: CursorValue::Integer(100) };
        let (commit, columns) = (Commit::once_per_holder(&table, 1, "doctor", "probe", 0), self.columns());
        let unload = upkeep::archive(
            &table,
            &columns,
            &cutoff,
            &format!("{}{}/", bench.output_url, self.name),
            bench.unloader(),
        );
        let work = [unload.concat(), upkeep::check_archive(&table, &columns, &cutoff, &commit)].concat();
        let (name, mut statements) = (self.name, [ledger::prepare(&table, None), commit.around(work)].concat());
        statements.push(drop_table(&ledger::table_for(&table)));
        probe.judged(statements, move |answers| {
            let [.., found, _] = answers else { return Err("it gave no answer".into()) };
            let Ok(Verdict::Committed(entry)) = commit.verdict(found) else {
                return Err("it left no ledger row".into());
            };
            let unequal = entry.get(Figure::Unmatched);
            same(
                &format!("{} {name}, {unequal} changed", entry.get(Figure::Inserted)),
                &format!("{rows} {name}, 0 changed"),
            )
        })
    }
}

pub fn probes(bench: &Bench) -> Vec<Probe> {
    let mut probes: Vec<_> = SAMPLES.iter().zip(CLAIMS).map(|(sample, claim)| sample.copied(bench, claim)).collect();
    let (floats, exact): (Vec<_>, Vec<_>) = SAMPLES.iter().partition(|sample| sample.column_type.is_float());
    for (samples, claim, consequence) in [
        (exact, "UNLOAD runs in a transaction, and its CSV reads back equal", "retention removes nothing, and fails"),
        (
            floats,
            "UNLOAD writes floats with all their digits",
            "exports round floats, and retention fails for tables that have them",
        ),
    ] {
        probes.push(samples.iter().fold(Probe::new(claim, consequence), |probe, sample| sample.archived(bench, probe)));
    }
    let formats = [ExportFormat::Jsonl, ExportFormat::Parquet].into_iter();
    probes.push(formats.fold(
        Probe::new("UNLOAD writes JSON lines and Parquet", "such exports fail"),
        |probe, format| {
            let (url, rows) = (format!("{}{}/", bench.output_url, format.extension()), bench.table(TEXT.name).sql());
            probe.runs(
                Unload { columns: &TEXT.columns(), rows: &rows, format, url: &url, by: bench.unloader() }.statements(),
            )
        },
    ));
    probes
}
