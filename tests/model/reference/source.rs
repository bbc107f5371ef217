//! A source table or a folder of files, and what each change does to it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::rows::{Row, id_of, set, stamp_in, surplus};
use crate::script::{Change, Flaw, Pick, TWO_NEW_ROWS};

pub const MAX_REWIND: usize = 3;

#[derive(Debug, Clone, PartialEq)]
pub struct File {
    pub name: &'static str,
    /// None for a file of no bytes.
    pub rows: Option<Vec<Row>>,
    pub written: Timestamp,
    /// Makes its ETag another than its bytes give.
    pub etag_salt: Option<u32>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Source {
    pub kind: &'static str,
    /// Each column's name and type.
    pub columns: Vec<(&'static str, &'static str)>,
    pub rows: Vec<Row>,
    /// In the order of their writing.
    pub files: Vec<File>,
    /// How often it was made again, and how often it was altered in a way that may look so.
    pub remakes: u32,
    pub alterations: u32,
    /// How often a file was overwritten or taken away.
    pub file_losses: u32,
    /// The id of each row that was written or deleted, in that order.
    pub log: Vec<u32>,
    last_id: u32,
    /// The rows and the last id before each change since the columns last did.
    past: Vec<(Vec<Row>, u32)>,
    /// Makes every value that is written a new one.
    writes: u32,
}

impl Source {
    pub fn new(kind: &'static str, origin: &str) -> Self {
        let mut columns = vec![
            ("id", "int"),
            ("part", "int"),
            ("made", "timestamp"),
            ("changed", "timestamp"),
            ("amount", "int"),
            ("note", "varchar(20)"),
            ("extra", if kind == "files" { "varchar(20)" } else { "int" }),
        ];
        columns.extend((kind == "files").then_some(("due", "date")));
        let writes = if origin == "a" { 0 } else { 500 };
        Self {
            kind,
            columns,
            rows: Vec::new(),
            files: Vec::new(),
            remakes: 0,
            alterations: 0,
            file_losses: 0,
            log: Vec::new(),
            last_id: 0,
            past: Vec::new(),
            writes,
        }
    }

    pub fn type_of(&self, column: &str) -> Option<&'static str> {
        self.columns.iter().find(|(name, _)| *name == column).map(|(_, kind)| *kind)
    }

    pub fn repeats_primary_key(&self) -> bool {
        self.rows.iter().map(|row| (&row["id"], &row["part"])).collect::<BTreeSet<_>>().len() < self.rows.len()
    }

    pub fn allows(&self, change: Change) -> bool {
        let has_file = |name| self.files.iter().any(|file| file.name == name && file.rows.is_some());
        match change {
            Change::PutFile { .. } => self.kind == "files",
            Change::ShortenFile { name, .. }
            | Change::ZeroFile(name)
            | Change::DeleteFile(name)
            | Change::SendFile { name, .. } => has_file(name),
            _ if self.kind == "files" => false,
            Change::Insert { .. } | Change::InsertLate | Change::Recreate { .. } => true,
            Change::Rewind(changes) => changes <= self.past.len(),
            Change::Update(pick, _) | Change::Backdate(pick) | Change::Rekey(pick) | Change::Delete(pick) => {
                !self.picked(pick).is_empty()
            }
            Change::Revive => self.ids().len() < self.last_id as usize,
            Change::Twin { .. } | Change::Truncate | Change::Rewrite => !self.rows.is_empty(),
            Change::AddExtra => self.type_of("extra").is_none(),
            Change::DropExtra => self.type_of("extra").is_some(),
            Change::Retype(column, _) => self.type_of(column) == Some("int"),
        }
    }

    pub fn apply(&mut self, change: Change, now: Timestamp) {
        let before = (self.rows.clone(), self.last_id);
        match change {
            Change::InsertLate => return self.apply(TWO_NEW_ROWS, now - SignedDuration::from_hours(3 * 24)),
            Change::Rekey(pick) => {
                for id in self.picked(pick) {
                    self.last_id += 1;
                    let rows = self.rows.iter_mut().filter(|row| id_of(row) == id);
                    rows.for_each(|row| set(row, "id", Some(self.last_id.to_string())));
                }
            }
            Change::Rewind(changes) => (self.rows, self.last_id) = self.past[self.past.len() - changes].clone(),
            Change::Insert { rows, days_old, flaw } => {
                let new = self.new_rows(self.last_id + 1..=self.last_id + rows, now, days_old, flaw);
                self.rows.extend(new);
                self.last_id += rows;
            }
            Change::Update(pick, flaw) => self.update(pick, Some(now), flaw),
            Change::Backdate(pick) => self.update(pick, None, Flaw::None),
            Change::Delete(pick) => {
                let ids = self.picked(pick);
                self.rows.retain(|row| !ids.contains(&id_of(row)));
            }
            Change::Revive => {
                let ids = self.ids();
                let new = self.new_rows((1..=self.last_id).filter(|id| !ids.contains(id)), now, 0, Flaw::None);
                self.rows.extend(new);
            }
            Change::Twin { is_exact } => {
                let mut twin = self.rows.iter().max_by_key(|row| id_of(row)).unwrap().clone();
                if !is_exact {
                    twin.extend([("part", (self.rows.len() + 2).to_string()), ("changed", stamp_in("UTC", now))]);
                }
                self.rows.push(twin);
            }
            Change::Truncate | Change::Rewrite => {
                self.rows.retain(|_| change == Change::Rewrite);
                *if self.kind == "mysql" { &mut self.alterations } else { &mut self.remakes } += 1;
            }
            Change::Recreate { rows } => {
                (self.rows, self.last_id) = (self.new_rows(1..=rows, now, 0, Flaw::None), rows);
                self.remakes += 1;
            }
            Change::AddExtra | Change::DropExtra => {
                let value = (change == Change::AddExtra).then(|| "7".to_owned());
                self.columns.retain(|(name, _)| *name != "extra");
                self.columns.extend(value.is_some().then_some(("extra", "int")));
                self.rows.iter_mut().for_each(|row| set(row, "extra", value.clone()));
                self.alterations += 1;
            }
            Change::Retype(column, kind) => {
                self.columns.iter_mut().find(|(name, _)| *name == column).unwrap().1 = kind;
                self.alterations += 1;
            }
            Change::PutFile { name, first_id, rows, days_old, flaw } => {
                let mut rows = self.new_rows(first_id..first_id + rows, now, days_old, flaw);
                rows.iter_mut().for_each(|row| row.extend(partition(name).map(|part| ("part", part.to_owned()))));
                self.put(name, Some(rows), now, None);
            }
            Change::ShortenFile { name, rows } => {
                let old = self.files.iter().find(|file| file.name == name).and_then(|file| file.rows.clone());
                self.put(name, Some(old.unwrap().into_iter().take(rows).collect()), now, None);
            }
            Change::ZeroFile(name) => self.put(name, None, now, None),
            Change::DeleteFile(name) => self.take(name),
            Change::SendFile { name, to, keeps_etag, keeps_original } => {
                let old = self.files.iter().find(|file| file.name == name).unwrap().clone();
                if !keeps_original {
                    self.take(name);
                }
                self.writes += 1;
                self.put(to, old.rows, now, if keeps_etag { old.etag_salt } else { Some(self.writes) });
            }
        }
        match change {
            Change::AddExtra | Change::DropExtra => self.past.clear(),
            _ => {
                self.log.extend(differing_ids(&before.0, &self.rows));
                self.past.push(before);
            }
        }
        self.past.drain(..self.past.len().saturating_sub(MAX_REWIND));
    }

