//! Writes rows to S3, and reads an archive back.

use super::copy::{Files, copy, unescape};
use super::drop_table;
use super::table::ExistingColumn;
use crate::csv;
use crate::name::{TableName, listed, literal};
use crate::spec::derived::ExportFormat;
use crate::types::ColumnType;

/// Far below the 5 GB that S3 copies in one request.
const MAX_FILE_MEGABYTES: u32 = 256;

/// Otherwise floats are printed with too few digits to be read back the same.
pub const FLOATS_IN_FULL: &str = "SET extra_float_digits TO 2";

/// How Redshift writes to the stack's bucket.
#[derive(Debug, Clone, Copy, Default)]
pub struct Unloader<'a> {
    pub role: &'a str,
    /// Unless told so, UNLOAD asks for S3's own key, whatever key the bucket has.
    pub uses_bucket_key: bool,
}

pub struct Unload<'a> {
    pub columns: &'a [ExistingColumn],
    /// What follows FROM.
    pub rows: &'a str,
    pub format: ExportFormat,
    /// A prefix of the attempt's own. The manifest's name is appended to it.
    pub url: &'a str,
    pub by: Unloader<'a>,
}

impl Unload<'_> {
    pub const MANIFEST: &'static str = "manifest";

    /// A transaction that is tried again overwrites its own files, and its manifest lists only the new.
    pub fn statements(&self) -> Vec<String> {
        self.writing(|column| self.output(column))
    }

    /// For rows that are to be read back. Redshift prints a REAL with too few digits for that, but not a DOUBLE.
    pub fn exact_statements(&self) -> Vec<String> {
        self.writing(|column| match column.kind() {
            Some(ColumnType::Real) => format!("CAST({} AS {})", column.name.sql(), ColumnType::Double),
            _ => self.output(column),
        })
    }

    fn writing(&self, output: impl Fn(&ExistingColumn) -> String) -> Vec<String> {
        let outputs: Vec<_> =
            self.columns.iter().map(|column| format!("{} AS {}", output(column), column.name.sql())).collect();
        let options = match self.format {
            ExportFormat::Csv => csv::unload_options(),
            ExportFormat::Jsonl => "FORMAT AS JSON GZIP".into(),
            ExportFormat::Parquet => "FORMAT AS PARQUET".into(),
        };
        let [select, url, role] =
            [&format!("SELECT {} FROM {}", outputs.join(", "), self.rows), self.url, self.by.role].map(literal);
        let encryption = if self.by.uses_bucket_key { " ENCRYPTED AUTO" } else { "" };
        vec![
            FLOATS_IN_FULL.into(),
            format!(
                "UNLOAD ({select}) TO {url} IAM_ROLE {role} {options}{encryption} MANIFEST ALLOWOVERWRITE MAXFILESIZE {MAX_FILE_MEGABYTES} MB"
            ),
        ]
    }

    fn output(&self, column: &ExistingColumn) -> String {
        let name = column.name.sql();
        match (self.format, column.kind()) {
            (ExportFormat::Csv, Some(kind)) => csv::escape_sql(&column.name, kind),
            // Only the text formats take binary values.
            (_, Some(ColumnType::Varbyte(_))) => format!("TO_HEX({name})"),
            (ExportFormat::Parquet, Some(ColumnType::Time)) => format!("CAST({name} AS VARCHAR(15))"),
            _ => name,
        }
    }
}

/// Makes `table` anew from files of the standard CSV, with the values as they were.
pub fn read_back(table: &TableName, columns: &[ExistingColumn], files: &Files) -> Vec<String> {
    let declare = |column: &ExistingColumn| match column.kind() {
        Some(kind) => format!("{} {}", column.name.sql(), csv::escaped_type(kind)),
        None => column.declaration(),
    };
    let mut statements = vec![
        drop_table(table),
        format!("CREATE TABLE {} ({})", table.sql(), listed(columns.iter().map(declare))),
        copy(&table.sql(), columns.iter().map(|column| &column.name), files),
    ];
    let typed = columns.iter().filter_map(|column| Some((&column.name, column.kind()?)));
    let escaped = typed.filter(|(_, kind)| matches!(kind, ColumnType::Varchar(_) | ColumnType::Varbyte(_)));
    statements.extend(unescape(table, escaped));
    statements
}
