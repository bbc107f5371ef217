//! Rollups: figures by period that follow a table's changes without reading it again.
//!
//! Each load notes the rows that it adds and removes in a journal, in its own transaction. A
//! rollup takes the journal in, as long as every change since its last build was noted.

use std::fmt::Display;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::command::command;
use crate::cursor::CursorValue;
use crate::failure::{Failure, Kind, Result};
use crate::load::journal::Journal;
use crate::name::{TableName, did_you_mean};
use crate::spec::derived::{Body, DerivedSpec};
use crate::spec::rollup::{Aggregate, Grain, Measure, RollupSpec};
use crate::state::table::{Rolled, TableState};
use crate::time::Period;
use crate::types::ColumnType;

/// What a rollup's source was like when the rollup's work began.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Feed {
    pub version: u64,
    pub journal: Journal,
    /// The version since which every change has been noted in the journal.
    pub noted_since: Option<u64>,
    /// The first period from which retention has taken no row.
    pub intact_from: Option<DateTime>,
    pub marks_deletes: bool,
    /// What a zone-less `time` means, where the source states no zone and it is not the project's.
    #[serde(default)]
    pub implied_zone: Option<String>,
}

impl Feed {
    pub fn of(table: &TableName, spec: &RollupSpec, source: &TableState) -> Result<Self> {
        let Grain { from, time, every, .. } = &spec.grain;
        let wrong = |why: String| Kind::Project.because(why);
        let loaded = source
            .loaded
            .as_ref()
            .ok_or_else(|| wrong(format!("{from} has not been loaded")).remedy(format!("Run {}", command("run"))))?;
        let journal = Journal::new(table, from, &spec.columns_read(), loaded).map_err(|name| {
            let hint = did_you_mean(name.as_str(), loaded.columns.iter().map(|column| &column.name));
            wrong(format!("the rollup reads `{name}`, which {from} lacks.{hint}"))
        })?;
        let time_type = journal.type_of(time);
        if !time_type.is_time() || (time_type == ColumnType::Date && *every == Period::Hour) {
            return Err(wrong(format!("`{time}` is {time_type}, which tells no {}", every.name()))
                .remedy("Name another `time`"));
        }
        if let Some(nested) = spec.grain.by.iter().find(|name| journal.type_of(name) == ColumnType::Super) {
            return Err(wrong(format!("`by` names `{nested}`, which is SUPER")).remedy("Group by it in a mart of SQL"));
        }
        for Measure { name, aggregate, column } in &spec.measures {
            let Some(measured) = column.as_ref().map(|column| journal.type_of(column)) else { continue };
            let fits = match aggregate {
                Aggregate::Count => true,
                Aggregate::Sum | Aggregate::Avg => measured.is_number(),
                Aggregate::Min | Aggregate::Max => measured.is_plain() && measured != ColumnType::Boolean,
            };
            if !fits {
                return Err(wrong(format!("the measure `{name}` cannot be taken of {measured}"))
                    .remedy("Give its column a number `type:`"));
            }
        }
        let lacks_zone = time_type == ColumnType::Timestamp && spec.grain.source_zone.is_none();
        if lacks_zone && loaded.server_is_utc == Some(false) {
            return Err(wrong(format!("`{time}` has no zone and its server is not in UTC, so it may be in either"))
                .remedy(format!("Set `timezone` for the source of {from}")));
        }
        let implied_zone = loaded.zone_name().filter(|zone| lacks_zone && *zone != spec.grain.zone).map(str::to_owned);
        let grain = spec.grain.implying(implied_zone.as_deref());
        let cutoff = source.upkeep.archived_below.as_ref().filter(|cutoff| cutoff.column == *time);
        Ok(Self {
            version: source.version,
            noted_since: source.journals.get(&journal.table).copied(),
            intact_from: cutoff.map(|cutoff| grain.first_period_from(cutoff.value)).transpose()?,
            marks_deletes: loaded.has_marks(),
            implied_zone,
            journal,
        })
    }

