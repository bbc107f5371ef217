//! A mart's `rollup:`.

use std::collections::BTreeMap;

use nightshift_core::name::{Ident, did_you_mean};
use nightshift_core::spec::load::{LoadSpec, Mode};
use nightshift_core::spec::rollup::{Aggregate, Grain, IS_FINAL, Measure, PERIOD, RollupSpec};
use nightshift_core::time::Period;
use serde::Deserialize;

use crate::yaml::{Checker, Entries, Names, Setting, Spanned};

/// Redshift's limit for a table.
const MAX_COLUMNS: usize = 1600;
const AGGREGATES: [(&str, Aggregate); 5] = [
    ("count", Aggregate::Count),
    ("sum", Aggregate::Sum),
    ("min", Aggregate::Min),
    ("max", Aggregate::Max),
    ("avg", Aggregate::Avg),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RollupYaml {
    from: Spanned<String>,
    time: Spanned<String>,
    every: Spanned<String>,
    by: Setting<Names>,
    measures: Spanned<Entries<String>>,
    final_after: Setting<String>,
}

impl RollupYaml {
    pub fn read(
        &self,
        check: &mut Checker,
        loads: &[LoadSpec],
        renamed: &BTreeMap<String, Ident>,
        zone: &str,
    ) -> Option<RollupSpec> {
        let by = self.by.as_ref().map(|names| check.idents(names)).unwrap_or_default();
        let measures: Vec<_> =
            self.measures.value.0.iter().filter_map(|(name, formula)| measure(check, name, formula)).collect();
        if self.measures.value.0.is_empty() {
            check.error(&self.measures, "a rollup has at least one measure, such as `{visits: count}`");
        }
        let names: Vec<_> = by.iter().chain(measures.iter().map(|measure| &measure.name)).collect();
        if names.len() > MAX_COLUMNS {
            check.error(&self.measures, format!("a rollup has at most {MAX_COLUMNS} columns"));
            return None;
        }
        for (position, name) in names.iter().enumerate() {
            if [PERIOD, IS_FINAL].contains(&name.as_str()) || name.as_str().starts_with('_') && position >= by.len() {
                check.error(&self.measures, format!("a rollup keeps the name `{name}` for a column of its own"));
            } else if names[..position].contains(name) {
                check.error(&self.measures, format!("two columns of the rollup would be named `{name}`"));
            }
        }
        let periods = [Period::Hour, Period::Day, Period::Week, Period::Month].map(|period| (period.name(), period));
        let every = check.choice("every", &Some(self.every.clone()), &periods);
        let final_after = self.final_after.as_ref().and_then(|length| check.parse(length, &length.value));
        let time: Ident = check.parse(&self.time, &self.time.value)?;
        let source = self.source(check, loads, renamed, &time)?;
        let spec = RollupSpec {
            grain: Grain {
                from: source.table.clone(),
                time,
                every: every?,
                by,
                zone: zone.to_owned(),
                source_zone: source.source.timezone.clone(),
            },
            measures,
            final_after,
        };
        let listed = || source.columns.listed.iter().map(|column| &column.name);
        let needs_listing =
            |name: &&Ident| !source.columns.keep_others || source.columns.unread(name, name.as_str()).is_some();
        for name in spec.columns_read().iter().filter(needs_listing) {
            if !listed().any(|column| column == name) && !name.as_str().starts_with('_') {
                let hint = did_you_mean(name.as_str(), listed());
                check.error(&self.from, format!("`{name}` is not among the `columns` of {}.{hint}", source.table));
            }
        }
        Some(spec)
    }

    fn source<'a>(
        &self,
        check: &mut Checker,
        loads: &'a [LoadSpec],
        renamed: &BTreeMap<String, Ident>,
        time: &Ident,
    ) -> Option<&'a LoadSpec> {
        let from = self.from.value.trim();
        let bare = from.split_once('.').filter(|_| renamed.contains_key(&from.to_lowercase())).map(|(_, name)| name);
        let is_meant = |spec: &&LoadSpec| match bare {
            Some(name) => spec.table.answers_to(name) && renamed[&from.to_lowercase()] == spec.table.schema,
            None => spec.table.answers_to(from),
        };
        let Some(source) = loads.iter().find(is_meant) else {
            let hint = did_you_mean(from, loads.iter().map(|spec| &spec.table));
            check.error(
                &self.from,
                format!("a rollup reads a table that is loaded from a source, and `{from}` is none.{hint}"),
            );
            return None;
        };
        if source.mode == Mode::Snapshot {
            check.error(
                &self.from,
                "a rollup would count a snapshot table's rows once for each night. Write a mart in SQL",
            );
        }
        if source.history.is_some() {
            check.error(&self.from, "a rollup would count each version of a history's rows. Write a mart in SQL");
        }
        if let Some(retain) = source.retain.as_ref().filter(|retain| retain.column != *time) {
            let why = "or nothing would tell which periods retention has cut into";
            check.error(
                &self.time,
                format!("`time` must be `{}`, which {} is retained by, {why}", retain.column, source.table),
            );
        }
        Some(source)
    }
}

/// Reads `count`, `count(*)` or `sum(column)`.
fn measure(check: &mut Checker, name: &Spanned<String>, formula: &str) -> Option<Measure> {
    let call = formula.trim().strip_suffix(')').and_then(|rest| rest.split_once('('));
    let (function, argument) =
        call.map_or((formula.trim(), "*"), |(function, argument)| (function.trim(), argument.trim()));
    let aggregate = AGGREGATES.iter().find(|(word, _)| word.eq_ignore_ascii_case(function)).map(|(_, found)| *found);
    let is_column = argument.starts_with('"') || !argument.contains([' ', '(', '*', '+', '/']);
    let column = match (aggregate, argument) {
        (Some(Aggregate::Count), "*") => None,
        (Some(_), _) if is_column => Some(check.parse(name, argument.trim_matches('"'))?),
        _ => {
            let forms = "count, count(column), sum(column), min(column), max(column) or avg(column)";
            check.error(name, format!("`{formula}` is not a measure. Write {forms}"));
            return None;
        }
    };
    Some(Measure { name: check.parse(name, &name.value)?, aggregate: aggregate?, column })
}
