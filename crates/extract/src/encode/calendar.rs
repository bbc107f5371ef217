//! The days that sources, the CSV and Redshift all have.

use jiff::civil::Date;

/// Whether a date or timestamp, as a server prints it, falls on a real day of the years 1 to 9999.
pub fn is_real(value: &[u8]) -> bool {
    let [y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2, ref time @ ..] = *value else { return false };
    let pair = |tens: u8, ones: u8| {
        (tens.is_ascii_digit() && ones.is_ascii_digit()).then(|| ((tens - b'0') * 10 + (ones - b'0')).cast_signed())
    };
    let (Some(century), Some(year), Some(month), Some(day)) = (pair(y1, y2), pair(y3, y4), pair(m1, m2), pair(d1, d2))
    else {
        return false;
    };
    let year = i16::from(century) * 100 + i16::from(year);
    year > 0 && Date::new(year, month, day).is_ok() && !time.ends_with(b"BC")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_days_of_four_digit_years_pass() {
        for good in ["0001-01-01", "2024-02-29", "9999-12-31 23:59:59.999999+00"] {
            assert!(is_real(good.as_bytes()), "{good}");
        }
        for bad in ["", "infinity", "0000-01-01", "1990-00-05", "2023-02-29", "10000-01-01", "0044-03-15 12:00:00 BC"] {
            assert!(!is_real(bad.as_bytes()), "{bad}");
        }
    }
}
