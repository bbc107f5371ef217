//! The short way for values that are good and are already spelt as the CSV wants them, as most are.
//!
//! Nothing here judges a value bad. Whatever it does not vouch for goes through [`Check::write`].

use std::ops::Range;

use nightshift_core::csv;

use super::calendar;
use super::number::CAPPED_PRECISION;
use super::value::Check;
use crate::byte_finder::ByteFinder;

const EACH_BYTE: u128 = u128::MAX / 0xff;

/// The bytes that make text need quotes, or a closer look.
#[inline]
fn is_odd(byte: u8) -> bool {
    (byte.cast_signed() <= 0) | (byte == b',') | (byte == b'"') | (byte == b'\n') | (byte == b'\r')
}

pub struct Plain<'a> {
    bytes: &'a [u8],
    odd: ByteFinder<'a>,
}

impl<'a> Plain<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, odd: ByteFinder::new(bytes) }
    }

    /// Writes as many of the first fields as are plain and lie one byte apart, in one copy. Says how many.
    #[inline(never)]
    pub fn write_run(&mut self, checks: &[Option<Check>], fields: &[Option<Range<usize>>], out: &mut Vec<u8>) -> usize {
        let Some(&Some(Range { start, .. })) = fields.first() else { return 0 };
        let (mut count, mut next) = (0, start);
        for pair in checks.iter().zip(fields) {
            match pair {
                (Some(check), Some(field)) if field.start == next && self.is_plain(check, field) => {
                    (count, next) = (count + 1, field.end + 1);
                }
                _ => break,
            }
        }
        if count > 0 {
            let written = out.len();
            out.extend_from_slice(&self.bytes[start..next - 1]);
            let run = &mut out[written..];
            for field in fields[..count - 1].iter().flatten() {
                run[field.end - start] = b',';
            }
        }
        count
    }

    #[inline]
    fn is_plain(&mut self, check: &Check, field: &Range<usize>) -> bool {
        let Some(value) = self.bytes.get(field.clone()) else { return false };
        let onward = &self.bytes[field.start..];
        match *check {
            Check::Nothing => true,
            Check::Calendar => calendar::is_real(value),
            Check::Integer { max } => is_plain_number(value, onward, max.ilog10() as usize, 0),
            Check::Decimal { whole, scale } => {
                whole + scale != CAPPED_PRECISION && is_plain_number(value, onward, whole, scale)
            }
            Check::Text { room } => {
                (1..=room).contains(&value.len())
                    && !csv::needs_escape(value)
                    && value != br"\."
                    && self.odd.find(field.start, field.end, is_odd).is_none()
            }
            Check::Float { .. } | Check::Bytes { .. } | Check::Nested => false,
        }
    }
}

/// Looks at all the digits at once, since a loop over them would end where the processor cannot foresee.
/// `onward` is the value with whatever follows it.
#[inline]
fn is_plain_number(value: &[u8], onward: &[u8], whole: usize, scale: usize) -> bool {
    let sign = usize::from(value.first() == Some(&b'-'));
    let number = &value[sign..];
    let Some(word) = onward[sign..].first_chunk().filter(|word| number.len() < word.len()) else { return false };
    // Digits become 0 to 9, and anything else gets its top bit set.
    let word = u128::from_le_bytes(*word) ^ (EACH_BYTE * u128::from(b'0'));
    let others = (word.wrapping_add(EACH_BYTE * 0x76) | word) & (EACH_BYTE * 0x80) & ((1 << (8 * number.len())) - 1);
    let point = number.len().min(others.trailing_zeros() as usize / 8);
    let is_fraction_plain = match &number[point..] {
        [] => true,
        [b'.', fraction @ ..] => others & (others - 1) == 0 && (1..=scale).contains(&fraction.len()),
        _ => false,
    };
    is_fraction_plain && (1..=whole).contains(&point) && ((point == 1) | (number[0] != b'0'))
}

#[cfg(test)]
mod tests {
    use super::super::value::Written;
    use super::*;

    const CHECKS: [Check; 8] = [
        Check::Integer { max: i16::MAX as i64 },
        Check::Integer { max: i64::MAX },
        Check::Decimal { whole: 0, scale: 2 },
        Check::Decimal { whole: 3, scale: 2 },
        Check::Decimal { whole: 4, scale: 15 },
        Check::Decimal { whole: 28, scale: 10 },
        Check::Text { room: 4 },
        Check::Text { room: 100 },
    ];

    fn takes(check: Check, before: &[u8], value: &[u8], after: &[u8]) -> bool {
        let (bytes, mut short, mut long) = ([before, value, after].concat(), Vec::new(), Vec::new());
        let field = before.len()..before.len() + value.len();
        let is_taken = Plain::new(&bytes).write_run(&[Some(check)], &[Some(field)], &mut short) == 1;
        if is_taken {
            assert_eq!(check.write(value, false, &mut long), Ok(Written::AsItIs), "{check:?} {value:?}");
        }
        assert_eq!(short, long, "{check:?} {value:?}");
        is_taken
    }

    #[test]
    fn the_short_way_writes_what_the_long_way_would() {
        let pieces: Vec<_> = b"0 0 1 9 9 32767 99999 . . - + e / : , \" \n \r \0 \xff \xb0 \xc3\xa9 \\ __NULL__"
            .split(|&b| b == b' ')
            .collect();
        let mut chance = fastrand::Rng::with_seed(1);
        let mut some =
            |most| (0..chance.usize(..most)).flat_map(|_| pieces[chance.usize(..pieces.len())].to_vec()).collect();
        for _ in 0..30_000 {
            let [before, value, after]: [Vec<u8>; 3] = [40, 5, 60].map(&mut some);
            for check in CHECKS {
                takes(check, &before, &value, &after);
            }
        }
    }

    #[test]
    fn usual_values_take_the_short_way() {
        for (check, value) in [(CHECKS[0], "-9999"), (CHECKS[3], "0.04"), (CHECKS[3], "-120.5"), (CHECKS[6], "a\tb")] {
            assert!(takes(check, b",", value.as_bytes(), &[b','; 16]), "{value}");
        }
    }

    #[test]
    fn a_run_ends_at_a_gap_a_null_or_a_sanitised_column() {
        let run = |checks: &[Option<Check>], third| {
            let mut out = Vec::new();
            let count = Plain::new(b"\x01a\x02bc\x02de").write_run(checks, &[Some(1..2), Some(3..5), third], &mut out);
            (count, String::from_utf8(out).unwrap())
        };
        let text = Some(Check::Text { room: 2 });
        assert_eq!(run(&[text; 3], Some(6..8)), (3, "a,bc,de".into()));
        assert_eq!(run(&[text; 3], Some(7..8)), (2, "a,bc".into()));
        assert_eq!(run(&[text; 3], None), (2, "a,bc".into()));
        assert_eq!(run(&[text, None, text], Some(6..8)), (1, "a".into()));
    }
}
