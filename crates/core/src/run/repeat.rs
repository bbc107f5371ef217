//! What a request means when its run is there already. A scheduler may send one any number of times.

use jiff::Timestamp;

use super::alert::About;
use super::history::{RunRecord, Status};
use super::payload::RunInput;
use super::plan::Outcomes;
use crate::command::command;
use crate::failure::{Failure, Kind, Result};

pub const MAX_ID_BYTES: usize = 200;
/// A week of waiting at this pace stays inside an execution's 25,000 events.
const MAX_WAIT_SECONDS: u32 = 300;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    Succeeded,
    /// It is going, and is to be looked at again after so many seconds.
    Join(u32),
    Resume,
}

impl RunInput {
    pub fn checked_id(&self) -> Result<Option<&str>> {
        let wrong = |why: String| Err(Kind::Project.because(why));
        match self.id.as_deref() {
            Some(_) if self.run.is_some() => wrong("`id` and `run` both name the run. Give one of them".into()),
            Some(id) if id.trim().is_empty() || id.len() > MAX_ID_BYTES => {
                wrong(format!("an `id` is text of 1 to {MAX_ID_BYTES} bytes"))
            }
            id => Ok(id),
        }
    }

    /// Without what only names the run, and what a later attempt may add.
    fn work(&self) -> Self {
        // Each delivery may spell a scheduled time in its own way.
        let at = self.at.clone().filter(|_| !self.scheduled);
        Self { project: None, run: None, id: None, accept: Vec::new(), at, ..self.clone() }
    }
}

impl RunRecord {
    /// `is_going` says whether its execution is.
    pub fn repeat(&self, input: &RunInput, is_going: bool, now: Timestamp) -> Result<Repeat> {
        let run = &self.run;
        let resume = command(format!("resume {run}"));
        if !input.wait && input.work() != self.request.work() {
            let first = serde_json::to_string(&self.request.work()).unwrap_or_default();
            return Err(Kind::Project
                .because(format!("run {run} has this id, and was asked for other work: {first}"))
                .remedy(format!("Give this work an id of its own. To go on with that run, use {resume}")));
        }
        let tenth = u32::try_from(now.duration_since(self.started).as_secs().max(0) / 10).unwrap_or(u32::MAX);
        match self.status {
            Status::Succeeded => Ok(Repeat::Succeeded),
            _ if is_going => Ok(Repeat::Join(tenth.clamp(1, MAX_WAIT_SECONDS))),
            _ => Ok(Repeat::Resume),
        }
    }

    /// What an execution that only waited for this run fails with. The run has sent its own alert.
    pub fn failure(&self, about: &About, outcomes: &Outcomes) -> Failure {
        let undone = outcomes.values().filter(|outcome| outcome.status != Status::Succeeded);
        let setbacks: Vec<_> =
            undone.filter_map(|outcome| Some((outcome.subject.clone(), outcome.setback()?))).collect();
        let alert = match (setbacks.is_empty(), self.reason.as_deref()) {
            (true, reason) => about.to_resume("failed", reason.unwrap_or("Its execution was stopped.")),
            (false, _) => about.undone(&setbacks),
        };
        Failure::work_undone(alert.body)
    }
}
