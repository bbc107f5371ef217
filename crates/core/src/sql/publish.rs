//! Puts a table that was built on the side in the place of the live one, unseen by readers.

use super::catalog::Existing;
use super::table::{ExistingColumn, attributes};
use super::views::{self, MAX_FOLLOWED, MAX_REPOINTED, Views};
use super::{copies, count_rows, drop_table, grants};
use crate::command::command;
use crate::failure::{Failure, Kind, Result};
use crate::name::{TableName, listed, quoted_list};
use crate::spec::layout::Layout;
use crate::types::ColumnType;

/// What the Data API's 40 statements leave beside the ledger's and the caller's own.
const MAX_SWITCH_STATEMENTS: usize = 35;

/// Where a table's next contents are built. It is in the same schema, as a rename cannot leave it.
pub fn next(table: &TableName) -> TableName {
    table.companion(&table.schema, "next")
}

/// Where a build keeps the rows that it goes on to merge or to store.
pub fn rows(table: &TableName) -> TableName {
    table.companion(&table.schema, "rows")
}

pub fn prior(table: &TableName) -> TableName {
    table.companion(&table.schema, "prior")
}

pub fn drop_prior(table: &TableName) -> String {
    drop_table(&prior(table))
}

/// Clears away what an earlier attempt may have left.
pub fn clear(table: &TableName) -> Vec<String> {
    vec![drop_prior(table), drop_table(&next(table))]
}

/// The user's SQL gets lines of its own, in case it ends in a comment.
pub fn build(table: &TableName, layout: &Layout, select: &str) -> String {
    format!("CREATE TABLE {}{} AS\n{select}\n", next(table).sql(), attributes(layout))
}

pub fn build_rows(table: &TableName, select: &str) -> Vec<String> {
    vec![drop_table(&rows(table)), format!("CREATE TABLE {} AS\n{select}\n", rows(table).sql())]
}

pub fn count_built(table: &TableName) -> String {
    count_rows(&next(table))
}

pub fn rename(from: &TableName, to: &TableName) -> String {
    format!("ALTER TABLE {} RENAME TO {}", from.sql(), to.name.sql())
}

/// A late-binding view lets the tables under it be swapped.
pub fn replace_view(view: &TableName, select: &str, live: Option<&Existing>) -> Result<Vec<String>> {
    let mut statements = vec![
        format!("CREATE OR REPLACE VIEW {} AS {} WITH NO SCHEMA BINDING", view.sql(), copies::marked(view, select)),
        // Redshift checks such a view only when it is read. This rolls a broken one back.
        format!("SELECT * FROM {} LIMIT 0", view.sql()),
    ];
    if let Some(table) = live.filter(|live| !live.is_view) {
        let hanging: Vec<_> = table.bound_views.iter().map(ToString::to_string).chain(table.pins.clone()).collect();
        if !hanging.is_empty() {
            return Err(would_break(view, &listed(hanging), "it is to become a view"));
        }
        if !table.is_wholly_seen {
            return Err(is_unseen(view));
        }
        statements.insert(0, drop_table(view));
        statements.extend(table.bequeath(view, true, &[]));
    }
    Ok(grants::keeping_case(statements))
}

/// A live table or view, and the table that is to take its place.
pub struct Succession<'a> {
    pub table: &'a TableName,
    pub live: &'a Existing,
    pub views: &'a Views,
    pub built: &'a [ExistingColumn],
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Swap {
    /// Changes nothing, and fails if the warehouse user may not do what the switch does.
    pub probe: Vec<String>,
    /// To run beforehand, in any number of transactions.
    pub preparation: Vec<String>,
    /// To run in one transaction.
    pub switch: Vec<String>,
    /// To run after that has committed: dropping sooner would fail readers who wait on the table.
    pub cleanup: Option<String>,
}

