//! Which of the files that are there a table has loaded, under whatever name.

use std::collections::BTreeSet;

use super::Refusal;
use super::choices::Choices;
use super::files::read_file;
use super::load::{Batch, Purpose};
use super::shape::Shape;
use super::source::{File, partition};
use crate::script::settings::Setting::*;

#[derive(Debug, Clone, PartialEq)]
pub struct Known {
    /// As it was last seen.
    pub file: File,
    pub first_name: &'static str,
    /// Its rows' `_file`.
    pub label: String,
    /// Its bytes have been read to their end, and hold rows.
    pub is_summed: bool,
    pub is_gone: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Status {
    Loaded,
    /// It is loaded as it is, but was away.
    Back,
    Overwritten,
    New,
    Gone,
}

/// All files that are or were there: the loaded ones in the order of their loading, and then the others.
pub struct Inventory {
    pub files: Vec<(Known, Status)>,
    /// The labels of those that have gone since the last load.
    pub lost: BTreeSet<String>,
}

fn says_move(old: &str, new: &str) -> bool {
    let words =
        |name: &str| name.split(['/', '.', ' ']).filter(|word| !word.is_empty()).map(str::to_owned).collect::<Vec<_>>();
    let mut later = words(new).into_iter();
    words(old).into_iter().all(|word| later.any(|other| other == word))
}

/// Under another ETag, only reading a file shows what it is.
fn is_same(old: &Known, file: &File, shape: &Shape, choices: &mut Choices) -> Result<bool, Refusal> {
    if old.file.rows != file.rows || old.file.etag_salt == file.etag_salt {
        return Ok(old.file.rows == file.rows);
    }
    let has_rows = file.rows.as_ref().is_some_and(|rows| !rows.is_empty());
    Ok(has_rows
        && read_file(file, "", shape)?.is_some()
        && (old.is_summed || choices.may("have summed the file in a batch that was refused")))
}

impl Inventory {
    pub fn of(batch: &Batch, shape: &Shape, known: &[Known], choices: &mut Choices) -> Result<Self, Refusal> {
        let settings = &batch.settings;
        let mut files: Vec<_> = known.iter().map(|old| (old.clone(), Status::Gone)).collect();
        let at_name = |name| {
            let places = (0..known.len()).filter(|&at| known[at].file.name == name);
            places.max_by_key(|&at| !known[at].is_gone)
        };
        let find = |files: &mut Vec<(Known, Status)>, at: usize, file: &File| {
            let status = if known[at].is_gone { Status::Back } else { Status::Loaded };
            files[at] = (Known { file: file.clone(), is_gone: false, ..known[at].clone() }, status);
        };
        let present: Vec<_> = batch.source.files.iter().filter(|file| settings.lists(file.name)).collect();
        // Until files are read, they are told by their ETags alone.
        let has_etag_of =
            |old: &Known, file: &File| (&old.file.rows, old.file.etag_salt) == (&file.rows, file.etag_salt);
        let is_disguised = |file: &&File| known.iter().any(|old| old.file.rows == file.rows && !has_etag_of(old, file));
        let seems_successor = |file: &&File| {
            at_name(file.name)
                .is_some_and(|at| known[at].is_gone && known[at].is_summed && !has_etag_of(&known[at], file))
        };
        if adds_rows(batch)
            && !settings.is_set(RemovedFiles)
            && present.iter().any(is_disguised)
            && (present.iter().any(seems_successor) || settings.is(Format, "spark"))
            && choices.may("ask before it has read the file")
        {
            return Err("a file may have been replaced");
        }
        let (mut others, mut fresh) = (Vec::new(), Vec::new());
        for file in present {
            let seems_moved = known.iter().any(|old| {
                old.file.name != file.name && has_etag_of(old, file) && says_move(old.first_name, file.name)
            });
            match at_name(file.name) {
                Some(at) if !is_same(&known[at], file, shape, choices)? => others.push((file, false)),
                Some(at) if seems_moved && !has_etag_of(&known[at], file) && choices.may("go by its ETag") => {
                    others.push((file, true));
                }
                Some(at) => find(&mut files, at, file),
                None => others.push((file, false)),
            }
        }
        for (file, goes_by_etag) in others {
            let mut twins = Vec::new();
            for (at, old) in known.iter().enumerate().filter(|_| file.rows.is_some()) {
                let may_be_it = says_move(old.first_name, file.name) && (!goes_by_etag || has_etag_of(old, file));
                if may_be_it && is_same(old, file, shape, choices)? {
                    twins.push(at);
                }
            }
            let is_reuse = |at: usize| known[at].first_name == file.name;
            let is_last_of_name = |at: usize| !known[at + 1..].iter().any(|later| later.first_name == file.name);
            let may_have_moved = |at: usize| match known[at].is_gone {
                true => known[at].first_name == known[at].file.name && !is_reuse(at),
                false => !is_reuse(at) || is_last_of_name(at),
            };
            let is_original = |&at: &usize| files[at].1 != Status::Gone && !is_reuse(at) && known[at].is_summed;
            let is_copy = twins.iter().any(is_original);
            match twins.iter().rfind(|&&at| files[at].1 == Status::Gone && may_have_moved(at)) {
                Some(&at) => find(&mut files, at, file),
                None => fresh.push((file, is_copy)),
            }
        }
        let (mut replaced, mut new) = (Vec::new(), Vec::new());
        for (file, is_copy) in fresh {
            let old = at_name(file.name).filter(|&at| files[at].1 == Status::Gone && !is_copy);
            let is_successor = old.is_some_and(|at| known[at].is_gone && known[at].is_summed);
            if is_successor && adds_rows(batch) && !settings.is_set(RemovedFiles) {
                return Err("a file may have been replaced");
            }
            let old = old.filter(|_| !is_successor);
            let mut label = format!("landing/{}/{}", settings[Origin], file.name);
            if known.iter().any(|old| old.first_name == file.name) {
                label += &file.written.strftime("@%Y%m%dT%H%M%SZ").to_string();
            }
            let (first_name, label) =
                old.map_or((file.name, label), |at| (known[at].first_name, known[at].label.clone()));
            let entry = Known { file: file.clone(), first_name, label, is_summed: false, is_gone: false };
            files.push((entry, if old.is_some() { Status::Overwritten } else { Status::New }));
            replaced.extend(old);
            new.extend(old.is_none().then_some((file, is_copy)));
        }
        let files: Vec<_> = (0..).zip(files).filter(|(at, _)| !replaced.contains(at)).map(|(_, file)| file).collect();
        let lost: Vec<_> = files.iter().filter(|(old, status)| *status == Status::Gone && !old.is_gone).collect();
        let minds_losses = adds_rows(batch) && !settings.is_set(RemovedFiles);
        let is_rewritten = |(old, status): &(Known, Status)| {
            let is_beside = |(file, _): &(&File, bool)| folder(file.name) == folder(old.file.name);
            *status == Status::Gone && partition(old.file.name).is_some() && new.iter().any(is_beside)
        };
        if minds_losses && files.iter().any(is_rewritten) {
            return Err("a file may have been replaced");
        }
        if adds_rows(batch) && settings.is(Key, "[]") {
            refuse_doubled_rows(&files, batch, shape, choices)?;
        }
        let is_keyed_append = settings.is(Mode, "append") && !settings.is(Key, "[]");
        for (file, is_copy) in new.into_iter().filter(|_| adds_rows(batch) && !is_keyed_append) {
            if is_copy && !batch.accept {
                return Err("a file is a copy");
            }
            for (old, _) in lost.iter().filter(|(old, _)| old.is_summed && !settings.is_set(RemovedFiles)) {
                if old.first_name != file.name && is_same(old, file, shape, choices)? {
                    return Err("a file may have been replaced");
                }
            }
        }
        Ok(Self { lost: lost.into_iter().map(|(old, _)| old.label.clone()).collect(), files })
    }

