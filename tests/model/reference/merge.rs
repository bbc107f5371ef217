//! What the rows that were read do to the rows that are held.

use super::Refusal;
use super::archive::{Archive, is_expired};
use super::choices::Choices;
use super::load::{Batch, Purpose, Read, Table, keeps_absent_rows, keeps_history, snapshot_id};
use super::reading::is_beyond;
use super::rows::{FILE, MARK, MARKED, Row, SNAPSHOT, agree, is_live, pair_off, set, surplus, values};
use super::shape::{Difference, Refill, Shape};
use crate::script::settings::Setting::*;

/// From this many keys that all hold other values, an appended table's source is taken for another table.
const ALL_DIFFERENT_FROM: usize = 10;

pub struct Merge<'a> {
    pub batch: &'a Batch,
    pub table: &'a Table,
    pub shape: &'a Shape,
    pub refill: &'a Refill,
    pub difference: &'a Difference,
    pub read: &'a Read,
}

#[derive(Default)]
pub struct Effect {
    /// The table afterwards.
    pub rows: Vec<Row>,
    pub inserted: Vec<Row>,
    pub updated: Vec<Row>,
    pub removed: Vec<Row>,
    pub marked: usize,
    pub is_by_key: bool,
    /// Another row could have gone in place of a removed one, as all that can be compared of them is equal.
    pub has_removed_a_twin: bool,
    pub has_set_history_back: bool,
    /// What it adds to [`Table::past`].
    pub past: [usize; 2],
}

/// Of a row that is held and was not read.
#[derive(PartialEq)]
enum Fate {
    Stays,
    Marked,
    Removed,
}

