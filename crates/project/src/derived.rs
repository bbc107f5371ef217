//! `models/` and `marts/`: one SELECT each, with optional settings beside it, or a rollup.

use std::collections::BTreeMap;

use nightshift_core::name::{TableName, did_you_mean};
use nightshift_core::retention::restore::RESTORED_SUFFIX;
use nightshift_core::spec::derived::{Body, DerivedSpec, Export, ExportFormat};
use nightshift_core::spec::layout::Layout;
use nightshift_core::spec::project::Schemas;
use nightshift_core::sql::{LEDGER_BYTES, SAFE_SQL_BYTES};
use serde::Deserialize;

use crate::checks::{self, CheckYaml};
use crate::folder::{File, Files};
use crate::graph;
use crate::problem::Problems;
use crate::query::{self, PARSER_STACK_BYTES, Reference, Select};
use crate::rollup::RollupYaml;
use crate::settings::Grants;
use crate::source::Sources;
use crate::yaml::{Checker, Names, Setting, Spanned, WordOr};
use nightshift_core::spec::limits::{MAX_DERIVED, MAX_ROLLUPS};

/// Each adds a statement to its table's loads, which hold 40.
const MAX_ROLLUPS_OF_TABLE: usize = 25;
/// For one SELECT. A hint takes a comparison with every table's name.
const MAX_HINTS: usize = 20;
const EXPORT_FORMATS: [(&str, ExportFormat); 4] = [
    ("csv", ExportFormat::Csv),
    ("jsonl", ExportFormat::Jsonl),
    ("json", ExportFormat::Jsonl),
    ("parquet", ExportFormat::Parquet),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct DerivedYaml {
    materialized: Setting<String>,
    distribution: Setting<String>,
    sort: Setting<Names>,
    rebuild: Setting<String>,
    grants: Setting<Names>,
    checks: Option<Vec<Spanned<CheckYaml>>>,
    export: Setting<WordOr<ExportYaml>>,
    rollup: Setting<RollupYaml>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ExportYaml {
    format: Setting<String>,
    #[serde(default)]
    lake: bool,
}

/// What the rest of the project settles.
pub struct Surroundings<'a> {
    pub schemas: &'a Schemas,
    pub sources: &'a Sources,
    pub grants: &'a Grants,
    pub zone: &'a str,
}

#[derive(Default)]
struct Declared<'a> {
    sql: Option<File<'a>>,
    yaml: Option<File<'a>>,
    is_model: bool,
}

impl Declared<'_> {
    fn path(&self) -> &str {
        self.sql.or(self.yaml).map_or("", |file| file.path)
    }
}

/// The derived tables, each after its inputs.
pub fn read_all(files: &Files, around: &Surroundings, problems: &mut Problems) -> Vec<DerivedSpec> {
    let declared = declare(files, around, problems);
    if let Some(extra) = declared.values().nth(MAX_DERIVED) {
        problems.error(
            extra.path(),
            1,
            format!("a project has at most {MAX_DERIVED} models and marts. Split it in two"),
        );
        return Vec::new();
    }
    let tables =
        around.sources.declared.keys().chain(declared.keys()).map(|table| (table.to_string(), table)).collect();
    let known = Known { around, tables };
    let read_each = || declared.iter().filter_map(|(table, files)| read(table, files, &known, problems)).collect();
    let specs: Option<Vec<DerivedSpec>> = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, read_each);
        parser.ok().and_then(|parser| parser.join().ok())
    });
    let Some(specs) = specs else {
        problems.error("models", 1, "the SQL parser could not run, perhaps for lack of memory");
        return Vec::new();
    };
    if let Some(extra) = specs.iter().filter(|spec| matches!(spec.body, Body::Rollup(_))).nth(MAX_ROLLUPS) {
        problems.error(&extra.file, 1, format!("a project has at most {MAX_ROLLUPS} rollups. Split it in two"));
    }
    let source_of =
        |spec: &DerivedSpec| if let Body::Rollup(rollup) = &spec.body { Some(rollup.grain.from.clone()) } else { None };
    let mut counts = BTreeMap::new();
    for (spec, source) in specs.iter().filter_map(|spec| Some((spec, source_of(spec)?))) {
        if *counts.entry(source.clone()).and_modify(|count| *count += 1).or_insert(1) > MAX_ROLLUPS_OF_TABLE {
            problems.error(
                &spec.file,
                1,
                format!(
                    "{source} has {MAX_ROLLUPS_OF_TABLE} rollups already. Write this one as a mart on top of another"
                ),
            );
        }
    }
    graph::in_dependency_order(specs, problems)
}

