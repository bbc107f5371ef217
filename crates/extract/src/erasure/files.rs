//! Rewrites Nightshift's own files without some rows, or without a column's values. All else keeps its bytes.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use nightshift_core::csv::{self, NULL_MARKER};
use nightshift_core::name::Ident;
use serde_json::Value;

use super::Erased;

/// What is taken out.
#[derive(Clone)]
pub enum Cut {
    Rows { erased: Erased, tenant_column: Option<Ident> },
    Values(Ident),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Swept {
    /// The file has no column to find the subject by.
    Unsearched,
    Clean,
    /// How many rows or values went, and the file without them.
    Rewritten(u64, Vec<u8>),
}

impl Cut {
    /// For a file of the standard CSV. This blocks.
    pub fn of_csv(&self, file: &[u8]) -> io::Result<Swept> {
        // Most files have nothing to lose, and compressing is the dear part.
        Ok(match self.copy(file, &mut io::sink())? {
            None => Swept::Unsearched,
            Some(0) => Swept::Clean,
            Some(found) => {
                let mut out = io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::fast()));
                self.copy(file, &mut out)?;
                Swept::Rewritten(found, out.into_inner()?.finish()?)
            }
        })
    }

    /// For a file of rejects.
    pub fn of_rejects(&self, file: &[u8]) -> io::Result<Swept> {
        let (mut found, mut is_searched, mut out) = (0, true, Vec::new());
        for line in file.split_inclusive(|&byte| byte == b'\n') {
            let mut reject: Value = serde_json::from_slice(line)?;
            let field = |name: &Ident| reject["row"][name.as_str()].as_str();
            match self {
                Self::Rows { erased, tenant_column } => {
                    let tenant = tenant_column.as_ref().and_then(field);
                    let has_column = |row: &serde_json::Map<_, _>| {
                        erased.columns().iter().any(|name| row.contains_key(name.as_str()))
                    };
                    is_searched &= reject["row"].as_object().is_none_or(has_column);
                    let is_erased = |name: &Ident| field(name).is_some_and(|value| erased.has(name, value, tenant));
                    if erased.columns().iter().any(is_erased) {
                        found += 1;
                        continue;
                    }
                }
                Self::Values(column) if field(column).is_some() => {
                    found += 1;
                    reject["row"][column.as_str()] = Value::Null;
                    // The reason may quote the value.
                    if reject["column"] == column.as_str() {
                        reject["reason"] = "a bad value, which has been purged".into();
                    }
                    writeln!(out, "{reject}")?;
                    continue;
                }
                Self::Values(_) => {}
            }
            out.extend_from_slice(line);
        }
        Ok(match found {
            0 if is_searched => Swept::Clean,
            0 => Swept::Unsearched,
            _ => Swept::Rewritten(found, out),
        })
    }

    /// Says how much it has left out. Nothing if it could not tell.
    fn copy(&self, file: &[u8], out: &mut impl Write) -> io::Result<Option<u64>> {
        let (mut records, mut found) = (Records::new(file), 0);
        let Some(header) = records.next()?.map(str::to_owned) else { return Ok(Some(0)) };
        let names: Vec<_> = fields(&header).map(csv::unquoted).collect();
        let place = |name: &Ident| names.iter().position(|own| own == name.as_str());
        let (wanted, tenant_column) = match self {
            Self::Rows { erased, tenant_column } => (erased.columns(), tenant_column.as_ref()),
            Self::Values(column) => (vec![column.clone()], None),
        };
        let places: Vec<_> = wanted.iter().filter_map(|name| Some((name, place(name)?))).collect();
        let tenant_at = tenant_column.and_then(place);
        if places.is_empty() || tenant_column.is_some() != tenant_at.is_some() {
            return Ok(matches!(self, Self::Values(_)).then_some(0));
        }
        out.write_all(header.as_bytes())?;
        while let Some(record) = records.next()? {
            let mut row: Vec<_> = fields(record).collect();
            let value = |at: usize| row.get(at).filter(|field| **field != NULL_MARKER).map(|field| text(field));
            let (tenant, mut values) =
                (tenant_at.and_then(value), places.iter().filter_map(|&(name, at)| Some((name, at, value(at)?))));
            match self {
                Self::Rows { erased, .. }
                    if values.any(|(name, _, value)| erased.has(name, &value, tenant.as_deref())) =>
                {
                    found += 1
                }
                Self::Values(_) if let Some((_, at, _)) = values.next() => {
                    (found, row[at]) = (found + 1, NULL_MARKER);
                    writeln!(out, "{}", row.join(","))?;
                }
                _ => out.write_all(record.as_bytes())?,
            }
        }
        Ok(Some(found))
    }
}

