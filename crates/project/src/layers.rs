//! Everything that is built in the warehouse, read together: models, marts, lookups, and the checks of source tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nightshift_core::name::{Ident, TableName};
use nightshift_core::spec::checks::SourceChecks;
use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::spec::limits::{MAX_CHECKED_TABLES, MAX_DERIVED, MAX_ROLLUPS, MAX_TABLES};
use nightshift_core::spec::load::Changes;
use nightshift_core::spec::project::{Labels, Schemas};

use crate::derived::{self, Derived, Surroundings};
use crate::folder::{File, Files};
use crate::known::{Known, Reads, Written};
use crate::problem::Problems;
use crate::settings::Shared;
use crate::source::Sources;
use crate::template::macros::Macros;
use crate::template::names::Names;
use crate::yaml::Checker;
use crate::{checks, graph, lookup, query};

/// Each adds a statement to its table's loads, which hold 40.
const MAX_ROLLUPS_OF_TABLE: usize = 25;
/// Every step of a run reads them with its plan.
const MAX_LOOKUP_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Layer {
    Lookup,
    Model,
    Mart,
}

impl Layer {
    fn schema(self, schemas: &Schemas) -> &Ident {
        match self {
            Self::Lookup => &schemas.original,
            Self::Model => &schemas.model,
            Self::Mart => &schemas.mart,
        }
    }
}

struct Declared<'a> {
    layer: Layer,
    /// Its SQL, or its CSV.
    own: Option<File<'a>>,
    yaml: Option<File<'a>>,
}

impl Declared<'_> {
    fn path(&self) -> &str {
        self.own.or(self.yaml).map_or("", |file| file.path)
    }
}

#[derive(Default)]
pub struct Layers {
    /// Each after its inputs.
    pub derived: Vec<DerivedSpec>,
    pub source_checks: Vec<SourceChecks>,
    pub labels: BTreeMap<TableName, Labels>,
}

pub fn read(files: &Files, shared: &Shared, sources: &Sources, zone: &str, problems: &mut Problems) -> Layers {
    let declared = declare(files, &shared.schemas, sources, problems);
    if let Some(extra) = declared.values().nth(MAX_DERIVED) {
        problems.error(
            extra.path(),
            1,
            format!("a project has at most {MAX_DERIVED} models and marts. Split it in two"),
        );
        return Layers::default();
    }
    let layers = query::on_deep_stack(|| {
        let known = known(files, shared, sources, &declared, problems);
        read_each(&declared, shared, &Surroundings { known: &known, sources, zone }, problems)
    });
    layers.unwrap_or_else(|| {
        problems.error("models", 1, "the SQL parser could not run, perhaps for lack of memory");
        Layers::default()
    })
}

fn declare<'a>(
    files: &'a Files,
    schemas: &Schemas,
    sources: &Sources,
    problems: &mut Problems,
) -> BTreeMap<TableName, Declared<'a>> {
    let (mut declared, mut lookup_bytes) = (BTreeMap::<TableName, Declared>::new(), 0);
    let folders: [(_, &[&str], _); 3] =
        [("lookups", &["csv"], Layer::Lookup), ("models", &["sql"], Layer::Model), ("marts", &["sql"], Layer::Mart)];
    for (folder, extensions, layer) in folders {
        let own = files.under(folder, extensions).map(|file| (file, true));
        for (file, is_own) in own.chain(files.under(folder, &["yaml", "yml"]).map(|file| (file, false))) {
            let Ok(name) = file.stem.parse().map_err(|why: String| problems.error(file.path, 1, why)) else { continue };
            let table = TableName::new(layer.schema(schemas), &name);
            if let Some(load) = sources.declared.get(&table) {
                problems.error(file.path, 1, format!("{table} is also declared in {load}. Rename one of them"));
                continue;
            }
            lookup_bytes += if layer == Layer::Lookup { file.text.len() } else { 0 };
            if layer == Layer::Lookup && lookup_bytes > MAX_LOOKUP_BYTES {
                let most = MAX_LOOKUP_BYTES >> 20;
                problems.error(file.path, 1, format!("the lookups pass {most} MiB here. Load large files as a source"));
            }
            let entry = declared.entry(table.clone()).or_insert(Declared { layer, own: None, yaml: None });
            match if is_own { &mut entry.own } else { &mut entry.yaml } {
                Some(earlier) if is_own => {
                    problems.error(
                        file.path,
                        1,
                        format!("{table} is also declared in {}. Rename one of them", earlier.path),
                    );
                }
                Some(earlier) => {
                    problems.error(file.path, 1, format!("{} has this table's settings already", earlier.path))
                }
                free => *free = Some(file),
            }
        }
    }
    declared
}

