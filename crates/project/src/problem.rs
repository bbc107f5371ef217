//! Mistakes in project files, each with its file and line.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Problem {
    pub file: String,
    pub line: u64,
    /// A warning does not stop a run.
    pub is_error: bool,
    pub message: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
pub struct Problems(BTreeSet<Problem>);

impl Problems {
    pub fn error(&mut self, file: &str, line: u64, message: impl Display) {
        self.add(Problem { file: file.to_owned(), line: line.max(1), is_error: true, message: message.to_string() });
    }

    pub fn warning(&mut self, file: &str, line: u64, message: impl Display) {
        self.add(Problem { file: file.to_owned(), line: line.max(1), is_error: false, message: message.to_string() });
    }

    /// Kept in order, and once each: a mistake in `defaults` is met again for every table.
    fn add(&mut self, problem: Problem) {
        self.0.insert(problem);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub fn has_errors(&self) -> bool {
        self.0.iter().any(|problem| problem.is_error)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, Problem { file, line, is_error, message }) in self.0.iter().enumerate() {
            let (separator, severity) =
                (if position == 0 { "" } else { "\n" }, if *is_error { "error" } else { "warning" });
            write!(f, "{separator}{file}:{line}: {severity}: {message}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Problems {}
