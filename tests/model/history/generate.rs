//! Draws a history from its seed: some nights, each with changes, perhaps an edit, and a command.
//!
//! It looks at the model, so that events fit the state and a refusal is often followed by its remedy.

use std::collections::VecDeque;

use fastrand::Rng;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span};

use super::changes::{draw_change, draw_change_during_read, first_rows, weighted};
use crate::reference::{FAILED_CHECK, Model, Outcome};
use crate::script::settings::Setting::{self, *};
use crate::script::settings::Settings;
use crate::script::{Change, Command, Event, Pick, Request, Side, TWO_NEW_ROWS, Trouble};
use crate::world::Fault;

const NIGHTS: std::ops::RangeInclusive<u32> = 4..=6;
/// In New York, both are 01:30.
const REPEATED_HOUR: [&str; 2] = ["2024-11-03T05:30:00Z", "2024-11-03T06:30:00Z"];

/// What is still to be drawn for the night in hand.
#[derive(Clone, Copy)]
enum Slot {
    Rows,
    Wait,
    Change,
    Edit,
    LoseLog,
    /// A few writes and a plain run. On most nights, something else keeps a table from going by its log.
    ByLog,
    Write,
    PlainRun,
    Command,
    Remedy,
    Restore,
    BackUp,
    Exactly(fn() -> Event),
}

pub struct Generator {
    rng: Rng,
    pub settings: Settings,
    slots: VecDeque<Slot>,
    /// The project before its last edit, to which the next one may go back.
    earlier: Option<Settings>,
    is_holding: bool,
}

