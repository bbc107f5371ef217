//! Turns a dbt project's files into ours. What cannot be carried rightly is left out, with all that reads it, and listed.

mod checks;
mod draft;
mod jinja;
mod models;
mod project;
mod report;
mod seeds;
mod settings;

use std::collections::BTreeMap;
use std::sync::Arc;

use nightshift_core::name::listed;

use self::checks::Placer;
use self::draft::{Draft, Importer};
use self::project::{DbtFile, DbtProject, texts};
pub use self::project::{IGNORE_FILE, PROJECT_FILE};
pub use self::report::{Remark, Report};
use crate::folder::{Files, SETTINGS_FILE};
use crate::problem::Problems;
use crate::template::macros::Macros;
use crate::template::names::Names;
use crate::template::syntax;
use crate::{query, reader, source};

/// What `target.name` is while settings are worked out.
const TARGET: &str = "prod";

pub struct Imported {
    /// The new files, and nightshift.yaml if it has changed.
    pub files: BTreeMap<String, String>,
    pub checks: usize,
    pub report: Report,
}

/// Where a dbt project's files are. `dbt` need only have its [`PROJECT_FILE`].
pub fn folders(dbt: &BTreeMap<String, String>) -> Result<Vec<String>, Problems> {
    let dbt = DbtProject::read(dbt, &mut Report::default())?;
    Ok(project::KINDS.iter().flat_map(|kind| dbt.roots(kind)).collect())
}

/// `dbt` has the other project's text files by their paths. With the result, `own` is a project without errors.
pub fn import(dbt: &BTreeMap<String, String>, own: &Files) -> Result<Imported, Problems> {
    query::on_deep_stack(|| carry(dbt, own)).unwrap_or_else(|| {
        let mut problems = Problems::default();
        problems.error(PROJECT_FILE, 1, "the import could not run, perhaps for lack of memory");
        Err(problems)
    })
}

fn carry(dbt: &BTreeMap<String, String>, own: &Files) -> Result<Imported, Problems> {
    let (mut report, mut problems) = (Report::default(), Problems::default());
    let (project, dbt) = (reader::parse(own)?, DbtProject::read(dbt, &mut report)?);
    let Some((_, shared)) = crate::settings::read(own, &mut problems) else { return Err(problems) };
    let mut macros = Macros::read(own, &mut problems);
    let mut files: BTreeMap<_, _> = jinja::macro_files(&dbt, &mut macros, &mut report).into_iter().collect();
    let mut vars = dbt.vars();
    vars.retain(|name, value| {
        if shared.vars.get(name).is_some_and(|own| own != value) {
            report
                .differs(PROJECT_FILE, format!("the variable `{name}` keeps the value that {SETTINGS_FILE} gives it"));
        }
        !shared.vars.contains_key(name)
    });
    let loaded = source::read_all(own, &shared.schemas.original, &project.timezone, &mut problems).by_source;
    let (models, seeds, snapshots) =
        (dbt.under("model", &["sql", "py"]), dbt.under("seed", &["csv"]), snapshots(&dbt, &mut report));
    let stems = models
        .iter()
        .chain(&seeds)
        .chain(snapshots.iter().map(|(file, _)| file))
        .map(|file| jinja::placeholder(file.stem));
    let mut names = Names {
        environment: TARGET.into(),
        vars: shared.vars.into_iter().chain(vars.clone()).collect(),
        macros,
        tables: [stems.collect::<std::collections::BTreeSet<_>>().into_iter().collect(), Vec::new()],
        sources: shared
            .external
            .into_iter()
            .chain(loaded.iter().map(|(name, table)| (name.clone(), table.into())))
            .collect(),
    };
    let mut importer = Importer { dbt: &dbt, names: Arc::new(names.clone()), report: &mut report };
    let (external, relations) = importer.external();
    names.sources.extend(relations);
    importer.names = Arc::new(names);
    let before = &own.files[SETTINGS_FILE];
    let Some(after) = settings::with_entries(before, "vars", &vars)
        .and_then(|text| settings::with_entries(&text, "external", &external))
    else {
        problems.error(
            SETTINGS_FILE,
            1,
            "write `vars` and `external` with an entry on each line, so that dbt's can be added",
        );
        return Err(problems);
    };
    files.extend((after != *before).then(|| (SETTINGS_FILE.to_owned(), after)));

    let mut drafts = BTreeMap::new();
    let mut add = |importer: &mut Importer, file: &DbtFile, result: Result<Vec<Draft>, String>| match result {
        Ok(new) if new.iter().any(|draft| drafts.contains_key(&draft.name)) => {
            importer.report.leave_out(file.path, "another file has its name")
        }
        Ok(new) => drafts.extend(new.into_iter().map(|draft| (draft.name.clone(), draft))),
        Err(why) => importer.report.leave_out(file.path, why),
    };
    for file in &models {
        let result =
            if file.path.ends_with(".py") { Err("Nightshift runs no Python".into()) } else { importer.model(*file) };
        add(&mut importer, file, result);
    }
    for file in &seeds {
        let result = importer.seed(*file);
        add(&mut importer, file, result);
    }
    for (file, select) in &snapshots {
        let result = importer.snapshot(*file, select);
        add(&mut importer, file, result);
    }
    leave_out_unsound(&mut drafts, own, &files, importer.report)?;
    let mut placer = Placer { drafts: &mut drafts, schemas: &shared.written };
    importer.place_tests(&mut placer);
    leave_out_unsound(&mut drafts, own, &files, &mut report)?;
    for key in ["on-run-start", "on-run-end"].into_iter().filter(|key| !texts(&dbt.settings[key]).is_empty()) {
        report.leave_out(PROJECT_FILE, format!("`{key}`: Nightshift has no hooks"));
    }
    let checks = drafts.values().filter_map(|draft| draft.settings.get("checks")?.as_array()).map(Vec::len).sum();
    files.extend(drafts.values().flat_map(Draft::files));
    Ok(Imported { files, checks, report })
}

