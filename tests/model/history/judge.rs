//! Holds what the world has after a run against what the model says.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::versions;
use crate::reference::rows::{FILE, MARK, MARKED, Row, SNAPSHOT, VALID_FROM, VALID_TO, surplus};
use crate::reference::{FAILED_CHECK, Model, Outcome};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;
use crate::world::{Rows, World};

const COLUMNS: [&str; 18] = [
    "id", "part", "made", "changed", "amount", "note", "extra", "due", FILE, MARK, SNAPSHOT, "period", "n", "total",
    "version", "day", VALID_FROM, VALID_TO,
];
const COUNTS: [&str; 5] = ["inserted", "updated", "deleted", "removed", "archived"];
const ROWS_SHOWN: usize = 4;
pub const FOREIGN_ROW: &str = "999";

pub struct Seen {
    report: Value,
    pub table: Vec<Row>,
    past: Result<[usize; 2], String>,
    restored: Vec<Row>,
    archive: Vec<Row>,
    lake: Vec<Row>,
    rollup: Vec<Row>,
    mart: Vec<Row>,
    counts: BTreeMap<&'static str, usize>,
    leftovers: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Difference {
    /// Which check failed. They are made in this order.
    pub check: Check,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Panic,
    NotRefused,
    Failed,
    Table,
    Versions,
    Restored,
    Archive,
    Lake,
    Counts,
    Rollup,
    Mart,
    Leftovers,
}

fn rows_of(found: &Rows) -> Vec<Row> {
    let names: Vec<_> = found.columns.iter().map(|name| COLUMNS.into_iter().find(|known| known == name)).collect();
    let cell = |(name, value): (&Option<&'static str>, &Option<String>)| {
        let (name, value) = ((*name)?, value.as_deref()?);
        let text = match name {
            MARK => MARKED,
            "period" => &value[..10],
            _ => value.trim_end_matches(".00"),
        };
        Some((name, text.to_owned()))
    };
    found.rows.iter().map(|row| names.iter().zip(row).filter_map(cell).collect()).collect()
}

/// A snapshot's id is in the name of its folder.
fn folder(world: &World, prefix: &str) -> Vec<Row> {
    let of_file = |(key, file): (String, Rows)| {
        let id = key.split('/').find_map(|part| part.strip_prefix("snapshot_id=")).map(|id| (SNAPSHOT, id.to_owned()));
        // UNLOAD spells the NULL of a SUPER column as JSON does. No history has that word as a value.
        let is_value = |(name, value): &(&str, String)| (*name, value.as_str()) != ("extra", "null");
        rows_of(&file).into_iter().map(move |row| row.into_iter().filter(is_value).chain(id.clone()).collect())
    };
    world.csv_files(prefix).into_iter().flat_map(of_file).collect()
}

/// The ids at which the slices and the chunks of any batch began.
pub fn edges(world: &World) -> BTreeSet<u32> {
    let id = |value: &Value| value.as_str()?.trim_end_matches(".00").parse::<u32>().ok();
    let mut edges = BTreeSet::new();
    for key in world.keys("work/").iter().filter(|key| key.ends_with("survey.json") || key.contains("/checkpoints/")) {
        let document = &serde_json::from_slice::<Value>(&world.object(key).unwrap()).unwrap()["data"];
        edges.extend(document["slices"].as_array().into_iter().flatten().filter_map(|slice| id(&slice["from"])));
        edges.extend(id(&document["last_key"][0]).map(|last| last + 1));
    }
    edges
}

/// Of the batches that are not yet `counted`: those that read the keys of a log, and those that were read in a moment.
pub fn batches(world: &World, counted: &mut BTreeSet<String>) -> [usize; 2] {
    let keys =
        world.keys("work/").into_iter().filter(|key| key.ends_with("survey.json") && counted.insert(key.clone()));
    let surveys: Vec<Value> = keys.map(|key| serde_json::from_slice(&world.object(&key).unwrap()).unwrap()).collect();
    ["/data/logged/files/0", "/data/moment"]
        .map(|part| surveys.iter().filter_map(|survey| survey.pointer(part)).count())
}

impl Seen {
    /// `runs` are the ids of all runs that have loaded or tried to.
    pub fn look(world: &World, settings: &Settings, report: Value, runs: &[String]) -> Self {
        let name = settings[Name];
        let tables = world.warehouse(
            "SELECT relnamespace::regnamespace || '.' || relname FROM pg_class \
             WHERE oid > 16383 AND relkind = 'r' AND relnamespace::regnamespace::text IN ('staging', 'original', 'mart')",
        );
        let mut leftovers: Vec<_> = tables.rows.into_iter().flatten().flatten().collect();
        let mut select = |table: &str| match leftovers.iter().position(|found| found == table) {
            Some(at) => rows_of(&world.warehouse(&format!("SELECT * FROM {}", leftovers.remove(at)))),
            None => Vec::new(),
        };
        let (table, restored) = (select(&format!("original.{name}")), select(&format!("original.{name}_restored")));
        let (rollup, mart) = (select("mart.daily"), versions::with_counted_times(select("mart.summary")));
        let (table, past) = match table
            .iter()
            .any(|row| row.contains_key(VALID_FROM))
            .then(|| versions::latest(table.clone(), &settings.key()))
        {
            Some(Ok((latest, past))) => (latest, Ok(past)),
            Some(Err(why)) => (table, Err(why)),
            None => (table, Ok([0; 2])),
        };
        leftovers.extend(world.keys("outbox/"));
        let outcomes: Vec<_> = runs.iter().flat_map(|run| world.documents(&format!("outcomes#shop#{run}"))).collect();
        let total = |count: &str| {
            let of_table = outcomes.iter().filter(|(subject, _)| subject.ends_with(&format!("original.{name}")));
            of_table.filter_map(|(_, outcome)| outcome["counts"][count].as_u64()).sum::<u64>().try_into().unwrap()
        };
        let counts = COUNTS.into_iter().map(|count| (count, total(count))).collect();
        let [archive, lake] =
            ["archive", "batches"].map(|kind| folder(world, &format!("lake/original_{name}_{kind}/")));
        Self { report, table, past, restored, archive, lake, rollup, mart, counts, leftovers }
    }

