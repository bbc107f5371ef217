//! Request bodies and their limits. A field that is not listed here is refused.

use std::time::Duration;

use serde::Deserialize;

use super::error::{ApiError, require};
use crate::engine::{Mode, Statement};

const MAX_BATCH: usize = 40;
/// AWS does not say whether this is for a statement or a batch, so it is for the batch.
const MAX_SQL_BYTES: usize = 200 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Submit {
    sql: Option<String>,
    sqls: Option<Vec<String>>,
    execution_mode: Option<String>,
    database: String,
    workgroup_name: Option<String>,
    cluster_identifier: Option<String>,
    pub secret_arn: Option<String>,
    db_user: Option<String>,
    statement_name: Option<String>,
    result_format: Option<String>,
    #[serde(default)]
    with_event: bool,
    pub client_token: Option<String>,
    pub wait_time_seconds: Option<u64>,
}

impl Submit {
    pub fn into_statement(self, is_batch: bool) -> Result<Statement, ApiError> {
        self.check_options()?;
        let (sqls, mode) = match (is_batch, self.sql, self.sqls, self.execution_mode.as_deref()) {
            (false, Some(sql), None, None) => (vec![sql], Mode::Single),
            (true, None, Some(sqls), None | Some("TRANSACTION")) => (sqls, Mode::Transaction),
            (true, None, Some(sqls), Some("AUTO_COMMIT")) => (sqls, Mode::AutoCommit),
            (false, ..) => {
                return Err(ApiError::invalid("ExecuteStatement takes Sql, and no Sqls or ExecutionMode"));
            }
            (true, ..) => {
                return Err(ApiError::invalid(
                    "BatchExecuteStatement takes Sqls, and an ExecutionMode of TRANSACTION or AUTO_COMMIT",
                ));
            }
        };
        require((1..=MAX_BATCH).contains(&sqls.len()), "Sqls must hold between 1 and 40 statements")?;
        require(sqls.iter().all(|sql| !sql.trim().is_empty()), "A statement cannot be empty")?;
        require(
            sqls.iter().map(String::len).sum::<usize>() <= MAX_SQL_BYTES,
            "Cannot process query string larger than 200kB",
        )?;
        let echo = [
            ("Database", Some(self.database.clone())),
            ("WorkgroupName", self.workgroup_name),
            ("ClusterIdentifier", self.cluster_identifier),
            ("SecretArn", self.secret_arn),
            ("DbUser", self.db_user),
        ];
        let echo = echo.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Ok(Statement::new(self.database, sqls, mode, echo.collect()))
    }

    fn check_options(&self) -> Result<(), ApiError> {
        require((1..=63).contains(&self.database.len()), "Database must be 1 to 63 bytes long")?;
        require(
            self.workgroup_name.is_some() != self.cluster_identifier.is_some(),
            "Give either WorkgroupName or ClusterIdentifier",
        )?;
        require(
            self.db_user.is_none() || (self.secret_arn.is_none() && self.workgroup_name.is_none()),
            "DbUser cannot be given with SecretArn or WorkgroupName",
        )?;
        require(
            self.client_token.as_ref().is_none_or(|token| (1..=64).contains(&token.chars().count())),
            "ClientToken must be 1 to 64 characters long",
        )?;
        require(
            self.statement_name.as_ref().is_none_or(|name| name.chars().count() <= 500),
            "StatementName must be at most 500 characters long",
        )?;
        require(
            self.result_format.as_ref().is_none_or(|format| format == "JSON"),
            "The stand-in supports only the ResultFormat JSON",
        )?;
        require(!self.with_event, "The stand-in does not support WithEvent")
    }
}

/// DescribeStatement, GetStatementResult and CancelStatement.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", deny_unknown_fields)]
pub struct Lookup {
    pub id: String,
    pub next_token: Option<String>,
    pub wait_time_seconds: Option<u64>,
}

pub fn wait_time(seconds: Option<u64>) -> Result<Duration, ApiError> {
    require(seconds.is_none_or(|seconds| (1..=30).contains(&seconds)), "WaitTimeSeconds must be between 1 and 30")?;
    Ok(Duration::from_secs(seconds.unwrap_or(0)))
}
