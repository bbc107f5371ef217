//! Fits a table's settings to what the source really has, giving the columns that leave it.

use std::collections::HashSet;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::cursor;
use crate::failure::{Failure, Kind, Result};
use crate::files;
use crate::name::{Ident, did_you_mean};
use crate::source::coverage::Covered;
use crate::source::database::DatabaseId;
use crate::source::loaded::{Loaded, LoadedColumn};
use crate::source::personal;
use crate::spec::{ColumnSpec, Deletes, Distribution, Layout, LoadSpec, Mode, Policy, Relation};
use crate::types::ColumnType;

/// Keeps a table's state inside a DynamoDB item.
pub const MAX_COLUMNS: usize = 1000;
pub const SNAPSHOT_ID: &str = "snapshot_id";
pub const DELETED_AT: &str = "_deleted_at";
/// Begins the names of the columns that Nightshift's own SQL adds.
const OWN_PREFIX: &str = "_nightshift_";
/// Redshift's system columns, and ours.
pub const BANNED_NAMES: [&str; 8] = ["oid", "tableoid", "xmin", "xmax", "cmin", "cmax", "ctid", DELETED_AT];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    /// The type as the source spells it.
    pub native: String,
    /// The Redshift type that holds it.
    pub natural: ColumnType,
    pub nullable: bool,
    /// Whether the source sorts it as it compares it with a literal, so that reads can be cut on it.
    pub orderable: bool,
    /// Its character set, if that has bytes for which the server knows no character.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<String>,
    /// Worked out when it is read, and so in the reader's time zone.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_virtual: bool,
}

impl SourceColumn {
    /// One of which nothing else is known.
    pub fn new(name: &str, natural: ColumnType) -> Self {
        let (name, native) = (name.to_owned(), natural.to_string());
        Self { name, native, natural, nullable: true, orderable: false, charset: None, is_virtual: false }
    }

