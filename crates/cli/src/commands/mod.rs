//! What each command does.

pub mod check;
pub mod deploy;
pub mod dialect;
pub mod discover;
pub mod doctor;
pub mod egress;
pub mod extract;
pub mod history;
pub mod init;
pub mod local;
pub mod locks;
pub mod plan;
pub mod report;
pub mod restore;
pub mod run;
pub mod sql;
pub mod status;
pub mod verify;
