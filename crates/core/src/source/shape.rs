//! What is read of a table.

use serde::{Deserialize, Serialize};

use super::scope::Covered;
use super::table::Column;
use crate::name::Ident;
use crate::spec::columns::Policy;
use crate::spec::layout::Layout;
use crate::spec::load::Relation;
use crate::types::ColumnType;

/// What is read of a table. `key`, `cursor` and `order` are positions in `columns`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub relation: Relation,
    pub is_view: bool,
    pub columns: Vec<Column>,
    pub key: Vec<usize>,
    pub cursor: Vec<usize>,
    /// What slices and checkpoints are cut on. Empty if the table must be read in one statement.
    pub order: Vec<usize>,
    pub layout: Layout,
    /// For a table with a `start`, the only rows that are read. A survey sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covered: Option<Covered>,
    /// The fields of files that stay behind until the user has listed them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreviewed: Vec<String>,
    /// The columns that say whose a row is. No message shows their values, as `erase` could not reach it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subjects: Vec<Ident>,
}

impl Shape {
    pub fn at<'a>(&'a self, positions: &'a [usize]) -> impl Iterator<Item = &'a Column> + Clone {
        positions.iter().map(|&at| &self.columns[at])
    }

    pub fn names(&self) -> impl Iterator<Item = &Ident> + Clone {
        self.columns.iter().map(|column| &column.name)
    }

    pub fn key_names(&self) -> Vec<Ident> {
        self.at(&self.key).map(|column| column.name.clone()).collect()
    }

    pub fn typed_key(&self) -> Vec<(Ident, ColumnType)> {
        self.at(&self.key).map(|column| (column.name.clone(), column.column_type)).collect()
    }

    pub fn may_show(&self, column: &Column) -> bool {
        column.policy == Policy::Keep && !self.subjects.contains(&column.name)
    }

    /// The same table narrowed to what finding deleted rows needs.
    pub fn keys_only(&self) -> Self {
        self.keys_with(&[])
    }

    /// Just the key's columns, in the key's order.
    pub fn key_alone(&self) -> Self {
        let (columns, key) = (self.at(&self.key).cloned().collect(), (0..self.key.len()).collect());
        Self { columns, key, order: Vec::new(), ..self.keys_only() }
    }

    pub fn keys_with(&self, others: &[Ident]) -> Self {
        let is_kept =
            |at: usize| self.key.contains(&at) || self.order.contains(&at) || others.contains(&self.columns[at].name);
        Self { cursor: Vec::new(), layout: Layout::default(), ..self.narrowed(is_kept) }
    }

    pub fn narrowed(&self, is_kept: impl Fn(usize) -> bool) -> Self {
        let kept: Vec<_> = (0..self.columns.len()).filter(|&at| is_kept(at)).collect();
        let moved = |positions: &[usize]| positions.iter().filter_map(|at| kept.binary_search(at).ok()).collect();
        Self {
            columns: self.at(&kept).cloned().collect(),
            key: moved(&self.key),
            order: moved(&self.order),
            cursor: moved(&self.cursor),
            ..self.clone()
        }
    }
}