impl Merge<'_> {
    pub fn effect(&self, archive: &mut Archive, choices: &mut Choices) -> Result<Effect, Refusal> {
        let (settings, is_reload) = (&self.batch.settings, self.batch.purpose == Purpose::Reload);
        if settings.is_set(Versions) && is_reload && self.difference.is_another_table() && !self.table.rows.is_empty() {
            return Err("a reload cannot carry history");
        }
        let (mut held, mut new) = (self.table.rows.clone(), self.read.rows.clone());
        let (mut names, identity) = (self.shape.names(), self.identity());
        if settings.is(Mode, "snapshot") {
            let id = snapshot_id(self.batch.at, settings);
            new.iter_mut().for_each(|row| set(row, SNAPSHOT, Some(id.clone())));
            names.push(SNAPSHOT);
        }
        let (mut pairs, mut has_twins) = (Vec::new(), false);
        let has_snapshots = settings.is(Mode, "snapshot") || held.iter().any(|row| row.contains_key(SNAPSHOT));
        if !has_snapshots && !identity.is_empty() {
            pairs = pair_off(&mut held, &mut new, &names);
            if identity != settings.key() {
                // Of rows that cannot be told apart, any may be the one that takes the new values.
                let replaced = surplus(&held, choices.found.table);
                held = [replaced.clone(), surplus(&held, &replaced)].concat();
            }
            let changed = pair_off(&mut held, &mut new, &identity);
            has_twins =
                changed.iter().any(|(old, _)| held.iter().any(|left| agree(left, old, &identity) && left != old));
            pairs.extend(changed);
        }
        let keeps_versions = settings.is(Mode, "append")
            && !settings.is_files()
            && matches!(self.batch.purpose, Purpose::Changes | Purpose::Window(_));
        let is_appending = keeps_versions && !self.refill.is_of_all_values;
        if is_appending && !settings.is(Key, "[]") && !self.batch.accept && self.read.sought.is_none() {
            self.refuse_another_table(&pairs, choices)?;
        }

        let is_by_key = !has_snapshots && !settings.is(Key, "[]") && identity == settings.key();
        let mut effect = Effect { is_by_key, ..Effect::default() };
        let is_repair = self.batch.purpose == Purpose::Repair && settings.is_set(Cursor);
        let floor = archive.floor.clone().filter(|_| self.batch.purpose == Purpose::Repair);
        let floor = floor.filter(|_| choices.may("leave expired rows to the nights"));
        let unsought = floor.clone().filter(|_| !choices.may("take those in the ranges that it reads"));
        let copies = |rows: &[Row], of: &Row| rows.iter().filter(|row| is_live(row) && agree(row, of, &names)).count();
        let is_due = |old: Option<&Row>, read: &Row, besides: &[Row], choices: &Choices| {
            ((!is_repair || self.is_due(old, read)) && !is_expired(read, floor.as_ref()))
                || copies(choices.found.table, read) > copies(besides, read)
        };
        let only_read = |row: &Row| row.clone().into_iter().filter(|(name, _)| names.contains(name)).collect::<Row>();
        let is_kept =
            |name: &&str| !is_reload || names.contains(name) || (*name == "extra" && self.difference.carries_extra);
        let is_by_file = self.batch.keeps_rows_by_file(self.difference);
        effect.has_set_history_back =
            is_by_key && is_by_file && pairs.iter().any(|(old, read)| self.sets_history_back(old, read));
        if effect.has_set_history_back && !self.batch.discard_history {
            return Err("history would go");
        }
        let mut revived = Vec::new();
        for (old, read) in pairs {
            let mut row = old.clone();
            row.retain(|name, _| is_kept(name));
            if is_due(Some(&old), &read, &[], choices) {
                let taken = names.iter().filter(|name| !is_appending || self.refill.columns.contains(*name));
                taken.for_each(|name| set(&mut row, name, read.get(name).cloned()));
                row.remove(MARK);
            }
            let is_tracked =
                |name: &&str| *name != "changed" && (!self.refill.columns.contains(*name) || old.contains_key(name));
            let is_revived = settings.is_set(Versions) && is_live(&row) && !is_live(&old);
            if is_revived
                || (settings.is_set(Versions)
                    && !agree(&row, &old, &names.iter().copied().filter(is_tracked).collect::<Vec<_>>()))
            {
                row = only_read(&row);
                effect.past[usize::from(is_revived)] += 1;
            }
            if is_revived {
                revived.push(row);
                continue;
            }
            let is_made_anew = is_reload && self.difference.is_another_table();
            if is_made_anew || !agree(&row, &old, &names) || is_live(&row) != is_live(&old) {
                effect.updated.push(only_read(&row));
            }
            effect.rows.push(row);
        }
        new.retain(|row| is_due(None, row, &effect.rows, choices) && !is_expired(row, unsought.as_ref()));
        let replaces = |old: &Row, row: &Row| match is_by_file {
            true => self.read.replaces(old, row, settings),
            false => !keeps_versions,
        };
        effect.inserted = archive.admit(new, self.batch, &names, replaces, choices);
        effect.inserted.extend(revived);
        effect.rows.extend(effect.inserted.clone());

        for mut row in held {
            let fate = match is_reload {
                true => self.fate_in_reload(&row)?,
                false if is_expired(&row, floor.as_ref()) => Fate::Stays,
                false => self.fate(&row)?,
            };
            if fate == Fate::Removed {
                row.retain(|name, _| !self.difference.stricter.contains(name));
                effect.removed.push(row);
                continue;
            }
            if fate == Fate::Marked {
                row.insert(MARK, MARKED.into());
                effect.marked += 1;
            }
            row.retain(|name, _| *name == MARK || is_kept(name));
            effect.rows.push(row);
        }
        effect.has_removed_a_twin = has_twins && !effect.removed.is_empty();
        Ok(effect)
    }

    /// The row of a file that went earlier gives way to one that it has won over.
    fn sets_history_back(&self, old: &Row, row: &Row) -> bool {
        let (read, comparable) = (self.read, self.difference.comparable.iter().copied());
        self.table.has_history
            && read.has_all
            && !read.has_moved
            && !read.has_file_of(old)
            && !read.wins(old, row, &self.batch.settings)
            && !agree(old, row, &comparable.filter(|name| *name != FILE).collect::<Vec<_>>())
    }

    /// The columns by which a row that is read is known for one that is held.
    fn identity(&self) -> Vec<&'static str> {
        let (key, found) = (self.batch.settings.key(), self.difference);
        let had_key = self.table.shape.as_ref().is_none_or(|old| old.settings.key() == key);
        let is_other = found.has_other_origin && self.batch.purpose == Purpose::Reload;
        if !key.is_empty() && had_key && !is_other && key.iter().all(|name| found.comparable.contains(name)) {
            return key;
        }
        found.comparable.iter().copied().filter(|name| !found.has_other_origin || *name != FILE).collect()
    }

    fn refuse_another_table(&self, pairs: &[(Row, Row)], choices: &mut Choices) -> Result<(), Refusal> {
        let differing = pairs.iter().filter(|(old, read)| !agree(old, read, &self.difference.comparable)).count();
        let (source, table) = (&self.batch.source, self.table);
        let is_another = differing * 2 > pairs.len()
            && (source.remakes != table.remakes
                || (differing >= ALL_DIFFERENT_FROM && differing == pairs.len())
                || (source.alterations != table.alterations && choices.may("take an ALTER for a rewrite")));
        let is_repeat = source.remakes == table.remakes && surplus(&self.read.rows, &table.last_read).is_empty();
        let has_agreed_rows = table.reconciled.has_any_of(self.batch);
        if is_another && !((is_repeat || has_agreed_rows) && choices.may("know the rows by their checksums")) {
            Err("another table")
        } else {
            Ok(())
        }
    }

    /// A repair may leave to the next run what that will read.
    fn is_due(&self, old: Option<&Row>, read: &Row) -> bool {
        let (settings, cursor) = (&self.batch.settings, self.batch.settings.cursor());

        let is_stamped = cursor.iter().any(|column| read.contains_key(column));
        old.is_some_and(|old| {
            is_live(old) && (settings.is(Mode, "append") || (is_stamped && agree(old, read, &cursor)))
        }) || !is_beyond(read, &self.table.watermark)
    }

    fn fate(&self, row: &Row) -> Result<Fate, Refusal> {
        let (batch, settings, key) = (self.batch, &self.batch.settings, self.batch.settings.key());

        let is_sought = self.read.sought.as_ref().is_none_or(|ids| ids.contains(&values(row, &["id"])));
        let is_absent = is_sought && !self.read.keys.contains(&values(row, &key));
        let removed_if = |goes: bool| Ok(if goes { Fate::Removed } else { Fate::Stays });
        let remove_absent = || match self.table.has_history && !batch.discard_history {
            true => Err("history would go"),
            false => Ok(Fate::Removed),
        };
        match (settings[Mode], &batch.purpose) {
            _ if !is_live(row) => Ok(Fate::Stays),
            ("snapshot", _) => removed_if(row[SNAPSHOT] == snapshot_id(batch.at, settings)),
            ("replace", Purpose::Repair) if !key.is_empty() && !is_absent => Ok(Fate::Stays),
            ("replace", _) if self.read.has_file_of(row) => Ok(Fate::Removed),
            ("replace", _) => remove_absent(),
            _ if self.read.has_all && !self.read.has_file_of(row) => remove_absent(),
            _ if settings.is_files() => removed_if(self.read.has_file_of(row)),
            ("append", Purpose::Window(window)) => {
                removed_if(key.is_empty() && batch.discard_history && window.holds(row, settings))
            }
            ("append", _) | (_, Purpose::Window(_)) => Ok(Fate::Stays),
            _ if !is_absent => Ok(Fate::Stays),
            _ if settings.is(Deletes, "mark") => Ok(Fate::Marked),
            _ if self.read.overlooks_deletes => Ok(Fate::Stays),
            _ if settings.removes_deleted_rows() => remove_absent(),
            _ => removed_if(batch.purpose == Purpose::Repair && !self.table.has_history),
        }
    }

    fn fate_in_reload(&self, row: &Row) -> Result<Fate, Refusal> {
        let (settings, found) = (&self.batch.settings, self.difference);

        let is_history = (self.table.has_history || (keeps_history(settings) && !found.is_another_table()))
            && !self.read.has_file_of(row);
        let fate = match () {
            () if self.batch.discard_history => return Ok(Fate::Removed),
            () if !is_live(row) || row.contains_key(SNAPSHOT) => Fate::Stays,
            () if settings.is(Deletes, "mark") => Fate::Marked,
            () if is_history && keeps_absent_rows(settings) => Fate::Stays,
            () if is_history => return Err("a reload would drop history"),
            () => return Ok(Fate::Removed),
        };
        if found.is_another_table() { Err("a reload cannot carry history") } else { Ok(fate) }
    }
}
