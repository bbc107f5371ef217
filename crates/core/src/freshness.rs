//! Tells a model, a mart or an export that is up to date from one that has to be made again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Zoned;
use serde::{Deserialize, Serialize};

use crate::failure::Result;
use crate::identity;
use crate::name::TableName;
use crate::rollup::Feed;
use crate::spec::{Body, DerivedSpec, Export};
use crate::state::TableState;

/// A derived table, seen through the views that it reads: they hold no rows of their own.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Derivation {
    pub spec: DerivedSpec,
    /// The tables that its rows come from, and the views on the way, which the warehouse may hold in an older form.
    pub roots: BTreeSet<TableName>,
    /// Covers its own settings and those views'.
    pub definition: String,
    pub is_volatile: bool,
    /// The run names it, and so builds it whatever has changed.
    pub is_forced: bool,
}

/// What one build is made from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Basis {
    pub stamp: String,
    /// False if an input may have changed unseen.
    pub is_settled: bool,
    pub feed: Option<Feed>,
}

impl Derivation {
    /// `views` has every view that comes before it.
    pub fn new(spec: &DerivedSpec, views: &BTreeMap<TableName, Self>, is_forced: bool) -> Self {
        let (mut roots, mut definitions, mut is_volatile) = (BTreeSet::new(), Vec::new(), spec.is_volatile);
        for input in &spec.inputs {
            roots.insert(input.clone());
            let Some(view) = views.get(input) else { continue };
            roots.extend(view.roots.iter().cloned());
            definitions.push(&view.definition);
            is_volatile |= view.is_volatile;
        }
        let definition = identity::of_definition(spec, &definitions);
        Self { spec: spec.clone(), roots, definition, is_volatile, is_forced }
    }

    /// `states` has the state of each root.
    pub fn basis(&self, states: &BTreeMap<TableName, TableState>) -> Result<Basis> {
        let versions: Vec<_> = states.values().map(TableState::settled_version).collect();
        let feed = match &self.spec.body {
            Body::Rollup(rollup) => {
                let source = states.get(&rollup.grain.from).cloned().unwrap_or_default();
                Some(Feed::of(&self.spec.table, rollup, &source)?)
            }
            Body::View(_) | Body::Table(_) => None,
        };
        let definition = feed.iter().fold(self.definition.clone(), |definition, feed| feed.defining(definition));
        Ok(Basis { stamp: identity::of_build(&definition, &versions), is_settled: !versions.contains(&None), feed })
    }

    /// Whether there is nothing to build. A rollup's empty periods become final all the same.
    pub fn try_pass_over(&self, basis: &Basis, state: &mut TableState, at: &Zoned) -> bool {
        let may_stay =
            basis.is_settled && !self.is_volatile && !self.is_forced && state.prepared && state.lock.is_none();
        let Some(built) = state.built.as_mut().filter(|built| may_stay && built.stamp.as_ref() == Some(&basis.stamp))
        else {
            return false;
        };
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
