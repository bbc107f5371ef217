//! Every digest that outlives a release: names of ledgers and journals, and what says "unchanged".
//!
//! Another value would orphan a ledger or read a table again. So each input is spelt out here, and
//! does not follow the shape of a type. Tests pin them all to the values that release 1 stored.

use std::hash::Hasher;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use siphasher::sip::SipHasher13;

use crate::name::{Ident, TableName};
use crate::spec::checks::{Check, SourceChecks};
use crate::spec::columns::{ColumnSpec, Columns, Unread};
use crate::spec::derived::{Body, DerivedSpec, Export, History, Incremental, Lookup};
use crate::spec::description::Description;
use crate::spec::files::{ColumnReading, LatestBy, Reading, RemovedFiles};
use crate::spec::grantee::Grantee;
use crate::spec::kind::SourceKind;
use crate::spec::layout::Layout;
use crate::spec::load::{Deletes, LoadSpec, Relation, Retain};
use crate::spec::rollup::{Grain, Measure, RollupSpec};
use crate::stored::fingerprint;
use crate::types::ColumnType;

pub fn of_journal(source: &TableName, columns: &[(Ident, ColumnType)]) -> String {
    fingerprint(&json!([source, columns]))[..8].to_owned()
}

/// Which rows a table mirrors.
pub fn of_origin(spec: &LoadSpec) -> String {
    let Relation { schema, name } = &spec.from;
    let filter = match &spec.kind {
        SourceKind::Database => &spec.filter,
        SourceKind::Files(files) => &files.pattern,
    };
    fingerprint(&json!([spec.source.name, spec.source.engine, {"schema": schema, "name": name}, filter]))
}

/// The settings that decide what a batch holds. Tuning may change under an open batch.
pub fn of_load(spec: &LoadSpec) -> String {
    let Columns { listed, keep_others, unread } = &spec.columns;
    let column = |ColumnSpec { name, from, column_type, policy, encoding: _ }: &ColumnSpec| json!({"name": name, "from": from, "column_type": column_type, "policy": policy});
    let columns = json!({"listed": listed.iter().map(column).collect::<Value>(), "keep_others": keep_others});
    // A project that does not state it keeps its digest, and so a night that failed under release 1 goes on.
    let deletes = if spec.removes_by_default { Deletes::Ignore } else { spec.deletes };
    let contents = json!([spec.key, spec.cursor, columns, spec.mode, deletes, spec.bad_values]);
    let of_kind = match &spec.kind {
        SourceKind::Database => Value::Null,
        SourceKind::Files(files) => json!([reading(&files.reading), files.max_skipped]),
    };
    let mut inputs = vec![json!(of_origin(spec)), contents, json!(spec.source.timezone), layout(&spec.layout), of_kind];
    // What release 1 lacked counts only where it is used.
    let unread = unread.iter().map(|Unread { name, from, is_dropped }| json!(["unread", name, from, is_dropped]));
    let encodings =
        listed.iter().filter_map(|column| Some(json!(["encoding", column.name, column.encoding.as_ref()?])));
    inputs.extend(unread.chain(encodings).chain(spec.start.map(|start| json!(["start", start]))));
    let choosing = spec.kind.files().map(|files| (&files.latest_by, files.removed_files));
    let choosing = choosing.filter(|stated| *stated != (&LatestBy::Unstated, RemovedFiles::Unstated));
    inputs.extend(choosing.map(|stated| json!(["files", stated])));
    inputs.extend(spec.loaded_at.then(|| json!("loaded_at")));
    inputs.extend(spec.history.iter().map(|history| json!(["history", history.untracked])));
    inputs.extend(spec.tenancy.iter().map(|tenancy| json!(["tenants", tenancy.column])));
    inputs.extend(spec.subjects.iter().map(|subject| json!(["subject", subject])));
    fingerprint(&inputs)
}

pub fn of_upkeep(spec: &LoadSpec) -> String {
    let retain = spec.retain.as_ref().map(|Retain { column, keep }| json!({"column": column, "keep": keep}));
    fingerprint(&json!([of_load(spec), retain, spec.deep_copy, spec.grants]))
}

pub fn of_grants(grants: &[Grantee]) -> String {
    fingerprint(&grants)
}

/// A model or a mart, with the definitions of the views that it reads.
pub fn of_definition(spec: &DerivedSpec, views: &[&String]) -> String {
    #[rustfmt::skip]
    let DerivedSpec {
        table, file, body: stated, layout: storage, inputs, is_volatile, checks, grants,
        export: _, checked_against: _, description: _,
    } = spec;
    let mut own = json!({
        "table": table, "file": file, "body": body(stated), "layout": layout(storage), "inputs": inputs,
        "is_volatile": is_volatile, "checks": checks.iter().map(check).collect::<Value>(), "grants": grants,
        "export": null,
    });
    if let Body::Incremental(incremental) = stated {
        own["keeps_rows"] = incremental.keeps_rows.into();
    }
    fingerprint(&json!([own, views]))
}

/// The part of a definition that decides the rows and how they are stored, with that of the views that they come from.
pub fn of_rows(spec: &DerivedSpec, views: &[&String]) -> String {
    fingerprint(&json!([body(&spec.body), layout(&spec.layout), views]))
}

/// The definition of some rows, with the epochs of the tables that they come from.
pub fn of_epoch(definition: &str, epochs: &[String]) -> String {
    fingerprint(&json!([definition, epochs]))
}

