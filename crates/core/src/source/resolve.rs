//! Fits a table's settings to what the source really has, giving the columns that leave it.

use std::collections::HashSet;

use super::loaded::{Loaded, LoadedColumn};
use super::shape::Shape;
use super::table::{Column, SourceColumn, SourceTable, find_by_name};
use super::{files, personal};
use crate::cursor;
use crate::failure::{Failure, Kind, Result};
use crate::name::{Ident, did_you_mean};
use crate::own_columns::{DELETED_AT, FILE_COLUMN, POSITION_COLUMN, SNAPSHOT_ID};
use crate::spec::columns::{ColumnSpec, Policy};
use crate::spec::files::Format;
use crate::spec::files::LatestBy;
use crate::spec::kind::SourceKind;
use crate::spec::layout::{Distribution, Layout};
use crate::spec::load::{Deletes, LoadSpec, Mode};
use crate::types::ColumnType;

/// Keeps a table's state inside a DynamoDB item.
pub const MAX_COLUMNS: usize = 1000;
/// Begins the names of the columns that Nightshift's own SQL adds.
const OWN_PREFIX: &str = "_nightshift_";
/// Redshift's system columns, and ours.
pub const BANNED_NAMES: [&str; 8] = ["oid", "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid", DELETED_AT];

impl Shape {
    pub fn resolve(spec: &LoadSpec, source: &SourceTable, before: Option<&Loaded>) -> Result<Self> {
        let columns = columns(spec, source, before)?;
        let primary_key: Option<Vec<_>> = source
            .primary_key
            .iter()
            .map(|name| columns.iter().position(|column| column.source.name == *name))
            .collect();
        let find_all =
            |role, names: &[String]| names.iter().map(|name| find(&columns, role, name)).collect::<Result<Vec<_>>>();
        let key = match (&spec.key, &primary_key) {
            (Some(names), _) => find_all("key", names)?,
            (None, Some(key)) => key.clone(),
            (None, None) => Vec::new(),
        };
        let cursor = find_all("cursor", &spec.cursor)?;
        // Checkpoints store these values, so only columns that leave the source unchanged serve.
        let can_order = |key: &&Vec<usize>| {
            let serves =
                |column: &Column| column.policy == Policy::Keep && column.source.orderable && column.encoding.is_none();
            !key.is_empty() && key.iter().all(|&at| serves(&columns[at]))
        };
        let order = primary_key.iter().chain([&key]).find(can_order).cloned().unwrap_or_default();
        let layout = layout(spec, &columns, &key, &cursor)?;
        let (unreviewed, added) = match spec.kind {
            SourceKind::Database => (Vec::new(), None),
            SourceKind::Files(_) => {
                let unreviewed = source.columns.iter().filter(|column| awaits_review(source, column, before));
                let [file, _] = files::added_columns();
                (unreviewed.map(|column| column.name.clone()).collect(), Some(file))
            }
        };
        let mut shape = Self {
            relation: source.relation.clone(),
            is_view: source.is_view,
            columns,
            key,
            cursor,
            order,
            layout,
            covered: None,
            unreviewed,
            subjects: spec.subjects.values().flatten().cloned().collect(),
        };
        shape.check_subjects()?;
        shape.check(spec, source)?;
        shape.latest_by_column(spec)?;
        shape.columns.extend(added);
        Ok(shape)
    }

    /// The column whose greatest value wins a key, if `latest_by` names one.
    pub fn latest_by_column(&self, spec: &LoadSpec) -> Result<Option<&Column>> {
        let Some(LatestBy::Column(name)) = spec.kind.files().map(|files| &files.latest_by) else { return Ok(None) };
        let at = find(&self.columns, "`latest_by`", name)?;
        let Column { name, column_type, policy, .. } = &self.columns[at];
        if self.key.contains(&at) {
            return Err(wrong(format!(
                "`latest_by` names `{name}`, which is in the key and so tells no two rows apart"
            )));
        }
        if *policy != Policy::Keep || !(column_type.is_number() || column_type.is_time()) {
            return Err(wrong(format!("`latest_by` names `{name}`, which does not load as a number or a time"))
                .remedy("Give it such a type in `columns:`, since as text 9 would come after 10"));
        }
        Ok(Some(&self.columns[at]))
    }

