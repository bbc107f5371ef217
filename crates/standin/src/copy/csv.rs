//! Splits CSV into fields. Unlike most readers it keeps blank lines and refuses stray quotes.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

pub struct Reader<'a> {
    rest: &'a [u8],
}

pub struct Field<'a> {
    pub value: Cow<'a, [u8]>,
    pub ends_row: bool,
}

impl<'a> Reader<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { rest: data }
    }

    pub fn remaining(&self) -> usize {
        self.rest.len()
    }

    pub fn field(&mut self) -> Result<Field<'a>, &'static str> {
        let value = if let [b'"', rest @ ..] = self.rest { self.quoted(rest)? } else { self.bare() };
        let (ends_row, rest) = match self.rest {
            [b',', rest @ ..] => (false, rest),
            [b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..] | rest @ [] => (true, rest),
            _ => return Err("Invalid quote formatting for CSV"),
        };
        self.rest = rest;
        Ok(Field { value, ends_row })
    }

    fn bare(&mut self) -> Cow<'a, [u8]> {
        let mut end = memchr2(b',', b'\n', self.rest).unwrap_or(self.rest.len());
        if end > 0 && self.rest[end - 1] == b'\r' && self.rest.get(end) == Some(&b'\n') {
            end -= 1;
        }
        let (value, rest) = self.rest.split_at(end);
        self.rest = rest;
        Cow::Borrowed(value)
    }

    fn quoted(&mut self, mut rest: &'a [u8]) -> Result<Cow<'a, [u8]>, &'static str> {
        let mut value = Vec::new();
        loop {
            let quote = memchr(b'"', rest).ok_or("Invalid quote formatting for CSV")?;
            value.extend_from_slice(&rest[..quote]);
            match &rest[quote + 1..] {
                [b'"', after @ ..] => rest = after,
                after => {
                    self.rest = after;
                    return Ok(Cow::Owned(value));
                }
            }
            value.push(b'"');
        }
    }
}
