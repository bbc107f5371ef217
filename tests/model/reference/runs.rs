//! A pass of a run: its batches, its upkeep and its derived tables, and where a cancellation may leave them.

use jiff::{SignedDuration, Timestamp};

use super::choices::Choices;
use super::load::{Batch, Purpose};
use super::moment::CATCHING_UP;
use super::reading::{Window, edge};
use super::source::Source;
use super::{FAILED_CHECK, Model, Outcome, Refusal};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;
use crate::script::{Command, Request};

const YEAR: SignedDuration = SignedDuration::from_hours(366 * 24);

#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub request: Request,
    pub at: Timestamp,
    pub started: Timestamp,
    /// The time and the project of its latest pass.
    pub planned: Timestamp,
    pub settings: Settings,
    /// The zone that a backfill's days are in.
    zone: &'static str,
    batches_done: usize,
    has_loaded: bool,
    /// The project under which its load is recorded as done.
    pub loaded_under: Option<Settings>,
    pub awaits_moment: bool,
    pub has_succeeded: bool,
    pub is_recorded: bool,
}

/// What befell a pass.
#[derive(Default)]
pub struct Pass {
    pub cancelled_at: Option<&'static str>,
    /// The source by the end of the read, if it changed meanwhile.
    pub later: Option<Source>,
    /// The source by the time of the moment, if it changed since the survey.
    pub at_moment: Option<Source>,
    pub brings_accept: bool,
}

impl Run {
    pub fn new(request: &Request, now: Timestamp, settings: &Settings) -> Self {
        Self {
            request: request.clone(),
            at: request.at.unwrap_or(now),
            started: now,
            planned: now,
            settings: settings.clone(),
            zone: settings[Zone],
            batches_done: 0,
            has_loaded: false,
            loaded_under: None,
            awaits_moment: false,
            has_succeeded: false,
            is_recorded: false,
        }
    }

    fn objection(&self) -> Option<Refusal> {
        let is_snapshot = self.settings.is(Mode, "snapshot");
        match self.request.command {
            _ if self.at > self.started + YEAR => Some("over a year ahead"),
            Command::Verify | Command::Repair if is_snapshot || self.settings.is_files() => {
                Some("it cannot be verified")
            }
            Command::Reload if is_snapshot && !self.request.discard_history && !self.settings.sanitises() => {
                Some("a reload would drop snapshots")
            }
            _ => None,
        }
    }

    fn purposes(&self) -> Vec<Purpose> {
        let edge = |text: &String| edge(text, self.zone, &self.settings);
        let window = |edges: &[String]| Window {
            is_of_ids: !edges[0].contains('-'),
            from: edge(&edges[0]),
            until: edge(&edges[1]),
        };
        match &self.request.command {
            Command::Run | Command::RunSelected => vec![Purpose::Changes],
            Command::Backfill(edges) => edges.windows(2).map(window).map(Purpose::Window).collect(),
            Command::Reload => vec![Purpose::Reload],
            Command::Verify => vec![Purpose::Verify],
            Command::Repair => vec![Purpose::Repair],
        }
    }
}

impl Batch {
    pub(super) fn new(number: usize, run: &Run, purpose: Purpose, source: Source) -> Self {
        Self {
            run: number,
            purpose,
            settings: run.settings.clone(),
            at: run.at,
            started: run.started,
            adopted_at: None,
            is_brief: run.request.is_brief,
            accept: false,
            discard_history: false,
            source,
            later: None,
            is_unread: false,
            was_refused: false,
            is_of_moment: false,
            earlier_retain: None,
        }
    }
}

