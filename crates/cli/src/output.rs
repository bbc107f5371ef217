//! Results on stdout, for people or as JSON.

use std::fmt::Display;
use std::io::{IsTerminal, Write};

use comfy_table::{CellAlignment, ContentArrangement, Table};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use crate::arguments::Confirmation;
use crate::usage::Usage;

/// The version of the JSON that commands print. Fields are only ever added to it.
const JSON_VERSION: u32 = 1;

/// Unlike `println!`, this does not panic when the reader has left, as `head` does.
pub fn line(text: impl Display) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// Prints an object's fields after the version.
pub fn json(object: Value) {
    let mut fields = Map::from_iter([("version".to_owned(), JSON_VERSION.into())]);
    if let Value::Object(object) = object {
        fields.extend(object);
    }
    line(format_args!("{:#}", Value::Object(fields)));
}

/// Columns that hold only numbers are aligned right.
pub fn table(header: &[&str], rows: &[Vec<String>]) {
    let mut table = Table::new();
    table
        .load_preset("     --            ")
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header)
        .add_rows(rows);
    for (position, column) in table.column_iter_mut().enumerate() {
        let mut cells = rows.iter().filter_map(|row| row.get(position)).filter(|cell| !cell.is_empty()).peekable();
        if cells.peek().is_some() && cells.all(|cell| cell.parse::<f64>().is_ok()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    line(table.trim_fmt());
}

pub fn confirm(question: &str) -> std::io::Result<bool> {
    eprint!("{question} [y/N] ");
    let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

/// For what cannot be undone. Without a terminal only `--yes` agrees.
pub fn require_consent(Confirmation { yes }: &Confirmation, question: &str) -> anyhow::Result<()> {
    if *yes || (std::io::stdin().is_terminal() && confirm(question)?) {
        return Ok(());
    }
    Err(Usage("nothing was changed, as this cannot be undone. Add --yes to go ahead".into()).into())
}

pub fn time(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned(zone.clone()).strftime("%Y-%m-%d %H:%M:%S %Z").to_string()
}

pub fn seconds(started: Timestamp, ended: Option<Timestamp>) -> String {
    ended.map_or_else(String::new, |ended| format!("{:.1}", ended.duration_since(started).as_secs_f64()))
}
