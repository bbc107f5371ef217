//! An old run never undoes a later one, whether it was slow or is resumed.

use jiff::Timestamp;

use super::payload::{Deference, Job};
use super::plan::{Plan, Work};
use crate::name::TableName;
use crate::source::occasion::Consent;
use crate::state::table::{Latest, TableState};

impl Plan {
    pub fn deference(&self, work: &Work, state: &TableState) -> Deference {
        let is_build = matches!(work, Work::Derive(_));
        let Some(latest) = &state.latest else {
            // Format 1 kept only the time of the last build.
            let built = state.built.as_ref().filter(|_| is_build && self.is_resumed);
            let at = built.and_then(|built| crate::time::of_snapshot_id(built.snapshot_id, self.at.time_zone()));
            return Deference { at: at.filter(|at| *at > self.at.timestamp()), ..Deference::default() };
        };
        let is_overtaken = latest.started > self.started;
        Deference {
            definition_of: (latest.planned > self.planned).then(|| latest.pass.clone()),
            at: Some(latest.at).filter(|at| is_build && is_overtaken && *at > self.at.timestamp()),
            is_overtaken,
        }
    }

    /// This plan, with one table's work as a later plan has it, and at a later time.
    pub fn deferring(&self, table: &TableName, later: Option<&Self>, at: Option<Timestamp>) -> Self {
        let mut plan = self.clone();
        for task in plan.tasks.iter_mut().filter(|task| task.table() == table) {
            let newer = later.and_then(|later| later.tasks.iter().find(|other| other.subject == task.subject));
            match (&mut task.work, newer.map(|newer| &newer.work)) {
                (Work::Load(spec), Some(Work::Load(newer))) => spec.clone_from(newer),
                (Work::Derive(own), Some(Work::Derive(newer))) => {
                    let asked = (own.is_forced, own.is_named);
                    own.clone_from(newer);
                    (own.is_forced, own.is_named) = asked;
                }
                (Work::Check(own), Some(Work::Check(newer))) => own.clone_from(newer),
                (Work::Export(own), Some(Work::Export(newer))) => own.export = newer.export,
                _ => {}
            }
        }
        plan.at = at.map_or(plan.at, |at| at.to_zoned(self.at.time_zone().clone()));
        plan
    }

    pub fn consent(&self, table: &TableName, deference: &Deference) -> Consent {
        let holds = !deference.is_overtaken;
        Consent {
            is_accepted: self.accepted.now.contains(table) || (holds && self.accepted.at_first.contains(table)),
            discards_history: holds && self.discard_history,
        }
    }
}

impl TableState {
    /// Notes that a job's definition and time may be in the table, so that older runs go by them.
    pub fn note_attempt(&mut self, job: &Job, plan: &Plan) {
        let own =
            Latest { pass: job.id.clone(), planned: plan.planned, started: plan.started, at: plan.at.timestamp() };
        let latest = self.latest.get_or_insert_with(|| own.clone());
        if own.started >= latest.started {
            (latest.started, latest.at) = (own.started, own.at);
        } else {
            latest.at = latest.at.max(own.at);
        }
        if own.planned >= latest.planned {
            (latest.pass, latest.planned) = (own.pass, own.planned);
        }
    }

    /// Notes that a job has loaded or built the table, or found it up to date.
    pub fn note_run(&mut self, job: &Job, plan: &Plan) {
        self.note_attempt(job, plan);
        self.project = Some(job.id.project.clone());
        self.trimmed.get_or_insert(plan.started);
        // A backfill or an erasure brings nothing up to date.
        let is_current = plan.backfill.is_none() && !plan.erases;
        self.succeeded = self.succeeded.max(is_current.then_some(plan.planned));
    }
}
