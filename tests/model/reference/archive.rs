//! Retention: which rows move to the archive, which stay away, and which come back.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::{Span, Timestamp};

use super::Model;
use super::choices::Choices;
use super::load::Batch;
use super::reconciling;
use super::rows::{Row, SNAPSHOT, agree, is_live, stamp_in, surplus, values, zone};
use super::shape::Difference;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Archive {
    /// Every row as often as it was archived.
    pub files: Vec<Row>,
    /// Each version of a row, oldest first. Without a key, a row that was archived again stands once.
    versions: Vec<Row>,
    key: Vec<&'static str>,
    /// The rows that have not come back, each with the columns that were read when it left.
    pub away: Vec<(Row, Vec<&'static str>)>,
    /// Rows of the source that stayed away as an older version, though their key was archived since under another time.
    overlooked: Vec<Row>,
    /// For each key, the cutoff of the latest archive that has it. A load searches each archive or none of it.
    cutoffs: BTreeMap<Vec<Option<String>>, String>,
    /// Rows below this may be away.
    pub floor: Option<Cutoff>,
    /// The highest cutoff by `made` that rows have left under.
    pub highest_cutoff: Option<String>,
    pub copied_at: Timestamp,
    /// It has rows of more than one key, policy or retention column, so what a restore gives is not sure.
    pub is_mixed: bool,
    pub column: Option<&'static str>,
    /// The last batch brought an archived key under another time, which a rollup may count twice.
    pub has_moved_row: bool,
}

/// A column, and the value below which its rows have expired.
pub type Cutoff = (&'static str, String);

/// A time as a value of a retention column.
pub fn value_at(column: &str, time: Timestamp, settings: &Settings) -> String {
    match column {
        SNAPSHOT => stamp_in(settings[Zone], time).replace(['-', ' ', ':'], ""),
        _ => stamp_in(settings[SourceZone], time),
    }
}

fn cutoff(settings: &Settings, at: Timestamp) -> Option<Cutoff> {
    let (column, days) = settings.retention()?;
    let time = &at.to_zoned(zone(settings[Zone])) - Span::new().days(days);
    Some((column, value_at(column, time.timestamp(), settings)))
}

fn cutoff_of(batch: &Batch) -> Option<Cutoff> {
    let at = batch.at.max(batch.started);
    match batch.earlier_retain {
        Some(retain) => cutoff(&batch.settings.with(&[(Retain, retain)]), at),
        None => cutoff(&batch.settings, at),
    }
}

pub fn is_expired(row: &Row, cutoff: Option<&Cutoff>) -> bool {
    cutoff.is_some_and(|(column, limit)| row.get(column).is_some_and(|value| value < limit))
}

/// What tells one version of a row from another row.
fn key(settings: &Settings) -> Vec<&'static str> {
    let key = settings.key();
    if settings.is(Mode, "snapshot") && !key.is_empty() { [key, vec![SNAPSHOT]].concat() } else { key }
}

impl Archive {
    /// Each row once, in the latest of its versions that lie in the range.
    pub fn restore(&self, is_in_range: impl Fn(&Row) -> bool) -> Vec<Row> {
        let rows = self.versions.iter().filter(|row| is_in_range(row)).cloned();
        if self.key.is_empty() {
            return rows.collect();
        }
        rows.map(|row| (values(&row, &self.key), row)).collect::<BTreeMap<_, _>>().into_values().collect()
    }
    pub fn has_snapshot(&self, id: &String, batch: &Batch) -> bool {
        let row = Row::from([(SNAPSHOT, id.clone())]);
        (self.covers(SNAPSHOT, id) && is_expired(&row, cutoff_of(batch).as_ref()))
            || self.files.iter().any(|old| agree(old, &row, &[SNAPSHOT]))
    }

    fn covers(&self, column: &str, value: &String) -> bool {
        self.floor.as_ref().is_some_and(|(of, floor)| *of == column && value < floor)
    }

    pub fn has_rows_in_date(&self, batch: &Batch) -> bool {
        let Some((column, floor)) = &self.floor else { return false };
        cutoff_of(batch).is_none_or(|(of, limit)| of != *column || limit < *floor)
    }

    /// After a whole read has brought back what is in date. A snapshot never comes back.
    pub fn lower_floor(&mut self, batch: &Batch, choices: &mut Choices) {
        if self.has_rows_in_date(batch) && !batch.settings.is(Mode, "snapshot") {
            let column = self.floor.take().unwrap().0;
            let mut may_be_away = || !self.away.is_empty() && choices.may("count them as away by the new column");
            self.floor = cutoff_of(batch).filter(|(of, _)| *of == column || may_be_away());
        }
    }

    /// After a reload under another key, policy, type or origin, archived rows are known by what still compares, if at all.
    pub fn part_with_old_table(&mut self, found: &Difference, choices: &mut Choices) {
        self.is_mixed |= !self.files.is_empty();
        let compares =
            |name: &&str| *name == SNAPSHOT || (found.comparable.contains(name) && !found.narrowed.contains(name));
        for (row, had) in &mut self.away {
            had.retain(compares);
            row.retain(|name, _| !found.narrowed.contains(name));
        }
        if !self.away.is_empty() && choices.may("take the archive for another table's") {
            self.away.clear();
        }
    }

    /// Of rows that the table lacks, those that go in: all but the expired ones that are archived as they are.
    pub fn admit(
        &mut self,
        rows: Vec<Row>,
        batch: &Batch,
        names: &[&'static str],
        replaces: impl Fn(&Row, &Row) -> bool,
        choices: &mut Choices,
    ) -> Vec<Row> {
        let (own, key) = (cutoff_of(batch), key(&batch.settings));
        let later = batch.adopted_at.and_then(|at| cutoff(&batch.settings, at));
        let is_judged_otherwise =
            |(row, _): &(Row, _)| is_expired(row, own.as_ref()) != is_expired(row, later.as_ref());
        let may_differ = later.is_some() && self.away.iter().any(is_judged_otherwise);
        let cutoff = if may_differ && choices.may("go by the time of the run that commits it") { later } else { own };
        self.has_moved_row = false;
        let lacks_column = self.away.iter().any(|(_, had)| names.iter().any(|name| !had.contains(name)));
        let wants_all = lacks_column && !rows.is_empty() && choices.may("take a new column for a change");
        let is_in_all = |name: &&str| self.away.iter().all(|(_, had)| had.contains(name));
        let common: Vec<_> = names.iter().copied().filter(is_in_all).collect();
        let is_coarse = key.is_empty() && lacks_column && choices.may("compare only what all archives have");
        let names = if is_coarse { &common } else { names };
        let (mut waiting, mut admitted, mut misses_moved) =
            (std::mem::take(&mut self.away), Vec::new(), BTreeMap::new());
        let (mut stayed, mut takes_all) = (Vec::new(), None);
        for row in rows {
            let agrees = |(old, had): &(Row, Vec<&str>), wants_all: bool| {
                is_live(old)
                    && names.iter().all(|name| !(wants_all || had.contains(name)) || old.get(name) == row.get(name))
            };
            let is_it =
                |away: &(Row, Vec<&str>)| if key.is_empty() { agrees(away, false) } else { agree(&away.0, &row, &key) };
            let has_moved =
                |away: &(Row, Vec<&str>)| self.column.is_some_and(|column| away.0.get(column) != row.get(column));
            let found = waiting.iter().position(is_it).map(|at| waiting.remove(at));
            // The source has agreed on such a row, so it is read again only with its range.
            let range = (reconciling::compares(batch) && self.overlooked.contains(&row))
                .then(|| reconciling::range_of_key(&row, &batch.settings));
            let is_missed = found.as_ref().is_some_and(has_moved)
                && *misses_moved
                    .entry((range, self.cutoffs.get(&values(&row, &key)).cloned()))
                    .or_insert_with(|| choices.may("look only in the archives of a row's new time"));
            let of_its_time = |old: &&Row| agree(old, &row, &key) && agree(old, &row, self.column.as_slice());
            let compared = match &found {
                Some((_, had)) if is_missed => {
                    self.versions.iter().rfind(of_its_time).map(|old| (old.clone(), had.clone()))
                }
                found => found.clone(),
            };
            let stays = is_expired(&row, cutoff.as_ref())
                && compared.is_some_and(|old| agrees(&old, wants_all) || (is_live(&old.0) && !replaces(&old.0, &row)))
                && match self.floor.as_ref().filter(|(of, _)| cutoff.as_ref().is_some_and(|(column, _)| of == column)) {
                    None => !*takes_all.get_or_insert_with(|| choices.may("take no row for away")),
                    floor => is_expired(&row, floor),
                };
            self.overlooked.retain(|other| *other != row);
            self.overlooked.extend((stays && is_missed).then(|| row.clone()));
            match found {
                Some(away) if stays => stayed.push((away, row)),
                away => {
                    self.has_moved_row |= away.is_some_and(|(old, _)| old.get("made") != row.get("made"));
                    admitted.push(row);
                }
            }
        }
        self.away.extend(waiting);
        if key.is_empty() {
            // Equal rows are archived together, so one more brings the others back.
            let is_twin = |(_, read): &mut (_, Row)| admitted.iter().any(|row| agree(read, row, names));
            let twins: Vec<_> = stayed.extract_if(.., is_twin).collect();
            admitted.extend(twins.into_iter().map(|(_, read)| read));
        }
        self.away.extend(stayed.into_iter().map(|(away, _)| away));
        self.away.sort();
        admitted
    }
}

impl Model {
    pub(super) fn upkeep(&mut self, settings: &Settings, at: Timestamp) {
        let (archive, Some(shape)) = (&mut self.archive, &self.table.shape) else { return };
        let period = |time| {
            let day: Date = zone(settings[Zone]).to_datetime(time).date();
            match settings[DeepCopy] {
                "daily" => Some(day),
                "weekly" => Some(day - Span::new().days(day.weekday().to_monday_zero_offset())),
                "monthly" => Some(day.first_of_month()),
                _ => None,
            }
        };
        if period(at).is_some() && period(at) == period(archive.copied_at) {
            return;
        }
        let cutoff = cutoff(settings, at);
        let expired: Vec<_> = self.table.rows.extract_if(.., |row| is_expired(row, cutoff.as_ref())).collect();
        if period(at).is_some() || (settings.is(DeepCopy, "auto") && !expired.is_empty()) {
            archive.copied_at = at;
        }
        let Some((column, limit)) = cutoff.filter(|_| !expired.is_empty()) else { return };
        archive.highest_cutoff = archive.highest_cutoff.take().max((column == "made").then(|| limit.clone()));
        archive.cutoffs.extend(expired.iter().map(|row| (values(row, &key(settings)), limit.clone())));
        if !archive.covers(column, &limit) {
            archive.floor = Some((column, limit));
        }
        archive.is_mixed |= archive.column.replace(column).is_some_and(|before| before != column);
        *self.counts.entry("archived").or_default() += expired.len();
        let (key, names) = (key(settings), [shape.names(), vec![SNAPSHOT]].concat());
        archive.away.extend(expired.iter().map(|row| (row.clone(), names.clone())));
        archive.away.sort();
        if key.is_empty() {
            // A dropped column no longer tells one row from another.
            let as_shown = |row: &Row| {
                let mut row = row.clone();
                row.retain(|name, _| settings[Listing].strip_suffix(" drop") != Some(name));
                row
            };
            let away: Vec<_> = archive.away.iter().map(|(row, _)| as_shown(row)).collect();
            archive.versions.extend(surplus(&away, &Vec::from_iter(archive.versions.iter().map(as_shown))));
        } else {
            archive.versions.extend(expired.clone());
        }
        archive.key = key;
        archive.files.extend(expired);
    }
}
