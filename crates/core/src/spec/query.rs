//! A user's SELECT, with the run's logical time put in.

use std::fmt::{self, Display};

use jiff::Zoned;
use serde::{Deserialize, Serialize};

use crate::name::literal;

/// A part of a user's SELECT: its own text, or a value of the run's logical time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fragment {
    Text(String),
    RunAt,
    RunTime,
    RunDate,
    SnapshotId,
}

/// A user's SELECT as written, less a closing semicolon.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Query(pub Vec<Fragment>);

impl Query {
    pub fn sql(&self, at: &Zoned) -> String {
        const SECONDS: &str = "%Y-%m-%d %H:%M:%S";
        let cast = |text: String, to: &str| format!("CAST({} AS {to})", literal(text));
        let render = |fragment: &Fragment| match fragment {
            Fragment::Text(text) => text.clone(),
            Fragment::RunAt => cast(format!("{}+00", at.timestamp().strftime(SECONDS)), "TIMESTAMPTZ"),
            Fragment::RunTime => cast(at.strftime(SECONDS).to_string(), "TIMESTAMP"),
            Fragment::RunDate => cast(at.date().to_string(), "DATE"),
            Fragment::SnapshotId => format!("CAST({} AS BIGINT)", crate::time::snapshot_id(at)),
        };
        self.0.iter().map(render).collect()
    }

    /// Whether the name stands anywhere in it, as a whole word.
    pub fn mentions(&self, name: &str) -> bool {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        self.0.iter().any(|fragment| {
            let Fragment::Text(text) = fragment else { return false };
            let text = text.to_lowercase();
            text.match_indices(name).any(|(at, _)| {
                !name.starts_with(is_in_word)
                    || !(text[..at].ends_with(is_in_word) || text[at + name.len()..].starts_with(is_in_word))
            })
        })
    }

    /// Whether it may group, rank or sum rows. It errs on the side of yes, as for a word in a comment.
    pub fn may_mix_rows(&self) -> bool {
        let words = "group over distinct limit top sum count avg min max listagg median pivot";
        words.split(' ').any(|word| self.mentions(word))
    }

    pub fn uses_logical_time(&self) -> bool {
        self.0.iter().any(|fragment| !matches!(fragment, Fragment::Text(_)))
    }
}

impl Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|fragment| {
            f.write_str(match fragment {
                Fragment::Text(text) => text,
                Fragment::RunAt => ":run_at",
                Fragment::RunTime => ":run_time",
                Fragment::RunDate => ":run_date",
                Fragment::SnapshotId => ":snapshot_id",
            })
        })
    }
}
