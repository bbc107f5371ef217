//! The files that a table has loaded: under which names, in which order, and with what contents.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Not;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::contents::{Contents, ContentsRead};
use super::files::{Listed, MAX_KEY_BYTES};
use super::matching::copy_among;
use super::moves::Origins;
use crate::failure::{Failure, Kind, Result};
use crate::name::TableName;

/// Of the register's own bytes, and in the first four of them. Format 1 went on with digests, and 2 goes on with JSON.
const FORMAT: u32 = 2;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Register {
    /// In the order of their loading.
    pub(super) files: Vec<Entry>,
    /// From format 1: a digest of each key, and of its ETag. A listing gives them their names.
    unnamed: HashMap<u128, u64>,
    /// The table's state does not name it, so it says only what each file's rows are called, and in what order they came.
    pub(super) is_stray: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub key: String,
    pub etag: u64,
    pub size: u64,
    /// Nothing if it has no rows, or has not been read to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Contents>,
    /// Further ETags that were found to stand for these contents.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_etags: Vec<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
    /// When it was written, if its first key was also that of a file that has moved away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_gone: bool,
    /// It was loaded under format 1, which took no checksums.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_of_format_1: bool,
}

fn digest<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let digest = Sha256::digest(text);
    std::array::from_fn(|at| digest[at])
}

fn key_digest(key: &str) -> u128 {
    u128::from_be_bytes(digest(key))
}

fn etag_digest(etag: &str) -> u64 {
    u64::from_be_bytes(digest(etag.trim_matches('"')))
}

impl Entry {
    pub fn of(Listed { object, .. }: &Listed) -> Self {
        let (key, etag, size) = (object.key.clone(), etag_digest(&object.etag), object.size);
        Self {
            key,
            etag,
            size,
            contents: None,
            other_etags: Vec::new(),
            moved_from: None,
            reused_at: None,
            is_gone: false,
            is_of_format_1: false,
        }
    }

    pub fn first_key(&self) -> &str {
        self.moved_from.as_ref().unwrap_or(&self.key)
    }

    /// Its rows' `_file`. That never changes, so a move leaves the table, its archive and the lake as they are.
    pub fn label(&self) -> String {
        let key = self.first_key();
        let Some(time) = self.reused_at else { return key.to_owned() };
        let suffix = time.strftime("@%Y%m%dT%H%M%SZ").to_string();
        format!("{}{suffix}", &key[..key.floor_char_boundary(MAX_KEY_BYTES as usize - suffix.len())])
    }

    pub fn etags(&self) -> impl Iterator<Item = u64> {
        [self.etag].into_iter().chain(self.other_etags.iter().copied())
    }

    pub fn may_have_rows(&self) -> bool {
        self.contents.is_some() || self.is_of_format_1
    }
}

impl Register {
    pub fn has(&self, key: &str, etag: &str) -> bool {
        let etag = etag_digest(etag);
        let is_named = |file: &Entry| file.etag == etag && file.key == key && !file.is_gone;
        !self.is_stray && (self.files.iter().any(is_named) || self.unnamed.get(&key_digest(key)) == Some(&etag))
    }

    /// Its files, with those of format 1 that are still there. Also returns the ETags of those that are not.
    pub(super) fn named(&self, listed: &[Listed]) -> (Vec<Entry>, HashSet<u64>) {
        let (mut unnamed, mut files) = (self.unnamed.clone(), Vec::new());
        for file in listed.iter().filter(|_| !self.unnamed.is_empty()) {
            let etag = unnamed.remove(&key_digest(&file.object.key));
            files.extend(etag.map(|etag| Entry { etag, is_of_format_1: true, ..Entry::of(file) }));
        }
        files.extend_from_slice(&self.files);
        (files, unnamed.into_values().collect())
    }

    pub(super) fn of(files: Vec<Entry>) -> Self {
        Self { files, ..Self::default() }
    }

