//! Public data, which a test is skipped without.

use std::path::PathBuf;

use libtest_mimic::Trial;

/// A file under `NIGHTSHIFT_TEST_DATA`.
pub struct Dump(pub &'static str);

impl Dump {
    pub fn path(&self) -> PathBuf {
        PathBuf::from(std::env::var_os("NIGHTSHIFT_TEST_DATA").unwrap_or_default()).join(self.0)
    }

    /// Marks the tests as ignored, and says so, if the dump is not there.
    pub fn needed_by(&self, trials: Vec<Trial>) -> Vec<Trial> {
        let is_missing = !self.path().exists();
        for trial in trials.iter().filter(|_| is_missing) {
            eprintln!("SKIPPED {}: NIGHTSHIFT_TEST_DATA has no {}", trial.name(), self.0);
        }
        trials.into_iter().map(|trial| trial.with_ignored_flag(is_missing)).collect()
    }

    /// Of a gzipped dump.
    pub fn sql(&self) -> String {
        std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(self.path()).unwrap())).unwrap()
    }
}
