//! What each setting's change means for the rows that are loaded: nothing, read again, or refused.
//!
//! Both sides are taken apart without a wildcard, so a new setting does not build until it has an answer here.

use serde::{Deserialize, Serialize};

use super::loaded::{Loaded, LoadedColumn};
use super::shape::Shape;
use crate::name::{Ident, listed};
use crate::spec::bad_values::BadValues;
use crate::spec::columns::Policy;
use crate::spec::files::{BadRows, FileSpec, LatestBy, Reading};
use crate::spec::kind::SourceKind;
use crate::spec::load::{LoadSpec, Mode, Relation};
use crate::spec::source::{Engine, SourceSpec};
use crate::sql::sanitise;
use crate::stored::fingerprint;
use crate::types::ColumnType;

/// The settings that rows were read under, beside those that [`Loaded`] has itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadSettings {
    pub source: String,
    pub engine: Engine,
    /// As the project names it, and as the source does.
    pub from: Relation,
    pub found: Relation,
    /// A digest of `where` or `pattern`.
    pub filter: String,
    pub cursor: Vec<Ident>,
    /// Whether columns that are not listed are read too.
    pub keeps_others: bool,
    pub bad_values: BadValues,
    pub timezone: Option<String>,
    pub reading: Option<Reading>,
    /// A digest of the key that columns are hashed with.
    pub hash_key: Option<String>,
    #[serde(default)]
    pub latest_by: LatestBy,
    /// Whether a file's rows go when it does.
    #[serde(default)]
    pub removes_files: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    /// Rows may be missing or out of date.
    ReadAgain,
    /// The stored values of this column are missing or out of date.
    Refill(Ident),
    /// The stored values of this column have to be put under its new policy, which takes a reload. With the reason.
    Sanitise(Ident, String),
    /// Old rows and new ones cannot stand in one table.
    Refuse(String, Break),
}

/// What no longer compares between old rows and new.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Break {
    Origin,
    Key,
    Columns(Vec<Ident>),
}

impl ReadSettings {
    pub fn of(spec: &LoadSpec, shape: &Shape, hash_key: Option<String>) -> Self {
        let LoadSpec {
            source,
            from,
            filter,
            bad_values,
            kind,
            // Compared as the source resolves them.
            mode: _,
            key: _,
            cursor: _,
            columns: _,
            deletes: _,
            history: _,
            // Each tenant's position says what it is owed.
            tenancy: _,
            // The digest of the load has the table compared anew.
            subjects: _,
            // The commit that adds the column fills it.
            loaded_at: _,
            // Compared with the table's coverage.
            start: _,
            // Compared with what has been archived.
            retain: _,
            // These change no stored row.
            table: _,
            lookback: _,
            removes_by_default: _,
            reconcile: _,
            changes: _,
            allow_empty: _,
            max_shrink: _,
            layout: _,
            chunk_rows: _,
            slice_rows: _,
            deep_copy: _,
            lake: _,
            schedule: _,
            grants: _,
            rollups: _,
        } = spec;
        let SourceSpec { name, engine, timezone, secret: _, max_connections: _, connection: _, window: _ } = source;
        let (filter, reading, latest_by) = match kind {
            SourceKind::Database => (filter, None, LatestBy::Unstated),
            SourceKind::Files(files) => {
                let FileSpec {
                    pattern,
                    reading,
                    latest_by,
                    // These are in `from`.
                    bucket: _,
                    prefix: _,
                    removed_files: _,
                    max_skipped: _,
                    split_bytes: _,
                    on_arrival: _,
                } = files.as_ref();
                (pattern, Some(reading.clone()), latest_by.clone())
            }
        };
        Self {
            source: name.clone(),
            engine: *engine,
            from: from.clone(),
            found: shape.relation.clone(),
            filter: fingerprint(filter),
            cursor: shape.at(&shape.cursor).map(|column| column.name.clone()).collect(),
            keeps_others: spec.columns.keep_others,
            bad_values: *bad_values,
            timezone: timezone.clone(),
            reading,
            hash_key,
            latest_by,
            removes_files: kind.files().is_some_and(FileSpec::removes_rows),
        }
    }

    /// Whether a value that does not fit its type leaves the table short of it, where it would otherwise fail.
    pub fn is_lenient(&self) -> bool {
        self.bad_values.is_lenient() || self.reading.as_ref().is_some_and(|reading| reading.bad_rows != BadRows::Fail)
    }
}

