//! What an open write may have left beside its table.

use super::work::WorkTables;
use crate::name::{Ident, TableName};
use crate::retention::restore;
use crate::sql::{drop_table, publish};
use crate::state::open_write::OpenWrite;

impl OpenWrite<'_> {
    /// Drops whatever it may have left beside the table.
    pub fn clear(self, table: &TableName, staging: &Ident) -> Vec<String> {
        let own = match self {
            Self::Batch(batch) => vec![WorkTables::new(staging, table, batch.id).drop_all()],
            Self::Upkeep(_) => vec![drop_table(&crate::retention::upkeep::read_back_table(table))],
            Self::Build(_) => {
                restore::work_tables(table).iter().chain([&publish::rows(table)]).map(drop_table).collect()
            }
        };
        [own, publish::clear(table)].concat()
    }
}
