//! Sorts a binlog's events. One of a kind that is not known to be harmless casts doubt on every table.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use bytes::Buf;
use flate2::read::ZlibDecoder;

use super::rows::{self, Images, TableMap, Target};
use super::statements::{self, Effect};
use crate::changes::Collected;
use crate::sources::mysql::wire::length;

pub const HEADER_BYTES: usize = 19;
pub const ROTATE: u8 = 4;
pub const FORMAT_DESCRIPTION: u8 = 15;
/// Each transaction begins with one of these: MySQL's GTID, without one, with a tag, and MariaDB's.
pub const GTIDS: [u8; 4] = [33, 34, 42, 162];
const IS_IGNORABLE: u16 = 0x80;
/// MySQL's own limit on a packet, and so on an event.
const MAX_EVENT_BYTES: u64 = 1 << 30;
const UNREADABLE: &str = "the log has an event that cannot be read";

#[derive(Clone, Copy)]
pub struct Header {
    pub time: u32,
    pub kind: u8,
    pub server: u32,
    pub length: u32,
    /// The low 32 bits of the offset at which it ends. 0 for one that is in no file.
    pub end: u32,
    flags: u16,
}

impl Header {
    pub fn take(event: &mut &[u8]) -> Option<Self> {
        let mut header = event.split_off(..HEADER_BYTES)?;
        let (time, kind, server) = (header.get_u32_le(), header.get_u8(), header.get_u32_le());
        Some(Self {
            time,
            kind,
            server,
            length: header.get_u32_le(),
            end: header.get_u32_le(),
            flags: header.get_u16_le(),
        })
    }
}

#[derive(Default)]
pub struct Decoder {
    pub targets: Vec<Target>,
    pub ignores_case: bool,
    /// By the id that a transaction gives a table. Nothing for one that is not followed.
    maps: HashMap<u64, Option<TableMap>>,
    /// The XA transactions whose rows have been read, and whose commits have not.
    prepared: HashSet<String>,
}

impl Decoder {
    /// `body` is without its checksum.
    pub fn decode(&mut self, header: Header, body: &[u8], keys: &mut Collected) {
        if self.try_decode(header, body, keys).is_none() {
            keys.doubt_all(UNREADABLE);
        }
    }

    fn try_decode(&mut self, header: Header, body: &[u8], keys: &mut Collected) -> Option<()> {
        match header.kind {
            2 | 165 => self.statement(body, header.kind == 165, keys)?,
            19 => self.map(body, keys)?,
            // The first form of row events, the second, and MariaDB's compressed ones of each.
            23 | 25 | 30 | 32 | 166 | 168 | 169 | 171 => self.rows(header.kind, body, Images::One, keys)?,
            24 | 31 | 167 | 170 => self.rows(header.kind, body, Images::Two, keys)?,
            39 => self.rows(header.kind, body, Images::PartialTwo, keys)?,
            40 => self.compressed_transaction(body, keys)?,
            26 => keys.doubt_all("the server has noted an incident, by which its log may lack changes"),
            kind if GTIDS.contains(&kind) => self.maps.clear(),
            // Ends of files and of transactions, heartbeats, a statement's variables or text, and notes on GTIDs or groups.
            3..=5 | 13..=16 | 27..=29 | 35..=38 | 41 | 160 | 161 | 163 | 164 => {}
            _ if header.flags & IS_IGNORABLE != 0 => {}
            kind => keys.doubt_all(&format!("the log has an event of the kind {kind}, which Nightshift does not read")),
        }
        Some(())
    }

    fn statement(&mut self, mut body: &[u8], is_compressed: bool, keys: &mut Collected) -> Option<()> {
        let mut fixed = body.split_off(..13)?.get(8..)?;
        let (schema_bytes, _error, status_bytes) =
            (usize::from(fixed.get_u8()), fixed.get_u16_le(), fixed.get_u16_le());
        body.split_off(..status_bytes.into())?;
        let schema = String::from_utf8_lossy(&body.split_off(..schema_bytes + 1)?[..schema_bytes]);
        let text =
            String::from_utf8_lossy(&if is_compressed { inflate(body)? } else { body.to_vec() }).to_ascii_lowercase();
        match statements::effect(&text) {
            Effect::None => {}
            Effect::OnNamed => {
                let named =
                    self.targets.iter().enumerate().filter(|(_, target)| statements::may_name(&text, &schema, target));
                named.for_each(|(table, _)| keys.doubt(table, "a statement such as ALTER or TRUNCATE has named it"));
            }
            Effect::OnAny => {
                keys.doubt_all("a write was logged as a statement. `binlog_format` has to be ROW in every session")
            }
            Effect::XaEnd(name) => drop(self.prepared.insert(name)),
            // Its rows were logged when it was prepared, and fetched before they could be seen.
            Effect::XaCommit(name) if !self.prepared.remove(&name) => {
                keys.doubt_all("an XA transaction was prepared before the last read, and committed after it")
            }
            Effect::XaCommit(_) => {}
        }
        Some(())
    }

