//! Step Functions executions.

use aws_config::SdkConfig;
use aws_sdk_sfn::Client;
use aws_sdk_sfn::error::ProvideErrorMetadata;
use aws_sdk_sfn::types::ExecutionRedriveStatus;
pub use aws_sdk_sfn::types::ExecutionStatus;
use nightshift_core::failure::{Kind, Result};
use nightshift_core::run::payload::Caught;
use nightshift_core::state::table::Lock;

use crate::error::failure;

#[derive(Debug, Clone)]
pub struct Execution {
    pub status: ExecutionStatus,
    pub error: Option<Caught>,
    pub is_redrivable: bool,
}

impl Execution {
    pub fn is_running(&self) -> bool {
        matches!(self.status, ExecutionStatus::Running | ExecutionStatus::PendingRedrive)
    }
}

#[derive(Clone)]
pub struct Executions {
    client: Client,
}

impl Executions {
    pub fn new(config: &SdkConfig) -> Self {
        Self { client: Client::new(config) }
    }

    /// Returns the execution's ARN.
    pub async fn start(&self, state_machine: &str, name: &str, input: &impl serde::Serialize) -> Result<String> {
        let input = serde_json::to_string(input).map_err(|error| Kind::Project.because(error))?;
        match self.client.start_execution().state_machine_arn(state_machine).name(name).input(input).send().await {
            Ok(started) => Ok(started.execution_arn),
            // Names are random, so this is the SDK's second try meeting its first.
            Err(error) if error.code() == Some("ExecutionAlreadyExists") => {
                Ok(format!("{}:{name}", state_machine.replace(":stateMachine:", ":execution:")))
            }
            Err(error) => Err(failure("start the run", &error)),
        }
    }

    /// Nothing once Step Functions has forgotten it, 90 days after its end.
    pub async fn describe(&self, arn: &str) -> Result<Option<Execution>> {
        match self.client.describe_execution().execution_arn(arn).send().await {
            Ok(found) => Ok(Some(Execution {
                status: found.status,
                error: found.error.map(|error| Caught { error, cause: found.cause.unwrap_or_default() }),
                is_redrivable: found.redrive_status == Some(ExecutionRedriveStatus::Redrivable),
            })),
            Err(error) if error.code() == Some("ExecutionDoesNotExist") => Ok(None),
            Err(error) => Err(failure(&format!("look up the execution {arn}"), &error)),
        }
    }

    pub async fn is_running(&self, arn: &str) -> Result<bool> {
        Ok(self.describe(arn).await?.is_some_and(|execution| execution.is_running()))
    }

    /// The ARNs of a machine's executions that are going. The list may lag by a moment.
    pub async fn running(&self, state_machine: &str) -> Result<Vec<String>> {
        let request =
            self.client.list_executions().state_machine_arn(state_machine).status_filter(ExecutionStatus::Running);
        let found = request.into_paginator().items().send().try_collect().await;
        let found = found.map_err(|error| failure("list the runs that are going", &error))?;
        Ok(found.into_iter().map(|execution| execution.execution_arn).collect())
    }

    /// Whether a lock's holder and its run are both still going.
    pub async fn is_holding(&self, lock: &Lock) -> Result<bool> {
        Ok(self.is_running(&lock.holder).await? && self.is_running(&lock.run_execution).await?)
    }

    /// Fine if it has ended already.
    pub async fn stop(&self, arn: &str, cause: &str) -> Result<()> {
        match self.client.stop_execution().execution_arn(arn).error("Cancelled").cause(cause).send().await {
            Err(error) if self.is_running(arn).await? => Err(failure(&format!("stop the execution {arn}"), &error)),
            _ => Ok(()),
        }
    }

    pub async fn redrive(&self, arn: &str) -> Result<()> {
        let request = self.client.redrive_execution().execution_arn(arn);
        request.send().await.map(drop).map_err(|error| failure(&format!("redrive the execution {arn}"), &error))
    }
}
