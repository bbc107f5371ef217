//! The SQL of a load plan: first the difference, beside the table, and then the commit that applies it.

use jiff::Timestamp;

use super::by_key::ByKey;
use super::by_value::ByValue;
use super::figures::Figures;
use super::journal::{self, Journal};
use super::plan::{Destination, LoadPlan, Matching, Stamping};
use super::returned;
use super::rows::TargetRows;
use super::work::{CHANGE, Change, IS_HISTORY, LEAVES, WorkTables};
use crate::cursor::CursorValue;
use crate::name::{Ident, TableName, listed, quoted_list};
use crate::own_columns::{DELETED_AT, FILE_COLUMN, LOADED_AT, SNAPSHOT_ID, VALID_FROM, VALID_TO};
use crate::spec::derived::ExportFormat;
use crate::spec::layout::Layout;
use crate::sql::table::{ExistingColumn, attributes};
use crate::sql::unload::{Unload, Unloader};
use crate::sql::{count_rows, flag, publish, versions};
use crate::state::archive::Cutoff;
use crate::state::ledger::{Commit, Figure};
use crate::types::Typed;

#[derive(Clone, Copy)]
pub struct Merge<'a> {
    pub plan: &'a LoadPlan,
    /// Where the stored rows are read: the table itself, or its copy under new policies.
    pub table: &'a TableName,
    pub home: &'a TableName,
    pub tables: &'a WorkTables,
    /// How the staged rows are spread.
    pub layout: &'a Layout,
    /// The lowest and the highest value of the batch's first key column.
    pub key_bounds: Option<(CursorValue, CursorValue)>,
    /// Rows below it may be in an archive.
    pub archived_below: Option<&'a Cutoff>,
    pub times: Times,
}

/// The same in every attempt at one commit.
#[derive(Debug, Clone, Copy, Default)]
pub struct Times {
    /// The run's logical time.
    pub at: Timestamp,
    pub loaded_at: Timestamp,
}

impl Times {
    /// A token is the time of its lock in milliseconds. Commits go in by token and then by batch, so this only rises.
    pub fn new(at: Timestamp, token: u64, batches_closed: u64) -> Self {
        let microseconds = i64::try_from(token.saturating_mul(1000).saturating_add(batches_closed));
        Self { at, loaded_at: microseconds.ok().and_then(|time| Timestamp::from_microsecond(time).ok()).unwrap_or(at) }
    }
}

