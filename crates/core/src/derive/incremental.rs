//! An incremental mart: whether a build may go on from its rows, and the SQL that does.
//!
//! A key need not be unique or without NULL, as a load's must: it may name a day or a group. So new rows are not
//! matched one to one, and take the place of all that have their key.

use super::blend::{Blend, Blended, Side};
use super::freshness::{Basis, Derivation};
use super::kept::Leave;
use crate::command::command;
use crate::failure::{Failure, Kind, Result};
use crate::name::{Ident, TableName, counted, listed, quoted_list};
use crate::spec::derived::Incremental;
use crate::sql::table::{ExistingColumn, as_text};
use crate::sql::{Row, count_rows, drop_table, flag, number, publish};
use crate::state::ledger::Commit;
use crate::state::table::{Holds, TableState};

const NEW: &str = "_nightshift_new";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Way {
    /// With the reason, unless there was nothing to go on from.
    Anew(Option<&'static str>),
    /// The same, but only if the table holds no row that the full build lacks.
    AnewIfWhole,
    Add,
    /// Into a new table, which has the layout that is now declared.
    AddAside,
    /// What its inputs have is in already, and its SQL need not be one that may run twice.
    AddNothing,
}

/// All that the way follows from.
pub struct Occasion<'a> {
    pub derivation: &'a Derivation,
    pub basis: &'a Basis,
    pub state: &'a TableState,
    pub run: &'a str,
    pub leave: Leave,
}

impl Way {
    /// A table of no rows is built anew, since `> (SELECT MAX(...))` would never be true of it.
    pub fn of(incremental: &Incremental, occasion: &Occasion, has_rows: bool) -> Self {
        let Occasion { derivation, basis, state, run, leave } = *occasion;
        if !has_rows {
            return Self::Anew(None);
        }
        let before = state.accumulated().filter(|before| before.holds != Holds::Versions);
        // A table that no state tells of was another stack's, or another tool's.
        let may_hold_more =
            before.map_or(state.built.is_none() && incremental.keeps_rows, |rows| rows.holds == Holds::KeptRows);
        if leave.reloads {
            return if may_hold_more && !leave.discards_history { Self::AnewIfWhole } else { Self::Anew(None) };
        }
        let is_same = before.is_some_and(|before| before.definition == derivation.row_definition)
            && (incremental.keeps_rows || !may_hold_more);
        match before.filter(|_| is_same) {
            None if !may_hold_more || leave.discards_history => Self::Anew(Some("its definition changed")),
            None if leave.is_accepted && incremental.keeps_rows => Self::AddAside,
            None => Self::AnewIfWhole,
            Some(before) if !incremental.keeps_rows && before.epoch.as_ref() != Some(&basis.epoch) => {
                Self::Anew(Some("an input lost rows, or changed in a way that its latest rows do not show"))
            }
            Some(before) => {
                let is_in = before.stamp.is_some() && before.stamp == basis.row_stamp;
                if is_in && (!derivation.is_volatile || before.run == run) { Self::AddNothing } else { Self::Add }
            }
        }
    }
}

/// Counts the table's keys, or else its rows, that the full build in [`publish::next`] lacks.
pub fn count_lost(table: &TableName, key: &[Ident], live: &[ExistingColumn]) -> String {
    let names = if key.is_empty() { quoted_list(live.iter().map(|column| &column.name)) } else { quoted_list(key) };
    let (live, next) = (table.sql(), publish::next(table).sql());
    format!("SELECT COUNT(*) FROM (SELECT {names} FROM {live} EXCEPT SELECT {names} FROM {next}) AS lost")
}

/// `lost` is nothing if the old rows and the new do not compare.
pub fn would_lose_rows(table: &TableName, incremental: &Incremental, lost: Option<u64>) -> Failure {
    let rows = lost.map_or_else(|| "rows".into(), |lost| counted(lost, "row", "rows"));
    let [reload, accept] =
        [format!("reload {table} --discard-history"), format!("run --select {table} --accept {table}")].map(command);
    let keep = match incremental.keeps_rows {
        true => format!("To keep its rows and add to them by its present definition, run {accept}"),
        false => "To keep its rows, set `deletes: ignore` again".into(),
    };
    Kind::Guard
        .because(format!("building it anew would lose {rows} that it alone has. Nothing was changed"))
        .remedy(format!("{keep}. To give them up, run {reload}"))
}

