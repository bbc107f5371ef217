//! CSV and JSON files, from PostgreSQL's text for each value.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::Value;
use tokio_postgres::types::Type;

use super::{UnloadCommand, command::Format};
use crate::{engine::ResultColumn, failure::Result};

pub struct TextFile<'a> {
    command: &'a UnloadCommand,
    columns: &'a [ResultColumn],
    text: Vec<u8>,
    /// Counts the header, as the manifest does.
    pub records: usize,
}

impl<'a> TextFile<'a> {
    pub fn new(command: &'a UnloadCommand, columns: &'a [ResultColumn]) -> Self {
        let mut file = Self { command, columns, text: Vec::new(), records: 0 };
        if command.header {
            for (index, column) in columns.iter().enumerate() {
                file.text.extend((index > 0).then_some(b','));
                csv_field(&column.name, &mut file.text);
            }
            file.end_record();
        }
        file
    }

    /// Adds the row, unless it would take a file that has rows past MAXFILESIZE.
    pub fn push(&mut self, row: &[Option<&str>]) -> bool {
        let before = self.text.len();
        match self.command.format {
            Format::Json => self.json_row(row),
            _ => self.csv_row(row),
        }
        if self.text.len() >= self.command.max_file_bytes && self.records > usize::from(self.command.header) {
            self.text.truncate(before);
            return false;
        }
        self.end_record();
        true
    }

    fn end_record(&mut self) {
        self.text.push(b'\n');
        self.records += 1;
    }

    fn csv_row(&mut self, row: &[Option<&str>]) {
        for (index, (value, column)) in row.iter().zip(self.columns).enumerate() {
            self.text.extend((index > 0).then_some(b','));
            match value {
                // NULL AS does not apply to SUPER.
                None if column.data_type == Type::JSON => self.text.extend_from_slice(b"null"),
                None => self.text.extend_from_slice(self.command.null_marker.as_bytes()),
                Some(hex) if column.data_type == Type::BYTEA => {
                    csv_field(hex.trim_start_matches(r"\x"), &mut self.text)
                }
                Some(value) => csv_field(value, &mut self.text),
            }
        }
    }

    fn json_row(&mut self, row: &[Option<&str>]) {
        self.text.push(b'{');
        for (index, (value, column)) in row.iter().zip(self.columns).enumerate() {
            self.text.extend((index > 0).then_some(b','));
            let is_number = matches!(
                column.data_type,
                Type::INT2 | Type::INT4 | Type::INT8 | Type::NUMERIC | Type::FLOAT4 | Type::FLOAT8
            );
            let value = match *value {
                None => "null".into(),
                // NaN and the infinities are not JSON numbers.
                Some(digits) if is_number && digits.ends_with(|c: char| c.is_ascii_digit()) => digits.into(),
                Some(json) if column.data_type == Type::JSON => json.into(),
                Some(text) => Value::from(text).to_string(),
            };
            self.text.extend_from_slice(format!("{}:{value}", Value::from(column.name.as_str())).as_bytes());
        }
        self.text.push(b'}');
    }

    pub async fn finish(self) -> Result<Vec<u8>> {
        if !self.command.gzip {
            return Ok(self.text);
        }
        let text = self.text;
        let compress = move || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&text)?;
            encoder.finish()
        };
        tokio::task::spawn_blocking(compress).await.map_err(super::failed)?.map_err(super::failed)
    }
}

fn csv_field(value: &str, out: &mut Vec<u8>) {
    if value.bytes().any(|byte| matches!(byte, b',' | b'"' | b'\n' | b'\r')) {
        out.extend_from_slice(format!("\"{}\"", value.replace('"', "\"\"")).as_bytes());
    } else {
        out.extend_from_slice(value.as_bytes());
    }
}