    fn check_subjects(&self) -> Result<()> {
        for name in &self.subjects {
            let Column { policy, column_type, .. } = &self.columns[find(&self.columns, "`subject`", name.as_str())?];
            if !matches!(policy, Policy::Keep | Policy::Hash) || !(column_type.is_text() || column_type.is_integer()) {
                return Err(wrong(format!("`subject` names `{name}`, by which no row could be found again"))
                    .remedy("Name a column of text or of whole numbers that is `keep` or `hash`"));
            }
        }
        Ok(())
    }

    fn check(&self, spec: &LoadSpec, source: &SourceTable) -> Result<()> {
        let relation = &source.relation;
        if self.key.is_empty() && (spec.mode == Mode::Upsert || spec.deletes != Deletes::Ignore) {
            return Err(if source.primary_key.is_empty() {
                wrong(format!("{relation} has no primary key"))
                    .remedy("Name its unique columns in `key:`, or use `mode: replace` or `mode: append`")
            } else {
                wrong(format!(
                    "the primary key of {relation} ({}) is not among `columns:`",
                    source.primary_key.join(", ")
                ))
                .remedy("List it, or set `key:`")
            });
        }
        let is_value = |name: &&Ident| self.names().any(|own| own == *name) && !self.key_names().contains(name);
        if let Some(name) = spec.history.iter().flat_map(|history| &history.untracked).find(|name| !is_value(name)) {
            return Err(wrong(format!("`untracked` names `{name}`, which is not a loaded column outside the key")));
        }
        let tells_new_rows = match spec.kind {
            SourceKind::Database => !self.key.is_empty() || !self.cursor.is_empty(),
            SourceKind::Files(_) => true,
        };
        if spec.mode == Mode::Append && !tells_new_rows {
            return Err(wrong(format!(
                "appending {relation} takes a `key:` or a `cursor:`, to tell new rows from old"
            )));
        }
        if let Some(column) = self.at(&self.key).find(|column| matches!(column.policy, Policy::Mask | Policy::Redact)) {
            return Err(wrong(format!(
                "key column `{}` would not stay unique under `{}`",
                column.name,
                column.policy.name()
            ))
            .remedy("Use `hash`"));
        }
        let spread = if let Some(Distribution::Key(name)) = &self.layout.distribution { Some(name) } else { None };
        let placing = self.at(&self.key).chain(self.at(&self.cursor)).map(|column| &column.name);
        let placing: Vec<_> = placing.chain(spread).chain(self.layout.sort.iter().flatten()).collect();
        if let Some(nested) = self
            .columns
            .iter()
            .find(|column| column.column_type == ColumnType::Super && placing.contains(&&column.name))
        {
            return Err(wrong(format!(
                "`{}` is SUPER, which cannot be a key, a cursor, a sort key or a distribution key",
                nested.name
            )));
        }
        for column in self.at(&self.cursor) {
            if column.policy != Policy::Keep {
                return Err(wrong(format!(
                    "cursor `{}` must be `keep`, because its values become the watermark",
                    column.name
                )));
            }
            if !cursor::can_follow(column.source.natural) {
                return Err(wrong(format!(
                    "cursor `{}` is {}, but a cursor is a timestamp, a date or an integer",
                    column.name, column.source.native
                )));
            }
        }
        Ok(())
    }
}

fn wrong(message: String) -> Failure {
    Kind::Project.because(message)
}

fn find(columns: &[Column], role: &str, name: &str) -> Result<usize> {
    let lower = name.to_lowercase();
    let by_new_name = columns.iter().position(|column| column.name.as_str() == lower);
    by_new_name.or_else(|| columns.iter().position(|column| column.source.name == name)).ok_or_else(|| {
        let hint = did_you_mean(name, columns.iter().map(|column| &column.name));
        wrong(format!("{role} column `{name}` is not among the columns that are read.{hint}"))
    })
}

