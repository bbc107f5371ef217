//! Rewrites a CSV file in PostgreSQL's text format, applying Redshift's rules for each type.
//! PostgreSQL then checks ranges and calendars.

use std::io::Read;

use flate2::read::MultiGzDecoder;
use memchr::{memchr, memchr3};

use super::{CopyCommand, LoadError, csv::Reader};

const MAX_ROW_BYTES: usize = 4 << 20;
const MAX_FILE_BYTES: u64 = 2 << 30;

pub struct Column {
    pub name: String,
    pub kind: Kind,
    pub not_null: bool,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Varchar { width: usize },
    Char { width: usize },
    Varbyte { width: usize },
    Decimal { scale: Option<usize> },
    Integer,
    Boolean,
    Date,
    Timestamp,
    Time,
    Super,
    Other,
}

pub struct Rows {
    pub text: Vec<u8>,
    pub count: usize,
}

type Verdict = Result<(), &'static str>;

pub fn convert(url: &str, file: &[u8], command: &CopyCommand, columns: &[Column]) -> Result<Rows, LoadError> {
    let error = |line, column: &str, message: &str| LoadError {
        file: url.into(),
        line,
        column: column.into(),
        message: message.into(),
    };
    let inflated;
    let data = if command.gzip {
        inflated = inflate(file).map_err(|message| error(0, "", message))?;
        &inflated
    } else {
        file
    };
    let mut reader = Reader::new(data);
    let mut rows = Rows { text: Vec::with_capacity(data.len()), count: 0 };
    let mut line = 0;
    while reader.remaining() > 0 {
        line += 1;
        if line <= command.header_rows {
            while !reader.field().map_err(|message| error(line, "", message))?.ends_row {}
            continue;
        }
        let before = reader.remaining();
        for (index, column) in columns.iter().enumerate() {
            let is_last = index + 1 == columns.len();
            copy_field(&mut reader, column, is_last, command, &mut rows.text)
                .map_err(|message| error(line, &column.name, message))?;
        }
        if before - reader.remaining() > MAX_ROW_BYTES {
            return Err(error(line, "", "Row size exceeds the maximum of 4 MB"));
        }
        rows.count += 1;
    }
    Ok(rows)
}

fn inflate(file: &[u8]) -> Result<Vec<u8>, &'static str> {
    let mut data = Vec::new();
    let mut limited = MultiGzDecoder::new(file).take(MAX_FILE_BYTES);
    limited.read_to_end(&mut data).map_err(|_| "Failed to inflate: invalid or incomplete gzip data")?;
    if limited.limit() == 0 {
        return Err("The stand-in loads no file of 2 GB or more");
    }
    Ok(data)
}

fn copy_field(
    reader: &mut Reader,
    column: &Column,
    is_last: bool,
    command: &CopyCommand,
    out: &mut Vec<u8>,
) -> Verdict {
    let field = reader.field()?;
    if field.ends_row != is_last {
        return Err(if is_last { "Extra column(s) found" } else { "Delimiter not found" });
    }
    let value = &field.value[..];
    let keeps_empty = matches!(column.kind, Kind::Varchar { .. } | Kind::Char { .. }) && !command.empty_as_null;
    let is_json_null = matches!(column.kind, Kind::Super) && value.trim_ascii() == b"null";
    if value == command.null_marker.as_bytes() || (value.is_empty() && !keeps_empty) || is_json_null {
        if column.not_null {
            return Err("Missing data for not-null field");
        }
        out.extend_from_slice(br"\N");
    } else {
        copy_value(value, column.kind, command, out)?;
    }
    out.push(if is_last { b'\n' } else { b'\t' });
    Ok(())
}