    pub fn judge(&self, model: &Model) -> Result<(), Difference> {
        self.judge_status(model)?;
        self.past.as_ref().map_err(|why| Difference { check: Check::Versions, detail: why.clone() })?;
        let foreign = [Row::from([("id", FOREIGN_ROW.into())])];
        compare(Check::Table, &self.table, if model.has_foreign_table { &foreign } else { &model.table.rows })?;
        let past = model.table.past;
        ensure(self.past == Ok(past), Check::Versions, || format!("{:?} old versions, for {past:?}", self.past))?;
        if let Outcome::Restored(rows) = &model.outcome {
            compare(Check::Restored, &self.restored, rows)?;
        }
        if model.is_settled {
            compare(Check::Archive, &self.archive, &model.archive.files)?;
            compare(Check::Lake, &self.lake, &model.lake)?;
            let counts = COUNTS.map(|count| (count, model.counts.get(count).copied().unwrap_or(0))).into();
            ensure(self.counts == counts, Check::Counts, || {
                format!("all runs count {:?}, not {counts:?}", self.counts)
            })?;
        }
        let has_rollup = match model.outcome {
            Outcome::Succeeded { has_rollup } => has_rollup,
            Outcome::Refused(FAILED_CHECK) => false,
            _ => return Ok(()),
        };
        if has_rollup {
            let sure = |rows: &[Row]| -> Vec<_> {
                rows.iter().filter(|row| row.get("period") > model.doubtful_until.as_ref()).cloned().collect()
            };
            compare(Check::Rollup, &sure(&self.rollup), &sure(&model.rollup()))?;
        }
        compare(Check::Mart, &self.mart, model.mart.rows.as_deref().unwrap_or_default())?;
        ensure(!model.is_settled || self.leftovers.is_empty(), Check::Leftovers, || self.leftovers.join(", "))
    }

    fn judge_status(&self, model: &Model) -> Result<(), Difference> {
        let (status, reason) = (&self.report["status"], self.report["reason"].as_str().unwrap_or_default());
        match model.outcome {
            Outcome::Quiet | Outcome::Cancelled => Ok(()),
            Outcome::Refused(why) => {
                ensure(status == "failed", Check::NotRefused, || format!("it must be refused: {why}"))?;
                // A refusal is worded by Nightshift. The warehouse's own error is an accident.
                ensure(!reason.contains("Redshift says"), Check::Failed, || format!("{reason}, in place of: {why}"))
            }
            Outcome::Succeeded { .. } | Outcome::Restored(_) => {
                ensure(status == "succeeded", Check::Failed, || reason.into())
            }
        }
    }
}

fn ensure(holds: bool, check: Check, detail: impl FnOnce() -> String) -> Result<(), Difference> {
    if holds { Ok(()) } else { Err(Difference { check, detail: detail() }) }
}

fn compare(check: Check, found: &[Row], wanted: &[Row]) -> Result<(), Difference> {
    let (missing, extra) = (surplus(wanted, found), surplus(found, wanted));
    ensure(missing.is_empty() && extra.is_empty(), check, || {
        let lines = |sign: &str, rows: &[Row]| -> String {
            let cells =
                |row: &Row| -> String { row.iter().map(|(name, value)| format!(" {name}={value:.19}")).collect() };
            rows.iter().take(ROWS_SHOWN).map(|row| format!("\n    {sign}{}", cells(row))).collect()
        };
        let sizes =
            format!("{} rows for {}: {} missing, {} extra", found.len(), wanted.len(), missing.len(), extra.len());
        format!("{sizes}{}{}", lines("missing", &missing), lines("extra  ", &extra))
    })
}
