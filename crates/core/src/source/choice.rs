//! Compares the files that are there with those that a table has loaded, and chooses its next batch.

use std::collections::HashSet;

use super::files::{Listed, Listing, Object, has_partitions};
use super::matching::{Match, Matching};
use super::occasion::{Occasion, Purpose};
use super::register::{Entry, Register};
use crate::failure::Failure;
use crate::identity;
use crate::spec::files::{FileSpec, RemovedFiles};
use crate::spec::load::{LoadSpec, Mode};

/// The keys of emptied files stand in one statement of a batch, and those of overwritten or removed files in several.
const MAX_EMPTIED_BYTES: usize = 20_000;
const MAX_LISTED_BYTES: usize = 1_000_000;
/// So many files that are gone are known if they come back, or if others take their place.
const MAX_GONE: usize = 10_000;

/// A file to read, with its rows' `_file` if that is not its key.
pub type Chosen = (Object, Option<String>);

#[derive(Default)]
pub struct Choice {
    /// Files that were loaded as they are, in the order of their loading.
    pub known: Vec<Chosen>,
    /// The new and the overwritten, in the order of their writing.
    pub fresh: Vec<Chosen>,
    pub register: Register,
    /// These three are values of `_file`.
    pub overwritten: Vec<String>,
    pub emptied: Vec<String>,
    pub removed: Vec<String>,
    pub moved: u64,
    /// Some files are left for another batch.
    pub has_more: bool,
    /// How many of the register's last files must not be copies of one another.
    pub distinct_files: usize,
    /// Only a batch of all files makes the table right.
    pub needs_all: bool,
    /// Why these files cannot be loaded without a word from the user.
    pub doubt: Option<Failure>,
}

impl Choice {
    pub fn objects(&self) -> Vec<Object> {
        self.known.iter().chain(&self.fresh).map(|(object, _)| object.clone()).collect()
    }
}

pub struct Comparison<'a> {
    spec: &'a LoadSpec,
    file_spec: &'a FileSpec,
    occasion: &'a Occasion<'a>,
    listing: &'a Listing,
    matching: Matching,
    is_stray: bool,
}

impl<'a> Comparison<'a> {
    pub fn new(
        spec: &'a LoadSpec,
        file_spec: &'a FileSpec,
        occasion: &'a Occasion<'a>,
        register: &Register,
        listing: &'a Listing,
    ) -> Self {
        let is_elsewhere = occasion.before.is_some_and(|before| match &before.settings {
            Some(settings) => (&settings.source, &settings.from) != (&spec.source.name, &spec.from),
            None => before.origin != identity::of_origin(spec),
        });
        let none = Register::default();
        let matching = Matching::of(if is_elsewhere { &none } else { register }, listing);
        Self { spec, file_spec, occasion, listing, matching, is_stray: register.is_stray }
    }

