//! Plays events in a world and in the model, side by side.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use super::judge::{Check, Difference, FOREIGN_ROW, Seen, batches, edges};
use super::{project, sources};
use crate::reference::{Found, Model, Outcome};
use crate::script::settings::Setting::*;
use crate::script::settings::Settings;
use crate::script::{Change, Event, Request, Script, Side, TWO_NEW_ROWS, Trouble};
use crate::world::{Aim, Fault, Run, StateBackup, World};

/// Each event multiplies them, and more would take hours.
const MAX_STATES: usize = 5000;

/// What was played, up to the first difference.
pub struct Played {
    pub script: Script,
    /// The project and the outcome of each run.
    pub runs: Vec<(Settings, Outcome)>,
    /// How many batches read the keys of a log, and how many were read in a moment.
    pub batches: [usize; 2],
    pub difference: Option<Difference>,
}

struct Player<'a> {
    world: &'a World,
    /// Each state that is right and fits all that was seen. They differ in what cannot be seen yet.
    models: Vec<Model>,
    /// The id of each of the model's runs.
    runs: Vec<String>,
    waiting: Option<Run<'a>>,
    state_backup: Option<StateBackup>,
    is_verbose: bool,
}

/// `next` gives the events, in view of the model. One that the model does not allow is passed over.
pub fn play(settings: &Settings, is_verbose: bool, mut next: impl FnMut(&Model) -> Option<Event>) -> Played {
    let script = Script { settings: settings.clone(), events: Vec::new() };
    let mut played = Played { script, runs: Vec::new(), batches: [0; 2], difference: None };
    let result = catch_unwind(AssertUnwindSafe(|| {
        let (world, mut counted) = (World::new(), BTreeSet::new());
        let mut player = Player {
            world: &world,
            models: vec![Model::new(settings)],
            runs: Vec::new(),
            waiting: None,
            state_backup: None,
            is_verbose,
        };
        player.publish(settings);
        world.set_hash_key(&player.models[0].hash_key);
        while let Some(event) = next(&player.models[0]) {
            if player.models.iter().all(|model| model.allows(&event)) {
                played.script.events.push(event.clone());
                player.play(&event)?;
                let new = batches(&world, &mut counted);
                played.batches = [0, 1].map(|at| played.batches[at] + new[at]);
                let Model { settings, outcome, .. } = &player.models[0];
                played.runs.extend((*outcome != Outcome::Quiet).then(|| (settings.clone(), outcome.clone())));
            }
        }
        Ok(())
    }));
    played.difference = result.map(Result::err).unwrap_or_else(|panic| {
        let detail = panic.downcast_ref::<String>().cloned().unwrap_or_default();
        Some(Difference { check: Check::Panic, detail })
    });
    played
}

/// Returns false if the run has ended before that step.
fn run_until(run: &mut Run, step: &str) -> bool {
    while run.next_work().is_some_and(|next| next != step) {
        run.step();
    }
    run.next_work().is_some()
}

impl<'a> Player<'a> {
    fn play(&mut self, event: &Event) -> Result<(), Difference> {
        let model = self.models[0].clone();
        self.world.set_clock(&model.now.to_string());
        let (report, has_struck) = self.perform(event, &model)?;
        if self.is_verbose {
            eprintln!("{} {event}", model.now);
            for (subject, outcome) in report.iter().filter_map(|report| report["tables"].as_object()).flatten() {
                let [status, reason, counts, warnings, alignment] =
                    ["status", "reason", "counts", "warnings", "alignment"].map(|key| &outcome[key]);
                eprintln!("    {subject}: {status} {reason} {counts} {warnings} {alignment}");
            }
        }
        let seen = report.map(|report| {
            let mut runs = self.runs.clone();
            runs.retain(|id| !id.is_empty());
            Seen::look(self.world, &model.settings, report, &runs)
        });
        let (mut fitting, mut nearest) = (Vec::new(), None::<Difference>);
        let edges = (seen.is_some() && model.settings.is(Size, "large")).then(|| edges(self.world));
        let found = Found { table: seen.as_ref().map_or(&[], |seen| &seen.table), edges: edges.as_ref() };
        for next in self.models.iter().flat_map(|model| model.after(event, has_struck, found)) {
            match seen.as_ref().map_or(Ok(()), |seen| seen.judge(&next)) {
                // The counts tell most states apart, and sooner.
                Ok(()) if fitting.iter().any(|known: &Model| known.counts == next.counts && *known == next) => {}
                Ok(()) => fitting.push(next),
                Err(found) => nearest = nearest.filter(|nearest| nearest.check >= found.check).or(Some(found)),
            }
        }
        assert!(fitting.len() <= MAX_STATES, "the model cannot tell among {} states", fitting.len());
        self.models = fitting;
        if self.models.is_empty() { Err(nearest.unwrap()) } else { Ok(()) }
    }

