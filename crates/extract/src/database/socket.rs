//! The sockets of the clients that speak their protocols themselves.

use std::io;
use std::sync::Arc;

use nightshift_core::failure::{Failure, Kind, Result};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::address::{Address, KEEPALIVE_IDLE, KEEPALIVE_INTERVAL};
use super::tls;

pub trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// `path` is for an address that is a Unix socket.
pub async fn open(address: &Address, path: &str) -> io::Result<Box<dyn Socket>> {
    if address.is_socket() {
        return Ok(Box::new(UnixStream::connect(path).await?));
    }
    let socket = TcpStream::connect((address.host.as_str(), address.port)).await?;
    socket.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_IDLE).with_interval(KEEPALIVE_INTERVAL);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    Ok(Box::new(socket))
}

pub async fn encrypt(socket: Box<dyn Socket>, address: &Address, config: ClientConfig) -> Result<Box<dyn Socket>> {
    let name = ServerName::try_from(address.host.clone())
        .map_err(|_| Kind::Source.because("the host is not a name that a certificate can have"))?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(broken)?))
}

pub fn broken(error: io::Error) -> Failure {
    tls::refusal(&error).unwrap_or_else(|| Kind::Away.because(format!("the connection failed: {error}")))
}
