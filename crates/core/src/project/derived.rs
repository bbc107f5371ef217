//! `models/` and `marts/`: one SELECT each, with optional settings beside it.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::query::{self, PARSER_STACK_BYTES, Reference};
use super::source::Sources;
use super::yaml::{Checker, Names, Setting, Unbuilt};
use super::{File, Files, MAX_DERIVED, Problems, graph};
use crate::name::{TableName, did_you_mean};
use crate::spec::{DerivedSpec, Layout, Materialized, Schemas};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct DerivedYaml {
    materialized: Setting<String>,
    distribution: Setting<String>,
    sort: Setting<Names>,
    checks: Unbuilt,
    export: Unbuilt,
    rollup: Unbuilt,
}

struct Declared<'a> {
    sql: File<'a>,
    yaml: Option<File<'a>>,
    default: Materialized,
}

/// The derived tables, each after its inputs.
pub fn read_all(files: &Files, schemas: &Schemas, sources: &Sources, problems: &mut Problems) -> Vec<DerivedSpec> {
    let declared = declare(files, schemas, sources, problems);
    if let Some(extra) = declared.values().nth(MAX_DERIVED) {
        problems.error(
            extra.sql.path,
            1,
            format!("a project has at most {MAX_DERIVED} models and marts. Split it in two"),
        );
        return Vec::new();
    }
    let tables = sources.declared.keys().chain(declared.keys()).map(|table| (table.to_string(), table)).collect();
    let known = Known { schemas, tables, sources_incomplete: sources.incomplete };
    let read_each = || declared.iter().filter_map(|(table, files)| read(table, files, &known, problems)).collect();
    let specs = std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, read_each);
        parser.ok().and_then(|parser| parser.join().ok())
    });
    let Some(specs) = specs else {
        problems.error("models", 1, "the SQL parser could not run, perhaps for lack of memory");
        return Vec::new();
    };
    graph::in_dependency_order(specs, problems)
}

fn declare<'a>(
    files: &'a Files,
    schemas: &Schemas,
    sources: &Sources,
    problems: &mut Problems,
) -> BTreeMap<TableName, Declared<'a>> {
    let mut declared: BTreeMap<TableName, Declared> = BTreeMap::new();
    for (folder, schema, default) in
        [("models", &schemas.model, Materialized::View), ("marts", &schemas.mart, Materialized::Table)]
    {
        let table_of = |file: File| file.stem.parse().map(|name| TableName::new(schema, &name));
        for sql in files.under(folder, &["sql"]) {
            let Ok(table) = table_of(sql).map_err(|why: String| problems.error(sql.path, 1, why)) else { continue };
            let earlier = declared
                .get(&table)
                .map(|earlier| earlier.sql.path)
                .or(sources.declared.get(&table).map(String::as_str));
            match earlier {
                Some(earlier) => {
                    problems.error(sql.path, 1, format!("{table} is also declared in {earlier}. Rename one of them"))
                }
                None => drop(declared.insert(table, Declared { sql, yaml: None, default })),
            }
        }
        for yaml in files.under(folder, &["yaml", "yml"]) {
            match table_of(yaml).ok().and_then(|table| declared.get_mut(&table)) {
                Some(Declared { yaml: Some(earlier), .. }) => {
                    problems.error(yaml.path, 1, format!("{} has this table's settings already", earlier.path))
                }
                Some(table) => table.yaml = Some(yaml),
                None => {
                    settings(yaml, default, problems);
                    problems.error(yaml.path, 1, format!("there is no {}.sql for these settings", yaml.stem));
                }
            }
        }
    }
    declared
}

fn settings(file: File, default: Materialized, problems: &mut Problems) -> (Materialized, Layout) {
    let mut check = Checker { file: file.path, problems };
    let yaml: DerivedYaml = check.read::<Option<_>>(file.text).flatten().unwrap_or_default();
    for (key, setting) in [("checks", &yaml.checks), ("export", &yaml.export), ("rollup", &yaml.rollup)] {
        check.refuse(key, setting);
    }
    let kinds = [("view", Materialized::View), ("table", Materialized::Table)];
    let materialized = check.choice("materialized", &yaml.materialized, &kinds).unwrap_or(default);
    let layout = check.layout(&yaml.distribution, &yaml.sort);
    if materialized == Materialized::View && layout != Layout::default() {
        problems.error(file.path, 1, "a view has no `sort` or `distribution`. Add `materialized: table`");
    }
    (materialized, layout)
}

fn read(table: &TableName, files: &Declared, known: &Known, problems: &mut Problems) -> Option<DerivedSpec> {
    let path = files.sql.path;
    let (materialized, layout) =
        files.yaml.map_or((files.default, Layout::default()), |yaml| settings(yaml, files.default, problems));
    let select =
        query::read(files.sql.text).map_err(|mistake| problems.error(path, mistake.line, mistake.message)).ok()?;
    if let Some(mistake) = &select.unparsed {
        problems.warning(
            path,
            mistake.line,
            format!("this looks like a syntax error ({}). Redshift decides when it runs", mistake.message),
        );
    }
    let mut inputs = Vec::new();
    for reference in &select.references {
        match known.resolve(reference) {
            Ok(input) => inputs.extend(input.cloned()),
            Err(why) if select.unparsed.is_none() => problems.error(path, reference.line, why),
            Err(_) => {}
        }
    }
    inputs.sort();
    inputs.dedup();
    Some(DerivedSpec { table: table.clone(), file: path.to_owned(), sql: select.sql, materialized, layout, inputs })
}

struct Known<'a> {
    schemas: &'a Schemas,
    tables: BTreeMap<String, &'a TableName>,
    sources_incomplete: bool,
}

impl Known<'_> {
    /// Nothing for a table in a schema that Nightshift does not manage.
    fn resolve(&self, reference: &Reference) -> Result<Option<&TableName>, String> {
        let [.., schema, name] = reference.parts.as_slice() else {
            let name = reference.parts.concat();
            let meant = self.tables.values().find(|table| table.name.as_str() == name);
            let hint = meant.map_or_else(String::new, |table| format!(" Did you mean `{table}`?"));
            return Err(format!("`{name}` needs its schema, as in `{}.orders`.{hint}", self.schemas.original));
        };
        let full = format!("{schema}.{name}");
        if let Some(table) = self.tables.get(&full) {
            return Ok(Some(table));
        }
        let Schemas { original, model, mart, .. } = self.schemas;
        let is_layer = [original, model, mart].iter().any(|layer| layer.as_str() == schema);
        let is_slip = || {
            let mut namesakes = self.tables.values().filter(|table| table.name.as_str() == name);
            namesakes.any(|table| strsim::damerau_levenshtein(table.schema.as_str(), schema) == 1)
        };
        if (is_layer || is_slip()) && !(self.sources_incomplete && original.as_str() == schema) {
            return Err(format!("the project has no table `{full}`.{}", did_you_mean(&full, self.tables.keys())));
        }
        Ok(None)
    }
}
