//! The one error type of the steps. Its kind decides whether the workflow retries.

use std::fmt::Display;

/// A Map collects one message per slice, and all of them must fit a 256 KiB payload.
const MAX_MESSAGE_BYTES: usize = 1200;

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

    pub fn because(self, message: impl Display) -> Failure {
        Failure { kind: self, message: shorten(&message.to_string(), MAX_MESSAGE_BYTES) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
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
