//! Which archived rows have come back into their table.
//!
//! An archive keeps such a row, but no longer stands for it: the table may since have changed or lost it.
//! So a load notes its digest. A row is away as long as the archives have it more often than it was noted.

use crate::name::{Ident, TableName, literal, quoted_list};
use crate::sql::drop_table;
use crate::sql::table::ExistingColumn;
use crate::state::ledger;
use crate::types::ColumnType;
use crate::verify::digest::value_sql;

pub(super) const DIGEST: &str = "_nightshift_digest";
pub(super) const DIGEST_TYPE: ColumnType = ColumnType::Varchar(32);
const NTH: &str = "_nightshift_copy";
const TIMES: &str = "_nightshift_times";

pub fn table_for(table: &TableName) -> TableName {
    table.companion(&Ident::fixed(ledger::SCHEMA), "returned")
}

pub(super) fn create(table: &TableName) -> String {
    format!("CREATE TABLE IF NOT EXISTS {} ({DIGEST} {DIGEST_TYPE} NOT NULL)", table_for(table).sql())
}

/// For a table that is renamed. It may run twice.
pub fn hand_over(from: &TableName, to: &TableName) -> Vec<String> {
    let old = table_for(from);
    vec![create(from), create(to), note(to, &old.sql()), drop_table(&old)]
}

/// `rows` follows FROM.
pub(super) fn note(table: &TableName, rows: &str) -> String {
    format!("INSERT INTO {} SELECT {DIGEST} FROM {rows}", table_for(table).sql())
}

/// Of all that an archive has of a row, so that it tells nothing to one who knows only the key.
///
/// It needs floats to be printed in full. What `verify` makes of them is too long for a wide table.
pub(super) fn digest(series: u64, columns: &[ExistingColumn]) -> String {
    let value = |column: &ExistingColumn| {
        let text = match (column.name.sql(), column.kind()?) {
            (name, kind) if kind.is_float() => format!("{name}::FLOAT8::VARCHAR"),
            (name, kind) => value_sql(&name, kind),
        };
        Some(format!("||'|'||COALESCE({text},'N')"))
    };
    let names = literal(format!("{series} {}", quoted_list(columns.iter().map(|column| &column.name))));
    format!("MD5({names}{})", columns.iter().filter_map(value).collect::<String>())
}

/// The rows of `archived` that have not come back. It follows FROM.
pub(super) fn still_away(table: &TableName, archived: &TableName) -> String {
    format!(
        "(SELECT a.* FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY {DIGEST}) AS {NTH} FROM {}) AS a \
         LEFT JOIN (SELECT {DIGEST}, COUNT(*) AS {TIMES} FROM {} GROUP BY 1) AS r ON r.{DIGEST} = a.{DIGEST} \
         WHERE a.{NTH} > COALESCE(r.{TIMES}, 0)) AS away",
        archived.sql(),
        table_for(table).sql()
    )
}