fn as_written(table: &TableName, layer: Layer, shared: &Shared) -> TableName {
    TableName::new(layer.schema(&shared.written), &table.name)
}

fn known<'a>(
    files: &Files,
    shared: &'a Shared,
    sources: &'a Sources,
    declared: &'a BTreeMap<TableName, Declared>,
    problems: &mut Problems,
) -> Known<'a> {
    let loaded = || sources.declared.keys().map(|table| (table, as_written(table, Layer::Lookup, shared)));
    let built = || declared.iter().map(|(table, files)| (table, as_written(table, files.layer, shared)));
    let mut by_source = shared.external.clone();
    by_source.extend(
        sources
            .by_source
            .iter()
            .map(|(name, table)| (name.clone(), (&as_written(table, Layer::Lookup, shared)).into())),
    );
    let names = Names {
        environment: shared.environment.clone(),
        vars: shared.vars.clone(),
        macros: Macros::read(files, problems),
        tables: [built().map(|(_, written)| written).collect(), loaded().map(|(_, written)| written).collect()],
        sources: by_source,
    };
    let renamed = loaded().chain(built()).filter(|(table, written)| *table != written);
    Known {
        schemas: &shared.schemas,
        has_unread_sources: sources.incomplete,
        tables: loaded().chain(built()).map(|(table, _)| (table.to_string(), table)).collect(),
        renamed: renamed.map(|(table, written)| (written.to_string(), table.schema.clone())).collect(),
        names: Arc::new(names),
    }
}

fn read_each(
    declared: &BTreeMap<TableName, Declared>,
    shared: &Shared,
    around: &Surroundings,
    problems: &mut Problems,
) -> Layers {
    let (mut layers, mut undecided) = (Layers::default(), BTreeSet::new());
    for (table, files @ Declared { layer, own, yaml }) in declared {
        let this = as_written(table, *layer, shared);
        let written =
            Written { text: own.map_or("", |file| file.text), path: files.path(), line: None, this: &this, table };
        let (read, grants) = match layer {
            Layer::Lookup if own.is_none() => {
                problems.error(written.path, 1, format!("there is no {}.csv for these settings", table.name));
                continue;
            }
            Layer::Lookup => {
                let read = lookup::read(written, *yaml, around.known, problems);
                let derived = |(spec, tags)| Derived {
                    spec,
                    labels: Labels { tags, ..Labels::default() },
                    leaves_deletes_open: false,
                };
                (read.map(derived), &shared.grants.original)
            }
            Layer::Model => {
                (derived::read(written, own.is_some(), *yaml, true, around, problems), &shared.grants.model)
            }
            Layer::Mart => (derived::read(written, own.is_some(), *yaml, false, around, problems), &shared.grants.mart),
        };
        let Some(Derived { mut spec, labels, leaves_deletes_open }) = read else { continue };
        spec.grants.splice(..0, grants.iter().cloned());
        undecided.extend(leaves_deletes_open.then_some(table));
        layers.labels.insert(table.clone(), Labels { file: spec.file.clone(), ..labels });
        layers.derived.push(spec);
    }
    limit_rollups(&layers.derived, problems);
    layers.derived = graph::in_dependency_order(layers.derived, problems);
    ask_about_retention(&layers.derived, &undecided, around.sources, problems);
    limit_source_tasks(around.sources, problems);
    for notes in &around.sources.notes {
        layers.labels.insert(notes.table.clone(), notes.labels.clone());
        if notes.checks.is_empty() && notes.description.is_empty() {
            continue;
        }
        let (table, path, this) =
            (&notes.table, notes.labels.file.as_str(), as_written(&notes.table, Layer::Lookup, shared));
        let (mut check, mut reads) = (Checker { file: path, problems }, Reads::default());
        let checks = checks::read(
            &mut check,
            around.known,
            Written { text: "", path, line: None, this: &this, table },
            &notes.checks,
            &mut reads,
        );
        for entry in &notes.checks {
            check.misplaced(
                "max_shrink",
                &entry.value.max_shrink,
                "a mart's checks. A source table has it as a setting",
            );
        }
        if let Some((built, first)) =
            reads.tables.iter().find(|input| declared.contains_key(input)).zip(notes.checks.first())
        {
            check.error(
                first,
                format!("the checks of {table} run before {built} is built. Put this one on a model that reads both"),
            );
        }
        if around.sources.notes.len() + layers.source_checks.len() == MAX_TABLES + MAX_CHECKED_TABLES {
            let most = MAX_TABLES + MAX_CHECKED_TABLES;
            let why = format!(
                "a project has at most {most} source tables, where one with checks or a description counts twice. Split it in two"
            );
            check.problems.error(path, 1, why);
        }
        let inputs = reads.tables.into_iter().chain([table.clone()]).collect::<BTreeSet<_>>().into_iter().collect();
        let (table, description) = (table.clone(), notes.description.clone());
        layers.source_checks.push(SourceChecks { table, description, checks, inputs, is_volatile: reads.is_volatile });
    }
    layers
}

