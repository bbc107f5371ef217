//! Where a project is deployed.

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Environment {
    pub account: String,
    pub region: String,
    pub warehouse: Warehouse,
    pub vpc: Option<Vpc>,
    pub alerts: Alerts,
    /// The ARN of a key for the bucket, the state and the logs.
    pub kms_key: Option<String>,
    pub log_retention_days: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Warehouse {
    pub workgroup: Option<String>,
    pub cluster: Option<String>,
    pub database: String,
    /// The Secrets Manager id of the one database user.
    pub secret: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vpc {
    pub subnets: Vec<String>,
    pub security_groups: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    pub email: Option<String>,
    pub slack_secret: Option<String>,
    /// Holds the URL that hears of the end of every run.
    pub webhook_secret: Option<String>,
    /// The time of day by which a run has to have succeeded.
    pub deadline: Option<String>,
}

impl Alerts {
    /// Nothing if there is no deadline, or it is no time.
    pub fn deadline_schedule(&self) -> Option<String> {
        let time = jiff::civil::Time::strptime("%H:%M", self.deadline.as_ref()?.trim()).ok()?;
        Some(format!("cron({} {} * * ? *)", time.minute(), time.hour()))
    }
}
