//! Keeps a source within its `max_connections`, across tables and across runs.
//!
//! A connection needs one of the source's numbered slots. Its lease is short and renewed while
//! the connection is in use, so a killed function does not hold a slot for long.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::spec::source::SourceSpec;
use serde::{Deserialize, Serialize};

use crate::state::State;
use crate::versioned::{Documents, Key};

const LEASE: SignedDuration = SignedDuration::from_secs(40);
const RENEW_EVERY: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Lease {
    owner: u64,
    expires: Timestamp,
}

pub struct Slot {
    documents: Documents,
    key: Key,
    owner: u64,
}

impl State {
    /// Nothing if all of the source's slots are taken.
    pub async fn take_slot(&self, project: &str, source: &SourceSpec) -> Result<Option<Slot>> {
        let partition = format!("slots#{project}#{}", source.name);
        let leases = self.documents.list::<Lease>(&partition, usize::MAX).await?;
        let is_free =
            |sort: &String| !leases.iter().any(|(taken, lease)| taken == sort && lease.expires > Timestamp::now());
        let mut free: Vec<_> = (0..source.max_connections).map(|number| number.to_string()).filter(is_free).collect();
        fastrand::shuffle(&mut free);
        for sort in free {
            let slot = Slot {
                documents: self.documents.clone(),
                key: Key { partition: partition.clone(), sort, expires: false },
                owner: fastrand::u64(..),
            };
            if slot.lease_for(LEASE).await? {
                return Ok(Some(slot));
            }
        }
        Ok(None)
    }
}

impl Slot {
    pub fn number(&self) -> &str {
        &self.key.sort
    }

    /// Holds the slot while `work` runs, and then frees it.
    pub async fn hold<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let renew = async {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                // A renewal that fails is tried again; only a slot known to be lost stops the work.
                if self.lease_for(LEASE).await == Ok(false) {
                    return Kind::Transient.because("the connection's slot passed to another function");
                }
            }
        };
        let result = tokio::select! { result = work => result, lost = renew => Err(lost) };
        if let Err(failure) = self.lease_for(-LEASE).await {
            tracing::warn!(%failure, "a connection slot stays taken until its lease ends");
        }
        result
    }

    async fn lease_for(&self, time: SignedDuration) -> Result<bool> {
        let take = |lease: &mut Option<Lease>| {
            let now = Timestamp::now();
            let is_ours = lease.as_ref().is_none_or(|lease| lease.owner == self.owner || lease.expires <= now);
            if is_ours {
                *lease = Some(Lease { owner: self.owner, expires: now + time });
            }
            is_ours
        };
        self.documents.update(self.key.clone(), take).await
    }
}
