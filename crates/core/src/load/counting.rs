//! The queries that count a batch's difference from its table.

use super::figures::Figures;
use super::merge::Merge;
use super::plan::{Destination, Matching};
use super::staging::count_clashes;
use super::work::{Change, IS_HISTORY, IS_IGNORED, IS_VERSION, LEAVES, exact_file, exact_key};
use crate::failure::Result;
use crate::name::listed;
use crate::own_columns::{FILE_COLUMN, SNAPSHOT_ID};
use crate::reconcile::Reconciled;
use crate::source::batch::BatchKind;
use crate::source::shape::Shape;
use crate::sql::{Row, count_rows, cursor_value, flag, number, versions};

impl Merge<'_> {
    /// One row: how many rows COPY loaded, and how many keys Redshift would confuse.
    pub fn soundness_query(&self, shape: &Shape, kind: &BatchKind) -> String {
        let (plan, tables) = (self.plan, self.tables);
        let copied = match kind {
            BatchKind::Database => count_rows(&tables.rows),
            BatchKind::Files(_) => format!("SELECT COALESCE(SUM(copied), 0) FROM {}", tables.keys.sql()),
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
        let is_live = plan.live().sql(tables);
        let is_of_snapshot = format!("{SNAPSHOT_ID} = {}", plan.snapshot_id.unwrap_or_default());
        let emptied = listed(plan.guards.emptied_files.iter().map(|key| exact_key(key)));
        let late = ["MIN", "MAX"].map(|end| match self.archive_cutoff() {
            Some(cutoff) => cutoff.printed(&format!(
                "{end}(CASE WHEN {} AND {} THEN {} END)",
                Change::is_any(&Change::UNKNOWN),
                cutoff.is_expired(),
                cutoff.column.sql()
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
            count(&Change::is_any(&[Change::Return])),
            count_if(is_keyed, &format!("{IS_IGNORED} = 1")),
            overlooked(&Change::ADDED),
            overlooked(&[Change::Update]),
            count_if(is_keyed, &format!("{IS_HISTORY} = 1")),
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
            (self.archive_cutoff().map(|_| self.changes()), late.into()),
        ];
        let of_history = self.adds_versions().then(|| {
            [
                (Some(self.changes()), vec![count(&format!("{IS_VERSION} = 1"))]),
                (Some(self.table.sql()), vec![versions::latest()]),
            ]
        });
        let groups = groups.into_iter().chain(of_history.into_iter().flatten());
        let group = |(at, (from, figures)): (usize, (Option<String>, Vec<String>))| {
            let named = figures
                .iter()
                .enumerate()
                .map(|(place, figure)| format!("{} AS figure_{at}_{place}", if from.is_some() { figure } else { "0" }));
            let from = from.as_ref().map_or_else(String::new, |from| format!(" FROM {from}"));
            format!("(SELECT {}{from}) AS group_{at}", listed(named))
        };
        format!("SELECT * FROM {}", groups.enumerate().map(group).collect::<Vec<_>>().join(" CROSS JOIN "))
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
            returned: next()?,
            ignored: next()?,
            reconciled: Reconciled { missing: next()?, changed: next()?, extra: 0 },
            history: next()?,
            removed: next()?,
            marked: next()?,
            lost: next()?,
            emptied: 0,
            unlisted: 0,
            late: None,
            versions: 0,
            latest_version: None,
        };
        figures.history += next()?;
        (figures.emptied, figures.unlisted) = (next()?, next()?);
        if let Some(cutoff) = self.archive_cutoff() {
            let end = |at| cursor_value(rows, position.start + at, cutoff.value.column_type());
            figures.late = end(0)?.zip(end(1)?);
        }
        if self.adds_versions() {
            figures.versions = number(rows, position.start + 2)?;
            figures.latest_version = versions::read_latest(rows, position.start + 3)?;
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
