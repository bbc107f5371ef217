//! The Data API's operations over awsJson1.1.

mod error;
mod reply;
mod request;

use std::{
    fs::{File, OpenOptions},
    io::Write,
    sync::Arc,
};

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::post,
    serve::ListenerExt,
};
use bytes::Bytes;
use error::{ApiError, require};
use request::{Lookup, Submit, wait_time};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use uuid::Uuid;

use crate::{
    Config,
    engine::{Admission, Engine, Mode, Statement},
};

struct Api {
    engine: Arc<Engine>,
    passphrase: String,
    statement_log: Option<File>,
}

/// Serves until dropped.
pub async fn serve(listener: TcpListener, config: Config) -> anyhow::Result<()> {
    let postgres = config.postgres_url.parse().context("reading the PostgreSQL URL")?;
    let open =
        |path| OpenOptions::new().create(true).append(true).open(&path).with_context(|| format!("opening {path:?}"));
    let api = Api {
        engine: Arc::new(Engine::new(postgres, config.objects)),
        passphrase: config.passphrase,
        statement_log: config.statement_log.map(open).transpose()?,
    };
    let router = Router::new().route("/", post(handle)).with_state(Arc::new(api));
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, router).await?)
}

async fn handle(State(api): State<Arc<Api>>, headers: HeaderMap, body: Bytes) -> Response {
    let target = headers.get("x-amz-target").and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (status, reply) = match api.call(target, &body).await {
        Ok(reply) => (StatusCode::OK, reply),
        Err(error) => {
            let (status, name) = error.status_and_name();
            (status, json!({ "__type": name, "Message": error.to_string() }))
        }
    };
    (status, [(CONTENT_TYPE, "application/x-amz-json-1.1")], reply.to_string()).into_response()
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body)
        .map_err(|error| ApiError::invalid(format!("The stand-in cannot accept this request: {error}")))
}

impl Api {
    async fn call(&self, target: &str, body: &[u8]) -> Result<Value, ApiError> {
        match target.strip_prefix("RedshiftData.") {
            Some("ExecuteStatement") => self.submit(parse(body)?, false).await,
            Some("BatchExecuteStatement") => self.submit(parse(body)?, true).await,
            Some("DescribeStatement") => {
                let (statement, index) = self.find(&parse(body)?).await?;
                Ok(reply::description(&statement, index))
            }
            Some("GetStatementResult") => self.result(parse(body)?).await,
            Some("CancelStatement") => self.cancel(parse(body)?).await,
            _ => Err(ApiError::invalid(format!("The stand-in does not support the operation {target:?}"))),
        }
    }

    async fn submit(&self, request: Submit, is_batch: bool) -> Result<Value, ApiError> {
        let wait = wait_time(request.wait_time_seconds)?;
        require(
            request.secret_arn.as_deref().unwrap_or_default().contains(&self.passphrase),
            "That is not the warehouse's secret",
        )?;
        let token = request.client_token.clone();
        let mut statement = Arc::new(request.into_statement(is_batch)?);
        match self.engine.submit(&statement, token) {
            Admission::New => self.log(&statement)?,
            Admission::Repeat(original) => statement = original,
            Admission::Full => return Err(ApiError::TooManyStatements),
        }
        statement.wait(wait).await;
        Ok(reply::submitted(&statement))
    }

    /// One appending write a request, so that concurrent requests do not interleave.
    fn log(&self, statement: &Statement) -> Result<(), ApiError> {
        let Some(mut file) = self.statement_log.as_ref() else {
            return Ok(());
        };
        let line = |sql| format!("{}\n", json!({ "database": statement.database, "sql": sql }));
        file.write_all(statement.sqls.iter().map(line).collect::<String>().as_bytes())
            .map_err(|error| ApiError::Internal(format!("writing the statement log: {error}")))
    }

    /// The statement, after any wait, and the index of the sub-statement that the id names.
    async fn find(&self, request: &Lookup) -> Result<(Arc<Statement>, Option<usize>), ApiError> {
        let wait = wait_time(request.wait_time_seconds)?;
        let malformed = || ApiError::invalid("Id must be a UUID, with :n for a sub-statement");
        let (id, number) = match request.id.split_once(':') {
            Some((id, number)) => (id, Some(number.parse::<usize>().map_err(|_| malformed())?)),
            None => (request.id.as_str(), None),
        };
        Uuid::try_parse(id).map_err(|_| malformed())?;
        let has_number = |statement: &Arc<Statement>| {
            number.is_none_or(|n| statement.mode != Mode::Single && (1..=statement.sqls.len()).contains(&n))
        };
        let statement = self.engine.find(id).filter(has_number).ok_or(ApiError::NotFound("Query does not exist."))?;
        statement.wait(wait).await;
        Ok((statement, number.map(|number| number - 1)))
    }

    async fn result(&self, request: Lookup) -> Result<Value, ApiError> {
        let (statement, index) = self.find(&request).await?;
        require(
            index.is_some() || statement.mode == Mode::Single,
            "BatchExecuteStatement result can only be retrieved with sub-statement id.",
        )?;
        let result = {
            let progress = statement.progress.borrow();
            index.map_or(&progress.whole, |index| &progress.steps[index]).result.clone()
        };
        let result = result.ok_or(ApiError::NotFound(
            "Query does not have result. Please check query status with DescribeStatement.",
        ))?;
        let first_row = match request.next_token {
            None => 0,
            Some(token) => (token.parse().ok().filter(|row| *row < result.rows.len()))
                .ok_or_else(|| ApiError::invalid("NextToken is not valid"))?,
        };
        Ok(reply::page(&result, first_row))
    }

    async fn cancel(&self, request: Lookup) -> Result<Value, ApiError> {
        let (statement, _) = self.find(&request).await?;
        let status = statement.progress.borrow().whole.status;
        require(!status.has_ended(), &format!("Could not cancel a query that is already in {} state", status.name()))?;
        statement.cancel();
        Ok(json!({ "Status": true }))
    }
}
