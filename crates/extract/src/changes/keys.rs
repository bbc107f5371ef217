//! Keys as the source has them. They are not sanitised, so they are stored only under AES-256-GCM.
//!
//! A file is a format byte, a nonce, and the sealed keys. Each value of a key ends in the byte 0xff, which UTF-8 lacks,
//! and each key in 0xfe.

use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::identity::{of_line, seal_key};

use crate::row::{Row, Rows};

const FORMAT: u8 = 2;
const END_OF_VALUE: u8 = 0xff;
const END_OF_KEY: u8 = 0xfe;
/// In hex, a statement's keys stay far below any server's `max_allowed_packet`.
const MAX_PIECE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Keys {
    bytes: Vec<u8>,
    count: u64,
}

fn cipher(hash_key: &[u8]) -> Result<RandomizedNonceKey> {
    RandomizedNonceKey::new(&AES_256_GCM, &seal_key(hash_key)).map_err(cannot_seal)
}

fn cannot_seal(error: aws_lc_rs::error::Unspecified) -> Failure {
    Kind::Service.because(format!("the logged keys cannot be encrypted: {error}"))
}

/// Whether a value can be part of a key here.
pub(crate) fn is_text(value: &[u8]) -> bool {
    value.is_ascii() || str::from_utf8(value).is_ok()
}

impl Keys {
    /// Returns how many bytes that took.
    pub(crate) fn push<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) -> usize {
        let before = self.bytes.len();
        write_key(values, &mut self.bytes);
        self.bytes.push(END_OF_KEY);
        self.count += 1;
        self.bytes.len() - before
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The file, and how many keys it has.
    pub fn seal(mut self, hash_key: &[u8]) -> Result<(Vec<u8>, u64)> {
        let nonce =
            cipher(hash_key)?.seal_in_place_append_tag(Aad::from([FORMAT]), &mut self.bytes).map_err(cannot_seal)?;
        Ok(([&[FORMAT], nonce.as_ref().as_slice(), &self.bytes].concat(), self.count))
    }
}

fn write_key<'a>(values: impl IntoIterator<Item = &'a [u8]>, out: &mut Vec<u8>) {
    for value in values {
        out.extend_from_slice(value);
        out.push(END_OF_VALUE);
    }
}

/// One slice's share of a batch's keys.
pub struct Share {
    number: u64,
    shares: u64,
    bytes: Vec<u8>,
    /// Each one's [`rank`], and its place in `bytes`.
    keys: Vec<(u64, Range<usize>)>,
}

/// Its length and its first bytes. Whole numbers then come out in their own order, which is that of an index.
fn rank(key: &[u8]) -> u64 {
    let mut rank = [u8::try_from(key.len()).unwrap_or(u8::MAX), 0, 0, 0, 0, 0, 0, 0];
    rank[1..].iter_mut().zip(key).for_each(|(place, byte)| *place = *byte);
    u64::from_be_bytes(rank)
}

impl Share {
    pub fn new(number: usize, shares: usize) -> Self {
        Self { number: number as u64, shares: shares.max(1) as u64, bytes: Vec::new(), keys: Vec::new() }
    }

    /// Returns false if the file is of another hash key, or damaged.
    pub fn add_file(&mut self, mut file: Vec<u8>, hash_key: &[u8]) -> Result<bool> {
        let Some(([FORMAT, nonce @ ..], sealed)) = file.split_first_chunk_mut::<{ 1 + NONCE_LEN }>() else {
            return Ok(false);
        };
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let Ok(plain) = cipher(hash_key)?.open_in_place(nonce, Aad::from([FORMAT]), sealed) else { return Ok(false) };
        for key in plain.split(|byte| *byte == END_OF_KEY).filter(|key| !key.is_empty()) {
            if self.shares == 1 || of_line(key) % self.shares == self.number {
                self.keys.push((rank(key), self.bytes.len()..self.bytes.len() + key.len()));
                self.bytes.extend_from_slice(key);
            }
        }
        Ok(true)
    }

