//! The one error type of the steps. Its kind decides whether the workflow retries.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::command::{LOCAL_ENVIRONMENT, in_environment};

/// A Map collects one message per slice, and all of them must fit a 256 KiB payload.
const MAX_MESSAGE_BYTES: usize = 1200;
const MAX_REMEDY_BYTES: usize = 700;
/// Lambda hands on a name and one text, which people also read in the console.
const BEFORE_REMEDY: &str = "\nRemedy: ";

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// May pass by itself. The only kind that is retried.
    Transient,
    /// A source or the warehouse does not answer, or is locked. Its step waits for some minutes before it fails.
    Away,
    /// A source may not be read at this time of day.
    Window,
    /// The project, or the request to run it, is wrong.
    Project,
    Source,
    /// A file was overwritten or removed after it was listed.
    Superseded,
    /// A value or key that the warehouse cannot hold as it is.
    Data,
    /// The source has changed values that it sent, and does not say which. No row of the batch can be kept.
    Garbled,
    /// The source and the warehouse table no longer fit together.
    Schema,
    Warehouse,
    /// A guard has stopped a write that the user has to allow.
    Guard,
    /// A model or a mart did not pass its checks.
    Check,
    /// An AWS service refused for good, or holds something unreadable.
    Service,
    Locked,
    LockLost,
    WorkUndone,
}

impl Kind {
    /// The Lambda error name that `Retry` and `Catch` see.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Transient => "Transient",
            Self::Away => "Unavailable",
            Self::Window => "OutsideWindow",
            Self::Project => "InvalidProject",
            Self::Source => "SourceFailed",
            Self::Superseded => "FileChanged",
            Self::Data | Self::Garbled => "BadData",
            Self::Schema => "SchemaChanged",
            Self::Warehouse => "WarehouseFailed",
            Self::Guard => "GuardStopped",
            Self::Check => "CheckFailed",
            Self::Service => "ServiceRefused",
            Self::Locked => "TableLocked",
            Self::LockLost => "LockLost",
            Self::WorkUndone => "WorkUndone",
        }
    }

    pub fn because(self, cause: impl Display) -> Failure {
        Failure {
            kind: self,
            cause: shorten(&cause.to_string(), MAX_MESSAGE_BYTES),
            remedy: None,
            refusal: None,
            line: None,
        }
    }
}

/// The refusals of Redshift's that a step acts on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// Something does not exist. The name is there if Redshift gave it in quotes.
    Missing(Option<String>),
    /// COPY could not load a row.
    BadRow,
    /// An assertion in a commit did not hold.
    Assertion,
}

/// It displays as for the local stack. [`Failure::explain`] is for any environment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub kind: Kind,
    cause: String,
    remedy: Option<String>,
    refusal: Option<Refusal>,
    /// Of the statement that Redshift refused, from 1.
    line: Option<u32>,
}

impl Failure {
    /// The list is not cut, as a run has only one.
    pub fn work_undone(list: String) -> Self {
        Self { cause: list, ..Kind::WorkUndone.because("") }
    }

    /// The way out, as a sentence without its full stop. A long cause is cut to make room for it.
    #[must_use]
    pub fn remedy(self, remedy: impl Display) -> Self {
        let remedy = Some(shorten(&remedy.to_string(), MAX_REMEDY_BYTES)).filter(|remedy| !remedy.is_empty());
        Self { remedy, ..self }.reworded(str::to_owned)
    }

    /// Without the sentences of its remedy that do not apply.
    #[must_use]
    pub fn with_remedies(self, applies: impl Fn(&str) -> bool) -> Self {
        let kept: Vec<_> =
            self.remedy.iter().flat_map(|remedy| remedy.split(". ")).filter(|one| applies(one)).collect();
        let kept = kept.join(". ");
        self.remedy(kept)
    }

    #[must_use]
    pub fn reworded(self, cause: impl FnOnce(&str) -> String) -> Self {
        let room = MAX_MESSAGE_BYTES - self.remedy.as_ref().map_or(0, String::len);
        Self { cause: shorten(&cause(&self.cause), room), ..self }
    }

    /// Puts where it happened before the cause.
    #[must_use]
    pub fn within(self, place: impl Display) -> Self {
        self.reworded(|cause| format!("{place}: {cause}"))
    }

    #[must_use]
    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    #[must_use]
    pub fn refused_as(self, refusal: Option<Refusal>) -> Self {
        Self { refusal, ..self }
    }

    #[must_use]
    pub fn on_line(self, line: Option<u32>) -> Self {
        Self { line, ..self }
    }

    /// Puts the file of a model before the cause, and the line if it is known. Its SQL begins on a statement's second line.
    #[must_use]
    pub fn in_model(self, file: &str) -> Self {
        match self.line.filter(|line| *line > 1) {
            Some(line) => self.within(format!("{file}:{}", line - 1)),
            None => self.within(file),
        }
    }

    pub fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    pub fn explain(&self, environment: &str) -> Explanation {
        Explanation {
            kind: self.kind.name().to_owned(),
            cause: in_environment(environment, &self.cause),
            remedy: self.remedy.as_ref().map(|remedy| in_environment(environment, remedy)),
        }
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explain(LOCAL_ENVIRONMENT).fmt(f)
    }
}

impl std::error::Error for Failure {}

/// A failure as the history, the JSON and alerts have it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Explanation {
    /// The name of a [`Kind`], or of an error of Lambda's or Step Functions' own.
    pub kind: String,
    pub cause: String,
    pub remedy: Option<String>,
}

impl Explanation {
    pub fn to_error_message(&self) -> String {
        self.remedy.iter().fold(self.cause.clone(), |cause, remedy| format!("{cause}{BEFORE_REMEDY}{remedy}"))
    }

    pub fn from_error_message(kind: &str, message: &str) -> Self {
        let (cause, remedy) = message.rsplit_once(BEFORE_REMEDY).unzip();
        Self { kind: kind.to_owned(), cause: cause.unwrap_or(message).to_owned(), remedy: remedy.map(str::to_owned) }
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.remedy.iter().try_for_each(|remedy| write!(f, ". {remedy}"))
    }
}

/// Cuts text to about `max_bytes`, between characters, and shows that it did.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(max_bytes)])
}

/// An error and its causes on one line.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut texts: Vec<_> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    texts.dedup();
    texts.join(": ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::command;

    #[test]
    fn a_remedy_outlives_a_long_cause_and_can_be_pasted() {
        let failure = Kind::Data.because("é".repeat(5000)).remedy(format!("Run {}", command("reload t")));
        let sent = failure.within("x".repeat(5000)).explain("prod").to_error_message();
        let arrived = Explanation::from_error_message("BadData", &sent);
        assert_eq!(arrived.remedy.as_deref(), Some("Run `nightshift reload t --env prod`"));
        assert!(arrived.cause.ends_with("x...") && sent.len() < MAX_MESSAGE_BYTES + 50);
    }

    #[test]
    fn the_local_stack_needs_no_flag() {
        let failure = Kind::Schema.because("it changed").remedy(format!("Run {}", command("reload t")));
        assert_eq!(failure.to_string(), "it changed. Run `nightshift reload t`");
    }
}
