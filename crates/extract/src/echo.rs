//! Adds each row to the digests by which an unchanged batch is known.

use nightshift_core::batch::Part;
use nightshift_core::cursor::{CursorValue, Scope};
use nightshift_core::echo::{Digests, Listening};
use nightshift_core::identity::{of_key_part, of_line};
use nightshift_core::shape::Shape;
use nightshift_core::spec::Policy;

use crate::row::Row;

/// Where a cursor's range begins. A row that is misjudged only makes two digests differ.
enum Start {
    Anywhere,
    Id(i128),
    /// Times sort as their text does, once the bound has no closing zeros.
    Time(String),
}

pub struct Listener<'a> {
    listening: &'a Listening,
    shape: &'a Shape,
    part: Part,
    /// Nothing if the next batch reads every row.
    starts: Option<Vec<(usize, Start)>>,
}

impl<'a> Listener<'a> {
    pub fn new(listening: &'a Listening, shape: &'a Shape, part: Part) -> Self {
        let start = |from: Option<CursorValue>| match from {
            None => Start::Anywhere,
            Some(CursorValue::Integer(id)) => Start::Id(id),
            Some(day @ CursorValue::Date(_)) => Start::Time(day.to_string()),
            Some(time) => Start::Time(time.to_string().trim_end_matches('0').trim_end_matches('.').to_owned()),
        };
        let starts = match &listening.next_scope {
            Scope::Ranges { ranges, .. } => {
                Some(ranges.iter().map(|range| (range.column, start(range.from))).collect())
            }
            Scope::Whole | Scope::Except(_) => None,
        };
        Self { listening, shape, part, starts }
    }

    /// `line` is the row's CSV: only what may leave the source is hashed.
    pub fn hear(&self, row: &Row, line: &[u8], digests: &mut Digests) {
        let mut heard = Digests::default();
        if self.listening.to_keys {
            let is_plain = self.shape.at(&self.shape.key).all(|column| column.policy == Policy::Keep);
            heard.keys = if is_plain {
                self.shape.key.iter().fold(0, |sum, &at| of_key_part(sum, row.get(at)))
            } else {
                of_line(line)
            };
        }
        if self.part == Part::Rows {
            let is_next = self.is_read_next(row);
            if is_next || self.listening.expected.is_some() {
                heard.rows = of_line(line);
                heard.next_rows = if is_next { heard.rows } else { 0 };
            }
        }
        digests.add(heard);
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
