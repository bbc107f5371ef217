//! The steps of a run. Each is safe to run twice, or beside its own earlier attempt, and answers
//! well before its deadline: done, or pending with what it needs to go on.

mod derive;
mod erase;
mod events;
pub mod handlers;
mod load;
mod run;
mod runtime;
mod source;
mod upkeep;
mod writing;

pub use crate::runtime::context::{Context, Services, Settings};
pub use crate::runtime::serve::serve;
