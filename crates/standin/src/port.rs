//! Ports for servers that are told their port, and so bind it some time after it is chosen.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

/// Below the range that systems give out by themselves, where any new socket could take the port first.
const FIRST_PORT: u16 = 10_000;
const PORTS: u16 = 20_000;

/// A free port on loopback.
pub fn free_port() -> io::Result<u16> {
    let candidate = |_| FIRST_PORT + u16::try_from(uuid::Uuid::new_v4().as_u128() % u128::from(PORTS)).unwrap_or(0);
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    (0..100).map(candidate).find(is_free).ok_or_else(|| io::Error::other("no port is free on 127.0.0.1"))
}