/// All that the way from `before` to `now` calls for. `wanted` are the settings of `now`.
pub fn compare(before: &Loaded, now: &Loaded, wanted: &ReadSettings) -> Vec<Effect> {
    let Loaded {
        origin,
        mode,
        key,
        columns: _,
        settings,
        owed,
        database,
        has_versions,
        // The load plan goes by these, row by row.
        has_loaded_at: _,
        deletes: _,
        had_marks: _,
        had_history: _,
        awaits_first_deletes: _,
        instance: _,
        // A survey goes by this, once it knows the source's zone.
        coverage: _,
        // These describe, and decide nothing.
        seen: _,
        series: _,
        server_is_utc: _,
    } = before;
    let mut effects = match settings {
        Some(settings) => of_settings(settings, wanted, before, now),
        None if *origin == now.origin => Vec::new(),
        None => vec![Effect::Refuse("its source, its `from` or its filter changed".into(), Break::Origin)],
    };
    // Until it was stated, rows won by upload.
    let won_by = settings.as_ref().map_or(&LatestBy::Unstated, |settings| &settings.latest_by);
    if *won_by != wanted.latest_by && (won_by, &wanted.latest_by) != (&LatestBy::Unstated, &LatestBy::Upload) {
        effects.push(Effect::ReadAgain);
    }
    let other_database = now.database.as_ref().zip(database.as_ref()).and_then(|(new, old)| new.difference_from(old));
    effects.extend(other_database.map(|why| Effect::Refuse(why, Break::Origin)));
    let read_from = |loaded: &Loaded| -> Vec<_> {
        loaded.key.iter().filter_map(|name| Some(loaded.column(name)?.from.to_lowercase())).collect()
    };
    if *key != now.key || read_from(before) != read_from(now) {
        let [old, new] =
            if *key == now.key { [before, now].map(read_from).map(listed) } else { [key, &now.key].map(listed) };
        effects.push(Effect::Refuse(format!("its key changed from ({old}) to ({new})"), Break::Key));
    }
    if *has_versions != now.has_versions {
        effects.push(Effect::Refuse("its mode changed to or from `history`".into(), Break::Key));
    }
    match (*mode, now.mode) {
        (old, new) if old == new => {}
        (Mode::Snapshot, _) | (_, Mode::Snapshot) => {
            effects.push(Effect::Refuse("its mode changed to or from `snapshot`".into(), Break::Key));
        }
        // Changes to its rows were passed over.
        (Mode::Append, _) => effects.push(Effect::ReadAgain),
        // Files that are gone lose their rows.
        (_, Mode::Replace) => effects.push(Effect::ReadAgain),
        (Mode::Upsert | Mode::Replace, Mode::Upsert | Mode::Append) => {}
    }
    let is_lenient = wanted.is_lenient() || settings.as_ref().is_some_and(ReadSettings::is_lenient);
    for new in &now.columns {
        effects.extend(match before.column(&new.name) {
            Some(old) => of_column(before, now, old, new, is_lenient),
            None => Some(Effect::Refill(new.name.clone())),
        });
    }
    if let Some(owed) = owed {
        let still_read = owed.iter().filter(|name| now.column(name).is_some());
        effects.extend(still_read.cloned().map(Effect::Refill).chain([Effect::ReadAgain]));
    }
    effects
}

fn of_settings(before: &ReadSettings, wanted: &ReadSettings, held: &Loaded, now: &Loaded) -> Vec<Effect> {
    let ReadSettings {
        source,
        engine,
        from,
        found,
        filter,
        cursor,
        keeps_others,
        bad_values,
        timezone,
        reading,
        hash_key,
        // Compared also for a table of format 1.
        latest_by: _,
        // The batch that ends a table's history reads all files.
        removes_files: _,
    } = before;
    let mut effects = Vec::new();
    if (source, engine) != (&wanted.source, &wanted.engine) || (*from != wanted.from && *found != wanted.found) {
        let why = format!("it holds the rows of {found} in `{source}`, not of {} in `{}`", wanted.found, wanted.source);
        effects.push(Effect::Refuse(why, Break::Origin));
    }
    // Only reading the files shows which other columns they have.
    let opens_up = reading.is_some() && wanted.keeps_others && !keeps_others;
    if opens_up
        || (filter, cursor, timezone, reading) != (&wanted.filter, &wanted.cursor, &wanted.timezone, &wanted.reading)
    {
        effects.push(Effect::ReadAgain);
    }
    let is_other_policy = *bad_values != wanted.bad_values;
    let had_mended = is_other_policy && bad_values.alters_values();
    if had_mended && is_told_by_value(now) {
        effects.push(Effect::Refuse(
            "`bad_values` changed, and without a key the rows that it mended cannot be told from new ones".into(),
            Break::Columns(Vec::new()),
        ));
    } else if is_other_policy && before.is_lenient() {
        // Even under `fail`, `bad_rows` may have left out what is now mended.
        effects.push(Effect::ReadAgain);
    }
    // Filling a NULL makes no version, and so would hide that the source has set the value since.
    if had_mended && !now.key.is_empty() && !now.has_versions {
        // Even an appended row takes the values that it was denied.
        let values = now.columns.iter().filter(|column| !now.key.contains(&column.name));
        effects.extend(values.map(|column| Effect::Refill(column.name.clone())));
    }
    if hash_key.as_ref().zip(wanted.hash_key.as_ref()).is_some_and(|(old, new)| old != new) {
        // A column that was stored in clear is hashed with the new secret, and so still compares.
        let was_clear = |name| held.column(name).is_some_and(|old| old.policy == Policy::Keep);
        let hashed = now.columns.iter().filter(|column| column.policy == Policy::Hash && !was_clear(&column.name));
        effects.push(Effect::Refuse(
            "the secret that its columns are hashed with is another one, so old and new hashes would not match. \
             Put the old secret back if you can"
                .into(),
            Break::Columns(hashed.map(|column| column.name.clone()).collect()),
        ));
    }
    effects
}