enum Matcher<'a> {
    None,
    Key(ByKey<'a>),
    Value(ByValue<'a>),
}

impl<'a> Merge<'a> {
    fn matcher(&self) -> Matcher<'a> {
        match &self.plan.matching {
            Matching::None => Matcher::None,
            Matching::Key { key, updates, mends_doubles } => {
                Matcher::Key(ByKey { merge: *self, key, updates: *updates, mends_doubles: *mends_doubles })
            }
            Matching::Value => Matcher::Value(ByValue(*self)),
        }
    }

    /// Works out the difference. It touches only the work tables, so it may take several transactions.
    pub fn compare(&self) -> Vec<String> {
        let (changes, gone) = match self.matcher() {
            Matcher::None => (None, self.gone_among(&self.table.sql(), "")),
            Matcher::Key(by_key) => (Some(by_key.changes()), by_key.gone()),
            Matcher::Value(by_value) => (Some(by_value.changes()), by_value.gone()),
        };
        let create = |table: &TableName, layout: &Layout, select: String| {
            format!("CREATE TABLE {}{} AS {select}", table.sql(), attributes(layout))
        };
        let changes = changes.map(|select| create(&self.tables.changes, self.layout, select));
        changes.into_iter().chain(gone.map(|select| create(&self.tables.gone, &Layout::default(), select))).collect()
    }

    /// Tells the new rows that the archive has from those that it lacks. Each inner list is one transaction's.
    ///
    /// [`WorkTables::lot`] has the archived rows, and `expired` says which may stay there.
    pub fn recall(&self, common: &[Ident], expired: Option<&Cutoff>) -> Vec<Vec<String>> {
        match self.matcher() {
            Matcher::None => Vec::new(),
            Matcher::Key(by_key) => by_key.recall(expired),
            Matcher::Value(by_value) => by_value.recall(common, expired),
        }
    }

    /// Applies the difference, and fails its transaction unless the rows add up as they were judged.
    pub fn apply(&self, figures: &Figures, journals: &[Journal], commit: &Commit) -> Vec<String> {
        let (target, is_anew) = (self.target(), self.plan.destination == Destination::Anew);
        let mut statements = Vec::new();
        if !self.plan.held.is_empty() && self.plan.destination == Destination::Table {
            statements.push(commit.assert(&format!("({}) = {}", count_rows(self.table), figures.held)));
        }
        if figures.written() + figures.removed + figures.marked > 0 {
            statements.extend(journals.iter().map(|journal| self.note(journal, figures)));
        }
        statements.extend(match self.matcher() {
            _ if is_anew => vec![self.insert(&target, &self.changes_of(&Change::WRITTEN), figures)],
            Matcher::None => {
                let among = self.plan.absent.as_ref().filter(|_| figures.removed > 0);
                let delete =
                    among.map(|absent| format!("DELETE FROM {} WHERE {}", target.sql(), absent.among.sql(self.tables)));
                delete.into_iter().chain(self.insert_added(&target, figures)).collect()
            }
            Matcher::Key(by_key) => by_key.apply(&target, figures),
            Matcher::Value(by_value) => by_value.apply(&target, figures),
        });
        if self.plan.stamping == Stamping::Lacking {
            statements.push(format!(
                "UPDATE {} SET {LOADED_AT} = {} WHERE {LOADED_AT} IS NULL",
                target.sql(),
                self.stamp()
            ));
        }
        if !self.plan.emptied.is_empty() {
            let each =
                |form: &str| self.plan.emptied.iter().map(|name| format!("{} {form}", name.sql())).collect::<Vec<_>>();
            statements.push(format!(
                "UPDATE {} SET {} WHERE {}",
                target.sql(),
                listed(each("= NULL")),
                each("IS NOT NULL").join(" OR ")
            ));
        }
        statements
    }

    /// Notes the rows that come back from the archive, in the commit that takes them.
    pub fn note_returned(&self, figures: &Figures) -> Option<String> {
        let rows = match self.matcher() {
            Matcher::None => return None,
            Matcher::Key(by_key) => by_key.returned(),
            Matcher::Value(by_value) => by_value.returned(),
        };
        (figures.returned > 0).then(|| returned::note(self.home, &rows))
    }

    /// Ends the commit: rows before + inserted - removed = rows after.
    pub fn account(&self, figures: &Figures, commit: &Commit) -> String {
        let added = figures.inserted + figures.versions;
        let adds_up = format!("({}) = {} + {added} - {}", count_rows(self.home), figures.held, figures.removed);
        let recorded = [
            (Figure::Rows, figures.expired),
            (Figure::Inserted, figures.inserted),
            (Figure::Updated, figures.updated),
            (Figure::Deleted, figures.removed + figures.marked),
            (Figure::Unmatched, figures.unlisted),
        ];
        commit.record_if(&adds_up, &recorded.map(|(figure, count)| (figure, count.to_string())))
    }

    /// Fills a reload's new table with the rows that the difference applies to.
    pub fn copy_rows(&self) -> Option<String> {
        let plan = self.plan;
        let added = [plan.has_marks.then_some(DELETED_AT), plan.snapshot_id.map(|_| SNAPSHOT_ID)];
        let added = added.into_iter().chain([(plan.stamping != Stamping::None).then_some(LOADED_AT)]);
        let added = added.chain([VALID_FROM, VALID_TO].map(|name| plan.versioning.as_ref().map(|_| name)));
        let kept =
            plan.columns.iter().map(|(name, _)| name).chain(plan.carried.iter().map(|column| &column.name)).cloned();
        let kept = kept.chain(added.flatten().map(Ident::fixed));
        let names = quoted_list(&kept.filter(|name| plan.holds(name.as_str())).collect::<Vec<_>>());
        (plan.destination == Destination::Copy)
            .then(|| format!("INSERT INTO {} ({names}) SELECT {names} FROM {}", self.target().sql(), self.table.sql()))
    }

    /// Writes the rows that leave, so that they can be restored.
    pub fn unload_removed(&self, url: &str, by: Unloader) -> Vec<String> {
        let (columns, rows) = (self.removed_columns(), format!("{} WHERE {LEAVES} = 1", self.tables.gone.sql()));
        Unload { columns: &columns, rows: &rows, format: ExportFormat::Csv, url, by }.exact_statements()
    }

    pub fn removed_columns(&self) -> Vec<ExistingColumn> {
        self.plan.held.iter().filter(|column| !self.plan.withheld.contains(&column.name)).cloned().collect()
    }

    /// Writes the rows that are inserted or updated, for the lake.
    pub fn unload_written(&self, url: &str, by: Unloader) -> Vec<String> {
        let columns: Vec<_> =
            self.plan.columns.iter().map(|(name, kind)| ExistingColumn::new(name.clone(), *kind)).collect();
        let rows = self.changes_of(&Change::WRITTEN);
        Unload { columns: &columns, rows: &rows, format: ExportFormat::Csv, url, by }.statements()
    }

    fn target(&self) -> TableName {
        if self.plan.destination == Destination::Table { self.home.clone() } else { publish::next(self.home) }
    }

    pub(super) fn archive_cutoff(&self) -> Option<&'a Cutoff> {
        let is_read =
            |cutoff: &&Cutoff| self.plan.columns.contains(&(cutoff.column.clone(), cutoff.value.column_type()));
        self.archived_below.filter(is_read).filter(|_| self.plan.matching != Matching::None)
    }

    /// Whether the batch says all that the file of the stored row `t` has.
    pub(super) fn is_owner_read(&self) -> String {
        match self.plan.absent.as_ref().is_some_and(|absent| absent.among == TargetRows::All) {
            true => "1 = 1".into(),
            false => self.tables.is_file_read(&format!("t.{FILE_COLUMN}")),
        }
    }

    pub(super) fn has_gone(&self) -> bool {
        let mends_doubles = matches!(self.plan.matching, Matching::Key { mends_doubles: true, .. });
        self.plan.absent.is_some() || (mends_doubles && !self.plan.held.is_empty())
    }

    pub(super) fn unlisted(&self) -> Option<String> {
        let Matcher::Key(by_key) = self.matcher() else { return None };
        self.plan.absent.as_ref().filter(|absent| absent.has_key_list).map(|_| by_key.unlisted())
    }

    /// Follows FROM.
    pub(super) fn changes(&self) -> String {
        match self.plan.matching {
            Matching::None => {
                format!("(SELECT *, {} AS {CHANGE} FROM {}) AS changes", Change::Insert.code(), self.tables.rows.sql())
            }
            Matching::Key { .. } | Matching::Value => self.tables.changes.sql(),
        }
    }

    pub(super) fn changes_of(&self, changes: &[Change]) -> String {
        format!("{} WHERE {}", self.changes(), Change::is_any(changes))
    }

    pub(super) fn names(&self) -> String {
        quoted_list(self.plan.columns.iter().map(|(name, _)| name))
    }

    /// The rows of `from` that may go and meet `also`, with what becomes of each.
    pub(super) fn gone_among(&self, from: &str, also: &str) -> Option<String> {
        let absent = self.plan.absent.as_ref()?;
        Some(format!(
            "SELECT *, {} AS {LEAVES}, {} AS {IS_HISTORY} FROM {from} WHERE {}{also}",
            u8::from(absent.removal.is_some()),
            flag(&absent.history.sql(self.tables)),
            absent.among.sql(self.tables)
        ))
    }

    pub(super) fn insert_added(&self, target: &TableName, figures: &Figures) -> Option<String> {
        (figures.inserted > 0).then(|| self.insert(target, &self.changes_of(&Change::ADDED), figures))
    }

    /// `rows` follows FROM.
    pub(super) fn insert(&self, target: &TableName, rows: &str, figures: &Figures) -> String {
        let added = [
            self.plan.snapshot_id.map(|id| (SNAPSHOT_ID, id.to_string())),
            (self.plan.stamping != Stamping::None).then(|| (LOADED_AT, self.stamp())),
            self.plan.versioning.as_ref().map(|_| (VALID_FROM, self.version_time(figures))),
        ];
        let (mut names, mut values) = (self.names(), self.names());
        for (name, value) in added.into_iter().flatten() {
            (names, values) = (format!("{names}, {name}"), format!("{values}, {value}"));
        }
        format!("INSERT INTO {} ({names}) SELECT {values} FROM {rows}", target.sql())
    }

    pub(super) fn stamp(&self) -> String {
        versions::instant(self.times.loaded_at)
    }

    pub(super) fn version_time(&self, figures: &Figures) -> String {
        versions::instant(versions::next(self.times.at, figures.latest_version))
    }

    /// Whether the batch goes on from versions that the table has.
    pub(super) fn adds_versions(&self) -> bool {
        self.plan.live() == TargetRows::Current && matches!(self.plan.matching, Matching::Key { .. })
    }

    /// Tells a rollup what came and what went. It has counted an archived row already.
    fn note(&self, journal: &Journal, figures: &Figures) -> String {
        let is_live = |has_marks: bool| if has_marks { format!("{DELETED_AT} IS NULL") } else { "1 = 1".into() };
        let stored = |(name, kind): &Typed| if self.plan.holds(name.as_str()) { name.sql() } else { null(name, *kind) };
        let mut removed = match self.matcher() {
            Matcher::None => Vec::new(),
            Matcher::Key(by_key) => by_key.replaced(&journal.columns, figures),
            Matcher::Value(by_value) => by_value.replaced(&journal.columns),
        };
        removed.extend(self.has_gone().then(|| {
            let (columns, gone) = (listed(journal.columns.iter().map(stored)), self.tables.gone.sql());
            format!("SELECT {columns} FROM {gone} WHERE {}", is_live(self.plan.holds(DELETED_AT)))
        }));
        let removed = (!removed.is_empty()).then(|| format!("({}) AS removed", removed.join(" UNION ALL ")));
        journal::note(
            journal,
            &self.changes_of(&Change::WRITTEN),
            &removed.unwrap_or_else(|| self.changes_of(&[Change::Gone])),
        )
    }
}

pub(super) fn null(name: &Ident, column_type: impl std::fmt::Display) -> String {
    format!("CAST(NULL AS {column_type}) AS {}", name.sql())
}