fn declare<'a>(files: &'a Files, around: &Surroundings, problems: &mut Problems) -> BTreeMap<TableName, Declared<'a>> {
    let mut declared: BTreeMap<TableName, Declared> = BTreeMap::new();
    for (folder, schema, is_model) in [("models", &around.schemas.model, true), ("marts", &around.schemas.mart, false)]
    {
        let sql = files.under(folder, &["sql"]).map(|file| (file, true));
        for (file, is_sql) in sql.chain(files.under(folder, &["yaml", "yml"]).map(|file| (file, false))) {
            let Ok(name) = file.stem.parse().map_err(|why: String| problems.error(file.path, 1, why)) else { continue };
            let table = TableName::new(schema, &name);
            if let Some(load) = around.sources.declared.get(&table) {
                problems.error(file.path, 1, format!("{table} is also declared in {load}. Rename one of them"));
                continue;
            }
            let entry = declared.entry(table.clone()).or_insert_with(|| Declared { is_model, ..Declared::default() });
            match if is_sql { &mut entry.sql } else { &mut entry.yaml } {
                Some(earlier) if is_sql => problems.error(
                    file.path,
                    1,
                    format!("{table} is also declared in {}. Rename one of them", earlier.path),
                ),
                Some(earlier) => {
                    problems.error(file.path, 1, format!("{} has this table's settings already", earlier.path))
                }
                free => *free = Some(file),
            }
        }
    }
    declared
}

fn read(table: &TableName, files: &Declared, known: &Known, problems: &mut Problems) -> Option<DerivedSpec> {
    let around = known.around;
    let mut check = Checker { file: files.yaml.map_or("", |file| file.path), problems };
    let parsed = files.yaml.map(|file| check.read::<Option<DerivedYaml>>(file.text));
    let is_unreadable = matches!(parsed, Some(None));
    let yaml = parsed.flatten().flatten().unwrap_or_default();
    let is_view = check.choice("materialized", &yaml.materialized, &[("view", true), ("table", false)]);
    let is_view = is_view.unwrap_or(files.is_model && yaml.rollup.is_none());
    let layout = check.layout(&yaml.distribution, &yaml.sort);
    if is_view && layout != Layout::default() {
        check.problems.error(check.file, 1, "a view has no `sort` or `distribution`. Add `materialized: table`");
    }
    let always = check.choice("rebuild", &yaml.rebuild, &[("always", true), ("changed", false)]);
    let mut reads = Reads { tables: Vec::new(), is_volatile: always == Some(true) };
    let (checks, selects) = checks::read(&mut check, table, yaml.checks.as_deref().unwrap_or_default());
    for (line, select) in &selects {
        reads.add(select, known, check.file, Some(*line), check.problems);
    }
    let layer = if files.is_model { &around.grants.model } else { &around.grants.mart };
    let grants = [layer.clone(), check.grantees(&yaml.grants)].concat();
    let export = yaml.export.as_ref().map(|setting| export(&mut check, setting));
    let body = match (files.sql, &yaml.rollup) {
        (Some(sql), None) => {
            let select = query::read(sql.text, None);
            let select = select.map_err(|mistake| problems.error(sql.path, mistake.line, mistake.message)).ok()?;
            reads.add(&select, known, sql.path, None, problems);
            if sql.text.len() + LEDGER_BYTES > SAFE_SQL_BYTES {
                let doubt = format!(
                    "the Data API may take no more than {SAFE_SQL_BYTES} bytes of SQL, which `nightshift doctor` tells. Move part of this into a model"
                );
                problems.warning(sql.path, 1, doubt);
            }
            if is_view { Body::View(select.query) } else { Body::Table(select.query) }
        }
        (None, Some(rollup)) if !is_view => {
            if around.sources.incomplete {
                return None;
            }
            let rollup = rollup.value.read(&mut check, &around.sources.loads, around.zone)?;
            reads.tables.push(rollup.grain.from.clone());
            Body::Rollup(Box::new(rollup))
        }
        (_, Some(rollup)) => {
            check.error(rollup, "a rollup is a table with no SQL of its own. Remove the .sql file or `materialized`");
            return None;
        }
        (None, None) => {
            let yaml = files.yaml.filter(|_| !is_unreadable)?;
            problems.error(yaml.path, 1, format!("there is no {}.sql for these settings, and no `rollup`", yaml.stem));
            return None;
        }
    };
    let Reads { tables: mut inputs, is_volatile } = reads;
    inputs.sort();
    inputs.dedup();
    let file = files.path().to_owned();
    Some(DerivedSpec { table: table.clone(), file, body, layout, inputs, is_volatile, checks, grants, export })
}

