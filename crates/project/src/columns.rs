//! A table's `columns:`, which says what leaves the source.

use std::collections::{BTreeMap, HashSet};

use nightshift_core::name::{Ident, did_you_mean, listed};
use nightshift_core::spec::columns::{ColumnSpec, Columns, Policy, Unread};
use nightshift_core::spec::files::ColumnReading;
use nightshift_core::spec::source::Engine;
use nightshift_core::types::ColumnType;
use serde::Deserialize;

use crate::files::UNIX_TIMES;
use crate::yaml::{Checker, Entries, Setting, Spanned, WordOr};

const OTHERS: &str = "*";

pub type ColumnsYaml = WordOr<Entries<WordOr<ColumnYaml>>>;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ColumnYaml {
    from: Option<String>,
    #[serde(rename = "type")]
    column_type: Setting<String>,
    policy: Setting<String>,
    encoding: Setting<String>,
    optional: Setting<bool>,
    unix_time: Setting<String>,
    description: Setting<String>,
}

#[derive(Clone, Copy)]
enum Treatment {
    Read(Policy),
    Drop,
    Retire,
}

enum Entry {
    Read(ColumnSpec),
    Unread(Unread),
}

fn treatments() -> Vec<(&'static str, Treatment)> {
    let read = Policy::ALL.map(|policy| (policy.name(), Treatment::Read(policy)));
    read.into_iter().chain([("drop", Treatment::Drop), ("retired", Treatment::Retire)]).collect()
}

pub fn descriptions(yaml: &Setting<ColumnsYaml>) -> impl Iterator<Item = (&Spanned<String>, &Setting<String>)> {
    let entries =
        yaml.iter().filter_map(|yaml| if let WordOr::Long(entries) = &yaml.value { Some(&entries.0) } else { None });
    entries
        .flatten()
        .filter_map(|(name, form)| if let WordOr::Long(long) = form { Some((name, &long.description)) } else { None })
}

/// Also gives the settings that columns of files have of their own.
pub fn read(
    check: &mut Checker,
    yaml: &Spanned<ColumnsYaml>,
    engine: Engine,
) -> (Columns, BTreeMap<Ident, ColumnReading>) {
    let (mut columns, mut readings, mut taken) = (Columns::default(), BTreeMap::new(), HashSet::new());
    match &yaml.value {
        WordOr::Word(word) if word.eq_ignore_ascii_case("all") => columns.keep_others = true,
        WordOr::Long(entries) if !entries.0.is_empty() => {
            for (name, form) in &entries.0 {
                if name.value == OTHERS {
                    columns.keep_others = true;
                    if !matches!(form, WordOr::Word(word) if word.eq_ignore_ascii_case("keep")) {
                        check.error(name, "\"*\" stands for the columns that are not listed, and can only be `keep`");
                    }
                } else if let Some(entry) = entry(check, name, form, engine) {
                    let (own, from) = match &entry {
                        Entry::Read(ColumnSpec { name, from, .. }) | Entry::Unread(Unread { name, from, .. }) => {
                            (name, from)
                        }
                    };
                    if !taken.insert(own.to_string()) {
                        check.error(name, format!("two columns are named `{own}`, as warehouse names are lower case. Rename one: `new_name: {{from: {from:?}}}`"));
                    }
                    match entry {
                        Entry::Read(column) => {
                            if let WordOr::Long(long) = form {
                                readings.extend(
                                    reading(check, long, &column, engine).map(|own| (column.name.clone(), own)),
                                );
                            }
                            columns.listed.push(column);
                        }
                        Entry::Unread(column) => columns.unread.push(column),
                    }
                }
            }
        }
        _ => check.error(yaml, "`columns` is `all`, or a mapping such as `{id: keep, email: hash}`"),
    }
    if columns.listed.is_empty() && !columns.keep_others && !columns.unread.is_empty() {
        check.error(yaml, "no column is read. List those that are, or add `\"*\": keep` for all others");
    }
    (columns, readings)
}

fn reading(check: &mut Checker, yaml: &ColumnYaml, column: &ColumnSpec, engine: Engine) -> Option<ColumnReading> {
    let reading = ColumnReading {
        optional: yaml.optional.as_ref().is_some_and(|setting| setting.value),
        unix_time: check.choice("unix_time", &yaml.unix_time, &UNIX_TIMES),
    };
    if engine.is_database() {
        check.misplaced("optional", &yaml.optional, "a source of `type: files`");
        check.misplaced("unix_time", &yaml.unix_time, "a source of `type: files`");
    } else if !column.column_type.is_some_and(ColumnType::is_time) {
        check.misplaced("unix_time", &yaml.unix_time, "a column whose `type` is timestamptz, timestamp or date");
    }
    (reading != ColumnReading::default()).then_some(reading)
}

fn entry(check: &mut Checker, name: &Spanned<String>, form: &WordOr<ColumnYaml>, engine: Engine) -> Option<Entry> {
    let (treatments, keep) = (treatments(), Treatment::Read(Policy::Keep));
    let (from, column_type, treatment, encoding) = match form {
        WordOr::Word(word) => {
            match (treatments.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)), word.parse::<ColumnType>()) {
                (Some((_, treatment)), _) => (None, None, *treatment, None),
                (None, Ok(column_type)) => (None, Some(column_type), keep, None),
                (None, Err(_)) => {
                    let known = || treatments.iter().map(|(known, _)| known);
                    let (known, hint) = (listed(known()), did_you_mean(word, known()));
                    check.error(
                        name,
                        format!("`{word}` is neither a policy ({known}) nor a type such as varchar(40).{hint}"),
                    );
                    return None;
                }
            }
        }
        WordOr::Long(long) => {
            if !engine.is_database() {
                check.misplaced("encoding", &long.encoding, "a database's column. For files, set it on the table");
            }
            (
                long.from.clone(),
                long.column_type.as_ref().and_then(|setting| check.parse(setting, &setting.value)),
                check.choice("policy", &long.policy, &treatments).unwrap_or(keep),
                long.encoding.as_ref().and_then(|setting| crate::files::encoding(check, setting)),
            )
        }
    };
    let (own, from): (Ident, _) = (check.parse(name, &name.value)?, from.unwrap_or_else(|| name.value.clone()));
    let Treatment::Read(policy) = treatment else {
        return Some(Entry::Unread(Unread { name: own, from, is_dropped: matches!(treatment, Treatment::Drop) }));
    };
    if let (Some(given), Some(needed)) = (column_type, policy.output_type())
        && !given.holds(needed)
    {
        check.error(name, format!("`{}` needs at least {needed}, not {given}", policy.name()));
    }
    Some(Entry::Read(ColumnSpec { name: own, from, column_type, policy, encoding }))
}