fn limit_source_tasks(sources: &Sources, problems: &mut Problems) {
    let logged = sources.loads.iter().filter(|spec| spec.changes == Changes::Log);
    let logs = BTreeSet::from_iter(logged.map(|spec| &spec.source.name)).len();
    let (databases, most) =
        (sources.specs.iter().filter(|spec| spec.engine.is_database()).count(), MAX_TABLES + MAX_CHECKED_TABLES);
    if let Some(last) = sources.notes.last().filter(|_| sources.loads.len() + databases + logs > most) {
        problems.error(
            &last.labels.file,
            1,
            format!("a project has at most {most} tables, databases and logs together. Split it in two"),
        );
    }
}

fn limit_rollups(specs: &[DerivedSpec], problems: &mut Problems) {
    let rollups = specs
        .iter()
        .filter_map(|spec| if let Body::Rollup(rollup) = &spec.body { Some((spec, &rollup.grain.from)) } else { None });
    let mut counts = BTreeMap::new();
    for (number, (spec, source)) in rollups.enumerate() {
        if number == MAX_ROLLUPS {
            problems.error(&spec.file, 1, format!("a project has at most {MAX_ROLLUPS} rollups. Split it in two"));
        }
        if *counts.entry(source).and_modify(|count| *count += 1).or_insert(1) > MAX_ROLLUPS_OF_TABLE {
            let why = format!(
                "{source} has {MAX_ROLLUPS_OF_TABLE} rollups already. Write this one as a mart on top of another"
            );
            problems.error(&spec.file, 1, why);
        }
    }
}

/// Whether a mart should outlast the rows that are archived is not for a default to say.
fn ask_about_retention(
    specs: &[DerivedSpec],
    undecided: &BTreeSet<&TableName>,
    sources: &Sources,
    problems: &mut Problems,
) {
    let retained = sources.loads.iter().filter(|spec| spec.retain.is_some());
    let mut losing: BTreeMap<_, _> = retained.map(|spec| (&spec.table, &spec.table)).collect();
    for spec in specs {
        let mut inputs = spec.inputs.iter().filter(|input| !spec.checked_against.contains(input));
        let Some(source) = inputs.find_map(|input| losing.get(input).copied()) else { continue };
        if undecided.contains(&spec.table) {
            let choice = "Set `deletes: ignore` to keep them here, or `deletes: remove` to lose them too";
            problems.error(
                &spec.file,
                1,
                format!("its rows come from {source}, whose `retain` archives old ones. {choice}"),
            );
        }
        let keeps_them = match &spec.body {
            Body::Incremental(incremental) => incremental.keeps_rows,
            Body::Rollup(_) | Body::History(_) => true,
            Body::View(_) | Body::Table(_) | Body::Lookup(_) => false,
        };
        losing.extend((!keeps_them).then_some((&spec.table, source)));
    }
}
