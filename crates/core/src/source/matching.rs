//! Says which loaded file each listed one is, and where that takes a word from the user.

use std::collections::{HashMap, HashSet};

use super::files::{Listing, split};
use super::moves::{Origins, is_move};
use super::register::{Entry, Register};
use crate::command::command;
use crate::failure::{Failure, Kind};
use crate::name::TableName;

/// With a place among the loaded files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Match {
    New,
    Same(usize),
    Overwritten(usize),
    CopyOf(usize),
    /// It has the key of a file that went earlier, and other contents.
    Succeeds(usize),
}

pub struct Matching {
    pub loaded: Vec<Entry>,
    /// Each listed file as it would be registered if it were new, and what it is.
    pub listed: Vec<(Entry, Match)>,
    /// For each loaded file, whether it is there in some form.
    is_there: Vec<bool>,
    /// The ETags of the files of format 1 that are gone. Their names were not kept.
    lost_unnamed: HashSet<u64>,
}

impl Matching {
    /// A file is the loaded one of its key, or else one of its contents that has left its place, or else new.
    pub fn of(register: &Register, listing: &Listing) -> Self {
        let (loaded, lost_unnamed) = register.named(&listing.files);
        let places = |is_gone: bool| loaded.iter().enumerate().filter(move |(_, old)| old.is_gone == is_gone);
        let by_key: HashMap<_, _> = places(true).chain(places(false)).map(|(at, old)| (old.key.as_str(), at)).collect();
        let mut listed: Vec<_> = listing.files.iter().map(|file| (Entry::of(file), Match::New)).collect();
        let mut is_there = vec![false; loaded.len()];
        for (new, found) in &mut listed {
            if let Some(&at) =
                by_key.get(new.key.as_str()).filter(|&&at| loaded[at].etags().any(|etag| etag == new.etag))
            {
                (*found, is_there[at]) = (Match::Same(at), true);
            }
        }
        let latest_of_name: HashMap<_, _> = loaded.iter().enumerate().map(|(at, old)| (old.first_key(), at)).collect();
        let versions =
            loaded.iter().enumerate().flat_map(|(at, old)| old.etags().map(move |etag| (at, etag, old.first_key())));
        let origins = Origins::of(versions);
        // These have no checksum. One that seems to have moved is read again, in place of its own rows.
        let unsummed = loaded.iter().enumerate().filter(|(_, old)| old.is_of_format_1 && old.contents.is_none());
        let by_size = Origins::of(unsummed.map(|(at, old)| (at, old.size, old.first_key())));
        for (file, (new, found)) in listing.files.iter().zip(&mut listed) {
            if *found != Match::New || new.size == 0 {
                continue;
            }
            let equal = origins.find(new.etag, &file.object.key);
            // An export that has one name each night may come to have an earlier night's contents.
            let is_reuse = |at: usize| loaded[at].first_key() == new.key;
            let has_moved = |&&at: &&usize| match &loaded[at] {
                _ if is_there[at] => false,
                old if old.is_gone => old.moved_from.is_none() && !is_reuse(at),
                old => !is_reuse(at) || latest_of_name.get(old.first_key()) == Some(&at),
            };
            let alike = by_size.find(new.size, &file.object.key);
            let has_left = |at: &&usize| !is_reuse(**at) && has_moved(at);
            if let Some(&at) = equal.iter().rfind(has_moved).or_else(|| alike.iter().rfind(has_left)) {
                (*found, is_there[at]) = (Match::Same(at), true);
            } else if let Some(&at) =
                equal.iter().rfind(|&&at| is_there[at] && !is_reuse(at) && loaded[at].may_have_rows())
            {
                *found = Match::CopyOf(at);
            }
        }
        for (new, found) in listed.iter_mut().filter(|(_, found)| *found == Match::New) {
            match by_key.get(new.key.as_str()).filter(|&&at| !is_there[at]) {
                Some(&at) if loaded[at].is_gone && loaded[at].may_have_rows() => *found = Match::Succeeds(at),
                Some(&at) => (*found, is_there[at]) = (Match::Overwritten(at), true),
                None => {}
            }
        }
        Self { loaded, listed, is_there, lost_unnamed }
    }

    pub fn gone(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.loaded.iter().enumerate().filter(|(at, _)| !self.is_there[*at])
    }

    pub fn newly_gone(&self) -> impl Iterator<Item = (usize, &Entry)> {
        self.gone().filter(|(_, old)| !old.is_gone)
    }

    pub fn has_lost_any(&self) -> bool {
        !self.lost_unnamed.is_empty() || self.newly_gone().next().is_some()
    }

    pub fn copy(&self, table: &TableName) -> Option<Failure> {
        let (copy, original) = self.listed.iter().find_map(|(new, found)| match *found {
            Match::CopyOf(at) => Some((&new.key, &self.loaded[at].key)),
            Match::New | Match::Same(_) | Match::Overwritten(_) | Match::Succeeds(_) => None,
        })?;
        Some(refuse_copy(table, copy, &format!("{original}, which is loaded")))
    }

