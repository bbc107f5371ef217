//! The load plan: which stored rows a batch stands for, which of them may go, and why.

use super::guards::Guards;
use super::precedence::Precedence;
use super::rows::TargetRows;
use crate::name::Ident;
use crate::own_columns::{DELETED_AT, VALID_TO};
use crate::retention::removal::Reason;
use crate::spec::load::Versioning;
use crate::sql::sanitise::Stale;
use crate::sql::table::ExistingColumn;
use crate::types::Typed;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LoadPlan {
    /// The columns that are read, in the types that will hold them.
    pub columns: Vec<Typed>,
    /// The columns that the table has now. None if there is no table yet.
    pub held: Vec<ExistingColumn>,
    /// Of the table's columns, those that are put under a new policy first. `held` has them as they then are.
    pub stale: Vec<Stale>,
    /// The columns that are not read, and that a reload takes along.
    pub carried: Vec<ExistingColumn>,
    /// The columns that are `drop`, and may still hold values.
    pub emptied: Vec<Ident>,
    /// The columns whose stored values say nothing of the source's, and take the batch's.
    pub refilled: Vec<Ident>,
    pub tenant_column: Option<Ident>,
    pub matching: Matching,
    /// Which of several files' rows with one key wins.
    pub precedence: Precedence,
    /// The stored rows among which the batch's own are looked for, where there is no key to find them by.
    pub stands_for: TargetRows,
    pub absent: Option<Absent>,
    /// For a batch that reconciles, the rows that the cursor alone would have found.
    pub by_cursor: Option<TargetRows>,
    pub destination: Destination,
    pub snapshot_id: Option<i64>,
    /// Whether the table has `_deleted_at` afterwards.
    pub has_marks: bool,
    pub stamping: Stamping,
    /// For a history.
    pub versioning: Option<Versioning>,
    /// The stored columns whose values may no longer reach S3 as they are.
    pub withheld: Vec<Ident>,
    pub guards: Guards,
}

/// Which rows are given a `_loaded_at`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stamping {
    None,
    Written,
    /// Also the stored ones that have none, as the column may be new.
    Lacking,
}

/// How a row that was read is known among the stored ones.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Matching {
    /// Every row is new.
    None,
    Key {
        key: Vec<Typed>,
        updates: Updates,
        /// Whether a key that the table has twice is put in anew.
        mends_doubles: bool,
    },
    /// By all values but the refilled ones. Equal rows are counted.
    Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Updates {
    All,
    Refilled,
    /// A row changes with its own file. Given the position from which files are fresh, it also does with one that wins.
    ByFile {
        fresh_from: Option<u64>,
    },
}

/// What becomes of stored rows that the batch lacks. Without this, they all stay.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Absent {
    pub among: TargetRows,
    /// Whether the keys were read apart from the rows, and say what the source has.
    pub has_key_list: bool,
    /// Whether the source was asked only for the keys that its log has named.
    pub is_by_log: bool,
    /// Nothing if they are only marked.
    pub removal: Option<Reason>,
    /// Those of them that the source cannot give again.
    pub history: TargetRows,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Table,
    /// A copy of the table, which is then swapped in.
    Copy,
    /// An empty table, likewise.
    Anew,
}

impl LoadPlan {
    /// Merges staged rows into a table by a key, and removes nothing.
    pub fn upsert(columns: Vec<Typed>, key: Vec<Typed>, held: Vec<ExistingColumn>) -> Self {
        Self {
            has_marks: held.iter().any(|column| column.name.as_str() == DELETED_AT),
            matching: Matching::Key { key, updates: Updates::All, mends_doubles: false },
            precedence: Precedence::Upload,
            columns,
            held,
            stale: Vec::new(),
            carried: Vec::new(),
            emptied: Vec::new(),
            refilled: Vec::new(),
            tenant_column: None,
            stands_for: TargetRows::All,
            absent: None,
            by_cursor: None,
            destination: Destination::Table,
            snapshot_id: None,
            stamping: Stamping::None,
            versioning: None,
            withheld: Vec::new(),
            guards: Guards::default(),
        }
    }

    pub fn holds(&self, name: &str) -> bool {
        self.held.iter().any(|column| column.name.as_str() == name)
    }

    /// The stored rows that stand for a row of the source.
    pub(super) fn live(&self) -> TargetRows {
        match self.versioning {
            Some(_) if self.holds(VALID_TO) => TargetRows::Current,
            _ if self.holds(DELETED_AT) => TargetRows::Unmarked,
            _ => TargetRows::All,
        }
    }

    /// Whether a column's stored values can stand beside the batch's.
    pub(super) fn is_comparable(&self, column: &Typed) -> bool {
        self.held.iter().any(|held| held.compares_with(column))
    }

    pub fn reason(&self) -> Reason {
        self.absent.as_ref().and_then(|absent| absent.removal).unwrap_or(Reason::Doubled)
    }
}