fn copy_value(value: &[u8], kind: Kind, command: &CopyCommand, out: &mut Vec<u8>) -> Verdict {
    if memchr(0, value).is_some() {
        return Err("Invalid null byte - field longer than 1 byte");
    }
    let text = str::from_utf8(value).map_err(|_| "String contains invalid or unsupported UTF8 codepoints")?;
    let require = |holds: bool, message| if holds { Ok(()) } else { Err(message) };
    let (mut value, compact);
    value = text.as_bytes();
    match kind {
        Kind::Varchar { width } => require(value.len() <= width, "String length exceeds DDL length")?,
        Kind::Char { width } => {
            require(value.is_ascii(), "Multibyte character not supported for CHAR")?;
            require(value.len() <= width, "String length exceeds DDL length")?;
        }
        Kind::Varbyte { width } => {
            let is_hex = value.len().is_multiple_of(2) && value.iter().all(u8::is_ascii_hexdigit);
            require(is_hex, "Invalid hexadecimal value for VARBYTE")?;
            require(value.len() / 2 <= width, "Value length exceeds DDL length")?;
            out.extend_from_slice(br"\\x");
        }
        Kind::Decimal { scale } => value = truncate_decimal(value.trim_ascii(), scale)?,
        Kind::Integer => require(is_signed_digits(value.trim_ascii()), "Invalid digit")?,
        Kind::Boolean => {
            let spellings = ["t", "f", "true", "false", "1", "0", "y", "n", "yes", "no"];
            require(spellings.iter().any(|word| word.eq_ignore_ascii_case(text)), "Unknown boolean format")?;
        }
        Kind::Date | Kind::Timestamp if command.any_time_format => {
            require(value.iter().any(u8::is_ascii_digit), "Invalid date or timestamp format")?;
        }
        Kind::Date => require(matches!(after_date(value), Some([] | b" BC")), "Invalid Date Format")?,
        Kind::Timestamp => require(
            matches!(after_date(value), Some([] | [b' ', b'0'..=b'9', ..])),
            "Invalid timestamp format or value [YYYY-MM-DD HH24:MI:SS]",
        )?,
        Kind::Time => require(matches!(value, [b'0'..=b'9', ..]), "Invalid time format")?,
        Kind::Super => {
            compact = super::nested::compact(text)?;
            value = compact.as_bytes();
        }
        Kind::Other => {}
    }
    escape(value, out);
    Ok(())
}

fn is_signed_digits(value: &[u8]) -> bool {
    let ([b'+' | b'-', digits @ ..] | digits) = value;
    digits.iter().all(u8::is_ascii_digit)
}

/// PostgreSQL would round the excess places, and would accept NaN.
fn truncate_decimal(value: &[u8], scale: Option<usize>) -> Result<&[u8], &'static str> {
    let point = memchr(b'.', value).unwrap_or(value.len());
    let fraction = value.get(point + 1..).unwrap_or_default();
    if !is_signed_digits(&value[..point]) || !fraction.iter().all(u8::is_ascii_digit) {
        return Err("Invalid digit");
    }
    Ok(match scale {
        Some(scale) if fraction.len() > scale => match &value[..point + 1 + scale] {
            b"." | b"-." | b"+." => b"0",
            kept => kept,
        },
        _ => value,
    })
}

/// What follows a leading YYYY-MM-DD.
fn after_date(value: &[u8]) -> Option<&[u8]> {
    let (year, rest) = value.split_at(memchr(b'-', value)?);
    match rest {
        [b'-', b'0'..=b'9', b'0'..=b'9', b'-', b'0'..=b'9', b'0'..=b'9', after @ ..]
            if year.len() >= 4 && year[0].is_ascii_digit() =>
        {
            Some(after)
        }
        _ => None,
    }
}

fn escape(value: &[u8], out: &mut Vec<u8>) {
    if memchr3(b'\\', b'\t', b'\n', value).is_none() && memchr(b'\r', value).is_none() {
        return out.extend_from_slice(value);
    }
    for byte in value {
        match byte {
            b'\\' => out.extend_from_slice(br"\\"),
            b'\t' => out.extend_from_slice(br"\t"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            _ => out.push(*byte),
        }
    }
}
