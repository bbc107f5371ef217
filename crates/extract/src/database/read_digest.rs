//! Adds each row to the digests by which an unchanged batch is known.

use nightshift_core::cursor::CursorValue;
use nightshift_core::identity::{of_key_part, of_line};
use nightshift_core::source::scope::Scope;
use nightshift_core::source::shape::Shape;
use nightshift_core::source::slice::Part;
use nightshift_core::spec::columns::Policy;
use nightshift_core::state::read_digest::{DigestCheck, Digests};

use crate::row::Row;

/// Where a cursor's range begins. A row that is misjudged only makes two digests differ.
enum Start {
    Anywhere,
    Id(i128),
    /// Times sort as their text does, once the bound has no closing zeros.
    Time(String),
}

pub struct ReadDigester<'a> {
    digest_check: &'a DigestCheck,
    shape: &'a Shape,
    part: Part,
    /// Tells a tenant's keys from the same ones of another.
    key_seed: u64,
    /// Nothing if the next batch reads every row.
    starts: Option<Vec<(usize, Start)>>,
}

impl<'a> ReadDigester<'a> {
    pub fn new(digest_check: &'a DigestCheck, shape: &'a Shape, part: Part, tenant: Option<&str>) -> Self {
        let start = |from: Option<CursorValue>| match from {
            None => Start::Anywhere,
            Some(CursorValue::Integer(id)) => Start::Id(id),
            Some(day @ CursorValue::Date(_)) => Start::Time(day.to_string()),
            Some(time) => Start::Time(time.to_string().trim_end_matches('0').trim_end_matches('.').to_owned()),
        };
        let starts = match &digest_check.next_scope {
            Scope::Ranges { ranges, .. } => {
                Some(ranges.iter().map(|range| (range.column, start(range.from))).collect())
            }
            Scope::Whole | Scope::Except(_) => None,
        };
        Self { digest_check, shape, part, key_seed: tenant.map_or(0, |name| of_line(name.as_bytes())), starts }
    }

    /// `line` is the row's CSV: only what may leave the source is hashed.
    pub fn add(&self, row: &Row, line: &[u8], digests: &mut Digests) {
        let mut own = Digests::default();
        if self.digest_check.covers_keys {
            let is_plain = self.shape.at(&self.shape.key).all(|column| column.policy == Policy::Keep);
            own.keys = if is_plain {
                self.shape.key.iter().fold(self.key_seed, |sum, &at| of_key_part(sum, row.get(at)))
            } else {
                of_line(line)
            };
        }
        if self.part == Part::Rows {
            let is_next = self.is_read_next(row);
            if is_next || self.digest_check.expected.is_some() {
                own.rows = of_line(line);
                own.next_rows = if is_next { own.rows } else { 0 };
            }
        }
        digests.add(own);
    }

    fn is_read_next(&self, row: &Row) -> bool {
        let Some(starts) = &self.starts else { return true };
        let reaches = |(at, start): &(usize, Start)| {
            row.get(*at).is_some_and(|value| match start {
                Start::Anywhere => true,
                Start::Id(from) => str::from_utf8(value).ok().and_then(|id| id.parse::<i128>().ok()) >= Some(*from),
                Start::Time(from) => value >= from.as_bytes(),
            })
        };
        starts.iter().any(reaches) || starts.iter().all(|(at, _)| row.get(*at).is_none())
    }
}
