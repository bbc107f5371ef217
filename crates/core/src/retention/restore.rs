//! Loads archived or removed rows into a table of their own.

use std::collections::BTreeMap;

use jiff::Zoned;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::due::value_at;
use super::lots::{self, Gathering, Listing, Lot};
use super::removal::Removal;
use super::today::Today;
use crate::failure::{Kind, Result};
use crate::name::{Ident, TableName, listed, literal};
use crate::own_columns::LOADED_AT;
use crate::spec::columns::{Columns, Policies};
use crate::spec::load::Subjects;
use crate::spec::project::Project;
use crate::sql::copy::Files;
use crate::sql::sanitise::Sanitising;
use crate::sql::table::ExistingColumn;
use crate::sql::{drop_table, publish, unload};
use crate::state::archive::Archive;
use crate::time::parse_time;
use crate::types::ColumnType;

/// The comment by which `restore` knows a table that it may replace.
pub const MARK: &str = "Archived rows, restored by Nightshift";
/// Ends the name of the table that `restore` makes.
pub const RESTORED_SUFFIX: &str = "_restored";

/// A restore as it is asked for: a range of the archive, or what a run removed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RestoreRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub removed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub into: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Restore {
    pub of: TableName,
    pub into: TableName,
    pub rows: Wanted,
    /// The source's `timezone`.
    pub source_zone: Option<String>,
    /// The table's `columns:`, whose policies apply to old rows too.
    #[serde(default)]
    pub columns: Columns,
    /// By which rows that an erasure has not reached yet are left out.
    #[serde(default, skip_serializing_if = "Subjects::is_empty")]
    pub subjects: Subjects,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant_column: Option<Ident>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wanted {
    Archived {
        from: Zoned,
        until: Zoned,
    },
    /// By default, by the latest run that removed any.
    Removed {
        run: Option<String>,
    },
}

impl Restore {
    pub fn new(request: &RestoreRequest, project: &Project, of: &TableName) -> Result<Self> {
        let wrong = |why: String| Kind::Project.because(why);
        let name = request.into.clone().unwrap_or_else(|| format!("{}{RESTORED_SUFFIX}", of.name));
        let into = TableName::new(&of.schema, &name.parse().map_err(wrong)?);
        if project.tables().any(|own| *own == into) {
            return Err(
                wrong(format!("{into} is one of the project's tables")).remedy("Choose another name with --into")
            );
        }
        let time = |text: &str| parse_time(text, &project.timezone).map(|time| time.to_zoned(project.timezone.clone()));
        let rows = match request {
            RestoreRequest { from: None, to: None, removed: true, run, .. } => Wanted::Removed { run: run.clone() },
            RestoreRequest { from: Some(from), to: Some(to), removed: false, run: None, .. } => {
                let (from, until) = (time(from)?, time(to)?);
                if from >= until {
                    return Err(wrong("--to is not included, so it must come after --from".into()));
                }
                Wanted::Archived { from, until }
            }
            _ => return Err(wrong("a restore takes either `from` and `to`, or `removed`".into())),
        };
        let spec = project.load(of);
        let (source_zone, columns, subjects) = spec
            .map(|spec| (spec.source.timezone.clone(), spec.columns.clone(), spec.subjects.clone()))
            .unwrap_or_default();
        let tenant_column = spec.and_then(|spec| Some(spec.tenancy.as_ref()?.column.clone()));
        Ok(Self { of: of.clone(), into, rows, source_zone, columns, subjects, tenant_column })
    }
}

/// Lots among which a key, or else a row's values, mean the same row.
struct Series {
    lots: Vec<Lot>,
    key: Vec<Ident>,
    retained_by: Option<Ident>,
}

pub struct Restoration {
    /// Every column that a lot has, in a type that holds all of its values.
    columns: Vec<ExistingColumn>,
    series: Vec<Series>,
    today: Today,
    /// How many rows there must be, where that is known.
    pub rows: Option<u64>,
    /// The run whose removed rows these are.
    pub run: Option<String>,
}

