//! What is wrong with one value, and the way out.

use std::borrow::Cow;
use std::ops::Range;

use nightshift_core::spec::bad_values::BadValues;

use crate::encode::Flaw;
use crate::sources::files::fault::Reach;
use crate::sources::files::values::spelling::Misfit;

const RETYPE: &str = "Mend the file, give the column another `type:`, or add the value to `null_values:`";
const ROUND: &str = "To round such values, set `bad_values: round`";

pub struct Bad {
    pub at: usize,
    pub reach: Reach,
    pub reason: Cow<'static, str>,
    pub advice: &'static str,
    /// The value as the file has it, among the row's bytes.
    pub value: Option<Range<usize>>,
}

impl Bad {
    /// One that could not be read as its type.
    pub fn of_misfit(at: usize, misfit: Misfit, value: Option<Range<usize>>) -> Self {
        let (reach, reason, advice) = match misfit {
            Misfit::TooFine => (Reach::Value, "a time with digits finer than a microsecond", ROUND),
            Misfit::Bad(why) => (Reach::Value, why, RETYPE),
            Misfit::Unforeseen { why, advice } => (Reach::Value, why, advice),
            Misfit::Ambiguous { why, advice } => (Reach::Table, why, advice),
        };
        Self { at, reach, reason: reason.into(), advice, value }
    }

    /// One that its column cannot hold.
    pub fn of_flaw(at: usize, flaw: Flaw, bad_values: BadValues, value: Option<Range<usize>>) -> Self {
        let advice = match flaw {
            Flaw::TextTooLong { .. } if bad_values.truncates => {
                "It cannot be cut to fit. Give the column a wider `type:`"
            }
            Flaw::TextTooLong { .. } => "Give the column a wider `type:`, or set `bad_values: truncate`",
            Flaw::NestedTextTooLong => "Mend the file, or set `bad_values: truncate`",
            Flaw::TooManyPlaces | Flaw::TooManyDigits => "Give the column another `type:`, or set `bad_values: round`",
            Flaw::Nul | Flaw::InvalidUtf8 => "Mend the file, or check `encoding:`",
            _ => RETYPE,
        };
        Self { at, reach: Reach::Value, reason: flaw.to_string().into(), advice, value }
    }
}
