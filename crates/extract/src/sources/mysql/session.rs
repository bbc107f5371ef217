//! Sets a session up, keeps each statement within its time, and leaves none running.

use std::time::Duration;

use nightshift_core::failure::Result;

use super::dialect::MysqlDialect;
use super::processes::Process;
use super::wire::Answer;
use super::{Mysql, SQL, error, login};
use crate::database::address::Address;
use crate::database::dialect::{Dialect, fill};
use crate::database::record::only;
use crate::database::time_limit::TimeLimit;
use crate::database::zone;

/// These decide what a view or a `where:` means. The other modes could change how values are read.
const KEPT_MODES: [&str; 9] = [
    "ANSI_QUOTES",
    "HIGH_NOT_PRECEDENCE",
    "IGNORE_SPACE",
    "NO_BACKSLASH_ESCAPES",
    "NO_UNSIGNED_SUBTRACTION",
    "PIPES_AS_CONCAT",
    "REAL_AS_FLOAT",
    "TIME_ROUND_FRACTIONAL",
    "TIME_TRUNCATE_FRACTIONAL",
];
const UTC_NAMES: [&str; 3] = ["+00:00", "UTC", "Etc/UTC"];
const OUT_OF_SORT_MEMORY: u16 = 1038;
/// MySQL sorts whole rows, so its buffer has to hold the largest. It gets more only once it has asked.
const SORT_BUFFERS: [u32; 3] = [8 << 20, 128 << 20, 1 << 30];

impl Mysql {
    /// Also ends what an earlier connection of the same `slot` has left running.
    pub async fn connect(address: &Address, limit: TimeLimit, slot: &str) -> Result<Self> {
        let (mut wire, is_encrypted) = login::log_in(address).await?;
        wire.sign(slot);
        let server = only(wire.query(include_str!("server.sql")).await?)?;
        let (modes, zone_name) = (server.text(3), server.text(0));
        let kept = modes.split(',').filter(|mode| KEPT_MODES.contains(mode));
        let modes = SQL.text(&kept.chain(["ALLOW_INVALID_DATES"]).collect::<Vec<_>>().join(","));
        let [lock_wait, lifetime] = [limit.for_lock(), limit.for_read()].map(|time| time.as_secs().max(1).to_string());
        wire.query(&fill(include_str!("session.sql"), &[&modes, &lock_wait, &lifetime])).await?;
        wire.query("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY").await?;
        let is_utc = UTC_NAMES.contains(&server.get(if zone_name == "SYSTEM" { 4 } else { 0 }).unwrap_or_default());
        let mut mysql = Self {
            wire,
            address: address.clone(),
            slot: slot.to_owned(),
            limit,
            statement_limit: None,
            sort_buffers: &SORT_BUFFERS,
            is_reading: false,
            has_rows_left: false,
            is_in_snapshot: false,
            dialect: &MysqlDialect::IN_UTC,
            is_mariadb: server.text(2).contains("MariaDB"),
            is_encrypted,
            server_zone: zone(&server),
            other_zone: (!is_utc).then_some(zone_name),
        };
        mysql.end_leftovers().await?;
        Ok(mysql)
    }

    /// The server notices a lost client only when it has a row to send.
    async fn end_leftovers(&mut self) -> Result<()> {
        self.limit_to(self.limit.for_query()).await?;
        let signature = self.wire.signature().to_owned();
        let own = format!("{signature}SHOW PROCESSLIST");
        for Process { id, .. } in
            self.processes().await?.iter().filter(|other| other.runs(&signature) && !other.runs(&own))
        {
            // It may have ended by itself.
            self.wire.ask(&format!("KILL CONNECTION {id}")).await?.ok();
        }
        Ok(())
    }

    /// Gives up a read. If the server cannot be reached for that, the statement's time limit ends it.
    pub(super) async fn cut_off(self) {
        let Self { wire, address, slot, limit, is_reading, .. } = self;
        drop(wire);
        if is_reading && let Ok(mut successor) = Self::connect(&address, limit, &slot).await {
            successor.wire.quit().await;
        }
    }

    pub(super) async fn limit_to(&mut self, patience: Duration) -> Result<()> {
        let is_near = |set: Duration| set.abs_diff(patience) <= Duration::from_secs(1).min(patience / 10);
        if !self.statement_limit.is_some_and(is_near) {
            let setting = match self.is_mariadb {
                true => format!("max_statement_time = {:.3}", patience.as_secs_f64()),
                false => format!("max_execution_time = {}", patience.as_millis()),
            };
            self.wire.query(&format!("SET {setting}")).await?;
            self.statement_limit = Some(patience);
        }
        Ok(())
    }

    pub(super) async fn ask(&mut self, sql: &str, patience: Duration) -> Result<Answer> {
        self.limit_to(patience).await?;
        loop {
            match self.wire.ask(sql).await? {
                Err(error) if self.makes_room_to_sort(&error).await? => {}
                answer => return Ok(answer),
            }
        }
    }

    /// Whether the statement that gave this error is worth another try.
    pub(super) async fn makes_room_to_sort(&mut self, error: &[u8]) -> Result<bool> {
        let is_short = error::code(error) == Some(OUT_OF_SORT_MEMORY);
        let Some(bytes) = is_short.then(|| self.sort_buffers.split_off_first()).flatten() else { return Ok(false) };
        self.wire
            .query(&format!("SET sort_buffer_size = CAST(GREATEST(@@sort_buffer_size, {bytes}) AS UNSIGNED)"))
            .await?;
        Ok(true)
    }

    /// Puts the session in the zone that its dialect is for.
    pub(super) async fn set_zone(&mut self) -> Result<()> {
        let zone = self.other_zone.as_deref().filter(|_| !self.dialect.is_in_utc).unwrap_or("+00:00");
        self.wire.query(&format!("SET time_zone = {}", SQL.text(zone))).await.map(drop)
    }
}
