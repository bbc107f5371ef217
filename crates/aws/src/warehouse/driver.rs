//! Runs a step's SQL across any number of invocations.
//!
//! A step is written as if it could wait for ever. When its time is up, the driver halts it and
//! hands back the ids of what was submitted. The next invocation runs the step again from its
//! start: statements that have ended answer at once, as they did before, and none is sent twice.

use std::time::Instant;

use nightshift_core::failure::{Failure, Kind};
use nightshift_core::run::payload::Submitted;
use nightshift_core::run::transitions::lock_lost;
use nightshift_core::sql::{MAX_STATEMENTS, Row, SAFE_SQL_BYTES, into_commits};
use nightshift_core::state::ledger::{Commit, Entry, Verdict};
use nightshift_core::stored::fingerprint;

use super::api::{Answer, Progress, Warehouse};
use super::wording::{self, is_away, is_transient, is_transient_or_raced};
use crate::back_off;

const MAX_ATTEMPTS: u32 = 6;
const ATTEMPTS_BEFORE_WAITING: u32 = 3;

/// Why a step stops short of its end.
#[derive(Debug)]
pub enum Halt {
    /// A statement is still running. Call the step again with [`Driver::into_submitted`].
    Pending,
    Failed(Failure),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub struct Driver<'a> {
    warehouse: &'a Warehouse,
    /// The same for every invocation of one step, and for no other.
    scope: String,
    submitted: Submitted,
    deadline: Instant,
    /// Whether the last statement was sent by this invocation, and not only looked up again.
    is_news: bool,
}

impl Halt {
    /// Redshift's refusal of the SQL itself, which another way of doing the work may get round.
    pub fn refusal(self) -> Result<Failure, Self> {
        match self {
            Self::Failed(failure) if failure.kind == Kind::Warehouse => Ok(failure),
            other => Err(other),
        }
    }
}

struct Finished {
    id: String,
    rowless: Vec<String>,
}

/// A statement that finished, or else Redshift's error.
type Ended = Result<Finished, String>;

impl<'a> Driver<'a> {
    pub fn new(warehouse: &'a Warehouse, scope: String, submitted: Submitted, deadline: Instant) -> Self {
        Self { warehouse, scope, submitted, deadline, is_news: false }
    }

    pub fn into_submitted(self) -> Submitted {
        self.submitted
    }

    /// Runs statements that are harmless to repeat, in as few transactions as will hold them.
    pub async fn execute(&mut self, name: &str, statements: &[String]) -> Result<(), Halt> {
        for (part, statements) in batches(statements).enumerate() {
            self.retrying(&format!("{name} {part}"), statements, is_transient).await?;
        }
        Ok(())
    }

    /// Runs CREATE ... IF NOT EXISTS, which can still lose a race with another table's.
    pub async fn create_missing(&mut self, name: &str, statements: &[String]) -> Result<(), Halt> {
        self.retrying(name, statements, is_transient_or_raced).await.map(drop)
    }

    /// The rows of each query.
    pub async fn query(&mut self, name: &str, queries: &[String]) -> Result<Vec<Vec<Row>>, Halt> {
        Ok(self.ask(name, queries).await?.into_iter().map(|answer| answer.rows).collect())
    }

    /// The answer to each query, in as few transactions as will hold them.
    pub async fn ask(&mut self, name: &str, queries: &[String]) -> Result<Vec<Answer>, Halt> {
        let mut answers = Vec::new();
        for (part, queries) in batches(queries).enumerate() {
            let Finished { id, rowless } = self.retrying(&format!("{name} {part}"), queries, is_transient).await?;
            for position in 1..=queries.len() {
                let id = if queries.len() == 1 { id.clone() } else { format!("{id}:{position}") };
                answers.push(self.fetch(&id, &rowless).await?);
            }
        }
        Ok(answers)
    }

    /// Runs `work` under the ledger's guard. After any failure the ledger says what happened.
    pub async fn commit(&mut self, commit: &Commit, work: Vec<String>) -> Result<Entry, Halt> {
        self.commit_as(commit.operation(), commit, work).await
    }

    /// For another way of making a commit that has failed. At most one of them goes in.
    pub async fn commit_as(&mut self, way: &str, commit: &Commit, work: Vec<String>) -> Result<Entry, Halt> {
        Ok(self.commit_asking(way, commit, work, &[]).await?.0)
    }

    /// Runs work that no reader sees, in as few commits as will hold its groups, and then answers `queries`.
    /// Nothing if the commit that makes it pointless is in the ledger.
    pub async fn work_aside(
        &mut self,
        commit: &Commit,
        groups: impl IntoIterator<Item = Vec<String>>,
        queries: &[String],
    ) -> Result<Option<Vec<Vec<Row>>>, Halt> {
        let parts = into_commits(groups.into_iter().chain([queries.to_vec()]));
        let (last, mut answers) = (parts.len().saturating_sub(1), None);
        for (number, mut work) in parts.into_iter().enumerate() {
            let (part, way) = (commit.part(number), format!("{} {number}", commit.label()));
            let asked = if number == last { queries } else { &[] };
            work.truncate(work.len() - asked.len());
            let entry;
            (entry, answers) = self.commit_asking(&way, &part, work, asked).await?;
            if entry.id != part.id() {
                return Ok(None);
            }
        }
        match answers {
            Some(answers) => Ok(Some(answers)),
            None => self.query(&format!("{} answers", commit.label()), queries).await.map(Some),
        }
    }