/// Whether a column that nobody listed looks personal, and came after the user had agreed to all that there were.
fn awaits_review(source: &SourceTable, column: &SourceColumn, before: Option<&Loaded>) -> bool {
    let is_unreviewed = |before: &Loaded| {
        let is_new = !before.seen.iter().any(|(name, _)| name.eq_ignore_ascii_case(&column.name));
        let is_read = |old: &&LoadedColumn| !old.retired || old.has_vanished;
        let was_held_back = before.settings.as_ref().is_some_and(|settings| settings.keeps_others)
            && !before.columns.iter().filter(is_read).any(|old| old.from.eq_ignore_ascii_case(&column.name));
        let is_back = before.columns.iter().any(|old| old.has_vanished && old.from == column.name);
        (is_new && !is_back) || was_held_back
    };
    before.is_some_and(is_unreviewed) && personal::policy(&source.relation.name, column) != Policy::Keep
}

fn columns(spec: &LoadSpec, source: &SourceTable, before: Option<&Loaded>) -> Result<Vec<Column>> {
    let mut columns =
        spec.columns.listed.iter().map(|listed| listed_column(listed, source)).collect::<Result<Vec<_>>>()?;
    if spec.columns.keep_others {
        let listed = std::mem::take(&mut columns);
        for found in &source.columns {
            let count = columns.len();
            columns.extend(listed.iter().filter(|column| column.source.name == found.name).cloned());
            let is_other = columns.len() == count && spec.columns.unread_at_source(&found.name).is_none();
            if is_other && !awaits_review(source, found, before) {
                let name = found.name.parse().map_err(|why: String| needs_rename(found, &why))?;
                columns.push(Column::kept(name, found.clone()));
            }
        }
    }
    if !(1..=MAX_COLUMNS).contains(&columns.len()) {
        return Err(wrong(format!(
            "{} gives {} columns, but a table loads 1 to {MAX_COLUMNS}",
            source.relation,
            columns.len()
        ))
        .remedy("List the ones you need"));
    }
    let (added, has_paths): (&[&str], _) = match &spec.kind {
        SourceKind::Database => (&[], false),
        SourceKind::Files(files) => {
            (&[FILE_COLUMN, POSITION_COLUMN], !matches!(files.reading.format, Some(Format::Csv | Format::Xlsx)))
        }
    };
    let mut taken = HashSet::new();
    for column in &columns {
        let name = column.name.as_str();
        let is_added = (spec.mode == Mode::Snapshot && name == SNAPSHOT_ID) || added.contains(&name);
        if BANNED_NAMES.contains(&name) || is_added || name.starts_with(OWN_PREFIX) {
            return Err(needs_rename(&column.source, &format!("the name `{name}` is reserved in the warehouse")));
        }
        if !taken.insert(name) || spec.columns.unread.iter().any(|unread| unread.name == column.name) {
            return Err(needs_rename(
                &column.source,
                &format!("two columns would be named `{name}`, as warehouse names are lower case"),
            ));
        }
    }
    if has_paths {
        let sanitised = columns.iter().filter(|column| column.policy != Policy::Keep);
        let sanitised = sanitised.map(|column| (&column.name, &column.source.name, column.policy.name()));
        let dropped = spec.columns.unread.iter().filter(|unread| unread.is_dropped);
        let mut guarded = sanitised.chain(dropped.map(|unread| (&unread.name, &unread.from, "drop")));
        guarded.try_for_each(|(name, path, policy)| check_not_inside_kept(name, path, policy, &columns))?;
    }
    Ok(columns)
}

/// A policy on `context.email` would be no use beside all of `context` as it is.
fn check_not_inside_kept(name: &Ident, path: &str, policy: &str, columns: &[Column]) -> Result<()> {
    let path = path.to_lowercase();
    let holds_it = |outer: &&Column| {
        path.strip_prefix(&outer.source.name.to_lowercase()).is_some_and(|rest| rest.starts_with(['.', '[']))
    };
    let mut kept = columns.iter().filter(|column| column.policy == Policy::Keep);
    let Some(Column { name: outer, .. }) = kept.find(holds_it) else { return Ok(()) };
    Err(wrong(format!("column `{name}` is `{policy}`, but its values would load as they are inside `{outer}`"))
        .remedy(format!("Set `{outer}: drop`, or give it a policy. If the files nest nothing, state `format: csv`")))
}

