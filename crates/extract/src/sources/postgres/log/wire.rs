//! A connection in replication mode, which the driver for ordinary queries does not have.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use fallible_iterator::FallibleIterator;
use nightshift_core::failure::{Failure, Kind, Result};
use nightshift_core::spec::connection::TlsMode;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::{DataRowBody, ErrorFields, Message};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::database::APPLICATION_NAME;
use crate::database::address::Address;
use crate::database::record::{Record, unreadable};
use crate::database::socket::{self, Socket, broken};
use crate::database::tls::{self, Tls};
use crate::sources::postgres::error::{Refusal, explain_refusal};

const COPY_DATA: u8 = b'd';
const COPY_BOTH: u8 = b'W';
const HEADER_BYTES: usize = 5;
const READ_BYTES: usize = 256 << 10;
/// The server sends each change by itself. For a reader that keeps up, each is a packet, which doubles its work.
const GATHER_FOR: Duration = Duration::from_millis(25);

/// Keys are spelt as these say, and must come as the ordinary read gives them.
const SETTINGS: [(&str, &str); 9] = [
    ("replication", "database"),
    ("application_name", APPLICATION_NAME),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("IntervalStyle", "iso_8601"),
    ("TimeZone", "UTC"),
    ("extra_float_digits", "3"),
    ("bytea_output", "hex"),
    ("standard_conforming_strings", "on"),
];

pub struct Wire {
    socket: Box<dyn Socket>,
    received: BytesMut,
    streamed_bytes: usize,
    /// The last read took all that had come, of a stream that is long.
    has_caught_up: bool,
}

pub enum Received {
    Data(Bytes),
    /// The stream has begun.
    Streaming,
    Error(Complaint),
    Notice(Complaint),
    Other(Message),
}

pub struct Complaint {
    pub code: String,
    pub failure: Failure,
}

impl Complaint {
    fn of(mut fields: ErrorFields) -> Result<Self> {
        let (mut code, mut message) = Default::default();
        while let Some(field) = fields.next().map_err(|_| unreadable())? {
            match field.type_() {
                b'C' => code = String::from_utf8_lossy(field.value_bytes()).into_owned(),
                b'M' => message = String::from_utf8_lossy(field.value_bytes()).into_owned(),
                _ => {}
            }
        }
        let failure = explain_refusal(&Refusal { code: &code, message: &message, routine: None, has_context: false });
        Ok(Self { code, failure })
    }
}

impl Wire {
    pub async fn log_in(address: &Address) -> Result<Self> {
        if address.channel_binding.as_deref() == Some("require") {
            return Err(Kind::Project
                .because("`changes: log` does not go with `channel_binding=require`")
                .remedy("Use `sslmode: verify-full` in its place"));
        }
        let (tls, path) = (Tls::new(address)?, format!("{}/.s.PGSQL.{}", address.host, address.port));
        let mut wire = Self {
            socket: socket::open(address, &path).await.map_err(broken)?,
            received: BytesMut::new(),
            streamed_bytes: 0,
            has_caught_up: false,
        };
        if tls.mode != TlsMode::Disable {
            wire.send(|out| {
                frontend::ssl_request(out);
                Ok(())
            })
            .await?;
            if wire.socket.read_u8().await.map_err(broken)? == b'S' {
                wire.socket = socket::encrypt(wire.socket, address, tls.config).await?;
            } else if tls.mode >= TlsMode::Require {
                return Err(tls::is_not_offered());
            }
        }
        let own = [
            ("user", Some(&address.user)),
            ("database", address.database.as_ref()),
            ("options", address.options.as_ref()),
        ];
        let own = own.into_iter().filter_map(|(name, value)| Some((name, value?.as_str())));
        wire.send(|out| frontend::startup_message(own.chain(SETTINGS), out)).await?;
        wire.authenticate(address).await?;
        Ok(wire)
    }

