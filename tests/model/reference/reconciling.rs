//! When a table has to be reconciled, and what a run that does may leave unread.
//!
//! Such a run must end as a whole read would. Ranges show only in the changes that come while it reads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{Span, Timestamp};

use super::choices::Choices;
use super::load::{Batch, Purpose};
use super::rows::{Row, id_of, is_real_time, surplus, zone};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

const IDS_IN_A_RANGE: u32 = 64;
/// Each row that is tried on its own doubles the right results.
const MAX_ROWS_APART: usize = 3;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reconciled {
    at: Option<Timestamp>,
    /// The source's, as of the last whole read.
    rows: Vec<Row>,
}

/// Whether it reads only what differs, where it would otherwise read all.
pub fn compares(batch: &Batch) -> bool {
    let settings = &batch.settings;
    let has_ranges = (!settings.is(Key, "[]") || settings.is_set(Cursor))
        && (settings.is(Mode, "upsert") || settings.is(Mode, "append"));
    settings.reconciles() != "never" && batch.purpose == Purpose::Changes && has_ranges
}

/// Nothing for a hashed key.
pub fn range_of_key(row: &Row, settings: &Settings) -> Option<u32> {
    let parts = settings.key().into_iter().map(|name| row[name].parse::<u32>().ok());
    Some(parts.sum::<Option<u32>>()? / IDS_IN_A_RANGE)
}

impl Reconciled {
    pub fn is_due(&self, batch: &Batch) -> bool {
        let settings = &batch.settings;
        let period = |time| match zone(settings[Zone]).to_datetime(time).date() {
            day if settings.reconciles() == "weekly" => day - Span::new().days(day.weekday().to_monday_zero_offset()),
            day => day,
        };
        if batch.is_of_moment {
            return !settings.is_set(Changes) && settings.reconciles() != "never" && self.at == Some(batch.at);
        }
        let is_each_time = settings.reconciles() == "always" && !batch.is_brief;
        settings.reconciles() != "never"
            && batch.purpose == Purpose::Changes
            && (is_each_time || self.at.map(period) != Some(period(batch.at)))
    }

    pub fn note(&mut self, batch: &Batch, is_whole: bool) {
        if self.is_due(batch) {
            self.at = Some(batch.at);
        }
        if is_whole && batch.settings.reconciles() != "never" {
            self.rows.clone_from(&batch.source.rows);
        }
    }

    pub fn has_any_of(&self, batch: &Batch) -> bool {
        // Adding or dropping a column writes no row.
        let unaltered = |row: &Row| row.clone().into_iter().filter(|(name, _)| *name != "extra").collect::<Row>();
        let agreed: BTreeSet<_> = self.rows.iter().map(unaltered).collect();
        compares(batch) && batch.source.rows.iter().any(|row| agreed.contains(&unaltered(row)))
    }

    /// The source by the end of the read, with some ranges as they were when they compared equal.
    pub fn rows_seen(&self, batch: &Batch, later: &[Row], choices: &mut Choices) -> Vec<Row> {
        let (before, settings) = (&batch.source.rows, &batch.settings);
        let suspects = [surplus(before, &self.rows), surplus(&self.rows, before)].concat();
        let changing = [surplus(before, later), surplus(later, before)].concat();
        let key = |row: &Row| settings.key().iter().map(|name| row[name].parse::<u32>().unwrap()).sum::<u32>();
        let range = |row: &Row| match settings.cursor().first().filter(|_| settings.is(Key, "[]")) {
            Some(&"id") => (id_of(row) / IDS_IN_A_RANGE).to_string(),
            Some(time) => row.get(time).filter(|time| is_real_time(time)).map_or("", |time| &time[..10]).to_owned(),
            // Hashed keys have about a range each. Of many, those that had changed go together, and those that had not.
            None if settings.is(Id, "hash") && changing.len() <= MAX_ROWS_APART => {
                format!("{} {}", id_of(row), key(row))
            }
            None if settings.is(Id, "hash") => {
                suspects.iter().any(|other| (id_of(other), key(other)) == (id_of(row), key(row))).to_string()
            }
            None => range_of_key(row, settings).unwrap().to_string(),
        };
        let mut is_unread = BTreeMap::new();
        for row in &changing {
            is_unread.entry(range(row)).or_insert_with(|| choices.may("find the range as agreed"));
        }
        let is_unread = |row: &&Row| is_unread.get(&range(row)) == Some(&true);
        before.iter().filter(is_unread).chain(later.iter().filter(|row| !is_unread(row))).cloned().collect()
    }
}
