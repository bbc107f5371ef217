//! What a history is made of. The reference model and the real world each play these events.

pub mod settings;

use std::fmt::{self, Display};

use jiff::Timestamp;
use settings::{Setting, Settings, listed};

use crate::world::Fault;

#[derive(Debug, Clone)]
pub struct Script {
    pub settings: Settings,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// Of the table or the files that the project now names.
    Change(Change),
    Edit(Vec<(Setting, &'static str)>),
    NewHashKey,
    /// The slot is dropped, or the binlog purged.
    LoseLog,
    /// Someone makes a table of their own under our table's name, or drops it again.
    ForeignTable(bool),
    WaitDays(i64),
    Run(Request, Trouble),
    /// Of the latest run that did not succeed.
    Resume {
        accept: bool,
    },
    /// A plain run is planned, and then waits for `Proceed`.
    Plan,
    Proceed,
    /// Wakes the steps that were held.
    Release,
    /// The archived rows of this many days before now.
    Restore {
        days: i64,
    },
    /// Of the latest run that removed any.
    RestoreRemoved,
    BackUp,
    /// One side goes back to the backup, and the source changes: while it does not, nothing can notice.
    GoBack(Side),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Warehouse,
    State,
}

/// One of the two passes any filter.
pub const TWO_NEW_ROWS: Change = Change::Insert { rows: 2, days_old: 0, flaw: Flaw::None };

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Change {
    Insert {
        rows: u32,
        days_old: i64,
        flaw: Flaw,
    },
    Update(Pick, Flaw),
    /// An update that moves no cursor. Only reconciling, a backfill, a repair or a reload has to see it.
    Backdate(Pick),
    /// Inserts two rows whose stamps are all days old.
    InsertLate,
    /// Gives rows new ids, and moves no stamp.
    Rekey(Pick),
    /// The table goes back by so many changes, as from a backup, and its ids are given out again.
    Rewind(usize),
    Delete(Pick),
    /// Inserts the ids that were deleted, with new stamps.
    Revive,
    /// Inserts a copy of the newest row: an exact one, or one in the other `part`.
    Twin {
        is_exact: bool,
    },
    Truncate,
    /// TRUNCATE, and INSERT of the same rows.
    Rewrite,
    /// DROP and CREATE. The ids begin again, for other rows.
    Recreate {
        rows: u32,
    },
    AddExtra,
    DropExtra,
    Retype(&'static str, &'static str),
    PutFile {
        name: &'static str,
        first_id: u32,
        rows: u32,
        days_old: i64,
        flaw: Flaw,
    },
    /// Writes a file again, with its first rows alone.
    ShortenFile {
        name: &'static str,
        rows: usize,
    },
    ZeroFile(&'static str),
    DeleteFile(&'static str),
    /// Writes a file's bytes again, under its own name or another.
    SendFile {
        name: &'static str,
        to: &'static str,
        keeps_etag: bool,
        keeps_original: bool,
    },
}

impl Change {
    pub fn is_ddl(self) -> bool {
        matches!(
            self,
            Self::Truncate
                | Self::Rewrite
                | Self::Recreate { .. }
                | Self::AddExtra
                | Self::DropExtra
                | Self::Retype(..)
        )
    }
}

/// What is odd about the first of the rows that are written.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flaw {
    None,
    LongNote,
    BadMade,
    /// Its time has digits past the microsecond.
    FineMade,
    NullMade,
    BadChanged,
    NullChanged,
}

/// Rows by their ids.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pick {
    Oldest(usize),
    Newest(usize),
    AllButOldest(usize),
    AllButNewest(usize),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Request {
    pub command: Command,
    pub at: Option<Timestamp>,
    pub accept: bool,
    pub discard_history: bool,
    /// As a run that arriving files start, which does no upkeep.
    pub is_brief: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Command {
    #[default]
    Run,
    /// `--select` names the table.
    RunSelected,
    /// Ids or days: the edges of the windows, which are of one length.
    Backfill(Vec<String>),
    Reload,
    Verify,
    Repair,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    /// Strikes one write of a step. The workflow tries the step again.
    Fault {
        step: &'static str,
        write: usize,
        fault: Fault,
    },
    /// The step is killed after that write, or ends if it has fewer, and the run is cancelled.
    Cancel {
        step: &'static str,
        write: usize,
    },
    /// A second run starts when this step is next.
    Rival {
        step: &'static str,
    },
    /// The source changes after the survey and this many slices.
    During {
        slices: usize,
        change: Change,
    },
    /// The change holds its locks as the first slice begins.
    Behind(Change),
    /// The source changes after the load and before the moment. The run is cancelled at that step of catching up.
    Between {
        change: Change,
        stop: Option<(&'static str, usize)>,
    },
}

impl Trouble {
    pub fn change(self) -> Option<Change> {
        match self {
            Self::During { change, .. } | Self::Behind(change) | Self::Between { change, .. } => Some(change),
            Self::None | Self::Fault { .. } | Self::Cancel { .. } | Self::Rival { .. } => None,
        }
    }
}

impl Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Change(change) => write!(f, "source: {}", format!("{change:?}").replace(", flaw: None", "")),
            Self::Edit(edits) => write!(f, "edit: {}", listed(edits)),
            Self::Run(Request { command, at, accept, discard_history, is_brief }, trouble) => {
                write!(f, "{command:?}")?;
                at.iter().try_for_each(|at| write!(f, " --at {at}"))?;
                let flags = [(accept, " --accept"), (discard_history, " --discard-history"), (is_brief, " (brief)")];
                flags.iter().filter(|(is_given, _)| **is_given).try_for_each(|(_, flag)| f.write_str(flag))?;
                if *trouble == Trouble::None { Ok(()) } else { write!(f, ", with {trouble:?}") }
            }
            other => write!(f, "{other:?}"),
        }
    }
}

impl Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {}", self.settings)?;
        self.events.iter().try_for_each(|event| writeln!(f, "    {event}"))
    }
}
