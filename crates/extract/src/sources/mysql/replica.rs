//! How far a replica is behind its primaries.

use jiff::SignedDuration;
use nightshift_core::failure::{Kind, Result};

use super::Mysql;

/// Each statement, and where it gives the seconds behind. MySQL renamed its own in 8.0.22.
const MARIADB_STATUS: &[(&str, usize)] = &[("SHOW ALL SLAVES STATUS", 34)];
const MYSQL_STATUS: &[(&str, usize)] = &[("SHOW REPLICA STATUS", 32), ("SHOW SLAVE STATUS", 32)];

pub enum Replication {
    None,
    /// The user may not ask.
    Unseen,
    Behind(SignedDuration),
    Stopped,
}

impl Mysql {
    pub(super) async fn replication(&mut self) -> Result<Replication> {
        for &(statement, at) in if self.is_mariadb { MARIADB_STATUS } else { MYSQL_STATUS } {
            let primaries = match self.wire.query(statement).await {
                Err(failure) if failure.kind == Kind::Source => continue,
                answer => answer?,
            };
            let lags: Option<Vec<i64>> = primaries.iter().map(|primary| primary.number(at)).collect();
            return Ok(match lags.map(|lags| lags.into_iter().max()) {
                None => Replication::Stopped,
                Some(None) => Replication::None,
                Some(Some(seconds)) => Replication::Behind(SignedDuration::from_secs(seconds)),
            });
        }
        Ok(Replication::Unseen)
    }
}
