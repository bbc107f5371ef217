//! One batch: it is committed whole, or refused.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::archive::is_expired;
use super::choices::Choices;
use super::coverage::Coverage;
use super::files::{Files, rank};
use super::known_files::{Inventory, Known};
use super::merge::{Effect, Merge};
use super::reading::{self, Watermark, Window};
use super::reconciling::{self, Reconciled};
use super::rows::{FILE, Row, SNAPSHOT, is_live, zone};
use super::shape::{Difference, Refill, Shape};
use super::source::Source;
use super::{Model, Refusal};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

const GUARDED_FROM_ROWS: usize = 101;

#[derive(Debug, Clone, PartialEq)]
pub enum Purpose {
    Changes,
    Window(Window),
    Reload,
    Verify,
    Repair,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Batch {
    pub run: usize,
    pub purpose: Purpose,
    pub settings: Settings,
    pub at: Timestamp,
    pub started: Timestamp,
    /// The time of the run that has taken it over.
    pub adopted_at: Option<Timestamp>,
    pub is_brief: bool,
    pub accept: bool,
    pub discard_history: bool,
    /// As it was surveyed, and as it was by the end of the read.
    pub source: Source,
    pub later: Option<Source>,
    /// It was cancelled before its first row.
    pub is_unread: bool,
    /// It is open because it was refused, which is no reason to refuse a later run.
    pub was_refused: bool,
    /// It is read in the snapshot after the loads, and moves no position.
    pub is_of_moment: bool,
    /// The shorter `retain` that it was surveyed under. A later batch brings the archived rows back.
    pub earlier_retain: Option<&'static str>,
}

impl Batch {
    /// Whether a row that is held changes only with its own file, or for a newer one.
    pub fn keeps_rows_by_file(&self, difference: &Difference) -> bool {
        let starts_afresh = self.purpose == Purpose::Reload && (self.discard_history || difference.is_another_table());
        self.settings.is_files() && adds_to_table(&self.settings) && !starts_afresh
    }
    fn takes_snapshot(&self) -> bool {
        self.settings.is(Mode, "snapshot") && self.purpose != Purpose::Reload
    }
}

type Key = Vec<Option<String>>;

#[derive(Default)]
pub struct Read {
    pub rows: Vec<Row>,

    /// Every key that a database has.
    pub keys: BTreeSet<Key>,
    /// The only ids, as they are stored, that it has asked for, if it went by the log.
    pub sought: Option<BTreeSet<Key>>,
    /// It went by the cursor alone, and nobody asked for every key.
    pub overlooks_deletes: bool,
    /// The files that were read, and those of them that now have no bytes.
    pub files: BTreeSet<String>,
    pub emptied: BTreeSet<String>,
    /// The files that are read for the first time as they now are.
    pub fresh: BTreeSet<String>,
    /// They are the table's own files, under another prefix.
    pub has_moved: bool,
    /// The table is to have no other rows than these files'.
    pub has_all: bool,
    /// The files that were read to their ends, and have rows.
    pub summed: BTreeSet<String>,
}

impl Read {
    /// Whether a file's row takes the place of a stored one.
    pub fn replaces(&self, old: &Row, row: &Row, settings: &Settings) -> bool {
        self.has_moved || self.has_all || self.has_file_of(old) || self.wins(old, row, settings)
    }

    pub fn wins(&self, old: &Row, row: &Row, settings: &Settings) -> bool {
        !settings.is(Mode, "append")
            && (rank(row, settings), self.fresh.contains(&row[FILE])) > (rank(old, settings), false)
    }

