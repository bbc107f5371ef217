//! After its load, a run brings a database's table to one moment, with one more batch.

use super::choices::Choices;
use super::load::{Batch, Purpose};
use super::runs::Pass;
use super::{Model, Outcome};
use crate::script::Command;
use crate::script::settings::Setting::*;

pub const CATCHING_UP: &str = "catching up";
/// These stop the batch's commit, and the table is then loaded again. Any other fault only leaves it out of the moment.
const GUARDS: [&str; 5] = ["allow_empty", "max_shrink", "another table", "history would go", "a key stands twice"];

impl Model {
    /// Returns whether the table has changed, or else how the pass ends. With `is_current`, the load has left nothing to find.
    pub(super) fn take_moment(
        &mut self,
        number: usize,
        pass: &Pass,
        is_current: bool,
        choices: &mut Choices,
    ) -> Result<bool, Outcome> {
        let run = self.runs[number].clone();
        let (settings, table) = (&run.settings, &self.table);
        let is_plain = matches!(run.request.command, Command::Run | Command::RunSelected);
        if pass.cancelled_at == Some("moment") {
            return Err(Outcome::Cancelled);
        }
        self.runs[number].awaits_moment = false;
        let source = pass.at_moment.clone().unwrap_or_else(|| self.source_of(settings));
        let is_overtaken = table.started > run.started || table.planned > run.planned || self.open.is_some();
        let is_other = (source.remakes, source.alterations) != (table.remakes, table.alterations)
            || table.shape.as_ref().is_none_or(|shape| shape.settings != *settings);
        if !is_plain
            || is_current
            || settings.is_files()
            || settings.is(Mode, "snapshot")
            || ((is_overtaken || is_other || !self.is_settled) && choices.may("leave it out of the moment"))
        {
            return Ok(false);
        }
        let has_lapsed = table.started > run.started;
        let accept = (run.request.accept && !has_lapsed) || pass.brings_accept;
        let batch = Batch { accept, is_of_moment: true, ..Batch::new(number, &run, Purpose::Changes, source) };
        let before = self.table.rows.clone();
        if pass.cancelled_at == Some(CATCHING_UP) {
            if choices.may("stop before the moment's batch commits") || self.load(&batch, choices).is_err() {
                self.open = Some(batch);
            }
            if choices.may("stop before it closes that batch") || self.open.is_some() {
                self.runs[number].loaded_under = None;
            }
            return Err(Outcome::Cancelled);
        }
        if self.load(&batch, choices).is_err_and(|why| GUARDS.contains(&why)) {
            let discard_history = run.request.discard_history && !has_lapsed;
            if let Err(why) = self.load(&Batch { is_of_moment: false, discard_history, ..batch }, choices) {
                self.runs[number].loaded_under = None;
                return Err(if pass.cancelled_at.is_some() { Outcome::Cancelled } else { Outcome::Refused(why) });
            }
        }
        Ok(self.table.rows != before)
    }
}
