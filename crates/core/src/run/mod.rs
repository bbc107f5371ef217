//! A run: its request, its plan, its payloads, its history and its alerts.

pub mod alert;
pub mod arrival;
pub mod departure;
pub mod ending;
pub mod examination;
pub mod history;
pub mod moment;
pub mod order;
pub mod ownership;
pub mod payload;
pub mod plan;
pub mod repeat;
pub mod request;
pub mod schedule;
pub mod selection;
pub mod source_tasks;
mod tasks;
pub mod transitions;
