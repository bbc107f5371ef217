//! The last resort: what stops a load that would take too much out of its table.

use super::figures::Figures;
use super::plan::{LoadPlan, Matching, Updates};
use super::survey::Survey;
use crate::command::command;
use crate::failure::{Kind, Result};
use crate::name::TableName;
use crate::retention::removal::Reason;
use crate::source::batch::BatchKind;
use crate::source::occasion::{Consent, Purpose};
use crate::spec::load::{LoadSpec, MaxShrink};

/// A table of up to so many rows may shrink as it likes.
const SMALL_TABLE_ROWS: u64 = 100;
/// So many appended rows that all differ from the stored ones are no stray corrections.
const MANY_OTHER_ROWS: u64 = 10;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Guards {
    pub consent: Consent,
    pub allow_empty: bool,
    /// Rows that the source is known to have, and that were not read because they compared equal.
    pub unread: u64,
    pub max_shrink: MaxShrink,
    /// Without a key a changed row is one removed and one inserted, so only the balance is a loss.
    pub counts_balance: bool,
    /// The rows go because the user said so, and not because the source lacks them.
    pub is_asked_for: bool,
    /// Nobody has yet said that this table may lose the rows that its source deletes.
    pub is_first_deletes: bool,
    /// Loaded files that now have no bytes, as after an upload that failed.
    pub emptied_files: Vec<String>,
    /// For appended rows that a key finds: whether the source's table has been made again.
    pub is_made_again: Option<bool>,
    /// The rows of all other tenants would then outweigh those of the one that was.
    pub has_tenants: bool,
    /// Why history cannot stay, and the command that gives it up.
    pub history_cause: String,
    pub command: String,
}

impl Guards {
    pub fn of(spec: &LoadSpec, survey: &Survey, consent: Consent, plan: &LoadPlan) -> Self {
        let (table, matching) = (&spec.table, &plan.matching);
        let is_appended = matches!(matching, Matching::Key { updates: Updates::Refilled, .. });
        let cause = survey.drift.breach.as_ref().map(|breach| breach.why.clone());
        Self {
            consent: Consent { discards_history: survey.discards_history, ..consent },
            allow_empty: spec.allow_empty,
            unread: survey.all_suspects().map(|suspects| suspects.other_rows).sum(),
            max_shrink: spec.max_shrink,
            counts_balance: !matches!(matching, Matching::Key { .. }),
            is_asked_for: survey.discards_history && matches!(plan.reason(), Reason::Reloaded | Reason::Discarded),
            is_first_deletes: spec.removes_by_default
                && survey.purpose == Purpose::Changes
                && survey.drift.loaded.awaits_first_deletes,
            emptied_files: match &survey.kind {
                BatchKind::Database => Vec::new(),
                BatchKind::Files(files) => files.emptied.clone(),
            },
            // The log names a known key only when its row has changed.
            is_made_again: (is_appended && survey.logged.is_none()).then_some(survey.drift.is_made_again),
            has_tenants: survey.tenants.is_some(),
            history_cause: cause.unwrap_or_else(|| match spec.removes_by_default {
                true => "`upsert` removes what the source lacks, unless `deletes` is `mark` or `ignore`".into(),
                false => "its settings now remove what the source lacks".into(),
            }),
            command: match survey.purpose {
                Purpose::Reload => format!("reload {table}"),
                Purpose::Verify => format!("verify {table} --repair"),
                Purpose::Changes | Purpose::Backfill { .. } => format!("run --select {table}"),
            },
        }
    }

    pub fn check(&self, table: &TableName, figures: &Figures) -> Result<()> {
        let Figures { staged, live, inserted, expired, ignored, lost, history, emptied, .. } = *figures;
        if history > 0 && !self.consent.discards_history {
            let discard = command(format!("{} --discard-history", self.command));
            return Err(Kind::Guard.because(format!("{history} of its rows are history that the source cannot give again, and they cannot stay because {}. \
                 Nothing was changed", self.history_cause)).remedy(format!("Undo that change, or give those rows up with {discard}")));
        }
        if self.consent.is_accepted {
            return Ok(());
        }
        let stop = |what: String, otherwise: &str| {
            let accept = command(format!("{} --accept {table}", self.command));
            Err(Kind::Guard
                .because(format!("{what}. Nothing was changed"))
                .remedy(format!("If that is right, run {accept}{otherwise}")))
        };
        let empties = staged == 0 && self.unread == 0 && live > 0 && lost == live;
        let for_good = ", or set `allow_empty: true` for the table";
        if empties && !self.allow_empty {
            return stop(format!("the source gave no rows, which would empty a table of {live}"), for_good);
        }
        if emptied > 0 && !self.allow_empty {
            let file = self.emptied_files.first().map_or("", String::as_str);
            return stop(format!("{file} was overwritten with 0 bytes, which would remove {emptied} rows"), for_good);
        }
        if self.is_first_deletes && lost > 0 {
            let what = format!(
                "this would remove {lost} of its {live} rows, which the source has deleted. \
                 The release that first loaded it kept such rows"
            );
            return stop(what, ", or set `deletes: remove`. To keep them, set `deletes: mark` or `deletes: ignore`");
        }
        let shrink = if self.counts_balance { lost.saturating_sub(inserted + expired) } else { lost };
        let is_too_much = u128::from(shrink) * 10_000 > u128::from(live) * u128::from(self.max_shrink.0);
        if is_too_much && live > SMALL_TABLE_ROWS && !empties && !self.is_asked_for && history == 0 {
            let what =
                format!("this would take out {shrink} of its {live} rows, and `max_shrink` allows {}", self.max_shrink);
            return stop(what, ", or raise `max_shrink`");
        }
        let known = staged.saturating_sub(inserted + expired) + self.unread;
        let is_other_table = self.is_made_again.is_some_and(|is_made_again| {
            (is_made_again && 2 * ignored > if self.has_tenants { 0 } else { known })
                || (ignored >= MANY_OTHER_ROWS && ignored == known)
        });
        if is_other_table {
            let what = format!(
                "the source seems to be another table: {ignored} of the {known} keys that were read again hold other rows, \
                 which `append` would leave out"
            );
            return stop(what, ". To load them, give the table another name or another key, or use `mode: upsert`");
        }
        Ok(())
    }
}
