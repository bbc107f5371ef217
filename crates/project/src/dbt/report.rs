//! What an import has to tell.

use std::collections::BTreeSet;
use std::fmt::Display;

use serde::Serialize;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Remark {
    /// Of the dbt project.
    pub file: String,
    pub reason: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub left_out: BTreeSet<Remark>,
    /// What was carried, but works otherwise here.
    pub differences: BTreeSet<Remark>,
}

impl Report {
    pub fn leave_out(&mut self, file: &str, reason: impl Display) {
        self.left_out.insert(Remark { file: file.to_owned(), reason: reason.to_string() });
    }

    pub fn differs(&mut self, file: &str, reason: impl Display) {
        self.differences.insert(Remark { file: file.to_owned(), reason: reason.to_string() });
    }
}
