//! The functions' own steps, run in this process against real databases and an AWS held in memory.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod cases;
mod company;
mod harness;
mod history;
mod log;
mod quiet;
mod reference;
mod script;
mod world;

use std::process::ExitCode;

use libtest_mimic::Arguments;

/// The module's tests, named by their path.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(concat!(module_path!(), "::", stringify!($test)).trim_start_matches("model::"), || {
            $test();
            Ok(())
        })),*]
    };
}
pub(crate) use trials;

fn main() -> ExitCode {
    let modules = [history::trials, company::trials, harness::trials, cases::trials, log::trials];
    let trials = modules.iter().flat_map(|trials| trials()).collect();
    let arguments = Arguments::from_args();
    quiet::without_telemetry(|| libtest_mimic::run(&arguments, trials)).exit_code()
}
