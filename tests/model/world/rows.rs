//! What a query or a CSV file holds, as text.

use std::fmt::{self, Display};
use std::io::Read;

use tokio_postgres::SimpleQueryMessage;

/// Shown, and compared with a `&str`, as `1|a, 2|NULL`.
#[derive(Clone, Default)]
pub struct Rows {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Option<String>>>,
}

impl Rows {
    /// Of the last statement that returned any.
    pub fn from_messages(messages: Vec<SimpleQueryMessage>) -> Self {
        let mut found = Self::default();
        for message in messages {
            match message {
                SimpleQueryMessage::RowDescription(columns) => {
                    found =
                        Self { columns: columns.iter().map(|column| column.name().into()).collect(), rows: Vec::new() }
                }
                SimpleQueryMessage::Row(row) => {
                    found.rows.push((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect())
                }
                _ => {}
            }
        }
        found
    }

    /// Reads Nightshift's standard CSV.
    pub fn from_gzip(bytes: &[u8]) -> Self {
        let mut text = String::new();
        flate2::read::MultiGzDecoder::new(bytes).read_to_string(&mut text).unwrap();
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let columns = reader.headers().unwrap().iter().map(str::to_owned).collect();
        let value = |field: &str| (field != "__NULL__").then(|| field.to_owned());
        Self { columns, rows: reader.records().map(|record| record.unwrap().iter().map(value).collect()).collect() }
    }
}

impl Display for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |row: &Vec<Option<String>>| {
            row.iter().map(|value| value.as_deref().unwrap_or("NULL")).collect::<Vec<_>>().join("|")
        };
        f.write_str(&self.rows.iter().map(line).collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

impl PartialEq<&str> for Rows {
    fn eq(&self, other: &&str) -> bool {
        let shown = self.to_string();
        shown == *other
    }
}
