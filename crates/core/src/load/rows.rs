//! Sets of a warehouse table's rows. A source's condition is none: the table may store a value otherwise.

use std::collections::BTreeSet;

use super::tenants::{Tenant, TenantBatch};
use super::work::{GONE, WHOLE, WorkTables};
use crate::cursor::CursorValue;
use crate::name::{Ident, listed, literal};
use crate::own_columns::{DELETED_AT, FILE_COLUMN, SNAPSHOT_ID, VALID_TO};
use crate::source::scope::Scope;
use crate::source::shape::Shape;
use crate::state::archive::Cutoff;

const MAX_TENANTS_IN_SQL: usize = 50;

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
    /// Those of the tenants that the batch has listed under a mark, which is SQL.
    OfTenants {
        column: Ident,
        mark: String,
    },
    OfTenant(Ident, String),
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

    /// The rows that each tenant's cursor would have found. Of many tenants, those that the earliest would have.
    pub(super) fn by_cursors(batch: &TenantBatch) -> Self {
        let own = |tenant: &Tenant| {
            let scope = tenant.reconciling.as_ref().and_then(|reconciling| reconciling.by_cursor.as_ref());
            scope.and_then(|scope| Self::in_scope(scope, &batch.shapes[tenant.shape])).unwrap_or(Self::All)
        };
        let read: Vec<_> = batch.tenants.iter().filter(|tenant| !tenant.slices.is_empty()).collect();
        if read.len() <= MAX_TENANTS_IN_SQL {
            let named =
                |tenant: &&Tenant| Self::OfTenant(batch.column.clone(), tenant.name().to_owned()).and(own(tenant));
            return Self::Any(read.iter().map(named).collect());
        }
        let start = |rows: &Self| match rows {
            Self::Any(ranges) => Vec::from_iter(ranges.iter().map(|range| match range {
                Self::Between { from, .. } => *from,
                _ => None,
            })),
            _ => Vec::new(),
        };
        read.into_iter().map(own).min_by_key(start).unwrap_or(Self::All)
    }

    pub fn null_cursors(shape: &Shape) -> impl Iterator<Item = Self> {
        shape.at(&shape.cursor).map(|column| Self::Null(column.name.clone()))
    }

    pub(super) fn of_tenants(batch: &TenantBatch, mark: &str) -> Self {
        Self::OfTenants { column: batch.column.clone(), mark: literal(mark) }
    }

    /// The rows that the tenants were asked about, and those of the tenants that are gone.
    pub(super) fn compared_with(batch: &TenantBatch) -> Self {
        let compared = batch.compared();
        let in_ranges = compared.ranges.keys().enumerate().map(|(way, range)| Self::OfTenants {
            column: batch.column.clone(),
            mark: format!("'{way}:' || CAST({range} AS VARCHAR(10))"),
        });
        let whole = [(WHOLE, compared.whole.is_empty()), (GONE, batch.gone.is_empty())];
        let whole =
            whole.into_iter().filter(|(_, is_unused)| !is_unused).map(|(mark, _)| Self::of_tenants(batch, mark));
        Self::Any(whole.chain(in_ranges).collect())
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
            Self::OfTenants { column, mark } => tables.is_tenant_marked(&column.sql(), mark),
            Self::OfTenant(column, name) => format!("{} = {}", column.sql(), literal(name)),
            Self::Any(parts) if parts.is_empty() => "1 = 0".into(),
            Self::Any(parts) => joined(parts, " OR "),
            Self::Each(parts) => joined(parts, " AND "),
        }
    }
}
