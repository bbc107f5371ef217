//! A submitted request and how far it has come.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::sync::watch;
use uuid::Uuid;

use super::ResultSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// ExecuteStatement.
    Single,
    Transaction,
    AutoCommit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Submitted,
    Started,
    Finished,
    Failed,
    Aborted,
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Submitted | Self::Started)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Submitted => "SUBMITTED",
            Self::Started => "STARTED",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Aborted => "ABORTED",
        }
    }
}

/// The state of a whole request, or of one of its SQL statements.
#[derive(Clone)]
pub struct Step {
    pub status: Status,
    pub error: Option<String>,
    /// Returned or changed.
    pub rows: Option<u64>,
    pub result: Option<Arc<ResultSet>>,
    pub query_id: i64,
    pub updated_at: SystemTime,
    pub duration: Duration,
}

impl Step {
    pub fn move_to(&mut self, status: Status) {
        let now = SystemTime::now();
        if self.status == Status::Started {
            self.duration = now.duration_since(self.updated_at).unwrap_or_default();
        }
        (self.status, self.updated_at) = (status, now);
    }
}

pub struct Progress {
    pub whole: Step,
    pub steps: Vec<Step>,
    pub pid: i32,
}

pub struct Statement {
    pub id: String,
    pub database: String,
    pub sqls: Vec<String>,
    pub mode: Mode,
    /// The request's fields that every reply repeats.
    pub echo: serde_json::Map<String, serde_json::Value>,
    pub created_at: SystemTime,
    pub progress: watch::Sender<Progress>,
    cancelled: watch::Sender<bool>,
}

impl Statement {
    pub fn new(
        database: String,
        sqls: Vec<String>,
        mode: Mode,
        echo: serde_json::Map<String, serde_json::Value>,
    ) -> Self {
        let created_at = SystemTime::now();
        let step = Step {
            status: Status::Submitted,
            error: None,
            rows: None,
            result: None,
            query_id: 0,
            updated_at: created_at,
            duration: Duration::ZERO,
        };
        let progress = Progress { steps: vec![step.clone(); sqls.len()], whole: step, pid: 0 };
        Self {
            id: Uuid::new_v4().to_string(),
            database,
            sqls,
            mode,
            echo,
            created_at,
            progress: watch::Sender::new(progress),
            cancelled: watch::Sender::new(false),
        }
    }

    /// Returns when the request has ended, or after `limit`.
    pub async fn wait(&self, limit: Duration) {
        let mut progress = self.progress.subscribe();
        let ended = async { progress.wait_for(|progress| progress.whole.status.has_ended()).await.is_ok() };
        if !limit.is_zero() {
            tokio::time::timeout(limit, ended).await.ok();
        }
    }

    pub fn cancel(&self) {
        self.cancelled.send_replace(true);
    }

    pub fn is_cancelled(&self) -> bool {
        *self.cancelled.borrow()
    }

    pub async fn cancellation(&self) {
        self.cancelled.subscribe().wait_for(|cancelled| *cancelled).await.ok();
    }

    /// Roughly the memory that remembering this takes.
    pub fn footprint(&self) -> usize {
        let progress = self.progress.borrow();
        let results = progress.steps.iter().filter_map(|step| step.result.as_ref());
        let sqls = self.sqls.iter().map(|sql| sql.len() + size_of::<Step>());
        1024 + sqls.sum::<usize>() + results.map(|result| result.footprint).sum::<usize>()
    }
}
