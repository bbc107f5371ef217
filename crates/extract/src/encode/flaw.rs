//! Why the warehouse cannot hold a value. A flaw never carries the value.

use std::fmt::{self, Display};

use nightshift_core::csv::MAX_ROW_BYTES;
use nightshift_core::types::{ColumnType, MAX_VARCHAR_BYTES};

use super::nested::MAX_DEPTH;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    TextTooLong {
        room: usize,
    },
    BytesTooLong {
        room: usize,
    },
    InvalidUtf8,
    Nul,
    ReservedBytes,
    NotANumber,
    OutOfRange,
    TooManyPlaces,
    NotADate,
    RowTooLong,
    /// These five are of SUPER.
    NotJson,
    KeyTwice,
    TooDeep,
    NestedTextTooLong,
    TooManyDigits,
    /// A file's reader finds these two, and has rounded a time that is too fine.
    TooFine,
    Unreadable,
}

impl Flaw {
    pub fn yields_to_another_type(self, column_type: ColumnType) -> bool {
        match self {
            Self::TextTooLong { .. } => column_type != ColumnType::TEXT,
            Self::BytesTooLong { .. } => column_type != ColumnType::BYTES,
            Self::ReservedBytes | Self::NotANumber | Self::OutOfRange | Self::TooManyPlaces | Self::NotADate => true,
            Self::NotJson | Self::KeyTwice | Self::TooDeep | Self::TooManyDigits => true,
            Self::NestedTextTooLong
            | Self::InvalidUtf8
            | Self::Nul
            | Self::RowTooLong
            | Self::TooFine
            | Self::Unreadable => false,
        }
    }
}

impl Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TextTooLong { room } => write!(f, "text longer than {room} bytes"),
            Self::BytesTooLong { room } => write!(f, "binary data longer than {room} bytes"),
            Self::InvalidUtf8 => f.write_str("text that is not valid UTF-8, or not valid in its own encoding"),
            Self::Nul => f.write_str("text with a NUL character"),
            Self::ReservedBytes => f.write_str("the bytes that stand for an empty binary value"),
            Self::NotANumber => f.write_str("a value that is not a finite number"),
            Self::OutOfRange => f.write_str("a number out of range"),
            Self::TooManyPlaces => f.write_str("a number with too many decimal places"),
            Self::NotADate => f.write_str("a date that is not a real day of the years 1 to 9999"),
            Self::TooFine => f.write_str("a time with digits finer than a microsecond"),
            Self::Unreadable => f.write_str("a value that cannot be read as its type"),
            Self::NotJson => f.write_str("text that is not JSON"),
            Self::KeyTwice => f.write_str("an object that has a key twice"),
            Self::TooDeep => write!(f, "JSON that is nested more than {MAX_DEPTH} deep"),
            Self::NestedTextTooLong => write!(f, "JSON with a string longer than {MAX_VARCHAR_BYTES} bytes"),
            Self::TooManyDigits => f.write_str("JSON with a number that neither 38 digits nor a float hold exactly"),
            Self::RowTooLong => write!(f, "a value that takes its row past {MAX_ROW_BYTES} bytes"),
        }
    }
}
