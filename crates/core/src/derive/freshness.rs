//! Tells a model, a mart or an export that is up to date from one that has to be made again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Zoned;
use serde::{Deserialize, Serialize};

use super::rollup::Feed;
use crate::failure::{Kind, Result};
use crate::identity;
use crate::name::{Ident, TableName};
use crate::spec::checks::{SourceChecks, go_by_time};
use crate::spec::derived::{Body, DerivedSpec, Export};
use crate::spec::query::Query;
use crate::state::table::TableState;

/// A derived table, seen through the views that it reads: they hold no rows of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derivation {
    pub spec: DerivedSpec,
    /// The tables that its rows come from, and the views on the way, which the warehouse may hold in an older form.
    pub roots: BTreeSet<TableName>,
    /// Covers its own settings and those views'.
    pub definition: String,
    pub is_volatile: bool,
    /// The run builds it whatever has changed.
    pub is_forced: bool,
    /// The run names it, so what the run was allowed is meant for it.
    #[serde(default)]
    pub is_named: bool,
    /// The roots and the definition of its rows alone, which no check or grant bears on.
    #[serde(default)]
    pub row_roots: BTreeSet<TableName>,
    #[serde(default)]
    pub row_definition: String,
    /// One of its rows may be worked out from several of an input's, here or in a view.
    #[serde(default)]
    pub mixes_rows: bool,
}

/// What one build is made from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub stamp: String,
    /// False if an input may have changed unseen.
    pub is_settled: bool,
    pub feed: Option<Feed>,
    /// See [`crate::state::Built::vanished`].
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub vanished: BTreeSet<(TableName, Ident)>,
    /// Of its rows alone: see [`TableState::epoch`], and a stamp if their roots are settled.
    #[serde(default)]
    pub epoch: String,
    #[serde(default)]
    pub row_stamp: Option<String>,
    /// Its rows come from several loaded tables, whose stamps are in the order of their commits only while none is
    /// being loaded. Says whether one is.
    #[serde(default)]
    pub is_racing: Option<bool>,
}

impl Derivation {
    /// `views` has every view that comes before it.
    pub fn new(spec: &DerivedSpec, views: &BTreeMap<TableName, Self>, is_forced: bool) -> Self {
        let (mut roots, mut definitions, mut is_volatile) = (BTreeSet::new(), Vec::new(), spec.is_volatile);
        let (mut row_roots, mut row_definitions) = (BTreeSet::new(), Vec::new());
        let mut mixes_rows = spec.body.select().is_some_and(Query::may_mix_rows);
        for input in &spec.inputs {
            let gives_rows = !spec.checked_against.contains(input);
            roots.insert(input.clone());
            row_roots.extend(gives_rows.then(|| input.clone()));
            let Some(view) = views.get(input) else { continue };
            roots.extend(view.roots.iter().cloned());
            definitions.push(&view.definition);
            is_volatile |= view.is_volatile;
            if gives_rows {
                row_roots.extend(view.row_roots.iter().cloned());
                row_definitions.push(&view.row_definition);
                mixes_rows |= view.mixes_rows;
            }
        }
        let (definition, row_definition) =
            (identity::of_definition(spec, &definitions), identity::of_rows(spec, &row_definitions));
        Self {
            spec: spec.clone(),
            roots,
            definition,
            is_volatile,
            is_forced,
            is_named: false,
            row_roots,
            row_definition,
            mixes_rows,
        }
    }

    /// `states` has the state of each root.
    pub fn basis(&self, states: &BTreeMap<TableName, TableState>) -> Result<Basis> {
        let versions: Vec<_> = states.values().map(TableState::settled_version).collect();
        let feed = match &self.spec.body {
            Body::Rollup(rollup) => {
                let source = states.get(&rollup.grain.from).cloned().unwrap_or_default();
                Some(Feed::of(&self.spec.table, rollup, &source)?)
            }
            Body::View(_) | Body::Table(_) | Body::Incremental(_) | Body::History(_) | Body::Lookup(_) => None,
        };
        let definition = feed.iter().fold(self.definition.clone(), |definition, feed| feed.defining(definition));
        let vanished = self.vanished(states)?;
        let definition =
            vanished.iter().fold(definition, |definition, (table, column)| format!("{definition} {table} {column}"));
        let of_rows: Vec<_> = self.row_roots.iter().filter_map(|root| states.get(root)).collect();
        let row_versions: Vec<_> = of_rows.iter().map(|state| state.settled_version()).collect();
        let loaded: Vec<_> = of_rows.iter().filter(|state| state.loaded.is_some()).collect();
        let epoch = if self.mixes_rows { TableState::epoch_of_additions } else { TableState::epoch };
        Ok(Basis {
            epoch: identity::of_epoch(&self.row_definition, &of_rows.iter().copied().map(epoch).collect::<Vec<_>>()),
            row_stamp: (!row_versions.contains(&None)).then(|| identity::of_build(&self.row_definition, &row_versions)),
            is_racing: (loaded.len() > 1).then(|| loaded.iter().any(|state| state.lock.is_some())),
            stamp: identity::of_build(&definition, &versions),
            is_settled: !versions.contains(&None),
            feed,
            vanished,
        })
    }

