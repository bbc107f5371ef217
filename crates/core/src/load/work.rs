//! The tables in which a batch is staged and compared. They go with its commit, or its abandonment.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::tenants::TenantBatch;
use crate::ids::BatchId;
use crate::name::{Ident, TableName, listed, literal};
use crate::own_columns::FILE_COLUMN;
use crate::source::batch::FileBatch;
use crate::source::slice::Part;

/// Of the longest keys, the Data API takes as many at once.
const FILES_PER_STATEMENT: usize = 40;
const TENANTS_PER_STATEMENT: usize = 300;

/// The marks of tenants that are read, that are compared whole, whose rows go with their schemas, and whose rows stay.
pub(super) const PRESENT: &str = "present";
pub(super) const WHOLE: &str = "whole";
pub(super) const GONE: &str = "gone";
pub(super) const KEPT: &str = "kept";
/// The mark of tenants whose columns are as they were, in a batch that fills another's.
pub(super) const STEADY: &str = "steady";

/// What becomes of a row, in [`WorkTables::changes`].
pub(super) const CHANGE: &str = "_nightshift_change";
/// What becomes of a new row, once the archive has been searched.
pub(super) const VERDICT: &str = "_nightshift_verdict";
/// In [`WorkTables::changes`]: 1 for a row that differs from the stored one, and may not change it.
pub(super) const IS_IGNORED: &str = "_nightshift_is_ignored";
/// In [`WorkTables::gone`]: 1 for a row that leaves, and 0 for one that is only marked.
pub(super) const LEAVES: &str = "_nightshift_leaves";
/// In [`WorkTables::changes`] of a history: 1 for an update that makes a new version.
pub(super) const IS_VERSION: &str = "_nightshift_is_version";
pub(super) const IS_HISTORY: &str = "_nightshift_is_history";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Change {
    /// A row that was read: as it is stored, new, back from the archive, changed, or left in the archive.
    Same,
    Insert,
    Return,
    Update,
    Expired,
    /// A stored row of a table without a key: read again, or else kept or gone.
    Held,
    Kept,
    Gone,
}

impl Change {
    pub const ADDED: [Self; 2] = [Self::Insert, Self::Return];
    pub const WRITTEN: [Self; 3] = [Self::Insert, Self::Return, Self::Update];
    /// Not in the table, whatever the archive has to say.
    pub const UNKNOWN: [Self; 3] = [Self::Insert, Self::Return, Self::Expired];

    pub fn code(self) -> u8 {
        self as u8
    }

