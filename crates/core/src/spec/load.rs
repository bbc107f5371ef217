//! The settings of a table that is loaded from a source.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::bad_values::BadValues;
use super::columns::{Columns, Policy};
use super::grantee::Grantee;
use super::kind::SourceKind;
use super::layout::Layout;
use super::source::SourceSpec;
use crate::cursor::Lookback;
use crate::failure::Result;
use crate::name::{Ident, TableName};
use crate::time::{Length, Period, parse_time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadSpec {
    pub table: TableName,
    pub source: SourceSpec,
    pub from: Relation,
    /// A condition in the source's own SQL.
    pub filter: Option<String>,
    pub mode: Mode,
    /// `None` takes the source's primary key.
    pub key: Option<Vec<String>>,
    pub cursor: Vec<String>,
    pub lookback: Option<Lookback>,
    #[serde(default)]
    pub start: Option<Start>,
    pub columns: Columns,
    pub deletes: Deletes,
    /// `deletes` is `remove` because the project does not state it.
    #[serde(default)]
    pub removes_by_default: bool,
    #[serde(default)]
    pub reconcile: Reconcile,
    #[serde(default)]
    pub changes: Changes,
    pub bad_values: BadValues,
    pub allow_empty: bool,
    #[serde(default)]
    pub max_shrink: MaxShrink,
    pub layout: Layout,
    pub chunk_rows: u64,
    pub slice_rows: u64,
    #[serde(rename = "files")]
    pub kind: SourceKind,
    pub retain: Option<Retain>,
    pub deep_copy: DeepCopy,
    pub lake: bool,
    /// A schedule of its own, beside the project's.
    pub schedule: Option<String>,
    pub grants: Vec<Grantee>,
    /// The rollups of this table, with the columns that each one reads.
    pub rollups: BTreeMap<TableName, BTreeSet<Ident>>,
    #[serde(default)]
    pub loaded_at: bool,
    /// For `mode: history`, which is an upsert that marks deletes and keeps the rows that it replaces.
    #[serde(default)]
    pub history: Option<Versioning>,
    /// If `from` has a glob of schemas.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenancy: Option<Tenancy>,
    #[serde(default, skip_serializing_if = "Subjects::is_empty")]
    pub subjects: Subjects,
}

/// By kind of subject, the columns that say whose a row is.
pub type Subjects = BTreeMap<String, Vec<Ident>>;

/// How one table is made of a table in each of many schemas.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tenancy {
    /// It holds the schema's name.
    pub column: Ident,
    pub missing: MissingSchema,
}

impl Tenancy {
    /// What that column is read `from`.
    pub const SOURCE_COLUMN: &'static str = "(schema)";
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MissingSchema {
    #[default]
    Fail,
    Keep,
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Versioning {
    /// These are updated in the current version.
    pub untracked: Vec<Ident>,
}

impl LoadSpec {
    pub fn hashes(&self) -> bool {
        self.columns.listed.iter().any(|column| column.policy == Policy::Hash)
    }

    pub fn sanitises(&self) -> bool {
        self.columns.listed.iter().any(|column| column.policy != Policy::Keep)
    }
}

/// A table or view as the source names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Relation {
    pub schema: Option<String>,
    pub name: String,
}

impl std::fmt::Display for Relation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.name),
            None => f.write_str(&self.name),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Upsert,
    Append,
    Snapshot,
    Replace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deletes {
    Ignore,
    Mark,
    Remove,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Time(Timestamp),
    Id(i64),
}

impl Start {
    pub fn parse(text: &str, zone: &TimeZone) -> Result<Self> {
        text.trim().parse().map(Self::Id).or_else(|_| parse_time(text.trim(), zone).map(Self::Time))
    }
}

/// The setting `changes`: how a run finds the rows that have changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Changes {
    #[default]
    Cursor,
    Log,
}

/// The setting `reconcile`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reconcile {
    Always,
    Every(Period),
    /// A plan of format 1 has no such setting.
    #[default]
    Never,
}

/// In hundredths of a percent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct MaxShrink(pub u64);

impl Default for MaxShrink {
    fn default() -> Self {
        Self(5000)
    }
}

impl Display for MaxShrink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0 as f64 / 100.0)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DeepCopy {
    Every(Period),
    #[default]
    Auto,
    Never,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retain {
    pub column: Ident,
    pub keep: Length,
}
