//! The reference model: what each table, archive, lake folder, rollup and count must be after each event.
//!
//! It follows the manual, and shares no code with the product.

mod archive;
mod backups;
mod choices;
mod coverage;
mod derived;
mod files;
mod known_files;
mod load;
mod log;
mod merge;
mod moment;
mod reading;
mod reconciling;
pub mod rows;
mod runs;
mod shape;
pub mod source;
mod versions;

use std::collections::BTreeMap;

use archive::{Archive, value_at};
use choices::Choices;
pub use choices::Found;
use derived::Built;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use load::{Batch, Table};
use moment::CATCHING_UP;
use rows::Row;
use runs::{Pass, Run};
use shape::Shape;
use source::Source;

use crate::script::settings::Setting::*;
use crate::script::settings::Settings;
use crate::script::{Change, Command, Event, Request, Trouble};

const START: &str = "2024-03-01T12:00:00Z";
/// So the default lookback reaches the event before, and no further.
const EVENT_TIME: SignedDuration = SignedDuration::from_mins(7);
const DAY: SignedDuration = SignedDuration::from_hours(24);
const REMOVED_ROWS_STAY: SignedDuration = SignedDuration::from_hours(29 * 24);

/// The run, the time and, unless that is open, the rows and their shape, of a batch that removed any.
type Removal = (usize, Timestamp, Option<(Vec<Row>, Shape)>);

/// The one refusal that comes after the load.
pub const FAILED_CHECK: Refusal = "the mart fails its check";

