//! What each command does.

pub mod catalog;
pub mod check;
pub mod deploy;
pub mod destroy;
pub mod dialect;
pub mod discover;
pub mod doctor;
pub mod drop;
pub mod egress;
pub mod erase;
pub mod extract;
pub mod history;
pub mod import;
pub mod init;
pub mod local;
pub mod locks;
pub mod plan;
pub mod prune;
pub mod report;
pub mod restore;
pub mod run;
pub mod show;
pub mod sql;
pub mod status;
pub mod test;
pub mod verify;
