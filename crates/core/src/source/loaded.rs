//! What a warehouse table holds, as of its last committed batch.

use std::ops::Not;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::database::DatabaseId;
use super::settings::ReadSettings;
use super::table::is_padded;
use crate::name::Ident;
use crate::own_columns::{DELETED_AT, FILE_COLUMN, LOADED_AT, SNAPSHOT_ID, VALID_FROM, VALID_TO};
use crate::spec::columns::{Policies, Policy};
use crate::spec::load::{Deletes, Mode};
use crate::sql::table::ExistingColumn;
use crate::types::ColumnType;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedColumn {
    pub name: Ident,
    pub from: String,
    #[serde(rename = "type")]
    pub column_type: ColumnType,
    pub policy: Policy,
    /// No longer read. Its old values stay in the warehouse.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub retired: bool,
    /// Retired because the source lost it, perhaps to a rename. The project does not say yet what becomes of it.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_vanished: bool,
    /// Retired by `drop`, so that it holds only NULL.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_emptied: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The type that holds the source's values, where it is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub natural: Option<ColumnType>,
    /// The type that the project gave it, which its values were made to fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub declared: Option<ColumnType>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loaded {
    pub origin: String,
    pub mode: Mode,
    pub deletes: Deletes,
    pub key: Vec<Ident>,
    pub columns: Vec<LoadedColumn>,
    /// The name and type of every source column, read or not.
    pub seen: Vec<(String, String)>,
    /// Format 1 did not keep them.
    #[serde(default)]
    pub settings: Option<ReadSettings>,
    /// Earlier settings marked rows as deleted.
    #[serde(default)]
    pub had_marks: bool,
    /// Earlier settings kept the rows that the source lost.
    #[serde(default)]
    pub had_history: bool,
    /// Release 1 kept the rows that the source deleted, and no night has removed any since.
    #[serde(default)]
    pub awaits_first_deletes: bool,
    /// A whole read is still due, which is to fill these columns.
    #[serde(default)]
    pub owed: Option<Vec<Ident>>,
    /// Rises with each reload after which a key means another row.
    #[serde(default)]
    pub series: u64,
    /// Changes when the source's table is made again.
    #[serde(default)]
    pub instance: Option<String>,
    /// Whether the source's server is known to keep its clock in UTC.
    #[serde(default)]
    pub server_is_utc: Option<bool>,
    #[serde(default)]
    pub database: Option<DatabaseId>,
    /// Nothing if it has rows of any age.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    /// Once it has the column, loads keep that true until a reload leaves it out.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_loaded_at: bool,
    /// `mode: history`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_versions: bool,
}

impl Loaded {
    pub fn column(&self, name: &Ident) -> Option<&LoadedColumn> {
        self.columns.iter().find(|column| column.name == *name)
    }

    pub fn retired(&self) -> Vec<Ident> {
        self.columns.iter().filter(|column| column.retired).map(|column| column.name.clone()).collect()
    }

    pub fn policies(&self) -> Policies {
        let sanitised = self.columns.iter().filter(|column| column.policy != Policy::Keep);
        sanitised.map(|column| (column.name.clone(), column.policy)).collect()
    }

    pub fn is_padded(&self, name: &Ident) -> bool {
        let from = self.column(name).map(|column| &column.from);
        self.seen.iter().any(|(seen, native)| Some(seen) == from && is_padded(native))
    }

    pub fn has_marks(&self) -> bool {
        self.had_marks || (self.deletes == Deletes::Mark && !self.has_versions)
    }

    /// Those of the columns that Nightshift adds which tell a time.
    pub fn times(&self) -> Vec<Ident> {
        let versions = [VALID_FROM, VALID_TO].map(|name| (name, self.has_versions));
        let all = [(DELETED_AT, self.has_marks()), (LOADED_AT, self.has_loaded_at)].into_iter().chain(versions);
        all.filter(|(_, has)| *has).map(|(name, _)| Ident::fixed(name)).collect()
    }

    pub fn is_of_files(&self) -> bool {
        match &self.settings {
            Some(settings) => settings.reading.is_some(),
            None => self.column(&Ident::fixed(FILE_COLUMN)).is_some(),
        }
    }

    /// Whether its settings keep rows that the source has purged, or whose file is gone.
    pub fn keeps_history(&self) -> bool {
        (self.mode == Mode::Append || (self.mode == Mode::Upsert && self.is_of_files())) && !self.removes_files()
    }

    pub fn holds_history(&self) -> bool {
        self.had_history || self.keeps_history()
    }

    /// Whether its owner may count on deleted rows to stay, as they did by default in release 1.
    pub fn may_be_kept_for_deleted_rows(&self) -> bool {
        let is_of_release_1 = self.settings.is_none();
        self.awaits_first_deletes || (is_of_release_1 && self.mode == Mode::Upsert && self.deletes == Deletes::Ignore)
    }

    /// Whether its settings take out the rows that the source lacks.
    pub fn mirrors(&self) -> bool {
        self.mode == Mode::Replace || self.deletes == Deletes::Remove || self.removes_files()
    }

    pub fn removes_files(&self) -> bool {
        self.settings.as_ref().is_some_and(|settings| settings.removes_files)
    }

    /// What its zone-less times mean: the source's `timezone`, or UTC where nothing else is likely.
    pub fn zone_name(&self) -> Option<&str> {
        let is_utc = self.is_of_files() || self.server_is_utc == Some(true);
        self.settings.as_ref()?.timezone.as_deref().or(is_utc.then_some("UTC"))
    }

    pub fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(self.zone_name()?).ok()
    }

    /// The table's columns, with those that Nightshift adds.
    pub fn held(&self) -> Vec<ExistingColumn> {
        let own = self.columns.iter().map(|column| (column.name.clone(), column.column_type));
        let snapshot = (self.mode == Mode::Snapshot).then(|| (Ident::fixed(SNAPSHOT_ID), ColumnType::BigInt));
        let times = self.times().into_iter().map(|name| (name, ColumnType::Timestamptz));
        own.chain(snapshot).chain(times).map(|(name, column_type)| ExistingColumn::new(name, column_type)).collect()
    }

    /// The columns that tell one of the table's rows from all others.
    pub fn row_key(&self) -> Vec<Ident> {
        let snapshot = (self.mode == Mode::Snapshot && !self.key.is_empty()).then(|| Ident::fixed(SNAPSHOT_ID));
        self.key.iter().cloned().chain(snapshot).chain(self.has_versions.then(|| Ident::fixed(VALID_FROM))).collect()
    }
}