fn export(check: &mut Checker, setting: &Spanned<WordOr<ExportYaml>>) -> Export {
    let (format, lake) = match &setting.value {
        WordOr::Word(word) => (Some(Spanned::new(word.clone(), setting.referenced, setting.defined)), false),
        WordOr::Long(long) => (long.format.clone(), long.lake),
    };
    Export { format: check.choice("format", &format, &EXPORT_FORMATS).unwrap_or(ExportFormat::Csv), lake }
}

/// What a table's SQL and its checks read between them.
struct Reads {
    tables: Vec<TableName>,
    is_volatile: bool,
}

impl Reads {
    /// `line` is that of SQL which stands inside YAML.
    fn add(&mut self, select: &Select, known: &Known, path: &str, line: Option<u64>, problems: &mut Problems) {
        if let Some(mistake) = &select.unparsed {
            let doubt = format!("this looks like a syntax error ({}). Redshift decides when it runs", mistake.message);
            problems.warning(path, line.unwrap_or(mistake.line), doubt);
        }
        self.is_volatile |= select.is_volatile;
        let mut wrong = 0;
        for reference in &select.references {
            let resolved = known.resolve(reference, wrong < MAX_HINTS);
            wrong += usize::from(resolved.is_err());
            match resolved {
                Ok(Some(input)) => self.tables.push(input.clone()),
                Ok(None) | Err(_) if reference.may_be_nested => {}
                Err(why) if select.unparsed.is_none() => problems.error(path, line.unwrap_or(reference.line), why),
                Ok(None) | Err(_) => self.is_volatile = true,
            }
        }
    }
}

struct Known<'a> {
    around: &'a Surroundings<'a>,
    tables: BTreeMap<String, &'a TableName>,
}

impl Known<'_> {
    /// Nothing for a table that Nightshift does not manage.
    fn resolve(&self, reference: &Reference, with_hint: bool) -> Result<Option<&TableName>, String> {
        let Schemas { original, model, mart, .. } = self.around.schemas;
        let [.., schema, name] = reference.parts.as_slice() else {
            let name = reference.parts.concat();
            let meant = self.tables.values().find(|table| table.name.as_str() == name);
            let hint = meant.map_or_else(String::new, |table| format!(" Did you mean `{table}`?"));
            return Err(format!("`{name}` needs its schema, as in `{original}.orders`.{hint}"));
        };
        let full = format!("{schema}.{name}");
        if let Some(table) = self.tables.get(&full) {
            return Ok(Some(table));
        }
        let renamed =
            [("original", original), ("model", model), ("mart", mart)].into_iter().find_map(|(usual, layer)| {
                self.tables.get(&format!("{}.{name}", layer.as_str())).filter(|_| schema == usual)
            });
        if let (Some(meant), 2) = (renamed, reference.parts.len()) {
            return Err(format!(
                "`schemas` gives `{schema}` another name, so write `{meant}`. For someone else's `{full}`, put its database first"
            ));
        }
        let is_restored =
            name.strip_suffix(RESTORED_SUFFIX).is_some_and(|of| self.tables.contains_key(&format!("{schema}.{of}")));
        let is_layer = [original, model, mart].iter().any(|layer| layer.as_str() == schema);
        let is_slip = || {
            let mut namesakes = self.tables.values().filter(|table| table.name.as_str() == name);
            namesakes.any(|table| strsim::damerau_levenshtein(table.schema.as_str(), schema) == 1)
        };
        let may_be_unread = self.around.sources.incomplete && original.as_str() == schema;
        if (is_layer || is_slip()) && !is_restored && !may_be_unread {
            let hint = if with_hint { did_you_mean(&full, self.tables.keys()) } else { String::new() };
            return Err(format!("the project has no table `{full}`.{hint}"));
        }
        Ok(None)
    }
}
