//! Turns rows into CSV lines: sanitises each value, checks it against its column, and applies
//! `bad_values` to what does not fit.

mod calendar;
mod flaw;
mod nested;
mod number;
mod plain;
mod sanitise;
mod truncate;
mod value;

use std::ops::Range;

use nightshift_core::csv;
use nightshift_core::failure::{Failure, Kind, Result, shorten};
use nightshift_core::name::listed;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::table::Column;
use nightshift_core::spec::bad_values::BadValues;
use nightshift_core::spec::columns::Policy;
use serde_json::{Map, Value, json};

use self::plain::Plain;
use self::sanitise::Sanitiser;
use self::value::{Check, Written};
use crate::chunk::Chunk;
use crate::row::Row;

pub use self::flaw::Flaw;
pub use self::sanitise::sanitised_page;

/// How much of a value a reject or an error shows.
const EXCERPT_BYTES: usize = 200;

pub struct Encoder<'a> {
    shape: &'a Shape,
    bad_values: BadValues,
    checks: Vec<Check>,
    /// The checks again, of only those columns whose values may leave as they are.
    kept: Vec<Option<Check>>,
    sanitiser: Sanitiser,
    /// The columns in which the row in hand has an escaped value.
    escaped: Vec<usize>,
    /// Where each field of the line in hand starts, and then where the next line does.
    starts: Option<Vec<usize>>,
}

/// What a file's reader has found out about a row's values, by their columns.
#[derive(Default)]
pub struct Findings {
    pub flaws: Vec<(usize, Flaw)>,
    /// The values that are JSON, and have to stay so if they are cut.
    pub nested: Vec<usize>,
}

/// How many of a row's values were changed.
#[derive(Default)]
struct Mended {
    nulled: u64,
    truncated: u64,
    rounded: u64,
}

impl<'a> Encoder<'a> {
    /// For a database's values, which their own types vouch for.
    pub fn new(shape: &'a Shape, bad_values: BadValues, hash_key: Option<&[u8]>) -> Result<Self> {
        Self::checking(Check::of, shape, bad_values, hash_key)
    }

    pub fn for_files(shape: &'a Shape, bad_values: BadValues, hash_key: Option<&[u8]>) -> Result<Self> {
        Self::checking(Check::of_spelt, shape, bad_values, hash_key)
    }

    fn checking(
        check: fn(&Column) -> Check,
        shape: &'a Shape,
        bad_values: BadValues,
        hash_key: Option<&[u8]>,
    ) -> Result<Self> {
        let checks = shape.columns.iter().map(check).collect();
        let kept = shape.columns.iter().map(|column| (column.policy == Policy::Keep).then(|| check(column))).collect();
        let sanitiser = Sanitiser::new(shape, hash_key)?;
        Ok(Self { shape, bad_values, checks, kept, sanitiser, escaped: Vec::new(), starts: None })
    }

    /// From now on, [`Encoder::fields`] tells where each line's fields are.
    pub fn note_fields(&mut self) {
        self.starts = Some(Vec::new());
    }

    /// The places in its chunk of the fields of the last line.
    pub fn fields(&self) -> impl Iterator<Item = Range<usize>> {
        self.starts.iter().flat_map(|starts| starts.windows(2)).map(|pair| pair[0]..pair[1] - 1)
    }

    /// Adds the row to the chunk, as a line or as a reject.
    pub fn encode(&mut self, row: &Row, chunk: &mut Chunk) -> Result<()> {
        if let Some(&at) = self.shape.key.iter().find(|&&at| row.get(at).is_none()) {
            return Err(null_key(self.shape.columns[at].name.as_str()));
        }
        let Err((at, flaw)) = self.add(row, &Findings::default(), chunk) else { return Ok(()) };
        if !self.bad_values.skips_rows {
            return Err(self.refusal(row, at, flaw));
        }
        let reject = json!({"column": self.shape.columns[at].name, "reason": flaw.to_string(), "row": self.shown(row)});
        chunk.rejects.extend(reject.to_string().bytes().chain([b'\n']));
        chunk.tally.skipped += 1;
        Ok(())
    }

