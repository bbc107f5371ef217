//! Sets of a warehouse table's rows. A source's condition is none: the table may store a value otherwise.

use std::collections::BTreeSet;

use super::work::WorkTables;
use crate::cursor::CursorValue;
use crate::name::{Ident, listed};
use crate::own_columns::{DELETED_AT, FILE_COLUMN, SNAPSHOT_ID, VALID_TO};
use crate::source::scope::Scope;
use crate::source::shape::Shape;
use crate::state::archive::Cutoff;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum TargetRows {
    None,
    All,
    Marked,
    Unmarked,
    /// The versions that have not ended.
    Current,
    Snapshot(i64),
    /// From `from` up to, but without, `until`.
    Between {
        column: Ident,
        from: Option<CursorValue>,
        until: Option<CursorValue>,
    },
    Null(Ident),
    InDate(Cutoff),
    /// Those whose value in this column some row of the batch has, or that have none.
    Like(Ident),
    /// Those that came from the files which the batch read, or from any other.
    OfFilesRead,
    OfOtherFiles,
    /// Those of some ranges of keys. `range` is the SQL that gives a row's.
    InRanges {
        range: String,
        among: BTreeSet<u32>,
    },
    Any(Vec<Self>),
    Each(Vec<Self>),
}

impl TargetRows {
    /// The stored rows that are in a scope at the source. Nothing unless each cursor is stored as it is read.
    pub fn in_scope(scope: &Scope, shape: &Shape) -> Option<Self> {
        let Scope::Ranges { ranges, unstamped } = scope else { return (*scope == Scope::Whole).then_some(Self::All) };
        let is_faithful = shape.at(&shape.cursor).all(|column| match column.source.natural {
            time if time.is_time() => column.column_type == time,
            _ => column.column_type.digits().is_some(),
        });
        let between = ranges.iter().map(|range| Self::Between {
            column: shape.columns[range.column].name.clone(),
            from: range.from,
            until: range.until,
        });
        let unstamped = unstamped.then(|| Self::Each(Self::null_cursors(shape).collect()));
        is_faithful.then(|| Self::Any(between.chain(unstamped).collect()))
    }

    pub fn null_cursors(shape: &Shape) -> impl Iterator<Item = Self> {
        shape.at(&shape.cursor).map(|column| Self::Null(column.name.clone()))
    }

    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::All, only) | (only, Self::All) => only,
            (first, second) => Self::Each(vec![first, second]),
        }
    }

    /// A condition on the table's bare columns.
    pub(super) fn sql(&self, tables: &WorkTables) -> String {
        let joined = |parts: &[Self], word: &str| {
            format!("({})", parts.iter().map(|part| part.sql(tables)).collect::<Vec<_>>().join(word))
        };
        match self {
            Self::None => "1 = 0".into(),
            Self::All => "1 = 1".into(),
            Self::Marked => format!("{DELETED_AT} IS NOT NULL"),
            Self::Unmarked => format!("{DELETED_AT} IS NULL"),
            Self::Current => format!("{VALID_TO} IS NULL"),
            Self::Snapshot(id) => format!("{SNAPSHOT_ID} = {id}"),
            Self::Between { column, from, until } => {
                let name = column.sql();
                let from =
                    from.map_or_else(|| format!("{name} IS NOT NULL"), |from| format!("{name} >= {}", from.sql()));
                until.iter().fold(from, |from, until| format!("{from} AND {name} < {}", until.sql()))
            }
            Self::Null(column) => format!("{} IS NULL", column.sql()),
            Self::Like(column) => {
                format!("({0} IN (SELECT {0} FROM {1}) OR {0} IS NULL)", column.sql(), tables.rows.sql())
            }
            Self::InDate(cutoff) => cutoff.is_in_date(),
            Self::OfFilesRead => tables.is_file_read(FILE_COLUMN),
            Self::OfOtherFiles => format!("NOT {}", tables.is_file_read(FILE_COLUMN)),
            Self::InRanges { among, .. } if among.is_empty() => "1 = 0".into(),
            Self::InRanges { range, among } => format!("{range} IN ({})", listed(among)),
            Self::Any(parts) if parts.is_empty() => "1 = 0".into(),
            Self::Any(parts) => joined(parts, " OR "),
            Self::Each(parts) => joined(parts, " AND "),
        }
    }
}
