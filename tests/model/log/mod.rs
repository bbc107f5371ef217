//! The log and the moment, on servers of their own whose settings a test may change.
//!
//! Each name says which engine it takes, so that other versions' servers can run them.

/// For tests that take the engine.
macro_rules! on {
    ([$($engine:ident),*]: $tests:tt) => { [$(on!($engine $tests)),*].into_iter().flatten().collect::<Vec<_>>() };
    ($engine:ident [$($test:ident),* $(,)?]) => {
        vec![$(super::trial(concat!(module_path!(), "::", stringify!($test)), super::Engine::$engine, $test)),*]
    };
}

mod binlog;
mod features;
mod ledger;
mod moment;
mod position;
mod publication;
mod rows;
mod session;
mod site;
mod spellings;

use libtest_mimic::Trial;
use nightshift_core::spec::source::Engine;

use self::site::Site;

pub fn trials() -> Vec<Trial> {
    let modules = [
        ledger::trials,
        moment::trials,
        position::trials,
        rows::trials,
        publication::trials,
        binlog::trials,
        spellings::trials,
        features::trials,
    ];
    modules.iter().flat_map(|trials| trials()).collect()
}

fn trial(path: &str, engine: Engine, test: fn(&Site)) -> Trial {
    let name = format!("{} ({})", path.trim_start_matches("model::"), format!("{engine:?}").to_lowercase());
    Trial::test(name, move || {
        test(&Site::new(engine));
        Ok(())
    })
}
