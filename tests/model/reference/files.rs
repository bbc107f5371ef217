//! Which files a batch reads, and which file's row a key gets.

use std::collections::BTreeMap;

use super::Refusal;
use super::load::{Batch, Read, Table};
use super::rows::{FILE, Row, values};
use super::shape::Shape;
use super::source::File;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

fn path(settings: &Settings, file: &File) -> String {
    format!("landing/{}/{}", settings[Origin], file.name)
}

fn present(batch: &Batch) -> impl DoubleEndedIterator<Item = &File> {
    batch.source.files.iter().filter(|file| !batch.settings.is_set(Pattern) || file.name.starts_with(['1', '2']))
}

pub fn listing(batch: &Batch) -> BTreeMap<String, Option<Vec<Row>>> {
    present(batch).map(|file| (path(&batch.settings, file), file.rows.clone())).collect()
}

/// Nothing if the file is skipped. A row that is skipped is one that the file does not have.
fn read_file(file: &File, shape: &Shape) -> Result<Option<Vec<Row>>, Refusal> {
    let mut rows = Vec::new();
    for row in file.rows.iter().flatten() {
        let row = row.clone().into_iter().chain([(FILE, path(&shape.settings, file))]).collect();
        match shape.convert(&row) {
            Ok(stored) => rows.extend(stored),
            Err(_) if shape.settings.is(BadRows, "skip_file") => return Ok(None),
            Err(refusal) => return Err(refusal),
        }
    }
    Ok(Some(rows))
}

/// `held` are the rows whose files may keep or lose them.
pub fn read(batch: &Batch, shape: &Shape, table: &Table, held: &[Row], is_whole: bool) -> Result<Read, Refusal> {
    let (settings, key) = (&batch.settings, batch.settings.key());
    let has_moved = table.shape.as_ref().is_some_and(|old| old.settings[Origin] != settings[Origin]);
    let mut read = Read { has_moved, ..Read::default() };
    let is_fresh = |file: &&File| table.files.get(&path(settings, file)) != Some(&file.rows);
    let mut files: Vec<_> = present(batch).collect();
    files.sort_by_key(is_fresh);
    for file in files {
        let (path, is_new) = (path(settings, file), is_fresh(&file));
        read.fresh.extend(is_new.then(|| path.clone()));
        if let Some(own) = if is_whole || is_new { read_file(file, shape)? } else { None } {
            let is_overwritten = is_new && table.files.contains_key(&path);
            read.emptied.extend((is_overwritten && file.rows.is_none()).then(|| path.clone()));
            // Only an overwrite makes a file of no rows take any away.
            let is_known = is_overwritten || !own.is_empty();
            read.rows.extend(own);
            read.files.extend(is_known.then_some(path));
        }
    }
    if key.is_empty() {
        return Ok(read);
    }
    let owners: BTreeMap<_, _> = held.iter().filter_map(|row| Some((values(row, &key), row.get(FILE)?))).collect();
    let mut winners: BTreeMap<_, Row> = BTreeMap::new();
    for row in std::mem::take(&mut read.rows) {
        let of_row = values(&row, &key);
        let stays_with_owner = owners.get(&of_row).filter(|_| !read.overrides(&row, settings)).is_some_and(|&owner| {
            !read.files.contains(owner)
                || (settings.is(Mode, "append") && winners.get(&of_row).is_some_and(|winner| winner[FILE] == *owner))
        });
        if !stays_with_owner {
            winners.insert(of_row, row);
        }
    }
    for (of_row, owner) in owners {
        if read.files.contains(owner) && !winners.contains_key(&of_row) {
            let others = present(batch).rev().filter_map(|file| read_file(file, shape).ok().flatten());
            let fallback = others.flatten().find(|row| values(row, &key) == of_row);
            winners.extend(fallback.map(|row| (of_row, row)));
        }
    }
    read.rows = winners.into_values().collect();
    Ok(read)
}
