//! Which files a batch reads, and which file's row a key gets.

use std::collections::BTreeMap;

use super::Refusal;
use super::known_files::{Inventory, Status};
use super::load::{Batch, Read};
use super::rows::{FILE, Row, agree, values};
use super::shape::{Difference, Shape};
use super::source::{File, partition};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

/// Nothing if the file is skipped. A row that is skipped is one that the file does not have.
pub fn read_file(file: &File, label: &str, shape: &Shape) -> Result<Option<Vec<Row>>, Refusal> {
    let mut rows = Vec::new();
    for row in file.rows.iter().flatten() {
        let row = row.clone().into_iter().chain([(FILE, label.to_owned())]).collect();
        match shape.convert(&row) {
            Ok(stored) => rows.extend(stored),
            Err(_) if shape.settings.is(BadRows, "skip_file") => return Ok(None),
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(Some(rows))
}

/// Of two rows with one key the greater wins, and of equal ones the later upload.
pub fn rank<'a>(row: &'a Row, settings: &Settings) -> Option<&'a str> {
    match settings[LatestBy] {
        "upload" => None,
        "none" | "name" => row.get(FILE).map(|file| file.trim_end()),
        column => row.get(column).map(String::as_str),
    }
}

pub struct Files<'a> {
    pub batch: &'a Batch,
    pub shape: &'a Shape,
    pub difference: &'a Difference,
    pub inventory: &'a Inventory,
    /// The rows whose files may keep or lose them.
    pub held: &'a [Row],
}

impl Files<'_> {
    pub fn read(&self, is_whole: bool) -> Result<Read, Refusal> {
        let settings = &self.batch.settings;
        let has_all = is_whole && settings.removes_files();
        let mut read = Read { has_moved: self.difference.has_other_origin, has_all, ..Read::default() };
        read.files.extend(self.inventory.lost.iter().filter(|_| settings.removes_files()).cloned());
        let mut leaves_some = false;
        for (known, status) in self.inventory.files.iter().filter(|(_, status)| *status != Status::Gone) {
            let (file, label, is_overwritten) = (&known.file, || known.label.clone(), *status == Status::Overwritten);
            read.fresh.extend((is_overwritten || *status == Status::New).then(label));
            if !is_whole && *status == Status::Loaded {
                leaves_some = true;
            } else if let Some(own) = read_file(file, &known.label, self.shape)? {
                read.emptied.extend((is_overwritten && file.rows.is_none()).then(label));
                read.summed.extend(file.rows.as_ref().is_some_and(|rows| !rows.is_empty()).then(label));
                // Only an overwrite makes a file of no rows take any away.
                read.files.extend((is_overwritten || !own.is_empty()).then(label));
                read.rows.extend(own);
            }
        }
        if settings.is(Key, "[]") {
            return Ok(read);
        }
        let contest = self.contest(&read);
        match () {
            () if contest.has_demoted && leaves_some => self.read(true),
            () if contest.is_disputed => Err("names and uploads disagree"),
            () if contest.has_dropped && leaves_some => self.read(true),
            () => Ok(Read { rows: contest.winners, ..read }),
        }
    }

    fn contest(&self, read: &Read) -> Contest {
        let (settings, key) = (&self.batch.settings, self.batch.settings.key());
        let is_append = settings.is(Mode, "append");
        let without_file =
            |names: &[&'static str]| names.iter().copied().filter(|name| *name != FILE).collect::<Vec<_>>();
        let (all_values, stored_values) =
            (without_file(&self.shape.names()), without_file(&self.difference.comparable));
        let held: BTreeMap<_, _> =
            self.held.iter().filter(|row| row.contains_key(FILE)).map(|row| (values(row, &key), row)).collect();
        let mut rivals: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
        read.rows.iter().for_each(|row| rivals.entry(values(row, &key)).or_default().push(row));
        let has_dropped = held.iter().any(|(of_row, old)| read.has_file_of(old) && !rivals.contains_key(of_row));
        let mut contest = Contest { has_dropped, ..Contest::default() };
        for (of_row, mut rivals) in rivals {
            let old = held.get(&of_row).filter(|_| !read.has_moved);
            let is_own = |row: &&Row| old.is_some_and(|old| old[FILE] == row[FILE]);
            let unread = old.filter(|old| !read.has_all && !read.has_file_of(old));
            let mut partitions = rivals.iter().chain(unread).map(|row| partition(&row[FILE]));
            let is_in_two_partitions = partitions.any(|other| other != partition(&rivals[0][FILE]));
            if is_append && rivals.iter().any(is_own) {
                rivals.retain(is_own);
            }
            let (last, winner) =
                (*rivals.last().unwrap(), *rivals.iter().max_by_key(|row| rank(row, settings)).unwrap());
            let mut is_in_doubt = is_in_two_partitions || !agree(winner, last, &all_values);
            let takes_place = old.is_none_or(|old| read.replaces(old, winner, settings));
            match old.filter(|_| !is_append) {
                Some(old) if read.has_all || read.has_file_of(old) => {
                    contest.has_demoted |= rank(winner, settings) < rank(old, settings);
                }
                Some(old) => {
                    is_in_doubt |=
                        takes_place != read.fresh.contains(&last[FILE]) && !agree(old, winner, &stored_values);
                }
                None => {}
            }
            contest.is_disputed |= is_in_doubt && !settings.is_set(LatestBy);
            contest.winners.extend(takes_place.then(|| winner.clone()));
        }
        contest
    }
}

#[derive(Default)]
struct Contest {
    winners: Vec<Row>,
    is_disputed: bool,
    /// A stored row's file now has a lesser row for its key, or none. Another file may have a better one.
    has_demoted: bool,
    has_dropped: bool,
}