    /// Fails if it names a column that its source has lost, since after a rename the sums of that would be wrong.
    fn vanished(&self, states: &BTreeMap<TableName, TableState>) -> Result<BTreeSet<(TableName, Ident)>> {
        let mut vanished = BTreeSet::new();
        for (table, state) in states {
            let own = state.loaded.iter().flat_map(|loaded| &loaded.columns).filter(|column| column.has_vanished);
            vanished.extend(own.map(|column| (table.clone(), column.name.clone())));
            vanished.extend(state.built.iter().flat_map(|built| built.vanished.clone()));
        }
        let names = |name: &str| match &self.spec.body {
            Body::Rollup(rollup) => rollup.columns_read().iter().any(|column| column.as_str() == name),
            Body::Incremental(incremental) if incremental.increment.mentions(name) => true,
            body => body.select().is_some_and(|query| query.mentions(name)),
        };
        if let Some((table, column)) = vanished.iter().find(|(_, column)| names(column.as_str())) {
            return Err(Kind::Schema.because(format!("it reads `{column}`, which the source of {table} no longer has, so new rows lack it")).remedy(format!("If that was a rename, write `{column}: {{from: NEW_NAME}}` in the table's `columns:`. Otherwise write \
                 `{column}: retired` or `{column}: drop`")));
        }
        Ok(if names("*") { vanished } else { BTreeSet::new() })
    }

    /// Whether its rows are those that a build would give.
    pub fn is_built(&self, basis: &Basis, state: &TableState) -> bool {
        let may_stay = basis.is_settled && !self.is_volatile && !self.is_forced && state.prepared;
        may_stay && state.built.as_ref().is_some_and(|built| built.stamp.as_ref() == Some(&basis.stamp))
    }

    /// Whether there is nothing to do. A rollup's empty periods become final all the same.
    pub fn try_pass_over(&self, basis: &Basis, state: &mut TableState, at: &Zoned) -> bool {
        let may_stay = self.is_built(basis, state) && state.lock.is_none() && !go_by_time(&self.spec.checks);
        let described = identity::of_description(&self.spec.description);
        let Some(built) = state.built.as_mut().filter(|built| may_stay && built.described == described) else {
            return false;
        };
        // Release 1 did not keep it.
        built.definition.get_or_insert_with(|| self.row_definition.clone());
        // Its stamp covers its grants, and release 1 kept no list of them.
        state.grantees.clone_from(&self.spec.grants);
        if let Some(rolled) = &mut built.rolled {
            let final_before = rolled.final_before.max(rolled.spec.final_before(at));
            if rolled.has_provisional_rows && final_before != rolled.final_before {
                return false;
            }
            rolled.final_before = final_before;
        }
        true
    }
}

impl SourceChecks {
    /// `states` has the state of each input.
    pub fn basis(&self, states: &BTreeMap<TableName, TableState>) -> Basis {
        let versions: Vec<_> = states.values().map(TableState::settled_version).collect();
        let stamp = identity::of_build(&identity::of_source_checks(self), &versions);
        Basis { stamp, is_settled: !versions.contains(&None), ..Basis::default() }
    }

    pub fn have_passed(&self, basis: &Basis, state: &TableState) -> bool {
        let may_fail_now = self.is_volatile || go_by_time(&self.checks) || !basis.is_settled;
        !may_fail_now && state.checked.as_ref() == Some(&basis.stamp)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exportation {
    pub table: TableName,
    pub export: Export,
    pub is_forced: bool,
}

impl Exportation {
    pub fn stamp(&self, state: &TableState) -> String {
        identity::of_export(state.version, self.export)
    }

    pub fn is_up_to_date(&self, state: &TableState) -> bool {
        !self.is_forced && state.exported == Some(self.stamp(state))
    }
}
