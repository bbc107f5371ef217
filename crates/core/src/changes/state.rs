//! How far a source's log has been read, and which of its tables' keys that has left in S3.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::health::Held;
use crate::name::TableName;
use crate::source::writers::Transactions;

/// A place between two transactions. Only its engine can read it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogPosition {
    /// The place means nothing on another server, or under another publication.
    pub server: String,
    pub place: String,
}

/// A table has every change that the first `files` of this generation name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogMark {
    pub generation: u64,
    pub files: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogState {
    pub position: Option<LogPosition>,
    /// Every commit from before this time has been read.
    pub read_until: Option<Timestamp>,
    /// Why the latest attempt did not get to the log's end.
    pub failure: Option<String>,
    pub held: Option<Held>,
    /// The latest that was given to a table.
    generation: u64,
    /// Commits that are in the log, and that no query could see yet.
    unseen: Transactions,
    tables: BTreeMap<TableName, Followed>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Followed {
    /// Covers whatever can change its rows with no word in the log. Or else why the log cannot serve it.
    signature: Result<String, String>,
    /// Another begins whenever a change may have been missed.
    pub generation: u64,
    pub files: u64,
    /// So many of its files name only commits that are visible. Nothing until `awaits` is empty.
    pub settled: Option<u64>,
    /// The transactions that were open when the generation began, whose earlier writes it may lack.
    awaits: Transactions,
    /// Why the generation began.
    doubt: String,
}

/// What a source says before its log is read.
#[derive(Debug, Clone, Default)]
pub struct Outlook {
    /// Why the log cannot be read on from the saved position. It then goes on from its end.
    pub gap: Option<String>,
    pub signatures: BTreeMap<TableName, Result<String, String>>,
    /// The transactions that had written, and stayed open, when the end was fixed.
    pub open: Transactions,
    pub held: Option<Held>,
}

/// What was found in a stretch of the log.
pub struct Stretch {
    pub until: LogPosition,
    /// When its end was fixed, if it got there.
    pub reaches: Option<Timestamp>,
    /// How many files each table now has.
    pub files: BTreeMap<TableName, u64>,
    pub doubts: BTreeMap<TableName, String>,
    /// Those of the open transactions whose commits it holds.
    pub unseen: Transactions,
}

const NOT_FOLLOWED: &str = "its changes were not being taken from the log";

impl LogState {
    /// Whether the source keeps its log for this reader until somebody tells it not to.
    pub fn has_slot(&self) -> bool {
        self.held.is_none_or(|held| held.is_kept_by_slot) && self.position.is_some()
    }

    pub fn followed(&self, table: &TableName) -> Option<&Followed> {
        self.tables.get(table)
    }

    /// The generation that goes on under this signature, if one does.
    pub fn going_on(&self, table: &TableName, outlook: &Outlook) -> Option<&Followed> {
        let signature = outlook.signatures.get(table).filter(|now| now.is_ok() && outlook.gap.is_none())?;
        self.followed(table).filter(|followed| followed.signature == *signature)
    }

    /// Also returns what someone should hear of. `token` is the reader's, and outranks any that a backup has forgotten.
    pub fn after(&self, outlook: &Outlook, stretch: &Stretch, token: u64) -> (Self, Vec<String>) {
        let (generation, unseen) = (token.max(self.generation + 1), &(&self.unseen & &outlook.open) | &stretch.unseen);
        let (mut tables, mut news) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (table, signature) in &outlook.signatures {
            let (old, doubt) = (self.followed(table), stretch.doubts.get(table));
            let mut followed = match self.going_on(table, outlook).filter(|_| doubt.is_none()) {
                Some(old) => {
                    let files = stretch.files.get(table).copied().unwrap_or(old.files);
                    Followed { files, awaits: &old.awaits & &outlook.open, ..old.clone() }
                }
                None => {
                    let stated = signature.as_ref().err().or(outlook.gap.as_ref()).or(doubt);
                    let doubt = match (old, signature) {
                        (None, Ok(_)) => NOT_FOLLOWED,
                        _ => stated.map_or("its definition, its partitions or its publication changed", String::as_str),
                    };
                    let is_known =
                        old.map_or(signature.is_ok(), |old| signature.is_err() && old.signature == *signature);
                    news.entry(doubt).or_default().extend((!is_known).then_some(table));
                    let (signature, awaits, doubt) = (signature.clone(), outlook.open.clone(), doubt.to_owned());
                    Followed { signature, generation, files: 0, settled: None, awaits, doubt }
                }
            };
            if followed.signature.is_ok() && followed.awaits.is_empty() && unseen.is_empty() {
                followed.settled = Some(followed.files);
            }
            tables.insert(table.clone(), followed);
        }
        let news = news.into_iter().filter(|(_, tables)| !tables.is_empty());
        let news =
            news.map(|(why, tables)| format!("reconciling takes the log's place for {}: {why}", some_of(&tables)));
        let (position, read_until) = (Some(stretch.until.clone()), stretch.reaches.or(self.read_until));
        (Self { position, read_until, failure: None, held: outlook.held, generation, unseen, tables }, news.collect())
    }

    /// Where a table stands once it has been compared with its source, from now on.
    pub fn mark(&self, table: &TableName) -> Option<LogMark> {
        let followed = self.followed(table)?;
        Some(LogMark { generation: followed.generation, files: followed.settled? })
    }

    /// The table's keys, if they name all that has changed between `mark` and `since`. Or else why they do not.
    pub fn vouch(&self, table: &TableName, mark: Option<LogMark>, since: Timestamp) -> Result<&Followed, &str> {
        if self.read_until.is_none_or(|read| read < since) {
            return Err(self.failure.as_deref().unwrap_or("the log has not been read to its end"));
        }
        let followed = self.followed(table).ok_or(NOT_FOLLOWED)?;
        let holds = mark.is_some_and(|mark| mark.generation == followed.generation && mark.files <= followed.files);
        if holds { Ok(followed) } else { Err(&followed.doubt) }
    }
}

/// A source's thousand tables would not fit into an alert.
fn some_of(tables: &[&TableName]) -> String {
    const NAMED: usize = 10;
    let more = if tables.len() > NAMED { format!(" and {} more", tables.len() - NAMED) } else { String::new() };
    crate::name::listed(tables.iter().take(NAMED)) + &more
}
