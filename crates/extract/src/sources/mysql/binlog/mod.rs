//! The binlog of MySQL and MariaDB, by file and offset. The server keeps nothing for a reader.

mod catalogue;
mod events;
mod place;
mod rows;
pub mod setup;
mod statements;
mod values;

use std::time::Instant;

use async_trait::async_trait;
use bytes::{Buf, BufMut};
use nightshift_core::changes::health::Health;
use nightshift_core::changes::state::{LogPosition, Outlook};
use nightshift_core::failure::{Kind, Result};
use nightshift_core::source::writers::Transactions;

use self::events::{Decoder, FORMAT_DESCRIPTION, GTIDS, Header, ROTATE};
use self::place::Place;
use super::wire::{self, ERROR, OK};
use super::{Mysql, error};
use crate::changes::{BETWEEN_LOOKS, Collected, LOOKS_AT_OPEN, Log, Stop, Watch, not_set_up};
use crate::database::record::unreadable;

const COM_BINLOG_DUMP: u8 = 0x12;
/// The stream ends where the log does.
const NON_BLOCKING: u16 = 1;
const CANNOT_READ_LOG: u16 = 1236;
const FIRST_OFFSET: u64 = 4;
const CHECKSUM_BYTES: usize = 4;
/// Says that the reader knows checksums, and MariaDB's GTID events. The first event, which is in no file, then has none.
const CAPABILITIES: &str =
    "SET @master_binlog_checksum = 'NONE', @source_binlog_checksum = 'NONE', @mariadb_slave_capability = 4";

pub struct Binlog {
    mysql: Mysql,
    server: String,
    open: Transactions,
    is_streaming: bool,
    stream: Stream,
}

#[derive(Default)]
struct Stream {
    decoder: Decoder,
    /// After the last event, after the last whole transaction, and where it is to end.
    at: Place,
    whole: Place,
    end: Place,
    /// After a gap it is read only for the birth of the last file.
    skips: bool,
    has_checksums: bool,
    /// The file in hand has shown when it was begun.
    is_identified: bool,
}

impl Binlog {
    pub fn new(mysql: Mysql) -> Self {
        Self { mysql, server: String::new(), open: Transactions::new(), is_streaming: false, stream: Stream::default() }
    }

    /// With the server id 0, as `mysqlbinlog` has, it evicts no replica.
    async fn start(&mut self) -> Result<()> {
        let (wire, Stream { at, skips, .. }) = (&mut self.mysql.wire, &self.stream);
        wire.query(CAPABILITIES).await?;
        let mut request = vec![COM_BINLOG_DUMP];
        request.put_uint_le(if *skips { FIRST_OFFSET } else { at.offset }, 4);
        request.put_u16_le(NON_BLOCKING);
        request.put_u32_le(0);
        request.extend(at.file.bytes());
        wire.sequence = 0;
        wire.send(&request).await
    }
}

impl Stream {
    /// Nothing while there is more to read.
    fn take(&mut self, packet: &[u8], keys: &mut Collected) -> Result<Option<Stop>> {
        let mut event = match packet {
            [OK, event @ ..] => event,
            // Its message may name a file, and nothing of a row.
            [ERROR, ..] if error::code(packet) == Some(CANNOT_READ_LOG) => {
                return Ok(Some(Stop::Gap("the server cannot read its binlog from where it was left".into())));
            }
            [ERROR, ..] => return Err(error::explain(packet)),
            end if wire::is_end(end) => return Err(Kind::Away.because("the binlog's end has not been written out yet")),
            _ => return Err(unreadable()),
        };
        let header = Header::take(&mut event).ok_or_else(unreadable)?;
        if header.kind == FORMAT_DESCRIPTION {
            // It ends in the algorithm of the file's checksums, and room for its own.
            self.has_checksums = event.len().checked_sub(CHECKSUM_BYTES + 1).is_some_and(|at| event[at] == 1);
            let born = Some((header.time, header.server));
            if self.at.born.is_some() && self.at.born != born {
                return Ok(Some(Stop::Gap("the binlog has been reset, or is that of a restored server".into())));
            }
            (self.at.born, self.is_identified) = (born, true);
            self.at.offset = self.at.offset.max(header.end.into());
            self.whole = self.at.clone();
        } else {
            let body = event.get(..event.len().wrapping_sub(if self.has_checksums { CHECKSUM_BYTES } else { 0 }));
            self.take_event(header, body.ok_or_else(unreadable)?, keys)?;
        }
        let has_ended = self.is_identified && self.at.reaches(&self.end);
        if has_ended {
            self.whole = self.at.clone();
        }
        Ok(has_ended.then_some(Stop::End))
    }

