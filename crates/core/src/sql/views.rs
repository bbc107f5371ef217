//! Other people's ordinary views, which are bound to a table and not to its name.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog::{BOUND_VIEWS, Existing, RELATIONS, is_relation, name_at};
use super::table::ExistingColumn;
use super::{Row, text};
use crate::name::{Ident, TableName};

/// A swap's transaction holds two statements for each view at least, and 40 in all.
pub const MAX_REPOINTED: usize = 16;
/// How many views on views are followed, to learn their order.
pub const MAX_FOLLOWED: usize = 500;
/// The Data API returns no row of over 64 KB.
const MAX_DEFINITION_BYTES: usize = 60_000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
struct View {
    /// The relations that it reads, with the columns that it uses of each.
    uses: BTreeMap<TableName, BTreeSet<Ident>>,
    /// Nothing if it is too long to fetch.
    definition: Option<String>,
    /// Looked up only for a view that has to be dropped and made again.
    details: Option<Existing>,
}

/// Every view that reads a table, directly or through others.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Views(BTreeMap<TableName, View>);

/// The statements that go around a swap's renames.
#[derive(Debug, Default)]
pub struct Repointing {
    /// Outermost view first, the order in which readers lock them. Any other order could deadlock.
    pub before: Vec<String>,
    pub after: Vec<String>,
}

fn is_any_of(relations: &[TableName]) -> String {
    relations.iter().map(|relation| format!("({})", is_relation(relation))).collect::<Vec<_>>().join(" OR ")
}

/// Divides by zero, and so undoes the transaction, if a view is still bound to `table`.
pub fn assert_none_on(table: &TableName) -> String {
    format!(
        "SELECT 1 / CASE WHEN COUNT(*) = 0 THEN 1 ELSE 0 END FROM {RELATIONS} {BOUND_VIEWS} WHERE {}",
        is_relation(table)
    )
}

impl Views {
    /// The views on some relations: what they use, and their definitions.
    pub fn queries(relations: &[TableName]) -> Vec<String> {
        let (is_read, definition) = (is_any_of(relations), "pg_get_viewdef(v.oid, true)");
        vec![
            format!(
                "SELECT DISTINCT vn.nspname AS view_schema, v.relname AS view_name, n.nspname, c.relname, a.attname FROM {RELATIONS} {BOUND_VIEWS} \
                 LEFT JOIN pg_catalog.pg_attribute AS a ON a.attrelid = c.oid AND a.attnum = d.refobjsubid WHERE {is_read}"
            ),
            format!(
                "SELECT vn.nspname, v.relname, CASE WHEN OCTET_LENGTH({definition}) < {MAX_DEFINITION_BYTES} THEN {definition} END AS body \
                 FROM pg_catalog.pg_class AS v JOIN pg_catalog.pg_namespace AS vn ON vn.oid = v.relnamespace \
                 WHERE v.oid IN (SELECT v.oid FROM {RELATIONS} {BOUND_VIEWS} WHERE {is_read})"
            ),
        ]
    }

    /// Takes the answers to [`Views::queries`], and returns the views that were not known yet.
    pub fn add(&mut self, answers: &[Vec<Row>]) -> Vec<TableName> {
        let [uses, definitions] = answers else { return Vec::new() };
        let new: BTreeSet<_> =
            uses.iter().map(|row| name_at(row, 0)).filter(|name| !self.0.contains_key(name)).collect();
        for row in uses {
            let columns = self.0.entry(name_at(row, 0)).or_default().uses.entry(name_at(row, 2)).or_default();
            columns.insert(Ident::verbatim(text(row, 4)));
        }
        for row in definitions {
            let body = text(row, 2).trim().trim_end_matches(';');
            self.0.entry(name_at(row, 0)).or_default().definition = (!body.is_empty()).then(|| body.to_owned());
        }
        new.into_iter().collect()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn describe(&mut self, name: &TableName, details: Option<Existing>) {
        self.0.entry(name.clone()).or_default().details = details;
    }

    /// The views that use a column of `table` for which `is_meant` holds.
    pub fn using(&self, table: &TableName, is_meant: impl Fn(&Ident) -> bool) -> BTreeSet<TableName> {
        let is_user = |view: &View| view.uses.get(table).is_some_and(|columns| columns.iter().any(&is_meant));
        self.0.iter().filter(|(_, view)| is_user(view)).map(|(name, _)| name.clone()).collect()
    }

    /// A view cannot be replaced by one with other types, so these have to be dropped first.
    pub fn to_remake(
        &self,
        table: &TableName,
        live: &[ExistingColumn],
        built: &[ExistingColumn],
    ) -> BTreeSet<TableName> {
        let is_retyped = |name: &Ident| built.iter().any(|column| column.name == *name && !live.contains(column));
        let mut remade = self.using(table, is_retyped);
        for name in self.innermost_first() {
            if self.0[name].uses.keys().any(|read| remade.contains(read)) {
                remade.insert(name.clone());
            }
        }
        remade
    }

    /// Fails with what stands in the way.
    pub fn repoint(&self, table: &TableName, remade: &BTreeSet<TableName>) -> Result<Repointing, String> {
        let mut repointing = Repointing::default();
        for name in self.innermost_first() {
            let (view, is_remade) = (&self.0[name], remade.contains(name));
            if !is_remade && !view.uses.contains_key(table) {
                continue;
            }
            let definition =
                view.definition.as_ref().ok_or_else(|| format!("the view {name} is too long to read back"))?;
            // Redshift keeps a materialized view as a view whose text is its CREATE statement.
            if definition.to_lowercase().starts_with("create") {
                return Err(format!("a swap would break the materialized view {name}"));
            }
            let replace = format!("CREATE OR REPLACE VIEW {} AS {definition}", name.sql());
            repointing.after.push(replace.clone());
            if !is_remade {
                // This changes nothing. It takes the view's lock, which LOCK cannot.
                repointing.before.insert(0, replace);
                continue;
            }
            let details = view.details.as_ref().filter(|details| details.is_wholly_seen && details.pins.is_empty());
            let details = details.ok_or_else(|| format!("{name} cannot be made again as it is"))?;
            repointing.before.insert(0, format!("DROP VIEW {}", name.sql()));
            repointing.after.extend(details.bequeath(name, true, &details.columns));
            repointing.after.extend(details.hand_over(name));
        }
        Ok(repointing)
    }

    fn innermost_first(&self) -> Vec<&TableName> {
        let (mut ordered, mut waiting) = (Vec::new(), self.0.keys().collect::<BTreeSet<_>>());
        loop {
            let is_ready = |name: &&TableName| !self.0[*name].uses.keys().any(|read| waiting.contains(read));
            let ready: Vec<_> = waiting.iter().copied().filter(is_ready).collect();
            if ready.is_empty() {
                return ordered.into_iter().chain(waiting).collect();
            }
            waiting.retain(|name| !ready.contains(name));
            ordered.extend(ready);
        }
    }
}
