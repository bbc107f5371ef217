//! What the steps that write to the warehouse share.

pub mod erased;
pub mod grants;
pub mod outbox;
pub mod publish;
pub mod sanitise;
pub mod settle;
