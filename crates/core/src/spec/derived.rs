//! The settings of a model or a mart.

use serde::{Deserialize, Serialize};

use super::checks::Check;
use super::description::Description;
use super::grantee::Grantee;
use super::layout::Layout;
use super::load::LoadSpec;
use super::query::Query;
use super::rollup::RollupSpec;
use crate::name::{Ident, TableName};
use crate::types::Typed;

/// A model or a mart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DerivedSpec {
    pub table: TableName,
    pub file: String,
    pub body: Body,
    pub layout: Layout,
    /// The project's own tables that it or its checks read.
    pub inputs: Vec<TableName>,
    /// It may change while its inputs do not: it reads a clock or another table, or it says so.
    pub is_volatile: bool,
    pub checks: Vec<Check>,
    pub grants: Vec<Grantee>,
    pub export: Option<Export>,
    /// The inputs that only its checks read.
    #[serde(default)]
    pub checked_against: Vec<TableName>,
    #[serde(default)]
    pub description: Description,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    View(Query),
    Table(Query),
    Rollup(Box<RollupSpec>),
    Incremental(Box<Incremental>),
    History(Box<History>),
    Lookup(Box<Lookup>),
}

impl Body {
    /// What gives its rows from nothing, if it is written in SQL.
    pub fn select(&self) -> Option<&Query> {
        match self {
            Self::View(query) | Self::Table(query) => Some(query),
            Self::Incremental(incremental) => Some(&incremental.whole),
            Self::History(history) => Some(&history.select),
            Self::Rollup(_) | Self::Lookup(_) => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::View(_) => "view",
            Self::Table(_) => "table",
            Self::Rollup(_) => "rollup",
            Self::Incremental(_) => "incremental",
            Self::History(_) => "history",
            Self::Lookup(_) => "lookup",
        }
    }

    /// Whether it may hold rows that its inputs have lost.
    pub fn keeps_rows(&self) -> bool {
        match self {
            Self::Incremental(incremental) => incremental.keeps_rows,
            Self::History(_) => true,
            Self::View(_) | Self::Table(_) | Self::Rollup(_) | Self::Lookup(_) => false,
        }
    }

    /// Whether a build goes on from the rows that the last one left.
    pub fn accumulates(&self) -> bool {
        matches!(self, Self::Incremental(_) | Self::History(_))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incremental {
    /// Its SQL without `is_incremental()`, and with it.
    pub whole: Query,
    pub increment: Query,
    /// New rows replace all that have one of their keys. Without any, they are appended.
    pub key: Vec<Ident>,
    /// `deletes: ignore`.
    pub keeps_rows: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub select: Query,
    pub key: Vec<Ident>,
    pub tracking: Tracking,
    /// `deletes: ignore`: a key that is gone keeps its current version.
    pub keeps_rows: bool,
}

/// The columns whose change makes a new version. Any other is updated in the current one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tracking {
    AllBut(Vec<Ident>),
    Only(Vec<Ident>),
}

impl Tracking {
    pub fn tracks(&self, column: &Ident) -> bool {
        match self {
            // It moves with any other column, tracked or not.
            Self::AllBut(names) => !names.contains(column) && column.as_str() != crate::own_columns::LOADED_AT,
            Self::Only(names) => names.contains(column),
        }
    }

    pub fn named(&self) -> &[Ident] {
        let (Self::AllBut(names) | Self::Only(names)) = self;
        names
    }
}

/// A CSV file of the project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lookup {
    pub text: String,
    /// It is read as a source's file would be under these settings.
    pub reading: LoadSpec,
    /// Any other column takes the type that its values show.
    pub types: Vec<Typed>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub format: ExportFormat,
    pub lake: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    Csv,
    Jsonl,
    Parquet,
}

impl ExportFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => crate::csv::EXTENSION,
            Self::Jsonl => "jsonl.gz",
            Self::Parquet => "parquet",
        }
    }
}
