//! Copies archives into one table, and gives each of their rows once.
//!
//! A row is archived again if it changed, or came back into date. Such an archive reaches below the
//! cutoff of an earlier one, and so begins a new rank. Within a rank no row repeats.

use crate::name::{Ident, TableName, listed, quoted_list};
use crate::spec::columns::Policies;
use crate::sql::table::{ExistingColumn, as_text};
use crate::sql::{drop_table, exactly};
use crate::state::archive::{Archive, Cutoff};
use crate::types::{ColumnType, Typed};

const RANK: &str = "_nightshift_rank";
const NTH: &str = "_nightshift_nth";
const RECENCY: &str = "_nightshift_recency";

/// Files that load with one COPY.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Lot {
    pub listing: Listing,
    pub columns: Vec<ExistingColumn>,
    pub retired: Vec<Ident>,
    pub policies: Option<Policies>,
    pub rank: usize,
    /// Which of their rows are wanted.
    pub condition: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listing {
    Files(Vec<String>),
    /// The key of a manifest that lists them.
    Manifest(String),
}

/// `archives` are of one series, oldest first, each with the condition on its rows.
pub fn of<'a>(archives: impl IntoIterator<Item = (&'a Archive, String)>) -> Vec<Lot> {
    let (mut lots, mut rank, mut highest) = (Vec::<Lot>::new(), 0, None::<&Cutoff>);
    for (archive, condition) in archives {
        let follows = |earlier: &Cutoff| earlier.is_like(&archive.cutoff) && archive.oldest >= Some(earlier.value);
        rank += usize::from(highest.is_some_and(|earlier| !follows(earlier)));
        highest = Some(&archive.cutoff);
        let is_alike = |lot: &&mut Lot| {
            (lot.rank, &lot.columns, &lot.retired, &lot.policies, &lot.condition)
                == (rank, &archive.columns, &archive.retired, &archive.policies, &condition)
        };
        match lots.last_mut().filter(is_alike) {
            Some(Lot { listing: Listing::Files(files), .. }) => files.extend(archive.files.iter().cloned()),
            _ => lots.push(Lot {
                listing: Listing::Files(archive.files.clone()),
                columns: archive.columns.clone(),
                retired: archive.retired.clone(),
                policies: archive.policies.clone(),
                rank,
                condition,
            }),
        }
    }
    lots
}

/// A table that gathers lots. It has `columns`, and NULL where a lot lacks one.
pub struct Gathering<'a> {
    pub table: &'a TableName,
    pub columns: &'a [ExistingColumn],
}

impl Gathering<'_> {
    pub fn create(&self) -> Vec<String> {
        let columns = listed(self.columns.iter().map(ExistingColumn::declaration));
        vec![drop_table(self.table), format!("CREATE TABLE {} ({columns}, {RANK} INTEGER)", self.table.sql())]
    }

    /// `from` follows FROM.
    pub fn insert<'c>(
        &self,
        from: &str,
        columns: impl Iterator<Item = &'c ExistingColumn> + Clone,
        rank: usize,
        condition: &str,
    ) -> String {
        let is_text_here = |column: &ExistingColumn| {
            self.columns.iter().any(|own| own.name == column.name && own.kind().is_some_and(ColumnType::is_text))
        };
        let value = |column: &ExistingColumn| {
            if is_text_here(column) { as_text(column, &column.name.sql()) } else { column.name.sql() }
        };
        let (names, values) = (quoted_list(columns.clone().map(|column| &column.name)), listed(columns.map(value)));
        format!(
            "INSERT INTO {} ({names}, {RANK}) SELECT {values}, {rank} FROM {from} WHERE {condition}",
            self.table.sql()
        )
    }

    /// Each key's last version. One whose retention value rose is in a later archive of the same rank.
    pub fn latest_by_key(&self, key: &[Typed], retained_by: Option<&Ident>) -> String {
        let then: String = retained_by.iter().map(|column| format!(", {} DESC", column.sql())).collect();
        self.first(&format!("PARTITION BY {} ORDER BY {RANK} DESC{then}", exactly(key)), &self.table.sql())
    }

    /// Each row as often as one rank has it.
    pub fn latest_by_value(&self, compared: &[Typed]) -> String {
        let alike = exactly(compared);
        let numbered = format!(
            "(SELECT *, ROW_NUMBER() OVER (PARTITION BY {alike}, {RANK}) AS {NTH} FROM {}) AS numbered",
            self.table.sql()
        );
        self.first(&format!("PARTITION BY {alike}, {NTH} ORDER BY {RANK} DESC"), &numbered)
    }

    pub fn all(&self) -> String {
        format!("SELECT {} FROM {}", self.names(), self.table.sql())
    }

    pub fn names(&self) -> String {
        quoted_list(self.columns.iter().map(|column| &column.name))
    }

    fn first(&self, window: &str, from: &str) -> String {
        let names = self.names();
        format!(
            "SELECT {names} FROM (SELECT *, ROW_NUMBER() OVER ({window}) AS {RECENCY} FROM {from}) AS ranked WHERE {RECENCY} = 1"
        )
    }
}
