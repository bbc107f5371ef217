//! Checksums of files' bytes, taken as they are read. An ETag is none: it changes under KMS, and with an upload's parts.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::identity;

/// The CRC-32 of some of a file's bytes: all of them, or in Parquet the last ones, which hold its footer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Contents {
    pub crc: u32,
    pub bytes: u64,
}

impl Contents {
    fn then(self, next: Self) -> Self {
        let [mut both, second] = [self, next].map(|part| crc32fast::Hasher::new_with_initial_len(part.crc, part.bytes));
        both.combine(&second);
        Self { crc: both.finalize(), bytes: self.bytes + next.bytes }
    }
}

/// Of the files that have rows, in the order of reading. A digest stands for each key, as there may be very many.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentsRead(Vec<(u64, Contents)>);

impl ContentsRead {
    pub fn push(&mut self, key: &str, next: Contents) {
        self.add(&Self(vec![(identity::of_line(key.as_bytes()), next)]));
    }

    /// A file's spans come one after another.
    pub fn add(&mut self, later: &Self) {
        for &(file, next) in &later.0 {
            match self.0.last_mut() {
                Some((last, so_far)) if *last == file => *so_far = so_far.then(next),
                _ => self.0.push((file, next)),
            }
        }
    }

    pub fn by_key(&self) -> impl Fn(&str) -> Option<Contents> + use<> {
        let all: HashMap<_, _> = self.0.iter().copied().collect();
        move |key| all.get(&identity::of_line(key.as_bytes())).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_has_one_checksum_wherever_it_is_cut() {
        let of = |part: &[u8]| Contents { crc: crc32fast::hash(part), bytes: part.len() as u64 };
        let text = b"id,v\n1,a\n2,b\n";
        for cut in 0..text.len() {
            let mut read = ContentsRead::default();
            [&text[..cut], &text[cut..]].into_iter().for_each(|part| read.push("a", of(part)));
            assert_eq!(read.by_key()("a"), Some(of(text)));
        }
    }
}
