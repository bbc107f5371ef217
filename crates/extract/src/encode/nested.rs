//! Checks JSON against what a SUPER column holds, and spells it in one way: without white space or needless escapes.

use std::collections::HashSet;

use nightshift_core::spec::bad_values::BadValues;
use nightshift_core::types::MAX_VARCHAR_BYTES;

use super::flaw::Flaw;

pub const MAX_DEPTH: usize = 1000;
const MAX_STRING_BYTES: usize = MAX_VARCHAR_BYTES as usize;
/// Of a decimal. Redshift keeps a longer number as a float.
const MAX_DIGITS: usize = 38;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Spelt {
    pub json: Vec<u8>,
    pub is_truncated: bool,
    pub is_rounded: bool,
}

/// It cuts strings and rounds numbers only as far as `mends` allows.
pub fn spell(value: &[u8], mends: BadValues) -> Result<Spelt, Flaw> {
    let mut rest = simdutf8::basic::from_utf8(value).map_err(|_| Flaw::InvalidUtf8)?.trim_ascii_start();
    serde_json::from_str::<serde::de::IgnoredAny>(rest).map_err(|_| Flaw::NotJson)?;
    let mut spelt = Spelt { json: Vec::with_capacity(value.len()), ..Spelt::default() };
    // For each array or object that is open, the keys that it has had.
    let mut open: Vec<HashSet<String>> = Vec::new();
    while let Some(&first) = rest.as_bytes().first() {
        let length = match first {
            b'"' => spelt.string(rest, open.last_mut(), mends)?,
            b'-' | b'0'..=b'9' => spelt.number(rest, mends)?,
            b'[' | b'{' if open.len() == MAX_DEPTH => return Err(Flaw::TooDeep),
            _ => {
                open.extend(matches!(first, b'[' | b'{').then(HashSet::new));
                open.truncate(open.len() - usize::from(matches!(first, b']' | b'}')));
                spelt.json.push(first);
                1
            }
        };
        rest = rest[length..].trim_ascii_start();
    }
    Ok(spelt)
}

impl Spelt {
    /// This and the next return how many bytes they have read.
    fn string(&mut self, text: &str, keys: Option<&mut HashSet<String>>, mends: BadValues) -> Result<usize, Flaw> {
        let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
        // The text is JSON, so only half of a surrogate pair can fail here.
        let mut string = strings.next().and_then(Result::ok).ok_or(Flaw::InvalidUtf8)?;
        let keys = keys.filter(|_| text[strings.byte_offset()..].trim_ascii_start().starts_with(':'));
        if string.contains('\0') {
            return Err(Flaw::Nul);
        }
        if string.len() > MAX_STRING_BYTES {
            if !mends.truncates || keys.is_some() {
                return Err(Flaw::NestedTextTooLong);
            }
            string.truncate(string.floor_char_boundary(MAX_STRING_BYTES));
            self.is_truncated = true;
        }
        serde_json::to_writer(&mut self.json, &string).map_err(|_| Flaw::NotJson)?;
        if keys.is_some_and(|keys| !keys.insert(string)) { Err(Flaw::KeyTwice) } else { Ok(strings.byte_offset()) }
    }

