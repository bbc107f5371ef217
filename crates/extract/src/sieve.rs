//! For `verify`: adds rows to their range's checksum, or lets through only those of some ranges.
//!
//! It works on a row's line of CSV, so it sees just what a load would have sent.

use std::ops::Range;

use csv_core::ReadFieldResult;
use nightshift_core::audit::{Audit, IDS_IN_A_ROW, Ranging, add_sum};
use nightshift_core::cursor::CursorValue;
use nightshift_core::digest::{Digester, place_in_round};
use nightshift_core::failure::Result;
use nightshift_core::shape::Shape;
use nightshift_core::upkeep::Cutoff;

use crate::chunk::Chunk;
use crate::database::unreadable;
use crate::dialect::Dialect;
use crate::encode::Encoder;
use crate::row::Row;

/// With more, the source's test of each row would cost more than sending it.
const MAX_RANGES_IN_SQL: usize = 200;

#[derive(Debug, Clone)]
pub struct Sifting {
    pub audit: Audit,
    pub only_sums: bool,
    /// Rows below it are left out. That goes by the value as it is stored, which a policy may have changed.
    pub floor: Option<Cutoff>,
}

impl Sifting {
    /// Spares the source from sending rows that the sieve would drop.
    pub(crate) fn condition(&self, shape: &Shape, dialect: &dyn Dialect) -> Option<String> {
        let is_short = |suspects: &&std::collections::BTreeSet<u32>| (1..=MAX_RANGES_IN_SQL).contains(&suspects.len());
        let suspects = self.audit.suspects.as_ref().filter(is_short).filter(|_| self.audit.ranging == Ranging::Ids)?;
        let place = place_in_round(&dialect.column(shape.at(&shape.key).next()?));
        let between =
            |range: &u32| format!("{place} BETWEEN {} AND {}", range * IDS_IN_A_ROW, (range + 1) * IDS_IN_A_ROW - 1);
        Some(format!("({})", suspects.iter().map(between).collect::<Vec<_>>().join(" OR ")))
    }
}

pub struct Sieve<'a> {
    sifting: &'a Sifting,
    digester: Digester<'a>,
    /// The retention column, and the lowest value that is read.
    floor: Option<(usize, CursorValue)>,
    reader: csv_core::Reader,
    /// The row in hand: its line, and its fields unquoted.
    line: Chunk,
    text: Vec<u8>,
    fields: Vec<Range<usize>>,
}

impl<'a> Sieve<'a> {
    pub fn new(sifting: &'a Sifting, shape: &'a Shape) -> Self {
        let (digester, mut reader) = (Digester::new(shape, &sifting.audit), csv_core::Reader::new());
        // Past its first byte, the reader no longer takes a value's own U+FEFF for a byte order mark.
        reader.read_field(b"\n", &mut [0]);
        let place = |floor: &Cutoff| Some((shape.names().position(|name| *name == floor.column)?, floor.value));
        Self {
            sifting,
            digester,
            floor: sifting.floor.as_ref().and_then(place),
            reader,
            line: Chunk::new(&[], 0),
            text: Vec::new(),
            fields: Vec::new(),
        }
    }

    pub fn sift(&mut self, encoder: &mut Encoder, row: &Row, chunk: &mut Chunk) -> Result<()> {
        self.line.csv.clear();
        self.line.rejects.clear();
        encoder.encode(row, &mut self.line)?;
        if self.line.csv.is_empty() {
            return Ok(());
        }
        self.split();
        let text = simdutf8::basic::from_utf8(&self.text).map_err(|_| unreadable())?;
        let field = |at: usize| self.fields.get(at).and_then(|field| text.get(field.clone())).unwrap_or_default();
        // NULL is no time, and is below nothing.
        let is_below = |(at, floor): (usize, CursorValue)| {
            CursorValue::parse(floor.column_type(), field(at)).is_some_and(|value| value < floor)
        };
        if self.floor.is_some_and(is_below) {
            return Ok(());
        }
        let range = self.digester.range(field);
        if self.sifting.only_sums {
            add_sum(&mut chunk.tally.sums, range, (1, self.digester.checksum(field)));
        } else if self.sifting.audit.suspects.as_ref().is_none_or(|suspects| suspects.contains(&range)) {
            chunk.csv.extend_from_slice(&self.line.csv);
            chunk.tally.rows += 1;
            chunk.tally.escaped.append(&mut self.line.tally.escaped);
        }
        Ok(())
    }

    fn split(&mut self) {
        let (mut rest, mut end) = (self.line.csv.as_slice(), 0);
        self.text.resize(rest.len(), 0);
        self.fields.clear();
        while !rest.is_empty() {
            let (result, read, written) = self.reader.read_field(rest, &mut self.text[end..]);
            if !matches!(result, ReadFieldResult::Field { .. }) {
                break;
            }
            self.fields.push(end..end + written);
            (rest, end) = (&rest[read..], end + written);
        }
        self.text.truncate(end);
    }
}