    pub fn has_file_of(&self, row: &Row) -> bool {
        row.get(FILE).is_some_and(|file| self.files.contains(file))
    }
}

/// What is known of the table from its loads.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    /// Of a history: how many versions another has followed at once, and how many after their key was gone.
    pub past: [usize; 2],
    pub rows: Vec<Row>,
    pub shape: Option<Shape>,
    pub refill: Refill,
    pub watermark: Watermark,
    pub watermark_before: Watermark,
    /// How much of its source's log it has.
    pub log_mark: Option<usize>,
    pub last_read: Vec<Row>,
    pub reconciled: Reconciled,
    pub files: Vec<Known>,
    /// It may have rows that are nowhere else, as it has been appended to.
    pub has_history: bool,
    /// The source's counts of these, as of the last run.
    pub remakes: u32,
    pub alterations: u32,
    pub file_losses: u32,
    /// The latest start and the latest planning of a run that ended its load.
    pub started: Timestamp,
    pub planned: Timestamp,
}

impl Table {
    /// Only a file shows that `"*"` has such a column, and it matters once the column is no longer read.
    fn doubt_extra(&mut self, settings: &Settings, choices: &mut Choices) {
        let may_lack_it = |old: &&mut Shape| {
            old.settings.is_files() && old.settings.is(Listing, "all") && old.columns.contains_key("extra")
        };
        if let Some(old) = self.shape.as_mut().filter(may_lack_it)
            && !settings.reads_extra()
            && !self.rows.iter().any(|row| row.contains_key("extra"))
            && choices.may("never have met the column")
        {
            old.columns.remove("extra");
        }
    }

    /// Brings the stored rows under today's policies, and says how the new shape stands to the old.
    fn follow(&mut self, batch: &Batch, shape: &mut Shape, refill: &mut Refill) -> Difference {
        let Some(old) = &mut self.shape else { return Difference::default() };
        let keeps_history = batch.purpose == Purpose::Reload && !batch.discard_history;
        let resanitised = if keeps_history { shape.resanitise(old, &mut self.rows) } else { Vec::new() };
        refill.columns.extend(resanitised.iter().filter(|name| !batch.settings.key().contains(name)));
        let difference = shape.follow(old, refill);
        if batch.settings.is(Listing, "extra drop") {
            self.rows.iter_mut().for_each(|row| drop(row.remove("extra")));
            self.rows.sort();
        }
        let carries_extra = keeps_history
            && batch.settings.is(Listing, "extra retired")
            && old.stores_extra()
            && !old.has_emptied_extra;
        Difference { resanitised, carries_extra, ..difference }
    }
}

/// In the second pass of an hour that the zone repeats, it is one second later.
pub fn snapshot_id(at: Timestamp, settings: &Settings) -> String {
    let zone = zone(settings[Zone]);
    let civil = zone.to_datetime(at);
    let is_repeat = zone.to_timestamp(civil).unwrap() != at;
    (civil + SignedDuration::from_secs(is_repeat.into())).strftime("%Y%m%d%H%M%S").to_string()
}

