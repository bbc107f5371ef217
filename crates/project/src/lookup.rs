//! `lookups/`: small tables that are kept with the project, as CSV.

use nightshift_core::spec::derived::{Body, DerivedSpec, Lookup};
use nightshift_core::spec::layout::{Distribution, Layout};
use serde::Deserialize;

use crate::checks::{self, CheckYaml};
use crate::description;
use crate::folder::File;
use crate::known::{Known, Reads, Written};
use crate::problem::Problems;
use crate::source;
use crate::table::TableYaml;
use crate::yaml::{Checker, Entries, Names, Setting, Spanned, WordOr};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct LookupYaml {
    description: Setting<String>,
    columns: Option<Entries<WordOr<ColumnYaml>>>,
    checks: Option<Vec<Spanned<CheckYaml>>>,
    grants: Setting<Names>,
    tags: Setting<Names>,
    delimiter: Setting<String>,
    header_line: Setting<u64>,
    date_order: Setting<String>,
    decimal_mark: Setting<String>,
    null_values: Setting<Names>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ColumnYaml {
    #[serde(rename = "type")]
    column_type: Option<String>,
    description: Setting<String>,
}

/// With its tags. `csv` has the file's text.
pub fn read(
    csv: Written,
    yaml: Option<File>,
    known: &Known,
    problems: &mut Problems,
) -> Option<(DerivedSpec, Vec<String>)> {
    let mut check = Checker { file: yaml.map_or(csv.path, |file| file.path), problems };
    let yaml: LookupYaml = yaml.map_or(Some(None), |file| check.read(file.text))?.unwrap_or_default();
    let (columns, mut types) = (yaml.columns.unwrap_or_default().0, Vec::new());
    for (name, form) in &columns {
        let stated = match form {
            WordOr::Word(word) => Some(word),
            WordOr::Long(long) => long.column_type.as_ref(),
        };
        types.extend(stated.and_then(|stated| check.parse(name, &name.value).zip(check.parse(name, stated))));
    }
    let described = columns
        .iter()
        .filter_map(|(name, form)| if let WordOr::Long(long) = form { Some((name, &long.description)) } else { None });
    let LookupYaml { delimiter, header_line, date_order, decimal_mark, null_values, .. } = yaml;
    let reading = TableYaml { delimiter, header_line, date_order, decimal_mark, null_values, ..TableYaml::default() };
    let reading = source::of_lookup(&mut check, csv.table, &reading)?;
    let mut reads = Reads::default();
    let checks = checks::read(&mut check, known, csv, yaml.checks.as_deref().unwrap_or_default(), &mut reads);
    reads.tables.sort();
    reads.tables.dedup();
    let spec = DerivedSpec {
        table: csv.table.clone(),
        file: csv.path.to_owned(),
        body: Body::Lookup(Box::new(Lookup { text: csv.text.to_owned(), reading, types })),
        layout: Layout { distribution: Some(Distribution::All), sort: None },
        checked_against: reads.tables.clone(),
        inputs: reads.tables,
        is_volatile: reads.is_volatile,
        checks,
        grants: check.grantees(&yaml.grants),
        export: None,
        description: description::read(&mut check, &yaml.description, described),
    };
    Some((spec, description::tags(&mut check, &yaml.tags)))
}
