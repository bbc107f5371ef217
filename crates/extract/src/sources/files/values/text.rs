//! Turns a field's text into the canonical text of its column's type.

use std::borrow::Cow;

use nightshift_core::spec::files::UnixTime;
use nightshift_core::types::ColumnType;

use super::spelling::{Mark, Misfit, Spelling};
use super::{moment, number};

impl Spelling<'_> {
    /// `text` is tidy and not empty. The range of a number and the length of text are checked later.
    pub fn write(
        &self,
        text: &[u8],
        column_type: ColumnType,
        unix_time: Option<UnixTime>,
        out: &mut Vec<u8>,
    ) -> Result<Option<Mark>, Misfit> {
        use ColumnType::*;
        match column_type {
            Varchar(_) | Super => out.extend_from_slice(text),
            Boolean => out.extend_from_slice(boolean(text)?),
            Varbyte(_) => out.extend(hex(text)?.iter().map(u8::to_ascii_lowercase)),
            SmallInt | Integer | BigInt | Decimal { .. } | Real | Double => {
                return number::write(text, column_type, self, out);
            }
            Date | Time | Timestamp | Timestamptz => moment::write(text, column_type, unix_time, self, out)?,
        }
        Ok(None)
    }
}

/// Without padding, and with full-width characters and typographers' spaces and signs as ASCII.
pub fn tidy(text: &[u8]) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return text.trim_ascii().into();
    }
    let plain = |letter: char| match letter {
        '\u{ff01}'..='\u{ff5e}' => char::from_u32(u32::from(letter) - 0xfee0).unwrap_or(letter),
        '\u{2212}' => '-',
        '\u{2019}' => '\'',
        _ if letter.is_whitespace() => ' ',
        _ => letter,
    };
    String::from_utf8_lossy(text).chars().map(plain).collect::<String>().trim().as_bytes().to_vec().into()
}

fn boolean(text: &[u8]) -> Result<&'static [u8], Misfit> {
    let is_among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if is_among(["true", "t", "yes", "y", "1", "on"]) {
        Ok(b"true")
    } else if is_among(["false", "f", "no", "n", "0", "off"]) {
        Ok(b"false")
    } else {
        Err(Misfit::Bad("a value that is neither true nor false"))
    }
}

fn hex(text: &[u8]) -> Result<&[u8], Misfit> {
    let digits = match text {
        [b'\\' | b'0', b'x' | b'X', digits @ ..] => digits,
        _ => text,
    };
    let is_hex = digits.len() % 2 == 0 && digits.iter().all(u8::is_ascii_hexdigit);
    if is_hex { Ok(digits) } else { Err(Misfit::Bad("a value that is not bytes in hex")) }
}