    fn take_event(&mut self, header: Header, mut body: &[u8], keys: &mut Collected) -> Result<()> {
        if header.kind == ROTATE {
            let (offset, file) = (body.try_get_u64_le().map_err(|_| unreadable())?, String::from_utf8_lossy(body));
            // The first one only repeats what was asked for. A file that has ended may be followed by two.
            if self.is_identified {
                (self.at, self.is_identified) = (Place { file: file.into_owned(), offset, born: None }, false);
            }
            return Ok(());
        }
        if GTIDS.contains(&header.kind) && u32::try_from(self.at.offset).is_ok() {
            self.whole.offset = self.at.offset;
        }
        if header.end != 0 {
            self.at.advance(header.end);
        }
        self.decoder.decode(header, body, keys);
        Ok(())
    }
}

#[async_trait]
impl Log for Binlog {
    async fn health(&mut self, watch: &Watch, position: Option<&LogPosition>) -> Result<Health> {
        let mut health = Health { table_obstacles: watch.obstacles.clone(), ..Health::default() };
        let server = match self.mysql.binlog().await? {
            Ok(server) => server,
            Err(why) => return Ok(Health { obstacle: Some(why), ..health }),
        };
        for watched in &watch.tables {
            health
                .table_obstacles
                .extend(self.mysql.target(watched).await?.1.err().map(|why| (watched.table.clone(), why)));
        }
        health.held = Some(server.held(position.and_then(|position| Place::parse(&position.place)).as_ref()));
        // Only a read shows whether the user has REPLICATION SLAVE.
        self.stream = Stream { at: server.end.clone(), end: server.end, skips: true, ..Stream::default() };
        match self.read(&mut Collected::new([]), Instant::now() + self.mysql.limit.for_query()).await {
            Err(failure) if failure.kind == Kind::Source => {
                Ok(Health { obstacle: Some(failure.to_string()), ..health })
            }
            read => read.map(|_| health),
        }
    }

    async fn begin(&mut self, watch: &Watch, from: Option<&LogPosition>) -> Result<Outlook> {
        let server = self.mysql.binlog().await?.map_err(|why| not_set_up(&why))?;
        self.open = self.mysql.committing(&server.end).await?;
        for _ in 0..LOOKS_AT_OPEN {
            if self.open.is_empty() {
                break;
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
            self.open = &self.open & &self.mysql.committing(&server.end).await?;
        }
        let saved = from.and_then(|from| Place::parse(&from.place));
        let gap = match from.zip(saved.as_ref()) {
            None => Some("the log was not being read"),
            Some((from, _)) if from.server != server.identity => {
                Some("the server is another than the log was read from")
            }
            Some((_, saved)) => (!server.has(saved)).then_some("the server no longer has the binlog where it was left"),
        };
        let (open, held) = (self.open.clone(), Some(server.held(saved.as_ref())));
        let mut outlook = Outlook { gap: gap.map(str::to_owned), open, held, ..watch.outlook() };
        for watched in &watch.tables {
            let (target, signature) = self.mysql.target(watched).await?;
            self.stream.decoder.targets.push(target);
            outlook.signatures.insert(watched.table.clone(), signature);
        }
        let at = saved.filter(|_| gap.is_none()).unwrap_or_else(|| server.end.clone());
        (self.stream.whole, self.stream.at, self.stream.end, self.stream.skips) =
            (at.clone(), at, server.end, gap.is_some());
        (self.server, self.stream.decoder.ignores_case) = (server.identity, server.ignores_case);
        Ok(outlook)
    }

    async fn read(&mut self, keys: &mut Collected, until: Instant) -> Result<Stop> {
        if !std::mem::replace(&mut self.is_streaming, true) {
            self.start().await?;
        }
        let Self { mysql: Mysql { wire, .. }, stream, .. } = self;
        loop {
            let stop = match wire.receive_buffered() {
                Some(packet) => stream.take(packet, keys)?,
                None if keys.is_full() => Some(Stop::Full),
                None if stream.is_identified && Instant::now() >= until => Some(Stop::OutOfTime),
                None => stream.take(&wire.receive().await?, keys)?,
            };
            if let Some(stop) = stop {
                return Ok(stop);
            }
        }
    }

    fn position(&self) -> LogPosition {
        LogPosition { server: self.server.clone(), place: self.stream.whole.to_string() }
    }

    /// The server does not say which of them lie before the end.
    fn unseen(&self) -> Transactions {
        self.open.clone()
    }

    async fn close(mut self: Box<Self>, _: bool) {
        if !self.is_streaming {
            self.mysql.wire.quit().await;
        }
    }

    async fn release(&mut self) -> Result<()> {
        Ok(())
    }
}
