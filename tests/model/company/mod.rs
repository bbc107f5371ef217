//! Seeded histories of a company's second day: tenants come and go, people are erased, tables are renamed and paused.
//!
//! They take the variables of [`crate::history`], and a tenth of its number.

mod expected;
mod play;
mod settings;
mod source;

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

use libtest_mimic::Trial;

use crate::history::{named_seeds, number};
use crate::trials;

const CI_HISTORIES: u64 = 60;
const THREADS: usize = 4;

pub fn trials() -> Vec<Trial> {
    trials![every_night_is_as_expected]
}

fn every_night_is_as_expected() {
    let (first, count) = (number("FIRST").unwrap_or(0), number("HISTORIES").map_or(CI_HISTORIES, |all| all / 10));
    let seeds = Some(named_seeds()).filter(|named| !named.is_empty()).unwrap_or((first..first + count).collect());
    let next = AtomicUsize::new(0);
    let work = || {
        let own = std::iter::from_fn(|| seeds.get(next.fetch_add(1, Ordering::Relaxed)));
        own.filter(|&&seed| catch_unwind(|| play::play(seed)).is_err()).collect::<Vec<_>>()
    };
    let failed: Vec<_> = std::thread::scope(|scope| {
        [(); THREADS].map(|()| scope.spawn(work)).into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    eprintln!("{} histories of tenants, erasures, renamings and pauses", seeds.len());
    assert!(failed.is_empty(), "these seeds differ from the model: {failed:?}. NIGHTSHIFT_MODEL_SEED plays one again");
}
