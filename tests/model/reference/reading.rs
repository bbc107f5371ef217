//! Which rows of a database table a batch reads.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};

use super::Refusal;
use super::choices::Choices;
use super::load::{Batch, Purpose, Read};
use super::reconciling::Reconciled;
use super::rows::{Row, id_of, is_real_time, stamp, stamp_in, surplus, values, zone};
use super::shape::Shape;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

/// The highest value that each cursor has held. Empty before a whole read.
pub type Watermark = BTreeMap<&'static str, Option<String>>;

/// A cursor's value, such that ids too compare as text.
pub fn position(row: &Row, column: &str) -> Option<String> {
    row.get(column).map(|value| if column == "id" { format!("{value:0>9}") } else { value.clone() })
}

fn passes_filter(row: &Row, settings: &Settings) -> bool {
    !settings.is_set(Where) || row["part"] == "0"
}

pub fn is_beyond(row: &Row, watermark: &Watermark) -> bool {
    watermark.iter().any(|(column, mark)| position(row, column) > *mark)
        || watermark.keys().all(|column| !row.contains_key(column))
}

fn is_since(row: &Row, watermark: &Watermark, settings: &Settings) -> bool {
    let reaches = |(column, mark): (&&str, &Option<String>)| {
        let start = mark.as_ref().map(|mark| match *column {
            _ if settings.is(Lookback, "0") => mark.clone(),
            "id" => String::new(),
            _ => stamp(mark.parse::<DateTime>().unwrap() - SignedDuration::from_mins(10)),
        });
        position(row, column).is_some_and(|value| Some(value) >= start)
    };
    watermark.iter().any(reaches) || watermark.keys().all(|column| !row.contains_key(column))
}

/// By the rows that the survey saw.
pub fn advance(old: &Watermark, batch: &Batch) -> Watermark {
    let mark = |column: &'static str| {
        let rows = batch.source.rows.iter().filter(|row| passes_filter(row, &batch.settings));
        let seen = rows.filter_map(|row| position(row, column)).filter(|value| column == "id" || is_real_time(value));
        (column, seen.max().max(old.get(column).cloned().flatten()))
    };
    batch.settings.cursor().into_iter().map(mark).collect()
}

/// Slices are read in the order of their ids, and keys after rows. So a change falls between two ids of one of them.
fn as_read(batch: &Batch, compared: Option<&Reconciled>, choices: &mut Choices) -> [Vec<Row>; 2] {
    let (before, Some(later)) = (&batch.source.rows, &batch.later) else {
        return [batch.source.rows.clone(), batch.source.rows.clone()];
    };
    let after = compared.map_or_else(|| later.rows.clone(), |agreed| agreed.rows_seen(batch, &later.rows, choices));
    let differing = [surplus(before, &after), surplus(&after, before)].concat();
    let mut cuts: BTreeSet<_> = differing.iter().map(id_of).chain([u32::MAX]).collect();
    let first = *cuts.first().unwrap();
    if let Some(edges) = choices.found.edges {
        cuts = edges.iter().chain(&[0, u32::MAX]).filter_map(|edge| cuts.range(edge..).next().copied()).collect();
    }
    cuts.retain(|&cut| cut == first || (!batch.is_unread && (cut == u32::MAX || batch.settings.is_set(Slices))));
    let mut cut = || *cuts.iter().rev().nth(choices.pick(cuts.len())).unwrap();
    let (until, has_gaps) = (cut(), batch.was_refused && batch.settings.is_set(Slices));
    // The slices that had no bad value were finished, wherever they lie.
    let read_early = if has_gaps { cut().min(until)..until } else { 0..until };
    let early = before.iter().filter(|row| read_early.contains(&id_of(row)));
    let late = after.iter().filter(|row| !read_early.contains(&id_of(row)));
    let mixed: Vec<_> = early.chain(late).cloned().collect();
    let reads_keys = batch.settings.removes_deleted_rows() || batch.settings.is(Deletes, "mark");
    match choices.pick(if reads_keys { 3 } else { 1 }) {
        0 => [mixed.clone(), mixed],
        1 => [mixed, later.rows.clone()],
        _ if batch.was_refused => [mixed, before.clone()],
        _ => [before.clone(), mixed],
    }
}

/// An empty `watermark` reads the table whole, or as good as whole if it is `compared` with what was agreed.
pub fn read(
    batch: &Batch,
    shape: &Shape,
    watermark: &Watermark,
    compared: Option<&Reconciled>,
    choices: &mut Choices,
) -> Result<Read, Refusal> {
    let is_in_scope = |row: &&Row| match &batch.purpose {
        Purpose::Window(window) => window.holds(row, &batch.settings),
        _ => is_since(row, watermark, &batch.settings),
    };
    convert(batch, shape, choices.rows_among(|choices| as_read(batch, compared, choices)), is_in_scope)
}

/// Reads the rows of the `logged` ids alone.
pub fn fetch(batch: &Batch, shape: &Shape, logged: &BTreeSet<u32>, choices: &mut Choices) -> Result<Read, Refusal> {
    let read = convert(batch, shape, choices.rows_among(|choices| batch.as_fetched(logged, choices)), |_| true)?;
    let of_id = |id: &u32| shape.key_of(&Row::from([("id", id.to_string()), ("part", String::new())]))[..1].to_vec();
    Ok(Read { sought: Some(logged.iter().map(of_id).collect()), ..read })
}

fn convert(
    batch: &Batch,
    shape: &Shape,
    [rows, keys]: [Vec<Row>; 2],
    is_in_scope: impl Fn(&&Row) -> bool,
) -> Result<Read, Refusal> {
    let (settings, key) = (&batch.settings, batch.settings.key());
    let is_wanted =
        |row: &&Row| passes_filter(row, settings) && shape.coverage.as_ref().is_none_or(|own| own.holds(row, settings));
    let mut read = Read::default();
    for row in rows.iter().filter(is_wanted).filter(is_in_scope) {
        read.rows.extend(shape.convert(row)?);
    }
    let distinct: BTreeSet<_> = read.rows.iter().map(|row| values(row, &key)).collect();
    if !key.is_empty() && distinct.len() < read.rows.len() {
        return Err("a key stands twice");
    }
    if !key.is_empty() {
        read.keys = keys.iter().filter(is_wanted).map(|row| shape.key_of(row)).collect();
    }
    Ok(read)
}

/// An id, or the start of a day in `days_in`, as a cursor's position.
pub fn edge(text: &str, days_in: &str, settings: &Settings) -> String {
    match text.parse::<Date>() {
        Ok(day) => stamp_in(settings[SourceZone], day.to_zoned(zone(days_in)).unwrap().timestamp()),
        Err(_) => format!("{text:0>9}"),
    }
}

/// One window of a backfill, without its end.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    pub is_of_ids: bool,
    pub from: String,
    pub until: String,
}

impl Window {
    pub fn holds(&self, row: &Row, settings: &Settings) -> bool {
        let mut positions = settings.cursor().into_iter().filter_map(|column| position(row, column));
        positions.any(|value| self.from <= value && value < self.until)
    }
}
