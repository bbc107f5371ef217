//! A batch that reads only the rows which the log has named.

use std::collections::BTreeSet;

use super::choices::Choices;
use super::load::{Batch, Purpose, Table};
use super::rows::{Row, id_of};
use super::source::{Source, differing_ids};
use crate::script::settings::Setting::*;

/// Slices share the keys out in no order, so each id that changes under them doubles the right results.
const MAX_IDS_IN_DOUBT: usize = 3;

impl Batch {
    /// The ids that have been written since the table's last batch, if it may go by them.
    pub fn logged(&self, table: &Table) -> Option<BTreeSet<u32>> {
        let mark = table.log_mark.filter(|_| self.settings.is_set(Changes) && self.purpose == Purpose::Changes)?;
        Some(self.source.log.get(mark..)?.iter().copied().collect())
    }

    /// Whether the model could no longer tell what is left of this batch to read.
    pub fn reads_too_many_ways(&self, table: &Table, later: &Source) -> bool {
        let in_doubt = |logged: BTreeSet<u32>| (&differing_ids(&self.source.rows, &later.rows) & &logged).len();
        self.later.is_some()
            && self.settings.is_set(Slices)
            && self.logged(table).map_or(0, in_doubt) > MAX_IDS_IN_DOUBT
    }

    /// The rows of those ids as the slices of rows found them, and as those of keys did.
    pub fn as_fetched(&self, logged: &BTreeSet<u32>, choices: &mut Choices) -> [Vec<Row>; 2] {
        let (before, after) = (&self.source.rows, &self.later.as_ref().unwrap_or(&self.source).rows);
        let in_doubt = &differing_ids(before, after) & logged;
        let mut fetch = || {
            let late = match self.settings.is_set(Slices) {
                _ if self.is_unread => in_doubt.clone(),
                true => in_doubt.iter().copied().filter(|_| choices.may("read this id late")).collect(),
                false if !in_doubt.is_empty() && choices.may("read them late") => in_doubt.clone(),
                false => BTreeSet::new(),
            };
            let early = before.iter().filter(|row| logged.contains(&id_of(row)) && !late.contains(&id_of(row)));
            early.chain(after.iter().filter(|row| late.contains(&id_of(row)))).cloned().collect::<Vec<_>>()
        };
        let rows = fetch();
        let keys = if self.settings.mends_by("skip_row") { [fetch(), rows.clone()].concat() } else { rows.clone() };
        [rows, keys]
    }
}
