//! What the event and the webhook say at the end of a run.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::history::{Outcome, RunRecord, Status};
use super::plan::Outcomes;
use crate::name::TableName;

pub const SOURCE: &str = "nightshift";
pub const DETAIL_TYPE: &str = "Run Ended";

/// Fields are only ever added.
#[derive(Debug, Serialize)]
pub struct Ending<'a> {
    project: &'a str,
    environment: &'a str,
    run: &'a str,
    id: Option<&'a str>,
    kind: &'static str,
    status: Status,
    reason: Option<&'a str>,
    at: Timestamp,
    started: Timestamp,
    ended: Option<Timestamp>,
    project_version: &'a str,
    commit: Option<&'a str>,
    changed: BTreeSet<&'a TableName>,
    undone: BTreeSet<&'a TableName>,
}

impl<'a> Ending<'a> {
    pub fn new(project: &'a str, environment: &'a str, record: &'a RunRecord, outcomes: &'a Outcomes) -> Self {
        let tables = |is_meant: fn(&&Outcome) -> bool| {
            outcomes.values().filter(is_meant).map(|outcome| &outcome.subject.table).collect()
        };
        Self {
            project,
            environment,
            run: &record.run,
            id: record.request.id.as_deref(),
            kind: record.kind(),
            status: record.status,
            reason: record.reason.as_deref(),
            at: record.at,
            started: record.started,
            ended: record.ended,
            project_version: &record.project_hash,
            commit: record.commit.as_deref(),
            changed: tables(|outcome| outcome.has_changed_table()),
            undone: tables(|outcome| outcome.status != Status::Succeeded),
        }
    }
}