    /// A file that is gone, and whose contents were loaded once more under a name that is no move: a run came between
    /// the two halves of a renaming.
    pub fn finished_rename(&self) -> Option<Failure> {
        let staying = self.listed.iter().filter_map(|(_, found)| match *found {
            Match::Same(at) => Some(at),
            Match::New | Match::Overwritten(_) | Match::CopyOf(_) | Match::Succeeds(_) => None,
        });
        let mut latest = HashMap::new();
        for at in staying {
            let place = latest.entry((self.loaded[at].size, self.loaded[at].contents)).or_insert(at);
            *place = at.max(*place);
        }
        self.newly_gone().filter(|(_, old)| old.contents.is_some()).find_map(|(at, old)| {
            let new = &self.loaded[*latest.get(&(old.size, old.contents)).filter(|later| **later > at)?];
            let (one, other) = (old.first_key(), new.first_key());
            // A copy under such a name has been accepted.
            (!is_move(one, other) && !is_move(other, one))
                .then(|| ask(format!("{} is gone, and {} has the same contents", old.key, new.key)))
        })
    }

    /// A file that is gone, and whose contents have come under a name that is no move.
    pub fn rename(&self) -> Option<Failure> {
        let with_rows = self.newly_gone().filter(|(_, old)| old.may_have_rows());
        let named = with_rows.flat_map(|(_, old)| old.etags().map(|etag| (etag, (old.key.as_str(), old.first_key()))));
        let by_etag: HashMap<_, _> =
            self.lost_unnamed.iter().map(|&etag| (etag, ("a loaded file", ""))).chain(named).collect();
        let (old, new) = self.newcomers().filter(|new| new.size > 0).find_map(|new| {
            by_etag.get(&new.etag).filter(|(_, first)| *first != new.key).map(|(old, _)| (old, &new.key))
        })?;
        Some(ask(format!("{old} is gone, and {new} has the same contents")))
    }

    /// A file that is gone, and in whose place there is another. `is_output` tells the folders that are written again whole.
    pub fn replacement(&self, is_output: impl Fn(&str) -> bool) -> Option<Failure> {
        let folder = |file: &'_ Entry| split(&file.key).0.to_owned();
        let outputs: HashMap<_, _> =
            self.gone().map(|(_, old)| (folder(old), old)).filter(|(folder, _)| is_output(folder)).collect();
        let by_name = self.listed.iter().find_map(|(new, found)| match *found {
            Match::Succeeds(at) => Some((&self.loaded[at], new)),
            Match::New | Match::Same(_) | Match::Overwritten(_) | Match::CopyOf(_) => None,
        });
        let by_folder = || self.newcomers().find_map(|new| Some((*outputs.get(&folder(new))?, new)));
        // A run may come between the writing of the new parts and the deleting of the old.
        let by_part = || {
            let part =
                |file: &Entry| Some((folder(file), split(&file.key).1.strip_prefix("part-")?.get(..5)?.to_owned()));
            let there = self.loaded.iter().enumerate().filter(|(at, _)| self.is_there[*at]);
            let latest: HashMap<_, _> = there.filter_map(|(at, file)| Some((part(file)?, at))).collect();
            self.newly_gone().filter(|(_, old)| is_output(&folder(old))).find_map(|(at, old)| {
                latest.get(&part(old)?).filter(|later| **later > at).map(|&later| (old, &self.loaded[later]))
            })
        };
        let (old, new) = by_name.or_else(by_folder).or_else(by_part)?;
        let new = if new.key == old.key { "a new file of that name" } else { &new.key };
        Some(ask(format!("{} was deleted, and {new} may have replaced it", old.key)))
    }

    fn newcomers(&self) -> impl Iterator<Item = &Entry> {
        self.listed
            .iter()
            .filter(|(_, found)| !matches!(found, Match::Same(_) | Match::Overwritten(_)))
            .map(|(new, _)| new)
    }
}

fn ask(cause: String) -> Failure {
    Kind::Guard.because(format!("{cause}. Nothing was changed")).remedy(
        "Set `removed_files: remove` if the rows of a file that is gone are to leave the table, \
         or `removed_files: keep` if they are to stay beside the new ones",
    )
}

/// Of files that are new together and have been read, two that are one file and its copy.
pub(super) fn copy_among(new: &[Entry], table: &TableName) -> Option<Failure> {
    let summed =
        || new.iter().enumerate().filter_map(|(at, file)| Some((at, file.contents?.crc.into(), file.key.as_str())));
    let origins = Origins::of(summed());
    summed().find_map(|(at, crc, key)| {
        let original =
            origins.find(crc, key).into_iter().find(|&other| other != at && new[other].size == new[at].size)?;
        Some(refuse_copy(table, key, &format!("{}, which is new too", new[original].key)))
    })
}

fn refuse_copy(table: &TableName, copy: &str, original: &str) -> Failure {
    let accept = command(format!("run --select {table} --accept {table}"));
    Kind::Guard.because(format!("{copy} is a copy of {original}. Nothing was changed")).remedy(format!(
        "Delete one of the two, or leave the copy out with `pattern`. To load the rows of both, run {accept}"
    ))
}
