//! A look at the sources that changes nothing, for `plan`, `doctor` and `status`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::changes::health::Health;
use crate::changes::state::LogState;
use crate::load::survey::Survey;
use crate::name::TableName;
use crate::reconcile::positions::Positions;
use crate::spec::load::LoadSpec;
use crate::state::table::TableState;

/// The tables of one source. On AWS this goes to the extract function, which alone can reach it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inquiry {
    pub project: String,
    pub environment: String,
    pub snapshot_id: i64,
    /// The time by which rows have expired.
    pub now: jiff::Zoned,
    pub tables: Vec<(LoadSpec, TableState)>,
    #[serde(default)]
    pub positions: BTreeMap<TableName, Positions>,
    /// With this it asks only how the source's log stands. The answer is a [`LogExamination`].
    #[serde(default)]
    pub log: Option<LogState>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Examined {
    /// What the next batch would be.
    pub survey: Survey,
    /// The cursors with which no index begins, where the table is large enough for that to matter.
    pub unindexed: Vec<String>,
}

/// Each table or why it cannot be read; or why the source cannot be reached.
pub type Examination = Result<BTreeMap<TableName, Result<Examined, String>>, String>;

pub type LogExamination = Result<Health, String>;
