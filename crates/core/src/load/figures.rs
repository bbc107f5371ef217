//! What the warehouse counts of a batch's difference from its table.

use serde::{Deserialize, Serialize};

use super::merge::{Merge, flag};
use super::plan::{Destination, Matching};
use super::removal::Reason;
use super::work::{Change, IS_HISTORY, IS_IGNORED, LEAVES, exact_file, exact_key};
use crate::cursor::CursorValue;
use crate::failure::Result;
use crate::files::FILE_COLUMN;
use crate::name::listed;
use crate::reconcile::Reconciled;
use crate::shape::{DELETED_AT, SNAPSHOT_ID, Shape};
use crate::sql::staging::count_clashes;
use crate::sql::table::ExistingColumn;
use crate::sql::{Row, count_rows, cursor_value, number};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Figures {
    /// The rows that are staged, and the table's own: all, unmarked, and of the batch's snapshot.
    pub staged: u64,
    pub held: u64,
    pub live: u64,
    pub of_snapshot: u64,
    pub inserted: u64,
    pub updated: u64,
    /// Read, and left in the archive.
    pub expired: u64,
    /// Read, and other than the stored row, which stays.
    pub ignored: u64,
    pub reconciled: Reconciled,
    pub removed: u64,
    pub marked: u64,
    /// Of the removed and the marked: those that were not marked before, history, and those of files that are now empty.
    pub lost: u64,
    pub history: u64,
    pub emptied: u64,
    /// Read, but missing from the list of keys, which was read at another moment.
    pub unlisted: u64,
    /// The lowest and the highest retention value of the new rows that an archive may have.
    pub late: Option<(CursorValue, CursorValue)>,
}

/// What the copy step leaves for the one that commits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub figures: Figures,
    pub held: Vec<ExistingColumn>,
    pub reason: Reason,
    /// The columns that removed rows are saved with.
    pub saved: Vec<ExistingColumn>,
}

impl Figures {
    pub fn written(&self) -> u64 {
        self.inserted + self.updated
    }
}

