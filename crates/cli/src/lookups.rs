//! The project's lookups, read on this machine.

use flate2::read::GzDecoder;
use nightshift_core::csv::NULL_MARKER;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::name::{listed, literal};
use nightshift_core::source::table::Column;
use nightshift_core::spec::derived::{Body, Lookup};
use nightshift_core::spec::project::Project;
use nightshift_core::sql::SAFE_SQL_BYTES;
use nightshift_core::types::ColumnType;
use nightshift_extract::read_lookup;
use nightshift_project::problem::Problems;

/// Reads each as a run would.
pub async fn check(project: &Project) -> Result<(), Problems> {
    let mut problems = Problems::default();
    for spec in &project.derived {
        if let Body::Lookup(lookup) = &spec.body
            && let Err(failure) = read_lookup(&spec.file, lookup).await
        {
            problems.error(&spec.file, 1, failure);
        }
    }
    if problems.has_errors() { Err(problems) } else { Ok(()) }
}

/// A SELECT that gives its rows with nothing loaded.
pub async fn select(file: &str, lookup: &Lookup) -> anyhow::Result<String> {
    let read = read_lookup(file, lookup).await?;
    let value = |(column, text): (&Column, &str)| {
        let plain = if text.starts_with(NULL_MARKER) { &text[..text.len() - 1] } else { text };
        match column.column_type {
            _ if text == NULL_MARKER => "NULL".to_owned(),
            ColumnType::Boolean => text.to_owned(),
            ColumnType::Super => format!("JSON_PARSE({})", literal(text)),
            ColumnType::Varbyte(_) => format!("FROM_HEX({})", literal(text)),
            ColumnType::Varchar(_) => literal(plain),
            other => format!("CAST({} AS {other})", literal(text)),
        }
    };
    let types = read
        .shape
        .columns
        .iter()
        .map(|column| format!("CAST(NULL AS {}) AS {}", column.column_type, column.name.sql()));
    let mut select = format!("SELECT {} WHERE 1 = 0", listed(types));
    for chunk in read.chunks {
        for row in csv::Reader::from_reader(GzDecoder::new(chunk.gzip().as_slice())).records() {
            select += &format!(" UNION ALL SELECT {}", listed(read.shape.columns.iter().zip(&row?).map(value)));
            if select.len() > SAFE_SQL_BYTES / 2 {
                return Err(Kind::Project
                    .because(format!("{file} is too large to be read before it is loaded"))
                    .remedy("Run it first")
                    .into());
            }
        }
    }
    Ok(select)
}
