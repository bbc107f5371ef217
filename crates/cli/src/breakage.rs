//! Finds the models that an edit or a change at the source would break, before anything is published.
//!
//! The warehouse compiles each one's SQL against empty inputs with their coming columns, and so reads no row of those.

use std::collections::BTreeMap;

use jiff::Zoned;
use nightshift_core::failure::Kind;
use nightshift_core::name::{Ident, TableName, listed};
use nightshift_core::own_columns::{VALID_FROM, VALID_TO};
use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::sql::table::ExistingColumn;
use nightshift_core::types::ColumnType;
use nightshift_extract::read_lookup;
use nightshift_project::rewrite;

use crate::stack::Stack;

/// The tables whose columns will be other than they are. Nothing where those cannot be known.
pub type Coming = BTreeMap<TableName, Option<Vec<ExistingColumn>>>;

/// Why its build would fail, if it would. Adds its own columns to `coming`.
pub async fn try_out(
    stack: &Stack,
    spec: &DerivedSpec,
    at: &Zoned,
    coming: &mut Coming,
) -> anyhow::Result<Option<String>> {
    let inputs = || spec.inputs.iter().filter(|input| !spec.checked_against.contains(input));
    let is_knowable = !inputs().any(|input| coming.get(input) == Some(&None));
    let empty = |input: &TableName| {
        let columns = coming
            .get(input)?
            .as_ref()?
            .iter()
            .map(|column| format!("CAST(NULL AS {}) AS {}", column.type_sql, column.name.sql()));
        Some(format!("(SELECT {} WHERE 1 = 0)", listed(columns)))
    };
    let sql = spec.body.select().filter(|_| is_knowable).and_then(|query| rewrite::reading(&query.sql(at), empty));
    let found = match (&spec.body, sql) {
        (Body::Lookup(lookup), _) => read_lookup(&spec.file, lookup).await.map(|read| {
            Some(
                read.shape
                    .columns
                    .into_iter()
                    .map(|column| ExistingColumn::new(column.name, column.column_type))
                    .collect(),
            )
        }),
        (body, Some(sql)) => {
            stack.warehouse.query(&format!("SELECT * FROM ({sql}\n) AS tried LIMIT 0")).await.map(|answer| {
                let own = answer?
                    .columns
                    .into_iter()
                    .map(|(name, type_sql)| ExistingColumn { name: Ident::verbatim(&name), type_sql });
                let times =
                    [VALID_FROM, VALID_TO].map(|name| ExistingColumn::new(Ident::fixed(name), ColumnType::Timestamptz));
                Some(own.chain(times.into_iter().filter(|_| matches!(body, Body::History(_)))).collect())
            })
        }
        (_, None) => Ok(None),
    };
    coming.insert(spec.table.clone(), found.clone().ok().flatten());
    match found {
        Ok(_) => Ok(None),
        Err(failure) if matches!(failure.kind, Kind::Warehouse | Kind::Data | Kind::Project) => {
            Ok(Some(format!("{}: {}", spec.file, stack.explain(&failure))))
        }
        Err(failure) => Err(failure.into()),
    }
}
