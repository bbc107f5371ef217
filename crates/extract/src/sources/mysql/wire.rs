//! MySQL's packets and text results, read straight off the socket: a driver's rows would cost an
//! allocation for every value.

use bytes::{Buf, BytesMut};
use nightshift_core::failure::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::error::explain;
use crate::database::APPLICATION_NAME;
use crate::database::record::{Record, unreadable};
use crate::database::socket::{Socket, broken};

pub const OK: u8 = 0x00;
pub const ERROR: u8 = 0xff;
const EOF: u8 = 0xfe;
const NULL: u8 = 0xfb;
const COM_QUIT: u8 = 0x01;
const COM_QUERY: u8 = 0x03;
const HEADER_BYTES: usize = 4;
/// A frame of this length is continued by the next.
const FULL_FRAME: usize = 0xff_ffff;
const READ_BYTES: usize = 128 << 10;

pub struct Wire {
    pub socket: Box<dyn Socket>,
    pub sequence: u8,
    received: BytesMut,
    /// How much of `received` was lent out, and is done with.
    lent: usize,
    signature: String,
}

/// What a statement gave: its rows, or the server's error packet.
pub type Answer = Result<Vec<Record>, BytesMut>;

/// Opens each of our statements, so that they can be told apart in the process list.
pub fn common_signature() -> String {
    format!("/* {APPLICATION_NAME} */ ")
}

impl Wire {
    pub fn new(socket: Box<dyn Socket>, sequence: u8) -> Self {
        Self { socket, sequence, received: BytesMut::new(), lent: 0, signature: common_signature() }
    }

    pub fn sign(&mut self, slot: &str) {
        self.signature =
            format!("{}/* {} */ ", common_signature(), slot.replace(|letter: char| !letter.is_alphanumeric(), ""));
    }

    pub fn signature(&self) -> &str {
        &self.signature
    }

    pub async fn send(&mut self, payload: &[u8]) -> Result<()> {
        let mut frames = BytesMut::new();
        self.sequence = mysql_common::proto::codec::packet_to_chunks(self.sequence, &mut &*payload, &mut frames);
        self.socket.write_all(&frames).await.map_err(broken)?;
        self.socket.flush().await.map_err(broken)
    }

    /// Lends the next packet if it is here whole, which spares a row the buffer's reference counting.
    #[inline]
    pub fn receive_buffered(&mut self) -> Option<&[u8]> {
        let [low, middle, high, sequence, ref rest @ ..] = self.received[self.lent..] else { return None };
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
        let packet = rest.get(..length).filter(|_| length < FULL_FRAME)?;
        self.sequence = sequence.wrapping_add(1);
        self.lent += HEADER_BYTES + length;
        Some(packet)
    }

    pub async fn receive(&mut self) -> Result<BytesMut> {
        self.received.advance(std::mem::take(&mut self.lent));
        let mut packet = BytesMut::new();
        loop {
            let mut wanted = HEADER_BYTES;
            if let [low, middle, high, sequence, ..] = self.received[..] {
                let length = u32::from_le_bytes([low, middle, high, 0]) as usize;
                wanted += length;
                if self.received.len() >= wanted {
                    self.sequence = sequence.wrapping_add(1);
                    self.received.advance(HEADER_BYTES);
                    packet.unsplit(self.received.split_to(length));
                    if length < FULL_FRAME {
                        return Ok(packet);
                    }
                    continue;
                }
            }
            self.received.reserve((wanted - self.received.len()).max(READ_BYTES));
            if self.socket.read_buf(&mut self.received).await.map_err(broken)? == 0 {
                return Err(broken(std::io::ErrorKind::UnexpectedEof.into()));
            }
        }
    }

    /// Sends a statement and passes over its column definitions. Gives the number of columns.
    pub async fn start(&mut self, sql: &str) -> Result<Result<usize, BytesMut>> {
        self.sequence = 0;
        self.send(&[&[COM_QUERY], self.signature.as_bytes(), sql.as_bytes()].concat()).await?;
        let first = self.receive().await?;
        let columns = match first.first() {
            Some(&ERROR) => return Ok(Err(first)),
            Some(&OK) => return Ok(Ok(0)),
            _ => length(&mut &first[..])?,
        };
        loop {
            match self.receive().await? {
                error if error.starts_with(&[ERROR]) => return Ok(Err(error)),
                end if is_end(&end) => return Ok(Ok(columns)),
                _definition => {}
            }
        }
    }

    pub async fn ask(&mut self, sql: &str) -> Result<Answer> {
        let mut records = Vec::new();
        match self.start(sql).await? {
            Ok(0) => return Ok(Ok(records)),
            Ok(_) => {}
            Err(error) => return Ok(Err(error)),
        }
        loop {
            match self.receive().await? {
                error if error.starts_with(&[ERROR]) => return Ok(Err(error)),
                end if is_end(&end) => return Ok(Ok(records)),
                row => records.push(record(&row)?),
            }
        }
    }

    pub async fn query(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.ask(sql).await?.map_err(|error| explain(&error))
    }

    /// Without this the server logs an aborted connection.
    pub async fn quit(&mut self) {
        self.sequence = 0;
        self.send(&[COM_QUIT]).await.ok();
    }
}

/// A row can begin with the same byte, but is then far longer.
pub fn is_end(packet: &[u8]) -> bool {
    packet.first() == Some(&EOF) && packet.len() < 9
}

/// Of the statement that this packet ends.
pub fn has_warnings(end: &[u8]) -> bool {
    end.get(1..3).is_some_and(|count| count != [0, 0])
}

/// Takes the next value off the front of a row.
#[inline(always)]
pub fn value<'a>(row: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    if let [NULL, rest @ ..] = *row {
        *row = rest;
        return Ok(None);
    }
    let length = length(row)?;
    row.split_off(..length).map(Some).ok_or_else(unreadable)
}

#[inline(always)]
pub fn length(bytes: &mut &[u8]) -> Result<usize> {
    let width = match *bytes.split_off_first().ok_or_else(unreadable)? {
        short @ ..=0xfa => return Ok(short.into()),
        0xfc => 2,
        0xfd => 3,
        0xfe => 8,
        _ => return Err(unreadable()),
    };
    let length = bytes.try_get_uint_le(width).map_err(|_| unreadable())?;
    usize::try_from(length).map_err(|_| unreadable())
}

fn record(mut row: &[u8]) -> Result<Record> {
    let mut values = Vec::new();
    while !row.is_empty() {
        values.push(value(&mut row)?.and_then(|value| String::from_utf8(value.to_vec()).ok()));
    }
    Ok(Record(values))
}