impl Model {
    pub(super) fn pass(&mut self, number: usize, pass: &Pass, choices: &mut Choices) -> Outcome {
        if let Some(why) = self.runs[number].objection() {
            return Outcome::Refused(why);
        }
        self.runs[number].is_recorded = true;
        let run = self.runs[number].clone();
        let later_definition = self.table.shape.as_ref().filter(|_| self.table.planned > run.planned);
        let settings = later_definition.map_or(&run.settings, |shape| &shape.settings).clone();
        let stop = pass.cancelled_at.filter(|step| !["moment", CATCHING_UP, "upkeep", "derive"].contains(step));
        let is_night = matches!(run.request.command, Command::Run | Command::RunSelected) && !run.request.is_brief;
        if !self.is_settled {
            if pass.cancelled_at == Some("upkeep") && choices.may("stop while it ends the open upkeep") {
                return Outcome::Cancelled;
            }
            if let Some((run, ..)) = self.removals.last_mut().filter(|(run, ..)| *run == self.running)
                && choices.may("count the rows that the last run removed")
            {
                *run = number;
            }
        }
        self.running = number;
        self.is_settled &= pass.cancelled_at.is_none();

        let batches = self.batches(number, &settings, pass, choices);
        let (has_loaded, mut left_open) = (!batches.is_empty(), self.open.clone());
        let had_open = self.open.take_if(|_| has_loaded).is_some();
        let writes = !matches!(run.request.command, Command::Verify | Command::Repair)
            && batches.last().is_some_and(|batch| !self.is_too_late_for_snapshot(batch));
        // A run under an earlier one's time may not reconcile, and yet have its moment do so.
        let is_current = pass.at_moment.is_none()
            && run.request.at.is_none()
            && batches.last().is_some_and(|batch| batch.adopted_at.is_none());
        for mut batch in batches {
            if stop.is_some() && choices.may("stop before this batch commits") {
                let compares = matches!(batch.purpose, Purpose::Verify | Purpose::Repair);
                if compares && stop == Some("upsert") && choices.may("end its first comparison") {
                    self.load(&Batch { purpose: Purpose::Verify, ..batch.clone() }, choices).ok();
                }
                let is_all_read =
                    stop == Some("extract") && settings.is(Mode, "snapshot") && choices.may("read it all");
                let is_half_read =
                    (matches!(stop, Some("survey" | "extract")) && !is_all_read) || batch.later.is_some();
                batch.later = is_half_read.then(|| batch.source.clone());
                batch.is_unread = stop == Some("survey") && left_open.is_none();
                self.open = left_open.filter(|_| choices.may("leave the older batch open")).or(Some(batch));
                return Outcome::Cancelled;
            }
            let mut result = self.load(&batch, choices);
            if result.is_err() && batch.was_refused {
                batch = Batch {
                    source: self.source_of(&settings),
                    later: None,
                    settings: settings.clone(),
                    earlier_retain: None,
                    ..batch
                };
                result = self.load(&batch, choices);
            }
            if let Err(why) = result {
                let later = (why == "a bad value").then(|| batch.source.clone());
                self.open = (later.is_some() || why == "not ours").then_some(Batch {
                    later,
                    is_unread: false,
                    was_refused: true,
                    ..batch
                });
                self.runs[number].loaded_under = None;
                return if pass.cancelled_at.is_some() { Outcome::Cancelled } else { Outcome::Refused(why) };
            }
            self.runs[number].batches_done += usize::from(batch.run == number);
            left_open = None;
        }
        if writes && !(stop.is_some() && choices.may("stop before it closes its last batch")) {
            let table = &mut self.table;
            (table.started, table.planned) = (table.started.max(run.started), table.planned.max(run.planned));
        }
        self.runs[number].awaits_moment |= has_loaded;
        if stop.is_some() {
            return Outcome::Cancelled;
        }
        (self.runs[number].has_loaded, self.runs[number].loaded_under) = (true, Some(run.settings.clone()));

        let has_caught_up =
            match self.runs[number].awaits_moment.then(|| self.take_moment(number, pass, is_current, choices)) {
                Some(Err(outcome)) => return outcome,
                taken => taken == Some(Ok(true)),
            };
        let is_sure = pass.cancelled_at.is_none() && has_loaded;
        // Whether upkeep is due is asked of the run's own project.
        let keeps_up = is_night && ((is_sure && settings == run.settings) || !choices.may("do no upkeep"));
        let builds = settings.is_set(Mart)
            && (is_sure || (has_caught_up && pass.cancelled_at.is_none()) || !choices.may("build no mart"));
        if (!self.is_settled || had_open)
            && settings.is_set(DeepCopy)
            && choices.may("date a new table by the run that closes its batch")
        {
            self.archive.copied_at = run.at;
        }
        if keeps_up {
            self.upkeep(&settings, run.at);
        }
        let derives = run.request.command != Command::Verify;
        if derives
            && !builds
            && pass.cancelled_at == Some("derive")
            && settings.is_set(Mart)
            && choices.may("begin its mart")
        {
            self.begin_mart(&run);
        }
        // A later run that was cancelled may not have got as far as the rollup.
        let knows_zone = self.is_settled || run.settings[Zone] == settings[Zone];
        let fails_check = derives && builds && !self.build_mart(&run);
        if !settings.is_set(Rollup) || !run.settings.is_set(Rollup) {
            self.doubt_archived_periods();
        }
        if pass.cancelled_at.is_some() {
            return Outcome::Cancelled;
        }
        self.is_settled |= is_night && has_loaded;
        if fails_check {
            return Outcome::Refused(FAILED_CHECK);
        }
        self.runs[number].has_succeeded = true;
        Outcome::Succeeded {
            has_rollup: derives && has_loaded && knows_zone && run.settings.is_set(Rollup) && settings == self.settings,
        }
    }

