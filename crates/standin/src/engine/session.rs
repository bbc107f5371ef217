//! Runs one request's SQL on one connection.

use std::sync::Arc;

use tokio_postgres::{Client, SimpleQueryMessage, types::Type};

use super::{Engine, Mode, ResultSet, Statement, Status, columns, late_views};
use crate::{
    copy,
    failure::{Failure, Result},
    sql::{
        self, Catalogue, Plan, ViewText,
        cursor::contains,
        lexer::{Case, Token},
    },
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
        let (plan, is_lone_query) = match self.handed_out_view(sql).await? {
            Some(plan) => (plan, false),
            None => {
                let tokens = sql::read(sql, self.case)?;
                let is_lone_query = commits && sql::only_reads(&tokens);
                (self.plan(&tokens, is_lone_query).await?, is_lone_query)
            }
        };
        if !matches!(plan, Plan::Alone { .. }) {
            self.begin(is_lone_query).await?;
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
            Plan::LateView(late) => {
                late_views::create(client, &late).await?;
                self.reshaped.push(late.view.name);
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

    async fn begin(&mut self, is_lone_query: bool) -> Result<()> {
        if !std::mem::replace(&mut self.in_transaction, true) {
            self.client.batch_execute(if is_lone_query { BEGIN_LONE_QUERY } else { BEGIN }).await?;
        }
        Ok(())
    }

    /// Tables are looked up in the statement's transaction, whose locks keep their columns as they were found.
    async fn plan(&mut self, tokens: &[Token], is_lone_query: bool) -> Result<Plan> {
        let mut catalogue = Catalogue::default();
        loop {
            let mut failure = match sql::plan(tokens, &catalogue) {
                Ok(plan) => return Ok(plan),
                Err(failure) => failure,
            };
            let Some(table) = failure.needed.take() else { return Err(failure) };
            self.begin(is_lone_query).await?;
            let columns = match contains(tokens, "with no schema binding") {
                true => columns::without_lock(self.client, &table).await,
                false => columns::of(self.client, &table).await.map(Some).map_err(Failure::from),
            };
            catalogue.note(*table, columns.map_err(|missing| missing.at(failure.place()))?);
        }
    }

    /// What `pg_get_viewdef` handed out is PostgreSQL's SQL already.
    async fn handed_out_view(&self, sql: &str) -> Result<Option<Plan>> {
        let Some(view) = ViewText::find(sql, self.case) else { return Ok(None) };
        let known = "SELECT redshift.was_handed_out($1)";
        let is_known: bool = self.client.query_typed_one(known, &[(&view.query, Type::TEXT)]).await?.try_get(0)?;
        Ok(is_known.then(|| view.untranslated()))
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
