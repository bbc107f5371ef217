//! The stand-in as a client sees it: over HTTP, on a real PostgreSQL server.

#![allow(clippy::unwrap_used, reason = "in a test, a panic is the way to fail")]

mod access;
mod api;
mod catalogue;
mod copy;
mod dialect;
mod harness;
mod late_views;
mod queries;
mod readers;
mod server;
mod tables;
mod transactions;
mod unload;
mod views;
