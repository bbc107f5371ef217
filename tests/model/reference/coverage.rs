//! The rows that a table with a `start` is to have.

use super::load::{Batch, Purpose};
use super::reading::{Window, edge};
use super::rows::Row;
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;

/// After every id and every time.
const END: &str = "~";

#[derive(Debug, Clone, PartialEq)]
pub struct Coverage {
    cursor: &'static str,
    windows: Vec<Window>,
}

impl Coverage {
    /// As it is once the batch commits, and whether it has grown beyond the batch's own window. Nothing stands for all rows.
    pub fn after(batch: &Batch, before: Option<&Option<Self>>) -> (Option<Self>, bool) {
        let settings = &batch.settings;
        let before = before.filter(|_| !(batch.purpose == Purpose::Reload && batch.discard_history));
        let held = match before {
            Some(held) => held.clone().filter(|held| held.cursor == settings[Cursor]),
            None => Some(Self { cursor: settings[Cursor], windows: Vec::new() }),
        };
        let from = edge(settings.start(), settings[Zone], settings);
        let start = Window { is_of_ids: settings.is(Cursor, "id"), from, until: END.into() };
        let now = held.filter(|_| settings.is_set(Start)).map(|held| held.with(start));
        let has_grown = before.is_some_and(|before| *before != now);
        match &batch.purpose {
            Purpose::Window(window) => (now.map(|now| now.with(window.clone())), has_grown),
            _ => (now, has_grown),
        }
    }

    fn with(mut self, mut new: Window) -> Self {
        while let Some(at) = self.windows.iter().position(|old| old.from <= new.until && new.from <= old.until) {
            let old = self.windows.remove(at);
            (new.from, new.until) = (new.from.min(old.from), new.until.max(old.until));
        }
        self.windows.push(new);
        self.windows.sort_by(|one, other| one.from.cmp(&other.from));
        self
    }

    pub fn holds(&self, row: &Row, settings: &Settings) -> bool {
        self.windows.iter().any(|window| window.holds(row, settings))
            || settings.cursor().iter().all(|column| !row.contains_key(column))
    }
}
