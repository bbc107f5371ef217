//! What CloudFormation says of a stack.

use std::time::Duration;

use anyhow::bail;
use aws_config::SdkConfig;
use aws_sdk_cloudformation::error::ProvideErrorMetadata;
use aws_sdk_cloudformation::types::StackStatus;
use nightshift_aws::error::failure;
use serde::{Deserialize, Serialize};

/// The template's outputs.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Outputs {
    pub bucket: String,
    pub state_table: String,
    pub state_machine: String,
    pub alert_topic: String,
    pub copy_role: String,
    pub warehouse_secret: String,
    pub object_topic: String,
    pub crawl_queue: String,
    pub arrival_queue: String,
    pub examine_machine: String,
    /// A stack of release 1 has neither of these, and has both on.
    schedules: Option<String>,
    lake: Option<String>,
}

impl Outputs {
    pub fn has_schedules_on(&self) -> bool {
        self.schedules.as_deref() != Some("DISABLED")
    }

    pub fn has_lake(&self) -> bool {
        self.lake.as_deref() != Some("false")
    }

    /// Nothing if there is no such stack.
    pub async fn of(config: &SdkConfig, stack: &str) -> anyhow::Result<Option<Self>> {
        let found = describe(config, stack).await?;
        let outputs = found.iter().flat_map(|stack| stack.outputs());
        let outputs =
            outputs.filter_map(|output| Some((output.output_key()?.to_owned(), output.output_value()?.into())));
        Ok(serde_json::from_value(serde_json::Value::Object(outputs.collect())).ok())
    }
}

pub async fn describe(config: &SdkConfig, stack: &str) -> anyhow::Result<Option<aws_sdk_cloudformation::types::Stack>> {
    match aws_sdk_cloudformation::Client::new(config).describe_stacks().stack_name(stack).send().await {
        Ok(found) => Ok(found.stacks.unwrap_or_default().pop()),
        Err(error) if error.message().is_some_and(|message| message.contains("does not exist")) => Ok(None),
        Err(error) => Err(failure(&format!("look up the stack {stack}"), &error).into()),
    }
}

/// Returns once it is gone.
pub async fn delete_stack(config: &SdkConfig, name: &str) -> anyhow::Result<()> {
    let deleting = aws_sdk_cloudformation::Client::new(config).delete_stack().stack_name(name).send().await;
    deleting.map_err(|error| failure(&format!("delete the stack {name}"), &error))?;
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        match describe(config, name).await?.and_then(|stack| stack.stack_status) {
            None | Some(StackStatus::DeleteComplete) => return Ok(()),
            Some(StackStatus::DeleteInProgress) => {}
            Some(other) => {
                bail!("the stack {name} could not be deleted, and is {other}. Its events in CloudFormation say why")
            }
        }
    }
}