    /// The open batch if it is taken over, and then those that the run has left.
    fn batches(&self, number: usize, settings: &Settings, pass: &Pass, choices: &mut Choices) -> Vec<Batch> {
        let (run, source) = (&self.runs[number], self.source_of(settings));
        let mut purposes = run.purposes();
        match &run.loaded_under {
            Some(then) if *then == run.settings || choices.may("take the edit for no change") => return Vec::new(),
            _ if run.request.command == Command::Reload
                && (run.has_loaded || (run.batches_done > 0 && choices.may("record its reload before the stop"))) =>
            {
                purposes = vec![Purpose::Changes];
            }
            // Another run may have closed the batch that this one committed.
            _ if run.batches_done > 0 => drop(purposes.drain(..choices.pick(run.batches_done.min(purposes.len()) + 1))),
            _ => {}
        }
        let has_lapsed = self.table.started > run.started;
        let accept = (run.request.accept && !has_lapsed) || pass.brings_accept;
        let open = self.open.as_ref().filter(|open| {
            let is_for_its_run =
                !matches!(open.purpose, Purpose::Changes | Purpose::Window(_)) || purposes == [Purpose::Reload];
            let is_half_snapshot = open.settings.is(Mode, "snapshot") && open.later.is_some();
            (open.run == number || !is_for_its_run)
                && !is_half_snapshot
                && !matches!(open.purpose, Purpose::Verify | Purpose::Repair)
                && !choices.may("abandon the open batch")
        });
        let mut batches = Vec::new();
        if let Some(open) = open {
            let later = open.later.as_ref().map(|_| self.source_of(&open.settings));
            let lake = if settings.is_set(Lake) { settings[Lake] } else { open.settings[Lake] };
            let of_today = [AllowEmpty, MaxShrink, Retain].map(|setting| (setting, settings[setting]));
            let settings = open.settings.with(&of_today).with(&[(Lake, lake)]);
            let adopted_at = Some(run.at.max(run.started));
            let mut adopted = Batch { later, settings, adopted_at, accept: open.accept || accept, ..open.clone() };
            let is_outgrown = self.archive.has_rows_in_date(&adopted) && !self.archive.has_rows_in_date(open);
            if is_outgrown && choices.may("read no more than it surveyed") {
                adopted.earlier_retain = Some(open.settings[Retain]);
            }
            batches.push(adopted);
            if open.run == number && !purposes.is_empty() && !choices.may("read again after its own batch") {
                purposes.remove(0);
            }
        }
        let (source, later) = match &pass.later {
            Some(later) if choices.may("survey again") => (later.clone(), None),
            later => (source, later.clone()),
        };
        let batch = |purpose| Batch {
            settings: settings.clone(),
            accept,
            discard_history: run.request.discard_history && !has_lapsed,
            later: later.clone(),
            ..Batch::new(number, run, purpose, source.clone())
        };
        batches.extend(purposes.into_iter().map(batch));
        batches
    }
}
