//! The rollup and the mart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::Model;
use super::rows::{Row, is_live, stamp_in, zone};
use super::runs::Run;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Built {
    pub row: Row,
    at: Timestamp,
    started: Timestamp,
    planned: Timestamp,
}

/// The project's day of a stamp of the source.
fn day(stamp: &str, settings: &Settings) -> String {
    let instant = zone(settings[SourceZone]).to_timestamp(stamp.parse::<DateTime>().unwrap()).unwrap();
    zone(settings[Zone]).to_datetime(instant).date().to_string()
}

fn figures<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Row {
    let amounts: Vec<_> = rows.into_iter().map(|row| row.get("amount").map(|amount| amount.parse().unwrap())).collect();
    let total = amounts.iter().flatten().copied().reduce(|sum: u64, amount| sum + amount);
    [("n", amounts.len().to_string())].into_iter().chain(total.map(|total| ("total", total.to_string()))).collect()
}

impl Model {
    /// Each row counts once, whether it is archived or not.
    pub fn rollup(&self) -> Vec<Row> {
        let mut groups: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
        let rows = self.table.rows.iter().chain(self.archive.away.iter().map(|(row, _)| row));
        for row in rows.filter(|row| is_live(row) && row.contains_key("made")) {
            groups.entry((day(&row["made"], &self.settings), &row["part"])).or_default().push(row);
        }
        let row = |((day, part), rows): ((String, &String), _)| {
            figures(rows).into_iter().chain([("period", day), ("part", part.clone())]).collect()
        };
        groups.into_iter().map(row).collect()
    }

    /// A rollup that is built anew cannot count again the periods that retention has cut.
    pub(super) fn doubt_archived_periods(&mut self) {
        let latest =
            self.archive.files.iter().filter_map(|row| row.get("made")).chain(&self.archive.highest_cutoff).max();
        self.doubtful_until = self.doubtful_until.take().max(latest.map(|stamp| day(stamp, &self.settings)));
    }

    /// An old run keeps to a later one's definition and time.
    pub(super) fn build_mart(&mut self, run: &Run) {
        let (settings, old) = (&run.settings, &self.mart);
        let at = if old.started > run.started { old.at.max(run.at) } else { run.at };
        let mut row = figures(&self.table.rows);
        row.insert(
            "version",
            if old.planned > run.planned { old.row["version"].clone() } else { settings[MartVersion].into() },
        );
        row.extend(settings.is(Mart, "dated").then(|| ("day", stamp_in(settings[Zone], at)[..10].to_owned())));
        self.mart = Built { row, at, started: old.started.max(run.started), planned: old.planned.max(run.planned) };
    }
}
