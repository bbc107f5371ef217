//! The columns that leave a source, what becomes of their values, and what a change of them means.

use std::collections::{BTreeMap, BTreeSet};

use hmac::{Hmac, Mac};

use jiff::SignedDuration;
use jiff::civil::DateTime;

use super::Refusal;
use super::coverage::Coverage;
use super::rows::{FILE, Row, is_real_time, set};
use super::source::Source;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

const NARROW: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub struct Column {
    from: &'static str,
    /// As the project has it: a policy or a type.
    form: &'static str,
    kind: &'static str,
    /// Of text, in bytes.
    width: u32,
    /// For a hashed column, all that its hashes depend on.
    hashing: Option<(String, bool)>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Shape {
    pub settings: Settings,
    pub columns: BTreeMap<&'static str, Column>,
    /// Columns that were once read, and still hold their values.
    pub retired: BTreeMap<&'static str, Column>,
    /// `extra` has been dropped, and not been read since.
    pub has_emptied_extra: bool,
    pub coverage: Option<Coverage>,
}

/// What the next whole read is owed for.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Refill {
    pub is_owed: bool,
    pub columns: BTreeSet<&'static str>,
    /// Any value may have been stored otherwise than it is read now.
    pub is_of_all_values: bool,
}

/// How a table's new shape stands to its old one.
#[derive(Default)]
pub struct Difference {
    pub needs_reload: Option<Refusal>,
    pub has_other_origin: bool,
    /// A reload gives each column the type that is asked for, which may not hold its old values.
    pub narrowed: Vec<&'static str>,
    /// The columns whose old and new values can be compared.
    pub comparable: Vec<&'static str>,
    /// The columns whose old values may no longer be kept.
    pub stricter: Vec<&'static str>,
    /// The columns whose stored values a reload has put under their new policy.
    pub resanitised: Vec<&'static str>,
    /// Whether a reload takes the values of `extra` along, though it does not read them.
    pub carries_extra: bool,
}

impl Difference {
    pub fn is_another_table(&self) -> bool {
        self.needs_reload.is_some() || self.has_other_origin || !self.narrowed.is_empty()
    }
}

impl Column {
    fn policy(&self) -> &'static str {
        if self.form.starts_with("varchar") { "keep" } else { self.form }
    }

    fn holds(&self, other: &Self) -> bool {
        self.kind == other.kind || (other.kind == "int" && ["bigint", "decimal(12,2)"].contains(&self.kind))
    }

    fn sanitised(&self, value: &str) -> String {
        match &self.hashing {
            Some((key, has_decimals)) => {
                let text = format!("{value}{}", if *has_decimals { ".00" } else { "" });
                let keyed = Hmac::<sha2::Sha256>::new_from_slice(key.as_bytes()).unwrap();
                hex::encode(keyed.chain_update(text).finalize().into_bytes())
            }
            None if self.form == "mask" => {
                format!("****{}", if value.len() >= 8 { &value[value.len() - 4..] } else { "" })
            }
            None if self.form == "redact" => "redacted".into(),
            None => value.into(),
        }
    }
}

