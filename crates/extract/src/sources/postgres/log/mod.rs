//! PostgreSQL's log, by logical replication from one slot and one publication.

mod catalogue;
mod pgoutput;
pub mod setup;
mod wire;

use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::{Buf, BufMut};
use nightshift_core::changes::health::Health;
use nightshift_core::changes::state::{LogPosition, Outlook};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::source::writers::Transactions;
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::{self, CopyData};

use self::catalogue::{Server, Slot};
use self::pgoutput::{Decoder, Progress};
use self::wire::{Complaint, Received, Wire, uncommented};
use super::SQL;
use crate::changes::{BETWEEN_LOOKS, Collected, LOOKS_AT_OPEN, Log, Stop, Watch};
use crate::database::address::Address;
use crate::database::dialect::Dialect;
use crate::database::record::{only, unreadable};
use crate::database::time_limit::TimeLimit;

const IDENTITY: &str = include_str!("identity.sql");
const HARM: &str = include_str!("harm.sql");
const IN_USE: &str = "55006";
const LOCK_TIMEOUT: &str = "55P03";
/// A lost slot, a publication that was not there at the time, and WAL that is gone.
const GAPS: [&str; 3] = ["55000", "42704", "58P01"];
/// The server then says how far it has got, and does not take a busy reader for dead.
const ASK_EVERY: Duration = Duration::from_millis(500);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Wal {
    wire: Wire,
    publication: String,
    slot: String,
    server: String,
    decoder: Decoder,
    /// Where the read began, which the server may forget; how far it has got; and where it is to end.
    saved: u64,
    position: u64,
    end: u64,
    is_streaming: bool,
    is_in_transaction: bool,
}

fn spelt(position: u64) -> String {
    format!("{:X}/{:X}", position >> 32, position & 0xffff_ffff)
}

fn parse(position: &str) -> Option<u64> {
    let (high, low) = position.split_once('/')?;
    Some(u64::from_str_radix(high, 16).ok()? << 32 | u64::from_str_radix(low, 16).ok()?)
}

impl Wal {
    pub async fn connect(address: &Address, limit: TimeLimit, publication: &str) -> Result<Self> {
        let mut wire = Wire::log_in(address).await?;
        for (setting, limit) in [("statement_timeout", limit.for_query()), ("lock_timeout", limit.for_lock())] {
            wire.query(&format!("SET {setting} = {}", limit.as_millis())).await?;
        }
        let (slot, server, decoder) = Default::default();
        let publication = publication.to_owned();
        Ok(Self {
            wire,
            publication,
            slot,
            server,
            decoder,
            saved: 0,
            position: 0,
            end: 0,
            is_streaming: false,
            is_in_transaction: false,
        })
    }

