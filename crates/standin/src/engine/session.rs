//! Runs one request's SQL on one connection.

use std::sync::Arc;

use tokio_postgres::{Client, SimpleQueryMessage, types::Type};

use super::{Engine, Mode, ResultSet, Statement, Status, late_views};
use crate::{
    copy,
    failure::{Failure, Result},
    sql::{self, Plan, ViewText, lexer::Case},
    unload,
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ";
/// A lone query has one snapshot either way, and this way takes it after waiting for its locks.
/// Taken before, the snapshot would show a table that was swapped in meanwhile as empty.
const BEGIN_LONE_QUERY: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

pub struct Session<'a> {
    engine: &'a Engine,
    statement: &'a Statement,
    client: &'a Client,
    in_transaction: bool,
    reshaped: Vec<String>,
    case: Case,
}

impl<'a> Session<'a> {
    pub fn new(engine: &'a Engine, statement: &'a Statement, client: &'a Client) -> Self {
        Self { engine, statement, client, in_transaction: false, reshaped: Vec::new(), case: Case::Folded }
    }

    /// Returns the first error's text. No transaction is open afterwards.
    pub async fn run(mut self) -> Option<String> {
        let statement = self.statement;
        let mut first_error = None;
        for (index, sql) in statement.sqls.iter().enumerate() {
            let Err(failure) = self.run_step(index, sql).await else {
                continue;
            };
            first_error.get_or_insert_with(|| match statement.mode {
                Mode::Single => failure.to_string(),
                _ => format!("Query #{} failed with {failure}", index + 1),
            });
            if statement.mode != Mode::AutoCommit || statement.is_cancelled() {
                break;
            }
        }
        // The request's own outcome is settled, whatever happens here.
        late_views::rebind(self.client, self.reshaped).await.ok();
        first_error
    }

    async fn run_step(&mut self, index: usize, sql: &str) -> Result<()> {
        let statement = self.statement;
        let query_id = self.engine.next_query_id();
        statement.progress.send_modify(|progress| {
            progress.steps[index].query_id = query_id;
            progress.steps[index].move_to(Status::Started);
        });
        let commits = statement.mode != Mode::Transaction || index + 1 == statement.sqls.len();
        let outcome = self.execute(sql, commits).await;
        if let Err(failure) = &outcome {
            self.roll_back(failure, query_id).await;
        }
        statement.progress.send_modify(|progress| {
            let step = &mut progress.steps[index];
            match &outcome {
                Ok((rows, result)) => {
                    (step.rows, step.result) = (Some(*rows), result.clone());
                    step.move_to(Status::Finished);
                }
                Err(failure) => {
                    step.error = Some(failure.to_string());
                    step.move_to(if statement.is_cancelled() { Status::Aborted } else { Status::Failed });
                }
            }
        });
        outcome.map(drop)
    }

    async fn execute(&mut self, sql: &str, commits: bool) -> Result<(u64, Option<Arc<ResultSet>>)> {
        let (client, statement) = (self.client, self.statement);
        if statement.is_cancelled() {
            return Err(Failure::cancelled());
        }
        let plan = self.plan(sql).await?;
        if !self.in_transaction && !matches!(plan, Plan::Alone { .. }) {
            let is_lone_query = commits && matches!(plan, Plan::Query(_) | Plan::Unload(_));
            self.in_transaction = true;
            client.batch_execute(if is_lone_query { BEGIN_LONE_QUERY } else { BEGIN }).await?;
        }
        let commits = commits || matches!(plan, Plan::Truncate(_));
        let mut outcome = (0, None);
        match plan {
            Plan::Query(sql) => {
                let result = ResultSet::fetch(client, &sql).await?;
                outcome = (result.rows.len() as u64, Some(Arc::new(result)));
            }
            Plan::Change(sql) => {
                if let Some(SimpleQueryMessage::CommandComplete(rows)) = client.simple_query(&sql).await?.pop() {
                    outcome.0 = rows;
                }
            }
            Plan::Alone { command, .. } if statement.mode == Mode::Transaction => {
                return Err(Failure::new(format!("{command} cannot run inside a transaction block")));
            }
            Plan::Alone { sqls, .. } => {
                for sql in sqls {
                    client.batch_execute(&sql).await?;
                }
            }
            Plan::SetCase(case) => self.case = case,
            Plan::Unload(command) => unload::run(client, &*self.engine.objects, &command).await?,
            Plan::Command(sql) | Plan::Truncate(sql) => client.batch_execute(&sql).await?,
            Plan::Reshape { sql, name } => {
                client.batch_execute(&sql).await?;
                self.reshaped.push(name);
            }
            Plan::Copy(command) => {
                copy::run(client, &*self.engine.objects, command, || statement.is_cancelled()).await?;
            }
        }
        if commits && self.in_transaction {
            client.batch_execute("COMMIT").await?;
            self.in_transaction = false;
        }
        Ok(outcome)
    }

    /// What `pg_get_viewdef` handed out is PostgreSQL's SQL already.
    async fn plan(&self, sql: &str) -> Result<Plan> {
        if let Some(view) = ViewText::find(sql, self.case) {
            let known = "SELECT redshift.was_handed_out($1)";
            if self.client.query_typed_one(known, &[(&view.query, Type::TEXT)]).await?.try_get(0)? {
                return Ok(view.untranslated());
            }
        }
        sql::plan(sql, self.case)
    }

    /// These fail only on a broken or cancelled connection, which is never reused.
    async fn roll_back(&mut self, failure: &Failure, query_id: i64) {
        if std::mem::take(&mut self.in_transaction) {
            self.client.batch_execute("ROLLBACK").await.ok();
        }
        if let Some(error) = &failure.load_error {
            error.record(self.client, query_id).await.ok();
        }
    }
}