    /// Adds the row as a line, or gives the first value that `bad_values` does not mend.
    pub fn add(&mut self, row: &Row, findings: &Findings, chunk: &mut Chunk) -> Result<(), (usize, Flaw)> {
        let (start, mut left_out, mut rounded) = (chunk.csv.len(), Vec::new(), 0);
        for &(at, flaw) in &findings.flaws {
            match flaw {
                Flaw::TooFine if self.bad_values.rounds && !self.is_key(at) => rounded += 1,
                _ => self.set_null(at, flaw, &mut left_out)?,
            }
        }
        loop {
            let (at, flaw) = match self.write_line(row, &findings.nested, &left_out, &mut chunk.csv) {
                Ok(_) if chunk.csv.len() - start > csv::MAX_ROW_BYTES => {
                    (self.widest(row, &left_out), Flaw::RowTooLong)
                }
                Ok(mended) => {
                    chunk.tally.rows += 1;
                    chunk.tally.nulled += mended.nulled;
                    chunk.tally.truncated += mended.truncated;
                    chunk.tally.rounded += mended.rounded + rounded;
                    for column in self.shape.at(&self.escaped) {
                        if !chunk.tally.escaped.contains(&column.name) {
                            chunk.tally.escaped.insert(column.name.clone());
                        }
                    }
                    return Ok(());
                }
                Err(found) => found,
            };
            chunk.csv.truncate(start);
            self.set_null(at, flaw, &mut left_out)?;
        }
    }

    fn set_null(&self, at: usize, flaw: Flaw, left_out: &mut Vec<usize>) -> Result<(), (usize, Flaw)> {
        if !self.bad_values.sets_null || self.is_key(at) || left_out.contains(&at) {
            return Err((at, flaw));
        }
        left_out.push(at);
        Ok(())
    }

    /// Fails with the first value that is bad and cannot be cut or rounded to fit.
    fn write_line(
        &mut self,
        row: &Row,
        nested: &[usize],
        left_out: &[usize],
        out: &mut Vec<u8>,
    ) -> Result<Mended, (usize, Flaw)> {
        let mut plain = Plain::new(&row.bytes);
        let mut mended = Mended { nulled: left_out.len() as u64, ..Mended::default() };
        self.escaped.clear();
        self.starts.iter_mut().for_each(Vec::clear);
        let mut next = 0;
        while let Some(column) = self.shape.columns.get(next) {
            let (at, check) = (next, self.checks[next]);
            next += 1;
            if at > 0 {
                out.push(b',');
            }
            let start = out.len();
            self.starts.iter_mut().for_each(|starts| starts.push(start));
            if left_out.is_empty() && self.kept[at].is_some() {
                let written = plain.write_run(&self.kept[at..], row.fields.get(at..).unwrap_or_default(), out);
                if written > 0 {
                    next = at + written;
                    if let Some((starts, first)) = self.starts.as_mut().zip(row.fields[at].as_ref()) {
                        starts.extend(
                            row.fields[at + 1..next].iter().flatten().map(|field| start + field.start - first.start),
                        );
                    }
                    continue;
                }
            }
            let Some(raw) = row.get(at).filter(|_| !left_out.contains(&at)) else {
                out.extend_from_slice(csv::NULL_MARKER.as_bytes());
                continue;
            };
            let value = self.sanitiser.apply(column, raw).map_err(|flaw| (at, flaw))?;
            let written = match check.write(value, false, out) {
                Err(flaw @ Flaw::TextTooLong { room })
                    if self.bad_values.truncates && !self.shape.key.contains(&at) =>
                {
                    mended.truncated += 1;
                    let cut = truncate::to_fit(column, value, nested.contains(&at), room);
                    cut.map_or(Err(flaw), |cut| check.write(&cut, true, out))
                }
                Err(Flaw::TooManyPlaces) if self.bad_values.rounds && !self.shape.key.contains(&at) => {
                    mended.rounded += 1;
                    number::rounded(value, check.scale()).and_then(|rounded| check.write(&rounded, true, out))
                }
                Err(Flaw::NestedTextTooLong | Flaw::TooManyDigits) => {
                    nested::spell(value, self.bad_values).and_then(|spelt| {
                        mended.truncated += u64::from(spelt.is_truncated);
                        mended.rounded += u64::from(spelt.is_rounded);
                        check.write(&spelt.json, true, out)
                    })
                }
                written => written,
            };
            if written.map_err(|flaw| (at, flaw))? == Written::Escaped {
                self.escaped.push(at);
            }
        }
        out.push(b'\n');
        self.starts.iter_mut().for_each(|starts| starts.push(out.len()));
        Ok(mended)
    }