impl Model {
    /// Changes nothing if it refuses.
    pub(super) fn load(&mut self, batch: &Batch, choices: &mut Choices) -> Result<(), Refusal> {
        self.table.doubt_extra(&batch.settings, choices);
        let (settings, mut table, purpose) = (&batch.settings, self.table.clone(), &batch.purpose);
        if self.has_foreign_table {
            return Err("not ours");
        }
        if self.is_too_late_for_snapshot(batch) {
            return Ok(());
        }
        let mut shape = Shape::of(settings, &batch.source, &self.hash_key)?;
        let has_grown;
        (shape.coverage, has_grown) = Coverage::after(batch, table.shape.as_ref().map(|old| &old.coverage));
        let (mut fresh, mut refill) = (shape.clone(), table.refill.clone());
        let difference = table.follow(batch, &mut shape, &mut refill);
        if difference.carries_extra {
            fresh.retired = shape.retired.clone();
        }
        let table = &table;
        refill.is_owed |= has_grown;
        refill.is_owed |= table.shape.is_none() || self.archive.has_rows_in_date(batch);
        refill.is_owed |= table.has_history
            && (settings.removes_by_default() || settings.removes_files())
            && *purpose == Purpose::Changes;
        self.admit(batch, &shape, &difference, &refill, choices)?;

        let is_remade = batch.source.remakes != table.remakes;
        let is_keyed_append = settings.is(Mode, "append") && !settings.is(Key, "[]");
        let logged = batch.logged(table).filter(|_| !difference.has_other_origin && !is_remade);
        let has_range = match settings.is_set(Changes) {
            true => logged.is_some(),
            false => settings.is_set(Cursor) && *purpose == Purpose::Changes,
        };
        let must_read_all =
            refill.is_owed || table.reconciled.is_due(batch) || !has_range || (is_remade && is_keyed_append);
        let known = if difference.has_other_origin { &[] } else { table.files.as_slice() };
        let inventory = Inventory::of(batch, &shape, known, choices)?;
        let has_same_files = settings.is_files() && !refill.is_owed && !inventory.has_changed();
        let is_idle = has_same_files && settings.is(Mode, "replace") && *purpose == Purpose::Changes;
        let is_whole = match purpose {
            _ if is_idle => false,
            Purpose::Changes if settings.is_files() => {
                // A batch that found that it needed them all may have been refused or cancelled since.
                let may_be_owed = !self.archive.away.is_empty() || batch.source.file_losses != table.file_losses;
                let may_show = !settings.is(Key, "[]") && may_be_owed;
                refill.is_owed || !adds_to_table(settings) || (may_show && choices.may("read every file"))
            }
            Purpose::Changes => must_read_all || choices.may("read it all"),
            Purpose::Window(_) => false,
            Purpose::Reload | Purpose::Verify | Purpose::Repair => true,
        };
        let since = if is_whole { Watermark::new() } else { table.watermark.clone() };
        let read = if settings.is_files() {
            let held = if batch.keeps_rows_by_file(&difference) { table.rows.as_slice() } else { &[] };
            Files { batch, shape: &shape, difference: &difference, inventory: &inventory, held }.read(is_whole)?
        } else {
            let compares = is_whole && !refill.is_owed && reconciling::compares(batch);
            let read = match logged.filter(|_| !is_whole) {
                Some(logged) => reading::fetch(batch, &shape, &logged, choices)?,
                None => reading::read(batch, &shape, &since, compares.then_some(&table.reconciled), choices)?,
            };
            let may_overlook = settings.removes_by_default() && !must_read_all && !settings.is_set(Changes);
            Read { overlooks_deletes: may_overlook && !(is_whole && choices.may("seek deleted rows")), ..read }
        };
        if *purpose == Purpose::Verify || is_idle || self.snapshot_stands(batch) {
            if *purpose != Purpose::Verify {
                self.table.rows.clone_from(&table.rows);
                self.table.files = inventory.after(batch, &read.summed);
            } else if keeps_history(settings) && !table.has_history {
                self.table.has_history = choices.may("count as appended to, once it is verified as such");
            }
            self.table.shape = Some(shape);
            return Ok(());
        }
        let merge = Merge { batch, table, shape: &shape, refill: &refill, difference: &difference, read: &read };
        let mut archive = self.archive.clone();
        if *purpose == Purpose::Reload && (difference.is_another_table() || !difference.resanitised.is_empty()) {
            archive.part_with_old_table(&difference, choices);
        }
        let effect = merge.effect(&mut archive, choices)?;
        let has_only_expired = read.rows.iter().all(|row| is_expired(row, self.archive.floor.as_ref()));
        let may_have_unread = read.rows.is_empty() && table.reconciled.has_any_of(batch);
        let gives_nothing = (read.rows.is_empty() && !(may_have_unread && choices.may("leave a bad row unread")))
            || (*purpose == Purpose::Repair && has_only_expired && choices.may("pass over expired rows"));
        guard(batch, table, &read, gives_nothing, &effect)?;

        self.archive = archive;
        self.archive.is_mixed |= difference.has_other_origin && !self.archive.files.is_empty();
        self.account(batch, &effect, table.shape.as_ref().unwrap_or(&shape));
        let is_first = self.table.shape.is_none();
        let table = &mut self.table;
        table.rows = effect.rows;
        table.past = [0, 1].map(|at| table.past[at] + effect.past[at]);
        table.rows.sort();
        table.has_history = match purpose {
            _ if keeps_history(settings) => true,
            Purpose::Reload if batch.discard_history || difference.is_another_table() => false,
            Purpose::Changes | Purpose::Reload => table.has_history && keeps_absent_rows(settings),
            _ => table.has_history,
        };
        if is_first || *purpose == Purpose::Reload {
            self.archive.copied_at = batch.at;
        }
        table.shape = Some(if *purpose == Purpose::Reload { fresh } else { shape });
        (table.refill, table.last_read) = (refill, read.rows);
        if matches!(purpose, Purpose::Changes | Purpose::Reload) {
            table.refill = Refill::default();
            if !batch.is_of_moment {
                table.watermark_before.clone_from(&table.watermark);
                table.log_mark = settings.is_set(Changes).then_some(batch.source.log.len());
                if read.sought.is_none() {
                    table.watermark = reading::advance(&since, batch);
                }
            }
            (table.remakes, table.alterations) = (batch.source.remakes, batch.source.alterations);
            (table.files, table.file_losses) = (inventory.after(batch, &read.summed), batch.source.file_losses);
            table.reconciled.note(batch, is_whole);
            self.archive.lower_floor(batch, choices);
        } else if difference.has_other_origin {
            // Only a whole read shows that they are the same rows.
            table.remakes = u32::MAX;
        } else if is_first {
            table.remakes = batch.source.remakes;
        }
        Ok(())
    }

