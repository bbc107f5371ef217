//! Writes the model's files in each format. The same rows always give the same bytes.

use std::io::Write;

use flate2::write::GzEncoder;
use jiff::Timestamp;
use parquet::data_type::{ByteArrayType, Int32Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::reference::rows::{Row, id_of};
use crate::reference::source::{File, Source};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

#[path = "../../../crates/extract/tests/files/xlsx.rs"]
mod xlsx;

const INTEGERS: [&str; 3] = ["id", "part", "amount"];
const ROWS_PER_GROUP: usize = 40;

pub fn contents(file: &File, source: &Source, settings: &Settings) -> Vec<u8> {
    let Some(rows) = &file.rows else { return Vec::new() };
    let names: Vec<_> = source.columns.iter().map(|(name, _)| *name).collect();
    let objects = || rows.iter().map(|row| names.iter().map(|name| (*name, json!(row.get(name)))).collect::<Value>());
    match settings[Format] {
        // The blank line tells a file of no rows from one of no bytes.
        "jsonl" => rows.iter().map(|row| format!("{}\n", json!(row))).chain(["\n".into()]).collect::<String>().into(),
        "json" => format!("{:#}", json!({"data": {"rows": objects().collect::<Value>()}})).into(),
        "events" => events(objects()),
        "dump" => dump(&names, rows).into(),
        "spark" => {
            let names: Vec<_> = names.iter().copied().filter(|name| *name != "part").collect();
            lines(&names, rows, ",", |value| format!("\"{}\"", value.replace('"', "\\\""))).join("\n").into()
        }
        "parquet" => parquet(&names, rows),
        "xlsx" => {
            let cell = |value: &str| if value.parse::<u32>().is_ok() { value.into() } else { format!("'{value}") };
            let mut lines = lines(&names, rows, "|", cell);
            lines[0] = format!("'{}", names.join("|'"));
            let lines: Vec<_> = lines.iter().map(String::as_str).collect();
            xlsx::workbook(&[("Notes", &["'See the next sheet"]), ("Rows", &lines)], "")
        }
        _ => (lines(&names, rows, ",", str::to_owned).join("\n") + "\n").into(),
    }
}

/// The header, and the rows with nothing for NULL.
fn lines(names: &[&str], rows: &[Row], delimiter: &str, field: impl Fn(&str) -> String) -> Vec<String> {
    let line = |row: &Row| {
        let fields = names.iter().map(|name| row.get(name).map_or_else(String::new, |value| field(value)));
        fields.collect::<Vec<_>>().join(delimiter)
    };
    [names.join(delimiter)].into_iter().chain(rows.iter().map(line)).collect()
}

fn dump(names: &[&str], rows: &[Row]) -> String {
    let line = |row: &Row| {
        let mut row = row.clone();
        row.entry("amount").or_default().insert(0, '$');
        let fields: Vec<_> = names.iter().map(|name| row.get(name).map_or("\\N", String::as_str)).collect();
        fields.join("\t") + if id_of(&row).is_multiple_of(2) { "\n" } else { "\t\"more\n" }
    };
    format!("{}\n-- a dump\n{}({} rows)\n", names.join("\t"), rows.iter().map(line).collect::<String>(), rows.len())
}

/// As Firehose writes them, with nothing between the objects.
fn events(objects: impl Iterator<Item = Value>) -> Vec<u8> {
    let mut file = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for mut object in objects {
        let made = object["made"].as_str().unwrap_or_default();
        if let Some((seconds, fraction)) = made.split_at_checked(19) {
            object["made"] =
                format!("{}{fraction}", format!("{seconds}Z").parse::<Timestamp>().unwrap().as_second()).into();
        }
        object["terms"] = json!([{ "due": object.as_object_mut().unwrap().remove("due") }]);
        write!(file, "{object}").unwrap();
    }
    file.finish().unwrap()
}

fn parquet(names: &[&str], rows: &[Row]) -> Vec<u8> {
    let field = |name: &&str| match INTEGERS.contains(name) {
        true => format!("optional int32 {name};"),
        false => format!("optional binary {name} (STRING);"),
    };
    let schema = parse_message_type(&format!("message m {{ {} }}", names.iter().map(field).collect::<String>()));
    let mut file = SerializedFileWriter::new(Vec::new(), schema.unwrap().into(), Default::default()).unwrap();
    for rows in rows.chunks(ROWS_PER_GROUP) {
        let mut group = file.next_row_group().unwrap();
        for name in names {
            let levels: Vec<_> = rows.iter().map(|row| i16::from(row.contains_key(name))).collect();
            let (values, mut column) =
                (rows.iter().filter_map(|row| row.get(name)), group.next_column().unwrap().unwrap());
            if INTEGERS.contains(name) {
                let values: Vec<_> = values.map(|value| value.parse().unwrap()).collect();
                column.typed::<Int32Type>().write_batch(&values, Some(&levels), None).unwrap();
            } else {
                let values: Vec<_> = values.map(|value| value.as_str().into()).collect();
                column.typed::<ByteArrayType>().write_batch(&values, Some(&levels), None).unwrap();
            }
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}