/// The table's key, for archives of format 1, and what its zone-less times mean.
pub struct Original<'a> {
    pub table: &'a TableName,
    pub key: Vec<Ident>,
    pub zone: Option<TimeZone>,
}

/// Statements that build a restored table. Those of one piece come before its sanitising.
pub struct Piece {
    pub statements: Vec<String>,
    pub sanitising: Option<Sanitising>,
}

impl Restoration {
    /// `archives` are oldest first.
    pub fn of_archives(
        original: &Original,
        archives: &[Archive],
        from: &Zoned,
        until: &Zoned,
        today: Today,
    ) -> Result<Self> {
        let Some(last) = archives.last() else {
            let table = original.table;
            return Err(Kind::Project
                .because(format!("{table} has no archive. Rows are archived once `retain` lets them expire")));
        };
        let mut wanted: BTreeMap<u64, Vec<_>> = BTreeMap::new();
        for archive in archives {
            let column_type = archive.cutoff.value.column_type();
            // A day that the range touches at all is restored.
            let is_within_day = column_type == ColumnType::Date && until.datetime() != until.datetime().start_of_day();
            let until = until.tomorrow().ok().filter(|_| is_within_day).unwrap_or_else(|| until.clone());
            let [low, high] = [from, &until].map(|time| value_at(column_type, time, original.zone.as_ref()));
            let (low, high) = low.zip(high).ok_or_else(|| Kind::Service.because("an archive's cutoff is no time"))?;
            if archive.cutoff.value > low && archive.oldest < Some(high) {
                let condition = format!("{0} >= {1} AND {0} < {2}", archive.cutoff.column.sql(), low.sql(), high.sql());
                wanted.entry(archive.series).or_default().push((archive, condition));
            }
        }
        let series = |archives: Vec<(&Archive, String)>| {
            let last = archives.last().map(|(archive, _)| *archive);
            let key = last.and_then(|archive| archive.key.clone()).unwrap_or_else(|| original.key.clone());
            Series { key, retained_by: last.map(|archive| archive.cutoff.column.clone()), lots: lots::of(archives) }
        };
        Ok(Self::new(&last.columns, last.policies.as_ref(), wanted.into_values().map(series).collect(), today))
    }

    /// `removals` are oldest first.
    pub fn of_removals(table: &TableName, removals: &[Removal], run: Option<&str>, today: Today) -> Result<Self> {
        let mut runs: Vec<_> = removals.iter().rev().filter_map(|removal| removal.runs.last()).collect();
        runs.dedup();
        let Some(run) = run.or(runs.first().map(|run| run.as_str())) else {
            return Err(Kind::Project.because(format!("no run has removed rows from {table} in the last 30 days")));
        };
        let own: Vec<_> = removals.iter().filter(|removal| removal.runs.iter().any(|own| own == run)).collect();
        let Some(last) = own.last() else {
            let others =
                if runs.is_empty() { String::new() } else { format!(" These did: {}", listed(runs.iter().take(10))) };
            return Err(
                Kind::Project.because(format!("run {run} removed no rows from {table} in the last 30 days.{others}"))
            );
        };
        let lot = |removal: &&Removal| Lot {
            listing: Listing::Manifest(removal.manifest.clone()),
            columns: removal.columns.clone(),
            retired: Vec::new(),
            policies: removal.policies.clone(),
            rank: 0,
            condition: "1 = 1".into(),
        };
        let series = Series { lots: own.iter().map(lot).collect(), key: Vec::new(), retained_by: None };
        let rows = Some(own.iter().map(|removal| removal.rows).sum());
        Ok(Self {
            rows,
            run: Some(run.to_owned()),
            ..Self::new(&last.columns, last.policies.as_ref(), vec![series], today)
        })
    }

    fn new(latest: &[ExistingColumn], policies: Option<&Policies>, series: Vec<Series>, today: Today) -> Self {
        let (mut columns, lots) = (today.columns(latest, policies), series.iter().flat_map(|series| &series.lots));
        lots.flat_map(|lot| today.columns(&lot.columns, lot.policies.as_ref()))
            .for_each(|column| make_room(&mut columns, &column));
        Self { columns, series, today, rows: None, run: None }
    }

