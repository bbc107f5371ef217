//! Following a database's log. The log gives only keys, and their rows come by the ordinary read.
//!
//! Keys only choose what is read, so too many do no harm. Whenever some may be missing, the table is reconciled.

pub mod files;
pub mod health;
pub mod names;
pub mod state;
