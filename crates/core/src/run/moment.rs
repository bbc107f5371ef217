//! One moment for all of a source's tables.
//!
//! After the loads, one function reads in one snapshot what has changed in each table since. It takes no table's lock,
//! and only leaves batches in S3. A table takes its batch as the open one if nobody has held the table in between, and
//! its load then runs once more, to commit it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::history::{Outcome, Status};
use super::payload::Deference;
use super::plan::{NOT_STARTED, Plan, Task};
use super::transitions::Records;
use crate::name::TableName;
use crate::source::moment::{Alignment, Moment};
use crate::spec::load::{LoadSpec, Mode};
use crate::state::open_write::OpenBatch;
use crate::state::table::TableState;

/// A larger table is not scanned a second time in one run.
pub const MAX_COMPARED_ROWS: u64 = 1_000_000;
const HELD_SINCE: &str = "another run has worked on it since its load";

pub type Readings = BTreeMap<TableName, Reading>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Read {
        moment: Moment,
        /// The table's, when it was looked at. Every later holder raises it.
        token: u64,
        /// Nothing if the table is as of the moment already.
        batch: Option<OpenBatch>,
    },
    LeftOut(String),
}

/// Why a table cannot be brought to a moment, if that shows without a look at the source.
pub fn obstacle(
    plan: &Plan,
    task: &Task,
    spec: &LoadSpec,
    state: &TableState,
    outcome: Option<&Outcome>,
) -> Option<&'static str> {
    let is_loaded = outcome.is_some_and(|outcome| outcome.is_done(&task.fingerprint)) && state.loaded.is_some();
    if !is_loaded {
        Some("its load did not succeed")
    } else if spec.mode == Mode::Snapshot {
        Some("a snapshot stays as it was taken")
    } else if state.lock.is_some()
        || state.has_open_write()
        || plan.deference(&task.work, state) != Deference::default()
    {
        Some(HELD_SINCE)
    } else {
        None
    }
}

impl Records {
    /// Acts on what a moment has read for the table.
    pub fn take_reading(&mut self, reading: &Reading) {
        let Self { table, outcome } = self;
        outcome.alignment = Some(match reading {
            Reading::LeftOut(why) => Alignment::Apart(why.clone()),
            // An earlier attempt has given it the batch.
            Reading::Read { batch: Some(batch), .. } if table.open.as_ref() == Some(batch) => return,
            Reading::Read { moment, .. } if outcome.alignment == Some(Alignment::At(*moment)) => return,
            Reading::Read { token, .. } if *token != table.token => Alignment::Apart(HELD_SINCE.into()),
            Reading::Read { moment, batch: None, .. } => Alignment::At(*moment),
            Reading::Read { batch: Some(batch), .. } => {
                (table.token, table.open) = (batch.id.token, Some(batch.clone()));
                (outcome.status, outcome.ended, outcome.has_succeeded) = (Status::Running, None, true);
                Alignment::CatchingUp
            }
        });
    }

    /// Has work that an earlier pass did be done again, as its inputs move on to a later moment.
    pub fn reopen(&mut self, pass: &str, now: Timestamp) {
        if self.outcome.status == Status::Succeeded && self.outcome.pass != pass {
            self.outcome.end(Status::Skipped, Some(NOT_STARTED.into()), now);
        }
    }
}