    /// The caller has the source's lock, so a reader of ours is one that was given up.
    async fn take_slot(&mut self) -> Result<Server> {
        for _ in 0..LOOKS_AT_OPEN {
            let server = catalogue::server(&mut self.wire, &self.publication).await?;
            let Some(reader) = server.reader else { return Ok(server) };
            self.wire.query(&format!("SELECT pg_catalog.pg_terminate_backend({reader})")).await?;
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
        Err(Kind::Away.because("an earlier reader of the slot has not ended yet"))
    }

    async fn with_slot(&mut self, sql: &str) -> Result<Option<u64>> {
        let answer = self.wire.ask(&sql.replace("$1", &SQL.text(&self.slot))).await?;
        Ok(answer
            .map_err(|Complaint { code, failure }| match code.as_str() {
                IN_USE => failure.of_kind(Kind::Away),
                LOCK_TIMEOUT => {
                    Kind::Source.because("the slot could not be made, as a transaction that has written stayed open")
                }
                _ => failure,
            })?
            .first()
            .and_then(|row| row.number(0)))
    }

    /// To move the old one on, the server would have to read all the WAL that it holds.
    async fn make_slot_anew(&mut self, old: Slot) -> Result<()> {
        if old != Slot::Missing {
            self.with_slot("SELECT pg_catalog.pg_drop_replication_slot($1)").await?;
        }
        self.with_slot("SELECT pg_catalog.pg_create_logical_replication_slot($1, 'pgoutput')").await.map(drop)
    }

    async fn report(&mut self, saved: u64, wants_reply: bool) -> Result<()> {
        let mut status = vec![b'r'];
        [self.position, saved, saved, 0].into_iter().for_each(|number| status.put_u64(number));
        status.push(wants_reply.into());
        self.wire.send(|out| CopyData::new(status.as_slice()).map(|data| data.write(out))).await
    }

    /// What the stream cannot get past, such as text in no known encoding, would hold the slot for ever.
    fn stop_for(&self, Complaint { code, failure }: Complaint) -> Result<Stop> {
        match code.as_str() {
            IN_USE => Err(failure.of_kind(Kind::Away)),
            gap if GAPS.contains(&gap) || (self.is_streaming && failure.kind != Kind::Away) => {
                Ok(Stop::Gap(format!("the log cannot be read from where it was left: {failure}")))
            }
            _ => Err(failure),
        }
    }

    /// Takes in one message, and says whether the server wants an answer.
    fn take(&mut self, mut message: &[u8], keys: &mut Collected) -> Option<bool> {
        let (kind, place) = (message.try_get_u8().ok()?, message.try_get_u64().ok()?);
        if kind == b'k' {
            // It has sent every transaction that committed before there.
            self.position = self.position.max(if self.is_in_transaction { 0 } else { place });
            return Some(message.last() == Some(&1));
        }
        match self.decoder.decode(message.get(16..).filter(|_| kind == b'w')?, keys)? {
            // The message that fixed the end lies before this transaction's commit, and after the last one's.
            Progress::Begin(commit) if commit >= self.end => self.position = self.position.max(self.end),
            Progress::Begin(_) => self.is_in_transaction = true,
            Progress::Commit(end) => (self.position, self.is_in_transaction) = (self.position.max(end), false),
            Progress::None => {}
        }
        Some(false)
    }
}

/// Why the log does not go on from `from`.
fn gap(server: &Server, from: Option<&LogPosition>) -> Option<&'static str> {
    let Some(from) = from else { return Some("the log was not being read") };
    match (server.slot, parse(&from.place)) {
        (Slot::Missing, _) => Some("the slot is gone"),
        (Slot::Lost, _) => Some("the server has given the slot up"),
        _ if from.server != server.identity => {
            Some("the server or the publication is another than the log was read from")
        }
        // The server would start at the slot's position without a word.
        (Slot::At(confirmed), saved) if saved.is_none_or(|saved| confirmed > saved) => {
            Some("the slot has been made again, or moved by someone else")
        }
        (Slot::At(_), _) => None,
    }
}

#[async_trait]
impl Log for Wal {
    async fn health(&mut self, watch: &Watch, _: Option<&LogPosition>) -> Result<Health> {
        let Server { obstacle, held, .. } = catalogue::server(&mut self.wire, &self.publication).await?;
        let harms = catalogue::harms(&mut self.wire, &self.publication).await?;
        let mut health = Health { obstacle, table_obstacles: watch.obstacles.clone(), harms, held };
        if health.obstacle.is_none() {
            let signatures = catalogue::members(&mut self.wire, &self.publication, &watch.tables).await?.signatures;
            health
                .table_obstacles
                .extend(signatures.into_iter().filter_map(|(table, found)| Some((table, found.err()?))));
        }
        Ok(health)
    }

