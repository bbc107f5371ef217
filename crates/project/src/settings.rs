//! `nightshift.yaml`: the project and where it is deployed.

use std::collections::BTreeMap;
use std::time::Duration;

use nightshift_core::command::LOCAL_ENVIRONMENT;
use nightshift_core::cost::Prices;
use nightshift_core::cursor::Lookback;
use nightshift_core::spec::grantee::Grantee;
use nightshift_core::spec::lake::{CrawlMode, LakeSpec, SchemaPolicy};
use nightshift_core::spec::project::{Concurrency, Project, Schemas};
use serde::Deserialize;

use crate::environments::{self, EnvironmentYaml, SchemasYaml, Vars};
use crate::folder::{Files, SETTINGS_FILE};
use crate::problem::Problems;
use crate::template::values::Relation;
use crate::yaml::{Checker, Entries, Names, Setting, Spanned};

const FILE_VERSION: u32 = 1;
/// An inline Map runs no more than this at once.
const MAX_CONCURRENCY: u32 = 40;
/// Well inside Lambda's 15 minutes.
const MAX_TIME_BUDGET: Duration = Duration::from_mins(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SettingsYaml {
    version: Spanned<u32>,
    name: Spanned<String>,
    schedule: Setting<String>,
    timezone: Setting<String>,
    concurrency: Option<ConcurrencyYaml>,
    time_budget: Setting<String>,
    schemas: Setting<SchemasYaml>,
    vars: Option<Vars>,
    external: Option<Entries<Entries<String>>>,
    environments: Option<Entries<EnvironmentYaml>>,
    grants: Option<GrantsYaml>,
    lake: Option<LakeYaml>,
    prices: Setting<Prices>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct GrantsYaml {
    original: Setting<Names>,
    model: Setting<Names>,
    mart: Setting<Names>,
}

/// What the other files are read in view of.
#[derive(Default)]
pub struct Shared {
    pub environment: String,
    /// The layers as the project's files name them, and as the environment does.
    pub written: Schemas,
    pub schemas: Schemas,
    pub grants: Grants,
    pub vars: Vars,
    /// The tables that others load, by the names that `source()` knows them by.
    pub external: BTreeMap<(String, String), Relation>,
    /// `schedule: none`, which also ends the tables' own.
    pub is_unscheduled: bool,
}

/// Who may read each layer.
#[derive(Default)]
pub struct Grants {
    pub original: Vec<Grantee>,
    pub model: Vec<Grantee>,
    pub mart: Vec<Grantee>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LakeYaml {
    crawl: Setting<String>,
    schema: Setting<String>,
    price_per_dpu_hour: Setting<f64>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ConcurrencyYaml {
    load: Setting<u32>,
    derive: Setting<u32>,
}

/// The project without its tables.
pub fn read(files: &Files, problems: &mut Problems) -> Option<(Project, Shared)> {
    let Some(text) = files.files.get(SETTINGS_FILE) else {
        problems.error(SETTINGS_FILE, 1, "the file is missing. `nightshift init` starts a project");
        return None;
    };
    let mut check = Checker { file: SETTINGS_FILE, problems };
    let yaml: SettingsYaml = check.read(&crate::yaml::with_codes_quoted(text, Some("vars")))?;
    if yaml.version.value != FILE_VERSION {
        check.error(
            &yaml.version,
            format!("this Nightshift reads `version: {FILE_VERSION}`, not {}", yaml.version.value),
        );
    }
    check.name("the project's name", &yaml.name, 32);
    let written = environments::schemas(&mut check, &yaml.schemas, &Schemas::default());
    let (mut all, environment) =
        (yaml.environments.unwrap_or_default().0, files.environment.as_deref().unwrap_or(LOCAL_ENVIRONMENT));
    let environments = environments::read(&mut check, &all, &written);
    let own =
        all.iter().position(|(name, _)| name.value == environment).map(|at| all.swap_remove(at).1).unwrap_or_default();
    let (schemas, is_unscheduled) =
        (environments::schemas(&mut check, &own.schemas, &written), environments::is_unscheduled(&own.schedule));
    let usual_schedule = check.schedule(&yaml.schedule);
    let concurrency = yaml.concurrency.unwrap_or_default();
    if let Some(prices) = yaml.prices.as_ref().filter(|prices| !prices.value.are_sound()) {
        check.error(prices, "a price is a number of dollars, from 0 up");
    }
    let GrantsYaml { original, model, mart } = yaml.grants.unwrap_or_default();
    let [original, model, mart] = [original, model, mart].map(|names| check.grantees(&names));
    let project = Project {
        name: yaml.name.value,
        schedule: own.schedule.map(|own| own.value).or(usual_schedule).filter(|_| !is_unscheduled),
        timezone: check.timezone(&yaml.timezone).unwrap_or(jiff::tz::TimeZone::UTC),
        concurrency: Concurrency {
            load: check.number("load", &concurrency.load, 1..=MAX_CONCURRENCY, 8),
            derive: check.number("derive", &concurrency.derive, 1..=MAX_CONCURRENCY, 1),
        },
        time_budget: time_budget(&mut check, &yaml.time_budget),
        lake: yaml.lake.map(|yaml| lake(&mut check, &yaml, &schemas)),
        schemas: schemas.clone(),
        prices: yaml.prices.map(|prices| prices.value).unwrap_or_default(),
        environments,
        sources: Vec::new(),
        loads: Vec::new(),
        derived: Vec::new(),
        source_checks: Vec::new(),
        labels: BTreeMap::new(),
    };
    let shared = Shared {
        environment: environment.to_owned(),
        written,
        schemas,
        grants: Grants { original, model, mart },
        vars: yaml.vars.into_iter().chain(own.vars).flatten().collect(),
        external: external(&mut check, yaml.external.unwrap_or_default()),
        is_unscheduled,
    };
    Some((project, shared))
}

fn external(check: &mut Checker, yaml: Entries<Entries<String>>) -> BTreeMap<(String, String), Relation> {
    let mut external = BTreeMap::new();
    for (source, tables) in yaml.0 {
        for (table, name) in tables.0 {
            let parts: Vec<_> = name.split('.').filter_map(|part| check.parse(&table, part)).collect();
            if !(2..=3).contains(&parts.len()) {
                check.error(&table, format!("`{name}` is not SCHEMA.TABLE or DATABASE.SCHEMA.TABLE"));
            }
            external.insert((source.value.to_lowercase(), table.value.to_lowercase()), Relation(parts));
        }
    }
    external
}

fn lake(check: &mut Checker, yaml: &LakeYaml, schemas: &Schemas) -> LakeSpec {
    let usual = LakeSpec::new(schemas.lake.clone());
    let crawl = check.choice("crawl", &yaml.crawl, &CrawlMode::WORDS).unwrap_or_default();
    let only_policy = (crawl == CrawlMode::NewFolders).then_some(SchemaPolicy::Ignore);
    let schema = check.choice("schema", &yaml.schema, &SchemaPolicy::WORDS).or(only_policy).unwrap_or_default();
    if let Some(setting) = yaml.schema.as_ref().filter(|_| only_policy.is_some_and(|only| only != schema)) {
        check.error(setting, "`crawl: new_folders` allows only `schema: ignore`: Glue updates no schema in that mode");
    }
    let price = yaml.price_per_dpu_hour.as_ref().and_then(|_| {
        let dollars = check.number("price_per_dpu_hour", &yaml.price_per_dpu_hour, 0.0..=1000.0, 0.0);
        format!("{:.0}", dollars * 1e6).parse().ok()
    });
    LakeSpec { crawl, schema, microdollars_per_dpu_hour: price.unwrap_or(usual.microdollars_per_dpu_hour), ..usual }
}

fn time_budget(check: &mut Checker, setting: &Setting<String>) -> Duration {
    let Some(setting) = setting else { return MAX_TIME_BUDGET };
    match setting.value.parse() {
        Ok(Lookback::Time(time)) if (Duration::from_secs(1)..=MAX_TIME_BUDGET).contains(&time.unsigned_abs()) => {
            time.unsigned_abs()
        }
        _ => {
            check.error(setting, "`time_budget` is a time from 1s to 10m");
            MAX_TIME_BUDGET
        }
    }
}