pub fn count_whole(select: &str) -> String {
    format!("SELECT COUNT(*) FROM (\n{select}\n) AS whole")
}

/// The rows in [`publish::rows`], on their way into the table.
pub struct Increment<'a> {
    table: &'a TableName,
    blend: &'a Blend,
    /// Each with whether a new row has NULL in it.
    key: Vec<(&'a Blended, bool)>,
}

impl<'a> Increment<'a> {
    pub fn new(table: &'a TableName, blend: &'a Blend, key: &[Ident]) -> Result<Self> {
        let key = blend.named("key", key)?;
        if let Some(Blended { column, .. }) = key.iter().find(|blended| !blended.in_old) {
            let cause = format!("its old rows lack the key column `{}`", column.name);
            return Err(Kind::Schema
                .because(cause)
                .remedy(format!("{} builds it anew", command(format!("reload {table} --discard-history")))));
        }
        Ok(Self { table, blend, key: key.into_iter().map(|column| (column, false)).collect() })
    }

    /// One row, for [`Increment::note_nulls`].
    pub fn nulls_query(&self) -> String {
        let counts = self.key.iter().map(|(blended, _)| format!("COUNT({})", blended.column.name.sql()));
        format!(
            "SELECT {} FROM {}",
            listed(["COUNT(*)".to_owned()].into_iter().chain(counts)),
            publish::rows(self.table).sql()
        )
    }

    /// Returns how many new rows there are.
    pub fn note_nulls(&mut self, rows: &[Row]) -> Result<u64> {
        let all = number(rows, 0)?;
        for (position, (_, has_nulls)) in (1..).zip(&mut self.key) {
            *has_nulls = number(rows, position)? < all;
        }
        Ok(all)
    }

    /// The rows that the new ones replace, and their keys.
    pub fn count_replaced(&self) -> String {
        let key = quoted_list(self.key.iter().map(|(blended, _)| &blended.column.name));
        let groups =
            format!("SELECT COUNT(*) AS held FROM {} WHERE {} GROUP BY {key}", self.table.sql(), self.is_replaced());
        format!("SELECT COALESCE(SUM(held), 0), COUNT(*) FROM ({groups}) AS replaced")
    }

    /// The table as it will be.
    pub fn candidate(&self) -> String {
        let (live, new) = (self.table.sql(), publish::rows(self.table).sql());
        format!(
            "SELECT {} FROM {live} WHERE NOT {} UNION ALL SELECT {} FROM {new}",
            self.blend.values(Side::Old, &live),
            self.is_replaced(),
            self.blend.values(Side::New, &new),
        )
    }

    /// For a table whose columns fit. Fails its transaction unless the table then has `rows`.
    pub fn publish(&self, replaced: u64, rows: u64, commit: &Commit) -> Vec<String> {
        let (live, new) = (self.table.sql(), publish::rows(self.table));
        let names =
            quoted_list(self.blend.columns.iter().filter(|blended| blended.in_new).map(|blended| &blended.column.name));
        let delete = (replaced > 0).then(|| format!("DELETE FROM {live} WHERE {}", self.is_replaced()));
        let rest = [
            format!("INSERT INTO {live} ({names}) SELECT {names} FROM {}", new.sql()),
            commit.assert(&format!("({}) = {rows}", count_rows(self.table))),
            drop_table(&new),
        ];
        delete.into_iter().chain(rest).collect()
    }

    fn is_replaced(&self) -> String {
        if self.key.is_empty() {
            return "(1 = 0)".into();
        }
        let live = self.table.sql();
        // `a = b OR both are NULL` cannot be hashed, and would compare every old row with every new one.
        let is_same = |(blended, has_nulls): &(&Blended, bool)| match has_nulls {
            false => blended.is_same_key(NEW, &live),
            true => {
                let [new, old] = [blended.value(Side::New, NEW), blended.value(Side::Old, &live)];
                let spelt = |value: &str| format!("COALESCE({}, '') || '/'", as_text(&blended.column, value));
                let is_null = |value: &str| flag(&format!("{value} IS NULL"));
                format!("{} = {} AND {} = {}", spelt(&new), spelt(&old), is_null(&new), is_null(&old))
            }
        };
        let same = self.key.iter().map(is_same).collect::<Vec<_>>().join(" AND ");
        format!("EXISTS (SELECT 1 FROM {} AS {NEW} WHERE {same})", publish::rows(self.table).sql())
    }
}