/// The rows of a file of the standard CSV. This blocks.
pub fn count_rows(file: &[u8]) -> io::Result<u64> {
    let (mut records, mut count) = (Records::new(file), 0_u64);
    while records.next()?.is_some() {
        count += 1;
    }
    Ok(count.saturating_sub(1))
}

/// A CSV reader would give the values, and not the bytes that tell an empty text from none.
struct Records<'a> {
    lines: Box<dyn BufRead + 'a>,
    record: String,
}

impl<'a> Records<'a> {
    fn new(file: &'a [u8]) -> Self {
        let lines: Box<dyn BufRead> =
            if file.is_empty() { Box::new(file) } else { Box::new(BufReader::new(MultiGzDecoder::new(file))) };
        Self { lines, record: String::new() }
    }

    fn next(&mut self) -> io::Result<Option<&str>> {
        self.record.clear();
        let (mut quotes, mut start) = (0, 0);
        while self.lines.read_line(&mut self.record)? > 0 {
            quotes += memchr::memchr_iter(b'"', &self.record.as_bytes()[start..]).count();
            start = self.record.len();
            if quotes % 2 == 0 {
                break;
            }
        }
        Ok(Some(self.record.as_str()).filter(|record| !record.is_empty()))
    }
}

/// With their quotes.
fn fields(record: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    record.strip_suffix('\n').unwrap_or(record).split(move |letter| {
        is_quoted ^= letter == '"';
        letter == ',' && !is_quoted
    })
}

fn text(field: &str) -> Cow<'_, str> {
    match csv::unquoted(field) {
        escaped if csv::needs_escape(escaped.as_bytes()) => {
            escaped.strip_suffix(char::from(csv::ESCAPE_SUFFIX)).unwrap_or(&escaped).to_owned().into()
        }
        plain => plain,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::erasure::Tokens;

    const FILE: &str = "id,note,email\n1,\"a,\n\"\"b\"\"\",ann@x.org\n2,\"\",bob@x.org\n3,\"ann@x.org\n\",__NULL__\n4,__NULL__!,\"Ann@x.org\"\n";

    fn swept(cut: &Cut, text: &str) -> Option<(u64, String)> {
        let mut file = GzEncoder::new(Vec::new(), Compression::fast());
        file.write_all(text.as_bytes()).unwrap();
        let Swept::Rewritten(found, file) = cut.of_csv(&file.finish().unwrap()).unwrap() else { return None };
        let mut text = String::new();
        MultiGzDecoder::new(file.as_slice()).read_to_string(&mut text).unwrap();
        Some((found, text))
    }

    #[test]
    fn other_rows_keep_their_bytes() {
        let tokens = Tokens::new(b"key").unwrap().of("ann@x.org", None).into_iter().collect();
        let cut = Cut::Rows {
            erased: Erased::new(b"key", [(Ident::fixed("email"), tokens)].into()).unwrap(),
            tenant_column: None,
        };
        let left = "id,note,email\n2,\"\",bob@x.org\n3,\"ann@x.org\n\",__NULL__\n";
        assert_eq!(swept(&cut, FILE), Some((2, left.into())));
        assert_eq!(swept(&cut, left), None);
    }

    #[test]
    fn a_purge_leaves_null() {
        let left = "id,note,email\n1,__NULL__,ann@x.org\n2,__NULL__,bob@x.org\n3,__NULL__,__NULL__\n4,__NULL__,\"Ann@x.org\"\n";
        assert_eq!(swept(&Cut::Values(Ident::fixed("note")), FILE), Some((4, left.into())));
    }
}
