//! Compares the source and the settings with what was last loaded, and says what the difference calls for.

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::loaded::{Loaded, LoadedColumn};
use super::occasion::{Occasion, Purpose};
use super::settings::{self, Break, Effect, ReadSettings};
use super::shape::Shape;
use super::table::{Column, SourceColumn, SourceTable};
use super::unread;
use crate::command::command;
use crate::failure::{Failure, Kind, Result};
use crate::identity;
use crate::name::{Ident, TableName, listed};
use crate::own_columns::FILE_COLUMN;
use crate::spec::files::BadRows;
use crate::spec::kind::SourceKind;
use crate::spec::load::{LoadSpec, Mode};
use crate::types::ColumnType;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// What the table holds once the batch commits.
    pub loaded: Loaded,
    /// Whether the warehouse table may have to be created or altered.
    pub alters_table: bool,
    /// Whether rows loaded earlier lack something, so that all rows must be read.
    pub refills: bool,
    /// The source's changes, in words.
    pub changes: Vec<String>,
    /// The columns whose stored values say nothing of the source's.
    #[serde(default)]
    pub refilled: Vec<Ident>,
    /// For a reload, why no old row can go into the new table.
    #[serde(default)]
    pub breach: Option<Breach>,
    /// The source's table is not the one that was read last, though it has its name.
    #[serde(default)]
    pub is_made_again: bool,
    /// The user has said that another origin has the same rows.
    #[serde(default)]
    pub has_moved: bool,
    /// For a reload, the columns whose stored values are put under their new policy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resanitised: Vec<Ident>,
    /// It refills for nothing but new columns, so a tenant that lacks them owes nothing.
    #[serde(skip)]
    pub only_adds_columns: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Breach {
    pub why: String,
    /// Whether a key still means the same row.
    pub keeps_key: bool,
    pub keeps_origin: bool,
}

impl Drift {
    /// Fails if following the change could lose data, or mix old values with new.
    pub fn since(occasion: &Occasion, spec: &LoadSpec, source: &SourceTable, shape: &Shape) -> Result<Self> {
        let wanted = ReadSettings::of(spec, shape, occasion.hash_key.clone());
        let mut drift = Self::first(spec, source, shape, &wanted);
        let Some(before) = occasion.before else {
            drift.loaded.owed = matches!(occasion.purpose, Purpose::Backfill { .. }).then(Vec::new);
            return drift.without_clash();
        };
        let is_reload = occasion.purpose == Purpose::Reload;
        drift.is_made_again =
            before.instance.as_ref().zip(source.instance.as_ref()).is_some_and(|(old, new)| old != new);
        // Its keys may have started again below the watermark.
        let may_reuse_keys = drift.is_made_again && spec.mode == Mode::Append && !shape.key.is_empty();
        // The first batch that mirrors has to meet the history, which a cursor would not show it.
        let removes = spec.removes_by_default || wanted.removes_files;
        let may_end_history = occasion.purpose == Purpose::Changes && removes && before.holds_history();
        drift.refills = is_reload || occasion.lacks_rows || may_reuse_keys || may_end_history;
        let mut effects = settings::compare(before, &drift.loaded, &wanted);
        let is_resanitised =
            |name: &Ident| effects.iter().any(|effect| matches!(effect, Effect::Sanitise(column, _) if column == name));
        let narrowed: Vec<_> = narrowed(before, &drift.loaded, is_resanitised).filter(|_| is_reload).collect();
        effects.extend(narrowed);
        let is_new = |effect: &Effect| matches!(effect, Effect::Refill(column) if before.column(column).is_none());
        drift.only_adds_columns = spec.tenancy.is_some() && !drift.refills && effects.iter().all(is_new);
        for effect in effects {
            match effect {
                Effect::ReadAgain => drift.refills = true,
                Effect::Refill(column) if is_only_in_new_files(before, spec, &column) => {}
                Effect::Refill(column) => drift.refill([column]),
                Effect::Sanitise(column, why) if is_reload && occasion.consent.discards_history => {
                    drift.breach(why, Break::Columns(vec![column]));
                }
                Effect::Sanitise(column, _) if is_reload => {
                    drift.refill((!drift.loaded.key.contains(&column)).then(|| column.clone()));
                    drift.resanitised.push(column);
                }
                Effect::Sanitise(_, why) => return Err(needs_reload(&spec.table, &why)),
                Effect::Refuse(_, Break::Origin) if occasion.consent.is_accepted && !is_reload => {
                    drift.has_moved = true;
                    drift.refill(drift.loaded.is_of_files().then(|| Ident::fixed(FILE_COLUMN)));
                }
                Effect::Refuse(why, broken) if is_reload => drift.breach(why, broken),
                Effect::Refuse(why, Break::Origin) => return Err(other_origin(&spec.table, &why)),
                Effect::Refuse(why, _) => return Err(needs_reload(&spec.table, &why)),
            }
        }
        drift.inherit(before, occasion);
        if !is_reload {
            drift.changes = changes(spec, source, before, &drift.loaded);
            drift.keep_types(before, &wanted);
        }
        let unread = unread::columns(spec, source, before, &drift, occasion)?;
        drift.alters_table |= unread
            .iter()
            .any(|column| column.is_emptied && before.column(&column.name).is_some_and(|old| !old.is_emptied));
        drift.loaded.columns.extend(unread);
        drift.without_clash()
    }

