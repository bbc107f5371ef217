//! Seeded histories, each judged against the reference model after every run.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `NIGHTSHIFT_MODEL_HISTORIES` | how many to play |
//! | `NIGHTSHIFT_MODEL_FIRST` | the first seed |
//! | `NIGHTSHIFT_MODEL_THREADS` | how many at a time; default: one for each core |
//! | `NIGHTSHIFT_MODEL_SHRINKS` | how many differences to shrink; default 3 |
//! | `NIGHTSHIFT_MODEL_SEED` | plays this one alone, and shows each run |

mod changes;
mod coverage;
mod generate;
mod judge;
mod play;
mod project;
mod shrink;
mod sources;
mod tally;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use generate::Generator;
use libtest_mimic::Trial;
use play::{Played, play};
use tally::Tally;

use crate::trials;

const CI_HISTORIES: u64 = 200;
/// From this many on, every pair of settings has to occur.
const EXHAUSTIVE_FROM: u64 = 2000;
/// More would mean that the histories are mostly stuck.
const MAX_REFUSED_PERCENT: usize = 30;

pub fn trials() -> Vec<Trial> {
    trials![every_run_is_right_or_refused].into_iter().chain(coverage::trials()).collect()
}

fn number(name: &str) -> Option<u64> {
    std::env::var(format!("NIGHTSHIFT_MODEL_{name}"))
        .ok()
        .filter(|text| !text.is_empty())
        .map(|text| text.parse().unwrap())
}

fn play_seed(seed: u64, is_verbose: bool) -> Played {
    let mut generator = Generator::new(seed);
    if is_verbose {
        eprintln!("{}", generator.settings);
    }
    play(&generator.settings.clone(), is_verbose, |model| generator.next(model))
}

fn every_run_is_right_or_refused() {
    let only = number("SEED");
    let first = only.or(number("FIRST")).unwrap_or(0);
    let count = if only.is_some() { 1 } else { number("HISTORIES").unwrap_or(CI_HISTORIES) };
    let threads = number("THREADS").unwrap_or_else(|| std::thread::available_parallelism().unwrap().get() as u64);
    let (next, shrinks, started) = (AtomicU64::new(first), AtomicU64::new(0), Instant::now());
    let (tally, failed) = (Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&seed| seed < first + count)
        {
            let mut played = play_seed(seed, only.is_some());
            tally.lock().unwrap().add(&played);
            if played.difference.is_some() && shrinks.fetch_add(1, Ordering::Relaxed) < number("SHRINKS").unwrap_or(3) {
                played = shrink::shrink(played);
            }
            if let Some(difference) = &played.difference {
                eprintln!("\nSeed {seed}:\n{}  {:?}: {}", played.script, difference.check, difference.detail);
                failed.lock().unwrap().push(seed);
            }
            if seed > first && (seed - first).is_multiple_of(50) {
                eprintln!("{} histories in {} s", seed - first, started.elapsed().as_secs());
            }
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    let (tally, failed) = (tally.into_inner().unwrap(), failed.into_inner().unwrap());
    eprintln!("\nIn {} s, {tally}", started.elapsed().as_secs());
    assert!(failed.is_empty(), "these seeds differ from the model: {failed:?}. NIGHTSHIFT_MODEL_SEED plays one again");
    if count >= CI_HISTORIES {
        assert!(tally.refused_percent() <= MAX_REFUSED_PERCENT, "too many runs were refusals");
    }
    if count >= EXHAUSTIVE_FROM {
        assert_eq!(tally.unplayed_pairs(), [""; 0], "these pairs never occurred");
    }
}
