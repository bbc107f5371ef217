//! What following a log costs its source, and when that becomes a danger.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::name::TableName;

/// A server does not tell how large its disk is. RDS's smallest has 20 GB.
const MUCH_WAL_BYTES: u64 = 10 << 30;
/// A night that is missed has to fit in, with time to mend it.
const SHORT_RETENTION: SignedDuration = SignedDuration::from_hours(3 * 24);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The WAL that the slot keeps on the source's disk, or the binlog that has not been read.
    pub bytes: u64,
    pub is_kept_by_slot: bool,
    /// How much more a slot may keep before the server gives it up.
    pub room_bytes: Option<u64>,
    /// How long the server keeps a binlog, or an idle slot.
    pub kept_seconds: Option<i64>,
}

/// A look at a source's log that changes nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Health {
    /// Why no table can be followed.
    pub obstacle: Option<String>,
    pub table_obstacles: BTreeMap<TableName, String>,
    /// Whatever makes the source's own writes fail.
    pub harms: Vec<String>,
    pub held: Option<Held>,
}

impl Held {
    /// `read_until` is when the log was last read to its end.
    pub fn dangers(&self, read_until: Option<Timestamp>, now: Timestamp) -> Vec<String> {
        let of_slot = match self.room_bytes {
            Some(room) if room <= self.bytes => Some(format!(
                "{self}, and the server gives it up after {} more. Run more often, or raise `max_slot_wal_keep_size`",
                size(room)
            )),
            None if self.is_kept_by_slot && self.bytes >= MUCH_WAL_BYTES => Some(format!(
                "{self}, and nothing stops it from filling the source's disk. Run more often, or set `max_slot_wal_keep_size`"
            )),
            _ => None,
        };
        let waited = read_until.map_or(SignedDuration::ZERO, |read| now.duration_since(read));
        let is_short = |kept: &SignedDuration| *kept < SHORT_RETENTION || waited > *kept / 2;
        let of_time = self.kept_seconds.map(SignedDuration::from_secs).filter(is_short).map(|kept| {
            let (what, setting) = match self.is_kept_by_slot {
                true => ("an idle slot", "`idle_replication_slot_timeout`"),
                false => ("its binlog", "`binlog_expire_logs_seconds`, or on RDS `binlog retention hours`"),
            };
            let (kept, waited) = (kept.as_hours(), waited.as_hours());
            format!(
                "the source keeps {what} for {kept} hours, and the log had not been read for {waited}. Raise {setting}"
            )
        });
        of_slot.into_iter().chain(of_time).collect()
    }
}

impl Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.is_kept_by_slot {
            true => write!(f, "the slot holds {} of WAL", size(self.bytes)),
            false => write!(f, "{} of binlog wait to be read", size(self.bytes)),
        }
    }
}

fn size(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dangers(held: Held, hours_unread: i64) -> usize {
        let now = Timestamp::now();
        held.dangers(Some(now - SignedDuration::from_hours(hours_unread)), now).len()
    }

    #[test]
    fn a_danger_is_told_half_way_there() {
        let slot = |bytes, room_bytes| Held { bytes, is_kept_by_slot: true, room_bytes, kept_seconds: None };
        assert_eq!([slot(49, Some(51)), slot(50, Some(50))].map(|held| dangers(held, 24)), [0, 1]);
        assert_eq!([slot(9 << 30, None), slot(10 << 30, None)].map(|held| dangers(held, 24)), [0, 1]);
        let binlog =
            |days: i64| Held { is_kept_by_slot: false, kept_seconds: Some(days * 86_400), ..slot(99 << 30, None) };
        assert_eq!([dangers(binlog(7), 24), dangers(binlog(7), 85), dangers(binlog(1), 1)], [0, 1, 1]);
    }
}