    fn take(&mut self, name: &str) {
        self.file_losses += u32::from(self.files.iter().any(|file| file.name == name));
        self.files.retain(|file| file.name != name);
    }

    fn put(&mut self, name: &'static str, rows: Option<Vec<Row>>, written: Timestamp, etag_salt: Option<u32>) {
        self.take(name);
        self.files.push(File { name, rows, written, etag_salt });
    }

    fn ids(&self) -> BTreeSet<u32> {
        self.rows.iter().map(id_of).collect()
    }

    fn picked(&self, pick: Pick) -> BTreeSet<u32> {
        let ids = self.ids().into_iter();
        match pick {
            Pick::Oldest(count) => ids.take(count).collect(),
            Pick::Newest(count) => ids.rev().take(count).collect(),
            Pick::AllButOldest(count) => ids.skip(count).collect(),
            Pick::AllButNewest(count) => ids.rev().skip(count).collect(),
        }
    }

    fn new_rows(&mut self, ids: impl Iterator<Item = u32>, now: Timestamp, days_old: i64, flaw: Flaw) -> Vec<Row> {
        self.writes += 1;
        let made = now - SignedDuration::from_hours(24 * days_old);
        let new_row = |id: u32| {
            let mut row = Row::from([
                ("id", id.to_string()),
                ("part", (id % 2).to_string()),
                // No two rows are then alike but for their ids.
                ("made", stamp_in("UTC", made + SignedDuration::from_secs((id % 240).into()))),
                ("changed", stamp_in("UTC", now)),
                ("amount", (self.writes * 10 + id % 10).to_string()),
                ("note", format!("n{}", self.writes)),
                ("extra", (id % 5).to_string()),
                ("due", "03/04/2024".into()),
            ]);
            row.retain(|column, _| self.type_of(column).is_some());
            row
        };
        let mut rows: Vec<_> = ids.map(new_row).collect();
        rows.iter_mut().take(1).for_each(|row| spoil(row, flaw, self.kind));
        rows
    }

    fn update(&mut self, pick: Pick, now: Option<Timestamp>, flaw: Flaw) {
        self.writes += 1;
        let ids = self.picked(pick);
        for row in self.rows.iter_mut().filter(|row| ids.contains(&id_of(row))) {
            row.extend([("amount", (self.writes * 10).to_string()), ("note", format!("n{}", self.writes))]);
            row.extend(now.map(|now| ("changed", stamp_in("UTC", now))));
            if ids.first() == Some(&id_of(row)) {
                spoil(row, flaw, self.kind);
            }
        }
    }
}

pub fn differing_ids(before: &[Row], after: &[Row]) -> BTreeSet<u32> {
    [surplus(before, after), surplus(after, before)].iter().flatten().map(id_of).collect()
}

/// The value of a file's `part=` folder.
pub fn partition(name: &str) -> Option<&str> {
    name.split('/').find_map(|folder| folder.strip_prefix("part="))
}

fn spoil(row: &mut Row, flaw: Flaw, kind: &str) {
    let bad_time = Some(if kind == "mysql" { "0000-00-00 00:00:00" } else { "infinity" }.to_owned());
    match flaw {
        Flaw::None => {}
        Flaw::LongNote if kind == "files" => set(row, "note", Some(format!("a \"long\" {}", row["note"]))),
        Flaw::LongNote => set(row, "note", Some(format!("a long {}", row["note"]))),
        Flaw::BadMade => set(row, "made", bad_time),
        Flaw::FineMade => row.entry("made").or_default().push_str(".0000004"),
        Flaw::NullMade => set(row, "made", None),
        Flaw::BadChanged => set(row, "changed", bad_time),
        Flaw::NullChanged => set(row, "changed", None),
    }
}