    async fn begin(&mut self, watch: &Watch, from: Option<&LogPosition>) -> Result<Outlook> {
        let server = self.take_slot().await?;
        (self.slot, self.server) = (server.slot_name.clone(), server.identity.clone());
        if let Some(why) = &server.obstacle {
            // Nothing would move it on.
            self.release().await.ok();
            return Err(crate::changes::not_set_up(why));
        }
        let gap = gap(&server, from);
        if gap.is_some() {
            self.make_slot_anew(server.slot).await?;
        }
        let mut answers = Vec::new();
        for statement in uncommented(include_str!("end.sql")).split(';') {
            answers.extend(self.wire.query(statement).await?);
        }
        self.end = only(answers)?.number(0).ok_or_else(unreadable)?;
        let mut open = catalogue::open_transactions(&mut self.wire).await?;
        for _ in 0..LOOKS_AT_OPEN {
            if open.is_empty() {
                break;
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
            open = &open & &catalogue::open_transactions(&mut self.wire).await?;
        }
        // After the end is fixed, so that it shows whatever happened before.
        let members = catalogue::members(&mut self.wire, &self.publication, &watch.tables).await?;
        let saved = from.and_then(|from| parse(&from.place));
        let gap = gap.or((saved > Some(self.end)).then_some("the server has gone back in time"));
        self.saved = match saved.filter(|_| gap.is_none()) {
            Some(saved) => saved,
            None => {
                let advance = format!(
                    "SELECT end_lsn - '0/0' FROM pg_catalog.pg_replication_slot_advance($1, '{}')",
                    spelt(self.end)
                );
                self.with_slot(&advance).await?.ok_or_else(unreadable)?.max(self.end)
            }
        };
        self.position = self.saved;
        (self.decoder.watched, self.decoder.members, self.decoder.open) =
            (watch.tables.clone(), members.by_oid, open.clone());
        let mut outlook = Outlook { gap: gap.map(str::to_owned), open, held: server.held, ..watch.outlook() };
        outlook.signatures.extend(members.signatures);
        Ok(outlook)
    }

    async fn read(&mut self, keys: &mut Collected, until: Instant) -> Result<Stop> {
        if self.position < self.end && !self.is_streaming {
            let (slot, from, publication) = (SQL.name(&self.slot), spelt(self.saved), SQL.text(&self.publication));
            let start = format!(
                "START_REPLICATION SLOT {slot} LOGICAL {from} (proto_version '1', publication_names {publication})"
            );
            if let Err(complaint) = self.wire.ask(&start).await? {
                return self.stop_for(complaint);
            }
            self.is_streaming = true;
        }
        let mut ask_at = Instant::now();
        while self.position < self.end {
            match self.wire.buffered()? {
                Some(Received::Data(message)) => {
                    let Some(wants_reply) = self.take(&message, keys) else {
                        return Ok(Stop::Gap("the log has a message that cannot be read".into()));
                    };
                    if wants_reply {
                        self.report(self.saved, false).await?;
                    }
                }
                // Version 18 only warns of a publication that was not there, and passes over its rows.
                Some(Received::Notice(complaint)) if GAPS.contains(&complaint.code.as_str()) => {
                    return self.stop_for(complaint);
                }
                Some(Received::Error(complaint)) => return self.stop_for(complaint),
                Some(Received::Notice(_) | Received::Other(Message::ParameterStatus(_))) => {}
                Some(Received::Streaming | Received::Other(_)) => {
                    return Err(Kind::Away.because("the server has ended the log's stream"));
                }
                None if keys.is_full() => return Ok(Stop::Full),
                None => {
                    let now = Instant::now();
                    if now >= until {
                        return Ok(Stop::OutOfTime);
                    }
                    if now >= ask_at {
                        self.report(self.saved, true).await?;
                        ask_at = now + ASK_EVERY;
                    }
                    tokio::time::timeout_at(ask_at.min(until).into(), self.wire.fill_in_bulk())
                        .await
                        .unwrap_or(Ok(()))?;
                }
            }
        }
        Ok(Stop::End)
    }

    fn position(&self) -> LogPosition {
        LogPosition { server: self.server.clone(), place: spelt(self.position) }
    }

    fn unseen(&self) -> Transactions {
        self.decoder.unseen.clone()
    }

    /// If the server misses this, the next read tells it again.
    async fn close(mut self: Box<Self>, is_saved: bool) {
        let goodbye = async {
            if self.is_streaming && is_saved {
                self.report(self.position, false).await?;
                self.wire
                    .send(|out| {
                        frontend::copy_done(out);
                        Ok(())
                    })
                    .await?;
                while !matches!(self.wire.receive().await?, Received::Other(Message::ReadyForQuery(_))) {}
            }
            self.wire
                .send(|out| {
                    frontend::terminate(out);
                    Ok(())
                })
                .await
        };
        tokio::time::timeout(GOODBYE_TIMEOUT, goodbye).await.ok();
    }

    async fn release(&mut self) -> Result<()> {
        let server = self.take_slot().await?;
        self.slot = server.slot_name;
        if server.slot != Slot::Missing {
            self.with_slot("SELECT pg_catalog.pg_drop_replication_slot($1)").await?;
        }
        Ok(())
    }
}