    /// What is left of it for a table whose state has lost track of it. Only moves make any of it matter.
    pub fn into_stray(self) -> Self {
        let has_moves = self.files.iter().any(|file| file.label() != file.key);
        if has_moves { Self { is_stray: true, ..self } } else { Self::default() }
    }

    pub fn other_etags(&self) -> usize {
        self.files.iter().map(|file| file.other_etags.len()).sum()
    }

    /// Returns whether any of it is news.
    pub fn note_contents(&mut self, read: &ContentsRead, skipped: &BTreeSet<String>) -> bool {
        let read = read.by_key();
        let mut is_news = false;
        for file in self.files.iter_mut().filter(|file| !file.is_gone && file.contents.is_none()) {
            file.contents = read(&file.key).filter(|_| !skipped.contains(&file.label()));
            is_news |= file.contents.is_some();
        }
        is_news
    }

    /// Notes the files of a batch that were taken for new by their ETags, and have turned out to be these files.
    /// Returns whether there are any. `next` is the batch's register.
    pub fn recognise(&mut self, next: &Self) -> bool {
        let version = |file: &Entry| (file.label(), file.etag);
        let known: HashSet<_> = self.files.iter().map(version).collect();
        let staying: HashSet<_> = next.files.iter().filter(|file| !file.is_gone).map(Entry::label).collect();
        let summed = self
            .files
            .iter()
            .enumerate()
            .filter_map(|(at, file)| Some((at, file.contents?.crc.into(), file.first_key())));
        let origins = Origins::of(summed);
        let mut by_key = HashMap::new();
        let mut leaving: HashMap<_, Vec<_>> = HashMap::new();
        for (at, file) in self.files.iter().enumerate() {
            by_key.entry(&file.key).or_insert_with(Vec::new).push(at);
            if let Some(contents) = file.contents.filter(|_| !file.is_gone && !staying.contains(&file.label())) {
                leaving.entry(contents.crc).or_default().push(at);
            }
        }
        let mut found = Vec::new();
        for new in next.files.iter().filter(|file| !known.contains(&version(file))) {
            let Some(contents) = new.contents else { continue };
            let is_same = |at: &usize| (self.files[*at].size, self.files[*at].contents) == (new.size, Some(contents));
            let twin = leaving.get(&contents.crc).into_iter().flatten().copied().find(is_same);
            let kin =
                by_key.get(&new.key).into_iter().flatten().copied().chain(origins.find(contents.crc.into(), &new.key));
            let unknown =
                kin.filter(is_same).chain(twin).filter(|&at| self.files[at].etags().all(|etag| etag != new.etag));
            found.extend(unknown.map(|at| (at, new.etag)));
        }
        found.sort_unstable();
        found.dedup();
        found.iter().for_each(|&(at, etag)| self.files[at].other_etags.push(etag));
        !found.is_empty()
    }

    /// Once their contents are noted.
    pub fn copy_among_last(&self, count: usize, table: &TableName) -> Option<Failure> {
        copy_among(&self.files[self.files.len().saturating_sub(count)..], table)
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = FORMAT.to_be_bytes().to_vec();
        serde_json::to_writer(&mut bytes, &self.files).map_err(|error| Kind::Service.because(error))?;
        Ok(bytes)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let of_format_1 = |entry: &[u8; 24]| {
            let (key, etag) = (std::array::from_fn(|at| entry[at]), std::array::from_fn(|at| entry[16 + at]));
            (u128::from_be_bytes(key), u64::from_be_bytes(etag))
        };
        let read = bytes.split_first_chunk().and_then(|(format, rest)| {
            match (u32::from_be_bytes(*format), rest.as_chunks()) {
                (1, (entries, [])) => {
                    Some(Self { unnamed: entries.iter().map(of_format_1).collect(), ..Self::default() })
                }
                (FORMAT, _) => serde_json::from_slice(rest).ok().map(Self::of),
                _ => None,
            }
        });
        read.ok_or_else(|| Kind::Service.because("the list of loaded files is damaged, or a newer Nightshift wrote it"))
    }
}
