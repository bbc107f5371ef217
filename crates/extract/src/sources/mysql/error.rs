//! Sorts MySQL's errors into kinds, and withholds any message that could quote data.

use nightshift_core::failure::{Failure, Kind};

use crate::database::record::unreadable;

/// Too many connections, a shutdown, network errors, a lock timeout, a deadlock, a killed
/// statement or session, and a table rebuilt under the read.
const PASSING: [u16; 15] = [1040, 1203, 1226, 1053, 1158, 1159, 1160, 1161, 1205, 1213, 1317, 1927, 3169, 4031, 1412];
/// The SQLSTATE classes whose messages speak of sessions, objects and SQL, not of rows.
const QUOTABLE_CLASSES: [&[u8]; 5] = [b"08", b"25", b"28", b"3D", b"42"];
/// More of that kind, which are filed under the catch-all state: a host or an account that is
/// refused, TLS that is required, a broken view, and a sort that is out of room.
const QUOTABLE: [u16; 12] = [1129, 1130, 1820, 1862, 3118, 4151, 3159, 1356, 1449, 1038, 1021, 1114];

/// A statement that ran out of time on MySQL, on MariaDB, and on MySQL 5.7 in the middle of a sort.
const TIMED_OUT: [u16; 3] = [3024, 1969, 1028];

pub fn is_timeout(packet: &[u8]) -> bool {
    code(packet).is_some_and(|code| TIMED_OUT.contains(&code))
}

pub fn code(packet: &[u8]) -> Option<u16> {
    packet.get(1..)?.first_chunk().copied().map(u16::from_le_bytes)
}

/// From an error packet.
pub fn explain(packet: &[u8]) -> Failure {
    let Some(code) = code(packet) else { return unreadable() };
    let (state, message) = match &packet[3..] {
        [b'#', rest @ ..] => rest.split_at(rest.len().min(5)),
        message => (&[][..], message),
    };
    let kind = if PASSING.contains(&code) { Kind::Away } else { Kind::Source };
    let is_quotable =
        QUOTABLE.contains(&code) || is_timeout(packet) || QUOTABLE_CLASSES.iter().any(|class| state.starts_with(class));
    if kind == Kind::Source && !is_quotable {
        return kind
            .because(format!("the server reported error {code}. Its message could quote data, so it is withheld"))
            .remedy("Check the table's `where:`, or the view's definition");
    }
    let advice = match code {
        1045 | 1698 => "Check the user and the password in the source's secret",
        1044 | 1142 | 1143 => "Grant the source user SELECT",
        1205 => {
            "Another session has it locked, by LOCK TABLES or by a change of its definition. SHOW PROCESSLIST shows which"
        }
        1054 | 1064 | 1305 => "If the table has a `where:`, check it",
        _ => "",
    };
    kind.because(format!("{} (error {code})", String::from_utf8_lossy(message))).remedy(advice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sort_that_mysql_5_7_aborts_is_a_timeout() {
        assert!(is_timeout(b"\xff\x04\x04#HY000Sort aborted: Query execution was interrupted"));
        assert!(!is_timeout(b"\xff\x0e\x04#HY001Out of sort memory"));
    }
}
