//! Puts a table that was built on the side in the place of the live one, unseen by readers.

use super::catalog::Existing;
use super::table::{ExistingColumn, attributes};
use super::{count_rows, drop_table};
use crate::failure::{Failure, Kind, Result};
use crate::name::{TableName, listed, quoted_list};
use crate::spec::DerivedSpec;
use crate::types::ColumnType;

const UNSEEN_GRANTS: &str = "it may have grants that the warehouse user cannot see without ACCESS SYSTEM TABLE";

/// Where a table's next contents are built. It is in the same schema, as a rename cannot leave it.
pub fn next(table: &TableName) -> TableName {
    table.companion(&table.schema, "next")
}

fn prior(table: &TableName) -> TableName {
    table.companion(&table.schema, "prior")
}

pub fn drop_prior(table: &TableName) -> String {
    drop_table(&prior(table))
}

/// Clears away what an earlier attempt may have left, before `next` is built.
pub fn clear(table: &TableName) -> Vec<String> {
    vec![drop_prior(table), drop_table(&next(table))]
}

/// The user's SQL gets lines of its own, in case it ends in a comment.
pub fn build(spec: &DerivedSpec) -> String {
    format!("CREATE TABLE {}{} AS\n{}\n", next(&spec.table).sql(), attributes(&spec.layout), spec.sql)
}

pub fn count_built(table: &TableName) -> String {
    count_rows(&next(table))
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Publication {
    /// To run beforehand, in any number of transactions.
    pub grants: Vec<String>,
    /// To run in one transaction.
    pub switch: Vec<String>,
    /// To run after that has committed: dropping sooner would fail readers who wait on the table.
    pub cleanup: Option<String>,
    pub warning: Option<String>,
}

impl Publication {
    /// Publishes [`next`], which has the columns `built`.
    pub fn of_table(table: &TableName, live: Option<&Existing>, built: &[ExistingColumn]) -> Result<Self> {
        let (next, prior) = (next(table), prior(table));
        let rename =
            |from: &TableName, to: &TableName| format!("ALTER TABLE {} RENAME TO {}", from.sql(), to.name.sql());
        let Some(live) = live else {
            return Ok(Self { switch: vec![rename(&next, table)], ..Self::default() });
        };
        let has_room = |(live, built): (&ExistingColumn, &ExistingColumn)| match (
            live.type_sql.parse::<ColumnType>(),
            built.type_sql.parse(),
        ) {
            (Ok(room), Ok(need)) => live.name == built.name && room.holds(need),
            _ => live == built,
        };
        let fits = !live.is_view && live.columns.len() == built.len() && live.columns.iter().zip(built).all(has_room);
        let in_place = |why: String| {
            let names = quoted_list(built.iter().map(|column| &column.name));
            let insert = format!("INSERT INTO {} ({names}) SELECT {names} FROM {}", table.sql(), next.sql());
            let switch = vec![format!("DELETE FROM {}", table.sql()), insert, drop_table(&next)];
            Self { switch, warning: Some(format!("its rows were replaced in place, because {why}")), ..Self::default() }
        };
        match (live.bound_views.as_slice(), live.has_unseen_grants, fits) {
            ([_, ..], _, true) => Ok(in_place(format!("a swap would strand {}", listed(&live.bound_views)))),
            ([_, ..], _, false) => Err(would_break(table, live)),
            ([], true, true) => Ok(in_place(UNSEEN_GRANTS.into())),
            ([], has_unseen_grants, _) => {
                let make_way = if live.is_view { format!("DROP VIEW {}", table.sql()) } else { rename(table, &prior) };
                Ok(Self {
                    grants: live.regrant(&next),
                    switch: vec![make_way, rename(&next, table)],
                    cleanup: (!live.is_view).then(|| drop_prior(table)),
                    warning: has_unseen_grants
                        .then(|| format!("it was made anew without grants, because {UNSEEN_GRANTS}")),
                })
            }
        }
    }

    /// A late-binding view lets the tables under it be swapped.
    pub fn of_view(spec: &DerivedSpec, live: Option<&Existing>) -> Result<Self> {
        let view = spec.table.sql();
        let mut switch = vec![
            format!("CREATE OR REPLACE VIEW {view} AS\n{}\nWITH NO SCHEMA BINDING", spec.sql),
            // Redshift checks such a view only when it is read. This rolls a broken one back.
            format!("SELECT * FROM {view} LIMIT 0"),
        ];
        if let Some(table) = live.filter(|live| !live.is_view) {
            if !table.bound_views.is_empty() {
                return Err(would_break(&spec.table, table));
            }
            switch.insert(0, drop_table(&spec.table));
            switch.extend(table.regrant(&spec.table));
        }
        Ok(Self { switch, ..Self::default() })
    }
}

fn would_break(table: &TableName, live: &Existing) -> Failure {
    Kind::Schema.because(format!(
        "{table} has to be made anew, which would break {}. It is left as it was. Drop those views or create them WITH NO SCHEMA BINDING, then run `nightshift resume`",
        listed(&live.bound_views)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_whose_grants_cannot_be_seen_is_not_swapped() {
        let row = |values: &[&str]| vec![values.iter().map(|value| Some(value.to_string())).collect()];
        let first_statement = |grants| {
            let live =
                Existing::from_answers(&[row(&["table", "granted"]), row(&["id", "integer"]), Vec::new(), grants])
                    .unwrap();
            Publication::of_table(&"mart.m".parse().unwrap(), Some(&live), &live.columns).unwrap().switch.remove(0)
        };
        assert_eq!(first_statement(Vec::new()), r#"DELETE FROM "mart"."m""#);
        assert!(
            first_statement(row(&["SELECT", "user", "bi", "false"])).starts_with(r#"ALTER TABLE "mart"."m" RENAME"#)
        );
    }
}