    /// Has each key once, in pieces of at most `most`. The same files always give the same pieces.
    pub(crate) fn into_pieces(mut self, most: usize) -> Vec<KeyPiece> {
        let bytes = &self.bytes;
        let order = |(one, its): &(u64, Range<usize>), (other, others): &(u64, Range<usize>)| {
            one.cmp(other).then_with(|| bytes[its.clone()].cmp(&bytes[others.clone()]))
        };
        self.keys.sort_unstable_by(order);
        self.keys.dedup_by(|one, other| order(one, other).is_eq());
        let (share, mut pieces, mut start, mut size) = (Arc::new(self), Vec::new(), 0, 0);
        for (at, (_, key)) in share.keys.iter().enumerate() {
            size += key.len();
            if at + 1 - start == most || size >= MAX_PIECE_BYTES || at + 1 == share.keys.len() {
                pieces.push(KeyPiece { share: share.clone(), keys: start..at + 1 });
                (start, size) = (at + 1, 0);
            }
        }
        pieces
    }
}

/// The keys that one statement asks for.
#[derive(Clone)]
pub struct KeyPiece {
    share: Arc<Share>,
    keys: Range<usize>,
}

fn values(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    key[..key.len().saturating_sub(1)].split(|byte| *byte == END_OF_VALUE)
}

impl KeyPiece {
    pub(crate) fn iter(&self) -> impl Iterator<Item = impl Iterator<Item = &[u8]>> {
        self.share.keys[self.keys.clone()].iter().map(|(_, key)| values(&self.share.bytes[key.clone()]))
    }

    /// Whether it has the key of `row` in just that spelling. `scratch` only spares an allocation.
    pub(crate) fn has(&self, row: &Row, key: &[usize], scratch: &mut Vec<u8>) -> bool {
        scratch.clear();
        write_key(key.iter().map(|&at| row.get(at).unwrap_or_default()), scratch);
        let sought = (rank(scratch), scratch.as_slice());
        let compare = |(rank, own): &(u64, Range<usize>)| (*rank, &self.share.bytes[own.clone()]).cmp(&sought);
        self.share.keys[self.keys.clone()].binary_search_by(compare).is_ok()
    }
}

/// The keys themselves, as rows.
impl Rows for KeyPiece {
    async fn next(&mut self, row: &mut Row) -> Result<bool> {
        let Some(at) = self.keys.next() else { return Ok(false) };
        row.clear();
        values(&self.share.bytes[self.share.keys[at].1.clone()])
            .for_each(|value| row.push_with(|out| out.extend_from_slice(value)));
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(keys: &[[&str; 2]]) -> Vec<u8> {
        let mut all = Keys::default();
        keys.iter().for_each(|key| _ = all.push(key.map(str::as_bytes)));
        all.seal(b"key").unwrap().0
    }

    #[test]
    fn each_key_is_in_one_share_once() {
        let files = [file(&[["10", ""], ["9", "é"], ["", ""]]), file(&[["9", "é"], ["9", "É"]])];
        let mut found = Vec::new();
        for number in 0..3 {
            let mut share = Share::new(number, 3);
            files.iter().for_each(|file| assert!(share.add_file(file.clone(), b"key").unwrap()));
            for piece in share.into_pieces(1) {
                found.extend(piece.iter().map(|key| Vec::from_iter(key.map(String::from_utf8_lossy)).join("|")));
            }
        }
        found.sort();
        assert_eq!(found, ["10|", "9|É", "9|é", "|"]);
    }

    #[test]
    fn a_file_opens_only_whole_and_under_its_key() {
        let sealed = file(&[["ann@example.com", "1"]]);
        assert!(!sealed.windows(3).any(|bytes| bytes == b"ann"));
        assert!(!Share::new(0, 1).add_file(sealed.clone(), b"other").unwrap());
        assert!((0..sealed.len()).all(|cut| !Share::new(0, 1).add_file(sealed[..cut].to_vec(), b"key").unwrap()));
    }
}
