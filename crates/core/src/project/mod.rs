//! A project folder, read from text and checked as a whole. Every mistake is reported together.

mod checks;
mod columns;
mod connection;
mod derived;
mod files;
mod graph;
mod problem;
mod query;
mod rollup;
mod settings;
mod source;
mod yaml;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use problem::{Problem, Problems};
pub use settings::{Alerts, Concurrency, Environment, LOCAL_ENVIRONMENT, Vpc, Warehouse};

use crate::cost::Prices;
use crate::lake::LakeSpec;
use crate::name::TableName;
use crate::spec::{Body, DerivedSpec, Engine, LoadSpec, Schemas, SourceSpec};

pub const SETTINGS_FILE: &str = "nightshift.yaml";
pub const FOLDERS: [&str; 3] = ["sources", "models", "marts"];
pub const MAX_TABLES: usize = 1000;
pub const MAX_DERIVED: usize = 500;
/// Rollups may share a stage, and its history, with every table's upkeep.
pub const MAX_ROLLUPS: usize = 200;
pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// A project's files by their path in its folder. This is also the form that is published.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files {
    pub files: BTreeMap<String, String>,
}

/// One file of a folder: `marts/sales.sql` has the stem `sales`.
#[derive(Clone, Copy)]
struct File<'a> {
    path: &'a str,
    stem: &'a str,
    text: &'a str,
}

impl Files {
    /// Whether a file of this name, inside one of [`FOLDERS`], is part of the project.
    pub fn is_read(name: &str) -> bool {
        !name.starts_with('.')
            && name.rsplit_once('.').is_some_and(|(_, extension)| is_one_of(extension, &["yaml", "yml", "sql"]))
    }

    fn under<'a>(&'a self, folder: &'a str, extensions: &'a [&str]) -> impl Iterator<Item = File<'a>> {
        self.files.iter().filter_map(move |(path, text)| {
            let name = path.strip_prefix(folder)?.strip_prefix('/')?.rsplit('/').next()?;
            let (stem, extension) = name.rsplit_once('.')?;
            is_one_of(extension, extensions).then_some(File { path, stem, text })
        })
    }
}

fn is_one_of(extension: &str, extensions: &[&str]) -> bool {
    extensions.iter().any(|known| known.eq_ignore_ascii_case(extension))
}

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
    pub warnings: Problems,
}

impl Project {
    pub fn parse(files: &Files) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let (project, grants) = settings::read(files, &mut problems).unzip();
        let schemas = project.as_ref().map(|project| project.schemas.clone()).unwrap_or_default();
        let (grants, zone) =
            (grants.unwrap_or_default(), project.as_ref().and_then(|project| project.timezone.iana_name()));
        let timezone = project.as_ref().map_or(TimeZone::UTC, |project| project.timezone.clone());
        let sources = source::read_all(files, &schemas.original, &timezone, &mut problems);
        let around = derived::Surroundings {
            schemas: &schemas,
            sources: &sources,
            grants: &grants,
            zone: zone.unwrap_or("UTC"),
        };
        let derived = derived::read_all(files, &around, &mut problems);
        let Some(project) = project.filter(|_| !problems.has_errors()) else { return Err(problems) };
        let mut loads = sources.loads;
        for load in &mut loads {
            load.grants.extend(grants.original.iter().cloned());
            load.rollups.extend(derived.iter().filter_map(|spec| match &spec.body {
                Body::Rollup(rollup) if rollup.grain.from == load.table => {
                    Some((spec.table.clone(), rollup.columns_read()))
                }
                _ => None,
            }));
        }
        let fills_lake = loads.iter().any(|load| load.lake || load.retain.is_some())
            || derived.iter().any(|spec| spec.export.is_some_and(|export| export.lake));
        let lake = project.lake.clone().or_else(|| fills_lake.then(|| LakeSpec::new(schemas.lake)));
        Ok(Self { sources: sources.specs, loads, derived, lake, warnings: problems, ..project })
    }

    pub fn databases(&self) -> impl Iterator<Item = &SourceSpec> {
        self.sources.iter().filter(|source| source.engine != Engine::Files)
    }

    pub fn tables(&self) -> impl Iterator<Item = &TableName> {
        self.loads.iter().map(|spec| &spec.table).chain(self.derived.iter().map(|spec| &spec.table))
    }
}