    pub fn columns(&self) -> &[ExistingColumn] {
        &self.columns
    }

    pub fn lots(&self) -> impl Iterator<Item = &Lot> {
        self.series.iter().flat_map(|series| &series.lots)
    }

    /// Builds the table beside its place. `manifests` has one for each of [`Restoration::lots`].
    pub fn build(&self, table: &TableName, manifests: &[Files]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        let (next, [gathered, scratch, sanitised, values, outputs]) = (publish::next(table), work_tables(table));
        let gathering = Gathering { table: &gathered, columns: &self.columns };
        let (mut statements, mut manifests) = (publish::clear(table), manifests.iter());
        statements.push(format!(
            "CREATE TABLE {} ({})",
            next.sql(),
            listed(self.columns.iter().map(ExistingColumn::declaration))
        ));
        statements.push(format!("COMMENT ON TABLE {} IS {}", next.sql(), literal(MARK)));
        for series in &self.series {
            statements.extend(gathering.create());
            for (lot, files) in series.lots.iter().zip(&mut manifests) {
                let (policies, condition) = (lot.policies.as_ref(), lot.condition.clone());
                let (stale, shown) =
                    (self.today.stale(&lot.columns, policies), self.today.columns(&lot.columns, policies));
                statements.extend(unload::read_back(&scratch, &lot.columns, files));
                if stale.is_empty() {
                    let taken = lot.columns.iter().filter(|column| shown.contains(column));
                    statements.push(gathering.insert(&scratch.sql(), taken, lot.rank, &condition));
                    continue;
                }
                let [from, into, values, outputs] = [&scratch, &sanitised, &values, &outputs].map(Clone::clone);
                let sanitising =
                    Sanitising { from, condition, columns: lot.columns.clone(), stale, into, values, outputs };
                pieces.push(Piece { statements, sanitising: Some(sanitising) });
                statements = vec![gathering.insert(&sanitised.sql(), shown.iter(), lot.rank, "1 = 1")];
            }
            statements.push(format!("INSERT INTO {} ({}) {}", next.sql(), gathering.names(), series.rows(&gathering)));
        }
        statements.extend(work_tables(table).iter().map(drop_table));
        pieces.push(Piece { statements, sanitising: None });
        pieces
    }
}

impl Series {
    fn rows(&self, gathering: &Gathering) -> String {
        let is_in_all = |column: &&ExistingColumn| {
            self.lots.iter().all(|lot| lot.columns.iter().any(|archived| archived.name == column.name))
        };
        // A row that has come back from the archive is the same row, with a later stamp.
        let is_compared =
            |column: &&ExistingColumn| column.name.as_str() != LOADED_AT || self.key.contains(&column.name);
        let common = gathering.columns.iter().filter(is_in_all).filter(is_compared);
        let common: Vec<_> = common.filter_map(|column| Some((column.name.clone(), column.kind()?))).collect();
        let key: Vec<_> = common.iter().filter(|(name, _)| self.key.contains(name)).cloned().collect();
        if !key.is_empty() && key.len() == self.key.len() {
            gathering.latest_by_key(&key, self.retained_by.as_ref())
        } else if common.is_empty() || self.lots.iter().all(|lot| lot.rank == 0) {
            gathering.all()
        } else {
            gathering.latest_by_value(&common)
        }
    }
}

/// What a restore makes beside the table that it builds.
pub fn work_tables(table: &TableName) -> [TableName; 5] {
    ["gathered", "lot", "sanitised", "values", "outputs"].map(|role| table.companion(&table.schema, role))
}

fn make_room(columns: &mut Vec<ExistingColumn>, archived: &ExistingColumn) {
    let Some(column) = columns.iter_mut().find(|column| column.name == archived.name) else {
        return columns.push(archived.clone());
    };
    match column.kind().zip(archived.kind()) {
        Some((room, need)) if room.holds(need) => {}
        Some((room, need)) if need.holds(room) => *column = archived.clone(),
        // A reload gave it a type of another kind.
        _ if column != archived => column.type_sql = ColumnType::TEXT.to_string(),
        _ => {}
    }
}