fn plain_run() -> Event {
    Event::Run(Request::default(), Trouble::None)
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (settings, mut slots) = (Settings::draw(&mut rng), VecDeque::new());
        if rng.u32(..30) == 0 {
            let foreign: [fn() -> Event; 3] = [|| Event::ForeignTable(true), plain_run, || Event::ForeignTable(false)];
            slots.extend([Slot::Rows].into_iter().chain(foreign.map(Slot::Exactly)));
        }
        slots.extend([Slot::Rows, Slot::Change, Slot::Command, Slot::Remedy]);
        for _ in 1..rng.u32(NIGHTS) {
            slots.push_back(Slot::Wait);
            let is_overtaken = rng.u32(..12) == 0;
            slots.extend(is_overtaken.then_some(Slot::Exactly(|| Event::Plan)));
            slots.extend((0..rng.u32(1..=3)).map(|_| Slot::Change));
            slots.extend((rng.u32(..6) == 0).then_some(Slot::LoseLog));
            slots.extend((is_overtaken || rng.u32(..5) < 2).then_some(Slot::Edit));
            slots.extend([Slot::Command, Slot::Remedy]);
            slots.extend(is_overtaken.then_some(Slot::Exactly(|| Event::Proceed)));
            slots.extend((rng.u32(..3) > 0).then_some(Slot::ByLog));
            slots.extend((rng.u32(..6) == 0).then_some(Slot::Restore));
            slots.extend((rng.u32(..4) == 0).then_some(Slot::BackUp));
        }
        slots.extend([Slot::Exactly(plain_run), Slot::Restore]);
        Self { rng, settings, slots, earlier: None, is_holding: false }
    }

    pub fn next(&mut self, model: &Model) -> Option<Event> {
        if self.is_holding && (self.slots.is_empty() || self.rng.u32(..4) == 0) {
            self.is_holding = false;
            return Some(Event::Release);
        }
        let slot = self.slots.pop_front()?;
        for _ in 0..20 {
            let Some(event) = self.draw(slot, model) else { break };
            if model.allows(&event) {
                self.is_holding |= matches!(event, Event::Run(_, Trouble::Fault { fault: Fault::Hold, .. }));
                return Some(event);
            }
        }
        self.next(model)
    }

    fn draw(&mut self, slot: Slot, model: &Model) -> Option<Event> {
        let (rng, source) = (&mut self.rng, model.source());
        let is_bare = source.rows.is_empty() && source.files.is_empty();
        Some(match slot {
            Slot::Rows => Event::Change(first_rows(rng, &model.settings)),
            Slot::Wait if model.settings.is_set(Retain) => {
                Event::WaitDays(weighted(rng, &[(3, 1), (2, 3), (3, 8), (1, 35)]))
            }
            Slot::Wait => Event::WaitDays(weighted(rng, &[(8, 1), (1, 8), (1, 35)])),
            Slot::Change if is_bare && rng.bool() => Event::Change(first_rows(rng, &model.settings)),
            Slot::Change => Event::Change(draw_change(rng, &model.settings)),
            Slot::Edit => self.edit(model),
            Slot::ByLog => {
                let slots = [Slot::Remedy, Slot::PlainRun, Slot::Write, Slot::Write];
                slots
                    .into_iter()
                    .filter(|_| model.settings.is_set(Changes))
                    .for_each(|slot| self.slots.push_front(slot));
                return None;
            }
            Slot::Write => Event::Change(
                std::iter::repeat_with(|| draw_change(rng, &model.settings)).find(|change| !change.is_ddl())?,
            ),
            Slot::PlainRun => Event::Run(Request::default(), self.trouble(model, &Request::default())),
            Slot::LoseLog => return model.settings.is_set(Changes).then_some(Event::LoseLog),
            Slot::Command if model.resumable().is_some() && rng.u32(..4) == 0 => Event::Resume { accept: false },
            Slot::Command => {
                let request = self.request(model);
                let trouble = self.trouble(model, &request);
                Event::Run(request, trouble)
            }
            Slot::Remedy => return self.remedy(model),
            Slot::Restore if rng.bool() => Event::RestoreRemoved,
            Slot::Restore => Event::Restore { days: weighted(rng, &[(3, 400), (1, 20)]) },
            Slot::BackUp if !model.may_back_up() => return None,
            Slot::BackUp => {
                let sides: [fn() -> Event; 2] = [|| Event::GoBack(Side::Warehouse), || Event::GoBack(Side::State)];
                let (run, go_back) = (Slot::Exactly(plain_run), Slot::Exactly(sides[rng.usize(..2)]));
                [Slot::Change, run, go_back, run].into_iter().rev().for_each(|slot| self.slots.push_front(slot));
                Event::BackUp
            }
            Slot::Exactly(event) => event(),
        })
    }

    fn edit(&mut self, model: &Model) -> Event {
        let (rng, now) = (&mut self.rng, &model.settings);
        if (now.is(Id, "hash") || now.is(Note, "hash")) && rng.u32(..8) == 0 {
            return Event::NewHashKey;
        }
        if let Some(earlier) = self.earlier.replace(now.clone()).filter(|_| rng.u32(..5) == 0) {
            return Event::Edit(earlier.since(now));
        }
        let often = [
            Mode, Mode, Mode, Deletes, Deletes, Retain, Retain, BadValues, Note, Note, Listing, Listing, Listing,
            Changes, Changes,
        ];
        let editable = Setting::ALL.iter().copied().filter(|setting| setting.is_editable());
        let setting = rng.choice(editable.chain(often).collect::<Vec<_>>()).unwrap();
        let may_change = |other: Setting| other != setting && other != Type && other.is_editable();
        let edited = now.with(&[(setting, setting.draw(rng))]).mended(rng, may_change).unwrap_or_else(|| now.clone());
        if (edited[Type], edited[Origin]) != (now[Type], now[Origin]) && model.allows(&Event::Edit(edited.since(now))) {
            self.slots.push_front(Slot::Rows);
        }
        Event::Edit(edited.since(now))
    }

    fn request(&mut self, model: &Model) -> Request {
        let (rng, settings) = (&mut self.rng, &model.settings);
        let is_verifiable = u32::from(!settings.is_files() && !settings.is(Mode, "snapshot") && !model.runs.is_empty());
        let commands = [
            (22, Command::Run),
            (2, Command::RunSelected),
            (if model.runs.is_empty() { 1 } else { 6 }, backfill(rng, model)),
            (4, Command::Reload),
            (is_verifiable, Command::Verify),
            (4 * is_verifiable, Command::Repair),
        ];
        let command = weighted(rng, &commands);
        let is_plain = matches!(command, Command::Run | Command::RunSelected);
        let days = |days: i64| model.now + SignedDuration::from_hours(24 * days);
        let last = model.runs.last().map(|run| run.at);
        let [first_pass, second_pass] = REPEATED_HOUR.map(|time| time.parse().ok());
        let is_snapshot = u32::from(settings.is(Mode, "snapshot"));
        let repeats_hour = is_snapshot * u32::from(settings.is(Zone, "America/New_York"));
        let times = [
            (30, None),
            (1 + 10 * is_snapshot, last),
            (1, Some(days(-2))),
            (2, Some(days(30))),
            (1, Some(days(14_000))),
            (20 * repeats_hour, first_pass),
            (if last == first_pass { 200 } else { 0 }, second_pass),
        ];
        let at = weighted(rng, &times).filter(|_| is_plain);
        let may_discard = !matches!(command, Command::Verify | Command::Repair);
        let discard_history = may_discard && rng.u32(..if is_plain && at.is_none() { 20 } else { 3 }) == 0;
        Request { command, at, accept: rng.u32(..20) == 0, discard_history, is_brief: is_plain && rng.u32(..15) == 0 }
    }

    fn trouble(&mut self, model: &Model, request: &Request) -> Trouble {
        let (rng, settings) = (&mut self.rng, &model.settings);
        let upkeep = 3 * u32::from(settings.is_set(Retain) || settings.is_set(DeepCopy));
        let derive = 3 * u32::from(settings.is_set(Rollup) || settings.is_set(Mart));
        let (log, moment) = (5 * u32::from(settings.is_set(Changes)), 2 * u32::from(!settings.is_files()));
        let steps = [
            (1, "survey"),
            (2, "extract"),
            (2, "copy"),
            (5, "upsert"),
            (upkeep, "upkeep"),
            (derive, "derive"),
            (log, "log"),
            (moment, "moment"),
        ];
        let (step, write) = (weighted(rng, &steps), rng.usize(..if rng.clone().bool() { 3 } else { 7 }));
        let faults = [(1, Fault::KillBefore), (2, Fault::KillAfter), (1, Fault::LoseReply), (3, Fault::Hold)];
        let (fault, change) = (weighted(rng, &faults), draw_change_during_read(rng));
        let stop = weighted(rng, &[(4, None), (1, Some(("copy", write))), (2, Some(("upsert", write)))]);
        let between = if rng.bool() { change } else { draw_change(rng, settings) };
        let troubles = [
            (24, Trouble::None),
            (7, Trouble::Fault { step, write, fault }),
            (
                1,
                Trouble::Fault {
                    step: weighted(rng, &[(1, "plan"), (2, "lock"), (1, "finish")]),
                    write: write % 2,
                    fault,
                },
            ),
            (7, Trouble::Cancel { step, write }),
            (u32::from(!request.is_brief), Trouble::Rival { step: weighted(rng, &steps[..4]) }),
            (3, Trouble::During { slices: rng.usize(..3), change }),
            (2, Trouble::Behind(change)),
            (4, Trouble::Between { change: between, stop }),
        ];
        weighted(rng, &troubles)
    }

    /// What someone would do who read the message.
    fn remedy(&mut self, model: &Model) -> Option<Event> {
        let run = |command, accept, discard_history| {
            Some(Event::Run(Request { command, accept, discard_history, ..Request::default() }, Trouble::None))
        };
        let remedy = match model.outcome {
            Outcome::Cancelled if self.rng.u32(..3) == 0 => Some(Event::Resume { accept: false }),
            Outcome::Refused(_) if self.rng.u32(..6) == 0 => None,
            Outcome::Refused(why) => match why {
                FAILED_CHECK => Some(Event::Change(TWO_NEW_ROWS)),
                "a bad value" => Some(Event::Edit(vec![(BadValues, BadValues.draw(&mut self.rng))])),
                "the cursor is no integer" => Some(Event::Edit(vec![(Cursor, "changed")])),
                "a listed column is gone" => Some(Event::Edit(vec![(Listing, "without extra")])),
                "a column needs a fate" => {
                    Some(Event::Edit(vec![(Listing, if self.rng.bool() { "extra drop" } else { "extra retired" })]))
                }
                "names and uploads disagree" => Some(Event::Edit(vec![(LatestBy, LatestBy.draw(&mut self.rng))])),
                "a file may have been replaced" => {
                    Some(Event::Edit(vec![(RemovedFiles, if self.rng.bool() { "keep" } else { "remove" })]))
                }
                "a file is a copy" => run(Command::Run, true, false),
                "a key stands twice" => Some(Event::Change(Change::Delete(Pick::Newest(4)))),
                "over a year ahead" | "a run has to come first" => Some(plain_run()),
                _ if why.starts_with("the range") => Some(plain_run()),
                "allow_empty" | "max_shrink" | "a file of no bytes" | "another table" | "another origin" => {
                    let reload = run(Command::Reload, false, false);
                    weighted(
                        &mut self.rng,
                        &[(2, run(Command::Run, true, false)), (2, Some(Event::Resume { accept: true })), (1, reload)],
                    )
                }
                "history would go" => run(Command::Run, false, true),
                _ => run(Command::Reload, false, why.starts_with("a reload")),
            },
            _ => None,
        };
        if matches!(&remedy, Some(run @ Event::Run(..)) if model.allows(run)) && self.rng.u32(..3) > 0 {
            self.slots.push_front(Slot::Remedy);
        }
        remedy
    }
}

fn backfill(rng: &mut Rng, model: &Model) -> Command {
    let (windows, length) = (rng.i32(1..=2), weighted(rng, &[(2, 1), (1, 4), (2, 60)]));
    if model.settings.is(Cursor, "id") {
        let from = rng.i32(0..4);
        return Command::Backfill((0..=windows).map(|at| (from + at * length * 2).to_string()).collect());
    }
    let end = TimeZone::UTC.to_datetime(model.now).date() + Span::new().days(rng.i32(-2..=1));
    Command::Backfill((0..=windows).rev().map(|at| (end - Span::new().days(at * length)).to_string()).collect())
}
