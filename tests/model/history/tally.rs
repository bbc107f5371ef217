//! What a number of histories have covered.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};

use fastrand::Rng;

use super::play::Played;
use crate::reference::{Outcome, Refusal};
use crate::script::Event;
use crate::script::settings::{Setting, Settings, listed};

type Pair = [(Setting, &'static str); 2];

#[derive(Default)]
pub struct Tally {
    histories: usize,
    runs: usize,
    cancelled: usize,
    restores: usize,
    backups_restored: usize,
    logs_lost: usize,
    /// As [`Played::batches`].
    pub batches: [usize; 2],
    refusals: BTreeMap<Refusal, usize>,
    /// Of the runs that succeeded.
    pairs: BTreeSet<Pair>,
}

fn pairs_of(settings: &Settings) -> impl Iterator<Item = Pair> {
    let values = Setting::ALL.iter().map(|&setting| (setting, settings[setting]));
    values.clone().enumerate().flat_map(move |(at, one)| values.clone().skip(at + 1).map(move |other| [one, other]))
}

/// The pairs of values that some valid project has.
fn valid_pairs() -> Vec<Pair> {
    let values = Setting::ALL.iter().flat_map(|&setting| setting.values().iter().map(move |&value| (setting, value)));
    let (values, mut rng): (BTreeSet<_>, _) = (values.collect(), Rng::with_seed(0));
    let pairs = values
        .iter()
        .flat_map(|&one| values.iter().filter(move |other| one.0 < other.0).map(move |&other| [one, other]));
    let mut is_valid = |pair: &Pair| {
        let is_free = |setting| pair.iter().all(|(fixed, _)| *fixed != setting);
        (0..3).any(|_| Settings::plainest().with(pair).mended(&mut rng, is_free).is_some())
    };
    pairs.filter(|pair| is_valid(pair)).collect()
}

impl Tally {
    pub fn add(&mut self, played: &Played) {
        self.histories += 1;
        self.runs += played.runs.len();
        self.backups_restored += played.script.events.iter().filter(|event| matches!(event, Event::GoBack(_))).count();
        self.logs_lost += played.script.events.iter().filter(|event| **event == Event::LoseLog).count();
        self.batches = [0, 1].map(|at| self.batches[at] + played.batches[at]);
        for (settings, outcome) in &played.runs {
            match outcome {
                Outcome::Refused(why) => *self.refusals.entry(why).or_default() += 1,
                Outcome::Cancelled => self.cancelled += 1,
                Outcome::Restored(_) => self.restores += 1,
                Outcome::Succeeded { .. } | Outcome::Quiet => self.pairs.extend(pairs_of(settings)),
            }
        }
    }

    pub fn unplayed_pairs(&self) -> Vec<String> {
        valid_pairs().iter().filter(|pair| !self.pairs.contains(*pair)).map(|pair| listed(pair)).collect()
    }

    pub fn refused_percent(&self) -> usize {
        100 * self.refusals.values().sum::<usize>() / self.runs.max(1)
    }
}

impl Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { histories, runs, cancelled, restores, .. } = self;
        let (refused, percent) = (self.refusals.values().sum::<usize>(), self.refused_percent());
        writeln!(
            f,
            "{histories} histories had {runs} runs: {refused} refusals ({percent}%), {cancelled} cancelled, {restores} restores"
        )?;
        writeln!(f, "{:8} times, a warehouse or a state table went back to a backup", self.backups_restored)?;
        writeln!(f, "{:8} times, a slot or a binlog was lost", self.logs_lost)?;
        writeln!(
            f,
            "{:8} batches read the keys of a log, and {} caught up with a moment",
            self.batches[0], self.batches[1]
        )?;
        self.refusals.iter().try_for_each(|(why, count)| writeln!(f, "{count:8} refused: {why}"))?;
        let (played, unplayed) = (self.pairs.len(), self.unplayed_pairs().len());
        write!(f, "{played} pairs of settings' values were in a run that succeeded, and {unplayed} valid ones were not")
    }
}
