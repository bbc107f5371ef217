//! Table maps and row events. A key's columns are found by the names in each map, never by their places.

use bytes::Buf;

use super::values::{Spelling, Stored};
use crate::changes::Collected;
use crate::sources::mysql::wire::length;

const COLUMN_NAMES: u8 = 4;
const HAS_PARTIAL_JSON: usize = 1;

/// A watched table, as the binlog knows it.
pub struct Target {
    pub schema: String,
    pub name: String,
    /// Nothing if the log cannot serve it.
    pub key: Option<Vec<(String, Spelling)>>,
}

pub struct TableMap {
    columns: Vec<Stored>,
    json_columns: usize,
    /// For each watched table that it is of: its place, and the columns of its key.
    keys: Vec<(usize, Vec<(usize, Spelling)>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Images {
    /// An insert or a delete.
    One,
    Two,
    /// An update whose JSON values may be differences.
    PartialTwo,
}

fn counted<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(rest).ok()?;
    rest.split_off(..length)
}

/// The schema and the table of a map. `rest` follows the table's id and flags.
pub fn names<'a>(rest: &mut &'a [u8]) -> Option<[&'a [u8]; 2]> {
    let mut name = || {
        let length = usize::from(rest.try_get_u8().ok()?);
        rest.split_off(..length + 1).map(|name| &name[..length])
    };
    Some([name()?, name()?])
}

impl TableMap {
    /// `rest` follows the names. The error is why the `tables` cannot be followed.
    pub fn parse(mut rest: &[u8], tables: &[usize], targets: &[Target]) -> Result<Self, &'static str> {
        const UNKNOWN: &str = "the log has a column of it in an unknown form";
        let (kinds, mut metadata) = (counted(&mut rest).ok_or(UNKNOWN)?, counted(&mut rest).ok_or(UNKNOWN)?);
        let columns: Vec<_> =
            kinds.iter().map(|kind| Stored::of(*kind, &mut metadata)).collect::<Option<_>>().ok_or(UNKNOWN)?;
        rest.split_off(..kinds.len().div_ceil(8)).ok_or(UNKNOWN)?;
        let mut names = Vec::new();
        while let Ok(field) = rest.try_get_u8() {
            let mut value = counted(&mut rest).ok_or(UNKNOWN)?;
            while field == COLUMN_NAMES && !value.is_empty() {
                names.push(counted(&mut value).ok_or(UNKNOWN)?);
            }
        }
        if names.len() != columns.len() {
            return Err("some of its changes were logged while `binlog_row_metadata` was not FULL");
        }
        let place = |(name, spelling): &(String, Spelling)| {
            Some((names.iter().position(|own| *own == name.as_bytes())?, *spelling))
        };
        let key =
            |table: &usize| Some((*table, targets[*table].key.as_ref()?.iter().map(place).collect::<Option<_>>()?));
        let keys = tables
            .iter()
            .map(key)
            .collect::<Option<_>>()
            .ok_or("some of its changes were logged under other columns")?;
        let json_columns =
            kinds.iter().filter(|kind| **kind == mysql_common::constants::ColumnType::MYSQL_TYPE_JSON as u8).count();
        Ok(Self { columns, json_columns, keys })
    }

    pub fn tables(&self) -> impl Iterator<Item = usize> {
        self.keys.iter().map(|(table, _)| *table)
    }

    /// Which columns each image has. `rest` follows an event's fixed fields, and is left at its rows.
    pub fn present(&self, rest: &mut &[u8], images: Images) -> Option<[Vec<usize>; 2]> {
        let count = length(rest).ok().filter(|count| *count == self.columns.len())?;
        let mut present = || {
            rest.split_off(..count.div_ceil(8)).map(|bits| Vec::from_iter((0..count).filter(|at| is_set(bits, *at))))
        };
        Some([present()?, if images == Images::One { Vec::new() } else { present()? }])
    }

    /// Nothing if a row cannot be read, or lacks its key.
    pub fn collect(
        &self,
        mut rows: &[u8],
        [before, after]: &[Vec<usize>; 2],
        images: Images,
        keys: &mut Collected,
    ) -> Option<()> {
        let (mut old, mut text, mut ends) = (vec![None; self.columns.len()], Vec::new(), Vec::new());
        let mut new = old.clone();
        let mut add = |table, key: &[(usize, Spelling)], row: &[Option<&[u8]>]| {
            text.clear();
            ends.clear();
            ends.push(0);
            for &(at, spelling) in key {
                self.columns[at].write(row[at]?, spelling, &mut text)?;
                ends.push(text.len());
            }
            keys.add(table, ends.windows(2).map(|ends| &text[ends[0]..ends[1]]));
            Some(())
        };
        while !rows.is_empty() {
            let left = rows.len();
            self.image(&mut rows, before, &mut old)?;
            // What an update leaves out of the new image stays as it was.
            new.copy_from_slice(&old);
            if images == Images::PartialTwo && length(&mut rows).ok()? & HAS_PARTIAL_JSON != 0 {
                rows.split_off(..self.json_columns.div_ceil(8))?;
            }
            self.image(&mut rows, after, &mut new).filter(|()| rows.len() < left)?;
            for (table, key) in &self.keys {
                add(*table, key, &old)?;
                if key.iter().any(|(at, _)| old[*at] != new[*at]) {
                    add(*table, key, &new)?;
                }
            }
        }
        Some(())
    }

    fn image<'a>(&self, rows: &mut &'a [u8], present: &[usize], values: &mut [Option<&'a [u8]>]) -> Option<()> {
        let nulls = rows.split_off(..present.len().div_ceil(8))?;
        for (number, &at) in present.iter().enumerate() {
            values[at] = if is_set(nulls, number) { None } else { Some(self.columns[at].take(rows)?) };
        }
        Some(())
    }
}

fn is_set(bits: &[u8], at: usize) -> bool {
    bits[at / 8] >> (at % 8) & 1 == 1
}
