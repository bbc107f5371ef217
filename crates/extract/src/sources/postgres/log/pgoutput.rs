//! Takes the keys out of pgoutput's messages, in version 1 of its protocol.
//!
//! <https://www.postgresql.org/docs/current/protocol-logicalrep-message-formats.html>

use std::collections::HashMap;

use bytes::Buf;
use nightshift_core::source::writers::Transactions;
use nightshift_core::types::ColumnType;

use crate::changes::keys::is_text;
use crate::changes::{Collected, Watched};

const IS_IDENTITY: u8 = 1;
const NO_KEY: &str = "a change of its rows came without their key";

#[derive(Default)]
pub struct Decoder {
    pub watched: Vec<Watched>,
    /// By the oid of a table or of one of its partitions, the watched tables that its rows are in.
    pub members: HashMap<u32, Vec<usize>>,
    pub open: Transactions,
    pub unseen: Transactions,
    /// The same, as the latest description has them.
    layouts: HashMap<u32, Vec<Layout>>,
}

/// A watched table, and where its key stands in a row.
type Layout = (usize, Option<Vec<usize>>);

/// What a message says of the position.
#[derive(Debug, PartialEq, Eq)]
pub enum Progress {
    /// Of a transaction that commits there.
    Begin(u64),
    /// All is read up to there.
    Commit(u64),
    None,
}

/// Nothing for a value that is NULL, or was left out as unchanged.
type Tuple<'a> = Vec<Option<&'a [u8]>>;

impl Decoder {
    /// Nothing if the message is cut short, or of an unknown kind.
    pub fn decode(&mut self, mut message: &[u8], keys: &mut Collected) -> Option<Progress> {
        let rest = &mut message;
        match rest.try_get_u8().ok()? {
            b'B' => {
                let (commit, _time, id) =
                    (rest.try_get_u64().ok()?, rest.try_get_i64().ok()?, rest.try_get_u32().ok()?);
                if !self.open.is_empty() {
                    self.unseen.extend(self.open.get(&id.to_string()).cloned());
                }
                return Some(Progress::Begin(commit));
            }
            b'C' => return rest.get(9..)?.try_get_u64().ok().map(Progress::Commit),
            b'R' => self.describe(rest)?,
            b'I' | b'U' | b'D' => self.change(rest, keys)?,
            b'T' => {
                let (count, _options) = (rest.try_get_u32().ok()?, rest.try_get_u8().ok()?);
                for _ in 0..count {
                    let tables = self.members.get(&rest.try_get_u32().ok()?);
                    tables.into_iter().flatten().for_each(|table| keys.doubt(*table, "it was truncated"));
                }
            }
            // An origin, and the name of a type.
            b'O' | b'Y' => {}
            _ => return None,
        }
        Some(Progress::None)
    }

    fn describe(&mut self, rest: &mut &[u8]) -> Option<()> {
        let oid = rest.try_get_u32().ok()?;
        let (_schema, _name, _identity) = (name(rest)?, name(rest)?, rest.try_get_u8().ok()?);
        let mut columns = Vec::new();
        for _ in 0..rest.try_get_u16().ok()? {
            columns.push((rest.try_get_u8().ok()? & IS_IDENTITY != 0, name(rest)?));
            rest.split_off(..8)?;
        }
        let layout = |table: &usize| {
            let key = self.watched[*table].key.iter();
            (
                *table,
                key.map(|own| columns.iter().position(|column| *column == (true, own.source.name.as_bytes())))
                    .collect(),
            )
        };
        self.layouts.insert(oid, self.members.get(&oid).into_iter().flatten().map(layout).collect());
        Some(())
    }

    /// An update has the old key, if it changed or the identity is the whole row, and then the new row.
    fn change(&self, rest: &mut &[u8], keys: &mut Collected) -> Option<()> {
        let layouts = self.layouts.get(&rest.try_get_u32().ok()?)?;
        if !layouts.iter().any(|(table, _)| keys.wants(*table)) {
            return Some(());
        }
        let (first, second) = (tuple(rest)?, if rest.is_empty() { None } else { Some(tuple(rest)?) });
        for (table, layout) in layouts {
            let Some(layout) = layout else {
                keys.doubt(*table, NO_KEY);
                continue;
            };
            let value = |tuple: &Tuple<'_>, at: usize| tuple.get(at).is_some_and(Option::is_some);
            if !layout.iter().all(|&at| value(&first, at)) {
                keys.doubt(*table, NO_KEY);
                continue;
            }
            let is_rekeyed = |new: &&Tuple| layout.iter().any(|&at| value(new, at) && new[at] != first[at]);
            for row in [&first].into_iter().chain(second.as_ref().filter(is_rekeyed)) {
                // A long value that stays as it was is only in the old row.
                let values = layout.iter().filter_map(|&at| row.get(at).copied().flatten().or(first[at]));
                if !values.clone().all(is_text) {
                    keys.doubt(*table, NO_KEY);
                } else if keys.wants(*table) {
                    keys.add(
                        *table,
                        values
                            .zip(&self.watched[*table].key)
                            .map(|(value, column)| canonical(value, column.source.natural)),
                    );
                }
            }
        }
        Some(())
    }
}

fn canonical(value: &[u8], kind: ColumnType) -> &[u8] {
    match (kind, value) {
        (ColumnType::Boolean, b"t") => b"true",
        (ColumnType::Boolean, _) => b"false",
        (ColumnType::Varbyte(_), [b'\\', b'x', hex @ ..]) => hex,
        _ => value,
    }
}

fn name<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let name = rest.split_off(..memchr::memchr(0, rest)?)?;
    rest.split_off_first().map(|_| name)
}

fn tuple<'a>(rest: &mut &'a [u8]) -> Option<Tuple<'a>> {
    let (_kind, count) = (rest.try_get_u8().ok()?, rest.try_get_u16().ok()?);
    let mut values = Vec::with_capacity(count.into());
    for _ in 0..count {
        values.push(match rest.try_get_u8().ok()? {
            b'n' | b'u' => None,
            b't' => {
                let length = rest.try_get_u32().ok()? as usize;
                Some(rest.split_off(..length)?)
            }
            _ => return None,
        });
    }
    Some(values)
}
