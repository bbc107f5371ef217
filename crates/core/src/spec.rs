//! What a checked project asks for, table by table, with every default filled in.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Zoned;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::checks::Check;
use crate::cursor::{Lookback, Scope};
use crate::files::FileSpec;
use crate::load::guards::MaxShrink;
use crate::name::{Ident, TableName, literal};
use crate::project::LOCAL_ENVIRONMENT;
use crate::reconcile::Reconcile;
use crate::rollup::RollupSpec;
use crate::source::connection::{Auth, Connection};
use crate::source::coverage::Start;
use crate::source::window::Window;
use crate::types::ColumnType;
use crate::upkeep::{DeepCopy, Retain};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schemas {
    pub staging: Ident,
    pub original: Ident,
    pub model: Ident,
    pub mart: Ident,
    pub lake: Ident,
}

impl Default for Schemas {
    fn default() -> Self {
        let [staging, original, model, mart, lake] = ["staging", "original", "model", "mart", "lake"].map(Ident::fixed);
        Self { staging, original, model, mart, lake }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    Postgres,
    Mysql,
    Files,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSpec {
    pub name: String,
    pub engine: Engine,
    pub secret: Option<String>,
    pub timezone: Option<String>,
    pub max_connections: u32,
    #[serde(default)]
    pub connection: Connection,
    #[serde(default)]
    pub window: Option<Window>,
}

impl SourceSpec {
    pub fn secret_id(&self, project: &str, environment: &str) -> String {
        self.secret.clone().unwrap_or_else(|| format!("{project}/{environment}/{}", self.name))
    }

    /// Why its rows may not be read at this time, if they may not.
    pub fn shut_window(&self, now: jiff::Timestamp) -> Option<crate::failure::Failure> {
        self.window.as_ref().filter(|window| window.time_left(now).is_none()).map(|window| window.shut(&self.name))
    }

    /// The local stack keeps each source's URL as its secret, however AWS logs in.
    pub fn has_secret(&self, environment: &str) -> bool {
        self.connection.auth == Auth::Password || self.secret.is_some() || environment == LOCAL_ENVIRONMENT
    }

    pub fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(self.timezone.as_ref()?).ok()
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Deletes {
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

/// What `redact` leaves.
pub const REDACTED: &str = "redacted";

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
    /// What its bytes are in, whatever the database says.
    #[serde(default)]
    pub encoding: Option<String>,
}

/// A column that is `retired` or `drop`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unread {
    pub name: Ident,
    pub from: String,
    /// Whether its stored values leave the table.
    pub is_dropped: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Columns {
    pub listed: Vec<ColumnSpec>,
    /// Whether columns that are not listed leave the source too, as they are.
    pub keep_others: bool,
    #[serde(default)]
    pub unread: Vec<Unread>,
}

impl Columns {
    /// For a stored column, by its name in the warehouse or at the source.
    pub fn unread(&self, name: &Ident, from: &str) -> Option<&Unread> {
        let by_name = self.unread.iter().find(|unread| unread.name == *name);
        by_name
            .or_else(|| self.unread_at_source(from).filter(|_| !self.listed.iter().any(|listed| listed.name == *name)))
    }

    pub fn unread_at_source(&self, from: &str) -> Option<&Unread> {
        let from = from.to_lowercase();
        self.unread.iter().find(|unread| unread.from.to_lowercase() == from)
    }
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
    #[serde(default)]
    pub start: Option<Start>,
    pub columns: Columns,
    pub deletes: Deletes,
    /// `deletes` is `remove` because the project does not state it.
    #[serde(default)]
    pub removes_by_default: bool,
    #[serde(default)]
    pub reconcile: Reconcile,
    pub bad_values: BadValues,
    pub allow_empty: bool,
    #[serde(default)]
    pub max_shrink: MaxShrink,
    pub layout: Layout,
    pub chunk_rows: u64,
    pub slice_rows: u64,
    pub files: Option<FileSpec>,
    pub retain: Option<Retain>,
    pub deep_copy: DeepCopy,
    pub lake: bool,
    /// A schedule of its own, beside the project's.
    pub schedule: Option<String>,
    pub grants: Vec<Grantee>,
    /// The rollups of this table, with the columns that each one reads.
    pub rollups: BTreeMap<TableName, BTreeSet<Ident>>,
}

impl LoadSpec {
    /// Whether a nightly batch of this scope finds the rows that the source has lost.
    ///
    /// Beside a cursor that takes a read of every key, which only a stated `deletes` asks of production.
    pub fn seeks_deleted_rows(&self, scope: &Scope) -> bool {
        self.deletes != Deletes::Ignore && (*scope == Scope::Whole || !self.removes_by_default)
    }

    pub fn hashes(&self) -> bool {
        self.columns.listed.iter().any(|column| column.policy == Policy::Hash)
    }

    pub fn sanitises(&self) -> bool {
        self.columns.listed.iter().any(|column| column.policy != Policy::Keep)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grantee {
    Public,
    User(#[serde(deserialize_with = "verbatim")] Ident),
    Group(#[serde(deserialize_with = "verbatim")] Ident),
    Role(#[serde(deserialize_with = "verbatim")] Ident),
}

/// Names from IAM and Identity Center keep their capitals.
fn verbatim<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Ident, D::Error> {
    Ok(Ident::verbatim(&String::deserialize(deserializer)?))
}

impl Grantee {
    pub fn sql(&self) -> String {
        match self {
            Self::Public => "PUBLIC".into(),
            Self::User(name) => name.sql(),
            Self::Group(name) => format!("GROUP {}", name.sql()),
            Self::Role(name) => format!("ROLE {}", name.sql()),
        }
    }
}

/// A part of a user's SELECT: its own text, or a value of the run's logical time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fragment {
    Text(String),
    RunAt,
    RunTime,
    RunDate,
    SnapshotId,
}

/// A user's SELECT as written, less a closing semicolon.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query(pub Vec<Fragment>);

impl Query {
    pub fn sql(&self, at: &Zoned) -> String {
        const SECONDS: &str = "%Y-%m-%d %H:%M:%S";
        let cast = |text: String, to: &str| format!("CAST({} AS {to})", literal(text));
        let render = |fragment: &Fragment| match fragment {
            Fragment::Text(text) => text.clone(),
            Fragment::RunAt => cast(format!("{}+00", at.timestamp().strftime(SECONDS)), "TIMESTAMPTZ"),
            Fragment::RunTime => cast(at.strftime(SECONDS).to_string(), "TIMESTAMP"),
            Fragment::RunDate => cast(at.date().to_string(), "DATE"),
            Fragment::SnapshotId => format!("CAST({} AS BIGINT)", crate::time::snapshot_id(at)),
        };
        self.0.iter().map(render).collect()
    }

    /// Whether the name stands anywhere in it, as a whole word.
    pub fn mentions(&self, name: &str) -> bool {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        self.0.iter().any(|fragment| {
            let Fragment::Text(text) = fragment else { return false };
            let text = text.to_lowercase();
            text.match_indices(name).any(|(at, _)| {
                !name.starts_with(is_in_word)
                    || !(text[..at].ends_with(is_in_word) || text[at + name.len()..].starts_with(is_in_word))
            })
        })
    }

    pub fn uses_logical_time(&self) -> bool {
        self.0.iter().any(|fragment| !matches!(fragment, Fragment::Text(_)))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    View(Query),
    Table(Query),
    Rollup(Box<RollupSpec>),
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

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub format: ExportFormat,
    pub lake: bool,
}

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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grantee_is_stored_with_its_capitals() {
        let stored = serde_json::to_string(&Grantee::User(Ident::verbatim("IAMR:Analyst"))).unwrap();
        assert_eq!(serde_json::from_str::<Grantee>(&stored).unwrap().sql(), r#""IAMR:Analyst""#);
    }
}
