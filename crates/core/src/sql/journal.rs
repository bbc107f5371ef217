//! Notes a batch's changes for the rollups of its table.

use super::listed_with;
use crate::name::quoted_list;
use crate::rollup::Journal;

/// 1 for a row that came, and -1 for one that went.
pub(super) const SIGN: &str = "_sign";
/// The token of the build that has counted the row.
pub(super) const TAKEN: &str = "_taken";

pub fn create(journal: &Journal) -> String {
    let columns = listed_with(&journal.columns, |(name, column_type)| format!("{} {column_type}", name.sql()));
    format!("CREATE TABLE IF NOT EXISTS {} ({columns}, {SIGN} INTEGER NOT NULL, {TAKEN} BIGINT)", journal.table.sql())
}

/// `added` and `removed` follow FROM. A row that goes and comes back the same to the rollup is no change.
pub(crate) fn note(journal: &Journal, added: &str, removed: &str) -> String {
    let names = quoted_list(journal.columns.iter().map(|(name, _)| name));
    format!(
        "INSERT INTO {} ({names}, {SIGN}) SELECT {names}, {SIGN} FROM (SELECT {names}, {SIGN}, SUM({SIGN}) OVER (PARTITION BY {names}) AS _net \
         FROM (SELECT {names}, 1 AS {SIGN} FROM {added} UNION ALL SELECT {names}, -1 AS {SIGN} FROM {removed}) AS sides) AS netted WHERE _net <> 0",
        journal.table.sql()
    )
}