impl Shape {
    pub fn of(settings: &Settings, source: &Source, hash_key: &str) -> Result<Self, Refusal> {
        if settings.lists_extra() && source.type_of("extra").is_none() {
            return Err("a listed column is gone");
        }
        if settings.is(Cursor, "id") && source.type_of("id") == Some("decimal(12,2)") {
            return Err("the cursor is no integer");
        }
        let is_read = |name: &&str| *name != "extra" || settings.reads_extra();
        let column = |name: &'static str| {
            let from = if name == "amount" { settings[AmountFrom] } else { name };
            let forms = [("id", Id), ("changed", Changed), ("note", Note)];
            let form = forms.iter().find(|(of, _)| *of == name).map_or("keep", |(_, setting)| settings[*setting]);
            let kind = source.type_of(from).unwrap_or("varchar");
            let hashing = (form == "hash").then(|| (hash_key.to_owned(), kind.starts_with("decimal")));
            let kind = if form != "keep" || kind.starts_with("varchar") { "varchar" } else { kind };
            let kind = if name == "extra" && settings.is(Listing, "extra super") { "super" } else { kind };
            let natural = if settings.is_files() { 65535 } else { 80 };
            let width = form.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(natural);
            (name, Column { from, form, kind, width, hashing })
        };
        let names = source.columns.iter().map(|(name, _)| *name).filter(is_read);
        let columns = names.chain(settings.is_files().then_some(FILE)).map(column).collect();
        Ok(Self {
            settings: settings.clone(),
            columns,
            retired: BTreeMap::new(),
            has_emptied_extra: false,
            coverage: None,
        })
    }

    pub fn names(&self) -> Vec<&'static str> {
        self.columns.keys().copied().collect()
    }

    /// The row as it is stored. Nothing if it is skipped.
    pub fn convert(&self, source_row: &Row) -> Result<Option<Row>, Refusal> {
        let mut row = Row::new();
        for (&name, column) in &self.columns {
            let Some(value) = source_row.get(column.from) else { continue };
            let value = &match value.get(..19).and_then(|seconds| seconds.parse::<DateTime>().ok()) {
                // A Unix time is an instant, and is stored on the source's clock.
                Some(time) if name == "made" && self.has_unix_times() && self.settings.is(SourceZone, "Asia/Tokyo") => {
                    format!("{}{}", (time + SignedDuration::from_hours(9)).strftime("%F %T"), &value[19..])
                }
                _ => value.clone(),
            };
            let is_long = column.form == "varchar(4)" && value.len() > NARROW;
            let rounded = value.split_once('.').filter(|_| column.kind == "timestamp").map(|(seconds, _)| seconds);
            let stored = if is_long || rounded.is_some() || (column.kind == "timestamp" && !is_real_time(value)) {
                let may = |policy| self.settings.mends_by(policy);
                match rounded {
                    Some(seconds) if may("round") => Some(seconds.to_owned()),
                    _ if is_long && may("truncate") => Some(value[..NARROW].to_owned()),
                    _ if may("set_null") => None,
                    _ if may("skip_row") || self.settings.is(BadRows, "skip_row") => return Ok(None),
                    _ => return Err("a bad value"),
                }
            } else if column.kind == "super"
                && self.settings.is_files()
                && ["json", "jsonl", "events"].contains(&self.settings[Format])
            {
                Some(format!("\"{value}\""))
            } else if column.kind == "date" {
                Some(if self.settings.is(DateOrder, "dmy") { "2024-04-03" } else { "2024-03-04" }.to_owned())
            } else {
                Some(column.sanitised(value))
            };
            set(&mut row, name, stored);
        }
        Ok(Some(row))
    }

    fn has_unix_times(&self) -> bool {
        self.settings.is_files() && self.settings.is(Format, "events")
    }

    /// The key that a row would have, even if it is skipped.
    pub fn key_of(&self, source_row: &Row) -> Vec<Option<String>> {
        self.settings.key().iter().map(|name| Some(self.columns[name].sanitised(&source_row[name]))).collect()
    }

    /// Puts stored rows and their shape under those of this shape's policies that can follow the old ones, and names the columns.
    pub fn resanitise(&self, old: &mut Self, rows: &mut [Row]) -> Vec<&'static str> {
        let mut names = Vec::new();
        for (name, before) in &mut old.columns {
            let Some(column) = self.columns.get(name).filter(|column| column.policy() != before.policy()) else {
                continue;
            };
            let is_decimal = before.kind.starts_with("decimal");
            let becomes_decimal = column.hashing.as_ref().is_some_and(|(_, has_decimals)| *has_decimals);
            if (before.policy() == "keep" || column.form == "redact")
                && !((is_decimal || becomes_decimal) && self.settings.key().contains(name))
            {
                let hashing = column.hashing.clone().map(|(key, _)| (key, is_decimal));
                *before = Column { from: before.from, hashing, ..column.clone() };
                rows.iter_mut().filter_map(|row| row.get_mut(name)).for_each(|value| *value = before.sanitised(value));
                names.push(*name);
            }
        }
        names
    }

    /// Rows that were stored in this shape, as the project now allows them.
    pub fn restored(&self, mut rows: Vec<Row>, today: &Settings, hash_key: &str) -> Vec<Row> {
        for (name, form) in [("id", today[Id]), ("note", today[Note])] {
            let stored = &self.columns[name];
            let hashing = (form == "hash").then(|| (hash_key.to_owned(), stored.kind.starts_with("decimal")));
            let wanted = Column { form, hashing, ..stored.clone() };
            if ![stored.policy(), "keep"].contains(&wanted.policy()) {
                rows.iter_mut().filter_map(|row| row.get_mut(name)).for_each(|value| *value = wanted.sanitised(value));
            }
        }
        rows
    }

    pub fn stores_extra(&self) -> bool {
        self.columns.contains_key("extra") || self.retired.contains_key("extra")
    }

    /// Takes over the old shape's wider types and retired columns, and adds to what is owed.
    pub fn follow(&mut self, old: &Self, refill: &mut Refill) -> Difference {
        let (was, is) = (&old.settings, &self.settings);
        let changed = |setting| was[setting] != is[setting];
        let has_policy = [was, is].iter().any(|settings| settings.is_set(BadValues) || settings.is_set(BadRows));
        let secret = |column: &Column| column.hashing.as_ref().map(|(key, _)| key.clone());
        let mut found = Difference { has_other_origin: changed(Type) || changed(Origin), ..Difference::default() };
        for (&name, column) in &mut self.columns {
            let Some(before) = old.columns.get(name).or(old.retired.get(name)) else {
                refill.columns.insert(name);
                continue;
            };
            let is_retired = old.retired.contains_key(name);
            if before.policy() != column.policy() {
                found.needs_reload = Some("another policy");
                found.stricter.extend((column.policy() != "keep").then_some(name));
            } else if secret(before) != secret(column) || (before.hashing != column.hashing && is.key().contains(&name))
            {
                found.needs_reload = Some("other hashes");
            } else if !before.holds(column) && !column.holds(before) {
                found.needs_reload = Some("another type");
            } else if is_retired
                || (before.from, &before.hashing) != (column.from, &column.hashing)
                || (before.form != column.form && has_policy)
            {
                refill.columns.insert(name);
            } else if !refill.columns.contains(name) {
                found.comparable.push(name);
            }
            found.narrowed.extend((!column.holds(before) || column.width < before.width).then_some(name));
            if before.holds(column) {
                (column.kind, column.width) = (before.kind, before.width.max(column.width));
            }
        }
        let unread = old.retired.iter().chain(&old.columns).filter(|(name, _)| !self.columns.contains_key(*name));
        self.retired = unread.map(|(name, column)| (*name, column.clone())).collect();
        self.has_emptied_extra =
            self.retired.contains_key("extra") && (old.has_emptied_extra || is.is(Listing, "extra drop"));

        let altered_values =
            changed(BadValues) && ["set_null", "truncate", "round"].iter().any(|policy| was.mends_by(policy));
        if changed(Key) {
            found.needs_reload = Some("another key");
        } else if was.is(Mode, "snapshot") != is.is(Mode, "snapshot") {
            found.needs_reload = Some("to or from snapshot");
        } else if altered_values && is.is(Mode, "append") && is.is(Key, "[]") && !is.is_files() {
            found.needs_reload = Some("keyless rows were stored under another bad_values");
        }
        refill.is_of_all_values |= altered_values;
        if refill.is_of_all_values && !is.is(Key, "[]") {
            found.comparable.retain(|name| is.key().contains(name));
        }
        refill.is_owed |= !refill.columns.is_empty()
            || found.has_other_origin
            || (is.is_files() && changed(Listing) && is.is(Listing, "all"))
            || [Where, Pattern, Cursor, SourceZone, DateOrder, BadRows].into_iter().any(changed)
            || (changed(LatestBy) && (was.is_set(LatestBy) || !is.is(LatestBy, "upload")))
            || (changed(BadValues) && (was.is_set(BadValues) || was.is_set(BadRows)))
            || (changed(Mode) && (was.is(Mode, "append") || is.is(Mode, "replace")));
        found
    }
}
