//! A place in a binlog.

use std::fmt::{self, Display};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    pub file: String,
    pub offset: u64,
    /// When its file was begun, and by which server. After a reset or a restore, another file has the same name.
    pub born: Option<(u32, u32)>,
}

impl Place {
    pub fn parse(text: &str) -> Option<Self> {
        let [server, time, offset, file] = Vec::from_iter(text.rsplitn(4, ':'))[..] else { return None };
        Some(Self {
            file: file.to_owned(),
            offset: offset.parse().ok()?,
            born: Some((time.parse().ok()?, server.parse().ok()?)),
        })
    }

    /// A file's number may outgrow its six digits.
    pub fn reaches(&self, other: &Self) -> bool {
        (self.file.len(), &self.file, self.offset) >= (other.file.len(), &other.file, other.offset)
    }

    /// An event's header has only the low 32 bits of its end, and a huge transaction takes a file past 4 GiB.
    pub fn advance(&mut self, end: u32) {
        let offset = self.offset >> 32 << 32 | u64::from(end);
        self.offset = if offset < self.offset { offset + (1 << 32) } else { offset };
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, server) = self.born.unwrap_or_default();
        write!(f, "{}:{}:{time}:{server}", self.file, self.offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_goes_on_past_4_gib() {
        let mut place = Place { file: "log:a.999999".into(), offset: u64::from(u32::MAX) - 5, born: Some((7, 1)) };
        let before = place.clone();
        place.advance(10);
        assert_eq!((place.offset, place.reaches(&before), before.reaches(&place)), ((1 << 32) + 10, true, false));
        assert!(Place { file: "log:a.1000000".into(), offset: 4, born: None }.reaches(&place));
        assert_eq!(Place::parse(&place.to_string()), Some(place));
    }
}