fn of_column(
    before: &Loaded,
    now: &Loaded,
    old: &LoadedColumn,
    new: &LoadedColumn,
    is_lenient: bool,
) -> Option<Effect> {
    let LoadedColumn {
        name,
        from,
        column_type,
        policy,
        retired,
        natural,
        declared,
        encoding,
        has_vanished: _,
        is_emptied: _,
    } = old;
    let refuse = |why: String| Some(Effect::Refuse(why, Break::Columns(vec![name.clone()])));
    let native = |loaded: &Loaded| loaded.seen.iter().find(|(seen, _)| seen == from).map(|(_, native)| native.clone());
    let is_known = before.settings.is_some();
    let (was, is) = (natural.unwrap_or(*column_type), new.natural.unwrap_or(new.column_type));
    // A hash or a mask is of the value's text, and so is a value that loads as text.
    let goes_by_text = matches!(new.policy, Policy::Hash | Policy::Mask) || (column_type.is_text() && !is.is_text());
    let is_bent = *encoding != new.encoding
        || match is_known {
            true if goes_by_text => !is_spelt_alike(was, is),
            true => !is.holds(was) && !is.is_text() && !is.is_integer(),
            false => goes_by_text && native(before) != native(now),
        };
    if *policy != new.policy {
        let (from, to) = (policy.name(), new.policy.name());
        let why = format!("the policy of column `{name}` changed from `{from}` to `{to}`");
        // The warehouse spells other types in its own way, so a key of theirs would no longer find its row.
        let keeps_spelling = !is_bent && (column_type.is_text() || column_type.is_integer());
        let can_follow = sanitise::can_follow(*policy, new.policy) && (keeps_spelling || !now.key.contains(name));
        return if can_follow { Some(Effect::Sanitise(name.clone(), why)) } else { refuse(why) };
    }
    if !column_type.holds(new.column_type) && !new.column_type.holds(*column_type) {
        return refuse(format!("column `{name}` changed from {column_type} to {}", new.column_type));
    }
    let was_declared = if is_known { *declared } else { new.declared.map(|_| *column_type) };
    let is_refitted =
        is_lenient && was_declared != new.declared && was_declared.unwrap_or(was) != new.declared.unwrap_or(is);
    if is_bent && now.key.contains(name) {
        return refuse(format!(
            "key column `{name}` has another type or encoding, so its values are no longer the same"
        ));
    }
    let is_cursor = now.settings.as_ref().is_some_and(|settings| settings.cursor.contains(name));
    let is_stale = is_bent || is_refitted || !from.eq_ignore_ascii_case(&new.from);
    if is_stale && is_cursor && is_told_by_value(now) {
        return refuse(format!(
            "cursor `{name}` is read in another way, and without a key its rows cannot be told again"
        ));
    }
    match now.key.contains(name) {
        true => is_stale.then_some(Effect::ReadAgain),
        false => (is_stale || *retired).then(|| Effect::Refill(name.clone())),
    }
}

/// Whether nothing but its values tells a row that is loaded from a new one.
fn is_told_by_value(now: &Loaded) -> bool {
    now.mode == Mode::Append && now.key.is_empty() && !now.is_of_files()
}

fn is_spelt_alike(was: ColumnType, is: ColumnType) -> bool {
    match (was, is) {
        (ColumnType::Varchar(_), ColumnType::Varchar(_)) | (ColumnType::Varbyte(_), ColumnType::Varbyte(_)) => true,
        // Whole numbers that become text keep their digits.
        (was, ColumnType::Varchar(_)) => was.is_integer(),
        _ => was == is || was.digits().zip(is.digits()).is_some_and(|(was, is)| was.1 == is.1),
    }
}