pub fn of_description(description: &Description) -> Option<String> {
    (!description.is_empty()).then(|| fingerprint(&json!([description.table, description.columns])))
}

pub fn of_source_checks(SourceChecks { description, checks, .. }: &SourceChecks) -> String {
    fingerprint(&json!([of_description(description), checks.iter().map(check).collect::<Value>()]))
}

fn check(Check { rule, name, warns, filter }: &Check) -> Value {
    let mut inputs = json!({"rule": rule, "name": name, "warns": warns});
    if let Some(filter) = filter {
        inputs["where"] = json!(filter);
    }
    inputs
}

fn body(body: &Body) -> Value {
    match body {
        Body::View(query) => json!({"view": query}),
        Body::Table(query) => json!({"table": query}),
        Body::Rollup(spec) => json!({"rollup": rollup(spec)}),
        Body::Incremental(incremental) => {
            let Incremental { whole, increment, key, keeps_rows: _ } = incremental.as_ref();
            json!({"incremental": [whole, increment, key]})
        }
        Body::History(history) => {
            let History { select, key, tracking, keeps_rows } = history.as_ref();
            json!({"history": [select, key, tracking, keeps_rows]})
        }
        Body::Lookup(lookup) => {
            let Lookup { text, reading: spec, types } = lookup.as_ref();
            json!({"lookup": [text, spec.kind.files().map(|files| reading(&files.reading)), types]})
        }
    }
}

/// All that calls for a rollup to be made anew.
pub fn of_rollup(spec: &RollupSpec, storage: &Layout, grants: &[Grantee]) -> String {
    fingerprint(&json!([rollup(spec), layout(storage), grants]))
}

/// A definition, with the versions of the tables that its rows come from.
pub fn of_build(definition: &str, versions: &[Option<u64>]) -> String {
    fingerprint(&json!([definition, versions]))
}

/// A definition, with the fingerprints of its inputs in one run.
pub fn of_derive_task(definition: &str, inputs: &[&String]) -> String {
    fingerprint(&json!([definition, inputs]))
}

/// `of` is the table's version, or its task's fingerprint.
pub fn of_export(of: impl Into<Value>, Export { format, lake }: Export) -> String {
    fingerprint(&json!([of.into(), {"format": format, "lake": lake}]))
}

/// Tells one key for `hash` from another. The key is random, so this gives nothing of it away.
pub fn of_hash_key(key: &[u8]) -> String {
    fingerprint(&json!(["hash key", hex::encode(key)]))[..16].to_owned()
}

/// Goes into the checksums of sanitised values. Unlike the digest above, it is never stored.
pub fn checksum_salt(key: &[u8]) -> String {
    fingerprint(&json!(["checksum salt", hex::encode(key)]))
}

/// What logged keys are encrypted with.
pub fn seal_key(key: &[u8]) -> [u8; 32] {
    Sha256::digest(json!(["logged keys", hex::encode(key)]).to_string()).into()
}

/// A row's part in the digest by which an unchanged batch is known.
#[inline]
pub fn of_line(line: &[u8]) -> u64 {
    let mut hasher = SipHasher13::new();
    write_bytes(&mut hasher, line);
    hasher.finish()
}

/// The same for its key, one column after another from 0.
#[inline]
pub fn of_key_part(so_far: u64, value: Option<&[u8]>) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write_u64(so_far);
    hasher.write_u64(value.is_some().into());
    value.iter().for_each(|value| write_bytes(&mut hasher, value));
    hasher.finish()
}

#[inline]
fn write_bytes(hasher: &mut SipHasher13, bytes: &[u8]) {
    hasher.write_u64(bytes.len() as u64);
    hasher.write(bytes);
}

fn layout(Layout { distribution, sort }: &Layout) -> Value {
    json!({"distribution": distribution, "sort": sort})
}

fn reading(reading: &Reading) -> Value {
    #[rustfmt::skip]
    let Reading {
        format, encoding, delimiter, header_line, date_order, decimal_mark, null_values, bad_rows,
        quote, escape, comment, footer_lines, ragged_rows, unix_time, currency, sheet, records, columns,
    } = reading;
    let mut inputs = json!({
        "format": format, "encoding": encoding, "delimiter": delimiter, "header_line": header_line,
        "date_order": date_order, "decimal_mark": decimal_mark, "null_values": null_values, "bad_rows": bad_rows,
    });
    // What release 1 lacked counts only where it is used.
    let later =
        json!([quote, escape, comment, footer_lines, ragged_rows.then_some(true), unix_time, currency, sheet, records]);
    let columns: Vec<_> = columns
        .iter()
        .map(|(name, ColumnReading { optional, unix_time })| json!([name, optional, unix_time]))
        .collect();
    if !columns.is_empty() || later.as_array().into_iter().flatten().any(|setting| !setting.is_null()) {
        inputs["later"] = json!([later, columns]);
    }
    inputs
}

fn rollup(RollupSpec { grain, measures, final_after }: &RollupSpec) -> Value {
    let Grain { from, time, every, by, zone, source_zone } = grain;
    let measure =
        |Measure { name, aggregate, column }: &Measure| json!({"name": name, "aggregate": aggregate, "column": column});
    json!({
        "grain": {"from": from, "time": time, "every": every, "by": by, "zone": zone, "source_zone": source_zone},
        "measures": measures.iter().map(measure).collect::<Value>(),
        "final_after": final_after,
    })
}
