//! The stand-in as a client sees it: over HTTP, on a real PostgreSQL server.
#![allow(clippy::unwrap_used)]

mod api;
mod copy;
mod harness;
mod queries;
mod server;
mod tables;
mod transactions;
mod views;