/// Each with its SELECT. They are blocks in SQL files, or entries in YAML.
fn snapshots<'a>(dbt: &'a DbtProject, report: &mut Report) -> Vec<(DbtFile<'a>, String)> {
    let mut snapshots = Vec::new();
    for file in dbt.under("snapshot", &["sql"]) {
        match syntax::blocks(file.text, &["snapshot"]) {
            Ok(blocks) => snapshots.extend(
                blocks
                    .into_iter()
                    .map(|block| (DbtFile { stem: &file.text[block.name], ..file }, file.text[block.body].to_owned())),
            ),
            Err((line, why)) => report.leave_out(file.path, format!("line {line}: {why}")),
        }
    }
    for (_, path, entry) in dbt.properties.iter().filter(|(kind, ..)| kind == "snapshots") {
        if let Some((stem, relation)) = entry["name"].as_str().zip(entry["relation"].as_str()) {
            snapshots.push((
                DbtFile { path, folders: dbt.folders_of(path), stem, text: "" },
                format!("SELECT * FROM {{{{ {relation} }}}}"),
            ));
        }
    }
    snapshots
}

/// Reads the project as it would be, until no draft has an error or reads one that is gone.
fn leave_out_unsound(
    drafts: &mut BTreeMap<String, Draft>,
    own: &Files,
    others: &BTreeMap<String, String>,
    report: &mut Report,
) -> Result<(), Problems> {
    loop {
        let stranded = drafts.values().filter_map(|draft| {
            let lacking: Vec<_> = draft.refs.iter().filter(|name| !drafts.contains_key(*name)).collect();
            (!lacking.is_empty())
                .then(|| (draft.name.clone(), format!("it reads {}, which is left out", listed(lacking))))
        });
        let mut unsound: BTreeMap<_, _> = stranded.collect();
        if unsound.is_empty() {
            let files: Files = own
                .files
                .clone()
                .into_iter()
                .chain(others.clone())
                .chain(drafts.values().flat_map(Draft::files))
                .collect();
            let Err(problems) = reader::parse(&files) else { return Ok(()) };
            let of_draft = |draft: &Draft| {
                let (yaml, mut errors) = (draft.yaml_path(), problems.iter().filter(|problem| problem.is_error));
                Some((
                    draft.name.clone(),
                    errors.find(|error| error.file == draft.path || error.file == yaml)?.message.clone(),
                ))
            };
            unsound = drafts.values().filter_map(of_draft).collect();
            if unsound.is_empty() {
                return Err(problems);
            }
        }
        for (draft, why) in unsound.into_iter().filter_map(|(name, why)| Some((drafts.remove(&name)?, why))) {
            report.differences.retain(|remark| remark.file != draft.origin);
            report.leave_out(&draft.origin, why);
        }
    }
}