    /// Returns a report if there is something to judge, and whether the run got as far as its trouble.
    fn perform(&mut self, event: &Event, model: &Model) -> Result<(Option<Value>, bool), Difference> {
        let (world, name) = (self.world, model.settings[Name]);
        let mut report = None;
        match event {
            Event::Change(change) => self.change(*change, model),
            Event::Edit(edits) => self.publish(&model.settings.with(edits)),
            Event::NewHashKey => world.set_hash_key(&format!("{}+", model.hash_key)),
            Event::ForeignTable(true) => {
                let create = format!("CREATE TABLE original.{name} AS SELECT {FOREIGN_ROW} AS id");
                world.warehouse(&format!("CREATE SCHEMA IF NOT EXISTS original; {create}"));
            }
            Event::ForeignTable(false) => drop(world.warehouse(&format!("DROP TABLE original.{name}"))),
            Event::WaitDays(_) => {}
            Event::LoseLog => world.lose_log(),
            Event::BackUp => {
                world.release();
                world.settle();
                world.back_up_warehouse();
                self.state_backup = Some(world.back_up_state());
            }
            Event::GoBack(side) => {
                match side {
                    Side::Warehouse => world.restore_warehouse(),
                    Side::State => world.restore_state(self.state_backup.take().unwrap()),
                }
                self.change(TWO_NEW_ROWS, model);
            }
            Event::Run(request, trouble) => return self.run(request, *trouble, model),
            Event::Resume { accept } => {
                report = Some(world.run(project::resume(&self.runs[model.resumable().unwrap()], *accept, name)))
            }
            Event::Plan => {
                let mut run = world.start(json!({}));
                self.runs.push(run.step().id().to_owned());
                self.waiting = Some(run);
            }
            Event::Proceed => report = Some(self.waiting.take().unwrap().finish()),
            Event::Release => {
                world.release();
                world.settle();
                report = Some(Value::Null);
            }
            Event::Restore { days } => {
                report = Some(world.run(project::restore(Some(model.restored_range(*days)), name)))
            }
            Event::RestoreRemoved => report = Some(world.run(project::restore(None, name))),
        }
        Ok((report, false))
    }

    fn run(&mut self, request: &Request, trouble: Trouble, model: &Model) -> Result<(Option<Value>, bool), Difference> {
        let (world, settings) = (self.world, &model.settings);
        let mut run = world.start(project::input(request, settings[Name]));
        let step = match trouble {
            Trouble::None => "",
            Trouble::Fault { step, .. } | Trouble::Cancel { step, .. } | Trouble::Rival { step } => step,
            Trouble::During { .. } | Trouble::Behind(_) => "extract",
            Trouble::Between { .. } => "moment",
        };
        let mut has_struck = run_until(&mut run, step);
        match trouble {
            _ if !has_struck => trouble.change().into_iter().for_each(|change| self.change(change, model)),
            Trouble::None => {}
            Trouble::Fault { write, fault, .. } => drop(run.step_with(Aim::Write(write), fault)),
            Trouble::Cancel { write, .. } => {
                run.step_with(Aim::Write(write), Fault::KillAfter);
                run.cancel();
            }
            Trouble::Rival { .. } => {
                let rival = world.run(json!({}));
                if !request.is_brief && rival["status"] != "failed" {
                    return Err(Difference {
                        check: Check::NotRefused,
                        detail: "a second writer must be refused".into(),
                    });
                }
            }
            Trouble::During { slices, change } => {
                for _ in 0..slices {
                    if run.next_step() == Some("extract") {
                        run.step();
                    }
                }
                self.change(change, model);
            }
            Trouble::Between { change, stop } => {
                self.change(change, model);
                has_struck = stop.is_some_and(|(step, _)| run_until(&mut run, step));
                if let Some((_, write)) = stop.filter(|_| has_struck) {
                    run.step_with(Aim::Write(write), Fault::KillAfter);
                    run.cancel();
                }
            }
            Trouble::Behind(change) => {
                world.release();
                run.step_behind(
                    &sources::statements(settings, change, &model.source(), &model.changed_source(change)).join("; "),
                );
            }
        }
        let report = run.finish();
        world.settle();
        self.runs.push(run.id().to_owned());
        Ok((Some(report), has_struck))
    }

    fn change(&self, change: Change, model: &Model) {
        // A held read would keep a migration waiting.
        if !model.settings.is_files()
            && !matches!(change, Change::Insert { .. } | Change::Update(..) | Change::Delete(_))
        {
            self.world.release();
        }
        sources::change(self.world, &model.settings, change, &model.source(), &model.changed_source(change));
    }

    fn publish(&self, settings: &Settings) {
        let (model, files) = (&self.models[0], project::files(settings));
        if *settings == model.settings || [Type, Origin].iter().any(|&at| settings[at] != model.settings[at]) {
            sources::create(self.world, settings, &model.source_of(settings));
        }
        if *settings == model.settings || [Type, Origin, Changes].iter().any(|&at| settings[at] != model.settings[at]) {
            sources::set_up_log(self.world, settings);
        }
        self.world.publish(&files.iter().map(|(path, text)| (*path, text.as_str())).collect::<Vec<_>>());
    }
}