    fn is_key(&self, at: usize) -> bool {
        self.shape.key.contains(&at)
    }

    /// The column most to blame for a row's length, a key only if no other is left.
    fn widest(&self, row: &Row, left_out: &[usize]) -> usize {
        let kept = |at: &usize| self.shape.columns[*at].policy == Policy::Keep && !left_out.contains(at);
        let widths =
            (0..self.checks.len()).filter(kept).filter_map(|at| Some((!self.is_key(at), row.get(at)?.len(), at)));
        widths.max().map_or(0, |(_, _, at)| at)
    }

    /// The row as a reject may show it: sanitised, and cut short.
    pub fn shown(&mut self, row: &Row) -> Map<String, Value> {
        let mut values = Map::new();
        for (at, column) in self.shape.columns.iter().enumerate() {
            let value = row.get(at).and_then(|raw| self.sanitiser.apply(column, raw).ok());
            values.insert(column.name.to_string(), value.map_or(Value::Null, |value| excerpt(value).into()));
        }
        values
    }

    fn refusal(&self, row: &Row, at: usize, flaw: Flaw) -> Failure {
        let shape = self.shape;
        let column = &shape.columns[at];
        let can_show = |key: &&Vec<usize>| !key.is_empty() && shape.at(key).all(|part| shape.may_show(part));
        let place = [&shape.key, &shape.order].into_iter().find(can_show).map_or_else(String::new, |key| {
            let part = |&at: &usize| {
                format!("{} = {}", shape.columns[at].name, excerpt(row.get(at).unwrap_or(b"NULL")).escape_debug())
            };
            format!(" in the row with {}", listed(key.iter().map(part)))
        });
        let policies = match flaw {
            _ if self.is_key(at) => "skip_row (a key is never cut, rounded or set to NULL)",
            Flaw::TextTooLong { .. } | Flaw::NestedTextTooLong if !self.bad_values.truncates => {
                "truncate, set_null or skip_row"
            }
            Flaw::TooManyPlaces | Flaw::TooManyDigits => "round, set_null or skip_row",
            _ => "set_null or skip_row",
        };
        let retype = match flaw {
            Flaw::InvalidUtf8 => " say what its bytes are in with `encoding:`,",
            _ if flaw.yields_to_another_type(column.column_type) => " give the column another `type:`,",
            _ => "",
        };
        Kind::Data
            .because(format!("column `{}` ({}) holds {flaw}{place}", column.name, column.column_type))
            .remedy(format!("Mend it at the source,{retype} or set `bad_values:` to {policies}"))
    }
}

pub fn null_key(column: &str) -> Failure {
    Kind::Data
        .because(format!("key column `{column}` holds NULL, which identifies no row"))
        .remedy("Fill it in, choose another `key:`, or leave such rows out with `where:`")
}

pub fn excerpt(value: &[u8]) -> String {
    shorten(&String::from_utf8_lossy(&value[..value.len().min(2 * EXCERPT_BYTES)]), EXCERPT_BYTES)
}
