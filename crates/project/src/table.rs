//! One table of a source: what leaves production, and how it is loaded.

use std::collections::{BTreeMap, HashSet};

use jiff::tz::TimeZone;
use nightshift_core::csv::DEFAULT_CHUNK_ROWS;
use nightshift_core::name::{Ident, TableName};
use nightshift_core::own_columns::SNAPSHOT_ID;
use nightshift_core::spec::bad_values::{BadValues, ValuePolicy};
use nightshift_core::spec::files::{LatestBy, RemovedFiles};
use nightshift_core::spec::kind::SourceKind;
use nightshift_core::spec::load::{
    Changes, DeepCopy, Deletes, LoadSpec, MaxShrink, Mode, Reconcile, Relation, Retain, Start, Subjects, Versioning,
};
use nightshift_core::spec::source::{Engine, SourceSpec};
use nightshift_core::time::{Length, Period};
use serde::Deserialize;
use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::checks::{CheckYaml, hundredths_of_percent};
use crate::columns::{self, ColumnsYaml};
use crate::files::FileYaml;
use crate::yaml::{Checker, Entries, Names, Setting, Spanned};
use crate::{changes, subjects, tenants};

const DEFAULT_SLICE_ROWS: u64 = 1_000_000;
const DEEP_COPIES: [(&str, DeepCopy); 5] = [
    ("daily", DeepCopy::Every(Period::Day)),
    ("weekly", DeepCopy::Every(Period::Week)),
    ("monthly", DeepCopy::Every(Period::Month)),
    ("auto", DeepCopy::Auto),
    ("never", DeepCopy::Never),
];
/// Each with whether it keeps versions.
const MODES: [(&str, (Mode, bool)); 5] = [
    ("upsert", (Mode::Upsert, false)),
    ("append", (Mode::Append, false)),
    ("snapshot", (Mode::Snapshot, false)),
    ("replace", (Mode::Replace, false)),
    ("history", (Mode::Upsert, true)),
];
const DELETES: [(&str, Deletes); 3] =
    [("ignore", Deletes::Ignore), ("mark", Deletes::Mark), ("remove", Deletes::Remove)];