    fn map(&mut self, mut body: &[u8], keys: &mut Collected) -> Option<()> {
        let id = body.split_off(..8)?.get_uint_le(6);
        let [schema, name] = rows::names(&mut body)?;
        let is_same = |own: &str, logged: &[u8]| {
            own.as_bytes() == logged
                || (self.ignores_case && own.to_lowercase() == String::from_utf8_lossy(logged).to_lowercase())
        };
        let is_of = |table: &usize| {
            keys.wants(*table)
                && is_same(&self.targets[*table].name, name)
                && is_same(&self.targets[*table].schema, schema)
        };
        let tables: Vec<_> = (0..self.targets.len()).filter(is_of).collect();
        let map = (!tables.is_empty()).then(|| TableMap::parse(body, &tables, &self.targets)).transpose();
        let map = map.unwrap_or_else(|why| {
            tables.iter().for_each(|table| keys.doubt(*table, why));
            None
        });
        self.maps.insert(id, map);
        Some(())
    }

    fn rows(&self, kind: u8, mut body: &[u8], images: Images, keys: &mut Collected) -> Option<()> {
        let Some(map) = self.maps.get(&body.split_off(..8)?.get_uint_le(6))? else { return Some(()) };
        if matches!(kind, 30..=32 | 39 | 169..=171) {
            let extra = usize::from(body.try_get_u16_le().ok()?).checked_sub(2)?;
            body.split_off(..extra)?;
        }
        let present = map.present(&mut body, images)?;
        let inflated = if kind >= 166 { Some(inflate(body)?) } else { None };
        if map.collect(inflated.as_deref().unwrap_or(body), &present, images, keys).is_none() {
            map.tables().for_each(|table| keys.doubt(table, "a change of its rows came without their key"));
        }
        Some(())
    }

    /// Fields of a type, a length and a value lead up to the events, which have no checksums of their own.
    fn compressed_transaction(&mut self, mut body: &[u8], keys: &mut Collected) -> Option<()> {
        const COMPRESSION: usize = 2;
        let mut is_zstd = false;
        while let field @ 1.. = length(&mut body).ok()? {
            let bytes = length(&mut body).ok()?;
            is_zstd |= body.split_off(..bytes)? == [0] && field == COMPRESSION;
        }
        let mut events: Box<dyn Read> =
            if is_zstd { Box::new(zstd::Decoder::with_buffer(body).ok()?) } else { Box::new(body) };
        let mut event = Vec::new();
        loop {
            event.clear();
            if events.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut event).ok()? == 0 {
                return Some(());
            }
            let header = Header::take(&mut event.as_slice()).filter(|header| header.kind != 40)?;
            let bytes = u64::from(header.length).checked_sub(HEADER_BYTES as u64)?;
            event.clear();
            (events.by_ref().take(bytes.min(MAX_EVENT_BYTES)).read_to_end(&mut event).ok()? as u64 == bytes)
                .then_some(())?;
            self.try_decode(header, &event, keys)?;
        }
    }
}

/// MariaDB's form: a byte whose low bits say how long the length is, the length, and zlib's stream.
fn inflate(compressed: &[u8]) -> Option<Vec<u8>> {
    let (first, rest) = compressed.split_first()?;
    let mut plain = Vec::new();
    let bytes =
        ZlibDecoder::new(rest.get(usize::from(first & 7)..)?).take(MAX_EVENT_BYTES).read_to_end(&mut plain).ok()?;
    ((bytes as u64) < MAX_EVENT_BYTES).then_some(plain)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sources::mysql::binlog::values::Spelling;

    /// Of `d.t (id int, note varchar(9))`, under the id 1.
    const MAP: &[u8] = b"\x01\0\0\0\0\0\0\0\x01d\0\x01t\0\x02\x03\x0f\x02\x09\0\x02\x04\x08\x02id\x04note";
    /// Writes `(7, 'x')` to it.
    const INSERT: &[u8] = b"\x01\0\0\0\0\0\0\0\x02\0\x02\x03\0\x07\0\0\0\x01x";

    /// Whether the table has keys, and whether it is in doubt.
    fn decode(events: &[(u8, &[u8])]) -> (bool, bool) {
        let target = Target { schema: "d".into(), name: "t".into(), key: Some(vec![("id".into(), Spelling::Signed)]) };
        let (mut decoder, mut keys) = (Decoder { targets: vec![target], ..Decoder::default() }, Collected::new([true]));
        for &(kind, body) in events {
            decoder.decode(Header { time: 0, kind, server: 0, length: 0, end: 0, flags: 0 }, body, &mut keys);
        }
        (!keys.take().is_empty(), keys.doubts().next().is_some())
    }

    #[test]
    fn an_event_that_is_unknown_or_cut_short_is_a_doubt() {
        assert_eq!(decode(&[(19, MAP), (30, INSERT)]), (true, false));
        assert_eq!(decode(&[(19, MAP), (172, INSERT)]), (false, true));
        assert_eq!(decode(&[(30, INSERT)]), (false, true));
        assert!((0..MAP.len()).all(|cut| decode(&[(19, &MAP[..cut]), (30, INSERT)]).1));
        assert!((13..INSERT.len()).all(|cut| decode(&[(19, MAP), (30, &INSERT[..cut])]).1));
    }

    #[test]
    fn damaged_events_of_any_kind_cause_no_panic() {
        let mut rng = fastrand::Rng::with_seed(0);
        let doubts = (0..50_000).filter(|_| {
            let [map, rows] = [MAP, INSERT].map(|event| {
                Vec::from_iter(event.iter().map(|byte| if rng.u8(..20) == 0 { rng.u8(..) } else { *byte }))
            });
            decode(&[(19, &map), (if rng.bool() { 30 } else { rng.u8(..) }, &rows)]).1
        });
        assert!(doubts.count() > 10_000);
    }
}