    async fn authenticate(&mut self, address: &Address) -> Result<()> {
        let (password, mut scram) = (address.password.as_bytes(), None);
        loop {
            let message = match self.receive().await? {
                Received::Other(message) => message,
                Received::Error(complaint) => return Err(complaint.failure),
                _ => continue,
            };
            match message {
                Message::AuthenticationSasl(_) => {
                    let first = scram.insert(ScramSha256::new(password, ChannelBinding::unsupported())).message();
                    self.send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, first, out)).await?;
                }
                Message::AuthenticationSaslContinue(challenge) => {
                    let scram = scram.as_mut().ok_or_else(unreadable)?;
                    scram.update(challenge.data()).map_err(|_| unreadable())?;
                    self.send(|out| frontend::sasl_response(scram.message(), out)).await?;
                }
                Message::AuthenticationSaslFinal(proof) => {
                    scram.take().ok_or_else(unreadable)?.finish(proof.data()).map_err(|_| unreadable())?;
                }
                Message::AuthenticationMd5Password(salted) => {
                    let hash = md5_hash(address.user.as_bytes(), password, salted.salt());
                    self.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                Message::AuthenticationCleartextPassword => {
                    self.send(|out| frontend::password_message(password, out)).await?
                }
                Message::AuthenticationOk if scram.is_none() => {}
                Message::ParameterStatus(_) | Message::BackendKeyData(_) => {}
                Message::ReadyForQuery(_) => return Ok(()),
                _ => return Err(Kind::Source.because("the server asks for a way of logging in other than a password")),
            }
        }
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).map_err(|_| Kind::Source.because("a name or a password holds a zero byte"))?;
        self.socket.write_all(&message).await.map_err(broken)?;
        self.socket.flush().await.map_err(broken)
    }

    /// The next message, if it is here whole.
    #[inline]
    pub fn buffered(&mut self) -> Result<Option<Received>> {
        let [tag, a, b, c, d, ..] = self.received[..] else { return Ok(None) };
        let length = (1 + u32::from_be_bytes([a, b, c, d]) as usize).max(HEADER_BYTES);
        if self.received.len() < length {
            return Ok(None);
        }
        let mut frame = self.received.split_to(length);
        Ok(Some(match tag {
            COPY_DATA => {
                frame.advance(HEADER_BYTES);
                Received::Data(frame.freeze())
            }
            COPY_BOTH => Received::Streaming,
            _ => match Message::parse(&mut frame).ok().flatten().ok_or_else(unreadable)? {
                Message::ErrorResponse(body) => Received::Error(Complaint::of(body.fields())?),
                Message::NoticeResponse(body) => Received::Notice(Complaint::of(body.fields())?),
                message => Received::Other(message),
            },
        }))
    }

    /// Loses nothing if it is dropped while it waits.
    pub async fn fill_in_bulk(&mut self) -> Result<()> {
        if self.has_caught_up {
            tokio::time::sleep(GATHER_FOR).await;
        }
        let bytes = self.fill().await?;
        self.streamed_bytes += bytes;
        self.has_caught_up = bytes < READ_BYTES / 16 && self.streamed_bytes > READ_BYTES;
        Ok(())
    }

    async fn fill(&mut self) -> Result<usize> {
        if self.received.capacity() - self.received.len() < READ_BYTES / 4 {
            self.received.reserve(READ_BYTES);
        }
        match self.socket.read_buf(&mut self.received).await.map_err(broken)? {
            0 => Err(broken(io::ErrorKind::UnexpectedEof.into())),
            bytes => Ok(bytes),
        }
    }

    pub async fn receive(&mut self) -> Result<Received> {
        loop {
            match self.buffered()? {
                Some(message) => return Ok(message),
                None => _ = self.fill().await?,
            }
        }
    }

    /// The rows of all the statements. After `START_REPLICATION`, it returns once the stream has begun.
    pub async fn ask(&mut self, sql: &str) -> Result<Result<Vec<Record>, Complaint>> {
        self.send(|out| frontend::query(sql, out)).await?;
        let mut answer = Ok(Vec::new());
        loop {
            match (self.receive().await?, &mut answer) {
                (Received::Streaming | Received::Other(Message::ReadyForQuery(_)), _) => return Ok(answer),
                (Received::Other(Message::DataRow(row)), Ok(records)) => records.push(record(&row)?),
                (Received::Error(complaint), _) => answer = Err(complaint),
                _ => {}
            }
        }
    }

    pub async fn query(&mut self, sql: &str) -> Result<Vec<Record>> {
        self.ask(sql).await?.map_err(|complaint| complaint.failure)
    }
}

/// Minor versions from before 2022 take only one statement at a time in this mode, and no comment.
pub fn uncommented(sql: &str) -> String {
    Vec::from_iter(sql.lines().filter(|line| !line.trim_start().starts_with("--"))).join("\n")
}

fn record(row: &DataRowBody) -> Result<Record> {
    let text = |range: Option<_>| Ok(range.map(|range| String::from_utf8_lossy(&row.buffer()[range]).into_owned()));
    row.ranges().map(text).collect().map(Record).map_err(|_| unreadable())
}
