//! What a checked project asks for, table by table, with every default filled in.

use serde::{Deserialize, Serialize};

use crate::cursor::Lookback;
use crate::name::{Ident, TableName};
use crate::types::ColumnType;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schemas {
    pub staging: Ident,
    pub original: Ident,
    pub model: Ident,
    pub mart: Ident,
}

impl Default for Schemas {
    fn default() -> Self {
        let [staging, original, model, mart] = ["staging", "original", "model", "mart"].map(Ident::fixed);
        Self { staging, original, model, mart }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Postgres,
    Mysql,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSpec {
    pub name: String,
    pub engine: Engine,
    pub secret: Option<String>,
    pub timezone: Option<String>,
    pub max_connections: u32,
}

impl SourceSpec {
    pub fn secret_id(&self, project: &str, environment: &str) -> String {
        self.secret.clone().unwrap_or_else(|| format!("{project}/{environment}/{}", self.name))
    }

    /// The variable that holds this source's URL on a laptop.
    pub fn url_variable(&self) -> String {
        format!("NIGHTSHIFT_SOURCE_{}", self.name.to_uppercase().replace('-', "_"))
    }
}

/// The secret that holds an environment's key for `hash`. No source can have this name.
pub fn hash_key_secret_id(project: &str, environment: &str) -> String {
    format!("{project}/{environment}/_hash_key")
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

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deletes {
    #[default]
    Ignore,
    Mark,
    Remove,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BadValues {
    #[default]
    Fail,
    SetNull,
    SkipRow,
    Truncate,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    #[default]
    Keep,
    Hash,
    Mask,
    Redact,
}

impl Policy {
    pub const ALL: [Self; 4] = [Self::Keep, Self::Hash, Self::Mask, Self::Redact];

    pub fn name(self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Hash => "hash",
            Self::Mask => "mask",
            Self::Redact => "redact",
        }
    }

    /// The type of what the policy puts in a value's place.
    pub fn output_type(self) -> Option<ColumnType> {
        match self {
            Self::Keep => None,
            Self::Hash => Some(ColumnType::Varchar(64)),
            Self::Mask => Some(ColumnType::Varchar(20)),
            Self::Redact => Some(ColumnType::Varchar(8)),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnSpec {
    pub name: Ident,
    pub from: String,
    pub column_type: Option<ColumnType>,
    pub policy: Policy,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Columns {
    pub listed: Vec<ColumnSpec>,
    /// Whether columns that are not listed leave the source too, as they are.
    pub keep_others: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Distribution {
    Auto,
    Even,
    All,
    Key(Ident),
}

/// How Redshift spreads and sorts a table. `None` leaves the choice to Nightshift.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub distribution: Option<Distribution>,
    pub sort: Option<Vec<Ident>>,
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
    pub columns: Columns,
    pub deletes: Deletes,
    pub bad_values: BadValues,
    pub allow_empty: bool,
    pub layout: Layout,
    pub chunk_rows: u64,
    pub slice_rows: u64,
}

impl LoadSpec {
    /// Covers the settings that decide what a batch holds. Tuning may change under an open batch.
    pub fn fingerprint(&self) -> String {
        let contents = (&self.key, &self.cursor, &self.columns, self.mode, self.deletes, self.bad_values);
        crate::fingerprint(&(self.origin(), contents, &self.source.timezone, &self.layout))
    }

    /// Covers which rows the table mirrors. A watermark means nothing once this changes.
    pub fn origin(&self) -> String {
        crate::fingerprint(&(&self.source.name, self.source.engine, &self.from, &self.filter))
    }

    pub fn hashes(&self) -> bool {
        self.columns.listed.iter().any(|column| column.policy == Policy::Hash)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Materialized {
    View,
    Table,
}

/// A model or a mart.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DerivedSpec {
    pub table: TableName,
    pub file: String,
    /// The user's SELECT as written, less a closing semicolon.
    pub sql: String,
    pub materialized: Materialized,
    pub layout: Layout,
    /// The project's own tables that the SQL reads.
    pub inputs: Vec<TableName>,
}