    /// A rollup's definition, with what its source adds to it.
    pub fn defining(&self, definition: String) -> String {
        self.implied_zone.iter().fold(definition, |definition, zone| format!("{definition} {zone}"))
    }
}

/// The furthest that a zone's clock has got by `instant`. Just after it is set back, that is more than it shows.
fn highest_reading(zone: &TimeZone, instant: Timestamp) -> DateTime {
    const SECOND: SignedDuration = SignedDuration::from_secs(1);
    let changes = zone.preceding(instant.checked_add(SECOND).unwrap_or(instant)).map(|change| change.timestamp());
    let before_change = changes.take(1).map(|at| zone.to_offset(at.checked_sub(SECOND).unwrap_or(at)).to_datetime(at));
    before_change.fold(zone.to_datetime(instant), DateTime::max)
}

impl Rolled {
    /// Whether `body` goes on with the same rows of figures. To state a source's zone is no change.
    pub fn is_continued_by(&self, body: &Body) -> bool {
        matches!(body, Body::Rollup(rollup) if rollup.grain == self.spec.grain.implying(rollup.grain.source_zone.as_deref()))
    }

    /// Why its table may not be made into `wanted`, if that would lose periods that cannot be counted again.
    /// `source` is the state of the table that it has read so far, which the project may no longer have.
    pub fn refusal_of(&self, wanted: &DerivedSpec, source: &TableState) -> Option<Failure> {
        (!self.is_continued_by(&wanted.body) && source.upkeep.archived_below.is_some())
            .then(|| past_would_be_lost(wanted, &self.spec.grain.from))
    }

    /// Whether the journal holds every change that the rollup lacks.
    pub fn has_every_change(&self, feed: &Feed) -> bool {
        feed.version == self.source_version || feed.noted_since.is_some_and(|since| since <= self.source_version)
    }

    pub fn can_follow(&self, definition: &str, feed: &Feed) -> bool {
        self.definition == definition && self.journal == feed.journal.table && self.has_every_change(feed)
    }
}

/// `archived` is the table whose retention has cut into the rollup's periods.
pub fn past_would_be_lost(wanted: &DerivedSpec, archived: &TableName) -> Failure {
    let (cannot, changed) = match &wanted.body {
        Body::Rollup(rollup) if rollup.grain.from == *archived => ("be regrouped".to_owned(), "the changed rollup"),
        Body::Rollup(rollup) => (format!("be counted again from {}", rollup.grain.from), "the changed rollup"),
        _ => ("be selected again".to_owned(), "the SQL"),
    };
    Kind::Project
        .because(format!(
            "{} holds periods whose rows {archived} has archived, and those cannot {cannot}. It is left as it was",
            wanted.table
        ))
        .remedy(format!("Give {changed} another name, or drop the table to give its past up"))
}

impl Grain {
    /// The first period that holds no time below `cutoff`, which is a value of the time column.
    fn first_period_from(&self, cutoff: CursorValue) -> Result<DateTime> {
        let unplaced = |why: &dyn Display| {
            Kind::Project.because(format!("cannot tell which periods {} has archived rows from: {why}", self.from))
        };
        let zone = |name: &str| TimeZone::get(name).map_err(|why| unplaced(&why));
        let source_zone = self.source_zone.as_ref().filter(|source_zone| **source_zone != self.zone);
        let instant = match (cutoff, source_zone) {
            (CursorValue::Instant(instant), _) => instant,
            // The warehouse may take a time that came twice for either.
            (CursorValue::Civil(civil), Some(name)) => {
                zone(name)?.to_ambiguous_timestamp(civil).later().map_err(|why| unplaced(&why))?
            }
            (CursorValue::Civil(civil), None) => return Ok(self.every.first_from(civil)),
            (CursorValue::Date(date), _) => return Ok(self.every.first_from(date.into())),
            (CursorValue::Integer(_), _) => return Err(unplaced(&"its cutoff is no time")),
        };
        Ok(self.every.first_from(highest_reading(&zone(&self.zone)?, instant)))
    }
}