    fn number(&mut self, text: &str, mends: BadValues) -> Result<usize, Flaw> {
        let number = &text
            [..text.find(|letter| !matches!(letter, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')).unwrap_or(text.len())];
        let exact = Decimal::of(number)?;
        let spelt = match exact.plain() {
            Some(plain) => plain,
            None => {
                let float = number.parse::<f64>().ok().filter(|float| float.is_finite()).ok_or(Flaw::OutOfRange)?;
                let shortest = format!("{float:e}");
                let is_exact = Decimal::of(&shortest)?.trimmed() == exact.trimmed();
                if !is_exact && !mends.rounds {
                    return Err(Flaw::TooManyDigits);
                }
                self.is_rounded |= !is_exact;
                if shortest.contains("e-") { shortest } else { shortest.replace('e', "e+") }
            }
        };
        self.json.extend_from_slice(spelt.as_bytes());
        Ok(number.len())
    }
}

/// Its value is `digits` times ten to the power of `exponent`. No zero leads the digits.
#[derive(PartialEq, Eq)]
struct Decimal {
    is_negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn of(number: &str) -> Result<Self, Flaw> {
        let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (exponent, places) =
            exponent.parse::<i32>().ok().zip(i64::try_from(fraction.len()).ok()).ok_or(Flaw::OutOfRange)?;
        let digits = [whole, fraction].concat().trim_start_matches(['-', '0']).to_owned();
        Ok(Self {
            is_negative: whole.starts_with('-') && !digits.is_empty(),
            digits,
            exponent: i64::from(exponent) - places,
        })
    }

    fn trimmed(&self) -> Self {
        let digits = self.digits.trim_end_matches('0').to_owned();
        let zeros = i64::try_from(self.digits.len() - digits.len()).unwrap_or_default();
        Self { exponent: if digits.is_empty() { 0 } else { self.exponent + zeros }, digits, ..*self }
    }

    /// Without an exponent, if a DECIMAL holds it. Its closing zeros stay where there is room for them.
    fn plain(&self) -> Option<String> {
        [self, &self.trimmed()].into_iter().find_map(|Self { is_negative, digits, exponent }| {
            let [zeros, scale] = [*exponent, -exponent].map(|count| usize::try_from(count).unwrap_or(0));
            (digits.len() + zeros <= MAX_DIGITS && scale < MAX_DIGITS).then(|| {
                let all = format!(
                    "{digits:0>width$}{}",
                    "0".repeat(if digits.is_empty() { 0 } else { zeros }),
                    width = scale + 1
                );
                let (whole, fraction) = all.split_at(all.len() - scale);
                format!("{}{whole}{}{fraction}", if *is_negative { "-" } else { "" }, if scale > 0 { "." } else { "" })
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(json: &str, mends: BadValues) -> Result<String, Flaw> {
        spell(json.as_bytes(), mends).map(|spelt| String::from_utf8(spelt.json).unwrap())
    }

    #[test]
    fn values_keep_their_meaning_and_lose_their_spelling() {
        let huge = format!("1{}", "0".repeat(300));
        for (json, expected) in [
            (r#" {"b" : [1, true , null], "a": {"b": "x \u00e9\/\n"}} "#, r#"{"b":[1,true,null],"a":{"b":"x é/\n"}}"#),
            (
                "[1.10, -0, -0.0, 0.001, 1e3, 1.5E-3, 0e9, 12345678901234567890.123456789012345678]",
                "[1.10,0,0.0,0.001,1000,0.0015,0,12345678901234567890.123456789012345678]",
            ),
            ("1.500000000000000000000000000000000000000000", "1.5"),
            (&huge, "1e+300"),
            ("-1.25E-45", "-1.25e-45"),
        ] {
            assert_eq!(spelt(json, BadValues::default()).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn what_super_cannot_hold_is_bad() {
        let deep = |depth| "[".repeat(depth) + &"]".repeat(depth);
        let (long, precise) = (format!("[\"{}\"]", "é".repeat(40_000)), format!("0.{}", "1".repeat(40)));
        assert!(spelt(&deep(MAX_DEPTH), BadValues::default()).is_ok());
        for (json, flaw) in [
            ("", Flaw::NotJson),
            ("{1,2}", Flaw::NotJson),
            ("[NaN]", Flaw::NotJson),
            (r#"{"a":1,"\u0061":2}"#, Flaw::KeyTwice),
            (r#""\u0000""#, Flaw::Nul),
            (r#""\ud800""#, Flaw::InvalidUtf8),
            ("1e999", Flaw::OutOfRange),
            ("1e-999", Flaw::TooManyDigits),
            (&precise, Flaw::TooManyDigits),
            (&deep(MAX_DEPTH + 1), Flaw::TooDeep),
            (&long, Flaw::NestedTextTooLong),
        ] {
            assert_eq!(spelt(json, BadValues::default()), Err(flaw), "{json:.40}");
        }
        let mends = BadValues { truncates: true, rounds: true, ..BadValues::default() };
        assert_eq!(spelt(&long, mends).unwrap().len(), 65_534 + 4);
        assert_eq!(spelt(&precise, mends).unwrap(), "1.111111111111111e-1");
    }
}
