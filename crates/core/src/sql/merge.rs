//! Moves a staged batch into its table. A row that is read again unchanged is not written.

use super::ledger::{Commit, Figure};
use super::{count_rows, join_on};
use crate::batch::Survey;
use crate::cursor::{CursorValue, Scope};
use crate::name::{Ident, TableName, quoted_list};
use crate::shape::{Column, DELETED_AT, SNAPSHOT_ID, Shape};
use crate::spec::{Deletes, LoadSpec, Mode};

/// A temporary table, which goes with the Data API's session.
const CHANGES: &str = "_nightshift_changes";
const IS_NEW: &str = "_nightshift_is_new";

pub struct Merge<'a> {
    pub spec: &'a LoadSpec,
    pub survey: &'a Survey,
    pub commit: &'a Commit,
    pub target: &'a TableName,
    pub staged: &'a TableName,
    /// Lists every row that the source has, if the others are to go.
    pub census: Option<&'a TableName>,
}

impl Merge<'_> {
    /// For a target that is known to be empty.
    pub fn fill(&self) -> Vec<String> {
        vec![self.insert_from(&self.staged.sql()), self.commit.record(&[(Figure::Inserted, count_rows(self.staged))])]
    }

    pub fn merge(&self) -> Vec<String> {
        if self.spec.mode == Mode::Snapshot || self.survey.shape.key.is_empty() {
            self.replace_range()
        } else {
            self.by_key()
        }
    }

    fn by_key(&self) -> Vec<String> {
        let (shape, target) = (&self.survey.shape, self.target.sql());
        let key = shape.key_names();
        let is_new = format!("t.{} IS NULL", key[0].sql());
        let values: Vec<_> = shape.columns.iter().filter(|column| !key.contains(&column.name)).collect();
        let mut unchanged: Vec<_> = values.iter().map(|column| is_same(column)).collect();
        let mut assignments: Vec<_> = values.iter().map(|column| format!("{0} = s.{0}", column.name.sql())).collect();
        if self.spec.deletes == Deletes::Mark {
            unchanged.push(format!("t.{DELETED_AT} IS NULL"));
            assignments.push(format!("{DELETED_AT} = NULL"));
        }
        // Appended rows never change, except to be filled with a column that they lacked.
        let updates = !assignments.is_empty() && (self.spec.mode != Mode::Append || self.survey.drift.refills);
        let or_changed = if updates {
            format!(" OR CASE WHEN {} THEN 0 ELSE 1 END = 1", unchanged.join(" AND "))
        } else {
            String::new()
        };
        let changes = |is_new: u8| format!("{CHANGES} WHERE {IS_NEW} = {is_new}");
        let mut figures = vec![
            (Figure::Inserted, format!("SELECT COUNT(*) FROM {}", changes(1))),
            (Figure::Updated, format!("SELECT COUNT(*) FROM {}", changes(0))),
        ];
        let gone = self.census.map(|census| self.is_gone(census, &key));
        figures
            .extend(gone.iter().map(|gone| (Figure::Deleted, format!("SELECT COUNT(*) FROM {target} WHERE {gone}"))));
        let mut statements = vec![
            format!(
                "CREATE TEMP TABLE {CHANGES} AS SELECT s.*, CASE WHEN {is_new} THEN 1 ELSE 0 END AS {IS_NEW} FROM {} AS s LEFT JOIN {target} AS t ON {} WHERE {is_new}{or_changed}",
                self.staged.sql(),
                join_on("s", "t", &key),
            ),
            self.commit.record(&figures),
        ];
        statements.extend(gone.map(|gone| match self.spec.deletes {
            Deletes::Mark => format!("UPDATE {target} SET {DELETED_AT} = GETDATE() AT TIME ZONE 'UTC' WHERE {gone}"),
            Deletes::Ignore | Deletes::Remove => format!("DELETE FROM {target} WHERE {gone}"),
        }));
        // UPDATE, unlike DELETE and INSERT, keeps the values of columns that are no longer read.
        statements.extend(updates.then(|| {
            format!(
                "UPDATE {target} SET {} FROM {CHANGES} AS s WHERE s.{IS_NEW} = 0 AND {}",
                assignments.join(", "),
                join_on(&target, "s", &key)
            )
        }));
        statements.push(self.insert_from(&changes(1)));
        statements
    }

    /// A row of this batch stays even if the census, taken at another moment, lacks it.
    fn is_gone(&self, census: &TableName, key: &[Ident]) -> String {
        let absent = |table: &TableName| {
            format!("NOT EXISTS (SELECT 1 FROM {} AS s WHERE {})", table.sql(), join_on("s", &self.target.sql(), key))
        };
        let mut conditions = vec![absent(census)];
        conditions.extend((census != self.staged).then(|| absent(self.staged)));
        conditions.extend((self.spec.deletes == Deletes::Mark).then(|| format!("{DELETED_AT} IS NULL")));
        conditions.join(" AND ")
    }

    /// Without a key, rows are counted as a multiset: a changed row is one deleted and one inserted.
    fn replace_range(&self) -> Vec<String> {
        let (shape, target, staged) = (&self.survey.shape, self.target.sql(), self.staged.sql());
        let in_range = self.range().map_or_else(String::new, |range| format!(" WHERE {range}"));
        let names = quoted_list(shape.names());
        let lengths = shape
            .columns
            .iter()
            .filter(|column| column.column_type.is_text())
            .map(|column| format!(", OCTET_LENGTH({})", column.name.sql()));
        let surplus =
            |sign: &str| format!("SELECT COALESCE(SUM(ABS(surplus)), 0) FROM {CHANGES} WHERE surplus {sign} 0");
        vec![
            format!(
                "CREATE TEMP TABLE {CHANGES} AS SELECT SUM({IS_NEW}) AS surplus FROM (SELECT {names}, 1 AS {IS_NEW} FROM {staged} \
                 UNION ALL SELECT {names}, -1 AS {IS_NEW} FROM {target}{in_range}) AS sides GROUP BY {names}{}",
                lengths.collect::<String>()
            ),
            self.commit.record(&[(Figure::Inserted, surplus(">")), (Figure::Deleted, surplus("<"))]),
            // Never TRUNCATE, which would commit and show readers an empty table.
            format!("DELETE FROM {target}{in_range}"),
            self.insert_from(&staged),
        ]
    }

    /// The rows of the target that the batch stands for.
    fn range(&self) -> Option<String> {
        let shape = &self.survey.shape;
        match (self.spec.mode, &self.survey.scope) {
            (Mode::Snapshot, _) => Some(format!("{SNAPSHOT_ID} = {}", self.survey.snapshot_id)),
            (Mode::Append, Scope::Whole) => Some(since_first_staged(shape, self.staged)),
            (_, scope) => scope.condition(shape, |column| column.name.sql(), CursorValue::sql),
        }
    }

    fn insert_from(&self, source: &str) -> String {
        let (target, names) = (self.target.sql(), quoted_list(self.survey.shape.names()));
        match self.spec.mode {
            Mode::Snapshot => format!(
                "INSERT INTO {target} ({names}, {SNAPSHOT_ID}) SELECT {names}, {} FROM {source}",
                self.survey.snapshot_id
            ),
            _ => format!("INSERT INTO {target} ({names}) SELECT {names} FROM {source}"),
        }
    }
}

