//! Runs each statement in a read-only transaction of its own, or in one snapshot, with its settings and its time limit.

use std::time::Duration;

use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::name::listed;
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use super::error::explain;
use super::{Postgres, SQL};
use crate::database::APPLICATION_NAME;
use crate::database::dialect::{Dialect, fill};
use crate::database::record::Record;

/// Not COMMIT, which would keep a setting that one of the source's own functions has made.
pub const END: &str = "ROLLBACK";

/// In a snapshot, it ends a statement's settings, its locks and its failure.
const END_IN_SNAPSHOT: &str = "ROLLBACK TO SAVEPOINT nightshift";

impl Postgres {
    /// A message of its own, since before version 13 a time limit does not change in the middle of one.
    pub(super) async fn begin(&mut self, patience: Duration) -> Result<(), Error> {
        // At a higher level a query keeps the snapshot from before its wait for a lock, in which a rewritten table is empty.
        let settings = if self.is_in_snapshot { String::new() } else { self.settings("READ COMMITTED") };
        let zone = if self.dialect.is_in_utc { "SET LOCAL TimeZone = 'UTC';" } else { "" };
        // The last, so that a short one does not stop the others.
        let limit = format!("SET LOCAL statement_timeout = {}", patience.as_millis());
        self.session.records(&[&settings, zone, &limit].concat()).await.map(drop)
    }

    fn settings(&self, isolation: &str) -> String {
        let lock_wait = self.limit.for_lock().as_millis().to_string();
        fill(include_str!("session.sql"), &[&lock_wait, &SQL.text(APPLICATION_NAME), isolation])
            + &self.further_settings
    }

    pub(super) fn ending(&self) -> &'static str {
        if self.is_in_snapshot { END_IN_SNAPSHOT } else { END }
    }

    /// A transaction takes its snapshot with its first query.
    pub(super) async fn hold_snapshot(&mut self) -> Result<(), Error> {
        self.session.records(&format!("{} SELECT 1; SAVEPOINT nightshift", self.settings("REPEATABLE READ"))).await?;
        self.is_in_snapshot = true;
        Ok(())
    }

    pub(super) async fn try_records(&mut self, sql: &str, patience: Duration) -> Result<Vec<Record>, Error> {
        let answer = async {
            self.begin(patience).await?;
            self.session.records(sql).await
        };
        let answer = answer.await;
        // Apart, as the statement's time limit may run out between the two. That ends the transaction all the same.
        if self.session.records(self.ending()).await.is_err() {
            self.session.records(self.ending()).await.ok();
        }
        answer
    }

    pub(super) async fn records(&mut self, sql: &str) -> Result<Vec<Record>> {
        match self.try_records(sql, self.limit.for_query()).await {
            Ok(records) => Ok(records),
            Err(error) => Err(self.failure(error).await),
        }
    }

    /// Nothing if the server refuses, as some managed ones do.
    pub(super) async fn optional(&mut self, sql: &str) -> Result<Option<Vec<Record>>> {
        match self.records(sql).await {
            Err(failure) if failure.kind == Kind::Source => Ok(None),
            records => records.map(Some),
        }
    }

    /// To be called outside a transaction.
    pub(super) async fn failure(&mut self, error: Error) -> Failure {
        match error.code() {
            Some(&SqlState::LOCK_NOT_AVAILABLE) => Kind::Away.because(self.locks().await),
            Some(&SqlState::UNTRANSLATABLE_CHARACTER) => Kind::Source.because(format!("it has text that cannot be converted between UTF-8 and the database's encoding, {}. The server's log \
                 shows the bytes", self.encoding)).remedy("Mend them at the source"),
            _ => explain(error),
        }
    }

    async fn locks(&mut self) -> String {
        let sql = fill(include_str!("locks.sql"), &[&SQL.text(&self.subject)]);
        let lock = |lock: &Record| {
            let has = if lock.flag(2) { "holds" } else { "waits for" };
            format!("{} {has} an ACCESS EXCLUSIVE lock on {}", lock.text(1), lock.text(0))
        };
        match self.try_records(&sql, self.limit.for_query()).await.as_deref() {
            Ok([]) | Err(_) => "another session had it locked".into(),
            Ok(locks) => format!("it is locked: {}", listed(locks.iter().map(lock))),
        }
    }
}
