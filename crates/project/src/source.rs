//! `sources/NAME.yaml`: a source, and its tables.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use nightshift_core::name::{Ident, TableName};
use nightshift_core::spec::description::Description;
use nightshift_core::spec::limits::MAX_TABLES;
use nightshift_core::spec::load::LoadSpec;
use nightshift_core::spec::project::{Labels, Project};
use nightshift_core::spec::source::{Engine, SourceSpec};
use nightshift_core::spec::window::Window;
use serde::Deserialize;

use crate::checks::CheckYaml;
use crate::connection::{self, ConnectionYaml};
use crate::folder::{File, Files};
use crate::problem::Problems;
use crate::table::{TableYaml, load};
use crate::yaml::{Checker, Entries, Setting, Spanned, is_plain_name, line};
use crate::{columns, description};

/// For all tables together, each with its own copy of the `defaults`. Every step of a run reads them.
const MAX_SETTINGS_BYTES: usize = 32 << 20;
const ENGINES: [(&str, Engine); 5] = [
    ("postgres", Engine::Postgres),
    ("postgresql", Engine::Postgres),
    ("mysql", Engine::Mysql),
    ("mariadb", Engine::Mysql),
    ("files", Engine::Files),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceYaml {
    #[serde(rename = "type")]
    engine: Spanned<String>,
    secret: Option<String>,
    connection: Setting<ConnectionYaml>,
    window: Setting<String>,
    timezone: Setting<String>,
    max_connections: Setting<u32>,
    prefix: Option<String>,
    defaults: Option<TableYaml>,
    tables: Option<Entries<Option<TableYaml>>>,
}

#[derive(Default)]
pub struct Sources {
    pub specs: Vec<SourceSpec>,
    pub loads: Vec<LoadSpec>,
    /// Where each table is declared, even one whose settings are wrong.
    pub declared: BTreeMap<TableName, String>,
    /// A file could not be read, so tables may be missing from `declared`.
    pub incomplete: bool,
    /// By the names that `source()` knows them by.
    pub by_source: BTreeMap<(String, String), TableName>,
    pub notes: Vec<Notes>,
    /// The places in `notes` of the tables that have `renamed_from`, and its lines.
    renamings: Vec<(usize, u64)>,
    /// The size of `loads`, as a plan stores them.
    bytes: usize,
}

/// What a table has beside the settings of its loads. Its checks can be read only once all tables are known.
pub struct Notes {
    pub table: TableName,
    pub labels: Labels,
    pub description: Description,
    pub checks: Vec<Spanned<CheckYaml>>,
}

pub fn read_all(files: &Files, schema: &Ident, zone: &TimeZone, problems: &mut Problems) -> Sources {
    let mut sources = Sources::default();
    for file in files.under("sources", &["yaml", "yml"]) {
        let mut check = Checker { file: file.path, problems };
        sources.incomplete |= read(&mut check, file, schema, zone, &mut sources).is_none();
    }
    let mut claimed = BTreeMap::new();
    for &(place, line) in &sources.renamings {
        let Notes { table, labels, .. } = &mut sources.notes[place];
        let stated = labels.former_names.last().cloned();
        labels.former_names.retain(|old| !sources.declared.contains_key(old));
        let problem = match (labels.former_names.first(), stated) {
            (Some(old), _) => {
                claimed.insert(old.clone(), table.clone()).map(|other| format!("{other} is also renamed from {old}"))
            }
            (None, stated) => {
                stated.map(|old| format!("the project still has {old}, so nothing can be renamed from it"))
            }
        };
        problem.into_iter().for_each(|problem| problems.error(&labels.file, line, problem));
    }
    sources
}

pub fn of_all_files(
    files: &Files,
    project: &Project,
    source: &SourceSpec,
    from: &str,
    problems: &mut Problems,
) -> Option<LoadSpec> {
    let file = files.under("sources", &["yaml", "yml"]).find(|file| file.stem == source.name)?;
    let mut check = Checker { file: file.path, problems };
    let defaults = check.read::<SourceYaml>(file.text)?.defaults.unwrap_or_default();
    let table = serde_json::json!({"files": {"from": from, "columns": "all", "mode": "append", "key": []}});
    let (name, own) = check.read::<Entries<TableYaml>>(&table.to_string())?.0.pop()?;
    let table = TableName::new(&project.schemas.original, &check.parse(&name, &name.value)?);
    load(&mut check, &name, table, source, &project.timezone, &own, &defaults)
}

/// The settings under which a lookup's file is read. `reading` has those that the lookup states.
pub fn of_lookup(check: &mut Checker, table: &TableName, reading: &TableYaml) -> Option<LoadSpec> {
    let (name, usual) = check.read::<Entries<TableYaml>>("lookup: {columns: all, format: csv}")?.0.pop()?;
    let (secret, timezone, connection, window) = Default::default();
    let source = SourceSpec {
        name: "lookups".into(),
        engine: Engine::Files,
        secret,
        timezone,
        max_connections: 1,
        connection,
        window,
    };
    load(check, &name, table.clone(), &source, &TimeZone::UTC, reading, &usual)
}

fn read(check: &mut Checker, file: File, schema: &Ident, zone: &TimeZone, sources: &mut Sources) -> Option<()> {
    let yaml: SourceYaml = check.read(file.text)?;
    let source = SourceSpec {
        name: file.stem.to_owned(),
        engine: check.choice("type", &Some(yaml.engine), &ENGINES)?,
        connection: yaml
            .connection
            .as_ref()
            .map(|own| connection::read(check, own, yaml.secret.is_some()))
            .unwrap_or_default(),
        window: yaml
            .window
            .as_ref()
            .and_then(|own| Window::parse(&own.value, zone).map_err(|why| check.error(own, why)).ok()),
        secret: yaml.secret,
        timezone: check.timezone(&yaml.timezone).and_then(|zone| zone.iana_name().map(str::to_owned)),
        max_connections: check.number("max_connections", &yaml.max_connections, 1..=100, 8),
    };
    if !source.engine.is_database() {
        check.misplaced("connection", &yaml.connection, "a database");
        check.misplaced("window", &yaml.window, "a database");
    }
    if !is_plain_name(&source.name, 64) {
        check.problems.error(
            file.path,
            1,
            "a source is named after its file: begin with a letter, and use up to 64 letters, digits, - and _",
        );
    }
    if let Some(twin) = sources.specs.iter().find(|other| other.url_variable() == source.url_variable()) {
        check.problems.error(
            file.path,
            1,
            format!("this source's name cannot be told from `{}`. Rename one of the files", twin.name),
        );
    }
    let (defaults, prefix) = (yaml.defaults.unwrap_or_default(), yaml.prefix.unwrap_or_default());
    check.misplaced("description", &defaults.description, "one table");
    check.misplaced("checks", &defaults.checks, "one table");
    check.misplaced("renamed_from", &defaults.renamed_from, "one table");
    let mut reread = 0;
    for (name, own) in yaml.tables.unwrap_or_default().0 {
        // A mistake in what the tables share is met again for each of them, and may be as long as the file.
        reread += if check.problems.has_errors() { file.text.len() } else { 0 };
        if reread > MAX_SETTINGS_BYTES {
            return None;
        }
        let Some(table) =
            check.parse(&name, &format!("{prefix}{}", name.value)).map(|name| TableName::new(schema, &name))
        else {
            continue;
        };
        if let Some(first) = sources.declared.insert(table.clone(), format!("{}:{}", file.path, line(&name))) {
            check.error(&name, format!("{table} is also declared at {first}. Rename one, with `from:` for its source table, or set `prefix:`"));
        }
        if sources.declared.len() > MAX_TABLES {
            check.error(&name, format!("a project loads at most {MAX_TABLES} tables. Split it in two"));
            return None;
        }
        sources.by_source.insert((source.name.to_lowercase(), name.value.to_lowercase()), table.clone());
        let own = own.unwrap_or_default();
        let Some(spec) = load(check, &name, table.clone(), &source, zone, &own, &defaults) else { continue };
        let described = columns::descriptions(if own.columns.is_some() { &own.columns } else { &defaults.columns });
        let description = description::read(check, &own.description, described);
        let tags = description::tags(check, if own.tags.is_some() { &own.tags } else { &defaults.tags });
        sources.bytes += description.columns.iter().map(|(_, text)| text.len()).sum::<usize>();
        let former = own.renamed_from.iter().flat_map(|at| at.value.0.iter().map(move |old| (at, old)));
        let former = former.flat_map(|(at, old)| [&prefix, ""].map(|prefix| (at, format!("{prefix}{old}"))));
        let mut former_names: Vec<_> =
            former.filter_map(|(at, old)| Some(TableName::new(schema, &check.parse(at, &old)?))).collect();
        former_names.dedup();
        let is_paused = own.paused.or(defaults.paused).unwrap_or(false);
        let labels = Labels { file: file.path.to_owned(), tags, is_paused, former_names, subjects: None };
        let checks = own.checks.map(|checks| checks.value).unwrap_or_default();
        sources.renamings.extend(own.renamed_from.map(|at| (sources.notes.len(), line(&at))));
        sources.notes.push(Notes { table, labels, description, checks });
        sources.bytes = sources.bytes.saturating_add(serde_json::to_vec(&spec).map_or(usize::MAX, |json| json.len()));
        if sources.bytes > MAX_SETTINGS_BYTES {
            let (most, advice) =
                (MAX_SETTINGS_BYTES >> 20, "Put a long `where` in a view at the source, or split the project");
            check.error(
                &name,
                format!("the tables' settings pass {most} MiB here, counting `defaults` for each table. {advice}"),
            );
            return None;
        }
        sources.loads.push(spec);
    }
    sources.specs.push(source);
    Some(())
}