    pub fn has_changed(&self) -> bool {
        !self.lost.is_empty() || self.files.iter().any(|(_, status)| !matches!(status, Status::Loaded | Status::Gone))
    }

    /// What is known once the batch has committed.
    pub fn after(&self, batch: &Batch, summed: &BTreeSet<String>) -> Vec<Known> {
        let keeps_rows = adds_rows(batch) && !batch.settings.removes_files();
        let known = |(old, status): &(Known, Status)| Known {
            is_gone: *status == Status::Gone,
            is_summed: old.is_summed || summed.contains(&old.label),
            ..old.clone()
        };
        self.files.iter().map(known).filter(|old| keeps_rows || !old.is_gone).collect()
    }
}

fn folder(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// Without a key, two files of the same rows load twice. That is asked about once they show themselves to be one.
fn refuse_doubled_rows(
    files: &[(Known, Status)],
    batch: &Batch,
    shape: &Shape,
    choices: &mut Choices,
) -> Result<(), Refusal> {
    let is_fresh = |status| matches!(status, Status::New | Status::Overwritten);
    let are_kin = |one, other| says_move(one, other) || says_move(other, one);
    for (at, (one, status)) in files.iter().enumerate() {
        let has_rows = one.file.rows.as_ref().is_some_and(|rows| !rows.is_empty());
        for (other, others_status) in
            files[at + 1..].iter().filter(|(other, _)| has_rows && other.file.rows == one.file.rows)
        {
            let are_new = is_fresh(*status) && is_fresh(*others_status) && are_kin(one.file.name, other.file.name);
            if are_new && !batch.accept && read_file(&one.file, "", shape)?.is_some() {
                return Err("a file is a copy");
            }
            let has_left_its_twin = *status == Status::Gone
                && !one.is_gone
                && matches!(others_status, Status::Loaded | Status::Back)
                && !are_kin(one.first_name, other.first_name);
            if has_left_its_twin
                && !batch.settings.is_set(RemovedFiles)
                && ((one.is_summed && other.is_summed)
                    || choices.may("have summed the file in a batch that was refused"))
            {
                return Err("a file may have been replaced");
            }
        }
    }
    Ok(())
}

fn adds_rows(batch: &Batch) -> bool {
    let starts_afresh = batch.purpose == Purpose::Reload && batch.discard_history;
    (batch.settings.is(Mode, "append") || batch.settings.is(Mode, "upsert")) && !starts_afresh
}
