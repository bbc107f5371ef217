//! Finds the oldest work that may still commit: running statements, open transactions, and a replica's backlog.

use std::time::Duration;

use jiff::Timestamp;
use nightshift_core::failure::Result;
use nightshift_core::source::horizon::Horizon;

use super::error::{code, explain};
use super::processes::Process;
use super::replica::Replication;
use super::{Mysql, wire};
use crate::database::record::{Record, only, unreadable};
use crate::database::{Activity, HAS_PREPARED, IS_REPLICA, OpenTransaction};

const NEEDS_PRIVILEGE: u16 = 1227;
/// InnoDB refreshes its list only once nobody has read it for 100 ms. Surveys that run together
/// wait unequal times, or they would keep it stale for each other.
const CACHE_WAIT_MILLISECONDS: std::ops::Range<u64> = 110..400;
const CACHE_ATTEMPTS: u32 = 20;
const IS_STOPPED: &str = "the source's replication is stopped. Start it, or reset it if this is now the primary";

enum Transactions {
    /// Since when, and those of them that have written.
    OpenSince(Timestamp, Vec<OpenTransaction>),
    Hidden,
    Stale,
}

impl Transactions {
    /// A statement that waited for a metadata lock has stamps from before its transaction's start, so none is dated.
    /// `elsewhere` are the sessions of other databases.
    fn listed(records: &[Record], elsewhere: &[u64]) -> Self {
        let writer =
            |found: &Record| OpenTransaction { id: format!("{} {}", found.text(3), found.text(0)), is_dated: false };
        let is_here = |found: &Record| found.number(3).is_none_or(|session| !elsewhere.contains(&session));
        let writers = records.iter().filter(|found| found.flag(2) && is_here(found)).map(writer).collect();
        let oldest = records.iter().filter_map(|found| found.instant(0)).min();
        let is_fresh = records.iter().any(|found| found.flag(1));
        oldest.filter(|_| is_fresh).map_or(Self::Stale, |start| Self::OpenSince(start, writers))
    }
}

fn hold_at(horizon: &mut Horizon, start: Timestamp) {
    horizon.oldest_transaction = Some(horizon.oldest_transaction.map_or(start, |other| other.min(start)));
}

impl Mysql {
    pub(super) async fn look_at_activity(&mut self) -> Result<Activity> {
        self.limit_to(self.limit.for_query()).await?;
        // In any other zone, the clock would be ambiguous while clocks go back.
        self.wire.query("SET time_zone = '+00:00'").await?;
        let found = only(self.wire.query(include_str!("clock.sql")).await?)?;
        let (clock, processes) = (found.instant(0).ok_or_else(unreadable)?, self.processes().await?);
        // A statement's NOW() is fixed when it starts, which may be long before InnoDB hears of it.
        let others = processes.iter().filter(|process| !process.runs(&wire::common_signature()));
        let longest = others.filter_map(|process| Some(process.statement.as_ref()?.1)).max();
        let replication = self.replication().await?;
        let is_on = |at| !matches!(found.get(at), Some("0" | "OFF"));
        let is_replica = !matches!(replication, Replication::None | Replication::Unseen)
            || (2..4).any(is_on)
            || processes.iter().any(|process| process.is_replicating);
        let mut horizon = Horizon {
            clock,
            oldest_transaction: longest
                .and_then(|seconds| Timestamp::from_second(clock.as_second() - 1 - seconds).ok()),
            blind_spot: is_replica.then(|| IS_REPLICA.into()),
            server_zone: self.server_zone.clone(),
        };
        let (mut doubt, mut open) = (None, Vec::new());
        match replication {
            Replication::None | Replication::Unseen => {}
            Replication::Behind(lag) => {
                let applied = horizon.clock.checked_sub(lag).map_err(|_| unreadable())?;
                hold_at(&mut horizon, applied);
            }
            Replication::Stopped => doubt = Some(IS_STOPPED),
        }
        // Nothing can write there, and Aurora's readers may not even list the transaction that dates the list.
        let is_elsewhere =
            |process: &&Process| process.database.as_deref().zip(found.get(1)).is_some_and(|(its, ours)| its != ours);
        let elsewhere: Vec<_> = processes.iter().filter(is_elsewhere).map(|process| process.id).collect();
        // Listing them would end a snapshot, in which no watermark is set.
        let is_hidden = is_on(3) || self.is_in_snapshot;
        let transactions = if is_hidden { Transactions::Hidden } else { self.transactions(&elsewhere).await? };
        self.set_zone().await?;
        match transactions {
            Transactions::OpenSince(start, writers) => {
                hold_at(&mut horizon, start);
                open = writers;
            }
            Transactions::Hidden => {
                let why = "the source user cannot see others' open transactions. Grant it PROCESS";
                horizon.blind_spot.get_or_insert(why.into());
            }
            Transactions::Stale => doubt = Some("something polls innodb_trx so often that it never refreshes"),
        }
        // MySQL wants a privilege for this. Without it, they still count as open transactions.
        if self.wire.ask("XA RECOVER").await?.is_ok_and(|prepared| !prepared.is_empty()) {
            doubt = Some(HAS_PREPARED);
        }
        Ok(Activity { open, horizon, doubt })
    }

    /// A transaction of our own dates the list: if it is missing, the list is older than the clock.
    async fn transactions(&mut self, elsewhere: &[u64]) -> Result<Transactions> {
        // InnoDB gives start times in the zone of the operating system.
        self.wire.query("SET time_zone = 'SYSTEM'").await?;
        self.wire.query("START TRANSACTION WITH CONSISTENT SNAPSHOT").await?;
        let mut transactions = Transactions::Stale;
        for _ in 0..CACHE_ATTEMPTS {
            transactions = match self.wire.ask(include_str!("transactions.sql")).await? {
                Ok(records) => Transactions::listed(&records, elsewhere),
                Err(error) if code(&error) == Some(NEEDS_PRIVILEGE) => Transactions::Hidden,
                Err(error) => return Err(explain(&error)),
            };
            if !matches!(transactions, Transactions::Stale) {
                break;
            }
            tokio::time::sleep(Duration::from_millis(fastrand::u64(CACHE_WAIT_MILLISECONDS))).await;
        }
        self.wire.query("COMMIT AND NO CHAIN NO RELEASE").await?;
        Ok(transactions)
    }
}
