//! A warehouse or a state table that goes back by one run.

use super::{Model, Outcome};
use crate::script::settings::Setting::*;
use crate::script::{Side, TWO_NEW_ROWS};

impl Model {
    /// Archived rows would be in a restored table too, and a lost snapshot is lost. The model leaves both open.
    pub fn may_back_up(&self) -> bool {
        let settings = &self.settings;
        let is_at_rest = self.is_settled && self.waiting.is_none() && matches!(self.outcome, Outcome::Succeeded { .. });
        let has_no_archive = !settings.is_set(Retain) && self.archive.column.is_none();
        is_at_rest && has_no_archive && settings.reconciles() == "always" && !settings.is(Mode, "snapshot")
    }

    pub(super) fn back_up(&mut self) {
        self.backup = Some(Box::new(Self { backup: None, ..self.clone() }));
    }

    pub(super) fn may_go_back(&self) -> bool {
        let fits = |then: &Self| {
            let is_of_same_table = (&then.settings, &then.table.shape) == (&self.settings, &self.table.shape);
            is_of_same_table && then.runs.len() + 1 == self.runs.len() && then.table.refill == self.table.refill
        };
        self.may_back_up() && self.backup.as_deref().is_some_and(fits)
    }

    pub(super) fn go_back(&mut self, side: Side) {
        let then = self.backup.take().unwrap();
        match side {
            Side::Warehouse => {
                (self.table.rows, self.table.past, self.mart.rows) = (then.table.rows, then.table.past, then.mart.rows);
            }
            Side::State => (self.counts, self.archive.copied_at) = (then.counts, then.archive.copied_at),
        }
        self.table.refill.is_owed = true;
        self.store(self.changed_source(TWO_NEW_ROWS));
    }
}
