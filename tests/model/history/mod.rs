//! Seeded histories, each judged against the reference model after every run.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `NIGHTSHIFT_MODEL_HISTORIES` | how many to play |
//! | `NIGHTSHIFT_MODEL_FIRST` | the first seed |
//! | `NIGHTSHIFT_MODEL_TYPE` | only those of this kind of source, or whose first settings show this text |
//! | `NIGHTSHIFT_MODEL_THREADS` | how many at a time; default: two for each core |
//! | `NIGHTSHIFT_MODEL_SHRINKS` | how many differences to shrink; default 3 |
//! | `NIGHTSHIFT_MODEL_SEED` | plays these, with commas between them. Of one alone, it shows each run |

mod changes;
mod coverage;
mod formats;
mod generate;
mod judge;
mod play;
mod project;
mod shrink;
mod sources;
mod tally;
mod versions;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Instant;

use generate::Generator;
use libtest_mimic::Trial;
use play::{Played, play};
use tally::Tally;

use crate::script::settings::Setting;
use crate::trials;

const CI_HISTORIES: u64 = 200;
/// From this many on, every pair of settings has to occur.
const EXHAUSTIVE_FROM: u64 = 2000;
/// More would mean that the histories are mostly stuck.
const MAX_REFUSED_PERCENT: usize = 30;

const PROGRESS_EVERY: usize = 100;

pub fn trials() -> Vec<Trial> {
    trials![every_run_is_right_or_refused].into_iter().chain(coverage::trials()).collect()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(format!("NIGHTSHIFT_MODEL_{name}")).ok().filter(|text| !text.is_empty())
}

pub fn number(name: &str) -> Option<u64> {
    variable(name).map(|text| text.parse().unwrap())
}

pub fn named_seeds() -> Vec<u64> {
    variable("SEED").iter().flat_map(|seeds| seeds.split(',')).map(|seed| seed.parse().unwrap()).collect()
}

fn play_seed(seed: u64, is_verbose: bool) -> Played {
    let mut generator = Generator::new(seed);
    if is_verbose {
        eprintln!("{}", generator.settings);
    }
    play(&generator.settings.clone(), is_verbose, |model| generator.next(model))
}

fn every_run_is_right_or_refused() {
    let named = named_seeds();
    let (first, is_verbose) = (number("FIRST").unwrap_or(0), named.len() == 1);
    let kind = variable("TYPE");
    let has = |seed: u64, kind: &str| {
        let settings = Generator::new(seed).settings;
        settings[Setting::Type] == kind || settings.to_string().contains(kind)
    };
    let is_wanted = |seed: &u64| kind.as_ref().is_none_or(|kind| has(*seed, kind));
    let all = first..first + number("HISTORIES").unwrap_or(CI_HISTORIES);
    let seeds = if named.is_empty() { all.filter(is_wanted).collect() } else { named };
    let threads = number("THREADS").unwrap_or_else(|| 2 * std::thread::available_parallelism().unwrap().get() as u64);
    let (count, next, shrinks, started) = (seeds.len() as u64, AtomicUsize::new(0), AtomicU64::new(0), Instant::now());
    let (tally, failed) = (Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(&seed) = seeds.get(at) else { break };
            let mut played = play_seed(seed, is_verbose);
            tally.lock().unwrap().add(&played);
            if played.difference.is_some() && shrinks.fetch_add(1, Ordering::Relaxed) < number("SHRINKS").unwrap_or(3) {
                played = shrink::shrink(played);
                if is_verbose {
                    eprintln!("\nAt its shortest:");
                    shrink::replay(&played.script, true);
                }
            }
            if let Some(difference) = &played.difference {
                eprintln!("\nSeed {seed}:\n{}  {:?}: {}", played.script, difference.check, difference.detail);
                failed.lock().unwrap().push(seed);
            }
            if at > 0 && at.is_multiple_of(PROGRESS_EVERY) {
                eprintln!("{at} histories in {} s", started.elapsed().as_secs());
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (tally, failed) = (tally.into_inner().unwrap(), failed.into_inner().unwrap());
    eprintln!("\nIn {} s, {tally}", started.elapsed().as_secs());
    assert!(failed.is_empty(), "these seeds differ from the model: {failed:?}. NIGHTSHIFT_MODEL_SEED plays one again");
    if count >= CI_HISTORIES {
        assert!(tally.refused_percent() <= MAX_REFUSED_PERCENT, "too many runs were refusals");
        // Reading every table whole would be right too.
        assert!(
            kind.is_some() || tally.batches.iter().all(|batches| *batches as u64 > count / 20),
            "the log or the moment was hardly used"
        );
    }
    if count >= EXHAUSTIVE_FROM && kind.is_none() {
        assert_eq!(tally.unplayed_pairs(), [""; 0], "these pairs never occurred");
    }
}