    /// These names are the source's to use, as long as the table has no such column of Nightshift's.
    fn without_clash(self) -> Result<Self> {
        let Some(name) = self.loaded.times().into_iter().find(|name| self.loaded.column(name).is_some()) else {
            return Ok(self);
        };
        Err(Kind::Project.because(format!("its settings add the column `{name}`, and it has one of that name")).remedy(
            format!(
                "Load that one as `NEW_NAME: {{from: {name}}}`. If it is stored already, reload the table in between"
            ),
        ))
    }

    /// Adds what `start` now asks for to the rows that the table covers. Nothing stands for all rows.
    pub fn cover(&mut self, occasion: &Occasion, shape: &Shape, wanted: Option<Coverage>) {
        let starts_afresh = occasion.purpose == Purpose::Reload && occasion.consent.discards_history;
        let Some(before) = occasion.before.filter(|_| !starts_afresh) else { return self.loaded.coverage = wanted };
        let held = before.coverage.clone().filter(|held| held.fits(shape));
        self.loaded.coverage = held.zip(wanted).map(|(held, wanted)| held.with(&wanted));
        if self.loaded.coverage != before.coverage {
            (self.refills, self.only_adds_columns) = (true, false);
            self.loaded.owed = occasion.purpose.is_partial().then(|| self.refilled.clone());
        }
    }

    fn first(spec: &LoadSpec, source: &SourceTable, shape: &Shape, wanted: &ReadSettings) -> Self {
        let column = |Column { name, source, column_type, policy, encoding }: &Column| LoadedColumn {
            name: name.clone(),
            from: source.name.clone(),
            column_type: *column_type,
            policy: *policy,
            retired: false,
            has_vanished: false,
            is_emptied: false,
            encoding: encoding.clone(),
            natural: Some(source.natural).filter(|natural| natural != column_type),
            declared: spec.columns.listed.iter().find(|listed| listed.name == *name).and_then(|own| own.column_type),
        };
        let loaded = Loaded {
            origin: identity::of_origin(spec),
            mode: spec.mode,
            deletes: spec.deletes,
            key: shape.key_names(),
            columns: shape.columns.iter().map(column).collect(),
            seen: source.columns.iter().map(|column| (column.name.clone(), column.native.clone())).collect(),
            settings: Some(wanted.clone()),
            had_marks: false,
            had_history: false,
            awaits_first_deletes: false,
            owed: None,
            series: 0,
            instance: source.instance.clone(),
            server_is_utc: source.server_is_utc,
            database: source.database.clone(),
            coverage: None,
            has_loaded_at: spec.loaded_at,
            has_versions: spec.history.is_some(),
        };
        let (changes, refilled) = Default::default();
        Self {
            loaded,
            alters_table: true,
            refills: true,
            changes,
            refilled,
            breach: None,
            is_made_again: false,
            has_moved: false,
            resanitised: Vec::new(),
            only_adds_columns: false,
        }
    }