impl Merge<'_> {
    /// One row: how many rows COPY loaded, and how many keys Redshift would confuse.
    pub fn soundness_query(&self, shape: &Shape, is_of_files: bool) -> String {
        let (plan, tables) = (self.plan, self.tables);
        let copied = match is_of_files {
            true => format!("SELECT COALESCE(SUM(copied), 0) FROM {}", tables.keys.sql()),
            false => count_rows(&tables.rows),
        };
        let drops_absent = plan.destination != Destination::Table
            && plan.absent.as_ref().is_some_and(|absent| absent.removal.is_some());
        let joins_old_rows = matches!(plan.matching, Matching::Key { .. }) && !plan.held.is_empty() && !drops_absent;
        let clashes = match shape.key.is_empty() {
            true => "SELECT 0".into(),
            false => count_clashes(&tables.rows, shape, joins_old_rows.then_some(self.table)),
        };
        format!("SELECT ({copied}) AS copied, ({clashes}) AS clashes")
    }

    /// One row, for [`Merge::read_figures`].
    pub fn figures_query(&self) -> String {
        let (plan, tables) = (self.plan, self.tables);
        let count = |condition: &str| format!("COUNT(CASE WHEN {condition} THEN 1 END)");
        let count_if = |applies: bool, condition: &str| if applies { count(condition) } else { count("1 = 0") };
        let is_live = if plan.holds(DELETED_AT) { format!("{DELETED_AT} IS NULL") } else { "1 = 1".into() };
        let is_of_snapshot = format!("{SNAPSHOT_ID} = {}", plan.snapshot_id.unwrap_or_default());
        let emptied = listed(plan.guards.emptied_files.iter().map(|key| exact_key(key)));
        let late = ["MIN", "MAX"].map(|end| match self.floor() {
            Some(floor) => floor.printed(&format!(
                "{end}(CASE WHEN {} AND {} THEN {} END)",
                Change::is_any(&Change::UNKNOWN),
                floor.is_expired(),
                floor.column.sql()
            )),
            None => "CAST(NULL AS INTEGER)".into(),
        });
        let is_keyed = matches!(plan.matching, Matching::Key { .. });
        let overlooked = |changes: &[Change]| match &plan.by_cursor {
            Some(rows) => count(&format!("{} AND {} = 0", Change::is_any(changes), flag(&rows.sql(tables)))),
            None => count("1 = 0"),
        };
        let of_changes = [
            count(&Change::is_any(&Change::ADDED)),
            count(&Change::is_any(&[Change::Update])),
            count(&Change::is_any(&[Change::Expired])),
            count_if(is_keyed, &format!("{IS_IGNORED} = 1")),
            overlooked(&Change::ADDED),
            overlooked(&[Change::Update]),
        ];
        let groups = [
            (Some(tables.rows.sql()), vec!["COUNT(*)".to_owned()]),
            (
                (!plan.held.is_empty()).then(|| self.table.sql()),
                vec![
                    "COUNT(*)".into(),
                    count_if(plan.absent.is_some(), &is_live),
                    count_if(plan.snapshot_id.is_some() && plan.holds(SNAPSHOT_ID), &is_of_snapshot),
                ],
            ),
            (Some(self.changes()), of_changes.into()),
            (
                self.has_gone().then(|| tables.gone.sql()),
                vec![
                    count(&format!("{LEAVES} = 1")),
                    count(&format!("{LEAVES} = 0")),
                    count(&is_live),
                    count(&format!("{IS_HISTORY} = 1")),
                    count_if(
                        !emptied.is_empty() && plan.holds(FILE_COLUMN),
                        &format!("{} IN ({emptied})", exact_file(FILE_COLUMN)),
                    ),
                ],
            ),
            (self.unlisted(), vec!["COUNT(*)".into()]),
            (self.floor().map(|_| self.changes()), late.into()),
        ];
        let group = |(at, (from, figures)): (usize, (Option<String>, Vec<String>))| {
            let named = figures
                .iter()
                .enumerate()
                .map(|(place, figure)| format!("{} AS figure_{at}_{place}", if from.is_some() { figure } else { "0" }));
            let from = from.as_ref().map_or_else(String::new, |from| format!(" FROM {from}"));
            format!("(SELECT {}{from}) AS group_{at}", listed(named))
        };
        format!("SELECT * FROM {}", groups.into_iter().enumerate().map(group).collect::<Vec<_>>().join(" CROSS JOIN "))
    }

    pub fn read_figures(&self, rows: &[Row]) -> Result<Figures> {
        let mut position = 0..;
        let mut next = || number(rows, position.next().unwrap_or_default());
        let mut figures = Figures {
            staged: next()?,
            held: next()?,
            live: next()?,
            of_snapshot: next()?,
            inserted: next()?,
            updated: next()?,
            expired: next()?,
            ignored: next()?,
            reconciled: Reconciled { missing: next()?, changed: next()?, extra: 0 },
            removed: next()?,
            marked: next()?,
            lost: next()?,
            history: next()?,
            emptied: next()?,
            unlisted: next()?,
            late: None,
        };
        if let Some(floor) = self.floor() {
            let end = |at| cursor_value(rows, position.start + at, floor.value.column_type());
            figures.late = end(0)?.zip(end(1)?);
        }
        if self.plan.by_cursor.is_some() {
            figures.reconciled.extra = figures.removed + figures.marked;
        }
        if self.snapshot_stands(&figures) {
            figures.inserted = 0;
        }
        Ok(figures)
    }

    /// A snapshot that has been taken is history, and a second one of its time is left out.
    pub fn snapshot_stands(&self, figures: &Figures) -> bool {
        figures.of_snapshot > 0 && self.plan.absent.is_none()
    }
}