impl Succession<'_> {
    /// Fails with the reason why the names cannot be swapped.
    pub fn swap(&self) -> Result<Swap, String> {
        let Self { table, live, views, built } = *self;
        if !live.pins.is_empty() {
            return Err(format!("a swap would break {}", listed(&live.pins)));
        }
        if !live.is_wholly_seen {
            return Err(grants::UNSEEN.into());
        }
        let orphans = views.using(table, |name| self.is_dropped(name));
        if !orphans.is_empty() {
            return Err("columns that are in use are gone".into());
        }
        let too_many =
            || format!("one transaction cannot move so many views: {MAX_REPOINTED}, or fewer if types change");
        if live.bound_views.len() > MAX_REPOINTED || views.count() > MAX_FOLLOWED {
            return Err(too_many());
        }
        let remade = views.to_remake(table, &live.columns, built);
        let repointing = views.repoint(table, &remade)?;
        let (next, prior) = (next(table), prior(table));
        let mut switch = repointing.before.clone();
        switch.push(if live.is_view { format!("DROP VIEW {}", table.sql()) } else { rename(table, &prior) });
        switch.push(rename(&next, table));
        switch.extend(repointing.after);
        switch.extend(live.hand_over(table));
        // A view that was made a moment ago would keep the old table from being dropped.
        switch.extend((!live.is_view).then(|| views::assert_none_on(&prior)));
        let switch = grants::keeping_case(switch);
        if switch.len() > MAX_SWITCH_STATEMENTS {
            return Err(too_many());
        }
        let harmless = repointing.before.into_iter().filter(|_| remade.is_empty());
        Ok(Swap {
            probe: harmless.chain(live.hand_over(table)).collect(),
            preparation: live.bequeath(&next, false, built),
            switch,
            cleanup: (!live.is_view).then(|| drop_prior(table)),
        })
    }

    /// Why a swap that Redshift refused was not made.
    pub fn refused(&self, failure: &Failure) -> String {
        match self.live.bound_views.as_slice() {
            [] => format!("it could not be swapped ({failure})"),
            views => format!("{} could not be pointed at a new table ({failure})", listed(views)),
        }
    }

    /// Replaces the live table's rows in one transaction. Fails if its columns cannot take them.
    pub fn in_place(&self, why: &str) -> Result<Vec<String>> {
        let Self { table, live, views, built } = *self;
        if !self.fits() && why == grants::UNSEEN {
            return Err(is_unseen(table));
        }
        if !self.fits() {
            let is_affected = |name: &_| self.is_dropped(name);
            let mut culprits = views.using(table, is_affected);
            if culprits.is_empty() {
                culprits = views.to_remake(table, &live.columns, built);
            }
            if culprits.is_empty() {
                culprits.extend(live.bound_views.iter().cloned());
            }
            let hanging = listed(culprits.iter().map(ToString::to_string).chain(live.pins.clone()));
            return Err(match hanging.as_str() {
                "" => Kind::Warehouse.because(format!("{table} has other columns now, but {why}")),
                _ => would_break(table, &hanging, why),
            });
        }
        let (names, next) = (quoted_list(built.iter().map(|column| &column.name)), next(table));
        let insert = format!("INSERT INTO {} ({names}) SELECT {names} FROM {}", table.sql(), next.sql());
        Ok(vec![format!("DELETE FROM {}", table.sql()), insert, drop_table(&next)])
    }

    fn is_dropped(&self, name: &crate::name::Ident) -> bool {
        let has = |columns: &[ExistingColumn]| columns.iter().any(|column| column.name == *name);
        has(&self.live.columns) && !has(self.built)
    }

    fn fits(&self) -> bool {
        let has_room = |(live, built): (&ExistingColumn, &ExistingColumn)| match (
            live.type_sql.parse::<ColumnType>(),
            built.type_sql.parse(),
        ) {
            (Ok(room), Ok(need)) => live.name == built.name && room.holds(need),
            _ => live == built,
        };
        let columns = &self.live.columns;
        !self.live.is_view && columns.len() == self.built.len() && columns.iter().zip(self.built).all(has_room)
    }
}

fn is_unseen(table: &TableName) -> Failure {
    Kind::Guard
        .because(format!("{table} has to be made anew, but {}. It is left as it was", grants::UNSEEN))
        .remedy(format!("If you know that it has none, add `--accept {table}`"))
}

fn would_break(table: &TableName, hanging: &str, why: &str) -> Failure {
    let cause =
        format!("{table} has to be made anew, which would break {hanging}. It is left as it was. In detail: {why}");
    Kind::Schema.because(cause).remedy(format!(
        "Drop or change what is named, or create views WITH NO SCHEMA BINDING, then run {}",
        command("resume")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a table with this owner and these grants, for a user with these roles.
    fn swap(owner: &str, granted: &[[&str; 3]], roles: &[&str]) -> Result<Swap, String> {
        let row = |values: &[&str]| values.iter().map(|value| Some(value.to_string())).collect();
        let mut answers = vec![Vec::new(); 16];
        (answers[0], answers[1]) = (vec![row(&["table", owner, "etl"])], vec![row(&["id", "integer"])]);
        answers[3] = granted.iter().map(|grant| row(grant)).collect();
        (answers[14], answers[15]) = (roles.iter().map(|role| row(&[role])).collect(), vec![row(&["upkeep"])]);
        let live = Existing::from_answers(&answers).unwrap();
        Succession { table: &"mart.m".parse().unwrap(), live: &live, views: &Views::default(), built: &live.columns }
            .swap()
    }

    const ROLES: &[&str] = &["upkeep", "sys:secadmin"];

    #[test]
    fn a_table_is_swapped_only_if_all_that_guards_it_can_be_seen() {
        for roles in [&ROLES[..1], &ROLES[1..]] {
            assert_eq!(swap("etl", &[["SELECT", "user", "Bi"]], roles), Err(grants::UNSEEN.into()));
        }
        assert!(swap("etl", &[["SELECT", "user", "Bi"]], ROLES).unwrap().preparation[0].ends_with(r#"TO "Bi""#));
    }

    #[test]
    fn redshifts_own_roles_are_not_granted_to() {
        assert_eq!(swap("etl", &[["SELECT", "role", "sys:dba"]], ROLES).unwrap().preparation, [""; 0]);
        assert_eq!(
            swap("etl", &[["SELECT", "role", "ds:sales"]], ROLES),
            Err("a swap would break the datashare sales".into())
        );
    }

    #[test]
    fn a_table_goes_back_to_its_owner_in_the_same_transaction() {
        assert_eq!(swap("ann", &[], ROLES).unwrap().switch[2], r#"ALTER TABLE "mart"."m" OWNER TO "ann""#);
    }
}