    /// Whether the table may be loaded so, as its settings and its source have changed.
    fn admit(
        &self,
        batch: &Batch,
        shape: &Shape,
        found: &Difference,
        refill: &Refill,
        choices: &mut Choices,
    ) -> Result<(), Refusal> {
        let old = self.table.shape.as_ref();
        if batch.purpose == Purpose::Reload {
            let (is_snapshot, has_snapshots) =
                (shape.settings.is(Mode, "snapshot"), self.table.rows.iter().any(|row| row.contains_key(SNAPSHOT)));
            let starts_afresh = found.is_another_table() || (is_snapshot && found.resanitised.is_empty());
            let lacks_consent = is_snapshot && !shape.settings.sanitises();
            return match () {
                () if batch.discard_history => Ok(()),
                () if has_snapshots && (lacks_consent || starts_afresh) => Err("a reload would drop snapshots"),
                () if lacks_consent && !choices.may("find no snapshot to drop") => Err("a reload would drop snapshots"),
                () if found.carries_extra && starts_afresh => Err("a reload cannot carry a retired column"),
                () => Ok(()),
            };
        }
        let is_at_source = batch.settings.is_files() || batch.source.type_of("extra").is_some();
        if batch.settings.is(Listing, "without extra")
            && is_at_source
            && old.is_some_and(|old| old.columns.contains_key("extra"))
        {
            return Err("a column needs a fate");
        }
        let is_comparing = matches!(batch.purpose, Purpose::Verify | Purpose::Repair);
        let has_changed = old != Some(shape)
            || (batch.source.remakes, batch.source.alterations) != (self.table.remakes, self.table.alterations);
        let settings = &batch.settings;
        let discards_range = batch.discard_history && settings.is(Mode, "append") && settings.is(Key, "[]");
        match (found.needs_reload, &batch.purpose) {
            (Some(why), _) => Err(why),
            _ if found.has_other_origin && !batch.accept => Err("another origin"),
            _ if is_comparing && (refill.is_owed || (has_changed && choices.may("ask for a run first"))) => {
                Err("a run has to come first")
            }
            (_, Purpose::Window(window)) if window.is_of_ids != batch.settings.is(Cursor, "id") => {
                Err("the range does not fit the cursor")
            }
            (_, Purpose::Window(_))
                if discards_range && settings.is_set(Changed) && settings.cursor().contains(&"changed") =>
            {
                Err("the range cannot be found in the table")
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_too_late_for_snapshot(&self, batch: &Batch) -> bool {
        let is_archived = self.archive.has_snapshot(&snapshot_id(batch.at, &batch.settings), batch);
        batch.takes_snapshot()
            && self.table.shape.as_ref().is_some_and(|old| old.settings.is(Mode, "snapshot"))
            && (self.table.started > batch.started || (is_archived && !batch.discard_history))
    }

    fn snapshot_stands(&self, batch: &Batch) -> bool {
        let id = snapshot_id(batch.at, &batch.settings);
        batch.takes_snapshot()
            && !batch.discard_history
            && self.table.rows.iter().any(|row| row.get(SNAPSHOT) == Some(&id))
    }

    fn account(&mut self, batch: &Batch, effect: &Effect, stored_as: &Shape) {
        let counts = [
            ("inserted", effect.inserted.len()),
            ("updated", effect.updated.len()),
            ("deleted", effect.removed.len() + effect.marked),
            ("removed", effect.removed.len()),
        ];
        counts.into_iter().for_each(|(name, count)| *self.counts.entry(name).or_default() += count);
        if !effect.removed.is_empty() {
            self.removals.push((
                self.running,
                self.now,
                (!effect.has_removed_a_twin).then(|| (effect.removed.clone(), stored_as.clone())),
            ));
        }
        if batch.settings.is(Mode, "snapshot") && batch.settings.is_set(Lake) {
            let id = snapshot_id(batch.at, &batch.settings);
            self.lake.retain(|row| row.get(SNAPSHOT) != Some(&id));
            self.lake.extend(effect.rows.iter().filter(|row| row.get(SNAPSHOT) == Some(&id)).cloned());
        } else if batch.settings.is_set(Lake) {
            self.lake.extend(effect.inserted.iter().chain(&effect.updated).cloned());
        }

        if matches!(batch.purpose, Purpose::Reload | Purpose::Repair) || self.archive.has_moved_row {
            self.doubt_archived_periods();
        }
    }
}

fn adds_to_table(settings: &Settings) -> bool {
    settings.is(Mode, "append") || settings.is(Mode, "upsert")
}

/// Whether a row stays, if only as a tombstone, when its source or its file has gone.
pub fn keeps_absent_rows(settings: &Settings) -> bool {
    adds_to_table(settings) && !settings.removes_deleted_rows() && !settings.removes_files()
}

pub fn keeps_history(settings: &Settings) -> bool {
    keeps_absent_rows(settings) && (settings.is(Mode, "append") || settings.is_files())
}

fn guard(batch: &Batch, table: &Table, read: &Read, gives_nothing: bool, effect: &Effect) -> Result<(), Refusal> {
    let settings = &batch.settings;
    let live = |rows: &[Row]| rows.iter().filter(|row| is_live(row)).count();
    let (before, after) = (live(&table.rows), live(&effect.rows));
    let (empties, may_empty) = (before > 0 && after == 0 && gives_nothing, settings.is_set(AllowEmpty));
    let taken = match effect.is_by_key {
        false => live(&effect.removed).saturating_sub(effect.inserted.len()),
        true => live(&effect.removed) + effect.marked,
    };
    let percent = settings[MaxShrink].trim_end_matches('%').parse().unwrap_or(50);
    let is_of_emptied_file = |row: &Row| row.get(FILE).is_some_and(|file| read.emptied.contains(file));
    let gives_up_history = batch.discard_history
        && (batch.purpose == Purpose::Reload
            || settings.is(Mode, "snapshot")
            || (table.has_history && !settings.is_files() && effect.marked == 0)
            || (table.has_history && settings.is(Mode, "replace"))
            || effect.has_set_history_back
            || effect.removed.iter().any(|row| table.has_history && read.has_all && !read.has_file_of(row)));
    if batch.accept {
        Ok(())
    } else if empties && !may_empty {
        Err("allow_empty")
    } else if effect.removed.iter().any(is_of_emptied_file) && !may_empty {
        Err("a file of no bytes")
    } else if before >= GUARDED_FROM_ROWS && taken * 100 > before * percent && !gives_up_history && !empties {
        Err("max_shrink")
    } else {
        Ok(())
    }
}
