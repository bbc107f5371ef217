//! How far each tenant of a table has been loaded. It is kept in S3, as thousands would not fit a DynamoDB item.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::agreement::Agreement;
use crate::cursor::Watermark;
use crate::name::Ident;
use crate::source::writers::PendingWatermark;

/// Within the bound on all tenants' ranges.
pub const MAX_TENANTS: usize = 4000;

/// By schema, of every tenant whose rows the table may have.
pub type Positions = BTreeMap<String, Position>;

/// By default nothing is known, and the tenant is read whole.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub watermark: Watermark,
    pub pending_watermark: Option<PendingWatermark>,
    /// A digest of the columns that were read, as its own table has them.
    pub columns: String,
    /// The columns that only other tenants have.
    pub lacks: BTreeSet<Ident>,
    pub instance: Option<String>,
    pub agreement: Option<Agreement>,
}

impl Position {
    /// Has the tenant read whole, and keeps what is known of its stored rows.
    pub fn unsure(self) -> Self {
        Self { lacks: self.lacks, instance: self.instance, ..Self::default() }
    }
}