/// Why a load must not go in.
pub type Refusal = &'static str;

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// The event starts no run.
    Quiet,
    Succeeded {
        has_rollup: bool,
    },
    Refused(Refusal),
    Cancelled,
    Restored(Vec<Row>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Model {
    pub now: Timestamp,
    pub settings: Settings,
    pub hash_key: String,
    /// By their type and their origin.
    sources: BTreeMap<[&'static str; 2], Source>,
    pub has_foreign_table: bool,
    pub table: Table,
    pub archive: Archive,
    pub lake: Vec<Row>,
    removals: Vec<Removal>,
    /// Of all runs together.
    pub counts: BTreeMap<&'static str, usize>,
    pub mart: Built,
    /// The last day whose figures in the rollup are not promised.
    pub doubtful_until: Option<String>,
    pub runs: Vec<Run>,
    /// The run of the latest pass.
    running: usize,
    /// The run that is planned and waits.
    waiting: Option<usize>,
    open: Option<Batch>,
    backup: Option<Box<Self>>,
    /// No cancelled run has left anything for a later one to count, deliver or clear.
    pub is_settled: bool,

    pub outcome: Outcome,
}

impl Model {
    pub fn new(settings: &Settings) -> Self {
        Self {
            now: START.parse().unwrap(),
            settings: settings.clone(),
            hash_key: "key".into(),
            sources: BTreeMap::new(),
            has_foreign_table: false,
            table: Table::default(),
            archive: Archive::default(),
            lake: Vec::new(),
            removals: Vec::new(),
            counts: BTreeMap::new(),
            mart: Built::default(),
            doubtful_until: None,
            runs: Vec::new(),
            running: 0,
            waiting: None,
            open: None,
            backup: None,
            is_settled: true,

            outcome: Outcome::Quiet,
        }
    }

    pub fn source_of(&self, settings: &Settings) -> Source {
        let known = self.sources.get(&[settings[Type], settings[Origin]]).cloned();
        known.unwrap_or_else(|| Source::new(settings[Type], settings[Origin]))
    }

    pub fn source(&self) -> Source {
        self.source_of(&self.settings)
    }

    pub fn changed_source(&self, change: Change) -> Source {
        let mut source = self.source();
        source.apply(change, self.now);
        source
    }

    pub fn resumable(&self) -> Option<usize> {
        (0..self.runs.len()).rfind(|&at| self.runs[at].is_recorded && !self.runs[at].has_succeeded)
    }

    /// Whether the event can happen now, and the manual says what follows.
    pub fn allows(&self, event: &Event) -> bool {
        let is_fit = |request: &Request| {
            let changes_kind =
                self.table.shape.as_ref().is_some_and(|old| old.settings.is_files() != self.settings.is_files());
            (!matches!(request.command, Command::Backfill(_)) || self.settings.is_set(Cursor))
                && !(request.accept && (self.has_foreign_table || changes_kind))
                && !self.awaits_types()
                // The model has no old versions to give up.
                && !(self.settings.is_set(Versions) && request.command == Command::Reload && request.discard_history)
        };
        match event {
            Event::Change(change) => self.allows_change(*change),
            Event::Edit(edits) => {
                let edited = self.settings.with(edits);
                let regroups = [Zone, SourceZone].iter().any(|&zone| edited[zone] != self.settings[zone]);
                let may_archive =
                    self.waiting.is_some() && self.settings.is_set(Rollup) && self.settings.is_set(Retain);
                // The run that waits would find the other engine's secret.
                let strands = self.waiting.is_some() && edited[Type] != self.settings[Type];
                let stores_super = |settings: &Settings| settings.is(Listing, "extra super");
                let had_super = stores_super(&self.settings)
                    || self.runs.iter().any(|run| stores_super(&run.settings))
                    || self.table.shape.as_ref().is_some_and(|shape| stores_super(&shape.settings));
                // Whether `"*"` then has a text column of that name depends on which files are left.
                let may_lack_text =
                    stores_super(&edited) && self.settings.is(Listing, "all") && self.table.rows.is_empty();
                let is_unsettled = edited.is_files() && (may_lack_text || had_super && edited.is(Listing, "all"));
                let ends_versions = edited.is_set(Versions)
                    && [Type, Origin, Key, Id].iter().any(|&setting| edited[setting] != self.settings[setting]);
                // The model has no rows of an earlier definition or key.
                let strands_rows = edited.is(Mart, "kept")
                    && [MartVersion, Id].iter().any(|&setting| edited[setting] != self.settings[setting]);
                edited != self.settings
                    && !ends_versions
                    && !strands_rows
                    && !strands
                    && !is_unsettled
                    && edited.clash().is_none()
                    && (!regroups || (self.archive.files.is_empty() && !may_archive))
            }
            Event::NewHashKey => self.open.is_none(),
            Event::ForeignTable(is_made) => *is_made != self.has_foreign_table && (!is_made || self.runs.is_empty()),
            Event::WaitDays(_) | Event::Plan => self.waiting.is_none(),
            Event::Run(request, Trouble::During { change, .. } | Trouble::Behind(change)) => {
                let is_behind = matches!(event, Event::Run(_, Trouble::Behind(_)));
                matches!(request.command, Command::Run | Command::Reload)
                    && (self.settings.is(Type, "postgres") || (self.settings.is(Type, "mysql") && !is_behind))
                    && (is_fit(request) && self.open.is_none() && self.allows_change(*change))
            }
            Event::Run(request, Trouble::Between { change, .. }) => {
                let is_plain = matches!(request.command, Command::Run | Command::RunSelected);
                is_plain && !self.settings.is_files() && is_fit(request) && self.allows_change(*change)
            }
            Event::Run(request, _) => is_fit(request),
            Event::Resume { accept } => self.resumable().is_some_and(|number| {
                let request = &self.runs[number].request;
                is_fit(&Request { accept: *accept || request.accept, ..request.clone() })
            }),
            Event::Proceed => self.waiting.is_some(),
            Event::Release | Event::LoseLog => true,
            Event::BackUp => self.may_back_up(),
            Event::GoBack(_) => self.may_go_back(),
            Event::Restore { .. } => self.is_settled && self.archive.column.is_some() && !self.archive.is_mixed,
            Event::RestoreRemoved => {
                let is_known = |(_, time, rows): &Removal| rows.is_some() && *time + REMOVED_ROWS_STAY > self.now;
                self.is_settled && !self.removals.is_empty() && self.last_removals().all(is_known)
            }
        }
    }

    /// Those of the latest run that removed any rows.
    fn last_removals(&self) -> impl Iterator<Item = &Removal> {
        self.removals.iter().filter(|(run, ..)| self.removals.last().is_some_and(|(last, ..)| run == last))
    }

    /// Until its first file has come, a table of Parquet has no types, and is not made.
    fn awaits_types(&self) -> bool {
        let has_file = self.source().files.iter().any(|file| file.rows.is_some() && self.settings.lists(file.name));
        let has_had_file = self.table.shape.as_ref().is_some_and(|old| old.settings.is_files());
        self.settings.is_files() && self.settings.is(Format, "parquet") && !has_had_file && !has_file
    }

    fn allows_change(&self, change: Change) -> bool {
        let may_break_key = matches!(change, Change::Twin { .. }) && self.settings.is(PrimaryKey, "yes");
        self.source().allows(change)
            && self
                .open
                .as_ref()
                .is_none_or(|open| !open.reads_too_many_ways(&self.table, &self.changed_source(change)))
            && !(may_break_key && self.changed_source(change).repeats_primary_key())
    }

    /// Every state that is right after the event. `has_struck` is whether the run got as far as its trouble.
    pub fn after(&self, event: &Event, has_struck: bool, found: Found) -> Vec<Self> {
        Choices::explore(found, |choices| {
            let mut next = self.clone();
            next.outcome = next.play(event, has_struck, choices);
            next.now += EVENT_TIME;
            next
        })
    }

    fn play(&mut self, event: &Event, has_struck: bool, choices: &mut Choices) -> Outcome {
        match event {
            Event::Change(change) => self.store(self.changed_source(*change)),
            Event::Edit(edits) => self.settings = self.settings.with(edits),
            Event::NewHashKey => self.hash_key.push('+'),
            Event::ForeignTable(is_made) => self.has_foreign_table = *is_made,
            Event::WaitDays(days) => {
                if *days > 30 && !self.is_settled && choices.may("lose a cancelled batch's work files") {
                    self.table.files.clear();
                    self.table.watermark.clone_from(&self.table.watermark_before);
                }
                let noon =
                    self.now.to_zoned(TimeZone::UTC).with().time(jiff::civil::time(12, 0, 0, 0)).build().unwrap();
                self.now = noon.timestamp() + DAY * i32::try_from(*days).unwrap();
            }
            Event::Run(request, trouble) => return self.run(request, *trouble, has_struck, choices),
            Event::Resume { accept } => {
                let number = self.resumable().unwrap();
                (self.runs[number].planned, self.runs[number].settings) = (self.now, self.settings.clone());
                return self.pass(number, &Pass { brings_accept: *accept, ..Pass::default() }, choices);
            }
            Event::Plan => {
                self.waiting = Some(self.runs.len());
                self.runs.push(Run::new(&Request::default(), self.now, &self.settings));
            }
            Event::Proceed => {
                let number = self.waiting.take().unwrap();
                return self.pass(number, &Pass::default(), choices);
            }
            Event::Release | Event::LoseLog => {}
            Event::BackUp => self.back_up(),
            Event::GoBack(side) => self.go_back(*side),
            Event::Restore { days } => {
                let column = self.archive.column.unwrap();
                let [from, until] = self.restored_range(*days).map(|time| value_at(column, time, &self.settings));
                let rows = self.archive.restore(|row| from <= row[column] && row[column] < until);
                return Outcome::Restored(self.restored(rows, self.table.shape.as_ref().unwrap()));
            }
            Event::RestoreRemoved => {
                let lots = self.last_removals().filter_map(|(.., lot)| lot.clone());
                return Outcome::Restored(lots.flat_map(|(rows, shape)| self.restored(rows, &shape)).collect());
            }
        }
        Outcome::Quiet
    }

    fn run(&mut self, request: &Request, trouble: Trouble, has_struck: bool, choices: &mut Choices) -> Outcome {
        self.runs.push(Run::new(request, self.now, &self.settings));
        let (number, mut pass) = (self.runs.len() - 1, Pass::default());
        let changed = trouble.change().map(|change| self.changed_source(change));
        match trouble {
            // Nothing of the table has been touched by then.
            Trouble::Cancel { step: "log", .. } if has_struck => pass.cancelled_at = Some("survey"),
            Trouble::Cancel { step, .. } if has_struck => pass.cancelled_at = Some(step),
            Trouble::Between { .. } => {
                (pass.at_moment, pass.cancelled_at) = (changed.clone(), has_struck.then_some(CATCHING_UP));
            }
            _ if has_struck => (pass.later, pass.at_moment) = (changed.clone(), changed.clone()),
            _ => {}
        }
        let outcome = self.pass(number, &pass, choices);
        changed.into_iter().for_each(|source| self.store(source));
        outcome
    }

    fn restored(&self, rows: Vec<Row>, stored_as: &Shape) -> Vec<Row> {
        let mut rows = stored_as.restored(rows, &self.settings, &self.hash_key);
        let is_emptied = self.table.shape.as_ref().is_some_and(|shape| shape.has_emptied_extra);
        if self.settings.is(Listing, "extra drop") || (is_emptied && !self.settings.is(Listing, "extra retired")) {
            rows.iter_mut().for_each(|row| drop(row.remove("extra")));
        }
        rows
    }

    fn store(&mut self, source: Source) {
        self.sources.insert([self.settings[Type], self.settings[Origin]], source);
    }

    pub fn restored_range(&self, days: i64) -> [Timestamp; 2] {
        [self.now - DAY * i32::try_from(days).unwrap(), self.now + DAY]
    }
}