/// What a whole read of an appended table replaces. Rows older than any in the source are history.
fn since_first_staged(shape: &Shape, staged: &TableName) -> String {
    let cursors = || shape.at(&shape.cursor).map(|column| column.name.sql());
    let since_first = cursors().map(|name| format!("{name} >= (SELECT MIN({name}) FROM {})", staged.sql()));
    let unstamped = cursors().map(|name| format!("{name} IS NULL")).collect::<Vec<_>>().join(" AND ");
    since_first.chain([unstamped]).collect::<Vec<_>>().join(" OR ")
}

/// Counts the rows that a batch would replace, if it is a whole read of a keyless appended table.
pub fn count_history_at_stake(spec: &LoadSpec, survey: &Survey, staged: &TableName) -> Option<String> {
    let is_at_stake = spec.mode == Mode::Append
        && survey.shape.key.is_empty()
        && survey.scope == Scope::Whole
        && !survey.replaces_table();
    is_at_stake.then(|| format!("{} WHERE {}", count_rows(&spec.table), since_first_staged(&survey.shape, staged)))
}

/// `=` alone would miss a change of trailing spaces, or of a zero's sign.
fn is_same(column: &Column) -> String {
    let name = column.name.sql();
    let exactly = if column.column_type.is_text() {
        format!(" AND OCTET_LENGTH(s.{name}) = OCTET_LENGTH(t.{name})")
    } else if column.column_type.is_float() {
        format!(" AND (s.{name} <> 0 OR CAST(s.{name} AS VARCHAR(40)) = CAST(t.{name} AS VARCHAR(40)))")
    } else {
        String::new()
    };
    format!("(s.{name} = t.{name}{exactly} OR s.{name} IS NULL AND t.{name} IS NULL)")
}
