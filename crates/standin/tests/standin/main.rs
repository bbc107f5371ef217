//! The stand-in as a client sees it: over HTTP, on a real PostgreSQL server.
#![allow(clippy::unwrap_used)]

mod copy;
mod harness;
