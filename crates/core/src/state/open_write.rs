//! A write that has begun, and belongs to its table and not to a run.
//!
//! It is noted in the table's state before its SQL is sent, and ends in one commit with an id of
//! its own. A later holder finishes it, or abandons it under that same id. So it goes in once or
//! not at all, and the ledger says which.

use serde::{Deserialize, Serialize};

use super::{OpenBatch, TableState};
use crate::load::work::WorkTables;
use crate::name::{Ident, TableName};
use crate::retention::restore;
use crate::sql::{drop_table, publish};
use crate::upkeep::OpenUpkeep;

/// A model, a mart or a restored table that is being made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenBuild {
    pub token: u64,
}

#[derive(Debug, Clone, Copy)]
pub enum OpenWrite<'a> {
    Batch(&'a OpenBatch),
    Upkeep(&'a OpenUpkeep),
    Build(OpenBuild),
}

impl OpenWrite<'_> {
    /// Of the commit that ends it, which is either its change to the table or its abandonment.
    pub fn commit_id(self) -> String {
        match self {
            Self::Batch(batch) => batch.id.to_string(),
            Self::Upkeep(upkeep) => format!("{}_upkeep", upkeep.token),
            Self::Build(build) => format!("{}_publish", build.token),
        }
    }

    /// Drops whatever it may have left beside the table.
    pub fn clear(self, table: &TableName, staging: &Ident) -> Vec<String> {
        let own = match self {
            Self::Batch(batch) => vec![WorkTables::new(staging, table, batch.id).drop_all()],
            Self::Upkeep(_) => vec![drop_table(&crate::sql::upkeep::read_back_table(table))],
            Self::Build(_) => restore::work_tables(table).iter().map(drop_table).collect(),
        };
        [own, publish::clear(table)].concat()
    }
}

impl TableState {
    pub fn has_open_write(&self) -> bool {
        self.open.is_some() || self.upkeep.open.is_some() || self.building.is_some()
    }

    /// Upkeep that an earlier holder began. Until it is settled, nobody knows which rows are archived.
    pub fn upkeep_left_open(&self) -> Option<&OpenUpkeep> {
        self.upkeep.open.as_ref().filter(|open| open.token != self.token)
    }

    pub fn build_left_open(&self) -> Option<OpenBuild> {
        self.building.filter(|open| open.token != self.token)
    }
}
