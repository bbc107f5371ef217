//! Takes a subject's rows, or a column's values, out of a table and out of every copy that Nightshift made of it.
//!
//! A subject is known only by tokens, which are keyed hashes. The key stays in functions, since the warehouse's logs
//! keep every statement. So a function fetches a column's distinct values, and names those that match by number.

pub mod reach;
pub mod sql;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::command::command;
use crate::failure::{Kind, Result};
use crate::name::{Ident, TableName};
use crate::spec::load::LoadSpec;
use crate::state::table::TableState;

/// An erasure as it is asked for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EraseRequest {
    pub kind: String,
    /// One for each spelling of the subject.
    pub tokens: Vec<String>,
    /// A digest of the key that made them.
    pub key: String,
    /// The one tenant in which the value means this subject.
    pub tenant: Option<String>,
    /// The value is an address or a UUID, and so means the subject in whatever column it stands.
    pub is_distinctive: bool,
    pub dry_run: bool,
}

/// What one task takes out of one table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Erasure {
    pub target: Target,
    pub holding: Holding,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// The rows that have the subject in one of the columns. Without any, in any column of text.
    Subject {
        request: EraseRequest,
        columns: Vec<Ident>,
        tenant_column: Option<Ident>,
    },
    Column(Ident),
}

/// Which copies a table has.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holding {
    /// A loaded table has files.
    Loaded,
    Restored,
    /// It has the journal in which this table's loads note these columns.
    Rollup(TableName, BTreeSet<Ident>),
    Mart,
}

impl Erasure {
    pub fn is_dry_run(&self) -> bool {
        matches!(&self.target, Target::Subject { request, .. } if request.dry_run)
    }
}

impl TableState {
    /// Refuses a load that would not leave the erased out, such as one that was planned before `subject` was set.
    pub fn admit_load(&mut self, spec: &LoadSpec, is_accepted: bool) -> Result<()> {
        self.erased.retain(|kind| !is_accepted || spec.subjects.contains_key(kind));
        let Some(kind) = self.erased.iter().find(|kind| !spec.subjects.contains_key(*kind)) else { return Ok(()) };
        Err(Kind::Guard
            .because(format!("a {kind} has been erased from it, and this run has no `subject` to keep them out by. Nothing was changed"))
            .remedy(format!(
                "Give it `subject: {{{kind}: COLUMN}}`, and resume. If they may load again, run {}",
                command(format!("run --accept {}", spec.table))
            )))
    }
}

/// A task's part of the receipt, and how far it has got.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    /// By table, or by folder: the rows that went, or the values that did. For work files, the files.
    pub places: BTreeMap<String, u64>,
    /// By folder, the files that lack the column.
    pub unsearched: BTreeMap<String, u64>,
    /// The last file that is counted. It may not be rewritten yet, and all before it are.
    pub counted: String,
}

impl Sweep {
    /// Counts a file once, however often it is met.
    pub fn count(&mut self, key: &str, place: &str, found: Option<u64>) {
        if self.counted.as_str() < key {
            let counts = if found.is_some() { &mut self.places } else { &mut self.unsearched };
            *counts.entry(place.to_owned()).or_default() += found.unwrap_or(1);
            self.counted = key.to_owned();
        }
    }

    /// An attempt that is repeated finds less, or nothing.
    pub fn count_whole(&mut self, place: &str, found: u64) {
        let count = self.places.entry(place.to_owned()).or_default();
        *count = found.max(*count);
    }
}
