//! One model or mart: a SELECT with optional settings beside it, or a rollup.

use nightshift_core::spec::derived::{Body, DerivedSpec};
use nightshift_core::spec::project::Labels;
use nightshift_core::sql::{LEDGER_BYTES, SAFE_SQL_BYTES};

use crate::folder::File;
use crate::known::{Known, Reads, Role, Written};
use crate::materialized::{DerivedYaml, Materialized, Stated, value};
use crate::problem::Problems;
use crate::source::Sources;
use crate::template::syntax;
use crate::yaml::Checker;
use crate::{checks, description};

/// What the rest of the project settles.
pub struct Surroundings<'a> {
    pub known: &'a Known<'a>,
    pub sources: &'a Sources,
    pub zone: &'a str,
}

pub struct Derived {
    pub spec: DerivedSpec,
    pub labels: Labels,
    /// It is incremental, and does not say what becomes of the rows that its inputs lose.
    pub leaves_deletes_open: bool,
}

/// `own` has the text of the SQL if `has_sql`, and otherwise names the YAML.
pub fn read(
    own: Written,
    has_sql: bool,
    yaml: Option<File>,
    is_model: bool,
    around: &Surroundings,
    problems: &mut Problems,
) -> Option<Derived> {
    let (known, path) = (around.known, yaml.map_or("", |file| file.path));
    let parsed = yaml.map(|file| Checker { file: path, problems }.read::<Option<DerivedYaml>>(file.text));
    let (is_unreadable, settings) = (matches!(parsed, Some(None)), parsed.flatten().flatten().unwrap_or_default());
    let (mut stated, mut reads, mut check_reads) = (Stated::default(), Reads::default(), Reads::default());
    let mut check = Checker { file: path, problems };
    stated.add(&mut check, &settings);
    let checks = checks::read(
        &mut check,
        known,
        own,
        settings.checks.as_ref().map_or(&[], |checks| &checks.value),
        &mut check_reads,
    );
    let columns = settings.columns.iter().flat_map(|columns| &columns.value.0);
    let description =
        description::read(&mut check, &settings.description, columns.map(|(name, column)| (name, &column.description)));
    let body = match (has_sql, &settings.rollup) {
        (true, None) => {
            let (select, config) = known.read(own, Role::Select, &mut reads, problems)?;
            add_config(&mut stated, own, config, problems);
            if select.to_string().len() + LEDGER_BYTES > SAFE_SQL_BYTES {
                let doubt = format!(
                    "the Data API may take no more than {SAFE_SQL_BYTES} bytes of SQL, which `nightshift doctor` tells. Move part of this into a model"
                );
                problems.warning(own.path, 1, doubt);
            }
            let kind =
                value(&stated.materialized).unwrap_or(if is_model { Materialized::View } else { Materialized::Table });
            stated.check(kind, problems);
            stated.body(kind, select, || Some(known.read(own, Role::Increment, &mut reads, problems)?.0))?
        }
        (false, Some(rollup)) if value(&stated.materialized).is_none_or(|kind| kind == Materialized::Table) => {
            stated.check(Materialized::Table, check.problems);
            if around.sources.incomplete {
                return None;
            }
            let rollup = rollup.value.read(&mut check, &around.sources.loads, &known.renamed, around.zone)?;
            reads.tables.push(rollup.grain.from.clone());
            Body::Rollup(Box::new(rollup))
        }
        (_, Some(rollup)) => {
            check.error(rollup, "a rollup is a table with no SQL of its own. Remove the .sql file or `materialized`");
            return None;
        }
        (false, None) => {
            let yaml = yaml.filter(|_| !is_unreadable)?;
            problems.error(yaml.path, 1, format!("there is no {}.sql for these settings, and no `rollup`", yaml.stem));
            return None;
        }
    };
    let mut inputs = [reads.tables.as_slice(), &check_reads.tables].concat();
    inputs.sort();
    inputs.dedup();
    let leaves_deletes_open = matches!(body, Body::Incremental(_)) && stated.deletes.is_none();
    let spec = DerivedSpec {
        table: own.table.clone(),
        file: own.path.to_owned(),
        body,
        layout: stated.layout(),
        checked_against: inputs.iter().filter(|input| !reads.tables.contains(input)).cloned().collect(),
        inputs,
        is_volatile: reads.is_volatile || check_reads.is_volatile || value(&stated.rebuild) == Some(true),
        checks,
        grants: value(&stated.grants).unwrap_or_default(),
        export: value(&stated.export),
        description,
    };
    let labels = Labels {
        tags: value(&stated.tags).unwrap_or_default(),
        is_paused: value(&stated.paused).unwrap_or(false),
        subjects: value(&stated.subject),
        ..Labels::default()
    };
    Some(Derived { spec, labels, leaves_deletes_open })
}

fn add_config(
    stated: &mut Stated,
    own: Written,
    config: serde_json::Map<String, serde_json::Value>,
    problems: &mut Problems,
) {
    if config.is_empty() {
        return;
    }
    // JSON is YAML, and on this line its mistakes are reported where the call is.
    let line = syntax::line_at(own.text, own.text.find("config").unwrap_or(0));
    let text = (1..line).map(|_| "\n").collect::<String>() + &serde_json::Value::Object(config).to_string();
    let mut check = Checker { file: own.path, problems };
    let Some(settings) = check.read::<DerivedYaml>(&text) else { return };
    let to = "the YAML beside the SQL";
    check.misplaced("description", &settings.description, to);
    check.misplaced("columns", &settings.columns, to);
    check.misplaced("checks", &settings.checks, to);
    check.misplaced("rollup", &settings.rollup, to);
    stated.add(&mut check, &settings);
}
