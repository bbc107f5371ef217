//! End-to-end tests. They share one local stack, and keep apart by names of their own.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod access;
mod alerts;
mod aws_answers;
mod changes;
mod commands;
mod dbt;
mod definitions;
mod deploy;
mod economy;
mod editor;
mod environment;
mod erasure;
mod failures;
mod fault_matrix;
mod files;
mod grammar;
mod hazards;
mod insight;
mod lake;
mod long_work;
mod manual;
mod marts;
mod modelling;
mod modes;
mod mysql;
mod nested;
mod nightly;
mod overlap;
mod own_stack;
mod pagila;
mod pooler;
mod privacy;
mod reconciling;
mod recovery;
mod rig;
mod rollup_history;
mod rollups;
mod schedulers;
mod schedules;
mod schema_changes;
mod seeds;
mod side_task_faults;
mod soak;
mod support;
mod tenants;
mod upgrade;
mod upkeep;
mod values;
mod verify;
mod writers;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use libtest_mimic::Arguments;

const SLOW: Duration = Duration::from_secs(30);

/// The module's tests, named by their path.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(concat!(module_path!(), "::", stringify!($test)), || {
            $crate::timed(stringify!($test), $test);
            Ok(())
        })),*]
    };
}
pub(crate) use trials;

/// Names the tests that take long, so that they can be made to earn their time.
fn timed(name: &str, test: fn()) {
    let started = Instant::now();
    test();
    if started.elapsed() >= SLOW {
        eprintln!("slow: {} s for {name}", started.elapsed().as_secs());
    }
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // Most of these tests wait on something, so more of them than cores can run at once.
    arguments.test_threads.get_or_insert(6);
    let modules = [
        own_stack::trials,
        long_work::trials,
        fault_matrix::trials,
        side_task_faults::trials,
        schedules::trials,
        soak::trials,
        deploy::trials,
        environment::trials,
        pagila::trials,
        dbt::trials,
        modelling::trials,
        erasure::trials,
        schedulers::trials,
        tenants::trials,
        seeds::trials,
        upgrade::trials,
        mysql::trials,
        changes::trials,
        pooler::trials,
        privacy::trials,
        access::trials,
        writers::trials,
        values::trials,
        nested::trials,
        hazards::trials,
        nightly::trials,
        modes::trials,
        schema_changes::trials,
        verify::trials,
        reconciling::trials,
        upkeep::trials,
        marts::trials,
        files::trials,
        lake::trials,
        rollups::trials,
        rollup_history::trials,
        economy::trials,
        failures::trials,
        recovery::trials,
        overlap::trials,
        alerts::trials,
        commands::trials,
        insight::trials,
        manual::trials,
        editor::trials,
        definitions::trials,
        aws_answers::trials,
    ];
    let tests = libtest_mimic::run(&arguments, modules.iter().flat_map(|trials| trials()).collect());
    // It judges what the other tests sent, so it follows them whichever of them were chosen.
    let grammar = support::lab::is_started().then(|| libtest_mimic::run(&Arguments::default(), grammar::trials()));
    if grammar.is_none() && tests.num_passed + tests.num_failed > 0 {
        eprintln!("SKIPPED grammar: no test that ran used the shared stack");
    }
    support::lab::stop();
    if tests.has_failed() || grammar.is_some_and(|grammar| grammar.has_failed()) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    }
}
