//! Which of the project's models and marts differ from those that the warehouse has.

use std::collections::BTreeMap;

use super::freshness::Derivation;
use crate::name::TableName;
use crate::spec::derived::Body;
use crate::spec::project::Project;
use crate::state::table::TableState;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    New,
    /// Its own SQL, or that of a view which it reads.
    Redefined,
}

pub fn of(project: &Project, states: &BTreeMap<TableName, TableState>) -> BTreeMap<TableName, Edit> {
    let (mut views, mut edits) = (BTreeMap::new(), BTreeMap::new());
    for spec in &project.derived {
        let derivation = Derivation::new(spec, &views, false);
        let of_root = |root: &TableName| (root.clone(), states.get(root).cloned().unwrap_or_default());
        let edit = match states.get(&spec.table).and_then(|state| state.built.as_ref()) {
            None => Some(Edit::New),
            Some(built) => match &built.definition {
                Some(definition) => *definition != derivation.row_definition,
                // Release 1 kept only a stamp, which covers the inputs too.
                None => {
                    derivation.basis(&derivation.roots.iter().map(of_root).collect()).ok().map(|basis| basis.stamp)
                        != built.stamp
                }
            }
            .then_some(Edit::Redefined),
        };
        edits.extend(edit.map(|edit| (spec.table.clone(), edit)));
        if matches!(spec.body, Body::View(_)) {
            views.insert(spec.table.clone(), derivation);
        }
    }
    edits
}