    pub fn is_padded(&self) -> bool {
        is_padded(&self.native)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceTable {
    pub relation: Relation,
    pub is_view: bool,
    pub columns: Vec<SourceColumn>,
    pub primary_key: Vec<String>,
    /// Changes when the table is made again, emptied at once, or rewritten.
    pub instance: Option<String>,
    /// Whether the server is known to keep its clock in UTC.
    pub server_is_utc: Option<bool>,
    pub database: Option<DatabaseId>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    pub name: Ident,
    pub source: SourceColumn,
    pub column_type: ColumnType,
    pub policy: Policy,
    /// What its bytes are in, whatever the database says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
}

impl Column {
    pub fn kept(name: Ident, source: SourceColumn) -> Self {
        Self { name, column_type: source.natural, source, policy: Policy::Keep, encoding: None }
    }
}

/// What is read of a table. `key`, `cursor` and `order` are positions in `columns`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shape {
    pub relation: Relation,
    pub is_view: bool,
    pub columns: Vec<Column>,
    pub key: Vec<usize>,
    pub cursor: Vec<usize>,
    /// What slices and checkpoints are cut on. Empty if the table must be read in one statement.
    pub order: Vec<usize>,
    pub layout: Layout,
    /// For a table with a `start`, the only rows that are read. A survey sets it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub covered: Option<Covered>,
    /// The fields of files that stay behind until the user has listed them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreviewed: Vec<String>,
}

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
        let unreviewed =
            source.columns.iter().filter(|column| spec.files.is_some() && awaits_review(source, column, before));
        let unreviewed = unreviewed.map(|column| column.name.clone()).collect();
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
        };
        shape.check(spec, source)?;
        let [file, _] = files::added_columns();
        shape.columns.extend(spec.files.is_some().then_some(file));
        Ok(shape)
    }

    pub fn at<'a>(&'a self, positions: &'a [usize]) -> impl Iterator<Item = &'a Column> + Clone {
        positions.iter().map(|&at| &self.columns[at])
    }

    pub fn names(&self) -> impl Iterator<Item = &Ident> + Clone {
        self.columns.iter().map(|column| &column.name)
    }

    pub fn key_names(&self) -> Vec<Ident> {
        self.at(&self.key).map(|column| column.name.clone()).collect()
    }

    pub fn typed_key(&self) -> Vec<(Ident, ColumnType)> {
        self.at(&self.key).map(|column| (column.name.clone(), column.column_type)).collect()
    }

    /// The same table narrowed to what finding deleted rows needs.
    pub fn keys_only(&self) -> Self {
        let kept: Vec<_> =
            (0..self.columns.len()).filter(|at| self.key.contains(at) || self.order.contains(at)).collect();
        let moved = |positions: &[usize]| positions.iter().filter_map(|at| kept.binary_search(at).ok()).collect();
        Self {
            columns: self.at(&kept).cloned().collect(),
            key: moved(&self.key),
            order: moved(&self.order),
            cursor: Vec::new(),
            layout: Layout::default(),
            ..self.clone()
        }
    }

    fn check(&self, spec: &LoadSpec, source: &SourceTable) -> Result<()> {
        let relation = &source.relation;
        if self.key.is_empty() && (spec.mode == Mode::Upsert || spec.deletes != Deletes::Ignore) {
            return Err(wrong(if source.primary_key.is_empty() {
                format!(
                    "{relation} has no primary key. Name its unique columns in `key:`, or use `mode: replace` or `mode: append`"
                )
            } else {
                format!(
                    "the primary key of {relation} ({}) is not among `columns:`. List it, or set `key:`",
                    source.primary_key.join(", ")
                )
            }));
        }
        if spec.mode == Mode::Append && self.key.is_empty() && self.cursor.is_empty() && spec.files.is_none() {
            return Err(wrong(format!(
                "appending {relation} takes a `key:` or a `cursor:`, to tell new rows from old"
            )));
        }
        if let Some(column) = self.at(&self.key).find(|column| matches!(column.policy, Policy::Mask | Policy::Redact)) {
            return Err(wrong(format!(
                "key column `{}` would not stay unique under `{}`. Use `hash`",
                column.name,
                column.policy.name()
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

/// Whether a source fills values of this type up with spaces.
pub fn is_padded(native: &str) -> bool {
    native.starts_with("character(")
}

fn wrong(message: String) -> Failure {
    Kind::Project.because(message)
}

/// The one item of that name, preferring the exact spelling to another letter case.
pub fn find_by_name<'a, T>(items: &'a [T], name: &str, name_of: impl Fn(&T) -> &str) -> Option<&'a T> {
    items.iter().find(|item| name_of(item) == name).or_else(|| {
        let name = name.to_lowercase();
        let mut alike = items.iter().filter(|item| name_of(item).to_lowercase() == name);
        alike.next().filter(|_| alike.next().is_none())
    })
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
            "{} gives {} columns, but a table loads 1 to {MAX_COLUMNS}. List the ones you need",
            source.relation,
            columns.len()
        )));
    }
    let mut taken = HashSet::new();
    for column in &columns {
        let name = column.name.as_str();
        let is_added = (spec.mode == Mode::Snapshot && name == SNAPSHOT_ID)
            || (spec.files.is_some() && [files::FILE_COLUMN, files::POSITION_COLUMN].contains(&name));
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
    columns.iter().filter(|_| spec.files.is_some()).try_for_each(|column| check_not_inside_kept(column, &columns))?;
    Ok(columns)
}

/// A policy on `context.email` would be no use beside all of `context` as it is.
fn check_not_inside_kept(column: &Column, columns: &[Column]) -> Result<()> {
    let Some((outer, _)) = column.source.name.split_once(['.', '[']).filter(|_| column.policy != Policy::Keep) else {
        return Ok(());
    };
    match columns.iter().find(|other| other.policy == Policy::Keep && other.source.name.eq_ignore_ascii_case(outer)) {
        None => Ok(()),
        Some(kept) => Err(wrong(format!(
            "column `{}` is `{}`, but its values would load as they are inside `{}`. Set `{2}: drop`, or give it a policy",
            column.name,
            column.policy.name(),
            kept.name
        ))),
    }
}

fn needs_rename(column: &SourceColumn, why: &str) -> Failure {
    wrong(format!(
        "{why}. Rename it: `columns: {{new_name: {{from: {:?}}}, \"*\": keep}}` (\"*\" keeps the other columns)",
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
        // Text is checked value by value, which lets a number too long for DECIMAL be narrowed.
        (from, to) => from == to || (to.is_number() && (from.is_number() || from.is_text())),
    };
    if !convertible {
        return Err(wrong(format!(
            "column `{}` is {} and cannot load as {column_type}. Convert it in a model",
            listed.name, found.native
        )));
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
        chosen
            .filter(|column| !matches!(column.column_type, ColumnType::Varbyte(_)))
            .map(|column| column.name.clone())
            .collect()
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
        None if spec.files.is_some() && key.is_empty() => {
            sortable(columns.iter().position(|column| column.column_type.is_time()).as_slice())
        }
        None => sortable(if key.is_empty() { cursor } else { key }),
    };
    Ok(Layout { distribution: Some(distribution), sort: Some(sort) })
}