fn needs_rename(column: &SourceColumn, why: &str) -> Failure {
    wrong(why.to_owned()).remedy(format!(
        "Rename it: `columns: {{new_name: {{from: {:?}}}, \"*\": keep}}` (\"*\" keeps the other columns)",
        column.name
    ))
}

fn listed_column(listed: &ColumnSpec, source: &SourceTable) -> Result<Column> {
    let found = find_by_name(&source.columns, &listed.from, |column| &column.name).ok_or_else(|| {
        let hint = did_you_mean(&listed.from, source.columns.iter().map(|column| &column.name));
        Kind::Schema.because(format!(
            "{} has no column `{}`.{hint} If it was dropped, make it `retired` to keep its loaded values, or `drop`",
            source.relation, listed.from
        ))
    })?;
    let natural = listed.policy.output_type().unwrap_or(found.natural);
    let column_type = listed.column_type.unwrap_or(natural);
    let convertible = match (natural, column_type) {
        (_, ColumnType::Varchar(_)) | (ColumnType::Varbyte(_), ColumnType::Varbyte(_)) => true,
        (ColumnType::Super | ColumnType::Boolean, ColumnType::Super) => true,
        (from, ColumnType::Super) => from.is_text() || from.is_number(),
        // Text is checked value by value, which lets a number too long for DECIMAL be narrowed.
        (from, to) => from == to || (to.is_number() && (from.is_number() || from.is_text())),
    };
    if !convertible {
        return Err(wrong(format!("column `{}` is {} and cannot load as {column_type}", listed.name, found.native))
            .remedy("Convert it in a model"));
    }
    if listed.encoding.is_some() && !found.natural.is_text() {
        return Err(wrong(format!(
            "column `{}` is {}, but `encoding` applies only to text",
            listed.name, found.native
        )));
    }
    let ColumnSpec { name, policy, encoding, .. } = listed.clone();
    Ok(Column { name, source: found.clone(), column_type, policy, encoding })
}

/// By default rows are spread and sorted by key, which lets an upsert join without moving them.
fn layout(spec: &LoadSpec, columns: &[Column], key: &[usize], cursor: &[usize]) -> Result<Layout> {
    let named = |role, name: &Ident| match name.as_str() {
        SNAPSHOT_ID if spec.mode == Mode::Snapshot => Ok(name.clone()),
        _ => find(columns, role, name.as_str()).map(|at| columns[at].name.clone()),
    };
    let sortable = |positions: &[usize]| -> Vec<Ident> {
        let chosen = positions.iter().map(|&at| &columns[at]);
        chosen.filter(|column| column.column_type.is_plain()).map(|column| column.name.clone()).collect()
    };
    let distribution = match (&spec.layout.distribution, sortable(key).as_slice()) {
        (Some(Distribution::Key(name)), _) => Distribution::Key(named("distribution", name)?),
        (Some(style), _) => style.clone(),
        (None, [only]) if key.len() == 1 => Distribution::Key(only.clone()),
        (None, _) => Distribution::Auto,
    };
    let sort = match &spec.layout.sort {
        Some(names) => names.iter().map(|name| named("sort", name)).collect::<Result<_>>()?,
        None if spec.mode == Mode::Snapshot => [vec![Ident::fixed(SNAPSHOT_ID)], sortable(key)].concat(),
        None if key.is_empty() => match spec.kind {
            SourceKind::Database => sortable(cursor),
            SourceKind::Files(_) => sortable(columns.iter().position(|column| column.column_type.is_time()).as_slice()),
        },
        None => sortable(key),
    };
    Ok(Layout { distribution: Some(distribution), sort: Some(sort) })
}