    pub fn is_any(changes: &[Self]) -> String {
        format!("{CHANGE} IN ({})", listed(changes.iter().map(|change| change.code())))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct WorkTables {
    /// The rows as they were read.
    pub rows: TableName,
    /// Every key that the source has, or else the files that were read.
    pub keys: TableName,
    pub changes: TableName,
    /// The stored rows that leave or are marked.
    pub gone: TableName,
    /// For the rows of archives that may have been read again.
    pub archived: TableName,
    pub lot: TableName,
    /// For `verify`, or else for the rows of files that win their keys, and the disputes among them.
    pub digests: TableName,
    pub differences: TableName,
    /// The table under its new policies, and what it takes to make that.
    pub sanitised: TableName,
    pub values: TableName,
    pub outputs: TableName,
    /// For a table of tenants, those that the batch speaks for.
    pub tenants: TableName,
    /// The keys that the log has named.
    pub logged: TableName,
    all: Vec<TableName>,
}

impl WorkTables {
    pub fn new(staging: &Ident, target: &TableName, batch: BatchId) -> Self {
        let mut all = Vec::new();
        let mut named = |role: &str| {
            let table = target.companion(staging, &format!("{batch}{role}"));
            all.push(table.clone());
            table
        };
        Self {
            rows: named(""),
            keys: named("k"),
            changes: named("c"),
            gone: named("g"),
            archived: named("a"),
            lot: named("l"),
            digests: named("h"),
            differences: named("d"),
            sanitised: named("s"),
            values: named("v"),
            outputs: named("o"),
            tenants: named("t"),
            logged: named("n"),
            all,
        }
    }

    pub fn of(&self, part: Part) -> &TableName {
        match part {
            Part::Rows | Part::Sums => &self.rows,
            Part::Keys => &self.keys,
            Part::Logged => &self.logged,
        }
    }

    pub fn drop_all(&self) -> String {
        format!("DROP TABLE IF EXISTS {}", listed(self.all.iter().map(TableName::sql)))
    }

    /// Lists the files that were read, with their rows, and takes out the rows of those that were skipped part-way.
    pub fn list_files(&self, batch: &FileBatch, skipped: &BTreeSet<String>) -> Vec<String> {
        let (rows, files, file) = (self.rows.sql(), self.keys.sql(), exact_file(FILE_COLUMN));
        let mut statements = vec![
            format!("CREATE TABLE {files} (file_key VARCHAR(1025), copied BIGINT)"),
            format!("INSERT INTO {files} SELECT {file}, COUNT(*) FROM {rows} GROUP BY 1"),
        ];
        // These count as read even if they have no rows.
        let listed_anyway: Vec<_> = batch.overwritten.iter().chain(&batch.removed).collect();
        for keys in listed_anyway.chunks(FILES_PER_STATEMENT) {
            let values = listed(keys.iter().map(|key| format!("({}, 0)", exact_key(key))));
            statements.push(format!("INSERT INTO {files} VALUES {values}"));
        }
        if !skipped.is_empty() {
            let keys = listed(skipped.iter().map(|key| exact_key(key)));
            statements.push(format!("UPDATE {files} SET file_key = '' WHERE file_key IN ({keys})"));
            statements.push(format!("DELETE FROM {rows} WHERE NOT {}", self.is_file_read(FILE_COLUMN)));
        }
        statements
    }

    /// Lists the tenants under the marks by which [`WorkTables::is_tenant_marked`] finds them.
    pub fn list_tenants(&self, batch: &TenantBatch) -> Vec<String> {
        let (compared, mut marked) = (batch.compared(), Vec::new());
        let mut mark =
            |mark: &dyn Display, tenant: &str| marked.push(format!("({})", literal(format!("{mark}/{tenant}/"))));
        batch
            .tenants
            .iter()
            .filter(|tenant| !tenant.slices.is_empty())
            .for_each(|tenant| mark(&PRESENT, tenant.name()));
        compared.whole.iter().for_each(|tenant| mark(&WHOLE, tenant));
        if batch.tenants.iter().any(|tenant| tenant.is_refilled) {
            let steady = batch.tenants.iter().filter(|tenant| !tenant.is_refilled && !tenant.slices.is_empty());
            steady.for_each(|tenant| mark(&STEADY, tenant.name()));
        }
        batch.gone.iter().for_each(|tenant| mark(&GONE, tenant));
        batch.kept.iter().for_each(|tenant| mark(&KEPT, tenant));
        for (way, tenants) in compared.ranges.values().enumerate() {
            for (tenant, ranges) in tenants {
                ranges.iter().for_each(|range| mark(&format!("{way}:{range}"), tenant));
            }
        }
        let table = self.tenants.sql();
        let rows =
            marked.chunks(TENANTS_PER_STATEMENT).map(|some| format!("INSERT INTO {table} VALUES {}", listed(some)));
        [format!("CREATE TABLE {table} (marked VARCHAR(300))")].into_iter().chain(rows).collect()
    }

    /// `column` and `mark` are SQL.
    pub(super) fn is_tenant_marked(&self, column: &str, mark: &str) -> String {
        format!("(({mark} || '/' || {column} || '/') IN (SELECT marked FROM {}))", self.tenants.sql())
    }

    pub(super) fn is_file_read(&self, column: &str) -> String {
        format!("({} IN (SELECT file_key FROM {}))", exact_file(column), self.keys.sql())
    }
}

/// Redshift ignores trailing spaces, which S3 does not. No file's key ends in a slash.
pub(super) fn exact_file(column: &str) -> String {
    format!("({column} || '/')")
}

pub(super) fn exact_key(key: &str) -> String {
    literal(format!("{key}/"))
}