const RECONCILES: [(&str, Reconcile); 4] = [
    ("always", Reconcile::Always),
    ("daily", Reconcile::Every(Period::Day)),
    ("weekly", Reconcile::Every(Period::Week)),
    ("never", Reconcile::Never),
];
const BAD_VALUES: [(&str, ValuePolicy); 5] = [
    ("fail", ValuePolicy::Fail),
    ("round", ValuePolicy::Round),
    ("set_null", ValuePolicy::SetNull),
    ("skip_row", ValuePolicy::SkipRow),
    ("truncate", ValuePolicy::Truncate),
];

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TableYaml {
    pub from: Setting<String>,
    #[serde(rename = "where")]
    pub filter: Setting<String>,
    pub mode: Setting<String>,
    pub key: Setting<Names>,
    pub cursor: Setting<Names>,
    pub lookback: Setting<String>,
    pub start: Setting<String>,
    pub columns: Setting<ColumnsYaml>,
    pub deletes: Setting<String>,
    pub reconcile: Setting<String>,
    pub changes: Setting<String>,
    pub bad_values: Setting<Names>,
    pub allow_empty: Option<bool>,
    pub max_shrink: Setting<String>,
    pub distribution: Setting<String>,
    pub sort: Setting<Names>,
    pub chunk_rows: Setting<u64>,
    pub slice_rows: Setting<u64>,
    pub retain: Option<RetainYaml>,
    pub deep_copy: Setting<String>,
    pub lake: Option<bool>,
    pub schedule: Setting<String>,
    pub grants: Setting<Names>,
    pub pattern: Setting<String>,
    pub format: Setting<String>,
    pub encoding: Setting<String>,
    pub delimiter: Setting<String>,
    pub header_line: Setting<u64>,
    pub date_order: Setting<String>,
    pub decimal_mark: Setting<String>,
    pub null_values: Setting<Names>,
    pub bad_rows: Setting<String>,
    pub quote: Setting<String>,
    pub escape: Setting<String>,
    pub comment: Setting<String>,
    pub footer_lines: Setting<u64>,
    pub ragged_rows: Setting<bool>,
    pub unix_time: Setting<String>,
    pub currency: Setting<String>,
    pub sheet: Setting<String>,
    pub records: Setting<String>,
    pub latest_by: Setting<String>,
    pub removed_files: Setting<String>,
    pub max_skipped: Setting<u64>,
    pub split_bytes: Setting<u64>,
    pub trigger: Setting<String>,
    pub loaded_at: Option<bool>,
    pub untracked: Setting<Names>,
    pub description: Setting<String>,
    pub checks: Setting<Vec<Spanned<CheckYaml>>>,
    pub tags: Setting<Names>,
    pub schema_column: Setting<String>,
    pub missing_schema: Setting<String>,
    pub subject: Setting<Entries<Names>>,
    pub renamed_from: Setting<Names>,
    pub paused: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RetainYaml {
    column: Spanned<String>,
    keep: Spanned<String>,
}

pub fn load(
    check: &mut Checker,
    name: &Spanned<String>,
    table: TableName,
    source: &SourceSpec,
    zone: &TimeZone,
    own: &TableYaml,
    defaults: &TableYaml,
) -> Option<LoadSpec> {
    macro_rules! setting {
        ($key:ident) => {
            if own.$key.is_some() { &own.$key } else { &defaults.$key }
        };
    }
    macro_rules! file_yaml {
        ($($key:ident),*) => { FileYaml { $($key: setting!($key)),* } };
    }
    #[rustfmt::skip]
    let file_yaml = file_yaml!(
        from, pattern, format, encoding, delimiter, header_line, date_order, decimal_mark, null_values, bad_rows,
        quote, escape, comment, footer_lines, ragged_rows, unix_time, currency, sheet, records,
        max_skipped, split_bytes, trigger, latest_by, removed_files
    );
    let missing_schema = check.choice("missing_schema", setting!(missing_schema), &tenants::MISSING);
    let (columns, column_readings) =
        setting!(columns).as_ref().map(|yaml| columns::read(check, yaml, source.engine)).unwrap_or_default();
    let (mut kind, from) = match source.engine {
        Engine::Postgres | Engine::Mysql => {
            file_yaml.refuse(check);
            let from = match setting!(from) {
                Some(from) => relation(check, from),
                None => Some(Relation { schema: None, name: name.value.clone() }),
            };
            (SourceKind::Database, from)
        }
        Engine::Files => {
            let mut files = file_yaml.read(check, name);
            files.reading.columns = column_readings;
            let to = "a database. Each file is loaded once, and again if it is overwritten";
            check.misplaced("cursor", setting!(cursor), to);
            for (key, setting) in [
                ("where", setting!(filter)),
                ("lookback", setting!(lookback)),
                ("start", setting!(start)),
                ("deletes", setting!(deletes)),
                ("reconcile", setting!(reconcile)),
                ("changes", setting!(changes)),
            ] {
                check.misplaced(key, setting, to);
            }
            let bucket = files.bucket.as_ref().map(|bucket| format!("s3://{bucket}/")).unwrap_or_default();
            let from = Relation { schema: None, name: bucket + &files.prefix };
            (SourceKind::Files(Box::new(files)), Some(from))
        }
    };
    let is_database = source.engine.is_database();
    let has_no_key = !is_database && setting!(key).as_ref().is_none_or(|key| key.value.0.is_empty());
    let usual_mode = if has_no_key { Mode::Append } else { Mode::Upsert };
    let (mode, has_versions) = check.choice("mode", setting!(mode), &MODES).unwrap_or((usual_mode, false));
    if has_versions && !is_database {
        check.error(name, "`mode: history` applies only to a database. Load the files by `upsert`, and read them in a mart with `materialized: history`");
    } else if has_no_key && mode == Mode::Upsert {
        check.error(name, "files have no primary key. Name their unique columns in `key:`, or use `mode: append`");
    }
    // These modes read the table whole, so defaults meant for the other tables pass them by.
    let is_whole = matches!(mode, Mode::Replace | Mode::Snapshot);
    if let SourceKind::Files(files) = &mut kind {
        if has_no_key {
            check.misplaced("latest_by", &own.latest_by, "a table with a `key`");
            files.latest_by = LatestBy::Unstated;
        }
        if is_whole {
            check.misplaced("removed_files", &own.removed_files, "`mode: append` or `mode: upsert`");
            files.removed_files = RemovedFiles::Unstated;
        }
    }
    let cursor = if is_whole { &own.cursor } else { setting!(cursor) };
    let deletes = if is_whole || mode == Mode::Append { &own.deletes } else { setting!(deletes) };
    let has_cursor = cursor.as_ref().is_some_and(|cursor| !cursor.value.0.is_empty());
    let start = if has_cursor { setting!(start) } else { &own.start };
    if !has_cursor && is_database {
        check.misplaced("start", start, "a table with a `cursor`. Use `where` for any other");
    }
    let removes_by_default = deletes.is_none() && mode == Mode::Upsert && is_database && !has_versions;
    let usual_deletes = if removes_by_default { Deletes::Remove } else { Deletes::Ignore };
    let usual_reconcile = if is_whole || !is_database { Reconcile::Never } else { Reconcile::Always };
    let mut spec = LoadSpec {
        table,
        source: source.clone(),
        from: from?,
        filter: setting!(filter)
            .as_ref()
            .map(|filter| filter.value.trim().to_owned())
            .filter(|filter| !filter.is_empty()),
        mode,
        key: setting!(key).as_ref().map(|key| key.value.0.clone()),
        cursor: cursor.as_ref().map(|cursor| cursor.value.0.clone()).unwrap_or_default(),
        lookback: setting!(lookback).as_ref().and_then(|lookback| check.parse(lookback, &lookback.value)),
        start: start
            .as_ref()
            .and_then(|start| Start::parse(&start.value, zone).map_err(|why| check.error(start, why)).ok()),
        columns,
        deletes: check.choice("deletes", deletes, &DELETES).unwrap_or(usual_deletes),
        removes_by_default,
        reconcile: check.choice("reconcile", setting!(reconcile), &RECONCILES).unwrap_or(usual_reconcile),
        changes: Changes::Cursor,
        bad_values: BadValues::of(&check.choices("bad_values", setting!(bad_values), &BAD_VALUES)),
        allow_empty: setting!(allow_empty).unwrap_or(false),
        max_shrink: setting!(max_shrink)
            .as_ref()
            .map(|share| MaxShrink(hundredths_of_percent(check, share)))
            .unwrap_or_default(),
        layout: check.layout(setting!(distribution), setting!(sort)),
        chunk_rows: check.number("chunk_rows", setting!(chunk_rows), 1..=10_000_000, DEFAULT_CHUNK_ROWS),
        slice_rows: check.number("slice_rows", setting!(slice_rows), 1..=10_000_000_000, DEFAULT_SLICE_ROWS),
        kind,
        retain: None,
        deep_copy: check.choice("deep_copy", setting!(deep_copy), &DEEP_COPIES).unwrap_or_default(),
        lake: setting!(lake).unwrap_or(false),
        schedule: check.schedule(setting!(schedule)),
        grants: check.grantees(setting!(grants)),
        rollups: BTreeMap::new(),
        loaded_at: setting!(loaded_at).unwrap_or(false),
        history: None,
        tenancy: None,
        subjects: Subjects::new(),
    };
    if tenants::has_glob(&spec) {
        tenants::add(check, &mut spec, name, setting!(schema_column), missing_schema.unwrap_or_default());
    } else {
        let to = "a table whose `from` has a glob of schemas, such as \"t_*.users\"";
        check.misplaced("schema_column", &own.schema_column, to);
        check.misplaced("missing_schema", &own.missing_schema, to);
    }
    if is_database {
        changes::add(check, &mut spec, &own.changes, &defaults.changes, setting!(reconcile).is_some());
    }
    if let Some(yaml) = setting!(subject) {
        spec.subjects = subjects::of_table(check, yaml, &spec.columns);
    }
    spec.retain = setting!(retain).as_ref().and_then(|yaml| retain(check, yaml, &spec));
    if has_versions {
        let untracked = setting!(untracked).as_ref().map(|names| check.idents(names)).unwrap_or_default();
        spec.history = Some(Versioning { untracked });
        // To remove a row from a history is to end its last version.
        spec.deletes =
            if deletes.is_some() && spec.deletes == Deletes::Ignore { Deletes::Ignore } else { Deletes::Mark };
        if let Some(retain) = setting!(retain) {
            check.error(
                &retain.column,
                "`retain` would archive current versions too, so it does not go with `mode: history`",
            );
        }
    } else {
        check.misplaced("untracked", &own.untracked, "`mode: history`");
    }
    if setting!(columns).is_none() {
        check.error(
            name,
            format!("`{}` needs `columns`: either `all`, or the columns that may leave the source", name.value),
        );
    }
    if let Some(cursor) = cursor.as_ref().filter(|_| is_whole && !spec.cursor.is_empty()) {
        check.error(cursor, "`replace` and `snapshot` read the whole table, so they take no `cursor`");
    }
    if let Some(deletes) = deletes.as_ref().filter(|_| mode != Mode::Upsert && spec.deletes != Deletes::Ignore) {
        check.error(deletes, "`deletes` applies to `mode: upsert` alone");
    }
    for (role, names) in [("key", setting!(key)), ("cursor", cursor)] {
        if let Some(names) = names {
            check_listed(check, role, names, &spec);
        }
    }
    Some(spec)
}

fn retain(check: &mut Checker, yaml: &RetainYaml, spec: &LoadSpec) -> Option<Retain> {
    let listed = spec.columns.listed.iter().find(|column| column.from == yaml.column.value);
    let column: Ident = check.parse(&yaml.column, listed.map_or(&yaml.column.value, |column| column.name.as_str()))?;
    let is_loaded = (spec.columns.keep_others && spec.columns.unread(&column, &yaml.column.value).is_none())
        || spec.columns.listed.iter().any(|listed| listed.name == column)
        || (spec.mode == Mode::Snapshot && column.as_str() == SNAPSHOT_ID);
    if !is_loaded {
        check.error(
            &yaml.column,
            format!("`retain` names `{column}`, which is not among the `columns` of `{}`", spec.table.name),
        );
    }
    let keep: Length = check.parse(&yaml.keep, &yaml.keep.value)?;
    if keep.has_minutes() {
        check.error(&yaml.keep, "`m` is minutes, which would archive nearly every row. Write months as `mo`");
    }
    Some(Retain { column, keep })
}

fn check_listed(check: &mut Checker, role: &str, names: &Spanned<Names>, spec: &LoadSpec) {
    let listed = &spec.columns.listed;
    let (own, from): (HashSet<_>, HashSet<_>) =
        listed.iter().map(|column| (column.name.as_str(), column.from.as_str())).unzip();
    let mut earlier = HashSet::new();
    for name in &names.value.0 {
        let is_listed = own.contains(name.to_lowercase().as_str()) || from.contains(name.as_str());
        let is_unread = spec.columns.unread_at_source(name).is_some();
        if !is_listed && (is_unread || (!spec.columns.keep_others && !listed.is_empty())) {
            check.error(
                names,
                format!(
                    "{role} column `{name}` is not among the `columns` of `{}`. Add `{name}: keep`",
                    spec.table.name
                ),
            );
        }
        if !earlier.insert(name.to_ascii_lowercase()) {
            check.error(names, format!("`{role}` names `{name}` twice"));
        }
    }
}

/// Reads `table` or `schema.table`. A part that holds a dot goes in double quotes.
fn relation(check: &mut Checker, from: &Spanned<String>) -> Option<Relation> {
    let text = from.value.trim();
    let parts: Option<Vec<String>> = if text.contains(['"', '`']) {
        let tokens = Tokenizer::new(&GenericDialect, text).tokenize().unwrap_or_default();
        let word = |part: &[Token]| if let [Token::Word(word)] = part { Some(word.value.clone()) } else { None };
        tokens.split(|token| *token == Token::Period).map(word).collect()
    } else {
        text.split('.').map(|part| (!part.is_empty()).then(|| part.to_owned())).collect()
    };
    match parts.as_deref() {
        Some([name]) => Some(Relation { schema: None, name: name.clone() }),
        Some([schema, name]) => Some(Relation { schema: Some(schema.clone()), name: name.clone() }),
        _ => {
            check.error(from, "`from` is `table` or `schema.table`. Put a part that holds a dot in double quotes");
            None
        }
    }
}