    fn refill(&mut self, columns: impl IntoIterator<Item = Ident>) {
        self.refills = true;
        for column in columns {
            if !self.refilled.contains(&column) {
                self.refilled.push(column);
            }
        }
    }

    fn breach(&mut self, why: String, broken: Break) {
        let breach = self.breach.get_or_insert(Breach { why, keeps_key: true, keeps_origin: true });
        let columns = match broken {
            Break::Origin => {
                (breach.keeps_key, breach.keeps_origin) = (false, false);
                vec![Ident::fixed(FILE_COLUMN)]
            }
            Break::Key => {
                breach.keeps_key = false;
                Vec::new()
            }
            Break::Columns(columns) => columns,
        };
        breach.keeps_key &= !columns.iter().any(|column| self.loaded.key.contains(column));
        self.refill(columns);
    }

    /// Takes over what earlier settings have left in the table, unless this batch ends it.
    fn inherit(&mut self, before: &Loaded, occasion: &Occasion) {
        let (purpose, loaded) = (occasion.purpose, &mut self.loaded);
        let starts_afresh = purpose == Purpose::Reload && (self.breach.is_some() || occasion.consent.discards_history);
        let is_whole_load = !purpose.is_partial();
        loaded.had_marks = before.has_marks() && !starts_afresh;
        loaded.has_loaded_at |= before.has_loaded_at && purpose != Purpose::Reload;
        loaded.had_history = before.holds_history() && !starts_afresh && !(is_whole_load && loaded.mirrors());
        loaded.awaits_first_deletes = before.may_be_kept_for_deleted_rows();
        loaded.series = before.series + u64::from(self.breach.as_ref().is_some_and(|breach| !breach.keeps_key));
        loaded.owed = (self.refills && !is_whole_load).then(|| self.refilled.clone());
        if !is_whole_load {
            // MySQL tells tables apart by the second of their making, which two origins can share.
            let of_no_table = loaded.instance.as_ref().filter(|_| self.has_moved).map(|_| String::new());
            loaded.instance = of_no_table.or_else(|| before.instance.clone());
        }
        if let (Some(old), Some(new)) = (&before.settings, &mut loaded.settings) {
            // Hashes stay in a retired column, which may come back.
            new.hash_key = new.hash_key.take().or_else(|| old.hash_key.clone().filter(|_| !starts_afresh));
        }
    }

    /// The table keeps the wider of each two types.
    fn keep_types(&mut self, before: &Loaded, wanted: &ReadSettings) {
        self.alters_table = self.loaded.times().iter().any(|name| !before.times().contains(name));
        for column in &mut self.loaded.columns {
            let Some(old) = before.column(&column.name) else {
                self.alters_table = true;
                continue;
            };
            if old.column_type.holds(column.column_type) && old.column_type != column.column_type {
                column.natural = column.natural.or(Some(column.column_type));
                // Its longer values are still there, and a lenient policy would have to cut them.
                if !wanted.is_lenient() && !self.refilled.contains(&column.name) {
                    column.declared = old.declared;
                }
                column.column_type = old.column_type;
            }
            self.alters_table |= column.column_type != old.column_type;
        }
    }
}

