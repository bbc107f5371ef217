//! The rollup and the mart.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::DateTime;

use super::Model;
use super::rows::{Row, agree, is_live, stamp_in, zone};
use super::runs::Run;
use super::versions;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Built {
    /// Nothing until it is first published.
    pub rows: Option<Vec<Row>>,
    version: &'static str,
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

    /// An old run keeps to the definition and the time of a later one that has begun its build.
    pub(super) fn begin_mart(&mut self, run: &Run) {
        let (settings, old) = (&run.settings, &self.mart);
        let at = if old.started > run.started { old.at.max(run.at) } else { run.at };
        let version = if old.planned > run.planned { old.version } else { settings[MartVersion] };
        let (started, planned) = (old.started.max(run.started), old.planned.max(run.planned));
        self.mart = Built { rows: self.mart.rows.take(), version, at, started, planned };
    }

    /// Returns false if the mart fails its check, and so stays.
    pub(super) fn build_mart(&mut self, run: &Run) -> bool {
        self.begin_mart(run);
        let (settings, old @ &Built { version, at, .. }, table) = (&run.settings, &self.mart, &self.table.rows);
        let third = |row: &Row| row.get("amount").map_or(0, |amount| amount.parse::<u64>().unwrap() % 3);
        let only = |row: &Row, names: &[&str]| {
            row.clone().into_iter().filter(|(name, _)| names.contains(name)).collect::<Row>()
        };
        let mut rows = match settings[Mart] {
            "rows" => {
                table.iter().filter(|row| third(row) > 0).map(|row| only(row, &["id", "part", "amount"])).collect()
            }
            "kept" => {
                let is_gone = |kept: &&Row| !table.iter().any(|row| agree(row, kept, &["id", "part"]));
                let rows = old.rows.iter().flatten().filter(is_gone).chain(table);
                rows.map(|row| only(row, &["id", "part", "amount"])).collect()
            }
            "groups" => grouped(table, |row| only(row, &["id"])),
            "versions" => grouped(table, |row| {
                only(row, &["part"]).into_iter().chain([("amount", third(row).to_string())]).collect()
            }),
            _ => vec![figures(table)],
        };
        for row in &mut rows {
            row.insert("version", version.into());
            row.extend(settings.is(Mart, "dated").then(|| ("day", stamp_in(settings[Zone], at)[..10].to_owned())));
        }
        if settings.is(Mart, "versions") {
            rows = versions::after(old.rows.as_deref().unwrap_or_default(), rows);
        }
        let passes = !settings.is_set(MartCheck) || rows.len() % 5 != 3;
        if passes {
            self.mart.rows = Some(rows);
        }
        passes
    }
}

fn grouped(rows: &[Row], key: impl Fn(&Row) -> Row) -> Vec<Row> {
    let mut groups: BTreeMap<Row, Vec<&Row>> = BTreeMap::new();
    rows.iter().for_each(|row| groups.entry(key(row)).or_default().push(row));
    groups.into_iter().map(|(key, rows)| figures(rows).into_iter().chain(key).collect()).collect()
}