    /// The answers come only with the submission that made the commit.
    async fn commit_asking(
        &mut self,
        way: &str,
        commit: &Commit,
        work: Vec<String>,
        queries: &[String],
    ) -> Result<(Entry, Option<Vec<Vec<Row>>>), Halt> {
        let statements = commit.around([work.as_slice(), queries].concat());
        let mut attempt = 0;
        loop {
            let name = format!("{way} {attempt}");
            let mut answers = None;
            let (rows, error) = match self.run(&name, &statements).await? {
                Ok(Finished { id, rowless }) => {
                    let answers = answers.insert(Vec::new());
                    for position in statements.len() - queries.len()..statements.len() {
                        answers.push(self.fetch(&format!("{id}:{position}"), &rowless).await?.rows);
                    }
                    (self.warehouse.fetch(&format!("{id}:{}", statements.len())).await?.rows, String::new())
                }
                Err(error) => match self.query(&format!("{name} verdict"), &[commit.lookup()]).await {
                    Ok(answers) => (answers.concat(), error),
                    Err(Halt::Failed(failure)) if failure.kind == Kind::Warehouse => (Vec::new(), error),
                    Err(halt) => return Err(halt),
                },
            };
            match commit.verdict(&rows)? {
                Verdict::Committed(entry) => return Ok((entry, answers)),
                Verdict::Claimed(owner) => {
                    let taken = format!("{owner} has taken the table over. Nothing was changed");
                    return Err(Kind::Guard.because(taken).remedy("`--accept` takes it back").into());
                }
                Verdict::Fenced(run) => return Err(lock_lost(Some(&run)).into()),
                Verdict::Absent => self.pause_or_give_up(&mut attempt, &error, &statements, is_transient).await?,
            }
        }
    }

    async fn fetch(&self, id: &String, rowless: &[String]) -> Result<Answer, Failure> {
        if rowless.contains(id) { Ok(Answer::default()) } else { self.warehouse.fetch(id).await }
    }

    async fn retrying(
        &mut self,
        name: &str,
        statements: &[String],
        may_pass: fn(&str) -> bool,
    ) -> Result<Finished, Halt> {
        let mut attempt = 0;
        loop {
            match self.run(&format!("{name} {attempt}"), statements).await? {
                Ok(finished) => return Ok(finished),
                Err(error) => self.pause_or_give_up(&mut attempt, &error, statements, may_pass).await?,
            }
        }
    }

    async fn pause_or_give_up(
        &self,
        attempt: &mut u32,
        error: &str,
        statements: &[String],
        may_pass: fn(&str) -> bool,
    ) -> Result<(), Halt> {
        *attempt += 1;
        if is_away(error) {
            // The step comes back later, and then goes on with the next attempt.
            if self.is_news && *attempt >= ATTEMPTS_BEFORE_WAITING {
                return Err(wording::failure(Kind::Away, error, statements).into());
            }
        } else if !may_pass(error) || *attempt >= MAX_ATTEMPTS {
            return Err(wording::failure(Kind::Warehouse, error, statements).into());
        }
        if self.is_news {
            back_off(*attempt + 2).await;
        }
        Ok(())
    }

    async fn run(&mut self, name: &str, statements: &[String]) -> Result<Ended, Halt> {
        self.is_news = !self.submitted.contains_key(name);
        let id = match self.submitted.get(name) {
            Some(id) => id.clone(),
            None => {
                // An invocation that is retried has lost its ids, but arrives at the same token.
                let token = fingerprint(&(&self.scope, name, statements));
                let id = self.warehouse.submit(statements, Some(token), &format!("nightshift {name}")).await?;
                self.submitted.insert(name.to_owned(), id.clone());
                id
            }
        };
        loop {
            match self.warehouse.wait(&id, self.deadline.saturating_duration_since(Instant::now())).await? {
                Progress::Finished { rowless, .. } => return Ok(Ok(Finished { id, rowless })),
                Progress::Failed(error) => return Ok(Err(error)),
                Progress::Running if Instant::now() >= self.deadline => return Err(Halt::Pending),
                Progress::Running => {}
            }
        }
    }
}

fn batches(mut statements: &[String]) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = statements.iter().take(MAX_STATEMENTS).take_while(|statement| {
            bytes += statement.len();
            bytes <= SAFE_SQL_BYTES
        });
        let count = fitting.count().max(1);
        statements.split_off(..count)
    })
}