/// A column that nobody listed is new because the old files lack it, unless rows may have been skipped for it.
fn is_only_in_new_files(before: &Loaded, spec: &LoadSpec, column: &Ident) -> bool {
    let reads_strictly = match &spec.kind {
        SourceKind::Database => return false,
        SourceKind::Files(files) => files.reading.bad_rows == BadRows::Fail,
    };
    let is_listed = spec.columns.listed.iter().any(|listed| listed.name == *column);
    let took_all = before.settings.as_ref().is_none_or(|settings| settings.keeps_others);
    reads_strictly && took_all && !is_listed && before.column(column).is_none()
}

/// A reload gives each column just the type that is asked for, which may not hold the old values.
fn narrowed<'a>(
    before: &'a Loaded,
    now: &'a Loaded,
    is_resanitised: impl Fn(&Ident) -> bool + 'a,
) -> impl Iterator<Item = Effect> + 'a {
    now.columns.iter().filter(move |column| !is_resanitised(&column.name)).filter_map(
        |LoadedColumn { name, column_type: new, .. }| {
            let old = before.column(name)?.column_type;
            let why = format!("column `{name}` changed from {old} to {new}");
            (!new.holds(old)).then(|| Effect::Refuse(why, Break::Columns(Vec::new())))
        },
    )
}

/// The one of two types that holds the other.
pub fn widest(table: &TableName, column: &Ident, old: ColumnType, new: ColumnType) -> Result<ColumnType> {
    match (old.holds(new), new.holds(old)) {
        (true, _) => Ok(old),
        (_, true) => Ok(new),
        _ => Err(needs_reload(table, &format!("column `{column}` changed from {old} to {new}"))),
    }
}

pub fn needs_reload(table: &TableName, why: &str) -> Failure {
    Kind::Schema
        .because(format!("{why}. Nothing was changed"))
        .remedy(format!("To read the table anew, run {}", command(format!("reload {table}"))))
}

fn other_origin(table: &TableName, why: &str) -> Failure {
    let (reload, accept) = (command(format!("reload {table}")), command(format!("run --accept {table}")));
    needs_reload(table, why).remedy(format!(
        "To read the table anew, run {reload}. If these are the same rows under a new name, run {accept}"
    ))
}

fn changes(spec: &LoadSpec, source: &SourceTable, before: &Loaded, now: &Loaded) -> Vec<String> {
    let type_in = |loaded: &'_ Loaded, name: &str| {
        loaded.seen.iter().find(|(seen, _)| seen == name).map(|(_, native)| native.clone())
    };
    let (mut changes, mut new) = (Vec::new(), Vec::new());
    for SourceColumn { name, native, .. } in &source.columns {
        let fate = match type_in(before, name) {
            Some(old) => {
                changes
                    .extend((old != *native).then(|| format!("source column `{name}` changed from {old} to {native}")));
                continue;
            }
            None if now.columns.iter().any(|column| column.from == *name) => "is now loaded",
            None if spec.columns.unread_at_source(name).is_some() => continue,
            None if spec.columns.keep_others => "looks personal, so it stays behind until it is listed in `columns:`",
            None => "stays behind as it is not in `columns:`",
        };
        changes.push(format!("source column `{name}` ({native}) is new, and {fate}"));
        new.push(format!("`{name}`"));
    }
    let is_news = |name: &String| type_in(now, name).is_none() && spec.columns.unread_at_source(name).is_none();
    let guess = if new.is_empty() { String::new() } else { format!(", or it may be a rename, to {}", listed(new)) };
    changes.extend(before.seen.iter().filter(|(name, _)| is_news(name)).map(|(name, _)| {
        let is_stored = before.columns.iter().any(|column| column.from == *name);
        let fate = if is_stored { "; it stays in the warehouse" } else { "" };
        let choice = if is_stored && spec.columns.keep_others {
            ". A mart that reads it fails until it is `retired` or `drop`"
        } else {
            ""
        };
        format!("source column `{name}` was dropped{guess}{fate}{choice}")
    }));
    changes
}
