//! Compares and merges by a key. A row that is read again unchanged is not written.

use super::figures::Figures;
use super::merge::{Merge, null};
use super::plan::{Destination, Stamping, Updates};
use super::rows::TargetRows;
use super::work::{CHANGE, Change, IS_HISTORY, IS_IGNORED, IS_VERSION, LEAVES, STEADY, VERDICT};
use crate::name::{TableName, listed, literal, quoted_list};
use crate::own_columns::{DELETED_AT, FILE_COLUMN, LOADED_AT, POSITION_COLUMN, VALID_TO};
use crate::sql::{flag, is_same, same_key};
use crate::state::archive::Cutoff;
use crate::types::Typed;

const IS_NEW: &str = "_nightshift_is_new";
/// It differs in a column that an update writes, or in one that stays.
const IS_STALE: &str = "_nightshift_is_stale";
const IS_OTHER: &str = "_nightshift_is_other";
const MAY_UPDATE: &str = "_nightshift_may_update";
/// Beside a table that a statement changes, which takes no alias and may have any other name.
const OTHER: &str = "_nightshift_other";

pub(super) struct ByKey<'a> {
    pub merge: Merge<'a>,
    pub key: &'a [Typed],
    pub updates: Updates,
    pub mends_doubles: bool,
}

impl ByKey<'_> {
    pub fn changes(&self) -> String {
        let (plan, is_new) = (self.merge.plan, format!("t.{} IS NULL", self.key[0].0.sql()));
        let (written, fixed) = (self.written(), self.fixed());
        let is_stale = match plan.destination {
            Destination::Anew => "1".into(),
            Destination::Table | Destination::Copy => differs(&written, plan.holds(DELETED_AT)),
        };
        // What is noted for rollups and the lake must be the row as it will stand.
        let value = |column @ (name, _): &Typed| match fixed.contains(&column) {
            true => format!("CASE WHEN {is_new} THEN s.{0} ELSE t.{0} END AS {0}", name.sql()),
            false => format!("s.{}", name.sql()),
        };
        let values = if fixed.is_empty() || (written.is_empty() && !plan.holds(DELETED_AT)) {
            "s.*".into()
        } else {
            listed(plan.columns.iter().map(value))
        };
        let flagged = format!(
            "SELECT {values}, {} AS {IS_NEW}, {is_stale} AS {IS_STALE}, {} AS {IS_OTHER}, {} AS {MAY_UPDATE}, \
             {} AS {IS_HISTORY}{} FROM {} AS s LEFT JOIN {} AS t ON {}{}",
            flag(&is_new),
            differs(&fixed, false),
            flag(&self.may_update()),
            self.sets_history_back(),
            self.version_flag(&is_new),
            self.merge.tables.rows.sql(),
            self.stored(),
            same_key("s", "t", self.key),
            self.bounds("t"),
        );
        let is_ignored = match self.updates {
            Updates::ByFile { fresh_from: None } => format!("{IS_STALE} = 1 AND {MAY_UPDATE} = 0"),
            Updates::ByFile { fresh_from: Some(_) } | Updates::All | Updates::Refilled => format!("{IS_OTHER} = 1"),
        };
        format!(
            "SELECT *, CASE WHEN {IS_NEW} = 1 THEN {} WHEN {IS_STALE} + {MAY_UPDATE} = 2 THEN {} ELSE {} END AS {CHANGE}, \
             {} AS {IS_IGNORED} FROM ({flagged}) AS flagged WHERE {IS_NEW} + {IS_STALE} + {IS_OTHER} > 0",
            Change::Insert.code(),
            Change::Update.code(),
            Change::Same.code(),
            flag(&format!("{IS_NEW} = 0 AND {is_ignored}")),
        )
    }

    /// A row of this batch stays even if the list of keys, read at another moment, lacks it.
    pub fn gone(&self) -> Option<String> {
        let Merge { plan, table, tables, .. } = self.merge;
        let key_list = plan.absent.as_ref().filter(|absent| absent.has_key_list).map(|_| &tables.keys);
        let is_absent = |list: &TableName| format!(" AND NOT {}", self.is_in(&list.sql(), &table.sql(), ""));
        let mut also: String = [&tables.rows].into_iter().chain(key_list).map(is_absent).collect();
        if plan.absent.as_ref().is_some_and(|absent| absent.is_by_log) {
            also += &format!(" AND {}", self.is_in(&tables.logged.sql(), &table.sql(), ""));
        }
        let doubled = self.doubled_keys().map(|doubled| {
            let is_doubled = self.is_in(&doubled, &table.sql(), "");
            format!(
                "SELECT *, 1 AS {LEAVES}, 0 AS {IS_HISTORY} FROM {} WHERE {is_doubled}{}",
                table.sql(),
                self.and_current()
            )
        });
        let parts: Vec<_> = self.merge.gone_among(&table.sql(), &also).into_iter().chain(doubled).collect();
        (!parts.is_empty()).then(|| parts.join(" UNION ALL "))
    }

    /// Follows FROM.
    pub fn unlisted(&self) -> String {
        let tables = self.merge.tables;
        format!("{} AS s WHERE NOT {}", tables.rows.sql(), self.is_in(&tables.keys.sql(), "s", ""))
    }

    pub fn recall(&self, expired: Option<&Cutoff>) -> Vec<Vec<String>> {
        let (tables, changes) = (self.merge.tables, self.merge.tables.changes.sql());
        let written = if self.updates == Updates::Refilled { Vec::new() } else { self.written() };
        let is_expired = expired.map_or_else(|| "1 = 0".into(), |cutoff| format!("s.{}", cutoff.is_expired()));
        let stays = format!("{is_expired} AND {} + {} < 2", differs(&written, true), flag(&self.may_update()));
        let keys = listed(self.key.iter().map(|(name, _)| format!("s.{}", name.sql())));
        let found = format!(
            "SELECT {keys}, CASE WHEN {stays} THEN {} ELSE {} END AS {VERDICT} FROM {changes} AS s JOIN {} AS t ON {} WHERE s.{}",
            Change::Expired.code(),
            Change::Return.code(),
            tables.lot.sql(),
            same_key("s", "t", self.key),
            Change::is_any(&[Change::Insert]),
        );
        let of_key = same_key(&changes, OTHER, self.key);
        vec![vec![format!(
            "UPDATE {changes} SET {CHANGE} = {OTHER}.{VERDICT} FROM ({found}) AS {OTHER} WHERE {of_key}"
        )]]
    }

    /// The archived rows that come back. It follows FROM.
    pub fn returned(&self) -> String {
        let (tables, returns) = (self.merge.tables, format!(" AND {OTHER}.{}", Change::is_any(&[Change::Return])));
        format!("{} AS t WHERE {}", tables.lot.sql(), self.is_in(&tables.changes.sql(), "t", &returns))
    }

    pub fn apply(&self, target: &TableName, figures: &Figures) -> Vec<String> {
        let (Merge { plan, tables, .. }, name) = (self.merge, target.sql());
        let is_gone = |leaves: u8| {
            self.is_in(&tables.gone.sql(), &name, &format!(" AND {OTHER}.{LEAVES} = {leaves}")) + &self.and_current()
        };
        let stamp = (plan.stamping != Stamping::None).then(|| format!("{LOADED_AT} = {}", self.merge.stamp()));
        let mark = match plan.versioning {
            Some(_) => format!("{VALID_TO} = {}", self.merge.version_time(figures)),
            None => format!("{DELETED_AT} = GETDATE() AT TIME ZONE 'UTC'"),
        };
        let mark = listed([&mark].into_iter().chain(&stamp));
        let mut statements = Vec::new();
        if figures.removed > 0 {
            statements.push(format!("DELETE FROM {name} WHERE {}", is_gone(1)));
        }
        if figures.marked > 0 {
            statements.push(format!("UPDATE {name} SET {mark} WHERE {}", is_gone(0)));
        }
        let update = |assignments: &str, among: &str| {
            format!(
                "UPDATE {name} SET {assignments} FROM {} AS {OTHER} WHERE {OTHER}.{among} AND {}{}{}",
                tables.changes.sql(),
                same_key(&name, OTHER, self.key),
                self.bounds(&name),
                self.and_current(),
            )
        };
        // What ends here is no longer current, and so is left as it was by the update below.
        if figures.versions > 0 {
            statements.push(update(&mark, &format!("{IS_VERSION} = 1")));
        }
        let written = self.written();
        let assignments = written.iter().map(|(column, _)| format!("{0} = {OTHER}.{0}", column.sql()));
        let unmark = plan.has_marks.then(|| format!("{DELETED_AT} = NULL"));
        let assignments = listed(assignments.chain(unmark).chain(stamp));
        // UPDATE, unlike DELETE and INSERT, keeps the values of columns that are no longer read.
        if figures.updated > figures.versions && !assignments.is_empty() {
            statements.push(update(&assignments, &Change::is_any(&[Change::Update])));
        }
        if figures.versions > 0 {
            statements.push(self.merge.insert(
                target,
                &format!("{} WHERE {IS_VERSION} = 1", tables.changes.sql()),
                figures,
            ));
        }
        statements.extend(self.merge.insert_added(target, figures));
        statements
    }

    /// Old versions are neither compared nor changed.
    fn and_current(&self) -> String {
        if self.merge.adds_versions() { format!(" AND {VALID_TO} IS NULL") } else { String::new() }
    }

    /// To fill an empty column says nothing of when the source changed it. A stored value is never overwritten.
    fn version_flag(&self, is_new: &str) -> String {
        let plan = self.merge.plan;
        let Some(versioning) = plan.versioning.as_ref().filter(|_| self.merge.adds_versions()) else {
            return String::new();
        };
        let (refilled, compared): (Vec<_>, Vec<_>) = (self.values())
            .filter(|(name, _)| !versioning.untracked.contains(name))
            .partition(|(name, _)| plan.refilled.contains(name));
        let overwrites = |column: &&Typed| {
            format!(" WHEN t.{} IS NOT NULL AND {} = 1 THEN 1", column.0.sql(), differs(&[column], false))
        };
        let of_steady_tenant = plan.tenant_column.iter().filter(|_| !refilled.is_empty()).map(|tenant| {
            let is_steady = self.merge.tables.is_tenant_marked(&format!("s.{}", tenant.sql()), &literal(STEADY));
            format!(" WHEN {is_steady} AND {} = 1 THEN 1", differs(&refilled, false))
        });
        let overwrites: String = refilled.iter().map(overwrites).chain(of_steady_tenant).collect();
        format!(", CASE WHEN {is_new} THEN 0{overwrites} ELSE {} END AS {IS_VERSION}", differs(&compared, false))
    }

    /// The versions that the batch replaces, in the table and in the archive.
    pub fn replaced(&self, columns: &[Typed], figures: &Figures) -> Vec<String> {
        let Merge { plan, table, tables, .. } = self.merge;
        let of = |from: &TableName, change: Change, has_marks: bool| {
            let also = format!(" AND {OTHER}.{}", Change::is_any(&[change]));
            let unmarked = if has_marks { format!(" AND {DELETED_AT} IS NULL") } else { String::new() };
            let (names, from) = (quoted_list(columns.iter().map(|(name, _)| name)), from.sql());
            format!(
                "SELECT {names} FROM {from} WHERE {}{unmarked}{}",
                self.is_in(&tables.changes.sql(), &from, &also),
                self.bounds(&from)
            )
        };
        let updated = (figures.updated > 0).then(|| of(table, Change::Update, plan.has_marks));
        updated.into_iter().chain(figures.late.map(|_| of(&tables.lot, Change::Return, true))).collect()
    }

    fn values(&self) -> impl Iterator<Item = &Typed> {
        self.merge.plan.columns.iter().filter(|column| !self.key.contains(column))
    }

    fn is_written(&self, (name, _): &Typed) -> bool {
        self.updates != Updates::Refilled || self.merge.plan.refilled.contains(name)
    }

    fn written(&self) -> Vec<&Typed> {
        self.values().filter(|column| self.is_written(column)).collect()
    }

    fn fixed(&self) -> Vec<&Typed> {
        self.values().filter(|column| !self.is_written(column)).collect()
    }

    fn may_update(&self) -> String {
        let Updates::ByFile { .. } = self.updates else { return "1 = 1".into() };
        self.or_wins(self.merge.is_owner_read())
    }

    fn or_wins(&self, condition: String) -> String {
        let Updates::ByFile { fresh_from: Some(from) } = self.updates else { return condition };
        format!("({condition} OR {})", self.merge.plan.precedence.wins(&format!("s.{POSITION_COLUMN} >= {from}")))
    }

    /// 1 if `t` is of a file that went earlier, and would give way to other values that it has won over.
    fn sets_history_back(&self) -> String {
        let Merge { plan, tables, .. } = self.merge;
        let ends_history = plan.absent.as_ref().is_some_and(|absent| absent.history == TargetRows::OfOtherFiles);
        if !ends_history || !matches!(self.updates, Updates::ByFile { .. }) {
            return "0".into();
        }
        let is_stored = |(name, _): &&Typed| name.as_str() != FILE_COLUMN && !plan.refilled.contains(name);
        let is_due = self.or_wins(tables.is_file_read(&format!("t.{FILE_COLUMN}")));
        let differs = differs(&self.values().filter(is_stored).collect::<Vec<_>>(), false);
        flag(&format!("t.{FILE_COLUMN} IS NOT NULL AND {} < {differs}", flag(&is_due)))
    }

    /// The table with every column that is read, and without the keys that are to be put in anew.
    fn stored(&self) -> String {
        let Merge { plan, table, tables, .. } = self.merge;
        if plan.held.is_empty() {
            return format!("(SELECT * FROM {} WHERE 1 = 0)", tables.rows.sql());
        }
        let lacking = plan.columns.iter().filter(|(name, _)| !plan.holds(name.as_str()));
        let lacking: String = lacking.map(|(name, kind)| format!(", {}", null(name, kind))).collect();
        let (table, current) = (table.sql(), self.and_current());
        match self.doubled_keys() {
            Some(doubled) => {
                format!("(SELECT *{lacking} FROM {table} WHERE NOT {}{current})", self.is_in(&doubled, &table, ""))
            }
            None if !current.is_empty() => format!("(SELECT *{lacking} FROM {table} WHERE 1 = 1{current})"),
            None if lacking.is_empty() => table,
            None => format!("(SELECT *{lacking} FROM {table})"),
        }
    }

    /// The keys that were read and that the table has twice.
    fn doubled_keys(&self) -> Option<String> {
        let Merge { plan, table, tables, .. } = self.merge;
        let (names, table) = (quoted_list(self.key.iter().map(|(name, _)| name)), table.sql());
        let is_read = self.is_in(&tables.rows.sql(), &table, "") + &self.and_current();
        (self.mends_doubles && !plan.held.is_empty())
            .then(|| format!("(SELECT {names} FROM {table} WHERE {is_read} GROUP BY {names} HAVING COUNT(*) > 1)"))
    }

    /// Whether `list` has the key of the row of `of`.
    fn is_in(&self, list: &str, of: &str, also: &str) -> String {
        format!("EXISTS (SELECT 1 FROM {list} AS {OTHER} WHERE {}{also})", same_key(OTHER, of, self.key))
    }

    /// Literal bounds, by which Redshift skips the blocks that the batch cannot touch. A join alone gives it none.
    fn bounds(&self, of: &str) -> String {
        self.merge.key_bounds.map_or_else(String::new, |(low, high)| {
            format!(" AND {of}.{} BETWEEN {} AND {}", self.key[0].0.sql(), low.sql(), high.sql())
        })
    }
}

/// 1 if `s` and `t` differ in one of the columns, or if `t` is marked.
pub(super) fn differs(columns: &[&Typed], has_marks: bool) -> String {
    let same =
        columns.iter().map(|(name, kind)| is_same(&format!("s.{}", name.sql()), &format!("t.{}", name.sql()), *kind));
    let same: Vec<_> = same.chain(has_marks.then(|| format!("t.{DELETED_AT} IS NULL"))).collect();
    if same.is_empty() { "0".into() } else { format!("CASE WHEN {} THEN 0 ELSE 1 END", same.join(" AND ")) }
}
