//! A table's `checks:`.

use nightshift_core::name::Ident;
use nightshift_core::spec::checks::{Check, Rule};
use nightshift_core::spec::query::{Fragment, Query};
use serde::Deserialize;

use crate::known::{Known, Reads, Role, Written};
use crate::yaml::{Checker, Entries, Names, Setting, Spanned, line};

const MAX_CHECKS: usize = 200;
/// Makes a SELECT of a condition.
const BEFORE_FILTER: &str = "SELECT 1 WHERE ";

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CheckYaml {
    unique: Setting<Names>,
    not_null: Setting<Names>,
    accepted_values: Setting<Entries<Vec<String>>>,
    relationships: Setting<Entries<String>>,
    fresh: Setting<Entries<String>>,
    min_rows: Setting<u64>,
    pub max_shrink: Setting<String>,
    sql: Setting<String>,
    #[serde(rename = "where")]
    filter: Setting<String>,
    name: Option<String>,
    #[serde(default)]
    warn: bool,
}

/// `of` says which table they are of. Adds what they read to `reads`.
pub fn read(
    check: &mut Checker,
    known: &Known,
    of: Written,
    yaml: &[Spanned<CheckYaml>],
    reads: &mut Reads,
) -> Vec<Check> {
    let mut checks = Vec::new();
    for entry in yaml {
        let CheckYaml {
            unique,
            not_null,
            accepted_values,
            relationships,
            fresh,
            min_rows,
            max_shrink,
            sql,
            filter,
            name,
            warn,
        } = &entry.value;
        let mut rules = Vec::new();
        rules.extend(unique.as_ref().map(|names| Rule::Unique(columns(check, names))));
        rules.extend(not_null.as_ref().map(|names| Rule::NotNull(columns(check, names))));
        for (column, values) in accepted_values.iter().flat_map(|setting| &setting.value.0) {
            if values.is_empty() {
                check.error(column, "`accepted_values` lists at least one value, as in `{status: [open, paid]}`");
            }
            rules.extend(check.parse(column, &column.value).map(|column| Rule::AcceptedValues(column, values.clone())));
        }
        for (column, parent) in relationships.iter().flat_map(|setting| &setting.value.0) {
            let form = || format!("`{parent}` is not a column with its table and schema, such as mart.users.id");
            let rule = parent.rsplit_once('.').filter(|(table, _)| table.contains('.')).ok_or_else(form).and_then(
                |(table, key)| {
                    let parent = known.table(table, of.table, reads)?;
                    Ok(Rule::Relationship { column: column.value.parse()?, parent, parent_column: key.parse()? })
                },
            );
            rules.extend(rule.map_err(|why| check.error(column, why)));
        }
        for (column, within) in fresh.iter().flat_map(|setting| &setting.value.0) {
            let parsed = check.parse(column, &column.value).zip(check.parse(column, within));
            rules.extend(parsed.map(|(column, within)| Rule::Fresh(column, within)));
        }
        rules.extend(min_rows.as_ref().map(|rows| Rule::MinRows(rows.value)));
        rules.extend(max_shrink.as_ref().map(|share| Rule::MaxShrink(hundredths_of_percent(check, share))));
        if sql.is_some() || max_shrink.is_some() {
            check.misplaced("where", filter, "checks other than `sql` and `max_shrink`");
        }
        let is_stated =
            sql.is_some() || [relationships, fresh].into_iter().flatten().any(|setting| !setting.value.0.is_empty());
        if rules.is_empty() && !is_stated {
            let kinds = "unique, not_null, accepted_values, relationships, fresh, min_rows, max_shrink and sql";
            check.error(entry, format!("a check is one of {kinds}"));
        }
        let mut query = |lead: &str, setting: &Setting<String>| {
            let setting = setting.as_ref()?;
            let written = Written {
                text: &format!("{lead}{}", setting.value),
                path: check.file,
                line: Some(line(setting)),
                ..of
            };
            Some(known.read(written, Role::Check, reads, check.problems)?.0)
        };
        rules.extend(query("", sql).map(Rule::Sql));
        let filter = query(BEFORE_FILTER, filter).map(condition);
        checks.extend(rules.into_iter().map(|rule| Check {
            rule,
            name: name.clone(),
            warns: *warn,
            filter: filter.clone(),
        }));
        if checks.len() > MAX_CHECKS {
            check.error(entry, format!("a table has at most {MAX_CHECKS} checks"));
            break;
        }
    }
    checks
}

fn condition(mut select: Query) -> Query {
    if let Some(Fragment::Text(first)) = select.0.first_mut() {
        *first = first.trim_start_matches(BEFORE_FILTER.trim_end()).trim_start().to_owned();
    }
    select
}

fn columns(check: &mut Checker, names: &Spanned<Names>) -> Vec<Ident> {
    if names.value.0.is_empty() {
        check.error(names, "a check names at least one column");
    }
    check.idents(names)
}

/// A bare number could be a share or a count of rows, so the sign is required.
pub fn hundredths_of_percent(check: &mut Checker, setting: &Spanned<String>) -> u64 {
    let number = setting.value.trim().strip_suffix('%').map(str::trim).unwrap_or_default();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let hundredths =
        format!("{whole}{fraction:0<2}").parse().ok().filter(|_| !number.is_empty() && fraction.len() <= 2);
    hundredths.filter(|share| *share <= 10_000).unwrap_or_else(|| {
        check.error(setting, "`max_shrink` is a share from 0% to 100%, with its sign, such as 20%");
        0
    })
}
