//! A whole project.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::checks::SourceChecks;
use super::derived::DerivedSpec;
use super::environment::Environment;
use super::lake::LakeSpec;
use super::load::{LoadSpec, Subjects};
use super::source::SourceSpec;
use crate::cost::Prices;
use crate::name::{Ident, TableName};

#[derive(Debug, Clone)]
pub struct Project {
    pub name: String,
    pub schedule: Option<String>,
    pub timezone: TimeZone,
    pub concurrency: Concurrency,
    /// How long a step works before it answers that it is pending.
    pub time_budget: Duration,
    pub schemas: Schemas,
    pub prices: Prices,
    pub environments: BTreeMap<String, Environment>,
    /// Nothing if the project makes no use of the lake.
    pub lake: Option<LakeSpec>,
    pub sources: Vec<SourceSpec>,
    pub loads: Vec<LoadSpec>,
    /// Each after its inputs.
    pub derived: Vec<DerivedSpec>,
    /// Of the source tables that have a description or checks.
    pub source_checks: Vec<SourceChecks>,
    pub labels: BTreeMap<TableName, Labels>,
}

/// What decides which runs a table is in, and has no bearing on its rows.
#[derive(Debug, Clone, Default)]
pub struct Labels {
    pub file: String,
    pub tags: Vec<String>,
    pub is_paused: bool,
    /// The names that `renamed_from` may mean: with the source's `prefix`, and without.
    pub former_names: Vec<TableName>,
    /// For a mart that keeps rows of its own, if it states `subject`.
    pub subjects: Option<Subjects>,
}

impl Project {
    pub fn databases(&self) -> impl Iterator<Item = &SourceSpec> {
        self.sources.iter().filter(|source| source.engine.is_database())
    }

    pub fn derived(&self, table: &TableName) -> Option<&DerivedSpec> {
        self.derived.iter().find(|spec| spec.table == *table)
    }

    pub fn load(&self, table: &TableName) -> Option<&LoadSpec> {
        self.loads.iter().find(|spec| spec.table == *table)
    }

    pub fn is_paused(&self, table: &TableName) -> bool {
        self.labels.get(table).is_some_and(|labels| labels.is_paused)
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.loads.iter().map(|spec| &spec.table).chain(self.derived.iter().map(|spec| &spec.table))
    }
}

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
pub struct Concurrency {
    pub load: u32,
    pub derive: u32,
}