    /// With `again`, every file is read.
    pub fn choose(&self, again: bool) -> Choice {
        let (loaded, again) = (&self.matching.loaded, again || self.is_stray);
        let first_keys: HashSet<_> = loaded.iter().map(Entry::first_key).collect();
        let mut kept: Vec<_> = loaded.iter().cloned().map(Some).collect();
        let (mut choice, mut known, mut fresh) = (Choice::default(), Vec::new(), Vec::new());
        let (mut listed_bytes, mut emptied_bytes) = (0, 0);
        let chosen = |file: &Listed, entry: &Entry| {
            (file.object.clone(), Some(entry.label()).filter(|label| *label != entry.key))
        };
        for (file, (new, found)) in self.listing.files.iter().zip(&self.matching.listed) {
            let has_room = listed_bytes <= MAX_LISTED_BYTES && emptied_bytes <= MAX_EMPTIED_BYTES;
            let entry = match *found {
                Match::Same(at) => {
                    let old = &loaded[at];
                    let moved_from = Some(old.first_key().to_owned()).filter(|first| *first != new.key);
                    let Entry { contents, reused_at, is_of_format_1, .. } = *old;
                    let entry = Entry { contents, moved_from, reused_at, is_of_format_1, ..new.clone() };
                    let is_proven = old.etag == new.etag || contents.is_some_and(|read| read.bytes == old.size);
                    // The table may have changed in any way while a file was gone.
                    known.extend((again || old.is_gone || !is_proven).then(|| (at, chosen(file, &entry))));
                    choice.moved += u64::from(old.key != new.key);
                    kept[at] = Some(entry);
                    continue;
                }
                // Once one file waits, all later ones do, so that later rows still win.
                _ if choice.has_more => continue,
                Match::Overwritten(_) if !has_room && !again => {
                    choice.has_more = true;
                    continue;
                }
                Match::Overwritten(at) => {
                    let (old, label) = (&loaded[at], loaded[at].label());
                    if has_room {
                        listed_bytes += label.len() + 4;
                        emptied_bytes += if new.size == 0 { label.len() + 4 } else { 0 };
                        choice.emptied.extend((new.size == 0).then(|| label.clone()));
                        choice.overwritten.push(label);
                    }
                    kept[at] = None;
                    Entry { moved_from: old.moved_from.clone(), reused_at: old.reused_at, ..new.clone() }
                }
                Match::New | Match::CopyOf(_) | Match::Succeeds(_) => {
                    Entry { reused_at: first_keys.contains(new.key.as_str()).then_some(file.written), ..new.clone() }
                }
            };
            choice.fresh.push(chosen(file, &entry));
            fresh.push(entry);
        }
        known.sort_by_key(|(at, _)| *at);
        choice.known = known.into_iter().map(|(_, chosen)| chosen).collect();
        let keeps_rows = self.adds_rows() && !self.file_spec.removes_rows();
        let forgotten = self.matching.gone().count().saturating_sub(if keeps_rows { MAX_GONE } else { 0 });
        for (number, (at, old)) in self.matching.gone().enumerate() {
            kept[at] = (number >= forgotten).then(|| Entry { is_gone: true, other_etags: Vec::new(), ..old.clone() });
        }
        choice.register = Register::of(kept.into_iter().flatten().chain(fresh).collect());
        self.judge(choice)
    }

    fn judge(&self, mut choice: Choice) -> Choice {
        if self.file_spec.removes_rows() {
            choice.removed = self.matching.newly_gone().map(|(_, old)| old.label()).collect();
        }
        let has_too_many = choice.removed.iter().map(String::len).sum::<usize>() > MAX_LISTED_BYTES;
        if has_too_many {
            choice.removed.clear();
        }
        choice.needs_all = match self.spec.mode {
            Mode::Snapshot => true,
            Mode::Replace => self.matching.has_lost_any() || !choice.fresh.is_empty() || !choice.known.is_empty(),
            Mode::Append | Mode::Upsert => has_too_many || self.is_stray,
        };
        if self.adds_rows() && self.is_keyless() && !self.occasion.consent.is_accepted {
            choice.distinct_files = choice.fresh.len();
        }
        Choice { doubt: self.doubt().filter(|_| self.adds_rows()), ..choice }
    }

    /// Whether a new file's rows come to stand beside those that the table has.
    fn adds_rows(&self) -> bool {
        let starts_afresh = self.occasion.purpose == Purpose::Reload && self.occasion.consent.discards_history;
        matches!(self.spec.mode, Mode::Append | Mode::Upsert) && !starts_afresh
    }

    fn is_keyless(&self) -> bool {
        self.spec.key.as_ref().is_none_or(Vec::is_empty)
    }

    fn doubt(&self) -> Option<Failure> {
        let (matching, is_unstated) = (&self.matching, self.file_spec.removed_files == RemovedFiles::Unstated);
        // With a key, `append` takes no row twice.
        let minds_repeats = self.spec.mode == Mode::Upsert || self.is_keyless();
        // Spark and Hive write such a folder again under new names.
        let is_output = |folder: &str| {
            let own = folder.strip_prefix(self.file_spec.prefix.trim_end_matches('/'));
            self.listing.finished_folders.contains(folder) || own.is_some_and(has_partitions)
        };
        let copy = matching.copy(&self.spec.table).filter(|_| minds_repeats && !self.occasion.consent.is_accepted);
        copy.or_else(|| matching.replacement(is_output).filter(|_| is_unstated))
            .or_else(|| matching.rename().filter(|_| is_unstated && minds_repeats))
            .or_else(|| matching.finished_rename().filter(|_| is_unstated && self.is_keyless()))
    }
}
